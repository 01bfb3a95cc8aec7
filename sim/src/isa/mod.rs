//! The AMD GPU instruction sets, GFX9 to GFX12: machine code in, instructions out.

mod generation;

pub use generation::{Generation, WaveSize};

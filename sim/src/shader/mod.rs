//! The shader cores: an interpreter of compute dispatches that is stricter than hardware.

mod dispatch;
mod error;
mod memory;

pub use crate::isa::{Generation, WaveSize};
pub use dispatch::Dispatch;
pub use error::{ShaderError, Violation};
pub use memory::{Access, Memory, MemoryFault, Port, Span};

/// The work that a dispatch did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Waves launched.
    pub waves: u64,
    /// Instructions executed, each counted once a wave.
    pub wave_instructions: u64,
    /// Those of them that ran on the vector ALU.
    pub vector_instructions: u64,
    /// Floating-point multiply-adds, counted once an active lane.
    pub multiply_adds: u64,
    /// Bytes of data read from memory.
    pub bytes_loaded: u64,
    /// Bytes written to memory.
    pub bytes_stored: u64,
}

/// Runs every work-group of `dispatch` to its end, in at most `budget` wave instructions.
pub fn run(
    dispatch: &Dispatch,
    memory: &mut dyn Memory,
    budget: u64,
) -> Result<Counters, ShaderError> {
    let _ = (memory, budget);
    Err(ShaderError {
        violation: Violation::Rule {
            rule: "unknown-instruction",
            detail: "the cores know no instruction".into(),
        },
        mnemonic: "launch",
        address: dispatch.program,
    })
}

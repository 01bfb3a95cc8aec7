//! The shader cores: an interpreter of compute dispatches that is stricter than hardware.
//!
//! A dispatch's code is decoded and checked once. Work-groups then run one after another, and the
//! waves of a group take turns. Every instruction completes at once, so a missing `s_waitcnt` and
//! other pipeline hazards go unnoticed.
//!
//! Registers and LDS start undefined. Compilers copy and combine undefined values on purpose, so
//! those are tracked instead of refused, until one decides an address, a branch, EXEC or a store.

mod access;
mod control;
mod dispatch;
mod error;
mod interpreter;
mod launch;
mod memory;
mod mode;
mod program;
mod scalar;
#[allow(unsafe_code)]
mod simd;
mod vector;
mod wave;

pub use crate::isa::{Generation, WaveSize};
pub use dispatch::Dispatch;
pub use error::{ShaderError, Violation};
pub use memory::{Access, Memory, MemoryFault, Port, Span};

use interpreter::Interpreter;
use launch::Launch;
use program::Program;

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
    let launch = Launch::new(dispatch)?;
    let program = Program::load(&launch, memory)?;
    Interpreter::new(&launch, program, memory, budget).run()
}

/// The machine code of `dispatch`, from its entry to the last instruction that a branch can reach.
pub fn code(dispatch: &Dispatch, memory: &mut dyn Memory) -> Result<Vec<u8>, ShaderError> {
    Program::load(&Launch::new(dispatch)?, memory)?.bytes(dispatch.program, memory)
}

//! The shader cores: an interpreter of compute dispatches that is stricter than hardware.
//!
//! A dispatch's code is decoded and checked once. Work-groups then take effect one after another, and
//! the waves of a group take turns. Every instruction takes effect at once, so races and missing waits
//! are found by bookkeeping, and change no result.
//!
//! Registers and LDS start undefined. Compilers copy and combine undefined values on purpose, so
//! those are tracked instead of refused, until one reaches memory or an address.

mod access;
mod bank;
mod control;
mod cores;
mod dispatch;
mod error;
mod grid;
mod group;
mod hardware_register;
mod hazard;
mod interpreter;
mod launch;
mod memory;
mod mode;
mod part;
mod piece;
mod portrait;
mod program;
mod scalar;
mod schedule;
#[allow(unsafe_code)]
mod simd;
mod vector;
mod wave;

pub use crate::isa::{Generation, WaveSize};
pub(crate) use cores::{Cores, Options};
pub use dispatch::Dispatch;
pub use error::{ShaderError, Violation};
pub use group::Moment;
pub use memory::{Access, Memory, MemoryFault, Port, Span};
pub(crate) use memory::{Contents, Map, System, Window};
pub(crate) use part::{Data, Part};
pub(crate) use piece::{LINE, Piece, difference};
pub use portrait::Portrait;
pub(crate) use simd::lanes_of;

use crate::Finding;
use launch::Launch;
use memory::{NoWindows, Plain};
use program::Program;

/// The work that a dispatch did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Work-groups launched.
    pub groups: u64,
    /// Those that were not, because only a sample runs.
    pub groups_left_out: u64,
    /// Those that were launched but not checked to their end, because what others were left to write
    /// decided one of their addresses or branches.
    pub groups_astray: u64,
    /// Waves launched.
    pub waves: u64,
    /// Instructions executed, each counted once a wave.
    pub wave_instructions: u64,
    /// Those of them that ran on the vector ALU.
    pub vector_instructions: u64,
    /// Those of these that issued two operations.
    pub paired_instructions: u64,
    /// Those of the vector ALU's that multiplied matrices.
    pub matrix_instructions: u64,
    /// The operations of the vector ALU, counted once a lane, active or not.
    pub lane_operations: u64,
    /// The instructions on LDS, and those on memory but for scalar loads.
    pub memory_instructions: u64,
    /// Floating-point multiply-adds, counted once an active lane, or once for each product in a matrix's sums.
    pub multiply_adds: u64,
    /// Bytes of data read from memory.
    pub bytes_loaded: u64,
    /// Those of them that vector loads read, which leaves out a kernel's arguments.
    pub vector_bytes_loaded: u64,
    /// Those of these that were read 128 bits a lane.
    pub wide_bytes_loaded: u64,
    /// The bytes of the aligned 32-byte sectors that vector loads touched. Lanes share a sector only
    /// where each reads on from the one before.
    pub sector_bytes_loaded: u64,
    /// Bytes written to memory.
    pub bytes_stored: u64,
    /// Barriers waited at, each counted once a wave.
    pub barriers: u64,
}

/// Defines what is done alike to each count.
macro_rules! each_count {
    ($($name:ident)*) => {
        impl std::ops::AddAssign for Counters {
            fn add_assign(&mut self, Self { $($name),* }: Self) {
                $(self.$name = self.$name.saturating_add($name);)*
            }
        }

        impl Counters {
            /// Each count, under the name of its field.
            pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
                [$((stringify!($name), self.$name)),*].into_iter()
            }
        }
    };
}

each_count!(
    groups groups_left_out groups_astray waves wave_instructions vector_instructions paired_instructions
    matrix_instructions lane_operations memory_instructions multiply_adds bytes_loaded vector_bytes_loaded
    wide_bytes_loaded sector_bytes_loaded bytes_stored barriers
);

/// Runs every work-group of `dispatch` to its end, in at most `budget` wave instructions.
pub fn run(
    dispatch: &Dispatch,
    memory: &mut dyn Memory,
    budget: u64,
) -> Result<Counters, ShaderError> {
    check(dispatch, memory, budget, None).0
}

/// As [`run`], with the hazards that it finds. `observer` is shown each instruction before it runs.
#[doc(hidden)]
pub fn check<'a>(
    dispatch: &Dispatch,
    memory: &mut dyn Memory,
    budget: u64,
    observer: Option<&'a mut (dyn FnMut(Moment) + 'a)>,
) -> (Result<Counters, ShaderError>, Vec<Finding>) {
    let options = Options {
        budget,
        observer,
        ..Options::default()
    };
    let report = Cores::default().run(dispatch, &mut Plain(memory), &NoWindows, options);
    (report.outcome, report.findings)
}

/// The machine code of `dispatch`, from its entry to the last instruction that a branch can reach.
pub fn code(dispatch: &Dispatch, memory: &mut dyn Memory) -> Result<Vec<u8>, ShaderError> {
    Program::load(&Launch::new(dispatch)?, memory)?.bytes(dispatch.program, memory)
}

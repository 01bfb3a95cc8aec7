//! What the simulator counts of a run. None of it is a time.

use serde::{Deserialize, Serialize};

use crate::select::Footprint;

/// The work of some dispatches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Counted once a wave.
    pub instructions: u64,
    /// The vector, shared-memory and memory instructions, each times its wave's width.
    pub lane_instructions: u64,
    /// The instructions that multiplied matrices.
    pub matrix_instructions: u64,
    /// Read from memory and written to it.
    pub bytes: u64,
    /// Counted once for each wave that waited at one.
    pub barriers: u64,
    /// The most scratch memory that one invocation was given.
    pub scratch_bytes: u64,
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            instructions: a.instructions + b.instructions,
            lane_instructions: a.lane_instructions + b.lane_instructions,
            matrix_instructions: a.matrix_instructions + b.matrix_instructions,
            bytes: a.bytes + b.bytes,
            barriers: a.barriers + b.barriers,
            scratch_bytes: a.scratch_bytes.max(b.scratch_bytes),
        })
    }
}

/// One dispatch, and the kernel that its driver made for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Effort {
    /// What it did.
    pub counts: Counts,
    /// The lanes of a wave.
    pub wave_size: u32,
    /// What each work-group was given.
    pub footprint: Footprint,
    /// The kernel's machine code, unless an earlier dispatch had the same.
    pub disassembly: Option<String>,
}

/// An [`Effort`] in a plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedEffort {
    /// The index of the job's step that it belongs to.
    pub step: Option<usize>,
    /// The name of its kernel.
    pub kernel: String,
    /// The dispatch.
    pub effort: Effort,
}

//! Dispatches, and how work is cut into pieces that fit a device.

use std::ops::Range;

use super::Array;
use crate::kernel::Shader;
use crate::path::Limits;

/// What moving one element to or from memory counts as. A small GPU does about this much
/// arithmetic in the same time.
pub(crate) const WORK_PER_ELEMENT_MOVED: u64 = 64;

/// How a GPU computes an operation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// In order.
    pub dispatches: Vec<Dispatch>,
    /// Arrays that live only on the device. Each run finds anything in them.
    pub scratch: Vec<Array>,
    /// How the arrays start, if they are not to have poison and guards.
    pub setup: Option<BufferSetup>,
    /// In an audit's plan, the scratch arrays that its kernels report in.
    pub reports: Range<usize>,
}

/// How a plan's arrays are set up, by their indices. They have no guard and no poison: a user's kernel
/// may ask for a buffer's length, and may leave a part of it alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BufferSetup {
    /// Each array's length in bytes, as kernels see it. What it adds to the array is zero.
    pub lengths: Vec<usize>,
    /// Scratch arrays that hold these bytes for good. The rest of each is zero.
    pub fixed: Vec<(usize, Vec<u8>)>,
    /// Arrays that are copied to others before each run, outside its time.
    pub resets: Vec<(usize, usize)>,
}

impl From<Vec<Dispatch>> for Plan {
    fn from(dispatches: Vec<Dispatch>) -> Self {
        Self {
            dispatches,
            ..Self::default()
        }
    }
}

/// One launch of a kernel. It may read all of the 16 bytes that hold an array's last element, and
/// write all of the 4.
#[derive(Clone, Debug, PartialEq)]
pub struct Dispatch {
    /// The kernel.
    pub shader: Shader,
    /// For each binding, an index into the operation's inputs, then its outputs, then the scratch.
    pub arrays: Vec<usize>,
    /// Work-groups along each axis.
    pub groups: [u32; 3],
    /// The push-constant block.
    pub push_constants: Vec<u32>,
    /// Its cost in arithmetic operations, to be held against [`Limits::work_per_submission`].
    pub work: u64,
}

/// Cuts `0..groups` into runs that each fit one launch and one submission.
pub(super) fn group_runs(
    groups: usize,
    work_per_group: u64,
    limits: &Limits,
) -> impl Iterator<Item = Range<u32>> {
    let most =
        (limits.work_per_submission / work_per_group).clamp(1, limits.groups[0].into()) as usize;
    (0..groups)
        .step_by(most)
        .map(move |first| first as u32..groups.min(first + most) as u32)
}

//! Dispatches, and how work is cut into pieces that fit a device.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Array;
use crate::kernel::Shader;
use crate::path::Limits;
use crate::tensor::FileRange;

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
    /// The arrays that have no guard and no poison, by index. A user's kernel may ask for a buffer's
    /// length, and may leave a part of it alone.
    pub exact: BTreeMap<usize, Exact>,
    /// What readies the arrays for each run, outside its time.
    pub before: Vec<Move>,
    /// What gathers the outputs after each run, and puts back what it changed of the inputs.
    pub after: Vec<Move>,
    /// In an audit's plan, the last arrays of the scratch, which its kernels report in.
    pub reports: Range<usize>,
}

/// An array that is no longer than its kernels expect.
#[derive(Clone, Debug, PartialEq)]
pub struct Exact {
    /// Its length on the device. What that adds to the array is zero.
    pub bytes: usize,
    /// What it holds.
    pub start: Start,
}

/// What an [`Exact`] array holds before the first run.
#[derive(Clone, Debug, PartialEq)]
pub enum Start {
    /// Whatever is uploaded or moved into it.
    Given,
    /// These bytes, and then zeros.
    Bytes(Vec<u8>),
    /// An input that nothing writes. While it is given this file, candidates share one copy of it.
    File(FileRange),
}

/// Some bytes of one of a plan's arrays.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// The array's index.
    pub array: usize,
    /// The bytes.
    pub bytes: Range<usize>,
}

/// A copy or a fill.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    /// What is written.
    pub from: Moved,
    /// Where it goes.
    pub to: Span,
}

/// What a [`Move`] writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moved {
    /// The bytes of an array, from an offset on.
    Bytes(usize, usize),
    /// One word, over and over. Around a run it is always zero.
    Word(u32),
}

/// What a job says of a dispatch.
#[derive(Clone, Debug, PartialEq)]
pub struct JobStep {
    /// The index of the job's step that it is, or is a piece of. Moves around the run have none.
    pub index: Option<usize>,
    /// The bytes that it binds of each of its arrays.
    pub ranges: Vec<Range<usize>>,
    /// Whether a barrier may stand before it.
    pub takes_barrier: bool,
    /// The bytes that its program took its counts from. It is ordered as if it read them.
    pub indirect: Option<Span>,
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
    /// None for a built-in operation's, which binds whole arrays and gets a barrier if it needs one.
    pub step: Option<JobStep>,
}

impl Plan {
    /// Gives every array another index.
    pub fn renumber(&mut self, places: &[usize]) {
        let renumber = |array: &mut usize| *array = places[*array];
        for Dispatch { arrays, step, .. } in &mut self.dispatches {
            let indirect = step.iter_mut().flat_map(|step| &mut step.indirect);
            (arrays
                .iter_mut()
                .chain(indirect.map(|span| &mut span.array)))
            .for_each(renumber);
        }
        for Move { from, to } in self.before.iter_mut().chain(&mut self.after) {
            renumber(&mut to.array);
            if let Moved::Bytes(array, _) = from {
                renumber(array);
            }
        }
        let exact = std::mem::take(&mut self.exact).into_iter();
        self.exact = exact.map(|(array, it)| (places[array], it)).collect();
    }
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

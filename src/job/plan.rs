//! A job's launches as a plan: its arrays on the device, and how each run finds them as the first did.

use std::ops::Range;

use super::Spec;
use super::buffer::{Buffer, Role};
use super::launch::{Bound, Launch, Launches};
use super::source::{Action, Step};
use crate::ops::{
    Array, Dispatch, Exact, JobStep, Move, Moved, Plan, Span, Start, WORK_PER_ELEMENT_MOVED,
};
use crate::path::Limits;
use crate::tensor::DType;

const WORD: usize = size_of::<u32>();
/// A std140 block is read in whole quads.
const QUAD: usize = 4 * WORD;
/// Written ranges that lie this near to each other are put back in one move.
const GAP_BYTES: usize = 4096;

/// A plan in the making.
pub struct Planner<'a> {
    spec: &'a Spec,
    limits: &'a Limits,
    /// The array that kernels are given for each buffer.
    places: Vec<usize>,
    /// The array of all uniform blocks that hold parameters.
    blocks: usize,
    /// Whether a barrier could have stood before a step that came to no dispatch.
    passed_barrier: bool,
    pub plan: Plan,
}

impl Spec {
    /// The ranges that a step may write.
    pub(super) fn written_by<'a>(
        &self,
        step: &Step,
        launch: Option<&'a Launch>,
    ) -> impl Iterator<Item = usize> + use<'a> {
        let moved = match step.action {
            Action::Copy { to, .. } | Action::Fill { to, .. } => Some(to),
            Action::Dispatch(_) => None,
        };
        let bound = launch
            .into_iter()
            .flat_map(|it| &it.bound)
            .filter_map(|bound| match *bound {
                Bound::Range(range, true) => Some(range),
                _ => None,
            });
        bound.chain(moved)
    }

    /// For each buffer, ranges that cover all that the steps may write of it.
    fn written(&self, launches: &Launches) -> Vec<Vec<Range<usize>>> {
        let mut written = vec![Vec::new(); self.buffers.len()];
        for (step, launch) in self.steps.iter().zip(launches.iter()) {
            for bytes in self
                .written_by(step, launch.as_deref())
                .map(|it| &self.ranges[it])
            {
                written[bytes.buffer]
                    .push(bytes.range.start / WORD * WORD..bytes.range.end.next_multiple_of(WORD));
            }
        }
        for ranges in &mut written {
            ranges.sort_unstable_by_key(|range| range.start);
            ranges.dedup_by(|next, kept| {
                let is_near = next.start <= kept.end + GAP_BYTES;
                kept.end = kept.end.max(if is_near { next.end } else { 0 });
                is_near
            });
        }
        written
    }
}

impl<'a> Planner<'a> {
    /// Lays out the inputs, the outputs and the scratch, in that order.
    pub fn new(spec: &'a Spec, launches: &Launches, limits: &'a Limits) -> Self {
        let (buffers, places) = (&spec.buffers, vec![0; spec.buffers.len()]);
        let mut this = Self {
            spec,
            limits,
            places,
            blocks: 0,
            passed_barrier: false,
            plan: Plan::default(),
        };
        let those =
            |test: fn(&Buffer) -> bool| buffers.iter().enumerate().filter(move |it| test(it.1));
        for (index, buffer) in those(|it| it.is_input) {
            let file = buffer.file.clone().filter(|_| buffer.role != Role::Scratch);
            this.places[index] =
                this.add(buffer.bound_bytes, file.map_or(Start::Given, Start::File));
        }
        let mut parts = Vec::new();
        for (index, buffer) in those(|it| it.role == Role::Output) {
            let array = this.add(buffer.bound_bytes, Start::Given);
            let to = Span {
                array,
                bytes: 0..buffer.bound_bytes,
            };
            let input = std::mem::replace(&mut this.places[index], array);
            match (buffer.part_of, buffer.is_input) {
                (Some(part_of), _) => parts.push((
                    part_of,
                    Span {
                        bytes: 0..buffer.array().bytes(),
                        ..to
                    },
                )),
                (None, true) => this.plan.before.push(Move {
                    from: Moved::Bytes(input, 0),
                    to,
                }),
                (None, false) => this.plan.before.push(Move {
                    from: Moved::Word(0),
                    to,
                }),
            }
        }
        for (index, buffer) in those(|it| it.role == Role::Scratch && !it.is_input) {
            this.places[index] = this.add(buffer.bound_bytes, Start::Bytes(Vec::new()));
            this.plan.scratch.push(buffer.array());
        }
        for ((buffer, offset), to) in parts {
            this.plan.after.push(Move {
                from: Moved::Bytes(this.places[buffer], offset),
                to,
            });
        }
        this.keep_scratch(launches);
        this.blocks = this.add_scratch("the uniform blocks", 0);
        this
    }

    /// Scratch may be an arena of gigabytes, so only what the steps write of it is zeroed before a
    /// run. If it is an input, those bytes are saved instead, and put back afterwards.
    fn keep_scratch(&mut self, launches: &Launches) {
        let (saved, mut saved_bytes) = (self.plan.exact.len(), 0);
        for (index, ranges) in self.spec.written(launches).into_iter().enumerate() {
            let (buffer, array) = (&self.spec.buffers[index], self.places[index]);
            for bytes in ranges.into_iter().filter(|_| buffer.role == Role::Scratch) {
                if !buffer.is_input {
                    self.plan.before.push(Move {
                        from: Moved::Word(0),
                        to: Span { array, bytes },
                    });
                    continue;
                }
                let copy = saved_bytes..saved_bytes + bytes.len();
                saved_bytes = copy.end.next_multiple_of(self.limits.storage_alignment);
                let (from, back) = (
                    Moved::Bytes(array, bytes.start),
                    Moved::Bytes(saved, copy.start),
                );
                self.plan.before.push(Move {
                    from,
                    to: Span {
                        array: saved,
                        bytes: copy,
                    },
                });
                self.plan.after.push(Move {
                    from: back,
                    to: Span { array, bytes },
                });
            }
        }
        self.add_scratch("the copy of what the steps overwrite", saved_bytes);
    }

    fn add(&mut self, bytes: usize, start: Start) -> usize {
        let (place, bytes) = (self.plan.exact.len(), bytes.next_multiple_of(WORD));
        self.plan.exact.insert(place, Exact { bytes, start });
        place
    }

    /// An array of zeros.
    pub fn add_scratch(&mut self, name: &'static str, bytes: usize) -> usize {
        self.plan.scratch.push(Array::new(name, DType::U8, [bytes]));
        self.add(bytes, Start::Bytes(Vec::new()))
    }

    /// Where one of the job's ranges lies.
    pub fn span(&self, range: usize) -> Span {
        let bytes = &self.spec.ranges[range];
        Span {
            array: self.places[bytes.buffer],
            bytes: bytes.range.clone(),
        }
    }

    fn uniform_block(&mut self, values: &[u8]) -> Span {
        let Some(Exact {
            bytes,
            start: Start::Bytes(all),
        }) = self.plan.exact.get_mut(&self.blocks)
        else {
            unreachable!("it was added as bytes");
        };
        let start = all
            .len()
            .next_multiple_of(self.limits.uniform_alignment.max(QUAD));
        all.resize(start, 0);
        all.extend(values);
        *bytes = all.len().next_multiple_of(QUAD);
        Span {
            array: self.blocks,
            bytes: start..*bytes,
        }
    }

    /// Adds a move as a piece of a step. Only a step's first piece takes its barrier.
    pub fn push_move(&mut self, index: usize, it: &Move) {
        for dispatch in it.dispatches(Some(index), false, self.limits) {
            self.push(dispatch);
        }
    }

    fn push(&mut self, mut dispatch: Dispatch) -> &mut Dispatch {
        if let Some(step) = &mut dispatch.step {
            step.takes_barrier = std::mem::take(&mut self.passed_barrier);
        }
        self.plan.dispatches.push_mut(dispatch)
    }

    /// Lets a barrier stand before the next dispatch, if the step takes one.
    pub fn begin_step(&mut self, index: usize) {
        self.passed_barrier |= self.spec.steps[index].takes_barrier;
    }

    /// Adds a step, and gives the dispatch of its kernel if it has one with any work.
    pub fn push_step(&mut self, index: usize, launch: Option<&Launch>) -> Option<&mut Dispatch> {
        let step = &self.spec.steps[index];
        let (from, to) = match step.action {
            Action::Dispatch(_) => {
                return self.push_launch(index, launch.filter(|it| it.invocations() > 0)?);
            }
            Action::Copy { from, to, .. } => (
                Moved::Bytes(self.span(from).array, self.span(from).bytes.start),
                to,
            ),
            Action::Fill { word, to, .. } => (Moved::Word(word), to),
        };
        self.push_move(
            index,
            &Move {
                from,
                to: self.span(to),
            },
        );
        None
    }

    fn push_launch(&mut self, index: usize, launch: &Launch) -> Option<&mut Dispatch> {
        let spans = launch.bound.iter().map(|bound| match bound {
            Bound::Range(range, _) => self.span(*range),
            Bound::Bytes(bytes) => self.uniform_block(bytes),
        });
        let (arrays, ranges) = spans.map(|span| (span.array, span.bytes)).unzip();
        let indirect = self.spec.steps[index]
            .indirect
            .map(|range| self.span(range));
        Some(
            self.push(Dispatch {
                shader: launch.program.shader.clone(),
                arrays,
                groups: launch.groups,
                push_constants: launch.push_constants.clone(),
                // The least that it can cost. Nothing tells how much more.
                work: launch
                    .invocations()
                    .saturating_mul(WORK_PER_ELEMENT_MOVED)
                    .min(1 << 48),
                step: Some(JobStep {
                    index: Some(index),
                    ranges,
                    takes_barrier: false,
                    indirect,
                }),
            }),
        )
    }
}

/// Every step as it is.
pub fn plan(spec: &Spec, launches: &Launches, limits: &Limits) -> Plan {
    let mut planner = Planner::new(spec, launches, limits);
    for (index, launch) in launches.iter().enumerate() {
        planner.begin_step(index);
        planner.push_step(index, launch.as_deref());
    }
    planner.plan
}

//! Sequences of steps that run as one.

use std::collections::BTreeSet;

use super::{Program, Step, Unit};
use crate::isa::{Location, Logic, ScalarOp};
use crate::shader::launch::Launch;
use crate::shader::vector::Arithmetic;

/// Consecutive arithmetic, with the hints between them.
pub(in crate::shader) struct Run {
    pub(in crate::shader) arithmetic: Arithmetic,
    pub(in crate::shader) instructions: u64,
    /// The step after the run.
    pub(in crate::shader) next: usize,
}

impl Step {
    /// The result and the sources, if this is a scalar exclusive or.
    fn exclusive_or(&self) -> Option<[(Location, u8); 3]> {
        let operation = &self.instruction.operations[0];
        let operands = [operation.result, operation.sources[0], operation.sources[1]];
        matches!(
            self.unit,
            Unit::Scalar(ScalarOp::Logic(Logic::Xor)) | Unit::Exchange
        )
        .then(|| operands.map(|it| (it.location, it.dwords)))
    }
}

impl Program {
    /// Mesa exchanges registers by `a ^= b; b ^= a; a ^= b`, also when one is undefined. Taken
    /// step by step, that would leave both so.
    pub(super) fn join_exchanges(&mut self, start: usize) {
        for first in start..self.steps.len() {
            let Some([a, same, b]) = self.steps[first].exclusive_or() else {
                continue;
            };
            let following = std::iter::successors(Some(&self.steps[first]), |step| {
                Some(&self.steps[step.next])
            });
            let mut rest = following
                .skip(1)
                .take(6)
                .filter(|step| !matches!(step.unit, Unit::Nothing));
            let mut next_is = |to| {
                rest.next()
                    .filter(|step| step.exclusive_or() == Some([to, a, b]))
            };
            if a == same
                && a != b
                && let Some(third) = next_is(b).and_then(|_| next_is(a))
            {
                (self.steps[first].next, self.steps[first].unit) = (third.next, Unit::Exchange);
            }
        }
    }

    /// Marks the runs among the steps from `start` on. Each later step of a run is one by itself, for a
    /// wave that cannot take the whole.
    pub(super) fn join_runs(&mut self, start: usize, launch: &Launch) {
        let targets = BTreeSet::from_iter(
            self.steps[start..]
                .iter()
                .flat_map(|step| matches!(step.unit, Unit::Control(_)).then_some(step.target)),
        );
        let mut end_of_run = start;
        for first in start..self.steps.len() {
            let (mut run, mut names) = (
                Run {
                    arithmetic: Arithmetic::new(launch.mode, launch.dispatch.wave_size.lanes()),
                    instructions: 0,
                    next: first,
                },
                self.steps[first].names,
            );
            for (index, step) in (first..).zip(&self.steps[first..]) {
                let may_join = index == first || !targets.contains(&index);
                match step.unit {
                    _ if index != run.next => break,
                    Unit::Nothing if index > first => {}
                    Unit::Vector if index > first && first < end_of_run => break,
                    Unit::Vector
                        if may_join && run.arithmetic.push(&step.instruction.operations) => {}
                    _ => break,
                }
                run.instructions += 1;
                run.next = step.next;
                names.add(&step.names);
                if !may_join {
                    break;
                }
            }
            if run.instructions > 0 {
                end_of_run = end_of_run.max(first + run.instructions as usize);
                (self.steps[first].unit, self.steps[first].names) =
                    (Unit::Run(Box::new(run)), names);
            }
        }
    }

    /// Lets each step from `start` on pass over the hints that follow it.
    pub(super) fn skip_hints(&mut self, start: usize) {
        for index in (start..self.steps.len()).rev() {
            let next = &self.steps[self.steps[index].next];
            if matches!(next.unit, Unit::Nothing) && self.steps[index].next > index {
                (self.steps[index].next, self.steps[index].hints) = (next.next, next.hints + 1);
            }
        }
    }
}

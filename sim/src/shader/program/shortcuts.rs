//! Sequences of steps that run as one.

use super::{Program, Step, Unit};
use crate::isa::{Location, Logic, ScalarOp};
use crate::shader::vector::MultiplyAdds;

/// Consecutive multiply-adds, with the hints between them.
#[derive(Default)]
pub(in crate::shader) struct Run {
    pub(in crate::shader) multiply_adds: MultiplyAdds,
    pub(in crate::shader) instructions: u64,
    pub(in crate::shader) vector_instructions: u64,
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

    /// Marks the runs among the steps from `start` on. A branch into one takes the general path.
    pub(super) fn join_runs(&mut self, mut start: usize) {
        while start < self.steps.len() {
            let mut run = Run {
                next: start,
                ..Run::default()
            };
            let mut names = self.steps[start].names;
            for (index, step) in (start..).zip(&self.steps[start..]) {
                match step.unit {
                    _ if index != run.next => break,
                    Unit::Nothing if index > start => {}
                    Unit::Vector if run.multiply_adds.push(&step.instruction.operations) => {
                        run.vector_instructions += 1;
                    }
                    _ => break,
                }
                run.instructions += 1;
                run.next = step.next;
                names.add(&step.names);
            }
            let len = run.instructions as usize;
            if len > 0 {
                (self.steps[start].unit, self.steps[start].names) =
                    (Unit::Run(Box::new(run)), names);
            }
            start += len.max(1);
        }
    }
}

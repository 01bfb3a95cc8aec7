//! Runs the steps of one wave.

use super::access::{self, Bus, Lds, MemoryUnit};
use super::control::{self, Flow, GroupState};
use super::error::{Result, Rule};
use super::hazard::{Hazard, Hazards, Judge, Place, Problem, Side};
use super::program::{Step, Unit};
use super::vector::{self, VectorUnit};
use super::wave::Wave;
use super::{Counters, Violation, scalar};
use crate::finding::Action;
use crate::isa::ControlOp;

/// How often undefined values may decide the way of a wave that only looks for what it would write to.
const GUESSES_ASTRAY: u32 = 1 << 16;

/// All that a step works with, but its wave.
pub(super) struct Units<'a> {
    pub(super) vector: VectorUnit,
    pub(super) lds: Lds,
    pub(super) memory: MemoryUnit<'a>,
    pub(super) group: GroupState,
    pub(super) counters: Counters,
    /// Once the group is astray, what had been found by then.
    pub(super) sound_hazards: Hazards,
}

impl Units<'_> {
    /// Runs until `allowed` steps are done, and returns the address of the computed jump that stopped it, if
    /// one did. After an error the wave stands at the step to blame.
    #[inline(always)]
    pub(super) fn run(
        &mut self,
        wave: &mut Wave,
        allowed: u64,
        bus: &mut Bus,
        judge: &mut Judge,
    ) -> Result<Option<u64>> {
        let (steps, mut index) = (judge.steps(), wave.next);
        let end = self.group.instructions + allowed;
        let outcome = loop {
            if self.group.instructions >= end {
                break Ok(None);
            }
            let step = &steps[index];
            if wave.flight.pending.meets(&step.names) {
                wave.flight.check(index, wave.who, wave.active(), judge);
            } else if let Unit::Run(run) = &step.unit
                && self.group.instructions + run.instructions <= end
                && run.arithmetic.run(wave, &mut self.counters)
            {
                self.group.instructions += run.instructions;
                index = run.next;
                continue;
            }
            self.group.instructions += 1;
            match self.execute(index, step, wave, bus, judge) {
                Ok(Flow::Next) => {
                    self.group.instructions += u64::from(step.hints);
                    index = step.next;
                }
                Ok(Flow::Branch) => index = step.target,
                Ok(Flow::Pause) => {
                    self.group.instructions += u64::from(step.hints);
                    index = step.next;
                    break Ok(None);
                }
                Ok(Flow::Jump(address)) => break Ok(Some(address)),
                Err(violation) => match self.excuse(&violation, index, wave, judge) {
                    Some(next) => index = next,
                    None => break Err(violation),
                },
            }
        };
        wave.next = index;
        outcome
    }

    #[inline(always)]
    fn execute(
        &mut self,
        index: usize,
        step: &Step,
        wave: &mut Wave,
        bus: &mut Bus,
        judge: &mut Judge,
    ) -> Result<Flow> {
        let (operations, launch) = (&step.instruction.operations[..], judge.launch);
        if let Some(queue) = step.queue {
            wave.flight.begin(index);
            if !matches!(step.unit, Unit::Flat(..)) {
                wave.flight.issue(queue, wave.active(), judge.steps());
            }
        }
        match &step.unit {
            Unit::Nothing => {}
            Unit::Wait(wait) => wave.flight.wait(wait, judge.steps()),
            Unit::Vector | Unit::Run(_) => {
                self.vector
                    .execute(operations, wave, launch, &mut self.counters)?;
            }
            Unit::Uniform => self.vector.execute_uniform(&operations[0], wave)?,
            Unit::Matrix(op) => {
                vector::multiply_matrices(*op, &operations[0], wave, &mut self.counters)
            }
            Unit::Lane(op) => {
                self.counters.vector_instructions += 1;
                vector::cross_lanes(*op, &operations[0], wave, launch)?;
            }
            Unit::Scalar(op) => scalar::execute(*op, &operations[0], wave, launch)?,
            Unit::Exchange => scalar::exchange(&operations[0], wave)?,
            Unit::Control(ControlOp::Branch(condition)) if control::holds(*condition, wave)? => {
                return Ok(Flow::Branch);
            }
            Unit::Control(ControlOp::Branch(_)) => {}
            Unit::Control(op) => return control::execute(*op, index, wave, &mut self.group, judge),
            Unit::Lds(op) => {
                self.counters.memory_instructions += 1;
                self.lds.execute(*op, &operations[0], wave, judge)?;
            }
            Unit::ScalarLoad(size) => {
                self.memory
                    .scalar_load(*size, &operations[0], wave, bus, judge)?
            }
            Unit::Memory(op) => {
                self.counters.memory_instructions += 1;
                self.memory.execute(*op, &operations[0], wave, bus, judge)?;
                self.hear_complaint(index, wave, judge);
            }
            Unit::Flat(op, queue) => {
                self.counters.memory_instructions += 1;
                let units = (&mut self.lds, &mut self.memory);
                access::flat((*op, *queue), &operations[0], wave, units, bus, judge)?;
                self.hear_complaint(index, wave, judge);
            }
            Unit::Lacking(_) if wave.active() == 0 && step.instruction.needs_active_lanes() => {}
            Unit::Lacking(what) => {
                return Rule::NotSimulated.broken(format!("the simulator lacks {what}"));
            }
        }
        Ok(Flow::Next)
    }

    #[inline(always)]
    fn hear_complaint(&mut self, index: usize, wave: &Wave, judge: &mut Judge) {
        if let Some(what) = wave.complaint.take()
            && !self.memory.footprint().is_doubtful
        {
            judge.hazards.add(Hazard {
                problem: Problem::Undefined(what),
                place: Place::Nowhere,
                earlier: None,
                later: Side {
                    action: Action::Execute,
                    step: index as u32,
                    who: wave.who,
                    lane: None,
                },
            });
        }
    }

    /// The step at which the wave goes on, if the one at `index` failed for an undefined value that
    /// came from memory.
    #[cold]
    fn excuse(
        &mut self,
        violation: &Violation,
        index: usize,
        wave: &mut Wave,
        judge: &mut Judge,
    ) -> Option<usize> {
        let (step, footprint) = (&judge.steps()[index], self.memory.footprint());
        if violation.rule() != "undefined-value" {
            return None;
        }
        if footprint.is_doubtful {
            if !std::mem::replace(&mut footprint.is_astray, true) {
                self.sound_hazards = std::mem::take(judge.hazards);
            }
            if !std::mem::replace(&mut wave.is_astray, true) {
                wave.guesses_left = GUESSES_ASTRAY;
            }
            wave.guesses_left = wave.guesses_left.checked_sub(1)?;
            wave.declare(&step.reads, true);
            return Some(index);
        }
        step.queue.and(wave.doubt("the address").ok())?;
        self.hear_complaint(index, wave, judge);
        wave.declare(&step.writes, false);
        Some(step.next)
    }
}

//! Runs work-groups, and within each its waves in turn.

use super::access::{self, Lds, MemoryUnit};
use super::control::{self, Flow, GroupState};
use super::error::{Result, Rule};
use super::launch::Launch;
use super::program::{Program, Step, Unit};
use super::simd::accelerated;
use super::vector::{self, VectorUnit};
use super::wave::{Status, Wave};
use super::{Counters, Memory, ShaderError, Violation, scalar};

/// The instructions in a wave's turn, so that a wave which spins lets the others of its group run.
const TURN: u64 = 1 << 16;

pub(super) struct Interpreter<'a> {
    program: Program,
    units: Units<'a>,
    budget: u64,
}

/// All that a step works with, but its wave.
struct Units<'a> {
    launch: &'a Launch<'a>,
    vector: VectorUnit,
    lds: Lds,
    group: GroupState,
    memory: MemoryUnit<'a>,
    counters: Counters,
}

impl<'a> Interpreter<'a> {
    pub(super) fn new(
        launch: &'a Launch,
        program: Program,
        memory: &'a mut dyn Memory,
        budget: u64,
    ) -> Self {
        let units = Units {
            launch,
            vector: VectorUnit::default(),
            lds: Lds::new(launch.lds_bytes),
            group: GroupState::default(),
            memory: MemoryUnit::new(launch, memory),
            counters: Counters::default(),
        };
        Self {
            program,
            units,
            budget,
        }
    }

    pub(super) fn run(mut self) -> std::result::Result<Counters, ShaderError> {
        let launch = self.units.launch;
        let new_wave = |_| Wave::new(launch.dispatch.wave_size, launch.mode);
        let mut pool: Vec<_> = (0..launch.most_waves()).map(new_wave).collect();
        for group in launch.groups() {
            let waves = &mut pool[..group.waves];
            for (index, wave) in (0..).zip(&mut *waves) {
                launch.start(wave, &group, index);
            }
            self.units.lds.reset();
            self.units.group = GroupState::default();
            self.units.counters.waves += waves.len() as u64;
            self.run_group(waves)?;
        }
        let mut counters = self.units.counters;
        counters += self.units.memory.traffic();
        counters.lane_operations = (counters.vector_instructions + counters.paired_instructions)
            * launch.dispatch.wave_size.lanes() as u64;
        Ok(counters)
    }

    fn run_group(&mut self, waves: &mut [Wave]) -> std::result::Result<(), ShaderError> {
        // A barrier opens when every wave that is still running has signalled it.
        let opened = |waves: &[Wave]| {
            waves
                .iter()
                .filter(|wave| wave.status != Status::Ended)
                .map(|wave| wave.signalled)
                .min()
        };
        while let Some(opened) = opened(waves) {
            for wave in &mut *waves {
                if wave.status == Status::AtBarrier && wave.awaited <= opened {
                    wave.status = Status::Ready;
                    self.units.counters.barriers += 1;
                }
                if wave.status == Status::Ready {
                    self.take_turn(wave)?;
                }
            }
        }
        Ok(())
    }

    fn take_turn(&mut self, wave: &mut Wave) -> std::result::Result<(), ShaderError> {
        let (steps, units) = (&self.program.steps[..], &mut self.units);
        let allowed = TURN.min(self.budget.saturating_sub(units.counters.wave_instructions));
        let outcome = match allowed {
            0 => Err(Box::new(Violation::Budget(self.budget))),
            _ => accelerated(
                #[inline(always)]
                || units.run(steps, wave, allowed),
            ),
        };
        let step = &steps[wave.next];
        let jump =
            outcome.map_err(|violation| violation.at(step.instruction.mnemonic(), step.address))?;
        if let Some(address) = jump {
            wave.next = self
                .program
                .reach(address, units.launch, units.memory.system())?;
        }
        Ok(())
    }
}

impl Units<'_> {
    /// Runs until `allowed` steps are done, and returns the address of the computed jump that stopped it, if
    /// one did. After an error the wave stands at the step to blame.
    #[inline(always)]
    fn run(&mut self, steps: &[Step], wave: &mut Wave, allowed: u64) -> Result<Option<u64>> {
        let (mut index, start) = (wave.next, self.group.instructions);
        let outcome = loop {
            if self.group.instructions - start >= allowed {
                break Ok(None);
            }
            let step = &steps[index];
            if let Unit::Run(run) = &step.unit
                && run.multiply_adds.run(wave)
            {
                self.counters.vector_instructions += run.vector_instructions;
                self.counters.paired_instructions +=
                    run.multiply_adds.len() as u64 - run.vector_instructions;
                self.counters.multiply_adds +=
                    run.multiply_adds.len() as u64 * u64::from(wave.active().count_ones());
                self.group.instructions += run.instructions;
                index = run.next;
                continue;
            }
            self.group.instructions += 1;
            match self.execute(step, wave) {
                Ok(Flow::Next) => index = step.next,
                Ok(Flow::Branch) => index = step.target,
                Ok(Flow::Pause) => {
                    index = step.next;
                    break Ok(None);
                }
                Ok(Flow::Jump(address)) => break Ok(Some(address)),
                Err(violation) => break Err(violation),
            }
        };
        wave.next = index;
        self.counters.wave_instructions += self.group.instructions - start;
        outcome
    }

    #[inline(always)]
    fn execute(&mut self, step: &Step, wave: &mut Wave) -> Result<Flow> {
        let operations = &step.instruction.operations[..];
        match &step.unit {
            Unit::Nothing => {}
            Unit::Vector | Unit::Run(_) => {
                self.vector
                    .execute(operations, wave, self.launch, &mut self.counters)?;
            }
            Unit::Uniform => self.vector.execute_uniform(&operations[0], wave)?,
            Unit::Matrix(op) => {
                vector::multiply_matrices(*op, &operations[0], wave, &mut self.counters)
            }
            Unit::Lane(op) => {
                self.counters.vector_instructions += 1;
                vector::cross_lanes(*op, &operations[0], wave, self.launch)?;
            }
            Unit::Scalar(op) => scalar::execute(*op, &operations[0], wave, self.launch)?,
            Unit::Exchange => scalar::exchange(&operations[0], wave)?,
            Unit::Control(op) => {
                return control::execute(
                    *op,
                    step,
                    wave,
                    &mut self.group,
                    self.launch.dispatch.generation,
                );
            }
            Unit::Lds(op) => self.lds.execute(*op, &operations[0], wave)?,
            Unit::ScalarLoad(size) => self.memory.scalar_load(*size, &operations[0], wave)?,
            Unit::Memory(op) => self.memory.execute(*op, &operations[0], wave)?,
            Unit::Flat(op) => {
                access::flat(*op, &operations[0], wave, &mut self.lds, &mut self.memory)?
            }
            Unit::Lacking(_) if wave.active() == 0 && step.instruction.needs_active_lanes() => {}
            Unit::Lacking(what) => {
                return Rule::NotSimulated.broken(format!("the simulator lacks {what}"));
            }
        }
        Ok(Flow::Next)
    }
}

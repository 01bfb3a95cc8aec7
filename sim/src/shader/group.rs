//! Runs one work-group after another, and within each its waves in turn.

use super::access::{Bus, Footprint, Lds, Log, MemoryUnit};
use super::control::GroupState;
use super::error::Failure;
use super::hazard::{Barriers, Hazards, Judge, Order};
use super::interpreter::Units;
use super::launch::Launch;
use super::memory::Map;
use super::program::Program;
use super::simd::{ROW, accelerated};
use super::vector::VectorUnit;
use super::wave::{Status, Wave};
use super::{Counters, Violation};

/// The instructions in a wave's turn, so that a wave which spins lets the others of its group run.
const TURN: u64 = 1 << 16;

/// An instruction that a wave is about to run.
#[doc(hidden)]
pub struct Moment<'a> {
    /// The wave's number in its work-group.
    pub wave: u8,
    /// The instruction's address.
    pub address: u64,
    /// EXEC.
    pub active: u64,
    /// A vector register's value in a lane.
    pub vector: &'a dyn Fn(u8, usize) -> u32,
}

pub(super) type Observer<'a> = dyn FnMut(Moment) + 'a;

/// What a work-group did, besides its accesses.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) counters: Counters,
    pub(super) hazards: Hazards,
    pub(super) footprint: Footprint,
}

/// What one thread needs to run the work-groups of a dispatch.
pub(super) struct Core<'a> {
    launch: &'a Launch<'a>,
    /// Enough for a full group. This one has the first `len`, and `turn` is next.
    waves: Vec<Wave>,
    len: usize,
    turn: usize,
    units: Units<'a>,
    barriers: Barriers,
    hazards: Hazards,
    pub(super) order: Order,
    /// For the next groups that run ahead.
    pub(super) log: Log,
}

impl<'a> Core<'a> {
    pub(super) fn new(launch: &'a Launch, map: &'a dyn Map) -> Self {
        let new_wave = |_| Wave::new(launch.dispatch.wave_size, launch.mode);
        Self {
            launch,
            waves: (0..launch.most_waves()).map(new_wave).collect(),
            len: 0,
            turn: 0,
            units: Units {
                vector: VectorUnit::default(),
                lds: Lds::new(launch.lds_bytes),
                memory: MemoryUnit::new(map),
                group: GroupState::default(),
                counters: Counters::default(),
                sound_hazards: Hazards::default(),
            },
            barriers: Barriers::default(),
            hazards: Hazards::default(),
            order: Order::default(),
            log: Log::default(),
        }
    }

    /// Launches the group that runs in the place `index`.
    pub(super) fn start(&mut self, index: u64) {
        let group = self.launch.group(index);
        (self.len, self.turn, self.barriers) = (group.waves, 0, Barriers::default());
        for (index, wave) in (0..).zip(&mut self.waves[..self.len]) {
            self.launch.start(wave, &group, index);
        }
        self.units.lds.reset(self.len);
    }

    /// Runs the group until it ends, or until a wave jumps to the address returned: see [`Self::land`].
    /// It may run `allowed` instructions in all, of the dispatch's `budget`.
    pub(super) fn advance(
        &mut self,
        program: &Program,
        bus: &mut Bus,
        (allowed, budget): (u64, u64),
        mut observer: Option<&mut Observer>,
    ) -> Result<Option<u64>, Failure> {
        let (units, waves) = (&mut self.units, &mut self.waves[..self.len]);
        let judge = &mut Judge {
            program,
            launch: self.launch,
            order: &mut self.order,
            hazards: &mut self.hazards,
        };
        loop {
            if self.turn == waves.len() {
                self.turn = 0;
                // A barrier opens when every wave that is still running has signalled it.
                let running = waves.iter().filter(|wave| wave.status != Status::Ended);
                let Some(opened) = running.map(|wave| wave.signalled).min() else {
                    self.barriers.finish(judge);
                    return Ok(None);
                };
                if let (true, Bus::InTurn(direct)) = (judge.order.is_full(), &mut *bus) {
                    judge.order.clear();
                    direct.shadow.clear();
                    units.lds.races.clear();
                    self.barriers.forget(waves);
                }
                while self.barriers.opened < opened {
                    if self.barriers.open(waves, judge) {
                        units.lds.races.clear();
                    }
                }
            }
            let wave = &mut waves[self.turn];
            self.turn += 1;
            if wave.status == Status::AtBarrier && wave.awaited <= self.barriers.opened {
                self.barriers.pass(wave, judge);
                units.counters.barriers += 1;
            }
            if units.memory.footprint().is_doubtful && !wave.is_astray {
                wave.guesses_left = 0;
            }
            let (end, mut outcome) = (units.group.instructions + TURN, Ok(None));
            while matches!(outcome, Ok(None))
                && wave.status == Status::Ready
                && units.group.instructions < end
            {
                let mut steps = end.min(allowed).saturating_sub(units.group.instructions);
                if let Some(observe) = &mut observer {
                    observe(Moment {
                        wave: wave.who.wave,
                        address: program.steps[wave.next].address,
                        active: wave.active(),
                        vector: &|index, lane| wave.vector(lane / ROW, index, 0).0[lane % ROW],
                    });
                    steps = steps.min(1);
                }
                outcome = match steps {
                    0 => Err(Box::new(Violation::Budget(budget))),
                    _ => accelerated(
                        #[inline(always)]
                        || units.run(wave, steps, bus, judge),
                    ),
                };
            }
            match outcome {
                Ok(None) => {}
                Ok(jump) => return Ok(jump),
                // The data that led it there is not the program's.
                Err(_) if units.memory.footprint().is_astray => return Ok(None),
                Err(violation) => return Err(Failure::At(violation, wave.next, wave.who)),
            }
        }
    }

    /// Puts the wave that jumped at the step `index`.
    pub(super) fn land(&mut self, index: usize) {
        self.waves[self.turn - 1].next = index;
    }

    pub(super) fn finish(&mut self) -> Outcome {
        let units = &mut self.units;
        let (mut counters, footprint) = units.memory.reset();
        counters += std::mem::take(&mut units.counters);
        counters.groups = 1;
        counters.groups_astray = footprint.is_astray.into();
        counters.waves = self.len as u64;
        counters.wave_instructions = std::mem::take(&mut units.group).instructions;
        counters.lane_operations = (counters.vector_instructions + counters.paired_instructions)
            * self.launch.dispatch.wave_size.lanes() as u64;
        let (all, sound) = (
            std::mem::take(&mut self.hazards),
            std::mem::take(&mut units.sound_hazards),
        );
        Outcome {
            counters,
            hazards: if footprint.is_astray { sound } else { all },
            footprint,
        }
    }
}

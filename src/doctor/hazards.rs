//! The trial of a barrier: each way in which one dispatch can depend on another, many times over.
//!
//! A stale read is a matter of timing and of what a cache happens to hold. So the earlier dispatch
//! of each pair is made slow, and the data has sizes that fit each level of cache, and none.

use std::fmt;

use bytemuck::{bytes_of, bytes_of_mut};
use gpuderby_pm4::{Access, Barrier, BatchOptions, Device, Dispatch, Kernel, Memory};

use super::kernels;
use super::step::Fault;
use crate::kernel::Shader;
use crate::kernel::amdgpu::{BufferArgument, pack_arguments};

/// The KiB of the data, and the rounds of each hazard at that size.
pub(super) type Schedule = [(u32, u32)];

/// From what fits a scalar cache to what overflows any L2.
pub(super) const ON_HARDWARE: &Schedule = &[
    (1, 8192),
    (16, 8192),
    (128, 4096),
    (1024, 1024),
    (16_384, 64),
];
/// The simulator finds a hazard by bookkeeping, whatever the timing.
pub(super) const ON_THE_SIMULATOR: &Schedule = &[(1, 2), (4, 2), (16, 2)];
/// Enough to send each of the trial's packets.
pub(super) const REHEARSAL: &Schedule = &[(1, 2)];

const WORKGROUP_SIZE: u32 = 64;
/// Iterations of a slow dispatch's last work-group: microseconds, which outlast the next launch.
const DELAY: u32 = 1024;
/// A compute unit takes 64 invocations a clock through some 30 instructions, so at 400 MHz a
/// submission is tens of milliseconds, and the watchdog allows 2 s.
const INVOCATIONS_PER_COMPUTE_UNIT: u64 = 1 << 23;
/// Bounds a submission's delays and barriers likewise.
const ROUNDS_PER_SUBMISSION: u64 = 256;

/// One for each [`Action`], in order.
pub(super) fn shaders() -> [Shader; 4] {
    [Stamp, Increment, Check, CheckByScalarLoads].map(|action| {
        Shader::new("hazards", include_str!("../../shaders/hazards.comp"))
            .specialized([action as u32])
    })
}

/// As the shader numbers them.
#[derive(Clone, Copy, PartialEq)]
enum Action {
    Stamp,
    Increment,
    Check,
    CheckByScalarLoads,
}

/// One dispatch of a round: what it does, which of the round's stamps it takes, and its delay.
#[derive(Clone, Copy)]
struct Move(Action, u32, u32);

struct Hazard {
    name: &'static str,
    round: &'static [Move],
}

use Action::{Check, CheckByScalarLoads, Increment, Stamp};

const STAMPS_PER_ROUND: u32 = 2;
#[rustfmt::skip]
const HAZARDS: [Hazard; 5] = [
    Hazard { name: "vector load after store", round: &[Move(Stamp, 0, DELAY), Move(Check, 0, 0)] },
    Hazard { name: "scalar load after store", round: &[Move(Stamp, 0, DELAY), Move(CheckByScalarLoads, 0, 0)] },
    Hazard { name: "store after load", round: &[Move(Stamp, 0, 0), Move(Check, 0, DELAY), Move(Stamp, 1, 0)] },
    Hazard { name: "store after store", round: &[Move(Stamp, 1, DELAY), Move(Stamp, 0, 0), Move(Check, 0, 0)] },
    Hazard {
        name: "update of what was loaded",
        round: &[Move(Stamp, 0, 0), Move(Check, 0, 0), Move(Increment, 0, DELAY), Move(Check, 1, 0)],
    },
];

impl Move {
    fn checks(self) -> bool {
        matches!(self.0, Check | CheckByScalarLoads)
    }
}

/// What a trial that passed has covered.
pub(super) struct Coverage(&'static Schedule);

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounds: u32 = self.0.iter().map(|&(_, rounds)| rounds).sum();
        let (kinds, sizes) = (HAZARDS.len(), self.0.len());
        write!(
            f,
            "{kinds} kinds of hazard, {rounds} times each over {sizes} sizes of data"
        )
    }
}

pub(super) struct Trial<'a> {
    device: &'a Device,
    kernels: Vec<Kernel>,
    barrier: Barrier,
}

impl<'a> Trial<'a> {
    pub fn new(device: &'a Device, barrier: Barrier) -> Result<Self, Fault> {
        let load = |shader| kernels::load(device, &shader);
        Ok(Self {
            device,
            kernels: shaders().into_iter().map(load).collect::<Result<_, _>>()?,
            barrier,
        })
    }

    /// Stops at the first hazard and size at which a check fails.
    pub fn run(&self, schedule: &'static Schedule) -> Result<Coverage, Fault> {
        for &(kib, rounds) in schedule {
            for Hazard { name, round } in &HAZARDS {
                self.repeat(round, kib, rounds)
                    .map_err(|fault| match fault {
                        Fault::Wrong(why) => Fault::Wrong(format!("{name}, in {kib} KiB: {why}")),
                        other => other,
                    })?;
            }
        }
        Ok(Coverage(schedule))
    }

    fn repeat(&self, round: &[Move], kib: u32, rounds: u32) -> Result<(), Fault> {
        let (words, units) = (kib << 8, self.device.info().compute_units);
        let mut counts = [0_u32; 2];
        let data = self
            .device
            .create_buffer(4 * u64::from(words), Memory::Device)?;
        let tally = (self.device).create_buffer(size_of_val(&counts) as u64, Memory::Device)?;
        let bindings = [&data, &tally].map(|buffer| BufferArgument {
            address: buffer.address(),
            length: buffer.size(),
        });
        let to_stamp = [(&data, Access::Write)];
        let to_check = [(&data, Access::Read), (&tally, Access::Write)];

        let mut batch = (self.device).create_batch(BatchOptions::default().barrier(self.barrier));
        let per_submission = rounds_per_submission(round, words, units);
        for number in 0..rounds {
            for &step in round {
                let Move(action, stamp, delay) = step;
                let groups = [groups(step, words, units), 1, 1];
                // No stamp is 0, which new memory holds.
                let stamp = STAMPS_PER_ROUND * (number + 1) + stamp;
                let pushed = [stamp, words - 1, delay, 0];
                let arguments =
                    pack_arguments(&bindings, groups, bytes_of(&pushed)).expect("small buffers");
                let dispatch = Dispatch::new(
                    &self.kernels[action as usize],
                    groups,
                    [WORKGROUP_SIZE, 1, 1],
                );
                let buffers = if step.checks() {
                    &to_check[..]
                } else {
                    &to_stamp
                };
                batch.dispatch(&dispatch.arguments(&arguments).buffers(buffers))?;
            }
            if (number + 1) % per_submission == 0 || number + 1 == rounds {
                batch.submit()?;
                batch.wait()?;
                batch.clear();
            }
        }

        tally.read(0, bytes_of_mut(&mut counts))?;
        let expected = rounds * round.iter().filter(|step| step.checks()).count() as u32;
        match counts {
            [checks, 0] if checks == expected => Ok(()),
            [checks, 0] => Err(Fault::Wrong(format!("{checks} of {expected} checks ran"))),
            [_, mistakes] => Err(Fault::Wrong(format!(
                "{mistakes} loads in {rounds} rounds gave a wrong value"
            ))),
        }
    }
}

/// However small the data, every compute unit gets to check it, and so to keep it in its caches.
fn groups(step: Move, words: u32, compute_units: u32) -> u32 {
    let least = if step.checks() {
        2 * compute_units.next_power_of_two()
    } else {
        1
    };
    (words / WORKGROUP_SIZE).max(least)
}

fn rounds_per_submission(round: &[Move], words: u32, compute_units: u32) -> u32 {
    let groups: u32 = round
        .iter()
        .map(|&step| groups(step, words, compute_units))
        .sum();
    let budget = INVOCATIONS_PER_COMPUTE_UNIT * u64::from(compute_units);
    (budget / u64::from(groups * WORKGROUP_SIZE)).clamp(1, ROUNDS_PER_SUBMISSION) as u32
}

#[cfg(test)]
mod tests {
    use gpuderby_pm4::{DeviceOptions, render_nodes};
    use gpuderby_sim::Inspector;

    use super::*;

    /// The smallest GPU there is.
    fn two_compute_units() -> Device {
        gpuderby_sim::activate("gfx1036").unwrap();
        Device::open(&render_nodes()[0], DeviceOptions::default()).unwrap()
    }

    /// On the simulator a hazard ends the job. On hardware it gives what these orders give.
    #[test]
    fn the_values_show_each_dispatch_that_overtakes_the_one_before() {
        let device = two_compute_units();
        let trial = Trial::new(&device, Barrier::Light).unwrap();
        for Hazard { name, round } in &HAZARDS {
            trial.repeat(round, 1, 2).unwrap();
            for later in 1..round.len() {
                let mut overtaken = round.to_vec();
                overtaken.swap(later - 1, later);
                let fault = trial.repeat(&overtaken, 1, 2).expect_err(name);
                assert!(fault.to_string().contains("wrong value"), "{name}: {fault}");
            }
        }
    }

    #[test]
    fn no_submission_of_the_trial_on_hardware_comes_near_the_watchdog() {
        // 2 s of both compute units, at 400 MHz and one wave instruction in two clocks.
        const WATCHDOG: u64 = 2 * 2 * 200_000_000;
        let costliest = &HAZARDS[4];
        for &(kib, _) in ON_HARDWARE {
            let device = two_compute_units();
            let trial = Trial::new(&device, Barrier::Light).unwrap();
            trial.repeat(costliest.round, kib, 1).unwrap();
            let of_a_round = Inspector::of(&device).unwrap().counters().longest_job;
            let rounds = rounds_per_submission(costliest.round, kib << 8, 2);
            assert!(
                of_a_round * u64::from(rounds) < WATCHDOG / 20,
                "{kib} KiB: {rounds} of {of_a_round}"
            );
        }
    }

    #[test]
    fn rounds_carry_on_across_submissions() {
        let device = two_compute_units();
        let trial = Trial::new(&device, Barrier::Light).unwrap();
        trial.repeat(HAZARDS[0].round, 1, 300).unwrap();
        let counters = Inspector::of(&device).unwrap().counters();
        // The third job fetches the tally.
        assert_eq!((counters.dispatches, counters.submissions), (600, 3));
    }
}

//! A plan that has been recorded over a candidate's arrays.

use std::time::{Duration, Instant};

use bytemuck::cast_slice;

use super::device::{Batches, DeviceArray, Resources};
use crate::ops::{Dispatch, Plan};
use crate::path::{Limits, Path, PathError, Timing};

pub struct Recorded<P: Path> {
    pub plan: Plan,
    pub batches: Batches<P>,
}

impl<P: Path> Default for Recorded<P> {
    fn default() -> Self {
        Self {
            plan: Plan::default(),
            batches: Batches {
                all: Vec::new(),
                barriers: 0,
                unordered: 0,
            },
        }
    }
}

impl<P: Path> Recorded<P> {
    /// Becomes a plan whose kernels are loaded: by new push constants, if nothing else has changed.
    pub fn update(
        &mut self,
        plan: Plan,
        device: &mut Resources<P>,
        arrays: &[DeviceArray<P>],
        limits: &Limits,
    ) -> Result<(), PathError> {
        let is_alike = |(a, b): (&Dispatch, &Dispatch)| {
            (&a.shader, &a.arrays, a.groups, a.work, &a.step)
                == (&b.shader, &b.arrays, b.groups, b.work, &b.step)
        };
        let (old, new) = (&self.plan.dispatches, &plan.dispatches);
        if old.len() == new.len() && old.iter().zip(new).all(is_alike) {
            let mut dispatches = new.iter();
            for batch in &mut self.batches.all {
                for (index, dispatch) in (0..batch.launches().len()).zip(&mut dispatches) {
                    batch.set_push_constants(index, cast_slice(&dispatch.push_constants))?;
                }
            }
        } else {
            self.batches = device.record(new, arrays, limits, |_| Timing::Whole)?;
        }
        self.plan = plan;
        Ok(())
    }

    /// Runs it once between its moves, and gives the time of the submissions alone.
    pub fn run(
        &mut self,
        device: &mut Resources<P>,
        arrays: &[DeviceArray<P>],
    ) -> Result<Duration, PathError> {
        device.carry_out(&self.plan.before, arrays)?;
        let start = Instant::now();
        self.batches.run(&mut device.path)?;
        let time = start.elapsed();
        device.carry_out(&self.plan.after, arrays).map(|()| time)
    }
}

impl<P: Path> Batches<P> {
    /// Waits for each submission before the next, so that each has a deadline of its own.
    pub fn run(&mut self, path: &mut P) -> Result<(), PathError> {
        self.all.iter_mut().try_for_each(|batch| batch.run(path))
    }
}

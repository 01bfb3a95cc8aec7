//! A candidate's work taken apart: a step at a time, the time or the counts of each step, and what submitting costs.

use std::time::{Duration, Instant};

use gpuderby_pm4::DeviceOptions;

use super::candidate::GpuCandidate;
use crate::exec::{Action, PlannedEffort, spy};
use crate::ops::Dispatch;
use crate::path::{DeviceKind, Path, PathError, Timing, lock};
use crate::tensor::{DType, Slice, Tensor};

/// A step's time is the median of this many runs.
const TIMED_RUNS: usize = 5;

fn step_of(dispatch: &Dispatch) -> Option<usize> {
    dispatch.step.as_ref()?.index
}

impl<P: Path> GpuCandidate<P> {
    pub(super) fn carry_out(
        &mut self,
        actions: &[Action],
        data: &[Slice],
    ) -> Result<Vec<Tensor>, PathError> {
        let (device, plan) = (&mut *lock(&self.device), &self.work.plan);
        let (mut data, mut read) = (data.iter(), Vec::new());
        for action in actions {
            match action {
                Action::Begin => device.carry_out(&plan.before, &self.arrays)?,
                Action::End => device.carry_out(&plan.after, &self.arrays)?,
                Action::Run(step) => {
                    let [start, end] = [*step, step + 1].map(|step| {
                        plan.dispatches
                            .partition_point(|it| step_of(it) < Some(step))
                    });
                    let dispatches = &plan.dispatches[start..end];
                    device
                        .record(dispatches, &self.arrays, &self.limits, |_| Timing::Off)?
                        .run(&mut device.path)?;
                }
                Action::Read(span) => {
                    let bytes = read.push_mut(Tensor::zeros(DType::U8, [span.bytes.len()].into()));
                    let buffer = self.arrays[span.array].buffer();
                    device
                        .path
                        .download(buffer, span.bytes.start, bytes.slice_mut().bytes())?;
                }
                Action::Write(span) => {
                    let bytes = data.next().map_or(&[][..], |it| it.bytes());
                    device.path.upload(
                        self.arrays[span.array].buffer(),
                        span.bytes.start,
                        bytes,
                    )?;
                }
            }
        }
        Ok(read)
    }

    pub(super) fn step_times(&mut self) -> Result<Vec<Duration>, PathError> {
        if self.limits.kind == DeviceKind::Simulated {
            return Ok(Vec::new());
        }
        let (device, plan) = (&mut *lock(&self.device), &self.work.plan);
        let mut batches = device.record(
            &plan.dispatches,
            &self.arrays,
            &self.limits,
            Timing::Launches,
        )?;
        let steps = plan
            .dispatches
            .last()
            .and_then(step_of)
            .map_or(0, |last| last + 1);
        let mut runs = [(); TIMED_RUNS].map(|()| vec![Duration::ZERO; steps]);
        for times in &mut runs {
            device.carry_out(&plan.before, &self.arrays)?;
            batches.run(&mut device.path)?;
            device.carry_out(&plan.after, &self.arrays)?;
            let mut steps = plan.dispatches.iter().map(step_of);
            for batch in &batches.all {
                let (ends, mut latest) = (device.path.launch_ends(batch.batch())?, Duration::ZERO);
                if ends.len() < batch.launches().len() {
                    return Ok(Vec::new());
                }
                for (end, step) in ends.into_iter().zip(&mut steps) {
                    step.inspect(|&step| times[step] += end.saturating_sub(latest));
                    latest = latest.max(end);
                }
            }
        }
        let median = |step: usize| {
            let mut times = runs.each_ref().map(|times| times[step]);
            *times.select_nth_unstable(TIMED_RUNS / 2).1
        };
        Ok((0..steps).map(median).collect())
    }

    pub(super) fn efforts(&mut self) -> Result<Vec<PlannedEffort>, PathError> {
        let Some(spy) = spy::get().filter(|_| self.limits.kind == DeviceKind::Simulated) else {
            return Ok(Vec::new());
        };
        let (device, work, mut ran) = (&mut *lock(&self.device), &mut self.work, Ok(()));
        device.carry_out(&work.plan.before, &self.arrays)?;
        let efforts = spy.dispatches(&mut || ran = work.batches.run(&mut device.path));
        ran?;
        device.carry_out(&work.plan.after, &self.arrays)?;
        let (made, planned) = (efforts.len(), work.plan.dispatches.len());
        if made != planned {
            return Err(PathError::Failed(format!(
                "its driver made {made} dispatches of {planned}"
            )));
        }
        let in_plan = |(dispatch, effort): (&Dispatch, _)| PlannedEffort {
            step: step_of(dispatch),
            kernel: dispatch.shader.module().into(),
            effort,
        };
        Ok(work
            .plan
            .dispatches
            .iter()
            .zip(efforts)
            .map(in_plan)
            .collect())
    }

    pub(super) fn submit_untimed(
        &mut self,
        afresh: bool,
        times: u32,
    ) -> Result<Duration, PathError> {
        let device = &mut *lock(&self.device);
        let batches = match self.untimed.take() {
            Some(batches) => batches,
            None => device.record(
                &self.work.plan.dispatches,
                &self.arrays,
                &self.limits,
                |_| Timing::Off,
            )?,
        };
        let (batches, path, start) = (
            self.untimed.insert(batches),
            &mut device.path,
            Instant::now(),
        );
        batches.submit_as(&self.choice);
        for _ in 0..times {
            for batch in &mut batches.all {
                if afresh {
                    batch.record_again(path)?;
                }
                let event = batch.submit(path)?;
                path.wait_spinning(event, DeviceOptions::DEFAULT_SPIN)?;
            }
        }
        Ok(start.elapsed())
    }
}

//! Each step of some work on one path: its time on a device, or its counts on the simulator.

use std::time::Duration;

use serde::Serialize;

use super::Engine;
use crate::exec::{Candidate, Counts, PlannedEffort};
use crate::path::{Limits, PathError};
use crate::select::Occupancy;
use crate::tensor::slices;
use crate::work::{Choice, Work};

/// What one step of a job takes, by the device's clock.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StepTime {
    /// Its place in the job, from 1.
    pub step: usize,
    /// Its label, its kernel or its file.
    pub name: String,
    /// From the end of the step before it to its own.
    pub ns: f64,
}

/// What one step of a job, or one dispatch of an operation, does on the simulator.
#[derive(Clone, Debug, Serialize)]
pub struct StepCounts {
    /// Its place, from 1.
    pub step: usize,
    /// Its label, its kernel or its file.
    pub name: String,
    /// Its work.
    #[serde(flatten)]
    pub counts: Counts,
    /// The lanes of a wave.
    pub wave_size: u32,
    /// The vector registers of each invocation.
    pub registers: u32,
    /// The shared memory of each work-group.
    pub shared_bytes: u32,
    /// How full that leaves a compute unit.
    pub occupancy: Option<Occupancy>,
    /// The machine code of each of its kernels that no earlier step ran.
    #[serde(skip)]
    pub disassemblies: Vec<String>,
}

impl Engine {
    fn loaded(&self, work: &Work, choice: &Choice) -> Result<Box<dyn Candidate>, PathError> {
        let mut candidate = self.context(choice)?.prepare(&work.chain, choice)?;
        candidate.upload(&slices(&work.inputs)).map(|()| candidate)
    }

    /// Empty unless the work is a job.
    fn step_names(&self, work: &Work, choice: &Choice) -> Vec<String> {
        let names = || {
            let config = work
                .chain
                .configs(choice, &self.limits(choice.path)?)
                .pop()?;
            let names = work.chain.last().job()?.step_names(&config)?;
            Some(names.into_iter().map(str::to_owned).collect())
        };
        names().unwrap_or_default()
    }

    /// The longest first. None unless the work is a job of several steps, and the path can time each.
    pub(super) fn step_times(&mut self, work: &Work, choice: &Choice) -> Option<Vec<StepTime>> {
        let names = Some(self.step_names(work, choice)).filter(|names| names.len() > 1)?;
        self.quieten(&[choice.path], &work.chain);
        let times = self.loaded(work, choice).and_then(|mut it| it.time_steps());
        let step = |((step, name), time): ((usize, String), Duration)| StepTime {
            step,
            name,
            ns: time.as_nanos() as f64,
        };
        let mut steps = Vec::from_iter((1..).zip(names).zip(times.ok()?).map(step));
        steps.sort_by(|a, b| b.ns.total_cmp(&a.ns));
        Some(steps).filter(|steps| !steps.is_empty())
    }

    /// In order, for a path on the simulator.
    pub(super) fn step_counts(
        &self,
        work: &Work,
        choice: &Choice,
    ) -> Result<Vec<StepCounts>, PathError> {
        let (efforts, names) = (
            self.loaded(work, choice)?.count_steps()?,
            self.step_names(work, choice),
        );
        let machine = self.limits(choice.path).as_ref().map(Limits::machine);
        let step = |(index, pieces): (usize, &[PlannedEffort])| {
            let PlannedEffort {
                step,
                kernel,
                effort,
            } = &pieces[0];
            let efforts = || pieces.iter().map(|piece| &piece.effort);
            StepCounts {
                step: step.unwrap_or(index) + 1,
                name: step.and_then(|it| names.get(it)).unwrap_or(kernel).clone(),
                counts: efforts().map(|it| it.counts).sum(),
                wave_size: effort.wave_size,
                registers: effort.footprint.registers,
                shared_bytes: effort.footprint.shared_bytes,
                occupancy: machine.and_then(|it| {
                    it.with_wave_size(effort.wave_size)
                        .occupancy(effort.footprint)
                }),
                disassemblies: efforts().filter_map(|it| it.disassembly.clone()).collect(),
            }
        };
        let steps = efforts.chunk_by(|a, b| a.step.is_some() && a.step == b.step);
        Ok(steps.enumerate().map(step).collect())
    }
}

//! A job in the terms that `exec` takes: arrays, dispatches, and how to judge the answer.

use std::sync::Arc;

use super::Job;
use super::buffer::{Buffer, Role};
use super::plan::plan;
use super::source::{Action, Code};
use crate::kernel::OwnKernel;
use crate::kernel::needs::Needs;
use crate::ops::{
    Array, Config, Finding, Form, Geometry, Judge, Op, Plan, Provenance, Unsupported,
};
use crate::path::{DeviceKind, Limits};
use crate::select::Footprint;
use crate::tensor::{DType, Slice, Tensor};

/// With more buffers than this, their sizes make no name for the work.
const MOST_NAMED_BUFFERS: usize = 64;

impl Job {
    /// Some of its sizes, by which a runtime finds it quickly.
    pub(crate) fn key_sizes(&self) -> [usize; 4] {
        let buffers = &self.spec.buffers;
        std::array::from_fn(|index| buffers.get(index).map_or(0, |it| it.bound_bytes))
    }

    /// The job on its file's own data, if this one runs on other inputs and the file expects something.
    pub(crate) fn example(&self) -> Option<&Self> {
        self.data.example.as_ref()
    }

    /// What messages call each step in a configuration.
    pub(crate) fn step_names<'a>(&'a self, config: &'a Config) -> Option<Vec<&'a str>> {
        let steps = self.spec.steps.iter().zip(self.spec.point(config)?.sources);
        let names = steps.map(|(step, source)| match &step.action {
            Action::Copy { label, .. } | Action::Fill { label, .. } => Some(label.as_str()),
            Action::Dispatch(_) => Some(source?.name.as_str()),
        });
        names.collect()
    }

    pub(super) fn output_buffers(&self) -> impl Iterator<Item = &Buffer> {
        (self.spec.buffers.iter()).filter(|buffer| buffer.role == Role::Output)
    }
}

impl Op for Job {
    fn name(&self) -> &str {
        &self.spec.name
    }

    fn element_type(&self) -> DType {
        (self.output_buffers().next()).map_or(DType::F32, |buffer| buffer.dtype)
    }

    fn provenance(&self) -> Option<Provenance<'_>> {
        Some(Provenance {
            file: &self.spec.path,
            task: &self.spec.task,
            edition: &self.spec.edition,
            allowed: &self.spec.allowed,
        })
    }

    /// Its `[sizes]`, or else the elements of each buffer, or for a large job only how large it is.
    fn dimensions(&self) -> Vec<(&str, usize)> {
        let spec = &self.spec;
        let buffers = spec.buffers.partition_point(|it| it.part_of.is_none());
        match spec.sizes.is_empty() {
            true if spec.lists_barriers || spec.buffers.len() > MOST_NAMED_BUFFERS => {
                vec![("steps", spec.steps.len()), ("buffers", buffers)]
            }
            true => Vec::from_iter(
                spec.buffers
                    .iter()
                    .map(|it| (&*it.name, it.shape.elements())),
            ),
            false => Vec::from_iter(spec.sizes.iter().map(|it| (&*it.0, it.1))),
        }
    }

    fn settings(&self) -> Vec<(&str, String)> {
        Vec::from_iter(self.spec.settings.iter().map(|it| (&*it.0, it.1.clone())))
    }

    fn inputs(&self) -> Vec<Array> {
        (0..self.spec.inputs.len())
            .map(|position| self.input(position))
            .collect()
    }

    fn input(&self, position: usize) -> Array {
        self.spec.buffers[self.spec.inputs[position]].array()
    }

    fn outputs(&self) -> Vec<Array> {
        self.output_buffers().map(Buffer::array).collect()
    }

    fn flops(&self) -> u64 {
        self.spec.flops
    }

    /// Scratch counts too, as one step writes it and another reads it. Of a buffer, only the bytes
    /// that some step takes count.
    fn bytes(&self) -> u64 {
        let traffic = |(buffer, &taken): (&Buffer, &usize)| {
            let passes = match buffer.role {
                Role::Constant => 1,
                Role::Output => 1 + u64::from(buffer.is_input),
                Role::Scratch => 2,
            };
            passes * buffer.array().bytes().min(taken) as u64
        };
        self.spec
            .buffers
            .iter()
            .zip(&self.spec.taken)
            .map(traffic)
            .sum()
    }

    fn default_config(&self, limits: &Limits) -> Config {
        self.spec.default_config(limits)
    }

    fn rivals(&self, limits: &Limits) -> Vec<Config> {
        let (mut all, default) = (self.spec.configs(false), self.default_config(limits));
        all.retain(|config| *config != default);
        all
    }

    fn tuning_space(&self, _: &Limits) -> Vec<Config> {
        self.spec.configs(true)
    }

    /// That of the step with the most invocations. A shader's registers are not known, and are 0.
    fn geometry(&self, config: &Config, limits: &Limits) -> Option<Geometry> {
        let chip = limits.chip.as_deref();
        let launches = self.launches(config, chip).ok()?;
        let all = launches.iter().zip(self.spec.point(config)?.sources).rev();
        let dispatches = all.filter_map(|(launch, source)| launch.as_ref().zip(source));
        let (mut workgroup, mut registers, mut shared_bytes) = ([1; 3], 0, 0);
        if let Some((main, source)) = dispatches.max_by_key(|it| it.0.invocations()) {
            workgroup = main.program.workgroup;
            (registers, shared_bytes) = match (&source.code, main.program.own()) {
                (Code::Object(builds), OwnKernel::Native(native)) => (
                    builds.on(chip).registers,
                    (builds.on(chip).static_shared_bytes)
                        .saturating_add(native.dynamic_shared_bytes),
                ),
                (_, own) => {
                    let needs = own.kernel().and_then(|kernel| Needs::of(&kernel));
                    (
                        0,
                        needs.map_or(0, |it| it.shared_bytes.try_into().unwrap_or(u32::MAX)),
                    )
                }
            };
        }
        Some(Geometry {
            workgroup,
            tile: None,
            footprint: Footprint {
                invocations: workgroup.into_iter().fold(1, u32::saturating_mul),
                registers,
                shared_bytes,
            },
        })
    }

    fn plan(&self, config: &Config, _: Form, limits: &Limits) -> Result<Plan, Unsupported> {
        let launches = self.launches(config, limits.chip.as_deref());
        let launches = launches.map_err(|why| Unsupported(why.into()))?;
        Ok(plan(&self.spec, &launches, limits))
    }

    fn check_device(&self, config: Option<&Config>, limits: &Limits) -> Result<(), Unsupported> {
        let config = config.map_or_else(|| self.default_config(limits), Config::clone);
        let mut sources = self
            .spec
            .point(&config)
            .into_iter()
            .flat_map(|it| it.sources)
            .flatten();
        let misfit =
            sources.find_map(
                |source| match source.is_object() && !limits.runs_code_objects {
                    true => Some(format!(
                        "{} is a code object, which only direct, kfd and hip run",
                        source.name
                    )),
                    false => source.misfit(limits),
                },
            );
        misfit.map(Unsupported).map_or(Ok(()), Err)
    }

    fn audit(&self, config: &Config, limits: &Limits) -> Option<Plan> {
        self.audit_plan(config, limits)
    }

    fn audits_each_call(&self, limits: &Limits) -> bool {
        limits.kind == DeviceKind::Software
            || self.spec.steps.iter().any(|it| it.indirect.is_some())
    }

    fn findings(&self, config: &Config, limits: &Limits, report: &[u8]) -> Vec<Finding> {
        self.read_report(config, limits, report).unwrap_or_default()
    }

    /// The job's own data.
    fn random_input(&self, position: usize, random: &mut fastrand::Rng) -> Tensor {
        let array = &self.input(position);
        match self.data.inputs.get(position) {
            Some(contents) => Arc::unwrap_or_clone(contents.make(array, random)),
            None => array.random(random),
        }
    }

    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge> {
        Box::new(self.judge_for(inputs))
    }

    fn outputs_without_expect(&self) -> Vec<&str> {
        Vec::from_iter(self.outputs_to_compare().map(|it| it.1.name.as_str()))
    }
}

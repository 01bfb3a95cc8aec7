//! A job in the terms that `exec` takes: arrays, dispatches, and how to judge the answer.

use std::sync::Arc;

use super::Job;
use super::buffer::{Buffer, Role};
use super::source::Code;
use crate::kernel::OwnKernel;
use crate::kernel::needs::Needs;
use crate::ops::{
    Array, Config, Finding, Form, Geometry, Judge, Op, Plan, Provenance, Unsupported,
};
use crate::path::Limits;
use crate::select::Footprint;
use crate::tensor::{DType, Slice, Tensor};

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

    /// Its `[sizes]`, or else the elements of each buffer.
    fn dimensions(&self) -> Vec<(&str, usize)> {
        let spec = &self.spec;
        match spec.sizes.is_empty() {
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
        let buffers = self.spec.buffers.iter();
        buffers
            .filter(|it| it.is_input)
            .map(Buffer::array)
            .collect()
    }

    fn outputs(&self) -> Vec<Array> {
        self.output_buffers().map(Buffer::array).collect()
    }

    fn flops(&self) -> u64 {
        self.spec.flops
    }

    /// Scratch counts too, as one step writes it and another reads it.
    fn bytes(&self) -> u64 {
        let traffic = |buffer: &Buffer| {
            let passes = match buffer.role {
                Role::Constant => 1,
                Role::Output => 1 + u64::from(buffer.is_input),
                Role::Scratch => 2,
            };
            passes * buffer.array().bytes() as u64
        };
        self.spec.buffers.iter().map(traffic).sum()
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
        let product = |sizes: &[u32]| sizes.iter().map(|&it| f64::from(it)).product::<f64>();
        let launches = self.spec.launches_on(config, chip).ok()?.into_iter().rev();
        let main =
            launches.max_by_key(|it| (product(&it.groups) * product(&it.workgroup)) as u64)?;
        let (registers, shared_bytes) = match (&main.source.code, &main.own) {
            (Code::Object(builds), OwnKernel::Native(native)) => (
                builds.on(chip).registers,
                (builds.on(chip).static_shared_bytes).saturating_add(native.dynamic_shared_bytes),
            ),
            (_, own) => {
                let needs = own.kernel().and_then(|kernel| Needs::of(&kernel));
                (
                    0,
                    needs.map_or(0, |it| it.shared_bytes.try_into().unwrap_or(u32::MAX)),
                )
            }
        };
        Some(Geometry {
            workgroup: main.workgroup,
            tile: None,
            footprint: Footprint {
                invocations: product(&main.workgroup) as u32,
                registers,
                shared_bytes,
            },
        })
    }

    fn plan(&self, config: &Config, _: Form, limits: &Limits) -> Result<Plan, Unsupported> {
        let launches = self.spec.launches_on(config, limits.chip.as_deref());
        Ok(self.plan_of(launches.map_err(|why| Unsupported(why.into()))?, &[]))
    }

    fn check_device(&self, config: Option<&Config>, limits: &Limits) -> Result<(), Unsupported> {
        let config = config.map_or_else(|| self.default_config(limits), Config::clone);
        let mut sources = self
            .spec
            .point(&config)
            .into_iter()
            .flat_map(|it| it.sources);
        let misfit =
            sources.find_map(
                |source| match source.is_object() && !limits.runs_code_objects {
                    true => Some(format!(
                        "{} is a code object, which only the direct path runs",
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

    fn findings(&self, config: &Config, limits: &Limits, reports: &[Tensor]) -> Vec<Finding> {
        self.read_reports(config, limits, reports)
            .unwrap_or_default()
    }

    /// The job's own data.
    fn random_input(&self, position: usize, random: &mut fastrand::Rng) -> Tensor {
        let array = &self.inputs()[position];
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

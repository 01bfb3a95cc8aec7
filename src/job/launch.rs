//! One configuration of a job as dispatches, and the arrays that they need.

use super::buffer::{Buffer, Role};
use super::constants::{self, LOCAL_SIZE};
use super::document::Entry;
use super::formula::Scope;
use super::module::Slot;
use super::number::Number;
use super::source::{Code, Mismatch, Source};
use super::{Job, Spec};
use crate::kernel::{Kernel, KernelError, OwnKernel, Shader, with_defaults};
use crate::ops::{Array, BufferSetup, Config, Dispatch, Plan, WORK_PER_ELEMENT_MOVED};
use crate::tensor::DType;

/// One step in one configuration.
pub struct Launch<'a> {
    pub source: &'a Source,
    pub own: OwnKernel,
    pub workgroup: [u32; 3],
    pub groups: [u32; 3],
    pub bound: Vec<Bound>,
    push_constants: Vec<u8>,
}

pub enum Bound {
    Buffer(usize),
    Bytes(Vec<u8>),
}

/// Why a configuration cannot be launched.
pub enum Refusal {
    /// The job file is at fault.
    Job(String),
    /// No path supports the kernel.
    Kernel(KernelError),
}

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self::Job(message)
    }
}

impl From<Refusal> for String {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Job(message) => message,
            Refusal::Kernel(error) => error.to_string(),
        }
    }
}

impl Spec {
    pub(super) fn launches<'a>(&'a self, config: &'a Config) -> Result<Vec<Launch<'a>>, Refusal> {
        self.launches_on(config, None)
    }

    /// The chip decides only which code object of a bundle is launched.
    pub(super) fn launches_on<'a>(
        &'a self,
        config: &'a Config,
        chip: Option<&str>,
    ) -> Result<Vec<Launch<'a>>, Refusal> {
        let foreign = || format!("{config} is not a configuration of this job");
        let point = self.point(config).ok_or_else(foreign)?;
        let launch = |source| self.launch(source, point.places, chip);
        point.sources.iter().copied().map(launch).collect()
    }

    fn launch<'a>(
        &self,
        source: &'a Source,
        places: &[u32],
        chip: Option<&str>,
    ) -> Result<Launch<'a>, Refusal> {
        let mut scope = self.scope.clone();
        let plain = source
            .params
            .iter()
            .chain(source.defines.iter().map(|it| it.value(places)));
        plain.for_each(|entry| scope.define_if_plain(entry));
        let module = source.module(places);
        let declared = module.map_or(&[][..], |module| &module.constants);
        let entries = source.constants.iter().map(|it| it.value(places));
        let values = constants::assign(declared, entries, &mut scope)?;
        let blame = |why| source.grid.refusal(format!("{}: {why}", source.name));
        let (words, kernel) = match module {
            Some(module) => {
                let words = with_defaults(&module.words, &values);
                let kernel = Kernel::from_spirv(words.clone(), Default::default());
                let refusal = |error| match constants::explain_empty(&error, declared, &scope) {
                    Some(why) => Refusal::Job(blame(why)),
                    None => Refusal::Kernel(error),
                };
                (words, Some(kernel.map_err(refusal)?))
            }
            None => (Vec::new(), None),
        };
        let workgroup = match (&source.code, &kernel) {
            (Code::Object(builds), _) => builds.on(chip).workgroup(&scope)?,
            (_, kernel) => kernel
                .as_ref()
                .map_or([0; 3], |it| it.interface().workgroup_size),
        };
        if workgroup.contains(&0) {
            return Err(blame(format!("a work-group of {workgroup:?} is empty")).into());
        }
        for (name, size) in LOCAL_SIZE.into_iter().zip(workgroup) {
            scope.define(name, size.into());
        }

        // In order, so that `n = "n - 1"` means the size, and a later formula the parameter.
        let mut computed = Vec::new();
        for entry in &source.params {
            let numbers = numbers(entry, &scope)?;
            if let [only] = numbers[..] {
                scope.define(&entry.key, only.to_f64());
            }
            computed.push((entry, numbers));
        }
        let value = |entry: &Entry| match computed.iter().find(|it| std::ptr::eq(it.0, entry)) {
            Some((_, numbers)) => Ok(numbers.clone()),
            None => numbers(entry, &scope),
        };
        let mut groups = scope.extent(&source.grid)?;
        if source.grid.key == "threads" {
            groups = std::array::from_fn(|axis| groups[axis].div_ceil(workgroup[axis]));
        }
        let placed = |error: Mismatch| error.placed(blame);

        let (own, bound, push_constants) = match (&source.code, module) {
            (Code::Object(builds), _) => {
                let object = builds.on(chip);
                let launch = object.launch(&source.params, &value, &scope, &self.buffers);
                let (native, arguments) = launch.map_err(placed)?;
                (
                    OwnKernel::Native(native),
                    object.buffers().map(Bound::Buffer).collect(),
                    arguments,
                )
            }
            (_, module) => {
                let module = module.expect("SPIR-V has a module");
                let reflection = module.reflect(&values).map_err(Refusal::Kernel)?;
                module
                    .check_lengths(&reflection, &self.buffers)
                    .map_err(blame)?;
                let blocks = module.fill(&reflection, &source.params, &value, &scope);
                let mut blocks = blocks.map_err(placed)?.into_iter();
                let mut next = || blocks.next().unwrap_or_default();
                let push_constants = next();
                let bound = module.slots.iter().map(|slot| match slot {
                    Slot::Buffer(buffer) => Bound::Buffer(*buffer),
                    Slot::Params => Bound::Bytes(next()),
                });
                let unchecked = source.unchecked;
                (
                    OwnKernel::Spirv { words, unchecked },
                    bound.collect(),
                    push_constants,
                )
            }
        };
        Ok(Launch {
            source,
            own,
            workgroup,
            groups,
            bound,
            push_constants,
        })
    }
}

fn numbers(entry: &Entry, scope: &Scope) -> Result<Vec<Number>, String> {
    entry
        .leaves()
        .into_iter()
        .map(|leaf| scope.number(leaf))
        .collect()
}

impl Job {
    /// Finds the mistakes that show only in a launch, for each choice of sources.
    pub(super) fn rehearse(&self) -> Result<(), String> {
        for config in self.spec.configs(false) {
            if let Err(Refusal::Job(mistake)) = self.spec.launches(&config) {
                return Err(mistake);
            }
        }
        Ok(())
    }

    /// The dispatches and their arrays. In an audit, `reports` has the bytes of each launch's report, if
    /// its kernel writes one.
    pub(super) fn plan_of(&self, launches: Vec<Launch>, reports: &[Option<usize>]) -> Plan {
        let buffers = &self.spec.buffers;
        let (mut plan, mut setup) = (Plan::default(), BufferSetup::default());
        // The array that a buffer's data arrives in, and the one that kernels are given.
        let (mut starts, mut places) = (vec![None; buffers.len()], vec![0; buffers.len()]);
        let lengths = &mut setup.lengths;
        let mut add = |bytes| {
            lengths.push(bytes);
            lengths.len() - 1
        };
        let those =
            |test: fn(&Buffer) -> bool| buffers.iter().enumerate().filter(move |it| test(it.1));
        for (index, buffer) in those(|it| it.is_input) {
            places[index] = *starts[index].insert(add(buffer.bound_bytes));
        }
        for (index, buffer) in those(|it| it.role == Role::Output) {
            places[index] = add(buffer.bound_bytes);
        }
        for (index, buffer) in those(|it| it.role == Role::Scratch) {
            places[index] = add(buffer.bound_bytes);
            plan.scratch.push(buffer.array());
        }
        let mut fixed = |name: &'static str, length: usize, bytes: Vec<u8>| {
            let array = Array::new(name, DType::U32, [length.div_ceil(4)]);
            let place = add(plan.scratch.push_mut(array).bytes());
            setup.fixed.push((place, bytes));
            place
        };

        let written = || those(|it| it.role != Role::Constant);
        let zeroed = written().filter(|it| starts[it.0].is_none());
        let most = zeroed.map(|it| it.1.bound_bytes).max();
        let zeros = fixed("zeros", most.unwrap_or(0), Vec::new());
        let resets = written().map(|(index, _)| (starts[index].unwrap_or(zeros), places[index]));
        setup.resets = resets.collect();

        for launch in launches {
            let arrays = launch.bound.into_iter().map(|bound| match bound {
                Bound::Buffer(buffer) => places[buffer],
                // A std140 block is read in whole quads.
                Bound::Bytes(bytes) => {
                    fixed("a uniform block", bytes.len().next_multiple_of(16), bytes)
                }
            });
            let sizes = launch.groups.into_iter().chain(launch.workgroup);
            plan.dispatches.push(Dispatch {
                shader: Shader::own(&launch.source.name, launch.own),
                arrays: arrays.collect(),
                groups: launch.groups,
                push_constants: bytemuck::pod_collect_to_vec(&launch.push_constants),
                // The least that it can cost. Nothing tells how much more.
                work: (sizes.map(u64::from))
                    .fold(WORK_PER_ELEMENT_MOVED, u64::saturating_mul)
                    .min(1 << 48),
            });
        }
        if let Some(&most) = reports.iter().flatten().max() {
            let zeros = fixed("zeros", most, Vec::new());
            plan.reports = zeros + 1..zeros + 1 + reports.len();
            for (dispatch, bytes) in plan.dispatches.iter_mut().zip(reports) {
                let report = fixed("a report", bytes.unwrap_or(0), Vec::new());
                setup.resets.push((zeros, report));
                dispatch.arrays.extend(bytes.map(|_| report));
            }
        }
        plan.dispatches.retain(|dispatch| dispatch.work > 0);
        plan.setup = Some(setup);
        plan
    }
}

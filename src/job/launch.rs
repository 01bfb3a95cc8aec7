//! One configuration of a job as launches: each step's kernel, counts, bindings and parameters.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use super::constants::{self, LOCAL_SIZE};
use super::document::Entry;
use super::formula::Scope;
use super::module::{Module, Slot};
use super::number::Number;
use super::source::{Code, Mismatch, Source};
use super::{Job, Spec};
use crate::kernel::source::Reflection;
use crate::kernel::{Kernel, KernelError, OwnKernel, Shader, with_defaults};
use crate::ops::Config;
use crate::path::lock;

/// A search goes through thousands of configurations, and needs only the latest again.
const REMEMBERED_KERNELS: usize = 4096;

/// One dispatch step in one configuration.
pub struct Launch {
    /// What results call it.
    pub name: String,
    pub program: Arc<Program>,
    pub groups: [u32; 3],
    pub bound: Vec<Bound>,
    pub push_constants: Vec<u32>,
}

/// For each step. One that copies or fills has none.
pub type Launches = Arc<[Option<Arc<Launch>>]>;

/// A kernel with its constants fixed. Steps that run the same one share it.
pub struct Program {
    pub name: String,
    pub shader: Shader,
    pub workgroup: [u32; 3],
    /// None for a code object.
    pub reflection: Option<Reflection>,
    /// For each subject of an audit: the kernel that reports on it, and the bytes of its report.
    pub instrumented: [OnceLock<Option<(Shader, usize)>>; 2],
}

pub enum Bound {
    /// One of the job's ranges, and whether the kernel may write it.
    Range(usize, bool),
    /// A uniform block of parameters.
    Bytes(Vec<u8>),
}

/// What has been worked out from a job already. A large one is planned many times over.
#[derive(Default)]
pub struct Memo {
    programs: Mutex<HashMap<ProgramKey, Arc<Program>>>,
    latest: Mutex<Option<(Config, Option<String>, Launches)>>,
    /// The steps that each parameter has a part in.
    pub(super) users: OnceLock<HashMap<String, Vec<usize>>>,
}

#[derive(PartialEq, Eq, Hash)]
struct ProgramKey {
    name: String,
    shader: usize,
    constants: Vec<(u32, u64)>,
    unchecked: bool,
    aliased: bool,
    subgroup_size: Option<u32>,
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

impl Launch {
    pub fn invocations(&self) -> u64 {
        let sizes = self.groups.into_iter().chain(self.program.workgroup);
        sizes.map(u64::from).fold(1, u64::saturating_mul)
    }
}

impl Program {
    fn new(
        name: &str,
        own: OwnKernel,
        subgroup_size: Option<u32>,
        workgroup: [u32; 3],
        reflection: Option<Reflection>,
    ) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            shader: Shader::own(name, own).with_subgroup_size(subgroup_size),
            workgroup,
            reflection,
            instrumented: Default::default(),
        })
    }

    pub fn own(&self) -> &OwnKernel {
        self.shader.own_kernel().expect("it was made from one")
    }
}

impl Job {
    /// The chip decides only which code object of a bundle is launched.
    pub(super) fn launches(
        &self,
        config: &Config,
        chip: Option<&str>,
    ) -> Result<Launches, Refusal> {
        let (spec, chip) = (&self.spec, chip.filter(|_| !self.spec.objects.is_empty()));
        let point = || {
            spec.point(config)
                .ok_or_else(|| format!("{config} is not a configuration of this job"))
        };
        let known = lock(&spec.memo.latest)
            .as_ref()
            .filter(|it| (&it.0, it.1.as_deref()) == (config, chip))
            .map(|it| it.2.clone());
        let launches = match known {
            Some(launches) => launches,
            None => {
                let point = point()?;
                let launch =
                    |source: &Source| spec.launch(source, &source.params, point.places, chip);
                let launches = point.sources.iter().map(|it| it.map(launch).transpose());
                let launches: Launches = launches.collect::<Result<_, _>>()?;
                *lock(&spec.memo.latest) =
                    Some((config.clone(), chip.map(Into::into), launches.clone()));
                launches
            }
        };
        if self.params.is_empty() {
            return Ok(launches);
        }
        let (point, mut launches) = (point()?, launches.to_vec());
        for step in self.steps_with_new_params() {
            let launch = |source| spec.launch(source, &self.params_of(source), point.places, chip);
            launches[step] = point.sources[step].map(launch).transpose()?;
        }
        Ok(launches.into())
    }

    /// Finds the mistakes that show only in a launch, for each choice of sources.
    pub(super) fn rehearse(&self) -> Result<(), String> {
        for config in self.spec.configs(false) {
            if let Err(Refusal::Job(mistake)) = self.launches(&config, None) {
                return Err(mistake);
            }
        }
        Ok(())
    }
}

impl Spec {
    fn launch(
        &self,
        source: &Source,
        params: &[Entry],
        places: &[u32],
        chip: Option<&str>,
    ) -> Result<Arc<Launch>, Refusal> {
        let mut scope = self.scope.clone();
        let defines = source.defines.iter().map(|it| it.value(places));
        params
            .iter()
            .chain(defines)
            .for_each(|entry| scope.define_if_plain(entry));
        let module = source.module(&self.shaders, places);
        let declared = module.map_or(&[][..], |(_, module)| &module.compiled.constants);
        let entries = source.constants.iter().map(|it| it.value(places));
        let values = constants::assign(declared, entries, &mut scope)?;
        let blame = |why| source.grid.refusal(format!("{}: {why}", source.name));
        let refusal = |error| match constants::explain_empty(&error, declared, &scope) {
            Some(why) => Refusal::Job(blame(why)),
            None => Refusal::Kernel(error),
        };
        let program = module
            .map(|module| self.program(source, module, values).map_err(refusal))
            .transpose()?;
        let workgroup = match (&source.code, &program) {
            (Code::Object(builds), _) => builds.on(chip).workgroup(&scope)?,
            (_, program) => program.as_ref().map_or([0; 3], |it| it.workgroup),
        };
        if workgroup.contains(&0) {
            return Err(blame(format!("a work-group of {workgroup:?} is empty")).into());
        }
        for (name, size) in LOCAL_SIZE.into_iter().zip(workgroup) {
            scope.define(name, size.into());
        }

        // In order, so that `n = "n - 1"` means the size, and a later formula the parameter.
        let mut computed = Vec::new();
        for entry in params {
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

        let (program, bound, push_constants) = match (&source.code, program.zip(module)) {
            (Code::Object(builds), _) => {
                let object = builds.on(chip);
                let (native, arguments) = object
                    .launch(params, &value, &scope, self)
                    .map_err(placed)?;
                let program = Program::new(
                    &source.name,
                    OwnKernel::Native(native),
                    None,
                    workgroup,
                    None,
                );
                let bound = object
                    .ranges()
                    .map(|(range, is_written)| Bound::Range(range, is_written));
                (program, bound.collect(), arguments)
            }
            (_, shader) => {
                let (program, (_, module)) = shader.expect("SPIR-V has a module");
                let reflection = program.reflection.as_ref().expect("SPIR-V is reflected");
                module
                    .check_lengths(reflection, &self.buffers, &self.ranges)
                    .map_err(blame)?;
                let mut blocks = module
                    .fill(reflection, params, &value, &scope)
                    .map_err(placed)?
                    .into_iter();
                let mut next = || blocks.next().unwrap_or_default();
                let push_constants = next();
                let bound = module
                    .slots
                    .iter()
                    .enumerate()
                    .map(|(index, slot)| match slot {
                        Slot::Range(range) => Bound::Range(
                            *range,
                            reflection
                                .blocks
                                .iter()
                                .any(|it| it.slot == index && it.written),
                        ),
                        Slot::Params => Bound::Bytes(next()),
                    });
                let bound = bound.collect();
                (program, bound, push_constants)
            }
        };
        Ok(Arc::new(Launch {
            name: source.name.clone(),
            program,
            groups,
            bound,
            push_constants: bytemuck::pod_collect_to_vec(&push_constants),
        }))
    }

    fn program(
        &self,
        source: &Source,
        (shader, module): (usize, Module),
        constants: Vec<(u32, u64)>,
    ) -> Result<Arc<Program>, KernelError> {
        let key = ProgramKey {
            name: source.kernel.as_ref().unwrap_or(&source.name).clone(),
            shader,
            constants,
            unchecked: source.unchecked,
            subgroup_size: source.subgroup_size,
            aliased: module.is_aliased(&self.ranges),
        };
        let mut programs = lock(&self.memo.programs);
        if let Some(known) = programs.get(&key) {
            return Ok(known.clone());
        }
        let words = with_defaults(&module.compiled.words, &key.constants);
        let workgroup = Kernel::from_spirv(words.clone(), Default::default())?
            .interface()
            .workgroup_size;
        let own = OwnKernel::Spirv {
            words,
            unchecked: key.unchecked,
            aliased: key.aliased,
        };
        let program = Program::new(
            &key.name,
            own,
            key.subgroup_size,
            workgroup,
            Some(module.compiled.reflect(&key.constants)?),
        );
        if programs.len() == REMEMBERED_KERNELS {
            programs.clear();
        }
        programs.insert(key, program.clone());
        Ok(program)
    }
}

fn numbers(entry: &Entry, scope: &Scope) -> Result<Vec<Number>, String> {
    entry
        .leaves()
        .into_iter()
        .map(|leaf| scope.number(leaf))
        .collect()
}

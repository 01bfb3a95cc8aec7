//! The `cpu` path, which runs operations rather than kernels: ours, or a program's own variant.

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::lane::{
    Answer, Candidate, GUARD_ELEMENTS, Lane, Sample, Setup, is_poison, last_run, poisoned,
};
use crate::kernel::builtin::Builtin;
use crate::ops::{Chain, MAX_INPUTS, Operation, Step};
use crate::path::{DeviceKind, Identity, Limits, PathError, PathKind};
use crate::select::Reading;
use crate::store::{Choice, Variant};

/// A program's own way of computing some operations, to be raced against the built-in ones.
///
/// It is checked like any other candidate, so it can only win with right answers. It counts as a
/// variant of the `cpu` path, whatever it calls. It must not use any [`Runtime`](crate::Runtime)
/// itself, since a race holds their locks.
pub trait CustomVariant: Send + Sync {
    /// Its name in statistics and in the store.
    fn name(&self) -> &str;

    /// Change this whenever the code changes, so that remembered choices are raced again.
    fn version(&self) -> &str;

    /// Whether it can compute this. The answer may not depend on the values of scale factors,
    /// beyond their being 0 or 1.
    fn supports(&self, operation: &Operation) -> bool;

    /// Computes it, on slices as [`Runtime::run`](crate::Runtime::run) takes them.
    ///
    /// # Errors
    /// An error or a panic takes the variant out, and another candidate answers.
    fn run(
        &self,
        operation: &Operation,
        inputs: &[&[f32]],
        output: &mut [f32],
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>>;
}

/// The built-in CPU code, and the threads that it runs on.
#[derive(Clone)]
pub struct Cpu {
    /// With none, rayon's global pool.
    pool: Option<Arc<ThreadPool>>,
}

impl Cpu {
    /// With no count, it shares the program's rayon threads.
    pub fn new(threads: Option<NonZeroUsize>) -> Result<Self, PathError> {
        let pool = threads
            .map(|count| ThreadPoolBuilder::new().num_threads(count.get()).build())
            .transpose();
        let pool =
            pool.map_err(|error| PathError::Failed(format!("cannot start threads: {error}")))?;
        Ok(Self {
            pool: pool.map(Arc::new),
        })
    }

    fn run(&self, operation: &Operation, inputs: &[&[f32]], output: &mut [f32]) {
        match &self.pool {
            Some(pool) => pool.install(|| operation.run_on_cpu(inputs, output)),
            None => operation.run_on_cpu(inputs, output),
        }
    }

    fn threads(&self) -> usize {
        self.pool
            .as_ref()
            .map_or_else(rayon::current_num_threads, |pool| {
                pool.current_num_threads()
            })
    }
}

/// The processor's model.
pub fn processor_name() -> String {
    let facts = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = facts
        .lines()
        .find(|line| line.starts_with("model name"))
        .and_then(|line| line.split_once(':'));
    model.map_or("CPU", |(_, name)| name.trim()).to_owned()
}

/// The host as a [`Lane`].
#[derive(Clone)]
pub struct HostLane {
    cpu: Cpu,
    /// Runs the steps that it supports, and leaves the rest to `cpu`.
    custom: Option<Arc<dyn CustomVariant>>,
    identity: Identity,
}

impl HostLane {
    /// The built-in code, or a program's own variant.
    pub fn new(cpu: Cpu, custom: Option<Arc<dyn CustomVariant>>) -> Self {
        let driver = format!("gpuderby, {}", env!("CARGO_PKG_VERSION"));
        Self {
            cpu,
            custom,
            identity: Identity {
                device: processor_name(),
                kind: DeviceKind::Host,
                driver,
            },
        }
    }

    /// The custom variant's name, unless it is the built-in code.
    pub fn custom_name(&self) -> Option<&str> {
        self.custom.as_ref().map(|custom| custom.name())
    }

    /// How a decision names it.
    pub fn choice(&self) -> Choice {
        let variant = self
            .custom_name()
            .map_or(Variant::Default, |name| Variant::Custom(name.into()));
        Choice {
            path: PathKind::Cpu,
            variant,
        }
    }

    /// How results name it.
    pub fn variant(&self) -> String {
        self.custom_name()
            .map_or_else(|| format!("threads{}", self.cpu.threads()), str::to_owned)
    }

    /// Runs an operation on slices as [`crate::ops::Op::run_on_cpu`] takes them.
    pub fn run_step(
        &self,
        operation: &Operation,
        inputs: &[&[f32]],
        output: &mut [f32],
    ) -> Result<(), PathError> {
        let Some(custom) = self
            .custom
            .as_ref()
            .filter(|custom| custom.supports(operation))
        else {
            self.cpu.run(operation, inputs, output);
            return Ok(());
        };
        match catch_unwind(AssertUnwindSafe(|| custom.run(operation, inputs, output))) {
            Ok(result) => result.map_err(|error| PathError::Failed(error.to_string())),
            Err(panic) => {
                let message = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref().copied());
                Err(PathError::Crashed(format!(
                    "it panicked: {}",
                    message.unwrap_or("no message")
                )))
            }
        }
    }
}

impl Lane for HostLane {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> Option<&Limits> {
        None
    }

    fn sense(&mut self) -> Option<Reading> {
        None
    }

    fn prepare(
        &mut self,
        chain: &Chain,
        _: Option<Builtin>,
    ) -> Result<Box<dyn Candidate>, PathError> {
        let variant = self.variant();
        let output =
            |step: &Step| poisoned(step.operation.output().shape.elements() + GUARD_ELEMENTS);
        Ok(Box::new(HostCandidate {
            lane: self.clone(),
            chain: chain.clone(),
            setup: Setup {
                variant,
                ..Setup::default()
            },
            inputs: Vec::new(),
            outputs: chain.steps.iter().map(output).collect(),
        }))
    }
}

struct HostCandidate {
    lane: HostLane,
    chain: Chain,
    setup: Setup,
    inputs: Vec<Vec<f32>>,
    /// Each step's, followed by a guard.
    outputs: Vec<Vec<f32>>,
}

fn unguarded(output: &[f32]) -> &[f32] {
    &output[..output.len() - GUARD_ELEMENTS]
}

impl HostCandidate {
    /// Runs a chain on `passing` inputs and then the uploaded ones, with the last output going to
    /// `last` if there is one. Gives the time that was spent on a copy which a real call does not need.
    fn run_chain(
        &mut self,
        chain: Option<&Chain>,
        passing: &[&[f32]],
        mut last: Option<&mut [f32]>,
    ) -> Result<Duration, PathError> {
        let chain = chain.unwrap_or(&self.chain);
        if passing.len().max(self.inputs.len()) < chain.inputs {
            return Err(PathError::Failed(
                "the inputs have not been uploaded".into(),
            ));
        }
        let mut needless = Duration::ZERO;
        for (index, step) in chain.steps.iter().enumerate() {
            let (earlier, own) = self.outputs.split_at_mut(index);
            let array = |read: usize| match read.checked_sub(chain.inputs) {
                Some(step) => unguarded(&earlier[step]),
                None => passing
                    .get(read)
                    .copied()
                    .unwrap_or_else(|| &self.inputs[read]),
            };
            let length = unguarded(&own[0]).len();
            let output = last
                .take_if(|_| index + 1 == chain.steps.len())
                .unwrap_or(&mut own[0][..length]);
            let (mut inputs, mut count) = ([&[][..]; MAX_INPUTS], 0);
            for (position, &read) in step.reads.iter().enumerate() {
                if step.operation.updated_input() == Some(position) {
                    let start = Instant::now();
                    output.copy_from_slice(array(read));
                    // Alone, the operation would work in place.
                    needless = if chain.steps.len() == 1 {
                        start.elapsed()
                    } else {
                        Duration::ZERO
                    };
                } else {
                    (inputs[count], count) = (array(read), count + 1);
                }
            }
            self.lane
                .run_step(&step.operation, &inputs[..count], output)?;
        }
        Ok(needless)
    }
}

impl Candidate for HostCandidate {
    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn upload(&mut self, inputs: &[&[f32]]) -> Result<Option<Duration>, PathError> {
        self.inputs = inputs.iter().map(|input| input.to_vec()).collect();
        self.outputs
            .iter_mut()
            .for_each(|output| *output = poisoned(output.len()));
        // The copy only keeps the race honest. Real work on the CPU needs none.
        Ok(None)
    }

    fn run(&mut self, lead_in: Duration) -> Result<Sample, PathError> {
        last_run(lead_in, || {
            let start = Instant::now();
            let needless = self.run_chain(None, &[], None)?;
            Ok(Sample {
                host: start.elapsed().saturating_sub(needless),
                ..Sample::default()
            })
        })
    }

    fn download(&mut self) -> Result<Answer, PathError> {
        let is_intact = |output: &Vec<f32>| {
            output
                .iter()
                .rev()
                .take(GUARD_ELEMENTS)
                .copied()
                .all(is_poison)
        };
        let overrun = self
            .outputs
            .iter()
            .zip(&self.chain.steps)
            .find(|(output, _)| !is_intact(output));
        Ok(Answer {
            outputs: self
                .outputs
                .iter()
                .map(|output| unguarded(output).to_vec())
                .collect(),
            overrun: overrun.map(|(_, step)| step.operation.output().name.to_owned()),
            transfer: None,
        })
    }

    fn compute(
        &mut self,
        chain: &Chain,
        inputs: &[&[f32]],
        output: &mut [f32],
    ) -> Result<(), PathError> {
        self.run_chain(Some(chain), inputs, Some(output)).map(drop)
    }
}

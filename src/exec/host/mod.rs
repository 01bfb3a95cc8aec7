//! The `cpu` path, which runs operations rather than kernels: ours, or a program's own variant.

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::context::{Candidate, Context, Outputs, Sample, Setup, last_run};
use super::poison::{GUARD_ELEMENTS, is_all_poison, poison};
use crate::Error;
use crate::ops::cpu::threads::{self, Crew};
use crate::ops::{Array, Config, Few, Form};
use crate::path::{DeviceKind, Identity, Limits, PathError, PathKind};
use crate::tensor::{Slice, SliceMut, Tensor, let_go};
use crate::trace::CpuWork;
use crate::work::{Chain, Choice, Operation};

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

    /// Whether it can compute this, in its type. The answer may not depend on the values of scale factors,
    /// beyond their being 0 or 1.
    fn supports(&self, operation: &Operation) -> bool;

    /// Computes it, on slices as [`Runtime::run_mixed`](crate::Runtime::run_mixed) takes them.
    ///
    /// # Errors
    /// An error or a panic takes the variant out, and another candidate answers.
    fn run(
        &self,
        operation: &Operation,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>>;
}

/// Refuses a count of threads that would only stall the host.
pub fn check_threads(count: NonZeroUsize) -> Result<NonZeroUsize, Error> {
    const OVERSUBSCRIBED: usize = 256;
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let most = OVERSUBSCRIBED.max(2 * cores);
    let refusal = || format!("the cpu path takes at most {most} threads here, not {count}");
    (count.get() <= most)
        .then_some(count)
        .ok_or_else(|| Error::Invalid(refusal()))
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

/// The host as a [`Context`].
#[derive(Clone)]
pub struct HostContext {
    /// With none, rayon's global pool.
    crew: Option<Crew>,
    /// The method that takes the default's place.
    rival: Option<Config>,
    /// Runs the steps that it supports, and leaves the rest to the built-in code.
    custom: Option<Arc<dyn CustomVariant>>,
    identity: Identity,
}

impl HostContext {
    /// The built-in code. With no count of threads, it shares the program's.
    pub fn new(threads: Option<NonZeroUsize>) -> Result<Self, PathError> {
        let cannot_start = |error| PathError::Failed(format!("cannot start threads: {error}"));
        Ok(Self {
            crew: threads.map(Crew::new).transpose().map_err(cannot_start)?,
            rival: None,
            custom: None,
            identity: Identity {
                device: processor_name(),
                kind: DeviceKind::Host,
                driver: format!("gpuderby, {}", env!("CARGO_PKG_VERSION")),
            },
        })
    }

    /// A program's own variant, beside the same threads.
    #[must_use]
    pub fn with_custom(&self, custom: Arc<dyn CustomVariant>) -> Self {
        Self {
            custom: Some(custom),
            ..self.clone()
        }
    }

    /// The same, with a candidate's method.
    #[must_use]
    pub fn running(&self, choice: &Choice) -> Self {
        Self {
            rival: choice.variant.config().cloned(),
            ..self.clone()
        }
    }

    /// The custom variant's name, unless it is the built-in code.
    pub fn custom_name(&self) -> Option<&str> {
        self.custom.as_ref().map(|custom| custom.name())
    }

    fn threads(&self) -> usize {
        self.crew
            .as_ref()
            .map_or_else(threads::count, Crew::threads)
    }

    fn on_threads<R>(&self, work: impl FnOnce() -> R) -> R {
        match &self.crew {
            Some(crew) => crew.employ(work),
            None => work(),
        }
    }

    /// Runs an operation on slices as [`Operation::run_on_cpu`] takes them.
    pub fn run_step(
        &self,
        operation: &Operation,
        form: Option<Form>,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<(), PathError> {
        let work = CpuWork::begin();
        self.run_unreported(operation, form, inputs, outputs)?;
        if let Some(work) = work {
            self.report(work, operation.name(), 1);
        }
        Ok(())
    }

    fn report(&self, work: CpuWork, name: &str, runs: u64) {
        let (place, name) = (
            || self.identity.place(PathKind::Cpu),
            self.custom_name().unwrap_or(name),
        );
        work.end(place, name, runs, self.threads());
    }

    fn run_unreported(
        &self,
        operation: &Operation,
        form: Option<Form>,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<(), PathError> {
        let Some(custom) = self
            .custom
            .as_ref()
            .filter(|custom| custom.supports(operation))
        else {
            let form = operation.form(form.unwrap_or(Form::presumed(true)));
            return Ok(self.on_threads(|| match &self.rival {
                Some(rival) => operation.run_rival_on_cpu(rival, form, inputs, outputs),
                None => operation.run_on_cpu(form, inputs, outputs),
            })?);
        };
        match catch_unwind(AssertUnwindSafe(|| custom.run(operation, inputs, outputs))) {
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

impl Context for HostContext {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> Option<&Limits> {
        None
    }

    fn prepare(&self, chain: &Chain, choice: &Choice) -> Result<Box<dyn Candidate>, PathError> {
        let is_rival = |it: &&Config| chain.last().cpu_rivals().contains(it);
        let variant = match (self.custom_name(), choice.variant.config().filter(is_rival)) {
            (Some(name), _) => name.to_owned(),
            (None, Some(rival)) => format!("{rival}-threads{}", self.threads()),
            (None, None) => format!("threads{}", self.threads()),
        };
        Ok(Box::new(HostCandidate {
            host: self.running(choice),
            chain: chain.clone(),
            setup: Setup {
                variant,
                ..Setup::default()
            },
            inputs: Vec::new(),
            outputs: Vec::new(),
            output_counts: chain
                .steps
                .iter()
                .map(|step| step.operation.outputs().len())
                .collect(),
            form: choice.form,
        }))
    }
}

struct HostCandidate {
    host: HostContext,
    chain: Chain,
    setup: Setup,
    form: Option<Form>,
    inputs: Vec<Tensor>,
    /// Each step's, followed by a guard. Empty until they are needed, and once they are handed over.
    outputs: Vec<Tensor>,
    /// How many of them each step has.
    output_counts: Vec<usize>,
}

/// Poisoned, but for what an updated input is about to be copied over.
fn guarded_outputs(operation: &Operation) -> impl Iterator<Item = Tensor> {
    let guarded = |(position, array): (usize, Array)| {
        let length = array.shape.elements();
        let mut output = Tensor::zeros(array.dtype, [length + GUARD_ELEMENTS].into());
        let spared =
            usize::from(position == 0 && operation.updated_input().is_some()) * array.bytes();
        poison(SliceMut::from_bytes(
            array.dtype,
            &mut output.slice_mut().bytes()[spared..],
        ));
        output
    };
    operation.outputs().into_iter().enumerate().map(guarded)
}

/// A large copy into fresh pages mostly waits for the kernel to clear them, which threads can share.
fn copy(from: &[u8], to: &mut [u8]) {
    const PIECE_BYTES: usize = 4 << 20;
    threads::share(to.chunks_mut(PIECE_BYTES).enumerate(), |(number, to)| {
        let own = number * PIECE_BYTES..number * PIECE_BYTES + to.len();
        to.copy_from_slice(&from[own.clone()]);
        let_go(from, own);
    });
}

/// An output's own elements, and its guard.
fn split_guard(output: &Tensor) -> (Slice<'_>, Slice<'_>) {
    let values = output.slice();
    values.split_at(values.len() - GUARD_ELEMENTS)
}

fn unguarded(output: &mut Tensor) -> SliceMut<'_> {
    let length = split_guard(output).0.len();
    output.slice_mut().truncated(length)
}

impl HostCandidate {
    fn make_outputs(&mut self) {
        if self.outputs.is_empty() {
            let steps = self.chain.steps.iter().map(|it| &it.operation);
            self.outputs = steps.flat_map(guarded_outputs).collect();
        }
    }

    fn overrun(&self) -> Option<String> {
        let mut named = self.outputs.iter().zip(self.chain.outputs());
        let found = named.find(|(output, _)| !is_all_poison(split_guard(output).1));
        found.map(|(_, array)| array.name.into_owned())
    }

    /// Runs a chain on `passing` inputs and then the uploaded ones, with the last outputs going to
    /// `last` if there are any. Gives the time that was spent on a copy which a real call does not need.
    fn run_chain(
        &mut self,
        chain: Option<&Chain>,
        passing: &[Slice],
        mut last: Option<&mut [SliceMut]>,
    ) -> Result<Duration, PathError> {
        self.make_outputs();
        let chain = chain.unwrap_or(&self.chain);
        if passing.len().max(self.inputs.len()) < chain.inputs {
            return Err(PathError::Failed(
                "the inputs have not been uploaded".into(),
            ));
        }
        // A race reports its runs together, so that a profiler is in none of its timings.
        let run_step = match last {
            Some(_) => HostContext::run_step,
            None => HostContext::run_unreported,
        };
        let (mut needless, mut written) = (Duration::ZERO, 0);
        for (index, (step, &count)) in chain.steps.iter().zip(&self.output_counts).enumerate() {
            let (earlier, later) = self.outputs.split_at_mut(written);
            written += count;
            let array = |&read: &usize| match read.checked_sub(chain.inputs) {
                Some(output) => split_guard(&earlier[output]).0,
                None => (passing.get(read).copied()).unwrap_or_else(|| self.inputs[read].slice()),
            };
            let mut inputs: Few<_> = step.reads.iter().map(array).collect();
            let mut run = |outputs: &mut [SliceMut]| {
                if let Some(position) = step.operation.updated_input() {
                    let start = Instant::now();
                    self.host
                        .on_threads(|| copy(inputs.remove(position).bytes(), outputs[0].bytes()));
                    // Alone, the operation would work in place.
                    if chain.steps.len() == 1 {
                        needless = start.elapsed();
                    }
                }
                run_step(&self.host, &step.operation, self.form, &inputs, outputs)
            };
            match last.take_if(|_| index + 1 == chain.steps.len()) {
                Some(outputs) => run(outputs)?,
                None => run(&mut Few::from_iter(
                    later[..count].iter_mut().map(unguarded),
                ))?,
            }
        }
        Ok(needless)
    }
}

impl Candidate for HostCandidate {
    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn upload(&mut self, inputs: &[Slice]) -> Result<(), PathError> {
        self.inputs = inputs.iter().copied().map(Tensor::keeping).collect();
        self.outputs
            .iter_mut()
            .map(Tensor::slice_mut)
            .for_each(poison);
        self.make_outputs();
        Ok(())
    }

    fn run(&mut self, lead_in: Duration) -> Result<Sample, PathError> {
        let (work, mut runs) = (CpuWork::begin(), 0);
        let sample = last_run(lead_in, || {
            runs += 1;
            let start = Instant::now();
            let needless = self.run_chain(None, &[], None)?;
            Ok(Sample {
                host: start.elapsed().saturating_sub(needless),
                ..Sample::default()
            })
        })?;
        if let Some(work) = work {
            self.host.report(work, self.chain.name(), runs);
        }
        Ok(sample)
    }

    fn download(&mut self) -> Result<Outputs, PathError> {
        let copy = |output| Tensor::copy_of(split_guard(output).0);
        Ok(Outputs {
            arrays: self.outputs.iter().map(copy).collect(),
            overrun: self.overrun(),
        })
    }

    fn hand_over(&mut self) -> Result<Outputs, PathError> {
        let unguarded = |output: Tensor| {
            let length = split_guard(&output).0.len();
            output.truncated(length)
        };
        Ok(Outputs {
            overrun: self.overrun(),
            arrays: self.outputs.drain(..).map(unguarded).collect(),
        })
    }

    fn compute(
        &mut self,
        chain: &Chain,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<(), PathError> {
        self.run_chain(Some(chain), inputs, Some(outputs)).map(drop)
    }
}

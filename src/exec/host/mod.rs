//! The `cpu` path, which runs operations rather than kernels: ours, or a program's own variant.

mod candidate;

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::context::{Candidate, Context};
use crate::Error;
use crate::ops::cpu::threads::{self, Crew};
use crate::ops::{Config, Form};
use crate::path::{DeviceKind, Identity, Limits, PathError, PathKind};
use crate::tensor::{Slice, SliceMut};
use crate::trace::CpuWork;
use crate::work::{Chain, Choice, Operation};
use candidate::HostCandidate;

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
        Ok(Box::new(HostCandidate::new(
            self.running(choice),
            chain,
            variant,
            choice.form,
        )))
    }
}

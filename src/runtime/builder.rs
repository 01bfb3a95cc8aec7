//! How a runtime is opened.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Runtime;
use crate::engine::{self, Engine, Options, Retry};
use crate::exec::{CustomVariant, Device, Workers};
use crate::ops::Fusion;
use crate::path::PathKind;
use crate::race::Listener;
use crate::select::Objective;
use crate::store::{Store, Warn};
use crate::{Error, terminal};

/// When a runtime may race the paths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// Whenever a call has no remembered choice that still holds.
    #[default]
    Adaptive,
    /// Only in [`Runtime::prepare`] and [`Runtime::probe`], so no call ever stalls to probe. A call
    /// uses the nearest choice made on these devices and drivers, however old, or else the CPU.
    Manual,
}

/// The options of a [`Runtime`].
#[must_use]
pub struct Builder {
    options: Options,
    device: String,
    objective: Objective,
    max_probe_time: Option<Duration>,
    worker: Option<PathBuf>,
    store: Option<PathBuf>,
    keeps_results: bool,
    stop: Option<Arc<AtomicBool>>,
    warn: Warn,
}

impl Builder {
    pub(super) fn new() -> Self {
        Self {
            options: Options::default(),
            device: "auto".into(),
            objective: Objective::Time,
            max_probe_time: None,
            worker: None,
            store: None,
            keeps_results: true,
            stop: None,
            warn: Arc::new(|line| eprintln!("gpuderby: {}", terminal::printable(line))),
        }
    }

    /// Says whether an operation of several steps runs as one kernel. By default the faster form does.
    pub fn fusion(mut self, fusion: Fusion) -> Self {
        self.options.fusion = fusion;
        self
    }

    /// Uses only these paths, and never falls back to another. With one path and no variant, a call does
    /// not race: it uses the kernel that did best there in [`Runtime::prepare`] or [`Runtime::tune`], or else the default.
    pub fn paths(mut self, paths: &[PathKind]) -> Self {
        self.options.named = Some(paths.into());
        self
    }

    /// Binds every GPU path to `auto` (the default), an index, a PCI address, or `software`.
    pub fn device(mut self, device: &str) -> Self {
        self.device = device.trim().to_lowercase();
        self
    }

    /// Gives the `cpu` path threads of its own: up to 256, or two a core if that is more. By default it
    /// shares rayon's global pool.
    pub fn threads(mut self, threads: NonZeroUsize) -> Self {
        self.options.exec.threads = Some(threads);
        self
    }

    /// Enters the program's own code in every race that it supports.
    pub fn variant(mut self, variant: impl CustomVariant + 'static) -> Self {
        self.options.custom.push(Arc::new(variant));
        self
    }

    /// Sets when races may happen.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.options.calls_race = policy == Policy::Adaptive;
        self
    }

    /// Sets what the winner has least of.
    pub fn objective(mut self, objective: Objective) -> Self {
        self.objective = objective;
        self
    }

    /// Caps the time for which a race samples each candidate. The default is one second, or five
    /// when the objective is energy.
    pub fn max_probe_time(mut self, time: Duration) -> Self {
        self.max_probe_time = Some(time);
        self
    }

    /// Sets how long a choice holds. The default is a week.
    pub fn max_age(mut self, age: Duration) -> Self {
        self.options.max_age = age;
        self
    }

    /// Lets candidates run that have lately crashed, hung or lost the device, and jobs whose answers disagreed.
    pub fn retry_blamed(mut self) -> Self {
        self.options.retry = Retry::Everything;
        self
    }

    /// Runs each GPU path in a process of its own, so that a driver which crashes or hangs cannot take this
    /// one down. Each call then copies its arrays through a socket.
    ///
    /// `program` is `gpuderby` of the same version, or any program whose `main` begins with
    /// [`serve_if_worker`](crate::serve_if_worker), such as this one. With `gpuderby`, the device may be `sim:CHIP`.
    pub fn workers(mut self, program: impl Into<PathBuf>) -> Self {
        self.worker = Some(program.into());
        self
    }

    /// Lets the runtime handle SIGINT, SIGTERM, SIGHUP, SIGQUIT and `exit` while a driver or a custom variant
    /// is on trial in this process, so that they are not taken for its crash. A signal that the program
    /// handles itself is left alone.
    pub fn handle_signals(mut self) -> Self {
        self.options.handles_signals = true;
        self
    }

    /// Names this runtime's races in the store.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.options.label = Some(label.into());
        self
    }

    /// Keeps results in this file. The default is `GPUDERBY_STORE`, or else
    /// `gpuderby/results.sqlite` in the XDG data folder.
    pub fn store(mut self, file: impl Into<PathBuf>) -> Self {
        (self.store, self.keeps_results) = (Some(file.into()), true);
        self
    }

    /// Reads and writes no store, so that choices last only as long as the runtime.
    pub fn without_store(mut self) -> Self {
        self.keeps_results = false;
        self
    }

    /// Sends warnings here instead of to standard error: a store that is damaged or cannot be
    /// written, or a winner that has failed.
    pub fn on_warning(mut self, warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.warn = Arc::new(warn);
        self
    }

    /// For an interpreter: who hears of a race's progress, what [stops the workers](Workers::stop), and
    /// whether this process is the child of a `fork`.
    #[doc(hidden)]
    pub fn embedded(mut self, progress: Listener, stop: Arc<AtomicBool>, is_forked: bool) -> Self {
        (self.options.progress, self.stop) = (Some(progress), Some(stop));
        self.options.avoids_global_pool = is_forked;
        self
    }

    /// Opens the store and the paths. A path that cannot be opened is left out.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the device does not exist, if there is nothing to race, or if there are
    /// too many threads.
    pub fn open(self) -> Result<Runtime, Error> {
        let (mut options, warn) = (self.options, self.warn);
        options.protocol = options.protocol.with_objective(self.objective);
        options.protocol.max_time = self.max_probe_time.unwrap_or(options.protocol.max_time);
        let relay = warn.clone();
        options.exec.workers = self.worker.map(|program| Workers {
            stop: self.stop,
            ..Workers::new(program, move |line| relay(line))
        });
        let mut store = match self.keeps_results {
            true => Store::open(self.store.as_deref(), warn.clone()),
            false => Store::in_memory(warn.clone()),
        };
        let list = |simulation: Option<&str>| match (&options.exec.workers, simulation) {
            (Some(workers), _) => workers.list_gpus(simulation),
            (None, None) => Ok(engine::list_gpus_in_process(&mut store, &options)),
            (None, Some(_)) => Err(Error::Invalid(
                "a simulated device needs `Builder::workers`".into(),
            )),
        };
        let device = match options.paths().any(|path| path != PathKind::Cpu) {
            true => Device::find(&self.device, list)?.remove(0),
            false => Device::default(),
        };

        let policy = if options.calls_race {
            Policy::Adaptive
        } else {
            Policy::Manual
        };
        let last = options.paths().last();
        let has_standby = policy == Policy::Manual && last.is_none_or(|path| path == PathKind::Cpu);
        let standby = has_standby.then(|| {
            let named = Some(Vec::from_iter(last));
            Engine::new(
                Options {
                    named,
                    ..options.clone()
                },
                Device::default(),
                Store::in_memory(warn),
            )
        });
        let mut engine = Engine::new(options, device, store)?;
        engine.open_paths(None);
        Ok(Runtime {
            cache: Default::default(),
            engine: Mutex::new(engine),
            standby: standby.transpose()?.map(Mutex::new),
            policy,
            epoch: AtomicU64::new(1),
        })
    }
}

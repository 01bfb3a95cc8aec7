//! How a runtime is opened.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::engine::Engine;
use super::{Error, Runtime};
use crate::doctor::Gate;
use crate::ops::Fusion;
use crate::path::gpu::{self, Gpu};
use crate::path::{DeviceKind, PathError, PathKind};
use crate::race::{
    self, Cpu, CustomVariant, Field, FieldOptions, HostLane, Lane, LaneOptions, Objective, Protocol,
};
use crate::store::{Choice, Store, Variant, Warn};
use crate::terminal;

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
    field: FieldOptions,
    is_forced: bool,
    device: String,
    threads: Option<NonZeroUsize>,
    policy: Policy,
    objective: Objective,
    max_probe_time: Option<Duration>,
    store: Option<PathBuf>,
    keeps_results: bool,
    warn: Warn,
}

impl Builder {
    pub(super) fn new() -> Self {
        Self {
            field: FieldOptions {
                in_process: true,
                ..FieldOptions::default()
            },
            is_forced: false,
            device: "auto".into(),
            threads: None,
            policy: Policy::default(),
            objective: Objective::Time,
            max_probe_time: None,
            store: None,
            keeps_results: true,
            warn: Box::new(|line| eprintln!("gpuderby: {}", terminal::printable(line))),
        }
    }

    /// Says whether an operation of several steps runs as one kernel. By default the faster form does.
    pub fn fusion(mut self, fusion: Fusion) -> Self {
        self.field.fusion = fusion;
        self
    }

    /// Uses only these paths, and never falls back to another.
    pub fn paths(mut self, paths: &[PathKind]) -> Self {
        self.field.paths = PathKind::ALL
            .iter()
            .copied()
            .filter(|path| paths.contains(path))
            .collect();
        self.is_forced = true;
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
        self.threads = Some(threads);
        self
    }

    /// Enters the program's own code in every race that it supports.
    pub fn variant(mut self, variant: impl CustomVariant + 'static) -> Self {
        self.field.custom.push(Arc::new(variant));
        self
    }

    /// Sets when races may happen.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.policy = policy;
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
        self.field.max_age = age;
        self
    }

    /// Lets candidates run that have lately crashed, hung or lost the device.
    pub fn retry_blamed(mut self) -> Self {
        self.field.retry = true;
        self
    }

    /// Names this runtime's races in the store.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.field.label = Some(label.into());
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
        self.warn = Box::new(warn);
        self
    }

    /// Opens the store and the paths. A path that cannot be opened is left out.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the device does not exist, if there is nothing to race, or if there are
    /// too many threads.
    pub fn open(mut self) -> Result<Runtime, Error> {
        let names: Vec<_> = self
            .field
            .custom
            .iter()
            .map(|custom| custom.name())
            .collect();
        if let Some((_, twice)) = names
            .iter()
            .enumerate()
            .find(|(index, name)| names[..*index].contains(name))
        {
            return Err(Error::Invalid(format!("two variants are called `{twice}`")));
        }
        if self.field.paths.is_empty() && names.is_empty() {
            return Err(Error::Invalid(
                "there is no path and no variant to run on".into(),
            ));
        }
        (self.threads.map(Cpu::check_threads).transpose()).map_err(Error::Invalid)?;
        let mut store = if self.keeps_results {
            Store::open(self.store.as_deref(), self.warn)
        } else {
            Store::in_memory(self.warn)
        };
        let needs_gpu = self.field.paths.iter().any(|&path| path != PathKind::Cpu);
        let gpu = if needs_gpu {
            find_gpu(&self.device, &mut store)?
        } else {
            None
        };
        self.field.gpu = gpu.as_ref().map(Gpu::key).unwrap_or_default();
        self.field.conditions = self
            .threads
            .map(|count| format!("threads={count}"))
            .unwrap_or_default();

        let cpu = Cpu::new(self.threads)?;
        let customs = self.field.custom.iter().cloned().map(Some);
        let hosts: Vec<_> = [None]
            .into_iter()
            .chain(customs)
            .map(|custom| Arc::new(HostLane::new(cpu.clone(), custom)))
            .collect();
        let (is_forced, own_hosts) = (self.is_forced, hosts.clone());
        let open = move |choice: &Choice| match host_for(&own_hosts, choice) {
            Some(host) => Ok(Box::new(HostLane::clone(host)) as _),
            None => open_on_gpu(choice.path, gpu.as_ref(), is_forced),
        };
        // The CPU, if it is allowed: it is the last of the paths.
        let last_path = self.field.paths.last().copied();
        let fallback = last_path.map_or_else(
            || hosts[1].choice(),
            |path| Choice::new(path, Variant::Default),
        );
        let mut field = Field::new(self.field, store, Box::new(open));
        field.open_lanes();
        let mut protocol = Protocol::for_choosing().with_objective(self.objective);
        protocol.max_time = self.max_probe_time.unwrap_or(protocol.max_time);
        Ok(Runtime::new(Engine::new(
            field,
            protocol,
            self.policy,
            hosts,
            fallback,
        )))
    }
}

/// The lane of a choice that runs on the host.
pub(super) fn host_for<'a>(
    hosts: &'a [Arc<HostLane>],
    choice: &Choice,
) -> Option<&'a Arc<HostLane>> {
    let wanted = Choice::new(choice.path, choice.variant.clone());
    hosts.iter().find(|host| host.choice() == wanted)
}

fn find_gpu(device: &str, store: &mut Store) -> Result<Option<Gpu>, Error> {
    if device == "software" {
        return Ok(None);
    }
    // Listing loads Vulkan's drivers, one of which may have taken the last process down.
    let gpus = race::unless_blamed(store, "listing Vulkan's devices", gpu::list)
        .unwrap_or_else(gpu::list_render_nodes);
    let found = if device == "auto" {
        gpu::best(&gpus)
    } else {
        Some(gpu::named(&gpus, device).map_err(Error::Invalid)?)
    };
    Ok(found.cloned())
}

fn open_on_gpu(
    path: PathKind,
    gpu: Option<&Gpu>,
    is_forced: bool,
) -> Result<Box<dyn Lane>, PathError> {
    let mut options = LaneOptions::default();
    match gpu {
        Some(gpu) if gpu.kind == DeviceKind::Simulated && !is_forced => {
            return Err(PathError::Unavailable(
                "a simulated path runs your work only if you name it".into(),
            ));
        }
        // A library never climbs doctor's ladder by itself.
        Some(gpu) if gpu.kind == DeviceKind::Hardware && path == PathKind::Direct => {
            options.direct = Gate::new(gpu, options.direct)?.admission()?;
        }
        _ => {}
    }
    race::open(path, gpu, &options)
}

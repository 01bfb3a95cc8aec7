//! Opens a path on a device, and runs work on it: in this process, or in a worker.
//!
//! Nothing else opens a path, so nothing gets past the gate but `doctor`.

pub mod capacity;
mod context;
mod device;
mod effort;
pub(crate) mod gate;
mod gpu;
mod host;
pub mod overhead;
pub(crate) mod poison;
mod progress;
mod spy;
mod worker;

use std::num::NonZeroUsize;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::path::gpu::Gpu;
use crate::path::{self, Path, PathError, PathKind, WithPath, direct};
use crate::trace::span;
pub use context::{Action, Candidate, Context, Flight, Outputs, Sample, Setup, Transfer};
pub use device::Device;
pub use effort::{Counts, Effort, PlannedEffort};
pub use gpu::GpuContext;
pub use host::{CustomVariant, HostContext, check_threads, processor_name};
use overhead::{ColdStart, Meter};
pub use spy::{Access, Audit, Coverage, Hazard, Spy};
pub use worker::{SIMULATION_VARIABLE, Worker, Workers, serve, serve_if_worker};

/// How paths are opened.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Options {
    /// Threads of the `cpu` path. The default is one a core.
    pub threads: Option<NonZeroUsize>,
    /// What the other paths are told.
    pub paths: path::Options,
    /// With none, drivers are loaded into this process.
    #[serde(skip)]
    pub workers: Option<Workers>,
}

impl Options {
    /// The workers that a path runs in, unless it runs in this process.
    pub fn workers_for(&self, path: PathKind) -> Option<&Workers> {
        (self.workers.as_ref()).filter(|workers| workers.take_cpu || path != PathKind::Cpu)
    }

    /// Refuses a path that may not open on this device, and otherwise applies what `doctor` found there.
    fn admit(&self, path: PathKind, device: &Device) -> Result<Self, PathError> {
        let (mut admitted, properties) = (self.clone(), path.properties());
        if properties.runs_code_objects && device.gpu.is_none() {
            return Err(direct::needs_amd_gpu());
        }
        if let Some(gate) = gate::Gate::before(path, device, &self.paths.direct)? {
            admitted.paths.direct.full_barriers |= gate.admit()?;
        }
        Ok(admitted)
    }
}

/// Opens a path on a device.
pub fn open(
    path: PathKind,
    device: &Device,
    options: &Options,
) -> Result<Arc<dyn Context>, PathError> {
    let admitted = options.admit(path, device)?;
    match options.workers_for(path) {
        Some(workers) => workers.open(path, device, admitted),
        None => open_past_the_gate(path, device.gpu.as_ref(), &admitted),
    }
}

/// Opens a path to measure what its submissions cost, and finishes a first dispatch on it.
pub fn open_meter(
    path: PathKind,
    device: &Device,
    options: &Options,
) -> Result<(Box<dyn Meter>, ColdStart), PathError> {
    let admitted = options.admit(path, device)?;
    match options.workers_for(path) {
        Some(workers) => workers.open_meter(path, device, admitted),
        None => overhead::open(path, device.gpu.as_ref(), admitted.paths),
    }
}

/// For a worker whose parent has passed the gate, and for `doctor`.
pub(crate) fn open_past_the_gate(
    path: PathKind,
    gpu: Option<&Gpu>,
    options: &Options,
) -> Result<Arc<dyn Context>, PathError> {
    struct On<'a>(Option<&'a Gpu>);
    impl WithPath for On<'_> {
        type Output = Arc<dyn Context>;
        fn with(self, path: impl Path) -> Result<Self::Output, PathError> {
            Ok(Arc::new(GpuContext::new(path).with_sensors_of(self.0)))
        }
    }
    let _span = span!("open", path);
    match path {
        PathKind::Cpu => Ok(Arc::new(HostContext::new(options.threads)?)),
        _ => path::open(path, gpu, &options.paths, On(gpu)),
    }
}

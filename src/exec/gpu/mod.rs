//! Runs an operation's dispatches on any [`Path`].

mod barriers;
mod candidate;
mod device;
mod flight;
mod hazards;
mod inspect;
mod recorded;
mod setup;

use std::sync::{Arc, Mutex};

use super::context::{Candidate, Context};
use crate::kernel::{Kernel, Shader};
use crate::path::gpu::Gpu;
use crate::path::pool::{self, Pool};
use crate::path::sensors::Sensors;
use crate::path::{Identity, Limits, Path, PathError, lock};
use crate::select::Reading;
use crate::work::{Chain, Choice};
use candidate::GpuCandidate;
use device::Resources;

/// A [`Path`] as a [`Context`].
pub struct GpuContext<P: Path> {
    device: Arc<Mutex<Resources<P>>>,
    identity: Identity,
    limits: Limits,
}

impl<P: Path> GpuContext<P> {
    /// Takes over an opened path.
    pub fn new(path: P) -> Self {
        Self {
            identity: path.identity().clone(),
            limits: Limits {
                runs_code_objects: path.kind().properties().runs_code_objects,
                ..path.limits().clone()
            },
            device: Arc::new(Mutex::new(Resources::new(path))),
        }
    }

    pub(super) fn with_sensors_of(self, gpu: Option<&Gpu>) -> Self {
        lock(&self.device).sensors = gpu.and_then(Sensors::open);
        self
    }

    /// Takes its buffers from `pool`, which must serve no other path.
    #[must_use]
    pub fn with_pool(self, pool: Pool<P>) -> Self {
        lock(&self.device).pool = pool;
        self
    }

    /// The limits that operations plan by. Lowering them cuts work into more pieces.
    pub fn limits_mut(&mut self) -> &mut Limits {
        &mut self.limits
    }

    /// Runs `kernel` wherever a plan asks for `shader`.
    pub fn substitute(&self, shader: &Shader, kernel: &Kernel) -> Result<(), PathError> {
        lock(&self.device).load(shader, kernel)
    }
}

impl<P: Path> Context for GpuContext<P> {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> Option<&Limits> {
        Some(&self.limits)
    }

    fn sense(&self) -> Option<Reading> {
        lock(&self.device).sense()
    }

    fn memory(&self) -> Option<pool::Counters> {
        Some(lock(&self.device).pool.counters())
    }

    /// The path closes with the last of its candidates.
    fn retire_if_used(&self) -> bool {
        lock(&self.device).is_used()
    }

    fn prepare(&self, chain: &Chain, choice: &Choice) -> Result<Box<dyn Candidate>, PathError> {
        Ok(Box::new(GpuCandidate::new(
            &self.device,
            chain,
            choice,
            &self.limits,
        )?))
    }
}

//! The `vulkan` path.

mod adapter;
mod batch;
mod buffer;
mod device;
mod kernel;
mod validation;

use std::sync::Arc;
use std::time::Duration;

use ash::vk;

use super::gpu::Gpu;
use super::{Identity, Launch, Limits, Path, PathError};
use crate::kernel::Kernel;
pub(super) use adapter::gpus;
use adapter::{Adapter, Instance};
use device::Device;

/// Vulkan 1.1 on one device, with one compute queue.
pub struct Vulkan {
    device: Arc<Device>,
    staging: buffer::Staging,
    identity: Identity,
    limits: Limits,
}

impl Vulkan {
    /// Opens a GPU, or the software driver if there is none.
    ///
    /// With `GPUDERBY_VULKAN_VALIDATION` set, the validation layer runs with its synchronization
    /// checks, and anything that it reports is an error.
    pub fn open(gpu: Option<&Gpu>) -> Result<Self, PathError> {
        Self::open_with(
            gpu,
            std::env::var_os("GPUDERBY_VULKAN_VALIDATION").is_some(),
        )
    }

    /// As [`Vulkan::open`], with or without validation whatever the environment says.
    pub fn open_with(gpu: Option<&Gpu>, validate: bool) -> Result<Self, PathError> {
        let instance = Instance::new(validate)?;
        let adapter = Adapter::find(&instance, gpu)?;
        let limits = adapter.limits(gpu);
        let identity = Identity {
            device: adapter.name.clone(),
            kind: limits.kind,
            driver: adapter.driver.clone(),
        };
        let device = Device::new(instance, &adapter)?;
        Ok(Self {
            staging: buffer::Staging::new(&device)?,
            device,
            identity,
            limits,
        })
    }
}

impl Path for Vulkan {
    type Buffer = buffer::Buffer;
    type Kernel = kernel::Pipeline;
    type Batch = batch::Batch;

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn allocate(&mut self, bytes: usize) -> Result<Self::Buffer, PathError> {
        buffer::Buffer::new(&self.device, bytes, gpu_allocator::MemoryLocation::GpuOnly)
    }

    fn upload(&mut self, to: &Self::Buffer, offset: usize, bytes: &[u8]) -> Result<(), PathError> {
        self.staging.upload(to, offset, bytes)
    }

    fn download(
        &mut self,
        from: &Self::Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), PathError> {
        self.staging.download(from, offset, bytes)
    }

    fn load(&mut self, kernel: &Kernel) -> Result<Self::Kernel, PathError> {
        kernel::Pipeline::new(&self.device, kernel)
    }

    fn record(&mut self, launches: Vec<Launch<Self>>) -> Result<Self::Batch, PathError> {
        batch::Batch::record(&self.device, launches)
    }

    fn run(&mut self, batch: &mut Self::Batch) -> Result<(), PathError> {
        batch.run()
    }

    fn gpu_time(&mut self, batch: &Self::Batch) -> Result<Option<Duration>, PathError> {
        batch.gpu_time()
    }
}

/// Names the call in a driver's error.
fn failed(call: &'static str) -> impl Fn(vk::Result) -> PathError {
    move |result| match result {
        vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY => {
            PathError::Unavailable(format!("{call} ran out of memory"))
        }
        _ => PathError::Failed(format!("{call} returned {result:?}")),
    }
}

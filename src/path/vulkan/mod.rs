//! The `vulkan` path.

mod adapter;
mod batch;
mod buffer;
mod commands;
mod device;
mod features;
mod kernel;
mod newer;
mod queue;
mod subgroups;
mod transfer;
mod validation;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use ash::vk;

use super::gpu::Gpu;
use super::resets::Resets;
use super::{
    HostAccess, Identity, Launch, Limits, Memory, Path, PathError, PathKind, Timing, check_copy,
    poll_for, support,
};
use crate::kernel::Kernel;
pub(super) use adapter::gpus;
use adapter::{Adapter, Instance};
use device::Device;

/// How the Vulkan path is opened.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Options {
    /// Run under the validation layer with its synchronization checks, and fail on anything that it
    /// reports. Setting `GPUDERBY_VULKAN_VALIDATION` does the same.
    pub validate: bool,
    /// Use a graphics queue, as OpenGL does, even where there is one for compute alone.
    pub graphics_queue: bool,
    /// Run every kernel that needs no other size in waves of 32, where the device lets a pipeline choose.
    pub waves_of_32: bool,
}

/// Vulkan 1.1 or later on one device, with one compute queue.
pub struct Vulkan {
    device: Arc<Device>,
    transfers: transfer::Transfers,
    resets: Resets,
    identity: Identity,
    limits: Limits,
}

impl Vulkan {
    /// Opens a GPU, or the software driver if there is none.
    pub fn open(gpu: Option<&Gpu>, options: Options) -> Result<Self, PathError> {
        let validate = options.validate || std::env::var_os("GPUDERBY_VULKAN_VALIDATION").is_some();
        let instance = Instance::new(validate)?;
        let mut adapter = Adapter::find(&instance, gpu, options.graphics_queue)?;
        if options.waves_of_32 {
            adapter.subgroup_sizes.prefer(32);
        }
        let limits = adapter.limits(gpu);
        let identity = Identity {
            device: adapter.name.clone(),
            kind: limits.kind,
            driver: adapter.driver.clone(),
        };
        let device = Device::new(instance, &adapter)?;
        Ok(Self {
            transfers: transfer::Transfers::new(&device),
            resets: Resets::watch(gpu)?,
            device,
            identity,
            limits,
        })
    }

    /// A job that was lost in a reset leaves its queries unwritten.
    fn times(&self, batch: &batch::Batch) -> Result<Vec<Duration>, PathError> {
        (batch.times()).or_else(|error| self.resets.check().and(Err(error)))
    }
}

impl Path for Vulkan {
    type Buffer = buffer::Buffer;
    type Kernel = kernel::Pipeline;
    type Batch = batch::Batch;
    type Event = u64;

    fn kind(&self) -> PathKind {
        PathKind::Vulkan
    }

    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn shares_memory(&self) -> bool {
        self.device.shares_memory
    }

    fn allocate_in(&mut self, bytes: usize, memory: Memory) -> Result<Self::Buffer, PathError> {
        buffer::Buffer::new(&self.device, bytes, memory)
    }

    fn set_length(buffer: &mut Self::Buffer, bytes: usize) {
        buffer.set_length(bytes);
    }

    fn reach(buffer: &Self::Buffer) -> HostAccess {
        buffer.reach
    }

    fn upload(&mut self, to: &Self::Buffer, offset: usize, bytes: &[u8]) -> Result<(), PathError> {
        self.transfers.upload(to, offset, bytes)
    }

    fn download(
        &mut self,
        from: &Self::Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), PathError> {
        self.transfers.download(from, offset, bytes)?;
        self.resets.check()
    }

    fn copy(
        &mut self,
        from: &Self::Buffer,
        range: Range<usize>,
        to: &Self::Buffer,
        offset: usize,
    ) -> Result<u64, PathError> {
        let bytes = check_copy(from, to, &range)?;
        self.transfers
            .copy((from, range.start), (to, offset), bytes)
    }

    fn load(&mut self, kernel: &Kernel) -> Result<Self::Kernel, PathError> {
        let needs = support::require(kernel, &self.limits, |it| self.device.features.has(it))?;
        kernel::Pipeline::new(&self.device, kernel, &needs)
    }

    fn create_batch(&mut self, timing: Timing) -> Result<Self::Batch, PathError> {
        batch::Batch::new(&self.device, timing)
    }

    fn record_into(
        &mut self,
        batch: &mut Self::Batch,
        launches: &[Launch<Self>],
    ) -> Result<(), PathError> {
        batch.record(launches)
    }

    fn submit(&mut self, batch: &mut Self::Batch) -> Result<u64, PathError> {
        batch.submit()
    }

    fn wait(&mut self, event: u64) -> Result<(), PathError> {
        self.device.wait(event)
    }

    fn wait_spinning(&mut self, event: u64, spin: Duration) -> Result<(), PathError> {
        poll_for(spin, || self.has_ended(event))?;
        self.wait(event)
    }

    fn has_ended(&mut self, event: u64) -> Result<bool, PathError> {
        self.device.queue.poll(event)
    }

    fn gpu_time(&mut self, batch: &Self::Batch) -> Result<Option<Duration>, PathError> {
        Ok(self.times(batch)?.first().copied())
    }

    fn launch_ends(&mut self, batch: &Self::Batch) -> Result<Vec<Duration>, PathError> {
        Ok(self.times(batch)?.into_iter().skip(1).collect())
    }
}

/// Names the call in a driver's error.
fn failed(call: &'static str) -> impl Fn(vk::Result) -> PathError {
    move |result| match result {
        vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY => {
            PathError::Unavailable(format!("{call} ran out of memory"))
        }
        vk::Result::ERROR_DEVICE_LOST => PathError::Lost(format!("{call} found the device lost")),
        _ => PathError::Failed(format!("{call} returned {result:?}")),
    }
}

//! The logical device, and command buffers that are submitted and waited for.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ash::vk;
use gpu_allocator::AllocationSizes;
use gpu_allocator::vulkan::{Allocator, AllocatorCreateDesc};

use super::adapter::{Adapter, Instance};
use super::failed;
use super::features::Features;
use crate::path::clock::Clock;
use crate::path::{PathError, SUBMISSION_DEADLINE};

/// Small arrays share blocks of this size. The allocator's default would take 256 MiB at once.
const MEMORY_BLOCK_BYTES: u64 = 8 << 20;

pub struct Device {
    pub raw: ash::Device,
    pub clock: Clock,
    pub features: Features,
    queue: Mutex<vk::Queue>,
    queue_family: u32,
    allocator: ManuallyDrop<Mutex<Allocator>>,
    /// Set when a submission outlives its wait. From then on nothing is submitted or destroyed.
    stuck: AtomicBool,
    instance: ManuallyDrop<Instance>,
}

impl Device {
    pub fn new(instance: Instance, adapter: &Adapter) -> Result<Arc<Self>, PathError> {
        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(adapter.queue_family)
            .queue_priorities(&[1.0])];
        let (mut features, extensions) =
            (adapter.features.clone(), adapter.features.extension_names());
        let mut enabled = features.chain();
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .push_next(&mut enabled);
        // SAFETY: the adapter is this instance's, and has that queue family and those features.
        let raw = unsafe { instance.raw.create_device(adapter.raw, &info, None) }
            .map_err(failed("vkCreateDevice"))?;
        // SAFETY: this queue was just asked for.
        let queue = unsafe { raw.get_device_queue(adapter.queue_family, 0) };
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: instance.raw.clone(),
            device: raw.clone(),
            physical_device: adapter.raw,
            debug_settings: Default::default(),
            buffer_device_address: false,
            allocation_sizes: AllocationSizes::new(MEMORY_BLOCK_BYTES, MEMORY_BLOCK_BYTES),
        })
        .map_err(|error| PathError::Failed(error.to_string()))?;
        Ok(Arc::new(Self {
            raw,
            clock: adapter.clock,
            features: adapter.features.clone(),
            queue: Mutex::new(queue),
            queue_family: adapter.queue_family,
            allocator: ManuallyDrop::new(Mutex::new(allocator)),
            stuck: AtomicBool::new(false),
            instance: ManuallyDrop::new(instance),
        }))
    }

    pub fn allocator(&self) -> MutexGuard<'_, Allocator> {
        self.allocator
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails if the validation layer is on and has reported anything.
    pub fn check_validation(&self) -> Result<(), PathError> {
        self.instance.check_validation()
    }

    /// Whether objects may be destroyed. Every submission is waited for, so only a hang says no.
    pub fn is_idle(&self) -> bool {
        !self.stuck.load(Ordering::Relaxed)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if self.is_idle() {
            // SAFETY: every child object owns the device, so none is left. Each field is dropped
            // once, children before parents.
            unsafe {
                ManuallyDrop::drop(&mut self.allocator);
                self.raw.destroy_device(None);
                ManuallyDrop::drop(&mut self.instance);
            }
        }
    }
}

/// A command buffer with a pool and a fence of its own.
pub struct Commands {
    pub device: Arc<Device>,
    pool: vk::CommandPool,
    raw: vk::CommandBuffer,
    fence: vk::Fence,
}

impl Commands {
    pub fn new(device: &Arc<Device>) -> Result<Self, PathError> {
        let mut commands = Self {
            device: device.clone(),
            pool: vk::CommandPool::null(),
            raw: vk::CommandBuffer::null(),
            fence: vk::Fence::null(),
        };
        let pool = vk::CommandPoolCreateInfo::default().queue_family_index(device.queue_family);
        // SAFETY: the device is alive, and the descriptions are complete.
        unsafe {
            commands.pool = device
                .raw
                .create_command_pool(&pool, None)
                .map_err(failed("vkCreateCommandPool"))?;
            let one = vk::CommandBufferAllocateInfo::default()
                .command_pool(commands.pool)
                .command_buffer_count(1);
            commands.raw = device
                .raw
                .allocate_command_buffers(&one)
                .map_err(failed("vkAllocateCommandBuffers"))?[0];
            commands.fence = device
                .raw
                .create_fence(&Default::default(), None)
                .map_err(failed("vkCreateFence"))?;
        }
        Ok(commands)
    }

    /// Replaces the commands with those that `emit` records, after a barrier against earlier
    /// submissions.
    pub fn record(&mut self, emit: impl FnOnce(&Recorder)) -> Result<(), PathError> {
        self.check_idle()?;
        let device = &self.device.raw;
        // SAFETY: the buffer is not pending, and `&mut self` gives sole use of its pool.
        unsafe {
            device
                .reset_command_pool(self.pool, Default::default())
                .map_err(failed("vkResetCommandPool"))?;
            device
                .begin_command_buffer(self.raw, &Default::default())
                .map_err(failed("vkBeginCommandBuffer"))?;
        }
        let recorder = Recorder {
            device,
            raw: self.raw,
        };
        recorder.barrier(Stage::SHADER_OR_TRANSFER, Stage::SHADER_OR_TRANSFER);
        emit(&recorder);
        // SAFETY: recording began above.
        unsafe { device.end_command_buffer(self.raw) }.map_err(failed("vkEndCommandBuffer"))
    }

    /// Submits the commands and waits for them.
    ///
    /// # Safety
    /// Commands have been recorded, and all that they name is still alive.
    pub unsafe fn run(&mut self) -> Result<(), PathError> {
        self.check_idle()?;
        let (device, buffers, fences) = (&self.device.raw, [self.raw], [self.fence]);
        let submit = vk::SubmitInfo::default().command_buffers(&buffers);
        let queue = self
            .device
            .queue
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the queue is locked, the fence is unsignalled, and the caller vouches for the rest.
        unsafe { device.queue_submit(*queue, &[submit], self.fence) }
            .map_err(failed("vkQueueSubmit"))?;
        // SAFETY: the fence was just submitted.
        let waited =
            unsafe { device.wait_for_fences(&fences, true, SUBMISSION_DEADLINE.as_nanos() as u64) };
        waited.map_err(|result| {
            self.device.stuck.store(true, Ordering::Relaxed);
            match result {
                vk::Result::TIMEOUT => PathError::missed_deadline(),
                _ => failed("vkWaitForFences")(result),
            }
        })?;
        // SAFETY: the fence has signalled, so no queue uses it.
        unsafe { device.reset_fences(&fences) }.map_err(failed("vkResetFences"))?;
        self.device.check_validation()
    }

    fn check_idle(&self) -> Result<(), PathError> {
        let lost = || PathError::Interrupted("an earlier submission never finished".into());
        self.device.is_idle().then_some(()).ok_or_else(lost)
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        if self.device.is_idle() {
            // SAFETY: nothing is pending, and a handle that was never made is null.
            unsafe {
                self.device.raw.destroy_fence(self.fence, None);
                self.device.raw.destroy_command_pool(self.pool, None);
            }
        }
    }
}

/// One side of a barrier.
#[derive(Clone, Copy)]
pub struct Stage {
    stage: vk::PipelineStageFlags,
    reads: vk::AccessFlags,
    writes: vk::AccessFlags,
}

impl Stage {
    pub const SHADER: Self = Self {
        stage: vk::PipelineStageFlags::COMPUTE_SHADER,
        reads: vk::AccessFlags::from_raw(
            vk::AccessFlags::SHADER_READ.as_raw() | vk::AccessFlags::UNIFORM_READ.as_raw(),
        ),
        writes: vk::AccessFlags::SHADER_WRITE,
    };
    pub const TRANSFER: Self = Self {
        stage: vk::PipelineStageFlags::TRANSFER,
        reads: vk::AccessFlags::TRANSFER_READ,
        writes: vk::AccessFlags::TRANSFER_WRITE,
    };
    pub const HOST: Self = Self {
        stage: vk::PipelineStageFlags::HOST,
        reads: vk::AccessFlags::HOST_READ,
        writes: vk::AccessFlags::empty(),
    };
    const SHADER_OR_TRANSFER: Self = Self::SHADER.or(Self::TRANSFER);

    const fn or(self, other: Self) -> Self {
        Self {
            stage: vk::PipelineStageFlags::from_raw(self.stage.as_raw() | other.stage.as_raw()),
            reads: vk::AccessFlags::from_raw(self.reads.as_raw() | other.reads.as_raw()),
            writes: vk::AccessFlags::from_raw(self.writes.as_raw() | other.writes.as_raw()),
        }
    }
}

/// A command buffer that is being recorded.
pub struct Recorder<'a> {
    pub device: &'a ash::Device,
    pub raw: vk::CommandBuffer,
}

impl Recorder<'_> {
    pub fn barrier(&self, before: Stage, after: Stage) {
        let memory = vk::MemoryBarrier::default()
            .src_access_mask(before.writes)
            .dst_access_mask(after.reads | after.writes);
        // SAFETY: the buffer is recording, and each stage comes with accesses that it supports.
        unsafe {
            self.device.cmd_pipeline_barrier(
                self.raw,
                before.stage,
                after.stage,
                Default::default(),
                &[memory],
                &[],
                &[],
            );
        }
    }
}

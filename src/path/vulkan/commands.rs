//! Command buffers, and the barriers in them.

use std::sync::Arc;

use ash::vk;

use super::device::Device;
use super::failed;
use crate::path::PathError;

/// Makes a pool, and its one command buffer.
pub fn allocate(
    device: &ash::Device,
    family: u32,
) -> Result<(vk::CommandPool, vk::CommandBuffer), PathError> {
    let info = vk::CommandPoolCreateInfo::default().queue_family_index(family);
    // SAFETY: the device is alive, the descriptions are complete, and nobody else has the pool.
    unsafe {
        let pool =
            (device.create_command_pool(&info, None)).map_err(failed("vkCreateCommandPool"))?;
        let one = vk::CommandBufferAllocateInfo::default()
            .command_pool(pool)
            .command_buffer_count(1);
        let buffers = (device.allocate_command_buffers(&one))
            .inspect_err(|_| device.destroy_command_pool(pool, None))
            .map_err(failed("vkAllocateCommandBuffers"))?;
        Ok((pool, buffers[0]))
    }
}

/// A command buffer with a pool of its own. Whatever would disturb it waits until it has run.
pub struct Commands {
    pub device: Arc<Device>,
    pool: vk::CommandPool,
    raw: vk::CommandBuffer,
    is_recorded: bool,
    last_submission: u64,
}

impl Commands {
    pub fn new(device: &Arc<Device>) -> Result<Self, PathError> {
        let (pool, raw) = allocate(&device.raw, device.queue_family)?;
        Ok(Self {
            device: device.clone(),
            pool,
            raw,
            is_recorded: false,
            last_submission: 0,
        })
    }

    /// Waits for the last submission, and says whether there has been one since the recording.
    pub fn wait(&self) -> Result<bool, PathError> {
        self.device.queue.wait(self.last_submission)?;
        Ok(self.last_submission > 0)
    }

    pub fn is_idle(&self) -> bool {
        (self.device.queue).is_known_to_have_ended(self.last_submission)
    }

    /// Forgets the commands once they have run, so that what they name may be destroyed.
    pub fn discard(&mut self) -> Result<(), PathError> {
        self.wait()?;
        (self.is_recorded, self.last_submission) = (false, 0);
        Ok(())
    }

    /// Replaces the commands with those that `emit` records.
    pub fn record(&mut self, emit: impl FnOnce(&Recorder)) -> Result<(), PathError> {
        self.discard()?;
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
        emit(&Recorder {
            device,
            raw: self.raw,
        });
        // SAFETY: recording began above.
        unsafe { device.end_command_buffer(self.raw) }.map_err(failed("vkEndCommandBuffer"))?;
        self.is_recorded = true;
        Ok(())
    }

    /// As [`Queue::submit`](super::queue::Queue::submit).
    ///
    /// # Safety
    /// All that the commands name lives until that submission has ended.
    pub unsafe fn submit(&mut self, after: u64) -> Result<u64, PathError> {
        if !self.is_recorded {
            return Err(PathError::Failed("nothing has been recorded".into()));
        }
        self.wait()?;
        // SAFETY: they are recorded and no longer pending, and the caller vouches for the rest.
        self.last_submission = unsafe { self.device.queue.submit(self.raw, after) }?;
        Ok(self.last_submission)
    }
}

impl Drop for Commands {
    fn drop(&mut self) {
        if self.device.may_destroy_after(self.last_submission) {
            // SAFETY: the buffer is not pending.
            unsafe { self.device.raw.destroy_command_pool(self.pool, None) };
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
    pub const SHADER_OR_TRANSFER: Self = Self::SHADER.or(Self::TRANSFER);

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

//! Buffers in device memory, and copies to and from them.

use std::sync::Arc;

use ash::vk;
use gpu_allocator::MemoryLocation;
use gpu_allocator::vulkan::{Allocation, AllocationCreateDesc, AllocationScheme};

use super::device::{Commands, Device, Stage};
use super::failed;
use crate::path::{PathError, check_range};

/// Large enough that a copy dwarfs its submission.
const STAGING_BYTES: usize = 8 << 20;

pub struct Buffer {
    device: Arc<Device>,
    pub(super) raw: vk::Buffer,
    bytes: usize,
    memory: Allocation,
}

impl Buffer {
    pub(super) fn new(
        device: &Arc<Device>,
        bytes: usize,
        location: MemoryLocation,
    ) -> Result<Self, PathError> {
        use vk::BufferUsageFlags as Usage;
        let usage = Usage::STORAGE_BUFFER
            | Usage::UNIFORM_BUFFER
            | Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST;
        let info = vk::BufferCreateInfo::default()
            .size(bytes.max(1) as u64)
            .usage(usage);
        // SAFETY: the device is alive, and the size is not zero.
        let raw =
            unsafe { device.raw.create_buffer(&info, None) }.map_err(failed("vkCreateBuffer"))?;
        let mut buffer = Self {
            device: device.clone(),
            raw,
            bytes,
            memory: Allocation::default(),
        };
        let request = AllocationCreateDesc {
            name: "array",
            // SAFETY: the buffer was just made on this device.
            requirements: unsafe { device.raw.get_buffer_memory_requirements(raw) },
            location,
            linear: true,
            allocation_scheme: AllocationScheme::GpuAllocatorManaged,
        };
        buffer.memory = device.allocator().allocate(&request).map_err(|error| {
            PathError::Unavailable(format!("cannot allocate {bytes} bytes: {error}"))
        })?;
        // SAFETY: the allocation meets the buffer's requirements, and lives as long as it.
        unsafe {
            device
                .raw
                .bind_buffer_memory(raw, buffer.memory.memory(), buffer.memory.offset())
        }
        .map_err(failed("vkBindBufferMemory"))?;
        Ok(buffer)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.device.is_idle() {
            // SAFETY: nothing is pending, and a batch that binds this buffer would still own it.
            unsafe { self.device.raw.destroy_buffer(self.raw, None) };
            // It fails only for another allocator's memory.
            let _ = self
                .device
                .allocator()
                .free(std::mem::take(&mut self.memory));
        }
    }
}

/// Cached, coherent host memory that transfers pass through.
pub struct Staging {
    commands: Commands,
    buffer: Buffer,
}

impl Staging {
    pub fn new(device: &Arc<Device>) -> Result<Self, PathError> {
        let buffer = Buffer::new(device, STAGING_BYTES, MemoryLocation::GpuToCpu)?;
        Ok(Self {
            commands: Commands::new(device)?,
            buffer,
        })
    }

    pub fn upload(&mut self, to: &Buffer, offset: usize, bytes: &[u8]) -> Result<(), PathError> {
        check_range(offset, bytes.len(), to.bytes)?;
        for (at, chunk) in (offset..)
            .step_by(STAGING_BYTES)
            .zip(bytes.chunks(STAGING_BYTES))
        {
            self.mapped()?[..chunk.len()].copy_from_slice(chunk);
            self.copy((self.buffer.raw, 0), (to.raw, at), chunk.len())?;
        }
        Ok(())
    }

    pub fn download(
        &mut self,
        from: &Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), PathError> {
        check_range(offset, bytes.len(), from.bytes)?;
        for (at, chunk) in (offset..)
            .step_by(STAGING_BYTES)
            .zip(bytes.chunks_mut(STAGING_BYTES))
        {
            self.copy((from.raw, at), (self.buffer.raw, 0), chunk.len())?;
            chunk.copy_from_slice(&self.mapped()?[..chunk.len()]);
        }
        Ok(())
    }

    fn mapped(&mut self) -> Result<&mut [u8], PathError> {
        let unmapped = || PathError::Failed("the staging memory is not mapped".into());
        self.buffer.memory.mapped_slice_mut().ok_or_else(unmapped)
    }

    fn copy(
        &mut self,
        from: (vk::Buffer, usize),
        to: (vk::Buffer, usize),
        bytes: usize,
    ) -> Result<(), PathError> {
        let region = vk::BufferCopy {
            src_offset: from.1 as u64,
            dst_offset: to.1 as u64,
            size: bytes as u64,
        };
        let read_by_host = to.0 == self.buffer.raw;
        self.commands.record(|commands| {
            // SAFETY: the callers checked the region against both buffers.
            unsafe {
                commands
                    .device
                    .cmd_copy_buffer(commands.raw, from.0, to.0, &[region])
            };
            if read_by_host {
                commands.barrier(Stage::TRANSFER, Stage::HOST);
            }
        })?;
        // SAFETY: the callers borrow both buffers until this returns.
        unsafe { self.commands.run() }
    }
}

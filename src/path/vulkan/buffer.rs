//! Buffers, which know the last submission that uses them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use ash::vk;
use gpu_allocator::MemoryLocation;
use gpu_allocator::vulkan::{Allocation, AllocationCreateDesc, AllocationScheme};

use super::device::Device;
use super::failed;
use crate::path::{HostAccess, Memory, PathError, lock};

pub struct Buffer {
    device: Arc<Device>,
    pub(super) raw: vk::Buffer,
    /// At most `capacity`.
    pub(super) bytes: usize,
    capacity: usize,
    pub(super) reach: HostAccess,
    memory: Mutex<Allocation>,
    last_use: AtomicU64,
}

impl Buffer {
    pub(super) fn new(
        device: &Arc<Device>,
        bytes: usize,
        memory: Memory,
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
            capacity: bytes,
            reach: HostAccess::None,
            memory: Mutex::default(),
            last_use: AtomicU64::new(0),
        };
        let location = match memory {
            Memory::Host => MemoryLocation::GpuToCpu,
            Memory::Device if device.shares_memory || device.has_full_bar => {
                MemoryLocation::CpuToGpu
            }
            Memory::Device => MemoryLocation::GpuOnly,
        };
        let request = AllocationCreateDesc {
            name: "array",
            // SAFETY: the buffer was just made on this device.
            requirements: unsafe { device.raw.get_buffer_memory_requirements(raw) },
            location,
            linear: true,
            allocation_scheme: AllocationScheme::GpuAllocatorManaged,
        };
        let allocation = device.allocator().allocate(&request).map_err(|error| {
            PathError::Unavailable(format!("cannot allocate {bytes} bytes: {error}"))
        })?;
        // SAFETY: the allocation meets the buffer's requirements, and lives as long as it.
        let bound = unsafe {
            (device.raw).bind_buffer_memory(raw, allocation.memory(), allocation.offset())
        };
        use vk::MemoryPropertyFlags as Flags;
        let flags = allocation.memory_properties();
        if memory == Memory::Host || flags.contains(Flags::HOST_COHERENT | Flags::HOST_CACHED) {
            buffer.reach = HostAccess::ReadWrite;
        } else if flags.contains(Flags::HOST_COHERENT) {
            buffer.reach = HostAccess::Write;
        }
        buffer.memory = Mutex::new(allocation);
        bound.map_err(failed("vkBindBufferMemory")).map(|()| buffer)
    }

    pub(super) fn set_length(&mut self, bytes: usize) {
        self.bytes = bytes.min(self.capacity);
    }

    /// Gives `access` the mapped memory, once the device is done with it.
    pub(super) fn with_bytes(&self, access: impl FnOnce(&mut [u8])) -> Result<(), PathError> {
        self.device.wait(self.last_use())?;
        let unmapped = || PathError::Failed("the memory is not mapped".into());
        lock(&self.memory)
            .mapped_slice_mut()
            .map(access)
            .ok_or_else(unmapped)
    }

    pub(super) fn last_use(&self) -> u64 {
        self.last_use.load(Ordering::Acquire)
    }

    pub(super) fn mark_used_by(&self, submission: u64) {
        self.last_use.store(submission, Ordering::Release);
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.device.may_destroy_after(self.last_use()) {
            // SAFETY: its last use has ended, and a batch that binds it would still own it.
            unsafe { self.device.raw.destroy_buffer(self.raw, None) };
            let allocation = std::mem::take(&mut *lock(&self.memory));
            // It fails only for another allocator's memory.
            let _ = self.device.allocator().free(allocation);
        }
    }
}

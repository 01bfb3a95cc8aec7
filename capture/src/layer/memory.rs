//! Allocations, and the buffers in them.

use std::collections::HashMap;

use ash::vk::{self, Handle, StructureType};

use super::{Allocator, State, array, chain};
use crate::recorder::Pages;
use crate::recording::Span;

/// With one of these, something outside the device may write the memory.
const EXTERNAL: [StructureType; 3] = [
    StructureType::IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
    StructureType::IMPORT_MEMORY_FD_INFO_KHR,
    StructureType::EXPORT_MEMORY_ALLOCATE_INFO,
];

#[derive(Default)]
pub struct Memory {
    /// Drivers use handles again, so each object gets a number.
    last_number: u64,
    allocation_numbers: HashMap<vk::DeviceMemory, u64>,
    buffer_numbers: HashMap<vk::Buffer, u64>,
    pub allocations: HashMap<u64, Allocation>,
    pub buffers: HashMap<u64, Buffer>,
    bytes: u64,
}

pub struct Allocation {
    size: u64,
    /// Whether the host can write it, which no call of Vulkan tells of.
    pub is_shared: bool,
    pub pages: Pages,
}

pub struct Buffer {
    pub raw: vk::Buffer,
    pub size: u64,
    pub name: Option<String>,
    /// Its allocation's number, and its offset there.
    place: Option<(u64, u64)>,
}

impl Memory {
    /// None if the buffer or its memory is gone. The size may be `WHOLE_SIZE`.
    pub fn span(&self, buffer: vk::Buffer, offset: u64, size: u64) -> Option<Span> {
        let number = *self.buffer_numbers.get(&buffer)?;
        let buffer = self.buffers.get(&number)?;
        let (memory, buffer_offset) = buffer.place?;
        let size = size.min(buffer.size.checked_sub(offset)?);
        self.allocations.contains_key(&memory).then_some(Span {
            memory,
            offset: buffer_offset + offset,
            size,
            buffer: number,
            buffer_offset,
        })
    }

    pub fn buffer(&mut self, buffer: vk::Buffer) -> Option<&mut Buffer> {
        self.buffers.get_mut(self.buffer_numbers.get(&buffer)?)
    }

    fn create(&mut self, raw: vk::Buffer, size: u64) {
        self.last_number += 1;
        self.buffer_numbers.insert(raw, self.last_number);
        self.buffers.insert(
            self.last_number,
            Buffer {
                raw,
                size,
                name: None,
                place: None,
            },
        );
    }

    fn bind(&mut self, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64) -> Option<()> {
        self.buffer(buffer)?.place = Some((*self.allocation_numbers.get(&memory)?, offset));
        Some(())
    }

    fn map(&mut self, memory: vk::DeviceMemory) -> Option<()> {
        self.allocations
            .get_mut(self.allocation_numbers.get(&memory)?)?
            .is_shared = true;
        Some(())
    }

    fn free(&mut self, memory: vk::DeviceMemory) -> Option<()> {
        self.bytes -= self
            .allocations
            .remove(&self.allocation_numbers.remove(&memory)?)?
            .size;
        Some(())
    }
}

fn allocate(state: &mut State, raw: vk::DeviceMemory, size: u64, is_shared: bool) {
    let memory = &mut state.memory;
    memory.last_number += 1;
    memory.bytes += size;
    memory.allocation_numbers.insert(raw, memory.last_number);
    let pages = Pages::default();
    memory.allocations.insert(
        memory.last_number,
        Allocation {
            size,
            is_shared,
            pages,
        },
    );
    if let Some(recorder) = &mut state.recorder {
        recorder.peak_memory = recorder.peak_memory.max(memory.bytes);
    }
}

/// Calls `call` with the description of a buffer that we can also copy from.
///
/// # Safety
/// `info` is valid.
unsafe fn readable<T>(
    info: &vk::BufferCreateInfo,
    call: impl FnOnce(&vk::BufferCreateInfo) -> T,
) -> T {
    let mut info = info.usage(info.usage | vk::BufferUsageFlags::TRANSFER_SRC);
    // SAFETY: its chain is valid.
    let first = unsafe { chain(info.p_next).next() };
    if first.is_none_or(|it| it.s_type != StructureType::BUFFER_USAGE_FLAGS_2_CREATE_INFO_KHR) {
        return call(&info);
    }
    // SAFETY: the tag tells its type.
    let mut usage = unsafe { *info.p_next.cast::<vk::BufferUsageFlags2CreateInfoKHR>() };
    usage.usage |= vk::BufferUsageFlags2KHR::TRANSFER_SRC;
    info.p_next = (&raw const usage).cast();
    call(&info)
}

hooks! {
    after c"vkAllocateMemory" (device: vk::Device, info: &vk::MemoryAllocateInfo, allocator: Allocator,
        made: *mut vk::DeviceMemory) -> vk::Result => |state|
        allocate(state, *made, info.allocation_size, chain(info.p_next).any(|it| EXTERNAL.contains(&it.s_type)));
    before c"vkFreeMemory" (device: vk::Device, memory: vk::DeviceMemory, allocator: Allocator) => |state|
        state.memory.free(memory);
    before c"vkMapMemory" (device: vk::Device, memory: vk::DeviceMemory, offset: u64, size: u64, flags: u32,
        mapped: *mut *mut u8) -> vk::Result => |state| state.memory.map(memory);
    before c"vkMapMemory2KHR" | c"vkMapMemory2" (device: vk::Device, info: &vk::MemoryMapInfoKHR,
        mapped: *mut *mut u8) -> vk::Result => |state| state.memory.map(info.memory);

    instead c"vkCreateBuffer" (handle: vk::Device, info: &vk::BufferCreateInfo, allocator: Allocator,
        made: *mut vk::Buffer) -> vk::Result => |device, next| {
        let result = readable(info, |info| next(handle, info, allocator, made));
        if result == vk::Result::SUCCESS && !(*made).is_null() {
            device.lock().memory.create(*made, info.size);
        }
        result
    };
    instead c"vkGetDeviceBufferMemoryRequirementsKHR" | c"vkGetDeviceBufferMemoryRequirements" (handle: vk::Device,
        query: &vk::DeviceBufferMemoryRequirements, needs: *mut vk::MemoryRequirements2) => |_, next|
        readable(&*query.p_create_info, |info| next(handle, &query.create_info(info), needs));
    before c"vkDestroyBuffer" (device: vk::Device, buffer: vk::Buffer, allocator: Allocator) => |state|
        state.memory.buffer_numbers.remove(&buffer).map(|number| state.memory.buffers.remove(&number));
    after c"vkBindBufferMemory" (device: vk::Device, buffer: vk::Buffer, memory: vk::DeviceMemory, offset: u64)
        -> vk::Result => |state| state.memory.bind(buffer, memory, offset);
    after c"vkBindBufferMemory2KHR" | c"vkBindBufferMemory2" (device: vk::Device, count: u32,
        binds: *const vk::BindBufferMemoryInfo) -> vk::Result => |state|
        for bind in array(binds, count) {
            state.memory.bind(bind.buffer, bind.memory, bind.memory_offset);
        };
}

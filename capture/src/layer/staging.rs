//! The layer's own buffers and commands, by which it reads the device's memory.
//!
//! The device makes every copy, even of mapped memory: that shows what a shader would see, and the
//! host reads a card's memory a hundred times as slowly.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;

use ash::prelude::VkResult;
use ash::vk::{self, AccessFlags, MemoryPropertyFlags, PipelineStageFlags};

use super::Device;

pub const STAGING_BYTES: u64 = 16 << 20;
pub const COUNTS_BYTES: u64 = size_of::<[u32; 3]>() as u64;
const SLOTS_A_BUFFER: u64 = 4096;

#[derive(Default)]
pub struct Staging {
    owned: Vec<(vk::Buffer, vk::DeviceMemory)>,
    window: Option<Slot>,
    /// For each queue family.
    commands: HashMap<u32, (vk::CommandPool, vk::CommandBuffer)>,
    pub free_slots: Vec<Slot>,
}

/// A place in one of our buffers. It stays mapped, and coherent, until the device is destroyed.
#[derive(Clone, Copy)]
pub struct Slot {
    pub buffer: vk::Buffer,
    pub offset: u64,
    address: usize,
}

impl Slot {
    /// # Safety
    /// The device lives, and the commands that write the slot have ended.
    pub unsafe fn counts(self) -> [u32; 3] {
        // SAFETY: as the caller promises. Slots lie a multiple of four bytes apart.
        unsafe { (self.address as *const [u32; 3]).read_volatile() }
    }
}

fn unreadable(error: vk::Result) -> io::Error {
    io::Error::other(format!("the device's memory could not be read: {error:?}"))
}

impl Staging {
    /// Room for the counts of one dispatch.
    pub fn slot(&mut self, device: &Device) -> io::Result<Slot> {
        if let Some(slot) = self.free_slots.pop() {
            return Ok(slot);
        }
        let first = (self.allocate(device, SLOTS_A_BUFFER * COUNTS_BYTES)).map_err(unreadable)?;
        self.free_slots
            .extend((1..SLOTS_A_BUFFER).map(|index| Slot {
                offset: index * COUNTS_BYTES,
                address: first.address + (index * COUNTS_BYTES) as usize,
                ..first
            }));
        Ok(first)
    }

    /// Makes these copies into a window of [`STAGING_BYTES`], and gives it.
    ///
    /// # Safety
    /// No other thread uses the queue, which is of this family, and the copies are within live buffers.
    pub unsafe fn read(
        &mut self,
        device: &Device,
        (queue, family): (vk::Queue, u32),
        copies: &[(vk::Buffer, vk::BufferCopy)],
    ) -> io::Result<&[u8]> {
        let window = match self.window {
            Some(window) => window,
            None => self.allocate(device, STAGING_BYTES).map_err(unreadable)?,
        };
        self.window = Some(window);
        let commands = [self.command_buffer(device, family).map_err(unreadable)?];
        // SAFETY: as the caller promises. The window is read only once the queue is idle.
        let copy = || unsafe {
            (device.raw).begin_command_buffer(commands[0], &Default::default())?;
            device.record_copies(commands[0], window.buffer, copies);
            device.raw.end_command_buffer(commands[0])?;
            device.raw.queue_submit(
                queue,
                &[vk::SubmitInfo::default().command_buffers(&commands)],
                vk::Fence::null(),
            )?;
            device.raw.queue_wait_idle(queue)?;
            Ok(std::slice::from_raw_parts(
                window.address as *const u8,
                STAGING_BYTES as usize,
            ))
        };
        copy().map_err(unreadable)
    }

    fn command_buffer(&mut self, device: &Device, family: u32) -> VkResult<vk::CommandBuffer> {
        let entry = match self.commands.entry(family) {
            Entry::Occupied(entry) => return Ok(entry.get().1),
            Entry::Vacant(entry) => entry,
        };
        let info = vk::CommandPoolCreateInfo::default()
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
            .queue_family_index(family);
        // SAFETY: the device has queues of this family.
        unsafe {
            let pool = device.raw.create_command_pool(&info, None)?;
            let (_, commands) = entry.insert((pool, vk::CommandBuffer::null()));
            let info = vk::CommandBufferAllocateInfo::default()
                .command_pool(pool)
                .command_buffer_count(1);
            *commands = device.raw.allocate_command_buffers(&info)?[0];
            (device.adopt)(device.raw.handle(), *commands).result_with_success(*commands)
        }
    }

    fn allocate(&mut self, device: &Device, size: u64) -> VkResult<Slot> {
        let usage = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
        let coherent = MemoryPropertyFlags::HOST_VISIBLE | MemoryPropertyFlags::HOST_COHERENT;
        // SAFETY: each call takes what the one before it made.
        unsafe {
            let buffer = (device.raw).create_buffer(
                &vk::BufferCreateInfo::default().size(size).usage(usage),
                None,
            )?;
            let (_, memory) = self.owned.push_mut((buffer, vk::DeviceMemory::null()));
            let needs = device.raw.get_buffer_memory_requirements(buffer);
            let first_with = |flags| {
                let mut types = device.memory_types.iter().zip(0..);
                types.find(|(it, index)| {
                    needs.memory_type_bits >> index & 1 == 1 && it.property_flags.contains(flags)
                })
            };
            let chosen =
                first_with(coherent | MemoryPropertyFlags::HOST_CACHED).or(first_with(coherent));
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(chosen.ok_or(vk::Result::ERROR_MEMORY_MAP_FAILED)?.1);
            *memory = device.raw.allocate_memory(&info, None)?;
            device.raw.bind_buffer_memory(buffer, *memory, 0)?;
            let address = device
                .raw
                .map_memory(*memory, 0, size, Default::default())?
                as usize;
            Ok(Slot {
                buffer,
                offset: 0,
                address,
            })
        }
    }

    /// # Safety
    /// The device is idle, and is destroyed next.
    pub unsafe fn destroy(&mut self, device: &Device) {
        // SAFETY: as the caller promises.
        unsafe {
            (self.commands.drain())
                .for_each(|(_, (pool, _))| device.raw.destroy_command_pool(pool, None));
            for (buffer, memory) in self.owned.drain(..) {
                device.raw.destroy_buffer(buffer, None);
                device.raw.free_memory(memory, None);
            }
        }
    }
}

impl Device {
    /// Copies after all earlier commands, and before all later ones and the host.
    ///
    /// # Safety
    /// `raw` is being recorded by this thread, outside a render pass, and the copies are within live buffers.
    pub(super) unsafe fn record_copies(
        &self,
        raw: vk::CommandBuffer,
        to: vk::Buffer,
        copies: &[(vk::Buffer, vk::BufferCopy)],
    ) {
        let all = PipelineStageFlags::ALL_COMMANDS;
        let barrier = [vk::MemoryBarrier::default()
            .src_access_mask(AccessFlags::MEMORY_WRITE)
            .dst_access_mask(AccessFlags::MEMORY_READ | AccessFlags::MEMORY_WRITE)];
        // SAFETY: as the caller promises.
        unsafe {
            let wait = |stages| {
                (self.raw).cmd_pipeline_barrier(
                    raw,
                    all,
                    stages,
                    Default::default(),
                    &barrier,
                    &[],
                    &[],
                )
            };
            wait(all);
            (copies.iter())
                .for_each(|&(from, region)| self.raw.cmd_copy_buffer(raw, from, to, &[region]));
            wait(all | PipelineStageFlags::HOST);
        }
    }
}

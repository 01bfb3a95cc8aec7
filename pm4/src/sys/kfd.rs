//! The ioctls of `/dev/kfd` as safe functions (Linux 6.12, `include/uapi/linux/kfd_ioctl.h`).

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr;
use std::time::Duration;

use bitflags::bitflags;
use bytemuck::{Pod, Zeroable};
use nix::errno::Errno;
use nix::sys::ioctl::ioctl_num_type;

use super::uapi::{Request, c_structs};
use super::{Drm, Handle, Mapping, errno_of, ioctl};

pub const QUEUE_TYPE_COMPUTE: u32 = 0;

macro_rules! requests {
    ($($argument:ty: $direction:ident $number:literal,)*) => {$(
        impl Request for $argument {
            const CODE: ioctl_num_type = nix::$direction!(b'K', $number, size_of::<Self>());
        }
    )*};
}

requests! {
    Version: request_code_read 0x01,
    CreateQueue: request_code_readwrite 0x02,
    DestroyQueue: request_code_readwrite 0x03,
    CreateEvent: request_code_readwrite 0x08,
    DestroyEvent: request_code_write 0x09,
    WaitEvents: request_code_readwrite 0x0C,
    AcquireVm: request_code_write 0x15,
    Allocate: request_code_readwrite 0x16,
    Free: request_code_write 0x17,
    Map: request_code_readwrite 0x18,
    Unmap: request_code_readwrite 0x19,
}

c_structs! {
    Version = "kfd_ioctl_get_version_args" { major_version: u32, minor_version: u32 }
    CreateQueue = "kfd_ioctl_create_queue_args" {
        ring_base_address: u64, write_pointer_address: u64, read_pointer_address: u64, doorbell_offset: u64,
        ring_size: u32, gpu_id: u32, queue_type: u32, queue_percentage: u32, queue_priority: u32, queue_id: u32,
        eop_buffer_address: u64, eop_buffer_size: u64, ctx_save_restore_address: u64,
        ctx_save_restore_size: u32, ctl_stack_size: u32,
    }
    DestroyQueue = "kfd_ioctl_destroy_queue_args" { queue_id: u32, _pad: u32 }
    CreateEvent = "kfd_ioctl_create_event_args" {
        event_page_offset: u64, event_trigger_data: u32, event_type: u32, auto_reset: u32, node_id: u32,
        event_id: u32, event_slot_index: u32,
    }
    DestroyEvent = "kfd_ioctl_destroy_event_args" { event_id: u32, _pad: u32 }
    WaitEvents = "kfd_ioctl_wait_events_args" {
        events_ptr: u64, num_events: u32, wait_for_all: u32, timeout: u32, wait_result: u32,
    }
    EventData = "kfd_event_data" { _exception: [u64; 4], kfd_event_data_ext: u64, event_id: u32, _pad: u32 }
    AcquireVm = "kfd_ioctl_acquire_vm_args" { drm_fd: u32, gpu_id: u32 }
    Allocate = "kfd_ioctl_alloc_memory_of_gpu_args" {
        va_addr: u64, size: u64, handle: u64, mmap_offset: u64, gpu_id: u32, flags: u32,
    }
    Free = "kfd_ioctl_free_memory_of_gpu_args" { handle: u64 }
    Map = "kfd_ioctl_map_memory_to_gpu_args" { handle: u64, device_ids_array_ptr: u64, n_devices: u32, n_success: u32 }
    Unmap = "kfd_ioctl_unmap_memory_from_gpu_args" {
        handle: u64, device_ids_array_ptr: u64, n_devices: u32, n_success: u32,
    }
}

bitflags! {
    /// `KFD_IOC_ALLOC_MEM_FLAGS_*`.
    #[derive(Debug, Clone, Copy)]
    pub struct MemoryFlags: u32 {
        const VRAM = 1 << 0;
        const GTT = 1 << 1;
        const MMIO_REMAP = 1 << 4;
        const UNCACHED = 1 << 25;
        const COHERENT = 1 << 26;
        const NO_SUBSTITUTE = 1 << 28;
        const PUBLIC = 1 << 29;
        const EXECUTABLE = 1 << 30;
        const WRITABLE = 1 << 31;
    }
}

/// `KFD_IOC_EVENT_*`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    Signal = 0,
    Reset = 3,
    PageFault = 8,
}

/// The kernel fills in the ID of a GPU, which is never 0, only for an event that has been set.
impl EventData {
    /// The address, if this is a page fault's event.
    pub fn page_fault(&self) -> Option<u64> {
        let [_, _, address, gpu_id] = self._exception;
        (gpu_id as u32 != 0).then_some(address)
    }

    /// Whether the GPU lost its memory, if this is a reset's event.
    pub fn reset(&self) -> Option<bool> {
        let [memory_lost, gpu_id] = [self._exception[1] as u32, (self._exception[1] >> 32) as u32];
        (gpu_id != 0).then_some(memory_lost != 0)
    }
}

/// `/dev/kfd`. All that is made through it belongs to the process, and outlives the file.
#[derive(Debug)]
pub struct Kfd(File);

impl Kfd {
    pub fn new(file: File) -> Self {
        Self(file)
    }

    pub fn version(&self) -> nix::Result<Version> {
        // SAFETY: the request holds no pointer.
        unsafe { ioctl(&self.0, Version::default()) }
    }

    /// Makes a render node's address space that of this process's queues on the GPU, for good.
    pub fn acquire(&self, gpu_id: u32, drm: &Drm) -> nix::Result<()> {
        let drm_fd = drm.as_fd().as_raw_fd().cast_unsigned();
        // SAFETY: the request holds no pointer.
        unsafe { ioctl(&self.0, AcquireVm { drm_fd, gpu_id }) }
    }

    /// Gives the memory, and the offset at which the CPU can map it.
    pub fn allocate(
        &self,
        gpu_id: u32,
        va_addr: u64,
        size: u64,
        flags: MemoryFlags,
    ) -> nix::Result<(Handle, u64)> {
        let request = Allocate {
            va_addr,
            size,
            gpu_id,
            flags: flags.bits(),
            ..Default::default()
        };
        // SAFETY: the request holds no pointer, since no flag asks for the process's own pages.
        let answer: Allocate = unsafe { ioctl(&self.0, request) }?;
        Ok((Handle(answer.handle), answer.mmap_offset))
    }

    pub fn free(&self, handle: Handle) -> nix::Result<()> {
        // SAFETY: the request holds no pointer.
        unsafe { ioctl(&self.0, Free { handle: handle.0 }) }
    }

    pub fn map_for_gpu(&self, handle: Handle, gpu_id: u32) -> nix::Result<()> {
        // SAFETY: the kernel reads one ID, which outlives the call.
        unsafe { ioctl(&self.0, Map::of(handle, &gpu_id)) }
    }

    pub fn unmap_for_gpu(&self, handle: Handle, gpu_id: u32) -> nix::Result<()> {
        // SAFETY: the kernel reads one ID, which outlives the call.
        unsafe {
            ioctl(
                &self.0,
                bytemuck::cast::<_, Unmap>(Map::of(handle, &gpu_id)),
            )
        }
    }

    /// Maps doorbells or registers. Memory is mapped from the render node.
    pub fn map_for_cpu(&self, offset: u64, length: usize) -> nix::Result<Mapping> {
        Mapping::new(&self.0, offset, length).map_err(errno_of)
    }

    /// Gives the request back with the queue's ID and its doorbell.
    pub fn create_queue(&self, request: CreateQueue) -> nix::Result<CreateQueue> {
        // SAFETY: the request's addresses are the GPU's.
        unsafe { ioctl(&self.0, request) }
    }

    pub fn destroy_queue(&self, queue_id: u32) -> nix::Result<()> {
        // SAFETY: the request holds no pointer.
        unsafe { ioctl(&self.0, DestroyQueue { queue_id, _pad: 0 }) }
    }

    /// A signal resets itself, and an exception stays set. The process's first event names the memory
    /// for all signals' slots.
    pub fn create_event(&self, kind: EventKind, page: Option<Handle>) -> nix::Result<CreateEvent> {
        let request = CreateEvent {
            event_page_offset: page.map_or(0, |page| page.0),
            event_type: kind as u32,
            auto_reset: (kind == EventKind::Signal).into(),
            ..Default::default()
        };
        // SAFETY: the request holds no pointer.
        unsafe { ioctl(&self.0, request) }
    }

    pub fn destroy_event(&self, event_id: u32) -> nix::Result<()> {
        // SAFETY: the request holds no pointer.
        unsafe { ioctl(&self.0, DestroyEvent { event_id, _pad: 0 }) }
    }

    /// Sleeps until any of the events is set, or for `timeout` rounded up to milliseconds. It may return early.
    pub fn wait<const N: usize>(
        &self,
        events: [u32; N],
        timeout: Duration,
    ) -> nix::Result<[EventData; N]> {
        let mut events = events.map(|event_id| EventData {
            event_id,
            ..Default::default()
        });
        let request = WaitEvents {
            events_ptr: events.as_mut_ptr().expose_provenance() as u64,
            num_events: N as u32,
            // The largest value means "never".
            timeout: timeout
                .as_micros()
                .div_ceil(1000)
                .min(u128::from(u32::MAX - 1)) as u32,
            ..Default::default()
        };
        // SAFETY: the kernel reads and writes `N` entries of `events`, where any bytes are valid.
        match unsafe { super::ioctl_once::<_, ()>(&self.0, request) } {
            Ok(()) | Err(Errno::EINTR | Errno::EAGAIN) => Ok(events),
            Err(errno) => Err(errno),
        }
    }
}

impl Map {
    fn of(handle: Handle, gpu_id: &u32) -> Self {
        Self {
            handle: handle.0,
            device_ids_array_ptr: ptr::from_ref(gpu_id).expose_provenance() as u64,
            n_devices: 1,
            n_success: 0,
        }
    }
}

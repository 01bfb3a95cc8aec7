//! Creating and destroying user queues (`kfd_queue.c`).

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use libc::{EINVAL, ENOMEM};

use super::{Argument, DOORBELL_BYTES, Errno, Kfd, UNWRITTEN, ensure, firmware, lock, uapi};
use crate::chip::Chip;
use crate::isa::Generation;
use crate::memory::{AddressSpace, PAGE};

const PM4: u32 = 0;
const AQL: u32 = 2;
/// The kinds of queue for the DMA engines.
const SDMA: [u32; 3] = [1, 3, 4];
/// `ENOTSUPP`, which is the kernel's own.
const NOT_SUPPORTED: Errno = 524;

pub(super) struct Queue {
    pub request: uapi::CreateQueue,
    /// Changes only under the lock of the device's file, so the firmware can hold it off.
    pub is_stopped: AtomicBool,
}

impl Queue {
    pub fn is_aql(&self) -> bool {
        self.request.queue_type == AQL
    }

    /// Where its doorbell is among the device's.
    pub fn doorbell(&self) -> u64 {
        self.request.doorbell_offset % DOORBELL_BYTES
    }

    /// Whether it depends on memory in this range.
    pub fn holds(&self, gpu_id: u32, range: &Range<u64>) -> bool {
        let own = &self.request;
        let addresses = [
            own.ring_base_address,
            own.write_pointer_address,
            own.read_pointer_address,
            own.eop_buffer_address,
            own.ctx_save_restore_address,
        ];
        own.gpu_id == gpu_id && addresses.iter().any(|it| range.contains(it))
    }
}

/// The control stack, the save area, and that with the debugger's part (`kfd_queue_ctx_save_restore_size`).
fn save_area(chip: &Chip) -> [u64; 3] {
    let units = u64::from(chip.compute_units());
    let (waves, wave_bytes) = match chip.generation {
        Generation::Gfx9 => ((40 * units).min(512 * chip.engines.len() as u64), 8),
        _ => (32 * units, 12),
    };
    let mut stack = (40 + waves * wave_bytes + 8).next_multiple_of(PAGE);
    if matches!(chip.generation, Generation::Gfx10_1 | Generation::Gfx10_3) {
        stack = stack.min(0x7000);
    }
    let vgprs = match chip.name {
        "gfx1100" | "gfx1201" => 0x6_0000,
        _ => 0x4_0000,
    };
    // The scalar registers, the shared memory and the hardware's registers.
    let area = stack + (units * (vgprs + 0x4000 + 0x1_0000 + 0x1000)).next_multiple_of(PAGE);
    [stack, area, (area + 32 * waves).next_multiple_of(PAGE)]
}

/// `kfd_queue_acquire_buffers`: each part must be a whole mapping.
fn check_buffers(
    request: &uapi::CreateQueue,
    chip: &Chip,
    space: &AddressSpace,
) -> Result<(), Errno> {
    let is_mapping = |address: u64, len: u64| {
        let start = address / PAGE * PAGE;
        (space.find(start)).is_some_and(|it| {
            it.range.start == start && (len < PAGE || it.range.end - start == len / PAGE * PAGE)
        })
    };
    let [stack, area, whole] = save_area(chip);
    let has_eop = request.eop_buffer_size == PAGE && is_mapping(request.eop_buffer_address, PAGE);
    let checks = [
        is_mapping(request.write_pointer_address, PAGE),
        is_mapping(request.read_pointer_address, PAGE),
        is_mapping(request.ring_base_address, request.ring_size.into()),
        request.eop_buffer_address == 0 || has_eop,
        [request.ctl_stack_size, request.ctx_save_restore_size].map(u64::from) == [stack, area],
        is_mapping(request.ctx_save_restore_address, whole),
    ];
    ensure(!checks.contains(&false), EINVAL)
}

pub(super) fn create(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    let mut request: uapi::CreateQueue = argument.get()?;
    ensure(
        request.queue_percentage & 0xff <= 100 && request.queue_priority <= 15,
        EINVAL,
    )?;
    ensure(request.ring_size.is_power_of_two(), EINVAL)?;
    // As when others hold them all. ROCr then copies with kernels.
    ensure(!SDMA.contains(&request.queue_type), ENOMEM)?;
    ensure([PM4, AQL].contains(&request.queue_type), NOT_SUPPORTED)?;
    let device = kfd.device(request.gpu_id)?;
    check_buffers(&request, &device.file.gpu.chip, &device.file.lock().space)?;

    let mut queues = lock(&kfd.queues);
    request.queue_id = queues.next_handle() - 1;
    let doorbell = 8 * u64::from(request.queue_id);
    ensure(doorbell < DOORBELL_BYTES, ENOMEM)?;
    request.doorbell_offset = device.pages.mmap_offset().expect("our own pages") + doorbell;
    device.pages.publish(doorbell, UNWRITTEN);
    let queue = Arc::new(Queue {
        request,
        is_stopped: AtomicBool::new(false),
    });
    firmware::adopt(device, Arc::clone(&queue))?;
    queues.insert(queue);
    device.file.lock().executed.user_queues += 1;
    argument.set(request)
}

pub(super) fn destroy(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    let id: u32 = argument.get()?;
    let queue = lock(&kfd.queues).remove(id.wrapping_add(1)).ok_or(EINVAL)?;
    let mut state = kfd.device(queue.request.gpu_id)?.file.lock();
    queue.is_stopped.store(true, Ordering::Relaxed);
    state.executed.user_queues -= 1;
    Ok(())
}

/// Priorities mean nothing here. ROCr suspends a queue only after an error, and for good.
pub(super) fn update(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    let [_, _, id, _, percentage, _]: [u32; 6] = argument.get()?;
    let queue = Arc::clone(lock(&kfd.queues).get(id.wrapping_add(1)).ok_or(EINVAL)?);
    let _state = kfd.device(queue.request.gpu_id)?.file.lock();
    let was_stopped = (queue.is_stopped).fetch_or(percentage & 0xff == 0, Ordering::Relaxed);
    match was_stopped && percentage & 0xff != 0 {
        true => Err(argument.lacks("resuming a suspended queue")),
        false => Ok(()),
    }
}

//! Memory at addresses that the client chooses (`amdgpu_amdkfd_gpuvm.c`).

use std::ops::Range;
use std::sync::Arc;

use libc::{EBUSY, EINVAL, ENOMEM};

use super::{Argument, DOORBELL_BYTES, Device, Errno, Kfd, ensure, lock, uapi};
use crate::Fault;
use crate::kernel::gem::{DOMAIN_GTT, DOMAIN_VRAM, HOLE};
use crate::kernel::uapi::GemCreate;
use crate::memory::{Buffer, Heap, Mapping, PAGE, PageFlags};

const VRAM: u32 = 1 << 0;
const GTT: u32 = 1 << 1;
const USERPTR: u32 = 1 << 2;
const DOORBELL: u32 = 1 << 3;
const MMIO_REMAP: u32 = 1 << 4;
const UNCACHED: u32 = 1 << 25;
const COHERENT: u32 = 1 << 26;
const PUBLIC: u32 = 1 << 29;
const EXECUTABLE: u32 = 1 << 30;
const WRITABLE: u32 = 1 << 31;

/// KFD does not clear video memory. Filling more than this would only cost the host its own.
const MOST_SCRAMBLED: u64 = 16 << 20;

pub(super) struct Allocation {
    owner: Arc<Device>,
    /// With its handle in the owner's file. Doorbells and registers have none.
    buffer: Option<(u32, Arc<Buffer>)>,
    range: Range<u64>,
    flags: PageFlags,
    /// The IDs of the GPUs that it is mapped on.
    mapped_on: Vec<u32>,
}

/// A handle is the GPU's ID above a number from 0.
fn place_of(handle: u64) -> u32 {
    (handle as u32).wrapping_add(1)
}

impl Kfd {
    pub(super) fn buffer(&self, handle: u64) -> Option<Arc<Buffer>> {
        let allocations = lock(&self.allocations);
        Some(Arc::clone(
            &allocations.get(place_of(handle))?.buffer.as_ref()?.1,
        ))
    }
}

pub(super) fn allocate(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    let mut request: uapi::Allocate = argument.get()?;
    let (device, has) = (kfd.device(request.gpu_id)?, |flag| {
        request.flags & flag != 0
    });
    let len = request.size.checked_next_multiple_of(PAGE).ok_or(ENOMEM)?;
    ensure(len != 0, EINVAL)?;
    let registers = device.pages.mmap_offset().expect("our own pages") + DOORBELL_BYTES;
    let buffer = match request.flags & (VRAM | GTT | USERPTR | DOORBELL | MMIO_REMAP) {
        DOORBELL if len == DOORBELL_BYTES => None,
        MMIO_REMAP if len == PAGE => None,
        VRAM | GTT | USERPTR => Some(create(device, argument, &request, len)?),
        _ => return Err(EINVAL),
    };
    let mut flags = PageFlags::READABLE;
    flags.set(PageFlags::WRITEABLE, has(WRITABLE));
    flags.set(PageFlags::EXECUTABLE, has(EXECUTABLE));
    if has(UNCACHED) || has(COHERENT) {
        flags |= PageFlags::COHERENT;
    }
    request.mmap_offset = match &buffer {
        Some((_, buffer)) => buffer.bytes.mmap_offset().unwrap_or(request.mmap_offset),
        None => registers,
    };
    let place = lock(&kfd.allocations).insert(Allocation {
        owner: Arc::clone(device),
        buffer,
        range: request.va_addr..request.va_addr.saturating_add(len),
        flags,
        mapped_on: Vec::new(),
    });
    request.handle = u64::from(device.id) << 32 | u64::from(place - 1);
    argument.set(request)
}

/// Unlike amdgpu's own, video memory does not spill into the system's.
fn create(
    device: &Device,
    argument: &Argument,
    request: &uapi::Allocate,
    len: u64,
) -> Result<(u32, Arc<Buffer>), Errno> {
    let (file, has) = (&device.file, |flag| request.flags & flag != 0);
    let (chip, mut state) = (&file.gpu.chip, file.lock());
    ensure(!(has(VRAM) && has(PUBLIC)) || chip.has_large_bar(), EINVAL)?;
    ensure(!state.strikes(Fault::AllocationFails), ENOMEM)?;
    // An APU's is the system's anyway, from Linux 6.10 on.
    let (heap, domains, size) = match has(VRAM) && !chip.apu {
        true if has(PUBLIC) => (Heap::VisibleVram, DOMAIN_VRAM, chip.vram_bytes),
        true => (Heap::Vram, DOMAIN_VRAM, chip.vram_bytes),
        false => (Heap::Gtt, DOMAIN_GTT, chip.gtt_bytes),
    };
    let used = state.used(if heap == Heap::Gtt { heap } else { Heap::Vram });
    ensure(len <= size.saturating_sub(used), ENOMEM)?;
    let bytes = match has(USERPTR) {
        true => argument.pages(request.mmap_offset, len)?,
        false => file.store.allocate(len).or(Err(ENOMEM))?,
    };
    if heap != Heap::Gtt && len <= MOST_SCRAMBLED {
        bytes.scramble();
    }
    let as_created = GemCreate {
        bo_size: len,
        alignment: PAGE,
        domains,
        domain_flags: Buffer::ALWAYS_VALID,
    };
    let handle = state.add_buffer(bytes, heap, &as_created);
    Ok((handle, Arc::clone(state.buffer(handle)?)))
}

pub(super) fn free(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    let (place, mut allocations) = (place_of(argument.get()?), lock(&kfd.allocations));
    let allocation = allocations.get(place).ok_or(EINVAL)?;
    ensure(allocation.mapped_on.is_empty(), EBUSY)?;
    if let Some((handle, buffer)) = &allocation.buffer {
        ensure(!kfd.events.has_page(buffer), libc::EPERM)?;
        allocation.owner.file.lock().remove_buffer(*handle)?;
    }
    allocations.remove(place);
    Ok(())
}

/// Does a part of a request for each GPU that it names, and says how many succeeded.
fn on_each_gpu(
    kfd: &Kfd,
    argument: &Argument,
    action: impl Fn(&mut Allocation, &Device) -> Result<(), Errno>,
) -> Result<(), Errno> {
    let mut request: uapi::Map = argument.get()?;
    ensure(
        (request.n_success.max(1)..).contains(&request.n_devices),
        EINVAL,
    )?;
    let mut allocations = lock(&kfd.allocations);
    let allocation = (allocations.get_mut(place_of(request.handle))).ok_or(ENOMEM)?;
    let result = (request.n_success..request.n_devices).try_for_each(|index| {
        let id = argument.read(request.device_ids_array_ptr, index)?;
        action(allocation, kfd.device(id)?).map(|()| request.n_success += 1)
    });
    argument.set(request).and(result)
}

pub(super) fn map(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    on_each_gpu(kfd, argument, |allocation, device| {
        if allocation.mapped_on.contains(&device.id) {
            return Ok(());
        }
        let (range, space) = (allocation.range.clone(), &mut device.file.lock().space);
        let is_usable =
            range.start != 0 && range.start.is_multiple_of(PAGE) && range.end <= HOLE.start;
        ensure(
            is_usable && space.overlapping(range.clone()).next().is_none(),
            EINVAL,
        )?;
        if let Some((_, buffer)) = &allocation.buffer {
            space.insert(Mapping {
                range,
                buffer: Arc::clone(buffer),
                offset: 0,
                flags: allocation.flags,
                removed: Arc::default(),
            });
        }
        allocation.mapped_on.push(device.id);
        Ok(())
    })
}

pub(super) fn unmap(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    on_each_gpu(kfd, argument, |allocation, device| {
        let is_held = (lock(&kfd.queues).values()).any(|it| it.holds(device.id, &allocation.range));
        ensure(!is_held, EBUSY)?;
        if allocation.mapped_on.contains(&device.id) {
            device.file.lock().space.clear(allocation.range.clone());
        }
        allocation.mapped_on.retain(|&id| id != device.id);
        Ok(())
    })
}

pub(super) fn available(kfd: &Kfd, argument: &Argument) -> Result<(), Errno> {
    let [_, _, id, _]: [u32; 4] = argument.get()?;
    let file = &kfd.device(id)?.file;
    let (chip, state) = (&file.gpu.chip, file.lock());
    argument.set(match chip.apu {
        true => chip.gtt_bytes.saturating_sub(state.used(Heap::Gtt)),
        false => chip.vram_bytes.saturating_sub(state.used(Heap::Vram)),
    })
}

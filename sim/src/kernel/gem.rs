//! Buffer objects and their GPU addresses (`amdgpu_gem.c`, `amdgpu_vm.c`).

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use libc::{EACCES, EINVAL, ENOENT, ENOMEM, EPERM};

use super::{Argument, Errno, File, Guard, State, ensure, uapi};
use crate::chip::Chip;
use crate::memory::{ADDRESS_MASK, Backing, Buffer, Heap, Mapping, PAGE, PageFlags};
use crate::{Fault, Violation};

/// `AMDGPU_VA_RESERVED_BOTTOM`.
pub(super) const LOWEST_ADDRESS: u64 = 64 << 10;
/// `AMDGPU_VA_RESERVED_TOP`.
pub(super) const TOP_RESERVED: u64 = (4 << 20) + (64 << 10);
/// The addresses that are not the sign extension of 48 bits.
pub(super) const HOLE: Range<u64> = 0x0000_8000_0000_0000..0xffff_8000_0000_0000;

pub(super) const DOMAIN_GTT: u64 = 0x2;
pub(super) const DOMAIN_VRAM: u64 = 0x4;
const DOMAINS: u64 = 0x3f;

const CPU_ACCESS_REQUIRED: u64 = 1 << 0;
const NO_CPU_ACCESS: u64 = 1 << 1;
const VRAM_CLEARED: u64 = 1 << 3;
/// The flags above, and CPU_GTT_USWC, VM_ALWAYS_VALID, EXPLICIT_SYNC, DISCARDABLE and GFX12_DCC.
const CREATE_FLAGS: u64 = 0b1111 | 1 << 6 | 1 << 7 | 1 << 12 | 1 << 16;

impl State {
    pub(super) fn used(&self, heap: Heap) -> u64 {
        let visible = if heap == Heap::Vram {
            self.heap_usage[Heap::VisibleVram as usize]
        } else {
            0
        };
        self.heap_usage[heap as usize] + visible
    }

    pub(super) fn buffer(&self, handle: u32) -> Result<&Arc<Buffer>, Errno> {
        self.buffers.get(handle).ok_or(ENOENT)
    }

    /// The holes of a sparse resource are simulated as unmapped. A GPU lets a shader touch them.
    pub(super) fn excuse_sparse(&self, violation: Violation) -> Violation {
        let is_sparse = |address| self.sparse.iter().any(|range| range.contains(&address));
        if violation.rule != "unmapped-address" || !violation.page_fault.is_some_and(is_sparse) {
            return violation;
        }
        let detail = format!(
            "the simulator lacks the holes of sparse resources: {}",
            violation.detail
        );
        Violation::new("not-simulated", detail)
    }

    /// Like the kernel, falls back from visible VRAM to any VRAM, and from there to GTT.
    fn place(&self, chip: &Chip, request: &uapi::GemCreate, len: u64) -> Option<Heap> {
        let fits = |heap, size: u64| len <= size.saturating_sub(self.used(heap));
        if request.domains & DOMAIN_VRAM != 0 && fits(Heap::Vram, chip.vram_bytes) {
            let wants_bar = request.domain_flags & CPU_ACCESS_REQUIRED != 0;
            let visible = wants_bar && fits(Heap::VisibleVram, chip.visible_vram_bytes);
            return Some(if visible {
                Heap::VisibleVram
            } else {
                Heap::Vram
            });
        }
        fits(Heap::Gtt, chip.gtt_bytes).then_some(Heap::Gtt)
    }

    pub(super) fn add_buffer(
        &mut self,
        bytes: Backing,
        heap: Heap,
        request: &uapi::GemCreate,
    ) -> u32 {
        static MADE: AtomicU64 = AtomicU64::new(0);
        self.heap_usage[heap as usize] += bytes.len();
        let buffer = Buffer::new(
            MADE.fetch_add(1, Ordering::Relaxed),
            bytes,
            request.bo_size,
            request.alignment,
            heap,
            request.domains,
            request.domain_flags,
        );
        self.misplaced_bytes += misplaced_bytes(&buffer);
        self.buffers.insert(Arc::new(buffer))
    }

    pub(super) fn remove_buffer(&mut self, handle: u32) -> Result<(), Errno> {
        let buffer = self.buffers.remove(handle).ok_or(EINVAL)?;
        self.metadata.remove(&handle);
        self.space.unmap_buffer(&buffer);
        self.heap_usage[buffer.heap as usize] -= buffer.bytes.len();
        self.misplaced_bytes -= misplaced_bytes(&buffer);
        Ok(())
    }
}

/// An always-valid buffer that lies outside its domains is moved again at each submission
/// (`amdgpu_vm_bo_update`). With VRAM full, another makes way for it, and so on for ever.
fn misplaced_bytes(buffer: &Buffer) -> u64 {
    let is_misplaced = buffer.heap == Heap::Gtt && buffer.domains == DOMAIN_VRAM;
    u64::from(is_misplaced && buffer.always_valid()) * buffer.bytes.len()
}

pub(super) fn create(
    file: &Arc<File>,
    mut state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    let request: uapi::GemCreate = argument.get()?;
    ensure(
        request.domain_flags & !CREATE_FLAGS == 0 && request.domains & !DOMAINS == 0,
        EINVAL,
    )?;
    ensure(request.bo_size != 0, EINVAL)?;
    ensure(!state.strikes(Fault::AllocationFails), ENOMEM)?;
    let len = request
        .bo_size
        .checked_next_multiple_of(PAGE)
        .ok_or(ENOMEM)?;
    let heap = state.place(&file.gpu.chip, &request, len).ok_or(ENOMEM)?;
    let bytes = file.store.allocate(len).map_err(|_| ENOMEM)?;
    if heap != Heap::Gtt && file.gpu.drm_minor < 59 && request.domain_flags & VRAM_CLEARED == 0 {
        bytes.scramble();
    }
    argument.set([state.add_buffer(bytes, heap, &request).into(), 0, 0, 0_u64])
}

pub(super) fn from_user_pages(
    file: &Arc<File>,
    mut state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    const READ_ONLY: u32 = 1 << 0;
    const REGISTER: u32 = 1 << 3;
    let request: uapi::GemUserptr = argument.get()?;
    ensure(
        (request.addr | request.size).is_multiple_of(PAGE)
            && request.size != 0
            && request.flags < 1 << 4,
        EINVAL,
    )?;
    ensure(request.flags & (READ_ONLY | REGISTER) != 0, EACCES)?;

    let as_created = uapi::GemCreate {
        bo_size: request.size,
        domains: DOMAIN_GTT,
        ..Default::default()
    };
    let heap = state
        .place(&file.gpu.chip, &as_created, request.size)
        .ok_or(ENOMEM)?;
    let bytes = argument.pages(request.addr, request.size)?;
    argument.set(uapi::GemUserptr {
        handle: state.add_buffer(bytes, heap, &as_created),
        ..request
    })
}

pub(super) fn close(_: &Arc<File>, mut state: Guard<'_>, argument: &Argument) -> Result<(), Errno> {
    state.remove_buffer(argument.get()?)
}

/// A driver's notes on an image's layout, which mean nothing without a display.
pub(super) fn metadata(
    _: &Arc<File>,
    mut state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    const SET: u32 = 1;
    const GET: u32 = 2;
    let request: uapi::GemMetadata = argument.get()?;
    state.buffer(request.handle)?;
    let kept = state.metadata.entry(request.handle).or_default();
    match request.op {
        SET => *kept = request,
        GET => {}
        _ => return Err(EINVAL),
    }
    argument.set(uapi::GemMetadata {
        data: kept.data,
        ..request
    })
}

pub(super) fn mmap_offset(
    _: &Arc<File>,
    state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    let buffer = state.buffer(argument.get()?)?;
    ensure(buffer.flags & NO_CPU_ACCESS == 0, EPERM)?;
    argument.set(buffer.bytes.mmap_offset().ok_or(EPERM)?)
}

pub(super) fn wait_idle(
    file: &Arc<File>,
    state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    let request: uapi::GemWaitIdle = argument.get()?;
    let buffer = state.buffer(request.handle)?;
    // An always-valid buffer shares the fences of the whole address space.
    let job = if buffer.always_valid() {
        state.queue.submitted
    } else {
        buffer.last_job.load(Ordering::Relaxed)
    };
    let (_state, idle) = file.wait_until(state, request.timeout, |state| {
        state.queue.has_completed(job)
    });
    argument.set([u64::from(!idle), 0])
}

pub(super) fn map(_: &Arc<File>, mut state: Guard<'_>, argument: &Argument) -> Result<(), Errno> {
    const MAP: u32 = 1;
    const UNMAP: u32 = 2;
    const CLEAR: u32 = 3;
    const REPLACE: u32 = 4;
    let request: uapi::GemVa = argument.get()?;
    ensure(
        request.va_address >= LOWEST_ADDRESS && !HOLE.contains(&request.va_address),
        EINVAL,
    )?;
    let start = request.va_address & ADDRESS_MASK;
    let range = start..start.saturating_add(request.map_size);
    ensure(range.end <= ADDRESS_MASK + 1 - TOP_RESERVED, EINVAL)?;
    let flags = PageFlags::from_bits(request.flags).ok_or(EINVAL)?;
    ensure((MAP..=REPLACE).contains(&request.operation), EINVAL)?;
    let whole_pages =
        (start | request.map_size | request.offset_in_bo).is_multiple_of(PAGE) && !range.is_empty();
    if request.operation == CLEAR || flags.contains(PageFlags::PRT) {
        ensure(whole_pages, EINVAL)?;
        (state.sparse).retain(|known| known.start < range.start || range.end < known.end);
        if matches!(request.operation, MAP | REPLACE) {
            state.sparse.push(range.clone());
        }
        state.space.clear(range);
        return Ok(());
    }

    let buffer = Arc::clone(state.buffer(request.handle)?);
    if request.operation == UNMAP {
        let named =
            |mapping: &&Mapping| mapping.range.start == start && mapping.buffer.id == buffer.id;
        let range = state
            .space
            .find(start)
            .filter(named)
            .ok_or(ENOENT)?
            .range
            .clone();
        state.space.clear(range);
        return Ok(());
    }

    let offset = request.offset_in_bo;
    ensure(
        whole_pages && offset.saturating_add(request.map_size) <= buffer.bytes.len(),
        EINVAL,
    )?;
    if request.operation == REPLACE {
        state.space.clear(range.clone());
    }
    ensure(
        state.space.overlapping(range.clone()).next().is_none(),
        EINVAL,
    )?;
    state.space.insert(Mapping {
        range,
        buffer,
        offset,
        flags,
        removed: Arc::default(),
    });
    Ok(())
}

//! A buffer object.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Backing;
use super::line::History;
use crate::shader::{Contents, Data, Part};

/// Where a buffer lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Heap {
    /// VRAM inside the BAR.
    VisibleVram,
    /// VRAM that need not be.
    Vram,
    /// System memory.
    Gtt,
}

impl Heap {
    pub fn name(self) -> &'static str {
        match self {
            Self::VisibleVram => "visible VRAM",
            Self::Vram => "VRAM",
            Self::Gtt => "GTT",
        }
    }
}

pub(crate) struct Buffer {
    /// Unlike a handle, never reused.
    pub id: u64,
    pub bytes: Backing,
    /// The size that the client asked for, before it was rounded to pages.
    pub requested: u64,
    /// Of its place in memory, as requested.
    pub alignment: u64,
    pub heap: Heap,
    /// `AMDGPU_GEM_DOMAIN_*`, as requested.
    pub domains: u64,
    /// `AMDGPU_GEM_CREATE_*`.
    pub flags: u64,
    /// The number of the latest job that listed the buffer.
    pub last_job: AtomicU64,
    history: Mutex<History>,
    is_incomplete: AtomicBool,
}

impl Buffer {
    /// `AMDGPU_GEM_CREATE_VM_ALWAYS_VALID`.
    pub const ALWAYS_VALID: u64 = 1 << 6;

    pub fn new(
        id: u64,
        bytes: Backing,
        requested: u64,
        alignment: u64,
        heap: Heap,
        domains: u64,
        flags: u64,
    ) -> Self {
        Self {
            id,
            bytes,
            requested,
            alignment,
            heap,
            domains,
            flags,
            last_job: AtomicU64::new(0),
            history: Mutex::default(),
            is_incomplete: AtomicBool::new(false),
        }
    }

    /// Whether the buffer is resident without being listed in a submission.
    pub fn always_valid(&self) -> bool {
        self.flags & Self::ALWAYS_VALID != 0
    }

    fn gather_narrow<const BYTES: usize>(&self, part: &Part, offset: u64, row: &mut [u32; 32]) {
        self.bytes.read_lanes::<BYTES>(part, offset, |lane, bytes| {
            let mut dword = [0; 4];
            dword[..BYTES].copy_from_slice(&bytes);
            row[lane] |= u32::from_le_bytes(dword) << (part.at % 4 * 8);
        });
    }

    fn gather_dwords<const BYTES: usize>(&self, part: &Part, offset: u64, rows: &mut [[u32; 32]]) {
        let rows = &mut rows[..BYTES / 4];
        self.bytes.read_lanes::<BYTES>(part, offset, |lane, bytes| {
            for (row, &dword) in rows.iter_mut().zip(bytes.as_chunks().0) {
                row[lane] = u32::from_le_bytes(dword);
            }
        });
    }

    pub(super) fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Contents for Buffer {
    fn gather(&self, part: &Part, to_offset: u64, data: &mut Data) {
        let (offset, dwords) = (
            part.start.wrapping_add(to_offset),
            &mut data[usize::from(part.at / 4)..],
        );
        match part.size {
            1 => self.gather_narrow::<1>(part, offset, &mut dwords[0]),
            2 => self.gather_narrow::<2>(part, offset, &mut dwords[0]),
            4 => self.gather_dwords::<4>(part, offset, dwords),
            8 => self.gather_dwords::<8>(part, offset, dwords),
            12 => self.gather_dwords::<12>(part, offset, dwords),
            _ => self.gather_dwords::<16>(part, offset, dwords),
        }
    }

    fn is_incomplete(&self) -> bool {
        self.is_incomplete.load(Ordering::Relaxed)
    }

    fn mark_incomplete(&self) {
        self.is_incomplete.store(true, Ordering::Relaxed);
    }
}

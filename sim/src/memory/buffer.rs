//! A buffer object.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Backing;
use super::line::History;
use crate::shader::{Contents, Data, Part, lanes_of};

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
    /// Unlike a handle, never reused within a file.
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
    const ALWAYS_VALID: u64 = 1 << 6;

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

    pub(super) fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Contents for Buffer {
    fn gather(&self, part: &Part, to_offset: u64, data: &mut Data) {
        // A size that the compiler knows makes each copy one instruction.
        macro_rules! by_size {
            ($($size:literal)*) => {
                match part.size {
                    $($size => for lane in lanes_of(part.lanes) {
                        let offset = part.addresses[lane].wrapping_add(to_offset);
                        self.bytes.read(offset, &mut data[lane][part.at.into()..][..$size]);
                    })*
                    size => unreachable!("no lane loads {size} bytes"),
                }
            };
        }
        by_size!(1 2 4 8 12 16);
    }

    fn is_incomplete(&self) -> bool {
        self.is_incomplete.load(Ordering::Relaxed)
    }

    fn mark_incomplete(&self) {
        self.is_incomplete.store(true, Ordering::Relaxed);
    }
}

//! Finds where barriers are needed, and keeps a batch's memory alive.
//!
//! The dispatches between two barriers form a phase and may overlap. A buffer that a phase writes is
//! touched by only one of its dispatches.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Dispatch;
use crate::allocation::Allocation;
use crate::sys::Handle;

/// What a dispatch does to a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// It only reads.
    Read,
    /// It writes, and may also read.
    Write,
}

#[derive(Debug, Default)]
pub(super) struct Hazards {
    uses: FxHashMap<Handle, Use>,
    phase: u32,
    /// Barriers between repeats of one dispatch, which leave the phase as it was.
    repeated: usize,
}

/// The last phases in which some memory was touched, and written.
#[derive(Debug)]
struct Use {
    memory: Arc<Allocation>,
    touched: u32,
    written: Option<u32>,
}

impl Hazards {
    /// Adds one dispatch, and returns whether a barrier must come before it.
    #[inline]
    pub fn add(&mut self, dispatch: &Dispatch<'_>) -> bool {
        let mut conflict = false;
        dispatch.for_each_access(|memory, access| {
            let earlier = self.uses.get(&memory.handle());
            conflict |= earlier.is_some_and(|earlier| match access {
                Access::Read => earlier.written == Some(self.phase),
                Access::Write => earlier.touched == self.phase,
            });
        });
        self.phase += u32::from(conflict);
        dispatch.for_each_access(|memory, access| {
            let entry = self.uses.entry(memory.handle());
            let entry = entry.or_insert_with(|| Use {
                memory: Arc::clone(memory),
                touched: 0,
                written: None,
            });
            entry.touched = self.phase;
            if access == Access::Write {
                entry.written = Some(self.phase);
            }
        });
        conflict
    }

    #[inline]
    pub fn count_repeated_barrier(&mut self, is_there: bool) {
        self.repeated += usize::from(is_there);
    }

    pub fn memory(&self) -> impl Iterator<Item = &Allocation> {
        self.uses.values().map(|entry| &*entry.memory)
    }

    pub fn barriers(&self) -> usize {
        self.phase as usize + self.repeated
    }

    pub fn clear(&mut self) {
        self.uses.clear();
        (self.phase, self.repeated) = (0, 0);
    }
}

//! Finds where barriers are needed, and keeps a batch's memory alive.
//!
//! The dispatches between two barriers form a phase and may overlap. A buffer that a phase writes is
//! touched by only one of its dispatches, unless the caller places the barriers.

use std::sync::Arc;

use super::Dispatch;
use crate::allocation::Allocation;
use crate::pm4::Barrier;

/// What a dispatch does to a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// It only reads.
    Read,
    /// It writes, and may also read.
    Write,
}

/// What a dispatch needs before it.
pub(super) enum Needs {
    Nothing,
    Barrier(Barrier),
    /// It may have no barrier of its own, so the one that began its phase must be a full one.
    LastBarrierInFull,
}

#[derive(Debug, Default)]
pub(super) struct Hazards {
    uses: Vec<Use>,
    /// The place in `uses` of each handle that has one. The kernel hands out the lowest free handle.
    places: Vec<Option<u32>>,
    phase: u32,
    /// Whether a write to memory that has been touched since the last full barrier needs another.
    keeps_loaded_lines: bool,
    /// The phase that began with the last such barrier, or with the batch.
    flushed: u32,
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
    pub fn new(keeps_loaded_lines: bool) -> Self {
        Self {
            keeps_loaded_lines,
            ..Self::default()
        }
    }

    /// Adds one dispatch, and returns the least that must come before it.
    #[inline]
    pub fn add(&mut self, dispatch: &Dispatch<'_>) -> Needs {
        // The caller does not know of a kernel's own variables.
        let told = (dispatch.after_barrier).filter(|&it| it || !dispatch.kernel.has_variables);
        let (conflict, reuse) = match told {
            Some(_) if !self.keeps_loaded_lines => (false, false),
            _ => self.look_back(dispatch),
        };
        let needs = match told.map(|it| it && !self.uses.is_empty()) {
            Some(false) if reuse && self.flushed < self.phase => {
                self.flushed = self.phase;
                Needs::LastBarrierInFull
            }
            Some(false) => Needs::Nothing,
            _ if reuse && self.keeps_loaded_lines => {
                self.flushed = self.phase + 1;
                Needs::Barrier(Barrier::Full)
            }
            None if !conflict => Needs::Nothing,
            _ => Needs::Barrier(Barrier::Light),
        };
        self.phase += u32::from(matches!(needs, Needs::Barrier(_)));
        self.note(dispatch);
        needs
    }

    /// Whether it conflicts with its phase, and whether it writes what was touched since the last full barrier.
    #[inline]
    fn look_back(&self, dispatch: &Dispatch<'_>) -> (bool, bool) {
        let (mut conflict, mut reuse) = (false, false);
        dispatch.for_each_access(|memory, access| {
            let place = self.places.get(memory.handle().index()).copied().flatten();
            match (place.map(|it| &self.uses[it as usize]), access) {
                (None, _) => {}
                (Some(earlier), Access::Read) => conflict |= earlier.written == Some(self.phase),
                (Some(earlier), Access::Write) => {
                    conflict |= earlier.touched == self.phase;
                    reuse |= earlier.touched >= self.flushed;
                }
            }
        });
        (conflict, reuse)
    }

    #[inline]
    fn note(&mut self, dispatch: &Dispatch<'_>) {
        dispatch.for_each_access(|memory, access| {
            let place = self.places.get(memory.handle().index()).copied().flatten();
            let place = place.unwrap_or_else(|| self.keep(memory));
            let entry = &mut self.uses[place as usize];
            entry.touched = self.phase;
            if access == Access::Write {
                entry.written = Some(self.phase);
            }
        });
    }

    /// Gives the place of memory that is new to the batch.
    fn keep(&mut self, memory: &Arc<Allocation>) -> u32 {
        let (index, place) = (memory.handle().index(), self.uses.len() as u32);
        self.places.resize(self.places.len().max(index + 1), None);
        self.places[index] = Some(place);
        self.uses.push(Use {
            memory: Arc::clone(memory),
            touched: 0,
            written: None,
        });
        place
    }

    /// The least barrier between two dispatches that write the same memory.
    pub fn between_writers(&self) -> Barrier {
        match self.keeps_loaded_lines {
            true => Barrier::Full,
            false => Barrier::Light,
        }
    }

    #[inline]
    pub fn count_repeated_barrier(&mut self, is_there: bool) {
        self.repeated += usize::from(is_there);
    }

    pub fn memory(&self) -> impl Iterator<Item = &Allocation> {
        self.uses.iter().map(|entry| &*entry.memory)
    }

    pub fn barriers(&self) -> usize {
        self.phase as usize + self.repeated
    }

    pub fn clear(&mut self) {
        for entry in self.uses.drain(..) {
            self.places[entry.memory.handle().index()] = None;
        }
        (self.phase, self.flushed, self.repeated) = (0, 0, 0);
    }
}

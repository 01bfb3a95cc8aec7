//! One file's GPU address space.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Buffer;

/// The GPU ignores the sign extension above bit 47.
pub(crate) const ADDRESS_MASK: u64 = (1 << 48) - 1;

bitflags::bitflags! {
    /// `AMDGPU_VM_*` in `amdgpu_drm.h`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct PageFlags: u32 {
        const DELAY_UPDATE = 1 << 0;
        const READABLE = 1 << 1;
        const WRITEABLE = 1 << 2;
        const EXECUTABLE = 1 << 3;
        const PRT = 1 << 4;
        const MEMORY_TYPE = 0xf << 5;
        const NOALLOC = 1 << 9;
    }
}

impl PageFlags {
    /// Not a flag of amdgpu's: KFD's memory that L2 keeps coherent with the host.
    pub const COHERENT: Self = Self::from_bits_retain(1 << 31);

    /// Whether L2 never holds an old value of it.
    pub fn uncached(self) -> bool {
        self.is_unordered() || self.contains(Self::COHERENT)
    }

    /// Whether the memory type is UC.
    pub fn is_unordered(self) -> bool {
        (self & Self::MEMORY_TYPE).bits() == 4 << 5
    }
}

#[derive(Clone)]
pub(crate) struct Mapping {
    pub range: Range<u64>,
    pub buffer: Arc<Buffer>,
    /// Where in the buffer the range starts.
    pub offset: u64,
    pub flags: PageFlags,
    /// Set on unmapping, for the jobs that were submitted before it.
    pub removed: Arc<AtomicBool>,
}

impl Mapping {
    pub fn offset_of(&self, address: u64) -> u64 {
        address - self.range.start + self.offset
    }

    /// The address at which the bytes that the client asked for end.
    pub fn requested_end(&self) -> u64 {
        self.range.start + self.buffer.requested.saturating_sub(self.offset)
    }
}

/// Mappings by their first address. A clone is cheap, and does not see later changes.
#[derive(Clone, Default)]
pub(crate) struct AddressSpace(Arc<BTreeMap<u64, Mapping>>);

impl AddressSpace {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn find(&self, address: u64) -> Option<&Mapping> {
        self.overlapping(address..address + 1).next()
    }

    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = &Mapping> {
        let below_end = self.0.range(..range.end).rev().map(|(_, mapping)| mapping);
        below_end.take_while(move |mapping| mapping.range.end > range.start)
    }

    /// Adds a mapping that overlaps no other.
    pub fn insert(&mut self, mapping: Mapping) {
        Arc::make_mut(&mut self.0).insert(mapping.range.start, mapping);
    }

    /// Unmaps `range`, keeping the parts of mappings that lie outside it.
    pub fn clear(&mut self, range: Range<u64>) {
        let hit: Vec<Mapping> = self.overlapping(range.clone()).cloned().collect();
        for mapping in hit {
            Arc::make_mut(&mut self.0).remove(&mapping.range.start);
            let rests = [
                mapping.range.start..range.start,
                range.end..mapping.range.end,
            ];
            if rests.iter().all(Range::is_empty) {
                mapping.removed.store(true, Ordering::Relaxed);
            }
            for rest in rests.into_iter().filter(|rest| !rest.is_empty()) {
                let offset = mapping.offset_of(rest.start);
                self.insert(Mapping {
                    range: rest,
                    offset,
                    removed: Arc::default(),
                    ..mapping.clone()
                });
            }
        }
    }

    pub fn unmap_buffer(&mut self, buffer: &Buffer) {
        let own = self
            .0
            .values()
            .filter(|mapping| mapping.buffer.id == buffer.id);
        for range in own.map(|mapping| mapping.range.clone()).collect::<Vec<_>>() {
            self.clear(range);
        }
    }

    /// Copies bytes out of one mapping with no check and no trace, as a debugger would.
    pub fn peek(&self, address: u64, data: &mut [u8]) -> Option<()> {
        let address = address & ADDRESS_MASK;
        let mapping = self
            .find(address)
            .filter(|mapping| data.len() as u64 <= mapping.range.end - address)?;
        mapping.buffer.bytes.read(mapping.offset_of(address), data);
        Some(())
    }

    /// Changes an aligned word in one step, as firmware does to a signal.
    pub fn atomic(&self, address: u64, change: impl Fn(u64) -> u64) -> Option<()> {
        let mapping = self
            .find(address & ADDRESS_MASK)
            .filter(|_| address.is_multiple_of(8))?;
        (mapping.buffer.bytes).update(mapping.offset_of(address & ADDRESS_MASK), change);
        Some(())
    }

    /// [`Self::peek`] for one value.
    pub fn peek_value<T: bytemuck::Pod>(&self, address: u64) -> Option<T> {
        let mut value = T::zeroed();
        self.peek(address, bytemuck::bytes_of_mut(&mut value))?;
        Some(value)
    }
}

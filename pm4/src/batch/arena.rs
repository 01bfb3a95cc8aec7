//! The memory for a batch's kernel arguments. Blocks never move, since packets hold their addresses.

use crate::allocation::Allocation;
use crate::error::Result;
use crate::gpu::Gpu;
use crate::sys::Mapping;
use crate::vm::{Placement, Usage};

/// The first chunk holds the largest block. Later ones double, so even a huge batch has few.
const FIRST_CHUNK_BYTES: u64 = 64 << 10;
const MAX_DOUBLINGS: usize = 8;
/// Larger chunks stay out of a small BAR, which all programs share. These hold 30,000 dispatches.
const SMALL_BAR_CHUNK_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Arena {
    chunks: Vec<Allocation>,
    next: Reservation,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Reservation {
    chunk: usize,
    pub offset: usize,
}

impl Arena {
    /// `alignment` is a power of two.
    #[inline]
    pub fn reserve(&mut self, gpu: &Gpu, size: usize, alignment: usize) -> Result<Reservation> {
        let mut place = Reservation {
            offset: (self.next.offset + alignment - 1) & !(alignment - 1),
            ..self.next
        };
        if self
            .chunks
            .get(place.chunk)
            .is_some_and(|chunk| (place.offset + size) as u64 > chunk.size())
        {
            place = Reservation {
                chunk: place.chunk + 1,
                offset: 0,
            };
        }
        if place.chunk == self.chunks.len() {
            self.grow(gpu)?;
        }
        self.take(place, size);
        Ok(place)
    }

    /// How many blocks its chunk holds from a reserved one on, `stride` bytes apart.
    pub fn room_for(&self, first: Reservation, size: usize, stride: usize) -> usize {
        1 + (self.chunks[first.chunk].size() as usize - first.offset - size) / stride
    }

    /// Reserves all up to the end of a block.
    #[inline]
    pub fn take(&mut self, place: Reservation, size: usize) {
        self.next = Reservation {
            offset: place.offset + size,
            ..place
        };
    }

    #[cold]
    fn grow(&mut self, gpu: &Gpu) -> Result<()> {
        // Every wave starts by loading its arguments, which is quicker from video memory than over
        // PCIe. RADV keeps its own there too, even with a small BAR (`radv_amdgpu_cs_domain`).
        let size = FIRST_CHUNK_BYTES << self.chunks.len().min(MAX_DOUBLINGS);
        let in_vram =
            !gpu.info.is_apu && (gpu.info.vram_is_visible() || size <= SMALL_BAR_CHUNK_BYTES);
        let placement = if in_vram {
            Placement::VisibleVram
        } else {
            Placement::Host
        };
        self.chunks
            .push(gpu.allocate(size, placement, Usage::Constants)?);
        Ok(())
    }

    #[inline]
    pub fn address(&self, place: Reservation) -> u64 {
        self.chunks[place.chunk].address() + place.offset as u64
    }

    /// The chunk that holds `place`.
    #[inline]
    pub fn mapping(&mut self, place: Reservation) -> &mut Mapping {
        self.chunks[place.chunk].cpu_mut()
    }

    pub fn memory(&self) -> impl Iterator<Item = &Allocation> {
        self.chunks.iter()
    }

    /// Forgets the blocks and keeps the memory.
    pub fn clear(&mut self) {
        self.next = Reservation::default();
    }
}

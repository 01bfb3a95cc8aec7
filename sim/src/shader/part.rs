//! The lanes of a memory access, and their data.

use super::memory::ADDRESS_BITS;
use super::piece::Hull;
use super::simd::{ROW, Row, expand, lanes_of, row_of};

/// The unit in which coalescing is counted.
const SECTOR: u32 = 32;

/// The dwords that one row of an instruction moves. The host is little-endian, as a GPU is.
pub(crate) type Data = [Row; 4];

/// One lane's dwords, end to end.
#[inline(always)]
pub(super) fn lane_bytes(data: &Data, lane: usize) -> [u8; 16] {
    let [a, b, c, d] = data;
    bytemuck::cast([a[lane], b[lane], c[lane], d[lane]])
}

/// The byte at `at` of one lane.
#[inline(always)]
pub(super) fn byte_mut(data: &mut Data, lane: usize, at: usize) -> &mut u8 {
    &mut bytemuck::bytes_of_mut(&mut data[at / 4][lane])[at % 4]
}

/// Some lanes of a row, each with an access of the same size.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(crate) struct Part {
    /// Each lane's distance from `start`. That of any other lane is 0.
    pub(crate) offsets: Row,
    /// The lowest address, and the distance to the highest.
    pub(crate) start: u64,
    pub(crate) reach: u32,
    pub(crate) lanes: u32,
    pub(crate) size: u8,
    /// Where the bytes lie in each lane's data.
    pub(crate) at: u8,
}

impl Part {
    /// An access at `offsets` from `base`, by at least one lane.
    #[inline(always)]
    pub(super) fn new(base: u64, offsets: &Row, lanes: u32, size: u8, at: u8) -> Self {
        let (mask, mut least, mut most) = (expand(lanes), u32::MAX, 0);
        for (offset, mask) in offsets.iter().zip(&mask) {
            (least, most) = (least.min(offset | !mask), most.max(offset & mask));
        }
        Self {
            offsets: row_of(|lane| offsets[lane].wrapping_sub(least) & mask[lane]),
            start: base.wrapping_add(least.into()) & ADDRESS_BITS,
            reach: most - least,
            lanes,
            size,
            at,
        }
    }

    /// The same access by only some of the lanes.
    pub(super) fn narrowed(&self, lanes: u32) -> Self {
        Self::new(self.start, &self.offsets, lanes, self.size, self.at)
    }

    #[inline(always)]
    pub(super) fn address(&self, lane: usize) -> u64 {
        self.start + u64::from(self.offsets[lane % ROW])
    }

    #[inline(always)]
    pub(super) fn hull(&self) -> Hull {
        Hull {
            start: self.start,
            end: self.start + u64::from(self.reach) + u64::from(self.size),
        }
    }

    #[inline(always)]
    pub(super) fn bytes(&self) -> u64 {
        u64::from(self.lanes.count_ones()) * u64::from(self.size)
    }

    /// The lane, the address and the place in the lane's data of each byte.
    pub(super) fn each_byte(&self) -> impl Iterator<Item = (usize, u64, usize)> {
        lanes_of(self.lanes).flat_map(move |lane| {
            (0..self.size).map(move |byte| {
                (
                    lane,
                    self.address(lane) + u64::from(byte),
                    usize::from(self.at + byte),
                )
            })
        })
    }

    /// The bytes of the sectors that it touches, where a lane shares one only with the lane before it, and
    /// only if that ends at its start. `end` carries this from part to part.
    #[inline(always)]
    pub(super) fn sector_bytes(&self, end: &mut u64) -> u64 {
        let (size, start) = (u32::from(self.size), self.start as u32);
        let count = |offset: u32, follows: bool| {
            let first = start.wrapping_add(offset) % SECTOR;
            (first + size).div_ceil(SECTOR) - u32::from(follows & (first != 0))
        };
        let (first, last) = (
            self.lanes.trailing_zeros() as usize,
            self.lanes.ilog2() as usize,
        );
        let follows =
            std::mem::replace(end, self.address(last) + u64::from(size)) == self.address(first);
        let mut before = row_of(|lane| self.offsets[(lane + ROW - 1) % ROW]);
        if self.lanes.count_ones() as usize != last + 1 - first {
            for (previous, lane) in lanes_of(self.lanes).zip(lanes_of(self.lanes).skip(1)) {
                before[lane] = self.offsets[previous];
            }
        }
        let (later, mut sectors) = (
            expand(self.lanes & (self.lanes - 1)),
            count(self.offsets[first % ROW], follows),
        );
        for ((offset, before), later) in self.offsets.iter().zip(before).zip(later) {
            sectors =
                sectors.wrapping_add(count(*offset, *offset == before.wrapping_add(size)) & later);
        }
        (sectors * SECTOR).into()
    }
}

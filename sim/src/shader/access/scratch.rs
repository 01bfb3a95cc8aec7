//! The contents of a work-group's scratch memory.
//!
//! Hardware never lends one slot to two waves at once. Here every group is given the same addresses, so
//! each keeps their contents to itself.

use crate::shader::bank::POISON;
use crate::shader::memory::{Data, Part};
use crate::shader::simd::lanes_of;

const PAGE: u64 = 4096;

#[derive(Default)]
pub(super) struct Scratch {
    /// Sorted by their numbers.
    pages: Vec<(u64, Box<[u32; PAGE as usize / 4]>)>,
}

impl Scratch {
    pub(super) fn reset(&mut self) {
        self.pages
            .iter_mut()
            .for_each(|(_, page)| page.fill(POISON));
    }

    /// Hands `copy` each byte of `part` here, and the same byte in `data`.
    pub(super) fn exchange(
        &mut self,
        part: &Part,
        data: &mut Data,
        copy: impl Fn(&mut u8, &mut u8),
    ) {
        let mut index = usize::MAX;
        for lane in lanes_of(part.lanes) {
            let bytes = &mut data[lane][part.at.into()..][..part.size.into()];
            for (address, byte) in (part.addresses[lane]..).zip(bytes) {
                let number = address / PAGE;
                if self.pages.get(index).is_none_or(|page| page.0 != number) {
                    let found = self.pages.binary_search_by_key(&number, |page| page.0);
                    index = found.unwrap_or_else(|index| {
                        self.pages.insert(index, (number, Box::new([POISON; _])));
                        index
                    });
                }
                let page = bytemuck::cast_slice_mut(&mut self.pages[index].1[..]);
                copy(&mut page[(address % PAGE) as usize], byte);
            }
        }
    }
}

//! The contents of a work-group's scratch memory.
//!
//! Hardware never lends one slot to two waves at once. Here every group is given the same addresses, so
//! each keeps their contents to itself.

use crate::shader::bank::POISON;
use crate::shader::part::{Data, Part};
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

    /// Copies the lanes of `part` from `data`, or else to it. None of them leaves its dword.
    pub(super) fn exchange(&mut self, part: &Part, data: &mut Data, stores: bool) {
        let (mut index, mask) = (usize::MAX, u32::MAX >> (32 - 8 * u32::from(part.size)));
        for lane in lanes_of(part.lanes) {
            let address = part.address(lane);
            let number = address / PAGE;
            if self.pages.get(index).is_none_or(|page| page.0 != number) {
                let found = self.pages.binary_search_by_key(&number, |page| page.0);
                index = found.unwrap_or_else(|index| {
                    self.pages.insert(index, (number, Box::new([POISON; _])));
                    index
                });
            }
            let own = (
                &mut self.pages[index].1[(address % PAGE / 4) as usize],
                address % 4 * 8,
            );
            let theirs = (
                &mut data[usize::from(part.at / 4)][lane],
                u64::from(part.at) % 4 * 8,
            );
            let ((from, from_bit), (to, to_bit)) =
                if stores { (theirs, own) } else { (own, theirs) };
            *to = *to & !(mask << to_bit) | (*from >> from_bit & mask) << to_bit;
        }
    }
}

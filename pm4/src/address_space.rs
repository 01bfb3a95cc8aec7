//! Hands out GPU addresses, which the kernel leaves to user space.

use std::collections::BTreeMap;
use std::ops::Range;

/// Unmapped addresses after every buffer, so that a kernel that runs off its end faults and does not
/// damage a neighbour.
const GUARD_BYTES: u64 = 2 << 20;

/// Nothing is placed below this, so a pointer that lost its high half faults too.
const FLOOR: u64 = 1 << 32;

#[derive(Debug)]
pub(crate) struct AddressSpace {
    /// The end of each free range, by its start. No two touch.
    free: BTreeMap<u64, u64>,
    page: u64,
    fragment: u64,
}

impl AddressSpace {
    /// `fragment` is the span that one TLB entry can cover.
    pub fn new(usable: Range<u64>, page: u64, fragment: u64) -> Self {
        let page = page.max(4096);
        Self {
            free: BTreeMap::from([(usable.start.max(FLOOR), usable.end)]),
            page,
            fragment: fragment.max(page),
        }
    }

    pub fn page_size(&self) -> u64 {
        self.page
    }

    /// How a buffer of this size is best aligned, in addresses and in memory: so that few TLB
    /// entries cover it (Mesa 25.0.7, `amdgpu_get_optimal_alignment`).
    pub fn alignment_for(&self, size: u64) -> u64 {
        1 << size.clamp(self.page, self.fragment).ilog2()
    }

    /// The lowest free range of whole pages that holds `size` bytes.
    pub fn reserve(&mut self, size: u64) -> Option<Range<u64>> {
        let alignment = self.alignment_for(size);
        let size = size.checked_next_multiple_of(self.page)?;
        let (hole, start) = self.free.iter().find_map(|(&from, &to)| {
            let start = from.checked_next_multiple_of(alignment)?;
            (start.checked_add(size)?.checked_add(GUARD_BYTES)? <= to).then_some((from..to, start))
        })?;
        self.free.remove(&hole.start);
        let remains = [(hole.start, start), (start + size + GUARD_BYTES, hole.end)];
        self.free
            .extend(remains.into_iter().filter(|(from, to)| from < to));
        Some(start..start + size)
    }

    pub fn release(&mut self, range: Range<u64>) {
        let guard_end = range.end + GUARD_BYTES;
        let end = self.free.remove(&guard_end).unwrap_or(guard_end);
        let start = match self.free.range(..range.start).next_back() {
            Some((&from, &to)) if to == range.start => from,
            _ => range.start,
        };
        self.free.insert(start, end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn space() -> AddressSpace {
        AddressSpace::new(2 << 20..1 << 47, 4096, 2 << 20)
    }

    #[test]
    fn ranges_are_aligned_kept_apart_and_all_come_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut addresses = space();
        let mut live: Vec<Range<u64>> = Vec::new();
        for _ in 0..2000 {
            if random.bool() && !live.is_empty() {
                addresses.release(live.swap_remove(random.usize(..live.len())));
                continue;
            }
            let bits = random.u32(1..26);
            let size = random.u64(1..1 << bits);
            let new = addresses.reserve(size).unwrap();
            assert!(new.end - new.start >= size && new.start >= FLOOR);
            assert_eq!(new.start % addresses.alignment_for(size), 0);
            assert!(live.iter().all(
                |old| old.end + GUARD_BYTES <= new.start || new.end + GUARD_BYTES <= old.start
            ));
            live.push(new);
        }
        live.into_iter().for_each(|range| addresses.release(range));
        assert_eq!(addresses.free, space().free);
    }

    #[test]
    fn impossible_sizes_are_refused_without_overflow() {
        for size in [1 << 47, u64::MAX - 8191, u64::MAX] {
            assert_eq!(space().reserve(size), None);
        }
    }
}

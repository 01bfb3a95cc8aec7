//! Where barriers are needed, by the bytes that each dispatch binds.

use std::collections::BTreeMap;
use std::ops::Range;

/// Some bytes of an array, and whether they are written.
pub type Access = (usize, Range<usize>, bool);

/// Where barriers stand among some dispatches.
pub struct Barriers {
    /// For each dispatch, whether one stands before it.
    pub before: Vec<bool>,
    /// How many dispatches depend on an earlier one with no place for a barrier between them.
    pub unordered: usize,
}

/// Ranges that do not overlap: the end of each, by its array and its start.
#[derive(Default)]
struct Ranges(BTreeMap<(usize, usize), usize>);

impl Ranges {
    fn last_overlap(&self, array: usize, bytes: &Range<usize>) -> Option<Range<usize>> {
        let (&(_, start), &end) = self.0.range((array, 0)..(array, bytes.end)).next_back()?;
        (end > bytes.start).then_some(start..end)
    }

    fn insert(&mut self, array: usize, mut bytes: Range<usize>) {
        while let Some(old) = self.last_overlap(array, &bytes) {
            self.0.remove(&(array, old.start));
            bytes = bytes.start.min(old.start)..bytes.end.max(old.end);
        }
        self.0.insert((array, bytes.start), bytes.end);
    }
}

/// What some dispatches have read and written.
#[derive(Default)]
struct Touched {
    read: Ranges,
    written: Ranges,
}

impl Touched {
    fn conflicts_with(&self, (array, bytes, writes): &Access) -> bool {
        let overlaps =
            |ranges: &Ranges| !bytes.is_empty() && ranges.last_overlap(*array, bytes).is_some();
        overlaps(&self.written) || (*writes && overlaps(&self.read))
    }

    fn add(&mut self, accesses: &[Access]) {
        for (array, bytes, writes) in accesses.iter().filter(|it| !it.1.is_empty()) {
            let ranges = if *writes {
                &mut self.written
            } else {
                &mut self.read
            };
            ranges.insert(*array, bytes.clone());
        }
    }
}

/// Takes each dispatch's accesses, and whether a barrier may stand before it. Every barrier stands as
/// late as it can, which makes them the fewest that order all that can be ordered.
pub fn place(dispatches: &[(Vec<Access>, bool)]) -> Barriers {
    let (mut before, mut unordered) = (Vec::with_capacity(dispatches.len()), 0);
    let mut since_barrier = Touched::default();
    for stretch in dispatches.chunk_by(|_, (_, takes_barrier)| !takes_barrier) {
        let mut accesses = stretch.iter().flat_map(|it| &it.0);
        let is_needed = accesses.any(|it| since_barrier.conflicts_with(it));
        if is_needed {
            since_barrier = Touched::default();
        }
        for (index, (accesses, _)) in stretch.iter().enumerate() {
            unordered += usize::from(accesses.iter().any(|it| since_barrier.conflicts_with(it)));
            since_barrier.add(accesses);
            before.push(is_needed && index == 0);
        }
    }
    Barriers { before, unordered }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn barriers_are_the_fewest_that_order_every_pair_that_can_be_ordered() {
        let mut random = fastrand::Rng::with_seed(15);
        for _ in 0..500 {
            let dispatches = Vec::from_iter((0..8).map(|_| {
                let accesses = [false, false, true].map(|writes| {
                    let start = random.usize(..24);
                    (random.usize(..2), start..start + random.usize(..6), writes)
                });
                (accesses.to_vec(), random.u8(..4) > 0)
            }));
            let depends = |a: usize, b: usize| {
                let clash = |x: &Access, y: &Access| {
                    x.0 == y.0 && (x.2 || y.2) && x.1.clone().any(|it| y.1.contains(&it))
                };
                (dispatches[a].0.iter()).any(|x| dispatches[b].0.iter().any(|y| clash(x, y)))
            };
            let pairs = (0..8).flat_map(|b| (0..b).map(move |a| (a, b)));
            let pairs = Vec::from_iter(pairs.filter(|&(a, b)| depends(a, b)));
            let mask = |flags: &mut dyn Iterator<Item = bool>| {
                flags
                    .zip(0..)
                    .fold(0u32, |all, (it, at)| all | u32::from(it) << at)
            };
            let parts = |barriers: u32, (a, b): (usize, usize)| {
                (a + 1..=b).any(|at| barriers >> at & 1 == 1)
            };
            let allowed = mask(&mut dispatches.iter().map(|it| it.1));
            let is_enough = |&barriers: &u32| {
                barriers & !allowed == 0
                    && pairs
                        .iter()
                        .all(|&it| parts(barriers, it) == parts(allowed, it))
            };

            let placed = place(&dispatches);
            let barriers = mask(&mut placed.before.iter().copied());
            assert!(is_enough(&barriers), "{dispatches:?}");
            assert_eq!(
                (0..256).filter(is_enough).map(u32::count_ones).min(),
                Some(barriers.count_ones())
            );
            let is_unordered =
                |&b: &usize| pairs.iter().any(|&it| it.1 == b && !parts(allowed, it));
            assert_eq!(placed.unordered, (0..8).filter(is_unordered).count());
        }
    }
}

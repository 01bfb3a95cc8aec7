//! The work-groups of a dispatch that run: all of them, or a sample.

pub(super) struct Grid {
    start: [u32; 3],
    /// The groups that there are along each axis, and how many of those run.
    sizes: [u32; 3],
    counts: [u32; 3],
    /// How many run in all.
    len: u64,
}

fn product(counts: [u32; 3]) -> u64 {
    (counts.iter()).fold(1, |all: u64, &count| all.saturating_mul(count.into()))
}

impl Grid {
    pub(super) fn new(start: [u32; 3], end: [u32; 3]) -> Self {
        let sizes = std::array::from_fn(|axis| end[axis].saturating_sub(start[axis]));
        Self {
            start,
            sizes,
            counts: sizes,
            len: product(sizes),
        }
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn left_out(&self) -> u64 {
        product(self.sizes) - self.len
    }

    /// Keeps the first `most` groups, for a kernel whose groups may wait for those before them.
    pub(super) fn keep_first(&mut self, most: u64) {
        self.len = self.len.min(most);
    }

    /// Keeps at most `most` groups: neighbours at the start, the middle and the end of each axis.
    pub(super) fn keep_sample(&mut self, most: u64) {
        while product(self.counts) > most {
            let longest = self.counts.iter_mut().max().expect("there are three axes");
            *longest -= longest.div_ceil(16);
        }
        self.len = product(self.counts);
    }

    /// The ID of the group that runs in the place `index`.
    pub(super) fn id(&self, mut index: u64) -> [u32; 3] {
        std::array::from_fn(|axis| {
            let (count, size) = (self.counts[axis], self.sizes[axis]);
            let place = (index % u64::from(count)) as u32;
            index /= u64::from(count);
            let (middle, last) = match count {
                ..6 => (0, count.saturating_sub(2).min(2)),
                _ => (count / 3, count / 3),
            };
            let gap = match count - place {
                rest if rest <= last => size - count,
                rest if rest <= last + middle => (size - count) / 2,
                _ => 0,
            };
            self.start[axis] + place + gap
        })
    }
}

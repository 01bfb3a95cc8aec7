//! What is remembered about each cache line of a buffer.
//!
//! Sets of bytes are 64-bit masks. The first touch of a line by a piece of work settles its past; every
//! later touch is a few mask operations.

use super::order::{Caches, Coherence, Finished, Work};
use super::{Backing, PAGE};
use crate::shader::{LINE, difference};

const LINES_PER_PAGE: usize = (PAGE / LINE) as usize;

/// Bytes touched by work that may still be running. If there is more than one such work, the latest.
#[derive(Clone, Copy, Default)]
pub(super) struct Unfinished {
    pub bytes: u64,
    pub work: Work,
}

#[derive(Clone)]
pub(super) struct Line {
    /// The latest work to touch the line, and the bytes that it read and wrote.
    pub work: Work,
    pub read: u64,
    pub written: u64,
    /// The caches that hold the line.
    pub held: Caches,
    /// For each cache, the bytes of which it may have an old value.
    pub stale: [u64; Caches::COUNT],
    /// Those bytes that are stale in any cache, so that the common case tests one mask.
    pub any_stale: u64,
    pub earlier_writes: Unfinished,
    pub earlier_reads: Unfinished,
    /// The contents as the GPU last saw them. Any difference is the CPU's doing.
    pub seen: [u8; LINE as usize],
}

impl Default for Line {
    fn default() -> Self {
        Self {
            work: Work::default(),
            read: 0,
            written: 0,
            held: Caches::empty(),
            stale: [0; Caches::COUNT],
            any_stale: 0,
            earlier_writes: Unfinished::default(),
            earlier_reads: Unfinished::default(),
            seen: [0; LINE as usize],
        }
    }
}

impl Line {
    /// Brings the line, which starts at `offset` of `bytes`, up to the start of `work`. Says whether
    /// the CPU has changed it.
    #[cold]
    pub fn settle(
        &mut self,
        work: Work,
        finished: &Finished,
        caches: &Coherence,
        bytes: &Backing,
        offset: u64,
    ) -> bool {
        for (index, flush) in caches.flushes.iter().enumerate() {
            if flush.after >= self.work.serial {
                self.stale[index] = 0;
                self.held.remove(Caches::from_bits_retain(1 << index));
            }
        }
        self.any_stale = self.stale.iter().fold(0, |all, bytes| all | bytes);

        let mut now = [0; LINE as usize];
        bytes.read(offset, &mut now);
        let is_changed = now != self.seen;
        if is_changed {
            self.outdate(self.held, difference(&now, &self.seen));
            self.seen = now;
        }

        let (written, read) = (
            std::mem::take(&mut self.written),
            std::mem::take(&mut self.read),
        );
        let mut writes = Unfinished::default();
        for write in [
            self.earlier_writes,
            Unfinished {
                bytes: written,
                work: self.work,
            },
        ] {
            if write.bytes == 0 {
            } else if finished.covers(write.work) {
                self.retire(write, caches);
            } else {
                writes = Unfinished {
                    bytes: writes.bytes | write.bytes,
                    ..write
                };
            }
        }
        self.earlier_writes = writes;
        self.earlier_reads = [
            self.earlier_reads,
            Unfinished {
                bytes: read,
                work: self.work,
            },
        ]
        .into_iter()
        .filter(|read| read.bytes != 0 && !finished.covers(read.work))
        .fold(Unfinished::default(), |all, read| Unfinished {
            bytes: all.bytes | read.bytes,
            ..read
        });
        self.work = work;
        is_changed
    }

    /// Marks a finished write as stale in each cache that was not flushed after it. Whether the cache
    /// holds the line does not matter, for a program cannot know that.
    fn retire(&mut self, write: Unfinished, caches: &Coherence) {
        let mut behind = Caches::ABOVE_L2;
        behind.set(Caches::MEMORY, write.work.writes_to_l2);
        for index in behind
            .indices()
            .filter(|&index| !caches.flushes[index].of.covers(write.work))
        {
            self.outdate(Caches::from_bits_retain(1 << index), write.bytes);
        }
    }

    /// Records that `bytes` have changed behind `caches`.
    pub fn outdate(&mut self, caches: Caches, bytes: u64) {
        for index in caches.indices() {
            self.stale[index] |= bytes;
            self.any_stale |= bytes;
        }
    }
}

/// The lines of one buffer, made page by page as the GPU touches them.
#[derive(Default)]
pub(super) struct History(Vec<Option<Box<[Line; LINES_PER_PAGE]>>>);

impl History {
    #[inline]
    pub fn line(&mut self, offset: u64) -> &mut Line {
        let page = (offset / PAGE) as usize;
        if page >= self.0.len() {
            self.0.resize(page + 1, None);
        }
        &mut self.0[page].get_or_insert_with(fresh_page)[(offset % PAGE / LINE) as usize]
    }
}

#[cold]
fn fresh_page() -> Box<[Line; LINES_PER_PAGE]> {
    Box::new(std::array::from_fn(|_| Line::default()))
}

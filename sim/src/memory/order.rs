//! Which work is known to have finished, and which caches have been flushed since.

/// What runs beside the command processor, and must be waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Engine {
    #[default]
    Shaders,
    Dma,
}

/// One engine of one hardware queue. Waiting for some work on a lane waits for all before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lane {
    pub queue: u32,
    pub engine: Engine,
}

/// A dispatch or a packet that touches memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Work {
    /// Its place among all work of the file, from 1.
    pub serial: u64,
    pub lane: Lane,
    /// A dispatch's place among those of the process, for messages.
    pub ordinal: u32,
    /// Whether its writes stay in L2 until that is written back.
    pub writes_to_l2: bool,
}

/// A set of work that has finished: a vector clock.
#[derive(Clone, Debug, Default)]
pub(crate) struct Finished {
    /// All work up to this serial, on every lane.
    everywhere: u64,
    /// Later work, by lane.
    lanes: Vec<(Lane, u64)>,
}

impl Finished {
    pub(super) fn covers(&self, work: Work) -> bool {
        let on_lane = |&(lane, serial): &(Lane, u64)| lane == work.lane && work.serial <= serial;
        work.serial <= self.everywhere || self.lanes.iter().any(on_lane)
    }

    /// Adds all work up to `serial`.
    pub fn add_all(&mut self, serial: u64) {
        self.everywhere = self.everywhere.max(serial);
        self.lanes.retain(|&(_, latest)| latest > serial);
    }

    /// Adds the work of `lane` up to `serial`.
    pub fn add(&mut self, lane: Lane, serial: u64) {
        match self.lanes.iter_mut().find(|(known, _)| *known == lane) {
            Some((_, latest)) => *latest = serial.max(*latest),
            None if serial > self.everywhere => self.lanes.push((lane, serial)),
            None => {}
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.add_all(other.everywhere);
        for &(lane, serial) in &other.lanes {
            self.add(lane, serial);
        }
    }
}

bitflags::bitflags! {
    /// The places where an old value can linger.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Caches: u8 {
        const INSTRUCTION = 1 << 0;
        const SCALAR = 1 << 1;
        /// L0 from GFX10 on, L1 before.
        const VECTOR = 1 << 2;
        const GL1 = 1 << 3;
        const L2 = 1 << 4;
        /// Memory itself, as seen past L2. It is refreshed by writing L2 back.
        const MEMORY = 1 << 5;
    }
}

impl Caches {
    pub(super) const COUNT: usize = 6;
    /// The caches between the shader cores and L2.
    pub const ABOVE_L2: Self = Self::INSTRUCTION
        .union(Self::SCALAR)
        .union(Self::VECTOR)
        .union(Self::GL1);

    /// The bit number of each member.
    #[inline]
    pub(super) fn indices(self) -> impl Iterator<Item = usize> {
        (0..Self::COUNT).filter(move |index| self.bits() >> index & 1 != 0)
    }
}

/// The latest flush of one cache.
#[derive(Clone, Debug, Default)]
pub(super) struct Flush {
    /// The last work that began before it.
    pub after: u64,
    /// The work whose writes it made visible.
    pub of: Finished,
}

/// The state of the caches, which outlives each job.
#[derive(Debug, Default)]
pub(crate) struct Coherence {
    serial: u64,
    pub(super) flushes: [Flush; Caches::COUNT],
    /// The last work that began before the latest flush of the CPU's path to video memory.
    pub(super) hdp_flushed_after: Option<u64>,
}

impl Coherence {
    /// The serial of the latest work.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    pub(super) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn flush_hdp(&mut self) {
        self.hdp_flushed_after = Some(self.serial);
    }

    /// Flushes `caches` at a time when `finished` is known to have finished.
    pub fn flush(&mut self, caches: Caches, finished: &Finished) {
        for index in caches.indices() {
            self.flushes[index].after = self.serial;
            self.flushes[index].of.merge(finished);
        }
    }
}

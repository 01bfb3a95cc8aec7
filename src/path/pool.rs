//! Buffers that are kept for their next user instead of being freed.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::{Memory, Path, PathError, lock};
use crate::trace::{self, Counter};

/// Beyond either limit, the buffers that came back longest ago are freed.
const MAX_IDLE_BYTES: usize = 256 << 20;
const MAX_IDLE_BUFFERS: usize = 256;
/// A buffer may be larger than asked for by a quarter, and by this much.
const SPARE_BYTES: usize = 4096;

/// What a pool has done, and what it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counters {
    /// Requests that the driver had to allocate for.
    pub allocations: u64,
    /// Requests that an idle buffer served.
    pub reuses: u64,
    /// The size of the buffers that are lent out.
    pub live_bytes: usize,
    /// The most that `live_bytes` has been.
    pub peak_bytes: usize,
    /// The size of the buffers that wait for a request.
    pub idle_bytes: usize,
}

/// The buffers of one path.
pub struct Pool<P: Path>(Arc<Mutex<FreeList<P>>>);

struct FreeList<P: Path> {
    idle: VecDeque<Block<P>>,
    max_idle_bytes: usize,
    counters: Counters,
}

struct Block<P: Path> {
    buffer: Arc<P::Buffer>,
    memory: Memory,
    capacity: usize,
}

/// A buffer that goes back to its pool when dropped. It is lent again once no launch binds it.
pub struct Lease<P: Path> {
    block: Option<Block<P>>,
    free_list: Arc<Mutex<FreeList<P>>>,
}

impl<P: Path> Default for Pool<P> {
    fn default() -> Self {
        Self::keeping(MAX_IDLE_BYTES)
    }
}

impl<P: Path> Pool<P> {
    /// A pool that holds on to no more than this many idle bytes.
    pub fn keeping(max_idle_bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(FreeList {
            idle: VecDeque::new(),
            max_idle_bytes,
            counters: Counters::default(),
        })))
    }

    /// Lends a buffer of exactly this length, with unspecified contents.
    pub fn lease(&self, path: &mut P, bytes: usize, memory: Memory) -> Result<Lease<P>, PathError> {
        let mut free_list = lock(&self.0);
        let block = match free_list.take(bytes, memory) {
            Some(block) => block,
            None => free_list.allocate(path, bytes, memory)?,
        };
        trace::add_live_bytes(block.capacity.cast_signed());
        let counters = &mut free_list.counters;
        counters.live_bytes += block.capacity;
        counters.peak_bytes = counters.peak_bytes.max(counters.live_bytes);
        Ok(Lease {
            block: Some(block),
            free_list: self.0.clone(),
        })
    }

    /// The counts at this moment.
    pub fn counters(&self) -> Counters {
        lock(&self.0).counters
    }
}

impl<P: Path> FreeList<P> {
    /// The smallest idle buffer that fits.
    fn take(&mut self, bytes: usize, memory: Memory) -> Option<Block<P>> {
        let fitting = bytes..=bytes.saturating_add(bytes / 4 + SPARE_BYTES);
        let (index, _) = (self.idle.iter().enumerate())
            .filter(|(_, block)| block.memory == memory && fitting.contains(&block.capacity))
            .filter(|(_, block)| Arc::strong_count(&block.buffer) == 1)
            .min_by_key(|(_, block)| block.capacity)?;
        P::set_length(Arc::get_mut(&mut self.idle[index].buffer)?, bytes);
        let block = self.idle.remove(index)?;
        self.counters.idle_bytes -= block.capacity;
        self.counters.reuses += 1;
        trace::count(Counter::PoolHit);
        Some(block)
    }

    fn allocate(
        &mut self,
        path: &mut P,
        bytes: usize,
        memory: Memory,
    ) -> Result<Block<P>, PathError> {
        let buffer = match path.allocate_in(bytes, memory) {
            // Idle buffers must never be the reason that work is refused.
            Err(PathError::Unavailable(_)) if !self.idle.is_empty() => {
                self.shrink_to(0, 0);
                path.allocate_in(bytes, memory)
            }
            result => result,
        }?;
        self.counters.allocations += 1;
        trace::count(Counter::PoolMiss);
        Ok(Block {
            buffer: Arc::new(buffer),
            memory,
            capacity: bytes,
        })
    }

    fn put_back(&mut self, block: Block<P>) {
        self.counters.live_bytes -= block.capacity;
        trace::add_live_bytes(-block.capacity.cast_signed());
        // One that could never stay must not push the others out first.
        if block.capacity <= self.max_idle_bytes {
            self.counters.idle_bytes += block.capacity;
            self.idle.push_back(block);
            self.shrink_to(self.max_idle_bytes, MAX_IDLE_BUFFERS);
        }
    }

    fn shrink_to(&mut self, bytes: usize, buffers: usize) {
        while (self.counters.idle_bytes > bytes || self.idle.len() > buffers)
            && let Some(oldest) = self.idle.pop_front()
        {
            self.counters.idle_bytes -= oldest.capacity;
        }
    }
}

impl<P: Path> Lease<P> {
    /// The buffer.
    pub fn buffer(&self) -> &Arc<P::Buffer> {
        &self.block.as_ref().expect("held until dropped").buffer
    }
}

impl<P: Path> Drop for Lease<P> {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            lock(&self.free_list).put_back(block);
        }
    }
}

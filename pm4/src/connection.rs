//! An open render node: its addresses, its queue, and the memory that waits to be freed.

use std::mem;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::address_space::AddressSpace;
use crate::queue::{Queue, lock};
use crate::sys::{Drm, Handle};

/// How long closing waits for work in flight. After that the kernel frees its memory when it ends,
/// as it does for a killed process.
const CLOSING_GRACE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Connection {
    pub drm: Arc<Drm>,
    pub queue: Queue,
    pub addresses: Mutex<AddressSpace>,
    /// Memory that has no owner any more, with the last job that uses it.
    retired: Mutex<Vec<(u64, Block)>>,
}

/// A buffer object that is mapped for the GPU.
#[derive(Debug, Clone)]
pub(crate) struct Block {
    pub handle: Handle,
    pub range: Range<u64>,
}

impl Connection {
    pub fn new(drm: Arc<Drm>, queue: Queue, addresses: AddressSpace) -> Self {
        Self {
            drm,
            queue,
            addresses: Mutex::new(addresses),
            retired: Mutex::default(),
        }
    }

    /// Frees `block` once `last_job` has ended, and meanwhile whatever else has become free.
    pub fn retire(&self, block: Block, last_job: u64) {
        self.reclaim();
        if self.queue.has_ended(last_job) {
            self.free(&block);
        } else {
            lock(&self.retired).push((last_job, block));
        }
    }

    /// Frees the retired memory whose jobs have ended.
    pub fn reclaim(&self) {
        for (_, block) in lock(&self.retired).extract_if(.., |(job, _)| self.queue.has_ended(*job))
        {
            self.free(&block);
        }
    }

    /// The last job that keeps retired memory from being freed.
    pub fn last_job_holding_memory(&self) -> Option<u64> {
        lock(&self.retired).iter().map(|(job, _)| *job).max()
    }

    fn free(&self, Block { handle, range }: &Block) {
        let unmapped = self
            .drm
            .unmap_for_gpu(*handle, range.start, range.end - range.start);
        let closed = self.drm.close(*handle);
        // Either call ends the mapping. If both fail, the addresses are still taken.
        if unmapped.is_ok() || closed.is_ok() {
            lock(&self.addresses).release(range.clone());
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.queue.drain(CLOSING_GRACE) {
            for (_, block) in mem::take(&mut *lock(&self.retired)) {
                self.free(&block);
            }
        }
    }
}

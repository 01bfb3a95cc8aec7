//! An open render node: its addresses, its queue, and the memory that waits to be freed.

use std::mem;
use std::sync::Mutex;
use std::time::Duration;

use crate::lock;
use crate::queue::Queue;
use crate::vm::{Block, Vm};

/// How long closing waits for work in flight. After that the kernel frees its memory when it ends,
/// as it does for a killed process.
const CLOSING_GRACE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Connection {
    pub vm: Vm,
    pub queue: Queue,
    /// Memory that has no owner any more, with the last job that uses it.
    retired: Mutex<Vec<(u64, Block)>>,
}

impl Connection {
    pub fn new(vm: Vm, queue: Queue) -> Self {
        Self {
            vm,
            queue,
            retired: Mutex::default(),
        }
    }

    /// Frees `block` once `last_job` has ended, and meanwhile whatever else has become free.
    pub fn retire(&self, block: Block, last_job: u64) {
        self.reclaim();
        if self.queue.has_ended(last_job) {
            self.vm.free(&block);
        } else {
            lock(&self.retired).push((last_job, block));
        }
    }

    /// Frees the retired memory whose jobs have ended.
    pub fn reclaim(&self) {
        for (_, block) in lock(&self.retired).extract_if(.., |(job, _)| self.queue.has_ended(*job))
        {
            self.vm.free(&block);
        }
    }

    /// The last job that keeps retired memory from being freed.
    pub fn last_job_holding_memory(&self) -> Option<u64> {
        lock(&self.retired).iter().map(|(job, _)| *job).max()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.queue.drain(CLOSING_GRACE) {
            for (_, block) in mem::take(&mut *lock(&self.retired)) {
                self.vm.free(&block);
            }
        }
    }
}

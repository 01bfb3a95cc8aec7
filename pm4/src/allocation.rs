//! GPU memory with an owner: mapped on creation, and freed once dropped and no longer in flight.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::lock;
use crate::sys::{Handle, Mapping};
use crate::vm::{Block, Placement, Usage};

#[derive(Debug)]
pub(crate) struct Allocation {
    connection: Arc<Connection>,
    block: Block,
    placement: Placement,
    mapping: Option<Mutex<Mapping>>,
    last_job: AtomicU64,
}

impl Allocation {
    pub fn new(
        connection: &Arc<Connection>,
        size: u64,
        placement: Placement,
        usage: Usage,
    ) -> Result<Self> {
        connection.reclaim();
        match (
            Self::create(connection, size, placement, usage),
            connection.last_job_holding_memory(),
        ) {
            (Err(Error::OutOfMemory(_)), Some(job)) => {
                connection.queue.wait(job)?;
                connection.reclaim();
                Self::create(connection, size, placement, usage)
            }
            (result, _) => result,
        }
    }

    fn create(
        connection: &Arc<Connection>,
        size: u64,
        placement: Placement,
        usage: Usage,
    ) -> Result<Self> {
        let placement = connection.vm.place(placement);
        let (block, mapping) = connection.vm.allocate(size, placement, usage)?;
        Ok(Self {
            connection: Arc::clone(connection),
            block,
            placement,
            mapping: mapping.map(Mutex::new),
            last_job: AtomicU64::default(),
        })
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.block.range.start
    }

    /// The size asked for, rounded up to whole pages.
    #[inline]
    pub fn size(&self) -> u64 {
        self.block.range.end - self.block.range.start
    }

    pub fn handle(&self) -> Handle {
        self.block.handle
    }

    pub fn placement(&self) -> Placement {
        self.placement
    }

    pub fn belongs_to(&self, connection: &Arc<Connection>) -> bool {
        Arc::ptr_eq(&self.connection, connection)
    }

    /// The last job that uses it, or 0.
    pub fn last_job(&self) -> u64 {
        self.last_job.load(Ordering::Acquire)
    }

    pub fn mark_used_by(&self, job: u64) {
        self.last_job.store(job, Ordering::Release);
    }

    /// The caller has waited for [`Self::last_job`].
    pub fn cpu(&self) -> MutexGuard<'_, Mapping> {
        lock(
            self.mapping
                .as_ref()
                .expect("memory that the CPU can reach"),
        )
    }

    /// Like [`Self::cpu`], without the cost of a lock.
    #[inline]
    pub fn cpu_mut(&mut self) -> &mut Mapping {
        let mapping = self
            .mapping
            .as_mut()
            .expect("memory that the CPU can reach");
        mapping.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.mapping = None;
        self.connection.retire(self.block.clone(), self.last_job());
    }
}

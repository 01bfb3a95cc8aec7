//! GPU memory with an owner: mapped on creation, and freed once dropped and no longer in flight.
//!
//! All of it is created always-valid, so a submission lists no buffers and costs the same however
//! many there are.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::connection::{Block, Connection};
use crate::error::{Error, Result};
use crate::queue::lock;
use crate::sys::uapi::{CreateFlags, Domain, PageFlags};
use crate::sys::{Handle, Mapping};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    /// Cached system memory, which the GPU snoops. The only kind that the CPU reads quickly.
    Host,
    /// Video memory within the BAR. It is write-combined: the CPU must only write it.
    VisibleVram,
    /// Video memory that the CPU cannot reach.
    Vram,
}

/// What the GPU may do with the memory.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Usage {
    Data,
    Constants,
    Code {
        writable: bool,
    },
    /// Fetched past L2, as radeonsi does, since they are rewritten between jobs and read once.
    Commands,
}

impl Usage {
    fn page_flags(self) -> PageFlags {
        PageFlags::PAGE_READABLE
            | match self {
                Self::Data => PageFlags::PAGE_WRITEABLE,
                Self::Constants => PageFlags::empty(),
                Self::Code { writable: false } => PageFlags::PAGE_EXECUTABLE,
                Self::Code { writable: true } => {
                    PageFlags::PAGE_EXECUTABLE | PageFlags::PAGE_WRITEABLE
                }
                Self::Commands => PageFlags::PAGE_EXECUTABLE | PageFlags::MTYPE_UC,
            }
    }
}

#[derive(Debug)]
pub(crate) struct Allocation {
    connection: Arc<Connection>,
    block: Block,
    placement: Placement,
    mapping: Option<Mutex<Mapping>>,
    last_job: AtomicU64,
}

impl Allocation {
    /// The memory starts as zeros.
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
        let drm = &connection.drm;
        let failed = |errno| Error::from_errno(format!("allocating {size} bytes"), errno);
        // The kernel prefers VRAM. A buffer that allowed nothing else, and found it full, would be
        // moved again at every submission (Linux 6.12, `amdgpu_vm_bo_update`).
        let vram = Domain::VRAM | Domain::GTT;
        let (domain, flags) = match placement {
            Placement::Host => (Domain::GTT, CreateFlags::empty()),
            Placement::VisibleVram => (
                vram,
                CreateFlags::VRAM_CLEARED | CreateFlags::CPU_ACCESS_REQUIRED,
            ),
            Placement::Vram => (vram, CreateFlags::VRAM_CLEARED | CreateFlags::NO_CPU_ACCESS),
        };

        let mut addresses = lock(&connection.addresses);
        let range = addresses
            .reserve(size)
            .ok_or_else(|| Error::OutOfMemory(format!("no addresses for {size} bytes")))?;
        let length = range.end - range.start;
        // The kernel rounds the size up to `length`. A simulator holds shaders to the size itself.
        let mapped = drm
            .create(
                size,
                addresses.alignment_for(size),
                domain,
                flags | CreateFlags::VM_ALWAYS_VALID,
            )
            .and_then(|handle| {
                let mapped = drm.map_for_gpu(handle, range.start, length, usage.page_flags());
                mapped
                    .map(|()| handle)
                    .or_else(|errno| drm.close(handle).and(Err(errno)))
            });
        let handle = mapped
            .inspect_err(|_| addresses.release(range.clone()))
            .map_err(failed)?;
        drop(addresses);

        let mut allocation = Self {
            connection: Arc::clone(connection),
            block: Block { handle, range },
            placement,
            mapping: None,
            last_job: AtomicU64::default(),
        };
        if placement != Placement::Vram {
            allocation.mapping = Some(Mutex::new(drm.map_for_cpu(handle, length).map_err(failed)?));
        }
        Ok(allocation)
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

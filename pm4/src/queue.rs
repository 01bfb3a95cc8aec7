//! Submits jobs, waits for them, and finds out how they ended.
//!
//! Jobs are numbered from 1 and end in order. The user fence tells cheaply that a job has ended, but
//! not how: a job that the kernel kills still writes it. Only [`Queue::check`] vouches for results.

use std::hint;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use crate::error::{Error, Loss, Result};
use crate::pm4::Ring;
use crate::sys::uapi::{self, ContextState, CreateFlags, Domain};
use crate::sys::{Drm, Entity, Handle, IndirectBuffer, Mapping};

/// The kernel remembers this many jobs of a queue. With as many unfinished, a submission blocks
/// without a deadline (Linux 6.12, `amdgpu_ctx_wait_prev_fence`).
const REMEMBERED_JOBS: u64 = 32;

/// `ENOMEM` from a submission is often passing; RADV retries at this pace for this long.
const RESIDENCY_PAUSE: Duration = Duration::from_millis(1);
const RESIDENCY_LIMIT: Duration = Duration::from_secs(1);

/// How long after its job a late page fault is looked for. The kernel records it in the work item
/// that let the job go on, after a few lines of log. This has not been measured on a GPU.
const LATE_FAULT_PAUSE: Duration = Duration::from_millis(5);

/// Locks a mutex whose contents a panic cannot leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A submission of one [`Device`](crate::Device). They end in the order in which they were made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Job(pub(crate) u64);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Patience {
    pub spin: Duration,
    pub timeout: Duration,
}

#[derive(Debug)]
pub(crate) struct Queue {
    drm: Arc<Drm>,
    entity: Entity,
    fence_handle: Handle,
    fence: Mapping,
    patience: Patience,
    reports_faults: bool,
    /// Held to submit, and to keep submissions out.
    turn: Mutex<()>,
    submitted: AtomicU64,
    /// The last job that the kernel said has ended, which the fence may not show after a reset.
    ended: AtomicU64,
    /// All jobs up to this one ended well.
    checked: AtomicU64,
    /// The last job whose page fault the kernel may record only after it has ended.
    may_fault_late: AtomicU64,
    loss: OnceLock<Loss>,
}

/// While this lives, no other thread submits.
pub(crate) struct Turn<'a> {
    queue: &'a Queue,
    _guard: MutexGuard<'a, ()>,
}

impl Queue {
    /// After a failure, closing the node frees what was made.
    pub fn new(
        drm: Arc<Drm>,
        ring: Ring,
        page_size: u64,
        patience: Patience,
        reports_faults: bool,
    ) -> Result<Self> {
        let failed = |errno| Error::from_errno("creating a queue", errno);
        let entity = Entity {
            context: drm.create_context().map_err(failed)?,
            ip_type: ring.ip_type(),
        };
        let fence_handle = drm
            .create(page_size, page_size, Domain::GTT, CreateFlags::empty())
            .map_err(failed)?;
        let mut fence = drm.map_for_cpu(fence_handle, page_size).map_err(failed)?;
        fence.zero(0, size_of::<u64>());
        Ok(Self {
            drm,
            entity,
            fence_handle,
            fence,
            patience,
            reports_faults,
            turn: Mutex::default(),
            submitted: AtomicU64::default(),
            ended: AtomicU64::default(),
            checked: AtomicU64::default(),
            may_fault_late: AtomicU64::default(),
            loss: OnceLock::new(),
        })
    }

    pub fn turn(&self) -> Turn<'_> {
        Turn {
            queue: self,
            _guard: lock(&self.turn),
        }
    }

    pub fn last_job(&self) -> u64 {
        self.submitted.load(Ordering::Acquire)
    }

    pub fn expect_late_fault(&self, job: u64) {
        self.may_fault_late.fetch_max(job, Ordering::AcqRel);
    }

    /// The last job whose number the GPU itself has written.
    #[inline]
    pub fn fence(&self) -> u64 {
        self.fence.poll()
    }

    #[inline]
    pub fn has_ended(&self, job: u64) -> bool {
        self.fence() >= job || self.ended.load(Ordering::Acquire) >= job
    }

    /// As [`Self::has_ended`], and asks the kernel too, since a reset leaves the fence unwritten.
    pub fn poll(&self, job: u64) -> Result<bool> {
        self.ensure_alive()?;
        if self.has_ended(job) {
            return Ok(true);
        }
        match self.ask_kernel(job, Duration::ZERO) {
            Err(Error::Timeout(_)) => Ok(false),
            answer => answer.map(|()| true),
        }
    }

    #[inline]
    pub fn ensure_alive(&self) -> Result<()> {
        self.loss
            .get()
            .map_or(Ok(()), |&loss| Err(Error::DeviceLost(loss)))
    }

    #[inline]
    pub fn wait(&self, job: u64) -> Result<()> {
        self.wait_with(job, self.patience)
    }

    #[inline]
    pub fn patience(&self) -> Patience {
        self.patience
    }

    #[inline]
    pub fn wait_with(&self, job: u64, patience: Patience) -> Result<()> {
        self.ensure_alive()?;
        if self.has_ended(job) {
            Ok(())
        } else {
            self.spin_then_sleep(job, patience)
        }
    }

    fn spin_then_sleep(&self, job: u64, Patience { spin, timeout }: Patience) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < spin.min(timeout) {
            if self.fence() >= job {
                return Ok(());
            }
            hint::spin_loop();
        }
        // The oldest first. Only a wait for the job that hangs is told so: those behind it are
        // cancelled, and Linux 7.2 then forgets whose hang it was (`amdgpu_ctx_guilty`).
        let oldest = self.fence().max(self.ended.load(Ordering::Acquire)) + 1;
        (oldest..=job)
            .filter(|&each| !self.has_ended(each))
            .try_for_each(|each| self.ask_kernel(each, timeout.saturating_sub(start.elapsed())))
            .map_err(|error| match error {
                Error::Timeout(_) => Error::Timeout(timeout),
                other => other,
            })
    }

    /// Waits for `job`, then makes sure that it and all before it ended well.
    pub fn check(&self, job: u64) -> Result<()> {
        self.wait(job)?;
        let first_unchecked = self.checked.load(Ordering::Acquire) + 1;
        if job < first_unchecked {
            return Ok(());
        }
        // A job can succeed after the one before it was killed, so each is asked about.
        let first_remembered = self.last_job().saturating_sub(REMEMBERED_JOBS) + 1;
        for each in first_unchecked.max(first_remembered)..=job {
            self.ask_kernel(each, self.patience.timeout)?;
        }
        // Another program's reset need not concern us, as long as the kernel has vouched for each job.
        // It cannot for one that it has forgotten, and an old kernel lets a job that it killed succeed
        // and only counts a reset (Linux 6.1, `amdgpu_ring_soft_recovery`).
        let vouched = self.reports_faults && first_unchecked >= first_remembered;
        let mut fatal = ContextState::GUILTY | ContextState::VRAMLOST;
        fatal.set(ContextState::RESET, !vouched);
        let state = self.drm.context_state(self.entity.context);
        if state
            .map_err(|errno| self.explain("checking for a reset", errno))?
            .intersects(fatal)
        {
            return Err(self.explain("checking for a reset", Errno::ECANCELED));
        }
        if self.reports_faults && self.may_fault_late.load(Ordering::Acquire) >= first_unchecked {
            thread::sleep(LATE_FAULT_PAUSE);
        }
        self.ensure_no_fault()?;
        self.checked.fetch_max(job, Ordering::AcqRel);
        Ok(())
    }

    /// Gives unfinished work a last `timeout` to end, whether or not the device is lost.
    pub fn drain(&self, timeout: Duration) -> bool {
        let job = self.last_job();
        self.has_ended(job)
            || self
                .drm
                .wait(self.entity, job, timeout.min(self.patience.timeout))
                == Ok(true)
    }

    fn ask_kernel(&self, job: u64, timeout: Duration) -> Result<()> {
        match self.drm.wait(self.entity, job, timeout) {
            Ok(true) => {
                self.ended.fetch_max(job, Ordering::AcqRel);
                Ok(())
            }
            // A job that faults may hang until the watchdog comes.
            Ok(false) => self.ensure_no_fault().and(Err(Error::Timeout(timeout))),
            Err(errno) => Err(self.explain("waiting for the GPU", errno)),
        }
    }

    fn ensure_no_fault(&self) -> Result<()> {
        let fault = self
            .page_fault()
            .map_err(|errno| Error::from_errno("checking for a page fault", errno))?;
        fault.map_or(Ok(()), |fault| Err(self.lose(fault)))
    }

    fn page_fault(&self) -> nix::Result<Option<Loss>> {
        if !self.reports_faults {
            return Ok(None);
        }
        let fault: uapi::InfoGpuvmFault = self.drm.query(uapi::INFO_GPUVM_FAULT, 0)?;
        Ok((fault.status != 0).then_some(Loss::PageFault {
            address: fault.addr,
            status: fault.status,
        }))
    }

    /// Turns the errno of a submission or a wait into its cause (Linux 6.12, `amdgpu_job_timedout`).
    #[cold]
    fn explain(&self, operation: &str, errno: Errno) -> Error {
        let loss = match errno {
            Errno::ENODATA => Loss::Killed,
            Errno::ETIME | Errno::ECANCELED => {
                let state = self
                    .drm
                    .context_state(self.entity.context)
                    .unwrap_or(ContextState::empty());
                let vram_lost = state.contains(ContextState::VRAMLOST);
                if errno == Errno::ETIME || state.contains(ContextState::GUILTY) {
                    Loss::Hung { vram_lost }
                } else {
                    Loss::Reset { vram_lost }
                }
            }
            Errno::ENODEV | Errno::EHWPOISON => return self.lose(Loss::Gone),
            _ => return Error::from_errno(operation, errno),
        };
        // A fault is the likelier cause of a hang, and says more.
        self.lose(self.page_fault().ok().flatten().unwrap_or(loss))
    }

    fn lose(&self, loss: Loss) -> Error {
        Error::DeviceLost(*self.loss.get_or_init(|| loss))
    }
}

impl Turn<'_> {
    /// Makes one `AMDGPU_CS` call, unless the kernel asks for another, and returns the job's number.
    pub fn submit(&mut self, buffers: &[IndirectBuffer]) -> Result<u64> {
        let queue = self.queue;
        queue.wait((queue.last_job() + 1).saturating_sub(REMEMBERED_JOBS))?;
        let mut first_refusal = None;
        loop {
            match queue.drm.submit(queue.entity, buffers, queue.fence_handle) {
                Ok(job) => {
                    queue.submitted.store(job, Ordering::Release);
                    return Ok(job);
                }
                Err(Errno::ENOMEM)
                    if first_refusal.get_or_insert_with(Instant::now).elapsed()
                        < RESIDENCY_LIMIT =>
                {
                    thread::sleep(RESIDENCY_PAUSE);
                }
                Err(errno) => return Err(queue.explain("submitting work", errno)),
            }
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // Errors change nothing, and neither does skipping this: closing the node frees both.
        if self.has_ended(self.last_job()) {
            let _ = self.drm.free_context(self.entity.context);
            let _ = self.drm.close(self.fence_handle);
        }
    }
}

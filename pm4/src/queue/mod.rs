//! Submits jobs, waits for them, and finds out how they ended.
//!
//! Jobs are numbered from 1 and end in order. The user fence tells cheaply that a job has ended, but
//! not how: a job that the kernel kills still writes it. Only [`Queue::check`] vouches for results.

mod doorbell;
mod scheduler;

use std::hint;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use self::doorbell::Doorbell;
use self::scheduler::Scheduler;
use crate::error::{Error, Loss, Result};
use crate::info::DeviceInfo;
use crate::lock;
use crate::sys::{IndirectBuffer, Mapping};
use crate::vm::Vm;

/// The most unfinished jobs. The kernel remembers this many of a queue, and with more a submission
/// would block without a deadline (Linux 6.12, `amdgpu_ctx_wait_prev_fence`).
const REMEMBERED_JOBS: u64 = 32;

/// How long after its job a late page fault is looked for. The kernel records it in the work item
/// that let the job go on, after a few lines of log. This has not been measured on a GPU.
const LATE_FAULT_PAUSE: Duration = Duration::from_millis(5);

/// A submission of one [`Device`](crate::Device). They end in the order in which they were made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Job(pub(crate) u64);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Patience {
    pub spin: Duration,
    pub timeout: Duration,
}

/// How jobs reach the GPU.
#[derive(Debug)]
enum Route {
    Scheduler(Scheduler),
    Doorbell(Box<Doorbell>),
}

#[derive(Debug)]
pub(crate) struct Queue {
    fence: Mapping,
    route: Route,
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
    pub fn new(vm: &Vm, info: &DeviceInfo, page_size: u64, patience: Patience) -> Result<Self> {
        let (route, fence) = match &vm.kfd {
            Some(gpu) => Doorbell::new(vm, gpu, info.chip.generation())
                .map(|(it, fence)| (Route::Doorbell(Box::new(it)), fence)),
            None => Scheduler::new(&vm.drm, info, page_size)
                .map(|(it, fence)| (Route::Scheduler(it), fence)),
        }?;
        Ok(Self {
            fence,
            route,
            patience,
            reports_faults: info.reports_faults(),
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
                Error::Timeout(_) => self.give_up(timeout),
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
        if let Route::Scheduler(scheduler) = &self.route {
            // A job can succeed after the one before it was killed, so each is asked about.
            let first_remembered = self.last_job().saturating_sub(REMEMBERED_JOBS) + 1;
            for each in first_unchecked.max(first_remembered)..=job {
                self.ask_kernel(each, self.patience.timeout)?;
            }
            self.note(scheduler.ensure_no_reset(first_unchecked >= first_remembered))?;
        }
        if self.reports_faults && self.may_fault_late.load(Ordering::Acquire) >= first_unchecked {
            thread::sleep(LATE_FAULT_PAUSE);
        }
        self.ensure_no_fault()?;
        self.checked.fetch_max(job, Ordering::AcqRel);
        Ok(())
    }

    /// Gives unfinished work a last `timeout` to end, whether or not the device is lost. Says whether
    /// the GPU is done with its memory.
    pub fn drain(&self, timeout: Duration) -> bool {
        let job = self.last_job();
        let has_ended = self.has_ended(job)
            || matches!(
                self.sleep(job, timeout.min(self.patience.timeout)),
                Ok(true)
            );
        match &self.route {
            Route::Scheduler(_) => has_ended,
            Route::Doorbell(doorbell) => doorbell.destroy(),
        }
    }

    /// Says whether the job ended in time.
    fn sleep(&self, job: u64, timeout: Duration) -> Result<bool> {
        match &self.route {
            Route::Scheduler(scheduler) => scheduler.wait(job, timeout),
            Route::Doorbell(doorbell) => doorbell.wait(|| self.fence() >= job, timeout),
        }
    }

    fn ask_kernel(&self, job: u64, timeout: Duration) -> Result<()> {
        if !self.note(self.sleep(job, timeout))? {
            // A job that faults may hang until the watchdog comes.
            return self.ensure_no_fault().and(Err(Error::Timeout(timeout)));
        }
        self.ended.fetch_max(job, Ordering::AcqRel);
        Ok(())
    }

    /// A user queue has no watchdog but the device's deadline.
    #[cold]
    fn give_up(&self, timeout: Duration) -> Error {
        match &self.route {
            Route::Doorbell(doorbell) if timeout >= self.patience.timeout => {
                let loss = *self.loss.get_or_init(|| Loss::Abandoned(timeout));
                doorbell.destroy();
                Error::DeviceLost(loss)
            }
            _ => Error::Timeout(timeout),
        }
    }

    fn ensure_no_fault(&self) -> Result<()> {
        self.note(match &self.route {
            Route::Scheduler(scheduler) => scheduler.ensure_no_fault(),
            Route::Doorbell(doorbell) => doorbell.ensure_no_fault(),
        })
    }

    /// Remembers the first loss.
    #[inline]
    fn note<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match error {
            Error::DeviceLost(loss) => Error::DeviceLost(*self.loss.get_or_init(|| loss)),
            other => other,
        })
    }
}

impl Turn<'_> {
    /// Returns the job's number.
    pub fn submit(&mut self, buffers: &[IndirectBuffer]) -> Result<u64> {
        let (queue, next) = (self.queue, self.queue.last_job() + 1);
        queue.wait(next.saturating_sub(REMEMBERED_JOBS))?;
        let job = queue.note(match &queue.route {
            Route::Scheduler(scheduler) => scheduler.submit(buffers),
            Route::Doorbell(doorbell) => doorbell.submit(buffers, next).map(|()| next),
        })?;
        queue.submitted.store(job, Ordering::Release);
        Ok(job)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let Route::Scheduler(scheduler) = &self.route
            && self.has_ended(self.last_job())
        {
            scheduler.close();
        }
    }
}

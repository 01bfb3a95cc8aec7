//! The scheduler, and recovery from failed jobs (`amdgpu_job.c`).
//!
//! A thread runs a file's jobs one by one, in the order of submission. It starts each late, so a
//! client that does not wait sees no result, but by itself, so one that spins on a fence gets on.

use std::collections::VecDeque;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use libc::{ECANCELED, ENODATA, ENOMEM, ESRCH, ETIME};

use super::context::Context;
use super::fence::{Fence, JobFence};
use super::submit::Request;
use super::{Errno, File, Guard, SHARED_POLL, State};
use crate::cp::{Job, Outcome, Processor};
use crate::memory::{Buffer, Heap};
use crate::spec::Gpu;
use crate::{Fault, Violation};

/// How long an injected hang lasts: the graphics ring's timeout in Linux 6.12.
const HANG: Duration = Duration::from_secs(10);

/// `amdgpu_ring_soft_recovery` gives a job no error in Linux 6.1, and does by this interface version.
const KILLED_JOBS_FAIL_SINCE: u32 = 55;

/// A chip that retries a faulting access gets a dummy page from a work queue, which records the
/// fault only after that (`gmc_v10_0_process_interrupt`). The length of the delay is invented.
const RETRY_FAULT_DELAY: Duration = Duration::from_millis(2);

/// A job's place among all of its file, from 1. Jobs complete in this order.
pub(super) type JobNumber = u64;

pub(crate) struct Queue {
    pub latency: Duration,
    pub watchdog: u64,
    pub sample: Option<NonZero<u64>>,
    pub threads: Option<NonZero<usize>>,
    pub end_hang: bool,
    /// Tells this file from all others of the process.
    pub(super) file: u64,
    pub(super) closed: bool,
    pub(super) submitted: JobNumber,
    pub(super) completed: JobNumber,
    pub(super) spare_request: Request,
    /// When the cores began the job that they are running.
    pub(super) running_since: Option<Instant>,
    /// The latest job that a client has blocked on.
    awaited: JobNumber,
    jobs: VecDeque<Queued>,
    /// Of the running job and of the queued ones.
    fences: VecDeque<Arc<JobFence>>,
    has_worker: bool,
}

pub(super) struct Queued {
    pub job: Job,
    /// The handle of the job's context.
    pub context: u32,
    pub sequence: u64,
    /// The buffer and offset of the user fence.
    pub fence: Option<(Arc<Buffer>, u64)>,
    /// The jobs of other files that it waits for.
    pub foreign: Fence,
    pub fault: Option<Fault>,
    pub since: Instant,
}

impl Queue {
    pub(super) fn new(gpu: &Gpu) -> Self {
        static FILES: AtomicU64 = AtomicU64::new(0);
        Self {
            latency: gpu.latency,
            watchdog: gpu.watchdog,
            sample: gpu.sample,
            threads: gpu.threads,
            end_hang: false,
            file: FILES.fetch_add(1, Ordering::Relaxed),
            closed: false,
            submitted: 0,
            completed: 0,
            spare_request: Request::default(),
            running_since: None,
            awaited: 0,
            jobs: VecDeque::new(),
            fences: VecDeque::new(),
            has_worker: false,
        }
    }

    pub(super) fn has_completed(&self, job: JobNumber) -> bool {
        job <= self.completed
    }

    pub(super) fn push(&mut self, job: Queued, fence: JobFence) {
        self.jobs.push_back(job);
        self.fences.push_back(Arc::new(fence));
    }

    pub(super) fn fence(&self, job: JobNumber) -> Fence {
        Fence::of(self.fences.iter().rfind(|fence| fence.job == job))
    }

    /// Lets every queued job start now, and says whether that is news.
    pub(super) fn hurry(&mut self) -> bool {
        std::mem::replace(&mut self.awaited, self.submitted) != self.submitted
    }
}

pub(super) fn start_worker(file: &Arc<File>, queue: &mut Queue) -> Result<(), Errno> {
    if !queue.has_worker {
        let file = Arc::clone(file);
        std::thread::Builder::new()
            .name("gpuderby-sim".into())
            .spawn(move || work(&file))
            .or(Err(ENOMEM))?;
        queue.has_worker = true;
    }
    Ok(())
}

fn work(file: &File) {
    let mut processor = Processor::new(&file.gpu);
    let mut state = file.lock();
    while !state.queue.closed {
        let queue = &mut state.queue;
        let delay = queue.jobs.front().map_or(Duration::MAX, |next| {
            if !next.foreign.is_signalled() {
                SHARED_POLL
            } else if next.job.number <= queue.awaited {
                Duration::ZERO
            } else {
                queue.latency.saturating_sub(next.since.elapsed())
            }
        });
        state = match queue.jobs.pop_front_if(|_| delay.is_zero()) {
            Some(queued) => run(file, state, &mut processor, &queued),
            None => file.sleep(state, delay),
        };
    }
    state.queue.jobs.clear();
    for fence in state.queue.fences.drain(..) {
        fence.signal(Some(ESRCH));
        file.board.job_ends();
    }
}

fn run<'a>(
    file: &'a File,
    mut state: Guard<'a>,
    processor: &mut Processor<'_>,
    queued: &Queued,
) -> Guard<'a> {
    let vram_losses = state.vram_losses;
    let is_lost = |context: &mut Context| {
        let failed = context.entities[queued.job.entity as usize].error.is_some();
        failed || context.guilty || context.vram_losses != vram_losses
    };
    let error = match queued.fault {
        _ if state.context_of(queued).is_some_and(is_lost) => Some(ECANCELED),
        Some(Fault::PageFault) => {
            let delay = RETRY_FAULT_DELAY * file.gpu.chip.retries_faults().into();
            state.page_fault = Some((Fault::PAGE_FAULT_ADDRESS, Instant::now() + delay));
            None
        }
        Some(Fault::Killed) => {
            file.count_reset(&mut state);
            (file.gpu.drm_minor >= KILLED_JOBS_FAIL_SINCE).then_some(ENODATA)
        }
        Some(Fault::Hang) => {
            let start = Instant::now();
            while !std::mem::take(&mut state.queue.end_hang)
                && !state.queue.closed
                && start.elapsed() < HANG
            {
                state = file.sleep(state, HANG.saturating_sub(start.elapsed()));
            }
            Some(state.reset_for(file, queued))
        }
        Some(fault @ (Fault::Reset | Fault::VramLost)) => {
            file.count_reset(&mut state);
            if fault == Fault::VramLost {
                state.lose_vram();
            }
            Some(ECANCELED)
        }
        _ if file.gpu.null => None,
        _ => {
            state.queue.running_since = Some(Instant::now());
            drop(state);
            let outcome = unless_it_panics(|| processor.run(&queued.job));
            state = file.lock();
            state.queue.running_since = None;
            state.record(outcome).then(|| state.reset_for(file, queued))
        }
    };

    if let (None | Some(ENODATA), Some((buffer, offset))) = (error, &queued.fence) {
        buffer.bytes.publish(*offset, queued.sequence);
    }
    if let (Some(error), Some(context)) = (error, state.context_of(queued)) {
        context.entities[queued.job.entity as usize].fail(&file.gpu, queued.job.number, error);
    }
    file.board.job_ends();
    state.queue.completed = queued.job.number;
    if let Some(fence) = state.queue.fences.pop_front() {
        fence.signal(error);
    }
    file.wake(&state);
    state
}

/// A bug in the simulator fails the job, instead of leaving its client to wait for ever.
pub(super) fn unless_it_panics(run: impl FnOnce() -> Outcome) -> Outcome {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Outcome {
        violation: Some(Violation::new(
            "simulator-bug",
            "the simulator panicked during this job".into(),
        )),
        ..Outcome::default()
    })
}

impl State {
    /// The job's context, unless the client has freed it.
    fn context_of(&mut self, queued: &Queued) -> Option<&mut Context> {
        self.contexts
            .get_mut(queued.context)
            .filter(|context| context.id == queued.job.context)
    }

    /// Resets the GPU to end a job, and returns that job's error.
    fn reset_for(&mut self, file: &File, queued: &Queued) -> Errno {
        file.count_reset(self);
        if let Some(context) = self.context_of(queued) {
            context.guilty = !file.gpu.forgets_guilt();
        }
        ETIME
    }

    fn lose_vram(&mut self) {
        self.vram_losses += 1;
        self.buffers
            .values()
            .filter(|buffer| buffer.heap != Heap::Gtt)
            .for_each(|buffer| buffer.bytes.scramble());
    }

    /// Keeps what a job did, and says whether it broke a rule.
    pub(super) fn record(&mut self, outcome: Outcome) -> bool {
        self.executed.dispatches += outcome.dispatches;
        self.executed.transfers += outcome.transfers;
        self.executed.longest_job = self
            .executed
            .longest_job
            .max(outcome.shader.wave_instructions);
        self.executed.shader += outcome.shader;
        self.last_dispatch = outcome.last_dispatch.or(self.last_dispatch.take());
        outcome.violation.map(|it| self.keep(it)).is_some()
    }

    pub(super) fn keep(&mut self, violation: Violation) {
        let violation = self.excuse_sparse(violation);
        violation.report();
        let fault = (violation.page_fault).map(|address| (address, Instant::now()));
        self.page_fault = fault.or(self.page_fault);
        self.violations.push(violation);
    }
}

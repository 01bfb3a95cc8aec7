//! A test's view into an open simulated node.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::time::Duration;

use crate::finding::journal;
use crate::kernel::File;
use crate::{DispatchState, Fault, Finding, Violation, host, shader};

/// What has happened on one open file, and what is alive in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Calls of each ioctl, failed ones too, by the kernel's name without its prefix: `CS`,
    /// `WAIT_CS`, `GEM_CREATE`, `SYNCOBJ_WAIT` and so on. Those of `/dev/kfd` begin with `KFD_`. One that was never called is absent.
    pub ioctls: BTreeMap<&'static str, u64>,
    /// Submissions accepted. On a user queue, they are the dispatches and command buffers of its ring.
    pub submissions: u64,
    /// Those of them that have not finished.
    pub jobs_in_flight: u64,
    /// Dispatches executed.
    pub dispatches: u64,
    /// Copies and fills by the command processor's DMA engine.
    pub transfers: u64,
    /// How often an ioctl put its caller to sleep. On hardware each costs an interrupt and a wake-up.
    pub sleeps: u64,
    /// The work of the dispatches.
    pub shader: shader::Counters,
    /// The most wave instructions that one job ran.
    pub longest_job: u64,
    /// Live buffer handles.
    pub buffers: usize,
    /// Live ranges of GPU addresses.
    pub mappings: usize,
    /// Live contexts.
    pub contexts: usize,
    /// Live synchronization objects.
    pub syncobjs: usize,
    /// Live queues in KFD. While there is one, Linux keeps the GPU in its power profile for compute.
    pub user_queues: usize,
}

impl Counters {
    /// How often the ioctl `name` was called.
    pub fn calls(&self, name: &str) -> u64 {
        self.ioctls.get(name).copied().unwrap_or(0)
    }
}

/// A live buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferState {
    /// The size that the client asked for.
    pub bytes: u64,
    /// The alignment in memory that the client asked for.
    pub alignment: u64,
    /// Where it lies: `VRAM`, `visible VRAM` or `GTT`.
    pub heap: &'static str,
}

/// Observes and disturbs one open file of a simulated node. It stays valid once the file is closed.
#[derive(Clone)]
pub struct Inspector(Arc<File>);

impl Inspector {
    /// The inspector of the file behind `fd`, or `None` if that is no simulated node.
    pub fn of(fd: impl AsFd) -> Option<Self> {
        host::file(fd.as_fd().as_raw_fd()).map(Self)
    }

    /// The inspectors of every open file, oldest first. That includes the files of drivers.
    pub fn all() -> Vec<Self> {
        host::open_files().into_iter().map(Self).collect()
    }

    /// Stops hazards from being printed: this process will ask for them with [`Self::take_findings`].
    pub fn listen() {
        journal::listen();
    }

    /// What has been found since the last call, oldest first, on every file that the process has had
    /// open. A job's findings are complete once it has been waited for.
    pub fn take_findings() -> Vec<Finding> {
        journal::take()
    }

    /// Has `listener` hear of each dispatch that the process finishes from now on, on one of the simulator's
    /// threads. Only the first listener counts.
    pub fn on_dispatch(listener: fn(shader::Portrait, shader::Counters)) {
        crate::cp::trace::LISTENER.get_or_init(|| listener);
    }

    /// How many dispatches the process has begun, which is the ordinal of the next one.
    pub fn dispatches_begun() -> u64 {
        journal::dispatches_begun()
    }

    /// The name of the simulated chip.
    pub fn chip(&self) -> &'static str {
        self.0.gpu.chip.name
    }

    /// The counters at this moment.
    pub fn counters(&self) -> Counters {
        self.0.lock().counters()
    }

    /// The live buffers, in the order of their handles.
    pub fn buffers(&self) -> Vec<BufferState> {
        self.0.lock().buffers()
    }

    /// The rules broken so far, oldest first.
    pub fn violations(&self) -> Vec<Violation> {
        self.0.lock().violations.clone()
    }

    /// The state in which the latest dispatch was launched.
    pub fn last_dispatch(&self) -> Option<DispatchState> {
        self.0.lock().last_dispatch.clone()
    }

    /// Makes `fault` happen at the next chance.
    pub fn inject(&self, fault: Fault) {
        self.0.lock().faults.add(fault, 0);
    }

    /// Lets the watchdog end an injected [`Fault::Hang`] now, or as soon as it begins.
    pub fn end_hang(&self) {
        self.0.update(|state| state.queue.end_hang = true);
    }

    /// Limits later jobs to this many wave instructions.
    pub fn set_watchdog(&self, wave_instructions: u64) {
        self.0.lock().queue.watchdog = wave_instructions;
    }

    /// Lets each dispatch of later jobs run at most this many work-groups, or with `None` all.
    pub fn set_sample(&self, groups: Option<NonZero<u64>>) {
        self.0.lock().queue.sample = groups;
    }

    /// Lets later jobs use at most this many threads. Only their speed depends on that.
    pub fn set_threads(&self, threads: NonZero<usize>) {
        self.0.lock().queue.threads = Some(threads);
    }

    /// Sets how long a job stays queued unless an ioctl blocks on it: 2 ms at first. With a long
    /// latency, whatever is submitted before the first wait is certain to be in flight together.
    pub fn set_latency(&self, latency: Duration) {
        self.0.update(|state| state.queue.latency = latency);
    }
}

impl std::fmt::Debug for Inspector {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_tuple("Inspector")
            .field(&self.chip())
            .finish()
    }
}

//! The ways of reaching a GPU, behind one trait. A path runs kernels and knows nothing of operations.

mod clock;
pub mod code;
pub mod direct;
pub mod gpu;
pub mod hip;
mod launch;
mod limits;
#[allow(unsafe_code)]
mod mesa_cache;
#[allow(unsafe_code)]
pub mod opengl;
pub mod pool;
mod port;
mod recording;
mod resets;
pub mod sensors;
mod support;
mod table;
mod variables;
#[allow(unsafe_code)]
pub mod vulkan;

use std::fmt;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::kernel::{Kernel, KernelError, Shader};
use crate::select::Footprint;
use crate::trace::Executor;
#[cfg(test)]
pub(crate) use clock::Clock;
pub use launch::{Launch, Program};
pub use limits::Limits;
pub use port::Port;
pub use recording::Recording;
pub use table::{Options, PathKind, Properties};
pub(crate) use table::{WithPath, open};
pub use variables::DEVICE_SELECTORS;

/// How long any path waits for one submission. [`Limits::work_per_submission`] keeps them far shorter.
/// It is beyond the kernel's longest watchdog, 60 s, so that a hang ends in the kernel's verdict.
pub const SUBMISSION_DEADLINE: Duration = Duration::from_secs(70);

/// A way of reaching a GPU, opened on one device. Its submissions and copies take effect in order.
pub trait Path: Send + Sized + 'static {
    /// Memory that kernels can bind. It may be dropped while it is in use.
    type Buffer: Send + Sync;
    /// A kernel in the device's own form.
    type Kernel: Send + Sync;
    /// Recorded launches, ready to be run any number of times.
    type Batch: Send;
    /// The end of a submission or a copy, and of all before it.
    type Event: Copy + Send;

    /// Which path it is.
    fn kind(&self) -> PathKind;
    /// The device and driver that this path reached.
    fn identity(&self) -> &Identity;
    /// What a launch has to stay within.
    fn limits(&self) -> &Limits;
    /// Whether the device's memory is the host's, so that kernels may as well write [`Memory::Host`].
    fn shares_memory(&self) -> bool;

    /// Allocates memory with unspecified contents.
    fn allocate_in(&mut self, bytes: usize, memory: Memory) -> Result<Self::Buffer, PathError>;
    /// Sets the length that kernels and transfers see, up to that which was allocated.
    fn set_length(buffer: &mut Self::Buffer, bytes: usize);
    /// What the host can do to a buffer in place. Such a transfer waits only for the work that uses
    /// the buffer, and any other for all work.
    fn reach(buffer: &Self::Buffer) -> HostAccess;
    /// Where kernels find a buffer, if the driver says.
    fn address(_buffer: &Self::Buffer) -> Option<u64> {
        None
    }
    /// Copies bytes into a buffer, and returns once they are there.
    fn upload(&mut self, to: &Self::Buffer, offset: usize, bytes: &[u8]) -> Result<(), PathError>;
    /// Copies bytes out of a buffer, and fails if the work that wrote them did.
    fn download(
        &mut self,
        from: &Self::Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), PathError>;
    /// Starts a copy of a range of bytes to an offset of another buffer.
    fn copy(
        &mut self,
        from: &Self::Buffer,
        range: Range<usize>,
        to: &Self::Buffer,
        offset: usize,
    ) -> Result<Self::Event, PathError>;

    /// Compiles shaders side by side, if it can, so that loading each finds it in the cache. Calls
    /// `tick` for each that is done. Any error is left for [`Path::load`] to find.
    fn compile_ahead(&self, _shaders: &[&Shader], _tick: &(dyn Fn() + Sync)) {}
    /// Translates a kernel for the device.
    fn load(&mut self, kernel: &Kernel) -> Result<Self::Kernel, PathError>;
    /// What a work-group of a loaded kernel needs, but for its size, if the driver says.
    fn footprint(_kernel: &Self::Kernel) -> Option<Footprint> {
        None
    }
    /// A batch to record into.
    fn create_batch(&mut self, timing: Timing) -> Result<Self::Batch, PathError>;
    /// Replaces a batch's launches, with a barrier before each later one that asks for it. It may
    /// wait for the batch's last submission, and reuses its memory.
    fn record_into(
        &mut self,
        batch: &mut Self::Batch,
        launches: &[Launch<Self>],
    ) -> Result<(), PathError>;
    /// As [`Path::record_into`], for launches that are the recorded ones but for their push
    /// constants. A [`Recording`] makes sure of that.
    fn patch(
        &mut self,
        batch: &mut Self::Batch,
        launches: &[Launch<Self>],
    ) -> Result<(), PathError> {
        self.record_into(batch, launches)
    }
    /// Has a batch submitted as a graph whenever it is unchanged, if the path [has them](Properties::has_graphs).
    fn use_graph(_batch: &mut Self::Batch) {}
    /// Hands a batch to the device. It may wait for the same batch's last submission.
    fn submit(&mut self, batch: &mut Self::Batch) -> Result<Self::Event, PathError>;
    /// Waits for an event, no longer than [`SUBMISSION_DEADLINE`] for each submission up to it.
    fn wait(&mut self, event: Self::Event) -> Result<(), PathError>;
    /// As [`Path::wait`], but polls for up to `spin` before it sleeps, in place of the path's habit.
    fn wait_spinning(&mut self, event: Self::Event, spin: Duration) -> Result<(), PathError>;
    /// Whether [`Path::wait`] would return at once.
    fn has_ended(&mut self, event: Self::Event) -> Result<bool, PathError>;
    /// How long the batch's last run took by the device's clock, if it has one.
    fn gpu_time(&mut self, batch: &Self::Batch) -> Result<Option<Duration>, PathError>;
    /// For [`Timing::Launches`]: how far into that run each launch ended. Empty with no clock.
    fn launch_ends(&mut self, batch: &Self::Batch) -> Result<Vec<Duration>, PathError>;

    /// Allocates [`Memory::Device`].
    fn allocate(&mut self, bytes: usize) -> Result<Self::Buffer, PathError> {
        self.allocate_in(bytes, Memory::Device)
    }

    /// Records launches into a new, timed batch.
    fn record(&mut self, launches: Vec<Launch<Self>>) -> Result<Self::Batch, PathError> {
        let mut batch = self.create_batch(Timing::Whole)?;
        self.record_into(&mut batch, &launches).map(|()| batch)
    }

    /// Submits a batch and waits for it.
    fn run(&mut self, batch: &mut Self::Batch) -> Result<(), PathError> {
        let event = self.submit(batch)?;
        self.wait(event)
    }
}

/// When a batch reads the device's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Never.
    Off,
    /// At its start and its end, for [`Path::gpu_time`].
    Whole,
    /// Also at the end of each launch, up to this many.
    Launches(usize),
}

impl Timing {
    fn launches(self) -> usize {
        match self {
            Self::Off | Self::Whole => 0,
            Self::Launches(count) => count,
        }
    }
}

/// Where a buffer lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// Wherever kernels are fastest.
    Device,
    /// Cached system memory, which the host reads and writes in place.
    Host,
}

/// What the host can do to a buffer with no copy by the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostAccess {
    /// Nothing.
    None,
    /// Write it. Reading would be far too slow, as it is not cached.
    Write,
    /// Read it too.
    ReadWrite,
}

/// What did the computing, which decides what a timing means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DeviceKind {
    /// A real GPU.
    Hardware,
    /// A GPU driver that runs on the CPU, such as lavapipe or llvmpipe.
    Software,
    /// The CPU path.
    Host,
    /// The simulator. Its timings say nothing of any GPU.
    Simulated,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The device and driver behind a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    /// The device's name.
    pub device: String,
    /// What kind of device it is.
    #[serde(rename = "device_kind")]
    pub kind: DeviceKind,
    /// The driver's name and version.
    pub driver: String,
}

impl Identity {
    /// As a profile names it.
    pub(crate) fn place(&self, path: PathKind) -> Executor {
        Executor {
            path: path.to_string(),
            device: self.device.clone(),
            device_kind: self.kind.to_string(),
        }
    }
}

/// Why a path gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum PathError {
    /// This host or this work rules the path out. Another path may serve.
    #[error("{0}")]
    Unavailable(String),
    /// The path should have worked, and reported an error.
    #[error("{0}")]
    Failed(String),
    /// The path is known to have computed something else than it was asked to.
    #[error("{0}")]
    Wrong(String),
    /// The device was reset, or faulted, while the path was using it.
    #[error("{0}")]
    Lost(String),
    /// The process that ran the path was ended from outside, or died with nothing to do.
    #[error("{0}")]
    Interrupted(String),
    /// The process that ran the path died.
    #[error("{0}")]
    Crashed(String),
    /// The path did not finish within its deadline.
    #[error("{0}")]
    Timeout(String),
}

impl PathError {
    /// Whether trying the same again would risk the process or the GPU.
    pub fn is_blameworthy(&self) -> bool {
        matches!(self, Self::Lost(_) | Self::Crashed(_) | Self::Timeout(_))
    }

    fn missed_deadline() -> Self {
        Self::Timeout(format!(
            "a submission took more than {SUBMISSION_DEADLINE:?}"
        ))
    }
}

impl From<KernelError> for PathError {
    fn from(error: KernelError) -> Self {
        match error {
            KernelError::Unsupported(_) => Self::Unavailable(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// Asks again and again for up to `spin`, and reads no clock if the first answer is yes.
fn poll_for(
    spin: Duration,
    mut has_ended: impl FnMut() -> Result<bool, PathError>,
) -> Result<(), PathError> {
    let mut start = None;
    while !spin.is_zero()
        && !has_ended()?
        && start.get_or_insert_with(Instant::now).elapsed() < spin
    {
        // A driver may have a thread of its own that must run first.
        std::thread::yield_now();
    }
    Ok(())
}

/// Refuses a transfer that reaches past the end of its buffer.
fn check_range(offset: usize, bytes: usize, size: usize) -> Result<(), PathError> {
    match offset.checked_add(bytes) {
        Some(end) if end <= size => Ok(()),
        _ => Err(PathError::Failed(format!(
            "{bytes} bytes at offset {offset} do not fit a buffer of {size}"
        ))),
    }
}

/// Refuses a copy within one buffer, and gives the length of any other.
fn check_copy<B>(from: &B, to: &B, range: &Range<usize>) -> Result<usize, PathError> {
    if std::ptr::eq(from, to) {
        return Err(PathError::Failed("a copy needs two buffers".into()));
    }
    Ok(range.len())
}

/// Locks a mutex whose contents a panic cannot leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

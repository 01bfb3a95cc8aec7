//! What can be said. Events travel from workers to their parent, so they own all that they hold.

use serde::{Deserialize, Serialize};

/// Something that happened, between two readings of [`now`](super::now).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// The process's id.
    pub process: u32,
    /// The thread's id.
    pub thread: u32,
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// What it was.
    pub what: EventKind,
}

/// The kinds of event.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum EventKind {
    /// Something that the host did, with its metadata.
    Span(String, Vec<(String, String)>),
    /// A batch, from its submission until the host knew that it had ended.
    Submission(Submission),
    /// Runs of an operation on the `cpu` path.
    Cpu {
        /// The processor.
        place: Executor,
        /// The operation.
        name: String,
        /// How many runs.
        runs: u64,
        /// The processor time that the process used meanwhile, divided by the path's threads.
        busy_ns: u64,
    },
    /// One more of something.
    Count(Counter),
    /// A gauge's value.
    Level(Gauge, f64),
    /// What to call the process.
    Process(String),
}

/// Where kernels run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Executor {
    /// The path's name.
    pub path: String,
    /// The device's name.
    pub device: String,
    /// What kind of device it is, and so what its times mean.
    pub device_kind: String,
}

/// One run of a batch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submission {
    /// Where it ran.
    pub place: Executor,
    /// Whether the host went on with other work meanwhile.
    pub in_flight: bool,
    /// Its dispatches, in order.
    pub dispatches: Vec<Dispatched>,
    /// When each of them ended, in nanoseconds since the device began the batch. Empty where the
    /// device has no clock.
    pub ends: Vec<u64>,
}

/// One launch of a kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dispatched {
    /// The kernel's name.
    pub kernel: String,
    /// Work-groups, by axis.
    pub groups: [u32; 3],
    /// Invocations in all of them.
    pub invocations: u64,
    /// The share of the device's lanes that it has an invocation for.
    pub thread_utilisation: Option<f64>,
    /// The share of a compute unit's places for waves that it can fill.
    pub occupancy: Option<f64>,
}

/// What is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Counter {
    /// An idle buffer served a request.
    PoolHit,
    /// The driver had to allocate.
    PoolMiss,
    /// The kernel cache answered, from memory or from disk.
    CacheHit,
    /// A compiler had to run.
    CacheMiss,
}

/// What has a value over time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gauge {
    /// The device memory that the process's work holds.
    LiveBytes,
    /// The shader clock.
    ShaderMhz,
    /// The GPU's temperature.
    Celsius,
    /// How busy the GPU is, with anyone's work.
    LoadPercent,
    /// The power that it draws.
    Watts,
}

impl Submission {
    /// How long each dispatch took, if the device's clock is there and can be believed: it must
    /// not run backwards, nor beyond the `host_ns` that the host saw.
    pub fn durations(&self, host_ns: u64) -> Option<Vec<u64>> {
        // The two clocks need not tick at quite the same rate.
        let longest = host_ns + host_ns / 100;
        let is_sound = self.ends.len() == self.dispatches.len() && *self.ends.last()? <= longest;
        let starts = [0].iter().chain(&self.ends);
        let each = (self.ends.iter().zip(starts)).map(|(end, start)| end.checked_sub(*start));
        is_sound.then(|| each.collect())?
    }
}

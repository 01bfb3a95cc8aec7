//! Sums over all events, which take no more room however long a profiler runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::trace::{Counter, Event, EventKind, Executor, Gauge};

#[derive(Default)]
pub struct Totals {
    operations: BTreeMap<String, Range>,
    kernels: BTreeMap<(Executor, String), Sums>,
    pub processes: BTreeMap<u32, Process>,
}

/// Of the values of one thing.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Range {
    pub count: u64,
    pub min: f64,
    pub mean: f64,
    pub max: f64,
}

#[derive(Serialize)]
pub struct Operation<'a> {
    pub name: &'a str,
    pub count: u64,
    pub total_ns: u64,
    pub mean_ns: f64,
    pub max_ns: u64,
}

#[derive(Serialize)]
pub struct Kernel<'a> {
    #[serde(flatten)]
    pub place: &'a Executor,
    pub kernel: &'a str,
    pub dispatches: u64,
    /// Of the dispatches that a clock timed.
    pub total_ns: Option<u64>,
    pub mean_ns: Option<f64>,
    pub thread_utilisation: Option<f64>,
    pub occupancy: Option<f64>,
}

#[derive(Default)]
struct Sums {
    dispatches: u64,
    timed: u64,
    nanoseconds: u64,
    /// The sum of each share times its weight, and the sum of the weights.
    utilisation: Option<(f64, f64)>,
    occupancy: Option<f64>,
}

#[derive(Serialize)]
pub struct Process {
    pub name: String,
    pub live_bytes: u64,
    pub peak_bytes: u64,
    pub pool_hits: u64,
    pub pool_misses: u64,
    pub cache_hits: u64,
    pub cache_misses: u64,
    pub sensors: BTreeMap<Gauge, Range>,
}

impl Range {
    fn add(&mut self, value: f64) {
        self.count += 1;
        if self.count == 1 {
            (self.min, self.max) = (value, value);
        }
        (self.min, self.max) = (self.min.min(value), self.max.max(value));
        self.mean += (value - self.mean) / self.count as f64;
    }
}

impl Sums {
    fn add(&mut self, dispatches: u64, nanoseconds: Option<u64>, utilisation: Option<f64>) {
        self.dispatches += dispatches;
        self.timed += nanoseconds.map_or(0, |_| dispatches);
        self.nanoseconds += nanoseconds.unwrap_or(0);
        if let Some(share) = utilisation {
            let weight = nanoseconds.unwrap_or(0).max(1) as f64;
            let (sum, weights) = self.utilisation.get_or_insert_default();
            *sum += share * weight;
            *weights += weight;
        }
    }
}

impl Totals {
    pub fn add(&mut self, event: &Event) {
        let nanoseconds = event.end - event.start;
        let process = (self.processes.entry(event.process)).or_insert_with(Process::new);
        let mut operation = |name| {
            let times = self.operations.entry(name).or_default();
            times.add(nanoseconds as f64);
        };
        match &event.what {
            EventKind::Span(name, _) => operation(name.clone()),
            EventKind::Submission(submission) => {
                operation(super::chrome::name_of(submission));
                let durations = submission.durations(nanoseconds);
                for (index, dispatch) in submission.dispatches.iter().enumerate() {
                    let key = (submission.place.clone(), dispatch.kernel.clone());
                    let sums = self.kernels.entry(key).or_default();
                    let duration = durations.as_ref().map(|all| all[index]);
                    sums.add(1, duration, dispatch.thread_utilisation);
                    sums.occupancy = dispatch.occupancy;
                }
            }
            EventKind::Cpu {
                place,
                name,
                runs,
                busy_ns,
            } => {
                let share = *busy_ns as f64 / nanoseconds.max(1) as f64;
                let sums = self.kernels.entry((place.clone(), name.clone()));
                sums.or_default().add(*runs, Some(nanoseconds), Some(share));
            }
            EventKind::Count(Counter::PoolHit) => process.pool_hits += 1,
            EventKind::Count(Counter::PoolMiss) => process.pool_misses += 1,
            EventKind::Count(Counter::CacheHit) => process.cache_hits += 1,
            EventKind::Count(Counter::CacheMiss) => process.cache_misses += 1,
            EventKind::Level(Gauge::LiveBytes, bytes) => {
                process.live_bytes = *bytes as u64;
                process.peak_bytes = process.peak_bytes.max(process.live_bytes);
            }
            EventKind::Level(sensor, value) => {
                process.sensors.entry(*sensor).or_default().add(*value)
            }
            EventKind::Process(name) => process.name.clone_from(name),
        }
    }

    /// The longest first.
    pub fn operations(&self) -> Vec<Operation<'_>> {
        let mut rows = Vec::from_iter(self.operations.iter().map(|(name, times)| Operation {
            name,
            count: times.count,
            total_ns: (times.mean * times.count as f64).round() as u64,
            mean_ns: times.mean,
            max_ns: times.max as u64,
        }));
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }

    /// Each place's, the longest first.
    pub fn kernels(&self) -> Vec<Kernel<'_>> {
        let rows = self.kernels.iter().map(|((place, kernel), sums)| Kernel {
            place,
            kernel,
            dispatches: sums.dispatches,
            total_ns: (sums.timed > 0).then_some(sums.nanoseconds),
            mean_ns: (sums.timed > 0).then(|| sums.nanoseconds as f64 / sums.timed as f64),
            // A process's other threads count towards the CPU's.
            thread_utilisation: (sums.utilisation).map(|(sum, weights)| (sum / weights).min(1.0)),
            occupancy: sums.occupancy,
        });
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|row| (row.place, Reverse(row.total_ns)));
        rows
    }

    pub fn processes(&self) -> Vec<&Process> {
        self.processes.values().collect()
    }
}

impl Process {
    fn new() -> Self {
        Self {
            name: "main".into(),
            live_bytes: 0,
            peak_bytes: 0,
            pool_hits: 0,
            pool_misses: 0,
            cache_hits: 0,
            cache_misses: 0,
            sensors: BTreeMap::new(),
        }
    }
}

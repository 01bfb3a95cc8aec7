//! What a path costs and can do, whatever the work.

use rusqlite::Transaction;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Origin, Store, rows};
use crate::path::{Identity, PathKind};

/// The cost of submission on one path. What was not measured is `None`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OverheadRecord {
    /// Its run, host and time.
    #[serde(flatten)]
    pub origin: Origin,
    /// The device and driver.
    #[serde(flatten)]
    pub identity: Identity,
    /// The path.
    pub path: PathKind,
    /// From nothing to the end of a first dispatch.
    pub cold_start_ns: Option<f64>,
    /// To record, submit and wait for one dispatch.
    pub submit_ns: Option<f64>,
    /// To submit it again and wait.
    pub resubmit_ns: Option<f64>,
    /// For each of many dependent dispatches in one submission.
    pub dispatch_ns: Option<f64>,
    /// Calls into the kernel for one submission.
    pub ioctls_per_submit: Option<f64>,
    /// The resident memory of a process with the path open.
    pub rss_bytes: Option<u64>,
}

/// The best that one path was measured to do on its device. What was not measured is `None`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PeakRecord {
    /// Its run, host and time.
    #[serde(flatten)]
    pub origin: Origin,
    /// The device and driver.
    #[serde(flatten)]
    pub identity: Identity,
    /// The path.
    pub path: PathKind,
    /// The time of a launch that does next to nothing.
    pub launch_ns: Option<f64>,
    /// Memory bandwidth.
    pub gb_per_s: Option<f64>,
    /// Arithmetic.
    pub gflops: Option<f64>,
}

impl Store {
    /// Keeps the cost of submission on one path.
    pub fn save_overhead(&mut self, overhead: &OverheadRecord) {
        self.write(|store| insert(store, "overhead_rows", &overhead.origin, overhead));
    }

    /// Keeps one path's peaks.
    pub fn save_peak(&mut self, peak: &PeakRecord) {
        self.write(|store| insert(store, "peak_rows", &peak.origin, peak));
    }
}

pub(super) fn insert(
    store: &Transaction,
    table: &str,
    origin: &Origin,
    record: &impl Serialize,
) -> rusqlite::Result<()> {
    origin.register(store)?;
    rows::insert(store, table, record, Value::Null).map(drop)
}

//! Why each path wins or loses, from what was measured.

mod counts;
mod diagnosis;
mod output;

use serde::Serialize;

use crate::engine::{Explanation, Peaks};
use crate::path::PathKind;
use crate::race::Outcome;
use crate::select::Summary;
use crate::store::SampleRecord;
pub use diagnosis::{Bound, Limit};
pub use output::{json, text};

/// Where a candidate's time goes, in nanoseconds. None is what a path does not have, or cannot tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Stages {
    /// Once: translating and loading its kernels, from the cache if they are there.
    pub compile: Option<f64>,
    /// Once: recording its dispatches.
    pub record: Option<f64>,
    /// Once: its first run, in which some drivers finish compiling.
    pub first_run: Option<f64>,
    /// Each call: moving the inputs in.
    pub upload: Option<f64>,
    /// Each call: the host's time beyond the device's, for submitting and waiting.
    pub submit: Option<f64>,
    /// Each call: by the device's clock, or by the host's where there is no other.
    pub execute: Option<f64>,
    /// Each call: moving the outputs back.
    pub download: Option<f64>,
}

impl Stages {
    fn of(outcome: &Outcome) -> Self {
        let median = |times: Option<Summary>| times.map(|it| it.median);
        let nanoseconds = |time: std::time::Duration| time.as_nanos() as f64;
        let beyond = |it: &SampleRecord| Some(it.host_ns.saturating_sub(it.gpu_ns?) as f64);
        let on_gpu = outcome.path != PathKind::Cpu;
        let setup = outcome.setup.as_ref().filter(|_| on_gpu);
        Self {
            compile: setup.map(|_| nanoseconds(outcome.compile)),
            record: setup.map(|setup| nanoseconds(setup.record)),
            first_run: outcome.first_run.map(nanoseconds),
            upload: median(outcome.transfers(|it| it.upload)),
            submit: median(Summary::of(outcome.samples.iter().filter_map(beyond))),
            execute: outcome.gpu_ns().or(outcome.time_ns()).map(|it| it.median),
            download: median(outcome.transfers(|it| it.download)),
        }
    }

    fn transfers(&self) -> f64 {
        self.upload.unwrap_or(0.0) + self.download.unwrap_or(0.0)
    }
}

/// All that there is to say of one path.
struct Account<'a> {
    outcome: &'a Outcome,
    /// None unless it was timed on a real device.
    stages: Option<Stages>,
    peaks: Option<Peaks>,
    limit: Option<Limit>,
    why: String,
    advice: Vec<String>,
}

impl Explanation {
    /// The ranked paths, best first, and then the others.
    fn accounts(&self) -> Vec<Account<'_>> {
        let mut outcomes = self.results.path_ranking();
        let mut others = self.results.by_path();
        others.retain(|other| outcomes.iter().all(|ranked| ranked.path != other.path));
        outcomes.extend(others);
        let account = |outcome| diagnosis::account(self, outcome);
        outcomes.into_iter().map(account).collect()
    }
}

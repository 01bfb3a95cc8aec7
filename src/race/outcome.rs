//! What a race found, and who won.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::lane::{Sample, Setup};
use crate::ops::Operation;
use crate::path::{DeviceKind, Identity, PathError, PathKind};
use crate::select::Summary;
use crate::tensor::Tensor;

/// How a path's race ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// It passed every check.
    Ok,
    /// It gave a wrong answer.
    Wrong,
    /// This host or this work rules it out.
    Unavailable,
    /// It reported an error.
    Failed,
    /// Its process died.
    Crashed,
    /// It missed a deadline.
    Timeout,
}

impl Status {
    /// Whether something went wrong, as opposed to right or not being tried.
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::Ok | Self::Unavailable)
    }
}

impl From<&PathError> for Status {
    fn from(error: &PathError) -> Self {
        match error {
            PathError::Unavailable(_) => Self::Unavailable,
            PathError::Failed(_) => Self::Failed,
            PathError::Crashed(_) => Self::Crashed,
            PathError::Timeout(_) => Self::Timeout,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Wrong => "wrong",
            Self::Unavailable => "unavailable",
            Self::Failed => "failed",
            Self::Crashed => "crashed",
            Self::Timeout => "timeout",
        })
    }
}

/// One path's result. Unless it is `ok`, it has no timings and no output.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The path.
    pub path: PathKind,
    /// How it ended.
    pub status: Status,
    /// Why it is not `ok`.
    pub reason: Option<String>,
    /// The device and driver, if the path opened.
    pub identity: Option<Identity>,
    /// How the work was laid out, if it got that far.
    pub setup: Option<Setup>,
    /// The largest absolute difference from the reference.
    pub max_error: Option<f64>,
    /// Untimed runs before the first sample.
    pub warmups: usize,
    /// The timed runs in order. A path that was only checked has that one run.
    pub samples: Vec<Sample>,
    /// Whether the time cap ended sampling.
    pub hit_time_cap: bool,
    /// Upload plus download, for each check on the real inputs.
    pub transfers: Vec<Duration>,
    /// The answer that was checked last.
    pub output: Option<Tensor>,
}

impl Outcome {
    pub(super) fn new(path: PathKind) -> Self {
        Self {
            path,
            status: Status::Ok,
            reason: None,
            identity: None,
            setup: None,
            max_error: None,
            warmups: 0,
            samples: Vec::new(),
            hit_time_cap: false,
            transfers: Vec::new(),
            output: None,
        }
    }

    pub(super) fn disqualify(&mut self, status: Status, reason: String) {
        let (identity, setup) = (self.identity.take(), self.setup.take());
        *self = Self {
            status,
            reason: Some(reason),
            identity,
            setup,
            ..Self::new(self.path)
        };
    }

    /// Whether the path ran on the simulator.
    pub fn is_simulated(&self) -> bool {
        self.identity
            .as_ref()
            .is_some_and(|identity| identity.kind == DeviceKind::Simulated)
    }

    /// Host time from submission to completion, in nanoseconds.
    pub fn time_ns(&self) -> Option<Summary> {
        nanoseconds(self.samples.iter().map(|sample| sample.host))
    }

    /// Time by the device's clock, in nanoseconds.
    pub fn gpu_ns(&self) -> Option<Summary> {
        nanoseconds(self.samples.iter().filter_map(|sample| sample.gpu))
    }

    /// Time to move the inputs in and the output back, in nanoseconds.
    pub fn transfer_ns(&self) -> Option<Summary> {
        nanoseconds(self.transfers.iter().copied())
    }
}

fn nanoseconds(times: impl Iterator<Item = Duration>) -> Option<Summary> {
    Summary::of(times.map(|time| time.as_nanos() as f64))
}

/// Every path's result on one piece of work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results {
    /// What was computed.
    pub operation: Operation,
    /// One for each entry, in the entries' order.
    pub outcomes: Vec<Outcome>,
}

impl Results {
    /// The right answers from real devices with their median times in nanoseconds, fastest first.
    pub fn ranking(&self) -> Vec<(&Outcome, f64)> {
        let real = self
            .outcomes
            .iter()
            .filter(|outcome| !outcome.is_simulated());
        let mut ranking: Vec<_> = real
            .filter_map(|outcome| Some((outcome, outcome.time_ns()?.median)))
            .collect();
        ranking.sort_by(|a, b| a.1.total_cmp(&b.1));
        ranking
    }

    /// The fastest right answer that is not simulated.
    pub fn winner(&self) -> Option<&Outcome> {
        self.ranking().first().map(|ranked| ranked.0)
    }

    /// How many times slower the worst of the ranking is than the best, if it has two.
    pub fn spread(&self) -> Option<f64> {
        match self.ranking()[..] {
            [(_, best), .., (_, worst)] if best > 0.0 => Some(worst / best),
            _ => None,
        }
    }
}

//! The results of a race or a search, for a program to read or print.

use std::fmt;
use std::time::Duration;

use crate::engine::PathTuning;
use crate::ops::Form;
use crate::path::{DeviceKind, PathKind};
use crate::report::{Align, columns, time};
use crate::select::ProbeReason;
use crate::store::CandidateRecord;

/// How every variant did in one race. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Statistics {
    /// Why the race was run just now, or `None` if it is a remembered one.
    pub probed: Option<ProbeReason>,
    /// Each path's, then the custom ones.
    pub variants: Vec<VariantStatistics>,
}

/// How one variant did. Times are of one run with the data in place, and absent if it has a problem.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct VariantStatistics {
    /// Its path.
    pub path: PathKind,
    /// What kind of device it ran on, if its path opened. Only [`DeviceKind::Hardware`] gives a GPU's times.
    pub device_kind: Option<DeviceKind>,
    /// The kernel's configuration, or a custom variant's name.
    pub variant: Option<String>,
    /// Whether it ran the steps as one kernel, if the work has several.
    pub fused: Option<bool>,
    /// Whether it won the race.
    pub selected: bool,
    /// Why it has no right answer, starting with `wrong`, `unavailable`, `failed`, `crashed` or `timeout`.
    pub problem: Option<String>,
    /// Timed runs.
    pub samples: usize,
    /// The fastest.
    pub min: Option<Duration>,
    /// The median.
    pub median: Option<Duration>,
    /// The 95th percentile.
    pub p95: Option<Duration>,
    /// What a call spends on moving data in and out, beside that.
    pub transfer: Option<Duration>,
}

/// What tuning found on one path.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tuning {
    /// The path.
    pub path: PathKind,
    /// What kind of device it ran on, if it opened.
    pub device_kind: Option<DeviceKind>,
    /// The configuration that did best.
    pub winner: Option<String>,
    /// The default configuration's cost over the winner's.
    pub speedup: Option<f64>,
    /// Why the path could not be tuned.
    pub problem: Option<String>,
}

impl From<&PathTuning> for Tuning {
    fn from(it: &PathTuning) -> Self {
        let tuned = it.tuned.as_ref();
        Self {
            path: it.path,
            device_kind: it.advice.as_ref().map(|advice| advice.identity.kind),
            winner: tuned.and_then(|tuned| tuned.winner()?.variant.clone()),
            speedup: tuned.and_then(|tuned| Some(tuned.over_default?.estimate)),
            problem: it.error.as_ref().map(ToString::to_string),
        }
    }
}

impl Statistics {
    pub(super) fn new(candidates: Vec<CandidateRecord>, probed: Option<ProbeReason>) -> Self {
        let duration = |nanoseconds: f64| Duration::from_nanos(nanoseconds as u64);
        let variant = |candidate: CandidateRecord| {
            let times = candidate.time_ns();
            VariantStatistics {
                path: candidate.path,
                device_kind: candidate.kind(),
                variant: candidate.variant,
                fused: candidate.form.map(|form| form == Form::Fused),
                selected: candidate.selected,
                problem: candidate
                    .reason
                    .map(|reason| format!("{}: {reason}", candidate.status)),
                samples: candidate.samples.len(),
                min: times.map(|times| duration(times.min)),
                median: times.map(|times| duration(times.median)),
                p95: times.map(|times| duration(times.p95)),
                transfer: candidate.transfer_ns.map(duration),
            }
        };
        Self {
            probed,
            variants: candidates.into_iter().map(variant).collect(),
        }
    }
}

impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |it: &VariantStatistics| {
            let mark = if it.selected { "*" } else { " " };
            let form = it
                .fused
                .map_or("", |fused| if fused { " fused" } else { " unfused" });
            let mut row = vec![
                format!("{mark} {}", it.path),
                format!("{}{form}", it.variant.as_deref().unwrap_or("-")),
            ];
            let shown = |value: Option<Duration>| {
                value.map_or_else(|| "-".into(), |value| time(value.as_nanos() as f64))
            };
            match &it.problem {
                Some(problem) => row.push(problem.clone()),
                None => row.extend(
                    [it.min, it.median, it.p95, it.transfer]
                        .map(shown)
                        .into_iter()
                        .chain([it.samples.to_string()]),
                ),
            }
            row
        };
        let mut headings = vec![("  path", Align::Left), ("variant", Align::Left)];
        headings.extend(
            ["min", "median", "p95", "transfer", "samples"].map(|heading| (heading, Align::Right)),
        );
        f.write_str(&columns(
            &headings,
            &Vec::from_iter(self.variants.iter().map(row)),
        ))
    }
}

//! A race that changes no decision, and the most that each path can do, by which its result is judged.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::{Engine, StepCounts, StepTime};
use crate::ops::builtin::{Axpy, Gemm};
use crate::path::{DeviceKind, PathKind};
use crate::race::{EarlyStop, Protocol, Results};
use crate::select::ProbeReason;
use crate::store::{PeakRecord, Status};
use crate::work::{Choice, Operation, Work};

const SAMPLES: usize = 15;
const TIME_CAP: Duration = Duration::from_millis(400);

/// What our own kernels reach on a path, each on work that suits it. None where that failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Peaks {
    /// A run that does next to nothing.
    pub launch_ns: Option<f64>,
    /// `axpy` on vectors that outgrow the caches.
    pub gb_per_s: Option<f64>,
    /// A large `gemm`.
    pub gflops: Option<f64>,
}

/// A race, and all that is known beside it.
pub struct Explanation {
    /// The race.
    pub results: Results,
    /// Of each path that was timed.
    pub peaks: Vec<(PathKind, Peaks)>,
    /// For a job of several steps: each timed path's steps, the longest first.
    pub steps: Vec<(PathKind, Vec<StepTime>)>,
    /// For each simulated path that was right: its steps, in order.
    pub counts: Vec<(PathKind, Vec<StepCounts>)>,
    /// What `run` would use.
    pub current: Option<Current>,
}

/// The decision that holds for the work.
pub struct Current {
    /// Its winner.
    pub choice: Choice,
    /// When it was made.
    pub decided_at: SystemTime,
    /// Why its race was run.
    pub reason: Option<ProbeReason>,
    /// The sizes that it was made on, as `--shape` takes them.
    pub shape: String,
    /// Whether the race being explained made it.
    pub is_new: bool,
}

impl Engine {
    /// Races the work. A decision that holds is explained, not replaced.
    pub fn explain(&mut self, work: &Work) -> Explanation {
        let known = self.recall(&work.chain);
        let is_new = known.is_err();
        let (results, decision) = match known {
            Ok(decision) => (
                self.race_aside(work, PathKind::ALL, self.options.protocol),
                decision,
            ),
            Err(stale) => self.race(work, stale.reason),
        };
        let (reason, shape) = self.store.occasion(decision.race).unzip();
        let current = decision.ranking.first().map(|choice| Current {
            choice: choice.clone(),
            decided_at: decision.precedent.decided_at,
            reason: reason.flatten(),
            shape: shape.unwrap_or_default(),
            is_new,
        });
        let timed = results.path_ranking().into_iter();
        let steps = timed.filter_map(|it| Some((it.path, self.step_times(work, &it.choice)?)));
        let (steps, peaks) = (steps.collect(), self.peaks(&results));
        let mut counts = Vec::new();
        for outcome in results.by_path() {
            if outcome.is_simulated() && outcome.status == Status::Ok {
                match self.step_counts(work, &outcome.choice) {
                    Ok(steps) => counts.push((outcome.path, steps)),
                    Err(why) => {
                        (self.store).warn(&format!("{} has no counts: {why}", outcome.path))
                    }
                }
            }
        }
        Explanation {
            counts,
            steps,
            results,
            peaks,
            current,
        }
    }

    /// Races the candidates of some paths, and keeps no decision.
    fn race_aside(&mut self, work: &Work, paths: &[PathKind], protocol: Protocol) -> Results {
        self.quieten(paths, &work.chain);
        let (mut choices, _) = self.line_up(&work.chain);
        choices.retain(|choice| paths.contains(&choice.path));
        let mut entrants = self.entrants(choices, &work.chain);
        self.hold(&mut entrants, work, &protocol)
    }

    /// Measures and stores the peaks of every path that was timed in `results`, and is not simulated.
    fn peaks(&mut self, results: &Results) -> Vec<(PathKind, Peaks)> {
        let timed = results.path_ranking();
        // Radeons have caches of up to 128 MiB.
        let (length, side) = match timed
            .iter()
            .any(|it| it.kind() == Some(DeviceKind::Hardware))
        {
            true => (1 << 25, 2048),
            false => (1 << 22, 512),
        };
        let protocol = Protocol {
            warmups: Some(2),
            samples: SAMPLES,
            max_time: TIME_CAP,
            early_stop: EarlyStop::Never,
            ..Protocol::default()
        };
        let paths: Vec<_> = timed.iter().map(|outcome| outcome.path).collect();
        if paths.is_empty() {
            return Vec::new();
        }
        let works: [Operation; 3] = [
            Axpy::new(1, 1.5).into(),
            Axpy::new(length, 1.5).into(),
            Gemm::new(side, side, side).into(),
        ];
        let [launch, stream, product] = works
            .map(|operation| self.race_aside(&Work::random(operation.into(), 0), &paths, protocol));
        let peaks = |path| {
            let time = |race: &Results| {
                let best = race.ranking().into_iter().find(|it| it.path == path)?;
                Some(best.time_ns()?.median).filter(|&time| time > 0.0)
            };
            let peaks = Peaks {
                launch_ns: time(&launch),
                gb_per_s: time(&stream).map(|time| stream.chain.bytes() as f64 / time),
                gflops: time(&product).map(|time| product.chain.flops() as f64 / time),
            };
            (path, peaks)
        };
        let peaks: Vec<_> = paths.iter().copied().map(peaks).collect();
        for (outcome, &(path, peaks)) in timed.iter().zip(&peaks) {
            let Some(identity) = outcome.identity.clone() else {
                continue;
            };
            let record = PeakRecord {
                origin: self.origin.now(),
                identity,
                path,
                launch_ns: peaks.launch_ns,
                gb_per_s: peaks.gb_per_s,
                gflops: peaks.gflops,
            };
            self.store.save_peak(&record);
        }
        peaks
    }
}

//! The most that each path can do, by which other work on it is judged.

use std::time::Duration;

use serde::Serialize;

use super::{EarlyStop, Field, Outcome, Progress, Protocol, Results};
use crate::ops::{Axpy, Gemm, Operation, Work};
use crate::path::{DeviceKind, PathKind};
use crate::store::PeakRecord;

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

impl Field {
    /// Measures and stores the peaks of every path that was timed in `results`, and is not simulated.
    pub fn peaks(
        &mut self,
        results: &Results,
        mut progress: impl FnMut(Progress),
    ) -> Vec<(PathKind, Peaks)> {
        let timed = results.path_ranking();
        let is_on_a_gpu = |outcome: &&Outcome| {
            outcome
                .identity
                .as_ref()
                .is_some_and(|it| it.kind == DeviceKind::Hardware)
        };
        // Radeons have caches of up to 128 MiB.
        let (length, side) = match timed.iter().any(is_on_a_gpu) {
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
        let [launch, stream, product] = works.map(|operation| {
            self.rehearse(
                &Work::random(operation.into(), 0),
                Some(&paths),
                &protocol,
                &mut progress,
            )
        });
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
                origin: self.origin(),
                identity,
                path,
                launch_ns: peaks.launch_ns,
                gb_per_s: peaks.gb_per_s,
                gflops: peaks.gflops,
            };
            self.store().save_peak(&record);
        }
        peaks
    }
}

//! What limits a path, why it stands where it does, and what to try.

use serde::Serialize;

use super::{Account, Explanation, Stages};
use crate::engine::Peaks;
use crate::ops::Form;
use crate::path::{DeviceKind, PathKind};
use crate::race::{Outcome, Results};
use crate::report::layout::{figure, time};
use crate::store::Status;
use crate::tensor::DType;
use crate::work::Variant;

/// Under this share of its limit, a kernel has room to improve.
const ROOM_TO_IMPROVE: f64 = 0.5;

/// What sets the pace of some work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    /// The cost of a submission.
    Launches,
    /// Memory traffic.
    Memory,
    /// Arithmetic.
    Arithmetic,
}

/// The highest of the floors that a path's peaks put under some work.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Limit {
    /// Which it is.
    pub bound: Bound,
    /// The time that the work would take at that peak.
    pub floor_ns: f64,
    /// That over the time that it took. Work that fits a cache can pass 1.
    pub share: f64,
}

/// What one run asks of a path.
#[derive(Clone, Copy)]
struct Demand {
    submissions: usize,
    bytes: u64,
    flops: u64,
}

fn limit(demand: Demand, peaks: Peaks, nanoseconds: f64) -> Option<Limit> {
    // With a peak missing, the highest floor could be the one that is not known.
    let floors = [
        (
            Bound::Launches,
            demand.submissions.max(1) as f64 * peaks.launch_ns?,
        ),
        (Bound::Memory, demand.bytes as f64 / peaks.gb_per_s?),
        (Bound::Arithmetic, demand.flops as f64 / peaks.gflops?),
    ];
    let (bound, floor_ns) = floors.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let share = floor_ns / nanoseconds;
    // A user's kernel does not say how much it computes, so only the other two can be ruled in.
    (nanoseconds > 0.0 && (demand.flops > 0 || share >= ROOM_TO_IMPROVE)).then_some(Limit {
        bound,
        floor_ns,
        share,
    })
}

pub(super) fn account<'a>(explanation: &'a Explanation, outcome: &'a Outcome) -> Account<'a> {
    let results = &explanation.results;
    let time = outcome.time_ns().filter(|_| !outcome.is_simulated());
    let stages = time.map(|_| Stages::of(outcome));
    let peaks = explanation
        .peaks
        .iter()
        .find(|it| it.0 == outcome.path)
        .map(|it| it.1);
    let passes = results
        .chain
        .last()
        .passes(outcome.form.unwrap_or(Form::Fused));
    let demand = Demand {
        submissions: outcome.setup.as_ref().map_or(1, |setup| setup.submissions),
        bytes: passes.iter().sum(),
        flops: results.chain.flops(),
    };
    let limit = peaks
        .zip(time)
        .and_then(|(peaks, time)| limit(demand, peaks, time.median));
    Account {
        outcome,
        stages,
        peaks,
        limit,
        why: why(results, outcome),
        advice: stages.map_or_else(Vec::new, |stages| advice(results, outcome, stages, limit)),
    }
}

fn why(results: &Results, outcome: &Outcome) -> String {
    if outcome.status != Status::Ok {
        return format!(
            "{}: {}",
            outcome.status,
            outcome.reason.as_deref().unwrap_or_default()
        );
    }
    let ranking = results.path_ranking();
    let Some(place) = ranking.iter().position(|it| it.path == outcome.path) else {
        return match outcome.is_simulated() {
            true => "ran, and is not ranked: simulated time is not GPU time.".into(),
            false => "ran, and is not ranked.".into(),
        };
    };
    let counts_transfers = results.protocol.count_transfers;
    let against = |loser: &Outcome| {
        let factor = results
            .against_winner(loser)
            .map(|it| format!(" by {}x", figure(it.estimate)));
        let (cause, theirs, ours) =
            widest_gap(Stages::of(loser), Stages::of(ranking[0]), counts_transfers);
        (factor.unwrap_or_default(), cause, time(theirs), time(ours))
    };
    let is_tied = |other: &Outcome| results.tied().iter().any(|it| it.path == other.path);
    match (place, ranking.get(1)) {
        (0, None) => "wins, with no rival.".into(),
        (0, Some(second)) if is_tied(second) => format!(
            "wins a tie with {}: they differ by less than the noise.",
            second.path
        ),
        (0, Some(second)) => {
            let (factor, cause, theirs, ours) = against(second);
            format!(
                "beats {}{factor}, mostly on {cause}: {ours} against {theirs}.",
                second.path
            )
        }
        _ if is_tied(outcome) => format!(
            "ties with {}: they differ by less than the noise.",
            ranking[0].path
        ),
        _ => {
            let (factor, cause, ours, theirs) = against(outcome);
            format!(
                "loses to {}{factor}, mostly on {cause}: {ours} against {theirs}.",
                ranking[0].path
            )
        }
    }
}

/// The part of a call on which a loser is furthest behind, with its time there and the winner's.
fn widest_gap(loser: Stages, winner: Stages, counts_transfers: bool) -> (&'static str, f64, f64) {
    let parts = |stages: Stages| {
        let transfers = if counts_transfers {
            stages.transfers()
        } else {
            0.0
        };
        [
            stages.execute.unwrap_or(0.0),
            stages.submit.unwrap_or(0.0),
            transfers,
        ]
    };
    let (loser, winner) = (parts(loser), parts(winner));
    let gap = |part: &usize| loser[*part] - winner[*part];
    let part = (0..3).max_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap_or(0);
    (
        ["execution", "submission", "transfers"][part],
        loser[part],
        winner[part],
    )
}

fn advice(
    results: &Results,
    outcome: &Outcome,
    stages: Stages,
    limit: Option<Limit>,
) -> Vec<String> {
    let median = |outcome: &Outcome| outcome.time_ns().map_or(f64::INFINITY, |it| it.median);
    let on_gpu = outcome.path != PathKind::Cpu;
    let is_software = outcome
        .identity
        .as_ref()
        .is_some_and(|it| it.kind == DeviceKind::Software);
    let bound = limit.map(|limit| limit.bound);
    let is_fastest_in_place = results
        .ranking()
        .iter()
        .all(|other| median(outcome) <= median(other));
    let has_lost = results
        .winner()
        .is_some_and(|winner| winner.path != outcome.path);
    let is_job = results.chain.has_users_kernels();
    let hints = [
        (
            results.protocol.count_transfers
                && (stages.transfers() > median(outcome)
                    || (is_fastest_in_place && has_lost && on_gpu)),
            match is_job {
                true => "--resident, if your program keeps its data on the device",
                false => {
                    "keeping the data on the device, with a Sequence. --resident ranks the paths that way"
                }
            },
        ),
        (
            bound == Some(Bound::Launches),
            match is_job {
                true => "larger work, or more steps in the job",
                false => {
                    "giving each call more to do: larger work, or several operations in a Sequence"
                }
            },
        ),
        (
            bound == Some(Bound::Memory)
                && !is_job
                && results.chain.last().element_type() == DType::F32,
            "--dtype f16, which halves the traffic",
        ),
        (
            on_gpu
                && bound != Some(Bound::Launches)
                && outcome.choice.variant == Variant::Default
                && limit.is_none_or(|limit| limit.share < ROOM_TO_IMPROVE),
            "gpuderby tune with --budget 30, as the kernel is well short of the path's peak",
        ),
        (
            is_software,
            "a host with a GPU: this driver runs on the CPU",
        ),
    ];
    hints
        .into_iter()
        .filter(|hint| hint.0)
        .map(|hint| hint.1.into())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEAKS: Peaks = Peaks {
        launch_ns: Some(10_000.0),
        gb_per_s: Some(500.0),
        gflops: Some(20_000.0),
    };

    fn judged(bytes: u64, flops: u64, nanoseconds: f64) -> Option<(Bound, f64)> {
        let demand = Demand {
            submissions: 1,
            bytes,
            flops,
        };
        limit(demand, PEAKS, nanoseconds).map(|it| (it.bound, it.share))
    }

    #[test]
    fn the_highest_floor_is_the_bound() {
        assert_eq!(judged(12_000, 2000, 12_500.0), Some((Bound::Launches, 0.8)));
        assert_eq!(
            judged(200_000_000, 1 << 25, 500_000.0),
            Some((Bound::Memory, 0.8))
        );
        assert_eq!(
            judged(50_000_000, 16_000_000_000, 4e6),
            Some((Bound::Arithmetic, 0.2))
        );
    }

    #[test]
    fn no_bound_is_claimed_on_incomplete_knowledge() {
        assert_eq!(
            judged(200_000_000, 0, 500_000.0),
            Some((Bound::Memory, 0.8))
        );
        assert_eq!(judged(200_000_000, 0, 5e6), None);
        let (demand, peaks) = (
            Demand {
                submissions: 1,
                bytes: 8,
                flops: 8,
            },
            Peaks {
                gflops: None,
                ..PEAKS
            },
        );
        assert_eq!(limit(demand, peaks, 1e4), None);
    }

    #[test]
    fn transfers_are_blamed_only_when_they_count() {
        let stages = |execute, submit, upload| Stages {
            execute: Some(execute),
            submit,
            upload,
            ..Stages::default()
        };
        let (gpu, cpu) = (
            stages(5.0, Some(30.0), Some(90.0)),
            stages(20.0, None, None),
        );
        assert_eq!(widest_gap(gpu, cpu, true), ("transfers", 90.0, 0.0));
        assert_eq!(widest_gap(gpu, cpu, false), ("submission", 30.0, 0.0));
        assert_eq!(widest_gap(cpu, gpu, false), ("execution", 20.0, 5.0));
    }
}

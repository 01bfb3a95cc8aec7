//! The JSON forms of results. Fields may be added, but are never renamed or removed.

use serde_json::{Map, Value, json};

use crate::exec::Transfer;
use crate::race::{Outcome, Results};
use crate::select::ProbeReason;

/// The `schema` field of every object.
pub const SCHEMA: u32 = 1;

/// What all the races of one probe share.
#[derive(Clone, Debug)]
pub struct Probe {
    /// Tells this probe from any other.
    pub run_id: String,
    /// The user's name for it.
    pub label: Option<String>,
    /// Whether the GPU's clocks were held stable.
    pub stable_clocks: bool,
    /// With `--matched`, what still differs between the paths.
    pub still_differs: Option<Vec<&'static str>>,
}

/// One race.
pub fn race(probe: &Probe, results: &Results) -> Value {
    let operation = results.chain.last();
    let with_variants = |best: &Outcome| {
        let own = results.outcomes.iter().filter(|it| it.path == best.path);
        let mut row = candidate(results, best);
        row["variants"] = own.map(|it| candidate(results, it)).collect();
        row
    };
    let paths: Vec<_> = results.by_path().into_iter().map(with_variants).collect();
    json!({
        "schema": SCHEMA,
        "run_id": probe.run_id,
        "label": probe.label,
        "op": operation.name(),
        "shape": object(operation.dimensions()),
        "settings": object(operation.settings()),
        "inputs": Vec::from_iter(operation.inputs().into_iter().map(|array| array.name)),
        "dtype": operation.element_type(),
        "flops": operation.flops(),
        "bytes": operation.bytes(),
        "max_time_s": results.protocol.max_time.as_secs_f64(),
        "objective": results.protocol.objective,
        "counts_transfers": results.protocol.count_transfers,
        "still_differs": probe.still_differs,
        "clocks": if probe.stable_clocks { "stable" } else { "default" },
        "selected": results.winner().map(|winner| winner.path),
        "spread": results.spread(),
        "tied": Vec::from_iter(results.tied().iter().map(|outcome| outcome.path)),
        "disagreement": Some(&results.disagreement).filter(|groups| !groups.is_empty()),
        "provisional": results.is_provisional(),
        "foreign_load_percent": results.foreign_load,
        "host_load_percent": results.host_load,
        "paths": paths,
    })
}

/// Several races.
pub fn races(probe: &Probe, races: &[Results]) -> Value {
    let results: Vec<_> = races.iter().map(|results| race(probe, results)).collect();
    json!({ "schema": SCHEMA, "run_id": probe.run_id, "label": probe.label, "results": results })
}

/// The races of a sweep, with the places in `results` at which the winner changes.
pub fn sweep(probe: &Probe, sizes: &[Results]) -> Value {
    let mut sweep = races(probe, sizes);
    sweep["crossovers"] = super::crossovers(sizes).into();
    sweep
}

/// The path that did a `run`, and why it probed first, if it did.
pub fn run(results: &Results, outcome: &Outcome, probed: Option<ProbeReason>) -> Value {
    let (identity, setup) = (outcome.identity.as_ref(), outcome.setup.as_ref());
    json!({
        "schema": SCHEMA,
        "op": results.chain.last().name(),
        "shape": object(results.chain.last().dimensions()),
        "dtype": results.chain.last().element_type(),
        "path": outcome.path,
        "device": identity.map(|identity| &identity.device),
        "device_kind": identity.map(|identity| identity.kind),
        "driver": identity.map(|identity| &identity.driver),
        "variant": setup.map(|setup| &setup.variant),
        "fusion": outcome.form,
        "dispatches": setup.map(|setup| setup.dispatches),
        "checked_against": outcome.basis,
        "notes": results.notes(),
        "max_error": outcome.max_error,
        "probed": probed,
    })
}

fn candidate(results: &Results, outcome: &Outcome) -> Value {
    let (identity, setup) = (outcome.identity.as_ref(), outcome.setup.as_ref());
    let median = outcome
        .time_ns()
        .map(|times| times.median)
        .filter(|&median| median > 0.0 && !outcome.is_simulated());
    let rate = |work: u64| {
        median
            .filter(|_| work > 0)
            .map(|nanoseconds| work as f64 / nanoseconds)
    };
    json!({
        "path": outcome.path,
        "status": outcome.status,
        "reason": outcome.reason,
        "device": identity.map(|identity| &identity.device),
        "device_kind": identity.map(|identity| identity.kind),
        "driver": identity.map(|identity| &identity.driver),
        "variant": outcome.variant,
        "fusion": outcome.form,
        "dispatches": setup.map(|setup| setup.dispatches),
        "submissions": setup.map(|setup| setup.submissions),
        "checked_against": outcome.basis,
        "notes": outcome.notes,
        "max_error": outcome.max_error,
        "warmups": outcome.warmups,
        "samples": outcome.samples.len(),
        "hit_time_cap": outcome.hit_time_cap,
        "converged": outcome.converged,
        "flagged": outcome.samples.iter().filter(|sample| sample.flagged).count(),
        "time_ns": outcome.time_ns(),
        "gpu_ns": outcome.gpu_ns(),
        "transfer_ns": outcome.transfers(Transfer::total),
        "watts": outcome.watts(),
        "joules": outcome.joules(),
        "ratio": results.against_winner(outcome),
        "gflops": rate(results.chain.last().flops()),
        "gb_per_s": rate(results.chain.last().bytes()),
    })
}

pub(super) fn object(pairs: Vec<(&str, impl Into<Value>)>) -> Map<String, Value> {
    pairs
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value.into()))
        .collect()
}

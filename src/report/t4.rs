//! Results in T4, the auto-tuning community's format: version 1.0.0 of its results schema.

use serde_json::{Value, json};

use super::layout::date;
use crate::path::{Identity, PathKind};
use crate::select::Summary;
use crate::store::{CandidateRecord, Origin, RaceRecord, Records, Status, TrialRecord, Workload};

const NS_PER_MS: f64 = 1e6;

/// An entry for each configuration that tuning tried, and for each candidate of a race.
pub fn document(records: &Records) -> Value {
    let candidates = (records.races.iter())
        .flat_map(|race| race.candidates.iter().map(move |it| candidate(race, it)));
    json!({
        "schema_version": "1.0.0",
        "metadata": {"timeunit": "milliseconds"},
        "results": Vec::from_iter(records.tuning.iter().map(trial).chain(candidates)),
    })
}

fn trial(trial: &TrialRecord) -> Value {
    let mut configuration = configuration(&trial.workload, trial.path, Some(&trial.identity));
    configuration["variant"] = json!(trial.kernel.name);
    for (axis, value) in trial.kernel.values.iter().enumerate() {
        configuration[format!("value_{axis}")] = json!(value);
    }
    entry(
        &trial.origin,
        configuration,
        trial.status,
        &trial.objective,
        &trial.costs,
    )
}

fn candidate(race: &RaceRecord, candidate: &CandidateRecord) -> Value {
    let mut configuration =
        configuration(&race.workload, candidate.path, candidate.identity.as_ref());
    configuration["variant"] = json!(candidate.variant);
    configuration["fusion"] = json!(candidate.form);
    configuration["conditions"] = json!(race.conditions);
    entry(
        &race.origin,
        configuration,
        candidate.status,
        "time",
        &candidate.host_times(),
    )
}

fn configuration(workload: &Workload, path: PathKind, identity: Option<&Identity>) -> Value {
    json!({
        "op": workload.op,
        "shape": workload.shape,
        "settings": workload.settings,
        "dtype": workload.dtype,
        "workload": workload.id(),
        "path": path,
        "device": identity.map(|it| &it.device),
        "device_kind": identity.map(|it| it.kind),
        "driver": identity.map(|it| &it.driver),
    })
}

/// `costs` are nanoseconds, or joules if the objective is energy.
fn entry(
    origin: &Origin,
    mut configuration: Value,
    status: Status,
    objective: &str,
    costs: &[f64],
) -> Value {
    configuration["host"] = json!(origin.host);
    let is_time = objective == "time";
    let (scale, unit) = if is_time {
        (NS_PER_MS, "ms")
    } else {
        (1.0, "J")
    };
    let costs = Vec::from_iter(costs.iter().map(|cost| cost / scale));
    let median = Summary::of(costs.iter().copied())
        .map(|costs| json!({"name": objective, "value": costs.median, "unit": unit}));
    json!({
        "timestamp": date(origin.unix_time),
        "configuration": configuration,
        "times": {"runtimes": if is_time { &costs[..] } else { &[] }},
        "invalidity": match status {
            Status::Ok => "correct",
            Status::Wrong => "correctness",
            Status::Unavailable => "constraints",
            Status::Timeout => "timeout",
            _ => "runtime",
        },
        "correctness": u8::from(status == Status::Ok),
        "measurements": Vec::from_iter(median),
        "objectives": [objective],
    })
}

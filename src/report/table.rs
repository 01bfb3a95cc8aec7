//! A race as a table for a terminal.

use super::layout::{Align, columns, figure, time};
use crate::ops::Operation;
use crate::path::DeviceKind;
use crate::race::{Outcome, Results, Status};

const HEADINGS: [(&str, Align); 12] = [
    ("path", Align::Left),
    ("status", Align::Left),
    ("kind", Align::Left),
    ("error", Align::Right),
    ("min", Align::Right),
    ("median", Align::Right),
    ("mean", Align::Right),
    ("stddev", Align::Right),
    ("p95", Align::Right),
    ("GFLOPS", Align::Right),
    ("vs best", Align::Right),
    ("samples", Align::Right),
];
const RATE_COLUMN: usize = 9;

/// The operation as its options would describe it.
pub fn title(operation: &Operation) -> String {
    let sizes: Vec<_> = operation
        .dimensions()
        .iter()
        .map(|(letter, size)| format!("{letter}={size}"))
        .collect();
    let settings: String = operation
        .settings()
        .iter()
        .map(|(name, value)| format!(" {name}={value}"))
        .collect();
    format!("{} f32 {}{settings}", operation.name(), sizes.join(","))
}

/// The title, a row a path with the fastest first, and the verdict.
pub fn race(results: &Results) -> String {
    let (operation, ranking) = (&results.operation, results.ranking());
    let mut headings = HEADINGS;
    // With less than one operation a byte, memory sets the pace.
    let work = if operation.flops() < operation.bytes() {
        headings[RATE_COLUMN].0 = "GB/s";
        operation.bytes()
    } else {
        operation.flops()
    };

    let best = ranking.first().map_or(0.0, |ranked| ranked.1);
    let mut rows: Vec<_> = ranking
        .iter()
        .map(|(outcome, _)| timed_row(outcome, work, best))
        .collect();
    let (right, others): (Vec<_>, Vec<_>) = results
        .outcomes
        .iter()
        .partition(|outcome| outcome.status == Status::Ok);
    for outcome in right.into_iter().filter(|outcome| outcome.is_simulated()) {
        let mut row = verdict_cells(outcome);
        row.push("checked, not ranked: simulated time is not GPU time".into());
        rows.push(row);
    }
    rows.extend(others.into_iter().map(|outcome| {
        let reason = outcome.reason.clone().unwrap_or_default();
        vec![outcome.path.to_string(), outcome.status.to_string(), reason]
    }));
    format!(
        "{}\n\n{}\n{}\n",
        title(operation),
        columns(&headings, &rows),
        verdict(results)
    )
}

fn verdict_cells(outcome: &Outcome) -> Vec<String> {
    let kind = outcome
        .identity
        .as_ref()
        .map(|identity| identity.kind.to_string());
    let error = outcome.max_error.map(|error| {
        if error == 0.0 {
            "0".into()
        } else {
            format!("{error:.1e}")
        }
    });
    vec![
        outcome.path.to_string(),
        outcome.status.to_string(),
        or_dash(kind),
        or_dash(error),
    ]
}

fn timed_row(outcome: &Outcome, work: u64, best: f64) -> Vec<String> {
    let mut row = verdict_cells(outcome);
    if let Some(times) = outcome.time_ns() {
        let statistics = [
            Some(times.min),
            Some(times.median),
            Some(times.mean),
            times.stddev,
            Some(times.p95),
        ];
        row.extend(statistics.map(|value| or_dash(value.map(time))));
        row.push(or_dash(
            (work > 0 && times.median > 0.0).then(|| figure(work as f64 / times.median)),
        ));
        row.push(or_dash(
            (best > 0.0).then(|| format!("{}x", figure(times.median / best))),
        ));
        row.push(format!(
            "{}{}",
            outcome.samples.len(),
            if outcome.hit_time_cap { "*" } else { " " }
        ));
    }
    row
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".into())
}

fn verdict(results: &Results) -> String {
    let Some(winner) = results.winner() else {
        let any_right = results
            .outcomes
            .iter()
            .any(|outcome| outcome.status == Status::Ok);
        return format!(
            "No winner: {}.",
            if any_right {
                "only simulated paths ran"
            } else {
                "no path gave a right answer"
            }
        );
    };
    let spread = results
        .spread()
        .map(|spread| format!(" The spread from best to worst is {}x.", figure(spread)));
    format!("Winner: {}.{}", winner.path, spread.unwrap_or_default())
}

/// Each path's device and driver, once for any number of races.
pub fn devices(races: &[Results]) -> String {
    let opened = races
        .iter()
        .flat_map(|results| &results.outcomes)
        .filter_map(|o| Some((o.path, o.identity.as_ref()?)));
    let mut rows = Vec::new();
    let mut any_software = false;
    for (path, identity) in opened {
        let row = vec![
            path.to_string(),
            identity.kind.to_string(),
            identity.device.clone(),
            identity.driver.clone(),
        ];
        any_software |= identity.kind == DeviceKind::Software;
        if !rows.contains(&row) {
            rows.push(row);
        }
    }
    if rows.is_empty() {
        return String::new();
    }
    let mut text = columns(
        &["path", "kind", "device", "driver"].map(|heading| (heading, Align::Left)),
        &rows,
    ) + "\n";
    if any_software {
        text += "Software drivers run on the CPU: their times say nothing of any GPU.\n";
    }
    text
}

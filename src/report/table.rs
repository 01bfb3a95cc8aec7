//! A race as a table for a terminal.

use super::crossovers;
use super::layout::{Align, columns, figure, time};
use crate::ops::Form;
use crate::path::{DeviceKind, PathKind};
use crate::race::{Outcome, Results};
use crate::select::Objective;
use crate::store::Status;

const HEADINGS: [(&str, Align); 13] = [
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
    ("transfer", Align::Right),
    ("vs best", Align::Right),
    ("samples", Align::Right),
];
const RATE_COLUMN: usize = 9;

/// The title, a row a candidate with the fastest first, and the verdict.
pub fn race(results: &Results) -> String {
    let operation = results.chain.last();
    let mut headings = HEADINGS;
    let work;
    (headings[RATE_COLUMN].0, work) = rate_unit(operation.flops(), operation.bytes());

    let (right, others): (Vec<_>, Vec<_>) = results
        .outcomes
        .iter()
        .partition(|outcome| outcome.status == Status::Ok);
    let timed = results
        .preferences()
        .filter(|outcome| !outcome.is_simulated());
    let mut rows: Vec<_> = timed
        .map(|outcome| timed_row(results, outcome, work))
        .collect();
    for outcome in right.into_iter().filter(|outcome| outcome.is_simulated()) {
        let mut row = verdict_cells(results, outcome);
        let done = if outcome.basis.is_some() {
            "checked"
        } else {
            "run"
        };
        row.push(format!(
            "{done}, not ranked: simulated time is not GPU time"
        ));
        rows.push(row);
    }
    let mut above = None;
    rows.extend(others.into_iter().map(|outcome| {
        let reason = outcome.reason.as_deref().unwrap_or_default();
        let is_repeat = above.replace(reason) == Some(reason) && outcome.status == Status::Wrong;
        let reason = if is_repeat { "the same" } else { reason };
        vec![
            label(results, outcome),
            outcome.status.to_string(),
            reason.into(),
        ]
    }));
    format!(
        "{}\n\n{}\n{}\n",
        operation,
        columns(&headings, &rows),
        verdict(results)
    )
}

/// The unit of a rate, and the work that it counts. With less than one operation a byte, memory sets the pace.
pub(super) fn rate_unit(flops: u64, bytes: u64) -> (&'static str, u64) {
    if flops < bytes {
        ("GB/s", bytes)
    } else {
        ("GFLOPS", flops)
    }
}

/// The path, and what tells the candidate from the path's others.
pub(super) fn label(results: &Results, outcome: &Outcome) -> String {
    let own = || results.outcomes.iter().filter(|it| it.path == outcome.path);
    let is_contested =
        own().any(|other| other.choice.variant != outcome.choice.variant || other.choice.graph);
    let variant = outcome.variant.clone().filter(|_| is_contested);
    candidate_name(outcome.path, variant, outcome.form)
}

pub(super) fn candidate_name(
    path: PathKind,
    variant: Option<String>,
    form: Option<Form>,
) -> String {
    let form = form.map(|form| match form {
        Form::Fused => "fused".into(),
        Form::Separate => "unfused".into(),
        Form::Naive => "naive".into(),
    });
    Vec::from_iter([path.to_string()].into_iter().chain(variant).chain(form)).join(" ")
}

fn verdict_cells(results: &Results, outcome: &Outcome) -> Vec<String> {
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
        label(results, outcome),
        outcome.status.to_string(),
        or_dash(kind),
        or_dash(error),
    ]
}

fn timed_row(results: &Results, outcome: &Outcome, work: u64) -> Vec<String> {
    let mut row = verdict_cells(results, outcome);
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
        row.push(or_dash(outcome.transfer_ns.map(time)));
        row.push(or_dash(
            results
                .against_winner(outcome)
                .map(|ratio| format!("{}x", figure(ratio.estimate))),
        ));
        row.push(format!(
            "{}{}",
            outcome.samples.len(),
            if outcome.hit_time_cap { "*" } else { " " }
        ));
    }
    row
}

/// Nanoseconds or joules.
pub(super) fn amount(cost: f64, is_energy: bool) -> String {
    match is_energy {
        true => format!("{} mJ", figure(cost * 1e3)),
        false => time(cost),
    }
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".into())
}

fn verdict(results: &Results) -> String {
    let mut lines = vec![match results.winner() {
        Some(winner) => winning(results, winner),
        None if !results.disagreement.is_empty() => {
            let groups = results
                .disagreement
                .iter()
                .map(|group| format!("\n- {}", group.join(", ")));
            format!(
                "No winner: the answers disagree, and a majority need not be right. Look for invocations that \
                 race or stray. `expect` in the job settles it, and `rtol` and `atol` allow for \
                 rounding. Each line has one answer:{}",
                String::from_iter(groups)
            )
        }
        None if results.preferences().next().is_none() => {
            "No winner: no path gave a right answer.".into()
        }
        None if results.protocol.objective == Objective::Energy => {
            "No winner: no real GPU here has a power sensor.".into()
        }
        None => "No winner: only simulated paths ran.".into(),
    }];
    let energy = |outcome: &Outcome| {
        let (joules, watts) = (outcome.joules()?.median, outcome.watts()?.median);
        Some(format!(
            "{} {} mJ at {} W",
            outcome.path,
            figure(joules * 1e3),
            figure(watts)
        ))
    };
    let energies: Vec<_> = results
        .path_ranking()
        .into_iter()
        .filter_map(energy)
        .collect();
    let caveat = if results.protocol.objective == Objective::Energy {
        ""
    } else {
        ", roughly, as the sensor averages over all paths"
    };
    lines.extend(
        (!energies.is_empty()).then(|| format!("Energy a run{caveat}: {}.", energies.join(", "))),
    );

    let flagged = results
        .outcomes
        .iter()
        .filter(|outcome| outcome.kind() != Some(DeviceKind::Host))
        .flat_map(|outcome| &outcome.samples)
        .filter(|sample| sample.flagged)
        .count();
    if let Some(load) = results.foreign_load {
        lines.push(format!(
            "Other work was keeping the GPU {load:.0}% busy, so its samples are flagged."
        ));
    } else if flagged > 0 {
        lines.push(format!(
            "{flagged} samples were taken while the GPU was throttled or short of memory, and are flagged."
        ));
    }
    if let Some(load) = results.host_load {
        lines.push(format!(
            "Other work was keeping the host's cores {load:.0}% busy, so the cpu path's samples are flagged."
        ));
    }
    if results.is_provisional() {
        lines.push("A path had only flagged samples, so this choice is provisional.".into());
    }
    lines.extend(results.notes().iter().map(|note| format!("Note: {note}.")));
    lines.join("\n")
}

fn winning(results: &Results, winner: &Outcome) -> String {
    let tied: Vec<_> = results
        .tied()
        .iter()
        .map(|outcome| outcome.path.name())
        .collect();
    let margin = results
        .path_ranking()
        .get(1)
        .and_then(|second| Some((second.path, results.against_winner(second)?)));
    let margin = match margin {
        _ if !tied.is_empty() => format!(", tied with {}", tied.join(" and ")),
        Some((second, ratio)) => {
            let [estimate, low, high] = [ratio.estimate, ratio.low, ratio.high].map(figure);
            let interval = if ratio.high.is_finite() {
                format!(" (95% interval: {low} to {high})")
            } else {
                String::new()
            };
            format!(", {estimate}x ahead of {second}{interval}")
        }
        None => String::new(),
    };
    let spread = results
        .spread()
        .map(|spread| format!(" The spread from best to worst is {}x.", figure(spread)));
    format!(
        "Winner: {}{margin}.{}",
        label(results, winner),
        spread.unwrap_or_default()
    )
}

/// A row for each size of a sweep, showing where the winner changes.
pub fn sweep(races: &[Results]) -> String {
    let name = races.first().map_or("", |race| race.chain.name());
    let table = costs(
        races,
        "shape",
        |race| race.chain.shape(),
        &crossovers(races),
    );
    format!("The cost of one call to {name}, by size\n\n{table}")
}

/// A row for each piece of work of a suite.
pub fn suite(races: &[Results]) -> String {
    let table = costs(races, "work", |race| race.chain.last().to_string(), &[]);
    format!("The cost of one call\n\n{table}")
}

/// Each path's cost in each race, and the winner, marked at the races that `changes` lists.
fn costs(
    races: &[Results],
    heading: &str,
    name: fn(&Results) -> String,
    changes: &[usize],
) -> String {
    let cost_on = |race: &Results, path| {
        let mut ranking = race.ranking().into_iter();
        ranking.find(|outcome| outcome.path == path)?.cost
    };
    let is_timed = |path: &PathKind| races.iter().any(|race| cost_on(race, *path).is_some());
    let timed: Vec<_> = PathKind::ALL.iter().copied().filter(is_timed).collect();
    let mut headings = vec![(heading, Align::Left)];
    headings.extend(timed.iter().map(|path| (path.name(), Align::Right)));
    headings.push(("winner", Align::Left));

    let row = |(index, race): (usize, &Results)| {
        let cost = |cost| amount(cost, race.protocol.objective == Objective::Energy);
        let mut row = vec![name(race)];
        row.extend(
            timed
                .iter()
                .map(|&path| or_dash(cost_on(race, path).map(cost))),
        );
        let note = if changes.contains(&index) {
            "  <- changes here"
        } else if race.tied().is_empty() {
            ""
        } else {
            " (tie)"
        };
        row.push(format!(
            "{}{note}",
            or_dash(race.winner().map(|winner| winner.path.to_string()))
        ));
        row
    };
    columns(
        &headings,
        &Vec::from_iter(races.iter().enumerate().map(row)),
    )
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

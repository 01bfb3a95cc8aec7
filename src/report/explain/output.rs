//! An explanation as text and as JSON.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::counts::{self, STEPS_SHOWN};
use super::{Account, Bound, Limit};
use crate::engine::{Current, Explanation, Peaks, StepTime};
use crate::race::Outcome;
use crate::report::json::{SCHEMA, object};
use crate::report::layout::{Align, columns, figure, time};
use crate::report::table::label;
use crate::select::ProbeReason;
use crate::terminal::printable;

/// The JSON object of `explain`.
pub fn json(explanation: &Explanation) -> Value {
    let (results, operation) = (&explanation.results, explanation.results.chain.last());
    let path = |account: Account| {
        let (outcome, identity) = (account.outcome, account.outcome.identity.as_ref());
        let counted = explanation.counts.iter().find(|it| it.0 == outcome.path);
        json!({
            "path": outcome.path,
            "status": outcome.status,
            "reason": outcome.reason,
            "device": identity.map(|it| &it.device),
            "device_kind": identity.map(|it| it.kind),
            "driver": identity.map(|it| &it.driver),
            "variant": outcome.variant,
            "fusion": outcome.form,
            "stages_ns": account.stages,
            "peaks": account.peaks,
            "bound": account.limit.map(|it| it.bound),
            "floor_ns": account.limit.map(|it| it.floor_ns),
            "share_of_peak": account.limit.map(|it| it.share),
            "ratio": results.against_winner(outcome),
            "why": account.why,
            "advice": account.advice,
            "counts": counted.map(|it| counts::total(&it.1)),
            "steps": counted.map(|it| &it.1),
            "step_times": steps_of(explanation, outcome),
        })
    };
    let current = |current: &Current| {
        let since_1970 = current.decided_at.duration_since(SystemTime::UNIX_EPOCH);
        json!({
            "path": current.choice.path,
            "fusion": current.choice.form,
            "unix_time": since_1970.unwrap_or_default().as_secs_f64(),
            "probed": current.reason,
            "shape": current.shape,
            "is_new": current.is_new,
        })
    };
    json!({
        "schema": SCHEMA,
        "op": operation.name(),
        "shape": object(operation.dimensions()),
        "settings": object(operation.settings()),
        "dtype": operation.element_type(),
        "selected": results.winner().map(|winner| winner.path),
        "current": explanation.current.as_ref().map(current),
        "paths": Vec::from_iter(explanation.accounts().into_iter().map(path)),
    })
}

/// Where the time goes, a paragraph on each path, and the choice that holds.
pub fn text(explanation: &Explanation) -> String {
    let (results, accounts) = (&explanation.results, explanation.accounts());
    let row = |account: &Account| {
        let it = account.stages?;
        let kind = account.outcome.identity.as_ref()?.kind.to_string();
        let times = [
            it.compile,
            it.record,
            it.first_run,
            it.upload,
            it.submit,
            it.execute,
            it.download,
        ];
        let times = times.map(|stage| stage.map_or_else(|| "-".into(), time));
        Some(
            [label(results, account.outcome), kind]
                .into_iter()
                .chain(times)
                .collect(),
        )
    };
    let rows: Vec<_> = accounts.iter().filter_map(row).collect();
    let mut text = format!("{}\n\n", results.chain.last());
    if !rows.is_empty() {
        let mut headings = vec![("path", Align::Left), ("kind", Align::Left)];
        let stages = [
            "compile",
            "record",
            "first run",
            "upload",
            "submit",
            "execute",
            "download",
        ];
        headings.extend(stages.map(|stage| (stage, Align::Right)));
        text += &columns(&headings, &rows);
        text += "The first three are paid once, and the last four at each call.\n\n";
    }
    text += &counts::table(explanation);
    for account in &accounts {
        text += &format!("{} {}\n", account.outcome.path, account.why);
        text.extend(
            account
                .peaks
                .map(|peaks| format!("  {}\n", pace(account.limit, peaks))),
        );
        text.extend(account.advice.iter().map(|hint| format!("  Try {hint}.\n")));
        text.extend(steps_of(explanation, account.outcome).map(longest));
    }
    text + "\n" + &choice(explanation) + "\n"
}

fn steps_of<'a>(explanation: &'a Explanation, outcome: &Outcome) -> Option<&'a [StepTime]> {
    let (_, steps) = explanation.steps.iter().find(|it| it.0 == outcome.path)?;
    Some(steps)
}

fn longest(steps: &[StepTime]) -> String {
    let total = steps.iter().map(|it| it.ns).sum::<f64>().max(1.0);
    let line = |StepTime { step, name, ns }: &StepTime| {
        let (time, share, name) = (time(*ns), 100.0 * ns / total, printable(name));
        format!("    {time:>8} {share:3.0}%  step {step} ({name})\n")
    };
    let lines = String::from_iter(steps.iter().take(STEPS_SHOWN).map(line));
    format!("  Its longest steps, by the device's clock:\n{lines}")
}

fn pace(limit: Option<Limit>, peaks: Peaks) -> String {
    let (Some(launch), Some(bandwidth), Some(arithmetic)) =
        (peaks.launch_ns, peaks.gb_per_s, peaks.gflops)
    else {
        return "Its peaks could not all be measured.".into();
    };
    let finding = match limit {
        None => "Neither launches nor one pass over the arrays explains its time, which leaves arithmetic or scattered access".into(),
        Some(Limit { bound, share, .. }) => {
            let bound = match bound {
                Bound::Launches => "launches",
                Bound::Memory => "memory",
                Bound::Arithmetic => "arithmetic",
            };
            format!("Bound by {bound}, at {:.0}% of that peak", 100.0 * share)
        }
    };
    format!(
        "{finding}. Peaks: {} a launch, {} GB/s, {} GFLOPS.",
        time(launch),
        figure(bandwidth),
        figure(arithmetic)
    )
}

fn choice(explanation: &Explanation) -> String {
    let Some(current) = &explanation.current else {
        return "No path could be chosen.".into();
    };
    let when = match current.decided_at.elapsed().unwrap_or_default().as_secs() {
        _ if current.is_new => "just now".into(),
        seconds @ ..120 => format!("{seconds} s ago"),
        seconds @ ..7200 => format!("{} minutes ago", seconds / 60),
        seconds @ ..172_800 => format!("{} hours ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    };
    let why = current.reason.map_or("", |reason| match reason {
        ProbeReason::FirstRun => ", as the work had not been raced before",
        ProbeReason::SizeChanged => ", as no size near it had been raced",
        ProbeReason::DeviceChanged => ", as the device had changed",
        ProbeReason::DriverChanged => ", as a driver had changed",
        ProbeReason::KernelChanged => ", as a kernel had changed",
        ProbeReason::Expired => ", as the last choice had expired",
        ProbeReason::Drift => ", as the last winner had slowed or failed",
        ProbeReason::Manual => ", on request",
    });
    let mut text = format!(
        "The current choice is {}. It was made {when} at {}{why}.",
        current.choice, current.shape
    );
    let results = &explanation.results;
    let is_simulated = |it: &Outcome| it.path == current.choice.path && it.is_simulated();
    if results.outcomes.iter().any(is_simulated) {
        text += " It holds on the simulator only.";
    }
    let holds_on = results
        .tied()
        .iter()
        .any(|it| it.path == current.choice.path);
    if let Some(winner) = results
        .winner()
        .filter(|it| it.path != current.choice.path && !holds_on)
    {
        text += &format!(" Today {} is ahead: probe would choose again.", winner.path);
    }
    text
}

//! The optimiser's advice and the tuner's findings, as text and as JSON.

use serde_json::{Value, json};

use super::json::{SCHEMA, object};
use super::layout::{Align, columns, figure, time};
use crate::engine::{Advice, PathTuning, Tuned};
use crate::ops::{Config, Geometry};
use crate::path::DeviceKind;
use crate::select::{Ratio, Summary};
use crate::store::{Status, Trial};
use crate::work::Operation;

/// The JSON object of `tune`.
pub fn json(operation: &Operation, budget: usize, findings: &[PathTuning]) -> Value {
    json!({
        "schema": SCHEMA,
        "op": operation.name(),
        "shape": object(operation.dimensions()),
        "settings": object(operation.settings()),
        "dtype": operation.element_type(),
        "budget": budget,
        "paths": Vec::from_iter(findings.iter().map(path_json)),
    })
}

fn path_json(finding: &PathTuning) -> Value {
    let (advice, error) = (finding.advice.as_ref(), finding.error.as_ref());
    json!({
        "path": finding.path,
        "status": error.map_or(Status::Ok, Status::from),
        "reason": error.map(ToString::to_string),
        "device": advice.map(|it| &it.identity.device),
        "device_kind": advice.map(|it| it.identity.kind),
        "driver": advice.map(|it| &it.identity.driver),
        "vendor": advice.map(|it| it.limits.vendor),
        "wave_size": advice.map(|it| it.limits.machine().wave_size),
        "default": advice.map(|it| kernel_json(it, &it.default)),
        "last_winner": advice.and_then(|it| Some(kernel_json(it, it.last_winner.as_ref()?))),
        "configurations": advice.map(|it| it.space.len()),
        "prebuilt_only": advice.map(|it| it.is_prebuilt_only),
        "search": advice.zip(finding.tuned.as_ref()).map(search_json),
    })
}

fn kernel_json(advice: &Advice, config: &Config) -> Value {
    let geometry = advice.geometry(config);
    let footprint = geometry.and_then(Geometry::known_footprint);
    json!({
        "variant": config.name,
        "workgroup": geometry.map(|it| it.workgroup),
        "tile": geometry.and_then(|it| it.tile),
        "registers": footprint.map(|it| it.registers),
        "shared_bytes": geometry.map(|it| it.footprint.shared_bytes),
        "occupancy": footprint.and_then(|it| advice.limits.machine().occupancy(it)),
    })
}

fn search_json((advice, tuned): (&Advice, &Tuned)) -> Value {
    let trial = |trial: &Trial| {
        json!({
            "variant": trial.kernel.name,
            "cost": Summary::of(trial.costs.iter().copied()).map(|costs| costs.median),
            "rejected": trial.complaint,
        })
    };
    let (winner, single) = (tuned.winner(), tuned.over_single.as_ref());
    json!({
        "objective": tuned.final_race.protocol.objective,
        "winner": winner.and_then(|it| Some(kernel_json(advice, it.choice.variant.config()?))),
        "time_ns": winner.and_then(|it| it.time_ns()),
        "remembered": tuned.is_remembered,
        "speedup_over_default": tuned.over_default,
        "speedup_over_1x1x1": single.map(|it| it.0),
        "reduced_shape": single.map(|it| object(it.1.last().dimensions())),
        "resumed": tuned.resumed,
        "trials": Vec::from_iter(tuned.trials.iter().map(trial)),
    })
}

/// One path's part of what `tune` prints.
pub fn text(finding: &PathTuning) -> String {
    let mut text = finding.path.to_string();
    if let Some(advice) = &finding.advice {
        let (identity, machine) = (&advice.identity, advice.limits.machine());
        text += &format!(
            " on {} ({}), waves of {}\n",
            identity.device, identity.kind, machine.wave_size
        );
        text += &kernels(advice, finding.tuned.as_ref());
        if advice.is_prebuilt_only {
            text += "Without clang there are only the prebuilt kernels, and no 1x1x1 work-group.\n";
        }
        text.extend(finding.tuned.iter().map(|tuned| findings(advice, tuned)));
    } else {
        text += ": ";
    }
    text.extend(
        finding
            .error
            .iter()
            .map(|why| format!("{}: {why}\n", Status::from(why))),
    );
    text
}

fn kernels(advice: &Advice, tuned: Option<&Tuned>) -> String {
    let roles = [
        ("default", Some(&advice.default)),
        ("last winner", advice.last_winner.as_ref()),
        (
            "winner",
            tuned.and_then(|it| it.winner()?.choice.variant.config()),
        ),
    ];
    let row = |(role, kernel): (&str, Option<&Config>)| {
        let kernel = kernel?;
        let geometry = advice.geometry(kernel)?;
        let ([x, y, z], known) = (geometry.workgroup, geometry.known_footprint());
        let occupancy = known.and_then(|it| advice.limits.machine().occupancy(it));
        let median = tuned.and_then(|tuned| {
            let mut outcomes = tuned.final_race.outcomes.iter();
            outcomes
                .find(|it| it.choice.variant.config() == Some(kernel))?
                .time_ns()
        });
        Some(vec![
            role.to_owned(),
            kernel.name.clone(),
            format!("{x}x{y}x{z}"),
            known.map_or("-".into(), |it| format!("~{}", it.registers)),
            format!("{} B", geometry.footprint.shared_bytes),
            occupancy.map_or("-".into(), |it| {
                format!("{:.0}% ({})", 100.0 * it.share, it.limited_by)
            }),
            median.map_or(String::new(), |times| time(times.median)),
        ])
    };
    let headings = [
        ("", Align::Left),
        ("variant", Align::Left),
        ("work-group", Align::Right),
        ("registers", Align::Right),
        ("shared", Align::Right),
        ("occupancy (limit)", Align::Left),
        (if tuned.is_some() { "median" } else { "" }, Align::Right),
    ];
    columns(
        &headings,
        &Vec::from_iter(roles.into_iter().filter_map(row)),
    )
}

fn findings(advice: &Advice, tuned: &Tuned) -> String {
    let mut lines = vec![format!(
        "Tried {} of {} configurations",
        tuned.trials.len(),
        advice.space.len()
    )];
    lines[0] += &match tuned.resumed {
        0 => ".".into(),
        resumed => format!(", {resumed} of them in an earlier search."),
    };
    lines.extend(tuned.trials.iter().filter_map(|trial| {
        Some(format!(
            "Rejected {}, {}",
            trial.kernel.name,
            trial.complaint.as_ref()?
        ))
    }));
    let failures = tuned
        .final_race
        .outcomes
        .iter()
        .filter(|it| it.status != Status::Ok);
    lines.extend(failures.map(|it| format!("Rejected in the final: {}", it.complaint())));
    let times = |it: Ratio| {
        format!(
            "{}x (95%: {} to {})",
            figure(it.estimate),
            figure(it.low),
            figure(it.high)
        )
    };
    lines.extend(tuned.over_default.map(|ratio| match ratio {
        Ratio::ONE => "Nothing measurably beats the default.".into(),
        _ => format!("Speed-up over the default: {}.", times(ratio)),
    }));
    lines.extend(tuned.over_single.iter().map(|(ratio, chain)| {
        format!(
            "Speed-up over a 1x1x1 work-group: {}, at {}.",
            times(*ratio),
            chain.shape()
        )
    }));
    if tuned.winner().is_some() && !tuned.is_remembered {
        lines.push("The GPU was throttled or busy, so the winner is not remembered.".into());
    }
    if advice.identity.kind == DeviceKind::Simulated {
        lines.push(
            "These are the simulator's times. They say nothing of a GPU, and tune none.".into(),
        );
    }
    lines.join("\n") + "\n"
}

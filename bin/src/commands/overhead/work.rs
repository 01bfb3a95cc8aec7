//! `gpuderby overhead WORK`.

use gpuderby::PathKind;
use gpuderby::exec::{self, Device};
use gpuderby::path::DeviceKind;
use gpuderby::race::Entrant;
use gpuderby::race::overhead::{Costs, Figure, Overhead, measure};
use gpuderby::report::{Align, columns, json::SCHEMA, time};
use gpuderby::store::Status;
use gpuderby::work::{Choice, Work};
use serde_json::{Value, json};

use super::Arguments;
use super::report::caveat;
use crate::failure::Failure;
use crate::{console, device};

/// More are replayed as a graph, on a path that has them.
const PLAIN_LAUNCHES: usize = 8;

pub fn execute(
    name: &str,
    arguments: &Arguments,
    device: &Device,
    paths: &[PathKind],
) -> Result<(), Failure> {
    let work = arguments.what.work(name)?;
    if arguments.what.has_outputs() {
        return Err(Failure::usage("overhead writes no output: use run"));
    }
    let options = device::in_workers()?;
    let entrant = |&path: &PathKind| {
        let mut entrant = Entrant::new(Choice::new(path), exec::open(path, device, &options));
        let limits = entrant.context.as_ref().ok().and_then(|it| it.limits());
        let plan = limits.and_then(|limits| work.chain.plan(&entrant.choice, limits).ok());
        entrant.choice.graph = path.properties().has_graphs
            && plan.is_some_and(|it| it.dispatches.len() > PLAIN_LAUNCHES);
        entrant.skip_reason =
            (work.chain.last().check_path(None, limits).err()).map(|why| why.to_string());
        entrant
    };
    let entrants = paths.iter().map(entrant).collect();
    let (rows, notes) = measure(
        &work,
        entrants,
        arguments.samples.get(),
        !device.computes_nothing(),
    );
    notes.iter().for_each(console::note);
    match arguments.json {
        true => console::print_json(&json(&work, device, &rows))?,
        false => console::print(text(&work, device, &rows))?,
    }
    crate::commands::judge_paths(Vec::from_iter(
        rows.into_iter().map(|row| (row.path, row.costs.err())),
    ))
}

fn json(work: &Work, device: &Device, rows: &[Overhead]) -> Value {
    let path = |row: &Overhead| {
        let (identity, costs, problem) = (
            row.identity.as_ref(),
            row.costs.as_ref().ok(),
            row.costs.as_ref().err(),
        );
        let (submit, resubmit) = costs.map(|it| (&it.submit, &it.resubmit)).unzip();
        let inside = |figure: Option<&Figure>| Some(figure?.observed?.simulator_ns);
        json!({
            "path": row.path,
            "status": problem.map_or(Status::Ok, |problem| problem.0),
            "reason": problem.map(|problem| &problem.1),
            "device": identity.map(|it| &it.device),
            "driver": identity.map(|it| &it.driver),
            "submit_ns": submit.and_then(Figure::median),
            "resubmit_ns": resubmit.and_then(Figure::median),
            "dispatches": costs.map(|it| it.setup.dispatches),
            "barriers": costs.map(|it| it.setup.barriers),
            "submissions": costs.map(|it| it.setup.submissions),
            "ioctls_per_submit": submit.and_then(|it| Some(it.observed?.ioctls)),
            "simulator_ns": { "submit": inside(submit), "resubmit": inside(resubmit) },
        })
    };
    json!({
        "schema": SCHEMA,
        "op": work.chain.name(),
        "device_kind": device.kind(),
        "checked": !device.computes_nothing(),
        "note": caveat(device),
        "paths": Vec::from_iter(rows.iter().map(path)),
    })
}

fn text(work: &Work, device: &Device, rows: &[Overhead]) -> String {
    let line = |row: &Overhead| {
        let Costs {
            setup,
            submit,
            resubmit,
        } = row.costs.as_ref().ok()?;
        Some(vec![
            row.path.to_string(),
            time(submit.median()?),
            time(resubmit.median()?),
            setup.dispatches.to_string(),
            setup.barriers.to_string(),
            submit
                .observed
                .map_or("-".into(), |it| format!("{:.1}", it.ioctls)),
            row.identity.as_ref()?.driver.clone(),
        ])
    };
    let figures = [
        "recorded afresh",
        "replayed",
        "dispatches",
        "barriers",
        "ioctls",
    ]
    .map(|it| (it, Align::Right));
    let headings = [
        &[("path", Align::Left)],
        &figures[..],
        &[("driver", Align::Left)],
    ]
    .concat();
    let (mut text, lines) = (
        format!("{}\n\n", work.chain.last()),
        Vec::from_iter(rows.iter().filter_map(line)),
    );
    if !lines.is_empty() {
        text += &columns(&headings, &lines);
    }
    for row in rows {
        if let Err((status, reason)) = &row.costs {
            text += &format!("{} is {status}: {reason}\n", row.path);
        }
    }
    if device.kind() == DeviceKind::Hardware || device.computes_nothing() {
        text.extend(savings(rows));
    }
    format!(
        "{text}\n{} None of this is a figure for runs or tokens a second.\n",
        caveat(device)
    )
}

/// What `direct` saves against the fresh recording of `vulkan`, which is how most programs submit.
fn savings(rows: &[Overhead]) -> Option<String> {
    let costs = |path| rows.iter().find(|it| it.path == path)?.costs.as_ref().ok();
    let (ours, theirs) = (
        costs(PathKind::Direct)?,
        costs(PathKind::Vulkan)?.submit.median()?,
    );
    let gain = |ours: f64| match theirs > ours {
        true => format!(
            "saves {} a run ({:.1}x)",
            time(theirs - ours),
            theirs / ours
        ),
        false => format!("costs {} more a run", time(ours - theirs)),
    };
    let (afresh, replayed) = (gain(ours.submit.median()?), gain(ours.resubmit.median()?));
    Some(format!(
        "\nAgainst vulkan recorded afresh, direct {afresh} when it is recorded afresh, and {replayed} when it is replayed.\n"
    ))
}

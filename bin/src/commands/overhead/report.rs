//! The figures as tables and as JSON.

use gpuderby::exec::overhead::Exercise;
use gpuderby::path::{DeviceKind, PathKind};
use gpuderby::report::{Align, columns, json::SCHEMA, time};
use gpuderby::store::Origin;
use gpuderby::store::Status;
use serde_json::{Value, json};

use super::measure::{
    BATCH_SIZES, BUFFER_COUNTS, DISPATCH, Figures, POLLING, REPLAY, RESUBMIT, Row, SLEEPING,
    SUBMIT, UNWAITED, holding,
};
use gpuderby::exec::Device;

const EXERCISES: [(&str, Exercise); 4] = [
    ("submit", SUBMIT),
    ("resubmit", RESUBMIT),
    ("dispatch", DISPATCH),
    ("replay", REPLAY),
];
/// The first of them, of which the wait is a large part.
const SHORT_EXERCISES: usize = 2;
/// Those that are also timed without their wait.
const LAUNCHES: [(&str, Exercise); 2] = [EXERCISES[0], EXERCISES[2]];

pub fn caveat(device: &Device) -> &'static str {
    match device.kind() {
        DeviceKind::Simulated if device.computes_nothing() => {
            "Host time only: it leaves out the Linux kernel and the GPU, which every path also waits for. \
             That inflates ratios, so read the time saved. A wait on kfd or hip is a wait for a thread of \
             the simulator's, so compare those two with the wait left out."
        }
        DeviceKind::Simulated => {
            "Mostly the simulator's time, which is no GPU's. Add `,null` to the device for the host's cost alone."
        }
        DeviceKind::Hardware => {
            "Host time from start to finish, with the Linux kernel and the GPU in it."
        }
        _ => "These drivers run on the CPU, and say nothing of any GPU.",
    }
}

pub fn json(device: &Device, origin: &Origin, rows: &[Row]) -> Value {
    let path = |row: &Row| {
        let (identity, problem) = (row.identity.as_ref(), row.figures.as_ref().err());
        let none = Figures::default();
        let figures = row.figures.as_ref().unwrap_or(&none);
        let mut object = json!({
            "path": row.path,
            "status": problem.map_or(Status::Ok, |problem| problem.0),
            "reason": problem.map(|problem| &problem.1),
            "device": identity.map(|identity| &identity.device),
            "driver": identity.map(|identity| &identity.driver),
            "cold_start_ns": figures.cold_start_ns(),
        });
        for (name, exercise) in EXERCISES {
            object[format!("{name}_ns")] = json!(figures.ns(exercise, POLLING));
        }
        for (name, exercise) in &EXERCISES[..SHORT_EXERCISES] {
            object["sleeping"][format!("{name}_ns")] = json!(figures.ns(*exercise, SLEEPING));
        }
        for (name, exercise) in LAUNCHES {
            object["unwaited"][format!("{name}_ns")] = json!(figures.ns(exercise, UNWAITED));
        }
        object["ioctls_per_submit"] = json!(figures.ioctls_per_submit());
        object["rss_bytes"] = json!(figures.resident_bytes().map(|bytes| bytes as u64));
        for (name, exercise) in EXERCISES {
            object["simulator_ns"][name] = json!(figures.simulator_ns(exercise));
        }
        let by_size = BATCH_SIZES.map(
            |it| json!({ "dispatches": it, "dispatch_ns": figures.ns(Exercise::Record(it), POLLING) }),
        );
        let by_buffers = BUFFER_COUNTS
            .map(|it| json!({ "buffers": it, "submit_ns": figures.ns(SUBMIT, holding(it)) }));
        object["scaling"] =
            json!(has_scaling(figures).then(|| json!({ "batch": by_size, "buffers": by_buffers })));
        object
    };
    json!({
        "schema": SCHEMA,
        "run_id": origin.run_id,
        "label": origin.label,
        "device_kind": device.kind(),
        "checked": !device.computes_nothing(),
        "note": caveat(device),
        "paths": Vec::from_iter(rows.iter().map(path)),
    })
}

fn has_scaling(figures: &Figures) -> bool {
    figures.ns(SUBMIT, holding(BUFFER_COUNTS[0])).is_some()
}

/// A row for each path that has figures.
fn table(
    title: &str,
    headings: &[String],
    rows: &[Row],
    cells: impl Fn(&Figures) -> Vec<Option<String>>,
) -> String {
    let headings = headings.iter().map(|heading| (&**heading, Align::Right));
    let headings = Vec::from_iter([("path", Align::Left)].into_iter().chain(headings));
    let line = |row: &Row| {
        let cells = cells(row.figures.as_ref().ok()?).into_iter();
        let cells = cells.map(|cell| cell.unwrap_or_else(|| "-".into()));
        Some([row.path.to_string()].into_iter().chain(cells).collect())
    };
    let lines = Vec::from_iter(rows.iter().filter_map(line));
    format!("\n{title}\n{}", columns(&headings, &lines))
}

fn times(figures: &Figures) -> impl Iterator<Item = Option<f64>> {
    let warm = EXERCISES.map(|(_, exercise)| figures.ns(exercise, POLLING));
    warm.into_iter().chain([figures.cold_start_ns()])
}

pub fn text(device: &Device, rows: &[Row]) -> String {
    let describe = |row: &Row| match (&row.figures, &row.identity) {
        (Err((status, reason)), _) => {
            vec![row.path.to_string(), status.to_string(), reason.clone()]
        }
        (Ok(_), identity) => {
            let names = identity
                .iter()
                .flat_map(|it| [it.device.clone(), it.driver.clone()]);
            [row.path.to_string(), Status::Ok.to_string()]
                .into_iter()
                .chain(names)
                .collect()
        }
    };
    let headings = ["path", "status", "device", "driver"].map(|heading| (heading, Align::Left));
    let mut text = columns(&headings, &Vec::from_iter(rows.iter().map(describe)));
    let Some(first) = rows.iter().find_map(|row| row.figures.as_ref().ok()) else {
        return text;
    };

    let names = EXERCISES.map(|(name, _)| name.to_owned());
    let headings = [
        &names[..],
        &["cold start", "memory", "ioctls"].map(String::from),
    ]
    .concat();
    let title = "Medians, with every path polling for the end. A dispatch is one of 1,000 dependent ones, and a replay is one given a new argument:";
    text += &table(title, &headings, rows, |figures| {
        let memory = (figures.resident_bytes())
            .map(|bytes| format!("{:.1} MiB", bytes / f64::from(1 << 20)));
        let ioctls = figures
            .ioctls_per_submit()
            .map(|count| format!("{count:.1}"));
        times(figures)
            .map(|ns| ns.map(time))
            .chain([memory, ioctls])
            .collect()
    });
    let title = "With every path sleeping until the end:";
    text += &table(title, &names[..SHORT_EXERCISES], rows, |figures| {
        let sleeping = |(_, exercise): &(_, _)| figures.ns(*exercise, SLEEPING).map(time);
        EXERCISES[..SHORT_EXERCISES].iter().map(sleeping).collect()
    });
    let (title, launches) = (
        "With the wait left out:",
        LAUNCHES.map(|it| it.0.to_owned()),
    );
    text += &table(title, &launches, rows, |figures| {
        LAUNCHES
            .map(|(_, exercise)| figures.ns(exercise, UNWAITED).map(time))
            .into()
    });
    if device.kind() == DeviceKind::Simulated {
        text += &table(
            "Of the first table, inside the simulator:",
            &names,
            rows,
            |figures| {
                EXERCISES
                    .map(|(_, exercise)| figures.simulator_ns(exercise).map(time))
                    .into()
            },
        );
    }
    let is_comparable = device.kind() == DeviceKind::Hardware || device.computes_nothing();
    if let [
        Row {
            path: PathKind::Direct,
            figures: Ok(direct),
            ..
        },
        rivals @ ..,
    ] = rows
        && is_comparable
        && rivals.iter().any(|rival| rival.figures.is_ok())
    {
        let gain = |(theirs, ours): (Option<f64>, Option<f64>)| {
            let (theirs, ours) = theirs.zip(ours)?;
            let sign = if theirs < ours { "-" } else { "" };
            Some(format!(
                "{:.1}x, {sign}{}",
                theirs / ours,
                time((theirs - ours).abs())
            ))
        };
        let title = "Its time over direct's, and the time that direct saves:";
        let has_own_wait =
            |row: &Row| !(device.computes_nothing() && row.path.properties().uses_kfd);
        let rivals = &rivals[..rivals.partition_point(has_own_wait)];
        text += &table(title, &headings[..=names.len()], rivals, |figures| {
            times(figures).zip(times(direct)).map(gain).collect()
        });
    }
    if has_scaling(first) {
        let (title, headings) = (
            "A dispatch, by the dispatches in its batch:",
            BATCH_SIZES.map(|it| it.to_string()),
        );
        text += &table(title, &headings, rows, |figures| {
            BATCH_SIZES
                .map(|size| figures.ns(Exercise::Record(size), POLLING).map(time))
                .into()
        });
        let (title, headings) = (
            "A submit, by the buffers that are alive:",
            BUFFER_COUNTS.map(|it| it.to_string()),
        );
        text += &table(title, &headings, rows, |figures| {
            BUFFER_COUNTS
                .map(|count| figures.ns(SUBMIT, holding(count)).map(time))
                .into()
        });
    }
    format!("{text}\n{}\n", caveat(device))
}

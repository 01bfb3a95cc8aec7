//! A line for each run in a store.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::json::SCHEMA;
use super::layout::{Align, columns, date};
use crate::path::Identity;
use crate::store::{Origin, Records};

/// What one command or one runtime left on one host.
struct Run<'a> {
    /// That of its first result.
    origin: &'a Origin,
    ops: Vec<&'a str>,
    devices: Vec<&'a Identity>,
    /// As [`KINDS`] names them.
    counts: [usize; 4],
}

const KINDS: [&str; 4] = ["races", "trials", "overheads", "peaks"];

fn runs<'a>(records: &'a Records) -> Vec<Run<'a>> {
    let mut runs = BTreeMap::new();
    let mut add = |kind: usize, origin: &'a Origin, op: Option<&'a str>, devices: Vec<_>| {
        let Origin {
            run_id,
            host_id,
            unix_time,
            ..
        } = origin;
        let run = runs.entry((run_id, host_id)).or_insert_with(|| Run {
            origin,
            ops: Vec::new(),
            devices: Vec::new(),
            counts: [0; 4],
        });
        if *unix_time < run.origin.unix_time {
            run.origin = origin;
        }
        run.counts[kind] += 1;
        add_new(&mut run.ops, op);
        add_new(&mut run.devices, devices);
    };
    for it in &records.races {
        let devices = it.candidates.iter().filter_map(|it| it.identity.as_ref());
        add(
            0,
            &it.origin,
            Some(it.workload.op.as_str()),
            devices.collect(),
        );
    }
    for it in &records.tuning {
        add(1, &it.origin, Some(&it.workload.op), vec![&it.identity]);
    }
    for it in &records.overheads {
        add(2, &it.origin, None, vec![&it.identity]);
    }
    for it in &records.peaks {
        add(3, &it.origin, None, vec![&it.identity]);
    }
    let mut runs = Vec::from_iter(runs.into_values());
    runs.sort_by(|a, b| a.origin.unix_time.total_cmp(&b.origin.unix_time));
    runs
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

/// A table, with the newest run last.
pub fn table(records: &Records) -> String {
    let row = |run: &Run| {
        let mut kinds = Vec::new();
        add_new(&mut kinds, run.devices.iter().map(|it| it.kind.to_string()));
        kinds.sort();
        let counts = KINDS.iter().zip(run.counts).filter(|it| it.1 > 0);
        let count = |(kind, count): (&&str, _)| match count {
            1 => format!("1 {}", kind.trim_end_matches('s')),
            _ => format!("{count} {kind}"),
        };
        let cells = [
            &run.origin.run_id,
            &date(run.origin.unix_time),
            run.origin.label.as_deref().unwrap_or("-"),
            &run.origin.host,
            &kinds.join(","),
            &Vec::from_iter(counts.map(count)).join(", "),
            &run.ops.join(","),
        ];
        cells.map(str::to_owned).into()
    };
    let headings = [
        "run",
        "time",
        "label",
        "host",
        "device kinds",
        "results",
        "work",
    ];
    let rows = Vec::from_iter(runs(records).iter().map(row));
    columns(&headings.map(|heading| (heading, Align::Left)), &rows)
}

/// The same for programs.
pub fn json(records: &Records) -> Value {
    let object = |run: &Run| {
        let mut object = json!(run.origin);
        (object["ops"], object["devices"]) = (json!(run.ops), json!(run.devices));
        for (kind, count) in KINDS.into_iter().zip(run.counts) {
            object[kind] = count.into();
        }
        object
    };
    json!({"schema": SCHEMA, "runs": Vec::from_iter(runs(records).iter().map(object))})
}

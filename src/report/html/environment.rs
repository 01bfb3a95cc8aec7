//! The hosts, devices, drivers and runs behind a page.

use super::markup::{Html, captioned, named, or_dash, table, text};
use super::{Section, distinct, grouped};
use crate::path::{Identity, PathKind};
use crate::report::layout::{Align, date};
use crate::store::{Origin, Records};

pub(super) const SECTION: Section = Section {
    id: "environment",
    title: "Environment",
    guide: "The devices and drivers of each host, and its latest runs.",
    command: "probe",
};

const MAX_RUNS: usize = 20;

#[derive(PartialEq, Eq, Hash, Clone, Copy)]
pub(super) struct Device<'a> {
    host: &'a str,
    path: PathKind,
    pub identity: &'a Identity,
}

/// Every device that gave a result.
pub(super) fn devices<'a>(records: &'a Records) -> Vec<Device<'a>> {
    let device = |origin: &'a Origin, path, identity| Device {
        host: &origin.host,
        path,
        identity,
    };
    let raced = records.races.iter().flat_map(|race| {
        let candidates = race.candidates.iter();
        candidates.filter_map(|it| Some(device(&race.origin, it.path, it.identity.as_ref()?)))
    });
    let all = raced
        .chain((records.tuning.iter()).map(|it| device(&it.origin, it.path, &it.identity)))
        .chain((records.overheads.iter()).map(|it| device(&it.origin, it.path, &it.identity)))
        .chain((records.peaks.iter()).map(|it| device(&it.origin, it.path, &it.identity)));
    let mut devices = distinct(all, |&it| it);
    devices.sort_by_key(|it| it.path);
    devices
}

/// The last result of each run, the newest first.
fn runs(records: &Records) -> Vec<&Origin> {
    let mut origins = Vec::from_iter(records.origins());
    origins.sort_by(|a, b| b.unix_time.total_cmp(&a.unix_time));
    distinct(origins, |&it| (&it.host_id, &it.run_id))
}

/// Such as `3 runs on 2 hosts, the last at ...`.
pub(super) fn scope(records: &Records) -> String {
    let runs = runs(records);
    let counted = |count, what| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
    let hosts = counted(distinct(&runs, |&it| &it.host_id).len(), "host");
    let last = runs
        .first()
        .map(|it| format!(", up to {}", date(it.unix_time)));
    format!(
        "{} on {hosts}{}",
        counted(runs.len(), "run"),
        last.unwrap_or_default()
    )
}

pub(super) fn figures(records: &Records) -> impl Iterator<Item = Html> {
    let devices = devices(records);
    let left = |headings: [&'static str; 3]| headings.map(|it| (it, Align::Left));
    let of_host = move |runs: Vec<&Origin>| {
        let own = devices.iter().filter(|it| it.host == runs[0].host);
        let device = |&Device { path, identity, .. }| {
            vec![
                named(path, identity.kind),
                text(&identity.device),
                text(&identity.driver),
            ]
        };
        let run = |it: &&Origin| {
            vec![
                text(&it.run_id),
                or_dash(it.label.as_ref()),
                text(date(it.unix_time)),
            ]
        };
        let tables = [
            table(&left(["path", "device", "driver"]), own.map(device)),
            table(
                &left(["run", "label", "ended"]),
                runs.iter().take(MAX_RUNS).map(run),
            ),
        ];
        captioned(
            text(&runs[0].host),
            Html::default(),
            Html::from_iter(tables),
        )
    };
    grouped(runs(records), |&it| &it.host_id)
        .into_iter()
        .map(of_host)
}

//! What a submission costs on each path.

use super::markup::{Html, bar, captioned, named, or_dash, provenance, table};
use super::{Section, distinct, grouped, plot};
use crate::path::DeviceKind;
use crate::report::layout::{Align, bytes, figure, time};
use crate::store::OverheadRecord;

pub(super) const SECTION: Section = Section {
    id: "overhead",
    title: "Submission overhead",
    guide: "Host time with a kernel that does next to nothing. Submit is to record, submit and wait; \
            resubmit leaves out the recording; a dispatch is one of many dependent ones in a submission.",
    command: "overhead",
};

type Reading = fn(&OverheadRecord) -> Option<f64>;
const TIMES: [(&str, Reading); 4] = [
    ("submit", |it| it.submit_ns),
    ("resubmit", |it| it.resubmit_ns),
    ("a dispatch", |it| it.dispatch_ns),
    ("cold start", |it| it.cold_start_ns),
];

/// One for the last run on each set of devices. Figures of different runs do not share a scale.
pub(super) fn figures(rows: &[OverheadRecord]) -> impl Iterator<Item = Html> {
    let runs = grouped(rows.iter().rev(), |&it| {
        (&it.origin.run_id, it.identity.kind)
    });
    let runs = distinct(runs, |run| {
        let devices = run
            .iter()
            .map(|&it| (&it.origin.host_id, it.path, &it.identity));
        Vec::from_iter(devices)
    });
    runs.into_iter().map(of_run)
}

fn of_run(mut run: Vec<&OverheadRecord>) -> Html {
    run.sort_by_key(|it| it.path);
    let row = |&row: &&OverheadRecord| {
        let class = format!("{} {}", plot::colour(row.path as usize), row.identity.kind);
        let cell = |(_, read): (_, Reading)| {
            let most = (run.iter().filter_map(|it| read(it))).fold(f64::MIN_POSITIVE, f64::max);
            read(row).map_or(or_dash(None::<f64>), |it| bar(time(it), it / most, &class))
        };
        let counts = [row.ioctls_per_submit.map(figure), row.rss_bytes.map(bytes)];
        let name = [named(row.path, row.identity.kind)].into_iter();
        name.chain(TIMES.map(cell))
            .chain(counts.map(or_dash))
            .collect()
    };
    let mut headings = vec![("path", Align::Left)];
    headings.extend(TIMES.map(|it| (it.0, Align::Left)));
    headings.extend([("ioctls", Align::Right), ("memory", Align::Right)]);
    let identity = &run[0].identity;
    let caveat = match identity.kind {
        DeviceKind::Simulated => {
            "these times leave out the Linux kernel and the GPU, so their ratios are no GPU's"
        }
        _ => "",
    };
    captioned(
        named(&identity.device, identity.kind),
        provenance(&run[0].origin, &[caveat]),
        table(&headings, run.iter().map(row)),
    )
}

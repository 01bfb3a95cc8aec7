//! Each path's results under the peaks that were measured on it.

use super::markup::{Html, captioned, html, named, provenance, text};
use super::plot::{Plane, Scale, chart, legend};
use super::standing::Standing;
use super::{Section, distinct};
use crate::path::DeviceKind;
use crate::report::layout::figure;
use crate::store::{PeakRecord, Workload};

pub(super) const SECTION: Section = Section {
    id: "roofline",
    title: "Roofline",
    guide: "The roof is what the path was measured to do at best: its bandwidth slopes, and its \
            arithmetic is level. Work far below it is bound by launches or by its kernel. Work that \
            fits a cache can be above the slope, and any work above a roof that was measured \
            on a busy device.",
    command: "explain gemm",
};

pub(super) fn figures<'a>(
    peaks: &'a [PeakRecord],
    standings: &'a [Standing],
) -> impl Iterator<Item = Html> + 'a {
    let real = (peaks.iter().rev()).filter(|it| it.identity.kind != DeviceKind::Simulated);
    let whole = real.filter(|it| it.gb_per_s > Some(0.0) && it.gflops > Some(0.0));
    let mut newest = distinct(whole, |&it| (&it.origin.host_id, it.path, &it.identity));
    newest.sort_by_key(|&it| (&it.origin.host, it.path));
    // An operation has the same mark in every figure.
    let ops = distinct(standings.iter().map(|it| &*it.race.workload.op), |&op| op);
    (newest.into_iter()).filter_map(move |peak| under(peak, &results(peak, standings), &ops))
}

/// Each work, with its operations a byte and its GFLOPS on the peak's path.
fn results<'a>(peak: &PeakRecord, standings: &'a [Standing]) -> Vec<(&'a Workload, (f64, f64))> {
    let result = |standing: &'a Standing| {
        let (work, mut entries) = (&standing.race.workload, standing.ranked.iter());
        let best =
            entries.find(|it| (it.candidate.path, it.identity) == (peak.path, &peak.identity))?;
        let (flops, median) = (work.flops as f64, best.candidate.time_ns()?.median);
        let point = (flops / work.bytes as f64, flops / median);
        (point.0.is_normal() && point.1.is_normal()).then_some((work, point))
    };
    let own = (standings.iter()).filter(|it| it.race.origin.host_id == peak.origin.host_id);
    distinct(own.filter_map(result), |it| it.0)
}

fn under(peak: &PeakRecord, results: &[(&Workload, (f64, f64))], ops: &[&str]) -> Option<Html> {
    let (bandwidth, arithmetic) = (peak.gb_per_s?, peak.gflops?);
    let roof = |intensity: f64| (intensity, arithmetic.min(bandwidth * intensity));
    let ridge = arithmetic / bandwidth;
    let across = Scale::over((results.iter().map(|it| it.1.0)).chain([ridge / 4.0, ridge * 4.0]))?;
    let [left, right] = across.ends().map(roof);
    let up = Scale::over((results.iter().map(|it| it.1.1)).chain([left.1, 1.5 * arithmetic]))?;
    let plane = Plane(across, up);

    let series = |op: &str| ops.iter().position(|it| *it == op).unwrap_or(0);
    let mark = |&(work, point): &(&Workload, (f64, f64))| {
        let (rate, share) = (figure(point.1), figure(100.0 * point.1 / roof(point.0).1));
        let tip = format!("{work}: {rate} GFLOPS, {share}% of the roof");
        plane.mark(point, series(&work.op), tip)
    };
    let class = format!("trace roof {}", peak.identity.kind);
    let frame = [
        across.across(&across.round_ticks(), figure),
        up.up(figure),
        plane.line([left, roof(ridge)], &class),
        plane.line([roof(ridge), right], &class),
    ];
    let drawing = frame.into_iter().chain(results.iter().map(mark));
    let shown = distinct(results.iter().map(|it| &*it.0.op), |&op| op);
    let body = html!(
        "{}{}<p>The roof is {} GB/s and {} GFLOPS.</p>",
        chart(["operations a byte", "GFLOPS"], drawing.collect()),
        legend(shown.into_iter().map(|op| (series(op), text(op)))),
        figure(bandwidth),
        figure(arithmetic),
    );
    let aside = provenance(&peak.origin, &[&peak.identity.device]);
    Some(captioned(named(peak.path, peak.identity.kind), aside, body))
}

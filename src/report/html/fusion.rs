//! What fusion gains on each path, at each size.

use super::Section;
use super::markup::{Html, captioned, html, named, or_dash, table, text};
use super::plot::{Scale, colour};
use super::standing::{Standing, timed, times};
use crate::ops::Form;
use crate::path::{DeviceKind, PathKind};
use crate::report::layout::{Align, time};
use crate::select::{self, Ratio};

pub(super) const SECTION: Section = Section {
    id: "fusion",
    title: "Fusion gains",
    guide: "How many times as fast one fused pass runs as separate ones, with a 95% interval. Unfused \
            passes work in place, and naive ones write a fresh intermediate. Fusion gains to the right \
            of the stroke.",
    command: "probe map --set 'expr=relu(a + b)' --fusion compare",
};

struct Gain<'a> {
    shape: &'a str,
    path: PathKind,
    kind: DeviceKind,
    fused_ns: f64,
    /// Over the unfused form and the naive one.
    over: [Option<Ratio>; 2],
}

fn gain<'a>(standing: &'a Standing, path: PathKind) -> Option<Gain<'a>> {
    let best = |form| {
        let candidates = standing.race.candidates.iter();
        let of_form = candidates.filter(|it| (it.path, it.form) == (path, Some(form)));
        let medians = of_form.filter_map(|it| Some((it, timed(it)?.kind, it.time_ns()?.median)));
        medians.min_by(|a, b| a.2.total_cmp(&b.2))
    };
    let (fused, kind, fused_ns) = best(Form::Fused)?;
    let over = [Form::Separate, Form::Naive]
        .map(|form| select::ratio(&best(form)?.0.host_times(), &fused.host_times()));
    over.iter().any(Option::is_some).then_some(Gain {
        shape: &standing.race.workload.shape,
        path,
        kind,
        fused_ns,
        over,
    })
}

pub(super) fn figure(family: &[&Standing]) -> Option<Html> {
    let on_path = |&path| family.iter().filter_map(move |it| gain(it, path));
    let gains = Vec::from_iter(PathKind::ALL.iter().flat_map(on_path));
    // One wide interval should not squeeze the rest, so it may run off the axis.
    let estimates = (gains.iter().flat_map(|it| it.over).flatten()).map(|it| it.estimate);
    let scale = Scale::over(estimates.chain([0.8, 2.0])).filter(|_| !gains.is_empty())?;
    let row = |gain: &Gain| {
        let cell = |ratio: Ratio| {
            html!(
                r#"{0}<svg class="interval {1}"><line class="grid" x2="100%" y1="50%" y2="50%"/><line class="median" x1="{2}" x2="{2}" y2="100%"/><line class="trace" x1="{3}" x2="{4}" y1="50%" y2="50%"/><circle class="mark" cx="{5}" cy="50%" r="4"/></svg>"#,
                times(ratio),
                colour(gain.path as usize),
                scale.x(1.0),
                scale.x(ratio.low),
                scale.x(ratio.high),
                scale.x(ratio.estimate),
            )
        };
        let mut cells = vec![
            named(gain.path, gain.kind),
            text(gain.shape),
            text(time(gain.fused_ns)),
        ];
        cells.extend(gain.over.map(|it| it.map_or(or_dash(None::<f64>), cell)));
        cells
    };
    let headings = ["path", "shape", "fused", "over unfused", "over naive"];
    let body = table(&headings.map(|it| (it, Align::Left)), gains.iter().map(row));
    let last = family.last()?;
    Some(captioned(
        last.title_without_size(),
        last.provenance(),
        body,
    ))
}

//! The cost of a call against the size of the work, and where the lead changes.

use super::markup::{Html, captioned, html, named};
use super::plot::{Plane, Scale, chart, colour, legend};
use super::standing::{Standing, amount};
use super::{Section, grouped};
use crate::report::changes_of_lead;
use crate::report::layout::bytes;

pub(super) const SECTION: Section = Section {
    id: "sizes",
    title: "Time against size",
    guide: "What a call costs on each path's best kernel. An upright line marks a crossover: the first \
            size at which the leader is beaten by more than the noise. Software drivers have dashed lines.",
    command: "probe gemm --shape m=16..512:x2,n=m,k=m",
};

pub(super) fn figure(family: &[&Standing]) -> Option<Html> {
    let [first, .., last] = family else {
        return None;
    };
    let growing = growing_key(family);
    let moved = || Vec::from_iter(family.iter().map(|it| it.race.workload.bytes as f64));
    let (axis, sizes) = growing.clone().unwrap_or(("least bytes moved", moved()));
    let points = family.iter().zip(&sizes).flat_map(|(&standing, &size)| {
        let entries = standing.by_path().into_iter();
        entries.map(move |entry| (entry, (size, entry.cost), standing))
    });
    let mut paths = grouped(points, |it| it.0.candidate.path);
    paths.sort_by_key(|path| path[0].0.candidate.path);
    let plane = Plane(
        Scale::over(sizes.iter().copied())?,
        Scale::over(paths.iter().flatten().map(|it| it.1.1))?,
    );

    let cost = |cost| amount(cost, first.is_energy());
    let across = match growing {
        Some(_) => (plane.0).across(&plane.0.ticks_among(sizes.clone()), |it| it.to_string()),
        None => (plane.0).across(&plane.0.round_ticks(), |it| bytes(it.round() as u64)),
    };
    let (mut drawing, mut keys) = (vec![across, plane.1.up(cost)], Vec::new());
    for points in &paths {
        let (path, kind) = (points[0].0.candidate.path, points[0].0.identity.kind);
        let class = format!("trace {} {kind}", colour(path as usize));
        drawing.extend((points.windows(2)).map(|it| plane.line([it[0].1, it[1].1], &class)));
        drawing.extend(points.iter().map(|&(entry, point, standing)| {
            let (label, shape) = (
                standing.label(entry.candidate),
                &standing.race.workload.shape,
            );
            plane.mark(
                point,
                path as usize,
                format!("{label} at {shape}: {}", cost(entry.cost)),
            )
        }));
        keys.push((path as usize, named(path, kind)));
    }

    let leaders = family.iter().map(|standing| {
        let leaders = standing.ranked.iter().filter(|it| it.leads);
        leaders.map(|it| it.candidate.path).collect()
    });
    let leader = |it: &Standing| it.name(it.ranked[0].candidate);
    let mut story = vec![html!(
        "{} leads at {}.",
        leader(first),
        first.race.workload.shape
    )];
    for at in changes_of_lead(leaders) {
        drawing.push(plane.line(plane.1.ends().map(|y| (sizes[at], y)), "crossover"));
        let shape = &family[at].race.workload.shape;
        story.push(html!(
            " <b>Crossover:</b> {} takes over at {}.",
            leader(family[at]),
            shape
        ));
    }
    if story.len() == 1 {
        story.push(html!(" No crossover up to {}.", last.race.workload.shape));
    }
    let body = html!(
        "{}{}<p>{}</p>",
        chart([axis, "a call"], Html::from_iter(drawing)),
        legend(keys),
        Html::from_iter(story),
    );
    Some(captioned(
        first.title_without_size(),
        last.provenance(),
        body,
    ))
}

/// The first key of the shapes that grows from each race to the next, and its values.
fn growing_key<'a>(family: &[&'a Standing]) -> Option<(&'a str, Vec<f64>)> {
    let pairs = |standing: &'a Standing| {
        let pairs = standing.race.workload.shape.split([',', ';']);
        pairs.filter_map(|pair| pair.trim().split_once('='))
    };
    pairs(family[0]).enumerate().find_map(|(at, (key, _))| {
        let value = |&it| {
            pairs(it)
                .nth(at)
                .filter(|it| it.0 == key)?
                .1
                .parse::<u64>()
                .ok()
        };
        let values = family.iter().map(|it| Some(value(it)? as f64));
        let values: Vec<f64> = values.collect::<Option<_>>()?;
        (values[0] > 0.0 && values.is_sorted_by(|a, b| a < b)).then_some((key, values))
    })
}

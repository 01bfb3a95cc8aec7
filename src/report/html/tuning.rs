//! A heat map of each search.

use super::markup::{Html, badge, captioned, html, provenance};
use super::standing::amount;
use super::{Section, distinct, grouped};
use crate::report::layout::figure;
use crate::store::{Status, TrialRecord};

pub(super) const SECTION: Section = Section {
    id: "tuning",
    title: "Tuning",
    guide: "The median cost of each configuration over the best one's. Its name is that of its row and \
            its column together. An empty cell was not tried, and a cross was rejected.",
    command: "tune gemm --budget 20",
};

/// The ratios to the best at which a cell takes the next shade. The style sheet has one more shade.
const SHADES: [f64; 4] = [1.05, 1.25, 1.6, 2.5];

pub(super) fn figures(trials: &[TrialRecord]) -> impl Iterator<Item = Html> {
    // A search that was resumed spans several runs.
    let searches = grouped(trials.iter().rev(), |&it| {
        let device = (&it.origin.host_id, it.path, &it.identity);
        (device, &it.workload, &it.objective)
    });
    (searches.into_iter()).map(|search| heat_map(&distinct(search, |&it| &it.kernel.name)))
}

/// A name such as `t64x64-r4x4-s8` or `WIDTH=64 UNROLL=2`, cut after the first part that varies.
fn rows_and_columns<'a>(names: &[&'a str]) -> Vec<[&'a str; 2]> {
    let cut = |name: &'a str, parts: usize| {
        let is_gap = |&(at, _): &(usize, _)| !name[..at].ends_with('=');
        let mut gaps = name.match_indices(['-', ' ']).filter(is_gap);
        (gaps.nth(parts)).map_or([name, ""], |(at, _)| [&name[..at], &name[at + 1..]])
    };
    let mut cuts = (0..).map(|parts| Vec::from_iter(names.iter().map(|it| cut(it, parts))));
    let is_telling = |cut: &Vec<[&str; 2]>| {
        cut.iter().any(|it| it[0] != cut[0][0]) || cut.iter().all(|it| it[1].is_empty())
    };
    cuts.find(is_telling).unwrap_or_default()
}

/// Sorted by the numbers in them, so that 64 comes before 128.
fn in_order<'a>(labels: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut labels = distinct(labels, |&it| it);
    labels.sort_by_cached_key(|&label| {
        let numbers = label.split(|it: char| !it.is_ascii_digit());
        (
            Vec::from_iter(numbers.filter_map(|it| it.parse::<u64>().ok())),
            label,
        )
    });
    labels
}

fn heat_map(trials: &[&TrialRecord]) -> Html {
    let newest = trials[0];
    let mut places = rows_and_columns(&Vec::from_iter(trials.iter().map(|it| &*it.kernel.name)));
    let [mut rows, mut columns] = [0, 1].map(|axis| in_order(places.iter().map(|it| it[axis])));
    // A page is taller than it is wide, but one short row is better than a column.
    if columns.len() > rows.len() || columns.len() == 1 && rows.len() <= 8 {
        (rows, columns) = (columns, rows);
        places.iter_mut().for_each(|place| place.reverse());
    }
    let cost = |trial: &TrialRecord| {
        trial
            .median_cost()
            .filter(|&it| trial.status == Status::Ok && it > 0.0)
    };
    let shown = |cost| amount(cost, newest.objective == "energy");
    let timed = trials
        .iter()
        .filter_map(|it| Some((&it.kernel.name, cost(it)?)));
    let best = timed.min_by(|a, b| a.1.total_cmp(&b.1));
    let cell = |place: [&str; 2]| {
        let Some(trial) = places
            .iter()
            .position(|it| *it == place)
            .map(|at| trials[at])
        else {
            return html!("<td>{}</td>", "");
        };
        let name = &trial.kernel.name;
        let Some((cost, (best_name, least))) = cost(trial).zip(best) else {
            let (status, reason) = (&trial.status, trial.reason.as_deref().unwrap_or(""));
            return html!(
                r#"<td class="fault" title="{}: {} {}">✕</td>"#,
                name,
                status,
                reason
            );
        };
        html!(
            r#"<td class="shade{}{}" title="{}: {}">{}</td>"#,
            SHADES.partition_point(|&it| it <= cost / least),
            if name == best_name { " best" } else { "" },
            name,
            shown(cost),
            figure(cost / least),
        )
    };
    let row = |&row: &&str| {
        let cells = columns.iter().map(|&column| cell([row, column]));
        html!("\n<tr><th>{}</th>{}</tr>", row, Html::from_iter(cells))
    };
    let finding = match best {
        Some((name, cost)) => html!(
            "Of {} tried, <b>{}</b> has the lowest median: {}.",
            trials.len(),
            name,
            shown(cost)
        ),
        None => html!("All {} were rejected.", trials.len()),
    };
    let body = html!(
        r#"<div class="scroll" tabindex="0"><table class="heat"><tr><th></th>{}</tr>{}</table></div><p>{}</p>"#,
        Html::from_iter(columns.iter().map(|it| html!("<th>{}</th>", it))),
        Html::from_iter(rows.iter().map(row)),
        finding,
    );
    let title = html!(
        "{} on {} {}",
        newest.workload,
        newest.path,
        badge(newest.identity.kind)
    );
    captioned(
        title,
        provenance(&newest.origin, &[&newest.identity.device]),
        body,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_cut_after_the_first_part_that_varies() {
        let tilings = rows_and_columns(&["t64x64-r4x4-s8", "t128x64-r8x8"]);
        assert_eq!(tilings, [["t64x64", "r4x4-s8"], ["t128x64", "r8x8"]]);
        let constants = rows_and_columns(&["a.comp N=-1 M=2", "a.comp N=4 M=2"]);
        assert_eq!(constants, [["a.comp N=-1", "M=2"], ["a.comp N=4", "M=2"]]);
        assert_eq!(rows_and_columns(&["tree-g64"]), [["tree-g64", ""]]);
        assert_eq!(
            in_order(["g128", "g64", "g128"].into_iter()),
            ["g64", "g128"]
        );
    }
}

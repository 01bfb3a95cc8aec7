//! A table for each race.

use super::markup::{Html, bar, captioned, html, or_dash, table, text};
use super::standing::{Entry, Standing, amount, timed, times};
use super::{Section, plot};
use crate::report::layout::{Align, figure, time};
use crate::report::table::rate_unit;
use crate::store::{CandidateRecord, Status};

pub(super) const SECTION: Section = Section {
    id: "ranking",
    title: "Ranking",
    guide: "Only a right answer is ranked, by what a call costs: a trimmed mean of its runs and, unless \
            the data was resident, its transfers. Ratios are of median costs, with a 95% interval. The \
            median, p95 and rate are of the run alone.",
    command: "probe",
};

pub(super) fn figures<'a>(standings: &'a [Standing]) -> impl Iterator<Item = Html> + 'a {
    (standings.iter()).map(|it| captioned(it.title(), it.provenance(), rows(it)))
}

/// The status of a candidate that is not `ok`, and its reason.
pub(super) fn trouble(candidate: &CandidateRecord) -> Html {
    let (status, reason) = (&candidate.status, candidate.reason.as_deref());
    let class = if status.is_fault() { "fault" } else { "" };
    html!(
        r#"<b class="{}">{}</b> {}"#,
        class,
        status,
        reason.unwrap_or("")
    )
}

fn rows(standing: &Standing) -> Html {
    let work = &standing.race.workload;
    let (unit, amount_of_work) = rate_unit(work.flops, work.bytes);
    let dearest = (standing.ranked.iter().map(|it| it.cost)).fold(f64::MIN_POSITIVE, f64::max);
    let ranked = |(place, entry): (usize, &Entry)| {
        let (candidate, run) = (entry.candidate, entry.candidate.time_ns());
        let class = format!(
            "{} {}",
            plot::colour(candidate.path as usize),
            entry.identity.kind
        );
        let ratio = standing.against_winner(entry).map(times);
        let median = run.map(|it| it.median);
        let rate = median.filter(|&it| amount_of_work > 0 && it > 0.0);
        vec![
            standing.name(candidate),
            bar(
                amount(entry.cost, standing.is_energy()),
                entry.cost / dearest,
                class,
            ),
            match place {
                0 => html!("<b>{}</b>", "winner"),
                _ => or_dash(ratio),
            },
            or_dash(median.map(time)),
            or_dash(run.map(|it| time(it.p95))),
            or_dash(rate.map(|median| figure(amount_of_work as f64 / median))),
            or_dash(candidate.transfer_ns.map(time)),
            text(candidate.samples.len()),
        ]
    };
    let is_ranked = |it| (standing.ranked.iter()).any(|entry| std::ptr::eq(entry.candidate, it));
    let unranked = standing.race.candidates.iter().filter(|&it| !is_ranked(it));
    let unranked = unranked.map(|it| vec![standing.name(it), why_unranked(it)]);
    let numbers = ["vs best", "median", "p95", unit, "transfer", "samples"];
    let headings = [("path", Align::Left), ("a call", Align::Left)].into_iter();
    table(
        &Vec::from_iter(headings.chain(numbers.map(|it| (it, Align::Right)))),
        (standing.ranked.iter().enumerate().map(ranked)).chain(unranked),
    )
}

fn why_unranked(candidate: &CandidateRecord) -> Html {
    let done = candidate.max_error.map_or("run", |_| "checked");
    match timed(candidate).and(candidate.time_ns()) {
        _ if candidate.status != Status::Ok => trouble(candidate),
        _ if candidate.is_simulated() => {
            html!("{}, not ranked: simulated time is not GPU time", done)
        }
        Some(run) => html!("not ranked, with a median of {}", time(run.median)),
        None => html!("{}, not timed", done),
    }
}

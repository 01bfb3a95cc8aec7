//! What a reader should know first: what was really measured, what went wrong, and who won.

use std::cmp::Reverse;

use super::markup::{Html, badge, html, named, text};
use super::standing::{Entry, Standing, amount, times};
use super::{capped, environment, grouped, lack, ranking};
use crate::path::DeviceKind;
use crate::store::{Records, Status};

const CAVEATS: [(DeviceKind, &str); 2] = [
    (
        DeviceKind::Software,
        "A GPU driver that runs on the CPU. Its times say nothing of any GPU.",
    ),
    (
        DeviceKind::Simulated,
        "A simulator, which checks answers. Its time is not GPU time, and is never ranked against another kind.",
    ),
];

pub(super) fn section(records: &Records, standings: &[Standing]) -> Html {
    let findings = match standings {
        [] => lack(ranking::SECTION.command),
        _ => html!(
            r#"<p class="headline">{}</p>{}{}<p class="aside">Brackets hold a 95% interval.</p>"#,
            headline(standings),
            capped(standings.iter().flat_map(faults)),
            capped(standings.iter().map(winner)),
        ),
    };
    html!(
        r#"<section id="verdict"><h2>Verdict</h2>{}{}</section>"#,
        warning(records),
        findings
    )
}

pub(super) fn warning(records: &Records) -> Html {
    let devices = environment::devices(records);
    let has = |kind| devices.iter().any(|it| it.identity.kind == kind);
    let caveats = CAVEATS.iter().filter(|it| has(it.0));
    let caveats = Vec::from_iter(caveats.map(|it| html!("<p>{} {}</p>", badge(it.0), it.1)));
    let summary = match has(DeviceKind::Hardware) {
        false => "No real GPU was measured.",
        true if caveats.is_empty() => return Html::default(),
        true => "Some of these results are not a real GPU's.",
    };
    html!(
        r#"<div class="warning"><p><b>{}</b></p>{}</div>"#,
        summary,
        Html::from_iter(caveats)
    )
}

fn headline(standings: &[Standing]) -> Html {
    let winners = standings.iter().filter_map(|it| it.ranked.first());
    let winners = winners.map(|it| (it.candidate.path, it.identity.kind));
    let mut tally = grouped(winners, |&it| it);
    tally.sort_by_key(|wins| Reverse(wins.len()));
    let Some((most, others)) = tally.split_first() else {
        return text("No race has a winner.");
    };
    let share = match standings.len() {
        1 => "the race".into(),
        all => format!("{} of {all} races", most.len()),
    };
    let others = (others.iter()).map(|it| html!(", {} {}", named(it[0].0, it[0].1), it.len()));
    let leader = named(most[0].0, most[0].1);
    html!("{} won {}{}.", leader, share, Html::from_iter(others))
}

fn faults<'a>(standing: &'a Standing) -> impl Iterator<Item = Html> + 'a {
    let candidates = standing.race.candidates.iter();
    candidates
        .filter(|it| it.status.is_fault())
        .map(|candidate| {
            html!(
                r#"<p class="finding"><span>{} {}</span><span>{}: {}</span></p>"#,
                standing.title(),
                standing.provenance(),
                standing.name(candidate),
                ranking::trouble(candidate),
            )
        })
}

fn winner(standing: &Standing) -> Html {
    let paths = standing.by_path();
    let finding = match &paths[..] {
        [] => text(why_no_winner(standing)),
        [winner, rivals @ ..] => {
            let rival = |it: &Entry| named(it.candidate.path, it.identity.kind);
            let tied = Vec::from_iter(rivals.iter().filter(|it| it.leads));
            let margin = match (&tied[..], rivals) {
                ([first, more @ ..], _) => {
                    let more = more.iter().map(|it| html!(" and {}", rival(it)));
                    html!("tied with {}{}", rival(first), Html::from_iter(more))
                }
                (_, [second, ..]) => {
                    let ratio = standing.against_winner(second).map(times);
                    html!("{} ahead of {}", ratio.unwrap_or_default(), rival(second))
                }
                _ => text("the only path ranked"),
            };
            html!(
                "<b>{}</b> {} a call, {}{}",
                standing.name(winner.candidate),
                amount(winner.cost, standing.is_energy()),
                margin,
                caveats(standing, winner),
            )
        }
    };
    html!(
        "\n<p class=\"finding\"><span>{} {}</span><span>{}</span></p>",
        standing.title(),
        standing.provenance(),
        finding
    )
}

fn caveats(standing: &Standing, winner: &Entry) -> String {
    let has_only_flagged = |it: &Entry| it.candidate.samples.iter().all(|sample| sample.flagged);
    let caveats = [
        (
            winner.candidate.max_error.is_none(),
            ". Unchecked: there was no answer to compare with",
        ),
        (
            standing.ranked.iter().any(has_only_flagged),
            ". Provisional: the GPU was throttled or busy",
        ),
    ];
    caveats
        .into_iter()
        .filter(|it| it.0)
        .map(|it| it.1)
        .collect()
}

fn why_no_winner(standing: &Standing) -> &'static str {
    let mut right = standing
        .race
        .candidates
        .iter()
        .filter(|it| it.status == Status::Ok);
    match right.next() {
        None => "No winner: no answer was found to be right",
        Some(_) if standing.is_energy() => "No winner: no real GPU had a power sensor",
        Some(_) => "No winner: only simulated paths ran",
    }
}

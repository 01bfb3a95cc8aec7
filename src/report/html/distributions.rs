//! The samples of each race.

use super::Section;
use super::markup::{Html, captioned, html};
use super::plot::{Scale, colour};
use super::standing::Standing;
use crate::report::layout::time;
use crate::store::CandidateRecord;

pub(super) const SECTION: Section = Section {
    id: "distributions",
    title: "Sample distributions",
    guide: "A dot is one timed run, from the first at the top of its strip to the last at the bottom, \
            and the stroke is the median. A hollow dot was taken while the GPU was throttled or busy. \
            Of many runs, an even choice by rank is drawn, with the fastest and the slowest.",
    command: "probe",
};

const MAX_DOTS: usize = 100;
/// In pixels: a candidate's row, which has its name and then its strip. The style sheet agrees.
const ROW: usize = 46;
const STRIP: usize = 16;

pub(super) fn figure(standing: &Standing) -> Option<Html> {
    let candidates = || standing.ranked.iter().map(|it| it.candidate);
    let samples = candidates().flat_map(|it| &it.samples);
    let scale = Scale::over(samples.map(|it| it.host_ns as f64))?;
    let names = candidates().map(|it| html!("<li>{}</li>", standing.name(it)));
    let strips = (candidates().enumerate()).filter_map(|(row, it)| strip(it, row, scale));
    let chart = html!(
        r#"<div class="strips"><svg role="img" aria-label="The time of each run" height="{}">{}{}</svg><ul>{}</ul></div>"#,
        ROW * standing.ranked.len(),
        scale.across(&scale.round_ticks(), time),
        Html::from_iter(strips),
        Html::from_iter(names),
    );
    Some(captioned(standing.title(), standing.provenance(), chart))
}

fn strip(candidate: &CandidateRecord, row: usize, scale: Scale) -> Option<Html> {
    let (run, count) = (candidate.time_ns()?, candidate.samples.len());
    let top = ROW * (row + 1) - STRIP - 5;
    let mut by_time = Vec::from_iter(candidate.samples.iter().enumerate());
    by_time.sort_by_key(|it| it.1.host_ns);
    let drawn = count.min(MAX_DOTS);
    let dot = |rank: usize| {
        let (order, sample) = by_time[rank * (count - 1) / (drawn - 1).max(1)];
        html!(
            r#"<circle cx="{}" cy="{}" r="2.5"{}/>"#,
            scale.x(sample.host_ns as f64),
            top + STRIP * (2 * order + 1) / (2 * count),
            Html::trusted(
                if sample.flagged {
                    r#" class="flagged""#
                } else {
                    ""
                }
                .into()
            ),
        )
    };
    let [min, median, p95] = [run.min, run.median, run.p95].map(time);
    Some(html!(
        r#"<g class="dots {0}"><title>{1}</title>{2}<line class="median" x1="{3}" x2="{3}" y1="{4}" y2="{5}"/></g>"#,
        colour(candidate.path as usize),
        format!("{count} runs: fastest {min}, median {median}, p95 {p95}"),
        Html::from_iter((0..drawn).map(dot)),
        scale.x(run.median),
        top - 2,
        top + STRIP + 2,
    ))
}

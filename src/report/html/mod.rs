//! Stored results as one page, with no script and nothing to fetch.

mod distributions;
mod environment;
mod fusion;
mod markup;
mod overhead;
mod plot;
mod ranking;
mod roofline;
mod sizes;
mod standing;
mod tuning;
mod verdict;

use std::hash::Hash;

use super::grouped;
use crate::store::Records;
use markup::{Html, html};
use standing::Standing;

/// Of one section, so that a store of any size gives a page that a browser opens.
const MAX_FIGURES: usize = 40;

struct Section {
    id: &'static str,
    title: &'static str,
    /// How to read its figures.
    guide: &'static str,
    /// A command whose results would fill it.
    command: &'static str,
}

const STYLE: &str = include_str!("style.css");

/// Each section with its figures, which may be none.
fn sections(records: &Records, standings: &[Standing]) -> [(Section, Option<Html>); 8] {
    let families = standing::families(standings);
    [
        ranking::SECTION.with(ranking::figures(standings)),
        distributions::SECTION.with(standings.iter().filter_map(distributions::figure)),
        sizes::SECTION.with(families.iter().filter_map(|it| sizes::figure(it))),
        overhead::SECTION.with(overhead::figures(&records.overheads)),
        roofline::SECTION.with(roofline::figures(&records.peaks, standings)),
        fusion::SECTION.with(families.iter().filter_map(|it| fusion::figure(it))),
        tuning::SECTION.with(tuning::figures(&records.tuning)),
        environment::SECTION.with(environment::figures(records)),
    ]
}

/// The page's figures alone, after its warning, to stand in a page of another's.
pub fn excerpt(records: &Records) -> String {
    let sections = sections(records, &standing::newest(&records.races)).into_iter();
    let figures = sections
        .filter(|it| it.0.id != environment::SECTION.id)
        .filter_map(|(section, figures)| {
            Some(html!(
                r#"<section id="{}"><p class="aside">{}</p>{}</section>"#,
                section.id,
                section.title,
                figures?
            ))
        });
    html!("{}{}", verdict::warning(records), Html::from_iter(figures)).into()
}

/// The page's style, for an element of the class `gpuderby` and nothing outside it.
pub fn scoped_style() -> String {
    format!(
        ".gpuderby {{{}}}",
        STYLE.replace(":root {", "& {").replace("\nbody {", "\n& {")
    )
}

/// The whole page. Of work that was measured more than once in the same way, it shows the newest.
pub fn page(records: &Records) -> String {
    let standings = standing::newest(&records.races);
    let in_full = |(section, figures): (Section, _)| section.in_full(figures);
    let (links, sections): (Vec<_>, Vec<_>) = sections(records, &standings)
        .into_iter()
        .map(in_full)
        .unzip();
    let page = html!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>gpuderby report</title>
<style>{}</style>
</head>
<body>
<header><h1>gpuderby report</h1><p class="aside">{}</p></header>
<main>{}<nav>{}</nav>{}</main>
<footer class="aside">Written by gpuderby {}</footer>
</body>
</html>
"#,
        Html::trusted(STYLE.into()),
        environment::scope(records),
        verdict::section(records, &standings),
        Html::from_iter(links),
        Html::from_iter(sections),
        env!("CARGO_PKG_VERSION"),
    );
    page.into()
}

impl Section {
    fn with(self, figures: impl Iterator<Item = Html>) -> (Self, Option<Html>) {
        let mut figures = figures.peekable();
        (self, figures.peek().is_some().then(|| capped(figures)))
    }

    /// A link to the section, and the section.
    fn in_full(&self, figures: Option<Html>) -> (Html, Html) {
        let body = match figures {
            Some(figures) => html!("<p>{}</p>{}", self.guide, figures),
            None => lack(self.command),
        };
        let (id, title) = (self.id, self.title);
        (
            html!(r##"<a href="#{}">{}</a> "##, id, title),
            html!(
                "\n<section id=\"{}\"><h2>{}</h2>{}</section>",
                id,
                title,
                body
            ),
        )
    }
}

fn lack(command: &str) -> Html {
    html!(
        r#"<p class="lack">Nothing to show. To fill this, run for example <code>gpuderby {}</code></p>"#,
        command
    )
}

/// The first figures, and a note if there are more.
fn capped(mut figures: impl Iterator<Item = Html>) -> Html {
    let shown = Html::from_iter(figures.by_ref().take(MAX_FIGURES));
    let note = figures.next().map(|_| {
        html!(
            r#"<p class="lack">Only the first {} are shown. Choose with <code>--run</code>, <code>--label</code>, <code>--host</code> or <code>--op</code>.</p>"#,
            MAX_FIGURES
        )
    });
    html!(
        "<div class=\"figures\">{}</div>{}",
        shown,
        note.unwrap_or_default()
    )
}

/// The first item with each key.
fn distinct<T, K: Hash + Eq>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let groups = grouped(items, key).into_iter();
    groups.filter_map(|it| it.into_iter().next()).collect()
}

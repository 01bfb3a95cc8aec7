//! HTML that is built so that text cannot become markup, and the parts that sections share.

use std::fmt::Display;

use crate::path::DeviceKind;
use crate::report::layout::{Align, date};
use crate::store::Origin;
use crate::terminal::printable;

/// Markup. It has no `Display`, which is how [`html`] tells it from text.
#[derive(Clone, Default)]
pub(super) struct Html(String);

impl Html {
    /// Only for what we wrote ourselves.
    pub fn trusted(markup: String) -> Self {
        Self(markup)
    }
}

impl From<Html> for String {
    fn from(html: Html) -> Self {
        html.0
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<I: IntoIterator<Item = Html>>(parts: I) -> Self {
        Self(parts.into_iter().map(String::from).collect())
    }
}

pub(super) trait Fragment {
    fn markup(&self) -> String;
}

impl Fragment for Html {
    fn markup(&self) -> String {
        self.0.clone()
    }
}

impl<T: Display + ?Sized> Fragment for T {
    fn markup(&self) -> String {
        let escapes = [
            ('&', "&amp;"),
            ('<', "&lt;"),
            ('>', "&gt;"),
            ('"', "&quot;"),
            ('\'', "&#39;"),
        ];
        let text = printable(&self.to_string());
        (escapes.into_iter()).fold(text, |text, (sign, escape)| text.replace(sign, escape))
    }
}

/// Like `format!`, but escapes every part that is not [`Html`]. `concat!` keeps a template from
/// capturing a variable, which would go unescaped.
macro_rules! html {
    ($template:literal $(, $part:expr)+ $(,)?) => {{
        use $crate::report::html::markup::{Fragment as _, Html};
        Html::trusted(format!(concat!($template), $($part.markup()),+))
    }};
}
pub(super) use html;

pub(super) fn text(text: impl Display) -> Html {
    html!("{}", text)
}

pub(super) fn or_dash(cell: Option<impl Display>) -> Html {
    cell.map_or_else(|| text("–"), text)
}

pub(super) fn badge(kind: DeviceKind) -> Html {
    html!(r#"<span class="kind {0}">{0}</span>"#, kind)
}

/// The name of something that was timed never stands without its kind of device.
pub(super) fn named(name: impl Display, kind: DeviceKind) -> Html {
    html!("<bdi>{}</bdi> {}", name, badge(kind))
}

/// A figure, with a bar as long as its `share` of 1.
pub(super) fn bar(figure: String, share: f64, class: impl Display) -> Html {
    let width = format!("{:.1}", 100.0 * share.clamp(0.0, 1.0));
    html!(
        r#"{}<span class="bar {}" style="width:{}%"></span>"#,
        figure,
        class,
        width
    )
}

/// Where and when something was measured, after any `details`.
pub(super) fn provenance(origin: &Origin, details: &[&str]) -> Html {
    let (label, time) = (origin.label.as_deref(), date(origin.unix_time));
    let own = [label.unwrap_or(""), &origin.host, &time];
    let parts = details.iter().copied().chain(own);
    let parts = Vec::from_iter(parts.filter(|it| !it.is_empty()));
    html!(r#"<span class="aside">{}</span>"#, parts.join(" · "))
}

pub(super) fn captioned(title: Html, aside: Html, body: Html) -> Html {
    html!(
        "\n<figure><figcaption><b>{}</b>{}</figcaption>{}</figure>",
        title,
        aside,
        body
    )
}

/// A short row's last cell runs on. On a narrow screen each row is a block, and its cells carry
/// their headings.
pub(super) fn table(headings: &[(&str, Align)], rows: impl IntoIterator<Item = Vec<Html>>) -> Html {
    let class = |align: Align| match align {
        Align::Left => "words",
        Align::Right => "number",
    };
    let row = |cells: Vec<Html>| {
        let cell = |(at, (cell, &(heading, align))): (usize, (&Html, &(&str, Align)))| {
            match headings.len() - at {
                span @ 2.. if at + 1 == cells.len() => {
                    html!(r#"<td class="words" colspan="{}">{}</td>"#, span, cell)
                }
                _ => html!(
                    r#"<td class="{}" data-heading="{}">{}</td>"#,
                    class(align),
                    heading,
                    cell
                ),
            }
        };
        let cells = cells.iter().zip(headings).enumerate().map(cell);
        html!("\n<tr>{}</tr>", Html::from_iter(cells))
    };
    let heading =
        |&(name, align): &(&str, Align)| html!(r#"<th class="{}">{}</th>"#, class(align), name);
    html!(
        r#"<table class="rows"><thead><tr>{}</tr></thead><tbody>{}</tbody></table>"#,
        Html::from_iter(headings.iter().map(heading)),
        Html::from_iter(rows.into_iter().map(row)),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_is_escaped_once_however_deep_it_is_put() {
        let name = "<b a='1'>\"&amp;\n";
        let page = html!("<p>{}</p>", &html!("<i>{}</i>", name));
        let expected = "<p><i>&lt;b a=&#39;1&#39;&gt;&quot;&amp;amp; </i></p>";
        assert_eq!(String::from(page), expected);
    }
}

//! Charts in SVG. Places are percentages, so a chart fills any width while its text keeps its size,
//! and colours come from the style sheet, so they follow the reader's theme.

use super::markup::{Html, html};

/// The least distance between two ticks, as a share of the axis. Their labels fit on a phone.
const TICK_GAP: f64 = 0.19;
/// The least length of an axis, in decades.
const LEAST_SPAN: f64 = 0.15;
/// The leading digits of ticks, the roundest first.
const ROUND: [f64; 12] = [1.0, 2.0, 5.0, 3.0, 7.0, 1.5, 4.0, 6.0, 8.0, 1.2, 2.5, 9.0];
/// Marks differ in shape as well as in colour.
const SHAPES: [&str; 7] = [
    "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "M-4-4h8v8h-8z",
    "M0-5l5 9h-10z",
    "M0 5l5-9h-10z",
    "M0-5l5 5l-5 5l-5-5z",
    "M-5 0l9-5v10z",
    "M5 0l-9-5v10z",
];

/// A logarithmic axis.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    low: f64,
    span: f64,
}

impl Scale {
    /// One that holds all the positive values with a margin, if there are any.
    pub fn over(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let logs = values.into_iter().map(f64::log10);
        let ends = logs.filter(|it| it.is_finite()).map(|it| (it, it));
        let (low, high) = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let span = (1.1 * (high - low)).max(LEAST_SPAN);
        let low = (low + high - span) / 2.0;
        Some(Self { low, span })
    }

    pub fn ends(self) -> [f64; 2] {
        [self.low, self.low + self.span].map(|log| 10f64.powf(log))
    }

    fn share(self, value: f64) -> f64 {
        ((value.log10() - self.low) / self.span).clamp(0.0, 1.0)
    }

    pub fn x(self, value: f64) -> String {
        format!("{:.1}%", 100.0 * self.share(value))
    }

    pub fn y(self, value: f64) -> String {
        format!("{:.1}%", 100.0 * (1.0 - self.share(value)))
    }

    /// Those of `wanted` that are on the axis, and not too near to an earlier one.
    pub fn ticks_among(self, wanted: impl IntoIterator<Item = f64>) -> Vec<f64> {
        let ([low, high], mut ticks) = (self.ends(), Vec::new());
        for value in wanted.into_iter().filter(|it| (low..=high).contains(it)) {
            let is_clear = |&tick: &f64| (self.share(tick) - self.share(value)).abs() >= TICK_GAP;
            if ticks.iter().all(is_clear) {
                ticks.push(value);
            }
        }
        ticks
    }

    pub fn round_ticks(self) -> Vec<f64> {
        let decades = self.low.floor() as i32..=(self.low + self.span) as i32;
        let each = |digits| decades.clone().map(move |it| digits * 10f64.powi(it));
        self.ticks_among(ROUND.into_iter().flat_map(each))
    }

    /// Upright grid lines, with labels below them.
    pub fn across(self, ticks: &[f64], label: impl Fn(f64) -> String) -> Html {
        let tick = |&value: &f64| {
            html!(
                r#"<line class="grid" x1="{0}" x2="{0}" y2="100%"/><text class="tick x" x="{0}" y="100%" dy="16">{1}</text>"#,
                self.x(value),
                without_zeros(&label(value))
            )
        };
        ticks.iter().map(tick).collect()
    }

    /// Level grid lines, with labels to their left.
    pub fn up(self, label: impl Fn(f64) -> String) -> Html {
        let tick = |value| {
            html!(
                r#"<line class="grid" x2="100%" y1="{0}" y2="{0}"/><text class="tick y" x="-6" y="{0}" dy="4">{1}</text>"#,
                self.y(value),
                without_zeros(&label(value))
            )
        };
        self.round_ticks().into_iter().map(tick).collect()
    }
}

/// `1.50 ms` as `1.5 ms`.
fn without_zeros(label: &str) -> String {
    let (number, unit) = label.split_at(label.find(' ').unwrap_or(label.len()));
    match number.contains('.') {
        true => {
            number
                .trim_end_matches('0')
                .trim_end_matches('.')
                .to_owned()
                + unit
        }
        false => label.into(),
    }
}

/// Two axes.
#[derive(Clone, Copy)]
pub(super) struct Plane(pub Scale, pub Scale);

impl Plane {
    pub fn line(self, [from, to]: [(f64, f64); 2], class: &str) -> Html {
        let Self(across, up) = self;
        html!(
            r#"<line class="{}" x1="{}" y1="{}" x2="{}" y2="{}"/>"#,
            class,
            across.x(from.0),
            up.y(from.1),
            across.x(to.0),
            up.y(to.1),
        )
    }

    /// A point of a series. Its `tip` shows under the pointer.
    pub fn mark(self, (x, y): (f64, f64), series: usize, tip: String) -> Html {
        let (x, y) = (self.0.x(x), self.1.y(y));
        html!(
            r#"<svg x="{}" y="{}"><title>{}</title>{}</svg>"#,
            x,
            y,
            tip,
            shape(series)
        )
    }
}

/// The class that gives a series its colour.
pub(super) fn colour(series: usize) -> String {
    format!("series{}", series % SHAPES.len())
}

fn shape(series: usize) -> Html {
    // After one round of the colours, each comes with another shape.
    let outline = SHAPES[(series + series / SHAPES.len()) % SHAPES.len()];
    html!(r#"<path class="mark {}" d="{}"/>"#, colour(series), outline)
}

pub(super) fn legend(series: impl IntoIterator<Item = (usize, Html)>) -> Html {
    let key = |(series, name): (usize, Html)| {
        html!(
            r#"<li><svg viewBox="-6 -6 12 12">{}</svg>{}</li>"#,
            shape(series),
            name
        )
    };
    html!(
        r#"<ul class="legend">{}</ul>"#,
        Html::from_iter(series.into_iter().map(key))
    )
}

/// A chart on a [`Plane`], with the titles of its two axes.
pub(super) fn chart([across, up]: [&str; 2], drawing: Html) -> Html {
    html!(
        r#"<div class="plane"><svg role="img" aria-label="{1} against {0}"><text class="tick" x="-52" y="-10">{1}</text><text class="tick x" x="50%" y="100%" dy="34">{0}</text><rect class="grid" width="100%" height="100%"/>{2}</svg></div>"#,
        across,
        up,
        drawing
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_range_gets_a_few_round_ticks() {
        let ticks = |low: f64, high: f64| Scale::over([low, high]).unwrap().round_ticks();
        assert_eq!(ticks(1.0, 1000.0), [1.0, 10.0, 100.0, 1000.0]);
        assert_eq!(ticks(1e3, 1e4), [1e3, 1e4, 2e3, 5e3]);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let low = 10f64.powf(20.0 * random.f64() - 8.0);
            let high = low * 10f64.powf(12.0 * random.f64().powi(6));
            assert!((1..=6).contains(&ticks(low, high).len()), "{low} to {high}");
        }
        assert!(Scale::over([0.0, -1.0, f64::NAN, f64::INFINITY]).is_none());
    }

    #[test]
    fn a_decade_is_equally_long_everywhere_and_large_is_up() {
        let scale = Scale::over([1.0, 100.0]).unwrap();
        assert_eq!(
            [1.0, 10.0, 100.0].map(|it| scale.x(it)),
            ["4.5%", "50.0%", "95.5%"]
        );
        assert_eq!([100.0, 0.0].map(|it| scale.y(it)), ["4.5%", "100.0%"]);
    }
}

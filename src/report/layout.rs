//! Aligned text, and numbers with units.

use std::time::{Duration, SystemTime};

use crate::terminal::printable;

/// Which side of its column a cell keeps to.
#[derive(Clone, Copy, Debug)]
pub enum Align {
    /// For words.
    Left,
    /// For numbers.
    Right,
}

/// Lays rows out under their headings. A short row's last cell runs on over the columns it lacks.
pub fn columns(headings: &[(&str, Align)], rows: &[Vec<String>]) -> String {
    let first: Vec<String> = headings
        .iter()
        .map(|heading| heading.0.to_owned())
        .collect();
    let shown = |row: &Vec<String>| Vec::from_iter(row.iter().map(|cell| printable(cell)));
    let rows = Vec::from_iter(std::iter::once(&first).chain(rows).map(shown));
    let runs_on =
        |row: &[String], column: usize| row.len() < headings.len() && column + 1 == row.len();
    let width = |column: usize| {
        let cells = rows
            .iter()
            .filter(|row| !runs_on(row, column))
            .filter_map(|row| row.get(column));
        cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..headings.len()).map(width).collect();
    let mut text = String::new();
    for row in &rows {
        let pad = |(column, cell): (usize, &String)| match (headings[column].1, widths[column]) {
            (Align::Right, width) if !runs_on(row, column) => format!("{cell:>width$}"),
            (_, width) => format!("{cell:<width$}"),
        };
        text += row
            .iter()
            .enumerate()
            .map(pad)
            .collect::<Vec<_>>()
            .join("  ")
            .trim_end();
        text.push('\n');
    }
    text
}

/// Three significant digits, or all of those before the point.
pub(super) fn figure(value: f64) -> String {
    let decimals = [0.099_95, 0.9995, 9.995, 99.95]
        .iter()
        .filter(|&&bound| value < bound)
        .count();
    format!("{value:.decimals$}")
}

/// A time in nanoseconds, in the unit that suits it.
pub fn time(nanoseconds: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us")];
    match units
        .into_iter()
        .find(|(scale, _)| nanoseconds >= scale * 0.9995)
    {
        Some((scale, unit)) => format!("{} {unit}", figure(nanoseconds / scale)),
        None => format!("{nanoseconds:.0} ns"),
    }
}

/// A count of bytes, in the decimal unit that suits it.
pub fn bytes(count: u64) -> String {
    let units = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units
        .into_iter()
        .find(|(scale, _)| count as f64 >= scale * 0.9995)
    {
        Some((scale, unit)) => format!("{} {unit}", figure(count as f64 / scale)),
        None => format!("{count} B"),
    }
}

/// A moment in UTC, as RFC 3339 writes it.
pub fn date(unix_time: f64) -> String {
    let since = Duration::from_secs((unix_time as u64).min(crate::store::LAST_UNIX_TIME));
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + since).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_keep_three_digits_across_a_change_of_unit() {
        let shown = [0.0, 87.0, 999.7, 12_340.0, 999_400.0, 999_600.0, 2.5e12].map(time);
        assert_eq!(
            shown,
            [
                "0 ns", "87 ns", "1.00 us", "12.3 us", "999 us", "1.00 ms", "2500 s"
            ]
        );
    }

    #[test]
    fn a_long_reason_does_not_widen_the_numbers() {
        let row = |cells: &[&str]| cells.iter().map(|&cell| cell.to_owned()).collect();
        let headings = [
            ("path", Align::Left),
            ("min", Align::Right),
            ("max", Align::Right),
        ];
        let text = columns(
            &headings,
            &[
                row(&["cpu", "1", "2000"]),
                row(&["vulkan", "no driver here"]),
            ],
        );
        assert_eq!(
            text,
            "path    min   max\ncpu       1  2000\nvulkan  no driver here\n"
        );
    }
}

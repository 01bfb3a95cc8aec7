//! The simulator's counts as a table.

use crate::engine::{Explanation, StepCounts};
use crate::exec::Counts;
use crate::path::PathKind;
use crate::report::layout::{Align, columns};
use crate::terminal::printable;

/// The JSON has them all.
pub(super) const STEPS_SHOWN: usize = 10;

pub(super) fn total(steps: &[StepCounts]) -> Counts {
    steps.iter().map(|step| step.counts).sum()
}

fn cells(path: PathKind, name: String, counts: Counts) -> Vec<String> {
    let figures = [
        counts.instructions,
        counts.lane_instructions,
        counts.matrix_instructions,
        counts.bytes,
        counts.barriers,
        counts.scratch_bytes,
    ];
    let figures = figures.map(|figure| figure.to_string());
    [path.to_string(), name]
        .into_iter()
        .chain(figures)
        .collect()
}

/// The steps with the most work, each with a row for every path. Empty with no simulated path.
pub(super) fn table(explanation: &Explanation) -> String {
    let Some((_, first)) = explanation.counts.first() else {
        return String::new();
    };
    let mut shown = Vec::from_iter(first);
    shown.sort_by_key(|step| std::cmp::Reverse(step.counts.lane_instructions));
    shown.truncate(STEPS_SHOWN);
    let mut rows = Vec::new();
    for number in shown.iter().map(|it| it.step) {
        for (path, steps) in &explanation.counts {
            rows.extend(steps.iter().find(|it| it.step == number).map(|it| {
                let occupancy = it
                    .occupancy
                    .map(|it| format!("{:.0}% ({})", 100.0 * it.share, it.limited_by));
                let kernel = [it.wave_size, it.registers, it.shared_bytes].map(|it| it.to_string());
                let mut row = cells(
                    *path,
                    format!("{number} {}", printable(&it.name)),
                    it.counts,
                );
                row.extend(kernel.into_iter().chain(occupancy));
                row
            }));
        }
    }
    for (path, steps) in explanation.counts.iter().filter(|it| it.1.len() > 1) {
        let mut row = cells(*path, format!("all {}", steps.len()), total(steps));
        row.resize(12, String::new());
        rows.push(row);
    }
    let figures = [
        "instructions",
        "by lane",
        "matrix",
        "bytes",
        "barriers",
        "scratch",
        "wave",
        "registers",
        "shared",
    ];
    let mut headings = vec![("path", Align::Left), ("step", Align::Left)];
    headings.extend(figures.map(|heading| (heading, Align::Right)));
    headings.push(("occupancy (limit)", Align::Left));
    columns(&headings, &rows)
        + "These are the simulator's counts, and no forecast of a GPU's time.\n\n"
}

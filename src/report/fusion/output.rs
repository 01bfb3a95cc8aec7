//! Comparisons and their verdicts, as text and as JSON.

use serde_json::{Value, json};

use super::verdict::LEAST_GAIN;
use super::{Claim, Comparison, Flag, Row, Verdict, verdicts};
use crate::ops::Form;
use crate::path::DeviceKind;
use crate::report::layout::{Align, bytes, columns, figure, time};
use crate::store::Status;

const HEADINGS: [(&str, Align); 8] = [
    ("size", Align::Left),
    ("form", Align::Left),
    ("median", Align::Right),
    ("fusion gains", Align::Right),
    ("GB/s", Align::Right),
    ("dispatches", Align::Right),
    ("moved", Align::Right),
    ("results", Align::Left),
];

/// The `fusion` field of a probe's object.
pub fn json(comparisons: &[Comparison]) -> Value {
    json!({ "comparisons": comparisons, "verdicts": verdicts(comparisons) })
}

/// A table for each path and type, and then the verdict on each.
pub fn text(comparisons: &[Comparison]) -> String {
    let (mut text, verdicts) = (String::new(), verdicts(comparisons));
    for it in &verdicts {
        let is_own = |size: &&Comparison| {
            (size.path, size.dtype, &size.device) == (it.path, it.dtype, &it.device)
        };
        let sizes = comparisons.iter().filter(is_own);
        let rows = sizes.flat_map(|size| size.forms.iter().map(|row| cells(size, row)));
        let table = columns(&HEADINGS, &Vec::from_iter(rows));
        text += &format!(
            "{} ({}), {}\n\n{table}\n",
            it.path, it.device_kind, it.dtype
        );
    }
    if verdicts.is_empty() {
        return "No path could run the work, so there is nothing to compare.\n".into();
    }
    text += "GB/s counts the least bytes that the work needs, the same in every row.\n\nIs fusion working?\n\n";
    text.extend(verdicts.iter().map(conclusion));
    text
}

fn cells(size: &Comparison, row: &Row) -> Vec<String> {
    let (shape, form) = match row.fusion {
        Form::Fused => (size.shape.as_str(), "fused"),
        Form::Separate => ("", "optimised separate"),
        Form::Naive => ("", "naive separate"),
    };
    let mut cells = vec![shape.to_owned(), form.to_owned()];
    if row.status != Status::Ok {
        cells.push(format!(
            "{}: {}",
            row.status,
            row.reason.as_deref().unwrap_or_default()
        ));
        return cells;
    }
    let agreement = match row.max_difference.filter(|_| row.fusion != Form::Fused) {
        None => "right".into(),
        Some(0.0) => "right, identical".into(),
        Some(difference) => format!("right, {difference:.1e} apart"),
    };
    let figures = [
        row.median_ns.map(time),
        row.speedup
            .map(|gain| format!("{}x", figure(gain.estimate))),
        row.gb_per_s.map(figure),
        row.dispatches.map(|count| count.to_string()),
        Some(bytes(row.bytes_moved)),
        Some(agreement),
    ];
    cells.extend(figures.map(|cell| cell.unwrap_or_else(|| "-".into())));
    cells
}

fn conclusion(verdict: &Verdict) -> String {
    let Verdict {
        path,
        device_kind,
        dtype,
        shape,
        ..
    } = verdict;
    let mut text = format!("{path} ({device_kind}), {dtype}, at {shape}\n");
    let claim = |(rival, claim): (&str, Claim)| {
        let standing = match claim.reached {
            Some(true) => "which reaches",
            Some(false) => "which misses",
            None => "so the samples cannot tell whether it reaches",
        };
        let finding = match claim.measured {
            Some(gain) => format!(
                "{}x (95%: {} to {}), {standing} {}x",
                figure(gain.estimate),
                figure(gain.low),
                figure(gain.high),
                claim.target
            ),
            None if *device_kind == DeviceKind::Simulated => {
                "not timed, as simulated time is not GPU time".into()
            }
            None => "not measured: that takes two samples of each form".into(),
        };
        format!(
            "  Over {rival}: {finding}. The traffic predicts {}x.\n",
            figure(claim.predicted)
        )
    };
    text.extend(
        [
            ("naive", verdict.over_naive),
            ("optimised", verdict.over_optimised),
        ]
        .map(claim),
    );
    if verdict.low_gain.is_none() && verdict.over_optimised.measured.is_some() {
        text += &format!(
            "  The samples cannot tell whether the gain is under {LEAST_GAIN}x. --samples and --max-time give more.\n"
        );
    }
    text.extend(verdict.red_flags.iter().map(|flag| match flag {
        Flag::LowGain => format!("  RED FLAG: the gain is under {LEAST_GAIN}x.\n"),
        Flag::FallingGain => "  RED FLAG: the gain falls as the size grows.\n".into(),
        Flag::DifferingResults => "  RED FLAG: the results differ by more than rounding.\n".into(),
    }));
    text
}

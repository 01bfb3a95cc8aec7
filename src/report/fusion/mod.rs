//! "Is fusion working?": the fused form of some work beside its separate forms, over several sizes.

mod output;
mod verdict;

use serde::Serialize;

use crate::ops::Form;
use crate::path::{DeviceKind, PathKind};
use crate::race::{Outcome, Results};
use crate::select::{self, Ratio};
use crate::store::Status;
use crate::tensor::{DType, Tensor};
pub use output::{json, text};
pub use verdict::{Claim, Flag, Verdict, verdicts};

/// The three forms of one piece of work on one path.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The path.
    pub path: PathKind,
    /// Its device's name.
    pub device: String,
    /// What kind of device that is.
    pub device_kind: DeviceKind,
    /// The type of the work.
    pub dtype: DType,
    /// Its sizes, as `--shape` takes them.
    pub shape: String,
    /// The least bytes that it needs to move.
    pub least_bytes: u64,
    /// Fused, optimised separate, and naive separate.
    pub forms: [Row; 3],
}

/// One form's result. A simulated one has no time.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    /// The form.
    pub fusion: Form,
    /// How it ended.
    pub status: Status,
    /// Why it is not `ok`.
    pub reason: Option<String>,
    /// Its median time.
    pub median_ns: Option<f64>,
    /// That over the fused form's: what fusion gains against it.
    pub speedup: Option<Ratio>,
    /// The least bytes over its time, so that all rows count the same work.
    pub gb_per_s: Option<f64>,
    /// Kernel launches, or on the CPU, passes over memory.
    pub dispatches: Option<usize>,
    /// What its steps read and write.
    pub bytes_moved: u64,
    /// The largest absolute difference from the fused form's answer.
    pub max_difference: Option<f64>,
}

/// One for each path that had an answer in some form, or a wrong one. The outputs must still be there.
pub fn compare(results: &Results) -> Vec<Comparison> {
    let on_path = |best: &Outcome| {
        let find = |form| {
            let mut outcomes = results.outcomes.iter();
            outcomes.find(|it| it.path == best.path && it.form == Some(form))
        };
        let fused = find(Form::Fused)?;
        let all = [fused, find(Form::Separate)?, find(Form::Naive)?];
        let identity = best.identity.as_ref()?;
        (best.status != Status::Unavailable).then(|| Comparison {
            path: best.path,
            device: identity.device.clone(),
            device_kind: identity.kind,
            dtype: results.chain.last().element_type(),
            shape: results.chain.shape(),
            least_bytes: results.chain.bytes(),
            forms: all.map(|outcome| row(results, outcome, fused)),
        })
    };
    results.by_path().into_iter().filter_map(on_path).collect()
}

fn row(results: &Results, outcome: &Outcome, fused: &Outcome) -> Row {
    let form = outcome.form.expect("found by its form");
    let passes = results.chain.last().passes(form);
    let times = |outcome: &Outcome| match outcome.is_simulated() {
        true => Vec::new(),
        false => outcome.host_times(),
    };
    let median = outcome.time_ns().filter(|_| !outcome.is_simulated());
    let median = median.map(|times| times.median).filter(|&it| it > 0.0);
    let are_right = [outcome, fused].iter().all(|it| it.status == Status::Ok);
    Row {
        fusion: form,
        status: outcome.status,
        reason: outcome.reason.clone(),
        median_ns: median,
        speedup: match form {
            Form::Fused => None,
            _ => select::ratio(&times(outcome), &times(fused)),
        },
        gb_per_s: median.map(|nanoseconds| results.chain.bytes() as f64 / nanoseconds),
        dispatches: outcome.setup.as_ref().map(|setup| match outcome.path {
            PathKind::Cpu => passes.len(),
            _ => setup.dispatches,
        }),
        bytes_moved: passes.iter().sum(),
        max_difference: are_right.then(|| largest_difference(&outcome.outputs, &fused.outputs)),
    }
}

/// Over the outputs that are floats. Where only one has a NaN, it is infinite.
fn largest_difference(ours: &[Tensor], theirs: &[Tensor]) -> f64 {
    let difference = |(a, b): (&f32, &f32)| match (a.is_nan(), b.is_nan()) {
        (false, false) if a != b => (f64::from(*a) - f64::from(*b)).abs(),
        (true, false) | (false, true) => f64::INFINITY,
        _ => 0.0,
    };
    let between = |(a, b): (&Tensor, &Tensor)| {
        let (a, b) = (a.slice().to_f32(), b.slice().to_f32());
        a.iter().zip(&*b).map(difference).fold(0.0, f64::max)
    };
    let pairs = ours.iter().zip(theirs);
    let differing = pairs.filter(|(a, b)| a.dtype().is_float() && a != b);
    differing.map(between).fold(0.0, f64::max)
}

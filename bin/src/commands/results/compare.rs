//! `gpuderby results compare`.

use clap::Args;
use gpuderby::PathKind;
use gpuderby::report::compare::{Comparison, Side, Terms, Verdict};

use crate::console;
use crate::failure::Failure;
use crate::options::Selection;

#[derive(Args)]
pub struct Arguments {
    /// A run's id, `last`, a label, a host, or a part of a driver's name. To say which, begin with run:, label:, host: or driver:
    base: String,
    /// The same, for what is judged against BASE
    new: String,
    /// A change of less than this is none
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = share)]
    threshold: f64,
    /// Also exit with 1 if a verdict is ambiguous, or NEW lacks something that BASE has
    #[arg(long)]
    strict: bool,
    /// Compare even where conditions such as --threads or --matched were not the same
    #[arg(long)]
    across_conditions: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
    /// Only these paths
    #[arg(long, value_name = "P[,P]", value_delimiter = ',')]
    path: Vec<PathKind>,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let races = arguments.selection.read()?.races;
    let side = |word| {
        Side::find(&races, word)
            .and_then(|side| side.on(&arguments.path))
            .map_err(Failure::usage)
    };
    let terms = Terms {
        threshold: arguments.threshold,
        across_conditions: arguments.across_conditions,
    };
    let comparison = Comparison::new(side(&arguments.base)?, side(&arguments.new)?, terms);
    let refusal = comparison.refusal();
    if arguments.json {
        console::print_json(&comparison.json())?;
    } else if refusal.is_none() {
        console::print(&comparison)?;
    }
    if let Some(refusal) = refusal {
        return Err(Failure::usage(refusal));
    }

    let mut objections = vec![
        (comparison.count(Verdict::Slower), "slower"),
        (comparison.count(Verdict::Failed), "failed"),
    ];
    if arguments.strict {
        objections.push((comparison.count(Verdict::Ambiguous), "ambiguous"));
        objections.push((comparison.missing(), "missing"));
    }
    objections.retain(|(count, _)| *count > 0);
    let words = Vec::from_iter(
        objections
            .iter()
            .map(|(count, what)| format!("{count} {what}")),
    );
    if words.is_empty() {
        Ok(())
    } else {
        Err(Failure::work(words.join(", ")))
    }
}

fn share(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    (percent.filter(|it| it.is_finite() && *it >= 0.0))
        .map(|percent| percent / 100.0)
        .ok_or("a threshold is a percentage, such as 5")
}

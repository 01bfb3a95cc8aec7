//! One file a subcommand.

pub mod decode;
pub mod devices;
pub mod doctor;
pub mod probe;
pub mod replay;
pub mod run;

use gpuderby::race::{Outcome, Results, Status};
use gpuderby::tensor::npy;

use crate::failure::Failure;
use crate::output::Destination;

/// The path whose answer is used: the winner, or where only simulated paths ran, the first right one.
fn answering(results: &Results) -> Option<&Outcome> {
    results.winner().or_else(|| {
        results
            .outcomes
            .iter()
            .find(|outcome| outcome.status == Status::Ok)
    })
}

fn write_output(outcome: &Outcome, destinations: &[Destination]) -> Result<(), Failure> {
    let Some(output) = &outcome.output else {
        return Ok(());
    };
    destinations
        .iter()
        .try_for_each(|destination| destination.write(|file| npy::write(output, file)))
}

/// Fails if a path went wrong, or if none gave an answer.
fn judge(results: &Results) -> Result<(), Failure> {
    let unanswered = answering(results).is_none();
    let to_blame = results
        .outcomes
        .iter()
        .filter(|outcome| unanswered || outcome.status.is_fault());
    let explain = |outcome: &Outcome| {
        format!(
            "{} ({}): {}",
            outcome.path,
            outcome.status,
            outcome.reason.as_deref().unwrap_or_default()
        )
    };
    let causes: Vec<_> = to_blame.map(explain).collect();
    if causes.is_empty() {
        Ok(())
    } else {
        Err(Failure::work(causes.join("; ")))
    }
}

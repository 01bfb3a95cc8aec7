//! One file a subcommand.

pub mod about;
pub mod compile;
pub mod decode;
pub mod devices;
pub mod doctor;
pub mod explain;
pub mod init;
pub mod overhead;
pub mod probe;
pub mod replay;
pub mod report;
pub mod results;
pub mod run;
pub mod tune;

use gpuderby::race::{Outcome, Results, Status};
use gpuderby::tensor::npy;

use crate::failure::Failure;
use crate::output::Destination;

/// Each destination comes with the position of its output.
fn write_output(outcome: &Outcome, destinations: &[(usize, Destination)]) -> Result<(), Failure> {
    destinations.iter().try_for_each(|(position, destination)| {
        destination.write(|file| npy::write(&outcome.outputs[*position], file))
    })
}

/// Fails if a path went wrong, or if none gave an answer.
fn judge(results: &Results, is_answered: bool) -> Result<(), Failure> {
    let to_blame = results
        .outcomes
        .iter()
        .filter(|it| it.status.is_fault() || !is_answered && it.status != Status::Ok);
    if !results.camps.is_empty() {
        let camps = Vec::from_iter(results.camps.iter().map(|camp| camp.join(", ")));
        let first = results.outcomes.iter().find(|it| it.status.is_fault());
        let example = first.map(Outcome::complaint).unwrap_or_default();
        return Err(Failure::work(format!(
            "{example}; one answer each from [{}]",
            camps.join("] and [")
        )));
    }
    let causes: Vec<_> = to_blame.map(Outcome::complaint).collect();
    if causes.is_empty() {
        Ok(())
    } else {
        Err(Failure::work(causes.join("; ")))
    }
}

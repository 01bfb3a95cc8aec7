//! One file a subcommand.

pub mod about;
pub mod capture;
pub mod check;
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

use gpuderby::PathKind;
use gpuderby::race::Outcome;
use gpuderby::store::Status;
use gpuderby::tensor::npy;

use crate::failure::Failure;
use crate::output::Destination;

/// Each destination comes with the position of its output.
fn write_output(outcome: &Outcome, destinations: &[(usize, Destination)]) -> Result<(), Failure> {
    destinations.iter().try_for_each(|(position, destination)| {
        destination.write(|file| npy::write(&outcome.outputs[*position], file))
    })
}

/// Fails if a path went wrong, or if none worked. Each comes with its status and reason, unless it worked.
fn judge_paths(paths: Vec<(PathKind, Option<(Status, String)>)>) -> Result<(), Failure> {
    let none_worked = paths.iter().all(|it| it.1.is_some());
    let causes = Vec::from_iter(paths.into_iter().filter_map(|(path, error)| {
        let (status, why) = error?;
        (none_worked || status.is_fault()).then(|| format!("{path} ({status}): {why}"))
    }));
    match causes.is_empty() {
        true => Ok(()),
        false => Err(Failure::work(causes.join("; "))),
    }
}

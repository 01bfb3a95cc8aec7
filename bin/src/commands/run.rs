//! `gpuderby run`.

use gpuderby::ops::Basis;
use gpuderby::race::Protocol;
use gpuderby::report::json;

use super::write_output;
use crate::console;
use crate::failure::Failure;
use crate::options::{RaceOptions, WorkOptions};

#[derive(clap::Args)]
pub struct Arguments {
    /// An operation, such as gemm, or a job file
    work: String,
    /// Print one JSON object instead of a line
    #[arg(long)]
    json: bool,
    /// Race the paths first, whatever is remembered
    #[arg(long)]
    reprobe: bool,
    #[command(flatten)]
    what: WorkOptions,
    #[command(flatten)]
    race: RaceOptions,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let work = arguments.what.mapped_work(&arguments.work)?;
    let operation = work.chain.last();
    let destinations = arguments.what.destinations(operation)?;
    let mut engine = arguments.race.engine(Protocol::for_choosing(), false)?;
    let answer = console::with_bar(operation.name(), || {
        engine.run(&work, None, arguments.reprobe)
    })?;

    let (results, outcome) = (&answer.results, answer.outcome());
    write_output(outcome, &destinations)?;
    results.notes().iter().for_each(console::note);
    if arguments.json {
        console::print_json(&json::run(results, outcome, answer.probed))?;
    } else if let Some(identity) = &outcome.identity {
        let (path, kind, device) = (outcome.path, identity.kind, &identity.device);
        let why = (answer.probed).map_or(String::new(), |reason| {
            format!(", after a probe ({reason})")
        });
        let checked = match outcome.basis {
            Some(Basis::Paths) => "and cross-checked",
            Some(_) => "and checked",
            None => "but not checked",
        };
        console::print(format_args!(
            "{operation}: computed {checked} on {path} ({kind}, {device}){why}\n"
        ))?;
        if destinations.is_empty() {
            let name = &operation.outputs()[0].name;
            console::note(format_args!("nothing was saved: add --out {name}=FILE"));
        }
    }
    Ok(results.judge()?)
}

//! `gpuderby explain`.

use std::time::Duration;

use gpuderby::race::Protocol;
use gpuderby::report::explain;

use crate::console;
use crate::failure::Failure;
use crate::options::{RaceOptions, WorkOptions};

const TIME_CAP: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// An operation, such as gemm, or a job file
    work: String,
    /// Print one JSON object instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    what: WorkOptions,
    #[command(flatten)]
    race: RaceOptions,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let work = arguments.what.work(&arguments.work)?;
    if arguments.what.has_outputs() {
        return Err(Failure::usage("explain writes no output: use run"));
    }
    let usual = Protocol {
        max_time: TIME_CAP,
        ..Protocol::default()
    };
    let mut engine = arguments.race.engine(usual, true)?;
    let explanation = console::with_bar(work.chain.name(), || engine.explain(&work));
    explanation.results.notes().iter().for_each(console::note);
    if arguments.json {
        console::print_json(&explain::json(&explanation))?;
    } else {
        console::print(explain::text(&explanation))?;
    }
    Ok(explanation.results.judge()?)
}

//! `gpuderby run`.

use gpuderby::report::{json, table};

use super::{answering, judge, write_output};
use crate::console;
use crate::failure::Failure;
use crate::field::{Field, Purpose};
use crate::options::{PathOptions, SHORT_TIME_CAP, TimingOptions, WorkOptions};
use crate::site::Site;

#[derive(clap::Args)]
pub struct Arguments {
    /// conv2d, gemm or axpy
    work: String,
    /// Print one JSON object instead of a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    what: WorkOptions,
    #[command(flatten)]
    paths: PathOptions,
    #[command(flatten)]
    timing: TimingOptions,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let work = arguments.what.work(&arguments.work)?;
    let destinations = arguments.what.destinations(&work.operation)?;
    let mut field = Field::new(
        Site::one(&arguments.paths.device)?,
        &arguments.paths,
        Purpose::Run,
    )?;
    arguments.paths.direct.start_dump()?;
    // One path needs no timing to be chosen.
    let protocol =
        (arguments.paths.paths().len() > 1).then(|| arguments.timing.protocol(SHORT_TIME_CAP));
    let results = field.race(&work, protocol);

    if let Some(outcome) = answering(&results) {
        write_output(outcome, &destinations)?;
        if arguments.json {
            console::print_json(&json::run(&results, outcome, protocol.map(|_| "first_run")))?;
        } else if let Some(identity) = &outcome.identity {
            let (title, path) = (table::title(&work.operation), outcome.path);
            console::print(format_args!(
                "{title}: computed and checked on {path} ({}, {})\n",
                identity.kind, identity.device
            ))?;
            if destinations.is_empty() {
                console::note(format_args!(
                    "nothing was saved: add --out {}=FILE",
                    work.operation.output().name
                ));
            }
        }
    }
    judge(&results)
}

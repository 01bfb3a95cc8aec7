//! `gpuderby tune`.

use gpuderby::engine::PathTuning;
use gpuderby::path::PathKind;
use gpuderby::race::Protocol;
use gpuderby::report::tuning;
use gpuderby::store::Status;

use crate::console;
use crate::failure::Failure;
use crate::options::{RaceOptions, WorkOptions};

#[derive(clap::Args)]
pub struct Arguments {
    /// An operation, such as gemm, or a job file
    work: String,
    /// How many configurations to try on each path, counting an earlier search's. With 0, only advise
    #[arg(long, value_name = "N", default_value_t = 0)]
    budget: usize,
    /// Print one JSON object instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    what: WorkOptions,
    #[command(flatten)]
    race: RaceOptions,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let (what, paths, budget) = (&arguments.what, &arguments.race.paths, arguments.budget);
    let work = what.work(&arguments.work)?;
    let operation = work.chain.last();
    if what.has_outputs() {
        return Err(Failure::usage(
            "tune writes no output: leave out --out, or use run",
        ));
    }
    if paths.matched {
        return Err(Failure::usage(
            "--matched ignores what tune finds: leave it out",
        ));
    }
    if paths.paths.contains(&PathKind::Cpu) {
        return Err(Failure::usage("the cpu path has no work-groups to tune"));
    }
    let mut engine = arguments.race.engine(Protocol::for_choosing(), true)?;

    let print = |text: String| {
        if arguments.json {
            Ok(())
        } else {
            console::print(text)
        }
    };
    let (mut title, mut printed) = (format!("{operation}\n"), Ok(()));
    let report = |path: &PathTuning| {
        printed = print(format!(
            "{}\n{}",
            std::mem::take(&mut title),
            tuning::text(path)
        ));
    };
    let all = console::with_bar(operation.name(), || {
        engine.tune(&work, (budget, what.seed), report)
    })?;
    printed?;
    if budget == 0 {
        print("\nNothing was measured: --budget 30 searches for better, and later runs use what it finds.\n".into())?;
    }
    if arguments.json {
        let mut object = tuning::json(operation, budget, &all);
        object["run_id"] = engine.run_id().into();
        console::print_json(&object)?;
    }
    // A rejected kernel is a result like any other.
    let errors = all.iter().map(|it| {
        (
            it.path,
            it.error
                .as_ref()
                .map(|why| (Status::from(why), why.to_string())),
        )
    });
    super::judge_paths(errors.collect())
}

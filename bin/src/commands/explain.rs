//! `gpuderby explain`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gpuderby::engine::Explanation;
use gpuderby::race::Protocol;
use gpuderby::report::explain;

use crate::console;
use crate::failure::Failure;
use crate::options::{RaceOptions, WorkOptions};
use crate::output::Destination;

const TIME_CAP: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// An operation, such as gemm, or a job file
    work: String,
    /// Print one JSON object instead of text
    #[arg(long)]
    json: bool,
    /// On a simulated device: write the machine code of each path and kernel into this folder
    #[arg(long, value_name = "FOLDER")]
    isa: Option<PathBuf>,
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
    if let Some(folder) = &arguments.isa {
        if !engine.simulates() {
            return Err(Failure::usage(
                "--isa shows the code that reaches the simulator: name your chip, as in --device sim:gfx1100",
            ));
        }
        let cannot =
            |error| Failure::usage(format!("cannot write in {}: {error}", folder.display()));
        std::fs::create_dir_all(folder).map_err(cannot)?;
    }
    let explanation = console::with_bar(work.chain.name(), || engine.explain(&work));
    explanation.results.notes().iter().for_each(console::note);
    if arguments.json {
        let mut object = explain::json(&explanation);
        object["run_id"] = engine.run_id().into();
        console::print_json(&object)?;
    } else {
        console::print(explain::text(&explanation))?;
    }
    if let Some(folder) = &arguments.isa {
        write_disassemblies(folder, &explanation)?;
    }
    Ok(explanation.results.judge()?)
}

/// Each kernel is named after the first step that ran it.
fn write_disassemblies(folder: &Path, explanation: &Explanation) -> Result<(), Failure> {
    let mut taken = HashMap::<String, usize>::new();
    for (path, steps) in &explanation.counts {
        for (step, text) in steps
            .iter()
            .flat_map(|it| it.disassemblies.iter().map(move |text| (it, text)))
        {
            let plain = |letter: char| {
                if letter.is_ascii_alphanumeric() {
                    letter
                } else {
                    '_'
                }
            };
            let stem = format!(
                "{path}-{}",
                String::from_iter(step.name.chars().take(100).map(plain))
            );
            let name = match taken
                .entry(stem.clone())
                .and_modify(|count| *count += 1)
                .or_insert(1)
            {
                1 => format!("{stem}.s"),
                count => format!("{stem}-{count}.s"),
            };
            Destination::new(&folder.join(name))?.write(|file| file.write_all(text.as_bytes()))?;
        }
    }
    Ok(())
}

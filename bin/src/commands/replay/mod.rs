//! `gpuderby replay`.

mod cache;
mod numbers;
mod playback;
#[cfg(test)]
mod reference_tests;
mod timings;

use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use gpuderby::file;
use gpuderby::report::json::SCHEMA;
use gpuderby::report::{Align, columns};
use gpuderby::terminal::printable;
use serde_json::{Value, json};

use crate::console;
use crate::failure::Failure;
use cache::{Objective, Space};
use playback::{Pick, Workload};

const USUAL_BUDGET: usize = 200;
/// Of a file, packed or unpacked.
const MAX_BYTES: u64 = 512 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Configurations shown in the table of a search.
const SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// A CSV with the columns workload, candidate and microseconds, for the selector; or a Kernel
    /// Tuner cache or T4 file, for the tuner. Either may be gzipped
    file: PathBuf,
    /// Show only the first N samples of each candidate
    #[arg(long, value_name = "N")]
    samples: Option<NonZeroUsize>,
    /// How many configurations the tuner may measure [default: 200]
    #[arg(long, value_name = "N")]
    budget: Option<NonZeroUsize>,
    /// The metric of a cache that the tuner makes least [default: the cache's own objective]
    #[arg(long, value_name = "METRIC")]
    minimize: Option<String>,
    /// The metric that it makes greatest
    #[arg(long, value_name = "METRIC", conflicts_with = "minimize")]
    maximize: Option<String>,
    /// The seed of the tuner's search
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Print one JSON object instead of a table
    #[arg(long)]
    json: bool,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let bad_file = |cause: String| Failure::usage(format!("{}: {cause}", arguments.file.display()));
    let text = read_text(&arguments.file).map_err(bad_file)?;
    let visible = arguments.samples.map_or(usize::MAX, NonZeroUsize::get);
    let objective =
        (arguments.minimize.as_ref().or(arguments.maximize.as_ref())).map(|name| Objective {
            name: name.clone(),
            is_maximized: arguments.maximize.is_some(),
        });
    let (object, table) = if text.trim_start().starts_with('{') {
        let budget = arguments.budget.map_or(USUAL_BUDGET, NonZeroUsize::get);
        let space = cache::parse(&text, objective).map_err(bad_file)?;
        if space.was_cut {
            let file = arguments.file.display();
            console::note(format_args!(
                "{file} ends inside an entry, which is left out"
            ));
        }
        tune(&space, visible, budget, arguments.seed)
    } else {
        let workloads = timings::parse(&text).map_err(bad_file)?;
        if arguments.budget.is_some() || objective.is_some() {
            return Err(bad_file(
                "--budget, --minimize and --maximize are for a Kernel Tuner cache; for a CSV, use --samples".into(),
            ));
        }
        select(&workloads, visible)
    };
    if arguments.json {
        console::print_json(&object)
    } else {
        console::print(table)
    }
}

/// Unpacks gzip.
fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = file::read(path, MAX_BYTES).map_err(|error| error.to_string())?;
    if bytes.starts_with(&GZIP_MAGIC) {
        let unpacked = file::read_from(MultiGzDecoder::new(bytes.as_slice()), MAX_BYTES);
        bytes = unpacked.map_err(|error| match error.kind() {
            ErrorKind::FileTooLarge => format!("unpacked, {error}"),
            _ => format!("the gzip data is damaged: {error}"),
        })?;
    }
    Ok(file::text(&bytes))
}

fn select(workloads: &[Workload], visible: usize) -> (Value, String) {
    let (mut picks, mut rows) = (Vec::new(), Vec::new());
    for workload in workloads {
        let Pick { decision, measured } = playback::select(workload, visible);
        let name = |&index: &usize| workload.candidates[index].name.as_str();
        let choice = decision.as_ref().map(|it| name(&it.choice));
        let tied: Vec<&str> = decision.iter().flat_map(|it| &it.tied).map(name).collect();
        picks.push(json!({
            "workload": workload.name,
            "choice": choice,
            "tied": tied,
            "samples": measured,
        }));
        rows.push(vec![
            choice.unwrap_or("(nothing works)").to_owned(),
            tied.join(", "),
            measured.to_string(),
            workload.name.clone(),
        ]);
    }
    let headings = [
        ("choice", Align::Left),
        ("tied with", Align::Left),
        ("samples", Align::Right),
        ("workload", Align::Left),
    ];
    let object = json!({ "schema": SCHEMA, "picks": picks });
    (object, columns(&headings, &rows))
}

fn tune(file: &Space, visible: usize, budget: usize, seed: u64) -> (Value, String) {
    let space = &file.configurations;
    let tuner = playback::tune(space, visible, budget, seed);
    let key = |index: usize| space[index].recording.name.as_str();
    let evaluated: Vec<&str> = tuner.evaluated().map(key).collect();
    let failed = evaluated.len() - tuner.leaders().count();
    let mut text = format!(
        "Measured {} of {} configurations; {failed} failed.\n",
        evaluated.len(),
        space.len()
    );
    if let Some(best) = tuner.best() {
        let row = |(index, cost): (usize, f64)| {
            let value = file.values.as_ref().and_then(|values| values[index]);
            vec![
                key(index).to_owned(),
                format!("{:.4}", value.unwrap_or(cost)),
            ]
        };
        let rows: Vec<_> = tuner.leaders().take(SHOWN).map(row).collect();
        let metric = if file.values.is_some() {
            &file.objective.name
        } else {
            "ms"
        };
        let headings = [("configuration", Align::Left), (metric, Align::Right)];
        text += &format!(
            "\n{}\nChoice: {}\n",
            columns(&headings, &rows),
            printable(key(best))
        );
    }
    let object = json!({
        "schema": SCHEMA,
        "budget": budget,
        "seed": seed,
        "objective": file.objective.name,
        "choice": tuner.best().map(key),
        "evaluated": evaluated,
    });
    (object, text)
}

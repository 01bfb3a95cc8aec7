//! `gpuderby probe`.

mod programme;
mod suite;

use std::time::Duration;

use gpuderby::engine::Engine;
use gpuderby::ops::Basis;
use gpuderby::race::{EarlyStop, Protocol, Results};
use gpuderby::report::json::{self, Probe};
use gpuderby::report::{fusion, table};
use gpuderby::{Fusion, Objective, ProbeReason};

use super::write_output;
use crate::console;
use crate::device;
use crate::failure::Failure;
use crate::options::{RaceOptions, WorkOptions};
use programme::Programme;
use suite::Suite;

const SUITE_TIME_CAP: Duration = Duration::from_secs(1);
/// Every form of every path gets these in a comparison, however far behind the winner it is.
const COMPARISON_SAMPLES: usize = 30;

/// What `--matched` cannot make alike.
const STILL_DIFFERS: [&str; 6] = [
    "direct, kfd and hip share a shader compiler, and each other path has its own",
    "Mesa checks buffer bounds in hardware, and direct's built-in kernels do not",
    "OpenGL takes push constants through a uniform buffer, and repeats its calls for every run",
    "radeonsi's barrier leaves L2 alone, where RADV's and direct's write it back and invalidate it",
    "radeonsi keeps waves of 64 for subgroup operations, and a driver that offers no waves of 32 keeps its own",
    "kfd and hip have compute queues, run in the GPU's compute power profile, and hip has ROCm's barriers",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// An operation, such as gemm, or a job file. With none, the standard suite
    work: Option<String>,
    /// A named list of work
    #[arg(long, value_enum, ignore_case = true, conflicts_with = "work")]
    suite: Option<Suite>,
    /// Print one JSON object instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    what: WorkOptions,
    #[command(flatten)]
    race: RaceOptions,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let (what, paths, memory) = (
        &arguments.what,
        &arguments.race.paths,
        &arguments.race.memory,
    );
    let programme = Programme::new(arguments)?;
    let mut usual = Protocol::default();
    let mut destinations = Vec::new();
    match &programme {
        Programme::One(work) => destinations = what.destinations(work.chain.last())?,
        Programme::Suite(_) => usual.max_time = SUITE_TIME_CAP,
        Programme::Sweep(_) => {}
    }
    let (compares, mut comparisons) = (paths.fusion() == Fusion::Compare, Vec::new());
    if compares {
        usual = Protocol {
            samples: COMPARISON_SAMPLES,
            max_time: SUITE_TIME_CAP,
            early_stop: EarlyStop::Never,
            ..usual
        };
    }
    let (mut options, devices) = (
        arguments.race.for_engine(usual, true)?,
        device::all(paths.device_name())?,
    );
    paths.direct.start_dump()?;
    if paths.direct.dumps() {
        console::note("the direct path's times include writing the dump");
    }
    let show = |text: String| {
        if arguments.json {
            Ok(())
        } else {
            console::print(text)
        }
    };

    let (mut races, mut store, mut stable_clocks) = (Vec::new(), memory.open(), true);
    for device in devices {
        let (first, first_compared) = (races.len(), comparisons.len());
        let mut engine = Engine::new(options.clone(), device, store)?;
        programme.for_each(what.seed, |work| {
            let (mut results, _) =
                console::with_bar(work.chain.last(), || engine.race(work, ProbeReason::Manual));
            if compares {
                comparisons.extend(fusion::compare(&results));
            } else {
                show(table::race(&results) + "\n")?;
            }
            if let Some(outcome) = results.preferences().next() {
                write_output(outcome, &std::mem::take(&mut destinations))?;
            }
            // A long sweep's answers would fill memory.
            results
                .outcomes
                .iter_mut()
                .for_each(|outcome| outcome.outputs.clear());
            races.push(results);
            Ok(())
        })?;
        let here = &races[first..];
        if compares {
            let work = Vec::from_iter([here[0].chain.name().to_owned(), here[0].chain.settings()])
                .join(" ");
            let tables = fusion::text(&comparisons[first_compared..]);
            show(format!(
                "{}\n\n{}\n{tables}",
                work.trim_end(),
                table::devices(here)
            ))?;
        } else {
            match programme {
                Programme::Sweep(_) => show(table::sweep(here) + "\n")?,
                Programme::Suite(_) if arguments.suite.is_some() => {
                    show(table::suite(here) + "\n")?
                }
                _ => {}
            }
            show(table::devices(here) + &method(here, options.protocol, paths.matched))?;
        }
        stable_clocks &= engine.holds_clocks();
        options.run_id = Some(engine.run_id().to_owned());
        store = engine.into_store();
    }

    if arguments.json {
        let still_differs = paths.matched.then(|| STILL_DIFFERS.into());
        let probe = Probe {
            run_id: options.run_id.unwrap_or_default(),
            label: memory.label.clone(),
            stable_clocks,
            still_differs,
        };
        let on_one_device = !paths.device.trim().eq_ignore_ascii_case("all");
        let mut object = match programme {
            Programme::One(_) if on_one_device => json::race(&probe, &races[0]),
            Programme::Sweep(_) if on_one_device && !compares => json::sweep(&probe, &races),
            _ => json::races(&probe, &races),
        };
        if compares {
            object["fusion"] = fusion::json(&comparisons);
        }
        console::print_json(&object)?;
    }
    Ok(races.iter().try_for_each(Results::judge)?)
}

/// How to read the tables.
fn method(races: &[Results], protocol: Protocol, matched: bool) -> String {
    let ranked: Vec<_> = races.iter().flat_map(Results::ranking).collect();
    let mut text = String::new();
    if !ranked.is_empty() {
        let against = match ranked[0].basis {
            Some(Basis::Reference) => " Error is the largest against f64.",
            Some(Basis::Expect) => " Error is the largest against what the job expects.",
            Some(Basis::Paths) => {
                " Error is the largest against the other paths, or what the job expects."
            }
            None => "",
        };
        text += &format!("Times run from submit to completion, with the data in place.{against}\n");
        let cost = if protocol.objective == Objective::Energy {
            "energy"
        } else {
            "time"
        };
        let transfers = if protocol.count_transfers {
            "with"
        } else {
            "without"
        };
        text += &format!("Paths are ranked by {cost} for a call, {transfers} the transfer.\n");
    }
    if ranked.iter().any(|outcome| outcome.hit_time_cap) {
        let seconds = protocol.max_time.as_secs_f64();
        text += &format!(
            "* Stopped by the time cap of {seconds} s a path, and may not have converged. --max-time raises the cap.\n"
        );
    }
    if matched {
        text += "Matched: the kernel, the wave size, device memory, the gfx ring, the barrier, and waiting in the kernel. Still different:\n";
        text.extend(STILL_DIFFERS.map(|difference| format!("- {difference}\n")));
    }
    text
}

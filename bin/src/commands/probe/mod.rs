//! `gpuderby probe`.

mod programme;
mod suite;

use std::time::Duration;

use gpuderby::race::{Basis, EarlyStop, Objective, Protocol, Results};
use gpuderby::report::json::{self, Probe};
use gpuderby::report::{fusion, table};
use gpuderby::{Fusion, ProbeReason};

use super::{judge, write_output};
use crate::console::{self, Bar};
use crate::failure::Failure;
use crate::options::{PathOptions, StoreOptions, TimingOptions, WorkOptions};
use crate::roster::{Purpose, Roster, STILL_DIFFERS};
use programme::Programme;
use suite::Suite;

const SUITE_TIME_CAP: Duration = Duration::from_secs(1);
/// Every form of every path gets these in a comparison, however far behind the winner it is.
const COMPARISON_SAMPLES: usize = 30;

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
    paths: PathOptions,
    #[command(flatten)]
    timing: TimingOptions,
    #[command(flatten)]
    memory: StoreOptions,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let Arguments {
        what,
        paths,
        memory,
        ..
    } = arguments;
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
    let (protocol, sites) = (arguments.timing.protocol(usual), paths.sites()?);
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

    let (mut races, mut store, mut run_id, mut stable_clocks) =
        (Vec::new(), memory.open(), None, true);
    for site in sites {
        let (first, first_compared) = (races.len(), comparisons.len());
        let mut roster = Roster::new(
            site,
            paths,
            memory,
            (Purpose::Probe, programme.job().is_some()),
            (store, run_id),
        )?;
        programme.for_each(what.seed, |work| {
            let bar = Bar::new(work.chain.last().to_string());
            let (mut results, _) =
                roster
                    .field_for(work)
                    .race(work, &protocol, ProbeReason::Manual, |step| bar.show(step));
            drop(bar);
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
            show(table::devices(here) + &method(here, protocol, paths.matched))?;
        }
        stable_clocks &= roster.holds_clocks();
        (run_id, store) = (
            Some(roster.field.run_id().to_owned()),
            roster.field.into_store(),
        );
    }

    if arguments.json {
        let still_differs = paths.matched.then(|| STILL_DIFFERS.into());
        let probe = Probe {
            run_id: run_id.unwrap_or_default(),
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
    (races.iter()).try_for_each(|race| judge(race, race.preferences().next().is_some()))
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

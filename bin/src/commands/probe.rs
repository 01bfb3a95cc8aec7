//! `gpuderby probe`.

use std::time::Duration;

use gpuderby::ProbeReason;
use gpuderby::ops::{Operation, Request, Work};
use gpuderby::race::{Objective, Protocol, Results};
use gpuderby::report::json::{self, Probe};
use gpuderby::report::table;

use super::{judge, write_output};
use crate::console::{self, Bar};
use crate::failure::Failure;
use crate::options::{PathOptions, StoreOptions, TimingOptions, WorkOptions};
use crate::roster::{Purpose, Roster, STILL_DIFFERS};

/// ResNet-50's first layer, and two more that a software driver can sample often within a second.
const STANDARD_SUITE: [&str; 3] = [
    "conv2d n=1 c=3 h=224 w=224 k=64 r=7 s=7 stride=2 pad=3",
    "gemm m=512 n=512 k=512",
    "axpy n=1048576 alpha=1.5",
];

const SUITE_TIME_CAP: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// conv2d, gemm or axpy
    work: Option<String>,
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

/// What a probe races.
enum Programme {
    One(Work),
    Sweep(Vec<Operation>),
    Suite(Vec<Operation>),
}

impl Programme {
    fn new(arguments: &Arguments) -> Result<Self, Failure> {
        let standard = |words: &str| words.parse::<Request>()?.operation();
        Ok(match &arguments.work {
            Some(op) if arguments.what.is_sweep() => Self::Sweep(arguments.what.sweep(op)?),
            Some(op) => Self::One(arguments.what.work(op)?),
            None => Self::Suite(
                STANDARD_SUITE
                    .into_iter()
                    .map(standard)
                    .collect::<Result<_, _>>()
                    .map_err(Failure::usage)?,
            ),
        })
    }

    fn for_each(
        &self,
        seed: u64,
        mut race: impl FnMut(&Work) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        match self {
            Self::One(work) => race(work),
            Self::Sweep(all) | Self::Suite(all) => all
                .iter()
                .try_for_each(|one| race(&Work::random(one.clone().into(), seed))),
        }
    }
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
    let (protocol, sites) = (arguments.timing.protocol(usual), paths.sites()?);
    what.start_dump(&paths.direct)?;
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
        let first = races.len();
        let mut roster = Roster::new(site, paths, memory, Purpose::Probe, (store, run_id))?;
        programme.for_each(what.seed, |work| {
            let bar = Bar::new(work.chain.name().to_owned());
            let (mut results, _) =
                roster
                    .field_for(work)
                    .race(work, &protocol, ProbeReason::Manual, |step| bar.show(step));
            drop(bar);
            show(table::race(&results) + "\n")?;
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
        if let Programme::Sweep(_) = programme {
            show(table::sweep(&races[first..]) + "\n")?;
        }
        show(table::devices(&races[first..]) + &method(&races[first..], protocol, paths.matched))?;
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
        console::print_json(&match programme {
            Programme::One(_) if on_one_device => json::race(&probe, &races[0]),
            Programme::Sweep(_) if on_one_device => json::sweep(&probe, &races),
            _ => json::races(&probe, &races),
        })?;
    }
    races.iter().try_for_each(judge)
}

/// How to read the tables.
fn method(races: &[Results], protocol: Protocol, matched: bool) -> String {
    let ranked: Vec<_> = races.iter().flat_map(Results::ranking).collect();
    let mut text = String::new();
    if !ranked.is_empty() {
        text += "Times run from submit to completion, with the data in place. Error is the largest against f64.\n";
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
        text += "Matched: the kernel, the wave size, device memory, the gfx ring, and waiting in the kernel. Still different:\n";
        text.extend(STILL_DIFFERS.map(|difference| format!("- {difference}\n")));
    }
    text
}

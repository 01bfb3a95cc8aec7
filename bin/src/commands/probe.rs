//! `gpuderby probe`.

use std::time::{SystemTime, UNIX_EPOCH};

use gpuderby::ops::{Request, Work};
use gpuderby::race::{Protocol, Results};
use gpuderby::report::json::{self, Probe};
use gpuderby::report::table;

use super::{answering, judge, write_output};
use crate::console;
use crate::failure::Failure;
use crate::field::{Field, Purpose};
use crate::options::{PathOptions, SHORT_TIME_CAP, TimingOptions, WorkOptions};
use crate::site::Site;

/// ResNet-50's first layer, and two more that a software driver can sample often within a second.
const STANDARD_SUITE: [&str; 3] = [
    "conv2d n=1 c=3 h=224 w=224 k=64 r=7 s=7 stride=2 pad=3",
    "gemm m=512 n=512 k=512",
    "axpy n=1048576 alpha=1.5",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// conv2d, gemm or axpy
    work: Option<String>,
    /// Print one JSON object instead of tables
    #[arg(long)]
    json: bool,
    /// A name for this probe, carried in its JSON
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    #[command(flatten)]
    what: WorkOptions,
    #[command(flatten)]
    paths: PathOptions,
    #[command(flatten)]
    timing: TimingOptions,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let (works, usual_cap) = match &arguments.work {
        Some(op) => (vec![arguments.what.work(op)?], Protocol::default().max_time),
        None => (standard_suite(arguments.what.seed)?, SHORT_TIME_CAP),
    };
    let destinations = arguments.what.destinations(&works[0].operation)?;
    let protocol = arguments.timing.protocol(usual_cap);

    let sites = Site::all(&arguments.paths.device)?;
    arguments.paths.direct.start_dump()?;
    if arguments.paths.direct.dumps() {
        console::note("the direct path's times include writing the dump");
    }

    let mut races = Vec::new();
    for site in sites {
        let first = races.len();
        let mut field = Field::new(site, &arguments.paths, Purpose::Probe)?;
        for work in &works {
            let results = field.race(work, Some(protocol));
            if !arguments.json {
                console::print(format_args!("{}\n", table::race(&results)))?;
            }
            races.push(results);
        }
        if !arguments.json {
            console::print(format_args!(
                "{}{}",
                table::devices(&races[first..]),
                method(&races[first..], protocol)
            ))?;
        }
    }

    if arguments.json {
        let probe = Probe {
            run_id: new_run_id(),
            label: arguments.label.clone(),
            protocol,
        };
        let one_asked_for =
            arguments.work.is_some() && !arguments.paths.device.trim().eq_ignore_ascii_case("all");
        console::print_json(&if one_asked_for {
            json::race(&probe, &races[0])
        } else {
            json::races(&probe, &races)
        })?;
    }
    if let Some(outcome) = races.iter().find_map(answering) {
        write_output(outcome, &destinations)?;
    }
    races.iter().try_for_each(judge)
}

fn standard_suite(seed: u64) -> Result<Vec<Work>, Failure> {
    let work = |words: &str| {
        Request {
            seed,
            ..words.parse()?
        }
        .work()
    };
    STANDARD_SUITE
        .into_iter()
        .map(work)
        .collect::<Result<_, _>>()
        .map_err(Failure::usage)
}

/// How to read the times, if there are any.
fn method(races: &[Results], protocol: Protocol) -> String {
    let ranked: Vec<_> = races.iter().flat_map(Results::ranking).collect();
    let mut text = String::new();
    if !ranked.is_empty() {
        text += "Times run from submit to completion, with the data in place. Error is the largest against f64.\n";
    }
    if ranked.iter().any(|(outcome, _)| outcome.hit_time_cap) {
        let seconds = protocol.max_time.as_secs_f64();
        text +=
            &format!("* Stopped by the time cap of {seconds} s a path, which --max-time raises.\n");
    }
    text
}

/// Sorts by time, and is unique across hosts.
fn new_run_id() -> String {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    format!("{:012x}-{:012x}", now.as_millis(), fastrand::u64(..1 << 48))
}

//! `gpuderby overhead`.

mod measure;
mod report;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use gpuderby::path::{PathError, PathKind};
use gpuderby::race::LaneOptions;
use gpuderby::store::{Origin, OverheadRecord, Store};

use crate::console;
use crate::failure::Failure;
use crate::site::Site;
use crate::worker::RemoteMeter;
use measure::{DISPATCH, POLLING, RESUBMIT, Row, Rules, SUBMIT};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only these of direct, vulkan, opengl and opengl-spirv
    #[arg(long = "path", value_name = "P[,P]", value_delimiter = ',')]
    paths: Vec<PathKind>,
    /// auto, an index, a PCI address, software, sim:CHIP, or sim:CHIP,null for the host's cost alone
    #[arg(long, value_name = "D", default_value = "auto")]
    device: String,
    /// Samples of each figure. A cold start gets at most 5
    #[arg(long, value_name = "N", default_value = "25")]
    samples: NonZeroUsize,
    /// Also show how the cost of a dispatch changes with the batch's size and with the live buffers
    #[arg(long)]
    scaling: bool,
    /// Print one JSON object instead of tables
    #[arg(long)]
    json: bool,
    /// Where results are kept [default: $GPUDERBY_STORE, or gpuderby/results.sqlite in the XDG data folder]
    #[arg(long, value_name = "FILE")]
    store: Option<PathBuf>,
    /// A name for these results
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    if arguments.paths.contains(&PathKind::Cpu) {
        return Err(Failure::usage(
            "the cpu path submits nothing, so it has no overhead to measure",
        ));
    }
    let site = Site::one(&arguments.device)?;
    let is_wanted = |path: &PathKind| {
        *path != PathKind::Cpu && (arguments.paths.is_empty() || arguments.paths.contains(path))
    };
    let paths = Vec::from_iter(PathKind::ALL.iter().copied().filter(is_wanted));
    let rules = Rules {
        samples: arguments.samples.get(),
        scaling: arguments.scaling,
        checks: !site.computes_nothing(),
    };
    let rows = measure::all(&paths, rules, |path| open(path, &site));
    let origin = Origin::new(arguments.label.clone(), None);
    let warn = Box::new(|line: &str| console::note(line));
    let mut store = Store::open(arguments.store.as_deref(), warn);
    for record in rows.iter().filter_map(|row| record(row, &site, &origin)) {
        store.save_overhead(&record);
    }
    if arguments.json {
        console::print_json(&report::json(&site, &origin, &rows))?;
    } else {
        console::print(report::text(&site, &rows))?;
    }

    let is_unanswered = rows.iter().all(|row| row.figures.is_err());
    let causes = rows.iter().filter_map(|row| {
        let (status, reason) = row.figures.as_ref().err()?;
        (is_unanswered || status.is_fault()).then(|| format!("{} is {status}: {reason}", row.path))
    });
    match Vec::from_iter(causes).join("; ") {
        none if none.is_empty() => Ok(()),
        causes => Err(Failure::work(causes)),
    }
}

fn record(row: &Row, site: &Site, origin: &Origin) -> Option<OverheadRecord> {
    let (figures, mut identity) = (row.figures.as_ref().ok()?, row.identity.clone()?);
    if site.computes_nothing() {
        // Its figures must never be compared with those of a simulator that computes.
        identity.device += ", null";
    }
    Some(OverheadRecord {
        origin: origin.clone(),
        identity,
        path: row.path,
        cold_start_ns: figures.cold_start_ns(),
        submit_ns: figures.ns(SUBMIT, POLLING),
        resubmit_ns: figures.ns(RESUBMIT, POLLING),
        dispatch_ns: figures.ns(DISPATCH, POLLING),
        ioctls_per_submit: figures.ioctls_per_submit(),
        rss_bytes: figures.resident_bytes().map(|bytes| bytes as u64),
    })
}

fn open(path: PathKind, site: &Site) -> Result<RemoteMeter, PathError> {
    if path == PathKind::Direct && site.gpu.is_none() {
        return Err(PathError::Unavailable(
            "it needs an AMD GPU, or a simulated one: --device sim:gfx1100,null".into(),
        ));
    }
    let mut options = LaneOptions::default();
    site.admit(path, &mut options)?;
    RemoteMeter::open(path, site, &options)
}

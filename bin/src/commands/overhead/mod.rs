//! `gpuderby overhead`.

mod measure;
mod report;
mod work;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use gpuderby::PathKind;
use gpuderby::exec::{self, Device};
use gpuderby::store::{Origin, OverheadRecord, Store};

use crate::console;
use crate::device;
use crate::failure::Failure;
use crate::options::WorkOptions;
use measure::{DISPATCH, POLLING, RESUBMIT, Row, Rules, SUBMIT};

#[derive(clap::Args)]
pub struct Arguments {
    /// An operation, such as gemm, or a job file [default: a kernel that does next to nothing]
    work: Option<String>,
    /// Only these of direct, vulkan, opengl, opengl-spirv, kfd and hip
    #[arg(long = "path", value_name = "P[,P]", value_delimiter = ',')]
    paths: Vec<PathKind>,
    /// auto, an index, a PCI address, software, sim:CHIP, or sim:CHIP,null for the host's cost alone
    #[arg(long, value_name = "D", default_value = "auto")]
    device: String,
    /// Samples of each figure. A cold start gets at most 5
    #[arg(long, value_name = "N", default_value = "25")]
    samples: NonZeroUsize,
    /// Also show how the cost of a dispatch changes with the batch's size and with the live buffers
    #[arg(long, conflicts_with = "work")]
    scaling: bool,
    /// Print one JSON object instead of tables
    #[arg(long)]
    json: bool,
    /// Where results are kept [default: $GPUDERBY_STORE, or gpuderby/results.sqlite in the XDG data folder]
    #[arg(long, value_name = "FILE")]
    store: Option<PathBuf>,
    /// A name for these results
    #[arg(long, value_name = "TEXT", conflicts_with = "work")]
    label: Option<String>,
    #[command(flatten)]
    what: WorkOptions,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    if arguments.paths.contains(&PathKind::Cpu) {
        return Err(Failure::usage(
            "the cpu path submits nothing, so it has no overhead to measure",
        ));
    }
    let device = device::one(&arguments.device)?;
    let is_wanted = |path: &PathKind| match arguments.paths.is_empty() {
        true => *path != PathKind::Cpu && path.is_listed_on(device.gpu.as_ref()),
        false => arguments.paths.contains(path),
    };
    let paths = Vec::from_iter(PathKind::ALL.iter().copied().filter(is_wanted));
    if let Some(name) = &arguments.work {
        return work::execute(name, arguments, &device, &paths);
    } else if let Some(option) = arguments.what.first_particular() {
        return Err(Failure::usage(format!(
            "{option} needs the WORK to measure"
        )));
    }
    let rules = Rules {
        samples: arguments.samples.get(),
        scaling: arguments.scaling,
        checks: !device.computes_nothing(),
    };
    let options = device::in_workers()?;
    let rows = measure::all(&paths, rules, |path| {
        exec::open_meter(path, &device, &options)
    });
    let origin = Origin::new(arguments.label.clone(), None);
    let warn = std::sync::Arc::new(|line: &str| console::note(line));
    let mut store = Store::open(arguments.store.as_deref(), warn);
    for record in rows.iter().filter_map(|row| record(row, &device, &origin)) {
        store.save_overhead(&record);
    }
    if arguments.json {
        console::print_json(&report::json(&device, &origin, &rows))?;
    } else {
        console::print(report::text(&device, &rows))?;
    }

    super::judge_paths(Vec::from_iter(
        rows.into_iter().map(|row| (row.path, row.figures.err())),
    ))
}

fn record(row: &Row, device: &Device, origin: &Origin) -> Option<OverheadRecord> {
    let (figures, mut identity) = (row.figures.as_ref().ok()?, row.identity.clone()?);
    if device.computes_nothing() {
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

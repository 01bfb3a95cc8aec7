//! The options that several commands share.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum};
use gpuderby::ops::{Operation, Request, Work};
use gpuderby::path::{PathKind, direct, vulkan};
use gpuderby::race::{EarlyStop, LaneOptions, Objective, Protocol};
use gpuderby::store::Store;
use gpuderby::tensor::{Tensor, npy};

use crate::failure::Failure;
use crate::output::{Destination, is_same_file};
use crate::site::Site;
use crate::worker::Launcher;
use crate::{capacity, console, sweep};

#[derive(Args)]
#[command(next_help_heading = "The work")]
pub struct WorkOptions {
    /// An input array, as a .npy file. Without inputs, the data is random
    #[arg(long = "in", value_name = "NAME=FILE", requires = "work")]
    inputs: Vec<OsString>,
    /// Where the output goes, as a .npy file
    #[arg(long = "out", value_name = "NAME=FILE", requires = "work")]
    outputs: Vec<OsString>,
    /// Sizes of random data, such as m=512,n=512,k=512. probe also sweeps: m=64..2048:x2,n=m,k=m or n=1000/10000
    #[arg(
        long,
        value_name = "KEY=SIZE,...",
        value_delimiter = ',',
        requires = "work"
    )]
    shape: Vec<String>,
    /// A parameter of the operation, such as stride=2
    #[arg(long = "set", value_name = "KEY=VALUE", requires = "work")]
    settings: Vec<String>,
    /// The element type of random data
    #[arg(long, value_enum, ignore_case = true, default_value_t = DataType::F32)]
    dtype: DataType,
    /// Seeds random data
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum DataType {
    F32,
}

impl WorkOptions {
    pub fn is_sweep(&self) -> bool {
        sweep::is_sweep(&self.shape)
    }

    /// The work at each size of a sweep. All are checked now, and their data is made when it is needed.
    pub fn sweep(&self, op: &str) -> Result<Vec<Operation>, Failure> {
        if !(self.inputs.is_empty() && self.outputs.is_empty()) {
            return Err(Failure::usage(
                "a sweep runs on random data, so it takes neither --in nor --out",
            ));
        }
        let request = self.request(op, Vec::new())?;
        let operation = |shape| {
            fitting(&Request {
                shape,
                ..request.clone()
            })
        };
        sweep::shapes(&self.shape)
            .map_err(Failure::usage)?
            .into_iter()
            .map(operation)
            .collect()
    }

    fn request(&self, op: &str, shape: sweep::Shape) -> Result<Request, Failure> {
        Ok(Request {
            op: op.to_owned(),
            shape,
            settings: self
                .settings
                .iter()
                .map(|pair| split(pair, "--set", "KEY=VALUE"))
                .collect::<Result<_, _>>()?,
            inputs: self
                .inputs
                .iter()
                .map(|pair| read_input(pair))
                .collect::<Result<_, _>>()?,
            seed: self.seed,
        })
    }

    pub fn work(&self, op: &str) -> Result<Work, Failure> {
        if self.is_sweep() {
            return Err(Failure::usage(
                "only probe takes a sweep: give --shape one size for each key",
            ));
        }
        let request = self.request(
            op,
            sweep::shapes(&self.shape)
                .map_err(Failure::usage)?
                .remove(0),
        )?;
        fitting(&request)?;
        let given: Vec<String> = request
            .inputs
            .iter()
            .map(|input| input.0.to_lowercase())
            .collect();
        let work = request.work().map_err(Failure::usage)?;
        let read = work.chain.last().inputs();
        for name in given
            .iter()
            .filter(|name| read.iter().all(|array| array.name != *name))
        {
            console::note(format_args!(
                "with these parameters, {op} does not read its input {name}"
            ));
        }
        Ok(work)
    }

    /// Refuses a file for packets that is one of the inputs.
    pub fn keep_from(&self, direct: &DirectOptions) -> Result<(), Failure> {
        let mut inputs = self
            .inputs
            .iter()
            .filter_map(|pair| named_file(pair, "--in").ok());
        match direct
            .dump_pm4
            .as_deref()
            .and_then(|dump| inputs.find(|(_, file)| is_same_file(file, dump)))
        {
            Some((name, _)) => Err(Failure::usage(format!(
                "--dump-pm4 would overwrite the input {name}"
            ))),
            None => Ok(()),
        }
    }

    pub fn destinations(&self, operation: &Operation) -> Result<Vec<Destination>, Failure> {
        let destination = |pair: &OsString| {
            let ((name, file), known) = (named_file(pair, "--out")?, operation.output().name);
            if !name.eq_ignore_ascii_case(known) {
                let op = operation.name();
                return Err(Failure::usage(format!(
                    "{op}: no output is called `{name}`: there is {known}"
                )));
            }
            if is_same_file(file, Path::new("/dev/stdout"))
                && !is_same_file(file, Path::new("/dev/null"))
            {
                return Err(Failure::usage(
                    "--out cannot be standard output, where the results are printed",
                ));
            }
            Destination::new(file)
        };
        self.outputs.iter().map(destination).collect()
    }
}

fn fitting(request: &Request) -> Result<Operation, Failure> {
    let operation = request.operation().map_err(Failure::usage)?;
    capacity::check(&operation).map(|()| operation)
}

fn split(pair: &str, option: &str, form: &str) -> Result<(String, String), Failure> {
    let (key, value) = pair
        .split_once('=')
        .ok_or_else(|| Failure::usage(format!("{option} takes {form}, not `{pair}`")))?;
    Ok((key.to_owned(), value.to_owned()))
}

/// Splits bytes rather than text, as a file's name need not be UTF-8.
fn named_file<'a>(pair: &'a OsStr, option: &str) -> Result<(String, &'a Path), Failure> {
    let bytes = pair.as_bytes();
    match bytes
        .iter()
        .position(|&byte| byte == b'=')
        .filter(|at| at + 1 < bytes.len())
    {
        Some(at) => {
            let name = String::from_utf8_lossy(&bytes[..at]).trim().to_owned();
            Ok((name, Path::new(OsStr::from_bytes(&bytes[at + 1..]))))
        }
        None => Err(Failure::usage(format!(
            "{option} takes NAME=FILE, not `{}`",
            pair.display()
        ))),
    }
}

fn read_input(pair: &OsStr) -> Result<(String, Tensor), Failure> {
    let (name, file) = named_file(pair, "--in")?;
    let loaded =
        npy::read(file).map_err(|error| Failure::usage(format!("{}: {error}", file.display())))?;
    if let Some(stored) = loaded.converted_from {
        console::note(format_args!(
            "{} holds {stored}, which was converted to float32",
            file.display()
        ));
    }
    Ok((name, loaded.tensor))
}

#[derive(Args)]
#[command(next_help_heading = "Where it runs")]
pub struct PathOptions {
    /// Only these of direct, vulkan, opengl, opengl-spirv and cpu. A forced path never falls back
    #[arg(long = "path", value_name = "P[,P]", value_delimiter = ',')]
    pub paths: Vec<PathKind>,
    /// auto, an index, a PCI address, software, sim:CHIP, or for probe, all
    #[arg(long, value_name = "D", default_value = "auto")]
    pub device: String,
    /// Threads of the cpu path [default: one a core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    pub direct: DirectOptions,
    /// Give every GPU path the same kernel, wave size, ring and way of waiting, and say what still differs
    #[arg(long)]
    pub matched: bool,
    /// With `stable`, an AMD GPU's clocks are held fixed while this runs
    #[arg(long, value_enum, ignore_case = true, default_value_t = Clocks::Default)]
    clocks: Clocks,
    /// Seconds that a worker may take to answer, for each submission, before it is killed
    #[arg(long, value_name = "S", value_parser = seconds, default_value = "120")]
    pub timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Clocks {
    Default,
    Stable,
}

#[derive(Args)]
pub struct DirectOptions {
    /// The ring that the direct path submits to. OpenGL uses gfx
    #[arg(long, value_enum, ignore_case = true, default_value_t = Ring::Compute)]
    ring: Ring,
    /// List every packet that the direct path submits in FILE. This slows the path
    #[arg(long, value_name = "FILE")]
    dump_pm4: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Ring {
    Compute,
    Gfx,
}

impl PathOptions {
    /// The paths to race, each once and in the usual order.
    pub fn paths(&self) -> Vec<PathKind> {
        let wanted = |path: &PathKind| self.paths.is_empty() || self.paths.contains(path);
        PathKind::ALL.iter().copied().filter(wanted).collect()
    }

    /// The devices that `--device` names. The CPU alone needs none looked for.
    pub fn sites(&self) -> Result<Vec<Site>, Failure> {
        Site::all(self.device_to_find())
    }

    pub fn site(&self) -> Result<Site, Failure> {
        Site::one(self.device_to_find())
    }

    fn device_to_find(&self) -> &str {
        if self.device == "auto" && self.paths() == [PathKind::Cpu] {
            "software"
        } else {
            &self.device
        }
    }

    pub fn wants_stable_clocks(&self) -> bool {
        self.clocks == Clocks::Stable
    }

    pub fn lane_options(&self) -> LaneOptions {
        let mut direct = self.direct.options();
        // OpenGL has no choice in either.
        direct.gfx_ring |= self.matched;
        direct.never_spin = self.matched;
        let vulkan = vulkan::Options {
            graphics_queue: self.matched,
            ..Default::default()
        };
        LaneOptions {
            threads: self.threads,
            direct,
            vulkan,
            ..LaneOptions::default()
        }
    }

    /// What would make a choice unfit for a run with the usual options.
    pub fn conditions(&self, holds_clocks: bool) -> String {
        let conditions = [
            self.threads.map(|count| format!("threads={count}")),
            (self.direct.ring == Ring::Gfx).then(|| "ring=gfx".into()),
            self.direct.dumps().then(|| "dump".into()),
            // Or a short one would get a path blamed for everyone.
            (self.timeout < Launcher::default().deadline)
                .then(|| format!("timeout={}", self.timeout.as_secs_f64())),
            holds_clocks.then(|| "clocks=stable".into()),
        ];
        Vec::from_iter(conditions.into_iter().flatten()).join(" ")
    }
}

impl DirectOptions {
    pub fn options(&self) -> direct::Options {
        direct::Options {
            gfx_ring: self.ring == Ring::Gfx,
            dump: self.dump_pm4.clone(),
            ..Default::default()
        }
    }

    /// Empties the dump, to which every submission is then appended.
    pub fn start_dump(&self) -> Result<(), Failure> {
        let Some(path) = &self.dump_pm4 else {
            return Ok(());
        };
        Destination::new(path)?.write(|_| Ok(()))
    }

    /// Whether the direct path's times include writing a dump.
    pub fn dumps(&self) -> bool {
        self.dump_pm4.is_some()
    }
}

#[derive(Args)]
#[command(next_help_heading = "Timing")]
pub struct TimingOptions {
    /// Timed runs of each path [default: 100]
    #[arg(long, value_name = "N")]
    samples: Option<NonZeroUsize>,
    /// Untimed runs before them [default: 10, or 5 on a slow path]
    #[arg(long, value_name = "N")]
    warmup: Option<usize>,
    /// Seconds for each path, warm-ups included [default: 5; for the suite and for run, 1]
    #[arg(long, value_name = "S", value_parser = seconds)]
    max_time: Option<Duration>,
    /// Give clear losers all their samples too
    #[arg(long)]
    no_early_stop: bool,
    /// What the winner has least of
    #[arg(long, value_enum, ignore_case = true, default_value_t = Goal::Time)]
    objective: Goal,
    /// Rank as if the data lived on the device, leaving transfers out
    #[arg(long)]
    resident: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Goal {
    Time,
    Energy,
}

impl TimingOptions {
    /// The options that were given, over a command's usual rules.
    pub fn protocol(&self, usual: Protocol) -> Protocol {
        Protocol {
            warmups: self.warmup,
            samples: self.samples.map_or(usual.samples, NonZeroUsize::get),
            max_time: self.max_time.unwrap_or(usual.max_time),
            early_stop: if self.no_early_stop {
                EarlyStop::Never
            } else {
                usual.early_stop
            },
            objective: match self.objective {
                Goal::Time => Objective::Time,
                Goal::Energy => Objective::Energy,
            },
            count_transfers: !self.resident,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Remembering")]
pub struct StoreOptions {
    /// Where results are kept [default: $GPUDERBY_STORE, or gpuderby/results.sqlite in the XDG data folder]
    #[arg(long, value_name = "FILE")]
    store: Option<PathBuf>,
    /// A name for these results
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// Hours for which a remembered choice holds [default: 168]
    #[arg(long, value_name = "HOURS", value_parser = hours)]
    pub max_age: Option<Duration>,
    /// Also run paths that lately crashed, hung or lost the device
    #[arg(long)]
    pub retry: bool,
}

impl StoreOptions {
    pub fn open(&self) -> Store {
        Store::open(self.store.as_deref(), Box::new(|line| console::note(line)))
    }
}

fn hours(text: &str) -> Result<Duration, &'static str> {
    let age = text
        .parse()
        .ok()
        .and_then(|hours: f64| Duration::try_from_secs_f64(3600.0 * hours).ok());
    age.ok_or("an age is a number of hours")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("a time is a positive number of seconds")
}

//! The options that several commands share.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, ValueEnum};
use gpuderby::ops::{Operation, Request, Work};
use gpuderby::path::{PathKind, direct};
use gpuderby::race::{LaneOptions, Protocol};
use gpuderby::tensor::{Tensor, npy};

use crate::console;
use crate::failure::Failure;
use crate::output::Destination;

#[derive(Args)]
#[command(next_help_heading = "The work")]
pub struct WorkOptions {
    /// An input array, as a .npy file. Without inputs, the data is random
    #[arg(long = "in", value_name = "NAME=FILE", requires = "work")]
    inputs: Vec<OsString>,
    /// Where the output goes, as a .npy file
    #[arg(long = "out", value_name = "NAME=FILE", requires = "work")]
    outputs: Vec<OsString>,
    /// Sizes of random data, such as m=512,n=512,k=512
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
    pub fn work(&self, op: &str) -> Result<Work, Failure> {
        let size = |pair: &String| {
            let (letter, size) = split(pair, "--shape", "KEY=SIZE")?;
            let not_a_size =
                |_| Failure::usage(format!("--shape {pair}: a size is a whole number"));
            Ok((letter, size.trim().parse().map_err(not_a_size)?))
        };
        let request = Request {
            op: op.to_owned(),
            shape: self
                .shape
                .iter()
                .map(size)
                .collect::<Result<_, Failure>>()?,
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
        };
        let given: Vec<String> = request
            .inputs
            .iter()
            .map(|input| input.0.to_lowercase())
            .collect();
        let work = request.work().map_err(Failure::usage)?;
        let read = work.operation.inputs();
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

    pub fn destinations(&self, operation: &Operation) -> Result<Vec<Destination>, Failure> {
        let destination = |pair: &OsString| {
            let ((name, file), known) = (named_file(pair, "--out")?, operation.output().name);
            if !name.eq_ignore_ascii_case(known) {
                let op = operation.name();
                return Err(Failure::usage(format!(
                    "{op}: no output is called `{name}`: there is {known}"
                )));
            }
            Destination::new(file)
        };
        self.outputs.iter().map(destination).collect()
    }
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

    pub fn lane_options(&self) -> LaneOptions {
        LaneOptions {
            threads: self.threads,
            direct: self.direct.options(),
        }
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
}

/// The time cap where a race is not the point: in the standard suite, and before a `run`.
pub const SHORT_TIME_CAP: Duration = Duration::from_secs(1);

impl TimingOptions {
    pub fn protocol(&self, usual_cap: Duration) -> Protocol {
        Protocol {
            warmups: self.warmup,
            samples: self
                .samples
                .map_or(Protocol::default().samples, NonZeroUsize::get),
            max_time: self.max_time.unwrap_or(usual_cap),
        }
    }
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

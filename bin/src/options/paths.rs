//! Which paths run, on which device, and how.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use gpuderby::Fusion;
use gpuderby::engine::Options;
use gpuderby::exec;
use gpuderby::path::{PathKind, direct};

use super::seconds;
use crate::device;
use crate::failure::Failure;
use crate::output::Destination;

#[derive(Args)]
#[command(next_help_heading = "Where it runs")]
pub struct PathOptions {
    /// Only these of direct, vulkan, opengl, opengl-spirv, kfd, hip and cpu. A forced path never falls back
    #[arg(long = "path", value_name = "P[,P]", value_delimiter = ',')]
    pub paths: Vec<PathKind>,
    /// auto, an index, a PCI address, software, sim:CHIP, or for probe, all
    #[arg(long, value_name = "D", default_value = "auto")]
    pub device: String,
    /// Threads of the cpu path [default: one a core]
    #[arg(long, value_name = "N", value_parser = threads)]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    pub direct: DirectOptions,
    /// Give every GPU path the same kernel, wave size, ring, barrier and way of waiting, and say what still differs
    #[arg(long)]
    pub matched: bool,
    /// Whether the steps of an operation run as one kernel. With `compare`, probe shows what that gains
    #[arg(long, value_enum, ignore_case = true, default_value_t = Fusing::Auto)]
    fusion: Fusing,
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

#[derive(Clone, Copy, ValueEnum)]
enum Fusing {
    Auto,
    On,
    Off,
    Compare,
}

#[derive(Args)]
pub struct DirectOptions {
    /// The ring that the direct path submits to. OpenGL uses gfx
    #[arg(long, value_enum, ignore_case = true, default_value_t = Ring::Compute)]
    ring: Ring,
    /// List every packet that the direct path submits in FILE, or without that path, kfd. This slows the path
    #[arg(long, value_name = "FILE")]
    dump_pm4: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Ring {
    Compute,
    Gfx,
}

fn threads(text: &str) -> Result<NonZeroUsize, String> {
    let count = text
        .parse()
        .or(Err("a count of threads is a whole number from 1"))?;
    exec::check_threads(count).map_err(|error| error.to_string())
}

impl PathOptions {
    /// What `--device` names. The CPU alone needs none looked for.
    pub fn device_name(&self) -> &str {
        let is_cpu_alone =
            !self.paths.is_empty() && self.paths.iter().all(|&it| it == PathKind::Cpu);
        if self.device == "auto" && is_cpu_alone {
            "software"
        } else {
            &self.device
        }
    }

    pub fn fusion(&self) -> Fusion {
        match self.fusion {
            Fusing::Auto => Fusion::Auto,
            Fusing::On => Fusion::On,
            Fusing::Off => Fusion::Off,
            Fusing::Compare => Fusion::Compare,
        }
    }

    pub(super) fn apply(&self, options: &mut Options) -> Result<(), Failure> {
        options.named = Some(self.paths.clone()).filter(|paths| !paths.is_empty());
        options.exec = device::in_workers()?;
        (options.exec.workers.iter_mut()).for_each(|workers| workers.deadline = self.timeout);
        (options.exec.threads, options.exec.paths.direct) = (self.threads, self.direct.options());
        (options.matched, options.fusion) = (self.matched, self.fusion());
        options.stable_clocks = self.clocks == Clocks::Stable;
        Ok(())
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

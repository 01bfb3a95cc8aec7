//! `gpuderby check`.

mod job;
mod program;
mod report;

use std::ffi::OsString;

use crate::device;
use crate::failure::Failure;
use crate::options::WorkOptions;

#[derive(clap::Args)]
pub struct Arguments {
    /// A job file
    #[arg(required_unless_present = "program", conflicts_with = "program")]
    job: Option<String>,
    /// The simulated GPU
    #[arg(long, value_name = "sim:CHIP", default_value = "sim:gfx1100")]
    device: String,
    /// Print one JSON object. The program's own output then goes to standard error
    #[arg(long)]
    json: bool,
    /// A program that computes through Vulkan, OpenGL, OpenCL or HIP, and its arguments
    #[arg(last = true, value_name = "PROGRAM", conflicts_with = "WorkOptions")]
    program: Vec<OsString>,
    #[command(flatten)]
    what: WorkOptions,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let device = arguments.device.trim().to_lowercase();
    let host = device.strip_prefix("sim:").ok_or_else(|| {
        Failure::usage("check runs on the simulator: name a chip, as in --device sim:gfx1100")
    })?;
    device::check_simulation(Some(host)).map_err(Failure::usage)?;
    let report = match &arguments.job {
        Some(file) => job::check(host, file, &arguments.what),
        None => program::check(host, &arguments.program, arguments.json),
    };
    report?.deliver(arguments.json)
}

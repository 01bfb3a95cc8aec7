//! `gpuderby check`.

mod program;
mod report;
mod steering;

use std::ffi::OsString;

use crate::device;
use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {
    /// The simulated GPU
    #[arg(long, value_name = "sim:CHIP", default_value = "sim:gfx1100")]
    device: String,
    /// Print one JSON object. The program's own output then goes to standard error
    #[arg(long)]
    json: bool,
    /// A program that computes through Vulkan, OpenGL or OpenCL, and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let device = arguments.device.trim().to_lowercase();
    let host = device.strip_prefix("sim:").ok_or_else(|| {
        Failure::usage("check runs on the simulator: name a chip, as in --device sim:gfx1100")
    })?;
    device::check_simulation(Some(host)).map_err(Failure::usage)?;
    program::check(host, &arguments.program, arguments.json)?.deliver(arguments.json)
}

//! Each path runs in a process of its own, so that drivers share nothing and a crash ends one
//! path only. The parent steps every worker, so their samples still interleave.

mod client;
mod meter;
mod process;
mod server;
mod wire;

pub use client::{ClockHolder, Launcher, list_gpus};
pub use meter::{Observed, Order, RemoteMeter};
pub use server::serve;

/// Makes the hooks that are linked into this program simulate a host.
pub const SIMULATION_VARIABLE: &str = "GPUDERBY_SIM";

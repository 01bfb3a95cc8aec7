//! A path in a process of its own, so that drivers share nothing and a crash ends one path only. The
//! parent steps every worker, so their samples still interleave.

mod client;
mod process;
mod server;
mod wire;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::path::SUBMISSION_DEADLINE;
pub use process::Worker;
pub use server::{serve, serve_if_worker};

/// Makes a program that has the simulator's hooks simulate a host.
pub const SIMULATION_VARIABLE: &str = "GPUDERBY_SIM";
/// Tells a worker its parent's version, since the two must speak alike.
const VERSION_VARIABLE: &str = "GPUDERBY_WORKER";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How workers are started.
#[derive(Clone)]
pub struct Workers {
    /// What serves as a worker when its one argument is `worker`.
    pub program: PathBuf,
    /// For each call, and for each submission of a run.
    pub deadline: Duration,
    /// Whether the `cpu` path gets one too.
    pub take_cpu: bool,
    /// The time for one run of a user's kernels, and why a path that takes longer is unavailable.
    pub budget: Option<(Duration, &'static str)>,
    /// Whether they only check a job on the simulator. A profiler then does not hear of their work,
    /// and a broken rule is theirs to report.
    pub only_check: bool,
    /// Once it is set, each is killed in its next call or in the present one. With this, the signals of
    /// a terminal or a notebook do not reach them.
    pub stop: Option<Arc<AtomicBool>>,
    /// Hears each line that our own code prints in a worker.
    pub relay: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Workers {
    /// Longer than a path's own, so that the path gets to explain a hang first.
    pub const USUAL_DEADLINE: Duration = Duration::from_secs(120);

    /// For the GPU paths, with the usual deadline.
    pub fn new(program: PathBuf, relay: impl Fn(&str) + Send + Sync + 'static) -> Self {
        const { assert!(Self::USUAL_DEADLINE.as_secs() > SUBMISSION_DEADLINE.as_secs()) };
        Self {
            program,
            deadline: Self::USUAL_DEADLINE,
            take_cpu: false,
            budget: None,
            only_check: false,
            stop: None,
            relay: Arc::new(relay),
        }
    }
}

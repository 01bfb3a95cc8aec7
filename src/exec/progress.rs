//! Tells a user who has to wait for compilers how far they are.

use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::path::{PathKind, lock};

/// The silence before each line.
const PATIENCE: Duration = Duration::from_secs(3);

/// How each line begins.
pub(super) const PREFIX: &str = "gpuderby: compiled";

/// Set in a worker, whose parent passes the lines on. A library prints nothing in its host's process.
pub(super) static IS_HEARD: AtomicBool = AtomicBool::new(false);

pub(super) struct Compiling {
    path: PathKind,
    all: usize,
    /// The kernels that are done, and when the silence began.
    state: Mutex<(usize, Instant)>,
}

impl Compiling {
    pub fn new(path: PathKind, all: usize) -> Self {
        let state = Mutex::new((0, Instant::now()));
        Self { path, all, state }
    }

    /// One more kernel is done.
    pub fn tick(&self) {
        let (Self { path, all, .. }, (done, since)) = (self, &mut *lock(&self.state));
        *done += 1;
        if *done < *all && since.elapsed() >= PATIENCE && IS_HEARD.load(Ordering::Relaxed) {
            *since = Instant::now();
            // In one write, as the parent may read at any time.
            let line = format!("{PREFIX} {done} of {all} kernels for {path}\n");
            _ = io::stderr().write_all(line.as_bytes());
        }
    }
}

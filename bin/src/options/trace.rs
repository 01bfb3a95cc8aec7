//! `--trace`, around any command that runs work.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use gpuderby::Profiler;
use gpuderby::report::profile::TRACE_START;

use crate::console;
use crate::failure::Failure;
use crate::output::{Destination, is_same_file};

#[derive(Args)]
pub struct Traced<A: Args> {
    /// Profile the command: write a Chrome trace to FILE, and a summary to stderr
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    arguments: A,
}

impl<A: Args> Traced<A> {
    pub fn execute(&self, command: fn(&A) -> Result<(), Failure>) -> Result<(), Failure> {
        let Some(path) = &self.trace else {
            return command(&self.arguments);
        };
        ensure_replaceable(path)?;
        let (destination, profiler) = (Destination::new(path)?, Profiler::start());
        let done = command(&self.arguments);
        let profile = profiler.finish();
        // The trace of work that failed is worth the most, and that of a refused command nothing.
        if done.as_ref().is_err_and(Failure::is_usage) {
            return done;
        }
        console::relay(format!("\n{profile}").trim_end());
        // The command may have made the file, as an output or as its store.
        let saved = ensure_replaceable(path);
        let saved = saved.and_then(|()| destination.write(|file| profile.write_trace(file)));
        if let (Err(_), Err(unsaved)) = (&done, &saved) {
            unsaved.report();
        }
        done.and(saved)
    }
}

/// Keeps the trace off inputs, jobs, stores and exports.
fn ensure_replaceable(path: &Path) -> Result<(), Failure> {
    let is = |other| is_same_file(path, Path::new(other));
    if is("/dev/stdout") && !is("/dev/null") {
        return Err(Failure::usage(
            "--trace cannot be standard output, where the results are printed",
        ));
    }
    let is_a_trace = || {
        let mut start = [0; TRACE_START.len()];
        let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
        read.is_ok() && start == TRACE_START
    };
    if path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0) && !is_a_trace() {
        return Err(Failure::usage(format!(
            "--trace would overwrite {}, which is no trace",
            path.display()
        )));
    }
    Ok(())
}

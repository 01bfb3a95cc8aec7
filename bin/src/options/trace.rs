//! `--trace`, around any command that runs work.

use std::path::{Path, PathBuf};

use clap::Args;
use gpuderby::report::profile::TRACE_START;
use gpuderby::{Profiler, file};

use crate::console;
use crate::failure::Failure;
use crate::output::{Destination, is_standard_output};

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
        let saved = destination.write(|file| profile.write_trace(file));
        if let (Err(_), Err(unsaved)) = (&done, &saved) {
            unsaved.report();
        }
        done.and(saved)
    }
}

/// A forgotten FILE would make `--trace` take the next word, so a trace replaces only a trace.
fn ensure_replaceable(path: &Path) -> Result<(), Failure> {
    if is_standard_output(path) {
        return Err(Failure::usage(
            "--trace cannot be standard output, where the results are printed",
        ));
    }
    let has_contents = path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
    if has_contents && !file::starts_with(path, TRACE_START) {
        return Err(Failure::usage(format!(
            "--trace would overwrite {}, which is no trace",
            path.display()
        )));
    }
    Ok(())
}

//! Results go to stdout. Notes and progress go to stderr.
//!
//! All that the program prints passes through here, and loses its control codes on the way.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::{LazyLock, Mutex, PoisonError};

use gpuderby::race::Progress;
use gpuderby::terminal::{inert, printable};
use indicatif::{ProgressBar, ProgressStyle};

use crate::failure::Failure;

const BAR_STEPS: u64 = 1000;

/// Whether a program that has started this one wants a line for each step of the bar.
static TELLS_PROGRESS: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("GPUDERBY_PROGRESS").is_some());

/// The progress bar that is being drawn.
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn bar() -> std::sync::MutexGuard<'static, Option<ProgressBar>> {
    BAR.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Prints without tearing the bar.
fn above_bar<T>(print: impl FnOnce() -> T) -> T {
    match &*bar() {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// A reader that has left, as `head` does, is no failure.
pub fn print(text: impl Display) -> Result<(), Failure> {
    let (text, mut stdout) = (inert(&text.to_string()), io::stdout());
    match above_bar(|| {
        stdout
            .write_all(text.as_bytes())
            .and_then(|()| stdout.flush())
    }) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::work(format!(
            "cannot write to standard output: {error}"
        ))),
        _ => Ok(()),
    }
}

pub fn print_json(value: &serde_json::Value) -> Result<(), Failure> {
    print(format_args!("{value:#}\n"))
}

/// Always one line.
pub fn note(text: impl Display) {
    relay(printable(&format!("gpuderby: {text}")));
}

pub fn relay(line: impl Display) {
    // With stderr gone there is nobody left to tell.
    let _ = above_bar(|| writeln!(io::stderr(), "{}", inert(&line.to_string())));
}

/// Works under a progress bar, which is drawn only on a terminal. It has no thread, which would disturb the timings.
pub fn with_bar<T>(title: impl Display, work: impl FnOnce() -> T) -> T {
    let style =
        ProgressStyle::with_template("{prefix} [{bar:24}] {wide_msg}").expect("a valid template");
    let new = ProgressBar::new(BAR_STEPS).with_style(style.progress_chars("=> "));
    bar()
        .insert(new.with_prefix(printable(&title.to_string())))
        .set_message("starting");
    let done = work();
    bar().take().inspect(ProgressBar::finish_and_clear);
    done
}

pub fn show(progress: Progress) {
    let Some((share, message)) = progress.describe() else {
        return;
    };
    if let Some(bar) = &*bar() {
        let before = (bar.position() / 10, bar.message());
        share.inspect(|share| bar.set_position((share * BAR_STEPS as f64) as u64));
        bar.set_message(printable(&message));
        if *TELLS_PROGRESS && (bar.position() / 10, bar.message()) != before {
            let share = bar.position() as f64 / BAR_STEPS as f64;
            let _ = writeln!(
                io::stderr(),
                "gpuderby-progress {share} {}: {}",
                bar.prefix(),
                bar.message()
            );
        }
    }
}

//! Results go to stdout. Notes and progress go to stderr.
//!
//! All that the program prints passes through here, and loses its control codes on the way.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use gpuderby::race::Progress;
use gpuderby::terminal::{inert, printable};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::failure::Failure;

const BAR_STEPS: u64 = 1000;

/// A reader that has left, as `head` does, is no failure.
pub fn print(text: impl Display) -> Result<(), Failure> {
    let (text, mut stdout) = (inert(&text.to_string()), io::stdout());
    match (stdout.write_all(text.as_bytes())).and_then(|()| stdout.flush()) {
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
    let _ = writeln!(io::stderr(), "{}", inert(&line.to_string()));
}

/// A progress bar, drawn only on a terminal. It has no thread, which would disturb the timings.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn new(title: String) -> Self {
        let style = ProgressStyle::with_template("{prefix} [{bar:24}] {wide_msg}")
            .expect("a valid template");
        let bar = ProgressBar::new(BAR_STEPS).with_style(style.progress_chars("=> "));
        let bar = bar
            .with_prefix(printable(&title))
            .with_finish(ProgressFinish::AndClear);
        bar.set_message("starting");
        Self(bar)
    }

    /// Prints without tearing the bar.
    pub fn above(&self, print: impl FnOnce()) {
        self.0.suspend(print);
    }

    pub fn show_share(&self, share: f64, message: String) {
        self.0.set_position((share * BAR_STEPS as f64) as u64);
        self.0.set_message(printable(&message));
    }

    pub fn show(&self, progress: Progress) {
        match progress {
            Progress::Checking(_, path) => {
                self.0.set_message(printable(&format!("checking {path}")))
            }
            Progress::Timing(_, share) => self.show_share(share, "timing".into()),
            Progress::Idle => {}
        }
    }
}

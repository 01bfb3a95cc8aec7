//! Where results are kept, and how far they are trusted.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use gpuderby::store::Store;

use crate::console;

#[derive(Args)]
#[command(next_help_heading = "Remembering")]
pub struct StoreOptions {
    /// Where results are kept [default: $GPUDERBY_STORE, or gpuderby/results.sqlite in the XDG data folder]
    #[arg(long, value_name = "FILE")]
    store: Option<PathBuf>,
    /// A name for these results
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// Hours for which a remembered choice holds [default: 168]
    #[arg(long, value_name = "HOURS", value_parser = hours)]
    pub max_age: Option<Duration>,
    /// Also run paths that lately crashed, hung or lost the device
    #[arg(long)]
    pub retry: bool,
}

impl StoreOptions {
    pub fn open(&self) -> Store {
        Store::open(
            self.store.as_deref(),
            std::sync::Arc::new(|line| console::note(line)),
        )
    }
}

fn hours(text: &str) -> Result<Duration, &'static str> {
    let age = text
        .parse()
        .ok()
        .and_then(|hours: f64| Duration::try_from_secs_f64(3600.0 * hours).ok());
    age.ok_or("an age is a number of hours")
}

//! The options that several commands share.

mod job;
mod paths;
mod race;
mod selection;
mod sharing;
mod store;
mod timing;
mod trace;
mod work;

use std::time::Duration;

pub use paths::DirectOptions;
use paths::PathOptions;
pub use race::RaceOptions;
pub use selection::Selection;
pub use sharing::Sharing;
use store::StoreOptions;
use timing::TimingOptions;
pub use trace::Traced;
pub use work::{WorkOptions, fitting};

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("a time is a positive number of seconds")
}

//! The rules of a race.

use std::num::NonZeroUsize;
use std::time::Duration;

use clap::{Args, ValueEnum};
use gpuderby::Objective;
use gpuderby::race::{EarlyStop, Protocol};

use super::seconds;

#[derive(Args)]
#[command(next_help_heading = "Timing")]
pub struct TimingOptions {
    /// Timed runs of each path [default: 100]
    #[arg(long, value_name = "N")]
    samples: Option<NonZeroUsize>,
    /// Untimed runs before them [default: 10, or 5 on a slow path]
    #[arg(long, value_name = "N")]
    warmup: Option<usize>,
    /// Seconds for each path, warm-ups included [default: 5; for the suite and for run, 1 unless by energy]
    #[arg(long, value_name = "S", value_parser = seconds)]
    max_time: Option<Duration>,
    /// Give clear losers all their samples too
    #[arg(long)]
    no_early_stop: bool,
    /// What the winner has least of
    #[arg(long, value_enum, ignore_case = true, default_value_t = Goal::Time)]
    objective: Goal,
    /// Rank as if the data lived on the device, leaving transfers out
    #[arg(long)]
    resident: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Goal {
    Time,
    Energy,
}

impl TimingOptions {
    /// The options that were given, over a command's usual rules.
    pub fn protocol(&self, usual: Protocol) -> Protocol {
        let usual = usual.with_objective(match self.objective {
            Goal::Time => Objective::Time,
            Goal::Energy => Objective::Energy,
        });
        Protocol {
            warmups: self.warmup,
            samples: self.samples.map_or(usual.samples, NonZeroUsize::get),
            max_time: self.max_time.unwrap_or(usual.max_time),
            early_stop: if self.no_early_stop {
                EarlyStop::Never
            } else {
                usual.early_stop
            },
            count_transfers: !self.resident,
            ..usual
        }
    }
}

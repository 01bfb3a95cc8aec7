//! How many runs a candidate gets.

use std::time::Duration;

use crate::select::Objective;

const USUAL_WARMUPS: usize = 10;
const FEWEST_USUAL_WARMUPS: usize = 5;

/// The rules of a race. Counts and times apply to each candidate apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protocol {
    /// Untimed runs before the first sample. By default 10, or 5 once a quarter of the time is gone.
    pub warmups: Option<usize>,
    /// Timed runs.
    pub samples: usize,
    /// Stops sampling early. Warm-ups count against it, and end when half of it is gone.
    pub max_time: Duration,
    /// When a candidate may stop short of its samples.
    pub early_stop: EarlyStop,
    /// What is ranked.
    pub objective: Objective,
    /// Whether the cost includes moving the inputs in and the output back.
    pub count_transfers: bool,
}

/// When a candidate may stop short of its samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EarlyStop {
    /// Only at the time cap.
    Never,
    /// When it has clearly lost, and has samples enough for its statistics to mean something.
    Losers,
    /// As soon as more samples would not change the choice.
    WhenDecided,
}

impl Default for Protocol {
    fn default() -> Self {
        Self {
            warmups: None,
            samples: 100,
            max_time: Duration::from_secs(5),
            early_stop: EarlyStop::Losers,
            objective: Objective::Time,
            count_transfers: true,
        }
    }
}

/// The runs that a candidate has had.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub warmups: usize,
    pub samples: usize,
    pub spent: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    WarmUp,
    Sample,
    Stop,
}

impl Protocol {
    /// For a race that is only the means to an answer.
    pub fn for_choosing() -> Self {
        Self {
            max_time: Duration::from_secs(1),
            early_stop: EarlyStop::WhenDecided,
            ..Self::default()
        }
    }

    /// The same rules with another objective. A sample of energy takes half a second, so the time
    /// cap is then no less than the default's.
    #[must_use]
    pub fn with_objective(self, objective: Objective) -> Self {
        let max_time = match objective {
            Objective::Time => self.max_time,
            Objective::Energy => self.max_time.max(Self::default().max_time),
        };
        Self {
            objective,
            max_time,
            ..self
        }
    }

    /// What is ranked, and whether transfers count.
    pub fn rules(&self) -> (Objective, bool) {
        (self.objective, self.count_transfers)
    }

    pub(super) fn next(&self, tally: Tally) -> Step {
        let is_slow = tally.spent >= self.max_time / 4;
        let warmups = self.warmups.unwrap_or(if is_slow {
            FEWEST_USUAL_WARMUPS
        } else {
            USUAL_WARMUPS
        });
        if tally.samples == 0 {
            let warming = tally.warmups < warmups && tally.spent < self.max_time / 2;
            if warming { Step::WarmUp } else { Step::Sample }
        } else if tally.samples < self.samples && tally.spent < self.max_time {
            Step::Sample
        } else {
            Step::Stop
        }
    }

    pub(super) fn share_done(&self, tally: Tally) -> f64 {
        let by_count = tally.samples as f64 / self.samples as f64;
        by_count
            .max(tally.spent.div_duration_f64(self.max_time))
            .min(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The warm-ups and samples given to a run of this many milliseconds.
    fn runs(protocol: Protocol, milliseconds: u64) -> (usize, usize) {
        let mut tally = Tally::default();
        loop {
            match protocol.next(tally) {
                Step::WarmUp => tally.warmups += 1,
                Step::Sample => tally.samples += 1,
                Step::Stop => return (tally.warmups, tally.samples),
            }
            tally.spent += Duration::from_millis(milliseconds);
        }
    }

    #[test]
    fn slower_runs_get_fewer_warm_ups_and_samples_but_always_one_sample() {
        let usual = Protocol::default();
        assert_eq!(runs(usual, 1), (10, 100));
        assert_eq!(runs(usual, 100), (10, 40));
        assert_eq!(runs(usual, 400), (5, 8));
        assert_eq!(runs(usual, 1000), (3, 2));
        assert_eq!(runs(usual, 9000), (1, 1));
    }

    #[test]
    fn counts_that_were_asked_for_are_kept() {
        assert_eq!(
            runs(
                Protocol {
                    warmups: Some(0),
                    samples: 3,
                    ..Protocol::default()
                },
                1
            ),
            (0, 3)
        );
        assert_eq!(
            runs(
                Protocol {
                    warmups: Some(20),
                    samples: 3,
                    ..Protocol::default()
                },
                100
            ),
            (20, 3)
        );
    }
}

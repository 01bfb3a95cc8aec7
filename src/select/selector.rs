//! Which candidates deserve another sample, and which one wins.

use serde::Serialize;

use super::estimate::{Estimate, LOSING_FACTOR};

/// Samples that both sides need before one is dropped: two could both be cold starts.
const SAMPLES_TO_LOSE: usize = 3;
/// Fewer samples can agree by luck.
const SAMPLES_TO_CONVERGE: usize = 10;
/// A cost has converged when its 95% interval reaches no further than this share of it.
const CONVERGED_NOISE: f64 = 0.01;

/// What the winner has least of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Objective {
    /// Time for a call.
    #[default]
    Time,
    /// Energy for a call. Only paths on a GPU with a power sensor can win.
    Energy,
}

/// How a [`Selector`] spends samples and breaks ties.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rules {
    /// The most samples of one candidate, flagged ones included.
    pub max_samples: usize,
    /// Whether clear losers stop early, and all stop once all have converged.
    pub early_stop: bool,
    /// The candidate in use, which keeps its place in a tie.
    pub incumbent: Option<usize>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            max_samples: 100,
            early_stop: true,
            incumbent: None,
        }
    }
}

/// The outcome of a selection. Candidates that failed or have no sample appear nowhere in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Ranking {
    /// The candidate to use.
    pub choice: usize,
    /// The choice, and then the others from the cheapest.
    pub order: Vec<usize>,
    /// The other candidates that cannot be told from the choice.
    pub tied: Vec<usize>,
    /// Whether some candidate was judged on flagged samples, for want of others.
    pub provisional: bool,
}

/// Chooses among candidates numbered from 0, as their samples come in.
///
/// Costs may be in any one unit of time or energy. Sample the candidates in turn, so that a
/// changing clock treats them alike. Every method panics on a candidate that does not exist.
#[derive(Clone, Debug)]
pub struct Selector {
    rules: Rules,
    candidates: Vec<Candidate>,
}

#[derive(Clone, Debug, Default)]
struct Candidate {
    /// Sorted, like `flagged`.
    clean: Vec<f64>,
    flagged: Vec<f64>,
    has_failed: bool,
}

impl Candidate {
    fn estimate(&self) -> Option<Estimate> {
        let estimate = Estimate::of(&self.clean).or_else(|| Estimate::of(&self.flagged))?;
        (!self.has_failed).then_some(estimate)
    }
}

impl Selector {
    /// Starts with no samples.
    pub fn new(candidates: usize, rules: Rules) -> Self {
        Self {
            rules,
            candidates: vec![Candidate::default(); candidates],
        }
    }

    /// Adds a sample. A flagged one, taken while throttled, counts only for want of others.
    /// A cost that is negative or not finite fails the candidate.
    pub fn record(&mut self, candidate: usize, cost: f64, flagged: bool) {
        if !cost.is_finite() || cost < 0.0 {
            return self.fail(candidate);
        }
        let candidate = &mut self.candidates[candidate];
        let sorted = if flagged {
            &mut candidate.flagged
        } else {
            &mut candidate.clean
        };
        sorted.insert(sorted.partition_point(|sample| *sample <= cost), cost);
    }

    /// Takes a candidate out for good, whatever its samples say.
    pub fn fail(&mut self, candidate: usize) {
        self.candidates[candidate].has_failed = true;
    }

    /// Whether another sample of this candidate is worth taking.
    /// It can turn true again when another candidate fails.
    pub fn wants(&self, candidate: usize) -> bool {
        let is_unsettled = |other| self.is_running(other) && !self.converged(other);
        self.is_running(candidate)
            && (!self.rules.early_stop || (0..self.candidates.len()).any(is_unsettled))
    }

    fn is_running(&self, index: usize) -> bool {
        let candidate = &self.candidates[index];
        !candidate.has_failed
            && candidate.clean.len() + candidate.flagged.len() < self.rules.max_samples
            && !(self.rules.early_stop && self.is_clear_loser(index))
    }

    /// Whether the candidate is so far behind another that more samples would change nothing.
    pub fn is_clear_loser(&self, candidate: usize) -> bool {
        let is_known = |candidate: &Candidate| candidate.clean.len() >= SAMPLES_TO_LOSE;
        let candidate = &self.candidates[candidate];
        is_known(candidate)
            && (self.candidates.iter())
                .filter(|rival| is_known(rival))
                .filter_map(Candidate::estimate)
                .any(|rival| candidate.clean[0] > rival.cost * LOSING_FACTOR)
    }

    /// Whether the candidate's cost is known to within 1%.
    pub fn converged(&self, candidate: usize) -> bool {
        let clean = &self.candidates[candidate].clean;
        clean.len() >= SAMPLES_TO_CONVERGE
            && Estimate::of(clean).is_some_and(|it| it.noise <= it.cost * CONVERGED_NOISE)
    }

    /// The cost by which the candidate is ranked.
    pub fn cost(&self, candidate: usize) -> Option<f64> {
        Some(self.candidates[candidate].estimate()?.cost)
    }

    /// The choice on the samples so far, unless no candidate works.
    pub fn decide(&self) -> Option<Ranking> {
        let mut ranked: Vec<(usize, Estimate)> = (self.candidates.iter().enumerate())
            .filter_map(|(index, candidate)| Some((index, candidate.estimate()?)))
            .collect();
        ranked.sort_by(|(_, a), (_, b)| a.cost.total_cmp(&b.cost));
        let unbeaten_incumbent = ranked.iter().position(|&(index, incumbent)| {
            Some(index) == self.rules.incumbent
                && !ranked.iter().any(|(_, rival)| rival.beats(incumbent))
        });
        if let Some(place) = unbeaten_incumbent {
            ranked[..=place].rotate_right(1);
        }
        let (&(choice, chosen), others) = ranked.split_first()?;
        Some(Ranking {
            choice,
            order: ranked.iter().map(|&(index, _)| index).collect(),
            tied: (others.iter())
                .filter(|&&(_, other)| !chosen.beats(other))
                .map(|&(index, _)| index)
                .collect(),
            provisional: (ranked.iter()).any(|&(index, _)| self.candidates[index].clean.is_empty()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Samples in turn for as long as the selector asks. `cost` gets the candidate and its count.
    fn race(
        candidates: usize,
        rules: Rules,
        mut cost: impl FnMut(usize, usize) -> f64,
    ) -> (Selector, Vec<usize>) {
        let mut selector = Selector::new(candidates, rules);
        let mut counts = vec![0; candidates];
        while (0..candidates).any(|candidate| selector.wants(candidate)) {
            for (candidate, count) in counts.iter_mut().enumerate() {
                if selector.wants(candidate) {
                    selector.record(candidate, cost(candidate, *count), false);
                    *count += 1;
                }
            }
        }
        (selector, counts)
    }

    fn defended_by(incumbent: usize) -> Rules {
        Rules {
            incumbent: Some(incumbent),
            ..Rules::default()
        }
    }

    #[test]
    fn a_clear_loser_stops_early_and_the_rest_stop_once_converged() {
        let cost = |candidate: usize, _| [120.0, 500.0, 100.0][candidate];
        let (selector, counts) = race(3, Rules::default(), cost);
        assert_eq!(counts, [10, 3, 10]);
        let decision = selector.decide().unwrap();
        assert_eq!((decision.order, decision.tied), (vec![2, 0, 1], vec![]));

        let thorough = Rules {
            early_stop: false,
            ..Rules::default()
        };
        assert_eq!(race(3, thorough, cost).1, [100; 3]);
    }

    #[test]
    fn a_noisy_candidate_stops_at_the_cap_and_has_not_converged() {
        let mut random = fastrand::Rng::with_seed(1);
        let (selector, counts) = race(1, Rules::default(), |_, _| 1.0 + random.f64());
        assert_eq!(counts, [100]);
        assert!(!selector.converged(0));
    }

    #[test]
    fn a_difference_within_the_noise_keeps_the_incumbent_and_a_real_one_does_not() {
        let noisy = |gap: f64| {
            move |candidate, count| 100.0 + gap * candidate as f64 + 4.0 * (count % 10) as f64
        };
        let decision = race(2, defended_by(1), noisy(2.0)).0.decide().unwrap();
        assert_eq!((decision.order, decision.tied), (vec![1, 0], vec![0]));
        let decision = race(2, defended_by(1), noisy(10.0)).0.decide().unwrap();
        assert_eq!((decision.order, decision.tied), (vec![0, 1], vec![]));
    }

    #[test]
    fn equal_candidates_on_a_ramping_clock_tie_in_either_order() {
        for milliseconds in [0.1, 1.0, 5.0, 20.0, 50.0] {
            for max_samples in [2, 3, 4, 5, 10, 100] {
                for incumbent in [0, 1] {
                    let mut now: f64 = 0.0;
                    let rules = Rules {
                        max_samples,
                        ..defended_by(incumbent)
                    };
                    let (selector, _) = race(2, rules, |_, _| {
                        let cost = milliseconds / (0.5 + now / 400.0).min(1.0);
                        now += cost;
                        cost
                    });
                    let decision = selector.decide().unwrap();
                    assert_eq!(
                        (decision.choice, decision.tied),
                        (incumbent, vec![1 - incumbent]),
                        "{max_samples} samples of {milliseconds} ms"
                    );
                }
            }
        }
    }

    #[test]
    fn frequent_slow_runs_lose_to_steadiness_but_a_rare_stall_is_forgiven() {
        let winner = |period: usize| {
            let cost = |candidate, count: usize| match candidate {
                0 if count.is_multiple_of(period) => 300.0,
                0 => 100.0,
                _ => 105.0,
            };
            race(2, Rules::default(), cost).0.decide().unwrap().choice
        };
        assert_eq!((winner(3), winner(50)), (1, 0));
    }

    #[test]
    fn an_erratic_loser_neither_ties_nor_keeps_its_place() {
        let losers: [&[f64]; 5] = [
            &[40.0, 900.0],
            &[40.0, 187.0, 5000.0],
            &[40.0, 45.0, 50.0, 60.0, 90.0, 99.0, 900.0, 4e3, 9e3, 2e4],
            &[0.9, 45.0, 50.0, 60.0, 90.0, 99.0, 900.0, 4e3, 9e3, 2e4],
            &[1.2, 1.2, 1.2, 1.2, 1.2, 1.2, 1.2, 50.0, 90.0, 99.0],
        ];
        for loser in losers {
            let rules = Rules {
                max_samples: loser.len(),
                early_stop: false,
                incumbent: Some(1),
            };
            let cost = |candidate, count: usize| match candidate {
                0 => 1.0 + 0.01 * count as f64,
                _ => loser[count],
            };
            let decision = race(2, rules, cost).0.decide().unwrap();
            assert_eq!((decision.choice, decision.tied), (0, vec![]), "{loser:?}");
        }
    }

    #[test]
    fn flagged_samples_count_only_for_want_of_others_and_then_provisionally() {
        let mut selector = Selector::new(2, Rules::default());
        for _ in 0..9 {
            selector.record(0, 300.0, true);
            selector.record(1, 120.0, false);
        }
        let throttled = selector.decide().unwrap();
        assert_eq!((throttled.choice, throttled.provisional), (1, true));
        assert!(selector.wants(0));
        selector.record(0, 100.0, false);
        let recovered = selector.decide().unwrap();
        assert_eq!((recovered.choice, recovered.provisional), (0, false));
    }

    #[test]
    fn a_failed_candidate_is_never_chosen_and_makes_no_losers() {
        let (mut selector, _) = race(2, defended_by(0), |index, _| [1.0, 9.0][index]);
        assert!(!selector.wants(1));
        selector.fail(0);
        assert!(selector.wants(1));
        assert_eq!(selector.decide().unwrap().order, [1]);
        selector.record(1, f64::NAN, false);
        assert_eq!(selector.decide(), None);
    }
}

//! When live timings call for a new race.

use super::Drift;

/// Live calls whose median becomes the expectation. A race's own timings would not do: they are
/// taken at a nearby size, and between other paths' runs.
const SETTLING_CALLS: usize = 5;

/// Watches the calls of one remembered choice.
#[derive(Clone, Copy, Debug)]
pub struct Watch {
    first: [f64; SETTLING_CALLS],
    calls: usize,
    drift: Option<Drift>,
    /// What calls have cost beyond the expectation, in all.
    strayed: f64,
    price_of_a_race: f64,
}

impl Watch {
    /// A race is called for only once the drift has added up to its price, so that a noisy host
    /// never spends more on racing than it could gain.
    pub fn new(price_of_a_race: f64) -> Self {
        Self {
            first: [0.0; SETTLING_CALLS],
            calls: 0,
            drift: None,
            strayed: 0.0,
            price_of_a_race,
        }
    }

    /// Takes in one call's cost, and says whether to race again.
    #[inline]
    pub fn observe(&mut self, cost: f64) -> bool {
        let Some(drift) = &mut self.drift else {
            self.first[self.calls] = cost;
            self.calls += 1;
            if self.calls == SETTLING_CALLS {
                self.first.sort_unstable_by(f64::total_cmp);
                self.drift = Some(Drift::new(self.first[SETTLING_CALLS / 2]));
            }
            return false;
        };
        if !drift.observe(cost) {
            return false;
        }
        let expected = self.first[SETTLING_CALLS / 2];
        if cost < expected {
            // A winner that has sped up has only widened its lead. Its new pace is the one to keep.
            *self = Self::new(self.price_of_a_race);
            return false;
        }
        // Starting over means that drift counts only for as long as it lasts.
        *drift = Drift::new(expected);
        self.strayed += (cost - expected) * f64::from(Drift::PATIENCE);
        self.strayed >= self.price_of_a_race
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls_until_a_race(price: f64, later_cost: f64) -> Option<usize> {
        let mut watch = Watch::new(price);
        // The first call is cold, as first calls are.
        assert!(
            ![90.0, 10.0, 11.0, 10.0, 9.0]
                .into_iter()
                .any(|cost| watch.observe(cost))
        );
        (1..10_000).find(|_| watch.observe(later_cost))
    }

    #[test]
    fn a_race_waits_until_lasting_drift_has_cost_as_much_as_it() {
        assert_eq!(calls_until_a_race(0.0, 11.0), None);
        assert_eq!(calls_until_a_race(0.0, 30.0), Some(20));

        assert_eq!(calls_until_a_race(2000.0, 30.0), Some(100));
    }

    #[test]
    fn a_winner_that_speeds_up_is_not_raced_but_is_held_to_its_new_pace() {
        let mut watch = Watch::new(0.0);
        let mut calls = |cost, count| (0..count).any(|_| watch.observe(cost));
        assert_eq!(
            [calls(10.0, 5), calls(3.0, 100), calls(10.0, 20)],
            [false, false, true]
        );
    }
}

//! Noticing that live timings have left what a probe measured.

/// Live calls meet colder caches and idler clocks than a probe does, so the band is wide.
const BAND: f64 = 1.5;
/// What a timing inside the band takes back, so that drift needs two timings in three outside it.
const FORGIVENESS: u8 = 2;

/// Watches the timings of one remembered choice. It counts them and ignores their size,
/// so no single stall can trip it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Drift {
    low: f64,
    high: f64,
    slower: u8,
    faster: u8,
}

impl Drift {
    /// Timings beyond the band in a row that count as drift. Scattered ones take longer.
    pub(super) const PATIENCE: u8 = 20;

    /// Starts watching calls that should cost this much.
    pub fn new(expected_cost: f64) -> Self {
        Self {
            low: expected_cost / BAND,
            high: expected_cost * BAND,
            slower: 0,
            faster: 0,
        }
    }

    /// Takes in one call's cost. True once costs have moved for good, either way, and from then on.
    #[inline]
    pub fn observe(&mut self, cost: f64) -> bool {
        let count = |so_far: u8, is_outside: bool| {
            if is_outside {
                so_far + 1
            } else {
                so_far.saturating_sub(FORGIVENESS)
            }
        };
        if !self.has_drifted() {
            self.slower = count(self.slower, cost > self.high);
            self.faster = count(self.faster, cost < self.low);
        }
        self.has_drifted()
    }

    /// What [`observe`](Self::observe) last said.
    #[inline]
    pub fn has_drifted(&self) -> bool {
        self.slower.max(self.faster) >= Self::PATIENCE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_alarm(costs: impl IntoIterator<Item = f64>) -> Option<usize> {
        let mut drift = Drift::new(100.0);
        costs.into_iter().position(|cost| drift.observe(cost))
    }

    #[test]
    fn a_lasting_change_either_way_is_drift() {
        assert_eq!(first_alarm([200.0; 50]), Some(19));
        assert_eq!(first_alarm([50.0; 50]), Some(19));
        let mostly_slow = (0..200).map(|call| if call % 10 == 0 { 100.0 } else { 200.0 });
        assert!(first_alarm(mostly_slow).is_some());
    }

    #[test]
    fn noise_outliers_and_short_stalls_are_not_drift() {
        let mut random = fastrand::Rng::with_seed(1);
        let noisy = (0..100_000).map(|_| match random.u8(..10) {
            0 | 1 => 1e6,
            _ => 75.0 + 60.0 * random.f64(),
        });
        assert_eq!(first_alarm(noisy), None);
        let stalls = (0..1000).map(|call| if call % 50 < 10 { 900.0 } else { 100.0 });
        assert_eq!(first_alarm(stalls), None);
    }

    #[test]
    fn drift_once_seen_stays_seen() {
        let mut drift = Drift::new(100.0);
        assert!((0..1000).fold(false, |_, _| drift.observe(300.0)));
        assert!((0..1000).all(|_| drift.observe(100.0)));
    }
}

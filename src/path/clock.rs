//! Device timestamps as durations.

use std::time::Duration;

/// A counter that wraps.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    /// The counter's width. Zero means that the device has no clock.
    pub bits: u32,
    pub nanoseconds_per_tick: f64,
}

impl Clock {
    pub fn between(self, start: u64, end: u64) -> Option<Duration> {
        let mask = u64::MAX.checked_shr(64 - self.bits.min(64))?;
        let ticks = end.wrapping_sub(start) & mask;
        Some(Duration::from_nanos(
            (ticks as f64 * self.nanoseconds_per_tick).round() as u64,
        ))
    }

    /// The time from the first reading to each later one. Empty if there is no clock.
    pub fn since_first(self, ticks: &[u64]) -> Vec<Duration> {
        let later = ticks.iter().skip(1);
        later.map_while(|&at| self.between(ticks[0], at)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_wraps_still_gives_the_elapsed_time() {
        let clock = |bits, nanoseconds_per_tick| Clock {
            bits,
            nanoseconds_per_tick,
        };
        let nanoseconds = |n| Some(Duration::from_nanos(n));
        assert_eq!(clock(36, 1.0).between((1 << 36) - 1, 0), nanoseconds(1));
        assert_eq!(clock(64, 1.0).between(u64::MAX, 4), nanoseconds(5));
        assert_eq!(clock(36, 52.0833).between(10, 1010), nanoseconds(52_083));
        assert_eq!(clock(0, 1.0).between(1, 2), None);
    }
}

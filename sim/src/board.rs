//! What all the open files of one GPU share: the averages that its firmware keeps, and the kernel's
//! counts of resets and of the bytes that it has moved.
//!
//! The averages follow RDNA2's (Linux 6.12, `sienna_cichlid_ppt.c`). The watts are invented.

use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// `gfx_activity_average_tau` and `socket_power_average_tau`.
const ACTIVITY_TAU: Duration = Duration::from_millis(10);
const POWER_TAU: Duration = Duration::from_millis(100);
/// How long after its last job a GPU still draws its full power.
const POWERED_FOR: Duration = Duration::from_millis(20);
/// A tick of a kernel built for 250 Hz.
pub(crate) const TICK: Duration = Duration::from_millis(4);

#[derive(Default)]
pub(crate) struct Board {
    firmware: Mutex<Firmware>,
    pub bytes_moved: AtomicU64,
    /// Only those that the host's description asks for. Tests that share a GPU inject the others.
    pub resets: AtomicU32,
}

/// Shares between 0 and 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Averages {
    /// Of the time, with a job in flight.
    pub activity: f64,
    /// Of the way from idle power to full power.
    pub power: f64,
}

impl Board {
    pub fn job_begins(&self) {
        let (mut firmware, now) = self.lock();
        firmware.job_begins(now);
    }

    pub fn job_ends(&self) {
        let (mut firmware, now) = self.lock();
        firmware.job_ends(now);
    }

    pub fn averages(&self) -> Averages {
        let (mut firmware, now) = self.lock();
        firmware.table(now)
    }

    fn lock(&self) -> (MutexGuard<'_, Firmware>, Duration) {
        let mut firmware = self.firmware.lock().unwrap_or_else(PoisonError::into_inner);
        let now = firmware.start.get_or_insert_with(Instant::now).elapsed();
        (firmware, now)
    }
}

/// Its times count from `start`.
#[derive(Default)]
struct Firmware {
    start: Option<Instant>,
    jobs: u32,
    powered_until: Duration,
    averages: Averages,
    updated: Duration,
    /// The kernel's copy, and the tick at which it was taken.
    cached: Option<(u128, Averages)>,
}

impl Firmware {
    fn job_begins(&mut self, now: Duration) {
        self.advance(now);
        self.jobs += 1;
    }

    fn job_ends(&mut self, now: Duration) {
        self.advance(now);
        self.jobs -= 1;
        self.powered_until = now + POWERED_FOR;
    }

    /// The kernel asks the firmware again only two ticks after it last did (`smu_cmn_get_metrics_table`).
    fn table(&mut self, now: Duration) -> Averages {
        let tick = now.as_nanos() / TICK.as_nanos();
        self.advance(now);
        self.cached.take_if(|(taken, _)| tick > *taken + 1);
        self.cached.get_or_insert((tick, self.averages)).1
    }

    fn advance(&mut self, now: Duration) {
        let approach = |value: f64, goal: f64, time: Duration, tau| {
            goal + (value - goal) * (-time.div_duration_f64(tau)).exp()
        };
        let (is_busy, passed) = (self.jobs > 0, now - self.updated);
        let powered = match is_busy {
            true => passed,
            false => self.powered_until.saturating_sub(self.updated).min(passed),
        };
        let Averages { activity, power } = self.averages;
        let power = approach(power, 1.0, powered, POWER_TAU);
        self.averages = Averages {
            activity: approach(activity, u8::from(is_busy).into(), passed, ACTIVITY_TAU),
            power: approach(power, 0.0, passed - powered, POWER_TAU),
        };
        self.updated = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn percent(averages: Averages) -> [u32; 2] {
        [averages.activity, averages.power].map(|share| (100.0 * share).round() as u32)
    }

    #[test]
    fn power_follows_the_work_ten_times_more_slowly_than_activity() {
        let mut firmware = Firmware::default();
        firmware.job_begins(ms(0));
        assert_eq!(percent(firmware.table(ms(10))), [63, 10]);
        assert_eq!(percent(firmware.table(ms(50))), [99, 39]);
        assert_eq!(percent(firmware.table(ms(500))), [100, 99]);
        firmware.job_ends(ms(1000));
        assert_eq!(percent(firmware.table(ms(1120))), [0, 37]);
    }

    #[test]
    fn a_reading_is_up_to_two_ticks_old() {
        let mut firmware = Firmware::default();
        firmware.job_begins(ms(0));
        let first = firmware.table(ms(1));
        assert_eq!(firmware.table(ms(7)), first);
        assert!(firmware.table(ms(8)).activity > first.activity);
    }
}

//! Whether an earlier decision still holds, and if not, why.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// A decision serves sizes up to this many times larger or smaller, in every dimension.
const REACH: f64 = 2.0;

/// Why paths were raced rather than a remembered choice used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProbeReason {
    /// Nothing like this work has been raced here.
    FirstRun,
    /// The nearest size raced is more than twice as large or small, on some axis or in all.
    SizeChanged,
    /// The GPU or the processor is another.
    DeviceChanged,
    /// A driver has changed, come or gone.
    DriverChanged,
    /// The shaders, the tuning or the registered variants have changed.
    KernelChanged,
    /// The choice is past its age limit.
    Expired,
    /// Live calls have slowed down, or every remembered path has since failed.
    Drift,
    /// It was asked for.
    Manual,
}

impl fmt::Display for ProbeReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// All that a decision depends on, besides the work.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint {
    /// The GPU and the processor.
    pub devices: String,
    /// Each path's driver.
    pub drivers: String,
    /// The code that the paths run.
    pub kernels: String,
}

/// The circumstances of an earlier decision about one kind of work.
#[derive(Clone, Debug, PartialEq)]
pub struct Precedent {
    /// The work's dimensions, and its size in all.
    pub sizes: Vec<u64>,
    /// What it ran on.
    pub fingerprint: Fingerprint,
    /// When it was made.
    pub decided_at: SystemTime,
    /// How long it may hold at most, if it was made in doubtful conditions.
    pub lifetime: Option<Duration>,
    /// Whether live calls have since told against it.
    pub drifted: bool,
}

impl Precedent {
    /// How much longer it holds. A decision from the future means that the clock was wrong.
    pub fn time_left(&self, now: SystemTime, max_age: Duration) -> Option<Duration> {
        let limit = self
            .lifetime
            .map_or(max_age, |lifetime| lifetime.min(max_age));
        limit
            .checked_sub(now.duration_since(self.decided_at).ok()?)
            .filter(|left| !left.is_zero())
    }
}

/// The largest factor by which two sizes differ in any dimension.
pub fn distance(a: &[u64], b: &[u64]) -> f64 {
    if a.len() != b.len() {
        return f64::INFINITY;
    }
    let factor = |(&a, &b): (&u64, &u64)| {
        if a == b {
            1.0
        } else {
            a.max(b) as f64 / a.min(b) as f64
        }
    };
    a.iter().zip(b).map(factor).fold(1.0, f64::max)
}

/// Whether what was learnt at one size applies at another.
pub fn within_reach(a: &[u64], b: &[u64]) -> bool {
    distance(a, b) <= REACH
}

/// The most telling precedent by its index, and why a new race is needed despite it, if one is.
pub fn consult<'a>(
    precedents: impl IntoIterator<Item = &'a Precedent>,
    sizes: &[u64],
    fingerprint: &Fingerprint,
    now: SystemTime,
    max_age: Duration,
) -> (Option<usize>, Option<ProbeReason>) {
    let judge = |(index, old): (usize, &Precedent)| {
        let is_near = within_reach(&old.sizes, sizes);
        // From the most to the least telling.
        let (rank, objection) = if old.fingerprint.devices != fingerprint.devices {
            (6, Some(ProbeReason::DeviceChanged))
        } else if old.fingerprint.drivers != fingerprint.drivers {
            (5, Some(ProbeReason::DriverChanged))
        } else if old.fingerprint.kernels != fingerprint.kernels {
            (4, Some(ProbeReason::KernelChanged))
        } else if !is_near {
            (3, Some(ProbeReason::SizeChanged))
        } else if old.drifted {
            (1, Some(ProbeReason::Drift))
        } else if old.time_left(now, max_age).is_none() {
            (2, Some(ProbeReason::Expired))
        } else {
            (0, None)
        };
        (rank, distance(&old.sizes, sizes), index, objection)
    };
    let best = precedents
        .into_iter()
        .enumerate()
        .map(judge)
        .min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    best.map_or(
        (None, Some(ProbeReason::FirstRun)),
        |(_, _, index, objection)| (Some(index), objection),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);
    const THEN: SystemTime = SystemTime::UNIX_EPOCH;

    fn at(sizes: [u64; 2]) -> Precedent {
        Precedent {
            sizes: sizes.into(),
            fingerprint: Fingerprint::default(),
            decided_at: THEN,
            lifetime: None,
            drifted: false,
        }
    }

    fn ask(precedents: &[Precedent], sizes: [u64; 2]) -> (Option<usize>, Option<ProbeReason>) {
        consult(
            precedents,
            &sizes,
            &Fingerprint::default(),
            THEN + HOUR,
            2 * HOUR,
        )
    }

    #[test]
    fn a_decision_reaches_twice_as_far_on_each_axis_and_the_nearest_serves() {
        let known = [at([100, 100]), at([300, 100])];
        assert_eq!(ask(&[], [100, 100]), (None, Some(ProbeReason::FirstRun)));
        assert_eq!(ask(&known, [50, 200]), (Some(0), None));
        assert_eq!(ask(&known, [200, 100]), (Some(1), None));
        assert_eq!(
            ask(&known, [49, 100]),
            (Some(0), Some(ProbeReason::SizeChanged))
        );
        assert_eq!(
            ask(&known, [10, 1000]).1,
            Some(ProbeReason::SizeChanged),
            "as many elements"
        );
        assert_eq!(ask(&[at([1, 1])], [0, 1]).1, Some(ProbeReason::SizeChanged));
    }

    #[test]
    fn each_change_is_named_and_a_sound_decision_outranks_it() {
        let changes: [(fn(&mut Precedent), _); 7] = [
            (
                |old| old.fingerprint.devices.push('x'),
                ProbeReason::DeviceChanged,
            ),
            (
                |old| old.fingerprint.drivers.push('x'),
                ProbeReason::DriverChanged,
            ),
            (
                |old| old.fingerprint.kernels.push('x'),
                ProbeReason::KernelChanged,
            ),
            (|old| old.drifted = true, ProbeReason::Drift),
            (|old| old.decided_at -= HOUR, ProbeReason::Expired),
            (|old| old.decided_at += 9 * HOUR, ProbeReason::Expired),
            (|old| old.lifetime = Some(HOUR / 6), ProbeReason::Expired),
        ];
        for (change, reason) in changes {
            let mut old = at([8, 8]);
            change(&mut old);
            assert_eq!(ask(&[old.clone()], [8, 8]), (Some(0), Some(reason)));
            assert_eq!(ask(&[old, at([9, 9])], [8, 8]), (Some(1), None));
        }
    }
}

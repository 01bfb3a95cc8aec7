//! How many times dearer one candidate is than another, and how sure that is.

use serde::Serialize;

use super::estimate::Z_95;
use super::summary::quantile;

/// A ratio of medians, with its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ratio {
    /// The ratio of the two samples' medians.
    pub estimate: f64,
    /// The interval's lower end.
    pub low: f64,
    /// The interval's upper end.
    pub high: f64,
}

impl Ratio {
    /// That of a candidate to itself.
    pub const ONE: Self = Self {
        estimate: 1.0,
        low: 1.0,
        high: 1.0,
    };
}

/// The ratio of two medians. It needs two samples on each side, all positive and finite.
///
/// The interval is Price and Bonett's ("Distribution-free confidence intervals for difference and
/// ratio of medians", 2002). It assumes independent samples, but no shape of distribution.
pub fn ratio(numerator: &[f64], denominator: &[f64]) -> Option<Ratio> {
    let (above, below) = (Median::of(numerator)?, Median::of(denominator)?);
    let estimate = above.value / below.value;
    let factor = (Z_95 * above.log_error.hypot(below.log_error)).exp();
    Some(Ratio {
        estimate,
        low: estimate / factor,
        high: estimate * factor,
    })
}

struct Median {
    value: f64,
    /// The standard error of the value's logarithm.
    log_error: f64,
}

impl Median {
    fn of(samples: &[f64]) -> Option<Self> {
        let is_usable = |sample: &f64| sample.is_finite() && *sample > 0.0;
        if samples.len() < 2 || !samples.iter().all(is_usable) {
            return None;
        }
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let count = sorted.len() as f64;
        // The samples this far from each end lie about `z` standard errors from the median.
        let rank = ((count + 1.0) / 2.0 - count.sqrt()).round().max(1.0);
        let z = (count + 1.0 - 2.0 * rank) / count.sqrt();
        let width = sorted[sorted.len() - rank as usize] / sorted[rank as usize - 1];
        Some(Self {
            value: quantile(&sorted, 0.5),
            log_error: width.ln() / (2.0 * z),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_holds_the_true_ratio_about_19_times_in_20() {
        let mut random = fastrand::Rng::with_seed(3);
        for count in [5, 10, 40] {
            // Timings have a floor and a long tail.
            let mut draw = |scale: f64| -> Vec<f64> {
                (0..count)
                    .map(|_| scale * (1.0 - 0.2 * (1.0 - random.f64()).ln()))
                    .collect()
            };
            let hits = (0..1000)
                .map(|_| ratio(&draw(30.0), &draw(20.0)).unwrap())
                .filter(|ratio| (ratio.low..=ratio.high).contains(&1.5))
                .count();
            assert!((930..=990).contains(&hits), "{hits} with {count} samples");
        }
    }

    #[test]
    fn the_estimate_is_the_ratio_of_medians() {
        let ratio = ratio(&[9.0, 6.0, 5.0], &[2.0, 2.0]).unwrap();
        assert_eq!(ratio.estimate, 3.0);
        assert!(ratio.low < 3.0 && 3.0 < ratio.high);
    }

    #[test]
    fn too_few_or_impossible_samples_give_no_ratio() {
        for bad in [&[][..], &[1.0], &[0.0, 1.0], &[1.0, f64::NAN]] {
            assert_eq!(ratio(bad, &[1.0, 2.0]), None);
            assert_eq!(ratio(&[1.0, 2.0], bad), None);
        }
    }
}

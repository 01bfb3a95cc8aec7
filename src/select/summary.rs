//! Descriptive statistics of a set of timings.

use serde::Serialize;

/// Statistics of some samples, in the samples' unit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The smallest.
    pub min: f64,
    /// The middle one, or the mean of the middle two.
    pub median: f64,
    /// The arithmetic mean.
    pub mean: f64,
    /// The sample standard deviation. One sample has none.
    pub stddev: Option<f64>,
    /// The 95th percentile, interpolated as NumPy does.
    pub p95: f64,
}

impl Summary {
    /// Summarises samples, if there are any.
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut sorted: Vec<f64> = samples.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        let min = *sorted.first()?;
        let count = sorted.len() as f64;
        let mean = sorted.iter().sum::<f64>() / count;
        let squares: f64 = sorted.iter().map(|sample| (sample - mean).powi(2)).sum();
        Some(Self {
            min,
            median: quantile(&sorted, 0.5),
            mean,
            stddev: (sorted.len() > 1).then(|| (squares / (count - 1.0)).sqrt()),
            p95: quantile(&sorted, 0.95),
        })
    }
}

pub(super) fn quantile(sorted: &[f64], fraction: f64) -> f64 {
    let position = fraction * (sorted.len() - 1) as f64;
    let (below, above) = (
        sorted[position.floor() as usize],
        sorted[position.ceil() as usize],
    );
    below + (above - below) * position.fract()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_statistics_are_numpys() {
        let summary = Summary::of([9.0, 2.0, 4.0, 4.0, 5.0, 4.0, 7.0, 5.0]).unwrap();
        assert_eq!((summary.min, summary.median, summary.mean), (2.0, 4.5, 5.0));
        assert!((summary.stddev.unwrap() - 2.138_089_935_299_395).abs() < 1e-12);
        assert!((summary.p95 - 8.3).abs() < 1e-12);
    }

    #[test]
    fn what_cannot_be_known_is_absent_rather_than_zero() {
        assert_eq!(Summary::of([]), None);
        assert_eq!(Summary::of([3.0]).unwrap().stddev, None);
    }
}

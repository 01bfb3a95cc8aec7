//! What a candidate costs, judged from its samples, and how well that is known.

/// Standard errors on each side of a 95% interval.
pub(super) const Z_95: f64 = 1.96;
/// The uncertainty assumed of a lone sample, as a share of it.
const LONE_SAMPLE_NOISE: f64 = 0.1;
/// A smaller share is no difference, however steady the samples: the next run would move it.
const SMALLEST_DIFFERENCE: f64 = 0.01;
/// Samples this many times dearer than a rival's cost have lost, however much they scatter.
pub(super) const LOSING_FACTOR: f64 = 1.5;
/// With this many on each side, equal candidates' samples fall wholly apart once in 35 races.
const SAMPLES_TO_FALL_APART: usize = 4;

/// A cost, with the half-width of its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Estimate {
    pub cost: f64,
    pub noise: f64,
    /// At least three quarters of the samples cost this much.
    lower_quartile: f64,
    /// The cheapest sample and the dearest, if there are enough for that to tell.
    range: Option<[f64; 2]>,
}

impl Estimate {
    /// The mean of the samples without their cheapest quarter and their dearest tenth.
    ///
    /// Of three or four samples this is the median. Of many, it is the median plus a charge for
    /// inconsistency: a rare stall is forgiven, and frequent slow runs are not.
    pub fn of(sorted: &[f64]) -> Option<Self> {
        let count = sorted.len();
        let kept = match count {
            0 => return None,
            1 | 2 => sorted,
            _ => &sorted[(count / 4).max(1)..count - count.div_ceil(10)],
        };
        let cost = mean(kept.iter().copied());
        let noise = match kept {
            [_] if count == 1 => cost * LONE_SAMPLE_NOISE,
            [_] => (sorted[count - 1] - sorted[0]) / 2.0,
            _ => trimmed_noise(sorted, kept),
        };
        Some(Self {
            cost,
            noise,
            lower_quartile: sorted[(count - 1) / 4],
            range: (count >= SAMPLES_TO_FALL_APART).then(|| [sorted[0], sorted[count - 1]]),
        })
    }

    /// Whether this is measurably cheaper.
    ///
    /// Slow runs widen an interval on both sides, although they only ever add to a cost. So the
    /// samples' order counts too, or a loser could buy a tie by being erratic.
    pub fn beats(self, other: Self) -> bool {
        let gap = other.cost - self.cost;
        let are_apart = (self.range.zip(other.range))
            .is_some_and(|([_, dearest], [cheapest, _])| dearest < cheapest);
        gap > self.cost * SMALLEST_DIFFERENCE
            && (gap > self.noise.hypot(other.noise)
                || are_apart
                || other.lower_quartile > self.cost * LOSING_FACTOR)
    }
}

/// Yuen's standard error of a trimmed mean, times Student's t.
fn trimmed_noise(sorted: &[f64], kept: &[f64]) -> f64 {
    let (least, most) = (kept[0], kept[kept.len() - 1]);
    let clamped = sorted.iter().map(|sample| sample.clamp(least, most));
    let centre = mean(clamped.clone());
    let squares: f64 = clamped.map(|sample| (sample - centre).powi(2)).sum();
    let freedom = (kept.len() - 1) as f64;
    // The first terms of the series for t in 1/freedom (Abramowitz and Stegun, 26.7.5).
    let t = Z_95 + 2.37 / freedom + 2.82 / freedom.powi(2);
    t * (squares / (freedom * (freedom + 1.0))).sqrt()
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

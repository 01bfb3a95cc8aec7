//! Scores whose sums leave the range of `f32`, done again on the CPU in `f64`, which holds them all.

use super::Metric;
use super::sums::Vectors;

/// Whether a sum of squares has neither overflowed nor lost terms. The kernels have the same
/// bounds, 2^-90 and 2^120.
#[inline(always)]
pub fn is_safe(squares: f32) -> bool {
    const LEAST: u32 = 37 << 23;
    const MOST: u32 = 247 << 23;
    squares.to_bits().wrapping_sub(LEAST) <= MOST - LEAST
}

/// Replaces each NaN among a query's scores. A quantized corpus comes as its codes and scales too,
/// since their product may be beyond `f32`.
#[cold]
pub fn line(
    metric: Metric,
    query: &[f32],
    rows: Vectors,
    quantized: Option<(&[i8], &[f32])>,
    scores: &mut [f32],
) {
    for (row, score) in scores.iter_mut().enumerate().filter(|it| it.1.is_nan()) {
        *score = match quantized {
            Some((codes, scales)) => {
                let decoded = |&code: &i8| f64::from(code) * f64::from(scales[row]);
                pair(metric, query, codes[row * rows.d..].iter().map(decoded))
            }
            None => pair(metric, query, rows.vector(row).iter().map(|&it| it.into())),
        };
    }
}

fn pair(metric: Metric, query: &[f32], row: impl Iterator<Item = f64>) -> f32 {
    let pairs = query.iter().map(|&it| f64::from(it)).zip(row);
    if metric == Metric::Euclidean {
        return pairs
            .fold(0.0, |sum, (a, b)| sum + (a - b) * (a - b))
            .sqrt() as f32;
    }
    let add = |sums: [f64; 3], (a, b)| [sums[0] + a * b, sums[1] + a * a, sums[2] + b * b];
    let [dot, a, b] = pairs.fold([0.0; 3], add);
    // The product of a zero vector is zero, unless the other is not finite.
    (if a * b == 0.0 {
        dot
    } else {
        dot / (a * b).sqrt()
    }) as f32
}

//! When two answers to a job count as the same.

use serde::{Deserialize, Serialize};

use super::number::Number;
use crate::ops::Array;
use crate::tensor::{DType, Slice};

/// Elements that are looked at to learn an array's scale.
const SCALE_SAMPLE: usize = 4096;

/// `|found - wanted| <= atol + rtol * |wanted|`, as in NumPy. What is not given has a default.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
}

/// The first element that differs.
pub struct Difference {
    /// Such as `y[3] is 1.5`.
    pub found: String,
    pub wanted: Number,
    /// The bound, and how many others differ.
    pub detail: String,
}

impl Tolerance {
    /// Gives the largest absolute difference, if all are allowed.
    pub fn compare(self, array: &Array, found: Slice, wanted: Slice) -> Result<f64, Difference> {
        if found.bytes() == wanted.bytes() {
            return Ok(0.0);
        }
        // A little over half of the type's digits.
        let rtol = self.rtol.unwrap_or(match array.dtype {
            DType::F16 => 1e-2,
            DType::F32 => 1e-4,
            DType::F64 => 1e-9,
            _ => 0.0,
        });
        let atol = self.atol.unwrap_or_else(|| rtol * small_magnitude(wanted));
        let (mut largest, mut first, mut count) = (0f64, None, 0);
        for index in 0..found.len() {
            let pair = [found, wanted].map(|values| Number::of(values, index));
            let [a, b] = pair.map(Number::to_f64);
            let error = match pair {
                [Number::Integer(a), Number::Integer(b)] => (a - b).abs() as f64,
                _ if a == b || (a.is_nan() && b.is_nan()) => continue,
                _ => (a - b).abs(),
            };
            let bound = atol + rtol * b.abs();
            if error.is_finite() && error <= bound {
                largest = largest.max(error);
            } else {
                first.get_or_insert((index, pair, bound));
                count += 1;
            }
        }
        let Some((index, [value, wanted], bound)) = first else {
            return Ok(largest);
        };
        let mut detail = format!("{count} of {} elements differ", found.len());
        if bound > 0.0 && bound.is_finite() {
            detail = format!("{bound:.1e} is allowed; {detail}");
        }
        Err(Difference {
            found: format!("{} is {value}", array.place(index)),
            wanted,
            detail,
        })
    }
}

/// What sums that cancel are measured against: the lowest decile of the distinct magnitudes. A
/// marker such as 1e30 cannot raise it, however many elements hold it.
fn small_magnitude(values: Slice) -> f64 {
    let sample = (0..values.len()).step_by((values.len() / SCALE_SAMPLE) | 1);
    let magnitudes = sample.map(|index| values.get(index).abs());
    let mut magnitudes = Vec::from_iter(magnitudes.filter(|it| it.is_normal()));
    magnitudes.sort_by(f64::total_cmp);
    magnitudes.dedup();
    match magnitudes[..] {
        [] => 0.0,
        // It may be a marker beside zeros.
        [only] => only.min(1.0),
        _ => magnitudes[magnitudes.len() / 10],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::Element;

    fn agree<T: Element>(found: &[T], wanted: &[T], [rtol, atol]: [Option<f64>; 2]) -> bool {
        let array = Array::new("y", T::DTYPE, [found.len()]);
        let verdict = Tolerance { rtol, atol }.compare(&array, found.into(), wanted.into());
        verdict.is_ok()
    }

    #[test]
    fn rounding_passes_and_a_mistake_does_not_hide_behind_large_values() {
        let usual = [None; 2];
        assert!(agree(&[1.00001f32, 1e-7, 2.0], &[1.0, 0.0, 2.0], usual));
        assert!(!agree(&[1.001f32], &[1.0], usual));
        assert!(!agree(&[2e-20f32, 3e-20], &[1e-20, 3e-20], usual));
        for first in [0.0, 3.0] {
            let mut wanted = [1e30f32; 100];
            wanted[0] = first;
            let mut found = wanted;
            found[0] += 1.0;
            assert!(!agree(&found, &wanted, usual));
        }
    }

    #[test]
    fn integers_are_exact_and_nan_and_infinity_match_only_themselves() {
        let loose = [Some(0.5), Some(9.0)];
        assert!(!agree(&[u64::MAX], &[u64::MAX - 1], [None; 2]));
        assert!(agree(&[7u8], &[8], [None, Some(1.0)]));
        assert!(agree(&[f32::NAN, -0.0], &[-f32::NAN, 0.0], loose));
        assert!(!agree(&[f32::NAN], &[0.0], loose));
        assert!(!agree(&[f32::MAX], &[f32::INFINITY], loose));
    }
}

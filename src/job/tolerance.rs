//! When two answers to a job count as the same.

use serde::{Deserialize, Serialize};

use super::number::Number;
use crate::kernel::precision::{Accuracy, Precision, Summation, Width};
use crate::ops::Array;
use crate::tensor::{DType, Slice};

/// Elements that are looked at to learn an array's scale.
const SCALE_SAMPLE: usize = 4096;
/// No absolute allowance in f32 is a larger share of the largest element, so that an answer which
/// is 0.5% off throughout fails there.
const MOST_OF_THE_LARGEST: f64 = 2e-3;

/// What a buffer asks for: `|found - wanted| <= atol + rtol * |wanted|`, as in NumPy. What it does
/// not give follows from the job's [`Arithmetic`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
}

/// What is known of how a job computes its outputs from the inputs at hand.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arithmetic {
    pub precision: Precision,
    /// Whether a kernel is a code object, whose instructions are not read.
    pub is_opaque: bool,
    /// The elements of the longest input.
    pub longest_input: usize,
    /// Whether no input is negative, so that sums of them do not cancel.
    pub has_one_sign: bool,
    /// Whether every input is a whole number.
    pub has_whole_inputs: bool,
}

/// An element may be off by `atol + rtol * |wanted|`, or by `floor` if that is more.
#[derive(Clone, Copy, Default)]
struct Bound {
    rtol: f64,
    atol: f64,
    floor: f64,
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
    pub fn compare(
        self,
        arithmetic: &Arithmetic,
        array: &Array,
        [found, wanted]: [Slice; 2],
    ) -> Result<f64, Difference> {
        if found.bytes() == wanted.bytes() {
            return Ok(0.0);
        }
        let scale = Scale::of(wanted);
        let usual = match self.rtol {
            Some(rtol) => Bound::relative(rtol, &scale),
            None => arithmetic.bound([found, wanted], &scale),
        };
        let Bound { rtol, atol, floor } = self.atol.map_or(usual, |atol| Bound {
            atol,
            floor: 0.0,
            ..usual
        });
        let (mut largest, mut first, mut count) = (0f64, None, 0);
        for index in 0..found.len() {
            let pair = [found, wanted].map(|values| Number::of(values, index));
            let [a, b] = pair.map(Number::to_f64);
            let error = match pair {
                [Number::Integer(a), Number::Integer(b)] => (a - b).abs() as f64,
                _ if a == b || (a.is_nan() && b.is_nan()) => continue,
                _ => (a - b).abs(),
            };
            let bound = floor.max(atol + rtol * b.abs());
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
            found: format!("{} is {value}", array.element_name(index)),
            wanted,
            detail,
        })
    }
}

impl Bound {
    /// Sums that cancel are measured against the array's small elements.
    fn relative(rtol: f64, scale: &Scale) -> Self {
        Self {
            rtol,
            atol: rtol * scale.low,
            floor: 0.0,
        }
    }
}

impl Arithmetic {
    /// `docs/job-files.md` has these rules as a table.
    fn bound(&self, answers: [Slice; 2], scale: &Scale) -> Bound {
        let Precision {
            mut width,
            mut narrows_to_half,
            instruction,
            summation,
        } = self.precision;
        match answers[0].dtype() {
            DType::F16 if self.is_opaque => width = Width::Half,
            DType::F16 => (width, narrows_to_half) = (width.max(Width::Single), true),
            DType::F32 => width = width.max(Width::Single),
            DType::F64 => {}
            _ => return Bound::default(),
        }
        let two = |power| 2f64.powi(power);
        // Half a ULP; and a little over half of the type's digits, for what an error can grow to.
        let (unit, mut rtol) = match width {
            Width::Double => (two(-53), 1e-9),
            Width::Single => (two(-24), 1e-4),
            Width::Half => (two(-11), 1e-2),
        };

        let terms = (self.longest_input / answers[0].len()) as f64;
        if summation != Summation::None && terms > 1.0 {
            let exact_below = if narrows_to_half { two(11) } else { 0.5 / unit };
            let is_exact = self.has_whole_inputs && instruction == Accuracy::Rounded;
            if is_exact && answers.iter().all(|&it| are_whole(it, exact_below)) {
                return Bound::default();
            }
            // One term of a long sum is less than the usual bound, which would hide its loss.
            if self.has_one_sign && (width != Width::Half || instruction <= Accuracy::FewUlp) {
                rtol = f64::min(rtol, 0.25 / terms);
            }
            // Rounding errors add up as a random walk: this is three standard deviations of one sum.
            let walks = if summation == Summation::Unordered {
                2.0
            } else {
                1.0
            };
            rtol = rtol.max(walks * terms.sqrt() * unit);
        }

        // A function's error near zero is absolute, and the code that follows may scale it up.
        let absolute =
            |error: f64, most: f64| (error * scale.high.max(1.0)).min(most * scale.largest);
        let mut floor = match (width, instruction) {
            (Width::Half, Accuracy::Rounded | Accuracy::FewUlp) => 8.0 * unit * scale.high,
            (Width::Half, _) => absolute(two(-7), 0.05),
            (_, Accuracy::Rounded | Accuracy::FewUlp) => 16.0 * unit * scale.median,
            (_, Accuracy::Exponential) => two(-18) * scale.high,
            (_, Accuracy::Logarithmic) => absolute(two(-18), MOST_OF_THE_LARGEST),
            (_, Accuracy::Trigonometric) => {
                rtol = rtol.max(two(-10));
                absolute(two(-10), MOST_OF_THE_LARGEST)
            }
        };
        // A conversion may round either way.
        if narrows_to_half && width != Width::Half {
            rtol += two(-9);
            floor = floor.max(two(-10) * scale.high);
        }
        let underflow = match width {
            _ if narrows_to_half => two(-23),
            Width::Half => two(-23),
            Width::Single => f32::MIN_POSITIVE.into(),
            Width::Double => f64::MIN_POSITIVE,
        };
        Bound {
            floor: floor.max(underflow),
            ..Bound::relative(rtol, scale)
        }
    }
}

/// Whether every element is a whole number of a magnitude under `limit`.
pub fn are_whole(values: Slice, limit: f64) -> bool {
    let is_whole = |value: f64| value.fract() == 0.0 && value.abs() < limit;
    (0..values.len()).all(|index| is_whole(values.get(index)))
}

/// Quantiles of an array's distinct magnitudes. A marker such as 1e30 raises only the largest,
/// however many elements hold it.
struct Scale {
    /// The lowest decile.
    low: f64,
    median: f64,
    /// The highest decile.
    high: f64,
    largest: f64,
}

impl Scale {
    fn of(values: Slice) -> Self {
        let sample = (0..values.len()).step_by((values.len() / SCALE_SAMPLE) | 1);
        let magnitudes = sample.map(|index| values.get(index).abs());
        let mut magnitudes = Vec::from_iter(magnitudes.filter(|it| it.is_normal()));
        magnitudes.sort_by(f64::total_cmp);
        magnitudes.dedup();
        let decile = |tenths: usize| match magnitudes[..] {
            [] => 0.0,
            // It may be a marker beside zeros.
            [only] => only.min(1.0),
            _ => magnitudes[(magnitudes.len() - 1) * tenths / 10],
        };
        Self {
            low: decile(1),
            median: decile(5),
            high: decile(9),
            largest: decile(10),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::Element;

    fn agree<T: Element>(found: &[T], wanted: &[T], [rtol, atol]: [Option<f64>; 2]) -> bool {
        let array = Array::new("y", T::DTYPE, [found.len()]);
        let verdict = Tolerance { rtol, atol }.compare(
            &Arithmetic::default(),
            &array,
            [found.into(), wanted.into()],
        );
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

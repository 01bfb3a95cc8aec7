//! Reference answers in `f64`, each with the error that `f32` arithmetic may honestly make.

use half::f16;

use super::judge::Expectation;
use crate::ops::FloatType;

const UNIT_ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;
/// Roundings that a term may meet besides the additions of the sum: its product, the scale
/// factor, and two addends.
const EXTRA_ROUNDINGS: usize = 4;

/// Vulkan allows a division 2.5 units in the last place, each of up to two roundings.
pub(crate) const DIVISION_ROUNDINGS: usize = 5;
/// It allows an inverse square root two, and a square root those and a division's. One more
/// rounding is for the product that a root goes into.
pub(crate) const ROOT_ROUNDINGS: usize = 4 + DIVISION_ROUNDINGS + 1;

/// One output element as a sum of products.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expected {
    value: f64,
    /// The sum of the terms' magnitudes, which bounds every partial sum in any order.
    magnitude: f64,
    /// Errors besides rounding: above all what may vanish, since GPUs are free to flush subnormal numbers to zero.
    flushable: f64,
    /// The magnitude of the finite terms. An infinity times a subnormal counts as unbounded.
    finite: f64,
    /// The largest that `finite` has been, before or after scaling.
    peak: f64,
    terms: usize,
}

/// The relative error of this many roundings.
pub(crate) fn relative_error(roundings: usize) -> f64 {
    (roundings as f64 * UNIT_ROUNDOFF).exp_m1()
}

/// The roundings that a sum of this many products may meet on matrix cores.
///
/// A Radeon's do not round to nearest. By the rules that AMD inferred from captures, which the
/// simulator follows, a step cuts its `n` products and the sum so far to a unit of at most 2^-24 of the
/// largest, and is off by at most `n + 1` units before it rounds once. GFX11 is worst, with `n` = 2: four
/// roundings for two terms. The zeros that fill a kernel's last 32 terms count too.
pub(crate) fn matrix_roundings(terms: usize) -> usize {
    2 * terms.next_multiple_of(32)
}

/// How much larger than it is matrix cores take a product of two `f16` to be, when they choose their
/// unit: to them a subnormal factor is as large as the least normal one.
pub(crate) fn subnormal_excess(a: f64, b: f64) -> f64 {
    let (least, product) = (f16::MIN_POSITIVE.to_f64_const(), (a * b).abs());
    match product.is_normal() {
        true => a.abs().max(least) * b.abs().max(least) - product,
        false => 0.0,
    }
}

impl Expected {
    /// A sum of products of `f16`, which matrix cores may have computed.
    pub(crate) fn matrix_sum(products: impl IntoIterator<Item = (f32, f32)>) -> Self {
        let mut sum = Self::default();
        for (a, b) in products {
            sum.add_product(a, b);
            sum.magnitude += subnormal_excess(a.into(), b.into());
        }
        sum.terms = matrix_roundings(sum.terms);
        sum
    }

    pub(crate) fn sum(products: impl IntoIterator<Item = (f32, f32)>) -> Self {
        let mut sum = Self::default();
        products
            .into_iter()
            .for_each(|(a, b)| sum.add_product(a, b));
        sum
    }

    /// As [`Expected::sum`] or [`Expected::matrix_sum`], and several times as fast while no factor is
    /// subnormal, infinite or NaN.
    pub(crate) fn dot(a: &[f32], b: &[f32], on_matrix_cores: bool) -> Self {
        const CHAINS: usize = 8;
        let least = if on_matrix_cores {
            f16::MIN_POSITIVE.to_f32_const()
        } else {
            f32::MIN_POSITIVE
        };
        let is_usual = |it: &f32| (*it == 0.0) | (least <= it.abs()) & (it.abs() < f32::INFINITY);
        if !a
            .iter()
            .zip(b)
            .fold(true, |all, (a, b)| all & is_usual(a) & is_usual(b))
        {
            let products = a.iter().copied().zip(b.iter().copied());
            return if on_matrix_cores {
                Self::matrix_sum(products)
            } else {
                Self::sum(products)
            };
        }
        let (mut values, mut magnitudes) = ([0.0; CHAINS], [0.0; CHAINS]);
        let mut add = |a: &[f32], b: &[f32]| {
            for (chain, (&a, &b)) in (0..CHAINS).zip(a.iter().zip(b)) {
                let product = f64::from(a) * f64::from(b);
                values[chain] += product;
                magnitudes[chain] += product.abs();
            }
        };
        let [whole, other] = [a, b].map(|it| it.as_chunks::<CHAINS>());
        (whole.0.iter().zip(other.0)).for_each(|(a, b)| add(a, b));
        add(whole.1, other.1);
        let magnitude = magnitudes.iter().sum();
        Self {
            value: values.iter().sum(),
            magnitude,
            flushable: a.len() as f64 * 2.0 * f64::from(f32::MIN_POSITIVE),
            finite: magnitude,
            peak: 0.0,
            terms: if on_matrix_cores {
                matrix_roundings(a.len())
            } else {
                a.len()
            },
        }
    }

    /// An element that must be copied as it is.
    pub(crate) fn untouched(value: f32) -> Self {
        Self {
            value: value.into(),
            ..Self::default()
        }
    }

    pub(crate) fn add_product(&mut self, a: f32, b: f32) {
        let product = f64::from(a) * f64::from(b);
        self.value += product;
        self.magnitude += product.abs();
        // Once for the product, and once for the partial sum.
        self.flushable += 2.0 * f64::from(f32::MIN_POSITIVE);
        if a.is_subnormal() || b.is_subnormal() {
            self.flushable += product.abs();
        }
        if product.is_finite() || a.is_subnormal() || b.is_subnormal() {
            self.finite += product.abs();
        }
        self.terms += 1;
    }

    /// Allows for a further error in the sum.
    pub(crate) fn allow(&mut self, error: f64) {
        self.flushable += error;
    }

    pub(crate) fn scale(&mut self, factor: f32) {
        self.scale_inexactly(factor.into(), 0, factor.is_subnormal());
    }

    /// By a factor that is worked out with some roundings, and may be flushed to zero.
    pub(crate) fn scale_inexactly(&mut self, factor: f64, roundings: usize, may_vanish: bool) {
        self.peak = self.peak.max(self.finite);
        self.finite *= factor.abs();
        self.value *= factor;
        self.magnitude *= factor.abs();
        self.flushable *= factor.abs().max(1.0);
        self.terms += roundings;
        if may_vanish {
            self.flushable += self.magnitude;
            self.finite = self.magnitude;
        }
    }

    /// With the most that a correct `f32` computation can differ by, in any order of summation
    /// (Higham, Accuracy and Stability of Numerical Algorithms, chapter 3).
    pub(crate) fn bounded(&self) -> Bounded {
        let error = relative_error(self.terms + EXTRA_ROUNDINGS);
        let may_overflow = self.peak.max(self.finite) * (1.0 + error) > f64::from(f32::MAX);
        // Beside an infinite term, others that overflow the other way give only NaN.
        let infinities = if self.value.is_infinite() {
            [self.value as f32; 2]
        } else {
            [f32::INFINITY, f32::NEG_INFINITY]
        };
        Bounded {
            value: self.value,
            tolerance: error * self.magnitude + self.flushable,
            overflows: may_overflow.then_some(infinities),
        }
    }
}

/// A right answer, and how far from it an honest one may be.
#[derive(Clone, Copy, Debug)]
pub struct Bounded {
    pub value: f64,
    pub tolerance: f64,
    /// If a sum on the way may overflow: what the answer then is, unless it is NaN.
    pub overflows: Option<[f32; 2]>,
}

impl Expectation for Bounded {
    fn value(&self) -> f64 {
        self.value
    }

    fn tolerance(&self) -> f64 {
        self.tolerance
    }

    fn admits(&self, answer: f32) -> bool {
        let wide = f64::from(answer);
        if self.value.is_nan() {
            return answer.is_nan();
        }
        wide == self.value
            || (self.value.is_finite()
                && answer.is_finite()
                && (wide - self.value).abs() <= self.tolerance)
            || (self.overflows).is_some_and(|limits| answer.is_nan() || limits.contains(&answer))
    }
}

/// Whether an `f32` that `admits` allows could have been stored as `found`.
pub(crate) fn admits_stored(
    float: FloatType,
    found: f32,
    wanted: f64,
    admits: impl Fn(f32) -> bool,
) -> bool {
    match float {
        FloatType::F32 => admits(found),
        FloatType::F16 => admits(found) || admits(before_narrowing(found, wanted)),
    }
}

/// Of all the `f32` that round to the `f16` that was `found`, the one nearest to what was wanted. An
/// `f16` answer is right if this one is, which allows it one rounding to the nearest and no more.
fn before_narrowing(found: f32, wanted: f64) -> f32 {
    /// Halfway from the largest `f16` to the next power of two.
    const OVERFLOW: f32 = 65_520.0;
    if found.is_nan() || wanted.is_nan() {
        return found;
    }
    let bits = f16::from_f32(found.abs()).to_bits();
    let halfway = |below: u16| {
        let [low, high] = [below, below + 1].map(|bits| f16::from_bits(bits).to_f32());
        low.midpoint(high).min(OVERFLOW)
    };
    let least = bits.checked_sub(1).map_or(-halfway(0), halfway);
    let most = if found.is_finite() {
        halfway(bits)
    } else {
        f32::INFINITY
    };
    let sign = found.signum();
    sign * (sign * wanted as f32).clamp(least, most)
}

/// The sum of values that are all integers.
pub(crate) fn integer_sum(values: impl IntoIterator<Item = f32>) -> i128 {
    values
        .into_iter()
        .map(|value| value as i64)
        .sum::<i64>()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[(f32, f32)]) -> Bounded {
        Expected::sum(terms.iter().copied()).bounded()
    }

    #[test]
    fn rounding_is_admitted_and_a_small_mistake_is_not() {
        let expected = sum(&[(0.1, 3.0), (0.7, 0.3)]);
        assert!(expected.admits(0.1 * 3.0 + 0.7 * 0.3));
        assert!(!expected.admits(0.510_001));
    }

    #[test]
    fn a_dot_product_has_the_bound_of_its_terms_one_by_one() {
        for (odd, on_matrix_cores) in [0.0, 1e-40, 2f32.powi(-20), f32::INFINITY]
            .map(|it| [(it, false), (it, true)])
            .concat()
        {
            let (a, b) = ([[odd].as_slice(), &[-3.0; 10]].concat(), [0.5; 11]);
            let products = a.iter().copied().zip(b);
            let plain = if on_matrix_cores {
                Expected::matrix_sum(products)
            } else {
                Expected::sum(products)
            };
            assert_eq!(
                format!("{:?}", Expected::dot(&a, &b, on_matrix_cores)),
                format!("{plain:?}")
            );
        }
    }

    #[test]
    fn an_f16_answer_may_round_once_to_the_nearest() {
        let cases = [
            (2050.9, 2050.0, 2052.0),
            (-2051.1, -2052.0, -2050.0),
            (65_519.0, 65_504.0, f32::INFINITY),
            (-65_521.0, f32::NEG_INFINITY, -65_504.0),
            (2e-8, 0.0, 2f32.powi(-24)),
            (-4e-8, -(2f32.powi(-24)), 0.0),
        ];
        for (exact, right, wrong) in cases {
            let expected = sum(&[(exact, 1.0)]);
            let admits = |found| expected.admits(before_narrowing(found, expected.value));
            assert!(
                admits(right) && !admits(wrong) && !admits(f32::NAN),
                "{exact}"
            );
        }
    }

    #[test]
    fn nan_and_infinity_are_admitted_only_where_they_can_arise() {
        let (nan, infinity) = (f32::NAN, f32::INFINITY);
        let admitted =
            |terms| [nan, infinity, -infinity, 0.0].map(|answer| sum(terms).admits(answer));
        assert_eq!(admitted(&[(0.0, 1.0)]), [false, false, false, true]);
        assert_eq!(admitted(&[(f32::NAN, 1.0)]), [true, false, false, false]);
        assert_eq!(
            admitted(&[(f32::INFINITY, -1.0)]),
            [false, false, true, false]
        );
        assert_eq!(admitted(&[(1e30, 1e30), (1e30, -1e30)]), [true; 4]);
        let or_nan = [true, false, true, false];
        assert_eq!(
            admitted(&[(3e38, 1.0), (3e38, 1.0), (f32::INFINITY, -1.0)]),
            or_nan
        );
        assert_eq!(admitted(&[(f32::INFINITY, -1e-40)]), or_nan);
    }
}

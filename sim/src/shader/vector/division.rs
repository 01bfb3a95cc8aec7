//! The three helpers of correctly rounded division.
//!
//! `v_div_scale` moves numerator and denominator away from the ends of the exponent range, a Newton
//! iteration refines their quotient, `v_div_fmas` undoes the scaling in its last step, and
//! `v_div_fixup` settles the special cases.
//!
//! The chips decide by exponent fields alone, which AMD's pseudocode does not show. These rules are
//! those that AMD checked on a gfx1100 and a gfx1201 (ROCm/rocm-systems, `emulation/rocjitsu`).

use super::float::{Real, ldexp};
use super::rounding::Format;
use crate::shader::mode::Rounding;

/// The exponents that the helpers work with, at one precision.
struct Limits {
    /// What `v_div_scale` scales by.
    step: i32,
    /// From this difference of exponents on, the quotient is near an end of the range.
    far_apart: i32,
    /// From this field on, the denominator's reciprocal is denormal or nearly so.
    huge_denominator: i32,
    /// Up to this field, the iteration's remainder could be denormal.
    tiny_numerator: i32,
    /// Below this difference of exponents, the quotient rounds to zero.
    underflow: i32,
}

fn limits(is_double: bool) -> Limits {
    if is_double {
        Limits {
            step: 128,
            far_apart: 768,
            huge_denominator: 2045,
            tiny_numerator: 53,
            underflow: -1075,
        }
    } else {
        Limits {
            step: 64,
            far_apart: 96,
            huge_denominator: 253,
            tiny_numerator: 24,
            underflow: -150,
        }
    }
}

/// The exponent as it is stored: biased, and 0 for a zero or a denormal.
fn field<T: Real>(value: T) -> i32 {
    (value.abs().bits() >> if T::WIDE { 52 } else { 23 }) as i32
}

/// Scales `value`, which is the numerator or the denominator, and says whether the quotient changes.
pub(super) fn scale<T: Real>(value: T, denominator: T, numerator: T) -> (T, bool) {
    let Limits {
        step,
        far_apart,
        huge_denominator,
        tiny_numerator,
        ..
    } = limits(T::WIDE);
    let difference = field(numerator) - field(denominator);
    let (is_huge, is_tiny) = (difference >= far_apart, difference <= -far_apart);
    let (of_numerator, of_denominator) = match field(denominator) {
        _ if is_huge => (0, step),
        0 => (step, step),
        high if high >= huge_denominator => (if is_tiny { 0 } else { -step }, -step),
        _ if is_tiny => (step, 0),
        _ if field(numerator) <= tiny_numerator => (step, step),
        _ => (0, 0),
    };
    let scaled = if numerator.is_zero() || denominator.is_zero() {
        -T::nan()
    } else if value.bits() == denominator.bits() {
        ldexp(value, of_denominator)
    } else {
        ldexp(value, of_numerator)
    };
    (scaled, of_numerator != of_denominator)
}

/// The power of two that undoes what `v_div_scale` did to `quotient`.
pub(super) fn undoing_scale(quotient: f64, is_double: bool) -> i32 {
    let step = limits(is_double).step;
    if quotient.abs() >= 2.0 { step } else { -step }
}

/// `a * b + quotient`, scaled back before it is rounded if `v_div_scale` changed the quotient.
pub(super) fn fused_and_scaled<T: Real>(a: T, b: T, quotient: T, scaled: bool) -> T {
    if !scaled {
        return a.mul_add(b, quotient);
    }
    let format = if T::WIDE { Format::F64 } else { Format::F32 };
    let scale = undoing_scale(quotient.into(), T::WIDE);
    T::from_f64(format.round(
        [a.into(), b.into()],
        Some(quotient.into()),
        scale,
        Rounding::Nearest,
    ))
}

pub(super) fn fixup<T: Real>(quotient: T, denominator: T, numerator: T) -> T {
    let is_special = |value: T| value.is_zero() || !value.is_finite();
    if is_special(numerator) || is_special(denominator) {
        return numerator / denominator;
    }
    let magnitude = if field(numerator) - field(denominator) < limits(T::WIDE).underflow {
        T::zero()
    } else if quotient.is_nan() {
        T::infinity()
    } else {
        quotient.abs()
    };
    if numerator.is_sign_negative() == denominator.is_sign_negative() {
        magnitude
    } else {
        -magnitude
    }
}

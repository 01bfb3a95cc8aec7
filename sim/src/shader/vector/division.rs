//! The three helpers of correctly rounded division.
//!
//! `v_div_scale` moves numerator and denominator away from the ends of the exponent range, a Newton
//! iteration refines their quotient, `v_div_fmas` undoes the scaling in its last step, and
//! `v_div_fixup` settles the special cases.

use super::float::{Real, exponent, ldexp};

/// The exponents that the helpers work with, at one precision.
struct Limits {
    /// What `v_div_scale` scales by.
    step: i32,
    /// From this difference of exponents on, the quotient is near overflow.
    huge_quotient: i32,
    /// Up to this exponent, the iteration's remainder could be denormal.
    tiny_numerator: i32,
    /// Below this difference of exponents, the quotient rounds to zero.
    underflow: i32,
}

fn limits<T: Real>() -> Limits {
    if T::WIDE {
        Limits {
            step: 128,
            huge_quotient: 768,
            tiny_numerator: 53 - 1022,
            underflow: -1075,
        }
    } else {
        Limits {
            step: 64,
            huge_quotient: 96,
            tiny_numerator: 23 - 126,
            underflow: -150,
        }
    }
}

/// Scales `value`, which is the numerator or the denominator, and says whether the quotient changes.
pub(super) fn scale<T: Real>(value: T, denominator: T, numerator: T) -> (T, bool) {
    if numerator.is_zero() || denominator.is_zero() {
        return (T::nan(), false);
    }
    let Limits {
        step,
        huge_quotient,
        tiny_numerator,
        ..
    } = limits::<T>();
    let is_tiny = |value: T| value.abs() < T::min_positive_value();
    let only = |which: T, by: i32| {
        (
            if value == which {
                ldexp(value, by)
            } else {
                value
            },
            true,
        )
    };
    let (tiny_reciprocal, tiny_quotient) = (
        is_tiny(denominator.recip()),
        is_tiny(numerator / denominator),
    );
    if exponent(numerator) - exponent(denominator) >= huge_quotient {
        only(denominator, step)
    } else if is_tiny(denominator) {
        (ldexp(value, step), false)
    } else if tiny_reciprocal && tiny_quotient {
        only(denominator, -step)
    } else if tiny_reciprocal {
        (ldexp(value, -step), false)
    } else if tiny_quotient {
        only(numerator, step)
    } else if exponent(numerator) <= tiny_numerator {
        (ldexp(value, step), false)
    } else {
        (value, false)
    }
}

/// `a * b + quotient`, scaled back if `v_div_scale` changed the quotient.
pub(super) fn fused_and_scaled<T: Real>(a: T, b: T, quotient: T, scaled: bool) -> T {
    let (sum, step) = (a.mul_add(b, quotient), limits::<T>().step);
    if !scaled {
        return sum;
    }
    if quotient.abs() >= T::one() {
        return ldexp(sum, step);
    }
    // A denormal result is rounded once: a sum that only its own rounding made a tie is no tie.
    let (result, least) = (ldexp(sum, -step), T::min_positive_value() * T::epsilon());
    let (dropped, error) = (sum - ldexp(result, step), a.mul_add(b, quotient - sum));
    let false_tie = dropped.abs() == ldexp(least, step - 1)
        && !error.is_zero()
        && error.signum() == dropped.signum();
    if false_tie {
        result + least.copysign(dropped)
    } else {
        result
    }
}

pub(super) fn fixup<T: Real>(quotient: T, denominator: T, numerator: T) -> T {
    let is_special = |value: T| value.is_zero() || !value.is_finite();
    if is_special(numerator) || is_special(denominator) {
        return numerator / denominator;
    }
    let magnitude = if exponent(numerator) - exponent(denominator) < limits::<T>().underflow {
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

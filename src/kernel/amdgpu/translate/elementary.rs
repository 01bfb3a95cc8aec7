//! The elementary functions that the hardware lacks, in single precision.
//!
//! Each uses its Taylor series near zero, where the textbook formula would cancel.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, PI, SQRT_2};

use super::llvm::{Float, FloatPredicate};

/// Below this magnitude the series of the hyperbolic functions are exact to single precision.
const NEAR_ZERO: f64 = 0.125;

/// Above this magnitude, one is lost beside the square.
const HUGE: f64 = 65536.0;

/// `x * (c[0] + c[1] * x^2 + c[2] * x^4 + ...)`.
fn odd_series<'b>(x: Float<'b>, coefficients: &[f64]) -> Float<'b> {
    let square = x * x;
    let terms = coefficients
        .iter()
        .rev()
        .map(|&coefficient| x.like(coefficient));
    terms
        .reduce(|sum, coefficient| sum * square + coefficient)
        .map_or(x, |sum| x * sum)
}

/// An odd function, from its series and a formula for positive arguments.
fn odd_function<'b>(
    x: Float<'b>,
    series: &[f64],
    formula: impl Fn(Float<'b>) -> Float<'b>,
) -> Float<'b> {
    formula(x.abs())
        .with_sign_of(x)
        .unless(x.abs().is_below(NEAR_ZERO), odd_series(x, series))
}

/// `e^x / 2`, which is finite for a little longer than `e^x`.
fn half_exp(x: Float<'_>) -> Float<'_> {
    let root = (x * 0.5).apply("exp");
    root * 0.5 * root
}

/// Within the 3 + 2|x| units in the last place that Vulkan allows, in a fifth of the instructions
/// of LLVM's. The hardware would flush a denormal result, so it gives the root.
pub fn exp(x: Float<'_>) -> Float<'_> {
    let root = (x * (0.5 * LOG2_E)).apply("amdgcn.exp2");
    root * root
}

pub fn pow<'b>(x: Float<'b>, y: Float<'b>) -> Float<'b> {
    (y * x.apply("log2"))
        .apply("exp2")
        .unless(y.compare(FloatPredicate::Oeq, 0.0), 1.0)
}

pub fn sinh(x: Float<'_>) -> Float<'_> {
    odd_function(x, &[1.0, 1.0 / 6.0, 1.0 / 120.0], |x| {
        let half = half_exp(x);
        half - 0.25 / half
    })
}

pub fn cosh(x: Float<'_>) -> Float<'_> {
    let half = half_exp(x.abs());
    half + 0.25 / half
}

pub fn tanh(x: Float<'_>) -> Float<'_> {
    odd_function(x, &[1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0], |x| {
        let decay = (x * -2.0).apply("exp");
        (1.0 - decay) / (1.0 + decay)
    })
}

pub fn asinh(x: Float<'_>) -> Float<'_> {
    odd_function(x, &[1.0, -1.0 / 6.0, 3.0 / 40.0, -15.0 / 336.0], |x| {
        log_with_root(x, x * x + 1.0)
    })
}

pub fn acosh(x: Float<'_>) -> Float<'_> {
    log_with_root(x, (x - 1.0) * (x + 1.0))
}

/// `ln(x + sqrt(radicand))`, for a radicand near `x^2` that may have overflowed.
fn log_with_root<'b>(x: Float<'b>, radicand: Float<'b>) -> Float<'b> {
    (x + radicand.sqrt())
        .apply("log")
        .unless(x.is_above(HUGE), x.apply("log") + LN_2)
}

pub fn atanh(x: Float<'_>) -> Float<'_> {
    odd_function(x, &[1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0], |x| {
        ((1.0 + x) / (1.0 - x)).apply("log") * 0.5
    })
}

pub fn atan2<'b>(y: Float<'b>, x: Float<'b>) -> Float<'b> {
    const TAN_EIGHTH_PI: f64 = SQRT_2 - 1.0;
    const SERIES: [f64; 9] = [
        1.0,
        -1.0 / 3.0,
        1.0 / 5.0,
        -1.0 / 7.0,
        1.0 / 9.0,
        -1.0 / 11.0,
        1.0 / 13.0,
        -1.0 / 15.0,
        1.0 / 17.0,
    ];
    // Fold the angle into the first octant, and then to within pi/8 of zero.
    let (rise, run) = (y.abs(), x.abs());
    let is_steep = rise.is_above(run);
    let ratio = rise.unless(is_steep, run) / run.unless(is_steep, rise);
    let ratio = ratio.unless(
        rise.compare(FloatPredicate::Oeq, run),
        x.like(0.0).unless(run.is_above(0.0), 1.0),
    );
    let is_wide = ratio.is_above(TAN_EIGHTH_PI);
    let angle = odd_series(
        ratio.unless(is_wide, (ratio - 1.0) / (ratio + 1.0)),
        &SERIES,
    );
    let angle = angle.unless(is_wide, angle + FRAC_PI_4);
    let angle = angle.unless(is_steep, FRAC_PI_2 - angle);
    angle.unless(x.is_below(0.0), PI - angle).with_sign_of(y)
}

pub fn asin(x: Float<'_>) -> Float<'_> {
    atan2(x, other_leg(x))
}

pub fn acos(x: Float<'_>) -> Float<'_> {
    atan2(other_leg(x), x)
}

/// `sqrt(1 - x^2)`.
fn other_leg(x: Float<'_>) -> Float<'_> {
    ((1.0 - x) * (1.0 + x)).sqrt()
}

//! Floating-point arithmetic on a row.
//!
//! Reciprocals, roots and transcendentals are as exact as the host makes them. Hardware may be off
//! by one unit in the last place, and by more for f64, so its bits can differ.

use std::f64::consts::TAU;

use half::f16;
use num_traits::Float;

use super::lanes::{Lane, Lanes, Operands};
use super::{division, special};
use crate::isa::FloatOp;
use crate::shader::mode::flush_f32;
use crate::shader::simd::accelerated;

/// `f32` or `f64`.
pub(super) trait Real: Float + Lane + Into<f64> {
    fn from_f64(value: f64) -> Self;
}

impl Real for f32 {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }
}

#[inline(never)]
pub(super) fn compute_double(op: FloatOp, lanes: &mut Lanes) {
    compute::<f64>(op, lanes);
}

#[inline(always)]
pub(super) fn compute<T: Real>(op: FloatOp, lanes: &mut Lanes) {
    if !compute_common::<T>(op, lanes) {
        compute_rare::<T>(op, lanes);
    }
}

/// Returns false for an operation that is not common.
#[inline(always)]
pub(super) fn compute_common<T: Real>(op: FloatOp, lanes: &mut impl Operands) -> bool {
    match op {
        FloatOp::Add => lanes.map2(|a: T, b: T| a + b),
        FloatOp::Sub => lanes.map2(|a: T, b: T| a - b),
        FloatOp::SubReversed => lanes.map2(|a: T, b: T| b - a),
        FloatOp::Mul => lanes.map2(|a: T, b: T| a * b),
        FloatOp::Fma => lanes.map3(T::mul_add),
        FloatOp::Mad => lanes.map3(unfused),
        FloatOp::Min => lanes.map2(min::<T>),
        FloatOp::Max => lanes.map2(max::<T>),
        FloatOp::Rcp => lanes.map1(T::recip),
        FloatOp::Compare(predicate) => lanes.test2(move |a: T, b: T| predicate.holds(a, b)),
        _ => return false,
    }
    true
}

#[inline(never)]
fn compute_rare<T: Real>(op: FloatOp, lanes: &mut Lanes) {
    let each: fn(T, T, T) -> T = match op {
        FloatOp::MulZeroWins => |a, b, _| if zero_wins(a, b) { T::zero() } else { a * b },
        FloatOp::FmaZeroWins => |a, b, c| {
            if zero_wins(a, b) {
                T::zero() + c
            } else {
                a.mul_add(b, c)
            }
        },
        FloatOp::MadZeroWins => {
            return lanes.map_slowly(|a: f32, b: f32, c| {
                if zero_wins(a, b) {
                    0.0 + c
                } else {
                    unfused(a, b, c)
                }
            });
        }
        FloatOp::MulLit => special::lit_product,
        FloatOp::CubeFace => |x, y, z| special::cube(x, y, z)[0],
        FloatOp::CubeS => |x, y, z| special::cube(x, y, z)[1],
        FloatOp::CubeT => |x, y, z| special::cube(x, y, z)[2],
        FloatOp::CubeMajor => |x, y, z| special::cube(x, y, z)[3],
        FloatOp::TrigPreop => {
            return lanes.map_slowly(|angle, segment, _| special::two_over_pi(angle, segment));
        }
        FloatOp::Minimum => |a, b, _| minimum(a, b),
        FloatOp::Maximum => |a, b, _| maximum(a, b),
        FloatOp::Minimum3 => |a, b, c| minimum(minimum(a, b), c),
        FloatOp::Maximum3 => |a, b, c| maximum(maximum(a, b), c),
        FloatOp::MinimumMaximum => |a, b, c| maximum(minimum(a, b), c),
        FloatOp::MaximumMinimum => |a, b, c| minimum(maximum(a, b), c),
        FloatOp::Min3 => |a, b, c| min(min(a, b), c),
        FloatOp::Max3 => |a, b, c| max(max(a, b), c),
        FloatOp::Median => |a, b, c| match a.is_nan() || b.is_nan() || c.is_nan() {
            true => min(min(a, b), c),
            false => max(min(a, b), min(max(a, b), c)),
        },
        FloatOp::MinMax => |a, b, c| max(min(a, b), c),
        FloatOp::MaxMin => |a, b, c| min(max(a, b), c),
        FloatOp::Floor => |a, _, _| a.floor(),
        FloatOp::Ceil => |a, _, _| a.ceil(),
        FloatOp::Trunc => |a, _, _| a.trunc(),
        FloatOp::RoundEven => |a, _, _| through_f64(a, f64::round_ties_even),
        FloatOp::Fract => |a, _, _| match a - a.floor() {
            fraction if fraction >= T::one() => T::one() - T::epsilon() / T::from_f64(2.0),
            fraction => fraction,
        },
        FloatOp::Rsq => |a, _, _| through_f64(a, |a| a.sqrt().recip()),
        FloatOp::Sqrt => |a, _, _| a.sqrt(),
        FloatOp::Exp2 => |a, _, _| a.exp2(),
        FloatOp::Log2 => |a, _, _| a.log2(),
        FloatOp::Sin => |a, _, _| through_f64(a, sine_of_turns),
        FloatOp::Cos => |a, _, _| through_f64(a, |turns| sine_of_turns(0.25 - turns.fract().abs())),
        FloatOp::Mantissa => |a, _, _| ldexp(a, -exponent(a)),
        FloatOp::DivFixup => division::fixup,
        FloatOp::Exponent => return lanes.map_slowly(|a: T, _: T, _| exponent(a)),
        FloatOp::Ldexp => return lanes.map_slowly(|a: T, by: i32, _| ldexp(a, by)),
        FloatOp::DivScale => {
            lanes.map_slowly(|a: T, b: T, c| division::scale(a, b, c).0);
            return lanes.test_masked(|a: T, b, c, _| division::scale(a, b, c).1);
        }
        FloatOp::DivFmas => return lanes.map_masked(division::fused_and_scaled::<T>),
        FloatOp::FmaHalf => {
            return accelerated(
                #[inline(always)]
                || lanes.map3(fused_for_half),
            );
        }
        FloatOp::MadHalf => {
            return lanes.map_slowly(|a: f32, b: f32, c| f16::from_f32(a * b).to_f32() + c);
        }
        _ => unreachable!("{op:?} is a common operation"),
    };
    lanes.map_slowly(each);
}

fn through_f64<T: Real>(value: T, f: impl Fn(f64) -> f64) -> T {
    T::from_f64(f(value.into()))
}

/// `a * b + c`, with the product rounded and flushed.
#[inline(always)]
pub(super) fn unfused(a: f32, b: f32, c: f32) -> f32 {
    f32::from_bits(flush_f32((a * b).to_bits())) + c
}

/// The lesser, where a NaN loses and -0 is less than +0.
#[inline(always)]
fn min<T: Real>(a: T, b: T) -> T {
    if (a < b) | b.is_nan() | ((a == b) & a.is_sign_negative()) {
        a
    } else {
        b
    }
}

#[inline(always)]
fn max<T: Real>(a: T, b: T) -> T {
    if (a > b) | b.is_nan() | ((a == b) & b.is_sign_negative()) {
        a
    } else {
        b
    }
}

/// As `min`, where a NaN wins.
fn minimum<T: Real>(a: T, b: T) -> T {
    if a.is_nan() || b.is_nan() {
        a + b
    } else {
        min(a, b)
    }
}

fn maximum<T: Real>(a: T, b: T) -> T {
    if a.is_nan() || b.is_nan() {
        a + b
    } else {
        max(a, b)
    }
}

fn zero_wins<T: Real>(a: T, b: T) -> bool {
    a.is_zero() || b.is_zero()
}

/// Reduces the angle before scaling it, so that whole and half turns give exactly 0.
fn sine_of_turns(turns: f64) -> f64 {
    let turns = turns - turns.round();
    let folded = if turns.abs() > 0.25 {
        0.5_f64.copysign(turns) - turns
    } else {
        turns
    };
    (folded * TAU).sin()
}

/// The `e` for which `value` is `m * 2^e` with `m` in [0.5, 1), or 0 where there is none.
pub(super) fn exponent<T: Real>(value: T) -> i32 {
    if value.is_zero() || !value.is_finite() {
        return 0;
    }
    let (mantissa, exponent, _) = value.integer_decode();
    i32::from(exponent) + mantissa.ilog2().cast_signed() + 1
}

/// `value * 2^by`, rounded once.
pub(super) fn ldexp<T: Real>(value: T, by: i32) -> T {
    const STEP: i32 = 1000;
    let power = |by: i32| f64::from_bits(u64::from((by + 1023).cast_unsigned()) << 52);
    let by = by.clamp(-3 * STEP, 3 * STEP);
    // The small step comes first: if it already rounds, the next one gives zero.
    let whole_steps = (0..(by / STEP).abs()).map(|_| power(STEP * by.signum()));
    T::from_f64(whole_steps.fold(value.into() * power(by % STEP), |value, step| value * step))
}

/// `a * b + c` of widened f16s, rounded to odd so that narrowing it rounds as if only once.
#[inline(always)]
fn fused_for_half(a: f32, b: f32, c: f32) -> f32 {
    // The product is exact, so this is Knuth's exact error of a sum.
    let product = a * b;
    let sum = product + c;
    let share = sum - product;
    let error = (product - (sum - share)) + (c - share);
    let is_beyond = (error.to_bits() ^ sum.to_bits()) >> 31;
    let odd = f32::from_bits(sum.to_bits().wrapping_sub(is_beyond) | 1);
    if error.abs() > 0.0 { odd } else { sum }
}

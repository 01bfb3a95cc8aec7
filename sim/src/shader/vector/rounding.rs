//! Arithmetic that the host cannot round as the chip does: in another direction, to a smaller
//! type, or after scaling. It is done in integers, one lane at a time.

use num_traits::Float;

use super::float::ldexp;
use super::lanes::{Lane, Lanes};
use crate::isa::{Conversion, FloatOp, Op, Operation, Type};
use crate::shader::mode::{FloatMode, Rounding, flush_f32};
use crate::shader::simd::{ROW, has};

/// A type of float.
#[derive(Clone, Copy)]
pub(super) struct Format {
    /// The bits of the significand.
    pub(super) digits: i32,
    /// The exponent of the least normal number.
    pub(super) least_exponent: i32,
    pub(super) largest: f64,
}

impl Format {
    const F16: Self = Self {
        digits: 11,
        least_exponent: -14,
        largest: 65504.0,
    };
    pub(super) const F32: Self = Self {
        digits: 24,
        least_exponent: -126,
        largest: f32::MAX as f64,
    };
    pub(super) const F64: Self = Self {
        digits: 53,
        least_exponent: -1022,
        largest: f64::MAX,
    };
    pub(super) const FP8: Self = Self {
        digits: 4,
        least_exponent: -6,
        largest: 448.0,
    };
    pub(super) const BF8: Self = Self {
        digits: 3,
        least_exponent: -14,
        largest: 57344.0,
    };

    /// `(a * b + c) * 2^scale`, rounded once. A result that overflows to infinity is twice the largest.
    pub(super) fn round(
        self,
        [a, b]: [f64; 2],
        c: Option<f64>,
        scale: i32,
        rounding: Rounding,
    ) -> f64 {
        if !(a.is_finite() && b.is_finite() && c.is_none_or(f64::is_finite)) {
            return a.mul_add(b, c.unwrap_or(0.0));
        }
        let product = Number::product(a, b);
        let sum = c.map_or(product, |c| product.plus(Number::product(c, 1.0), rounding));
        let away = match rounding {
            Rounding::Nearest => None,
            Rounding::Up => Some(!sum.negative),
            Rounding::Down => Some(sum.negative),
            Rounding::TowardZero => Some(false),
        };
        let place = (sum.exponent + scale + Number::TOP).max(self.least_exponent) + 1 - self.digits;
        // Two more bits: the half, and whether anything lies below it.
        let longer = shift_sticky(sum.significand, place - 2 - sum.exponent - scale) as u64;
        let goes_up = away.map_or(longer & 3 == 3 || longer & 7 == 6, |away| {
            away && longer & 3 != 0
        });
        let magnitude = match ldexp((longer / 4 + u64::from(goes_up)) as f64, place) {
            value if value <= self.largest => value,
            _ if away == Some(false) => self.largest,
            _ => 2.0 * self.largest,
        };
        if sum.negative { -magnitude } else { magnitude }
    }
}

/// A significand, which is 0 or has its highest bit at `TOP`, times a power of two.
#[derive(Clone, Copy)]
struct Number {
    negative: bool,
    significand: u128,
    exponent: i32,
}

impl Number {
    /// Leaves room for a carry above a product of 106 bits, and for cancellation below it.
    const TOP: i32 = 126;

    fn new(negative: bool, significand: u128, exponent: i32) -> Self {
        let (significand, exponent) = match significand.leading_zeros() {
            128 => (0, i16::MIN.into()),
            0 => (shift_sticky(significand, 1), exponent + 1),
            zeros => (
                significand << (zeros - 1),
                exponent + 1 - zeros.cast_signed(),
            ),
        };
        Self {
            negative,
            significand,
            exponent,
        }
    }

    fn product(a: f64, b: f64) -> Self {
        let [a, b] = [a, b].map(f64::integer_decode);
        Self::new(
            a.2 != b.2,
            u128::from(a.0) * u128::from(b.0),
            (a.1 + b.1).into(),
        )
    }

    fn plus(self, other: Self, rounding: Rounding) -> Self {
        let size = |number: Self| (number.exponent, number.significand);
        let (large, small) = if size(self) < size(other) {
            (other, self)
        } else {
            (self, other)
        };
        let aligned = shift_sticky(small.significand, large.exponent - small.exponent);
        if large.negative == small.negative {
            return Self::new(large.negative, large.significand + aligned, large.exponent);
        }
        match large.significand - aligned {
            0 => Self::new(rounding == Rounding::Down, 0, 0),
            rest => Self::new(large.negative, rest, large.exponent),
        }
    }
}

/// Shifts right, and sets the lowest bit if any set bit was lost.
fn shift_sticky(bits: u128, by: i32) -> u128 {
    let kept = bits.unbounded_shr(by.cast_unsigned());
    kept | u128::from(kept.unbounded_shl(by.cast_unsigned()) != bits)
}

/// Does `operation` and returns true, if the mode rounds it otherwise than to nearest.
#[cold]
pub(super) fn compute(operation: &Operation, lanes: &mut Lanes, mode: FloatMode) -> bool {
    let ty = operation.result.ty;
    let format = match ty {
        Type::F16 => Format::F16,
        Type::F32 => Format::F32,
        Type::F64 => Format::F64,
        _ => return false,
    };
    let rounding = mode.rounding(ty);
    if rounding == Rounding::Nearest {
        return false;
    }
    let round = |factors, addend| format.round(factors, addend, 0, rounding);
    for lane in 0..ROW {
        let [a, b, c] = std::array::from_fn(|index| {
            let rows = &lanes.sources[index];
            match operation.sources[index].ty {
                Type::F64 => f64::read(rows, lane),
                Type::F16 | Type::F32 => f32::read(rows, lane).into(),
                Type::I16 | Type::I32 => i32::read(rows, lane).into(),
                _ => u32::read(rows, lane).into(),
            }
        });
        let zero_wins = if a == 0.0 || b == 0.0 {
            [0.0; 2]
        } else {
            [a, b]
        };
        let unfused = |factors| {
            let product = f32::from_bits(flush_f32((round(factors, None) as f32).to_bits()));
            round([product.into(), 1.0], Some(c))
        };
        let value = match operation.op {
            Op::Convert(Conversion::Value) => round([a, 1.0], None),
            Op::Float(FloatOp::Add) => round([a, 1.0], Some(b)),
            Op::Float(FloatOp::Sub) => round([a, 1.0], Some(-b)),
            Op::Float(FloatOp::SubReversed) => round([b, 1.0], Some(-a)),
            Op::Float(FloatOp::Mul) => round([a, b], None),
            Op::Float(FloatOp::MulZeroWins) => round(zero_wins, None),
            Op::Float(FloatOp::Fma | FloatOp::FmaHalf) => round([a, b], Some(c)),
            Op::Float(FloatOp::FmaZeroWins) => round(zero_wins, Some(c)),
            Op::Float(FloatOp::Mad | FloatOp::MadHalf) => unfused([a, b]),
            Op::Float(FloatOp::MadZeroWins) => unfused(zero_wins),
            Op::Float(FloatOp::Ldexp) => format.round([a, 1.0], None, (b as i16).into(), rounding),
            Op::Float(FloatOp::DivFmas) if has(lanes.mask_in, lane) => format.round(
                [a, b],
                Some(c),
                super::division::undoing_scale(c, ty == Type::F64),
                rounding,
            ),
            Op::Float(FloatOp::DivFmas) => round([a, b], Some(c)),
            _ => return false,
        };
        let bits = if ty == Type::F64 {
            value.bits()
        } else {
            (value as f32).bits()
        };
        (lanes.result[0][lane], lanes.result[1][lane]) = (bits as u32, (bits >> 32) as u32);
    }
    true
}

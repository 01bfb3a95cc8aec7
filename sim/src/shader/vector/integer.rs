//! Integer arithmetic on a row.

use std::num::FpCategory;

use half::f16;

use super::lanes::{Lanes, Operands};
use super::{dot, sad};
use crate::isa::{IntOp, Operation, Type};
use crate::shader::simd::row_of;

/// The low 24 bits, extended as the type's sign asks.
#[inline(always)]
pub(super) fn low24(bits: u32, signed: bool) -> i32 {
    if signed {
        (bits << 8).cast_signed() >> 8
    } else {
        (bits & 0xff_ffff).cast_signed()
    }
}

#[inline(always)]
fn extend(bits: u32, signed: bool) -> i64 {
    if signed {
        bits.cast_signed().into()
    } else {
        bits.into()
    }
}

#[inline(always)]
fn ones(count: u32) -> u32 {
    !(u32::MAX << (count % 32))
}

/// The type that decides the width and the sign of `operation`.
#[inline(always)]
pub(super) fn type_of(operation: &Operation) -> Type {
    if operation.result.is_present() {
        operation.result.ty
    } else {
        operation.sources[0].ty
    }
}

#[inline(always)]
pub(super) fn compute(op: IntOp, operation: &Operation, lanes: &mut Lanes, half: usize) {
    let ty = type_of(operation);
    if !compute_common(op, ty, lanes) {
        compute_rare(op, operation, ty, lanes, half);
    }
}

/// The operations that address arithmetic, control flow and unpacking are made of. Returns false for any other.
#[inline(always)]
pub(super) fn compute_common(op: IntOp, ty: Type, lanes: &mut impl Operands) -> bool {
    let (signed, wide) = (ty.is_signed(), ty.bits() == 64);
    let shift_mask = ty.bits() - 1;
    // Flipping the sign bit makes an unsigned comparison order signed values.
    let bias = u32::from(signed) << 31;
    match op {
        IntOp::Move => lanes.map1(|a: u32| a),
        IntOp::Select => lanes.map_masked(move |a: u32, b: u32, _: u32, second| {
            a ^ (a ^ b) & u32::from(second).wrapping_neg()
        }),
        IntOp::And => lanes.map2(|a: u32, b: u32| a & b),
        IntOp::Or => lanes.map2(|a: u32, b: u32| a | b),
        IntOp::Xor => lanes.map2(|a: u32, b: u32| a ^ b),
        IntOp::Or3 => lanes.map3(|a: u32, b: u32, c: u32| a | b | c),
        IntOp::AndOr => lanes.map3(|a: u32, b: u32, c: u32| a & b | c),
        IntOp::Add => lanes.map2(u32::wrapping_add),
        IntOp::Sub => lanes.map2(u32::wrapping_sub),
        IntOp::SubReversed => lanes.map2(|a, b: u32| b.wrapping_sub(a)),
        IntOp::AddCarry => {
            lanes.test_masked(|a: u32, b: u32, _: u32, carry| (a > !b) | (carry & (a == !b)));
            lanes.map_masked(move |a: u32, b, _: u32, carry| {
                a.wrapping_add(b).wrapping_add(carry.into())
            });
        }
        IntOp::SubBorrow | IntOp::SubBorrowReversed => {
            let ordered = move |a: u32, b: u32| {
                if op == IntOp::SubBorrow {
                    (a, b)
                } else {
                    (b, a)
                }
            };
            lanes.test_masked(move |a, b, _: u32, borrow| {
                let (a, b) = ordered(a, b);
                (a < b) | (borrow & (a == b))
            });
            lanes.map_masked(move |a, b, _: u32, borrow| {
                let (a, b) = ordered(a, b);
                a.wrapping_sub(b).wrapping_sub(borrow.into())
            });
        }
        IntOp::Add3 => lanes.map3(|a: u32, b, c| a.wrapping_add(b).wrapping_add(c)),
        IntOp::ShiftAdd => lanes.map3(|a: u32, b, c| a.wrapping_shl(b).wrapping_add(c)),
        IntOp::AddShift => lanes.map3(|a: u32, b, c| a.wrapping_add(b).wrapping_shl(c)),
        IntOp::ShiftOr => lanes.map3(|a: u32, b, c: u32| a.wrapping_shl(b) | c),
        IntOp::Mul => lanes.map2(u32::wrapping_mul),
        IntOp::MulHigh => {
            lanes.map2(move |a, b| (extend(a, signed).wrapping_mul(extend(b, signed)) >> 32) as u32)
        }
        IntOp::Mul24 => lanes.map2(move |a, b| low24(a, signed).wrapping_mul(low24(b, signed))),
        IntOp::Mad24 => lanes.map3(move |a, b, c| {
            low24(a, signed)
                .wrapping_mul(low24(b, signed))
                .wrapping_add(c)
        }),
        IntOp::MadWide if !signed => {
            let product = |a: u32, b: u32| u64::from(a).wrapping_mul(b.into());
            lanes.test_masked(move |a, b, c: u64, _| product(a, b) > !c);
            lanes.map3(move |a, b, c| product(a, b).wrapping_add(c));
        }
        IntOp::Min => lanes.map2(move |a: u32, b: u32| (a ^ bias).min(b ^ bias) ^ bias),
        IntOp::Max => lanes.map2(move |a: u32, b: u32| (a ^ bias).max(b ^ bias) ^ bias),
        IntOp::ShiftLeft if wide => lanes.map2(|by, a: u64| a.wrapping_shl(by)),
        IntOp::ShiftLeft => lanes.map2(move |by: u32, a: u32| a.wrapping_shl(by & shift_mask)),
        IntOp::ShiftRight if !wide && signed => {
            lanes.map2(move |by: u32, a: i32| a.wrapping_shr(by & shift_mask))
        }
        IntOp::ShiftRight if !wide => {
            lanes.map2(move |by: u32, a: u32| a.wrapping_shr(by & shift_mask))
        }
        IntOp::FieldExtract if !signed => {
            lanes.map3(|a: u32, from, width| a.wrapping_shr(from) & ones(width))
        }
        IntOp::FieldExtract => lanes.map3(move |a: i32, from, width: u32| {
            let unused = 32 - width % 32;
            a.wrapping_shr(from)
                .unbounded_shl(unused)
                .unbounded_shr(unused)
        }),
        IntOp::FieldInsert => lanes.map3(|mask: u32, a: u32, b: u32| mask & a | !mask & b),
        IntOp::Compare(predicate) if !wide => {
            lanes.test2(move |a: u32, b: u32| predicate.holds(a ^ bias, b ^ bias))
        }
        _ => return false,
    }
    true
}

/// The rest, compiled once and for any host.
#[inline(never)]
fn compute_rare(op: IntOp, operation: &Operation, ty: Type, lanes: &mut Lanes, half: usize) {
    let signed = ty.is_signed();
    let bias = u32::from(signed) << 31;
    let min = |a: u32, b: u32| (a ^ bias).min(b ^ bias) ^ bias;
    let max = |a: u32, b: u32| (a ^ bias).max(b ^ bias) ^ bias;
    let position = |count: u32| if count < 32 { count } else { u32::MAX };
    let joined = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    let each: &dyn Fn(u32, u32, u32) -> u32 = match op {
        IntOp::Not => &|a, _, _| !a,
        IntOp::Xnor => &|a, b, _| !(a ^ b),
        IntOp::Xor3 => &|a, b, c| a ^ b ^ c,
        IntOp::XorAdd => &|a, b, c| (a ^ b).wrapping_add(c),
        IntOp::MulHigh24 => {
            &|a, b, _| ((i64::from(low24(a, signed)) * i64::from(low24(b, signed))) >> 32) as u32
        }
        IntOp::Mad => &|a, b, c| a.wrapping_mul(b).wrapping_add(c),
        IntOp::Dot(element) => return dot::integers(element, operation, lanes),
        IntOp::Sad(_)
        | IntOp::SadHigh
        | IntOp::SadMasked
        | IntOp::QuadSad { .. }
        | IntOp::PairSad(_) => {
            return sad::compute(op, operation.clamp, lanes);
        }
        IntOp::AverageBytes => &|a, b, round| {
            let [a, b, round] = [a, b, round].map(|bits| bits.to_le_bytes().map(u16::from));
            u32::from_le_bytes(std::array::from_fn(|at| {
                ((a[at] + b[at] + round[at] % 2) / 2) as u8
            }))
        },
        IntOp::Min3 => &|a, b, c| min(min(a, b), c),
        IntOp::Max3 => &|a, b, c| max(max(a, b), c),
        IntOp::Median => &|a, b, c| max(min(a, b), min(max(a, b), c)),
        IntOp::MinMax => &|a, b, c| max(min(a, b), c),
        IntOp::MaxMin => &|a, b, c| min(max(a, b), c),
        IntOp::FieldMask => &|width, from, _| ones(width).wrapping_shl(from),
        IntOp::AlignBit => &|high, low, by| (joined(high, low) >> (by % 32)) as u32,
        IntOp::AlignByte => &|high, low, by| (joined(high, low) >> (by % 4 * 8)) as u32,
        IntOp::PermuteBytes => &|high, low, picks| permute_bytes(joined(high, low), picks),
        IntOp::Pack => &|low, high, _| high << 16 | low,
        IntOp::Reverse => &|a, _, _| a.reverse_bits(),
        IntOp::CountAdd => &|a, b, _| a.count_ones().wrapping_add(b),
        IntOp::FindLowest => &|a, _, _| position(a.trailing_zeros()),
        IntOp::FindHighest => &|a, _, _| {
            position(if a & bias == 0 {
                a.leading_zeros()
            } else {
                a.leading_ones()
            })
        },
        IntOp::CountBelowLow | IntOp::CountBelowHigh => {
            let shift = if op == IntOp::CountBelowHigh { 32 } else { 0 };
            let below = |lane: usize| (((1_u64 << (32 * half + lane)) - 1) >> shift) as u32;
            let [[a, _], [b, _], _] = &lanes.sources;
            lanes.result[0] =
                row_of(|lane| (a[lane] & below(lane)).count_ones().wrapping_add(b[lane]));
            return;
        }
        IntOp::MadWide => {
            let sum = |a: i32, b: i32, c: i64| i128::from(a) * i128::from(b) + i128::from(c);
            lanes.map3(move |a, b, c| sum(a, b, c) as i64);
            return lanes.test_masked(move |a, b, c, _| sum(a, b, c) < 0);
        }
        IntOp::ShiftRight if signed => return lanes.map2(|by, a: i64| a.wrapping_shr(by)),
        IntOp::ShiftRight => return lanes.map2(|by, a: u64| a.wrapping_shr(by)),
        IntOp::Compare(predicate) => {
            let bias = u64::from(bias) << 32;
            return lanes.test2(move |a: u64, b: u64| predicate.holds(a ^ bias, b ^ bias));
        }
        IntOp::Class => {
            return lanes.test2(move |bits: u64, classes: u32| classes >> class(bits, ty) & 1 != 0);
        }
        _ => unreachable!("{op:?} is a common operation"),
    };
    lanes.map_borrowing(|a, b, c, _| each(a, b, c));
}

/// Each byte of `picks` chooses a byte of `bytes`, the sign of one of its words, or a constant.
fn permute_bytes(bytes: u64, picks: u32) -> u32 {
    let bytes = bytes.to_le_bytes();
    u32::from_le_bytes(picks.to_le_bytes().map(|pick| match usize::from(pick) {
        byte @ 0..8 => bytes[byte],
        word @ 8..12 => (bytes[2 * (word - 8) + 1].cast_signed() >> 7).cast_unsigned(),
        12 => 0,
        _ => 0xff,
    }))
}

/// A float's class: signalling NaN, quiet NaN, then eight from minus to plus infinity.
fn class(bits: u64, ty: Type) -> u32 {
    let (category, quiet_bit) = match ty {
        Type::RawF16 => (f16::from_bits(bits as u16).classify(), 9),
        Type::B32 => (f32::from_bits(bits as u32).classify(), 22),
        _ => (f64::from_bits(bits).classify(), 51),
    };
    let magnitude = match category {
        FpCategory::Nan => return (bits >> quiet_bit & 1) as u32,
        FpCategory::Zero => 0,
        FpCategory::Subnormal => 1,
        FpCategory::Normal => 2,
        FpCategory::Infinite => 3,
    };
    if bits >> (ty.bits() - 1) & 1 != 0 {
        5 - magnitude
    } else {
        6 + magnitude
    }
}

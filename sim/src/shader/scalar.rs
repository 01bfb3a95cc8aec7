//! The scalar integer ALU.

use super::control::register_index;
use super::error::Result;
use super::launch::Launch;
use super::wave::{Value, Wave};
use crate::isa::{Logic, Operand, Operation, ScalarOp, Type, register};

#[inline(always)]
pub(super) fn execute(
    op: ScalarOp,
    operation: &Operation,
    wave: &mut Wave,
    launch: &Launch,
) -> Result<()> {
    let Operation {
        result,
        sources: [first, second, _],
        ..
    } = operation;
    let (a, b) = (wave.scalar(first), wave.scalar(second));
    let value = match op {
        ScalarOp::Move => a,
        ScalarOp::MoveFromIndexed => wave.scalar(&launch.displaced(first, register_index(wave)?)?),
        ScalarOp::MoveToIndexed => {
            return wave.set_scalar(&launch.displaced(result, register_index(wave)?)?, a);
        }
        ScalarOp::Select => match wave.scc() {
            Value { known: 0, .. } => Value::defined_if(0, false),
            Value { bits: 0, .. } => b,
            _ => a,
        },
        ScalarOp::Pack(high_a, high_b) => {
            let half = |bits: u64, high: bool| bits >> if high { 16 } else { 0 } & 0xffff;
            let pack = |a, b| half(a, high_a) | half(b, high_b) << 16;
            Value {
                bits: pack(a.bits, b.bits),
                known: pack(a.known, b.known),
            }
        }
        ScalarOp::Not => test_for_ones(Value { bits: !a.bits, ..a }, result, wave),
        ScalarOp::Logic(logic) => test_for_ones(combine(logic, a, b), result, wave),
        ScalarOp::SaveExec(logic) | ScalarOp::WriteExec(logic) => {
            let exec = wave.mask_register(register::EXEC);
            let old = wave.scalar(&exec);
            let new = test_for_ones(combine(logic, a, old), result, wave);
            wave.set_scalar(&exec, new)?;
            if matches!(op, ScalarOp::SaveExec(_)) {
                old
            } else {
                new
            }
        }
        _ => {
            let uses_scc = matches!(op, ScalarOp::AddCarry | ScalarOp::SubBorrow);
            let carry = if uses_scc {
                wave.scc()
            } else {
                Value::defined(0)
            };
            let (bits, scc) = arithmetic(op, operation, [a.bits, b.bits, carry.bits]);
            let known = a.known & b.known & carry.known;
            if let Some(scc) = scc {
                wave.set_scc(scc, known == !0);
            }
            // Compilers leave the high half of a source undefined when they need only the low one.
            let low_known = result.dwords == 2 && known as u32 == !0;
            Value {
                bits,
                known: if known == !0 {
                    !0
                } else if low_known {
                    0xffff_ffff
                } else {
                    0
                },
            }
        }
    };
    wave.set_scalar(result, value)
}

/// Exchanges the sources of an exclusive or, and leaves SCC as the last of three would.
pub(super) fn exchange(operation: &Operation, wave: &mut Wave) -> Result<()> {
    let [first, second, _] = &operation.sources;
    let (a, b) = (wave.scalar(first), wave.scalar(second));
    test_for_ones(b, first, wave);
    wave.set_scalar(first, b)?;
    wave.set_scalar(second, a)
}

/// Sets SCC to whether `value`, at the width of `result`, has any bit set.
#[inline(always)]
fn test_for_ones(value: Value, result: &Operand, wave: &mut Wave) -> Value {
    let width = ones(result.ty.bits());
    let any = value.bits & value.known & width != 0;
    wave.set_scc(any, any || value.known & width == width);
    value
}

/// A bit of the result is defined if no choice of the undefined bits changes it.
fn combine(logic: Logic, a: Value, b: Value) -> Value {
    let apply = |a: u64, b: u64| match logic {
        Logic::And => a & b,
        Logic::Or => a | b,
        Logic::Xor => a ^ b,
        Logic::Nand => !(a & b),
        Logic::Nor => !(a | b),
        Logic::Xnor => !(a ^ b),
        Logic::AndNot0 => !a & b,
        Logic::AndNot1 => a & !b,
        Logic::OrNot0 => !a | b,
        Logic::OrNot1 => a | !b,
    };
    let bits = apply(a.bits, b.bits);
    if a.is_defined() && b.is_defined() {
        return Value::defined(bits);
    }
    let (other_a, other_b) = (a.bits ^ !a.known, b.bits ^ !b.known);
    let others = [
        apply(other_a, b.bits),
        apply(a.bits, other_b),
        apply(other_a, other_b),
    ];
    Value {
        bits,
        known: others
            .iter()
            .fold(!0, |known, other| known & !(other ^ bits)),
    }
}

fn ones(count: u32) -> u64 {
    u64::MAX.unbounded_shr(64 - count.min(64))
}

/// The groups of four bits in which any is set.
fn quads(bits: u64) -> impl Iterator<Item = u32> {
    (0..16).filter(move |quad| bits >> (4 * quad) & 0xf != 0)
}

/// The number that `bits` stand for.
#[inline(always)]
fn number(bits: u64, ty: Type) -> i128 {
    match ty {
        Type::I32 => (bits as i32).into(),
        Type::I64 => bits.cast_signed().into(),
        _ => (bits & ones(ty.bits())).into(),
    }
}

/// The result's bits, and the new SCC if the operation sets it.
#[inline(always)]
fn arithmetic(op: ScalarOp, operation: &Operation, [a, b, carry]: [u64; 3]) -> (u64, Option<bool>) {
    let (ty, result_ty) = (operation.sources[0].ty, operation.result.ty);
    let width = ty.bits();
    let (x, y) = (number(a, ty), number(b, operation.sources[1].ty));
    let shift = b as u32 % width;
    let plain = |value: i128| (value as u64, None);
    let nonzero = |value: i128| {
        (
            value as u64,
            Some(value as u64 & ones(result_ty.bits()) != 0),
        )
    };
    // The 64-bit sums leave SCC alone.
    let overflow = |value: i128| {
        (
            value as u64,
            (width == 32).then(|| number(value as u64, ty) != value),
        )
    };
    let position = |count: u32| plain(if count < width { count.into() } else { -1 });
    match op {
        ScalarOp::Add | ScalarOp::AddCarry => overflow(x + y + i128::from(carry)),
        ScalarOp::Sub | ScalarOp::SubBorrow => overflow(x - y - i128::from(carry)),
        ScalarOp::ShiftAdd(by) => overflow((x << by) + y),
        ScalarOp::Mul => (a.wrapping_mul(b), None),
        ScalarOp::MulHigh => plain((x * y) >> 32),
        ScalarOp::Min => (x.min(y) as u64, Some(x < y)),
        ScalarOp::Max => (x.max(y) as u64, Some(x >= y)),
        ScalarOp::Abs => nonzero(x.abs()),
        ScalarOp::AbsDiff => nonzero(number((x - y) as u64, ty).abs()),
        ScalarOp::ShiftLeft => nonzero(x << shift),
        ScalarOp::ShiftRight => nonzero(x >> shift),
        ScalarOp::FieldMask => {
            let width = result_ty.bits();
            (ones(a as u32 % width) << (b as u32 % width), None)
        }
        ScalarOp::FieldExtract => {
            let unused = 128 - (b >> 16 & 0x7f) as u32;
            let at_top = (x >> shift).unbounded_shl(unused);
            nonzero(match ty.is_signed() {
                true => at_top.unbounded_shr(unused),
                false => at_top.cast_unsigned().unbounded_shr(unused).cast_signed(),
            })
        }
        ScalarOp::SignExtend(bits) => plain(x << (128 - bits) >> (128 - bits)),
        ScalarOp::Reverse => (a.reverse_bits() >> (64 - width), None),
        ScalarOp::DoubleBits => (
            (0..32).map(|bit| ((a >> bit & 1) * 3) << (2 * bit)).sum(),
            None,
        ),
        ScalarOp::WholeQuads => nonzero(quads(a).map(|quad| 0xf << (4 * quad)).sum()),
        ScalarOp::QuadMask => nonzero(quads(a).map(|quad| 1 << quad).sum()),
        ScalarOp::Count(set) => nonzero(
            (if set {
                a.count_ones()
            } else {
                width - a.count_ones()
            })
            .into(),
        ),
        ScalarOp::FindLowest(set) => position(if set {
            a.trailing_zeros()
        } else {
            a.trailing_ones()
        }),
        ScalarOp::FindHighest => {
            position((if x < 0 { !x } else { x }).leading_zeros() - (128 - width))
        }
        ScalarOp::SetBit(set) => {
            let bit = 1 << (a as u32 % result_ty.bits());
            (if set { b | bit } else { b & !bit }, None)
        }
        ScalarOp::TestBit(set) => (0, Some((a >> shift & 1 != 0) == set)),
        ScalarOp::Compare(predicate) => (0, Some(predicate.holds(x, y))),
        ScalarOp::Move
        | ScalarOp::MoveFromIndexed
        | ScalarOp::MoveToIndexed
        | ScalarOp::Select
        | ScalarOp::Pack(..)
        | ScalarOp::Not
        | ScalarOp::Logic(_)
        | ScalarOp::SaveExec(_)
        | ScalarOp::WriteExec(_) => unreachable!("{op:?} tracks single bits"),
    }
}

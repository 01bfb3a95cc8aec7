//! The clamp on integer arithmetic, which stops a result at the ends of its type's range.

use super::integer::low24;
use super::lanes::{Lane, Lanes, Operands};
use crate::isa::{IntOp, Operation, Type};
use crate::shader::simd::{ROW, has, row_of};

/// Mends the wrapped result in `lanes`. Dot products and sums of differences saturate by themselves.
#[inline(never)]
pub(super) fn apply(op: IntOp, operation: &Operation, lanes: &mut Lanes) {
    let ty = operation.result.ty;
    let on_carry = |limit: u32| {
        row_of(|lane| {
            if has(lanes.mask_out, lane) {
                limit
            } else {
                lanes.result[0][lane]
            }
        })
    };
    match (op, ty) {
        (IntOp::AddCarry, _) => lanes.result[0] = on_carry(u32::MAX),
        (IntOp::SubBorrow | IntOp::SubBorrowReversed, _) => lanes.result[0] = on_carry(0),
        (IntOp::Add, Type::U32) => lanes.map2(u32::saturating_add),
        (IntOp::Add, Type::I32) => lanes.map2(i32::saturating_add),
        (IntOp::Sub, Type::U32) => lanes.map2(u32::saturating_sub),
        (IntOp::Sub, Type::I32) => lanes.map2(i32::saturating_sub),
        (IntOp::SubReversed, Type::U32) => lanes.map2(|a, b: u32| b.saturating_sub(a)),
        (IntOp::Mul24 | IntOp::Mad24 | IntOp::Mad | IntOp::MadWide, _) => product(op, ty, lanes),
        // A 16-bit sum saturates when it is narrowed.
        _ => {}
    }
}

fn product(op: IntOp, ty: Type, lanes: &mut Lanes) {
    let signed = ty.is_signed();
    let least = if signed { -1 << (ty.bits() - 1) } else { 0 };
    for lane in 0..ROW {
        let [a, b, c] = &lanes.sources;
        let extend = |bits: u32| {
            if signed {
                i128::from(bits.cast_signed())
            } else {
                bits.into()
            }
        };
        let factor = |bits: u32| match op {
            IntOp::Mul24 | IntOp::Mad24 => low24(bits, signed).into(),
            _ => extend(bits),
        };
        let addend = match ty {
            _ if op == IntOp::Mul24 => 0,
            Type::I64 => i64::read(c, lane).into(),
            Type::U64 => u64::read(c, lane).into(),
            _ => extend(c[0][lane]),
        };
        let sum = factor(a[0][lane]) * factor(b[0][lane]) + addend;
        let sum = sum.clamp(least, least + (1 << ty.bits()) - 1);
        (lanes.result[0][lane], lanes.result[1][lane]) = (sum as u32, (sum >> 32) as u32);
    }
}

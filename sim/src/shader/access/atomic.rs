//! What atomics do to a value, wherever it lives.

use super::data;
use crate::isa::{AtomicOp, Operation, Type};
use crate::shader::error::Result;
use crate::shader::simd::{ROW, lanes_of};
use crate::shader::wave::Wave;

/// Given a row, a lane and the change to make, makes it and returns the old value.
pub(super) type Exchange<'a> = dyn FnMut(usize, usize, &dyn Fn(u64) -> u64) -> Result<u64> + 'a;

/// Runs `exchange` for each active lane, and returns the old values if the instruction asks for them.
pub(super) fn for_each_lane(
    op: AtomicOp,
    operation: &Operation,
    wave: &mut Wave,
    exchange: &mut Exchange,
) -> Result<()> {
    let [_, first, second] = &operation.sources;
    for half in 0..wave.banks.len() {
        let active = wave.exec(half);
        let sources = [first, second].map(|source| data::read_stored(source, wave, half));
        if sources
            .iter()
            .flat_map(|(_, known)| known)
            .any(|known| active & !known != 0)
        {
            return wave.undefined("the atomic's value");
        }
        let mut olds = [[0; ROW]; 2];
        for lane in lanes_of(active) {
            let [a, b] = sources
                .each_ref()
                .map(|(rows, _)| u64::from(rows[1][lane]) << 32 | u64::from(rows[0][lane]));
            let old = exchange(half, lane, &|old| apply(op, first.ty, old, a, b))?;
            (olds[0][lane], olds[1][lane]) = (old as u32, (old >> 32) as u32);
        }
        if let Some(first) = operation.result.vector() {
            for dword in 0..operation.result.dwords {
                wave.set_vector(half, first + dword, &olds[usize::from(dword)], !0, active);
            }
        }
    }
    Ok(())
}

pub(super) fn apply(op: AtomicOp, ty: Type, old: u64, a: u64, b: u64) -> u64 {
    let float = |f: fn(f32, f32) -> f32| {
        f(f32::from_bits(old as u32), f32::from_bits(a as u32))
            .to_bits()
            .into()
    };
    let double = |f: fn(f64, f64) -> f64| f(f64::from_bits(old), f64::from_bits(a)).to_bits();
    // Flipping the sign bit makes an unsigned comparison order signed values.
    let bias = u64::from(ty.is_signed()) << (ty.bits() - 1);
    match op {
        AtomicOp::Swap => a,
        AtomicOp::CompareSwap if old == b => a,
        AtomicOp::CompareStore if old == a => b,
        AtomicOp::CompareSwap | AtomicOp::CompareStore => old,
        AtomicOp::Min if ty == Type::F64 => double(f64::min),
        AtomicOp::Max if ty == Type::F64 => double(f64::max),
        AtomicOp::Add if ty.is_float() => float(|old, a| old + a),
        AtomicOp::Min if ty.is_float() => float(f32::min),
        AtomicOp::Max if ty.is_float() => float(f32::max),
        AtomicOp::Add | AtomicOp::Append => old.wrapping_add(a),
        AtomicOp::Sub | AtomicOp::Consume => old.wrapping_sub(a),
        AtomicOp::Min => (old ^ bias).min(a ^ bias) ^ bias,
        AtomicOp::Max => (old ^ bias).max(a ^ bias) ^ bias,
        AtomicOp::And => old & a,
        AtomicOp::Or => old | a,
        AtomicOp::Xor => old ^ a,
        AtomicOp::Increment if old >= a => 0,
        AtomicOp::Increment => old + 1,
        AtomicOp::Decrement if old == 0 || old > a => a,
        AtomicOp::Decrement => old - 1,
    }
}

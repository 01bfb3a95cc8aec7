//! What atomics do to a value, wherever it lives.

use half::{bf16, f16};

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
    let ty = operation.sources[1].ty;
    for half in 0..wave.banks.len() {
        let active = wave.exec(half);
        let [a, b] = values(operation, wave, half)?;
        let mut olds = [[0; ROW]; 2];
        for lane in lanes_of(active) {
            let old = exchange(half, lane, &|old| apply(op, ty, old, a[lane], b[lane]))?;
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

/// The two data operands of each lane of one row.
pub(super) fn values(operation: &Operation, wave: &Wave, half: usize) -> Result<[[u64; ROW]; 2]> {
    let [_, first, second] = &operation.sources;
    let sources = [first, second].map(|source| data::read_stored(source, wave, half));
    let mut known = sources.iter().flat_map(|(_, known)| known);
    if known.any(|known| wave.exec(half) & !known != 0) {
        return wave.undefined("the atomic's value");
    }
    Ok(sources.map(|(rows, _)| {
        std::array::from_fn(|lane| u64::from(rows[1][lane]) << 32 | u64::from(rows[0][lane]))
    }))
}

pub(super) fn apply(op: AtomicOp, ty: Type, old: u64, a: u64, b: u64) -> u64 {
    let float = |f: fn(f32, f32) -> f32| {
        f(f32::from_bits(old as u32), f32::from_bits(a as u32))
            .to_bits()
            .into()
    };
    let double = |f: fn(f64, f64) -> f64| f(f64::from_bits(old), f64::from_bits(a)).to_bits();
    let halves = |add: fn(u16, u16) -> u16| {
        let sum = |shift: u32| u64::from(add((old >> shift) as u16, (a >> shift) as u16)) << shift;
        sum(0) | sum(16)
    };
    // Flipping the sign bit makes an unsigned comparison order signed values.
    let bias = u64::from(ty.is_signed()) << (ty.bits() - 1);
    match op {
        AtomicOp::Swap => a,
        AtomicOp::CompareSwap if old == b => a,
        AtomicOp::CompareStore if old == a => b,
        AtomicOp::CompareSwap | AtomicOp::CompareStore => old,
        AtomicOp::Min if ty == Type::F64 => double(f64::min),
        AtomicOp::Max if ty == Type::F64 => double(f64::max),
        AtomicOp::Add if ty == Type::PairF16 => {
            halves(|old, a| (f16::from_bits(old) + f16::from_bits(a)).to_bits())
        }
        AtomicOp::Add if ty == Type::PairBf16 => {
            halves(|old, a| (bf16::from_bits(old) + bf16::from_bits(a)).to_bits())
        }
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
        AtomicOp::SubSaturated => old.saturating_sub(a),
        AtomicOp::SubIfEnough => old.checked_sub(a).unwrap_or(old),
    }
}

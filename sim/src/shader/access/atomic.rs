//! What atomics do to a value, wherever it lives.

use half::{bf16, f16};

use super::data;
use crate::isa::{AtomicOp, Operation, Type};
use crate::shader::hazard::Kind;
use crate::shader::simd::{self, ROW};
use crate::shader::wave::Wave;

/// The atomics of one row of lanes.
pub(super) struct Row<'a> {
    op: AtomicOp,
    operation: &'a Operation,
    /// The two data operands of each lane, and the lanes in which both are defined.
    pub(super) values: [[u64; ROW]; 2],
    pub(super) known: u32,
    olds: [simd::Row; 2],
    has_changed: bool,
}

impl<'a> Row<'a> {
    pub(super) fn read(op: AtomicOp, operation: &'a Operation, wave: &Wave, half: usize) -> Self {
        let [_, first, second] = &operation.sources;
        let sources = [first, second].map(|source| data::read_stored(source, wave, half));
        let known = sources.iter().flat_map(|(_, known)| known);
        Self {
            op,
            operation,
            known: known.fold(!0, |all, known| all & known),
            values: sources.map(|(rows, _)| {
                std::array::from_fn(|lane| {
                    u64::from(rows[1][lane]) << 32 | u64::from(rows[0][lane])
                })
            }),
            olds: [[0; ROW]; 2],
            has_changed: false,
        }
    }

    /// What `lane` makes of `old`.
    pub(super) fn apply(&mut self, lane: usize, old: u64) -> u64 {
        let (ty, [a, b]) = (self.operation.sources[1].ty, &self.values);
        let new = apply(self.op, ty, old, a[lane], b[lane]) & u64::MAX >> (64 - ty.bits());
        (self.olds[0][lane], self.olds[1][lane]) = (old as u32, (old >> 32) as u32);
        self.has_changed |= new != old;
        new
    }

    /// An atomic that only returns a value is an atomic load.
    pub(super) fn kind(&self) -> Kind {
        match self.has_changed || !self.operation.result.is_present() {
            true => Kind::Atomic,
            false => Kind::Read,
        }
    }

    /// Returns the old values, which are defined in the lanes `known`, if the instruction asks for them.
    pub(super) fn write_back(&self, known: u32, wave: &mut Wave, half: usize) {
        let result = &self.operation.result;
        if let Some(first) = result.vector() {
            for (dword, row) in (0..result.dwords).zip(&self.olds) {
                wave.set_vector(half, first + dword, row, known, wave.exec(half));
            }
        }
    }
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

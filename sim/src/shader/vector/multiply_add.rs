//! A shortcut for the runs of plain f32 multiply-adds that make up most of a dense kernel.

use super::float::unfused;
use crate::isa::{FloatOp, Op, Operand, Operation, Type};
use crate::shader::mode::flush_f32;
use crate::shader::simd::row_of;
use crate::shader::wave::Wave;

/// The result, then the three sources.
type Registers = [u8; 4];

/// Multiply-adds on whole vector registers, in the order in which they take effect.
#[derive(Default)]
pub(in crate::shader) struct MultiplyAdds {
    list: Vec<Registers>,
    fused: bool,
}

impl MultiplyAdds {
    /// Appends the operations of one instruction, unless they need the general path.
    pub(in crate::shader) fn push(&mut self, operations: &[Operation]) -> bool {
        let Some(new) = operations.iter().map(registers).collect::<Option<Vec<_>>>() else {
            return false;
        };
        let fused = operations[0].op == Op::Float(FloatOp::Fma);
        // The halves of a dual issue are run in turn, so the second must not see the first's result.
        let overlaps = new[1..].iter().any(|second| second.contains(&new[0][0]));
        if overlaps || !self.list.is_empty() && fused != self.fused {
            return false;
        }
        self.fused = fused;
        self.list.extend(new);
        true
    }

    pub(in crate::shader) fn len(&self) -> usize {
        self.list.len()
    }

    /// Does nothing and returns false if the wave's state calls for the general path.
    #[inline(always)]
    pub(in crate::shader) fn run(&self, wave: &mut Wave) -> bool {
        let flushes = wave.mode.flushes_sources(Type::F32);
        if wave.indexed != 0
            || wave.first_shared.is_some()
            || !wave.mode.is_all_nearest()
            || flushes != wave.mode.flushes_results(Type::F32)
        {
            return false;
        }
        for (half, bank) in wave.banks.iter().enumerate() {
            let known = |index: u8| bank.known[usize::from(index)];
            let known = self.list.iter().fold(!0, |all, &[_, a, b, c]| {
                all & known(a) & known(b) & known(c)
            });
            if wave.exec(half) & !known != 0 {
                return false;
            }
        }
        match (self.fused, flushes) {
            (true, false) => self.apply(wave, |sources| on_floats(sources, f32::mul_add)),
            (true, true) => self.apply(wave, |sources| flushed(sources, f32::mul_add)),
            (false, _) => self.apply(wave, |sources| flushed(sources, unfused)),
        }
        true
    }

    #[inline(always)]
    fn apply(&self, wave: &mut Wave, f: impl Fn([u32; 3]) -> u32) {
        for half in 0..wave.banks.len() {
            let active = wave.exec(half);
            let bank = &mut wave.banks[half];
            for &[result, a, b, c] in &self.list {
                let row = |index: u8| &bank.rows[usize::from(index)];
                let (a, b, c) = (row(a), row(b), row(c));
                let row = row_of(|lane| f([a[lane], b[lane], c[lane]]));
                bank.write(result, &row, !0, active);
            }
        }
    }
}

fn registers(operation: &Operation) -> Option<Registers> {
    let is_plain = matches!(operation.op, Op::Float(FloatOp::Fma | FloatOp::Mad))
        && !operation.clamp
        && operation.scale == 0
        && operation.shuffle.is_none();
    let plain = |operand: &Operand| {
        operand
            .vector()
            .filter(|_| is_plain && operand.ty == Type::F32 && operand.is_whole())
    };
    let [a, b, c] = &operation.sources;
    Some([plain(&operation.result)?, plain(a)?, plain(b)?, plain(c)?])
}

#[inline(always)]
fn on_floats([a, b, c]: [u32; 3], f: impl Fn(f32, f32, f32) -> f32) -> u32 {
    f(f32::from_bits(a), f32::from_bits(b), f32::from_bits(c)).to_bits()
}

#[inline(always)]
fn flushed([a, b, c]: [u32; 3], f: impl Fn(f32, f32, f32) -> f32) -> u32 {
    flush_f32(on_floats([flush_f32(a), flush_f32(b), flush_f32(c)], f))
}

//! A shortcut for the plain f32 multiply-adds that make up most of a dense kernel.

use super::float::unfused;
use crate::isa::{FloatOp, Op, Operand, Operation, Type};
use crate::shader::Counters;
use crate::shader::mode::flush_f32;
use crate::shader::simd::{Row, row_of};
use crate::shader::wave::{Bank, Wave};

/// One multiply-add on vector registers alone, or a dual-issue pair of them.
#[derive(Clone, Copy)]
pub(in crate::shader) struct MultiplyAdds {
    first: Registers,
    second: Option<Registers>,
    fused: bool,
}

/// The result, then the three sources.
type Registers = [u8; 4];

impl MultiplyAdds {
    pub(in crate::shader) fn recognize(operations: &[Operation]) -> Option<Self> {
        let second = match operations.get(1) {
            Some(second) => Some(registers(second)?),
            None => None,
        };
        let fused = operations[0].op == Op::Float(FloatOp::Fma);
        Some(Self {
            first: registers(&operations[0])?,
            second,
            fused,
        })
    }

    /// Does nothing and returns false if the wave's state calls for the general path.
    #[inline(always)]
    pub(in crate::shader) fn run(&self, wave: &mut Wave, counters: &mut Counters) -> bool {
        let flushes = wave.mode.flushes_sources(Type::F32);
        if wave.indexed != 0 || flushes != wave.mode.flushes_results(Type::F32) {
            return false;
        }
        match (self.fused, flushes) {
            (true, false) => {
                self.run_with(wave, counters, |a, b, c| on_floats([a, b, c], f32::mul_add))
            }
            (true, true) => {
                self.run_with(wave, counters, |a, b, c| flushed([a, b, c], f32::mul_add))
            }
            (false, _) => self.run_with(wave, counters, |a, b, c| flushed([a, b, c], unfused)),
        }
    }

    #[inline(always)]
    fn run_with(
        &self,
        wave: &mut Wave,
        counters: &mut Counters,
        f: impl Fn(u32, u32, u32) -> u32,
    ) -> bool {
        let known = |bank: &Bank, [_, a, b, c]: Registers| {
            bank.known[usize::from(a)] & bank.known[usize::from(b)] & bank.known[usize::from(c)]
        };
        for (half, bank) in wave.banks.iter().enumerate() {
            let known =
                known(bank, self.first) & self.second.map_or(!0, |second| known(bank, second));
            if wave.exec(half) & !known != 0 {
                return false;
            }
        }
        for half in 0..wave.banks.len() {
            let active = wave.exec(half);
            let first = compute(&wave.banks[half], self.first, &f);
            if let Some(registers) = self.second {
                let second = compute(&wave.banks[half], registers, &f);
                wave.set_vector(half, registers[0], &second, !0, active);
            }
            wave.set_vector(half, self.first[0], &first, !0, active);
            counters.multiply_adds +=
                u64::from(active.count_ones()) << u32::from(self.second.is_some());
        }
        counters.vector_instructions += 1;
        true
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
fn compute(bank: &Bank, [_, a, b, c]: Registers, f: impl Fn(u32, u32, u32) -> u32) -> Row {
    let row = |index: u8| &bank.rows[usize::from(index)];
    let (a, b, c) = (row(a), row(b), row(c));
    row_of(|lane| f(a[lane], b[lane], c[lane]))
}

#[inline(always)]
fn on_floats([a, b, c]: [u32; 3], f: impl Fn(f32, f32, f32) -> f32) -> u32 {
    f(f32::from_bits(a), f32::from_bits(b), f32::from_bits(c)).to_bits()
}

#[inline(always)]
fn flushed([a, b, c]: [u32; 3], f: impl Fn(f32, f32, f32) -> f32) -> u32 {
    flush_f32(on_floats([flush_f32(a), flush_f32(b), flush_f32(c)], f))
}

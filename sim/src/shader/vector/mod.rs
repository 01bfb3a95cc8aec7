//! The vector ALU. An operation gathers its sources, computes on whole rows, and writes back.

mod adder;
mod convert;
mod cross_lane;
mod division;
mod dot;
mod float;
mod integer;
mod kernel;
mod lanes;
mod matrix;
mod operand;
mod rounding;
mod run;
mod sad;
mod saturate;
mod source;
mod special;

pub(super) use cross_lane::execute as cross_lanes;
pub(super) use matrix::execute as multiply_matrices;
pub(super) use operand::{extract_field, write_part};
pub(super) use run::Arithmetic;

use super::Counters;
use super::control::register_index;
use super::error::Result;
use super::launch::Launch;
use super::simd::accelerated;
use super::wave::{Value, Wave};
use crate::isa::{Conversion, FloatOp, Form, IntOp, Op, Operation, Type, register};
use cross_lane::{Patterns, Shuffled};
use lanes::Lanes;

/// Room for the two operations that an instruction can have.
#[derive(Default)]
pub(super) struct VectorUnit {
    lanes: [Lanes; 2],
    patterns: Patterns,
}

impl VectorUnit {
    #[inline]
    pub(super) fn execute(
        &mut self,
        operations: &[Operation],
        wave: &mut Wave,
        launch: &Launch,
        counters: &mut Counters,
    ) -> Result<()> {
        counters.vector_instructions += 1;
        counters.paired_instructions += u64::from(operations.len() == 2);
        if wave.indexed != 0 {
            return self.execute_rows(&indexed(operations, wave, launch)?, wave, counters);
        }
        self.execute_rows(operations, wave, counters)
    }

    #[inline(never)]
    fn execute_rows(
        &mut self,
        operations: &[Operation],
        wave: &mut Wave,
        counters: &mut Counters,
    ) -> Result<()> {
        let (first, mut mask) = (&operations[0], Value::defined(0));
        accelerated(
            #[inline(always)]
            || {
                let gathered;
                let shuffled = match first.shuffle {
                    Some(shuffle) => {
                        gathered =
                            Shuffled::gather(shuffle, &first.sources[0], wave, &mut self.patterns);
                        Some(&gathered)
                    }
                    None => None,
                };
                for half in 0..wave.banks.len() {
                    let shuffled = shuffled.map(|halves| &halves[half]);
                    let active = wave.exec(half) & shuffled.map_or(!0, |shuffled| shuffled.enabled);
                    if active == 0 {
                        continue;
                    }
                    for (operation, lanes) in operations.iter().zip(&mut self.lanes) {
                        evaluate(operation, lanes, wave, half, active, shuffled);
                        counters.multiply_adds +=
                            multiply_adds(operation.op) * u64::from(active.count_ones());
                    }
                    for (operation, lanes) in operations.iter().zip(&self.lanes) {
                        operand::write(operation, lanes, wave, half, active);
                    }
                    mask.bits |= u64::from(self.lanes[0].mask_out & active) << (32 * half);
                    mask.known &= !(u64::from(!self.lanes[0].known[1] & active) << (32 * half));
                }
            },
        );
        if first.opcode.form == Form::ExecOut {
            wave.set_scalar(&wave.mask_register(register::EXEC), mask)?;
        }
        wave.set_scalar(&first.mask_out, mask)
    }

    /// Runs an operation whose result goes to a scalar register, or to SCC if it has none.
    pub(super) fn execute_uniform(&mut self, operation: &Operation, wave: &mut Wave) -> Result<()> {
        let lanes = &mut self.lanes[0];
        evaluate(operation, lanes, wave, 0, 1, None);
        let known = lanes.known[0] & 1 != 0;
        if !operation.result.is_present() {
            wave.set_scc(lanes.mask_out & 1 != 0, known);
        }
        wave.set_scalar(
            &operation.result,
            Value::defined_if(lanes.result[0][0].into(), known),
        )
    }
}

/// Leaves in `lanes` the bits that `operation` gives for one row of the wave.
#[inline(always)]
fn evaluate(
    operation: &Operation,
    lanes: &mut Lanes,
    wave: &Wave,
    half: usize,
    active: u32,
    mut shuffled: Option<&Shuffled>,
) {
    let mut known = [[!0; 2]; 3];
    for ((source, rows), known) in operation
        .sources
        .iter()
        .zip(&mut lanes.sources)
        .zip(&mut known)
    {
        if !source.is_present() {
            break;
        }
        *known = match shuffled.take() {
            Some(shuffled) => {
                rows[0] = shuffled.row;
                [shuffled.known, !0]
            }
            None => operand::read(source, rows, wave, half, active),
        };
        operand::widen(source, rows, operation.op, wave.mode);
    }
    let mask = wave.scalar(&operation.mask_in);
    lanes.mask_in = (mask.bits >> (32 * half)) as u32;
    let mask_known = (mask.known >> (32 * half)) as u32;
    lanes.known = defined_lanes(operation.op, known, lanes.mask_in).map(|known| known & mask_known);
    match operation.op {
        Op::Int(op) => {
            integer::compute(op, operation, lanes, half);
            if operation.clamp {
                saturate::apply(op, operation, lanes);
            }
        }
        Op::Float(FloatOp::Dot(a, b)) => dot::floats([a, b], operation, lanes, wave.mode),
        _ if !wave.mode.is_all_nearest() && rounding::compute(operation, lanes, wave.mode) => {}
        Op::Float(op) if operation.sources[0].ty == Type::F64 => float::compute_double(op, lanes),
        Op::Float(op) => float::compute::<f32>(op, lanes),
        Op::Convert(op) => convert::compute(op, operation, lanes, wave.mode),
        op => unreachable!("{op:?} is not arithmetic"),
    }
    operand::narrow(operation, &mut lanes.result, wave.mode);
}

/// The lanes in which each dword of the result is defined, given those of the sources.
#[inline(always)]
fn defined_lanes(op: Op, [a, b, c]: [[u32; 2]; 3], mask: u32) -> [u32; 2] {
    let low = a[0] & b[0] & c[0];
    let all = low & a[1] & b[1] & c[1];
    match op {
        Op::Int(IntOp::Select) => [a[0] & !mask | b[0] & mask; 2],
        // Compilers build a vector of two halves with these, and may leave one half undefined.
        Op::Int(IntOp::Pack | IntOp::PermuteBytes | IntOp::AlignBit | IntOp::AlignByte)
        | Op::Convert(
            Conversion::PackTowardZero
            | Conversion::PackSaturated
            | Conversion::PackUnorm
            | Conversion::PackSnorm
            | Conversion::PackTruncated { .. }
            | Conversion::Pack(_),
        ) => [(a[0] | b[0]) & c[0]; 2],
        Op::Convert(Conversion::IntoByte) => [a[0] & b[0]; 2],
        Op::Int(IntOp::FieldInsert) => [a[0] & (b[0] | c[0]); 2],
        Op::Int(IntOp::QuadSad { .. } | IntOp::PairSad(_)) => [all; 2],
        // They use 64-bit integer operations for the low dword alone, too.
        Op::Int(_) => [low, all],
        _ => [all; 2],
    }
}

#[inline(always)]
fn multiply_adds(op: Op) -> u64 {
    match op {
        Op::Float(FloatOp::Fma | FloatOp::FmaHalf | FloatOp::Mad | FloatOp::MadHalf) => 1,
        Op::Float(FloatOp::FmaZeroWins | FloatOp::MadZeroWins) => 1,
        Op::Float(FloatOp::Dot(element, _)) => (32 / element.bits()).into(),
        _ => 0,
    }
}

/// `operations` with the vector registers that `s_set_gpr_idx_on` named moved up by M0.
#[cold]
fn indexed(operations: &[Operation], wave: &Wave, launch: &Launch) -> Result<Vec<Operation>> {
    let by = register_index(wave)? & 0xff;
    let mut operations = operations.to_vec();
    for operation in &mut operations {
        for (bit, operand) in operation
            .sources
            .iter_mut()
            .chain([&mut operation.result])
            .enumerate()
        {
            if wave.indexed >> bit & 1 != 0 && operand.vector().is_some() {
                *operand = launch.displaced(operand, by)?;
            }
        }
    }
    Ok(operations)
}

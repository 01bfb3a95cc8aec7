//! VOP3P: packed arithmetic, mixed precision, dot products and matrices.

use super::operand::VECTOR;
use super::vector::{MODIFIER, can_clamp};
use super::{Decoder, Result};
use crate::isa::table::Encoding;
use crate::isa::{Fill, Form, Generation, Location, MatrixOp, Op, Operation, Select, Type};

/// Each modifier's bit for each source.
const NEG_HIGH: [u32; 3] = [8, 9, 10];
const SELECT_LOW: [u32; 3] = [11, 12, 13];
const SELECT_HIGH: [u32; 3] = [59, 60, 14];
const NEG_LOW: [u32; 3] = [61, 62, 63];

impl Decoder<'_> {
    pub(super) fn vop3p(&mut self) -> Result<Vec<Operation>> {
        let mut op = self.begin(Encoding::Vop3p, 16, 7)?;
        self.extend_to(2)?;
        let opcode = op.opcode;
        let target = VECTOR + self.field(0, 8);
        let mut codes = [32, 41, 50].map(|lowest| self.field(lowest, 9));
        if self.generation >= Generation::Gfx11 {
            codes[0] = self.dpp(&mut op, codes[0])?;
        }
        let high_selects = SELECT_HIGH.map(|bit| u8::from(self.flag(bit)));
        op.result = self.operand(target, opcode.result)?;
        op.clamp = can_clamp(opcode) && self.flag(15);
        for (index, &ty) in opcode.sources.iter().enumerate() {
            let is_half = matches!(opcode.form, Form::Mixed { .. }) && high_selects[index] == 1;
            op.sources[index] = self.operand(codes[index], if is_half { Type::F16 } else { ty })?;
        }
        self.refuse_gfx9_literal()?;
        let mut operations = vec![op];
        match (opcode.form, op.op) {
            (Form::Packed, _) => operations = self.halves(op, high_selects).into(),
            (Form::Mixed { high }, _) => self.mixed(&mut operations[0], high),
            (_, Op::Matrix(matrix)) => self.matrix(&mut operations[0], matrix)?,
            _ => self.dot(&mut operations[0], high_selects),
        }
        self.lacks_rest_of(8, 8, MODIFIER);
        self.lacks_rest_of(61, 3, MODIFIER);
        Ok(operations)
    }

    fn halves(&mut self, op: Operation, high_selects: [u8; 3]) -> [Operation; 2] {
        let low_selects = SELECT_LOW.map(|bit| u8::from(self.flag(bit)));
        let mut halves = [
            packed_half(op, 0, low_selects),
            packed_half(op, 1, high_selects),
        ];
        for (half, bits) in halves.iter_mut().zip([NEG_LOW, NEG_HIGH]) {
            for (source, bit) in half.sources.iter_mut().zip(bits) {
                source.neg = source.ty.is_float() && self.flag(bit);
            }
        }
        halves
    }

    fn mixed(&mut self, op: &mut Operation, high: bool) {
        for (index, source) in op.sources.iter_mut().enumerate() {
            self.signs(source, NEG_HIGH[index], NEG_LOW[index]);
            if source.ty == Type::F16 {
                source.select = Select::Word(self.flag(SELECT_LOW[index]).into());
            }
        }
        if op.opcode.result == Type::F16 {
            (op.result.select, op.fill) = (Select::Word(high.into()), Fill::Preserve);
        }
    }

    fn dot(&mut self, op: &mut Operation, high_selects: [u8; 3]) {
        for (index, factor) in op.sources[..2].iter_mut().enumerate() {
            factor.select = match (self.flag(SELECT_LOW[index]).into(), high_selects[index]) {
                (0, 1) => Select::Dword,
                (low, high) => Select::Words(low, high),
            };
        }
        self.product_signs(op);
    }

    /// The factors of a sum have a sign for each half, or say whether they are signed. On a float
    /// addend, the bit for the high half takes the absolute value.
    fn product_signs(&mut self, op: &mut Operation) {
        for (index, factor) in op.sources[..2].iter_mut().enumerate() {
            if factor.ty.is_pair() {
                (factor.neg, factor.neg_high) =
                    (self.flag(NEG_LOW[index]), self.flag(NEG_HIGH[index]));
            } else if op.opcode.form == Form::SignsInNeg && self.flag(NEG_LOW[index]) {
                factor.ty = Type::I32;
            }
        }
        self.signs(&mut op.sources[2], NEG_HIGH[2], NEG_LOW[2]);
    }

    /// GFX11 repeats A and B in each 16 lanes, and gives each sum a register. GFX12 packs all three.
    fn matrix(&mut self, op: &mut Operation, matrix: MatrixOp) -> Result<()> {
        self.product_signs(op);
        let lanes = self.wave_size.lanes() as u32;
        let is_packed = self.generation >= Generation::Gfx12;
        let factor_bits = u32::from(matrix.depth) * matrix.a.bits();
        let (factor_dwords, sum_dwords) = if is_packed {
            (
                (factor_bits / 2).div_ceil(lanes),
                8 * op.result.ty.bits() / lanes,
            )
        } else {
            (factor_bits / 32, 256 / lanes)
        };
        let [a, b, c] = &mut op.sources;
        if a.vector().is_none() || b.vector().is_none() {
            return self.refuse("a matrix's factors must be in vector registers".into());
        }
        if matches!(c.location, Location::Scalar(_)) {
            return self.refuse("a matrix's addend cannot be in scalar registers".into());
        }
        (a.dwords, b.dwords) = (factor_dwords as u8, factor_dwords as u8);
        op.result.dwords = sum_dwords as u8;
        if c.vector().is_some() {
            c.dwords = op.result.dwords;
        }
        if c.ty.bits() == 16 {
            // The chips ignore the other selections.
            let [.., high] = SELECT_LOW.map(|bit| self.flag(bit));
            op.immediate = high.into();
        }
        Ok(())
    }
}

/// The operation on one `half` of the result, from the given halves of the sources.
pub(super) fn packed_half(mut op: Operation, half: u8, selects: [u8; 3]) -> Operation {
    (op.result.select, op.fill) = (Select::Word(half), Fill::Preserve);
    for (source, select) in op.sources.iter_mut().zip(selects) {
        source.select = Select::Word(select);
    }
    op
}

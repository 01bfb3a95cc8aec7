//! The scalar ALU's encodings.

use super::{Decoder, Result};
use crate::isa::instruction::LITERAL;
use crate::isa::table::Encoding;
use crate::isa::{ControlOp, Form, Location, Op, Operand, Operation, Type};

impl Decoder<'_> {
    pub(super) fn sop1(&mut self) -> Result<Operation> {
        let mut op = self.begin(Encoding::Sop1, 8, 8)?;
        let (target, source) = (self.field(16, 7), self.field(0, 8));
        op.result = self.operand(target, op.opcode.result)?;
        op.immediate = source as u16;
        self.sources(&mut op, [source, 0], Self::operand)?;
        Ok(op)
    }

    pub(super) fn sop2(&mut self) -> Result<Operation> {
        let mut op = self.begin(Encoding::Sop2, 23, 7)?;
        let (target, codes) = (self.field(16, 7), [self.field(0, 8), self.field(8, 8)]);
        op.result = self.operand(target, op.opcode.result)?;
        self.sources(&mut op, codes, Self::operand)?;
        Ok(op)
    }

    pub(super) fn sopc(&mut self) -> Result<Operation> {
        let mut op = self.begin(Encoding::Sopc, 16, 7)?;
        let codes = [self.field(0, 8), self.field(8, 8)];
        op.immediate = codes[1] as u16;
        self.sources(&mut op, codes, Self::operand)?;
        Ok(op)
    }

    pub(super) fn sopp(&mut self) -> Result<Operation> {
        let mut op = self.begin(Encoding::Sopp, 16, 7)?;
        op.immediate = self.field(0, 16) as u16;
        Ok(op)
    }

    pub(super) fn sopk(&mut self) -> Result<Operation> {
        let mut op = self.begin(Encoding::Sopk, 23, 5)?;
        let code = self.field(16, 7);
        op.immediate = self.field(0, 16) as u16;
        op.result = self.operand(code, op.opcode.result)?;
        let Some(&ty) = op.opcode.sources.first() else {
            return Ok(op);
        };
        let extended = match ty {
            Type::I32 => self.signed_field(0, 16).cast_unsigned(),
            _ => op.immediate.into(),
        };
        let constant = Operand::new(
            Location::Constant {
                code: LITERAL,
                bits: extended.into(),
            },
            ty,
            1,
        );
        let absent = Operand::default();
        [op.sources[0], op.sources[1]] = match (op.op, op.opcode.form, op.opcode.sources.len()) {
            (_, Form::LiteralAddend, _) => [self.operand(LITERAL.into(), ty)?, absent],
            (Op::Control(ControlOp::SetRegister), ..) => [self.operand(code, ty)?, absent],
            (_, Form::Accumulate, _) => [constant, op.result],
            (.., 1) => [constant, absent],
            _ => [self.operand(code, ty)?, constant],
        };
        Ok(op)
    }
}

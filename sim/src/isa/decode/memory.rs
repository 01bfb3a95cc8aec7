//! The encodings of memory and LDS instructions.

use super::operand::VECTOR;
use super::{Decoder, Result};
use crate::isa::table::Encoding;
use crate::isa::{
    AtomicOp, Fill, Form, Generation, Location, MemoryOp, Op, Operand, Operation, Scope, Select,
    Space, Type, register,
};

/// GFX12's scopes: a compute unit, a shader engine, the device and the system.
const SCOPES: [Scope; 4] = [
    Scope::ComputeUnit,
    Scope::Group,
    Scope::Device,
    Scope::Device,
];

/// A scalar base of this code is absent before GFX11.
const NO_BASE: u32 = 0x7f;

const INTO_LDS: &str = "loads into LDS";

impl Decoder<'_> {
    pub(super) fn smem(&mut self) -> Result<Operation> {
        let mut op = match self.generation {
            Generation::Gfx12 => self.begin(Encoding::Smem, 13, 8)?,
            _ => self.begin(Encoding::Smem, 18, 8)?,
        };
        self.extend_to(2)?;
        let (base, target, mut offset_code) =
            (2 * self.field(0, 6), self.field(6, 7), self.field(57, 7));
        let Op::Memory(MemoryOp::Load(size)) = op.op else {
            // The offset of a prefetch.
            self.field(32, 24);
            op.result = self.operand(target, op.opcode.result)?;
            return Ok(op);
        };
        op.result = self.operand_of(target, op.opcode.result, size.div_ceil(4))?;
        let at = &mut op.addressing;
        (at.space, at.base) = match op.opcode.sources {
            [] => (Space::ScalarBuffer, self.operand_of(base, Type::U32, 4)?),
            _ => (Space::Scalar, self.operand(base, Type::U64)?),
        };
        let width = if self.generation == Generation::Gfx12 {
            24
        } else {
            21
        };
        at.offset = self.signed_field(32, width);
        at.scope = match self.generation {
            Generation::Gfx9 => scope(self.flag(16), true),
            Generation::Gfx10_1 | Generation::Gfx10_3 => scope(self.flag(16), self.flag(14)),
            Generation::Gfx11 | Generation::Gfx11_5 => scope(self.field(13, 2) & 2 != 0, true),
            Generation::Gfx12 => SCOPES[self.field(21, 4) as usize & 3],
        };
        if self.generation == Generation::Gfx9 {
            if !self.flag(17) {
                offset_code = std::mem::take(&mut at.offset).cast_unsigned() & 0x7f;
            } else if !self.flag(14) {
                return Ok(op);
            }
        }
        at.scalar_offset = self.operand(offset_code, Type::U32)?;
        Ok(op)
    }

    pub(super) fn ds(&mut self) -> Result<Operation> {
        let mut op = match self.generation {
            Generation::Gfx9 => self.begin(Encoding::Ds, 17, 8)?,
            _ => self.begin(Encoding::Ds, 18, 8)?,
        };
        self.extend_to(2)?;
        let [address, data, second, target] =
            [32, 40, 48, 56].map(|lowest| VECTOR + self.field(lowest, 8));
        op.addressing.offset = self.field(0, 16).cast_signed();
        if self.generation < Generation::Gfx12 {
            self.lacks_rest_of(16 + u32::from(self.generation > Generation::Gfx9), 1, "GDS");
        }
        if !matches!(
            op.op,
            Op::Memory(MemoryOp::Atomic(AtomicOp::Append | AtomicOp::Consume))
        ) {
            op.sources[0] = self.operand(address, Type::U32)?;
        }
        match op.op {
            Op::Memory(MemoryOp::LoadPair { size, .. }) => {
                op.result = self.operand_of(target, Type::U32, size / 2)?;
            }
            Op::Memory(
                pair @ (MemoryOp::StorePair { size, .. } | MemoryOp::ExchangePair { size, .. }),
            ) => {
                op.sources[1] = self.operand_of(data, Type::U32, size / 4)?;
                op.sources[2] = self.operand_of(second, Type::U32, size / 4)?;
                if matches!(pair, MemoryOp::ExchangePair { .. }) {
                    op.result = self.operand_of(target, Type::U32, size / 2)?;
                }
            }
            _ => self.data(&mut op, target, [data, second], true)?,
        }
        Ok(op)
    }

    /// Flat, global and scratch.
    pub(super) fn flat(&mut self) -> Result<Operation> {
        let generation = self.generation;
        let (segment, opcode_field) = match generation {
            Generation::Gfx12 => (self.field(24, 2), 14),
            Generation::Gfx11 | Generation::Gfx11_5 => (self.field(16, 2), 18),
            _ => (self.field(14, 2), 18),
        };
        let (encoding, space) = match segment {
            0 => (Encoding::Flat, Space::Flat),
            1 => (Encoding::Scratch, Space::Scratch),
            2 => (Encoding::Global, Space::Global),
            _ => return Err(self.unknown_opcode()),
        };
        let mut op = self.begin(encoding, opcode_field, 7)?;
        self.extend_to(if generation == Generation::Gfx12 {
            3
        } else {
            2
        })?;
        let (registers, base, address_enable, offset, policy) = match generation {
            Generation::Gfx9 => (
                [32, 40, 56],
                48,
                None,
                (0, 13),
                self.policy(&op, 16, None, 17),
            ),
            Generation::Gfx10_1 | Generation::Gfx10_3 => (
                [32, 40, 56],
                48,
                None,
                (0, 12),
                self.policy(&op, 16, Some(12), 17),
            ),
            Generation::Gfx11 | Generation::Gfx11_5 => (
                [32, 40, 56],
                48,
                Some(55),
                (0, 13),
                self.policy(&op, 14, Some(13), 15),
            ),
            Generation::Gfx12 => ([64, 55, 32], 0, Some(49), (72, 24), self.scoped_policy()),
        };
        let [address, data, target] = registers.map(|lowest| VECTOR + self.field(lowest, 8));
        let base = self.field(base, 7);
        if generation < Generation::Gfx11 {
            self.lacks_rest_of(13, 1, INTO_LDS);
        }
        let Op::Memory(_) = op.op else { return Ok(op) };
        op.addressing.offset = match space {
            Space::Flat if generation < Generation::Gfx12 => {
                self.field(offset.0, offset.1 - 1).cast_signed()
            }
            _ => self.signed_field(offset.0, offset.1),
        };
        let at = &mut op.addressing;
        (at.space, at.scope) = (space, policy.scope);
        if space != Space::Flat && (base != NO_BASE || generation >= Generation::Gfx11) {
            let ty = if space == Space::Global {
                Type::U64
            } else {
                Type::U32
            };
            let operand = self.operand(base, ty)?;
            if operand.location != Location::Scalar(register::NULL) {
                at.base = operand;
            }
        }
        let address_type = match (space, address_enable) {
            (Space::Scratch, Some(bit)) if !self.flag(bit) => Type::Void,
            (Space::Scratch, None) if at.base.is_present() => Type::Void,
            (Space::Scratch, None) if base == NO_BASE && generation == Generation::Gfx10_3 => {
                Type::Void
            }
            (Space::Scratch, _) => Type::U32,
            _ if at.base.is_present() => Type::U32,
            _ => Type::U64,
        };
        op.sources[0] = self.operand(address, address_type)?;
        self.vector_data(&mut op, target, data, policy.returns)?;
        Ok(op)
    }

    pub(super) fn buffer(&mut self) -> Result<Operation> {
        let gfx12 = self.generation == Generation::Gfx12;
        let mut op = self.begin(Encoding::Buffer, if gfx12 { 14 } else { 18 }, 8)?;
        self.extend_to(if gfx12 { 3 } else { 2 })?;
        let (offset_enable, policy) = match self.generation {
            Generation::Gfx9 => (12, self.policy(&op, 14, None, 17)),
            Generation::Gfx10_1 | Generation::Gfx10_3 => (12, self.policy(&op, 14, Some(15), 54)),
            Generation::Gfx11 | Generation::Gfx11_5 => (54, self.policy(&op, 14, Some(13), 12)),
            Generation::Gfx12 => (62, self.scoped_policy()),
        };
        let (address, data, descriptor, scalar_offset, offset) = if gfx12 {
            // The format, which untyped accesses ignore.
            self.field(55, 7);
            (
                self.field(64, 8),
                self.field(32, 8),
                self.field(41, 7),
                self.field(0, 7),
                self.field(72, 24),
            )
        } else {
            (
                self.field(32, 8),
                self.field(40, 8),
                4 * self.field(48, 5),
                self.field(56, 8),
                self.field(0, 12),
            )
        };
        let status_bit = match self.generation {
            Generation::Gfx12 => 22,
            Generation::Gfx11 | Generation::Gfx11_5 => 53,
            _ => {
                self.lacks_rest_of(16, 1, INTO_LDS);
                55
            }
        };
        self.lacks_rest_of(status_bit, 1, "the residency status of a load (TFE)");
        let Op::Memory(_) = op.op else { return Ok(op) };
        let at = &mut op.addressing;
        (at.space, at.scope, at.offset) = (Space::Buffer, policy.scope, offset.cast_signed());
        (at.has_offset, at.has_index) = (self.flag(offset_enable), self.flag(offset_enable + 1));
        at.base = self.operand_of(descriptor, Type::U32, 4)?;
        at.scalar_offset = self.operand(scalar_offset, Type::U32)?;
        let dwords = u8::from(at.has_offset) + u8::from(at.has_index);
        if dwords > 0 {
            op.sources[0] = self.operand_of(VECTOR + address, Type::U32, dwords)?;
        }
        self.vector_data(&mut op, VECTOR + data, VECTOR + data, policy.returns)?;
        Ok(op)
    }

    /// As `data`, for encodings where a second source follows the first in the next registers.
    fn vector_data(
        &mut self,
        op: &mut Operation,
        target: u32,
        data: u32,
        returns: bool,
    ) -> Result<()> {
        let second = data + op.opcode.result.bits() / 32;
        if op.opcode.sources.len() == 2 && second >= 2 * VECTOR {
            return self.refuse("the data runs past v255".into());
        }
        self.data(op, target, [data, second], returns)
    }

    /// Fills in the registers that are loaded, stored or exchanged.
    fn data(
        &mut self,
        op: &mut Operation,
        target: u32,
        data: [u32; 2],
        returns: bool,
    ) -> Result<()> {
        let select = match op.opcode.form {
            Form::LowHalf => Select::Word(0),
            Form::HighHalf => Select::Word(1),
            _ => Select::Dword,
        };
        match op.op {
            Op::Memory(MemoryOp::Load(size)) => {
                op.result = Operand {
                    select,
                    ..self.operand_of(target, op.opcode.result, size.div_ceil(4))?
                };
                op.fill = Fill::Preserve;
            }
            Op::Memory(MemoryOp::LoadTransposed(size)) => {
                let dwords = 8 * size / self.wave_size.lanes() as u8;
                op.result = self.operand_of(target, Type::U32, dwords)?;
            }
            Op::Memory(MemoryOp::Store(size)) => {
                op.sources[1] = Operand {
                    select,
                    ..self.operand_of(data[0], Type::U32, size.div_ceil(4))?
                };
            }
            _ => {
                if returns {
                    op.result = self.operand(target, op.opcode.result)?;
                }
                for (index, &ty) in op.opcode.sources.iter().enumerate() {
                    op.sources[index + 1] = self.operand(data[index], ty)?;
                }
            }
        }
        Ok(())
    }

    /// Reads the GLC, DLC and SLC bits. Only on GFX10 does a load need DLC to pass the GL1 cache.
    fn policy(&mut self, op: &Operation, glc: u32, dlc: Option<u32>, slc: u32) -> Policy {
        let (glc, dlc, _) = (
            self.flag(glc),
            dlc.is_none_or(|bit| self.flag(bit)),
            self.flag(slc),
        );
        let needs_dlc =
            self.generation < Generation::Gfx11 && matches!(op.op, Op::Memory(MemoryOp::Load(_)));
        Policy {
            scope: scope(glc, dlc || !needs_dlc),
            returns: glc,
        }
    }

    /// Reads GFX12's scope and temporal hint.
    fn scoped_policy(&mut self) -> Policy {
        Policy {
            scope: SCOPES[self.field(50, 2) as usize],
            returns: self.field(52, 3) & 1 != 0,
        }
    }
}

fn scope(passes_first_cache: bool, passes_gl1: bool) -> Scope {
    match (passes_first_cache, passes_gl1) {
        (false, _) => Scope::ComputeUnit,
        (true, false) => Scope::Group,
        (true, true) => Scope::Device,
    }
}

/// What an instruction's cache bits mean to the simulator.
struct Policy {
    scope: Scope,
    /// An atomic returns the old value.
    returns: bool,
}

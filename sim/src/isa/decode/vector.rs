//! The vector ALU's encodings.

use super::operand::VECTOR;
use super::packed::packed_half;
use super::{Decoder, Result};
use crate::isa::instruction::Pattern;
use crate::isa::table::{self, Encoding, Opcode};
use crate::isa::{
    Fill, FloatOp, Form, Generation, IntOp, LaneOp, Location, Op, Operand, Operation, Select,
    Shuffle, Type, register,
};

/// Codes of the first source that announce one more word of modifiers.
pub(super) const DPP8: u32 = 233;
pub(super) const DPP8_FETCH_INACTIVE: u32 = 234;
pub(super) const SDWA: u32 = 249;
pub(super) const DPP16: u32 = 250;

const VCC: u32 = register::VCC as u32;

/// The chips accept modifiers on more opcodes than compilers use them with.
pub(super) const MODIFIER: &str = "a modifier of this instruction";

impl Decoder<'_> {
    /// VOP1, VOP2 and VOPC.
    pub(super) fn short_vector(&mut self, encoding: Encoding) -> Result<Vec<Operation>> {
        let mut op = match encoding {
            Encoding::Vop1 => self.begin(encoding, 9, 8)?,
            Encoding::Vopc => self.begin(encoding, 17, 8)?,
            _ => self.begin(encoding, 25, 6)?,
        };
        let packed = op.opcode.form == Form::Packed;
        let operand = if packed {
            Self::operand
        } else {
            Self::short_operand
        };
        let target = self.field(17, 8) + register_file(op.opcode);
        let codes = [self.field(0, 9), VECTOR + self.field(9, 8)];
        op.result = operand(self, target, op.opcode.result)?;
        self.masks(&mut op, VCC, VCC)?;
        self.place_half_result(&mut op);
        let has_dpp = self.generation < Generation::Gfx11
            && [DPP8, DPP8_FETCH_INACTIVE, DPP16].contains(&codes[0]);
        if op.opcode.sources.is_empty()
            && codes[0] != 0
            && !(op.opcode.mnemonic == "v_nop" && has_dpp)
        {
            return self.refuse("there is a source, but no use for one".into());
        }
        if codes[0] == SDWA && self.generation < Generation::Gfx11 && !packed {
            self.sdwa(&mut op, codes[1])?;
        } else {
            let first = self.dpp(&mut op, codes[0])?;
            self.sources(&mut op, [first, codes[1]], operand)?;
            if codes[0] == DPP16 {
                self.signs(&mut op.sources[0], 53, 52);
                self.signs(&mut op.sources[1], 55, 54);
                self.lacks_rest_of(52, 4, MODIFIER);
            }
        }
        Ok(match op.opcode.form {
            Form::Packed => [0, 1].map(|half| packed_half(op, half, [half; 3])).into(),
            Form::Exchange => {
                let mut back = op;
                std::mem::swap(&mut back.result, &mut back.sources[0]);
                vec![op, back]
            }
            _ => vec![op],
        })
    }

    pub(super) fn vop3(&mut self) -> Result<Vec<Operation>> {
        let number = self.field(16, 10);
        let mut op = self.begin_with(self.vop3_opcode(number))?;
        self.extend_to(2)?;
        let opcode = op.opcode;
        let target = self.field(0, 8);
        let mut codes = [32, 41, 50].map(|lowest| self.field(lowest, 9));
        if self.generation >= Generation::Gfx11 {
            codes[0] = self.dpp(&mut op, codes[0])?;
        }
        // VOP3B has a second destination where VOP3A has `abs` and `op_sel`.
        let carries = matches!(opcode.form, Form::MaskOut | Form::MaskInOut);
        let mask_out = if carries { self.field(8, 7) } else { target };
        self.masks(&mut op, codes[2], mask_out)?;
        op.result = self.operand(target + register_file(opcode), opcode.result)?;
        let has_op_sel = !matches!(opcode.form, Form::ClearsHigh | Form::ScalarOut)
            && (opcode.encoding == Encoding::Vop3 || self.generation >= Generation::Gfx11);
        if opcode.result.bits() == 16 && op.result.vector().is_some() {
            op.result.select = Select::Word((has_op_sel && self.flag(14)).into());
            self.place_half_result(&mut op);
        }
        for (index, &ty) in (0..).zip(opcode.sources) {
            let implied = self.implied_source(&op, index as usize)?;
            let mut source = implied.map_or_else(|| self.operand(codes[index as usize], ty), Ok)?;
            let is_constant = matches!(source.location, Location::Constant { .. });
            if has_op_sel && ty.bits() == 16 && !is_constant {
                source.select = Select::Word(self.flag(11 + index).into());
            }
            if implied.is_some_and(|accumulator| accumulator.select != source.select) {
                return self.refuse("op_sel gives the accumulator two halves".into());
            }
            if ty.has_sign_bit() {
                source.abs = !carries && self.flag(8 + index);
                source.neg = self.flag(61 + index);
                source.neg_high = source.neg && ty.is_pair();
            }
            op.sources[index as usize] = source;
        }
        if matches!(
            op.op,
            Op::Lane(LaneOp::PermuteInRow | LaneOp::PermuteAcrossRows)
        ) {
            op.immediate = self.field(11, 2) as u16;
            // Mesa's LLVM back end sets every modifier bit of a source along with its option.
            for index in (0..2).filter(|index| op.immediate >> index & 1 != 0) {
                self.field(8 + index, 1);
                self.field(61 + index, 1);
                self.field(14, 1 - index);
            }
        }
        if opcode.form == Form::ByteIn {
            // The field's bits are in reverse order.
            let byte = [0, 2, 1, 3][self.field(11, 2) as usize];
            op.sources[0].select = Select::Byte(byte);
        }
        self.output_modifiers(&mut op, 15, 59);
        self.lacks_rest_of(8, 8, MODIFIER);
        self.lacks_rest_of(59, 5, MODIFIER);
        self.refuse_gfx9_literal()?;
        if opcode.form == Form::Quad {
            return self.in_two_pairs(op);
        }
        Ok(vec![op])
    }

    /// Splits `v_mqsad_u32_u8` into an operation for its first two sums, and one for its last two.
    fn in_two_pairs(&self, first: Operation) -> Result<Vec<Operation>> {
        let mut second = Operation {
            op: Op::Int(IntOp::PairSad(2)),
            ..first
        };
        for operand in [&mut second.result, &mut second.sources[2]] {
            let Some(index) = operand.vector().and_then(|index| index.checked_add(2)) else {
                return self.refuse("the sums need four vector registers".into());
            };
            operand.location = Location::Vector(index);
        }
        Ok(vec![first, second])
    }

    pub(super) fn vopd(&mut self) -> Result<Vec<Operation>> {
        let mut pair = vec![
            self.begin(Encoding::Vopd, 22, 4)?,
            self.begin(Encoding::Vopd, 17, 5)?,
        ];
        self.extend_to(2)?;
        let first_target = self.field(56, 8);
        let targets = [first_target, self.field(49, 7) << 1 | !first_target & 1];
        for ((op, target), lowest) in pair.iter_mut().zip(targets).zip([0, 32]) {
            let codes = [self.field(lowest, 9), VECTOR + self.field(lowest + 9, 8)];
            op.result = self.operand(VECTOR + target, op.opcode.result)?;
            self.masks(op, VCC, VCC)?;
            self.sources(op, codes, Self::operand)?;
            // Only here does an inline f16 fill both halves.
            if let Location::Constant { code: ..=248, bits } = &mut op.sources[0].location
                && op.opcode.sources[0] == Type::PairF16
            {
                *bits = (*bits & 0xffff) * 0x1_0001;
            }
        }
        Ok(pair)
    }

    /// VOP3 has opcodes of its own, and those of the short encodings at fixed distances.
    fn vop3_opcode(&self, number: u32) -> Option<&'static Opcode> {
        let vop1 = if self.generation == Generation::Gfx9 {
            0x140
        } else {
            0x180
        };
        let lookup = |encoding, number| table::lookup(self.generation, encoding, number);
        let promoted = match number {
            0..0x100 => lookup(Encoding::Vopc, number),
            0x100..0x140 => lookup(Encoding::Vop2, number - 0x100),
            _ => number
                .checked_sub(vop1)
                .and_then(|number| lookup(Encoding::Vop1, number)),
        };
        let only_short = |opcode: &Opcode| {
            matches!(
                opcode.form,
                Form::LiteralFactor | Form::LiteralAddend | Form::Exchange | Form::Packed
            )
        };
        lookup(Encoding::Vop3, number).or(promoted.filter(|opcode| !only_short(opcode)))
    }

    /// Fills in the lane masks that the opcode reads and writes, given their operand codes.
    fn masks(&mut self, op: &mut Operation, input: u32, output: u32) -> Result<()> {
        let form = op.opcode.form;
        match form {
            Form::MaskIn | Form::MaskInOut if input >= VECTOR => {
                return self.refuse("a lane mask cannot be a vector register".into());
            }
            Form::MaskIn | Form::MaskInOut => op.mask_in = self.operand(input, Type::Mask)?,
            Form::VccIn => op.mask_in = self.operand(VCC, Type::Mask)?,
            _ => {}
        }
        let writes = match form {
            Form::MaskOut | Form::MaskInOut => true,
            Form::ExecOut => self.generation == Generation::Gfx9,
            _ => op.opcode.encoding == Encoding::Vopc,
        };
        if writes {
            op.mask_out = self.operand(output, Type::Mask)?;
        }
        Ok(())
    }

    /// A 16-bit result leaves the other half alone, except for the opcodes that GFX9 inherited
    /// (LLVM's `zeroesHigh16BitsOfDest`).
    fn place_half_result(&self, op: &mut Operation) {
        if op.opcode.result.bits() != 16 {
            return;
        }
        let inherited = self.generation == Generation::Gfx9
            && op.opcode.encoding != Encoding::Vop3
            && op.op != Op::Float(FloatOp::MadHalf);
        if op.result.select == Select::Dword {
            op.result.select = Select::Word(0);
        }
        let clears = inherited || op.opcode.form == Form::ClearsHigh;
        op.fill = if clears { Fill::Zero } else { Fill::Preserve };
    }

    pub(super) fn signs(&mut self, source: &mut Operand, abs: u32, neg: u32) {
        if source.ty.has_sign_bit() {
            (source.abs, source.neg) = (self.flag(abs), self.flag(neg));
            source.neg_high = source.neg && source.ty.is_pair();
        }
    }

    fn output_modifiers(&mut self, op: &mut Operation, clamp: u32, scale: u32) {
        op.clamp = can_clamp(op.opcode) && self.flag(clamp);
        if op.opcode.result.is_float() {
            op.scale = self.field(scale, 2) as u8;
        }
    }

    pub(super) fn refuse_gfx9_literal(&self) -> Result<()> {
        if self.generation == Generation::Gfx9 && self.literal.is_some() {
            return self.refuse("GFX9 has no literals in VOP3".into());
        }
        Ok(())
    }

    /// Sub-dword addressing: each operand is a byte, a word or the whole of its register.
    fn sdwa(&mut self, op: &mut Operation, second: u32) -> Result<()> {
        self.extend_to(2)?;
        op.sdwa = true;
        let first = self.field(32, 8) + if self.flag(55) { 0 } else { VECTOR };
        let second = second - if self.flag(63) { VECTOR } else { 0 };
        self.sources(op, [first, second], Self::operand)?;
        for (source, lowest) in op.sources.iter_mut().zip([48, 56]) {
            let select = self.select(lowest)?;
            if source.is_present() {
                source.select = select;
                source.sign_extend = !source.ty.is_float() && self.flag(lowest + 3);
                self.signs(source, lowest + 5, lowest + 4);
                self.lacks_rest_of(lowest + 3, 3, MODIFIER);
            }
        }
        if op.opcode.encoding == Encoding::Vopc {
            let (code, explicit) = (self.field(40, 7), self.flag(47));
            return self.masks(op, VCC, if explicit { code } else { VCC });
        }
        op.result.select = self.select(40)?;
        op.fill = match self.field(43, 2) {
            0 => Fill::Zero,
            1 => Fill::Sign,
            2 => Fill::Preserve,
            other => return self.refuse(format!("dst_unused {other} is unknown")),
        };
        self.output_modifiers(op, 45, 46);
        self.lacks_rest_of(45, 3, MODIFIER);
        Ok(())
    }

    fn select(&mut self, lowest: u32) -> Result<Select> {
        match self.field(lowest, 3) as u8 {
            byte @ 0..4 => Ok(Select::Byte(byte)),
            word @ 4..6 => Ok(Select::Word(word - 4)),
            6 => Ok(Select::Dword),
            other => self.refuse(format!("SDWA selection {other} is unknown")),
        }
    }

    /// Reads the DPP word if `first`, the first source's code, announces one. Returns the true code.
    pub(super) fn dpp(&mut self, op: &mut Operation, first: u32) -> Result<u32> {
        let rdna = self.generation >= Generation::Gfx10_1;
        let is_dpp = first == DPP16 || rdna && matches!(first, DPP8 | DPP8_FETCH_INACTIVE);
        let is_arithmetic = matches!(op.op, Op::Int(_) | Op::Float(_) | Op::Convert(_));
        if !is_dpp || op.opcode.sources.first().is_some_and(|ty| ty.bits() == 64) {
            return Ok(first);
        }
        if !is_arithmetic || op.opcode.form == Form::Packed {
            self.lacking = Some("DPP on this instruction");
        }
        let word = 32 * self.len as u32;
        self.extend_to(self.len + 1)?;
        op.shuffle = Some(if first == DPP16 {
            Shuffle {
                pattern: self.dpp_pattern(word + 8)?,
                fetch_inactive: rdna && self.flag(word + 18),
                zero_if_invalid: self.flag(word + 19),
                bank_mask: self.field(word + 24, 4) as u8,
                row_mask: self.field(word + 28, 4) as u8,
            }
        } else {
            Shuffle {
                pattern: Pattern::Octet(self.field(word + 8, 24)),
                fetch_inactive: first == DPP8_FETCH_INACTIVE,
                zero_if_invalid: true,
                bank_mask: 0xf,
                row_mask: 0xf,
            }
        });
        Ok(VECTOR + self.field(word, 8))
    }

    fn dpp_pattern(&mut self, lowest: u32) -> Result<Pattern> {
        let control = self.field(lowest, 9);
        let amount = control as u8 & 15;
        Ok(match (control, self.generation == Generation::Gfx9) {
            (0..=0xff, _) => Pattern::Quad(control as u8),
            (0x101..=0x10f, _) => Pattern::RowShiftLeft(amount),
            (0x111..=0x11f, _) => Pattern::RowShiftRight(amount),
            (0x121..=0x12f, _) => Pattern::RowRotateRight(amount),
            (0x130, true) => Pattern::WaveShiftLeft,
            (0x134, true) => Pattern::WaveRotateLeft,
            (0x138, true) => Pattern::WaveShiftRight,
            (0x13c, true) => Pattern::WaveRotateRight,
            (0x140, _) => Pattern::RowMirror,
            (0x141, _) => Pattern::RowHalfMirror,
            (0x142, true) => Pattern::RowBroadcast15,
            (0x143, true) => Pattern::RowBroadcast31,
            (0x150..=0x15f, false) => Pattern::RowShare(amount),
            (0x160..=0x16f, false) => Pattern::RowXor(amount),
            _ => return self.refuse(format!("DPP control {control:#x} is unknown")),
        })
    }
}

/// What turns a destination field into an operand code.
fn register_file(opcode: &Opcode) -> u32 {
    if opcode.form == Form::ScalarOut {
        0
    } else {
        VECTOR
    }
}

pub(super) fn can_clamp(opcode: &Opcode) -> bool {
    use IntOp::{
        Add, AddCarry, Dot, Mad, Mad24, MadWide, Mul24, PairSad, QuadSad, Sad, SadHigh, SadMasked,
        Sub, SubBorrow, SubBorrowReversed, SubReversed,
    };
    match opcode.op {
        Op::Int(Add | Sub | SubReversed | AddCarry | SubBorrow | SubBorrowReversed)
        | Op::Int(Mul24 | Mad | Mad24 | MadWide | Dot(_))
        | Op::Int(Sad(_) | SadHigh | SadMasked | QuadSad { .. } | PairSad(_)) => true,
        Op::Float(FloatOp::Dot(..)) => opcode.result == Type::B32,
        // Matrices of floats ignore it.
        Op::Matrix(_) => true,
        _ => opcode.result.is_float(),
    }
}

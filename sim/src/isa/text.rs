//! Instructions as text, in LLVM's syntax, so that its disassembler can judge the decoder.

use std::fmt::{self, Display, Formatter};

use super::instruction::{INLINE_FLOATS, LITERAL, Pattern};
use super::table::Encoding;
use super::{
    ControlOp, Fill, Form, Generation, Instruction, Location, MemoryOp, Op, Operand, Operation,
    Select, Shuffle, Space, Type, register,
};

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.is_simulated() {
            return f.write_str(self.mnemonic());
        }
        let mut first = self.operations[0];
        if first.opcode.form == Form::Quad {
            (first.result.dwords, first.sources[2].dwords) = (4, 4);
        }
        self.write(&first, f)?;
        match self.operations.get(1) {
            Some(second) if self.is_dual_issue() => {
                f.write_str(" :: ")?;
                self.write(second, f)
            }
            _ => Ok(()),
        }
    }
}

impl Instruction {
    fn write(&self, op: &Operation, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&op.opcode.mnemonic)?;
        let operands = self.operands(op).join(", ");
        let words = [operands].into_iter().chain(self.modifiers(op));
        words
            .filter(|word| !word.is_empty())
            .try_for_each(|word| write!(f, " {word}"))
    }

    fn operands(&self, op: &Operation) -> Vec<String> {
        let [address, mut data, second] = op.sources;
        let at = &op.addressing;
        let text = |operand: &Operand| operand.is_present().then(|| self.operand(op, operand));
        let or_off = |operand: &Operand| text(operand).or_else(|| Some("off".into()));
        if at.space != Space::Lds {
            data.dwords += second.dwords;
        }
        let list = match (op.op, at.space) {
            (Op::Memory(_), Space::Scalar | Space::ScalarBuffer) => {
                let offset = scalar_offset(op).map_or_else(|| Some(at.offset.to_string()), text);
                vec![text(&op.result), text(&at.base), offset]
            }
            (Op::Memory(_), Space::Flat) => vec![text(&op.result), text(&address), text(&data)],
            (Op::Memory(_), Space::Global | Space::Scratch) => {
                vec![
                    text(&op.result),
                    or_off(&address),
                    text(&data),
                    or_off(&at.base),
                ]
            }
            (Op::Memory(_), Space::Buffer) => {
                let data = text(&data).or_else(|| text(&op.result));
                vec![
                    data,
                    or_off(&address),
                    text(&at.base),
                    text(&at.scalar_offset),
                ]
            }
            (Op::Control(ControlOp::Branch(_)), _) => vec![Some(op.immediate.to_string())],
            _ => {
                let opcode = op.opcode;
                let hidden = match (opcode.form, opcode.encoding) {
                    (Form::Accumulate, _) | (Form::Packed, Encoding::Vop2) => {
                        opcode.sources.len() - 1
                    }
                    (_, Encoding::Sopk) if op.result.is_present() && data.is_present() => 0,
                    _ => usize::MAX,
                };
                let sources = (0..3)
                    .filter(|&index| index != hidden)
                    .map(|index| &op.sources[index]);
                let mask_in = Some(&op.mask_in).filter(|_| opcode.form != Form::VccIn);
                [&op.result, &op.mask_out]
                    .into_iter()
                    .chain(sources)
                    .chain(mask_in)
                    .map(text)
                    .collect()
            }
        };
        list.into_iter().flatten().collect()
    }

    fn operand(&self, op: &Operation, operand: &Operand) -> String {
        let mut text = match operand.location {
            Location::Absent => String::new(),
            Location::Vector(first) => range("v", first, operand.dwords),
            Location::Scalar(first) => self.scalar_name(first, operand.dwords),
            Location::Scc => "src_scc".into(),
            Location::Constant {
                code: code @ 240..=247,
                ..
            } => {
                format!("{:.1}", INLINE_FLOATS[usize::from(code - 240)])
            }
            Location::Constant { code: 248, .. } => "0.15915494".into(),
            Location::Constant {
                code: LITERAL,
                bits,
            } if matches!(operand.ty, Type::F64 | Type::B64) => {
                format!("{:#x}", bits >> 32)
            }
            Location::Constant {
                code: LITERAL,
                bits,
            } => format!("{:#x}", bits as u32),
            Location::Constant {
                code: code @ 235..=238,
                ..
            } => {
                let names = [
                    "shared_base",
                    "shared_limit",
                    "private_base",
                    "private_limit",
                ];
                format!("src_{}", names[usize::from(code - 235)])
            }
            Location::Constant { bits, .. } => (bits as i16).to_string(),
        };
        let packed = op.opcode.form == Form::Packed || is_packed_sum(op);
        let names_half = !packed && !op.sdwa && op.opcode.encoding != Encoding::Vop3p;
        if names_half && operand.ty.bits() == 16 && operand.select == Select::Word(1) {
            text += ".h";
        }
        if operand.sign_extend {
            text = format!("sext({text})");
        }
        if operand.abs && !packed {
            text = format!("|{text}|");
        }
        match operand.location {
            _ if !operand.neg || packed => text,
            Location::Constant { .. } if !operand.abs => format!("neg({text})"),
            _ => format!("-{text}"),
        }
    }

    fn scalar_name(&self, first: u8, dwords: u8) -> String {
        let pair = match first & !1 {
            register::FLAT_SCRATCH if self.generation == Generation::Gfx9 => "flat_scratch",
            register::VCC => "vcc",
            register::EXEC => "exec",
            register::M0 => return if first == register::M0 { "m0" } else { "null" }.into(),
            register::TTMP0.. => return range("ttmp", first - register::TTMP0, dwords),
            _ => return range("s", first, dwords),
        };
        let half = if dwords > 1 {
            ""
        } else {
            ["_lo", "_hi"][usize::from(first % 2)]
        };
        format!("{pair}{half}")
    }

    fn modifiers(&self, op: &Operation) -> Vec<String> {
        let mut list = address_modifiers(op);
        let sources = || op.sources.iter().take(op.opcode.sources.len());
        let mut bits = |name: &str, usual: bool, values: Vec<bool>| {
            if values.iter().any(|&value| value != usual) {
                list.push(bracketed(name, values.into_iter().map(u32::from)));
            }
        };
        let is_high = |source: &Operand| source.select == Select::Word(1);
        match (op.opcode.form, &self.operations[..]) {
            (Form::Packed, [_, high]) if op.opcode.encoding == Encoding::Vop3p => {
                let high = || high.sources.iter().take(op.opcode.sources.len());
                bits("op_sel", false, sources().map(is_high).collect());
                bits("op_sel_hi", true, high().map(is_high).collect());
                bits(
                    "neg_lo",
                    false,
                    sources().map(|source| source.neg).collect(),
                );
                bits("neg_hi", false, high().map(|source| source.neg).collect());
            }
            (Form::Mixed { .. }, _) => {
                bits("op_sel", false, sources().map(is_high).collect());
                bits(
                    "op_sel_hi",
                    false,
                    sources().map(|source| source.ty == Type::F16).collect(),
                );
            }
            _ if is_packed_sum(op) => {
                let words = |source: &Operand| match source.select {
                    Select::Words(low, high) => [low == 1, high == 1],
                    _ => [false, true],
                };
                let [a, b, _] = op.sources.each_ref().map(words);
                bits("op_sel", false, vec![a[0], b[0], op.immediate == 1]);
                bits("op_sel_hi", true, vec![a[1], b[1], true]);
                let [a, b, c] = &op.sources;
                let neg = |factor: &Operand| {
                    factor.neg || op.opcode.form == Form::SignsInNeg && factor.ty.is_signed()
                };
                bits("neg_lo", false, vec![neg(a), neg(b), c.neg]);
                bits("neg_hi", false, vec![a.neg_high, b.neg_high, c.abs]);
            }
            _ if matches!(op.op, Op::Lane(_)) => {
                bits(
                    "op_sel",
                    false,
                    vec![op.immediate & 1 != 0, op.immediate & 2 != 0],
                );
            }
            _ => {}
        }
        if let (Form::ByteIn, Select::Byte(byte @ 1..)) = (op.opcode.form, op.sources[0].select) {
            list.push(format!("byte_sel:{byte}"));
        }
        list.extend(op.clamp.then(|| "clamp".into()));
        list.push(["", "mul:2", "mul:4", "div:2"][usize::from(op.scale)].into());
        if op.sdwa {
            if op.result.is_present() {
                let unused = match op.fill {
                    Fill::Zero => "PAD",
                    Fill::Sign => "SEXT",
                    Fill::Preserve => "PRESERVE",
                };
                list.push(format!(
                    "dst_sel:{} dst_unused:UNUSED_{unused}",
                    op.result.select
                ));
            }
            list.extend(
                (0..2)
                    .zip(sources())
                    .map(|(index, source)| format!("src{index}_sel:{}", source.select)),
            );
        }
        list.extend(op.shuffle.map(|shuffle| shuffle.to_string()));
        list
    }
}

/// Whether it is a dot product or a matrix product whose modifiers are written as lists.
fn is_packed_sum(op: &Operation) -> bool {
    op.opcode.encoding == Encoding::Vop3p
        && matches!(op.opcode.form, Form::Plain | Form::SignsInNeg)
}

fn scalar_offset(op: &Operation) -> Option<&Operand> {
    Some(&op.addressing.scalar_offset)
        .filter(|offset| offset.is_present() && offset.location != Location::Scalar(register::NULL))
}

fn address_modifiers(op: &Operation) -> Vec<String> {
    let at = &op.addressing;
    let offsets = match (op.op, at.space) {
        (
            Op::Memory(
                MemoryOp::LoadPair { .. }
                | MemoryOp::StorePair { .. }
                | MemoryOp::ExchangePair { .. },
            ),
            _,
        ) => {
            vec![("offset0", at.offset & 0xff), ("offset1", at.offset >> 8)]
        }
        (_, Space::Scalar | Space::ScalarBuffer) if scalar_offset(op).is_none() => vec![],
        _ => vec![("offset", at.offset)],
    };
    let enables = [(at.has_index, "idxen"), (at.has_offset, "offen")];
    let enables = enables
        .into_iter()
        .filter(|&(set, _)| set)
        .map(|(_, name)| name.to_owned());
    let offsets = offsets.into_iter().filter(|&(_, value)| value != 0);
    enables
        .chain(offsets.map(|(name, value)| format!("{name}:{value}")))
        .collect()
}

fn range(file: &str, first: u8, dwords: u8) -> String {
    match dwords {
        1 => format!("{file}{first}"),
        _ => format!(
            "{file}[{first}:{}]",
            u32::from(first) + u32::from(dwords) - 1
        ),
    }
}

fn bracketed(name: &str, values: impl Iterator<Item = u32>) -> String {
    let values: Vec<_> = values.map(|value| value.to_string()).collect();
    format!("{name}:[{}]", values.join(","))
}

impl Display for Select {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Byte(index) => write!(f, "BYTE_{index}"),
            Self::Word(index) => write!(f, "WORD_{index}"),
            Self::Words(..) | Self::Dword => f.write_str("DWORD"),
        }
    }
}

impl Display for Shuffle {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let pattern = match self.pattern {
            Pattern::Quad(picks) => {
                bracketed("quad_perm", (0..4).map(|i| u32::from(picks) >> (2 * i) & 3))
            }
            Pattern::Octet(picks) => bracketed("dpp8", (0..8).map(|i| picks >> (3 * i) & 7)),
            Pattern::RowShiftLeft(by) => format!("row_shl:{by}"),
            Pattern::RowShiftRight(by) => format!("row_shr:{by}"),
            Pattern::RowRotateRight(by) => format!("row_ror:{by}"),
            Pattern::RowShare(from) => format!("row_share:{from}"),
            Pattern::RowXor(bits) => format!("row_xmask:{bits}"),
            Pattern::RowMirror => "row_mirror".into(),
            Pattern::RowHalfMirror => "row_half_mirror".into(),
            Pattern::RowBroadcast15 => "row_bcast:15".into(),
            Pattern::RowBroadcast31 => "row_bcast:31".into(),
            Pattern::WaveShiftLeft => "wave_shl:1".into(),
            Pattern::WaveRotateLeft => "wave_rol:1".into(),
            Pattern::WaveShiftRight => "wave_shr:1".into(),
            Pattern::WaveRotateRight => "wave_ror:1".into(),
        };
        f.write_str(&pattern)?;
        if !matches!(self.pattern, Pattern::Octet(_)) {
            write!(
                f,
                " row_mask:{:#x} bank_mask:{:#x}",
                self.row_mask, self.bank_mask
            )?;
            f.write_str(if self.zero_if_invalid {
                " bound_ctrl:1"
            } else {
                ""
            })?;
        }
        f.write_str(if self.fetch_inactive { " fi:1" } else { "" })
    }
}

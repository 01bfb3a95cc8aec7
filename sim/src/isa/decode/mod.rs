//! The decoder. Field positions follow AMD's ISA references and Mesa's `aco_assembler.cpp`.

mod absent;
mod memory;
mod operand;
mod packed;
mod scalar;
mod vector;

use super::table::{self, Encoding, Opcode};
use super::{Generation, Instruction, Op, Operation, WaveSize};

/// Why some words are not an instruction.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The instruction goes on past the words given.
    #[error("the instruction is cut short")]
    Truncated,
    /// The first word names an encoding or an opcode that the chip does not have.
    #[error("{word:#010x} is not an instruction of {}", generation.processor())]
    UnknownOpcode {
        /// The first word.
        word: u32,
        /// The instruction set that lacks it.
        generation: Generation,
    },
    /// The chip has the opcode, but not with these operands or modifiers.
    #[error("{detail}")]
    UnknownField {
        /// The instruction's name.
        mnemonic: &'static str,
        /// What is unknown.
        detail: String,
    },
}

type Result<T> = std::result::Result<T, DecodeError>;

/// Decodes the instruction at the start of `words`. The wave size sets the width of lane masks.
pub fn decode(generation: Generation, wave_size: WaveSize, words: &[u32]) -> Result<Instruction> {
    let mut decoder = Decoder {
        generation,
        wave_size,
        words,
        mnemonic: "",
        bits: 0,
        read: 0,
        len: 0,
        literal: None,
        absent: None,
        lacking: None,
    };
    decoder.extend_to(1)?;
    let operations = match (decoder.operations(), decoder.absent) {
        (_, Some(opcode)) => decoder.skip(opcode)?,
        (operations, None) => operations?,
    };
    match decoder.bits & !decoder.read {
        0 => {
            let words = decoder.len + usize::from(decoder.literal.is_some());
            Ok(Instruction {
                generation,
                size: 4 * words,
                operations,
                lacking: decoder.lacking,
            })
        }
        unread => decoder.refuse(format!(
            "bit {} has no known meaning",
            unread.trailing_zeros()
        )),
    }
}

/// Reads the fields of one instruction, and remembers which bits were given a meaning.
struct Decoder<'a> {
    generation: Generation,
    wave_size: WaveSize,
    words: &'a [u32],
    mnemonic: &'static str,
    /// The words before any literal, the first in the lowest bits.
    bits: u128,
    /// The bits that some field has covered.
    read: u128,
    /// The number of words in `bits`.
    len: usize,
    literal: Option<u32>,
    /// The opcode that stopped the decoding, if the simulator lacks it.
    absent: Option<&'static Opcode>,
    lacking: Option<&'static str>,
}

impl Decoder<'_> {
    fn operations(&mut self) -> Result<Vec<Operation>> {
        let gfx9 = self.generation == Generation::Gfx9;
        let gfx12 = self.generation >= Generation::Gfx12;
        let single = if self.starts_with(0b101111101, 9) {
            self.sop1()
        } else if self.starts_with(0b101111110, 9) {
            self.sopc()
        } else if self.starts_with(0b101111111, 9) {
            self.sopp()
        } else if self.starts_with(0b1011, 4) {
            self.sopk()
        } else if self.starts_with(0b10, 2) {
            self.sop2()
        } else if self.starts_with(0b0111111, 7) {
            return self.short_vector(Encoding::Vop1);
        } else if self.starts_with(0b0111110, 7) {
            return self.short_vector(Encoding::Vopc);
        } else if self.starts_with(0, 1) {
            return self.short_vector(Encoding::Vop2);
        } else if self.starts_with(if gfx9 { 0b110100111 } else { 0b110011000 }, 9) {
            return self.vop3p();
        } else if self.generation >= Generation::Gfx11 && self.starts_with(0b110010, 6) {
            return self.vopd();
        } else if self.starts_with(if gfx9 { 0b110100 } else { 0b110101 }, 6) {
            return self.vop3();
        } else if self.starts_with(if gfx9 { 0b110000 } else { 0b111101 }, 6) {
            self.smem()
        } else if self.starts_with(0b110110, 6) {
            self.ds()
        } else if self.starts_with(if gfx12 { 0b111011 } else { 0b110111 }, 6) {
            self.flat()
        } else if self.starts_with(if gfx12 { 0b110001 } else { 0b111000 }, 6) {
            self.buffer()
        } else {
            self.graphics()
        };
        Ok(vec![single?])
    }

    /// Whether the top `width` bits of the first word are `tag`.
    fn starts_with(&mut self, tag: u32, width: u32) -> bool {
        self.words[0] >> (32 - width) == tag && self.field(32 - width, width) == tag
    }

    fn extend_to(&mut self, len: usize) -> Result<()> {
        let words = self.words.get(..len).ok_or(DecodeError::Truncated)?;
        self.bits = words
            .iter()
            .rev()
            .fold(0, |bits, &word| bits << 32 | u128::from(word));
        self.len = len;
        Ok(())
    }

    fn field(&mut self, lowest: u32, width: u32) -> u32 {
        let mask = ((1 << width) - 1) << lowest;
        self.read |= mask;
        ((self.bits & mask) >> lowest) as u32
    }

    fn signed_field(&mut self, lowest: u32, width: u32) -> i32 {
        (self.field(lowest, width) << (32 - width)).cast_signed() >> (32 - width)
    }

    fn flag(&mut self, bit: u32) -> bool {
        self.field(bit, 1) != 0
    }

    /// The word after the instruction, which all its operands share.
    fn literal(&mut self) -> Result<u32> {
        let word = *self.words.get(self.len).ok_or(DecodeError::Truncated)?;
        Ok(*self.literal.insert(word))
    }

    /// Starts an operation from the opcode in the given field.
    fn begin(&mut self, encoding: Encoding, lowest: u32, width: u32) -> Result<Operation> {
        let number = self.field(lowest, width);
        self.begin_with(table::lookup(self.generation, encoding, number))
    }

    fn begin_with(&mut self, opcode: Option<&'static Opcode>) -> Result<Operation> {
        let opcode = opcode.ok_or_else(|| self.unknown_opcode())?;
        self.mnemonic = &opcode.mnemonic;
        if opcode.op == Op::Absent {
            self.absent = Some(opcode);
            return Err(self.unknown_opcode());
        }
        Ok(Operation::new(opcode))
    }

    /// Notes that the simulator lacks `feature`, if the field has a set bit that was given no meaning.
    fn lacks_rest_of(&mut self, lowest: u32, width: u32, feature: &'static str) {
        let read = (self.read >> lowest) as u32;
        if self.field(lowest, width) & !read != 0 {
            self.lacking = Some(feature);
        }
    }

    fn unknown_opcode(&self) -> DecodeError {
        DecodeError::UnknownOpcode {
            word: self.words[0],
            generation: self.generation,
        }
    }

    fn refuse<T>(&self, detail: String) -> Result<T> {
        Err(DecodeError::UnknownField {
            mnemonic: self.mnemonic,
            detail,
        })
    }
}

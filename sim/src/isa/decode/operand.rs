//! Operand codes.

use std::f64::consts::TAU;

use half::f16;

use super::{Decoder, Result};
use crate::isa::instruction::{INLINE_FLOATS, LITERAL};
use crate::isa::{
    Aperture, Form, Generation, Location, Operand, Operation, Select, Type, register,
};

/// Operand codes from here on are vector registers.
pub(super) const VECTOR: u32 = 256;

impl Decoder<'_> {
    /// The operand with the nine-bit `code`.
    pub(super) fn operand(&mut self, code: u32, ty: Type) -> Result<Operand> {
        let dwords = match ty {
            Type::Void => return Ok(Operand::default()),
            Type::Mask => self.wave_size.lanes() as u32 / 32,
            _ => ty.bits().div_ceil(32),
        };
        self.operand_of(code, ty, dwords as u8)
    }

    /// As `operand`, over any number of registers.
    pub(super) fn operand_of(&mut self, code: u32, ty: Type, dwords: u8) -> Result<Operand> {
        let swapped = self.generation >= Generation::Gfx11;
        let constant = |bits: u64| Location::Constant {
            code: code as u8,
            bits: if dwords == 2 {
                bits
            } else {
                bits & 0xffff_ffff
            },
        };
        let location = match code {
            124 if swapped => Location::Scalar(register::NULL),
            125 if swapped => Location::Scalar(register::M0),
            104 | 105 if self.generation == Generation::Gfx9 => self.lack("XNACK_MASK"),
            125 if self.generation == Generation::Gfx9 => {
                return self.refuse(format!("operand code {code} is unknown"));
            }
            125 => Location::Scalar(register::NULL),
            0..=127 if !code.is_multiple_of(dwords.next_power_of_two().min(4).into()) => {
                let lanes = self.wave_size.lanes();
                return self.refuse(format!(
                    "{dwords} registers of a wave{lanes} cannot start at s{code}"
                ));
            }
            0..=127 => Location::Scalar(code as u8),
            128..=208 | 240..=248 if ty == Type::PairBf16 => {
                constant((inline_constant(code, Type::RawBf16) & 0xffff) * 0x1_0001)
            }
            128..=208 | 240..=248 => constant(inline_constant(code, ty)),
            // The first and the last address of each aperture.
            235..=238 => {
                let aperture = if code < 237 {
                    Aperture::Lds
                } else {
                    Aperture::Scratch
                };
                let low = if code % 2 == 1 { 0 } else { 0xffff_ffff };
                constant((aperture as u64) << 32 | low)
            }
            239 if !swapped => self.lack("the operand POPS_EXITING_WAVE_ID"),
            251 | 252 if !swapped => self.lack("the operands VCCZ and EXECZ"),
            254 if !swapped => self.lack("the operand LDS_DIRECT"),
            253 => Location::Scc,
            255 => constant(match (ty, self.literal()?) {
                (Type::F64 | Type::B64, high) => u64::from(high) << 32,
                (Type::I64, low) => i64::from(low.cast_signed()).cast_unsigned(),
                (_, low) => low.into(),
            }),
            VECTOR.. => Location::Vector((code - VECTOR) as u8),
            _ => return self.refuse(format!("operand code {code} is unknown")),
        };
        Ok(Operand::new(location, ty, dwords))
    }

    fn lack(&mut self, operand: &'static str) -> Location {
        self.lacking = Some(operand);
        Location::Absent
    }

    /// Fills in the source that the opcode's form implies, if source `index` is one.
    pub(super) fn implied_source(
        &mut self,
        op: &Operation,
        index: usize,
    ) -> Result<Option<Operand>> {
        let types = op.opcode.sources;
        Ok(match (op.opcode.form, index) {
            (Form::Accumulate, _) if index + 1 == types.len() => Some(op.result),
            (Form::LiteralFactor, 1) | (Form::LiteralAddend, 2) => {
                Some(self.operand(LITERAL.into(), types[index])?)
            }
            _ => None,
        })
    }

    /// Fills in the sources from a two-source encoding's `codes` and what the form implies.
    pub(super) fn sources(
        &mut self,
        op: &mut Operation,
        codes: [u32; 2],
        operand: fn(&mut Self, u32, Type) -> Result<Operand>,
    ) -> Result<()> {
        let mut codes = codes.into_iter();
        for (index, &ty) in op.opcode.sources.iter().enumerate() {
            op.sources[index] = match self.implied_source(op, index)? {
                Some(implied) => implied,
                None => match codes.next() {
                    Some(code) => operand(self, code, ty)?,
                    // `v_pk_fmac_f16`, whose form already says that it is packed.
                    None => op.result,
                },
            };
        }
        Ok(())
    }

    /// An operand of a short vector encoding, where from GFX11 on the top bit of a 16-bit
    /// register's number picks its half.
    pub(super) fn short_operand(&mut self, code: u32, ty: Type) -> Result<Operand> {
        if self.generation >= Generation::Gfx11 && ty.bits() == 16 && code >= VECTOR {
            let select = Select::Word(u8::from(code & 128 != 0));
            return Ok(Operand {
                select,
                ..self.operand(code & !128, ty)?
            });
        }
        self.operand(code, ty)
    }
}

/// The bits of an inline constant. Integer operands of 16 bits see a float as an f32 (LLVM's
/// `isInlinableLiteralI16`).
fn inline_constant(code: u32, ty: Type) -> u64 {
    let value = match code {
        ..=192 => return (code - 128).into(),
        193..=208 => return (192 - i64::from(code)).cast_unsigned(),
        _ => INLINE_FLOATS.get(code as usize - 240).copied(),
    };
    match ty {
        Type::F16 | Type::RawF16 | Type::PairF16 => {
            f16::from_f64(value.unwrap_or(1.0 / TAU)).to_bits().into()
        }
        Type::RawBf16 => inline_constant(code, Type::F32) >> 16,
        // The hardware's 1/(2 pi) is one step below the nearest f64.
        _ if ty.bits() == 64 => value.map_or(0x3fc4_5f30_6dc9_c882, f64::to_bits),
        _ => (value.unwrap_or(1.0 / TAU) as f32).to_bits().into(),
    }
}

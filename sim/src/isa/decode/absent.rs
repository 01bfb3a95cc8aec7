//! Instructions that the simulator lacks, of which it reads only the opcode and the length.

use super::vector::{DPP8, DPP8_FETCH_INACTIVE, DPP16, SDWA};
use super::{Decoder, Result};
use crate::isa::instruction::LITERAL;
use crate::isa::table::{self, Encoding, Opcode};
use crate::isa::{Generation, Operation};

impl Decoder<'_> {
    /// The encodings of images, typed buffers, exports and interpolation.
    pub(super) fn graphics(&mut self) -> Result<Operation> {
        use Generation::{Gfx9, Gfx10_1, Gfx10_3, Gfx11, Gfx11_5, Gfx12};
        let (encoding, number) = match (self.words[0] >> 24, self.generation) {
            (0xc4..=0xc7, Gfx9) | (0xf8..=0xfb, Gfx10_1 | Gfx10_3 | Gfx11 | Gfx11_5 | Gfx12) => {
                (Encoding::Export, 0)
            }
            (0xd4..=0xd7, Gfx9) | (0xc8..=0xcb, Gfx10_1 | Gfx10_3) => {
                (Encoding::Interpolation, self.field(16, 2))
            }
            (0xcd, Gfx11 | Gfx11_5 | Gfx12) => (Encoding::Interpolation, self.field(16, 7)),
            (0xce, Gfx11 | Gfx11_5 | Gfx12) => (Encoding::LdsDirect, self.field(20, 2)),
            (0xe8..=0xeb, Gfx9 | Gfx11 | Gfx11_5) => (Encoding::TypedBuffer, self.field(15, 4)),
            (0xe8..=0xeb, Gfx10_1 | Gfx10_3) => {
                self.extend_to(2)?;
                (
                    Encoding::TypedBuffer,
                    self.field(53, 1) << 3 | self.field(16, 3),
                )
            }
            (0xf0..=0xf3, Gfx9) => (Encoding::Image, self.field(18, 7)),
            (0xf0..=0xf3, Gfx10_1 | Gfx10_3) => {
                (Encoding::Image, self.field(0, 1) << 7 | self.field(18, 7))
            }
            (0xf0..=0xf3, Gfx11 | Gfx11_5) => (Encoding::Image, self.field(18, 8)),
            (0xd0..=0xd3 | 0xe4..=0xe7, Gfx12) => (Encoding::Image, self.field(14, 8)),
            _ => return Err(self.unknown_opcode()),
        };
        self.begin_with(table::lookup(self.generation, encoding, number))
    }

    /// Passes over the operands of an absent opcode.
    pub(super) fn skip(&mut self, opcode: &'static Opcode) -> Result<Vec<Operation>> {
        let generation = self.generation;
        let is_short = self.words[0] >> 31 == 0;
        let (words, sources): (u32, &[(u32, u32)]) = match opcode.encoding {
            Encoding::Sop1 => (1, &[(0, 8)]),
            Encoding::Sop2 | Encoding::Sopc => (1, &[(0, 8), (8, 8)]),
            Encoding::Sopk | Encoding::Sopp | Encoding::LdsDirect => (1, &[]),
            Encoding::Interpolation if generation < Generation::Gfx11 => (1, &[]),
            Encoding::Vop1 if is_short => (1, &[(0, 9)]),
            Encoding::Vop1 | Encoding::Vop3 | Encoding::Vop3p => (2, &[(32, 9), (41, 9), (50, 9)]),
            Encoding::Flat
            | Encoding::Global
            | Encoding::Scratch
            | Encoding::Buffer
            | Encoding::Image
                if generation == Generation::Gfx12 =>
            {
                (3, &[])
            }
            // The words of addresses that are not in consecutive registers.
            Encoding::Image if generation >= Generation::Gfx11 => (2 + self.field(0, 1), &[]),
            Encoding::Image if generation > Generation::Gfx9 => (2 + self.field(1, 2), &[]),
            _ => (2, &[]),
        };
        self.extend_to(words.min(2) as usize)?;
        let has_more = sources.iter().any(|&(lowest, width)| {
            let code = self.field(lowest, width);
            [LITERAL.into(), DPP8, DPP8_FETCH_INACTIVE, DPP16, SDWA].contains(&code)
        });
        self.extend_to((words + u32::from(has_more)) as usize)?;
        (self.read, self.lacking) = (!0, Some("this instruction"));
        Ok(vec![Operation::new(opcode)])
    }
}

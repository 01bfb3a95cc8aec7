//! How shaders see a buffer: as one type, as structs, or in several ways at once.

use std::cmp::Reverse;

use fastrand::Rng;

use super::number::Number;
use crate::kernel::source::{Block, Integers, Member};
use crate::tensor::DType;

/// What is taken for an index or a count stays below this.
pub const SMALL: u64 = 16;

/// The blocks that a buffer is bound to.
#[derive(Clone, Default)]
pub struct Views(Vec<Block>);

impl Views {
    pub fn add(&mut self, block: &Block) {
        if !self.0.contains(block) {
            self.0.push(block.clone());
        }
    }

    /// Those that some code uses, or else all.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        let is_used = |block: &Block| block.read || block.written;
        let any_is_used = self.0.iter().any(is_used);
        self.0.iter().filter(move |it| is_used(it) || !any_is_used)
    }

    /// The types of the blocks that have only one, in the order of the blocks.
    pub fn dtypes(&self) -> Vec<DType> {
        let mut dtypes = Vec::new();
        for dtype in self.blocks().filter_map(Block::dtype) {
            dtypes.extend((!dtypes.contains(&dtype)).then_some(dtype));
        }
        dtypes
    }

    /// Whether a block has members of several types.
    pub fn has_mixed(&self) -> bool {
        self.blocks().any(|block| block.dtype().is_none())
    }

    /// The floats of the first block that is written, if it has integers too and so has the buffer.
    pub fn written_floats(&self, dtype: DType) -> Vec<Member> {
        let written = self.blocks().find(|block| block.written);
        let mixed = written.filter(|block| block.dtype().is_none() && !dtype.is_float());
        let members = mixed.into_iter().flat_map(|block| &block.members);
        members.filter(|it| it.dtype.is_float()).cloned().collect()
    }

    /// Whether small numbers of this type would make no sense of the buffer, or leave most of it idle.
    pub fn needs_data_by_field(&self, dtype: DType) -> bool {
        let is_packed = |block: &Block| {
            block
                .dtype()
                .is_some_and(|it| it != dtype || it == DType::U8)
                || block.integers != Integers::Numbers
        };
        // A narrower float in the place of a wider one is finite too, but not the reverse.
        let has_narrower_float = || {
            self.dtypes()
                .iter()
                .any(|it| it.is_float() && it.size() < dtype.size())
        };
        match dtype.is_float() {
            _ if self.has_mixed() => true,
            true => has_narrower_float(),
            false => self.blocks().any(is_packed),
        }
    }

    /// Gives every member of every view a random value that suits it. Floats are uniform in [-1, 1).
    pub fn randomize(&self, bytes: &mut [u8], random: &mut Rng) {
        let mut members = Vec::from_iter(self.blocks().flat_map(|block| {
            let is_in_a_struct = block.members.len() > 1;
            (block.members.iter()).map(move |member| (member, block.integers, is_in_a_struct))
        }));
        // Where views overlap the last one holds, so floats come last, and the narrowest of them.
        members.sort_by_key(|(member, integers, _)| {
            let strictness = [Integers::Bits, Integers::Floats, Integers::Numbers];
            let is_any_byte = member.dtype.size() == 1 && *integers != Integers::Floats;
            let rank = strictness
                .iter()
                .position(|it| it == integers)
                .filter(|_| !is_any_byte);
            (
                member.dtype.is_float(),
                rank.filter(|_| !member.dtype.is_float()),
                Reverse(member.dtype.size()),
            )
        });
        for (member, integers, is_in_a_struct) in members {
            let (dtype, size) = (member.dtype, member.dtype.size());
            let is_a_scale = is_in_a_struct && member.axes.len() <= 1;
            member.visit(bytes.len(), &mut |offset| {
                let bits = match (integers, size) {
                    _ if dtype.is_float() => {
                        let value = Number::Float(2.0 * f64::from(random.f32()) - 1.0);
                        value.bits(dtype).unwrap_or_default()
                    }
                    // As an exponent alone it is 2^-15 to 2^-4, and it is finite in every 8-bit format.
                    (Integers::Floats, 1) if is_a_scale => random.u64(0x70..0x7C),
                    (Integers::Bits, _) | (_, 1) => random.u64(..),
                    // Each 16 bits are under 2 in magnitude and far from zero: as a half float, as a
                    // bfloat16, and as the high half of a float.
                    (Integers::Floats, _) => {
                        random.u64(..) & 0x87FF_87FF_87FF_87FF | 0x3800_3800_3800_3800
                    }
                    (Integers::Numbers, _) => random.u64(..SMALL),
                };
                bytes[offset..offset + size].copy_from_slice(&bits.to_le_bytes()[..size]);
            });
        }
    }
}

//! Loads, stores and atomic operations on a block, as the same on its words.

use rspirv::spirv::{Decoration, GlslStd450Op, Op, StorageClass};

use super::{Matrices, Result, Rewriter, WordPointer, emit};
use crate::kernel::KernelError;
use crate::kernel::amdgpu::spirv::Id;
use crate::kernel::grammar::Statement;
use crate::kernel::reflect::malformed;

/// Bounds what whole arrays and structs grow to, as each of their scalars is moved alone.
const MAX_CODE_WORDS: usize = 1 << 23;

fn refusal(what: impl std::fmt::Display) -> KernelError {
    KernelError::Unsupported(format!("{what} in a block whose layout OpenGL lacks"))
}

impl Rewriter<'_> {
    /// Copies an instruction of a function, or what stands for it.
    pub(super) fn statement(&mut self, statement: &Statement) -> Result<()> {
        let &Statement {
            op,
            words,
            result_type,
            result,
            ref uses,
            ..
        } = statement;
        let Some(position) = uses.iter().position(|id| self.places.contains_key(id)) else {
            emit(&mut self.code, op, words);
            return Ok(());
        };
        let mut place = self.places[&uses[position]];
        let value = match (op, position) {
            (Op::AccessChain | Op::InBoundsAccessChain | Op::CopyObject, 0) => {
                for &index in &uses[1..] {
                    place = self.index(place, index)?;
                }
                self.places.insert(result, place);
                return Ok(());
            }
            (Op::Store, 0) => return self.store(place, uses[1]),
            (Op::Load, 0) => self.load(place)?,
            (Op::ArrayLength, 0) => {
                let array = self.part(place, words[3])?.0;
                let (word, stride) = (self.word_type(), self.part(array, 0)?.1);
                let count = self.compute(op, word, &[place.words, 0]);
                let bytes = self.with(Op::IMul, count, 4);
                let bytes = self.with(Op::ISub, bytes, array.fixed);
                self.with(Op::UDiv, bytes, stride)
            }
            // All that treat a signed integer as they do its bits.
            (
                Op::AtomicLoad
                | Op::AtomicExchange
                | Op::AtomicCompareExchange
                | Op::AtomicIIncrement
                | Op::AtomicIDecrement
                | Op::AtomicIAdd
                | Op::AtomicISub
                | Op::AtomicUMin
                | Op::AtomicUMax
                | Op::AtomicAnd
                | Op::AtomicOr
                | Op::AtomicXor,
                0,
            ) => {
                let (word, mut operands) = (self.word_type(), uses.clone());
                operands[0] = self.pointer(place, 0);
                let first_value = if op == Op::AtomicCompareExchange {
                    4
                } else {
                    3
                };
                for value in &mut operands[first_value..] {
                    *value = self.compute(Op::Bitcast, word, &[*value]);
                }
                let old = self.compute(op, word, &operands);
                self.compute(Op::Bitcast, result_type, &[old])
            }
            _ => return Err(refusal(format!("Op{op:?}"))),
        };
        emit(
            &mut self.code,
            Op::CopyObject,
            &[result_type, result, value],
        );
        Ok(())
    }

    /// A part of a composite, and how far apart such parts lie.
    fn part(&self, whole: WordPointer, index: u32) -> Result<(WordPointer, u32)> {
        let (declared, module) = (self.declared, &self.declared.module);
        let (ty, mut part) = (declared.get(whole.ty)?, whole);
        part.ty = ty.word(if ty.op == Op::TypeStruct {
            index as usize
        } else {
            0
        })?;
        let (start, stride) = match ty.op {
            Op::TypeStruct => {
                part.matrices = Matrices::of(declared, whole.ty, index);
                (
                    module.member_decoration(whole.ty, index, Decoration::Offset),
                    Some(0),
                )
            }
            Op::TypeMatrix if whole.matrices.are_row_major => {
                part.is_scattered = true;
                (
                    Some(0),
                    Some(declared.size(declared.get(part.ty)?.word(0)?)? as u32),
                )
            }
            Op::TypeMatrix => (Some(0), Some(whole.matrices.stride)),
            Op::TypeVector if whole.is_scattered => (Some(0), Some(whole.matrices.stride)),
            Op::TypeVector => (Some(0), Some(declared.size(part.ty)? as u32)),
            _ => (
                Some(0),
                module.decoration(whole.ty, Decoration::ArrayStride),
            ),
        };
        let (start, stride) = start
            .zip(stride)
            .ok_or_else(|| malformed("a block has no layout"))?;
        part.fixed = (whole.fixed.wrapping_add(start)).wrapping_add(index.wrapping_mul(stride));
        Ok((part, stride))
    }

    fn index(&mut self, whole: WordPointer, mut index: Id) -> Result<WordPointer> {
        let declared = self.declared;
        if let Ok(index) = declared.integer(index) {
            return Ok(self.part(whole, index)?.0);
        }
        let ((mut part, stride), word) = (self.part(whole, 0)?, self.word_type());
        let ty = declared.module.result_types.get(&index).copied();
        if declared.size(ty.unwrap_or_default())? != size_of::<u32>() {
            index = self.compute(Op::UConvert, word, &[index]);
        }
        let bytes = self.with(Op::IMul, index, stride);
        part.computed = Some(match whole.computed {
            Some(before) => self.compute(Op::IAdd, word, &[before, bytes]),
            None => bytes,
        });
        Ok(part)
    }

    /// The bits of `mask` in the offset of a byte, once that is shifted right.
    fn offset(&mut self, place: WordPointer, further: u32, shift: u32, mask: u32) -> Id {
        let fixed = place.fixed.wrapping_add(further);
        let Some(computed) = place.computed else {
            return self.constant(fixed >> shift & mask);
        };
        let bytes = self.with(Op::IAdd, computed, fixed);
        let shifted = self.with(Op::ShiftRightLogical, bytes, shift);
        self.with(Op::BitwiseAnd, shifted, mask)
    }

    /// To the word that holds the byte this far into a place.
    fn pointer(&mut self, place: WordPointer, further: u32) -> Id {
        let mut chain = vec![place.words, self.constant(0)];
        if place.class == StorageClass::StorageBuffer {
            chain.push(self.offset(place, further, 2, u32::MAX));
        } else {
            chain.push(self.offset(place, further, 4, u32::MAX));
            chain.push(self.offset(place, further, 2, 3));
        }
        let word = self.word_type();
        let ty = self.global(Op::TypePointer, &[place.class as u32, word]);
        self.compute(Op::AccessChain, ty, &chain)
    }

    /// The parts of a composite, or none for a scalar.
    fn parts(&self, place: WordPointer) -> Result<Option<std::ops::Range<u32>>> {
        let ty = self.declared.get(place.ty)?;
        let count = match ty.op {
            // The last word of a buffer of these may be cut short, and a store would touch a neighbour.
            Op::TypeInt | Op::TypeFloat
                if ty.word(0)? < 32 && place.class == StorageClass::StorageBuffer =>
            {
                return Err(refusal(format!("{}-bit values", ty.word(0)?)));
            }
            Op::TypeInt | Op::TypeFloat => return Ok(None),
            Op::TypeStruct => ty.operands.len(),
            _ => self.declared.length(ty)?.unwrap_or(0),
        };
        match (1..usize::from(u16::MAX) - 3).contains(&count) && self.code.len() < MAX_CODE_WORDS {
            true => Ok(Some(0..count as u32)),
            false => Err(refusal("a very large array as a whole")),
        }
    }

    fn load(&mut self, place: WordPointer) -> Result<Id> {
        if let Some(parts) = self.parts(place)? {
            let parts = parts.map(|index| self.load(self.part(place, index)?.0));
            let parts = parts.collect::<Result<Vec<_>>>()?;
            return Ok(self.compute(Op::CompositeConstruct, place.ty, &parts));
        }
        let (ty, word) = (self.declared.get(place.ty)?, self.word_type());
        let mut fetch = |further| {
            let pointer = self.pointer(place, further);
            self.compute(Op::Load, word, &[pointer])
        };
        let bits = match ty.word(0)? {
            32 => fetch(0),
            64 => {
                let halves = [fetch(0), fetch(4)];
                let pair = self.global(Op::TypeVector, &[word, 2]);
                let both = self.compute(Op::CompositeConstruct, pair, &halves);
                if ty.op == Op::TypeFloat {
                    return Ok(self.extended(GlslStd450Op::PackDouble2x32, place.ty, both));
                }
                let wide = self.global(Op::TypeInt, &[64, 0]);
                self.compute(Op::Bitcast, wide, &[both])
            }
            width => {
                let (whole, byte) = (fetch(0), self.offset(place, 0, 0, 3));
                let shift = self.with(Op::IMul, byte, 8);
                let low = self.compute(Op::ShiftRightLogical, word, &[whole, shift]);
                if ty.op == Op::TypeFloat {
                    // A driver may have half floats, and no integers of their width.
                    let pair = self.global(Op::TypeVector, &[place.ty, 2]);
                    let both = self.compute(Op::Bitcast, pair, &[low]);
                    return Ok(self.compute(Op::CompositeExtract, place.ty, &[both, 0]));
                }
                let narrow = self.global(Op::TypeInt, &[width, 0]);
                self.compute(Op::UConvert, narrow, &[low])
            }
        };
        Ok(self.compute(Op::Bitcast, place.ty, &[bits]))
    }

    fn store(&mut self, place: WordPointer, value: Id) -> Result<()> {
        if let Some(mut parts) = self.parts(place)? {
            return parts.try_for_each(|index| {
                let part = self.part(place, index)?.0;
                let value = self.compute(Op::CompositeExtract, part.ty, &[value, index]);
                self.store(part, value)
            });
        }
        let word = self.word_type();
        let halves = if self.declared.size(place.ty)? == size_of::<u64>() {
            let pair = self.global(Op::TypeVector, &[word, 2]);
            let both = if self.declared.get(place.ty)?.op == Op::TypeFloat {
                self.extended(GlslStd450Op::UnpackDouble2x32, pair, value)
            } else {
                let wide = self.global(Op::TypeInt, &[64, 0]);
                let bits = self.compute(Op::Bitcast, wide, &[value]);
                self.compute(Op::Bitcast, pair, &[bits])
            };
            Vec::from([0, 1].map(|half| self.compute(Op::CompositeExtract, word, &[both, half])))
        } else {
            vec![self.compute(Op::Bitcast, word, &[value])]
        };
        for (bits, further) in halves.into_iter().zip([0, 4]) {
            let pointer = self.pointer(place, further);
            emit(&mut self.code, Op::Store, &[pointer, bits]);
        }
        Ok(())
    }
}

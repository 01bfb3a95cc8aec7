//! Sets of registers, and those that an instruction reads and writes.

use crate::isa::{
    Condition, ControlOp, Instruction, Location, Op, Operand, Operation, WaveSize, register,
};

/// A bit for each vector register, and then for each scalar one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::shader) struct Registers([u64; 6]);

impl Registers {
    pub(in crate::shader) fn of(operands: impl IntoIterator<Item = Operand>) -> Self {
        let mut set = Self::default();
        for operand in operands {
            let (first, end) = match operand.location {
                Location::Vector(first) => (usize::from(first), 256),
                Location::Scalar(first) if first != register::NULL => {
                    (256 + usize::from(first), 384)
                }
                _ => continue,
            };
            for index in first..end.min(first + usize::from(operand.dwords)) {
                set.0[index / 64] |= 1 << (index % 64);
            }
        }
        set
    }

    pub(in crate::shader) fn read_by(instruction: &Instruction, size: WaveSize) -> Self {
        Self::of(
            instruction
                .operations
                .iter()
                .flat_map(|it| sources(it, size)),
        )
    }

    pub(in crate::shader) fn written_by(instruction: &Instruction) -> Self {
        Self::of(instruction.operations.iter().flat_map(results))
    }

    #[inline(always)]
    pub(in crate::shader) fn meets(&self, other: &Self) -> bool {
        (self.0.iter().zip(&other.0)).fold(0, |any, (a, b)| any | a & b) != 0
    }

    #[inline(always)]
    pub(in crate::shader) fn add(&mut self, other: &Self) {
        self.0 = std::array::from_fn(|word| self.0[word] | other.0[word]);
    }

    pub(super) fn remove(&mut self, other: &Self) {
        self.0 = std::array::from_fn(|word| self.0[word] & !other.0[word]);
    }

    pub(super) fn first_shared_with(&self, other: &Self) -> Option<Location> {
        let both = Self(std::array::from_fn(|word| self.0[word] & other.0[word]));
        self.meets(other).then(|| both.iter().next())?
    }

    pub(in crate::shader) fn iter(&self) -> impl Iterator<Item = Location> {
        let members = (0..384).filter(|index| self.0[index / 64] >> (index % 64) & 1 != 0);
        members.map(|index| match u8::try_from(index) {
            Ok(vector) => Location::Vector(vector),
            Err(_) => Location::Scalar(index as u8),
        })
    }
}

pub(super) fn sources(operation: &Operation, size: WaveSize) -> [Operand; 6] {
    let mask_in = match operation.op {
        Op::Control(ControlOp::Branch(Condition::AnyVcc(_))) => {
            Operand::scalar(register::VCC, (size.lanes() / 32) as u8)
        }
        _ => operation.mask_in,
    };
    let ([a, b, c], at) = (operation.sources, &operation.addressing);
    [a, b, c, mask_in, at.base, at.scalar_offset]
}

pub(super) fn results(operation: &Operation) -> [Operand; 2] {
    [operation.result, operation.mask_out]
}

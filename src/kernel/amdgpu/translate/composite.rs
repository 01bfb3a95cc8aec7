//! Building composites and taking them apart. Most of this emits no code.

use rspirv::spirv::Op;

use super::llvm::{Scalar, Sign, Ty};
use super::types::Kind;
use super::{Instruction, Result, Translator, malformed, require};

/// The component of `OpVectorShuffle` that has no source.
const UNDEFINED_COMPONENT: u32 = u32::MAX;

impl Translator<'_> {
    /// Gives `None` for an instruction of another family.
    pub(super) fn composite(&self, instruction: &Instruction<'_>) -> Result<Option<Vec<Scalar>>> {
        let ir = self.ir;
        let operand = |index| self.operand(instruction, index);
        let is_component = |index: Scalar, position| {
            ir.equal(
                ir.resize(index, Ty::I32, Sign::Unsigned),
                Scalar::u32(position),
            )
        };
        Ok(Some(match instruction.op {
            // Zeros: LLVM's own undefined values are more dangerous than SPIR-V's.
            Op::Undef => self
                .ty(instruction.result_type)?
                .scalars()?
                .into_iter()
                .map(|ty| ty.constant(0))
                .collect(),
            Op::CopyLogical => operand(0)?.to_vec(),
            Op::CooperativeMatrixLengthKHR => vec![self.matrix_length(instruction)?],
            Op::CompositeConstruct
                if let Kind::Cooperative { fragment, .. } =
                    self.ty(instruction.result_type)?.kind =>
            {
                vec![self.scalar(instruction.word(0)?)?; fragment.count as usize]
            }
            Op::CompositeConstruct => {
                let expected = self.ty(instruction.result_type)?.scalars()?.len();
                let mut scalars = Vec::with_capacity(expected);
                for index in 0..instruction.operands.len() {
                    scalars.extend(operand(index)?);
                    require(scalars.len() <= expected, "a composite has too many parts")?;
                }
                scalars
            }
            Op::CompositeExtract => {
                let whole = self.value(instruction.word(0)?)?;
                whole.scalars[whole.ty.select(instruction.rest(1))?].to_vec()
            }
            Op::CompositeInsert => {
                let (part, whole) = (operand(0)?, self.value(instruction.word(1)?)?);
                let mut scalars = whole.scalars.to_vec();
                scalars.splice(whole.ty.select(instruction.rest(2))?, part.iter().copied());
                scalars
            }
            Op::VectorShuffle => {
                let (sources, zero) = (
                    [operand(0)?, operand(1)?].concat(),
                    self.result_component(instruction)?.constant(0),
                );
                let pick = |&index: &u32| match index {
                    UNDEFINED_COMPONENT => Ok(zero),
                    _ => sources
                        .get(index as usize)
                        .copied()
                        .ok_or_else(|| malformed("a shuffle picks a missing component")),
                };
                instruction
                    .rest(2)
                    .iter()
                    .map(pick)
                    .collect::<Result<_>>()?
            }
            Op::VectorExtractDynamic => {
                let (index, zero) = (
                    self.scalar(instruction.word(1)?)?,
                    self.result_component(instruction)?.constant(0),
                );
                vec![(0..).zip(operand(0)?).fold(zero, |found, (i, &component)| {
                    ir.select(is_component(index, i), component, found)
                })]
            }
            Op::VectorInsertDynamic => {
                let (new, index) = (
                    self.scalar(instruction.word(1)?)?,
                    self.scalar(instruction.word(2)?)?,
                );
                (0..)
                    .zip(operand(0)?)
                    .map(|(i, &old)| ir.select(is_component(index, i), new, old))
                    .collect()
            }
            Op::Any => vec![
                operand(0)?
                    .iter()
                    .fold(Scalar::FALSE, |any, &next| ir.or(any, next)),
            ],
            Op::All => vec![
                operand(0)?
                    .iter()
                    .fold(Scalar::TRUE, |all, &next| ir.and(all, next)),
            ],
            _ => return Ok(None),
        }))
    }
}

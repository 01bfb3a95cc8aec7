//! Subgroup operations. A subgroup is a wave.

use rspirv::spirv::{GroupOperation, Op};

use super::combine::{Combiner, Span};
use super::llvm::{IntOp, Scalar, Scope, Sign, Ty};
use super::{Instruction, Result, Translator, refuse, require, successor, unsupported};

impl Translator<'_> {
    pub(super) fn subgroup(&mut self, instruction: &Instruction<'_>) -> Result<Vec<Scalar>> {
        let instruction = &match successor(instruction.op) {
            Some(op) => instruction.nested(op, 0),
            None if self.scope(instruction.word(0)?)? == Scope::Wavefront => {
                instruction.nested(instruction.op, 1)
            }
            None => return Err(unsupported("group operations on more than a subgroup")),
        };
        self.progress.subgroup_operations += 1;
        let (ir, wave) = (self.ir, self.wave());
        let scalar = |index| self.scalar(instruction.word(index)?);
        let number = |index| scalar(index).map(|number| ir.resize(number, Ty::I32, Sign::Unsigned));
        let mask = |index| wave.vector_to_mask(self.operand(instruction, index)?);
        let each = |operation: &dyn Fn(Scalar) -> Scalar| {
            Ok(self
                .operand(instruction, 0)?
                .iter()
                .copied()
                .map(operation)
                .collect())
        };
        let from_lane = |lane| each(&|value| wave.shuffle(value, lane));
        let across = |mask| each(&|value| wave.shuffle_xor(value, mask));
        let has_lane =
            |mask, lane| ir.resize(ir.int(IntOp::LShr, mask, lane), Ty::BOOL, Sign::Unsigned);
        let result =
            |number| Ok(ir.resize(number, self.result_component(instruction)?, Sign::Unsigned));
        let only = match instruction.op {
            Op::GroupNonUniformElect => {
                ir.not(ir.is_nonzero(ir.and(wave.active_lanes(), wave.lanes_below())))
            }
            Op::GroupNonUniformAny => wave.any(scalar(0)?),
            Op::GroupNonUniformAll => ir.not(wave.any(ir.not(scalar(0)?))),
            Op::GroupNonUniformAllEqual => {
                let differences: Vec<_> = each(&|value| wave.differs_from_first(value))?;
                ir.not(
                    wave.any(
                        differences
                            .into_iter()
                            .fold(Scalar::FALSE, |any, next| ir.or(any, next)),
                    ),
                )
            }

            Op::GroupNonUniformBallot => return Ok(wave.mask_to_vector(wave.ballot(scalar(0)?))),
            Op::GroupNonUniformInverseBallot => has_lane(mask(0)?, wave.lane()),
            Op::GroupNonUniformBallotBitExtract => has_lane(mask(0)?, number(1)?),
            Op::GroupNonUniformBallotFindLSB => result(ir.lowest_bit(mask(0)?))?,
            Op::GroupNonUniformBallotFindMSB => result(ir.highest_bit(mask(0)?))?,
            Op::GroupNonUniformBallotBitCount => {
                let counted = match self.span(instruction)? {
                    Span::Cluster(_) => wave.all_lanes(),
                    Span::UpTo => wave.lanes_up_to(),
                    Span::Below => wave.lanes_below(),
                };
                result(ir.count_ones(ir.and(mask(1)?, counted)))?
            }

            Op::GroupNonUniformBroadcastFirst => return each(&|value| wave.first(value)),
            Op::GroupNonUniformBroadcast => {
                return number(1).and_then(|lane| each(&|value| wave.broadcast(value, lane)));
            }
            Op::GroupNonUniformShuffle => return from_lane(number(1)?),
            Op::GroupNonUniformShuffleXor => return across(number(1)?),
            Op::GroupNonUniformShuffleUp => return from_lane(ir.sub(wave.lane(), number(1)?)),
            Op::GroupNonUniformShuffleDown => return from_lane(ir.add(wave.lane(), number(1)?)),
            Op::GroupNonUniformQuadBroadcast => {
                let lane = ir.or(ir.and(wave.lane(), Scalar::u32(!3)), number(1)?);
                return each(&|value| wave.shuffle_in_half(value, lane));
            }
            // Directions 0, 1 and 2 are horizontal, vertical and diagonal.
            Op::GroupNonUniformQuadSwap => {
                return across(ir.add(number(1)?, Scalar::u32(1)));
            }

            op => {
                let (combiner, span) = (
                    Combiner::of(op).ok_or_else(|| refuse(op))?,
                    self.span(instruction)?,
                );
                return Ok(self
                    .operand(instruction, 1)?
                    .iter()
                    .map(|&value| wave.combine(combiner, span, value))
                    .collect());
            }
        };
        Ok(vec![only])
    }

    fn span(&self, instruction: &Instruction<'_>) -> Result<Span> {
        match instruction.enumerant(0, GroupOperation::from_u32)? {
            GroupOperation::Reduce => Ok(Span::Cluster(self.wave_size)),
            GroupOperation::InclusiveScan => Ok(Span::UpTo),
            GroupOperation::ExclusiveScan => Ok(Span::Below),
            GroupOperation::ClusteredReduce => {
                let size = self.constant(instruction.word(2)?)?;
                require(
                    size.is_power_of_two(),
                    "the size of a cluster is not a power of two",
                )?;
                Ok(Span::Cluster(size.min(self.wave_size)))
            }
            _ => Err(unsupported("partitioned subgroup operations")),
        }
    }
}

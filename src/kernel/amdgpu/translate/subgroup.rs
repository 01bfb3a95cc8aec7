//! Subgroup operations. A subgroup is a wave.
//!
//! The same IR serves waves of 32 and of 64: masks of lanes have 64 bits, and the size is an
//! intrinsic that LLVM folds once it knows the target.

use rspirv::spirv::{GroupOperation, Op};

use super::llvm::{Builder, FloatPredicate, IntOp, Predicate, Scalar, Scope, Sign, Ty};
use super::{Instruction, Result, Translator, malformed, refuse, require, successor, unsupported};

const LARGEST_WAVE: u32 = 64;

impl Translator<'_> {
    pub(super) fn subgroup(&mut self, instruction: &Instruction<'_>) -> Result<Vec<Scalar>> {
        let instruction = &match successor(instruction.op) {
            Some(op) => instruction.nested(op, 0),
            None if self.scope(instruction.word(0)?)? == Scope::Wavefront => {
                instruction.nested(instruction.op, 1)
            }
            None => return Err(unsupported("group operations on more than a subgroup")),
        };
        self.subgroup_operations += 1;
        let (ir, wave) = (self.ir, Subgroup(self.ir));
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
            Op::GroupNonUniformShuffleXor => return from_lane(ir.xor(wave.lane(), number(1)?)),
            Op::GroupNonUniformShuffleUp => return from_lane(ir.sub(wave.lane(), number(1)?)),
            Op::GroupNonUniformShuffleDown => return from_lane(ir.add(wave.lane(), number(1)?)),
            Op::GroupNonUniformQuadBroadcast => {
                return from_lane(ir.or(ir.and(wave.lane(), Scalar::u32(!3)), number(1)?));
            }
            // Directions 0, 1 and 2 are horizontal, vertical and diagonal.
            Op::GroupNonUniformQuadSwap => {
                return from_lane(ir.xor(wave.lane(), ir.add(number(1)?, Scalar::u32(1))));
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
            GroupOperation::Reduce => Ok(Span::Cluster(LARGEST_WAVE)),
            GroupOperation::InclusiveScan => Ok(Span::UpTo),
            GroupOperation::ExclusiveScan => Ok(Span::Below),
            GroupOperation::ClusteredReduce => {
                let size = self.constant(instruction.word(2)?)?;
                require(
                    size.is_power_of_two(),
                    "the size of a cluster is not a power of two",
                )?;
                Ok(Span::Cluster(size.min(LARGEST_WAVE)))
            }
            _ => Err(unsupported("partitioned subgroup operations")),
        }
    }
}

/// The lanes whose values go into a lane's result.
#[derive(Clone, Copy)]
enum Span {
    /// Those in the same aligned group of this size.
    Cluster(u32),
    UpTo,
    Below,
}

#[derive(Clone, Copy)]
enum Combiner {
    Int(IntOp),
    FloatAdd,
    FloatMul,
    FloatMin,
    FloatMax,
}

impl Combiner {
    fn of(op: Op) -> Option<Self> {
        Some(match op {
            Op::GroupNonUniformIAdd => Self::Int(IntOp::Add),
            Op::GroupNonUniformIMul => Self::Int(IntOp::Mul),
            Op::GroupNonUniformSMin => Self::Int(IntOp::SMin),
            Op::GroupNonUniformSMax => Self::Int(IntOp::SMax),
            Op::GroupNonUniformUMin => Self::Int(IntOp::UMin),
            Op::GroupNonUniformUMax => Self::Int(IntOp::UMax),
            Op::GroupNonUniformBitwiseAnd | Op::GroupNonUniformLogicalAnd => Self::Int(IntOp::And),
            Op::GroupNonUniformBitwiseOr | Op::GroupNonUniformLogicalOr => Self::Int(IntOp::Or),
            Op::GroupNonUniformBitwiseXor | Op::GroupNonUniformLogicalXor => Self::Int(IntOp::Xor),
            Op::GroupNonUniformFAdd => Self::FloatAdd,
            Op::GroupNonUniformFMul => Self::FloatMul,
            Op::GroupNonUniformFMin => Self::FloatMin,
            Op::GroupNonUniformFMax => Self::FloatMax,
            _ => return None,
        })
    }

    fn identity(self, ir: &Builder, ty: Ty) -> Scalar {
        match self {
            Self::Int(IntOp::Mul) => ty.constant(1),
            Self::Int(IntOp::And | IntOp::UMin) => ty.all_ones(),
            Self::Int(IntOp::SMin) => ir.not(ty.sign_bit()),
            Self::Int(IntOp::SMax) => ty.sign_bit(),
            Self::Int(_) | Self::FloatAdd => ty.constant(0),
            Self::FloatMul => ir.literal(ty, 1.0).scalar,
            Self::FloatMin => ir.literal(ty, f64::INFINITY).scalar,
            Self::FloatMax => ir.literal(ty, f64::NEG_INFINITY).scalar,
        }
    }

    fn apply(self, ir: &Builder, a: Scalar, b: Scalar) -> Scalar {
        match self {
            Self::Int(op) => ir.int(op, a, b),
            Self::FloatAdd => (ir.float(a) + ir.float(b)).scalar,
            Self::FloatMul => (ir.float(a) * ir.float(b)).scalar,
            Self::FloatMin => ir.float(a).min(ir.float(b)).scalar,
            Self::FloatMax => ir.float(a).max(ir.float(b)).scalar,
        }
    }
}

/// Emits code that looks across the lanes of a wave.
#[derive(Clone, Copy)]
pub struct Subgroup<'b>(pub &'b Builder);

impl Subgroup<'_> {
    pub fn size(self) -> Scalar {
        self.0.call(Ty::I32, "amdgcn.wavefrontsize", &[])
    }

    pub fn lane(self) -> Scalar {
        let (ir, all) = (self.0, Ty::I32.all_ones());
        let low = ir.call(Ty::I32, "amdgcn.mbcnt.lo", &[all, Scalar::u32(0)]);
        ir.select(
            ir.equal(self.size(), Scalar::u32(32)),
            low,
            ir.call(Ty::I32, "amdgcn.mbcnt.hi", &[all, low]),
        )
    }

    pub fn all_lanes(self) -> Scalar {
        self.0.low_bits(Ty::I64, self.size())
    }

    pub fn lanes_below(self) -> Scalar {
        self.0
            .not(self.0.int(IntOp::Shl, Ty::I64.all_ones(), self.lane()))
    }

    pub fn lanes_up_to(self) -> Scalar {
        self.0
            .not(self.0.int(IntOp::Shl, Ty::I64.constant(!1), self.lane()))
    }

    /// SPIR-V holds a mask in four words.
    pub fn mask_to_vector(self, mask: Scalar) -> Vec<Scalar> {
        self.0.repack(&[mask, Ty::I64.constant(0)], Ty::I32)
    }

    fn vector_to_mask(self, words: &[Scalar]) -> Result<Scalar> {
        match *self.0.repack(words, Ty::I64) {
            [mask, _] => Ok(self.0.and(mask, self.all_lanes())),
            _ => Err(malformed("a ballot is not four words")),
        }
    }

    fn ballot(self, vote: Scalar) -> Scalar {
        self.0.expect(vote.ty == Ty::BOOL);
        self.0.call(Ty::I64, "amdgcn.ballot.i64", &[vote])
    }

    fn active_lanes(self) -> Scalar {
        self.ballot(Scalar::TRUE)
    }

    fn any(self, vote: Scalar) -> Scalar {
        self.0.is_nonzero(self.ballot(vote))
    }

    fn differs_from_first(self, value: Scalar) -> Scalar {
        let (ir, first) = (self.0, self.first(value));
        match value.ty {
            Ty::Float(_) => ir
                .float(value)
                .compare(FloatPredicate::Une, ir.float(first)),
            _ => ir.compare(Predicate::Ne, value, first),
        }
    }

    /// Moves a value of any width between lanes, a word at a time.
    fn by_words(self, value: Scalar, fetch: impl Fn(Scalar) -> Scalar) -> Scalar {
        let (ir, ty) = (self.0, value.ty);
        let padded = Ty::Int(ty.width().max(32));
        let words = ir.repack(
            &[ir.resize(ir.bitcast(value, ty.as_int()), padded, Sign::Unsigned)],
            Ty::I32,
        );
        let fetched: Vec<_> = words
            .into_iter()
            .map(|word| ir.freeze(fetch(word)))
            .collect();
        ir.bitcast(
            ir.resize(ir.repack(&fetched, padded)[0], ty.as_int(), Sign::Unsigned),
            ty,
        )
    }

    fn first(self, value: Scalar) -> Scalar {
        self.by_words(value, |word| {
            self.0.call(Ty::I32, "amdgcn.readfirstlane.i32", &[word])
        })
    }

    /// `lane` must be the same in every lane.
    fn broadcast(self, value: Scalar, lane: Scalar) -> Scalar {
        self.by_words(value, |word| {
            self.0.call(Ty::I32, "amdgcn.readlane.i32", &[word, lane])
        })
    }

    fn shuffle(self, value: Scalar, lane: Scalar) -> Scalar {
        let byte = self.0.mul(lane, Scalar::u32(4));
        self.by_words(value, |word| {
            self.0.call(Ty::I32, "amdgcn.ds.bpermute", &[byte, word])
        })
    }

    /// A reduction or a scan over the active lanes.
    fn combine(self, combiner: Combiner, span: Span, value: Scalar) -> Scalar {
        let ir = self.0;
        // Fused with the product that made `value`, a sum would differ from lane to lane.
        ir.set_exact(true);
        let (active, result) = (self.active_lanes(), ir.slot(value.ty));
        ir.either(
            ir.equal(active, self.all_lanes()),
            || ir.set(result, self.combine_by_doubling(combiner, span, value)),
            || ir.set(result, self.combine_in_turn(combiner, span, value, active)),
        );
        ir.get(result)
    }

    /// Takes logarithmic time, but passes partial results through every lane.
    fn combine_by_doubling(self, combiner: Combiner, span: Span, mut value: Scalar) -> Scalar {
        let (ir, lane) = (self.0, self.lane());
        let from_below = |value, distance| {
            (
                ir.compare(Predicate::Uge, lane, distance),
                self.shuffle(value, ir.sub(lane, distance)),
            )
        };
        let reach = if let Span::Cluster(size) = span {
            size
        } else {
            LARGEST_WAVE
        };
        for distance in (0..reach.ilog2()).map(|step| Scalar::u32(1 << step)) {
            let (exists, other) = match span {
                Span::Cluster(_) => (Scalar::TRUE, self.shuffle(value, ir.xor(lane, distance))),
                Span::UpTo | Span::Below => from_below(value, distance),
            };
            let exists = ir.and(exists, ir.compare(Predicate::Ult, distance, self.size()));
            value = ir.select(exists, combiner.apply(ir, other, value), value);
        }
        if let Span::Below = span {
            let (exists, previous) = from_below(value, Scalar::u32(1));
            value = ir.select(exists, previous, combiner.identity(ir, value.ty));
        }
        value
    }

    /// Visits the `active` lanes one by one.
    fn combine_in_turn(
        self,
        combiner: Combiner,
        span: Span,
        value: Scalar,
        active: Scalar,
    ) -> Scalar {
        let (ir, lane) = (self.0, self.lane());
        let (total, unvisited) = (
            ir.slot_with(combiner.identity(ir, value.ty)),
            ir.slot_with(active),
        );
        let (again, done) = (ir.label(), ir.label());
        ir.jump(again);
        ir.begin(again);
        let (lanes, so_far) = (ir.get(unvisited), ir.get(total));
        let source = ir.resize(ir.lowest_bit(lanes), Ty::I32, Sign::Unsigned);
        let counts = match span {
            Span::Cluster(size) => {
                ir.compare(Predicate::Ult, ir.xor(source, lane), Scalar::u32(size))
            }
            Span::UpTo => ir.compare(Predicate::Ule, source, lane),
            Span::Below => ir.compare(Predicate::Ult, source, lane),
        };
        ir.set(
            total,
            ir.select(
                counts,
                combiner.apply(ir, so_far, self.broadcast(value, source)),
                so_far,
            ),
        );
        let others = ir.and(lanes, ir.sub(lanes, Ty::I64.constant(1)));
        ir.set(unvisited, others);
        ir.branch(ir.is_nonzero(others), again, done);
        ir.begin(done);
        ir.get(total)
    }
}

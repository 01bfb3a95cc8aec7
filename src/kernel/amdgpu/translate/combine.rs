//! Reductions and scans over the active lanes of a wave.

use rspirv::spirv::Op;

use super::llvm::{Builder, IntOp, Predicate, Scalar, Sign, Ty};
use super::wave::{HALF, ROW_HALF_MIRROR, ROW_MIRROR, Wave};

/// The lanes whose values go into a lane's result.
#[derive(Clone, Copy)]
pub enum Span {
    /// Those in the same aligned group of this size.
    Cluster(u32),
    UpTo,
    Below,
}

#[derive(Clone, Copy)]
pub enum Combiner {
    Int(IntOp),
    FloatAdd,
    FloatMul,
    FloatMin,
    FloatMax,
}

impl Combiner {
    pub fn of(op: Op) -> Option<Self> {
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

impl Wave<'_> {
    pub fn combine(self, combiner: Combiner, span: Span, value: Scalar) -> Scalar {
        let ir = self.ir;
        // Fused with the product that made `value`, a sum would differ from lane to lane.
        ir.set_exact(true);
        let (active, result) = (self.active_lanes(), ir.slot(value.ty));
        // These take logarithmic time, but pass partial results through every lane.
        let by_doubling = || match span {
            Span::Cluster(size) => self.reduce(combiner, size, value),
            Span::UpTo => self.scan(combiner, value),
            Span::Below => {
                self.shift_up(self.scan(combiner, value), combiner.identity(ir, value.ty))
            }
        };
        ir.either(
            ir.equal(active, self.all_lanes()),
            || ir.set(result, by_doubling()),
            || ir.set(result, self.combine_in_turn(combiner, span, value, active)),
        );
        ir.get(result)
    }

    fn reduce(self, combiner: Combiner, cluster: u32, mut value: Scalar) -> Scalar {
        let from = |value, lane| self.broadcast(value, Scalar::u32(lane));
        for distance in (0..cluster.ilog2()).map(|step| 1 << step) {
            // By now all lanes within `distance` agree, so any of the other group will do.
            let (other, own) = match distance {
                4 => (self.dpp(value, ROW_HALF_MIRROR), value),
                8 => (self.dpp(value, ROW_MIRROR), value),
                HALF => (from(value, HALF), from(value, 0)),
                _ => (self.butterfly(value, distance), value),
            };
            value = combiner.apply(self.ir, other, own);
        }
        value
    }

    fn scan(self, combiner: Combiner, mut value: Scalar) -> Scalar {
        let (ir, lane) = (self.ir, self.lane());
        let in_half = ir.and(lane, Scalar::u32(HALF - 1));
        for distance in (0..self.size.ilog2()).map(|step| Scalar::u32(1 << step)) {
            let (place, other) = match distance == Scalar::u32(HALF) {
                true => (lane, self.broadcast(value, Scalar::u32(HALF - 1))),
                false => (in_half, self.shuffle_in_half(value, ir.sub(lane, distance))),
            };
            let exists = ir.compare(Predicate::Uge, place, distance);
            value = ir.select(exists, combiner.apply(ir, other, value), value);
        }
        value
    }

    /// Each lane takes the value of the one before, and lane 0 takes `first`.
    fn shift_up(self, value: Scalar, first: Scalar) -> Scalar {
        let (ir, lane) = (self.ir, self.lane());
        let mut shifted = self.shuffle_in_half(value, ir.sub(lane, Scalar::u32(1)));
        if self.size > HALF {
            let across = self.broadcast(value, Scalar::u32(HALF - 1));
            shifted = ir.select(ir.equal(lane, Scalar::u32(HALF)), across, shifted);
        }
        ir.select(ir.is_nonzero(lane), shifted, first)
    }

    /// Visits the `active` lanes one by one.
    fn combine_in_turn(
        self,
        combiner: Combiner,
        span: Span,
        value: Scalar,
        active: Scalar,
    ) -> Scalar {
        let (ir, lane) = (self.ir, self.lane());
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

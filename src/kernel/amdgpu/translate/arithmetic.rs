//! The core instructions that work a component at a time.

use rspirv::spirv::Op;

use super::llvm::{Builder, Float, FloatPredicate, IntOp, Predicate, Scalar, Sign, Ty};
use super::{Instruction, Result, Translator, unsupported};

impl<'t> Translator<'t> {
    /// Gives `None` for an instruction of another family.
    pub(super) fn arithmetic(&self, instruction: &Instruction<'_>) -> Result<Option<Vec<Scalar>>> {
        let (ir, op) = (self.ir, instruction.op);
        let unary = |f: &dyn Fn(Scalar) -> Scalar| self.componentwise(instruction, |[a]| f(a));
        let binary = |f: &dyn Fn(Scalar, Scalar) -> Scalar| {
            self.componentwise(instruction, |[a, b]| f(a, b))
        };
        let convert = |f: &dyn Fn(Scalar, Ty) -> Scalar| {
            let to = self.result_component(instruction)?;
            unary(&|a| f(a, to))
        };
        let scalars = match op {
            _ if let Some(op) = int_op(op) => binary(&|a, b| ir.int(op, a, b)),
            _ if let Some(predicate) = predicate(op) => binary(&|a, b| ir.compare(predicate, a, b)),
            _ if let Some(predicate) = float_predicate(op) => {
                binary(&|a, b| ir.float(a).compare(predicate, ir.float(b)))
            }

            Op::SNegate => unary(&|a| ir.negate(a)),
            Op::Not | Op::LogicalNot => unary(&|a| ir.not(a)),
            // Only a cooperative matrix holds integers.
            Op::MatrixTimesScalar if self.result_component(instruction)?.is_int() => {
                binary(&|a, b| ir.mul(a, b))
            }
            Op::SMod => binary(&|a, b| signed_modulo(ir, a, b)),
            Op::Select => {
                self.componentwise(instruction, |[condition, a, b]| ir.select(condition, a, b))
            }
            Op::IAddCarry | Op::ISubBorrow | Op::UMulExtended | Op::SMulExtended => {
                self.double_width(instruction)
            }

            Op::BitReverse => unary(&|a| ir.reverse_bits(a)),
            Op::BitCount => convert(&|a, to| ir.resize(ir.count_ones(a), to, Sign::Unsigned)),
            Op::BitFieldInsert => {
                self.componentwise(instruction, |operands| insert_field(ir, operands))
            }
            Op::BitFieldUExtract => self.componentwise(instruction, |operands| {
                extract_field(ir, operands, IntOp::LShr)
            }),
            Op::BitFieldSExtract => self.componentwise(instruction, |operands| {
                extract_field(ir, operands, IntOp::AShr)
            }),

            Op::FNegate => self.on_floats(instruction, |[a]| -a),
            Op::FAdd => self.on_floats(instruction, |[a, b]| a + b),
            Op::FSub => self.on_floats(instruction, |[a, b]| a - b),
            Op::FMul | Op::VectorTimesScalar | Op::MatrixTimesScalar => {
                self.on_floats(instruction, |[a, b]| a * b)
            }
            Op::FDiv => self.on_floats(instruction, |[a, b]| a / b),
            Op::FRem => self.on_floats(instruction, |[a, b]| a - b * (a / b).apply("trunc")),
            Op::FMod => self.on_floats(instruction, |[a, b]| a - b * (a / b).apply("floor")),
            Op::IsNan => unary(&|a| ir.float(a).compare(FloatPredicate::Une, ir.float(a))),
            Op::IsInf => unary(&|a| {
                ir.float(a)
                    .abs()
                    .compare(FloatPredicate::Oeq, f64::INFINITY)
            }),
            Op::QuantizeToF16 => self.on_floats(instruction, |[a]| quantize_to_half(a)),

            Op::UConvert => convert(&|a, to| ir.resize(a, to, Sign::Unsigned)),
            Op::SConvert => convert(&|a, to| ir.resize(a, to, Sign::Signed)),
            Op::FConvert => convert(&|a, to| ir.widened(a).rounded(to)),
            Op::ConvertFToU => convert(&|a, to| ir.widened(a).to_int(to, Sign::Unsigned)),
            Op::ConvertFToS => convert(&|a, to| ir.widened(a).to_int(to, Sign::Signed)),
            Op::ConvertUToF => convert(&|a, to| from_integer(ir, a, to, Sign::Unsigned)),
            Op::ConvertSToF => convert(&|a, to| from_integer(ir, a, to, Sign::Signed)),
            Op::Bitcast => Ok(ir.repack(
                self.operand(instruction, 0)?,
                self.result_component(instruction)?,
            )),
            _ => return Ok(None),
        };
        scalars.map(Some)
    }

    /// [`componentwise`](Self::componentwise), for floating-point operands and results.
    pub(super) fn on_floats<const N: usize>(
        &self,
        instruction: &Instruction<'_>,
        operation: impl Fn([Float<'t>; N]) -> Float<'t>,
    ) -> Result<Vec<Scalar>> {
        self.componentwise(instruction, |operands| {
            operation(operands.map(|operand| self.ir.float(operand))).scalar
        })
    }

    /// The operations whose result is a struct of the low halves and the high halves.
    fn double_width(&self, instruction: &Instruction<'_>) -> Result<Vec<Scalar>> {
        let (ir, ty) = (self.ir, self.result_component(instruction)?);
        if ty.width() > 32 && matches!(instruction.op, Op::UMulExtended | Op::SMulExtended) {
            return Err(unsupported("128-bit products"));
        }
        let flag = |condition| ir.resize(condition, ty, Sign::Unsigned);
        let pairs = self.componentwise(instruction, |[a, b]| match instruction.op {
            Op::IAddCarry => (ir.add(a, b), flag(ir.compare(Predicate::Ugt, a, ir.not(b)))),
            Op::ISubBorrow => (ir.sub(a, b), flag(ir.compare(Predicate::Ult, a, b))),
            op => {
                let sign = if op == Op::SMulExtended {
                    Sign::Signed
                } else {
                    Sign::Unsigned
                };
                let product = ir.mul(ir.resize(a, Ty::I64, sign), ir.resize(b, Ty::I64, sign));
                (
                    ir.mul(a, b),
                    ir.resize(
                        ir.int(IntOp::LShr, product, Scalar::u32(ty.width())),
                        ty,
                        sign,
                    ),
                )
            }
        })?;
        let (low, high): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        Ok([low, high].concat())
    }
}

fn from_integer(ir: &Builder, a: Scalar, to: Ty, sign: Sign) -> Scalar {
    let through = if to == Ty::Bfloat16 { Ty::F32 } else { to };
    ir.int_to_float(a, through, sign).rounded(to)
}

/// The remainder with the sign of the divisor.
fn signed_modulo(ir: &Builder, a: Scalar, b: Scalar) -> Scalar {
    let remainder = ir.int(IntOp::SRem, a, b);
    let has_wrong_sign = ir.and(
        ir.is_nonzero(remainder),
        ir.is_negative(ir.xor(remainder, b)),
    );
    ir.select(has_wrong_sign, ir.add(remainder, b), remainder)
}

fn insert_field(ir: &Builder, [base, field, offset, count]: [Scalar; 4]) -> Scalar {
    let mask = ir.int(IntOp::Shl, ir.low_bits(base.ty, count), offset);
    ir.or(
        ir.and(base, ir.not(mask)),
        ir.and(ir.int(IntOp::Shl, field, offset), mask),
    )
}

/// Moves the field to the top, and then to the bottom with `shift_down`.
fn extract_field(ir: &Builder, [base, offset, count]: [Scalar; 3], shift_down: IntOp) -> Scalar {
    let [offset, count] =
        [offset, count].map(|operand| ir.resize(operand, Ty::I32, Sign::Unsigned));
    let others = ir.sub(Scalar::u32(base.ty.width()), count);
    let field = ir.int(
        shift_down,
        ir.int(IntOp::Shl, base, ir.sub(others, offset)),
        others,
    );
    ir.select(ir.is_nonzero(count), field, base.ty.constant(0))
}

/// What would be a subnormal half becomes zero.
fn quantize_to_half(a: Float<'_>) -> Float<'_> {
    const LEAST_NORMAL_HALF: f64 = 1.0 / 16384.0;
    let rounded = a.convert(Ty::F16).convert(a.scalar.ty);
    rounded.unless(
        a.abs().is_below(LEAST_NORMAL_HALF),
        a.like(0.0).with_sign_of(a),
    )
}

fn int_op(op: Op) -> Option<IntOp> {
    Some(match op {
        Op::IAdd => IntOp::Add,
        Op::ISub => IntOp::Sub,
        Op::IMul => IntOp::Mul,
        Op::UDiv => IntOp::UDiv,
        Op::SDiv => IntOp::SDiv,
        Op::UMod => IntOp::URem,
        Op::SRem => IntOp::SRem,
        Op::BitwiseAnd | Op::LogicalAnd => IntOp::And,
        Op::BitwiseOr | Op::LogicalOr => IntOp::Or,
        Op::BitwiseXor => IntOp::Xor,
        Op::ShiftLeftLogical => IntOp::Shl,
        Op::ShiftRightLogical => IntOp::LShr,
        Op::ShiftRightArithmetic => IntOp::AShr,
        _ => return None,
    })
}

fn predicate(op: Op) -> Option<Predicate> {
    Some(match op {
        Op::IEqual | Op::LogicalEqual => Predicate::Eq,
        Op::INotEqual | Op::LogicalNotEqual => Predicate::Ne,
        Op::ULessThan => Predicate::Ult,
        Op::ULessThanEqual => Predicate::Ule,
        Op::UGreaterThan => Predicate::Ugt,
        Op::UGreaterThanEqual => Predicate::Uge,
        Op::SLessThan => Predicate::Slt,
        Op::SLessThanEqual => Predicate::Sle,
        Op::SGreaterThan => Predicate::Sgt,
        Op::SGreaterThanEqual => Predicate::Sge,
        _ => return None,
    })
}

fn float_predicate(op: Op) -> Option<FloatPredicate> {
    Some(match op {
        Op::FOrdEqual => FloatPredicate::Oeq,
        Op::FOrdNotEqual => FloatPredicate::One,
        Op::FOrdLessThan => FloatPredicate::Olt,
        Op::FOrdLessThanEqual => FloatPredicate::Ole,
        Op::FOrdGreaterThan => FloatPredicate::Ogt,
        Op::FOrdGreaterThanEqual => FloatPredicate::Oge,
        Op::FUnordEqual => FloatPredicate::Ueq,
        Op::FUnordNotEqual => FloatPredicate::Une,
        Op::FUnordLessThan => FloatPredicate::Ult,
        Op::FUnordLessThanEqual => FloatPredicate::Ule,
        Op::FUnordGreaterThan => FloatPredicate::Ugt,
        Op::FUnordGreaterThanEqual => FloatPredicate::Uge,
        _ => return None,
    })
}

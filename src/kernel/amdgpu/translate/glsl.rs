//! The extended instruction set GLSL.std.450.

use std::f64::consts::PI;

use rspirv::spirv::{GlslStd450Op as Glsl, Op};

use super::elementary;
use super::llvm::{Float, FloatPredicate, IntOp, Scalar, Sign, Ty};
use super::{Instruction, Result, Translator, malformed, unsupported};

impl<'t> Translator<'t> {
    pub(super) fn extended(&self, instruction: &Instruction<'_>) -> Result<Vec<Scalar>> {
        let set = self.module.string(instruction.word(0)?);
        if set != "GLSL.std.450" {
            return Err(unsupported(format!("the instruction set {set}")));
        }
        let function = instruction.enumerant(1, Glsl::from_u32)?;
        let call = &instruction.nested(Op::ExtInst, 2);
        for family in [
            Self::common,
            Self::transcendental,
            Self::on_integers,
            Self::geometric,
            Self::packing,
        ] {
            if let Some(scalars) = family(self, function, call)? {
                return Ok(scalars);
            }
        }
        Err(unsupported(format!("the function {function:?}")))
    }

    fn common(&self, function: Glsl, call: &Instruction<'_>) -> Result<Option<Vec<Scalar>>> {
        let ir = self.ir;
        let intrinsic = |name| self.on_floats(call, |[x]| x.apply(name));
        let scalars = match function {
            Glsl::Round | Glsl::RoundEven => intrinsic("roundeven"),
            Glsl::Trunc => intrinsic("trunc"),
            Glsl::Floor => intrinsic("floor"),
            Glsl::Ceil => intrinsic("ceil"),
            Glsl::FAbs => intrinsic("fabs"),
            Glsl::Sqrt => intrinsic("sqrt"),
            Glsl::InverseSqrt => self.on_floats(call, |[x]| inverse_sqrt(x)),
            Glsl::Fract => self.on_floats(call, |[x]| x - x.apply("floor")),
            Glsl::FSign => self.on_floats(call, |[x]| {
                x.unless(x.is_above(0.0), 1.0).unless(x.is_below(0.0), -1.0)
            }),
            Glsl::Radians => self.on_floats(call, |[x]| x * (PI / 180.0)),
            Glsl::Degrees => self.on_floats(call, |[x]| x * (180.0 / PI)),
            Glsl::FMin | Glsl::NMin => self.on_floats(call, |[x, y]| x.min(y)),
            Glsl::FMax | Glsl::NMax => self.on_floats(call, |[x, y]| x.max(y)),
            Glsl::FClamp | Glsl::NClamp => {
                self.on_floats(call, |[x, low, high]| x.max(low).min(high))
            }
            Glsl::FMix => self.on_floats(call, |[x, y, a]| x * (1.0 - a) + y * a),
            Glsl::Fma => self.on_floats(call, |[a, b, c]| a.apply_with("fma", &[b, c])),
            Glsl::Step => {
                self.on_floats(call, |[edge, x]| x.like(1.0).unless(x.is_below(edge), 0.0))
            }
            Glsl::SmoothStep => self.on_floats(call, |[low, high, x]| {
                let t = ((x - low) / (high - low)).max(0.0).min(1.0);
                t * t * (3.0 - 2.0 * t)
            }),
            Glsl::Ldexp => self.componentwise(call, |[x, exponent]| {
                ir.float(x)
                    .ldexp(ir.resize(exponent, Ty::I32, Sign::Signed))
                    .scalar
            }),
            Glsl::Modf | Glsl::ModfStruct | Glsl::Frexp | Glsl::FrexpStruct => {
                self.split_number(function, call)
            }
            _ => return Ok(None),
        };
        scalars.map(Some)
    }

    /// `modf` and `frexp`, whose second result goes through a pointer or into a struct.
    fn split_number(&self, function: Glsl, call: &Instruction<'_>) -> Result<Vec<Scalar>> {
        let ir = self.ir;
        let out = matches!(function, Glsl::Modf | Glsl::Frexp)
            .then(|| self.pointer(call.word(1)?))
            .transpose()?;
        let holder = out.as_ref().map_or_else(
            || self.ty(call.result_type),
            |out| Ok(out.layout.ty.clone()),
        )?;
        let second_ty = *holder
            .scalars()?
            .last()
            .ok_or_else(|| malformed("modf or frexp has no second result"))?;
        let pairs = self.componentwise(call, |[x]| {
            let x = ir.float(x);
            if let Glsl::Frexp | Glsl::FrexpStruct = function {
                let (significand, exponent) = x.frexp();
                return (
                    significand.scalar,
                    ir.resize(exponent, second_ty, Sign::Signed),
                );
            }
            let whole = x.apply("trunc");
            let is_whole = x.compare(FloatPredicate::Oeq, whole);
            (
                (x - whole).unless(is_whole, 0.0).with_sign_of(x).scalar,
                whole.scalar,
            )
        })?;
        let (first, second): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        match out {
            Some(out) => self.store(&out, &second).map(|()| first),
            None => Ok([first, second].concat()),
        }
    }

    fn transcendental(
        &self,
        function: Glsl,
        call: &Instruction<'_>,
    ) -> Result<Option<Vec<Scalar>>> {
        let intrinsic = |name| self.in_single_precision(call, |[x]| x.apply(name));
        let unary = |function: fn(Float<'t>) -> Float<'t>| {
            self.in_single_precision(call, |[x]| function(x))
        };
        let scalars = match function {
            Glsl::Exp => unary(elementary::exp),
            Glsl::Exp2 => intrinsic("exp2"),
            Glsl::Log => intrinsic("log"),
            Glsl::Log2 => intrinsic("log2"),
            Glsl::Sin => intrinsic("sin"),
            Glsl::Cos => intrinsic("cos"),
            Glsl::Tan => unary(|x| x.apply("sin") / x.apply("cos")),
            Glsl::Asin => unary(elementary::asin),
            Glsl::Acos => unary(elementary::acos),
            Glsl::Atan => unary(|x| elementary::atan2(x, x.like(1.0))),
            Glsl::Sinh => unary(elementary::sinh),
            Glsl::Cosh => unary(elementary::cosh),
            Glsl::Tanh => unary(elementary::tanh),
            Glsl::Asinh => unary(elementary::asinh),
            Glsl::Acosh => unary(elementary::acosh),
            Glsl::Atanh => unary(elementary::atanh),
            Glsl::Atan2 => self.in_single_precision(call, |[y, x]| elementary::atan2(y, x)),
            Glsl::Pow => self.in_single_precision(call, |[x, y]| elementary::pow(x, y)),
            _ => return Ok(None),
        };
        scalars.map(Some)
    }

    fn in_single_precision<const N: usize>(
        &self,
        call: &Instruction<'_>,
        function: impl Fn([Float<'t>; N]) -> Float<'t>,
    ) -> Result<Vec<Scalar>> {
        match self.result_component(call)? {
            Ty::F64 => Err(unsupported("transcendental functions of doubles")),
            ty => self.on_floats(call, |operands| {
                function(operands.map(|x| x.convert(Ty::F32))).convert(ty)
            }),
        }
    }

    fn on_integers(&self, function: Glsl, call: &Instruction<'_>) -> Result<Option<Vec<Scalar>>> {
        let (ir, ty) = (self.ir, self.result_component(call)?);
        let binary = |op| self.componentwise(call, |[x, y]| ir.int(op, x, y));
        let clamp = |max, min| {
            self.componentwise(call, |[x, low, high]| {
                ir.int(min, ir.int(max, x, low), high)
            })
        };
        let position = |find: &dyn Fn(Scalar) -> Scalar| {
            self.componentwise(call, |[x]| ir.resize(find(x), ty, Sign::Signed))
        };
        let scalars = match function {
            Glsl::SAbs => self.componentwise(call, |[x]| ir.int(IntOp::SMax, x, ir.negate(x))),
            Glsl::SSign => self.componentwise(call, |[x]| {
                ir.int(
                    IntOp::SMin,
                    ir.int(IntOp::SMax, x, ty.all_ones()),
                    ty.constant(1),
                )
            }),
            Glsl::UMin => binary(IntOp::UMin),
            Glsl::UMax => binary(IntOp::UMax),
            Glsl::SMin => binary(IntOp::SMin),
            Glsl::SMax => binary(IntOp::SMax),
            Glsl::UClamp => clamp(IntOp::UMax, IntOp::UMin),
            Glsl::SClamp => clamp(IntOp::SMax, IntOp::SMin),
            Glsl::FindILsb => position(&|x| ir.lowest_bit(x)),
            Glsl::FindUMsb => position(&|x| ir.highest_bit(x)),
            Glsl::FindSMsb => {
                position(&|x| ir.highest_bit(ir.select(ir.is_negative(x), ir.not(x), x)))
            }
            _ => return Ok(None),
        };
        scalars.map(Some)
    }

    fn geometric(&self, function: Glsl, call: &Instruction<'_>) -> Result<Option<Vec<Scalar>>> {
        let operand = |index| self.matrix(call, index);
        Ok(Some(match function {
            Glsl::Length => vec![operand(0)?.length()?.scalar],
            Glsl::Distance => vec![
                operand(0)?
                    .zip(&operand(1)?, |a, b| a - b)?
                    .length()?
                    .scalar,
            ],
            Glsl::Determinant => vec![operand(0)?.determinant()?.scalar],
            Glsl::MatrixInverse => operand(0)?.inverse()?.scalars(),
            Glsl::Cross => operand(0)?.cross(&operand(1)?)?.scalars(),
            Glsl::Normalize => {
                let vector = operand(0)?;
                let scale = inverse_sqrt(vector.dot(&vector)?);
                vector.map(|x| x * scale).scalars()
            }
            Glsl::FaceForward => {
                let faces = operand(2)?.dot(&operand(1)?)?.is_below(0.0);
                operand(0)?
                    .map(|normal| (-normal).unless(faces, normal))
                    .scalars()
            }
            Glsl::Reflect => {
                let (incident, normal) = (operand(0)?, operand(1)?);
                let scale = 2.0 * normal.dot(&incident)?;
                incident.zip(&normal, |i, n| i - scale * n)?.scalars()
            }
            Glsl::Refract => {
                let (incident, normal) = (operand(0)?, operand(1)?);
                let cosine = normal.dot(&incident)?;
                let eta = self
                    .ir
                    .float(self.scalar(call.word(2)?)?)
                    .convert(cosine.scalar.ty);
                let k = 1.0 - eta * eta * (1.0 - cosine * cosine);
                let (scale, is_reflected) = (eta * cosine + k.sqrt(), k.is_below(0.0));
                incident
                    .zip(&normal, |i, n| {
                        (eta * i - scale * n).unless(is_reflected, 0.0)
                    })?
                    .scalars()
            }
            _ => return Ok(None),
        }))
    }

    fn packing(&self, function: Glsl, call: &Instruction<'_>) -> Result<Option<Vec<Scalar>>> {
        let ir = self.ir;
        let fields = |ty| Ok(ir.repack(&[self.scalar(call.word(0)?)?], ty).into_iter());
        let pack = |format: Normalized| {
            Ok(ir.repack(
                &self.componentwise(call, |[x]| format.encode(ir.float(x)))?,
                Ty::I32,
            ))
        };
        let unpack = |format: Normalized| {
            fields(format.ty).map(|fields| {
                fields
                    .map(|field| format.decode(ir.int_to_float(field, Ty::F32, format.sign)))
                    .collect()
            })
        };
        let scalars: Result<_> = match function {
            Glsl::PackSnorm4x8 => pack(Normalized::new(8, Sign::Signed)),
            Glsl::PackUnorm4x8 => pack(Normalized::new(8, Sign::Unsigned)),
            Glsl::PackSnorm2x16 => pack(Normalized::new(16, Sign::Signed)),
            Glsl::PackUnorm2x16 => pack(Normalized::new(16, Sign::Unsigned)),
            Glsl::UnpackSnorm4x8 => unpack(Normalized::new(8, Sign::Signed)),
            Glsl::UnpackUnorm4x8 => unpack(Normalized::new(8, Sign::Unsigned)),
            Glsl::UnpackSnorm2x16 => unpack(Normalized::new(16, Sign::Signed)),
            Glsl::UnpackUnorm2x16 => unpack(Normalized::new(16, Sign::Unsigned)),
            Glsl::PackHalf2x16 => {
                Ok(ir.repack(&self.on_floats(call, |[x]| x.convert(Ty::F16))?, Ty::I32))
            }
            Glsl::UnpackHalf2x16 => Ok(fields(Ty::F16)?
                .map(|half| ir.float(half).convert(Ty::F32).scalar)
                .collect()),
            Glsl::PackDouble2x32 => Ok(ir.repack(self.operand(call, 0)?, Ty::F64)),
            Glsl::UnpackDouble2x32 => Ok(fields(Ty::I32)?.collect()),
            _ => return Ok(None),
        };
        scalars.map(Some)
    }
}

fn inverse_sqrt(x: Float<'_>) -> Float<'_> {
    match x.scalar.ty {
        // The hardware's estimate is good to one unit in the last place of a float, and no further.
        Ty::F64 => 1.0 / x.sqrt(),
        ty => x.convert(Ty::F32).apply("amdgcn.rsq").convert(ty),
    }
}

/// A fixed-point format whose integers span 0 to 1, or -1 to 1.
#[derive(Clone, Copy)]
struct Normalized {
    ty: Ty,
    sign: Sign,
    /// The integer that stands for 1.
    scale: f64,
    least: f64,
}

impl Normalized {
    fn new(width: u32, sign: Sign) -> Self {
        let (magnitude_bits, least) = if sign == Sign::Signed {
            (width - 1, -1.0)
        } else {
            (width, 0.0)
        };
        Self {
            ty: Ty::Int(width),
            sign,
            scale: f64::from((1 << magnitude_bits) - 1),
            least,
        }
    }

    fn encode(self, x: Float<'_>) -> Scalar {
        (x.max(self.least).min(1.0) * self.scale)
            .apply("roundeven")
            .to_int(self.ty, self.sign)
    }

    fn decode(self, integer: Float<'_>) -> Scalar {
        (integer / self.scale).max(self.least).scalar
    }
}

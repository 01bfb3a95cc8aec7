//! Floating-point operations, written with Rust's operators.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Builder, IntOp, Scalar, Sign, Ty, keyword};

/// Named after the conditions of `fcmp`. `O` is false, and `U` true, if an operand is NaN.
#[derive(Clone, Copy, Debug)]
pub enum FloatPredicate {
    Oeq,
    One,
    Olt,
    Ole,
    Ogt,
    Oge,
    Ueq,
    Une,
    Ult,
    Ule,
    Ugt,
    Uge,
}

/// A floating-point value whose arithmetic emits instructions.
#[derive(Clone, Copy)]
pub struct Float<'b> {
    pub ir: &'b Builder,
    pub scalar: Scalar,
}

/// A second operand: another value, or a literal that takes the type of the first.
pub trait Operand<'b> {
    fn beside(self, first: Float<'b>) -> Float<'b>;
}

impl<'b> Operand<'b> for Float<'b> {
    fn beside(self, first: Float<'b>) -> Float<'b> {
        self.ir.expect(self.scalar.ty == first.scalar.ty);
        self
    }
}

impl<'b> Operand<'b> for f64 {
    fn beside(self, first: Float<'b>) -> Float<'b> {
        first.ir.literal(first.scalar.ty, self)
    }
}

impl Builder {
    /// Sets whether the operations that follow must each be rounded, and never fused.
    pub fn set_exact(&self, exact: bool) {
        self.exact.set(exact);
    }

    pub fn float(&self, scalar: Scalar) -> Float<'_> {
        self.expect(scalar.ty.is_float());
        Float { ir: self, scalar }
    }

    /// As [`float`](Self::float), but a bfloat16 is taken too, and becomes a float.
    pub fn widened(&self, scalar: Scalar) -> Float<'_> {
        match scalar.ty {
            Ty::Bfloat16 => self.float(self.repack(&[scalar.ty.constant(0), scalar], Ty::F32)[0]),
            _ => self.float(scalar),
        }
    }

    pub fn literal(&self, ty: Ty, value: f64) -> Float<'_> {
        match ty {
            Ty::F64 => self.float(ty.constant(value.to_bits())),
            _ => self
                .float(Ty::F32.constant((value as f32).to_bits().into()))
                .convert(ty),
        }
    }

    pub fn int_to_float(&self, value: Scalar, to: Ty, sign: Sign) -> Float<'_> {
        self.expect(value.ty.is_int());
        let cast = if sign == Sign::Signed {
            "sitofp"
        } else {
            "uitofp"
        };
        self.float(self.assign(to, format_args!("{cast} {value} to {to}")))
    }
}

impl<'b> Float<'b> {
    /// A literal of this value's type.
    pub fn like(self, value: f64) -> Self {
        value.beside(self)
    }

    fn binary(self, instruction: &str, other: impl Operand<'b>) -> Self {
        let (a, b) = (self.scalar, other.beside(self).scalar);
        // A division marked `contract` may be merged with a square root, and lose its rounding.
        let flags = if self.ir.exact.get() || instruction == "fdiv" {
            ""
        } else {
            " contract"
        };
        self.ir.float(
            self.ir
                .assign(a.ty, format_args!("{instruction}{flags} {a}, {}", b.name())),
        )
    }

    /// Applies one of LLVM's intrinsics of one operand, such as `floor`.
    pub fn apply(self, intrinsic: &str) -> Self {
        self.apply_with(intrinsic, &[])
    }

    pub fn apply_with(self, intrinsic: &str, others: &[Self]) -> Self {
        let others: Vec<_> = others
            .iter()
            .map(|other| other.beside(self).scalar)
            .collect();
        self.ir
            .float(self.ir.overloaded(intrinsic, self.scalar, &others))
    }

    pub fn abs(self) -> Self {
        self.apply("fabs")
    }

    pub fn sqrt(self) -> Self {
        self.apply("sqrt")
    }

    /// Prefers a number to a NaN, as does [`max`](Self::max).
    pub fn min(self, other: impl Operand<'b>) -> Self {
        self.apply_with("minnum", &[other.beside(self)])
    }

    pub fn max(self, other: impl Operand<'b>) -> Self {
        self.apply_with("maxnum", &[other.beside(self)])
    }

    pub fn with_sign_of(self, other: Self) -> Self {
        self.apply_with("copysign", &[other])
    }

    pub fn compare(self, predicate: FloatPredicate, other: impl Operand<'b>) -> Scalar {
        let other = other.beside(self).scalar.name();
        self.ir.assign(
            Ty::BOOL,
            format_args!("fcmp {} {}, {other}", keyword(predicate), self.scalar),
        )
    }

    pub fn is_below(self, other: impl Operand<'b>) -> Scalar {
        self.compare(FloatPredicate::Olt, other)
    }

    pub fn is_above(self, other: impl Operand<'b>) -> Scalar {
        self.compare(FloatPredicate::Ogt, other)
    }

    /// `other` if `condition` holds, and else this value.
    pub fn unless(self, condition: Scalar, other: impl Operand<'b>) -> Self {
        self.ir.float(
            self.ir
                .select(condition, other.beside(self).scalar, self.scalar),
        )
    }

    /// Changes the width, rounding to nearest.
    pub fn convert(self, to: Ty) -> Self {
        if self.scalar.ty == to {
            return self;
        }
        let cast = if to.width() < self.scalar.ty.width() {
            "fptrunc"
        } else {
            "fpext"
        };
        self.ir.float(
            self.ir
                .assign(to, format_args!("{cast} {} to {to}", self.scalar)),
        )
    }

    /// As [`convert`](Self::convert), but to bfloat16 too.
    pub fn rounded(self, to: Ty) -> Scalar {
        if to != Ty::Bfloat16 {
            return self.convert(to).scalar;
        }
        let (ir, single) = (self.ir, self.convert(Ty::F32));
        let high = |word| ir.int(IntOp::LShr, word, Scalar::u32(16));
        let bits = ir.bitcast(single.scalar, Ty::I32);
        // Just under a half, and so a tie goes to the even neighbour.
        let bias = ir.add(Scalar::u32(0x7fff), ir.and(high(bits), Scalar::u32(1)));
        let quiet = ir.or(bits, Scalar::u32(1 << 22));
        let is_nan = single.compare(FloatPredicate::Une, single);
        let word = high(ir.select(is_nan, quiet, ir.add(bits, bias)));
        ir.bitcast(ir.resize(word, to.as_int(), Sign::Unsigned), to)
    }

    /// Rounds towards zero. A value that does not fit gives some integer.
    pub fn to_int(self, to: Ty, sign: Sign) -> Scalar {
        self.ir.expect(to.is_int());
        let cast = if sign == Sign::Signed {
            "fptosi"
        } else {
            "fptoui"
        };
        self.ir.freeze(
            self.ir
                .assign(to, format_args!("{cast} {} to {to}", self.scalar)),
        )
    }

    /// Multiplies by two to the power of a 32-bit `exponent`.
    pub fn ldexp(self, exponent: Scalar) -> Self {
        let ty = self.scalar.ty;
        self.ir.float(self.ir.call(
            ty,
            &format!("ldexp.{}.i32", ty.suffix()),
            &[self.scalar, exponent],
        ))
    }

    /// Splits into a significand and a 32-bit exponent.
    pub fn frexp(self) -> (Self, Scalar) {
        let (ir, ty) = (self.ir, self.scalar.ty);
        let pair = format!("{{ {ty}, i32 }}");
        let both = ir.assign_aggregate(ir.call_text(
            &pair,
            &format!("frexp.{}.i32", ty.suffix()),
            &[self.scalar],
        ));
        let field = |ty, index| ir.assign(ty, format_args!("extractvalue {pair} {both}, {index}"));
        (ir.float(field(ty, 0)), ir.freeze(field(Ty::I32, 1)))
    }
}

impl Neg for Float<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.ir.float(
            self.ir
                .assign(self.scalar.ty, format_args!("fneg {}", self.scalar)),
        )
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident, $instruction:literal) => {
        impl<'b, T: Operand<'b>> $trait<T> for Float<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary($instruction, other)
            }
        }

        impl<'b> $trait<Float<'b>> for f64 {
            type Output = Float<'b>;

            fn $method(self, other: Float<'b>) -> Float<'b> {
                other.like(self).binary($instruction, other)
            }
        }
    };
}

operator!(Add, add, "fadd");
operator!(Sub, sub, "fsub");
operator!(Mul, mul, "fmul");
operator!(Div, div, "fdiv");

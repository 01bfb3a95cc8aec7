//! Integer and Boolean operations.

use super::{Builder, Scalar, Ty, hidden_zero, keyword};

/// Named after LLVM's instructions and, from `UMin` on, its intrinsics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntOp {
    Add,
    Sub,
    Mul,
    UDiv,
    SDiv,
    URem,
    SRem,
    And,
    Or,
    Xor,
    Shl,
    LShr,
    AShr,
    UMin,
    UMax,
    SMin,
    SMax,
}

/// Named after the conditions of `icmp`.
#[derive(Clone, Copy, Debug)]
pub enum Predicate {
    Eq,
    Ne,
    Ult,
    Ule,
    Ugt,
    Uge,
    Slt,
    Sle,
    Sgt,
    Sge,
}

/// How an operation reads an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Signed,
    Unsigned,
}

impl Builder {
    /// A shift takes its count, of any width, modulo the width of `a`, as the hardware does. A
    /// division that would trap divides by one.
    pub fn int(&self, op: IntOp, a: Scalar, b: Scalar) -> Scalar {
        use IntOp::*;
        let ty = a.ty;
        let b = match op {
            Shl | LShr | AShr => self.and(
                self.resize(b, ty, Sign::Unsigned),
                ty.constant(u64::from(ty.width() - 1)),
            ),
            UDiv | URem => self.int(UMax, b, ty.constant(1)),
            SDiv | SRem => {
                let overflows =
                    self.and(self.equal(a, ty.sign_bit()), self.equal(b, ty.all_ones()));
                self.select(
                    self.or(self.equal(b, ty.constant(0)), overflows),
                    ty.constant(1),
                    b,
                )
            }
            _ => b,
        };
        self.expect(ty.is_int() && ty == b.ty);
        match (fold(op, a, b), op) {
            (Some(bits), _) => ty.constant(bits),
            (None, And) if a == ty.all_ones() => b,
            (None, Add | Or) if a.bits() == Some(0) => b,
            (None, UMin | UMax | SMin | SMax) => self.overloaded(&keyword(op), a, &[b]),
            (None, UDiv | SDiv | URem | SRem) => {
                let a = self.widen_dividend(op, a, b);
                self.assign(ty, format_args!("{} {a}, {}", keyword(op), b.name()))
            }
            (None, _) => self.assign(ty, format_args!("{} {a}, {}", keyword(op), b.name())),
        }
    }

    /// Hides from LLVM that a dividend may be short.
    ///
    /// LLVM divides short numbers in fewer bits, and gets three cases wrong. With 24 bits it corrects
    /// only a quotient that is too small: 16777214 % 3 comes out as 16777215. It leaves no room for
    /// the least number divided by -1. And release 19 takes leading ones to make an unsigned number
    /// short. Division of up to 32 bits by a constant takes another route, and is left open to
    /// optimization.
    fn widen_dividend(&self, op: IntOp, a: Scalar, b: Scalar) -> Scalar {
        let is_safe = match a.ty.width() {
            64 => self.and(self.is_constant(a), self.is_constant(b)),
            _ if b.bits().is_none() => self.is_constant(b),
            _ => return a,
        };
        let width = a.ty.width().max(32);
        let zero = self.assign(Ty::Int(width), hidden_zero(width, ""));
        let zero = self.resize(zero, a.ty, Sign::Unsigned);
        // An OR leaves leading ones in sight. For an unsigned word, `clang` sees to release 19.
        let hidden = match op {
            IntOp::UDiv | IntOp::URem if a.ty == Ty::I32 => self.or(a, zero),
            _ => self.xor(a, zero),
        };
        self.select(is_safe, a, hidden)
    }

    pub fn add(&self, a: Scalar, b: Scalar) -> Scalar {
        self.int(IntOp::Add, a, b)
    }

    pub fn sub(&self, a: Scalar, b: Scalar) -> Scalar {
        self.int(IntOp::Sub, a, b)
    }

    pub fn mul(&self, a: Scalar, b: Scalar) -> Scalar {
        self.int(IntOp::Mul, a, b)
    }

    pub fn and(&self, a: Scalar, b: Scalar) -> Scalar {
        self.int(IntOp::And, a, b)
    }

    pub fn or(&self, a: Scalar, b: Scalar) -> Scalar {
        self.int(IntOp::Or, a, b)
    }

    pub fn xor(&self, a: Scalar, b: Scalar) -> Scalar {
        self.int(IntOp::Xor, a, b)
    }

    pub fn not(&self, a: Scalar) -> Scalar {
        self.xor(a, a.ty.all_ones())
    }

    pub fn negate(&self, a: Scalar) -> Scalar {
        self.sub(a.ty.constant(0), a)
    }

    /// `a - b`, or zero if that would be negative.
    pub fn saturating_sub(&self, a: Scalar, b: Scalar) -> Scalar {
        self.sub(self.int(IntOp::UMax, a, b), b)
    }

    /// `a + b`, or the nearest number that fits.
    pub fn saturating_add(&self, a: Scalar, b: Scalar, sign: Sign) -> Scalar {
        self.expect(a.ty.is_int() && a.ty == b.ty);
        let name = if sign == Sign::Signed {
            "sadd.sat"
        } else {
            "uadd.sat"
        };
        self.overloaded(name, a, &[b])
    }

    pub fn compare(&self, predicate: Predicate, a: Scalar, b: Scalar) -> Scalar {
        self.expect(a.ty.is_int() && a.ty == b.ty);
        match decide(predicate, a, b) {
            Some(holds) => Ty::BOOL.constant(holds.into()),
            None => self.assign(
                Ty::BOOL,
                format_args!("icmp {} {a}, {}", keyword(predicate), b.name()),
            ),
        }
    }

    pub fn equal(&self, a: Scalar, b: Scalar) -> Scalar {
        self.compare(Predicate::Eq, a, b)
    }

    pub fn is_nonzero(&self, a: Scalar) -> Scalar {
        self.compare(Predicate::Ne, a, a.ty.constant(0))
    }

    pub fn is_negative(&self, a: Scalar) -> Scalar {
        self.compare(Predicate::Slt, a, a.ty.constant(0))
    }

    /// Extends or truncates.
    pub fn resize(&self, value: Scalar, to: Ty, sign: Sign) -> Scalar {
        self.expect(value.ty.is_int() && to.is_int());
        let (constant, extension) = match sign {
            Sign::Signed => (value.signed().map(i64::cast_unsigned), "sext"),
            Sign::Unsigned => (value.bits(), "zext"),
        };
        let cast = if to.width() < value.ty.width() {
            "trunc"
        } else {
            extension
        };
        match constant {
            Some(bits) => to.constant(bits),
            None if value.ty == to => value,
            None => self.assign(to, format_args!("{cast} {value} to {to}")),
        }
    }

    pub fn count_ones(&self, a: Scalar) -> Scalar {
        self.bit_intrinsic("ctpop", a, &[])
    }

    pub fn reverse_bits(&self, a: Scalar) -> Scalar {
        self.bit_intrinsic("bitreverse", a, &[])
    }

    /// The position of the lowest set bit, or -1.
    pub fn lowest_bit(&self, a: Scalar) -> Scalar {
        self.select(
            self.is_nonzero(a),
            self.bit_intrinsic("cttz", a, &[Scalar::FALSE]),
            a.ty.all_ones(),
        )
    }

    /// The position of the highest set bit, or -1.
    pub fn highest_bit(&self, a: Scalar) -> Scalar {
        let top = a.ty.constant(u64::from(a.ty.width() - 1));
        self.sub(top, self.bit_intrinsic("ctlz", a, &[Scalar::FALSE]))
    }

    /// A value of type `ty` with the low `count` bits set, where `count` may be the whole width.
    pub fn low_bits(&self, ty: Ty, count: Scalar) -> Scalar {
        let partial = self.compare(Predicate::Ult, count, count.ty.constant(ty.width().into()));
        self.select(
            partial,
            self.not(self.int(IntOp::Shl, ty.all_ones(), count)),
            ty.all_ones(),
        )
    }

    /// Reads the bits of `parts`, lowest first, as values of type `to`. The total width is kept.
    pub fn repack(&self, parts: &[Scalar], to: Ty) -> Vec<Scalar> {
        let bits = |part: Scalar, ty| {
            self.resize(self.bitcast(part, part.ty.as_int()), ty, Sign::Unsigned)
        };
        let from = parts.first().map_or(to.width(), |part| part.ty.width());
        self.expect((from as usize * parts.len()).is_multiple_of(to.width() as usize));
        let mut pieces = Vec::new();
        if from < to.width() {
            for group in parts.chunks((to.width() / from) as usize) {
                let placed = (0..).zip(group).map(|(i, &part)| {
                    self.int(IntOp::Shl, bits(part, to.as_int()), Scalar::u32(i * from))
                });
                pieces.extend(placed.reduce(|low, high| self.or(low, high)));
            }
        } else {
            for &part in parts {
                let whole = bits(part, part.ty.as_int());
                pieces.push(bits(whole, to.as_int()));
                let shifted = (1..from / to.width())
                    .map(|i| self.int(IntOp::LShr, whole, Scalar::u32(i * to.width())));
                pieces.extend(shifted.map(|piece| bits(piece, to.as_int())));
            }
        }
        pieces
            .into_iter()
            .map(|piece| self.bitcast(piece, to))
            .collect()
    }

    fn bit_intrinsic(&self, name: &str, a: Scalar, flags: &[Scalar]) -> Scalar {
        self.expect(a.ty.is_int());
        self.overloaded(name, a, flags)
    }
}

fn fold(op: IntOp, a: Scalar, b: Scalar) -> Option<u64> {
    let (x, y, signed_x, signed_y) = (a.bits()?, b.bits()?, a.signed()?, b.signed()?);
    Some(match op {
        IntOp::Add => x.wrapping_add(y),
        IntOp::Sub => x.wrapping_sub(y),
        IntOp::Mul => x.wrapping_mul(y),
        IntOp::UDiv => x.checked_div(y)?,
        IntOp::SDiv => signed_x.checked_div(signed_y)?.cast_unsigned(),
        IntOp::URem => x.checked_rem(y)?,
        IntOp::SRem => signed_x.checked_rem(signed_y)?.cast_unsigned(),
        IntOp::And => x & y,
        IntOp::Or => x | y,
        IntOp::Xor => x ^ y,
        IntOp::Shl => x << y,
        IntOp::LShr => x >> y,
        IntOp::AShr => (signed_x >> y).cast_unsigned(),
        IntOp::UMin => x.min(y),
        IntOp::UMax => x.max(y),
        IntOp::SMin => signed_x.min(signed_y).cast_unsigned(),
        IntOp::SMax => signed_x.max(signed_y).cast_unsigned(),
    })
}

fn decide(predicate: Predicate, a: Scalar, b: Scalar) -> Option<bool> {
    let (unsigned, signed) = (a.bits()?.cmp(&b.bits()?), a.signed()?.cmp(&b.signed()?));
    Some(match predicate {
        Predicate::Eq => unsigned.is_eq(),
        Predicate::Ne => unsigned.is_ne(),
        Predicate::Ult => unsigned.is_lt(),
        Predicate::Ule => unsigned.is_le(),
        Predicate::Ugt => unsigned.is_gt(),
        Predicate::Uge => unsigned.is_ge(),
        Predicate::Slt => signed.is_lt(),
        Predicate::Sle => signed.is_le(),
        Predicate::Sgt => signed.is_gt(),
        Predicate::Sge => signed.is_ge(),
    })
}

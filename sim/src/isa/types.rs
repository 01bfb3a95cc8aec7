//! What the bits of an operand mean.

/// How an operand's bits are read. The `B` types are raw bits that accept `abs` and `neg`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Type {
    #[default]
    Void,
    B16,
    U16,
    I16,
    F16,
    /// As `B16`, but inline floats are f16s.
    RawF16,
    /// As `B16`, but inline floats are bf16s.
    RawBf16,
    /// Two f16s, left as they are.
    PairF16,
    /// Two bf16s, left as they are.
    PairBf16,
    B32,
    U32,
    I32,
    F32,
    B64,
    U64,
    I64,
    F64,
    /// One bit a lane, in scalar registers.
    Mask,
}

impl Type {
    #[inline]
    pub(crate) fn bits(self) -> u32 {
        match self {
            Self::B16 | Self::U16 | Self::I16 | Self::F16 | Self::RawF16 | Self::RawBf16 => 16,
            Self::B64 | Self::U64 | Self::I64 | Self::F64 => 64,
            _ => 32,
        }
    }

    #[inline]
    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::I16 | Self::I32 | Self::I64)
    }

    #[inline]
    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    #[inline]
    pub(crate) fn is_pair(self) -> bool {
        matches!(self, Self::PairF16 | Self::PairBf16)
    }

    pub(crate) fn has_sign_bit(self) -> bool {
        self.is_float()
            || self.is_pair()
            || matches!(
                self,
                Self::B16 | Self::RawF16 | Self::RawBf16 | Self::B32 | Self::B64
            )
    }
}

/// A small number, of which a register holds several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    F16,
    Bf16,
    /// OCP's E4M3, which has no infinity.
    Fp8,
    /// OCP's E5M2.
    Bf8,
    /// Signed or not as the operand's type says, like the other integers.
    Int16,
    Int8,
    Int4,
}

impl Element {
    #[inline]
    pub(crate) fn bits(self) -> u32 {
        match self {
            Self::F16 | Self::Bf16 | Self::Int16 => 16,
            Self::Fp8 | Self::Bf8 | Self::Int8 => 8,
            Self::Int4 => 4,
        }
    }

    pub(crate) fn is_integer(self) -> bool {
        matches!(self, Self::Int16 | Self::Int8 | Self::Int4)
    }
}

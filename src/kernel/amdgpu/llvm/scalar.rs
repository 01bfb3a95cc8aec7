//! Scalar types and values, and how LLVM spells them.

use std::fmt::{self, Display};

/// Numbered as in LLVM's `AMDGPUAddrSpace.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressSpace {
    Global = 1,
    Shared = 3,
    Constant = 4,
    Private = 5,
}

/// A scalar type. Numbers have a width in bits, and no sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ty {
    Int(u32),
    Float(u32),
    /// Only moved and converted, so to LLVM it is an integer.
    Bfloat16,
    Pointer(AddressSpace),
}

impl Ty {
    pub const BOOL: Self = Self::Int(1);
    pub const I32: Self = Self::Int(32);
    pub const I64: Self = Self::Int(64);
    pub const F16: Self = Self::Float(16);
    pub const F32: Self = Self::Float(32);
    pub const F64: Self = Self::Float(64);

    pub fn width(self) -> u32 {
        match self {
            Self::Int(width) | Self::Float(width) => width,
            Self::Bfloat16 => 16,
            Self::Pointer(AddressSpace::Shared | AddressSpace::Private) => 32,
            Self::Pointer(AddressSpace::Global | AddressSpace::Constant) => 64,
        }
    }

    pub fn is_int(self) -> bool {
        matches!(self, Self::Int(_))
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    /// The integer type of the same width.
    pub fn as_int(self) -> Self {
        Self::Int(self.width())
    }

    /// The type that stands for this one in memory, where a Boolean takes a word.
    pub fn stored(self) -> Self {
        if self == Self::BOOL { Self::I32 } else { self }
    }

    /// The size in memory, in bytes.
    pub fn size(self) -> u64 {
        u64::from(self.stored().width() / 8)
    }

    /// The constant with the low bits of `bits`.
    pub fn constant(self, bits: u64) -> Scalar {
        Scalar {
            ty: self,
            source: Source::Constant(self, bits & (u64::MAX >> (64 - self.width()))),
        }
    }

    pub fn all_ones(self) -> Scalar {
        self.constant(u64::MAX)
    }

    /// The top bit alone, which is the least signed integer.
    pub fn sign_bit(self) -> Scalar {
        self.constant(1 << (self.width() - 1))
    }

    /// How the name of an overloaded intrinsic ends.
    pub(super) fn suffix(self) -> String {
        match self {
            Self::Int(width) => format!("i{width}"),
            Self::Float(width) => format!("f{width}"),
            Self::Bfloat16 => "i16".into(),
            Self::Pointer(space) => format!("p{}", space as u32),
        }
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(width) => write!(f, "i{width}"),
            Self::Float(16) => f.write_str("half"),
            Self::Float(32) => f.write_str("float"),
            Self::Float(_) => f.write_str("double"),
            Self::Bfloat16 => f.write_str("i16"),
            Self::Pointer(space) => write!(f, "ptr addrspace({})", *space as u32),
        }
    }
}

/// An operand. It displays with its type, as `i32 %v7`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub ty: Ty,
    pub(super) source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Register(u32),
    Global(u32),
    /// With its type, which decides how it is spelt.
    Constant(Ty, u64),
    /// Only as the vector that others are built from.
    Poison,
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Register(number) => write!(f, "%v{number}"),
            Self::Global(number) => write!(f, "@g{number}"),
            // The one spelling that is exact for every width, NaNs included.
            Self::Constant(ty, bits) if ty.is_float() => {
                write!(f, "bitcast ({} {bits} to {ty})", ty.as_int())
            }
            Self::Constant(_, bits) => write!(f, "{bits}"),
            Self::Poison => f.write_str("poison"),
        }
    }
}

impl Scalar {
    pub const FALSE: Self = Self {
        ty: Ty::BOOL,
        source: Source::Constant(Ty::BOOL, 0),
    };
    pub const TRUE: Self = Self {
        ty: Ty::BOOL,
        source: Source::Constant(Ty::BOOL, 1),
    };

    pub fn u32(value: u32) -> Self {
        Ty::I32.constant(value.into())
    }

    pub(super) fn register(ty: Ty, number: u32) -> Self {
        Self {
            ty,
            source: Source::Register(number),
        }
    }

    pub(super) fn global(space: AddressSpace, number: u32) -> Self {
        Self {
            ty: Ty::Pointer(space),
            source: Source::Global(number),
        }
    }

    /// The bits of a constant, extended with zeros.
    pub fn bits(self) -> Option<u64> {
        match self.source {
            Source::Constant(_, bits) => Some(bits),
            _ => None,
        }
    }

    /// The bits of a constant, extended with its sign.
    pub(super) fn signed(self) -> Option<i64> {
        let unused = 64 - self.ty.width();
        self.bits()
            .map(|bits| (bits << unused).cast_signed() >> unused)
    }

    /// The operand without its type.
    pub fn name(self) -> String {
        self.source.to_string()
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.name())
    }
}

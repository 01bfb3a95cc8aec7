//! What instructions do, whatever a generation calls or numbers them.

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
            Self::B16 | Self::U16 | Self::I16 | Self::F16 | Self::RawF16 => 16,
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

    pub(crate) fn has_sign_bit(self) -> bool {
        self.is_float() || matches!(self, Self::B16 | Self::RawF16 | Self::B32 | Self::B64)
    }
}

/// An operation, by the unit that carries it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Control(ControlOp),
    Scalar(ScalarOp),
    Int(IntOp),
    Float(FloatOp),
    Convert(Conversion),
    Lane(LaneOp),
    Memory(MemoryOp),
}

/// Operands that an opcode implies, and other departures from its encoding's usual layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Plain,
    /// The last source is the destination.
    Accumulate,
    /// The second source is a literal.
    LiteralFactor,
    /// The third source is a literal.
    LiteralAddend,
    /// Reads a lane mask.
    MaskIn,
    /// Writes a lane mask beside its result.
    MaskOut,
    /// Reads one lane mask and writes another.
    MaskInOut,
    /// Reads VCC, in whatever encoding.
    VccIn,
    /// A comparison that writes EXEC.
    ExecOut,
    /// A vector encoding whose destination is a scalar register.
    ScalarOut,
    /// Exchanges source and destination.
    Exchange,
    /// Works on both 16-bit halves.
    Packed,
    /// `op_sel_hi` makes each source f16 or f32; a 16-bit result goes to the named half.
    Mixed {
        high: bool,
    },
    /// `neg_lo` marks the signed sources.
    SignsInNeg,
    /// A 16-bit result clears the other half, as on GFX8.
    ClearsHigh,
    /// A memory access to the low half of a register.
    LowHalf,
    /// A memory access to the high half of a register.
    HighHalf,
}

/// The outcomes for which a comparison holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Predicate(pub(super) u8);

impl Predicate {
    /// Bits 0 to 3 stand for less, equal, greater and unordered, as in the VOPC opcodes.
    #[inline(always)]
    pub(crate) fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let (less, equal, greater) = (a < b, a == b, a > b);
        (less & (self.0 & 1 != 0))
            | (equal & (self.0 & 2 != 0))
            | (greater & (self.0 & 4 != 0))
            | (!(less | equal | greater) & (self.0 & 8 != 0))
    }
}

/// A bitwise function of two values. The digit names the source that is inverted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Logic {
    And,
    Or,
    Xor,
    Nand,
    Nor,
    Xnor,
    AndNot0,
    AndNot1,
    OrNot0,
    OrNot1,
}

/// When a branch is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Always,
    Scc(bool),
    AnyVcc(bool),
    AnyExec(bool),
}

/// Program flow and wave state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ControlOp {
    /// Waits, hints and cache control: nothing, where every instruction completes at once.
    Nothing,
    End,
    Trap,
    Message,
    Branch(Condition),
    GetPc,
    /// Jumps, and saves the return address if there is a destination.
    SetPc,
    Barrier,
    BarrierSignal,
    BarrierWait,
    GetRegister,
    SetRegister,
    RoundMode,
    DenormMode,
    IndexOn,
    IndexOff,
}

/// The scalar integer ALU. Width and sign come from the operands' types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScalarOp {
    Move,
    MoveFromIndexed,
    MoveToIndexed,
    Select,
    Not,
    Logic(Logic),
    /// Combines the source with EXEC, and returns the old EXEC.
    SaveExec(Logic),
    /// Combines the source with EXEC, and returns the new EXEC.
    WriteExec(Logic),
    Add,
    Sub,
    AddCarry,
    SubBorrow,
    ShiftAdd(u8),
    Mul,
    MulHigh,
    Min,
    Max,
    Abs,
    AbsDiff,
    ShiftLeft,
    ShiftRight,
    FieldMask,
    FieldExtract,
    SignExtend(u8),
    /// Joins two halves; `true` takes that source's high half.
    Pack(bool, bool),
    Reverse,
    DoubleBits,
    Count(bool),
    FindLowest(bool),
    FindHighest,
    SetBit(bool),
    TestBit(bool),
    Compare(Predicate),
}

/// The vector integer ALU. Width and sign come from the operands' types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IntOp {
    Move,
    Select,
    Not,
    And,
    Or,
    Xor,
    Xnor,
    Or3,
    Xor3,
    AndOr,
    Add,
    Sub,
    SubReversed,
    AddCarry,
    SubBorrow,
    SubBorrowReversed,
    Add3,
    XorAdd,
    ShiftAdd,
    AddShift,
    ShiftOr,
    Mul,
    MulHigh,
    Mul24,
    MulHigh24,
    Mad,
    Mad24,
    MadWide,
    Dot4,
    AbsDiffAdd,
    Min,
    Max,
    Min3,
    Max3,
    Median,
    MinMax,
    MaxMin,
    /// The count is the first source, as for `ShiftRight`.
    ShiftLeft,
    ShiftRight,
    FieldMask,
    FieldExtract,
    FieldInsert,
    AlignBit,
    AlignByte,
    PermuteBytes,
    Pack,
    Reverse,
    CountAdd,
    CountBelowLow,
    CountBelowHigh,
    FindLowest,
    FindHighest,
    Compare(Predicate),
    /// Tests a float's raw bits against a mask of classes.
    Class,
}

/// Floating-point arithmetic, scalar or vector. The precision comes from the operands' types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FloatOp {
    Add,
    Sub,
    SubReversed,
    Mul,
    /// Zero times anything is zero.
    MulZeroWins,
    Fma,
    FmaHalf,
    /// Rounds the product, and flushes denormals in every mode.
    Mad,
    MadHalf,
    Dot2,
    Min,
    Max,
    /// Unlike `Min`, returns a NaN if either source is one.
    Minimum,
    Maximum,
    Min3,
    Max3,
    Median,
    MinMax,
    MaxMin,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    Fract,
    Rcp,
    Rsq,
    Sqrt,
    Exp2,
    Log2,
    /// The angle is in turns, as for `Cos`.
    Sin,
    Cos,
    Ldexp,
    Mantissa,
    Exponent,
    DivScale,
    DivFmas,
    DivFixup,
    Compare(Predicate),
}

/// A change of type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conversion {
    /// Rounds to nearest into a float, and towards zero with saturation into an integer.
    Value,
    Floor,
    Nearest,
    FromByte(u8),
    FromHighHalf,
    /// Replaces the byte of the third source that the second names.
    IntoByte,
    PackTowardZero,
    PackSaturated,
    PackUnorm,
    PackSnorm,
}

/// Moves between lanes, or between registers chosen at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LaneOp {
    ReadFirst,
    Read,
    Write,
    PermuteInRow,
    PermuteAcrossRows,
    SwapHalves,
    MoveFromIndexed,
    MoveToIndexed,
    Swizzle,
    Push,
    Pull,
}

/// An access to memory or to LDS. Sizes are bytes a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemoryOp {
    Load(u8),
    Store(u8),
    /// Two elements, each at its own offset times the size times the stride.
    LoadPair {
        size: u8,
        stride: u8,
    },
    StorePair {
        size: u8,
        stride: u8,
    },
    Atomic(AtomicOp),
}

/// A read, change and write of memory. Width, sign and kind come from the data's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AtomicOp {
    Swap,
    /// The new value, then the expected one.
    CompareSwap,
    /// The expected value, then the new one: LDS before GFX11.
    CompareStore,
    Add,
    Sub,
    Min,
    Max,
    And,
    Or,
    Xor,
    Increment,
    Decrement,
    /// Adds the number of active lanes, once for the wave. The offset is the whole address.
    Append,
    Consume,
}

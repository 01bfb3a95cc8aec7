//! What instructions do, whatever a generation calls or numbers them.

use super::{Counter, Element};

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
    Matrix(MatrixOp),
    /// An instruction that the chip has and the simulator lacks.
    Absent,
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
    /// The result and the last source take four registers.
    Quad,
    /// `op_sel` picks a byte of the source.
    ByteIn,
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
    /// A hint, or a wait for something that is not simulated.
    Nothing,
    Wait(Counter),
    /// Makes a cache in front of L2 forget what it holds.
    Invalidate,
    /// GFX12's write-back, which counts as a store.
    WriteBack,
    End,
    Trap,
    Message,
    /// A message whose answer goes to the destination.
    Request,
    ReadClock,
    Branch(Condition),
    GetPc,
    /// Jumps, and saves the return address if there is a destination.
    SetPc,
    Barrier,
    BarrierSignal,
    /// Also sets SCC if no wave has signalled this barrier yet.
    BarrierSignalFirst,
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
    /// Sets all four bits of each quad that has one set.
    WholeQuads,
    /// One bit for each quad, set if any of its bits is.
    QuadMask,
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
    Dot(Element),
    /// Adds the absolute differences of the sources' parts, which have this many bits.
    Sad(u8),
    /// As `Sad(8)`, into the high half.
    SadHigh,
    /// As `Sad(8)`, without the bytes that are 0 in the second source.
    SadMasked,
    /// `Sad(8)` or `SadMasked` at four byte offsets of the first source, into 16-bit sums.
    QuadSad {
        masked: bool,
    },
    /// `SadMasked` at this byte offset and the next, into 32-bit sums.
    PairSad(u8),
    /// The mean of each pair of bytes, rounded as the third source says.
    AverageBytes,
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
    FmaZeroWins,
    MadZeroWins,
    /// The product of Direct3D's `lit`.
    MulLit,
    Dot(Element, Element),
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
    Minimum3,
    Maximum3,
    MinimumMaximum,
    MaximumMinimum,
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
    /// Some 53 bits of 2/pi, for reducing an angle.
    TrigPreop,
    /// The face of a cube that a direction points at, its two coordinates, and twice the major axis.
    CubeFace,
    CubeS,
    CubeT,
    CubeMajor,
    Compare(Predicate),
}

/// A change of type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conversion {
    /// Rounds as the mode says into a float, and towards zero with saturation into an integer.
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
    /// Two floats into 16-bit integers.
    PackTruncated {
        signed: bool,
    },
    /// Two signed halves into unsigned bytes.
    PackSaturatedBytes,
    /// Into a unorm or a snorm, by the result's sign.
    Normalized,
    /// A signed nibble, in sixteenths.
    FromNibble,
    /// One 8-bit float or two, by the result's width.
    Unpack(Element),
    Pack(Element),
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
    /// As `Pull`, also from inactive lanes.
    PullAny,
}

/// `A * B + C`, where A has 16 rows and B has 16 columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MatrixOp {
    pub(crate) a: Element,
    pub(crate) b: Element,
    /// The products in each sum.
    pub(crate) depth: u8,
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
    ExchangePair {
        size: u8,
        stride: u8,
    },
    /// The first 32 lanes load 8 elements each, and each 8 of them transpose what they loaded.
    LoadTransposed(u8),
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
    /// Subtracts, but not below 0.
    SubSaturated,
    /// Subtracts, unless that would go below 0.
    SubIfEnough,
    /// Adds the number of active lanes, once for the wave. The offset is the whole address.
    Append,
    Consume,
}

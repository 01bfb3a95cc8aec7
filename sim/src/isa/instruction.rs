//! A decoded instruction.

use super::table::{Encoding, Opcode};
use super::{Form, Generation, Op, Type};

/// Scalar registers with a name, numbered as on GFX10. GFX11 swapped the codes of `M0` and `NULL`.
pub(crate) mod register {
    /// GFX9 only; later chips have ordinary registers here.
    pub(crate) const FLAT_SCRATCH: u8 = 102;
    pub(crate) const VCC: u8 = 106;
    pub(crate) const TTMP0: u8 = 108;
    pub(crate) const M0: u8 = 124;
    pub(crate) const NULL: u8 = 125;
    pub(crate) const EXEC: u8 = 126;
}

/// The operand code of a literal.
pub(super) const LITERAL: u8 = 255;

/// The constants with operand codes 240 to 247. Code 248 is 1/(2 pi).
pub(super) const INLINE_FLOATS: [f64; 8] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0];

/// The flat addresses that do not mean memory. Each is the high half of its addresses, as Linux sets
/// them from `gmc_v9_0.c` to `gmc_v12_0.c`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Aperture {
    Scratch = 0x1000_0000,
    Lds = 0x2000_0000,
}

/// One instruction. It displays in LLVM's syntax, less encoding suffixes and cache policy.
#[derive(Clone, Debug)]
pub struct Instruction {
    pub(super) generation: Generation,
    pub(super) size: usize,
    /// Two for dual issue, packed arithmetic and swaps: both read before either writes.
    pub(crate) operations: Vec<Operation>,
    /// What the simulator lacks to run it.
    pub(crate) lacking: Option<&'static str>,
}

impl Instruction {
    /// The length in bytes, with any literal.
    pub fn size(&self) -> usize {
        self.size
    }

    /// LLVM's name for the instruction, or for the first of a dual-issue pair.
    pub fn mnemonic(&self) -> &'static str {
        &self.operations[0].opcode.mnemonic
    }

    /// Whether the simulator can run it. If not, only its name and its length are known.
    pub fn is_simulated(&self) -> bool {
        self.lacking.is_none()
    }

    /// Whether it does nothing when no lane is active.
    pub(crate) fn needs_active_lanes(&self) -> bool {
        let first = &self.operations[0];
        let writes_scalar = first.opcode.form == Form::ScalarOut || first.mask_out.is_present();
        let name = self.mnemonic();
        // Sparse matrices and the global wave sync ignore EXEC, as the scalar unit does.
        !writes_scalar
            && !["s_", "v_swmmac", "ds_gws"]
                .iter()
                .any(|kind| name.starts_with(kind))
    }

    /// Whether it goes through the vector memory unit.
    pub(crate) fn is_vector_memory(&self) -> bool {
        use Encoding::{Buffer, Flat, Global, Scratch};
        matches!(
            self.operations[0].opcode.encoding,
            Buffer | Flat | Global | Scratch
        )
    }

    pub(crate) fn is_dual_issue(&self) -> bool {
        self.operations[0].opcode.encoding == Encoding::Vopd
    }
}

/// An opcode with its operands and modifiers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operation {
    pub(crate) opcode: &'static Opcode,
    pub(crate) op: Op,
    pub(crate) result: Operand,
    /// For memory: the per-lane address, the data, and LDS's second data.
    pub(crate) sources: [Operand; 3],
    /// The carry in, or the selector of `v_cndmask`.
    pub(crate) mask_in: Operand,
    /// The carry out, or the outcome of a comparison.
    pub(crate) mask_out: Operand,
    /// What becomes of the destination's bits outside the selected part.
    pub(crate) fill: Fill,
    pub(crate) clamp: bool,
    /// The output modifier: 1 doubles, 2 quadruples, 3 halves.
    pub(crate) scale: u8,
    pub(crate) sdwa: bool,
    /// Where each lane finds the first source.
    pub(crate) shuffle: Option<Shuffle>,
    pub(crate) addressing: Addressing,
    /// The immediate of a control instruction, the lane options of `v_permlane16`, or the half of a
    /// register that holds a matrix's 16-bit sums on GFX11.
    pub(crate) immediate: u16,
}

impl Operation {
    pub(super) fn new(opcode: &'static Opcode) -> Self {
        Self {
            opcode,
            op: opcode.op,
            result: Operand::default(),
            sources: Default::default(),
            mask_in: Operand::default(),
            mask_out: Operand::default(),
            fill: Fill::Zero,
            clamp: false,
            scale: 0,
            sdwa: false,
            shuffle: None,
            addressing: Addressing::default(),
            immediate: 0,
        }
    }

    /// Whether it runs once for the wave, whatever EXEC holds.
    pub(crate) fn is_uniform(&self) -> bool {
        matches!(
            self.opcode.encoding,
            Encoding::Sop1 | Encoding::Sop2 | Encoding::Sopc
        ) || self.opcode.form == Form::ScalarOut
    }

    /// Everything that is read or written.
    pub(crate) fn operands(&self) -> impl Iterator<Item = &Operand> {
        let Addressing {
            base,
            scalar_offset,
            ..
        } = &self.addressing;
        [
            &self.result,
            &self.mask_in,
            &self.mask_out,
            base,
            scalar_offset,
        ]
        .into_iter()
        .chain(&self.sources)
    }
}

/// Where a value lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Location {
    /// The instruction has no such operand.
    #[default]
    Absent,
    Vector(u8),
    Scalar(u8),
    Scc,
    /// An inline constant or a literal: its operand code, and its bits in the operand's type.
    Constant {
        code: u8,
        bits: u64,
    },
}

/// A source or a destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Operand {
    pub(crate) location: Location,
    pub(crate) ty: Type,
    /// How many consecutive registers it takes.
    pub(crate) dwords: u8,
    pub(crate) select: Select,
    pub(crate) sign_extend: bool,
    pub(crate) abs: bool,
    /// Of a pair, negates only the low half.
    pub(crate) neg: bool,
    pub(crate) neg_high: bool,
}

impl Operand {
    pub(crate) fn new(location: Location, ty: Type, dwords: u8) -> Self {
        Self {
            location,
            ty,
            dwords,
            ..Self::default()
        }
    }

    /// Scalar registers read as unsigned.
    pub(crate) fn scalar(first: u8, dwords: u8) -> Self {
        let ty = if dwords == 2 { Type::U64 } else { Type::U32 };
        Self::new(Location::Scalar(first), ty, dwords)
    }

    #[inline]
    pub(crate) fn is_present(&self) -> bool {
        !matches!(self.location, Location::Absent)
    }

    /// The first vector register, if the operand is in those.
    #[inline]
    pub(crate) fn vector(&self) -> Option<u8> {
        match self.location {
            Location::Vector(first) => Some(first),
            _ => None,
        }
    }

    /// Whether the registers' bits are the value, with nothing to extract or change.
    #[inline]
    pub(crate) fn is_whole(&self) -> bool {
        self.select == Select::Dword
            && self.ty.bits() != 16
            && !(self.abs | self.neg | self.neg_high)
    }
}

/// The part of a register that an operand means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Select {
    Byte(u8),
    Word(u8),
    /// A dword made of these two words, the low one first.
    Words(u8, u8),
    #[default]
    Dword,
}

impl Select {
    /// The lowest bit and the number of bits.
    #[inline]
    pub(crate) fn field(self) -> (u32, u32) {
        match self {
            Self::Byte(index) => (8 * u32::from(index), 8),
            Self::Word(index) => (16 * u32::from(index), 16),
            Self::Words(..) | Self::Dword => (0, 32),
        }
    }
}

/// What a partial write does to the rest of the register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fill {
    Zero,
    Sign,
    Preserve,
}

/// A data-parallel primitive (DPP): the first source comes from another lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shuffle {
    pub(crate) pattern: Pattern,
    /// The rows of 16 lanes that are written.
    pub(crate) row_mask: u8,
    /// The groups of 4 lanes in each row that are written.
    pub(crate) bank_mask: u8,
    /// A lane with no valid source reads 0 instead of being left unwritten.
    pub(crate) zero_if_invalid: bool,
    /// Inactive lanes are valid sources.
    pub(crate) fetch_inactive: bool,
}

/// Which lane each lane reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    Quad(u8),
    Octet(u32),
    RowShiftLeft(u8),
    RowShiftRight(u8),
    RowRotateRight(u8),
    RowShare(u8),
    RowXor(u8),
    RowMirror,
    RowHalfMirror,
    RowBroadcast15,
    RowBroadcast31,
    WaveShiftLeft,
    WaveRotateLeft,
    WaveShiftRight,
    WaveRotateRight,
}

impl Pattern {
    /// The lane that `lane` reads, if there is one.
    pub(crate) fn source(self, lane: usize) -> Option<usize> {
        let (row, column) = (lane & !15, lane & 15);
        match self {
            Self::Quad(picks) => Some(lane & !3 | usize::from(picks) >> (lane % 4 * 2) & 3),
            Self::Octet(picks) => Some(lane & !7 | picks as usize >> (lane % 8 * 3) & 7),
            Self::RowShiftLeft(by) => Some(lane + usize::from(by)).filter(|&from| from < row + 16),
            Self::RowShiftRight(by) => column.checked_sub(by.into()).map(|from| row | from),
            Self::RowRotateRight(by) => Some(row | column.wrapping_sub(by.into()) & 15),
            Self::RowShare(from) => Some(row | usize::from(from)),
            Self::RowXor(bits) => Some(lane ^ usize::from(bits)),
            Self::RowMirror => Some(lane ^ 15),
            Self::RowHalfMirror => Some(lane ^ 7),
            Self::RowBroadcast15 => row.checked_sub(1),
            Self::RowBroadcast31 => (lane >= 32).then_some(31),
            Self::WaveShiftLeft => (lane < 63).then_some(lane + 1),
            Self::WaveRotateLeft => Some((lane + 1) % 64),
            Self::WaveShiftRight => lane.checked_sub(1),
            Self::WaveRotateRight => Some((lane + 63) % 64),
        }
    }
}

/// The kind of address that a memory instruction takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Space {
    #[default]
    Lds,
    Scalar,
    ScalarBuffer,
    Flat,
    Global,
    Scratch,
    Buffer,
}

/// The parts of an address that all lanes share.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Addressing {
    pub(crate) space: Space,
    /// A base address or a buffer descriptor.
    pub(crate) base: Operand,
    pub(crate) scalar_offset: Operand,
    pub(crate) offset: i32,
    /// A buffer access's address registers hold an index.
    pub(crate) has_index: bool,
    /// A buffer access's address registers hold an offset, after any index.
    pub(crate) has_offset: bool,
    pub(crate) scope: Scope,
}

/// The waves whose writes a load sees with no cache invalidated, as it passes the caches between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    #[default]
    ComputeUnit,
    Group,
    Device,
}

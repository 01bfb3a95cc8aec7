//! The floating-point mode.

use super::error::{Result, Rule};
use crate::isa::{Generation, Type};

/// A clamp turns a NaN into 0. GFX12 always does, and has neither this bit nor the next.
const DX10_CLAMP: u32 = 1 << 8;
const IEEE: u32 = 1 << 9;
/// An f16 or an 8-bit float that overflows becomes the largest finite one.
const FP16_OVFL: u32 = 1 << 23;

/// Where a result goes that its type cannot hold exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rounding {
    Nearest,
    Up,
    Down,
    TowardZero,
}

/// The MODE register: rounding in bits 3:0 and denormals in bits 7:4, each first for f32 and then
/// for f16 and f64.
#[derive(Clone, Copy, Debug)]
pub(super) struct FloatMode {
    bits: u32,
    pub(super) generation: Generation,
}

impl FloatMode {
    pub(super) fn at_launch(rsrc1: u32, generation: Generation) -> Self {
        let flag = |bit: u32, flag: u32| (rsrc1 >> bit & 1) * flag;
        let mut bits = rsrc1 >> 12 & 0xff | flag(26, FP16_OVFL);
        if generation < Generation::Gfx12 {
            bits |= flag(21, DX10_CLAMP) | flag(23, IEEE);
        }
        Self { bits, generation }
    }

    pub(super) fn bits(self) -> u32 {
        self.bits
    }

    /// Gives the bits in `mask` their values in `bits`.
    pub(super) fn set(&mut self, mask: u32, bits: u32) -> Result<()> {
        let others = bits & mask & !(0xff | DX10_CLAMP | IEEE | FP16_OVFL);
        if others != 0 {
            return Rule::NotSimulated
                .broken(format!("the simulator lacks bits {others:#x} of MODE"));
        }
        self.bits = self.bits & !mask | bits & mask;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn is_all_nearest(self) -> bool {
        self.bits & 0xf == 0
    }

    #[inline(always)]
    pub(super) fn rounding(self, ty: Type) -> Rounding {
        let field = self.bits >> if ty == Type::F32 { 0 } else { 2 } & 3;
        [
            Rounding::Nearest,
            Rounding::Up,
            Rounding::Down,
            Rounding::TowardZero,
        ][field as usize]
    }

    #[inline(always)]
    pub(super) fn flushes_sources(self, ty: Type) -> bool {
        self.bits & (if ty == Type::F32 { 0x10 } else { 0x40 }) == 0
    }

    #[inline(always)]
    pub(super) fn flushes_results(self, ty: Type) -> bool {
        self.bits & (if ty == Type::F32 { 0x20 } else { 0x80 }) == 0
    }

    /// Before GFX12, the output modifier is ignored in IEEE mode and where results keep denormals.
    pub(super) fn scales_results(self, ty: Type) -> bool {
        self.generation >= Generation::Gfx12 || self.bits & IEEE == 0 && self.flushes_results(ty)
    }

    pub(super) fn clamps_nans(self) -> bool {
        self.generation >= Generation::Gfx12 || self.bits & DX10_CLAMP != 0
    }

    pub(super) fn saturates_small_floats(self) -> bool {
        self.bits & FP16_OVFL != 0
    }
}

/// An f32's bits, with a denormal made a zero of the same sign.
#[inline(always)]
pub(super) fn flush_f32(bits: u32) -> u32 {
    if bits & 0x7f80_0000 == 0 {
        bits & 0x8000_0000
    } else {
        bits
    }
}

/// As `flush_f32`, for an f16 in the low half.
#[inline(always)]
pub(super) fn flush_f16(bits: u32) -> u32 {
    if bits & 0x7c00 == 0 {
        bits & 0x8000
    } else {
        bits
    }
}

//! The floating-point mode.

use super::error::{Result, Rule};
use crate::isa::Type;

/// The low byte of the MODE register: rounding in bits 3:0, denormals in bits 7:4.
#[derive(Clone, Copy, Debug)]
pub(super) struct FloatMode(u8);

impl FloatMode {
    pub(super) fn new(bits: u8) -> Result<Self> {
        match bits & 0xf {
            0 => Ok(Self(bits)),
            round => {
                Rule::NotSimulated.broken(format!("rounding mode {round:#x} is not to nearest"))
            }
        }
    }

    pub(super) fn bits(self) -> u8 {
        self.0
    }

    #[inline(always)]
    pub(super) fn flushes_sources(self, ty: Type) -> bool {
        self.0 & (if ty == Type::F32 { 0x10 } else { 0x40 }) == 0
    }

    #[inline(always)]
    pub(super) fn flushes_results(self, ty: Type) -> bool {
        self.0 & (if ty == Type::F32 { 0x20 } else { 0x80 }) == 0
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

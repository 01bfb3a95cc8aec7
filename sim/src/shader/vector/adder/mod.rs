//! How GFX11 and GFX12 add float products, in dot products and in matrix instructions.
//!
//! It is not IEEE arithmetic, and the float mode does not change it. The rules are those that AMD
//! inferred from captures on a gfx1100 and a gfx1201 (ROCm/rocm-systems, `emulation/rocjitsu`).
//!
//! A **step** adds `n` consecutive products to a sum `c`. A dot product is one step. A matrix
//! instruction chains steps in the order of `k`: `n` is 2 on GFX11, and on GFX12 it is 4 for 16-bit
//! factors and 8 for 8-bit ones.
//!
//! 1. Products are exact. Let `p` be the largest sum of the two factors' exponents among the products
//!    that are not zero, and `e` the exponent of `c`. A denormal or a zero `c` has the least normal
//!    exponent of its type, as has a denormal factor. The **unit** is `u = 2^max(p - 24, e - 26)`.
//! 2. Each term becomes a whole number of units.
//!    - GFX11 cuts each magnitude down, and then takes one more unit off for each product whose sign
//!      bit differs from that of `c`, even for a zero. So small integers do not add exactly.
//!    - GFX12 first adds each 2 products (4 for 8-bit factors), rounded towards minus infinity to the
//!      unit `2^(p - 24)` of those alone. It then rounds these sums and `c` the same way to `u`. A
//!      negative `c` below one unit counts as 0, unless `u` is at most the least normal of its type.
//! 3. The units are added exactly, and rounded to the nearest f32 or f16, with ties to even. A bf16 is
//!    that f32 cut towards zero. A zero is positive.
//!
//! So a step is off by at most `(n + 1) * u` before its rounding. Where `c` and the factors are
//! normal or zero, `u` is at most `2^-24` times the largest magnitude among the step's terms, or its
//! floor: `2^-40` for f16 sums, and `2^-152` for the others. The rounding adds at most half a unit in
//! the last place of an f32 or an f16, and a whole one of a bf16.
//!
//! GFX11 takes f32 and bf16 denormals as zero, in factors, in `c` and in results. GFX12 keeps them.
//! Both keep f16 denormals. Infinities and NaNs give what IEEE arithmetic would, but a product itself
//! never overflows.

mod exact;

use half::f16;

use super::operand::{narrow_halves, update, widen_halves};
use crate::isa::{Element, Generation, Type};
use crate::shader::mode::FloatMode;
use crate::shader::simd::{ROW, Row, accelerated, lanes_of, mask_of, row_of};
use exact::Exact;

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7f80_0000;
const QUIET: u32 = 1 << 22;

/// The fields of a tag, below its sign. Each has room for the sum of two.
const EXPONENT: u32 = 0xffff;
const INFINITE: u32 = 1 << 16;
const NAN: u32 = 1 << 18;

/// Added to the exponent of a factor that is not zero, so that a zero never sets the unit.
const OFFSET: u32 = 1024;

/// The fraction bits of a factor's magnitude. A product's is then in the product's own unit.
const FRACTION: u32 = 12;

/// A factor or a product in each lane. Multiplying two factors adds their tags.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    magnitudes: Row,
    tags: Row,
}

impl Terms {
    pub(super) const ZERO: Self = Self {
        magnitudes: [0; ROW],
        tags: [0; ROW],
    };

    #[inline(always)]
    pub(super) fn times(&self, other: &Self) -> Self {
        Self {
            magnitudes: row_of(|lane| self.magnitudes[lane].wrapping_mul(other.magnitudes[lane])),
            tags: row_of(|lane| self.tags[lane].wrapping_add(other.tags[lane])),
        }
    }

    /// The terms with each of `spread`'s rows in place of their own.
    #[inline(always)]
    pub(super) fn map(&self, spread: impl Fn(&Row) -> Row) -> Self {
        Self {
            magnitudes: spread(&self.magnitudes),
            tags: spread(&self.tags),
        }
    }

    /// The exponent of a product's unit.
    #[inline(always)]
    fn unit(&self, lane: usize) -> i32 {
        (self.tags[lane] & EXPONENT)
            .wrapping_sub(2 * (OFFSET + FRACTION))
            .cast_signed()
    }
}

/// The arithmetic of one instruction. Between steps, a sum of any type is held as an f32.
pub(super) struct Adder {
    elements: [Element; 2],
    ty: Type,
    is_gfx12: bool,
    /// What an f16 sum overflows to.
    overflow: f32,
}

impl Adder {
    pub(super) fn new(elements: [Element; 2], ty: Type, mode: FloatMode) -> Self {
        let overflow = if mode.saturates_small_floats() {
            f16::MAX.into()
        } else {
            f32::INFINITY
        };
        Self {
            elements,
            ty,
            is_gfx12: mode.generation >= Generation::Gfx12,
            overflow,
        }
    }

    /// The products in one dword.
    fn group(&self) -> usize {
        (32 / self.elements[0].bits()) as usize
    }

    /// The products in each step of a matrix instruction.
    pub(super) fn step_len(&self) -> usize {
        self.group() << u32::from(self.is_gfx12)
    }

    /// Element `index` of each dword of the first or the second `source`.
    #[inline(always)]
    pub(super) fn factors(&self, source: usize, dwords: &Row, index: u32) -> Terms {
        let element = self.elements[source];
        // The bits of the fraction, the bias, the code of infinity, and the last code that is no NaN.
        let (fraction, bias, infinity, last) = match element {
            Element::F16 => (10, 15, 0x7c00, 0x7c00),
            Element::Bf16 => (7, 127, 0x7f80, 0x7f80),
            Element::Bf8 => (2, 15, 0x7c, 0x7c),
            Element::Fp8 => (3, 7, u32::MAX, 0x7e),
            _ => unreachable!("{element:?} is no float"),
        };
        let least = if element == Element::Bf16 && !self.is_gfx12 {
            1 << fraction
        } else {
            1
        };
        let (width, mut terms) = (element.bits(), Terms::ZERO);
        for (lane, dword) in dwords.iter().enumerate() {
            let at_top = dword >> (index * width) << (32 - width);
            let code = (at_top & !SIGN) >> (32 - width);
            let field = (code >> fraction).max(1);
            let significand = code.wrapping_sub(field.wrapping_sub(1) << fraction);
            let unless_zero = |bits: u32| if code < least { 0 } else { bits };
            let flag = |set: bool, flag: u32| if set { flag } else { 0 };
            terms.magnitudes[lane] = unless_zero(significand << (FRACTION - fraction));
            terms.tags[lane] = at_top & SIGN
                | flag(code > last, NAN)
                | flag(code == infinity, INFINITE)
                | unless_zero(field.wrapping_add(OFFSET - bias));
        }
        terms
    }

    /// Turns sums from their own type into f32s.
    #[inline(always)]
    pub(super) fn widen(&self, sums: &mut Row) {
        match self.ty {
            Type::RawF16 => widen_halves(sums, false),
            Type::RawBf16 => update(sums, |bits| bits << 16),
            _ => {}
        }
    }

    #[inline(always)]
    pub(super) fn narrow(&self, sums: &mut Row) {
        match self.ty {
            Type::RawF16 => narrow_halves(sums, false),
            Type::RawBf16 => update(sums, |bits| bits >> 16),
            _ => {}
        }
    }

    /// Adds `products` to the widened `sums`.
    #[inline(never)]
    pub(super) fn step(&self, products: &[Terms], sums: &mut Row) {
        accelerated(
            #[inline(always)]
            || {
                let floor = if self.ty == Type::RawF16 { -14 } else { -126 };
                let mut exact = Exact {
                    counts: [0; ROW],
                    units: [0; ROW],
                };
                match products {
                    [first, second] if !self.is_gfx12 => exact.on_gfx11(first, second, sums, floor),
                    _ if self.group() == 2 => exact.on_gfx12::<2>(products, sums, floor),
                    _ => exact.on_gfx12::<4>(products, sums, floor),
                }
                let mut rounded = match self.ty {
                    Type::RawF16 => row_of(
                        #[inline(always)]
                        |lane| exact.half(lane, self.overflow),
                    ),
                    _ => row_of(
                        #[inline(always)]
                        |lane| exact.normal_single(lane),
                    ),
                };
                let mut tags = [0; ROW];
                for product in products {
                    tags = row_of(|lane| tags[lane] | product.tags[lane]);
                }
                let may_be_denormal = self.is_gfx12 && self.ty != Type::RawF16;
                let unusual = mask_of(|lane| {
                    (tags[lane] & !SIGN >= INFINITE)
                        | (sums[lane] & INFINITY == INFINITY)
                        | (may_be_denormal & (rounded[lane] == 0) & (exact.counts[lane] != 0))
                });
                for lane in lanes_of(unusual) {
                    rounded[lane] = self
                        .not_finite(products, lane, sums[lane])
                        .unwrap_or_else(|| exact.single(lane));
                }
                let kept = if self.ty == Type::RawBf16 {
                    0xffff_0000
                } else {
                    !0
                };
                *sums = row_of(|lane| rounded[lane] & kept);
            },
        );
    }

    /// The result in one lane, if a term there is infinite or a NaN.
    #[cold]
    fn not_finite(&self, products: &[Terms], lane: usize, sum: u32) -> Option<u32> {
        // A NaN among the factors gives a payload of the chip's own.
        let marked = match self.ty {
            Type::RawF16 => 0xffc7_a000,
            Type::RawBf16 => 0xfffd_0000,
            _ => 0xffc0_0a3d,
        };
        let invalid = if self.group() == 4 {
            marked
        } else {
            SIGN | INFINITY | QUIET
        };
        let terms = || {
            products
                .iter()
                .map(|product| (product.magnitudes[lane], product.tags[lane]))
        };
        if terms().any(|(_, tag)| tag & !SIGN >= NAN) {
            return Some(marked);
        }
        let infinity = terms()
            .filter(|(_, tag)| tag & !SIGN >= INFINITE)
            .map(|(magnitude, tag)| f32::from_bits(tag & SIGN | INFINITY) * magnitude as f32)
            .sum::<f32>();
        match f32::from_bits(sum) {
            _ if infinity.is_nan() => Some(invalid),
            addend if addend.is_nan() => Some(sum | QUIET),
            addend if (addend + infinity).is_nan() => Some(invalid),
            addend => Some(addend + infinity)
                .filter(|total| total.is_infinite())
                .map(f32::to_bits),
        }
    }
}

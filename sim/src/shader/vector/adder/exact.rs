//! The middle of a step: terms aligned and added as integers, and then rounded.

use half::f16;

use super::{INFINITY, SIGN, Terms};
use crate::shader::simd::{ROW, Row};

/// Each lane's sum before it is rounded: a count of units, and the exponent of the unit.
pub(super) struct Exact {
    pub(super) counts: [i32; ROW],
    pub(super) units: [i32; ROW],
}

/// An f32's magnitude in its own unit, and the exponent of that unit.
#[inline(always)]
fn addend(bits: u32) -> (u32, i32) {
    let code = bits & !SIGN;
    let field = (code >> 23).max(1);
    (
        code.wrapping_sub(field.wrapping_sub(1) << 23) << 3,
        field.cast_signed().wrapping_sub(127 + 26),
    )
}

/// `count` units of `2^from` as units of `2^to`, rounded towards minus infinity.
#[inline(always)]
fn align(count: i32, from: i32, to: i32) -> i32 {
    count.wrapping_shr(to.wrapping_sub(from).cast_unsigned().min(31))
}

/// All ones if the top bit of `bits` is set.
#[inline(always)]
fn sign_mask(bits: u32) -> i32 {
    bits.cast_signed() >> 31
}

/// `count`, negated if the top bit of `sign` is set.
#[inline(always)]
fn signed(count: i32, sign: u32) -> i32 {
    (count ^ sign_mask(sign)).wrapping_sub(sign_mask(sign))
}

impl Exact {
    #[inline(always)]
    pub(super) fn on_gfx11(&mut self, first: &Terms, second: &Terms, sums: &Row, floor: i32) {
        for (lane, &sum) in sums.iter().enumerate() {
            let (own, own_unit) = addend(sum);
            let own = if sum & INFINITY == 0 { 0 } else { own };
            let unit = own_unit
                .max(floor - 26)
                .max(first.unit(lane))
                .max(second.unit(lane));
            let share = |product: &Terms| {
                align(
                    product.magnitudes[lane].cast_signed(),
                    product.unit(lane),
                    unit,
                ) ^ sign_mask(product.tags[lane] ^ sum)
            };
            let count = align(own.cast_signed(), own_unit, unit)
                .wrapping_add(share(first))
                .wrapping_add(share(second));
            (self.counts[lane], self.units[lane]) = (signed(count, sum), unit);
        }
    }

    #[inline(always)]
    pub(super) fn on_gfx12<const GROUP: usize>(
        &mut self,
        products: &[Terms],
        sums: &Row,
        floor: i32,
    ) {
        let mut groups = [([0; ROW], [i32::MIN / 2; ROW]); 2];
        for (group, (counts, units)) in products.as_chunks::<GROUP>().0.iter().zip(&mut groups) {
            for lane in 0..ROW {
                let unit = group
                    .iter()
                    .fold(i32::MIN, |unit, product| unit.max(product.unit(lane)));
                units[lane] = unit;
                counts[lane] = group.iter().fold(0_i32, |count, product| {
                    let own = signed(product.magnitudes[lane].cast_signed(), product.tags[lane]);
                    count.wrapping_add(align(own, product.unit(lane), unit))
                });
            }
        }
        let [(first, first_units), (second, second_units)] = &groups;
        for (lane, &sum) in sums.iter().enumerate() {
            let (own, own_unit) = addend(sum);
            let unit = own_unit
                .max(floor - 26)
                .max(first_units[lane])
                .max(second_units[lane]);
            let vanishes = (align(own.cast_signed(), own_unit, unit) == 0) & (unit > floor);
            let own = if vanishes {
                0
            } else {
                signed(own.cast_signed(), sum)
            };
            self.units[lane] = unit;
            self.counts[lane] = align(own, own_unit, unit)
                .wrapping_add(align(first[lane], first_units[lane], unit))
                .wrapping_add(align(second[lane], second_units[lane], unit));
        }
    }

    /// The nearest f32, or 0 if the nearest number of 24 bits is below the least normal.
    #[inline(always)]
    pub(super) fn normal_single(&self, lane: usize) -> u32 {
        let (count, unit) = (self.counts[lane], self.units[lane]);
        let bits = (count as f32).to_bits();
        let field = (bits >> 23 & 0xff).cast_signed().wrapping_add(unit);
        let scaled = if field < 0xff {
            bits.wrapping_add_signed(unit << 23)
        } else {
            bits & SIGN | INFINITY
        };
        if (count == 0) | (field < 1) {
            0
        } else {
            scaled
        }
    }

    /// The nearest f32, which may be denormal.
    #[cold]
    pub(super) fn single(&self, lane: usize) -> u32 {
        ((f64::from(self.counts[lane]) * 2_f64.powi(self.units[lane])) as f32 + 0.0).to_bits()
    }

    /// The nearest f16, as an f32.
    #[inline(always)]
    pub(super) fn half(&self, lane: usize, overflow: f32) -> u32 {
        let (count, unit) = (self.counts[lane], self.units[lane]);
        // A long count keeps only whether any of its low bits is set, so that an f32 holds it.
        let magnitude = count.wrapping_abs();
        let short = if magnitude < 1 << 24 {
            magnitude
        } else {
            (magnitude | (magnitude & 63).wrapping_add(63)) & !63
        };
        let value = short as f32 * f32::from_bits(unit.wrapping_add(127).cast_unsigned() << 23);
        // Adding a number whose last place is the f16's makes the host round there.
        let large = f32::from_bits(
            (value.to_bits() & INFINITY)
                .max((127 - 14) << 23)
                .wrapping_add(13 << 23),
        );
        let rounded = value + large - large;
        let finite = if rounded > f16::MAX.to_f32_const() {
            overflow
        } else {
            rounded
        };
        if rounded == 0.0 {
            0
        } else {
            finite.to_bits() | count.cast_unsigned() & SIGN
        }
    }
}

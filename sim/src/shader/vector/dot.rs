//! Dot products of the elements of two registers.

use half::f16;

use super::adder::{Adder, Terms};
use super::lanes::{Lanes, Operands};
use super::operand::scale_and_clamp;
use crate::isa::{Element, Generation, Operation, Type};
use crate::shader::mode::{FloatMode, flush_f32};
use crate::shader::simd::{Row, accelerated, row_of};

/// Integer `index` of each dword, extended as `ty` asks.
#[inline(always)]
pub(super) fn integer_row(dwords: &Row, index: u32, element: Element, ty: Type) -> Row {
    let unused = 32 - element.bits();
    let kept = if ty.is_signed() {
        !0
    } else {
        u32::MAX >> unused
    };
    let above = unused - index * element.bits();
    row_of(|lane| ((dwords[lane] << above).cast_signed() >> unused).cast_unsigned() & kept)
}

/// With the clamp, only the whole sum saturates.
pub(super) fn integers(element: Element, operation: &Operation, lanes: &mut Lanes) {
    let [[a, _], [b, _], [addends, _]] = &lanes.sources;
    let [a_type, b_type, ty] = operation.sources.map(|source| source.ty);
    let factors = (0..32 / element.bits()).map(
        #[inline(always)]
        |index| {
            [
                integer_row(a, index, element, a_type),
                integer_row(b, index, element, b_type),
            ]
        },
    );
    lanes.result[0] = if operation.clamp {
        let (least, most) = match ty {
            Type::I32 => (i32::MIN.into(), i32::MAX.into()),
            _ => (0, u32::MAX.into()),
        };
        let mut sums = addends.map(|bits| {
            if ty.is_signed() {
                i64::from(bits.cast_signed())
            } else {
                bits.into()
            }
        });
        for [a, b] in factors {
            for ((sum, a), b) in sums.iter_mut().zip(a).zip(b) {
                *sum += i64::from(a.cast_signed()) * i64::from(b.cast_signed());
            }
        }
        sums.map(|sum| sum.clamp(least, most) as u32)
    } else {
        accelerated(
            #[inline(always)]
            || {
                let mut sums = *addends;
                for [a, b] in factors {
                    sums = row_of(|lane| a[lane].wrapping_mul(b[lane]).wrapping_add(sums[lane]));
                }
                sums
            },
        )
    };
}

#[inline(never)]
pub(super) fn floats(
    elements: [Element; 2],
    operation: &Operation,
    lanes: &mut Lanes,
    mode: FloatMode,
) {
    if mode.generation < Generation::Gfx11 {
        lanes.map3(move |a, b, c| rounded_once(a, b, c, mode));
    } else {
        let adder = Adder::new(elements, operation.result.ty, mode);
        let ([[a, _], [b, _], [addends, _]], [sums, _]) = (&lanes.sources, &mut lanes.result);
        let mut products = [Terms::ZERO; 4];
        let products = &mut products[..(32 / elements[0].bits()) as usize];
        accelerated(
            #[inline(always)]
            || {
                for (index, product) in (0..).zip(&mut *products) {
                    *product = adder
                        .factors(0, a, index)
                        .times(&adder.factors(1, b, index));
                }
            },
        );
        *sums = *addends;
        adder.widen(sums);
        adder.step(products, sums);
        adder.narrow(sums);
    }
    if operation.clamp {
        scale_and_clamp(operation, Type::F32, &mut lanes.result, mode);
    }
}

/// GFX10.3's sum, of which no capture from a card is known.
fn rounded_once(a: u32, b: u32, c: u32, mode: FloatMode) -> u32 {
    let product = |shift: u32| {
        let [a, b] = [a, b].map(|bits| f16::from_bits((bits >> shift) as u16).to_f64());
        a * b
    };
    let flush_if = |flushes: bool, bits: u32| if flushes { flush_f32(bits) } else { bits };
    let addend = f32::from_bits(flush_if(mode.flushes_sources(Type::F32), c));
    let sum = (product(0) + product(16) + f64::from(addend)) as f32;
    flush_if(mode.flushes_results(Type::F32), sum.to_bits())
}

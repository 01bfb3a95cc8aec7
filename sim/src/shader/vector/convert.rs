//! Conversions on a row. Those to and from 16 bits are finished by widening and narrowing.

use half::f16;

use super::float::{exponent, ldexp};
use super::lanes::{Lanes, Operands};
use super::rounding::Format;
use crate::isa::{Conversion, Element, Operation, Type};
use crate::shader::mode::{FloatMode, Rounding};

/// The conversions that unpack weights and divide integers. Returns false for any other.
///
/// Rust's casts saturate and turn NaN into 0, as the hardware does.
#[inline(always)]
pub(super) fn compute_common(
    op: Conversion,
    from: Type,
    to: Type,
    lanes: &mut impl Operands,
) -> bool {
    use Type::{F16, F32, I16, I32, U16, U32};
    match (op, from, to) {
        (Conversion::Value, F16 | F32, F16 | F32) => lanes.map1(|a: u32| a),
        (Conversion::Value, F16 | F32, U32) => lanes.map1(|a: f32| a as u32),
        (Conversion::Value, U16 | U32, F16 | F32) => lanes.map1(|a: u32| a as f32),
        (Conversion::Value, I16 | I32, F16 | F32) => lanes.map1(|a: i32| a as f32),
        (Conversion::FromByte(index), ..) => {
            lanes.map1(move |a: u32| f32::from((a >> (8 * index)) as u8))
        }
        _ => return false,
    }
    true
}

pub(super) fn compute(op: Conversion, operation: &Operation, lanes: &mut Lanes, mode: FloatMode) {
    let (from, to) = (operation.sources[0].ty, operation.result.ty);
    let pack = |low: u16, high: u16| u32::from(high) << 16 | u32::from(low);
    match op {
        _ if compute_common(op, from, to, lanes) => {}
        Conversion::Value | Conversion::FromByte(_) => convert_value(from, to, lanes),
        Conversion::Floor => lanes.map1(|a: f32| a.floor() as i32),
        Conversion::Nearest => lanes.map1(|a: f32| (f64::from(a) + 0.5).floor() as i32),
        Conversion::FromHighHalf => lanes.map1(|a: u32| f16::from_bits((a >> 16) as u16).to_f32()),
        Conversion::IntoByte => lanes.map3(|a: f32, index: u32, into: u32| {
            let mut bytes = into.to_le_bytes();
            bytes[index as usize % 4] = a.round_ties_even() as u8;
            u32::from_le_bytes(bytes)
        }),
        Conversion::PackTowardZero => {
            lanes.map2(move |a, b| pack(half_toward_zero(a), half_toward_zero(b)))
        }
        Conversion::PackSaturated if from.is_signed() => {
            let narrow = |a: i32| a.clamp(i16::MIN.into(), i16::MAX.into()) as u16;
            lanes.map2(move |a, b| pack(narrow(a), narrow(b)));
        }
        Conversion::PackSaturated => {
            let narrow = |a: u32| u16::try_from(a).unwrap_or(u16::MAX);
            lanes.map2(move |a, b| pack(narrow(a), narrow(b)));
        }
        Conversion::PackUnorm => lanes.map2(move |a, b| pack(unorm(a), unorm(b))),
        Conversion::PackSnorm => {
            lanes.map2(move |a, b| pack(snorm(a).cast_unsigned(), snorm(b).cast_unsigned()))
        }
        Conversion::Normalized if to.is_signed() => lanes.map1(|a| i32::from(snorm(a))),
        Conversion::Normalized => lanes.map1(|a| u32::from(unorm(a))),
        Conversion::PackTruncated { signed } => {
            let narrow = move |a: f32| {
                if signed {
                    (a as i16).cast_unsigned()
                } else {
                    a as u16
                }
            };
            lanes.map2(move |a, b| pack(narrow(a), narrow(b)));
        }
        Conversion::PackSaturatedBytes => lanes.map1(|a: u32| {
            let narrow = |half: u32| (half as i16).clamp(0, 255) as u32;
            narrow(a >> 16) << 8 | narrow(a)
        }),
        Conversion::FromNibble => lanes.map1(|a: i32| (a << 28 >> 28) as f32 / 16.0),
        Conversion::Unpack(element) => lanes.map1(move |a: u32| {
            let [low, high, ..] = a
                .to_le_bytes()
                .map(|code| u64::from(from_float8(code, element).to_bits()));
            high << 32 | low
        }),
        Conversion::Pack(element) => {
            let narrow = move |a| u32::from(to_float8(a, element, mode.saturates_small_floats()));
            lanes.map2(move |a, b| narrow(b) << 8 | narrow(a));
        }
    }
}

fn unorm(value: f32) -> u16 {
    (f64::from(value) * 65535.0).round_ties_even() as u16
}

fn snorm(value: f32) -> i16 {
    (f64::from(value).clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i16
}

fn from_float8(code: u8, element: Element) -> f32 {
    // E5M2 is the high byte of an f16. E4M3 is an f16 with one bit of exponent fewer.
    let bits = u16::from(code) << 8;
    match element {
        Element::Bf8 => f16::from_bits(bits).to_f32(),
        _ if code & 0x7f == 0x7f => -f32::NAN,
        _ => f16::from_bits(bits & 0x8000 | (bits & 0x7fff) >> 1).to_f32() * 256.0,
    }
}

/// Rounds to nearest. Without an infinity, E4M3 overflows to NaN.
fn to_float8(value: f32, element: Element, saturates: bool) -> u8 {
    let (format, infinity, nan) = match element {
        Element::Bf8 => (Format::BF8, 0x7c, 0xfe),
        _ => (Format::FP8, 0x7f, 0xff),
    };
    let magnitude = match format.round([value.abs().into(), 1.0], None, 0, Rounding::Nearest) {
        rounded if saturates && value.is_finite() => rounded.min(format.largest),
        rounded => rounded,
    };
    let code = match magnitude {
        _ if value.is_nan() => return nan,
        0.0 => 0,
        _ if magnitude > format.largest => infinity,
        _ => {
            let (power, fraction) = (
                (exponent(magnitude) - 1).max(format.least_exponent),
                format.digits - 1,
            );
            ((power - format.least_exponent) << fraction) as u8
                + ldexp(magnitude, fraction - power) as u8
        }
    };
    u8::from(value.is_sign_negative()) << 7 | code
}

fn convert_value(from: Type, to: Type, lanes: &mut Lanes) {
    use Type::{F16, F32, F64, I16, I32, U16, U32};
    match (from, to) {
        (F16 | F32, I32 | I16 | U16) => lanes.map1(|a: f32| a as i32),
        (F32, F64) => lanes.map1(|a: f32| f64::from(a)),
        (U32, F64) => lanes.map1(|a: u32| f64::from(a)),
        (I32, F64) => lanes.map1(|a: i32| f64::from(a)),
        (F64, F32) => lanes.map1(|a: f64| a as f32),
        (F64, U32) => lanes.map1(|a: f64| a as u32),
        (F64, I32) => lanes.map1(|a: f64| a as i32),
        _ => unreachable!("no opcode converts {from:?} to {to:?}"),
    }
}

fn half_toward_zero(value: f32) -> u16 {
    let nearest = f16::from_f32(value);
    nearest.to_bits() - u16::from(nearest.to_f32().abs() > value.abs())
}

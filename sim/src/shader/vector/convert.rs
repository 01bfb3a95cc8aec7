//! Conversions on a row. Those to and from 16 bits are finished by widening and narrowing.

use half::f16;

use super::lanes::Lanes;
use crate::isa::{Conversion, Operation, Type};

pub(super) fn compute(op: Conversion, operation: &Operation, lanes: &mut Lanes) {
    let (from, to) = (operation.sources[0].ty, operation.result.ty);
    let pack = |low: u16, high: u16| u32::from(high) << 16 | u32::from(low);
    match op {
        Conversion::Value => convert_value(from, to, lanes),
        Conversion::Floor => lanes.map1(|a: f32| a.floor() as i32),
        Conversion::Nearest => lanes.map1(|a: f32| (f64::from(a) + 0.5).floor() as i32),
        Conversion::FromByte(index) => lanes.map1(|a: u32| f32::from((a >> (8 * index)) as u8)),
        Conversion::FromHighHalf => lanes.map1(|a: u32| f16::from_bits((a >> 16) as u16).to_f32()),
        Conversion::IntoByte => lanes.map3(|a: f32, index: u32, into: u32| {
            let mut bytes = into.to_le_bytes();
            bytes[index as usize % 4] = a.round_ties_even() as u8;
            u32::from_le_bytes(bytes)
        }),
        Conversion::PackTowardZero => {
            lanes.map2(|a, b| pack(half_toward_zero(a), half_toward_zero(b)))
        }
        Conversion::PackSaturated if from.is_signed() => {
            let narrow = |a: i32| a.clamp(i16::MIN.into(), i16::MAX.into()) as u16;
            lanes.map2(|a, b| pack(narrow(a), narrow(b)));
        }
        Conversion::PackSaturated => {
            let narrow = |a: u32| u16::try_from(a).unwrap_or(u16::MAX);
            lanes.map2(|a, b| pack(narrow(a), narrow(b)));
        }
        Conversion::PackUnorm => {
            let narrow = |a: f32| (f64::from(a) * 65535.0).round_ties_even() as u16;
            lanes.map2(|a, b| pack(narrow(a), narrow(b)));
        }
        Conversion::PackSnorm => {
            let narrow =
                |a: f32| (f64::from(a).clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i16;
            lanes.map2(|a, b| pack(narrow(a).cast_unsigned(), narrow(b).cast_unsigned()));
        }
    }
}

/// Rust's casts saturate and turn NaN into 0, as the hardware does.
fn convert_value(from: Type, to: Type, lanes: &mut Lanes) {
    use Type::{F16, F32, F64, I16, I32, U16, U32};
    match (from, to) {
        (F16 | F32, F16 | F32) => lanes.result[0] = lanes.sources[0][0],
        (F16 | F32, U32) => lanes.map1(|a: f32| a as u32),
        (F16 | F32, I32 | I16 | U16) => lanes.map1(|a: f32| a as i32),
        (U16 | U32, F16 | F32) => lanes.map1(|a: u32| a as f32),
        (I16 | I32, F16 | F32) => lanes.map1(|a: i32| a as f32),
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

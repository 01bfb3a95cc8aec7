//! A number of a job file, and its bytes in a kernel's type.

use std::fmt;

use super::document::{Entry, Value};
use crate::tensor::{DType, Slice, Tensor};

/// Integers stay apart, as `f64` does not hold all of 64 bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    /// An entry that is no formula. True is 1.
    pub fn plain(entry: &Entry) -> Option<Self> {
        match entry.value {
            Value::Integer(value) => Some(Self::Integer(value)),
            Value::Bool(flag) => Some(Self::Integer(flag.into())),
            Value::Float(value) => Some(Self::Float(value)),
            _ => None,
        }
    }

    /// One element of an array, exactly.
    pub fn of(values: Slice, index: usize) -> Self {
        match values.dtype() {
            DType::I64 => Self::Integer(values.of::<i64>()[index].into()),
            DType::U64 => Self::Integer(values.of::<u64>()[index].into()),
            dtype if dtype.is_float() => Self::Float(values.get(index)),
            _ => Self::Integer(values.get(index) as i128),
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// Its bits in the low bytes. Floats are rounded; any other loss is refused.
    pub fn bits(self, dtype: DType) -> Result<u64, String> {
        let misfit = || format!("{self} does not fit {dtype}");
        let value = self.to_f64();
        let (bits, rounded) = match dtype {
            DType::F16 => {
                let half = half::f16::from_f64(value);
                (half.to_bits().into(), half.to_f64())
            }
            DType::F32 => ((value as f32).to_bits().into(), (value as f32).into()),
            DType::F64 => (value.to_bits(), value),
            _ => {
                let whole = match self {
                    Self::Integer(whole) => whole,
                    Self::Float(_) if value.fract() == 0.0 => value as i128,
                    Self::Float(_) => return Err(misfit()),
                };
                let fits = dtype.integers().contains(&whole);
                return fits.then_some(whole as u64).ok_or_else(misfit);
            }
        };
        (rounded.is_finite() == value.is_finite())
            .then_some(bits)
            .ok_or_else(misfit)
    }

    /// Puts it at the start of `bytes`.
    pub fn write(self, dtype: DType, bytes: &mut [u8]) -> Result<(), String> {
        bytes[..dtype.size()].copy_from_slice(&self.bits(dtype)?.to_le_bytes()[..dtype.size()]);
        Ok(())
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) if f64::from(value as f32) == value => {
                write!(f, "{:?}", value as f32)
            }
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

/// A vector of numbers, each of which must fit the type.
pub fn vector(
    dtype: DType,
    length: usize,
    mut number: impl FnMut(usize) -> Result<Number, String>,
) -> Result<Tensor, String> {
    let mut tensor = Tensor::zeros(dtype, [length].into());
    for (index, bytes) in (tensor.slice_mut().bytes().chunks_mut(dtype.size())).enumerate() {
        (number(index)?.write(dtype, bytes)).map_err(|why| format!("at element {index}, {why}"))?;
    }
    Ok(tensor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rounding_of_a_float_is_allowed_to_change_a_number() {
        let (integer, float) = (Number::Integer, Number::Float);
        assert_eq!(integer(u64::MAX.into()).bits(DType::U64), Ok(u64::MAX));
        assert_eq!(integer(-128).bits(DType::I8), Ok(-128i64 as u64));
        assert_eq!(float(3.0).bits(DType::U8), Ok(3));
        assert_eq!(integer(1).bits(DType::F16), Ok(0x3C00));
        assert_eq!(float(f64::INFINITY).bits(DType::F32), Ok(0x7F80_0000));
        for (number, dtype) in [
            (integer(128), DType::I8),
            (integer(-1), DType::U32),
            (float(1.5), DType::I32),
            (float(f64::NAN), DType::I32),
            (float(1e39), DType::F32),
            (integer(70_000), DType::F16),
        ] {
            assert!(number.bits(dtype).is_err(), "{number} as {dtype}");
        }
    }
}

//! Element types.

use std::fmt;
use std::str::FromStr;

use half::f16;
use serde::{Deserialize, Serialize};

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DType {
    F16,
    #[default]
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
}

/// Evaluates an expression with `$element` as the Rust type of a [`DType`].
macro_rules! with_element {
    ($dtype:expr, $element:ident => $body:expr) => {
        $crate::tensor::with_element!($dtype, $element => $body; F16 half::f16, F32 f32, F64 f64,
            I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    ($dtype:expr, $element:ident => $body:expr; $($name:ident $rust:ty),*) => {
        match $dtype {
            $($crate::tensor::DType::$name => {
                type $element = $rust;
                $body
            })*
        }
    };
}
pub(crate) use with_element;

impl DType {
    const NAMES: [(Self, &str, &str); 11] = [
        (Self::F16, "f16", "float16"),
        (Self::F32, "f32", "float32"),
        (Self::F64, "f64", "float64"),
        (Self::I8, "i8", "int8"),
        (Self::I16, "i16", "int16"),
        (Self::I32, "i32", "int32"),
        (Self::I64, "i64", "int64"),
        (Self::U8, "u8", "uint8"),
        (Self::U16, "u16", "uint16"),
        (Self::U32, "u32", "uint32"),
        (Self::U64, "u64", "uint64"),
    ];

    /// The bytes of one element.
    #[inline]
    pub fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    /// Whether it is `f16`, `f32` or `f64`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    /// The values of an integer type.
    pub(crate) fn integers(self) -> std::ops::Range<i128> {
        let count = 1 << (8 * self.size());
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => -count / 2..count / 2,
            _ => 0..count,
        }
    }

    /// As NumPy calls it.
    #[doc(hidden)]
    pub fn numpy_name(self) -> &'static str {
        Self::NAMES[self as usize].2
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

/// Takes Rust's names and NumPy's, in any letter case.
impl FromStr for DType {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.trim().to_lowercase();
        let found = Self::NAMES.iter().find(|it| it.1 == name || it.2 == name);
        found
            .map(|it| it.0)
            .ok_or_else(|| format!("the types are {}", Self::NAMES.map(|it| it.1).join(", ")))
    }
}

pub(super) mod sealed {
    pub trait Sealed {}
}

/// A Rust type that has a [`DType`].
pub trait Element: sealed::Sealed + bytemuck::Pod + PartialEq + fmt::Debug + Send + Sync {
    /// Its type.
    const DTYPE: DType;
    #[doc(hidden)]
    fn to_f64(self) -> f64;
    /// Rounds a float to the nearest. Cuts an integer towards zero, and saturates.
    #[doc(hidden)]
    fn from_f64(value: f64) -> Self;
}

/// `f32` or [`f16`](struct@f16).
pub trait Float: Element {}

impl Float for f16 {}
impl Float for f32 {}

impl sealed::Sealed for f16 {}

impl Element for f16 {
    const DTYPE: DType = DType::F16;

    #[inline]
    fn to_f64(self) -> f64 {
        self.into()
    }

    #[inline]
    fn from_f64(value: f64) -> Self {
        f16::from_f64(value)
    }
}

macro_rules! primitive_elements {
    ($($name:ident $rust:ty),*) => {$(
        impl sealed::Sealed for $rust {}

        impl Element for $rust {
            const DTYPE: DType = DType::$name;

            #[inline]
            fn to_f64(self) -> f64 {
                self as f64
            }

            #[inline]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
        }
    )*};
}
primitive_elements!(F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_is_found_under_both_of_its_names_which_give_its_width() {
        for (dtype, ..) in DType::NAMES {
            assert_eq!(dtype.to_string().to_uppercase().parse(), Ok(dtype));
            assert_eq!(dtype.numpy_name().parse(), Ok(dtype));
            assert_eq!(dtype.to_string()[1..], (8 * dtype.size()).to_string());
        }
    }
}

//! Borrowed elements whose type is known at run time.

use std::borrow::Cow;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::{DType, Element, FileRange, Mapping, with_element};

/// A slice of any element type. Make one with `into` from a `&[T]`, a `&Vec<T>` or an array.
#[derive(Clone, Copy, Debug)]
pub struct Slice<'a> {
    dtype: DType,
    /// Aligned for the type, and a whole number of elements.
    bytes: &'a [u8],
}

/// A [`Slice`] to write to.
#[derive(Debug)]
pub struct SliceMut<'a> {
    dtype: DType,
    bytes: &'a mut [u8],
}

impl<'a> Slice<'a> {
    /// The type of its elements.
    #[inline]
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The number of its elements.
    #[inline]
    pub fn len(self) -> usize {
        self.bytes.len() >> self.dtype.size().trailing_zeros()
    }

    /// Whether it has no element.
    pub fn is_empty(self) -> bool {
        self.bytes.is_empty()
    }

    /// The elements, if they are of this type.
    #[inline]
    pub fn values<T: Element>(self) -> Option<&'a [T]> {
        (self.dtype == T::DTYPE).then(|| cast_slice(self.bytes))
    }
}

#[doc(hidden)]
impl<'a> Slice<'a> {
    /// The bytes are aligned for the type, and a whole number of elements.
    #[inline]
    pub fn from_bytes(dtype: DType, bytes: &'a [u8]) -> Self {
        Self { dtype, bytes }
    }

    /// The elements of an array whose type has been checked.
    #[inline]
    #[track_caller]
    pub fn of<T: Element>(self) -> &'a [T] {
        self.values().expect("a slice of the operation's type")
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// Where it lies in a file, if it is the whole of a mapped array.
    pub fn file(self) -> Option<FileRange> {
        Mapping::of(self.bytes).map(|mapping| mapping.range.clone())
    }

    /// Gives `take` all its bytes in order, each piece with its offset. A mapped array then takes
    /// no memory of this process.
    #[inline]
    pub fn read_through<E>(
        self,
        mut take: impl FnMut(usize, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        match Mapping::of(self.bytes) {
            Some(mapping) => mapping.read_through(take),
            None => take(0, self.bytes),
        }
    }

    /// The elements before `index`, and the rest.
    pub fn split_at(self, index: usize) -> (Self, Self) {
        let (head, tail) = self.bytes.split_at(index * self.dtype.size());
        let part = |bytes| Self { bytes, ..self };
        (part(head), part(tail))
    }

    /// Some rows of a matrix that is `width` wide.
    #[must_use]
    pub fn rows(self, rows: Range<usize>, width: usize) -> Self {
        let pitch = width * self.dtype.size();
        let bytes = &self.bytes[rows.start * pitch..rows.end * pitch];
        Self { bytes, ..self }
    }

    /// One element. It is exact, but for 64-bit integers beyond 2^53.
    #[inline]
    pub fn get(self, index: usize) -> f64 {
        with_element!(self.dtype, T => Element::to_f64(self.of::<T>()[index]))
    }

    /// The elements as `f32`, converted if they are not.
    pub fn to_f32(self) -> Cow<'a, [f32]> {
        match self.dtype {
            DType::F32 => self.of::<f32>().into(),
            DType::F16 => self.of::<f16>().to_f32_vec().into(),
            dtype => with_element!(dtype, T => {
                self.of::<T>().iter().map(|&value| Element::to_f64(value) as f32).collect()
            }),
        }
    }
}

impl SliceMut<'_> {
    /// The same elements, to read.
    #[inline]
    pub fn as_slice(&self) -> Slice<'_> {
        Slice {
            dtype: self.dtype,
            bytes: self.bytes,
        }
    }

    /// The elements, if they are of this type.
    #[inline]
    pub fn values<T: Element>(&mut self) -> Option<&mut [T]> {
        (self.dtype == T::DTYPE).then(|| cast_slice_mut(self.bytes))
    }
}

#[doc(hidden)]
impl<'a> SliceMut<'a> {
    /// As [`Slice::from_bytes`].
    #[inline]
    pub fn from_bytes(dtype: DType, bytes: &'a mut [u8]) -> Self {
        Self { dtype, bytes }
    }

    /// The elements of an array whose type has been checked.
    #[inline]
    #[track_caller]
    pub fn of<T: Element>(&mut self) -> &mut [T] {
        self.values().expect("a slice of the operation's type")
    }

    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        self.bytes
    }

    /// The same elements, for a shorter time.
    pub fn reborrow(&mut self) -> SliceMut<'_> {
        SliceMut {
            dtype: self.dtype,
            bytes: self.bytes,
        }
    }

    /// The first `length` elements.
    pub fn truncated(self, length: usize) -> SliceMut<'a> {
        SliceMut {
            bytes: &mut self.bytes[..length * self.dtype.size()],
            dtype: self.dtype,
        }
    }
}

macro_rules! conversions {
    ($([$($generics:tt)*] $owner:ty),*) => {$(
        impl<'a, T: Element, $($generics)*> From<&'a $owner> for Slice<'a> {
            #[inline]
            fn from(values: &'a $owner) -> Self {
                Self { dtype: T::DTYPE, bytes: cast_slice(&values[..]) }
            }
        }

        impl<'a, T: Element, $($generics)*> From<&'a mut $owner> for SliceMut<'a> {
            #[inline]
            fn from(values: &'a mut $owner) -> Self {
                Self { dtype: T::DTYPE, bytes: cast_slice_mut(&mut values[..]) }
            }
        }
    )*};
}
conversions!([] [T], [] Vec<T>, [const N: usize] [T; N]);

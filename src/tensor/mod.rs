//! Arrays on the host, and their files.

mod conversion;
mod dtype;
#[allow(unsafe_code)]
mod mapped;
pub mod npy;
mod npz;
#[allow(unsafe_code)]
mod pages;
mod read;
mod safetensors;
mod slice;

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use bytemuck::allocation::cast_vec;
use bytemuck::{cast_slice, cast_slice_mut};
use serde::{Deserialize, Serialize};

pub use conversion::{Losses, conversion_note};
pub(crate) use dtype::with_element;
pub use dtype::{DType, Element, Float};
pub use mapped::FileRange;
use mapped::Mapping;
pub(crate) use mapped::let_go;
pub(crate) use pages::Trim;
pub use read::{Mapper, ReadError, file_of, read, read_from};
pub use slice::{Slice, SliceMut};

/// The most elements in one array: shaders index bytes with 32 bits.
pub const MAX_ELEMENTS: usize = (1 << 30) - 4096;

/// The most bytes of a job's buffer, which kernels bind in parts.
pub const MAX_BYTES_IN_PARTS: usize = 1 << 39;

/// The lengths of an array's axes, slowest first.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape(pub Vec<usize>);

impl Shape {
    /// The number of elements. Saturates, so that a limit can be checked on any shape.
    pub fn elements(&self) -> usize {
        self.0
            .iter()
            .fold(1, |count, &axis| count.saturating_mul(axis))
    }

    /// The coordinates of the element at a row-major index.
    pub fn coordinates(&self, mut index: usize) -> Vec<usize> {
        let mut coordinates = self.0.clone();
        for axis in coordinates.iter_mut().rev() {
            (*axis, index) = (index % *axis, index / *axis);
        }
        coordinates
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    fn from(axes: [usize; N]) -> Self {
        Self(axes.into())
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

/// A row-major array. Two are equal if their bits are.
#[derive(Clone, Debug)]
pub struct Tensor {
    shape: Shape,
    dtype: DType,
    storage: Storage,
}

/// Elements by their width, so that a vector of any type is taken over without a copy.
#[derive(Clone, Debug)]
enum Storage {
    Bytes(Vec<u8>),
    Halves(Vec<u16>),
    Words(Vec<u32>),
    Doubles(Vec<u64>),
    /// Clones share it, until one is written to.
    Mapped(Arc<Mapping>),
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        (&self.shape, self.dtype, self.slice().bytes())
            == (&other.shape, other.dtype, other.slice().bytes())
    }
}

impl Eq for Tensor {}

impl Tensor {
    /// Gives values a shape.
    ///
    /// # Panics
    /// If their number is not the shape's.
    pub fn new<T: Element>(shape: Shape, values: Vec<T>) -> Self {
        assert_eq!(
            shape.elements(),
            values.len(),
            "values for the shape {shape}"
        );
        pages::prefer_huge(&values);
        let storage = match size_of::<T>() {
            1 => Storage::Bytes(cast_vec(values)),
            2 => Storage::Halves(cast_vec(values)),
            4 => Storage::Words(cast_vec(values)),
            _ => Storage::Doubles(cast_vec(values)),
        };
        Self {
            shape,
            dtype: T::DTYPE,
            storage,
        }
    }

    /// Fills an array from a function of the row-major index, converting as [`Tensor::convert`] does.
    pub fn from_fn(dtype: DType, shape: Shape, mut value: impl FnMut(usize) -> f64) -> Self {
        let indices = 0..shape.elements();
        with_element!(dtype, T => {
            let values = indices.map(|index| <T as Element>::from_f64(value(index)));
            Self::new(shape, values.collect())
        })
    }

    /// An array of zeros.
    pub fn zeros(dtype: DType, shape: Shape) -> Self {
        let length = shape.elements();
        with_element!(dtype, T => Self::new(shape, bytemuck::zeroed_vec::<T>(length)))
    }

    /// A copy of some elements, as a vector.
    pub fn copy_of(slice: Slice) -> Self {
        let mut copy = Self::zeros(slice.dtype(), [slice.len()].into());
        let mut values = copy.slice_mut();
        let Ok(()) = slice.read_through::<Infallible>(|offset, piece| {
            values.bytes()[offset..][..piece.len()].copy_from_slice(piece);
            Ok(())
        });
        copy
    }

    /// As [`Tensor::copy_of`], but elements that are mapped from a file stay there.
    pub fn keeping(slice: Slice) -> Self {
        match Mapping::of(slice.bytes()) {
            Some(mapping) => Self::over(mapping, slice.dtype()),
            None => Self::copy_of(slice),
        }
    }

    /// Maps the vector that [`Slice::file`] gave, in this process or in another.
    pub fn map(range: FileRange, dtype: DType) -> std::io::Result<Self> {
        Ok(Self::over(Mapping::open(range)?, dtype))
    }

    fn over(mapping: Arc<Mapping>, dtype: DType) -> Self {
        Self {
            shape: [mapping.bytes().len() / dtype.size()].into(),
            dtype,
            storage: Storage::Mapped(mapping),
        }
    }

    /// The same elements in another shape.
    ///
    /// # Panics
    /// If their number is not the shape's.
    #[must_use]
    pub fn reshaped(self, shape: Shape) -> Self {
        assert_eq!(shape.elements(), self.shape.elements(), "{shape}");
        Self { shape, ..self }
    }

    /// The first elements, as a vector.
    #[must_use]
    pub fn truncated(mut self, length: usize) -> Self {
        match &mut self.storage {
            Storage::Bytes(values) => values.truncate(length),
            Storage::Halves(values) => values.truncate(length),
            Storage::Words(values) => values.truncate(length),
            Storage::Doubles(values) => values.truncate(length),
            Storage::Mapped(_) => return Self::copy_of(self.slice().split_at(length).0),
        }
        self.shape = [self.slice().len()].into();
        self
    }

    /// The array in another type. Floats round to the nearest; integers are cut and saturate.
    #[must_use]
    pub fn convert(self, dtype: DType) -> Self {
        if dtype == self.dtype {
            return self;
        }
        let values = self.slice();
        Self::from_fn(dtype, self.shape.clone(), |index| values.get(index))
    }

    /// The lengths of the axes.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The elements in row-major order.
    pub fn slice(&self) -> Slice<'_> {
        with_element!(self.dtype, T => match &self.storage {
            Storage::Bytes(values) => cast_slice::<_, T>(values),
            Storage::Halves(values) => cast_slice(values),
            Storage::Words(values) => cast_slice(values),
            Storage::Doubles(values) => cast_slice(values),
            Storage::Mapped(mapping) => cast_slice(mapping.bytes()),
        }
        .into())
    }

    /// The same, to write to.
    pub fn slice_mut(&mut self) -> SliceMut<'_> {
        if let Storage::Mapped(_) = self.storage {
            self.storage = Self::copy_of(self.slice()).storage;
        }
        with_element!(self.dtype, T => match &mut self.storage {
            Storage::Bytes(values) => cast_slice_mut::<_, T>(values),
            Storage::Halves(values) => cast_slice_mut(values),
            Storage::Words(values) => cast_slice_mut(values),
            Storage::Doubles(values) => cast_slice_mut(values),
            Storage::Mapped(_) => unreachable!("it has just been copied"),
        }
        .into())
    }
}

/// The elements of each array.
pub fn slices(tensors: &[Tensor]) -> Vec<Slice<'_>> {
    tensors.iter().map(Tensor::slice).collect()
}

/// The places of the rare values that pass a test. It looks at runs first, which the compiler vectorizes.
pub(crate) fn find_all<T>(
    values: &[T],
    test: impl Fn(&T) -> bool + Copy,
) -> impl Iterator<Item = usize> {
    const RUN: usize = 1024;
    let runs = values.chunks(RUN).enumerate();
    runs.filter(move |(_, run)| run.iter().fold(false, |any, it| any | test(it)))
        .flat_map(move |(number, run)| {
            (0..run.len())
                .filter(move |&at| test(&run[at]))
                .map(move |at| number * RUN + at)
        })
}

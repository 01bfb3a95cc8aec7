//! The description of an array, without its values.

use std::borrow::Cow;

use crate::tensor::{DType, Shape, Tensor};

/// An array that an operation reads or writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    /// Its name in `--in` or `--out`.
    pub name: Cow<'static, str>,
    /// The type of its elements.
    pub dtype: DType,
    /// Its shape.
    pub shape: Shape,
}

impl Array {
    pub(crate) fn new(
        name: impl Into<Cow<'static, str>>,
        dtype: DType,
        shape: impl Into<Shape>,
    ) -> Self {
        Self {
            name: name.into(),
            dtype,
            shape: shape.into(),
        }
    }

    /// Its size in memory.
    pub fn bytes(&self) -> usize {
        self.shape.elements() * self.dtype.size()
    }

    /// Names an element by its coordinates, such as `c[3, 0]`.
    pub fn element_name(&self, index: usize) -> String {
        format!("{}{:?}", self.name, self.shape.coordinates(index))
    }

    /// Floats that are uniform in [-1, 1), or integers of at most 127 in magnitude.
    pub fn random(&self, random: &mut fastrand::Rng) -> Tensor {
        let range = if self.dtype.is_float() { 1.0 } else { 127.9 };
        Tensor::from_fn(self.dtype, self.shape.clone(), |_| {
            range * f64::from(2.0 * random.f32() - 1.0)
        })
    }
}

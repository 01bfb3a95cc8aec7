//! Arrays on the host, and their files.

pub mod npy;

use std::fmt;

/// The most elements in one array: shaders index bytes with 32 bits.
pub const MAX_ELEMENTS: usize = (1 << 30) - 4096;

/// The lengths of an array's axes, slowest first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

/// A row-major array of `f32`.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    shape: Shape,
    values: Vec<f32>,
}

impl Tensor {
    /// Gives values a shape.
    ///
    /// # Panics
    /// If their number is not the shape's.
    pub fn new(shape: Shape, values: Vec<f32>) -> Self {
        assert_eq!(
            shape.elements(),
            values.len(),
            "values for the shape {shape}"
        );
        Self { shape, values }
    }

    /// Fills an array from a function of the row-major index.
    pub fn from_fn(shape: Shape, value: impl FnMut(usize) -> f32) -> Self {
        let values = (0..shape.elements()).map(value).collect();
        Self { shape, values }
    }

    /// The lengths of the axes.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The elements in row-major order.
    pub fn values(&self) -> &[f32] {
        &self.values
    }
}

//! Strided matrices, and their product on the CPU.

#[allow(unsafe_code)]
mod blocks;
mod operands;
mod product;
#[allow(unsafe_code)]
mod tile;

pub use blocks::{Block, Blocking, PARALLEL_PRODUCTS, WHOLE_TILES};
pub use operands::{FEW_ROWS, MOST_TERMS, Matrix, Packed, Right, even_share, evenly_spaced};
pub use product::Product;
pub use tile::Lines;

use crate::ops::{Array, RequestError};
use crate::tensor::{DType, MAX_ELEMENTS};

/// How a row-major matrix lies in its array.
#[derive(Clone, Copy)]
pub struct Stored {
    pub shape: [usize; 2],
    /// BLAS's leading dimension: the step between rows, if they do not follow each other.
    leading: Option<usize>,
}

impl Stored {
    pub fn new(shape: [usize; 2], leading: Option<usize>) -> Self {
        Self { shape, leading }
    }

    pub fn row_stride(self) -> usize {
        self.leading.unwrap_or(self.shape[1])
    }

    /// The elements from the first to the last.
    pub fn length(self) -> usize {
        match self.shape {
            [0, _] | [_, 0] => 0,
            [rows, columns] => (rows - 1)
                .saturating_mul(self.row_stride())
                .saturating_add(columns),
        }
    }

    /// With a leading dimension the array is flat, and ends with the last element.
    pub fn array(self, name: &'static str, dtype: DType) -> Array {
        if self.leading.is_some() && self.length() > 0 {
            Array::new(name, dtype, [self.length()])
        } else {
            Array::new(name, dtype, self.shape)
        }
    }

    pub fn check(self, name: &str) -> Result<(), RequestError> {
        let least = self.shape[1].max(1);
        match self.leading {
            Some(leading) if !(least..=MAX_ELEMENTS).contains(&leading) => {
                Err(RequestError(format!(
                    "{name} must be from a row's length, {least}, to {MAX_ELEMENTS}, not {leading}"
                )))
            }
            _ => Ok(()),
        }
    }
}

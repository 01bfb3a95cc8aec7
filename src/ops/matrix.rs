//! Strided matrix views, and their product on the CPU through the `gemm` crate.

use std::marker::PhantomData;

use rayon::prelude::*;

use super::Array;
use super::floats::with_floats;
use super::simd::convert;
use crate::tensor::{DType, Float, MAX_ELEMENTS};

/// Below this many multiply-adds, waking threads costs more than they save.
pub const PARALLEL_PRODUCTS: usize = 1 << 20;
/// From this size on every axis, the `gemm` crate starts each sum from +0.
const FULL_TILES: usize = 64;
/// Elements that are worth a thread of their own to fill.
const FILL_BLOCK: usize = 1 << 16;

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

    /// With a leading dimension the array is flat, and ends with the last element.
    pub fn array(self, name: &'static str, dtype: DType) -> Array {
        match (self.leading, self.shape) {
            (Some(leading), [rows, columns]) if rows > 0 && columns > 0 => Array::new(
                name,
                dtype,
                [(rows - 1).saturating_mul(leading).saturating_add(columns)],
            ),
            _ => Array::new(name, dtype, self.shape),
        }
    }

    pub fn check(self, name: &str) -> Result<(), String> {
        let least = self.shape[1].max(1);
        match self.leading {
            Some(leading) if !(least..=MAX_ELEMENTS).contains(&leading) => Err(format!(
                "{name} must be from a row's length, {least}, to {MAX_ELEMENTS}, not {leading}"
            )),
            _ => Ok(()),
        }
    }
}

/// A matrix to read.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T = f32> {
    values: &'a [T],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a, T: Float> Matrix<'a, T> {
    /// # Panics
    /// If the view reaches past `values`.
    pub fn new(values: &'a [T], shape: [usize; 2], strides: [usize; 2]) -> Self {
        if !shape.contains(&0) {
            let reach = |axis: usize| (shape[axis] - 1).saturating_mul(strides[axis]);
            assert!(reach(0).saturating_add(reach(1)) < values.len());
        }
        Self {
            values,
            shape,
            strides,
        }
    }

    /// The part of this shape that starts at a row and a column.
    pub fn part(self, [row, column]: [usize; 2], shape: [usize; 2]) -> Self {
        let values = self
            .values
            .get(row * self.strides[0] + column * self.strides[1]..);
        Self::new(values.unwrap_or_default(), shape, self.strides)
    }

    /// Calls `with` on the same matrix in `f32`. Its rows or its columns must be contiguous.
    pub fn widened(self, with: impl FnOnce(Matrix)) {
        let Self {
            values,
            shape,
            strides,
        } = self;
        if T::DTYPE == DType::F32 {
            return with(Matrix::new(bytemuck::cast_slice(values), shape, strides));
        }
        let along = usize::from(strides[1] == 1 && (strides[0] != 1 || shape[1] > 1));
        let (length, apart) = (shape[along].max(1), strides[1 - along]);
        with_floats(shape[0] * shape[1], |wide| {
            for (index, line) in wide.chunks_mut(length).enumerate() {
                convert(&values[index * apart..][..length], line);
            }
            with(Matrix::new(
                wide,
                shape,
                if along == 1 { [length, 1] } else { [1, length] },
            ));
        });
    }
}

/// How row-major matrices of one shape, which follow each other, are cut into blocks.
#[derive(Clone, Copy)]
pub struct Blocking {
    shape: [usize; 2],
    block: [usize; 2],
    parallel: bool,
}

impl Blocking {
    /// For work of this many multiply-adds in all. No axis may be 0.
    pub fn new(shape: [usize; 2], block: [usize; 2], products: usize) -> Self {
        Self {
            shape,
            block,
            parallel: products >= PARALLEL_PRODUCTS,
        }
    }

    /// Calls `work` on each block, and tells it whether to use several threads itself: with fewer
    /// blocks than threads, they share each block instead.
    pub fn for_each<T: Send>(self, values: &mut [T], work: impl Fn(Block<T>, bool) + Sync) {
        let ([rows, columns], [height, width]) = (self.shape, self.block);
        let [down, across] = [rows.div_ceil(height), columns.div_ceil(width)];
        let count = values.len() / (rows * columns) * down * across;
        let start = Start(values.as_mut_ptr());
        // Blocks do not overlap, and each is made once.
        let block = |index: usize| {
            let origin @ [matrix, row, column] = [
                index / across / down,
                index / across % down * height,
                index % across * width,
            ];
            let index = (matrix * rows + row) * columns + column;
            Block {
                first: start.plus(index),
                shape: [height.min(rows - row), width.min(columns - column)],
                row_stride: columns,
                origin,
                index,
                borrow: PhantomData,
            }
        };
        if self.parallel && count > 1 && count >= rayon::current_num_threads() {
            (0..count)
                .into_par_iter()
                .for_each(|index| work(block(index), false));
        } else {
            (0..count).for_each(|index| work(block(index), self.parallel));
        }
    }
}

/// Where a slice starts whose disjoint parts go to several threads.
struct Start<T>(*mut T);

// SAFETY: it only works out addresses, and each thread then reaches elements of its own.
unsafe impl<T: Send> Sync for Start<T> {}

impl<T> Start<T> {
    fn plus(&self, elements: usize) -> *mut T {
        self.0.wrapping_add(elements)
    }
}

/// A rectangle of a row-major matrix, to write.
///
/// Invariant: for `'a`, nothing else reaches the `shape[1]` elements at each of `shape[0]` multiples
/// of `row_stride` from `first`.
pub struct Block<'a, T> {
    first: *mut T,
    shape: [usize; 2],
    row_stride: usize,
    origin: [usize; 3],
    index: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T: Send> Block<'_, T> {
    /// Its rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// Its matrix, and its first row and column there.
    pub fn origin(&self) -> [usize; 3] {
        self.origin
    }

    /// Where one of its rows starts among all the matrices' elements.
    pub fn index_of(&self, row: usize) -> usize {
        self.index + row * self.row_stride
    }

    /// A stand-in of the same shape and origin, in other memory.
    pub fn like<'b, U>(&self, room: &'b mut [U]) -> Block<'b, U> {
        assert_eq!(room.len(), self.shape[0] * self.shape[1]);
        Block {
            first: room.as_mut_ptr(),
            shape: self.shape,
            row_stride: self.shape[1],
            origin: self.origin,
            index: 0,
            borrow: PhantomData,
        }
    }

    pub fn row(&mut self, row: usize) -> &mut [T] {
        assert!(row < self.shape[0]);
        // SAFETY: by the invariant, these elements are ours alone.
        unsafe {
            std::slice::from_raw_parts_mut(self.first.add(row * self.row_stride), self.shape[1])
        }
    }

    fn each_row(&mut self, parallel: bool, work: impl Fn(&mut [T]) + Sync) {
        let ([rows, columns], start, stride) = (self.shape, Start(self.first), self.row_stride);
        if !parallel || rows * columns <= FILL_BLOCK {
            return (0..rows).for_each(|row| work(self.row(row)));
        }
        let rows = (0..rows)
            .into_par_iter()
            .with_min_len(FILL_BLOCK.div_ceil(columns));
        rows.for_each(|row| {
            // SAFETY: by the invariant each row is ours alone, and it goes to one thread.
            work(unsafe { std::slice::from_raw_parts_mut(start.plus(row * stride), columns) })
        });
    }
}

/// Each method uses the current rayon pool if `parallel`, and leaves every zero +0, as the other paths do.
impl Block<'_, f32> {
    pub fn scale(&mut self, factor: f32, parallel: bool) {
        self.each_row(parallel, |row| {
            row.iter_mut()
                .for_each(|value| *value = factor * *value + 0.0)
        });
    }

    /// Adds `scale * left * right`.
    pub fn add_product(&mut self, scale: f32, left: Matrix, right: Matrix, parallel: bool) {
        self.product(true, scale, [left, right], parallel);
    }

    /// The same, but replacing what the block held.
    pub fn set_product(&mut self, scale: f32, left: Matrix, right: Matrix, parallel: bool) {
        let adds = scale <= 0.0
            || left
                .shape
                .iter()
                .chain(&right.shape)
                .any(|&axis| axis < FULL_TILES);
        if adds {
            self.each_row(parallel, |row| row.fill(0.0));
        }
        self.product(adds, scale, [left, right], parallel);
    }

    fn product(&mut self, adds: bool, scale: f32, [left, right]: [Matrix; 2], parallel: bool) {
        let ([rows, columns], depth) = (self.shape, left.shape[1]);
        assert_eq!((left.shape, right.shape), ([rows, depth], [depth, columns]));
        let threads = if parallel {
            rayon::current_num_threads()
        } else {
            1
        };
        let parallelism = if threads > 1 {
            gemm::Parallelism::Rayon(threads)
        } else {
            gemm::Parallelism::None
        };
        let [left_row, left_column] = left.strides.map(|stride| stride as isize);
        let [right_row, right_column] = right.strides.map(|stride| stride as isize);
        // SAFETY: the shapes agree, `Matrix::new` checked both operands' reach, and by the
        // invariant the destination is ours alone.
        unsafe {
            gemm::gemm(
                rows,
                columns,
                depth,
                self.first,
                1,
                self.row_stride as isize,
                adds,
                left.values.as_ptr(),
                left_column,
                left_row,
                right.values.as_ptr(),
                right_column,
                right_row,
                1.0,
                scale,
                false,
                false,
                false,
                parallelism,
            );
        }
    }
}

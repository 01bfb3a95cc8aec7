//! Strided matrix views, and their product on the CPU through the `gemm` crate.

use std::marker::PhantomData;

/// Below this many multiply-adds, waking threads costs more than they save.
pub const PARALLEL_PRODUCTS: usize = 1 << 20;

/// A matrix to read.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: &'a [f32],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a> Matrix<'a> {
    /// # Panics
    /// If the view reaches past `values`.
    pub fn new(values: &'a [f32], shape: [usize; 2], strides: [usize; 2]) -> Self {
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
}

/// Some adjacent columns of a row-major matrix, to write.
///
/// Invariant: for `'a`, nothing else reaches the `columns` elements at each of `rows` multiples
/// of `row_stride` from `first`.
pub struct Columns<'a> {
    first: *mut f32,
    rows: usize,
    columns: usize,
    row_stride: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: by the invariant, this is an exclusive borrow of floats.
unsafe impl Send for Columns<'_> {}

impl<'a> Columns<'a> {
    /// Cuts a matrix with rows of `row_length` into blocks of at most `width` columns.
    pub fn blocks(
        values: &'a mut [f32],
        row_length: usize,
        width: usize,
    ) -> impl Iterator<Item = Self> {
        let (origin, rows) = (values.as_mut_ptr(), values.len() / row_length);
        (0..row_length).step_by(width).map(move |start| Self {
            first: origin.wrapping_add(start),
            rows,
            columns: width.min(row_length - start),
            row_stride: row_length,
            borrow: PhantomData,
        })
    }

    pub fn width(&self) -> usize {
        self.columns
    }

    pub fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.rows);
        // SAFETY: by the invariant, these elements are ours alone.
        unsafe {
            std::slice::from_raw_parts_mut(self.first.add(row * self.row_stride), self.columns)
        }
    }

    /// Adds `scale * left * right`, on the current rayon pool if `parallel`.
    pub fn add_product(&mut self, scale: f32, left: Matrix, right: Matrix, parallel: bool) {
        self.product(true, scale, [left, right], parallel);
    }

    /// The same, but replacing what the columns held.
    pub fn set_product(&mut self, scale: f32, left: Matrix, right: Matrix, parallel: bool) {
        self.product(false, scale, [left, right], parallel);
    }

    fn product(&mut self, adds: bool, scale: f32, [left, right]: [Matrix; 2], parallel: bool) {
        let depth = left.shape[1];
        assert_eq!(
            (left.shape, right.shape),
            ([self.rows, depth], [depth, self.columns])
        );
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
                self.rows,
                self.columns,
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

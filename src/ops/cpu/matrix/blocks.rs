//! Rectangles of an output, which threads write side by side.

use std::marker::PhantomData;
use std::ops::Range;

use crate::ops::cpu::threads;

/// Below this many multiply-adds, waking threads costs more than they save.
pub const PARALLEL_PRODUCTS: usize = 1 << 20;
/// The rows and columns that every level's tile divides.
pub const WHOLE_TILES: [usize; 2] = [12, 32];
/// A block is not cut below this, as it would no longer repay the packing of its operands.
const LEAST_SIDE: usize = 64;
/// The share of the threads' time that blocks should fill.
const BUSY_ENOUGH: f64 = 0.9;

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

    /// The same for `count` matrices of a [`Product`](super::Product), in even blocks whose sides are multiples
    /// of `grain`. They are about `largest`, or smaller where threads could not share them evenly.
    pub fn balanced(
        count: usize,
        shape: [usize; 2],
        [largest, grain]: [[usize; 2]; 2],
        products: usize,
    ) -> Self {
        let threads = match products {
            ..PARALLEL_PRODUCTS => 1,
            _ => threads::count(),
        };
        let mut cuts = [0, 1].map(|axis| shape[axis].div_ceil(largest[axis]));
        loop {
            let block = [0, 1].map(|axis| {
                let even = shape[axis].div_ceil(cuts[axis]);
                even.next_multiple_of(grain[axis])
            });
            let blocks = count * shape[0].div_ceil(block[0]) * shape[1].div_ceil(block[1]);
            let longer = usize::from(block[1] > block[0]);
            let busy = blocks as f64 / blocks.next_multiple_of(threads) as f64;
            if busy >= BUSY_ENOUGH || block[longer] <= LEAST_SIDE.max(grain[longer]) {
                return Self::new(shape, block, products);
            }
            cuts[longer] += 1;
        }
    }

    /// Calls `work` on each block.
    pub fn for_each<T: Send>(self, values: &mut [T], work: impl Fn(Block<T>) + Sync) {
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
        if self.parallel {
            threads::share(0..count, |index| work(block(index)));
        } else {
            (0..count).for_each(|index| work(block(index)));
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

impl<'a, T: Send> Block<'a, T> {
    /// All of a matrix.
    pub fn whole(values: &'a mut [T], shape: [usize; 2]) -> Self {
        assert_eq!(values.len(), shape[0] * shape[1]);
        Self {
            first: values.as_mut_ptr(),
            shape,
            row_stride: shape[1],
            origin: [0; 3],
            index: 0,
            borrow: PhantomData,
        }
    }

    /// Some of its columns.
    pub fn columns(&mut self, range: Range<usize>) -> Block<'_, T> {
        assert!(range.start <= range.end && range.end <= self.shape[1]);
        let [matrix, row, column] = self.origin;
        Block {
            first: self.first.wrapping_add(range.start),
            shape: [self.shape[0], range.len()],
            origin: [matrix, row, column + range.start],
            index: self.index + range.start,
            ..*self
        }
    }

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
    pub fn like<'b, U: Send>(&self, room: &'b mut [U]) -> Block<'b, U> {
        Block {
            origin: self.origin,
            ..Block::whole(room, self.shape)
        }
    }

    /// `N` rows from `first` on.
    #[inline(always)]
    pub fn rows<const N: usize>(&mut self, first: usize) -> [&mut [T]; N] {
        assert!(first <= self.shape[0] && N <= self.shape[0] - first);
        std::array::from_fn(|offset| {
            let start = self.first.wrapping_add((first + offset) * self.row_stride);
            // SAFETY: by the invariant these elements are ours alone, and each row is taken once.
            unsafe { std::slice::from_raw_parts_mut(start, self.shape[1]) }
        })
    }

    #[inline]
    pub fn row(&mut self, row: usize) -> &mut [T] {
        let [row] = self.rows(row);
        row
    }
}

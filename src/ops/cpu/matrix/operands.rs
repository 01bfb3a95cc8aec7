//! The operands of a product on the CPU, and how the right one reaches a tile.

use std::ops::Range;

use super::Lines;
use crate::ops::cpu::scratch::with_aligned_floats;
use crate::ops::cpu::simd::{self, Level, Simd, Vectorized, convert};
use crate::tensor::{Float, MAX_ELEMENTS};

/// The terms of a pass. A band of rows and one panel then fit in the first-level cache together.
pub const MOST_TERMS: usize = 304;
/// A product with no more rows than this is *skinny*.
pub const FEW_ROWS: usize = 16;
/// The terms and columns that a skinny product packs at a time.
const SHALLOW: [usize; 2] = [64, 1024];
/// Rows that are packed side by side, which gets more of the memory's bandwidth than one does.
const STREAMS: usize = 4;

/// A matrix to read. Its rows or its columns are contiguous.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    pub values: &'a [T],
    pub strides: [usize; 2],
}

impl<'a, T: Float> Matrix<'a, T> {
    /// The part that starts at a row and a column.
    #[inline(always)]
    pub fn starting_at(self, row: usize, column: usize) -> Self {
        let first = row * self.strides[0] + column * self.strides[1];
        let values = self.values.get(first..).unwrap_or_default();
        Self { values, ..self }
    }

    /// The start of a row, as `f32`.
    pub fn read_row(self, row: usize, into: &mut [f32]) {
        let values = &self.values[row * self.strides[0]..];
        if self.strides[1] == 1 {
            return convert(&values[..into.len()], into);
        }
        let mut room = [T::zeroed(); MOST_TERMS];
        for (first, into) in (0..).step_by(MOST_TERMS).zip(into.chunks_mut(MOST_TERMS)) {
            for (at, element) in (first..).zip(&mut room[..into.len()]) {
                *element = values[at * self.strides[1]];
            }
            convert(&room[..into.len()], into);
        }
    }
}

/// A right operand. Its terms are multiplied in passes of at most [`MOST_TERMS`].
pub trait Right {
    /// How many terms the next pass takes, once `done` of `all` are.
    fn next_pass(&self, done: usize, all: usize) -> usize {
        even_share(all - done, MOST_TERMS)
    }

    /// How many columns a pass takes at a time.
    fn most_columns(&self) -> usize {
        MAX_ELEMENTS
    }

    /// Lends the lines of some terms and columns. Those are all the columns, unless `most_columns` is fewer.
    fn with_lines<L: Level>(
        &self,
        simd: Simd<L>,
        terms: Range<usize>,
        columns: Range<usize>,
        borrower: impl FnOnce(&Lines),
    );
}

/// The first of the fewest even parts that have at most `most` each.
pub fn even_share(all: usize, most: usize) -> usize {
    all.div_ceil(all.div_ceil(most))
}

/// Lines that are `step` apart.
pub fn evenly_spaced(offsets: &mut [u32], step: usize) -> &[u32] {
    (0..)
        .zip(&mut *offsets)
        .for_each(|(term, it)| *it = (term * step) as u32);
    offsets
}

impl Right for Lines<'_> {
    fn with_lines<L: Level>(
        &self,
        _: Simd<L>,
        terms: Range<usize>,
        _: Range<usize>,
        borrower: impl FnOnce(&Lines),
    ) {
        borrower(&self.of_terms(terms));
    }
}

/// A matrix that is packed into panels, which are two vectors wide and hold their terms one after another.
pub struct Packed<'a, T> {
    matrix: Matrix<'a, T>,
    /// The terms and columns at a time. They take up to 305 KiB of the second-level cache.
    block: [usize; 2],
}

impl<'a, T> Packed<'a, T> {
    /// For a product of this many rows. With few, reading the matrix takes much of the time, and is fastest in long runs.
    pub fn new(matrix: Matrix<'a, T>, rows: usize) -> Self {
        let block = match rows <= FEW_ROWS && matrix.strides[1] == 1 {
            true => SHALLOW,
            false => [MOST_TERMS, 256],
        };
        Self { matrix, block }
    }
}

impl<T: Float> Right for Packed<'_, T> {
    /// Whole cache lines of the left operand.
    fn next_pass(&self, done: usize, all: usize) -> usize {
        (even_share(all - done, self.block[0]).next_multiple_of(16)).min(all - done)
    }

    fn most_columns(&self) -> usize {
        self.block[1]
    }

    fn with_lines<L: Level>(
        &self,
        simd: Simd<L>,
        terms: Range<usize>,
        columns: Range<usize>,
        borrower: impl FnOnce(&Lines),
    ) {
        let matrix = self.matrix.starting_at(terms.start, columns.start);
        let (terms, columns) = (terms.len(), columns.len());
        // A spare line keeps the panels in different sets of a cache.
        let width = 2 * Simd::<L>::LANES;
        let pitch = (terms + 1) * width;
        with_aligned_floats(columns.div_ceil(width) * pitch, |panels| {
            let packing = Packing {
                matrix,
                shape: [terms, columns],
                panels,
                pitch,
            };
            L::enter(simd, packing);
            let offsets = &mut [0; MOST_TERMS][..terms];
            borrower(&Lines::new(
                panels,
                evenly_spaced(offsets, width),
                [width, pitch],
            ));
        });
    }
}

struct Packing<'a, T> {
    matrix: Matrix<'a, T>,
    shape: [usize; 2],
    panels: &'a mut [f32],
    pitch: usize,
}

impl<T: Float> Vectorized for Packing<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<L: Level>(self, simd: Simd<L>) {
        let Self {
            matrix,
            shape: [terms, columns],
            panels,
            pitch,
        } = self;
        let (lanes, width) = (Simd::<L>::LANES, 2 * Simd::<L>::LANES);
        if columns % width != 0 {
            // Stale subnormal numbers could slow the arithmetic.
            panels[columns / width * pitch..].fill(0.0);
        }
        if matrix.strides[1] != 1 {
            let (strides, mut room) = ([matrix.strides[1], matrix.strides[0]], [0.0; MOST_TERMS]);
            for column in 0..columns {
                Matrix { strides, ..matrix }.read_row(column, &mut room[..terms]);
                let lines = panels[column / width * pitch..].chunks_exact_mut(width);
                for (line, value) in lines.zip(&room[..terms]) {
                    line[column % width] = *value;
                }
            }
            return;
        }
        let (stride, whole) = (matrix.strides[0], columns / width * width);
        for first in (0..terms).step_by(STREAMS) {
            let (own, mut at) = (first..terms.min(first + STREAMS), first * width);
            for column in (0..whole).step_by(width) {
                let lines = panels[at..][..own.len() * width].chunks_exact_mut(width);
                for (term, line) in own.clone().zip(lines) {
                    let run = &matrix.values[term * stride + column..][..width];
                    // The CPU does not foresee the jump to the next rows.
                    simd::prefetch(run.as_ptr().wrapping_add(STREAMS * stride), width);
                    simd.store(line, simd.load(run));
                    simd.store(&mut line[lanes..], simd.load(&run[lanes..]));
                }
                at += pitch;
            }
            for (term, at) in own.zip((at..).step_by(width)).filter(|_| whole < columns) {
                convert(
                    &matrix.values[term * stride..][whole..columns],
                    &mut panels[at..][..columns - whole],
                );
            }
        }
    }
}

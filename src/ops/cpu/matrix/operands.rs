//! The operands of a product on the CPU, and how the right one is packed.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::ops::cpu::simd::{self, Level, Simd, convert};
use crate::tensor::Float;

/// The terms that are packed at a time. Rows of this length fall in different sets of a cache.
pub const MOST_TERMS: usize = 304;
/// How early a row is asked for: the CPU does not foresee a jump to another page.
const ROWS_AHEAD: usize = 4;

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

    pub(super) fn read_row(self, row: usize, into: &mut [f32]) {
        let values = &self.values[row * self.strides[0]..];
        if self.strides[1] == 1 {
            return convert(&values[..into.len()], into);
        }
        let mut room = [T::zeroed(); MOST_TERMS];
        for (at, element) in room[..into.len()].iter_mut().enumerate() {
            *element = values[at * self.strides[1]];
        }
        convert(&room[..into.len()], into);
    }
}

/// Some terms of some columns. A panel has a line of [`Panels::width`] columns for each term.
pub struct Panels<'a> {
    /// Aligned for any vector.
    pub(super) values: &'a mut [f32],
    /// The terms that they hold.
    pub terms: Range<usize>,
    /// The columns that they hold. Past these, the last panel may have anything.
    pub columns: usize,
}

impl Panels<'_> {
    #[inline(always)]
    pub const fn width<L: Level>() -> usize {
        2 * Simd::<L>::LANES
    }

    /// A spare line keeps the panels in different sets of a cache.
    #[inline(always)]
    pub(super) fn pitch<L: Level>(terms: usize) -> usize {
        (terms + 1) * Self::width::<L>()
    }

    #[inline(always)]
    pub fn panel<L: Level>(&self, index: usize) -> &[[L::f32s; 2]] {
        &cast_slice(self.values).as_chunks().0[self.lines_of(index)]
    }

    #[inline(always)]
    pub fn panel_mut<L: Level>(&mut self, index: usize) -> &mut [[L::f32s; 2]] {
        let lines = self.lines_of(index);
        &mut cast_slice_mut(self.values).as_chunks_mut().0[lines]
    }

    #[inline(always)]
    fn lines_of(&self, panel: usize) -> Range<usize> {
        let first = panel * (self.terms.len() + 1);
        first..first + self.terms.len()
    }
}

/// A right operand.
pub trait Right {
    /// Fills the panels, by the rules of [`simd::Vectorized`].
    fn pack<L: Level>(&self, simd: Simd<L>, panels: &mut Panels);
}

impl<T: Float> Right for Matrix<'_, T> {
    #[inline(always)]
    fn pack<L: Level>(&self, simd: Simd<L>, panels: &mut Panels) {
        let (lanes, width) = (Simd::<L>::LANES, Panels::width::<L>());
        let (matrix, terms) = (self.starting_at(panels.terms.start, 0), panels.terms.len());
        if self.strides[1] != 1 {
            let (strides, mut room) = ([self.strides[1], self.strides[0]], [0.0; MOST_TERMS]);
            for column in 0..panels.columns {
                Matrix { strides, ..matrix }.read_row(column, &mut room[..terms]);
                for (line, value) in panels.panel_mut::<L>(column / width).iter_mut().zip(&room) {
                    cast_slice_mut(line)[column % width] = *value;
                }
            }
            return;
        }
        let pitch = Panels::pitch::<L>(terms);
        for term in 0..terms {
            let row = &matrix.values[term * self.strides[0]..][..panels.columns];
            let (mut runs, mut at) = (row.chunks_exact(width), term * width);
            simd::prefetch(
                row.as_ptr().wrapping_add(ROWS_AHEAD * self.strides[0]),
                row.len(),
            );
            for run in runs.by_ref() {
                let line = &mut panels.values[at..][..width];
                simd.store(line, simd.load(run));
                simd.store(&mut line[lanes..], simd.load(&run[lanes..]));
                at += pitch;
            }
            if !runs.remainder().is_empty() {
                let (line, rest) =
                    panels.values[at..][..width].split_at_mut(runs.remainder().len());
                convert(runs.remainder(), line);
                // Stale subnormal numbers could slow the arithmetic.
                rest.fill(0.0);
            }
        }
    }
}

//! The matrix product on the CPU.
//!
//! Some terms of the right operand stay in the second-level cache. A band of a few rows of the left one
//! stays in the first, and meets each pair of vectors of columns in a tile of registers.

use super::tile::{Band, Pass, Prefetch, Rows, TILE_ROWS};
use super::{Block, MOST_TERMS, Matrix, Right};
use crate::ops::cpu::scratch::with_aligned_floats;
use crate::ops::cpu::simd::{self, Level, MOST_LANES, Simd, Vectorized};
use crate::tensor::{Float, Slice};

/// Rows that are a multiple of this apart compete for the same sets of the first-level cache.
const CONFLICTING_STRIDE: usize = 512;

/// `scale * left * right`, for as many rows and columns as a block has.
pub struct Product<'a, T, R> {
    pub scale: f32,
    pub left: Matrix<'a, T>,
    pub right: R,
    pub terms: usize,
    /// Whether it is added to what the block holds, rather than replacing that.
    pub adds: bool,
}

impl<'a, T: Float, R: Right> Product<'a, T, R> {
    /// Unscaled, and in place of what the block holds.
    pub fn new(left: Matrix<'a, T>, right: R, terms: usize) -> Self {
        Self {
            scale: 1.0,
            left,
            right,
            terms,
            adds: false,
        }
    }

    /// A zero that it makes is +0, as on the other paths.
    pub fn write(self, block: &mut Block<f32>) {
        simd::dispatch((self, block));
    }
}

impl<T: Float, R: Right> Vectorized for (Product<'_, T, R>, &mut Block<'_, f32>) {
    type Output = ();

    #[inline(always)]
    fn run<L: Level>(self, simd: Simd<L>) {
        let (product, block) = self;
        let [rows, columns] = block.shape();
        if product.terms == 0 && !product.adds {
            (0..rows).for_each(|row| block.row(row).fill(0.0));
        }
        let Product {
            scale,
            left,
            right,
            terms: all,
            adds,
        } = product;
        let width = right.most_columns();
        // Copies of the left rows are kept if further columns will need them.
        let kept_rows = if columns > width { rows } else { 2 * TILE_ROWS };
        let pitch = all.min(MOST_TERMS).next_multiple_of(2 * MOST_LANES) + MOST_LANES;
        with_aligned_floats(kept_rows * pitch, |room| {
            let mut done = 0;
            while done < all {
                let terms = right.next_pass(done, all);
                for first in (0..columns).step_by(width) {
                    let own = first..columns.min(first + width);
                    right.with_lines(simd, done..done + terms, own.clone(), |lines| {
                        let pass = Pass {
                            lines: *lines,
                            scale,
                            adds: adds || done > 0,
                        };
                        let copies = Copies {
                            room,
                            pitch,
                            are_kept: columns > width,
                            are_made: first > 0,
                        };
                        pass.multiply(
                            simd,
                            left.starting_at(0, done),
                            copies,
                            &mut block.columns(own),
                        );
                    });
                }
                done += terms;
            }
        });
    }
}

/// Where rows of the left operand go that cannot be read in place.
struct Copies<'a> {
    room: &'a mut [f32],
    /// An odd number of cache lines.
    pitch: usize,
    /// Whether each row has a place of its own. If not, each band takes that of the last.
    are_kept: bool,
    are_made: bool,
}

impl Pass<'_> {
    fn multiply<L: Level, T: Float>(
        &self,
        simd: Simd<L>,
        left: Matrix<T>,
        copies: Copies,
        block: &mut Block<f32>,
    ) {
        let Copies {
            room,
            pitch,
            are_kept,
            are_made,
        } = copies;
        let (mut first, terms, is_contiguous) = (0, self.lines.terms(), left.strides[1] == 1);
        let in_place = (Slice::from(left.values).values::<f32>())
            .filter(|_| is_contiguous && !left.strides[0].is_multiple_of(CONFLICTING_STRIDE));
        macro_rules! bands {
            ($height:expr, $spared:expr) => {
                for _ in 0..(block.shape()[0] - first - $spared) / $height {
                    let mut next = Prefetch::of(left.starting_at(first + $height, 0), terms);
                    let rows = match in_place {
                        Some(values) => Rows {
                            values: &values[first * left.strides[0]..],
                            stride: left.strides[0],
                        },
                        None => {
                            let values = &mut room[usize::from(are_kept) * first * pitch..];
                            if are_made {
                                let kept = Matrix {
                                    values: &*values,
                                    strides: [pitch, 1],
                                };
                                next = Prefetch::of(kept.starting_at($height, 0), terms);
                            } else {
                                for (row, line) in
                                    (first..first + $height).zip(values.chunks_mut(pitch))
                                {
                                    left.read_row(row, &mut line[..terms]);
                                }
                            }
                            Rows {
                                values,
                                stride: pitch,
                            }
                        }
                    };
                    let targets = block.rows::<{ $height }>(first);
                    L::enter(
                        simd,
                        Band {
                            pass: self,
                            rows,
                            next,
                            targets,
                        },
                    );
                    first += $height;
                }
            };
        }
        // The widest vectors come with twice as many registers.
        if const { Simd::<L>::LANES == MOST_LANES } {
            bands!(2 * TILE_ROWS, 0);
        }
        // Two bands of four keep the arithmetic units busy, and one of two does not.
        let rest = block.shape()[0] - first;
        let spared = if rest > TILE_ROWS && rest % TILE_ROWS == 2 {
            8
        } else {
            0
        };
        bands!(TILE_ROWS, spared);
        bands!(4, 0);
        bands!(2, 0);
        bands!(1, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::cpu::matrix::{Blocking, Packed};

    #[test]
    fn every_height_of_band_is_exact_at_the_best_level_and_the_portable_one() {
        let (columns, terms, mut random) = (37, MOST_TERMS + 7, fastrand::Rng::with_seed(1));
        let values = Vec::from_iter((0..columns * terms).map(|_| f32::from(random.i8(-9..9))));
        for (rows, is_portable) in (1..=24).flat_map(|rows| [(rows, false), (rows, true)]) {
            let strides = [[terms, 1], [1, columns]];
            let [left, right] =
                [strides[rows % 2], [[columns, 1], [1, terms]][rows / 2 % 2]].map(|strides| {
                    Matrix {
                        values: &values,
                        strides,
                    }
                });
            let mut found = vec![1.0; rows * columns];
            Blocking::new([rows, columns], [99; 2], 0).for_each(&mut found, |mut block| {
                let product = Product {
                    scale: 2.0,
                    left,
                    right: Packed::new(right, rows),
                    terms,
                    adds: true,
                };
                if is_portable {
                    simd::portable((product, &mut block));
                } else {
                    product.write(&mut block);
                }
            });
            for (index, found) in found.into_iter().enumerate() {
                let term = |term| {
                    left.starting_at(index / columns, term).values[0]
                        * right.starting_at(term, index % columns).values[0]
                };
                assert_eq!(
                    found,
                    1.0 + 2.0 * (0..terms).map(term).sum::<f32>(),
                    "{rows} rows"
                );
            }
        }
    }
}

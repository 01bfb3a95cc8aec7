//! The matrix product on the CPU.
//!
//! A block of the right operand is packed into panels, which stay in the second-level cache. A band of
//! a few rows of the left one stays in the first, and meets each panel in a tile of registers.

use bytemuck::cast_slice;

use super::{Block, MOST_TERMS, Matrix, Panels, Right};
use crate::ops::cpu::scratch::with_floats;
use crate::ops::cpu::simd::{self, Level, MOST_LANES, Simd, Vectorized};
use crate::tensor::Float;

/// The rows of a tile, which is two vectors wide, where there are 16 vector registers.
const TILE_ROWS: usize = 6;
/// How early a line of a panel is asked for.
const LINES_AHEAD: usize = 8;

/// `scale * left * right`, for as many rows and columns as a block has.
pub struct Product<'a, T, R> {
    pub scale: f32,
    pub left: Matrix<'a, T>,
    pub right: R,
    pub terms: usize,
    /// Whether it is added to what the block holds, rather than replacing that.
    pub adds: bool,
}

impl<T: Float, R: Right> Product<'_, T, R> {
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
        let pitch = Panels::pitch::<L>(product.terms.min(MOST_TERMS));
        let length = columns.div_ceil(Panels::width::<L>()) * pitch;
        with_floats(length + MOST_LANES, |room| {
            let unaligned = room.as_ptr().align_offset(MOST_LANES * size_of::<f32>());
            let passes = product.terms.div_ceil(MOST_TERMS);
            for pass in 0..passes {
                let mut panels = Panels {
                    values: &mut room[unaligned..][..length],
                    terms: product.terms * pass / passes..product.terms * (pass + 1) / passes,
                    columns,
                };
                L::enter(simd, Packing(&product.right, &mut panels));
                let pass = Pass {
                    panels,
                    scale: product.scale,
                    adds: product.adds || pass > 0,
                };
                pass.multiply(simd, product.left, block);
            }
        });
    }
}

struct Packing<'a, 'b, R>(&'a R, &'a mut Panels<'b>);

impl<R: Right> Vectorized for Packing<'_, '_, R> {
    type Output = ();

    #[inline(always)]
    fn run<L: Level>(self, simd: Simd<L>) {
        self.0.pack(simd, self.1);
    }
}

/// Some terms of a product.
struct Pass<'a> {
    panels: Panels<'a>,
    scale: f32,
    adds: bool,
}

impl Pass<'_> {
    fn multiply<L: Level, T: Float>(&self, simd: Simd<L>, left: Matrix<T>, block: &mut Block<f32>) {
        let (terms, mut first) = (&self.panels.terms, 0);
        let left = left.starting_at(0, terms.start);
        let mut room = [[0.0; MOST_TERMS]; 2 * TILE_ROWS];
        macro_rules! bands {
            ($height:expr) => {
                for _ in 0..(block.shape()[0] - first) / $height {
                    let lines: &mut [_; $height] =
                        room.first_chunk_mut().expect("the tallest fits");
                    for (row, line) in (first..).zip(&mut *lines) {
                        left.read_row(row, &mut line[..terms.len()]);
                    }
                    let next = left.starting_at(first + $height, 0);
                    let next = Prefetch {
                        first: next.values.as_ptr().cast(),
                        stride: left.strides[0] * size_of::<T>(),
                        bytes: if left.strides[1] == 1 {
                            terms.len() * size_of::<T>()
                        } else {
                            0
                        },
                    };
                    L::enter(
                        simd,
                        Band {
                            pass: self,
                            lines,
                            first,
                            next,
                            block,
                        },
                    );
                    first += $height;
                }
            };
        }
        // The widest vectors come with twice as many registers.
        if const { Simd::<L>::LANES == MOST_LANES } {
            bands!(2 * TILE_ROWS);
        }
        bands!(TILE_ROWS);
        bands!(4);
        bands!(2);
        bands!(1);
    }
}

/// Where the rows of the next band lie, which are asked for during this one.
struct Prefetch {
    first: *const u8,
    stride: usize,
    bytes: usize,
}

/// `N` rows of the left operand from `first` on, to multiply by every panel.
struct Band<'a, 'b, const N: usize> {
    pass: &'a Pass<'a>,
    lines: &'a [[f32; MOST_TERMS]; N],
    first: usize,
    next: Prefetch,
    block: &'a mut Block<'b, f32>,
}

impl<const N: usize> Vectorized for Band<'_, '_, N> {
    type Output = ();

    #[inline(always)]
    fn run<L: Level>(self, simd: Simd<L>) {
        let Self {
            pass,
            lines,
            first,
            next,
            block,
        } = self;
        let (lanes, width) = (Simd::<L>::LANES, Panels::width::<L>());
        let columns = pass.panels.columns;
        for index in 0..columns.div_ceil(width) {
            if index < N {
                simd::prefetch(next.first.wrapping_add(index * next.stride), next.bytes);
            }
            let (panel, column) = (pass.panels.panel::<L>(index), index * width);
            if column + width > columns {
                let sums = tile(simd, lines, panel);
                for (row, sums) in (first..).zip(&sums) {
                    for (value, sum) in block.row(row)[column..]
                        .iter_mut()
                        .zip(cast_slice::<_, f32>(sums))
                    {
                        *value = pass.scale * sum + if pass.adds { *value } else { 0.0 };
                    }
                }
                return;
            }
            let targets = block.tile::<N>([first, column], width);
            for target in &targets {
                simd::prefetch(&target[width - 1], 1);
            }
            let sums = tile(simd, lines, panel);
            for row in 0..N {
                for half in 0..2 {
                    let target = &mut targets[row][half * lanes..];
                    let start = if pass.adds {
                        simd.load(target)
                    } else {
                        simd.splat_f32s(0.0)
                    };
                    simd.store(
                        target,
                        simd.mul_add_e_f32s(simd.splat_f32s(pass.scale), sums[row][half], start),
                    );
                }
            }
        }
    }
}

#[inline(always)]
fn tile<L: Level, const N: usize>(
    simd: Simd<L>,
    left: &[[f32; MOST_TERMS]; N],
    panel: &[[L::f32s; 2]],
) -> [[L::f32s; 2]; N] {
    let mut sums = [[simd.splat_f32s(0.0); 2]; N];
    // Unrolled by hand, and with no iterator: a debug build would otherwise be ten times slower.
    macro_rules! add {
        ($term:expr, $line:expr) => {{
            let line = $line;
            simd::prefetch(std::ptr::from_ref(line).wrapping_add(LINES_AHEAD), 1);
            add!($term, line, 0 1 2 3 4 5 6 7 8 9 10 11);
        }};
        ($term:expr, $line:ident, $($row:literal)*) => {$(
            if const { $row < N } {
                let (factor, sums) = (simd.splat_f32s(left[$row][$term]), &mut sums[$row]);
                sums[0] = simd.mul_add_e_f32s(factor, $line[0], sums[0]);
                sums[1] = simd.mul_add_e_f32s(factor, $line[1], sums[1]);
            }
        )*};
    }
    assert!(N <= 12 && panel.len() <= MOST_TERMS);
    let ((runs, rest), mut run) = (panel.as_chunks::<4>(), 0);
    while run < runs.len() {
        add!(4 * run, &runs[run][0]);
        add!(4 * run + 1, &runs[run][1]);
        add!(4 * run + 2, &runs[run][2]);
        add!(4 * run + 3, &runs[run][3]);
        run += 1;
    }
    for (offset, line) in rest.iter().enumerate() {
        add!(4 * runs.len() + offset, line);
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::cpu::matrix::Blocking;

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
                    right,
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

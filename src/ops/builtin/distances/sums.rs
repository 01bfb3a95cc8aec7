//! The CPU's inner loop: a few queries against a few rows, with every sum in a register.
//!
//! Both sides already lie along the sum, so nothing is packed. Euclidean distances are summed from
//! differences, which stays accurate where `|a|² + |b|² - 2 a·b` would cancel.

use crate::ops::cpu::simd::{Level, Simd, Vectorized};

/// The most vectors on either side of a block. Every tile's sides divide it.
pub const MOST_VECTORS: usize = 132;

/// One sum for each row of a block.
pub type Line = [f32; MOST_VECTORS];

/// At least one vector.
#[derive(Clone, Copy)]
pub struct Vectors<'a> {
    pub values: &'a [f32],
    pub count: usize,
    pub d: usize,
}

impl<'a> Vectors<'a> {
    pub fn vector(self, index: usize) -> &'a [f32] {
        &self.values[index * self.d..][..self.d]
    }

    /// `N` vectors from `first` on, `step` apart. Those past the end repeat the last one.
    #[inline(always)]
    fn tile<const N: usize>(self, first: usize, step: usize) -> [&'a [f32]; N] {
        let mut tile = [&self.values[..0]; N];
        for (offset, vector) in tile.iter_mut().enumerate() {
            let index = (first + offset * step).min(self.count - 1);
            *vector = &self.values[index * self.d..][..self.d];
        }
        tile
    }
}

pub const PRODUCTS: u8 = 0;
/// The line after the queries' gets each row's product with itself.
pub const PRODUCTS_AND_SQUARES: u8 = 1;
pub const SQUARED_DIFFERENCES: u8 = 2;

/// Fills a line for each of `Q` queries from `first_query` on, `R` rows at a time.
pub struct Sums<'a, const TERMS: u8, const Q: usize, const R: usize> {
    pub queries: Vectors<'a>,
    pub first_query: usize,
    pub rows: Vectors<'a>,
    pub lines: &'a mut [Line],
}

impl<const TERMS: u8, const Q: usize, const R: usize> Vectorized for Sums<'_, TERMS, Q, R> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "indices of registers")]
    fn run<L: Level>(self, simd: Simd<L>) {
        let (d, zero) = (self.rows.d, simd.splat_f32s(0.0));
        let whole = d / Simd::<L>::LANES;
        let queries = self.queries.tile::<Q>(self.first_query, 1);
        let (queries, query_tails) = registers(simd, queries, whole);
        // With a tile's rows far apart, memory is read in `R` long runs, which prefetchers follow best.
        let step = self.rows.count.div_ceil(R);
        for first in 0..step {
            let (rows, row_tails) = registers(simd, self.rows.tile::<R>(first, step), whole);
            let (mut sums, mut squares) = ([[zero; R]; Q], [zero; R]);
            let (mut a, mut b) = ([zero; Q], [zero; R]);
            for at in 0..whole {
                for i in 0..Q {
                    a[i] = queries[i][at];
                }
                for j in 0..R {
                    b[j] = rows[j][at];
                }
                Self::add_terms(simd, a, b, &mut sums, &mut squares);
            }
            if d % Simd::<L>::LANES != 0 {
                Self::add_terms(simd, query_tails, row_tails, &mut sums, &mut squares);
            }
            for j in 0..R {
                for i in 0..Q {
                    self.lines[i][first + j * step] = simd.reduce_sum_f32s(sums[i][j]);
                }
                if TERMS == PRODUCTS_AND_SQUARES {
                    self.lines[Q][first + j * step] = simd.reduce_sum_f32s(squares[j]);
                }
            }
        }
    }
}

impl<const TERMS: u8, const Q: usize, const R: usize> Sums<'_, TERMS, Q, R> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "indices of registers")]
    fn add_terms<L: Level>(
        simd: Simd<L>,
        a: [L::f32s; Q],
        b: [L::f32s; R],
        sums: &mut [[L::f32s; R]; Q],
        squares: &mut [L::f32s; R],
    ) {
        for i in 0..Q {
            for j in 0..R {
                sums[i][j] = if TERMS == SQUARED_DIFFERENCES {
                    let difference = simd.sub_f32s(a[i], b[j]);
                    simd.mul_add_e_f32s(difference, difference, sums[i][j])
                } else {
                    simd.mul_add_e_f32s(a[i], b[j], sums[i][j])
                };
            }
        }
        if TERMS == PRODUCTS_AND_SQUARES {
            for j in 0..R {
                squares[j] = simd.mul_add_e_f32s(b[j], b[j], squares[j]);
            }
        }
    }
}

/// Each vector as `whole` registers, and what is left of it in one more.
#[inline(always)]
fn registers<L: Level, const N: usize>(
    simd: Simd<L>,
    vectors: [&[f32]; N],
    whole: usize,
) -> ([&[L::f32s]; N], [L::f32s; N]) {
    let (mut heads, mut tails) = ([&[][..]; N], [simd.splat_f32s(0.0); N]);
    for at in 0..N {
        let (head, tail) = L::as_simd_f32s(vectors[at]);
        heads[at] = &head[..whole];
        if !tail.is_empty() {
            tails[at] = simd.partial_load_f32s(tail);
        }
    }
    (heads, tails)
}

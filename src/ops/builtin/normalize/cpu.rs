//! Normalizing on the CPU.

use std::ops::RangeInclusive;

use crate::ops::FloatType;
use crate::ops::builtin::rescale::rows_per_block;
use crate::ops::cpu::simd::{self, Level, Simd, Vectorized};
use crate::ops::cpu::threads;
use crate::ops::float::with_float;
use crate::tensor::{Float, Slice};

/// Sums of squares that have neither overflowed nor lost anything by underflow.
const SAFE_SQUARES: RangeInclusive<f32> = 1e-20..=f32::MAX;

/// `x` is `f32` or `f16`, in rows of `d`.
pub fn run<U: Float>(x: Slice, d: usize, y: &mut [U]) {
    with_float!(FloatType::of(x.dtype()), T => in_blocks(x.of::<T>(), d, y));
}

fn in_blocks<T: Float, U: Float>(x: &[T], d: usize, y: &mut [U]) {
    if d > 0 {
        let block = rows_per_block(d) * d;
        let blocks = x.chunks(block).zip(y.chunks_mut(block));
        threads::share(blocks, |(x, y)| simd::dispatch(Rows { x, d, y }));
    }
}

struct Rows<'a, T, U> {
    x: &'a [T],
    d: usize,
    y: &'a mut [U],
}

impl<T: Float, U: Float> Vectorized for Rows<'_, T, U> {
    type Output = ();

    #[inline(always)]
    fn run<L: Level>(self, simd: Simd<L>) {
        let lanes = Simd::<L>::LANES;
        for (x, y) in (self.x.chunks_exact(self.d)).zip(self.y.chunks_exact_mut(self.d)) {
            let squares = sum_of_squares(simd, x);
            if !SAFE_SQUARES.contains(&squares) {
                in_doubles(x, y);
                continue;
            }
            let factor = simd.splat_f32s(squares.sqrt().recip());
            let (mut x, mut y) = (x.chunks_exact(lanes), y.chunks_exact_mut(lanes));
            for (x, y) in x.by_ref().zip(y.by_ref()) {
                simd.store(y, simd.mul_f32s(simd.load(x), factor));
            }
            if !x.remainder().is_empty() {
                let tail = simd.mul_f32s(simd.load_tail(x.remainder()), factor);
                simd.store_tail(y.into_remainder(), tail);
            }
        }
    }
}

#[inline(always)]
fn sum_of_squares<L: Level, T: Float>(simd: Simd<L>, x: &[T]) -> f32 {
    let lanes = Simd::<L>::LANES;
    // Four sums, so that no multiply-add waits for the one before.
    let mut sums = [simd.splat_f32s(0.0); 4];
    let mut blocks = x.chunks_exact(sums.len() * lanes);
    for block in blocks.by_ref() {
        for (sum, values) in sums.iter_mut().zip(block.chunks_exact(lanes)) {
            let values = simd.load(values);
            *sum = simd.mul_add_e_f32s(values, values, *sum);
        }
    }
    let mut sum = simd.add_f32s(
        simd.add_f32s(sums[0], sums[1]),
        simd.add_f32s(sums[2], sums[3]),
    );
    for values in blocks.remainder().chunks(lanes) {
        let values = simd.load_tail(values);
        sum = simd.mul_add_e_f32s(values, values, sum);
    }
    simd.reduce_sum_f32s(sum)
}

/// `f64` holds the square of every `f32`.
#[cold]
fn in_doubles<T: Float, U: Float>(x: &[T], y: &mut [U]) {
    let squares: f64 = x.iter().map(|x| x.to_f64().powi(2)).sum();
    let length = if squares == 0.0 { 1.0 } else { squares.sqrt() };
    for (x, y) in x.iter().zip(y) {
        *y = U::from_f64(x.to_f64() / length);
    }
}

//! Quantizing on the CPU.

use super::{LARGEST_CODE, LEAST_MAGNITUDE};
use crate::ops::builtin::rescale::rows_per_block;
use crate::ops::cpu::scratch::with_floats;
use crate::ops::cpu::simd::{self, Level, Simd, Vectorized};
use crate::ops::cpu::threads;
use crate::tensor::{Float, Slice};

/// Adding this rounds a small number to the nearest integer, and leaves that in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;

pub fn run<T: Float>(x: &[T], d: usize, codes: &mut [i8], scales: &mut [f32]) {
    if d == 0 {
        return scales.fill(0.0);
    }
    let rows = rows_per_block(d);
    let outputs = (codes.chunks_mut(rows * d)).zip(scales.chunks_mut(rows));
    threads::share(x.chunks(rows * d).zip(outputs), |(x, (codes, scales))| {
        with_floats(d, |wide| {
            for ((x, codes), scale) in x.chunks(d).zip(codes.chunks_mut(d)).zip(scales) {
                let x = Slice::from(x).values().unwrap_or_else(|| {
                    simd::convert(x, wide);
                    wide
                });
                *scale = simd::dispatch(Row { x, codes });
            }
        });
    });
}

/// Gives the scale. The compiler vectorizes both loops.
struct Row<'a> {
    x: &'a [f32],
    codes: &'a mut [i8],
}

impl Vectorized for Row<'_> {
    type Output = f32;

    #[inline(always)]
    fn run<L: Level>(self, _: Simd<L>) -> f32 {
        // As integers, magnitudes keep their order, and a NaN is the largest.
        let mut largest = 0;
        for x in self.x {
            largest = largest.max(x.abs().to_bits());
        }
        let largest = f32::from_bits(largest);
        let scale = if largest < LEAST_MAGNITUDE {
            0.0
        } else {
            largest / LARGEST_CODE
        };
        if scale.is_normal() {
            for (code, x) in self.codes.iter_mut().zip(self.x) {
                *code = (x / scale + ROUNDER).to_bits() as i8;
            }
        } else {
            self.codes.fill(0);
        }
        scale
    }
}

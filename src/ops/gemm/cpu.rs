//! GEMM on the CPU.

use rayon::prelude::*;

use super::Gemm;
use crate::ops::judge::Sums;
use crate::ops::matrix::{Columns, Matrix, PARALLEL_PRODUCTS};

/// Elements of the output that are worth a thread of their own to fill.
const FILL_BLOCK: usize = 1 << 16;
/// From this size on every axis, the `gemm` crate starts each sum from +0.
const FULL_TILES: usize = 64;

pub fn run(op: &Gemm, inputs: &[&[f32]], output: &mut [f32]) {
    if output.is_empty() {
        return;
    }
    let (depth, [a_strides, b_strides]) = (op.sum_length(), op.strides());
    let a = Matrix::new(inputs[0], [op.m, depth], a_strides);
    let b = Matrix::new(inputs[1], [depth, op.n], b_strides);
    let parallel = output.len() * depth >= PARALLEL_PRODUCTS;
    // Then a pass over the output is saved, and no zero can come out negative.
    let is_plain =
        op.alpha > 0.0 && op.beta == 0.0 && !op.has_bias && op.m.min(op.n).min(op.k) >= FULL_TILES;
    if !is_plain {
        start_sums(op, inputs.get(2).copied(), output);
    }
    let multiply = if is_plain {
        Columns::set_product
    } else {
        Columns::add_product
    };
    for mut whole in Columns::blocks(output, op.n, op.n) {
        multiply(&mut whole, op.alpha, a, b, parallel);
    }
}

/// Sets the output to `beta * c + bias`, with every zero +0, as on the other paths.
fn start_sums(op: &Gemm, bias: Option<&[f32]>, output: &mut [f32]) {
    let start_row = |row: &mut [f32]| {
        if op.beta == 0.0 {
            row.fill(0.0);
        } else {
            row.iter_mut().for_each(|c| *c = op.beta * *c + 0.0);
        }
        if let Some(bias) = bias {
            row.iter_mut().zip(bias).for_each(|(c, bias)| *c += bias);
        }
    };
    if output.len() <= FILL_BLOCK {
        output.chunks_mut(op.n).for_each(start_row);
    } else {
        output
            .par_chunks_mut(op.n)
            .with_min_len(FILL_BLOCK.div_ceil(op.n))
            .for_each(start_row);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_of_negative_zeros_is_a_positive_zero_at_any_size() {
        for size in [1, 2, 9, FULL_TILES - 1, FULL_TILES, 131] {
            for (trans_a, trans_b) in [(false, false), (false, true), (true, false), (true, true)] {
                let [a, b, mut c] = [-1.0, 0.0, f32::NAN].map(|value| vec![value; size * size]);
                run(
                    &Gemm::new(size, size, size).transposed(trans_a, trans_b),
                    &[&a, &b],
                    &mut c,
                );
                assert!(c.iter().all(|zero| zero.to_bits() == 0), "{size}");
            }
        }
    }
}

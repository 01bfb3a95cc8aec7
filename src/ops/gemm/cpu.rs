//! GEMM on the CPU.

use rayon::prelude::*;

use super::Gemm;
use crate::ops::Op;
use crate::ops::matrix::{Columns, Matrix, PARALLEL_PRODUCTS};

/// Elements of the output that are worth a thread of their own to fill.
const FILL_BLOCK: usize = 1 << 16;

pub fn run(op: &Gemm, inputs: &[&[f32]], output: &mut [f32]) {
    if output.is_empty() {
        return;
    }
    // Adding +0 makes every zero +0, as on the other paths.
    let start_row = |row: &mut [f32]| {
        if op.beta == 0.0 {
            row.fill(0.0);
        } else {
            row.iter_mut().for_each(|c| *c = op.beta * *c + 0.0);
        }
        if let Some(bias) = inputs.get(2) {
            row.iter_mut().zip(*bias).for_each(|(c, bias)| *c += bias);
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

    let (depth, [a_strides, b_strides]) = (op.sum_length(), op.strides());
    let a = Matrix::new(inputs[0], [op.m, depth], a_strides);
    let b = Matrix::new(inputs[1], [depth, op.n], b_strides);
    let parallel = output.len() * depth >= PARALLEL_PRODUCTS;
    for mut whole in Columns::blocks(output, op.n, op.n) {
        whole.add_product(op.alpha, a, b, parallel);
    }
}

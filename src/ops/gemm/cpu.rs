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
    let (c, bias) = op.addends();
    let rows = output
        .par_chunks_mut(op.n)
        .with_min_len(FILL_BLOCK.div_ceil(op.n));
    // Starting from +0 makes every zero +0, as on the other paths.
    rows.enumerate().for_each(|(index, row)| {
        row.fill(0.0);
        if let Some(c) = c {
            add_scaled(row, op.beta, &inputs[c][index * op.n..]);
        }
        if let Some(bias) = bias {
            add_scaled(row, 1.0, inputs[bias]);
        }
    });

    let (depth, [a_strides, b_strides]) = (op.sum_length(), op.strides());
    let a = Matrix::new(inputs[0], [op.m, depth], a_strides);
    let b = Matrix::new(inputs[1], [depth, op.n], b_strides);
    let parallel = output.len() * depth >= PARALLEL_PRODUCTS;
    for mut whole in Columns::blocks(output, op.n, op.n) {
        whole.add_product(op.alpha, a, b, parallel);
    }
}

fn add_scaled(row: &mut [f32], scale: f32, addend: &[f32]) {
    row.iter_mut()
        .zip(addend)
        .for_each(|(sum, value)| *sum += scale * value);
}

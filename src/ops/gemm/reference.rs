//! GEMM from its definition. It shares no indexing with the code that it judges.

use super::Gemm;
use crate::ops::judge::Sums;
use crate::ops::reference::{Expected, integer_sum};

fn a(op: &Gemm, inputs: &[&[f32]], row: usize, depth: usize) -> f32 {
    inputs[0][if op.trans_a {
        depth * op.m + row
    } else {
        row * op.k + depth
    }]
}

fn b(op: &Gemm, inputs: &[&[f32]], depth: usize, column: usize) -> f32 {
    inputs[1][if op.trans_b {
        column * op.k + depth
    } else {
        depth * op.n + column
    }]
}

pub fn element(op: &Gemm, inputs: &[&[f32]], index: usize) -> Expected {
    let (row, column) = (index / op.n, index % op.n);
    let mut expected = Expected::default();
    for depth in 0..op.sum_length() {
        expected.add_product(a(op, inputs, row, depth), b(op, inputs, depth, column));
    }
    expected.scale(op.alpha);
    if op.beta != 0.0 {
        expected.add_product(op.beta, inputs[2][index]);
    }
    if op.has_bias {
        expected.add_product(1.0, inputs[inputs.len() - 1][column]);
    }
    expected
}

pub fn total(op: &Gemm, inputs: &[&[f32]]) -> i128 {
    let products = (0..op.k).map(|depth| {
        integer_sum((0..op.m).map(|row| a(op, inputs, row, depth)))
            * integer_sum((0..op.n).map(|column| b(op, inputs, depth, column)))
    });
    let mut total = op.alpha as i128 * products.sum::<i128>();
    if op.beta != 0.0 {
        total += op.beta as i128 * integer_sum(inputs[2].iter().copied());
    }
    if op.has_bias {
        total += op.m as i128 * integer_sum(inputs[inputs.len() - 1].iter().copied());
    }
    total
}

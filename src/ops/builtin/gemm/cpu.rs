//! GEMM on the CPU.

use super::Gemm;
use crate::ops::builtin::sums::Sums;
use crate::ops::builtin::{Distances, Metric, distances, gemv};
use crate::ops::cpu::matrix::{Block, Blocking, FEW_ROWS, Matrix, Packed, Product, WHOLE_TILES};
use crate::ops::cpu::scratch::with_floats;
use crate::ops::{Form, Op};
use crate::tensor::{DType, Float, Slice};

/// Within a block, each operand is copied once.
const BLOCK: [usize; 2] = [2048, 2048];
/// For sums that go through further steps, or are rounded to `f16`, while they are in the cache.
const FUSED_BLOCK: [usize; 2] = [1024, 256];
/// Shorter sums do not repay adding up the lanes of a vector.
const LEAST_DOT_PRODUCT: usize = 32;

pub fn run<T: Float>(op: &Gemm, form: Form, inputs: &[Slice], output: &mut [T]) {
    if output.is_empty() {
        return;
    }
    let adds = op.beta != 0.0;
    let sum = |sums: &mut Block<f32>| {
        for row in (0..sums.shape()[0]).filter(|_| adds) {
            // Adding 0 makes any zero +0, as on the other paths.
            sums.row(row)
                .iter_mut()
                .for_each(|value| *value = op.beta * *value + 0.0);
        }
        multiply::<T>(op, inputs, sums);
    };
    let products = output.len() * op.sum_length().max(1);
    let has_more_to_do = form == Form::Fused && (op.can_fuse() || op.dtype != DType::F32);
    let largest = if has_more_to_do && op.m > FEW_ROWS {
        FUSED_BLOCK
    } else {
        BLOCK
    };
    let blocking = match is_row_times_matrix(op) {
        true => Blocking::new([1, op.n], [1, op.n], products),
        false => Blocking::balanced(1, [op.m, op.n], [largest, WHOLE_TILES], products),
    };
    // `c` is the output itself here.
    op.epilogue(inputs.len())
        .run(form, inputs, (output, adds), blocking, sum);
}

fn is_row_times_matrix(op: &Gemm) -> bool {
    op.m == 1 && op.sum_length() > 0 && !op.trans_b
}

/// Where `b` is used only a few times, it is read as it lies if some other operation's loop can do that.
fn multiply<T: Float>(op: &Gemm, inputs: &[Slice], block: &mut Block<f32>) {
    let (scale, terms, adds) = (op.alpha, op.sum_length(), op.beta != 0.0);
    let ([_, top, first], [rows, columns]) = (block.origin(), block.shape());
    let [a, b] = [0, 1].map(|input| Matrix {
        values: inputs[input].of::<T>(),
        strides: op.strides()[input],
    });
    let (left, right) = (a.starting_at(top, 0), b.starting_at(0, first));
    let mut put = |row: usize, column: usize, sums: &[f32]| {
        for (value, sum) in block.row(row)[column..].iter_mut().zip(sums) {
            *value = scale * sum + if adds { *value } else { 0.0 };
        }
    };
    let lie_along_the_sum = (a.strides, b.strides) == ([terms, 1], [1, terms]);
    if op.m <= FEW_ROWS && terms >= LEAST_DOT_PRODUCT && lie_along_the_sum {
        let dots = Distances::new(op.m, op.n, terms, Metric::Dot).dtype(op.dtype);
        let sink = &mut |row, column, sums: &[f32]| put(row, column - first, sums);
        distances::cpu::score(
            &dots,
            &inputs[..2],
            top..top + rows,
            first..first + columns,
            sink,
        );
    } else if is_row_times_matrix(op) {
        with_floats(terms + columns, |room| {
            let (x, sums) = room.split_at_mut(terms);
            left.read_row(0, x);
            gemv::cpu::row_times_matrix(x, right, sums);
            put(0, 0, sums);
        });
    } else {
        let right = Packed::new(right, op.m);
        Product {
            scale,
            left,
            right,
            terms,
            adds,
        }
        .write(block);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_of_negative_zeros_is_a_positive_zero_at_any_size() {
        for size in [1, 2, 9, 63, 64, 131] {
            for (trans_a, trans_b) in [(false, false), (false, true), (true, false), (true, true)] {
                let [a, b, mut c] = [-1.0, 0.0, f32::NAN].map(|value| vec![value; size * size]);
                let op = Gemm::new(size, size, size).transposed(trans_a, trans_b);
                run(&op, Form::Fused, &[(&a).into(), (&b).into()], &mut c);
                assert!(c.iter().all(|zero| zero.to_bits() == 0), "{size}");
            }
        }
    }
}

//! GEMM on the CPU.

use super::Gemm;
use crate::ops::Form;
use crate::ops::builtin::sums::Sums;
use crate::ops::cpu::matrix::{Block, Blocking, Matrix, Product};
use crate::tensor::{Float, Slice};

/// The packed columns of a block take up to 305 KiB of the second-level cache, and its rows repay that.
const BLOCK: [usize; 2] = [1024, 256];

pub fn run<T: Float>(op: &Gemm, form: Form, inputs: &[Slice], output: &mut [T]) {
    if output.is_empty() {
        return;
    }
    let (terms, adds) = (op.sum_length(), op.beta != 0.0);
    let [a, b] = [0, 1].map(|input| Matrix {
        values: inputs[input].of::<T>(),
        strides: op.strides()[input],
    });
    let sum = |sums: &mut Block<f32>| {
        let [_, row, column] = sums.origin();
        for row in (0..sums.shape()[0]).filter(|_| adds) {
            // Adding 0 makes any zero +0, as on the other paths.
            sums.row(row)
                .iter_mut()
                .for_each(|value| *value = op.beta * *value + 0.0);
        }
        let (left, right) = (a.starting_at(row, 0), b.starting_at(0, column));
        Product {
            scale: op.alpha,
            left,
            right,
            terms,
            adds,
        }
        .write(sums);
    };
    let blocking = Blocking::balanced(1, [op.m, op.n], BLOCK, output.len() * terms.max(1));
    // `c` is the output itself here.
    op.epilogue(inputs.len())
        .run(form, inputs, (output, adds), blocking, sum);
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

//! GEMM on the CPU.

use super::Gemm;
use crate::ops::judge::Sums;
use crate::ops::matrix::{Block, Blocking, Matrix};
use crate::ops::{Form, Op};
use crate::tensor::{DType, Float, Slice};

/// The sums of a block take 512 KiB, which stays in the L2 cache.
const BLOCK: [usize; 2] = [256, 512];
/// Terms of `f16` operands that are widened at a time.
const HALF_DEPTH: usize = 256;

pub fn run<T: Float>(op: &Gemm, form: Form, inputs: &[Slice], output: &mut [T]) {
    if output.is_empty() {
        return;
    }
    let (depth, [a_strides, b_strides]) = (op.sum_length(), op.strides());
    let a = Matrix::new(inputs[0].of::<T>(), [op.m, depth], a_strides);
    let b = Matrix::new(inputs[1].of::<T>(), [depth, op.n], b_strides);
    // `c` is the output itself here.
    let epilogue = op.epilogue(inputs.len());
    let is_wide = T::DTYPE == DType::F32;
    // With nothing to fuse or widen, the `gemm` crate's own blocks are the best.
    let form = if is_wide && !op.can_fuse() {
        Form::Separate
    } else {
        form
    };
    let block = if is_wide && form != Form::Fused {
        [op.m, op.n]
    } else {
        BLOCK
    };
    let step = if is_wide { depth.max(1) } else { HALF_DEPTH };
    let sum = |sums: &mut Block<f32>, parallel| {
        let ([_, row, column], [rows, columns]) = (sums.origin(), sums.shape());
        if op.beta != 0.0 {
            sums.scale(op.beta, parallel);
        }
        for first in (0..depth.max(1)).step_by(step) {
            let terms = step.min(depth - first);
            let is_fresh = first == 0 && op.beta == 0.0;
            a.part([row, first], [rows, terms]).widened(|a| {
                b.part([first, column], [terms, columns]).widened(|b| {
                    let multiply = if is_fresh {
                        Block::set_product
                    } else {
                        Block::add_product
                    };
                    multiply(sums, op.alpha, a, b, parallel);
                });
            });
        }
    };
    let blocking = Blocking::new([op.m, op.n], block, output.len() * depth.max(1));
    epilogue.run(form, inputs, (output, op.beta != 0.0), blocking, sum);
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

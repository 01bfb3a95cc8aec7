//! GEMM from its definition. It shares no indexing with the code that it judges.

use rayon::prelude::*;

use super::Gemm;
use crate::ops::builtin::Activation;
use crate::ops::builtin::sums::Sums;
use crate::ops::check::judge::Screen;
use crate::ops::check::reference::{Bounded, Expected, integer_sum};
use crate::tensor::DType;

/// The columns of `b` that one cache line holds.
const STRIP: usize = 16;

fn a(op: &Gemm, inputs: &[&[f32]], row: usize, depth: usize) -> f32 {
    inputs[0][if op.trans_a {
        depth * op.lda.unwrap_or(op.m) + row
    } else {
        row * op.lda.unwrap_or(op.k) + depth
    }]
}

fn b(op: &Gemm, inputs: &[&[f32]], depth: usize, column: usize) -> f32 {
    inputs[1][if op.trans_b {
        column * op.ldb.unwrap_or(op.k) + depth
    } else {
        depth * op.ldb.unwrap_or(op.n) + column
    }]
}

fn element(op: &Gemm, inputs: &[&[f32]], index: usize) -> Expected {
    let (row, column) = (index / op.n, index % op.n);
    let term = |depth| (a(op, inputs, row, depth), b(op, inputs, depth, column));
    let (row, column): (Vec<_>, Vec<_>) = (0..op.sum_length()).map(term).unzip();
    scaled(
        op,
        inputs,
        index,
        Expected::dot(&row, &column, op.may_use_matrix_cores()),
    )
}

fn scaled(op: &Gemm, inputs: &[&[f32]], index: usize, mut expected: Expected) -> Expected {
    expected.scale(op.alpha);
    if op.beta != 0.0 {
        expected.add_product(op.beta, inputs[2][index]);
    }
    if op.has_bias {
        expected.add_product(1.0, inputs[inputs.len() - 1][index % op.n]);
    }
    expected
}

fn total(op: &Gemm, inputs: &[&[f32]]) -> i128 {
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

impl Sums for Gemm {
    /// As in BLAS, `a` and `b` are not read when `alpha` is zero.
    fn sum_length(&self) -> usize {
        if self.alpha == 0.0 { 0 } else { self.k }
    }

    fn may_use_matrix_cores(&self) -> bool {
        self.dtype == DType::F16
    }

    fn summed_axis(&self) -> [usize; 2] {
        if self.trans_a {
            [self.lda.unwrap_or(self.m), self.k]
        } else {
            [1, self.lda.unwrap_or(self.k)]
        }
    }

    fn expected(&self, inputs: &[&[f32]], index: usize) -> Expected {
        element(self, inputs, index)
    }

    /// Walking down a column for each element would miss the cache at every term.
    fn sample(&self, inputs: &[&[f32]], mut indices: Vec<usize>) -> Vec<(usize, Bounded)> {
        let (terms, strip_of) = (self.sum_length(), |index: &usize| index % self.n / STRIP);
        indices.par_sort_by_key(strip_of);
        let strips = indices.par_chunk_by(|a, b| strip_of(a) == strip_of(b));
        let mut sample = Vec::from_par_iter(strips.flat_map(|strip| {
            let first = STRIP * strip_of(&strip[0]);
            let mut columns = vec![vec![0.0; terms]; STRIP.min(self.n - first)];
            for depth in 0..terms {
                for (column, values) in (first..).zip(&mut columns) {
                    values[depth] = b(self, inputs, depth, column);
                }
            }
            strip.par_iter().map(move |&index| {
                let (row, column) = (index / self.n, &columns[index % self.n - first]);
                let row = Vec::from_iter((0..terms).map(|depth| a(self, inputs, row, depth)));
                let sum = Expected::dot(&row, column, self.may_use_matrix_cores());
                (
                    index,
                    self.finished(inputs, index, scaled(self, inputs, index, sum)),
                )
            })
        }));
        sample.par_sort_unstable_by_key(|it| it.0);
        sample
    }

    fn screen(&self, inputs: &[&[f32]]) -> Option<Screen<Bounded>> {
        super::projection::screen(*self, inputs)
    }

    fn finished(&self, inputs: &[&[f32]], index: usize, sum: Expected) -> Bounded {
        self.epilogue(inputs.len()).reference(inputs, index, sum)
    }

    fn with_integer_scales(&self) -> Self {
        self.with_scales(2.0, -2.0).activation(Activation::None)
    }

    fn expected_total(&self, inputs: &[&[f32]]) -> i128 {
        total(self, inputs)
    }
}

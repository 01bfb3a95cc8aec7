//! Scores in `f64`, each with the error that `f32` arithmetic may honestly make.

use std::ops::Range;

use super::kernels::may_use_matrix_cores;
use super::{Distances, Metric};
use crate::ops::check::judge::Expectation;
use crate::ops::check::reference::{
    ROOT_ROUNDINGS, matrix_roundings, relative_error, subnormal_excess,
};

const LEAST_NORMAL: f64 = f32::MIN_POSITIVE as f64;
/// Besides the additions, a term may meet a scale, a difference on both sides, and its product.
const TERM_ROUNDINGS: usize = 4;
/// Sums of squares that the kernels take as they are. Outside these they scale the vectors and sum again.
const UNSCALED: Range<f64> = 1.0 / (1u128 << 89) as f64..(1u128 << 119) as f64;
/// The least sum of squares that a kernel then works with, 2^-98.
const LEAST_SQUARES: f64 = 1.0 / (1u128 << 98) as f64;

#[derive(Clone, Copy, Debug)]
pub struct Score {
    value: f64,
    tolerance: f64,
    /// Whether a sum on the way to a dot product may leave the range of `f32`.
    may_overflow: bool,
}

impl Expectation for Score {
    fn value(&self) -> f64 {
        self.value
    }

    fn tolerance(&self) -> f64 {
        self.tolerance
    }

    fn admits(&self, answer: f32) -> bool {
        let answer = f64::from(answer);
        match (self.value.is_finite(), answer.is_finite()) {
            (true, true) => (answer - self.value).abs() <= self.tolerance,
            (false, true) => false,
            (_, false) if self.value.is_nan() => answer.is_nan(),
            (_, false) => {
                let may_be_beyond = self.value + self.tolerance > f64::from(f32::MAX);
                answer == self.value || self.may_overflow || may_be_beyond && answer > 0.0
            }
        }
    }
}

/// Of one query against one row of the corpus.
pub fn score(op: &Distances, inputs: &[&[f32]], query: usize, row: usize) -> Score {
    let scale = if op.quantized { inputs[2][row] } else { 1.0 };
    let (a, b) = (&inputs[0][query * op.d..], &inputs[1][row * op.d..]);
    let metric = op.computed_metric();
    let decoded = |code: f32| match metric {
        Metric::Dot => f64::from(code * scale),
        _ => f64::from(code) * f64::from(scale),
    };
    let pairs = (a[..op.d].iter().zip(b)).map(|(&a, &b)| (f64::from(a), decoded(b)));
    let on_matrix_cores = may_use_matrix_cores(op);
    let additions = if on_matrix_cores {
        matrix_roundings(op.d)
    } else {
        op.d
    };
    let summing = relative_error(additions + TERM_ROUNDINGS);
    let root = relative_error(ROOT_ROUNDINGS);
    // GPUs are free to flush subnormal numbers to zero: each product, and each partial sum.
    let flushed = 2.0 * op.d as f64 * LEAST_NORMAL;

    let (mut dot, mut magnitude, mut squares) = (0.0, 0.0, [0.0; 2]);
    let (mut differences, mut flushable) = (0.0, flushed);
    for (a, b) in pairs {
        if on_matrix_cores {
            magnitude += subnormal_excess(a, b);
        }
        let product = a * b;
        dot += product;
        if product.is_finite() {
            magnitude += product.abs();
        }
        if a.abs() < LEAST_NORMAL || b.abs() < LEAST_NORMAL || scale.is_subnormal() {
            flushable += product.abs();
        }
        squares = [squares[0] + a * a, squares[1] + b * b];
        differences += (a - b) * (a - b);
    }
    let lengths = squares.map(f64::sqrt);
    // What flushing may cost a sum of squares, as a share of it.
    let underflow = |squares: f64| match UNSCALED.contains(&squares) {
        true => flushed / squares.min(1.0),
        false => flushed / LEAST_SQUARES,
    };
    match metric {
        Metric::Dot => Score {
            value: dot,
            tolerance: summing * magnitude + flushable,
            may_overflow: (magnitude + flushable) * (1.0 + summing) > f64::from(f32::MAX),
        },
        Metric::Cosine => {
            let [value, spread] = [dot, magnitude].map(|sum| match lengths[0] * lengths[1] {
                // The product of a zero vector is zero, unless the other is not finite.
                0.0 => sum,
                both => sum / both,
            });
            let lost = match squares.contains(&0.0) {
                true => 0.0,
                false => underflow(squares[0]).max(underflow(squares[1])),
            };
            Score {
                value,
                tolerance: (summing + 2.0 * root) * (spread + value.abs()) + 4.0 * lost + flushed,
                may_overflow: false,
            }
        }
        Metric::Euclidean => {
            // A code times its scale may or may not be rounded before the query is taken from it.
            let decoding = if op.quantized {
                relative_error(1) * lengths[1]
            } else {
                0.0
            };
            let relative = summing / 2.0 + root + underflow(differences);
            Score {
                value: differences.sqrt(),
                tolerance: relative * differences.sqrt() + decoding + f64::from(f32::from_bits(1)),
                may_overflow: false,
            }
        }
    }
}

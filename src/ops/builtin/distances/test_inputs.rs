//! Vectors whose scores are known exactly, at the cost of counting bits.
//!
//! A vector is a row of pairs, each (1, 2) or (2, 1), so all have one length, and a score follows
//! from the number of pairs that differ. Every term of every sum is positive, so none can go missing
//! unseen: for Euclidean distances the corpus is negated to that end. Many scores tie.

use std::ops::Range;

use rayon::prelude::*;

use super::kernels::may_use_matrix_cores;
use super::{Distances, Metric};
use crate::ops::builtin::TestInput;
use crate::ops::check::reference::{ROOT_ROUNDINGS, matrix_roundings, relative_error};
use crate::ops::{Judge, Op, WrongAnswer};
use crate::tensor::{DType, Element, Slice, Tensor, with_element};

/// Longer vectors are spread out with zeros, so that unequal scores differ by more than rounding.
const MOST_TERMS: usize = 1 << 16;
/// In a longer cosine, rounding could hide a missing term.
const LONGEST_TELLING_COSINE: usize = 512;

pub struct Pairs {
    /// The work, with no promise of unit lengths, which these vectors would break.
    pub op: Distances,
    /// Every so many elements, counted from the last, one is not zero.
    stride: usize,
    terms: usize,
    /// A bit for each pair: of the queries, and then of the corpus.
    bits: Vec<Vec<u64>>,
}

impl Pairs {
    pub fn new(op: &Distances) -> Self {
        let stride = op.d.div_ceil(MOST_TERMS).max(1);
        let terms = op.d.div_ceil(stride);
        let mut random = fastrand::Rng::with_seed(op.d as u64);
        let mut vector = || {
            let widths = (0..terms / 2)
                .step_by(64)
                .map(|first| (terms / 2 - first).min(64));
            Vec::from_iter(widths.map(|width| random.u64(..) >> (64 - width)))
        };
        Self {
            op: Distances {
                metric: op.computed_metric(),
                normalized: false,
                ..*op
            },
            stride,
            terms,
            bits: (0..op.q + op.n).map(|_| vector()).collect(),
        }
    }

    /// Gives a row the best score that a query can have.
    pub fn plant(&mut self, query: usize, row: usize) {
        let mut bits = self.bits[query].clone();
        if self.op.metric == Metric::Euclidean {
            (0..self.terms / 2).for_each(|pair| bits[pair / 64] ^= 1 << (pair % 64));
        }
        self.bits[self.op.q + row] = bits;
    }

    pub fn inputs(&self) -> Vec<Tensor> {
        let Distances { q, n, d, .. } = self.op;
        let vectors = |dtype, rows: Range<usize>, factor: &(dyn Fn(usize) -> f64 + Sync)| {
            let mut tensor = Tensor::zeros(dtype, [rows.len(), d].into());
            with_element!(dtype, T => {
                let mut values = tensor.slice_mut();
                let vectors = values.of::<T>().par_chunks_mut(d.max(1)).zip(&self.bits[rows]);
                vectors.enumerate().for_each(|(row, (vector, bits))| {
                    let choices = [1.0, 2.0].map(|it| <T as Element>::from_f64(it * factor(row)));
                    for (term, element) in vector.iter_mut().rev().step_by(self.stride).enumerate() {
                        // An odd last term has no pair.
                        let is_two = term / 2 < self.terms / 2
                            && ((bits[term / 128] >> (term / 2 % 64)) ^ term as u64) & 1 == 1;
                        *element = choices[usize::from(is_two)];
                    }
                });
            });
            tensor
        };
        let sign = if self.op.metric == Metric::Euclidean {
            -1.0
        } else {
            1.0
        };
        // Neighbouring rows have different scales, which their codes make up for.
        let gain = |row: usize| f64::from(1 << (usize::from(self.op.quantized) * (row % 3)));
        let mut inputs = vec![
            vectors(self.op.dtype, 0..q, &|_| 1.0),
            vectors(self.op.corpus_type(), q..q + n, &|row| sign * gain(row)),
        ];
        let scales = || Tensor::from_fn(DType::F32, [n].into(), |row| gain(row).recip());
        inputs.extend(self.op.quantized.then(scales));
        inputs
    }

    pub fn score(&self, query: usize, row: usize) -> f32 {
        let words = self.bits[query].iter().zip(&self.bits[self.op.q + row]);
        let unlike = f64::from(words.map(|(a, b)| (a ^ b).count_ones()).sum::<u32>());
        let squares = (5 * (self.terms / 2) + self.terms % 2) as f64;
        (match self.op.metric {
            Metric::Dot => squares - unlike,
            Metric::Cosine => (squares - unlike) / squares.max(1.0),
            Metric::Euclidean => (4.0 * squares - 2.0 * unlike).sqrt(),
        }) as f32
    }

    /// Judges rows of `width` scores, and the indices if there are any. `roundings` are those that a
    /// sum may meet.
    pub fn judge(
        &self,
        scores: Vec<f32>,
        indices: Vec<u32>,
        width: usize,
        roundings: usize,
    ) -> Known {
        let roots = match self.op.metric {
            Metric::Dot => 0,
            Metric::Euclidean => 1,
            Metric::Cosine => 2,
        };
        // Matrix cores need not add integers exactly. A missing term is a whole one, of at most these.
        let squares = (3 * self.terms.max(1)) as f64;
        let inexact = relative_error(matrix_roundings(self.terms)).min(0.25 / squares);
        let inexact = if may_use_matrix_cores(&self.op) {
            inexact
        } else {
            0.0
        };
        Known {
            scores,
            indices,
            width,
            tolerance: (relative_error(roundings + roots * ROOT_ROUNDINGS) + inexact) as f32,
        }
    }
}

/// An answer that is known in full.
pub struct Known {
    scores: Vec<f32>,
    indices: Vec<u32>,
    width: usize,
    /// Relative, for the roots that follow the sums.
    tolerance: f32,
}

impl Judge for Known {
    fn check(&self, _: &[Slice], outputs: &[Slice]) -> Result<f64, WrongAnswer> {
        let complaint = |name, at: usize, found: f64, wanted: f64| {
            let (row, column) = (at / self.width, at % self.width);
            format!("on small integers {name}[{row}, {column}] is {found}, not {wanted}")
        };
        let mut max_error = 0f32;
        for (at, (&found, &wanted)) in outputs[0].of::<f32>().iter().zip(&self.scores).enumerate() {
            let error = (found - wanted).abs();
            if error.is_nan() || error > self.tolerance * wanted {
                return Err(WrongAnswer(complaint(
                    "scores",
                    at,
                    found.into(),
                    wanted.into(),
                )));
            }
            if let Some(&index) = self
                .indices
                .get(at)
                .filter(|&&it| it != outputs[1].of::<u32>()[at])
            {
                return Err(WrongAnswer(complaint(
                    "indices",
                    at,
                    outputs[1].get(at),
                    index.into(),
                )));
            }
            max_error = max_error.max(error);
        }
        Ok(max_error.into())
    }
}

pub fn of_scores(op: &Distances) -> Vec<TestInput> {
    let mut test_inputs = vec![of_all_scores(op)];
    if op.computed_metric() == Metric::Cosine && op.d > LONGEST_TELLING_COSINE {
        test_inputs.push(of_sums(op));
    }
    test_inputs
}

/// Shows a missing term at any length, which the quotient of a cosine does not.
pub fn of_sums(op: &Distances) -> TestInput {
    // The cosine's loop without its lengths.
    of_all_scores(&op.normalized())
}

fn of_all_scores(op: &Distances) -> TestInput {
    let pairs = Pairs::new(op);
    let scores = (0..op.q * op.n).into_par_iter();
    let scores = scores.map(|at| pairs.score(at / op.n, at % op.n)).collect();
    // Vectors that are normalized first are no longer integers.
    let roundings = if op.can_fuse() { pairs.terms } else { 0 };
    let judge = pairs.judge(scores, Vec::new(), op.n, roundings);
    TestInput::new(pairs.op, pairs.inputs(), Box::new(judge))
}

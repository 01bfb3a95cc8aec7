//! Finds the wrong elements of a large product by random projection, after Freivalds.
//!
//! For a random vector `r`, `c r` must be near `a (b r)`, and likewise from the left. A bound on that
//! difference would have to allow for the worst rounding of a whole row, and would pass a wrong element.
//! Real rounding is far smaller, so such an element makes its row and its column stand out. The
//! reference then judges where they cross.

use rayon::prelude::*;

use super::Gemm;
use crate::ops::builtin::Activation;
use crate::ops::builtin::sums::Sums;
use crate::ops::check::judge::{SEED, Screen, affordable, checked_indices};
use crate::ops::check::reference::Bounded;

/// The rows and the columns whose crossings are all judged.
const SUSPECTS: usize = 16;
/// The sums that are kept side by side, so that the compiler vectorizes them.
const CHAINS: usize = 8;

/// A row-major array, or its transpose.
#[derive(Clone, Copy)]
struct Matrix<'a> {
    values: &'a [f32],
    stored: [usize; 2],
    stride: usize,
    is_transposed: bool,
}

impl<'a> Matrix<'a> {
    fn new(
        values: &'a [f32],
        shape: [usize; 2],
        leading: Option<usize>,
        is_transposed: bool,
    ) -> Self {
        let stored = if is_transposed {
            [shape[1], shape[0]]
        } else {
            shape
        };
        let stride = leading.unwrap_or(stored[1]);
        Self {
            values,
            stored,
            stride,
            is_transposed,
        }
    }

    fn transposed(self, swaps: bool) -> Self {
        let is_transposed = self.is_transposed != swaps;
        Self {
            is_transposed,
            ..self
        }
    }

    /// The product of a function of its elements, and a vector.
    fn mapped_times(self, function: impl Fn(f64) -> f64 + Sync, vector: &[f64]) -> Vec<f64> {
        let [rows, columns] = self.stored;
        let row = |number: usize| &self.values[number * self.stride..][..columns];
        let numbers = (0..rows)
            .into_par_iter()
            .with_min_len((1 << 18) / columns + 1);
        if self.is_transposed {
            let add_row = |mut sums: Vec<f64>, number: usize| {
                let factor = vector[number];
                for (sum, &value) in sums.iter_mut().zip(row(number)) {
                    *sum += function(value.into()) * factor;
                }
                sums
            };
            let add = |one: Vec<f64>, other| one.iter().zip(other).map(|(a, b)| a + b).collect();
            let parts = numbers.fold(|| vec![0.0; columns], add_row);
            return parts.reduce_with(add).expect("it has rows");
        }
        let dot = |number| {
            let mut sums = [0.0; CHAINS];
            let mut add = |values: &[f32], factors: &[f64]| {
                for ((sum, &value), factor) in sums.iter_mut().zip(values).zip(factors) {
                    *sum += function(value.into()) * factor;
                }
            };
            let (values, factors) = (
                row(number).as_chunks::<CHAINS>(),
                vector.as_chunks::<CHAINS>(),
            );
            (values.0.iter().zip(factors.0)).for_each(|(values, factors)| add(values, factors));
            add(values.1, factors.1);
            sums.iter().sum::<f64>()
        };
        numbers.map(dot).collect()
    }

    fn times(self, vector: &[f64]) -> Vec<f64> {
        self.mapped_times(|it| it, vector)
    }

    /// That of each row.
    fn mean_squares(self) -> Vec<f64> {
        let length = self.stored[usize::from(!self.is_transposed)];
        self.mapped_times(|it| it * it, &vec![1.0 / length as f64; length])
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The projection of each row of the output, or of each column.
struct Side {
    /// Random, and inverse to the usual size of that row or column, so that large ones do not drown the others.
    weights: Vec<f64>,
    expected: Vec<f64>,
}

/// None if the output is not linear in the inputs, or if some are not finite.
fn sides(op: &Gemm, inputs: &[&[f32]]) -> Option<[Side; 2]> {
    if op.activation != Activation::None || op.sum_length() == 0 {
        return None;
    }
    let (alpha, beta) = (f64::from(op.alpha), f64::from(op.beta));
    // A row of the first belongs to a row of the output, and a row of the second to a column.
    let factors = [
        Matrix::new(inputs[0], [op.m, op.k], op.lda, op.trans_a),
        Matrix::new(inputs[1], [op.k, op.n], op.ldb, op.trans_b).transposed(true),
    ];
    // The bias is a matrix with equal rows.
    let addends = [
        (op.beta != 0.0).then(|| (beta, Matrix::new(inputs[2], [op.m, op.n], None, false))),
        (op.has_bias).then(|| {
            (
                1.0,
                Matrix::new(inputs[inputs.len() - 1], [op.m, op.n], Some(0), false),
            )
        }),
    ];
    let addends = |axis: usize| {
        (addends.iter().flatten()).map(move |&(scale, it)| (scale, it.transposed(axis == 1)))
    };
    let add = |sums: &mut [f64], scale: f64, terms: Vec<f64>| {
        (sums.iter_mut().zip(terms)).for_each(|(sum, term)| *sum += scale * term);
    };

    let (squares, mut random) = (
        factors.map(Matrix::mean_squares),
        fastrand::Rng::with_seed(SEED),
    );
    let weights = [0, 1].map(|axis| {
        let scale = alpha * alpha * op.k as f64 * mean(&squares[1 - axis]);
        let mut sizes = Vec::from_iter(squares[axis].iter().map(|it| scale * it));
        addends(axis).for_each(|(scale, it)| add(&mut sizes, scale * scale, it.mean_squares()));
        let least = sizes
            .iter()
            .copied()
            .filter(|&it| it > 0.0)
            .reduce(f64::min);
        let weight = |size: f64| {
            let sign = if random.bool() { 1.0 } else { -1.0 };
            sign * (1.0 + random.f64()) / size.max(least.unwrap_or(1.0)).sqrt()
        };
        Vec::from_iter(sizes.into_iter().map(weight))
    });
    let sides = [0, 1].map(|axis| {
        let across = &weights[1 - axis];
        let mut expected = factors[axis].times(&factors[1 - axis].transposed(true).times(across));
        expected.iter_mut().for_each(|it| *it *= alpha);
        addends(axis).for_each(|(scale, it)| add(&mut expected, scale, it.times(across)));
        Side {
            weights: weights[axis].clone(),
            expected,
        }
    });
    let is_finite = sides
        .iter()
        .flat_map(|it| &it.expected)
        .all(|it| it.is_finite());
    is_finite.then_some(sides)
}

/// The rows and the columns, each with the most suspect first. None if the answer is not finite.
fn rankings(op: &Gemm, sides: &[Side; 2], answer: &[f32]) -> Option<[Vec<usize>; 2]> {
    let [rows, columns] = [0, 1].map(|axis| {
        let Side { weights, expected } = &sides[axis];
        let answer = Matrix::new(answer, [op.m, op.n], None, false).transposed(axis == 1);
        let mut misses = answer.times(&sides[1 - axis].weights);
        for (at, miss) in misses.iter_mut().enumerate() {
            *miss = ((*miss - expected[at]) * weights[at]).abs();
        }
        let mut order = Vec::from_iter(0..misses.len());
        order.sort_unstable_by(|&a, &b| misses[b].total_cmp(&misses[a]));
        misses[order[0]].is_finite().then_some(order)
    });
    Some([rows?, columns?])
}

pub fn screen(op: Gemm, inputs: &[&[f32]]) -> Option<Screen<Bounded>> {
    let sides = sides(&op, inputs)?;
    Some(Box::new(move |inputs, answer| {
        let Some([rows, columns]) = rankings(&op, &sides, answer) else {
            return op.sample(inputs, checked_indices(&[op.m, op.n].into(), op.k));
        };
        // Scattered mistakes may cross nowhere among the first few, but the worst row holds one.
        let many = affordable(op.k) / 4;
        let mut indices = Vec::new();
        for [height, width] in [[SUSPECTS; 2], [1, many], [many, 1]] {
            for row in rows.iter().take(height) {
                indices.extend(columns.iter().take(width).map(|column| row * op.n + column));
            }
        }
        op.sample(inputs, indices)
    }))
}

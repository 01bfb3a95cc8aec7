//! GEMV from its definition. It shares no indexing with the code that it judges.

use super::Gemv;
use crate::ops::builtin::sums::Sums;
use crate::ops::check::reference::{Expected, integer_sum};

impl Gemv {
    /// The terms of one element of `a x`.
    fn terms(&self, inputs: &[&[f32]], index: usize) -> impl Iterator<Item = (f32, f32)> {
        (0..self.sum_length()).map(move |term| {
            let (row, column) = if self.trans_a {
                (term, index)
            } else {
                (index, term)
            };
            let a = inputs[0][row * self.lda.unwrap_or(self.n) + column];
            (a, self.vectors()[0].element(inputs[1], term))
        })
    }
}

impl Sums for Gemv {
    fn sum_length(&self) -> usize {
        if self.alpha == 0.0 {
            0
        } else {
            self.vectors()[0].n
        }
    }

    fn summed_axis(&self) -> [usize; 2] {
        let lda = self.lda.unwrap_or(self.n);
        if self.trans_a {
            [lda, self.m]
        } else {
            [1, lda]
        }
    }

    fn expected(&self, inputs: &[&[f32]], place: usize) -> Expected {
        let Some(index) = self.vectors()[1].index_at(place) else {
            return Expected::untouched(inputs.get(2).map_or(0.0, |y| y[place]));
        };
        let mut expected = Expected::sum(self.terms(inputs, index));
        expected.scale(self.alpha);
        if self.beta != 0.0 {
            expected.add_product(self.beta, inputs[2][place]);
        }
        expected
    }

    fn with_integer_scales(&self) -> Self {
        self.with_scales(2.0, -2.0)
    }

    fn expected_total(&self, inputs: &[&[f32]]) -> i128 {
        let y = self.vectors()[1];
        let terms = (0..y.n).flat_map(|index| self.terms(inputs, index));
        let before = inputs.get(2).map_or(0, |array| {
            (self.beta as i128 - 1) * integer_sum(y.elements(array))
                + integer_sum(array.iter().copied())
        });
        self.alpha as i128 * integer_sum(terms.map(|(a, x)| a * x)) + before
    }
}

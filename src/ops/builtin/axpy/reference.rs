//! `axpy` from its definition.

use rayon::prelude::*;

use super::Axpy;
use crate::ops::builtin::Builtin;
use crate::ops::builtin::sums::Sums;
use crate::ops::check::judge::Screen;
use crate::ops::check::reference::{Bounded, Expected, integer_sum};
use crate::tensor::{DType, let_go};

impl Sums for Axpy {
    fn sum_length(&self) -> usize {
        1
    }

    fn expected(&self, inputs: &[&[f32]], place: usize) -> Expected {
        let [x, y] = self.vectors();
        let Some(index) = y.index_at(place) else {
            return Expected::untouched(inputs[1][place]);
        };
        let mut expected = Expected::default();
        if self.alpha != 0.0 {
            expected.add_product(self.alpha, x.element(inputs[0], index));
        }
        expected.add_product(1.0, inputs[1][place]);
        expected
    }

    /// Every element meets a quick test that is stricter than the bound.
    fn screen(&self, _: &[&[f32]]) -> Option<Screen<Bounded>> {
        const PIECE: usize = 1 << 20;
        /// Of each piece, those that fail the test and some others.
        const JUDGED: usize = 256;
        let (op, alpha) = (*self, f64::from(self.alpha));
        let (unit, least) = (f64::from(f32::EPSILON), f64::from(f32::MIN_POSITIVE));
        let is_odd = move |((&x, &y), &found): ((&f32, &f32), &f32)| {
            let (term, y, found) = (alpha * f64::from(x), f64::from(y), f64::from(found));
            let (wanted, bound) = (term + y, unit * (term.abs() + y.abs()) + least);
            let is_near = ((found - wanted).abs() <= bound) & (bound < f64::INFINITY);
            !(is_near | (found == wanted) | (found.is_nan() & wanted.is_nan()))
        };
        let screen = move |inputs: &[&[f32]], answer: &[f32]| {
            let judge = |(number, piece): (usize, &[f32])| {
                let own = number * PIECE..number * PIECE + piece.len();
                let [x, y] = [0, 1].map(|input| &inputs[input][own.clone()]);
                let odd = || x.iter().zip(y).zip(piece).map(is_odd);
                let has_odd = odd().fold(false, |any, it| any | it);
                let odd = own
                    .clone()
                    .zip(odd())
                    .take_while(|_| has_odd)
                    .filter(|it| it.1);
                let places = odd.map(|it| it.0).chain(own.clone()).take(JUDGED);
                let judged =
                    Vec::from_iter(places.map(|at| (at, op.expected(inputs, at).bounded())));
                inputs.iter().for_each(|input| let_go(input, own.clone()));
                judged
            };
            answer
                .par_chunks(PIECE)
                .enumerate()
                .flat_map_iter(judge)
                .collect()
        };
        let is_plain = !self.is_strided() && self.spare == [0; 2] && self.alpha != 0.0;
        (is_plain && self.dtype == DType::F32).then(|| Box::new(screen) as _)
    }

    fn with_integer_scales(&self) -> Self {
        self.with_scale(2.0)
    }

    fn expected_total(&self, inputs: &[&[f32]]) -> i128 {
        let x = integer_sum(self.vectors()[0].elements(inputs[0]));
        self.alpha as i128 * x + integer_sum(inputs[1].iter().copied())
    }
}

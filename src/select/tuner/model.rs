//! A Gaussian process: from the results so far, a guess and a doubt for each untried configuration.
//!
//! The covariance is fixed, so its Cholesky factor only ever grows by a row. A configuration that
//! is watched throughout a search of n results costs about n² operations in all.

use std::collections::BTreeMap;

use super::space::{Anchor, Space};

/// The share of the results' variance that is put down to chance.
const NOISE: f64 = 0.01;

#[derive(Clone, Debug, Default)]
pub(super) struct Model {
    known: Vec<Known>,
    watched: BTreeMap<usize, Row>,
}

/// A configuration with a result, and its row of the Cholesky factor.
#[derive(Clone, Debug)]
struct Known {
    anchor: Anchor,
    row: Row,
    pivot: f64,
}

/// A configuration's covariance with the known ones, solved against the Cholesky factor.
#[derive(Clone, Debug, Default)]
struct Row {
    weights: Vec<f64>,
    explained: f64,
}

impl Row {
    fn catch_up(&mut self, configuration: usize, known: &[Known], space: &Space) {
        for Known { anchor, row, pivot } in &known[self.weights.len()..] {
            let likeness = space.likeness(anchor, configuration);
            let weight = (likeness - dot(&self.weights, &row.weights)) / pivot;
            self.weights.push(weight);
            self.explained += weight * weight;
        }
    }

    fn variance(&self) -> f64 {
        (1.0 - self.explained).max(0.0)
    }
}

impl Model {
    /// Makes an untried configuration one that [`most_promising`](Self::most_promising) considers.
    pub fn watch(&mut self, configuration: usize) {
        self.watched.entry(configuration).or_default();
    }

    pub fn watched(&self) -> usize {
        self.watched.len()
    }

    /// Notes that a configuration has a result.
    pub fn learn(&mut self, configuration: usize, space: &Space) {
        let mut row = self.watched.remove(&configuration).unwrap_or_default();
        row.catch_up(configuration, &self.known, space);
        let pivot = (row.variance() + NOISE).sqrt();
        let anchor = space.anchor(configuration);
        self.known.push(Known { anchor, row, pivot });
    }

    /// The watched configuration with the lowest guess, less `boldness` times its doubt.
    /// `scores` are those of the results in the order learnt, with mean 0 and variance 1.
    pub fn most_promising(
        &mut self,
        scores: &[f64],
        boldness: f64,
        space: &Space,
    ) -> Option<usize> {
        let mut solved = Vec::with_capacity(scores.len());
        for (score, Known { row, pivot, .. }) in scores.iter().zip(&self.known) {
            solved.push((score - dot(&solved, &row.weights)) / pivot);
        }
        let hopes = self.watched.iter_mut().map(|(&configuration, row)| {
            row.catch_up(configuration, &self.known, space);
            let hope = dot(&row.weights, &solved) - boldness * row.variance().sqrt();
            (configuration, hope)
        });
        Some(hopes.min_by(|a, b| a.1.total_cmp(&b.1))?.0)
    }
}

/// Slice patterns rather than iterators keep this quick in an unoptimised build too.
fn dot(mut left: &[f64], mut right: &[f64]) -> f64 {
    let mut sum = 0.0;
    while let ([a, b, c, d, left_rest @ ..], [e, f, g, h, right_rest @ ..]) = (left, right) {
        sum += (*a * *e + *b * *f) + (*c * *g + *d * *h);
        (left, right) = (left_rest, right_rest);
    }
    while let ([a, left_rest @ ..], [b, right_rest @ ..]) = (left, right) {
        sum += *a * *b;
        (left, right) = (left_rest, right_rest);
    }
    sum
}

//! Judges a search. An answer is right if some scores, each within rounding of the true one, give it.

use std::cmp::Ordering;

use rayon::prelude::*;

use super::Search;
use crate::ops::builtin::distances::kernels::QUERIES_FOR_TILES;
use crate::ops::builtin::distances::reference::{Score, score};
use crate::ops::builtin::distances::test_inputs::{Pairs, of_sums};
use crate::ops::builtin::{Distances, Metric, TestInput};
use crate::ops::check::judge::{Expectation, checked_indices, widened};
use crate::ops::{Judge, WrongAnswer};
use crate::tensor::Slice;

/// Up to this many products, every query is held against the whole corpus. Beyond, a sample is.
const WHOLE_CORPUS_PRODUCTS: usize = 1 << 26;
/// A score takes 24 bytes, so short vectors are limited as if they were this long.
const LEAST_LENGTH: usize = 32;
/// The scores of the test input that shows them all: 16 MiB.
const MOST_SHOWN_SCORES: usize = 1 << 22;

/// Which of two results comes first.
fn precedence(metric: Metric, (a, a_index): (f64, u32), (b, b_index): (f64, u32)) -> Ordering {
    let by_score = match a.partial_cmp(&b) {
        Some(order) if metric.higher_is_better() => order.reverse(),
        Some(order) => order,
        None => a.is_nan().cmp(&b.is_nan()),
    };
    by_score.then(a_index.cmp(&b_index))
}

pub struct Ranking {
    op: Search,
    /// Some queries, each with its score against every row.
    known: Vec<(usize, Vec<Score>)>,
}

impl Ranking {
    pub fn new(op: &Search, inputs: &[Slice]) -> Self {
        let Distances { q, n, d, .. } = op.distances;
        let affordable = WHOLE_CORPUS_PRODUCTS / (n * d.max(LEAST_LENGTH)).max(1);
        let count = if op.kept() == 0 {
            0
        } else {
            affordable.max(2).min(q)
        };
        // Evenly spread, from the first to the last.
        let queries = (0..count).map(|number| number * (q - 1) / (count - 1).max(1));
        let known = widened(inputs, |inputs| {
            let scores = |query| {
                let rows = (0..n).into_par_iter().with_min_len(256);
                rows.map(|row| score(&op.distances, inputs, query, row))
                    .collect()
            };
            queries.map(|query| (query, scores(query))).collect()
        });
        Self { op: *op, known }
    }

    /// Needs no reference: the indices are rows, each once, in the order of the scores given.
    fn check_order(
        &self,
        query: usize,
        scores: &[f32],
        indices: &[u32],
    ) -> Result<(), WrongAnswer> {
        let Distances { n, metric, .. } = self.op.distances;
        let result = |place: usize| (f64::from(scores[place]), indices[place]);
        for (place, &index) in indices.iter().enumerate() {
            if index as usize >= n {
                return Err(WrongAnswer(format!(
                    "indices[{query}, {place}] is {index}, in a corpus of {n}"
                )));
            }
            if place > 0 && precedence(metric, result(place - 1), result(place)).is_gt() {
                let (score, before) = (scores[place], scores[place - 1]);
                return Err(WrongAnswer(format!(
                    "for query {query}, row {index} with {score} comes after row {} with {before}",
                    indices[place - 1]
                )));
            }
        }
        let mut rows = indices.to_vec();
        rows.sort_unstable();
        match rows.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(WrongAnswer(format!(
                "query {query} has row {} twice",
                pair[0]
            ))),
            None => Ok(()),
        }
    }

    /// Each row that is left out must be able to come after the last that is kept.
    fn check_omissions(
        &self,
        (query, all): &(usize, Vec<Score>),
        scores: &[f32],
        indices: &[u32],
    ) -> Result<(), WrongAnswer> {
        let metric = self.op.distances.metric;
        let last = (
            f64::from(scores[scores.len() - 1]),
            indices[indices.len() - 1],
        );
        let mut is_kept = vec![false; all.len()];
        indices.iter().for_each(|&row| is_kept[row as usize] = true);
        let downhill = if metric.higher_is_better() { -1.0 } else { 1.0 };
        for (row, score) in (0..).zip(all).filter(|&(row, _)| !is_kept[row as usize]) {
            let worst = match score.value() {
                _ if score.admits(f32::NAN) => f64::NAN,
                _ if score.admits(downhill as f32 * f32::INFINITY) => downhill * f64::INFINITY,
                value if value.is_finite() => value + downhill * score.tolerance(),
                infinite => infinite,
            };
            if precedence(metric, (worst, row), last).is_lt() {
                return Err(WrongAnswer(format!(
                    "for query {query}, row {row} with {} is left out for row {} with {}",
                    score.value() as f32,
                    last.1,
                    last.0 as f32
                )));
            }
        }
        Ok(())
    }
}

impl Judge for Ranking {
    fn check(&self, inputs: &[Slice], outputs: &[Slice]) -> Result<f64, WrongAnswer> {
        let (distances, k) = (&self.op.distances, self.op.kept());
        let (scores, indices) = (outputs[0].of::<f32>(), outputs[1].of::<u32>());
        if scores.is_empty() {
            return Ok(0.0);
        }
        let own = |query: usize| query * k..(query + 1) * k;
        for query in 0..distances.q {
            self.check_order(query, &scores[own(query)], &indices[own(query)])?;
        }
        let check_score = |at: usize, expected: Score| {
            let (found, wanted) = (scores[at], expected.value());
            if expected.admits(found) {
                let error = (f64::from(found) - wanted).abs();
                return Ok(if found.is_finite() { error } else { 0.0 });
            }
            Err(WrongAnswer(format!(
                "scores[{}, {}] is {found}, but row {} scores {} within {:.1e}",
                at / k,
                at % k,
                indices[at],
                wanted as f32,
                expected.tolerance()
            )))
        };
        let mut max_error = 0f64;
        for known @ (query, all) in &self.known {
            for at in own(*query) {
                max_error = max_error.max(check_score(at, all[indices[at] as usize])?);
            }
            self.check_omissions(known, &scores[own(*query)], &indices[own(*query)])?;
        }
        if self.known.len() == distances.q {
            return Ok(max_error);
        }
        widened(inputs, |inputs| {
            let sample = checked_indices(&[distances.q, k].into(), distances.d).into_par_iter();
            sample
                .map(|at| check_score(at, score(distances, inputs, at / k, indices[at] as usize)))
                .reduce(|| Ok(max_error), |a, b| Ok(a?.max(b?)))
        })
    }
}

/// One with a single right answer for every query, ties included, and one that shows the scores
/// which a search would drop.
pub fn test_inputs(op: &Search) -> Vec<TestInput> {
    let (
        Distances {
            q, n, d, metric, ..
        },
        k,
    ) = (op.distances, op.kept());
    if q == 0 || k == 0 {
        return Vec::new();
    }
    let mut pairs = Pairs::new(&op.distances);
    // The ends of the corpus are where a slip is likeliest.
    pairs.plant(q - 1, n - 1);
    if k > 2 {
        pairs.plant(0, 0);
    }
    let best = (0..q).into_par_iter().flat_map_iter(|query| {
        let mut all = Vec::from_iter((0..n).map(|row| (pairs.score(query, row), row as u32)));
        let order = |a: &(f32, u32), b: &(f32, u32)| {
            precedence(metric, (a.0.into(), a.1), (b.0.into(), b.1))
        };
        all.select_nth_unstable_by(k - 1, order);
        all.truncate(k);
        all.sort_unstable_by(order);
        all
    });
    let (scores, indices) = best.unzip();
    let judge = Box::new(pairs.judge(scores, indices, k, 0));
    let mut test_inputs = vec![TestInput::new(
        Search::new(pairs.op, op.k),
        pairs.inputs(),
        judge,
    )];
    // No more scores than the corpus has elements, but for the queries that it takes to use tiles.
    let q = (q.min(d.max(QUERIES_FOR_TILES))).min(MOST_SHOWN_SCORES / n);
    test_inputs.extend((q > 0).then(|| of_sums(&Distances { q, ..op.distances })));
    test_inputs
}

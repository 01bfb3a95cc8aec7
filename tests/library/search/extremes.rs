//! Cosine and euclidean scores over all of f32's range.

use std::sync::Arc;

use gpuderby::exec::GpuContext;
use gpuderby::path::PathKind;
use gpuderby::race::Entrant;
use gpuderby::tensor::slices;
use gpuderby::work::Work;

use super::{assert_right_in_every_way, work_on};
use crate::operations::every_path;
use crate::support::{context, direct, entrant, simulated_gpus};

/// Subnormal, and on both sides of each size at which a square, a sum or a kernel's method changes.
const EXPONENTS: [i32; 18] = [
    -148, -140, -127, -120, -100, -75, -63, -47, -44, -20, 0, 40, 58, 61, 64, 100, 126, 127,
];

fn magnitude(random: &mut fastrand::Rng) -> f64 {
    2f64.powi(EXPONENTS[random.usize(..EXPONENTS.len())])
}

/// Some of one size, some with a size for each element, and some all zeros.
fn vectors(count: usize, d: usize, random: &mut fastrand::Rng) -> Vec<f32> {
    let mut values = Vec::new();
    for _ in 0..count {
        let (kind, own) = (random.usize(..8), magnitude(random));
        values.extend((0..d).map(|_| {
            let size = [0.0, magnitude(random)].get(kind).copied().unwrap_or(own);
            (size * (3.8 * random.f64() - 1.9)) as f32
        }));
    }
    values
}

/// Holds every way of computing `distances` against f64, apart from the operation's own judge.
fn assert_exact(work: &Work, is_cosine: bool, entrants: &mut [Entrant]) {
    let d = work.inputs[0].shape().0[1];
    let [queries, corpus] = [0, 1].map(|input| work.inputs[input].slice().to_f32());
    let scale = |row| work.inputs.get(2).map_or(1.0, |it| it.slice().get(row));
    let mut wanted = Vec::new();
    for a in queries.chunks(d) {
        for (row, b) in corpus.chunks(d).enumerate() {
            let sum = |term: fn(f64, f64) -> f64| {
                let pairs = a.iter().zip(b);
                let terms = pairs.map(|(&a, &b)| term(a.into(), f64::from(b) * scale(row)));
                terms.sum::<f64>()
            };
            let lengths = sum(|a, _| a * a).sqrt() * sum(|_, b| b * b).sqrt();
            wanted.push(match is_cosine {
                true if lengths == 0.0 => 0.0,
                true => (sum(|a, b| a * b) / lengths) as f32,
                false => sum(|a, b| (a - b).powi(2)).sqrt() as f32,
            });
        }
    }
    for outcome in assert_right_in_every_way(work, entrants) {
        let found = outcome.outputs[0].slice().of::<f32>();
        for (at, (&found, &wanted)) in found.iter().zip(&wanted).enumerate() {
            let bound = 1e-5 * if is_cosine { 1.0 } else { wanted } + f32::from_bits(1);
            assert!(
                found == wanted || wanted.is_finite() && (found - wanted).abs() <= bound,
                "{} on {}: score {at} is {found:e}, not {wanted:e}",
                work.chain.last(),
                outcome.choice
            );
        }
    }
}

#[test]
fn vectors_of_any_magnitude_get_right_scores() {
    let (mut entrants, mut random) = (every_path(), fastrand::Rng::with_seed(3));
    let waves_of_64 = GpuContext::new(direct(&simulated_gpus()[1]));
    entrants.push(entrant(PathKind::Direct, Arc::new(waves_of_64)));
    for (q, n, d) in [(3, 300, 1), (20, 70, 7), (9, 40, 36), (2, 24, 512)] {
        for metric in ["cosine", "euclidean"] {
            let words = format!("q={q} n={n} d={d} metric={metric}");
            let [queries, corpus] = [q, n].map(|count| vectors(count, d, &mut random));
            let codes = Vec::from_iter((0..n * d).map(|_| f32::from(random.i8(..))));
            let scales = vectors(n, 1, &mut random);
            for (more, inputs) in [
                ("", &[&queries[..], &corpus][..]),
                ("quantized=true", &[&queries, &codes, &scales]),
            ] {
                let work = work_on(&format!("distances {words} {more}"), inputs);
                assert_exact(&work, metric == "cosine", &mut entrants);
                if d == 7 {
                    let search = work_on(&format!("search {words} k=60 {more}"), inputs);
                    assert_right_in_every_way(&search, &mut entrants);
                }
            }
        }
    }
}

#[test]
fn a_tiny_difference_shows_beside_elements_that_are_huge_and_equal() {
    let mut entrants = every_path();
    let huge = 2f32.powi(100);
    let queries = [huge, 1e-30, huge, 3e-44];
    let words = "distances q=2 n=3 d=2 metric=euclidean";
    let corpus = [huge, 2e-30, huge, -1e-44, huge, 3e-44];
    assert_exact(&work_on(words, &[&queries, &corpus]), false, &mut entrants);
    let (codes, scales) = ([64.0, 0.0, 1.0, 0.0, 0.0, 0.0], [huge / 64.0, huge, huge]);
    let quantized = work_on(
        &format!("{words} quantized=true"),
        &[&queries, &codes, &scales],
    );
    assert_exact(&quantized, false, &mut entrants);
}

#[test]
fn one_invocation_can_redo_a_whole_tile_of_the_longest_vectors() {
    let values = Vec::from_iter((0..64 * 4095).map(|at| (at % 11) as f32 * 1e30));
    let work = work_on("search q=64 n=64 d=4095 k=64", &[&values, &values]);
    let mut entrants = [entrant(PathKind::Vulkan, context(PathKind::Vulkan))];
    crate::operations::assert_right(&work, &mut entrants);
}

#[test]
fn the_judge_refuses_what_overflow_and_underflow_would_give() {
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    for (metric, size, right, wrong) in [
        ("cosine", 1e20, 0.6, [nan, 0.0, 0.6001]),
        ("cosine", 1e-23, 0.6, [nan, 0.0, 0.6001]),
        ("cosine", 2f32.powi(-140), 0.6, [nan, 0.0, 0.6001]),
        ("euclidean", 1e20, 4e20, [nan, infinity, 4.001e20]),
        ("euclidean", 1e-23, 4e-23, [nan, 0.0, 4.001e-23]),
    ] {
        let words = format!("distances q=1 n=1 d=2 metric={metric}");
        let work = work_on(&words, &[&[3.0 * size, 0.0], &[3.0 * size, 4.0 * size]]);
        let inputs = slices(&work.inputs);
        let judge = work.chain.last().judge(&inputs);
        let admits = |score: f32| judge.check(&inputs, &[(&[score]).into()]).is_ok();
        assert!(admits(right), "{metric} at {size:e}");
        assert_eq!(wrong.map(admits), [false; 3], "{metric} at {size:e}");
    }
}

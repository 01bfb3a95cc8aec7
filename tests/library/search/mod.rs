//! Vector search on every path, in every variant and form.

mod corpus;
mod extremes;
mod mistakes;
mod traffic;

use std::sync::Arc;

use gpuderby::exec::GpuContext;
use gpuderby::ops::Form;
use gpuderby::path::{Path, PathKind};
use gpuderby::race::{Entrant, Outcome};
use gpuderby::store::Status;
use gpuderby::tensor::Tensor;
use gpuderby::work::{Variant, Work};

use crate::operations::{assert_right, assert_right_in, every_path, with_values};
use crate::support::{context, direct, entrant, race, simulated_gpus, vulkan, work};

/// Checks the default, its other forms and each rival, and gives their outcomes.
fn assert_right_in_every_way(work: &Work, entrants: &mut [Entrant]) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for entrant in entrants {
        let limits = entrant.context.as_ref().unwrap().limits();
        let rivals = limits.map_or(Vec::new(), |limits| work.chain.rivals(limits));
        let mut ways = vec![(Variant::Default, Form::Fused)];
        ways.extend(
            rivals
                .into_iter()
                .map(|it| (Variant::Kernel(it), Form::Fused)),
        );
        if work.chain.can_fuse() {
            ways.extend([Form::Separate, Form::Naive].map(|form| (Variant::Default, form)));
        }
        for (variant, form) in ways {
            entrant.choice.variant = variant;
            outcomes.extend(assert_right_in(form, work, std::slice::from_mut(entrant)).outcomes);
        }
    }
    outcomes
}

/// Work on given values, which come in the order of its inputs.
fn work_on(words: &str, values: &[&[f32]]) -> Work {
    let mut work = work(words);
    for (input, values) in work.inputs.iter_mut().zip(values) {
        *input = Tensor::new(input.shape().clone(), values.to_vec()).convert(input.dtype());
    }
    work
}

/// Sizes around the edges of quads, teams, tiles and spans.
fn random_words(random: &mut fastrand::Rng) -> String {
    let op = ["distances", "search", "search", "normalize", "quantize"][random.usize(..5)];
    let mut pick = |choices: &[usize]| choices[random.usize(..choices.len())];
    let d = pick(&[1, 2, 3, 4, 7, 16, 18, 33, 100, 129]);
    let n = pick(&[1, 2, 3, 5, 63, 64, 65, 130]);
    let words = format!("{op} n={n} d={d} dtype=f{}", pick(&[16, 32]));
    if op.ends_with("ize") {
        return words;
    }
    let metric = ["dot", "cosine", "euclidean"][pick(&[0, 1, 1, 2])];
    let (q, normalized, quantized) = (pick(&[1, 1, 2, 9]), pick(&[0, 0, 1]), pick(&[0, 0, 1]));
    let words =
        format!("{words} q={q} metric={metric} normalized={normalized} quantized={quantized}");
    match op {
        "search" => format!("{words} k={}", pick(&[1, 2, 5, 64, 1000])),
        _ => words,
    }
}

#[test]
fn random_shapes_with_duplicates_and_special_values_are_right() {
    let (mut entrants, mut random) = (every_path(), fastrand::Rng::with_seed(5));
    let specials = [
        f32::NAN,
        f32::INFINITY,
        f32::NEG_INFINITY,
        1e-40,
        -0.0,
        3e38,
    ];
    for round in 0..60 {
        let work = work(&random_words(&mut random));
        let rarity = work.chain.last().inputs()[0].shape.0[1] * 6;
        let work = match round % 3 {
            0 => work,
            // Short vectors of these are often equal, or all zeros.
            1 => with_values(work, |x| x.round()),
            _ => with_values(work, |x| match random.usize(..rarity) {
                0 => specials[random.usize(..specials.len())],
                _ => x,
            }),
        };
        assert_right_in_every_way(&work, &mut entrants);
    }
}

#[test]
fn empty_arrays_are_right() {
    let mut entrants = every_path();
    for words in [
        "distances q=0 n=3 d=4",
        "distances q=2 n=0 d=4",
        "distances q=9 n=3 d=0",
        "search q=0 n=3 d=4",
        "search q=2 n=0 d=4 quantized=true",
        "search q=2 n=3 d=4 k=0",
        "search q=2 n=3 d=0 metric=euclidean",
        "normalize n=0 d=4",
        "normalize n=3 d=0",
        "quantize n=0 d=4",
        "quantize n=3 d=0",
    ] {
        assert_right_in_every_way(&work(words), &mut entrants);
    }
}

#[test]
fn any_k_is_right_over_several_passes() {
    let mut entrants = every_path();
    for (n, k) in [
        (1024, 1024),
        (1025, 1),
        (5000, 256),
        (2500, 257),
        (4097, 1500),
        (3100, 9999),
    ] {
        let words = format!("search q=2 n={n} d=3 k={k} metric=dot");
        assert_right(&work(&words), &mut entrants);
    }
}

#[test]
fn the_kernels_for_512_and_768_are_right_with_subgroups_of_8_32_and_64() {
    let mut entrants = every_path();
    // GFX9, whose waves have 64 lanes. The first has 32, and lavapipe 8 with AVX2.
    let gfx900 = GpuContext::new(direct(&simulated_gpus()[1]));
    entrants.push(entrant(PathKind::Direct, Arc::new(gfx900)));
    for (words, d) in [
        ("search n=37", 768),
        ("quantize n=9", 512),
        ("normalize n=9", 768),
    ] {
        let outcomes = assert_right_in_every_way(&work(&format!("{words} d={d}")), &mut entrants);
        let count = |variant: &str| {
            let setups = outcomes.iter().flat_map(|outcome| &outcome.setup);
            setups.filter(|setup| setup.variant == variant).count()
        };
        assert_eq!(count("subgroup-g256"), 3, "{words}");
        assert_eq!(count(&format!("subgroup-g256-d{d}")), 3, "{words}");
        assert_eq!(count(&format!("shared-g256-d{d}")), 2, "{words}");
    }
}

#[test]
fn zeros_ties_nan_and_near_twins_give_the_documented_answers() {
    let (mut entrants, nan) = (every_path(), f32::NAN);
    let mut assert_gives = |words: &str, inputs: &[&[f32]], wanted: &[&[f32]]| {
        for outcome in assert_right_in_every_way(&work_on(words, inputs), &mut entrants) {
            for (found, wanted) in outcome.outputs.iter().zip(wanted) {
                let is_close = |(a, b): (&f32, &f32)| {
                    a == b || (a - b).abs() <= 1e-6 * b.abs() || a.is_nan() && b.is_nan()
                };
                let found = found.slice().to_f32();
                assert!(
                    found.len() == wanted.len() && found.iter().zip(*wanted).all(is_close),
                    "{words} on {}: {found:?}",
                    outcome.choice
                );
            }
        }
    };
    let corpus = [nan, 1.0, 0.0, 0.0, -3.0, 4.0, 3.0, 4.0, 0.0, -0.0, 3.0, 4.0];
    assert_gives(
        "search q=2 n=6 d=2 k=100",
        &[&[2.0, 0.0, 0.0, 0.0], &corpus],
        &[
            &[0.6, 0.6, 0.0, 0.0, -0.6, nan, 0.0, 0.0, 0.0, 0.0, 0.0, nan],
            &[3.0, 5.0, 1.0, 4.0, 2.0, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 0.0],
        ],
    );
    assert_gives(
        "distances q=2 n=2 d=2",
        &[&[2.0, 0.0, 0.0, 0.0], &corpus[2..6]],
        &[&[0.0, -0.6, 0.0, 0.0]],
    );
    // The usual `|a|² + |b|² - 2 a·b` gives 0 for all four.
    let twins = [4096.0, 1.0, 4096.0, 1.0 + f32::EPSILON];
    assert_gives(
        "distances q=2 n=2 d=2 metric=euclidean",
        &[&twins, &twins],
        &[&[0.0, f32::EPSILON, f32::EPSILON, 0.0]],
    );
    assert_gives(
        "normalize n=3 d=2",
        &[&[0.0, 0.0, 3e-30, 4e-30, 1.5e38, -2e38]],
        &[&[0.0, 0.0, 0.6, 0.8, 0.6, -0.8]],
    );
    assert_gives(
        "quantize n=3 d=3",
        &[&[0.0, 0.0, 0.0, -254.0, 3.2, 100.0, 1.0, nan, 2.0]],
        &[
            &[0.0, 0.0, 0.0, -127.0, 2.0, 50.0, 0.0, 0.0, 0.0],
            &[0.0, 2.0, nan],
        ],
    );
}

#[test]
fn random_data_keeps_the_promise_of_unit_lengths() {
    for more in ["", "quantized=true", "dtype=f16"] {
        let work = work(&format!("search q=3 n=4 d=50 normalized=true {more}"));
        for (position, input) in work.inputs[..2].iter().enumerate() {
            for (row, vector) in input.slice().to_f32().chunks(50).enumerate() {
                let scales = work.inputs.get(2).filter(|_| position == 1);
                let scale = scales.map_or(1.0, |scales| scales.slice().get(row)) as f32;
                let length = scale * vector.iter().map(|x| x * x).sum::<f32>().sqrt();
                assert!((length - 1.0).abs() < 1e-3, "{more}: {length}");
            }
        }
    }
}

#[test]
fn the_cpu_is_right_with_several_batches_and_parts() {
    for words in [
        "search q=140 n=700 d=24 k=7",
        "search q=1 n=9001 d=130 k=5000 dtype=f16 metric=euclidean",
        "distances q=135 n=301 d=60 dtype=f16",
        "distances q=1 n=9001 d=130 quantized=true",
        "normalize n=700 d=201",
        "quantize n=700 d=201 dtype=f16",
    ] {
        assert_right_in_every_way(
            &work(words),
            &mut [entrant(PathKind::Cpu, context(PathKind::Cpu))],
        );
    }
}

#[test]
fn work_past_the_limits_on_groups_and_bindings_is_split() {
    fn cramped<P: Path>(kind: PathKind, path: P) -> Entrant {
        let mut context = GpuContext::new(path);
        let limits = context.limits_mut();
        (limits.groups[0], limits.buffer_bytes) = (1, 40_000);
        entrant(kind, Arc::new(context))
    }
    let mut entrants = [
        cramped(PathKind::Direct, direct(&simulated_gpus()[0])),
        cramped(PathKind::Vulkan, vulkan()),
    ];
    for words in [
        // All of its scores would be 48,400 bytes.
        "search q=11 n=1100 d=4 k=300",
        "distances q=66 n=70 d=20",
        "normalize n=600 d=7 dtype=f16",
        "quantize n=600 d=8",
    ] {
        for outcome in assert_right_in_every_way(&work(words), &mut entrants) {
            assert!(outcome.setup.unwrap().dispatches > 2, "{words}");
        }
    }
}

#[test]
fn a_vector_past_the_software_loop_cap_is_right_or_else_refused_with_both_numbers() {
    let mut entrants = [PathKind::Vulkan, PathKind::Cpu].map(|path| entrant(path, context(path)));
    for op in ["search q=8 n=2", "normalize n=5 dtype=f16", "quantize n=2"] {
        for d in [4096, 16_383, 262_143] {
            assert_right_in_every_way(&work(&format!("{op} d={d}")), &mut entrants);
        }
    }
    let results = race(&work("search n=2 d=262145"), &mut entrants);
    let [refused, cpu] = &results.outcomes[..] else {
        panic!()
    };
    assert_eq!(
        (refused.status, cpu.status),
        (Status::Unavailable, Status::Ok)
    );
    assert_eq!(
        refused.reason.as_deref(),
        Some("a vector has 262145 elements, and the device sums at most 262144")
    );
}

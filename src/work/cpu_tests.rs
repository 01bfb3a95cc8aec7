//! The CPU's code against the references, at every width of vector.

use std::num::NonZeroUsize;

use super::{Request, Work, test_cases};
use crate::ops::cpu::simd::FORCED_LANES;
use crate::ops::cpu::threads::Crew;
use crate::ops::{Config, Form};
use crate::tensor::{Tensor, slices};

fn work(words: &str) -> Work {
    words.parse::<Request>().unwrap().work().unwrap()
}

fn answer(work: &Work, rival: Option<&Config>, threads: usize) -> Vec<Tensor> {
    let (op, mut inputs) = (work.chain.last(), slices(&work.inputs));
    let rubbish = |it: crate::ops::Array| Tensor::from_fn(it.dtype, it.shape, |_| 99.0);
    let mut outputs = Vec::from_iter(op.outputs().into_iter().map(rubbish));
    if let Some(position) = op.updated_input() {
        outputs[0] = Tensor::copy_of(inputs.remove(position));
    }
    let mut targets = Vec::from_iter(outputs.iter_mut().map(Tensor::slice_mut));
    let crew = Crew::new(NonZeroUsize::new(threads).unwrap()).unwrap();
    let ran = crew.employ(|| match rival {
        Some(rival) => op.run_rival_on_cpu(rival, Form::Fused, &inputs, &mut targets),
        None => op.run_on_cpu(Form::Fused, &inputs, &mut targets),
    });
    drop(targets);
    ran.map(|()| outputs).unwrap()
}

/// By every method, on its exact tests and on random numbers.
fn check(words: &str) {
    let real = work(words);
    let op = real.chain.last().clone();
    let (judge, rivals) = (op.judge(&slices(&real.inputs)), op.cpu_rivals());
    for (work, judge) in op.tests().into_iter().chain([(real, judge)]) {
        for (lanes, threads) in [(None, 3), (Some(4), 1), (Some(16), 1)] {
            FORCED_LANES.set(lanes);
            for rival in rivals.iter().map(Some).chain([None]) {
                let verdict = judge.check(
                    &slices(&work.inputs),
                    &slices(&answer(&work, rival, threads)),
                );
                assert!(
                    verdict.is_ok(),
                    "{words}, {lanes:?} lanes, {rival:?}: {verdict:?}"
                );
            }
        }
    }
}

#[test]
fn every_operation_is_right_at_every_width() {
    test_cases().iter().for_each(|words| check(words));
}

#[test]
fn products_are_right_in_every_way_that_they_are_cut() {
    for words in [
        "m=1 n=70 k=400 trans_a=1 lda=3 beta=2",
        "m=1 n=37 k=9 ldb=40 dtype=f16",
        "m=5 n=150 k=45 trans_b=1 alpha=-2 beta=0.5 bias=1",
        "m=16 n=41 k=33 trans_b=1 dtype=f16",
        "m=8 n=1100 k=130",
        "m=20 n=270 k=512",
        "m=19 n=520 k=310 trans_a=1 dtype=f16",
    ] {
        check(&format!("gemm {words}"));
    }
}

#[test]
fn convolutions_of_any_geometry_are_right() {
    for words in [
        "c=1 h=20 w=24 k=2 r=18 s=18 pad=1",
        "c=2 h=2 w=340 k=1 r=2 s=320 stride=1,2",
        "c=1 h=3 w=2100 k=2 pad=1",
        "c=40 h=6 w=32 k=7 pad=1 dilation=2",
        "c=2 h=3 w=3 k=2 pad=900000 stride=300000 dilation=300001",
        "c=0 h=4 w=4 k=2",
        "c=2 h=0 w=4 k=2 pad=2",
        "c=20 h=19 w=19 k=9 r=1 s=1",
        "n=2 c=42 h=9 w=11 k=28 groups=2 pad=1 bias=1 activation=relu",
        "c=8 h=4 w=263 k=8 pad=0,2",
        "c=9 h=41 w=32 k=13 pad=1 dtype=f16",
    ] {
        check(&format!("conv2d {words}"));
    }
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..150 {
        let [c, k, r, s, down, across, tall, wide] =
            [3, 8, 4, 5, 3, 4, 2, 3].map(|most| random.usize(1..=most));
        let [top, left, h, w] = [3, 5, 9, 40].map(|most| random.usize(..most));
        // Rows of whole vectors are laid out in their own way.
        let w = if random.bool() {
            w
        } else {
            across * (15 + w / 20 * 16)
        };
        let (h, w) = (
            h + (r - 1) * tall + 1,
            (w + (s - 1) * wide + 1).saturating_sub(2 * left),
        );
        check(&format!(
            "conv2d c={c} h={h} w={w} k={k} r={r} s={s} stride={down},{across} dilation={tall},{wide} pad={top},{left}"
        ));
    }
}

#[test]
fn winograd_keeps_to_its_own_bound_where_it_misses_the_usual_one() {
    let mut work = work("conv2d c=8 h=10 w=10 k=8 pad=1");
    let (op, mut random) = (work.chain.last().clone(), fastrand::Rng::with_seed(0));
    let rival = &op.cpu_rivals()[0];
    for value in work.inputs[0].slice_mut().of::<f32>() {
        *value *= 2f32.powi(random.i32(-40..40));
    }
    // Only the middle of each filter counts.
    for (at, weight) in work.inputs[1]
        .slice_mut()
        .of::<f32>()
        .iter_mut()
        .enumerate()
    {
        *weight *= f32::from(at % 9 == 4);
    }
    let (inputs, mut found) = (slices(&work.inputs), answer(&work, Some(rival), 1));
    let own = op.judge_of(rival, &inputs).unwrap();
    assert!(op.judge(&inputs).check(&inputs, &slices(&found)).is_err());
    own.check(&inputs, &slices(&found)).unwrap();
    found[0]
        .slice_mut()
        .of::<f32>()
        .iter_mut()
        .for_each(|it| *it *= 1.001);
    assert!(own.check(&inputs, &slices(&found)).is_err());
}

#[test]
fn winograd_makes_of_infinities_and_huge_numbers_what_the_definition_does() {
    for value in [f32::INFINITY, 3e38] {
        let mut work = work("conv2d c=8 h=10 w=10 k=8 pad=1");
        work.inputs[0].slice_mut().of::<f32>()[33..35].fill(value);
        let rival = &work.chain.last().cpu_rivals()[0];
        assert_eq!(answer(&work, Some(rival), 1), answer(&work, None, 1));
    }
}

//! Every operation on every path, against the reference.

use std::sync::Arc;

use gpuderby::exec::GpuContext;
use gpuderby::ops::Form;
use gpuderby::path::{Path, PathKind};
use gpuderby::race::{Entrant, Results};
use gpuderby::store::Status;
use gpuderby::tensor::Tensor;
use gpuderby::work::{Request, Variant, Work};

use crate::support::{context, direct, entrant, race, simulated_gpus, vulkan, work};

pub fn every_path() -> Vec<Entrant> {
    crate::support::PATHS
        .iter()
        .map(|&path| entrant(path, context(path)))
        .collect()
}

/// In every form. Gives the results of the fused one.
pub fn assert_right(work: &Work, entrants: &mut [Entrant]) -> Results {
    if work.chain.can_fuse() {
        assert_right_in(Form::Naive, work, entrants);
        assert_right_in(Form::Separate, work, entrants);
    }
    assert_right_in(Form::Fused, work, entrants)
}

pub fn assert_right_in(form: Form, work: &Work, entrants: &mut [Entrant]) -> Results {
    entrants
        .iter_mut()
        .for_each(|entrant| entrant.choice.form = Some(form));
    let results = race(work, entrants);
    for outcome in &results.outcomes {
        let (path, reason, device) = (outcome.path, &outcome.reason, &outcome.identity);
        assert_eq!(
            outcome.status,
            Status::Ok,
            "{path} on {device:?}, {}, fusion {form}: {reason:?}",
            work.chain.last()
        );
    }
    results
}

/// Random shapes around the edges of tiles, with every parameter. Each `{a|b}` is a choice.
const TEMPLATES: [&str; 9] = [
    "gemm m={1|2|7|31|64|65|129} n={1|2|3|7|31|64|65|129} k={1|2|8|9|17|37} alpha={1|1.7|-2} beta={0|0.3|-1} \
     trans_a={0|1} trans_b={0|1} bias={0|1} activation={none|none|relu|gelu|sigmoid|tanh} {|||lda=130 ldb=133}",
    "gemm m={3|65} n={5|66} k={1|9} beta={0|2} bias={0|1} activation={relu|gelu|sigmoid|tanh}",
    "conv2d n={1|3} c={1|2|5} h={5|6|13} w={5|11|23} k={1|5|67} r={1|2|3} s={1|3} stride={1|2|3},{1|2|3} \
     pad={0|1|4},{0|1|4} dilation={1|2},{1|2} bias={0|1} batch_norm={0|1} activation={none|relu|gelu}",
    "conv2d n={1|2} {c=3 k=3|c=3 k=6|c=6 k=24|c=9 k=27|c=3 k=201} groups=3 h={3|7} w={5|8} stride={1|2} \
     pad={0|1} bias={0|1} batch_norm={0|1} activation={none|relu|tanh}",
    "gemv m={1|3|4|65|1027} n={1|2|5|64|131} alpha={1|-1.7} beta={0|0.3} trans_a={0|1} incx={1|1|-1|3} \
     incy={1|1|-1|2|-3} {||lda=132}",
    "axpy n={1|2|3|4|1023|1024|1025|70001} alpha={-0.3|1} incx={1|1|-1|2} incy={1|1|-1|3|-2}",
    "scal n={1|2|3|4|1023|1025|70001} alpha={-0.3|0} incx={1|1|2|-3}",
    "dot n={1|2|3|5|1023|4097|140001} incx={1|1|-1|2} incy={1|1|-3}",
    "nrm2 n={1|2|3|5|1023|4097|140001} incx={1|1|-1|3}",
];

fn random_work(template: &str, random: &mut fastrand::Rng) -> Work {
    let choose = |part: &str| {
        let (choices, rest) = part.split_once('}').unwrap_or(("", part));
        format!(
            "{}{rest}",
            random.choice(Vec::from_iter(choices.split('|'))).unwrap()
        )
    };
    let template = format!("{template} dtype={{f32|f16}}");
    work(&String::from_iter(template.split('{').map(choose)))
}

/// The work of each description in `f32` and in `f16`.
fn in_both_types(descriptions: &[&str]) -> Vec<Work> {
    let both = |words| ["f32", "f16"].map(|dtype| work(&format!("{words} dtype={dtype}")));
    descriptions.iter().flat_map(both).collect()
}

/// The same work with each value replaced.
pub fn with_values(mut work: Work, mut value: impl FnMut(f32) -> f32) -> Work {
    for input in &mut work.inputs {
        let old = input.slice();
        *input = Tensor::from_fn(old.dtype(), input.shape().clone(), |index| {
            value(old.get(index) as f32).into()
        });
    }
    work
}

#[test]
fn random_shapes_and_parameters_are_right_on_every_path() {
    let (mut entrants, mut random) = (every_path(), fastrand::Rng::with_seed(1));
    for template in TEMPLATES.repeat(12) {
        let work = random_work(template, &mut random);
        assert_right(&work, &mut entrants);
        let operation = work.chain.last();
        assert_eq!(Request::from(operation).operation().unwrap(), *operation);
    }
}

#[test]
fn small_integers_give_the_same_bits_on_every_path() {
    let mut entrants = every_path();
    let works = [
        "gemm m=33 n=17 k=5 alpha=-1 beta=-2",
        "gemm m=9 n=9 k=1 alpha=-3",
        "gemm m=1 n=40 k=3",
        "conv2d c=1 h=9 w=8 k=3 r=1 s=1 pad=1",
        "conv2d n=2 c=3 h=9 w=8 k=5 stride=2",
        "conv2d c=3 h=9 w=8 k=3 groups=3 bias=1 activation=relu",
        "gemv m=33 n=3 alpha=-1 beta=-2 incy=2",
        "gemv m=3 n=33 alpha=-1 trans_a=1",
        "axpy n=999 alpha=-2",
        "scal n=999 alpha=-2",
        "dot n=1",
    ];
    for work in in_both_types(&works) {
        let words = work.chain.last().to_string();
        // Zeros of both signs are common, and so are sums that cancel.
        let results = assert_right(&with_values(work, |x| (2.0 * x).round()), &mut entrants);
        let bits = |index: usize| &results.outcomes[index].outputs;
        for index in 1..results.outcomes.len() {
            assert!(
                bits(index) == bits(0),
                "{words} on {}",
                results.outcomes[index].path
            );
        }
    }
}

#[test]
fn empty_arrays_special_values_and_sums_past_the_software_loop_cap_are_right() {
    let mut entrants = every_path();
    let empty = [
        "gemm m=0 n=3 k=2",
        "gemm m=3 n=2 k=0 beta=2",
        "conv2d n=0",
        "conv2d c=0 k=2",
        "conv2d c=1 h=0 k=2 pad=2",
        "conv2d c=0 k=4 groups=2 h=3 w=3 batch_norm=1",
        "gemm m=3 n=0 k=2 bias=1 activation=relu",
        "gemv m=0 n=3",
        "gemv m=3 n=0 beta=2 incy=2",
        "axpy n=0",
        "scal n=0 incx=-2",
        "dot n=0",
        "nrm2 n=0",
    ];
    for work in in_both_types(&empty) {
        assert_right(&work, &mut entrants);
    }
    let special = |x: f32| match x {
        0.98.. => f32::INFINITY,
        ..-0.99 => f32::NAN,
        -0.02..0.02 => 1e-40,
        _ => x,
    };
    for work in in_both_types(&[
        "gemm m=20 n=21 k=11",
        "gemm m=20 n=21 k=11 bias=1 activation=sigmoid",
        "gemm m=9 n=9 k=50 alpha=0 beta=1",
        "conv2d c=2 h=6 w=7 k=9 pad=1",
        "conv2d c=2 h=6 w=7 k=200 r=1 pad=1 batch_norm=1 activation=relu",
        "conv2d c=20 h=6 w=7 k=20 groups=20 pad=1 activation=gelu",
        "gemv m=99 n=13 beta=2 incy=2",
        "gemv m=13 n=99 trans_a=1 incy=-3",
        "gemv m=99 n=13 alpha=0 beta=1",
        "axpy n=500",
        "axpy n=500 alpha=0 incy=2",
        "scal n=500 alpha=0 incx=2",
        "dot n=50",
        "nrm2 n=50",
        "nrm2 n=5000",
    ]) {
        assert_right(&with_values(work, special), &mut entrants);
    }
    for work in in_both_types(&[
        "gemm m=1 n=2 k=70001",
        "gemv m=1 n=300001",
        "gemv m=140001 n=2 trans_a=1",
    ]) {
        assert_right(&work, &mut entrants[1..]);
    }
}

/// The first element of each path's answer.
fn answers(work: &Work, entrants: &mut [Entrant]) -> Vec<f64> {
    let outcomes = assert_right(work, entrants).outcomes;
    outcomes
        .iter()
        .map(|outcome| outcome.outputs[0].slice().get(0))
        .collect()
}

#[test]
fn f16_is_summed_in_f32_and_rounded_once_to_the_nearest() {
    let mut entrants = every_path();
    // A sum in f16 would stick at 2,048.
    for words in [
        "dot n=4096",
        "gemv m=1 n=4096",
        "gemv m=4096 n=1 trans_a=1",
        "gemm m=1 n=1 k=4096",
        "conv2d c=1024 h=2 w=2 k=1 r=2 s=2",
    ] {
        let ones = with_values(work(&format!("{words} dtype=f16")), |_| 1.0);
        assert_eq!(answers(&ones, &mut entrants), [4096.0; 5], "{words}");
    }
    // Every finite f16, into ties, subnormal numbers and overflow.
    for alpha in [1.5, 0.001, -1.000_5] {
        let mut bits = (0..=u16::MAX)
            .map(half::f16::from_bits)
            .filter(|it| it.is_finite());
        let words = format!("scal n=63488 alpha={alpha} dtype=f16");
        let all = with_values(work(&words), |_| bits.next().unwrap().into());
        let scaled = with_values(all.clone(), |x| half::f16::from_f32(alpha * x).into());
        for outcome in assert_right(&all, &mut entrants).outcomes {
            assert!(
                outcome.outputs == scaled.inputs,
                "{words} on {}",
                outcome.path
            );
        }
    }
}

#[test]
fn a_norm_whose_squares_overflow_or_underflow_is_right() {
    let mut entrants = every_path();
    for size in [1e-36, 1e-25, 9e-13, 1.1e12, 1e25, 1e36] {
        // Half of the elements are 3 and half are 4, so that they straddle a change of scale.
        let mut sides = [0.75 * size, size].into_iter().cycle();
        let work = with_values(work("nrm2 n=5000"), |_| sides.next().unwrap());
        for answer in answers(&work, &mut entrants) {
            assert!(
                (answer / f64::from(size) / 62.5 - 1.0).abs() < 1e-5,
                "{size}: {answer}"
            );
        }
    }
}

#[test]
fn the_cpu_is_right_across_its_blocks_and_threads() {
    let mut entrants = [entrant(PathKind::Cpu, context(PathKind::Cpu))];
    for work in in_both_types(&[
        "gemm m=1039 n=259 k=3 beta=0.3 bias=1 activation=tanh",
        "gemm m=259 n=5 k=515 trans_a=1 trans_b=1 beta=2",
        "conv2d n=2 c=66 h=17 w=19 k=4 groups=2 pad=1 bias=1 batch_norm=1",
        "conv2d c=2 h=70 w=75 k=7 r=7 s=7 stride=2 pad=3",
        "conv2d c=1 h=13 w=11 k=1039 r=1 s=1 bias=1 activation=relu",
        "conv2d c=3 h=33 w=35 k=3 groups=3 pad=1",
        "gemv m=35 n=8201 incx=-2",
        "gemv m=35 n=8201 trans_a=1 beta=2",
        "gemv m=16999 n=17 trans_a=1",
    ]) {
        assert_right(&work, &mut entrants);
    }
}

#[test]
fn work_cut_into_many_dispatches_and_submissions_is_still_right() {
    fn cramped<P: Path>(kind: PathKind, path: P) -> Entrant {
        let mut context = GpuContext::new(path);
        let limits = context.limits_mut();
        (
            limits.groups[0],
            limits.sum_length,
            limits.work_per_submission,
        ) = (2, 16, 3 << 20);
        entrant(kind, Arc::new(context))
    }
    let mut entrants = [
        cramped(PathKind::Direct, direct(&simulated_gpus()[0])),
        cramped(PathKind::Vulkan, vulkan()),
    ];
    let mut shared_submissions = 0;
    for work in in_both_types(&[
        "gemm m=130 n=70 k=40 alpha=1.7 beta=0.3 bias=1 activation=gelu",
        "conv2d n=2 c=5 h=14 w=14 k=5 batch_norm=1",
        "conv2d c=4 h=44 w=44 k=4 groups=2 bias=1 activation=relu",
        "gemv m=300 n=131",
        "gemv m=1100 n=70 trans_a=1",
        "axpy n=40001",
        "dot n=40001",
    ]) {
        let words = work.chain.last();
        for outcome in assert_right(&work, &mut entrants).outcomes {
            let setup = outcome.setup.unwrap();
            assert!(setup.submissions > 1, "{words}: {setup:?}");
            shared_submissions += usize::from(setup.dispatches > setup.submissions);
        }
    }
    assert!(shared_submissions > 0);
}

#[test]
fn grids_on_either_side_of_65535_groups_are_right_and_leave_their_guards_alone() {
    let mut entrants = every_path();
    entrants.retain(|entrant| entrant.choice.path != PathKind::Cpu);
    for (groups, dispatches) in [(65_535, 1), (65_536, 2), (65_537, 2)] {
        // A work-group of one invocation takes four elements.
        let work = work(&format!("axpy n={}", 4 * groups));
        for entrant in &mut entrants {
            entrant.choice.variant = Variant::Kernel(work.chain.last().single_config().unwrap());
        }
        for outcome in assert_right(&work, &mut entrants).outcomes {
            // The direct path has no such limit.
            let expected = if outcome.path == PathKind::Direct {
                1
            } else {
                dispatches
            };
            assert_eq!(
                outcome.setup.as_ref().unwrap().dispatches,
                expected,
                "{}",
                outcome.path
            );
        }
    }
}

#[test]
fn an_array_over_the_binding_limit_is_refused_with_both_numbers_and_another_path_wins() {
    let mut small = GpuContext::new(vulkan());
    small.limits_mut().buffer_bytes = 1 << 20;
    let mut entrants = [
        entrant(PathKind::Vulkan, Arc::new(small)),
        entrant(PathKind::Cpu, context(PathKind::Cpu)),
    ];
    assert_right(&work("axpy n=262144"), &mut entrants);

    let results = race(&work("axpy n=262145"), &mut entrants);
    assert_eq!(results.outcomes[0].status, Status::Unavailable);
    assert_eq!(
        results.outcomes[0].reason.as_deref(),
        Some("x is 1048580 bytes, and the device binds at most 1048576")
    );
    assert_eq!(results.preferences().next().unwrap().path, PathKind::Cpu);
}

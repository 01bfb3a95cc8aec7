//! Every operation on every path, against the reference.

use gpuderby::ops::{Request, Work};
use gpuderby::path::{Path, PathKind};
use gpuderby::race::{Entry, GpuLane, Results, Status};
use gpuderby::store::Variant;
use gpuderby::tensor::{DType, Tensor};

use crate::support::{direct, entry, lane, race, simulated_gpus, vulkan, work};

pub fn every_path() -> Vec<Entry> {
    PathKind::ALL
        .iter()
        .map(|&path| entry(path, lane(path)))
        .collect()
}

pub fn assert_right(work: &Work, entries: &mut [Entry]) -> Results {
    let results = race(work, entries);
    for outcome in &results.outcomes {
        let (path, reason, device) = (outcome.path, &outcome.reason, &outcome.identity);
        assert_eq!(
            outcome.status,
            Status::Ok,
            "{path} on {device:?}, {:?}: {reason:?}",
            work.chain.last()
        );
    }
    results
}

/// Random shapes around the edges of tiles, with every parameter, and sometimes a bias.
fn random_work(random: &mut fastrand::Rng) -> Work {
    let mut pick = |choices: &[usize]| choices[random.usize(..choices.len())];
    let edges = [1, 2, 3, 7, 31, 64, 65, 129];
    let (words, bias) = match pick(&[0, 0, 1, 1, 2]) {
        0 => {
            let (m, n, k) = (pick(&edges), pick(&edges), pick(&[1, 2, 8, 9, 17, 37]));
            let (alpha, beta) = (
                ["1", "1.7", "-2"][pick(&[0, 1, 2])],
                ["0", "0.3", "-1"][pick(&[0, 1, 2])],
            );
            let (a, b) = (pick(&[0, 1]), pick(&[0, 1]));
            (
                format!("gemm m={m} n={n} k={k} alpha={alpha} beta={beta} trans_a={a} trans_b={b}"),
                Some(n),
            )
        }
        1 => {
            let (n, c, k) = (pick(&[1, 3]), pick(&[1, 2, 5]), pick(&[1, 5, 67]));
            let (h, w, r, s) = (
                pick(&[5, 6, 13]),
                pick(&[5, 11, 23]),
                pick(&[1, 2, 3]),
                pick(&[1, 3]),
            );
            let [stride, pad, dilation] = [&[1, 2, 3][..], &[0, 1, 4], &[1, 2]]
                .map(|all| format!("{},{}", pick(all), pick(all)));
            let sizes = format!("n={n} c={c} h={h} w={w} k={k} r={r} s={s}");
            (
                format!("conv2d {sizes} stride={stride} pad={pad} dilation={dilation}"),
                Some(k),
            )
        }
        _ => (
            format!(
                "axpy n={} alpha=-0.3",
                pick(&[1, 2, 3, 4, 1023, 1024, 1025, 70_001])
            ),
            None,
        ),
    };
    let plain = work(&words);
    let Some(length) = bias.filter(|_| random.bool()) else {
        return plain;
    };
    let names = plain
        .chain
        .last()
        .inputs()
        .into_iter()
        .map(|array| array.name.into_owned());
    let mut inputs: Vec<_> = names.zip(plain.inputs).collect();
    inputs.push((
        "bias".into(),
        Tensor::from_fn(DType::F32, [length].into(), |_| random.f64()),
    ));
    Request {
        inputs,
        ..words.parse().unwrap()
    }
    .work()
    .unwrap()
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
    let (mut entries, mut random) = (every_path(), fastrand::Rng::with_seed(1));
    for _ in 0..60 {
        assert_right(&random_work(&mut random), &mut entries);
    }
}

#[test]
fn small_integers_give_the_same_bits_on_every_path() {
    let mut entries = every_path();
    let works = [
        "gemm m=33 n=17 k=5 alpha=-1 beta=-2",
        "gemm m=9 n=9 k=1 alpha=-3",
        "gemm m=1 n=40 k=3",
        "conv2d c=1 h=9 w=8 k=3 r=1 s=1 pad=1",
        "conv2d n=2 c=3 h=9 w=8 k=5 stride=2",
        "axpy n=999 alpha=-2",
    ];
    for words in works {
        // Zeros of both signs are common, and so are sums that cancel.
        let results = assert_right(
            &with_values(work(words), |x| (2.0 * x).round()),
            &mut entries,
        );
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
    let mut entries = every_path();
    let empty = [
        "gemm m=0 n=3 k=2",
        "gemm m=3 n=2 k=0 beta=2",
        "conv2d n=0",
        "conv2d c=0 k=2",
        "conv2d c=1 h=0 k=2 pad=2",
        "axpy n=0",
    ];
    for words in empty {
        assert_right(&work(words), &mut entries);
    }
    let special = |x: f32| match x {
        0.98.. => f32::INFINITY,
        ..-0.99 => f32::NAN,
        -0.02..0.02 => 1e-40,
        _ => x,
    };
    for words in [
        "gemm m=20 n=21 k=11",
        "gemm m=9 n=9 k=50 alpha=0 beta=1",
        "conv2d c=2 h=6 w=7 k=9 pad=1",
        "axpy n=500",
    ] {
        assert_right(&with_values(work(words), special), &mut entries);
    }
    assert_right(&work("gemm m=1 n=2 k=70001"), &mut entries[1..]);
}

#[test]
fn work_cut_into_many_dispatches_and_submissions_is_still_right() {
    fn cramped<P: Path>(kind: PathKind, path: P) -> Entry {
        let mut lane = GpuLane::new(path);
        let limits = lane.limits_mut();
        (
            limits.groups[0],
            limits.sum_length,
            limits.work_per_submission,
        ) = (2, 16, 3 << 20);
        entry(kind, Box::new(lane))
    }
    let mut entries = [
        cramped(PathKind::Direct, direct(&simulated_gpus()[0])),
        cramped(PathKind::Vulkan, vulkan()),
    ];
    for words in [
        "gemm m=130 n=70 k=40 alpha=1.7 beta=0.3",
        "conv2d n=2 c=5 h=14 w=14 k=5",
        "axpy n=40001",
    ] {
        for outcome in assert_right(&work(words), &mut entries).outcomes {
            let setup = outcome.setup.unwrap();
            assert!(
                setup.submissions > 1 && setup.dispatches > setup.submissions,
                "{words}: {setup:?}"
            );
        }
    }
}

#[test]
fn grids_on_either_side_of_65535_groups_are_right_and_leave_their_guards_alone() {
    let mut entries = every_path();
    entries.retain(|entry| entry.choice.path != PathKind::Cpu);
    for (groups, dispatches) in [(65_535, 1), (65_536, 2), (65_537, 2)] {
        // A work-group of one invocation takes four elements.
        let work = work(&format!("axpy n={}", 4 * groups));
        for entry in &mut entries {
            entry.choice.variant = Variant::Kernel(work.chain.last().single_config().unwrap());
        }
        for outcome in assert_right(&work, &mut entries).outcomes {
            // The direct path has no such limit.
            let expected = if outcome.path == PathKind::Direct {
                1
            } else {
                dispatches
            };
            assert_eq!(
                outcome.setup.unwrap().dispatches,
                expected,
                "{}",
                outcome.path
            );
        }
    }
}

#[test]
fn an_array_over_the_binding_limit_is_refused_with_both_numbers_and_another_path_wins() {
    let mut small = GpuLane::new(vulkan());
    small.limits_mut().buffer_bytes = 1 << 20;
    let mut entries = [
        entry(PathKind::Vulkan, Box::new(small)),
        entry(PathKind::Cpu, lane(PathKind::Cpu)),
    ];
    assert_right(&work("axpy n=262144"), &mut entries);

    let results = race(&work("axpy n=262145"), &mut entries);
    assert_eq!(results.outcomes[0].status, Status::Unavailable);
    assert_eq!(
        results.outcomes[0].reason.as_deref(),
        Some("x is 1048580 bytes, and the device binds at most 1048576")
    );
    assert_eq!(results.preferences().next().unwrap().path, PathKind::Cpu);
}

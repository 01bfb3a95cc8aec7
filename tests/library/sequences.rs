//! Several operations on one path.

use gpuderby::store::Status;
use gpuderby::work::{Chain, Step, Work};
use gpuderby::{Axpy, Conv2d, Error, Gemm, PathKind, Runtime, Sequence};

use crate::support::{context, entrant, race, simulated_gpus};

/// `(ones(2x2) * x) as a row, times weights, plus three times itself`, with arrays added out of order.
fn network() -> Sequence {
    let mut network = Sequence::new();
    let filter = network.resident([1.0; 4]);
    let x = network.input(9);
    let sums = network
        .push(Conv2d::new([1, 1, 3, 3], 1, [2, 2]), &[x, filter])
        .unwrap();
    let reverse = network.resident(Vec::from_iter(
        (0..16).map(|at| f32::from(at / 4 + at % 4 == 3)),
    ));
    let bias = network.input(4);
    let reversed = network
        .push(Gemm::new(1, 4, 4).with_bias(), &[sums, reverse, bias])
        .unwrap();
    network.push(Axpy::new(4, 3.0), &[sums, reversed]).unwrap();
    network
}

#[test]
fn three_layers_with_resident_weights_are_right_on_every_path_run_after_run() {
    simulated_gpus();
    for &path in crate::support::PATHS {
        let device = if path == PathKind::Direct {
            "0"
        } else {
            "software"
        };
        let runtime = Runtime::builder()
            .paths(&[path])
            .device(device)
            .without_store()
            .open()
            .unwrap();
        let mut network = runtime.load(network()).unwrap();
        for (scale, checked) in [(1.0, true), (2.0, false), (-5.0, false)] {
            let x = Vec::from_iter((1..=9).map(|value| scale * value as f32));
            let mut y = [0.0; 4];
            let ran = network
                .run(&[&x, &[0.0, 0.0, 0.0, 1000.0]], &mut y)
                .unwrap();
            // The sums of the four patches are 12, 16, 24 and 28.
            assert_eq!(
                y,
                [
                    64.0 * scale,
                    72.0 * scale,
                    88.0 * scale,
                    96.0 * scale + 1000.0
                ],
                "{path}"
            );
            assert_eq!((ran.path, ran.checked), (path, checked));
        }
    }
}

#[test]
fn a_chain_is_checked_step_by_step_and_takes_one_submission() {
    let step = |reads: [usize; 2]| Step {
        operation: Gemm::new(9, 9, 9).into(),
        reads: reads.into(),
    };
    let chain = Chain {
        inputs: 2,
        resident: 1,
        steps: vec![step([0, 1]), step([2, 1]), step([3, 2])],
    };
    let mut entrants =
        [PathKind::Direct, PathKind::Vulkan].map(|path| entrant(path, context(path)));
    for outcome in race(&Work::random(chain, 0), &mut entrants).outcomes {
        assert_eq!(outcome.status, Status::Ok, "{:?}", outcome.reason);
        assert_eq!(
            outcome
                .setup
                .map(|setup| (setup.dispatches, setup.submissions)),
            Some((3, 1))
        );
    }
}

#[test]
fn a_sequence_that_is_wired_wrongly_is_refused() {
    let why = |error: Option<Error>| error.unwrap().to_string();
    let (mut sequence, mut other) = (Sequence::new(), Sequence::new());
    let (four, five, foreign) = (sequence.input(4), sequence.input(5), other.input(4));
    let axpy = Axpy::new(4, 1.0);
    assert_eq!(
        why(sequence.push(axpy, &[four]).err()),
        "step 0: axpy reads [x, y], but was given 1"
    );
    assert_eq!(
        why(sequence.push(axpy, &[four, five]).err()),
        "step 0: y is [4], but was given 5 elements"
    );
    assert_eq!(
        why(sequence.push(axpy, &[four, foreign]).err()),
        "step 0: y belongs to another sequence"
    );

    sequence.push(axpy, &[four, four]).unwrap();
    let runtime = Runtime::builder()
        .paths(&[PathKind::Cpu])
        .without_store()
        .open()
        .unwrap();
    assert!(why(runtime.load(sequence).err()).contains("number 1"));
    assert!(why(runtime.load(other).err()).contains("no step"));
    assert!(
        why(runtime
            .load(network())
            .unwrap()
            .run(&[&[0.0; 9]], &mut [0.0; 4])
            .err())
        .contains("[x, bias]")
    );
}

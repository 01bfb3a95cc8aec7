//! Batches in flight, and what a steady loop asks of the device.

use std::collections::VecDeque;

use gpuderby::path::gpu::Gpu;
use gpuderby::tensor::slices;
use gpuderby::work::Choice;
use gpuderby::{Axpy, Error, Event, Gemm, PathKind, Pipeline, Policy, Runtime, Sequence};
use gpuderby_sim::{Fault, Inspector};

use crate::support::{alone_on, context, ioctls, simulated_gpus, work};

const N: usize = 7;

/// `reverse(x + 2 * offsets) + 3 * (x + 2 * offsets)`: two inputs, weights, and arrays in between.
pub fn sequence() -> Sequence {
    let mut sequence = Sequence::new();
    let [x, offsets] = [(); 2].map(|()| sequence.input(N));
    let mirror = (0..N * N).map(|at| f32::from(at / N + at % N == N - 1));
    let mirror = sequence.resident(Vec::from_iter(mirror));
    let sum = sequence.push(Axpy::new(N, 2.0), &[offsets, x]).unwrap();
    let reversed = sequence.push(Gemm::new(1, N, N), &[sum, mirror]).unwrap();
    sequence.push(Axpy::new(N, 3.0), &[sum, reversed]).unwrap();
    sequence
}

fn submit(pipeline: &mut Pipeline, number: usize) -> Result<Event, Error> {
    let x: [f32; N] = std::array::from_fn(|i| (i + 100 * number) as f32);
    pipeline.submit(&[&x, &[number as f32; N]])
}

#[track_caller]
fn assert_answers(pipeline: &mut Pipeline, event: &Event, number: usize) {
    let (sum, mut found) = (|i| (i + 102 * number) as f32, [0.0; N]);
    pipeline.wait(event, &mut found).unwrap();
    let expected = std::array::from_fn(|i| sum(N - 1 - i) + 3.0 * sum(i));
    assert_eq!(found, expected, "batch {number}");
}

/// Forced onto one path, which is not raced.
pub fn runtime(path: PathKind, device: &str) -> Runtime {
    let builder = Runtime::builder().paths(&[path]).device(device);
    (builder.policy(Policy::Manual).without_store().open()).unwrap()
}

pub fn runtime_on(path: PathKind, gpu: &Gpu) -> Runtime {
    runtime(path, gpu.pci.as_ref().unwrap())
}

/// The sensors have the node open too.
fn busy_node() -> Inspector {
    let mut nodes = Inspector::all().into_iter();
    nodes.rfind(|node| node.counters().submissions > 0).unwrap()
}

/// Keeps three in flight, and waits for the oldest.
pub fn stream(pipeline: &mut Pipeline, batches: usize) {
    let mut events = VecDeque::new();
    for number in 0..batches + 2 {
        if number < batches {
            events.push_back(submit(pipeline, number).unwrap());
        }
        if let Some(oldest) = number.checked_sub(2) {
            assert_answers(pipeline, &events.pop_front().unwrap(), oldest);
        }
    }
}

/// Submits, waits, polls and gives up in a random order.
fn each_batch_gets_its_own_answer(runtime: &Runtime) {
    let mut loaded = runtime.load(sequence()).unwrap();
    let pipeline = &mut loaded.pipeline(3).unwrap();
    let (mut random, mut events) = (fastrand::Rng::with_seed(1), Vec::new());
    for number in 0..30 {
        events.push((submit(pipeline, number).unwrap(), number));
        while events.len() == 3 || (!events.is_empty() && random.u8(..4) == 0) {
            let (event, number) = events.swap_remove(random.usize(..events.len()));
            match random.u8(..6) {
                0 => continue,
                1 => _ = pipeline.is_ready(&event),
                _ => {}
            }
            assert_answers(pipeline, &event, number);
        }
    }
    // Left in flight, to be cleaned up after.
    drop((events, submit(pipeline, 0).unwrap()));
}

#[test]
fn batches_in_flight_are_right_on_every_path() {
    simulated_gpus();
    for &path in crate::support::PATHS.iter().chain(&[PathKind::Kfd]) {
        let device = if path.properties().runs_code_objects {
            "0"
        } else {
            "software"
        };
        each_batch_gets_its_own_answer(&runtime(path, device));
    }
}

#[test]
fn batches_in_flight_are_right_on_gpus_that_finish_late_and_then_allocate_nothing() {
    alone_on(&["gfx1030", "gfx1036", "gfx1100"], |gpu| {
        for path in [PathKind::Direct, PathKind::Vulkan, PathKind::Opengl] {
            eprintln!("{path} on {}", gpu.name);
            let runtime = runtime_on(path, gpu);
            each_batch_gets_its_own_answer(&runtime);

            let mut loaded = runtime.load(sequence()).unwrap();
            let pipeline = &mut loaded.pipeline(3).unwrap();
            stream(pipeline, if path == PathKind::Direct { 3 } else { 30 });
            let before = ioctls("GEM_CREATE");
            stream(pipeline, 30);
            assert_eq!(ioctls("GEM_CREATE"), before);
        }
    });
}

#[test]
fn submitting_waits_for_nothing_and_only_memory_out_of_reach_is_copied() {
    alone_on(&["gfx1030", "gfx1100", "gfx1036"], |gpu| {
        // Two uploads, the kernels and a download; then without the uploads; then the kernels alone.
        let jobs = match gpu.chip.as_deref().unwrap() {
            "gfx1030" => 4,
            "gfx1100" => 2,
            _ => 1,
        };
        let runtime = runtime_on(PathKind::Direct, gpu);
        let mut loaded = runtime.load(sequence()).unwrap();
        let pipeline = &mut loaded.pipeline(3).unwrap();
        stream(pipeline, 3);
        let node = busy_node();
        let events = [0, 1, 2].map(|number| submit(pipeline, number).unwrap());
        // The last download is asked for by the next submission, poll or wait.
        assert_eq!(
            node.counters().jobs_in_flight,
            3 * jobs - u64::from(gpu.discrete)
        );
        node.set_latency(std::time::Duration::ZERO);
        while !pipeline.is_ready(&events[2]) {
            std::thread::yield_now();
        }
        assert_eq!(node.counters().jobs_in_flight, 0);
        (0..3).for_each(|number| assert_answers(pipeline, &events[number], number));
    });
}

#[test]
fn a_loop_of_calls_with_changing_scale_factors_allocates_nothing() {
    alone_on(&["gfx1030"], |gpu| {
        for path in [PathKind::Direct, PathKind::Vulkan] {
            let runtime = runtime_on(path, gpu);
            let (x, mut y) = ([1.0; 100], [0.0; 100]);
            let mut add = |alpha| runtime.run(Axpy::new(100, alpha), &[&x], &mut y).unwrap();
            (2..=4_u8).for_each(|alpha| _ = add(alpha.into()));
            let before = ioctls("GEM_CREATE");
            (5..=20_u8).for_each(|alpha| _ = add(alpha.into()));
            assert_eq!((ioctls("GEM_CREATE"), y), (before, [209.0; 100]), "{path}");
        }
    });
}

#[test]
fn a_context_prepares_work_of_about_the_same_size_in_the_buffers_that_it_has() {
    let context = context(PathKind::Vulkan);
    for n in [5000, 4999, 4500, 5000] {
        let work = work(&format!("axpy n={n}"));
        let mut candidate = context
            .prepare(&work.chain, &Choice::new(PathKind::Vulkan))
            .unwrap();
        candidate.upload(&slices(&work.inputs)).unwrap();
        assert_eq!(candidate.download().unwrap().overrun, None);
    }
    let counters = context.memory().unwrap();
    assert_eq!(
        (counters.allocations, counters.reuses, counters.live_bytes),
        (3, 9, 0)
    );
    assert_eq!(counters.peak_bytes, 3 * 4 * (5000 + 1024));
}

#[test]
fn a_batch_that_the_gpu_lost_is_an_error_and_never_an_old_answer() {
    alone_on(&["gfx1030", "gfx1036"], |gpu| {
        for fault in [Fault::Killed, Fault::PageFault] {
            let runtime = runtime_on(PathKind::Direct, gpu);
            let mut loaded = runtime.load(sequence()).unwrap();
            let pipeline = &mut loaded.pipeline(3).unwrap();
            stream(pipeline, 3);
            let node = busy_node();
            node.inject(fault);
            for event in [5, 6].map(|number| submit(pipeline, number).unwrap()) {
                let error = pipeline.wait(&event, &mut [0.0; N]).unwrap_err();
                let is_named = error
                    .to_string()
                    .starts_with("direct failed with the batch");
                assert!(matches!(error, Error::Failed(_)) && is_named, "{error}");
            }
            // The kernel that lost the device is not trusted with the next.
            let next = submit(pipeline, 7).unwrap();
            let ran = pipeline.wait(&next, &mut [0.0; N]).unwrap();
            assert!(ran.variant.contains("wave64"), "{ran:?}");
        }
    });
}

#[test]
fn misuse_is_refused_and_loses_no_batch() {
    let runtime = runtime(PathKind::Cpu, "software");
    let [mut loaded, mut another] = [(); 2].map(|()| runtime.load(sequence()).unwrap());
    fn assert_invalid<T>(result: Result<T, Error>, words: &str) {
        let error = result.err().unwrap();
        assert!(
            matches!(&error, Error::Invalid(why) if why.contains(words)),
            "{error}"
        );
    }
    assert_invalid(loaded.pipeline(0), "at least 1");
    let pipeline = &mut loaded.pipeline(1).unwrap();
    assert_invalid(pipeline.submit(&[&[0.0; N]]), "but was given 1");
    let event = submit(pipeline, 4).unwrap();
    assert_invalid(submit(pipeline, 5), "depth 1 is full");
    assert_invalid(pipeline.wait(&event, &mut [0.0; 2]), "its slice has 2");
    let foreign = another.pipeline(1).unwrap().wait(&event, &mut [0.0; N]);
    assert_invalid(foreign, "another pipeline's");
    assert_answers(pipeline, &event, 4);
    assert_invalid(pipeline.wait(&event, &mut [0.0; N]), "has been waited for");
}

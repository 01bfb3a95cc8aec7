//! What a submission through the path trait costs the direct path, in things that can be counted.

use std::fs;

use gpuderby::path::gpu::Gpu;
use gpuderby::path::{PathKind, direct};
use gpuderby::race::LaneOptions;
use gpuderby::race::overhead::{self, Exercise, Meter};
use gpuderby_sim::Inspector;

use crate::support::{alone_on, simulated_gpus};

const NULL_GPUS: [&str; 2] = ["gfx1030,null", "gfx1100,null"];
const EXERCISES: [Exercise; 4] = [
    Exercise::Record(1),
    Exercise::Resubmit,
    Exercise::Record(3000),
    Exercise::Replay(3000),
];

fn meter(gpu: &Gpu, direct: direct::Options) -> Box<dyn Meter> {
    let options = LaneOptions {
        direct,
        ..LaneOptions::default()
    };
    overhead::open(PathKind::Direct, Some(gpu), &options)
        .unwrap()
        .0
}

#[test]
fn once_warm_every_exercise_is_one_ioctl_and_no_allocation_however_many_buffers_live() {
    alone_on(&NULL_GPUS, |gpu| {
        let mut meter = meter(gpu, Default::default());
        let node = Inspector::all().remove(0);
        for (exercise, buffers) in EXERCISES.into_iter().zip([10_000, 10, 10, 10]) {
            meter.hold_buffers(buffers).unwrap();
            meter.repeat(exercise, 1).unwrap();
            let mut expected = node.counters().ioctls;
            *expected.get_mut("CS").unwrap() += 40;
            let heap = allocation_counter::measure(|| _ = meter.repeat(exercise, 40).unwrap());
            assert_eq!(
                (heap.count_total, node.counters().ioctls),
                (0, expected),
                "{exercise:?}"
            );
        }
    });
}

#[test]
fn a_dependent_dispatch_is_18_dwords_and_a_replay_changes_none() {
    alone_on(&NULL_GPUS, |gpu| {
        let dump = tempfile::NamedTempFile::new().unwrap();
        let options = direct::Options {
            dump: Some(dump.path().into()),
            ..Default::default()
        };
        let mut meter = meter(gpu, options);
        let mut packets = |exercise| {
            fs::write(&dump, "").unwrap();
            meter.repeat(exercise, 1).unwrap();
            let listing = fs::read_to_string(&dump).unwrap();
            let lines = listing.lines().filter(|line| !line.starts_with('#'));
            let words = lines.flat_map(|line| line.split(';').next().unwrap().split_whitespace());
            Vec::from_iter(words.map(str::to_owned))
        };
        let [short, long] = [8, 808].map(|count| packets(Exercise::Record(count)).len());
        assert_eq!(long - short, 800 * 18);
        assert_eq!(packets(Exercise::Replay(8)), packets(Exercise::Replay(8)));
    });
}

#[test]
fn recorded_and_replayed_dispatches_all_run_in_order_unless_the_device_computes_nothing() {
    if crate::support::role().is_none() {
        for path in [PathKind::Vulkan, PathKind::Opengl, PathKind::OpenglSpirv] {
            simulated_gpus();
            let (mut meter, _) = overhead::open(path, None, &LaneOptions::default()).unwrap();
            assert!(meter.is_right().unwrap(), "{path}");
        }
    }
    alone_on(
        &[
            "gfx900",
            "gfx1010",
            "gfx1030",
            "gfx1151",
            "gfx1201",
            "gfx1100,null",
        ],
        |gpu| {
            let mut meter = meter(gpu, Default::default());
            let is_null = gpu.chip.as_deref() == Some("gfx1100");
            assert_eq!(meter.is_right().unwrap(), !is_null, "{}", gpu.name);
        },
    );
}

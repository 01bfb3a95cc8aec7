//! What a submission through the path trait costs the direct path, in things that can be counted.

use std::fs;
use std::sync::Arc;

use gpuderby::exec::overhead::{self, Exercise, Meter};
use gpuderby::exec::{self, Options};
use gpuderby::path::direct::{self, Direct};
use gpuderby::path::gpu::Gpu;
use gpuderby::path::{Launch, Path, PathKind, Program};
use gpuderby_sim::Inspector;
use tempfile::NamedTempFile;

use crate::support::{alone_on, simulated_gpus};

const NULL_GPUS: [&str; 2] = ["gfx1030,null", "gfx1100,null"];
const EXERCISES: [Exercise; 4] = [
    Exercise::Record(1),
    Exercise::Resubmit,
    Exercise::Record(3000),
    Exercise::Replay(3000),
];

fn meter(gpu: &Gpu) -> Box<dyn Meter> {
    let opened = exec::open_meter(PathKind::Direct, &gpu.clone().into(), &Options::default());
    opened.unwrap().0
}

#[test]
fn once_warm_every_exercise_is_one_ioctl_and_no_allocation_however_many_buffers_live() {
    alone_on(&NULL_GPUS, |gpu| {
        let mut meter = meter(gpu);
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

/// The direct path, with its packets listed.
struct Listed {
    path: Direct,
    dump: NamedTempFile,
}

impl Listed {
    fn open(gpu: &Gpu) -> Self {
        let dump = NamedTempFile::new().unwrap();
        let options = direct::Options {
            dump: Some(dump.path().into()),
            ..Default::default()
        };
        let path = Direct::open(Some(gpu), &options).unwrap();
        Self { path, dump }
    }

    /// A launch of the overhead kernel on each buffer.
    fn launches(
        &mut self,
        buffers: &[Arc<direct::Buffer>],
        groups: u32,
        addend: u32,
    ) -> Vec<Launch<Direct>> {
        let program = Program::load(&mut self.path, &overhead::shader().kernel().unwrap()).unwrap();
        let launch = |buffer: &Arc<direct::Buffer>| {
            let (buffers, pushed) = (vec![buffer.clone()], addend.to_le_bytes().into());
            Launch::new(
                self.path.limits(),
                program.clone(),
                buffers,
                [groups, 1, 1],
                pushed,
            )
            .unwrap()
        };
        buffers.iter().map(launch).collect()
    }

    fn dwords(&mut self, batch: &mut <Direct as Path>::Batch) -> Vec<String> {
        fs::write(&self.dump, "").unwrap();
        self.path.run(batch).unwrap();
        let listing = fs::read_to_string(&self.dump).unwrap();
        let lines = listing.lines().filter(|line| !line.starts_with('#'));
        let words = lines.flat_map(|line| line.split(';').next().unwrap().split_whitespace());
        words.map(str::to_owned).collect()
    }
}

#[test]
fn a_dependent_dispatch_is_18_dwords_and_an_independent_one_has_no_barrier() {
    alone_on(&NULL_GPUS, |gpu| {
        let mut listed = Listed::open(gpu);
        let apart = Vec::from_iter((0..88).map(|_| Arc::new(listed.path.allocate(4).unwrap())));
        // The pointer to the arguments and the dispatch itself are 8.
        for (buffers, each) in [(vec![apart[0].clone(); 88], 18), (apart, 8)] {
            let mut launches = listed.launches(&buffers, 1, 0);
            (launches.iter_mut())
                .for_each(|it| it.after_barrier = Arc::ptr_eq(&buffers[0], &buffers[1]));
            let [short, long] = [8, 88].map(|count| {
                let mut batch = listed.path.record(launches[..count].into()).unwrap();
                listed.dwords(&mut batch).len()
            });
            assert_eq!(long - short, 80 * each);
        }
    });
}

#[test]
fn a_replay_patches_the_arguments_and_records_nothing() {
    alone_on(&["gfx1030", "gfx1100"], |gpu| {
        let mut listed = Listed::open(gpu);
        let state = Arc::new(listed.path.allocate(4).unwrap());
        listed.path.upload(&state, 0, &[0; 4]).unwrap();
        let buffers = [state.clone(), state.clone()];
        // Recording the second launches would show in the packets, as they have more work-groups.
        let [first, second] =
            [(1, 1), (2, 5)].map(|(groups, addend)| listed.launches(&buffers, groups, addend));
        let mut batch = listed.path.record(first).unwrap();
        let recorded = listed.dwords(&mut batch);
        listed.path.patch(&mut batch, &second).unwrap();
        assert_eq!(listed.dwords(&mut batch), recorded);
        let mut found = [0; 4];
        listed.path.download(&state, 0, &mut found).unwrap();
        assert_eq!(u32::from_le_bytes(found), ((3 + 1) * 3 + 5) * 3 + 5);
    });
}

#[test]
fn recorded_and_replayed_dispatches_all_run_in_order_unless_the_device_computes_nothing() {
    if crate::support::role().is_none() {
        for path in [PathKind::Vulkan, PathKind::Opengl, PathKind::OpenglSpirv] {
            simulated_gpus();
            let (mut meter, _) =
                exec::open_meter(path, &Default::default(), &Options::default()).unwrap();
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
            let mut meter = meter(gpu);
            let is_null = gpu.chip.as_deref() == Some("gfx1100");
            assert_eq!(meter.is_right().unwrap(), !is_null, "{}", gpu.name);
        },
    );
}

//! What is alike on every path only if each heeds how a Radeon and its drivers behave.

use std::time::Duration;

use gpuderby::exec::overhead;
use gpuderby::kernel::{Constants, Kernel, OwnKernel};
use gpuderby::path::gpu::Gpu;
use gpuderby::path::opengl::{OpenGl, ShaderForm};
use gpuderby::path::sensors::Sensors;
use gpuderby::path::vulkan::{self, Vulkan};
use gpuderby::path::{HostAccess, Launch, Limits, Memory, Path, PathError, Program};
use gpuderby_sim::{Counters, Fault, Inspector};

use crate::support::{alone_on, direct, dispatch};

fn radv(gpu: &Gpu) -> Vulkan {
    Vulkan::open(Some(gpu), vulkan::Options::default()).unwrap()
}

fn radeonsi(gpu: &Gpu) -> OpenGl {
    OpenGl::open(Some(gpu), ShaderForm::Glsl).unwrap()
}

/// By how much `action` raises a counter, over all open files.
fn rise(counter: fn(Counters) -> u64, action: impl FnOnce()) -> u64 {
    let nodes = Inspector::all();
    let total = || -> u64 { nodes.iter().map(|node| counter(node.counters())).sum() };
    let before = total();
    action();
    total() - before
}

/// A timed batch of one dispatch, which has run once.
fn warm_batch<P: Path>(path: &mut P) -> P::Batch {
    let program = Program::load(path, &overhead::shader().kernel().unwrap()).unwrap();
    let buffers = vec![path.allocate(4).unwrap().into()];
    let launch = Launch::new(path.limits(), program, buffers, [1; 3], vec![0; 4]).unwrap();
    let mut batch = path.record(vec![launch]).unwrap();
    path.run(&mut batch).unwrap();
    batch
}

#[test]
fn every_path_uploads_in_place_through_a_full_bar_and_none_through_a_small_one() {
    /// The reach that the path claims, and whether the GPU had to copy.
    fn upload<P: Path>(mut path: P) -> (HostAccess, bool) {
        let buffer = path.allocate(1 << 20).unwrap();
        let mut batch = warm_batch(&mut path);
        // The one dispatch sends out whatever copy a driver has held back.
        let work = rise(
            |it| it.transfers + it.dispatches,
            || {
                (0..2).for_each(|_| path.upload(&buffer, 0, &[7; 1 << 20]).unwrap());
                path.run(&mut batch).unwrap();
            },
        );
        let alone = rise(
            |it| it.transfers + it.dispatches,
            || path.run(&mut batch).unwrap(),
        );
        (P::reach(&buffer), work > alone)
    }
    alone_on(&["gfx1100", "gfx1030"], |gpu| {
        let expected = match gpu.chip.as_deref() {
            Some("gfx1100") => (HostAccess::Write, false),
            _ => (HostAccess::None, true),
        };
        let found = [
            upload(direct(gpu)),
            upload(radv(gpu)),
            upload(radeonsi(gpu)),
        ];
        assert_eq!(found, [expected; 3]);
    });
}

#[test]
fn every_path_can_wait_by_polling_and_by_sleeping() {
    /// Whether it slept when it had time to poll, and when it had none.
    fn sleeps<P: Path>(mut path: P) -> [bool; 2] {
        let mut batch = warm_batch(&mut path);
        let seconds = Duration::from_secs;
        [(0, 60), (60, 0)].map(|(latency, spin)| {
            (Inspector::all().iter()).for_each(|node| node.set_latency(seconds(latency)));
            let run = || {
                let event = path.submit(&mut batch).unwrap();
                path.wait_spinning(event, seconds(spin)).unwrap();
                assert!(path.has_ended(event).unwrap());
            };
            rise(|it| it.sleeps, run) > 0
        })
    }
    alone_on(&["gfx1030"], |gpu| {
        let found = [
            sleeps(direct(gpu)),
            sleeps(radv(gpu)),
            sleeps(radeonsi(gpu)),
        ];
        assert_eq!(found, [[false, true]; 3]);
    });
}

#[test]
fn timing_a_vulkan_batch_gives_the_gpu_nothing_to_clear() {
    alone_on(&["gfx1030"], |gpu| {
        let mut path = radv(gpu);
        let mut batch = warm_batch(&mut path);
        let work = rise(
            |it| it.transfers + it.dispatches,
            || path.run(&mut batch).unwrap(),
        );
        assert_eq!((work, path.gpu_time(&batch).unwrap().is_some()), (1, true));
    });
}

#[test]
fn vulkan_sums_over_waves_of_32_only_when_asked_to() {
    let source = "#version 450
        #extension GL_KHR_shader_subgroup_arithmetic : require
        layout(local_size_x = 64) in;
        layout(binding = 0) buffer Lanes { uint lanes[]; };
        void main() { lanes[gl_LocalInvocationIndex] = subgroupAdd(lanes[gl_LocalInvocationIndex]); }";
    alone_on(&["gfx1030", "gfx900"], |gpu| {
        let kernel = Kernel::from_glsl("lanes", source, Constants::new()).unwrap();
        let lanes = [false, true].map(|waves_of_32| {
            let options = vulkan::Options {
                waves_of_32,
                ..Default::default()
            };
            let (mut path, mut ones) = (Vulkan::open(Some(gpu), options).unwrap(), [vec![1; 64]]);
            dispatch(&mut path, &kernel, [1; 3], &[], &mut ones);
            assert_eq!(path.limits().wave_size, Some(ones[0][0]));
            ones[0][0]
        });
        let is_rdna = gpu.chip.as_deref() == Some("gfx1030");
        assert_eq!(lanes, [64, if is_rdna { 32 } else { 64 }]);
    });
}

#[test]
fn opengl_reports_a_reset_to_a_wait_and_to_a_poll() {
    alone_on(&["gfx1030"], |gpu| {
        for polls in [false, true] {
            let mut path = radeonsi(gpu);
            let mut batch = warm_batch(&mut path);
            let node = Inspector::all().remove(0);
            node.inject(Fault::Reset);
            node.set_latency(Duration::ZERO);
            let event = path.submit(&mut batch).unwrap();
            let outcome = match polls {
                false => path.wait(event),
                true => (0..5000)
                    .map(|_| std::thread::sleep(Duration::from_millis(1)))
                    .try_for_each(|()| path.has_ended(event).map(drop)),
            };
            assert!(matches!(outcome, Err(PathError::Lost(_))), "{outcome:?}");
        }
    });
}

#[test]
fn a_chip_that_the_direct_path_refuses_is_still_planned_for_by_its_size() {
    alone_on(&["gfx1201,gc=12.1.0", "gfx1151,gc=11.5.4"], |gpu| {
        let expected = if gpu.discrete { 64 } else { 40 };
        let units = Limits::baseline(Some(gpu)).compute_units;
        assert_eq!((&gpu.chip, units), (&None, expected));
    });
}

#[test]
fn a_gpu_that_dozes_between_jobs_is_not_taken_for_a_throttled_one() {
    alone_on(&["gfx1030,live-sensors"], |gpu| {
        let (mut path, sensors) = (direct(gpu), Sensors::open(gpu).unwrap());
        let mut batch = path.record(Vec::new()).unwrap();
        let read_after = |milliseconds| {
            std::thread::sleep(Duration::from_millis(milliseconds));
            sensors.read()
        };
        let job = path.submit(&mut batch).unwrap();
        let peak = read_after(20).working_mhz().unwrap();
        path.wait(job).unwrap();
        let dozing = read_after(40);
        assert!(dozing.shader_mhz.unwrap() < peak / 2.0 && !dozing.is_throttled(peak));
    });
}

#[test]
fn an_eviction_shows_in_the_next_reading_alone() {
    alone_on(&["gfx1100"], |gpu| {
        let (mut path, sensors) = (direct(gpu), Sensors::open(gpu).unwrap());
        let (_held, mut batch) = (path.allocate(1), path.record(Vec::new()).unwrap());
        let seen = [false, false, true, false].map(|evicts| {
            if evicts {
                Inspector::all()[0].inject(Fault::Eviction);
            }
            path.run(&mut batch).unwrap();
            sensors.read().saw_memory_move()
        });
        assert_eq!(seen, [false, false, true, false]);
    });
}

#[test]
fn a_late_page_fault_of_a_shader_without_bounds_checks_is_noticed() {
    alone_on(&["gfx1010"], |gpu| {
        let source =
            "#version 450\nlayout(binding = 0) buffer Y { uint y; }; void main() { y = 1; }";
        let checked = Kernel::from_glsl("k", source, Constants::new()).unwrap();
        let own = OwnKernel::Spirv {
            words: checked.spirv().into(),
            unchecked: true,
            aliased: false,
        };
        // Several times, as a busy host can be slow enough to see the fault by chance.
        for _ in 0..3 {
            let mut path = direct(gpu);
            let program = Program::load(&mut path, &own.kernel().unwrap()).unwrap();
            let y = std::sync::Arc::new(path.allocate_in(4, Memory::Host).unwrap());
            let launch = Launch::new(path.limits(), program, vec![y.clone()], [1; 3], Vec::new());
            let mut batch = path.record(vec![launch.unwrap()]).unwrap();
            Inspector::all().pop().unwrap().inject(Fault::PageFault);
            let answer = (path.run(&mut batch)).and_then(|()| path.download(&y, 0, &mut [0; 4]));
            assert!(matches!(answer, Err(PathError::Lost(_))), "{answer:?}");
        }
    });
}

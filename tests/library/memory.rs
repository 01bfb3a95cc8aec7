//! Pools, transfers and events on every path: in software, and on simulated GPUs that finish late.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use gpuderby::kernel::{Constants, Kernel};
use gpuderby::path::opengl::{OpenGl, ShaderForm};
use gpuderby::path::pool::{Lease, Pool};
use gpuderby::path::vulkan::{self, Vulkan};
use gpuderby::path::{HostAccess, Launch, Memory, Path, Port, Program, Recording, Timing};
use gpuderby_sim::{Fault, Inspector};

use crate::support::{self, alone_on, direct, ioctls, simulated_gpus};

const WORDS: usize = 256;
const BYTES: usize = 4 * WORDS;

/// `to = reverse(from) * 3 + addend + the length of to`.
fn program<P: Path>(path: &mut P) -> Arc<Program<P>> {
    let source = "#version 450
        layout(local_size_x = 64) in;
        layout(binding = 0) readonly buffer From { uint from[]; };
        layout(binding = 1) buffer To { uint to[]; };
        layout(push_constant) uniform P { uint addend; };
        void main() {
            uint i = gl_GlobalInvocationID.x;
            to[i] = from[255 - i] * 3 + addend + to.length();
        }";
    let kernel = Kernel::from_glsl("step", source, Constants::new()).unwrap();
    Program::load(path, &kernel).unwrap()
}

fn stepped(words: &[u32], addend: u32) -> Vec<u32> {
    let step = |word: &u32| word.wrapping_mul(3).wrapping_add(addend + WORDS as u32);
    words.iter().rev().map(step).collect()
}

fn launch<P: Path>(
    path: &P,
    program: &Arc<Program<P>>,
    ends: [&Lease<P>; 2],
    addend: u32,
) -> Launch<P> {
    let (buffers, pushed) = (ends.map(|end| end.buffer().clone()), addend.to_le_bytes());
    Launch::new(
        path.limits(),
        program.clone(),
        buffers.into(),
        [4, 1, 1],
        pushed.into(),
    )
    .unwrap()
}

fn input(round: u32) -> Vec<u32> {
    (0..WORDS as u32).map(|i| i * 7 + round * 1000).collect()
}

fn read<P: Path>(path: &mut P, from: &Lease<P>) -> Vec<u32> {
    let mut words = vec![0; WORDS];
    (path.download(from.buffer(), 0, cast_slice_mut(&mut words))).unwrap();
    words
}

fn transfers_of_any_length_and_offset_touch_only_their_bytes<P: Path>(path: &mut P) {
    const SIZE: usize = 1003;
    let mut random = fastrand::Rng::with_seed(5);
    let mut model = [vec![1; SIZE], vec![2; SIZE]];
    let buffers =
        [Memory::Device, Memory::Host].map(|memory| path.allocate_in(SIZE, memory).unwrap());
    for (buffer, bytes) in buffers.iter().zip(&model) {
        path.upload(buffer, 0, bytes).unwrap();
    }
    for round in 0..60 {
        let (start, side) = (random.usize(0..=SIZE), random.usize(0..2));
        let longest = if random.bool() { 7 } else { SIZE };
        let range = start..random.usize(start..=SIZE.min(start + longest));
        let mut bytes = Vec::from_iter(range.clone().map(|_| random.u8(..)));
        match round % 3 {
            0 => {
                path.upload(&buffers[side], start, &bytes).unwrap();
                model[side][range].copy_from_slice(&bytes);
            }
            1 => {
                (path.copy(
                    &buffers[side],
                    range.clone(),
                    &buffers[1 - side],
                    range.start,
                ))
                .unwrap();
                bytes.copy_from_slice(&model[side][range.clone()]);
                model[1 - side][range].copy_from_slice(&bytes);
            }
            _ => {
                path.download(&buffers[side], start, &mut bytes).unwrap();
                assert_eq!(bytes, model[side][range], "round {round}");
            }
        }
    }
    for (buffer, expected) in buffers.iter().zip(model) {
        let mut found = vec![0; SIZE];
        path.download(buffer, 0, &mut found).unwrap();
        assert_eq!(found, expected);
    }
    assert!(path.copy(&buffers[0], 0..SIZE, &buffers[1], 1).is_err());
    assert!(path.copy(&buffers[0], 0..1, &buffers[0], 1).is_err());
}

/// One buffer each way, rewritten while earlier work on it is still queued.
fn transfers_keep_their_place_among_unfinished_submissions<P: Path>(path: &mut P) {
    let (pool, program) = (Pool::default(), program(path));
    let mut lease = || pool.lease(path, BYTES, Memory::Device).unwrap();
    let (from, results) = (lease(), [(); 3].map(|()| lease()));
    let inlet = Port::new(path, &pool, from.buffer().clone(), BYTES, HostAccess::Write).unwrap();
    let mut started = Vec::new();
    for (round, to) in (0..).zip(&results) {
        let launches = vec![launch(path, &program, [&from, to], round)];
        let mut recording = Recording::new(path, launches, false).unwrap();
        let outlet = Port::new(
            path,
            &pool,
            to.buffer().clone(),
            BYTES,
            HostAccess::ReadWrite,
        )
        .unwrap();
        inlet.start_upload(path, cast_slice(&input(round))).unwrap();
        let computed = recording.submit(path).unwrap();
        let event = outlet.start_download(path).unwrap().unwrap_or(computed);
        started.push((round, recording, outlet, event));
    }
    for (round, _, outlet, event) in started.iter().rev() {
        let mut found = vec![0; WORDS];
        path.wait(*event).unwrap();
        assert!(path.has_ended(*event).unwrap());
        (outlet.finish_download(path, cast_slice_mut(&mut found))).unwrap();
        assert_eq!(found, stepped(&input(*round), *round));
    }
}

fn a_batch_is_patched_or_recorded_again_while_it_is_in_flight<P: Path>(path: &mut P) {
    let (pool, program) = (Pool::default(), program(path));
    let [a, b, c] = [(); 3].map(|()| pool.lease(path, BYTES, Memory::Device).unwrap());
    let mut expected = input(0);
    path.upload(a.buffer(), 0, cast_slice(&expected)).unwrap();
    // Only the last of the first four counts, so they must stay in order.
    let mut launches = Vec::from_iter((0..4).map(|turn| launch(path, &program, [&a, &b], turn)));
    launches.push(launch(path, &program, [&b, &a], 0));
    let mut recording = Recording::new(path, launches, false).unwrap();
    let mut addends = [3, 0];
    for round in 0..3_u32 {
        recording.submit(path).unwrap();
        expected = stepped(&stepped(&expected, addends[0]), addends[1]);
        addends = [round + 10, round + 20];
        for (index, addend) in (3..).zip(addends) {
            (recording.set_push_constants(index, &addend.to_le_bytes())).unwrap();
        }
    }
    assert!(recording.set_push_constants(0, &[0; 8]).is_err());

    let mut batch = path.create_batch(Timing::Off).unwrap();
    for ends in [[&a, &b], [&b, &c], [&c, &a]] {
        let launches = [launch(path, &program, ends, 5)];
        path.record_into(&mut batch, &launches).unwrap();
        path.submit(&mut batch).unwrap();
        expected = stepped(&expected, 5);
    }
    // All that the last submission still needs.
    drop((batch, recording, program, b, c, pool));
    assert_eq!(read(path, &a), expected);
}

fn a_buffer_from_the_pool_has_the_length_that_was_asked_for<P: Path>(path: &mut P) {
    let (pool, program) = (Pool::default(), program(path));
    drop(pool.lease(path, BYTES + 100, Memory::Device));
    let [to, from] = [(); 2].map(|()| pool.lease(path, BYTES, Memory::Device).unwrap());
    assert_eq!(pool.counters().reuses, 1);
    assert!(path.upload(to.buffer(), BYTES, &[0]).is_err());
    (path.upload(from.buffer(), 0, cast_slice(&input(0)))).unwrap();
    let mut batch = (path.record(vec![launch(path, &program, [&from, &to], 0)])).unwrap();
    path.run(&mut batch).unwrap();
    assert_eq!(read(path, &to), stepped(&input(0), 0));
}

fn keeps_every_promise<P: Path>(mut path: P) {
    eprintln!("{:?}", path.identity());
    transfers_of_any_length_and_offset_touch_only_their_bytes(&mut path);
    transfers_keep_their_place_among_unfinished_submissions(&mut path);
    a_batch_is_patched_or_recorded_again_while_it_is_in_flight(&mut path);
    a_buffer_from_the_pool_has_the_length_that_was_asked_for(&mut path);
}

#[test]
fn the_software_drivers_keep_every_promise() {
    keeps_every_promise(support::vulkan());
    keeps_every_promise(OpenGl::open(None, ShaderForm::Glsl).unwrap());
}

#[test]
fn the_direct_path_keeps_every_promise_on_both_rings_of_every_kind_of_gpu() {
    let chips = [
        "gfx900",
        "gfx90c",
        "gfx1010,me-feature=31",
        "gfx1100",
        "gfx1201",
    ];
    alone_on(&chips, |gpu| {
        for gfx_ring in [false, true] {
            let options = gpuderby::path::direct::Options {
                gfx_ring,
                ..Default::default()
            };
            keeps_every_promise(gpuderby::path::direct::Direct::open(Some(gpu), &options).unwrap());
        }
    });
}

#[test]
fn radv_and_radeonsi_keep_every_promise_with_and_without_memory_of_their_own() {
    alone_on(&["gfx1030", "gfx1036"], |gpu| {
        let options = vulkan::Options {
            validate: true,
            ..Default::default()
        };
        keeps_every_promise(Vulkan::open(Some(gpu), options).unwrap());
        keeps_every_promise(OpenGl::open(Some(gpu), ShaderForm::Glsl).unwrap());
    });
}

#[test]
fn a_pool_lends_what_fits_and_is_free_and_keeps_only_so_much() {
    let path = &mut direct(&simulated_gpus()[0]);
    let (pool, program) = (Pool::keeping(50_000), program(path));
    let mut is_reused = |bytes, memory| {
        let before = pool.counters().reuses;
        drop(pool.lease(path, bytes, memory).unwrap());
        pool.counters().reuses > before
    };
    assert!(!is_reused(20_000, Memory::Device) && is_reused(20_000, Memory::Device));
    assert!(is_reused(15_000, Memory::Device), "a little too large");
    assert!(!is_reused(5_000, Memory::Device), "far too large");
    assert!(!is_reused(20_000, Memory::Host), "another kind");
    assert!(!is_reused(60_000, Memory::Device) && !is_reused(60_000, Memory::Device));
    assert!(!is_reused(21_000, Memory::Device), "too small");
    let counters = pool.counters();
    let bytes = (
        counters.live_bytes,
        counters.peak_bytes,
        counters.idle_bytes,
    );
    assert_eq!((counters.allocations, bytes), (6, (0, 60_000, 46_000)));

    let pool = Pool::default();
    let [from, to] = [(); 2].map(|()| pool.lease(path, BYTES, Memory::Device).unwrap());
    let bound = launch(path, &program, [&from, &to], 0);
    drop((from, to));
    let _third = pool.lease(path, BYTES, Memory::Device);
    assert_eq!(pool.counters().reuses, 0, "a launch still binds both");
    drop(bound);
    let _fourth = pool.lease(path, BYTES, Memory::Device);
    assert_eq!(pool.counters().reuses, 1);
}

#[test]
fn a_pool_gives_up_its_idle_buffers_when_memory_runs_out() {
    alone_on(&["gfx1100"], |gpu| {
        let (path, pool) = (&mut direct(gpu), Pool::default());
        drop(pool.lease(path, 100, Memory::Device));
        let freed = ioctls("GEM_CLOSE");
        Inspector::all()[0].inject(Fault::AllocationFails);
        let _large = pool.lease(path, 1 << 20, Memory::Device).unwrap();
        assert_eq!(
            (pool.counters().idle_bytes, ioctls("GEM_CLOSE")),
            (0, freed + 1)
        );
    });
}

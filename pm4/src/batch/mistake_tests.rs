//! Damages a recorded batch, as a bug in this crate would, and sees the run fail.
//!
//! These live inside the crate because nothing public can reach a stream. They always run on the
//! simulator, which hides real GPUs from the process.

#[path = "../../tests/direct/clang.rs"]
mod clang;

use std::sync::LazyLock;

use gpuderby_sim::Inspector;

use crate::*;

static KERNELS: LazyLock<CodeObject> = LazyLock::new(|| {
    CodeObject::parse(&clang::compile(
        include_str!("../../tests/direct/kernels.cl"),
        "gfx11-generic",
        &[],
    ))
    .unwrap()
});

/// Runs two dependent dispatches that use shared memory, after `damage` has had the last packet that
/// begins with `packet`. Returns the rule that was broken, if any.
fn run(packet: &[u32], damage: impl FnOnce(&mut [u32])) -> Option<&'static str> {
    gpuderby_sim::activate("gfx1100").unwrap();
    let device = Device::open(&render_nodes()[0], DeviceOptions::default()).unwrap();
    let inspector = Inspector::of(&device).expect("a simulated GPU");
    let kernel = device.load(&KERNELS, "mirror").unwrap();
    let data = device.create_buffer(1024, Memory::Host).unwrap();
    let arguments = [data.address(), 1024];
    let buffers = [(&data, Access::Write)];
    let dispatch = Dispatch::new(&kernel, [1; 3], [256, 1, 1])
        .arguments(bytemuck::bytes_of(&arguments))
        .dynamic_lds_bytes(1024)
        .buffers(&buffers);
    let mut batch = device.create_batch(BatchOptions::default());
    batch.dispatch(&dispatch).unwrap();
    batch.dispatch(&dispatch).unwrap();

    let words = batch.stream.words_mut();
    let start = words
        .windows(packet.len())
        .rposition(|window| window == packet)
        .expect("the packet");
    damage(&mut words[start..]);

    batch.submit().unwrap();
    let outcome = data.read(0, &mut [0; 1024]);
    let broken = inspector
        .violations()
        .first()
        .map(|violation| violation.rule);
    assert_eq!(
        matches!(outcome, Err(Error::DeviceLost(_))),
        broken.is_some(),
        "{outcome:?}"
    );
    broken
}

const SET_PROGRAM: &[u32] = &[0xC002_7600, 0x20C];
const SET_RESOURCES: &[u32] = &[0xC002_7600, 0x212];
const WAIT: &[u32] = &[0xC000_4600, 0x407];
const INVALIDATE: &[u32] = &[0xC006_5800];

#[test]
fn the_undamaged_batch_runs() {
    assert_eq!(run(SET_PROGRAM, |_| ()), None);
}

#[test]
fn a_wrong_register_offset_fails_the_run() {
    assert_eq!(
        run(SET_PROGRAM, |packet| packet[1] = 0x204),
        Some("unwritten-register")
    );
}

#[test]
fn a_shared_memory_size_left_at_zero_fails_the_run() {
    assert_eq!(
        run(SET_RESOURCES, |packet| packet[3] &=
            !pm4::registers::LDS_SIZE.mask()),
        Some("lds-size")
    );
}

#[test]
fn a_barrier_without_its_wait_fails_the_run() {
    assert_eq!(
        run(WAIT, |packet| packet[0] = 0xC000_1000),
        Some("unfinished-write")
    );
}

#[test]
fn a_barrier_without_its_invalidation_fails_the_run() {
    assert_eq!(
        run(INVALIDATE, |packet| packet[0] = 0xC006_1000),
        Some("stale-cache")
    );
}

//! Freezes the words that reach the GPU. The expected ones are what Mesa and the kernel send.

use super::*;
use crate::chip::Generation::{self, *};
use crate::quirks::Quirks;

const WORK_PAGE: u64 = 0x1_0000_0000;
const PARTIAL_FLUSH: [u32; 2] = [0xC000_4600, 0x407];

fn target(generation: Generation, ring: Ring) -> Target {
    Target {
        generation,
        ring,
        quirks: Quirks::default(),
        shader_engines: 3,
        compute_units_per_array: 16,
        work_page: WORK_PAGE,
    }
}

fn words(record: impl FnOnce(&mut Stream)) -> Vec<u32> {
    let mut stream = Stream::default();
    record(&mut stream);
    stream.words().to_vec()
}

fn acquire(generation: Generation, caches: u32) -> Vec<u32> {
    match generation {
        Gfx9 => vec![0xC005_5802, caches, 0xFFFF_FFFF, 0xFF_FFFF, 0, 0, 0xA],
        _ => vec![0xC006_5800, 0, 0xFFFF_FFFF, 0xFF, 0, 0, 0xA, caches],
    }
}

const PIPELINE: Pipeline = Pipeline {
    scratch: None,
    entry: 0x7F12_3456_7800,
    resources: [0x602C_0002, 0x8A, 0x10],
    lds_bytes: 513,
    workgroup_size: [16, 8, 1],
    wave32: true,
};

fn user_data(address: u64) -> UserData {
    let mut data = UserData::default();
    data.push([0; 4]);
    data.push_address(address);
    data
}

#[test]
fn barriers_wait_and_then_invalidate() {
    for (generation, opening, light, full) in [
        (Gfx9, 0x28C4_0000, 0x0840_0000, 0x08C4_0000),
        (Gfx10_1, 0xC3B1, 0x380, 0xC3B0),
        (Gfx10_3, 0xC3B1, 0x380, 0xC3B0),
        (Gfx11, 0xC3B1, 0x380, 0xC3B0),
        (Gfx12, 0xC381, 0x380, 0xC380),
    ] {
        let target = target(generation, Ring::Compute);
        let expected = |caches| [&PARTIAL_FLUSH[..], &acquire(generation, caches)].concat();
        assert_eq!(words(|stream| target.begin(stream)), expected(opening));
        assert_eq!(
            words(|stream| target.barrier(stream, Barrier::Light)),
            expected(light)
        );
        assert_eq!(
            words(|stream| target.barrier(stream, Barrier::Full)),
            expected(full)
        );
    }
}

#[test]
fn the_gfx_ring_opens_as_radeonsi_does() {
    let context_control = [0xC001_2800, 0x8000_0000, 0x8000_0000];
    let gfx9 = [0xC005_5800, 0xA8C4_0000, 0xFFFF_FFFF, 0xFF_FFFF, 0, 0, 0xA];
    let gfx10 = [
        0xC006_5800,
        0x8000_0000,
        0xFFFF_FFFF,
        0xFF_FFFF,
        0,
        0,
        0xA,
        0xC3B1,
    ];
    for (generation, acquire) in [(Gfx9, &gfx9[..]), (Gfx10_3, &gfx10)] {
        let opening = words(|stream| target(generation, Ring::Gfx).begin(stream));
        assert_eq!(
            opening,
            [&context_control[..], &PARTIAL_FLUSH, acquire].concat()
        );
    }
}

#[test]
fn old_gfx10_firmware_waits_on_memory() {
    let mut target = target(Gfx10_1, Ring::Compute);
    target.quirks.partial_flush_returns_early = true;
    let expected: [&[u32]; 4] = [
        &[0xC003_3700, 0x0010_0500, 0, 1, 0],
        &[0xC006_4900, 0x528, 0x2300_0000, 0, 1, 1, 0, 0],
        &[0xC005_3C00, 0x13, 0, 1, 1, 0xFFFF_FFFF, 4],
        &acquire(Gfx10_1, 0x380),
    ];
    assert_eq!(
        words(|stream| target.barrier(stream, Barrier::Light)),
        expected.concat()
    );
}

#[test]
fn each_generation_resets_only_the_registers_that_it_has() {
    const ON: u32 = u32::MAX;
    let start: &[u32] = &[0xC003_7600, 0x204, 0, 0, 0];
    let masks: &[u32] = &[0xC005_7600, 0x216, ON, ON, 0, ON, 0];
    let more_masks: &[u32] = &[0xC005_7600, 0x22B, 0, 0, 0, 0, 256];
    let rdna: &[u32] = &[0xC004_7600, 0x224, 0, 0, 0, 0, 0xC001_7600, 0x27D, 0];
    let gfx12: &[u32] = &[0xC001_7600, 0x20B, 0, 0xC002_7600, 0x20E, 0, 0];
    let reset =
        |generation| words(|stream| target(generation, Ring::Compute).reset_registers(stream));
    assert_eq!(
        reset(Gfx9),
        [&[0xC001_7900, 0x7B, 0], start, masks].concat()
    );
    assert_eq!(
        reset(Gfx10_3),
        [&[0xC001_7900, 0x7B, 0x20], start, masks, rdna].concat()
    );
    assert_eq!(reset(Gfx11), [start, masks, more_masks, rdna].concat());
    assert_eq!(
        reset(Gfx12),
        [
            start,
            masks,
            more_masks,
            &[0xC001_7600, 0x223, 0],
            rdna,
            gfx12
        ]
        .concat()
    );
}

#[test]
fn a_first_dispatch_sets_everything_and_a_second_only_what_changed() {
    let mut target = target(Gfx11, Ring::Compute);
    target.quirks.waves_need_privilege = true;
    let mut state = ComputeState::default();
    let mut dispatch = |pipeline, address| {
        words(|stream| state.dispatch(stream, &target, &pipeline, &user_data(address), [5, 6, 7]))
    };
    let launch: &[u32] = &[0xC003_1502, 5, 6, 7, 0x8045];

    let first: [&[u32]; 7] = [
        &[0xC003_7600, 0x207, 16, 8, 1],
        &[0xC002_7600, 0x20C, 0x1234_5678, 0x7F],
        &[0xC002_7600, 0x212, 0x603C_0002, 0x1_008A],
        &[0xC001_7600, 0x215, 0x40_0000],
        &[0xC001_7600, 0x228, 0x10],
        &[0xC006_7600, 0x240, 0, 0, 0, 0, 0x40, 2],
        launch,
    ];
    assert_eq!(dispatch(PIPELINE, 0x2_0000_0040), first.concat());
    assert_eq!(
        dispatch(PIPELINE, 0x2_0000_0080),
        [&[0xC001_7600, 0x244, 0x80], launch].concat()
    );
    let without_lds = Pipeline {
        lds_bytes: 0,
        ..PIPELINE
    };
    assert_eq!(
        dispatch(without_lds, 0x2_0000_0080),
        [&[0xC001_7600, 0x213, 0x8A], launch].concat()
    );
}

#[test]
fn gfx9_gets_a_wave_limit_and_no_third_resource_register() {
    let mut target = target(Gfx9, Ring::Compute);
    target.quirks.needs_wave_limit = true;
    let pipeline = Pipeline {
        wave32: false,
        ..PIPELINE
    };
    let words = words(|stream| {
        ComputeState::default().dispatch(stream, &target, &pipeline, &UserData::default(), [1; 3])
    });
    assert!(
        words.ends_with(&[0xC001_7600, 0x215, 0x280, 0xC003_1502, 1, 1, 1, 0x45]),
        "{words:x?}"
    );
}

#[test]
fn timestamps_are_radvs() {
    assert_eq!(
        words(|stream| stream.copy_clock(0x2_0000_0008)),
        [0xC004_4000, 0x0011_0509, 0, 0, 8, 2]
    );
    let release = [0xC006_4900, 0x528, 0x6300_0000, 8, 2, 0, 0, 0];
    let mut target = target(Gfx9, Ring::Gfx);
    assert_eq!(
        words(|stream| target.timestamp_at_end(stream, 0x2_0000_0008)),
        release
    );
    target.quirks.end_of_pipe_needs_zpass = true;
    assert_eq!(
        words(|stream| target.timestamp_at_end(stream, 0x2_0000_0008)),
        [&[0xC002_4600, 0x115, 0x100, 1], &release[..]].concat()
    );
}

#[test]
fn copies_are_cut_to_size_and_only_the_gfx_ring_is_told_to_wait_for_the_last_piece() {
    let copy_on = |generation, ring| {
        words(|stream| target(generation, ring).copy(stream, 0x1_0000_0000, 0x2_0000_0000, 32_737))
    };
    assert_eq!(copy_on(Gfx9, Ring::Compute)[1], 0x6030_0000);
    let copy = |generation| copy_on(generation, Ring::Gfx);
    assert_eq!(
        copy(Gfx10_3),
        [0xC005_5000, 0xE030_0000, 0, 1, 0, 2, 32_737]
    );
    let pieces = [
        [0xC005_5000, 0x6030_0000, 0, 1, 0, 2, 32_736],
        [0xC005_5000, 0xE030_0000, 32_736, 1, 32_736, 2, 1],
    ];
    assert_eq!(copy(Gfx11), pieces.concat());
    assert_eq!(copy(Gfx12), pieces.concat());
}

#[test]
fn padding_is_one_nop_of_any_length() {
    let padded = |registers: usize| {
        words(|stream| {
            stream.set(&registers::COMPUTE_USER_DATA_0, &vec![0; registers]);
            stream.pad();
        })[2 + registers..]
            .to_vec()
    };
    assert_eq!(padded(6), [0; 0]);
    assert_eq!(padded(5), [0xFFFF_1000]);
    assert_eq!(padded(3), [0xC001_1000, 0, 0]);
}

#[test]
fn a_long_stream_breaks_into_buffers_that_the_kernel_takes() {
    let mut stream = Stream::default();
    while stream.make_room(2) {
        stream.packet(packets::NOP, &[0; 98]);
    }
    stream.pad();
    let segments: Vec<_> = stream.segments().collect();
    assert_eq!(segments.len(), 2);
    for segment in segments {
        assert!(
            segment.start % 64 == 0 && segment.len() % 8 == 0 && segment.len() <= 0xFFFFF,
            "{segment:?}"
        );
    }
}

#[test]
#[should_panic(expected = "overflows LDS_SIZE")]
fn a_value_is_never_masked_to_fit() {
    registers::LDS_SIZE.encode(512);
}

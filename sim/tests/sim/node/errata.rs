//! Bugs of particular chips and firmware, each with its way round.

use super::client::*;
use super::commands::*;
use super::launch::{Launch, RSRC1};
use super::ordering_mistakes::dependent;

#[test]
fn old_gfx10_firmware_needs_a_release_to_wait_on_a_compute_ring() {
    for spec in ["gfx1010,me-feature=31", "gfx1030,me-feature=34"] {
        let client = Client::open(spec);
        let flag = client.buffer(&[0]).address;
        let by_release = [
            release(flag, 1),
            wait_until_equal(flag, 1),
            acquire(&client, SCALAR_AND_VECTOR),
        ];
        dependent(&client, &by_release.concat(), "add").unwrap();
        let by_event = barrier(&client, SCALAR_AND_VECTOR);
        dependent(&Client::open(spec).on(GFX), &by_event, "add").unwrap();
        assert_breaks(
            dependent(&client, &by_event, "add"),
            "early-partial-flush",
            "CS_PARTIAL_FLUSH",
        );
    }
}

#[test]
fn gfx11_needs_priv_when_the_kernel_saves_waves() {
    let client = Client::open("gfx1100,wave-save");
    let mut launch = Launch::new(&client, "add");
    *launch.register(RSRC1) |= 1 << 20;
    launch.assert_adds();
    *launch.register(RSRC1) &= !(1 << 20);
    assert_breaks(launch.run(), "wave-save-hang", "PRIV");
}

#[test]
fn gfx1013_has_only_its_graphics_ring() {
    Client::open("gfx1010,gc=10.1.3").on(GFX).run(&[]).unwrap();
    assert_breaks(
        Client::open("gfx1010,gc=10.1.3").run(&[]),
        "broken-compute-ring",
        "gfx1013",
    );
}

#[test]
fn gfx9s_graphics_ring_needs_zpass_done_before_a_release() {
    let client = Client::open("gfx900").on(GFX);
    let (flag, [low, high]) = (
        client.buffer(&[0]).address,
        halves(client.buffer(&[0; 64]).address),
    );
    client
        .run(&[vec![0xc002_4600, 0x115, low, high], release(flag, 1)].concat())
        .unwrap();
    assert_breaks(
        client.run(&release(flag, 1)),
        "zpass-before-release",
        "RELEASE_MEM",
    );
}

#[test]
fn gfx12_shaders_must_not_touch_an_uncached_byte_twice() {
    let run = |chip, in_place: bool| {
        let client = Client::open(chip);
        let launch = Launch::new(&client, "add");
        let uncached = client
            .buffer_with(4096, GTT, ALWAYS_VALID, RWX | 0x80)
            .address;
        launch.bind(if in_place { uncached } else { launch.x.address }, uncached);
        launch.run()
    };
    run("gfx1100", true).unwrap();
    run("gfx1201", false).unwrap();
    assert_breaks(run("gfx1201", true), "uncached-shader-data", "global_store");
}

#[test]
fn gfx12_packets_bypass_l2_in_both_directions() {
    let run = |chip, packet_reads: bool, caches| {
        let client = Client::open(chip);
        let launch = Launch::new(&client, "add");
        let after = match packet_reads {
            true => [
                barrier(&client, caches),
                copy(launch.y.address, client.buffer(&[0]).address, 4),
            ]
            .concat(),
            false => [
                &WAIT_FOR_SHADERS[..],
                &write_data(launch.x.address, 9),
                &acquire(&client, caches),
                &launch.packets(),
            ]
            .concat(),
        };
        client.run(&[launch.job(), after].concat())
    };
    for (packet_reads, mention) in [
        (true, "L2 was last written back"),
        (false, "L2 was last invalidated"),
    ] {
        run("gfx1100", packet_reads, SCALAR_AND_VECTOR).unwrap();
        run("gfx1201", packet_reads, ALL_CACHES).unwrap();
        assert_breaks(
            run("gfx1201", packet_reads, SCALAR_AND_VECTOR),
            "stale-cache",
            mention,
        );
    }
}

#[test]
fn a_gpu_can_be_made_to_need_full_barriers() {
    let client = Client::open("gfx1100,full-barriers");
    dependent(&client, &barrier(&client, ALL_CACHES), "add").unwrap();
    assert_breaks(
        dependent(&client, &barrier(&client, SCALAR_AND_VECTOR), "add"),
        "stale-cache",
        "vector cache",
    );
}

#[test]
fn gfx12s_graphics_ring_takes_the_interleave_by_index() {
    let run = |chip, ring, header, index: u32| {
        (Client::open(chip).on(ring)).run(&[header, index << 28 | 0x22f, 256])
    };
    let (plain, indexed) = (0xc001_7600, 0xc001_9b00);
    run("gfx1201", GFX, indexed, 2).unwrap();
    run("gfx1201", COMPUTE, plain, 0).unwrap();
    run("gfx1100", GFX, plain, 0).unwrap();
    for (header, index) in [(plain, 0), (plain, 2), (indexed, 3)] {
        let broken = run("gfx1201", GFX, header, index);
        assert_breaks(broken, "interleave-index", "SET_SH_REG_INDEX");
    }
}

#[test]
fn a_gpu_can_be_made_to_need_a_full_barrier_before_a_store_into_what_was_loaded() {
    let run = |caches| {
        let client = Client::open("gfx1201,broken-barrier=store");
        let launch = Launch::new(&client, "add");
        launch.bind(launch.x.address, launch.x.address);
        client.run(&[launch.job(), barrier(&client, caches), launch.packets()].concat())
    };
    run(ALL_CACHES).unwrap();
    assert_breaks(run(SCALAR_AND_VECTOR), "store-after-load", "has read");
}

//! Missing waits and cache flushes. Each test runs the right sequence too.

use std::time::Duration;

use gpuderby_sim::Violation;

use super::client::*;
use super::commands::*;
use super::launch::{K, LEN, Launch, inputs, sums};

/// Runs `add`, then `between`, then `reader` on the first one's output.
pub fn dependent(client: &Client, between: &[u32], reader: &str) -> Result<(), Violation> {
    let first = Launch::new(client, "add");
    let second = first.then(reader);
    client.run(&[&first.job(), between, &second.packets()].concat())?;
    assert_eq!(second.y.read(1), [2 * K]);
    Ok(())
}

#[test]
fn a_dependent_dispatch_needs_both_a_wait_and_an_invalidation() {
    for chip in CHIPS {
        let client = Client::open(chip);
        dependent(&client, &barrier(&client, SCALAR_AND_VECTOR), "add").unwrap();
        let invalidation = acquire(&client, SCALAR_AND_VECTOR);
        let wrong_order = [&invalidation[..], &WAIT_FOR_SHADERS].concat();
        assert_breaks(
            dependent(&Client::open(chip), &invalidation, "add"),
            "unfinished-write",
            "global_load",
        );
        assert_breaks(
            dependent(&Client::open(chip), &WAIT_FOR_SHADERS, "add"),
            "stale-cache",
            "vector cache",
        );
        assert_breaks(
            dependent(&Client::open(chip), &wrong_order, "add"),
            "stale-cache",
            "vector cache",
        );
    }
}

#[test]
fn only_the_caches_that_are_read_need_invalidating() {
    let client = Client::open("gfx1030");
    dependent(&client, &barrier(&client, VECTOR), "add").unwrap();
    dependent(&client, &barrier(&client, SCALAR_AND_VECTOR), "broadcast").unwrap();
    assert_breaks(
        dependent(&client, &barrier(&client, VECTOR), "broadcast"),
        "stale-cache",
        "scalar cache",
    );
    assert_breaks(
        dependent(
            &Client::open("gfx1030"),
            &barrier(&client, [0, 0x180]),
            "add",
        ),
        "stale-cache",
        "GL1",
    );
}

#[test]
fn dispatches_that_share_a_line_but_no_byte_need_no_barrier() {
    let client = Client::open("gfx1100");
    let (first, second, y) = (
        Launch::new(&client, "add"),
        Launch::new(&client, "add"),
        client.buffer(&[0; 2 * LEN + 1]),
    );
    first.bind(first.x.address, y.address + 4);
    second.bind(first.x.address, y.address + 4 + 4 * LEN as u64);
    client
        .run(&[first.job(), second.packets()].concat())
        .unwrap();
    assert_eq!(y.read(2 * LEN + 1), [vec![0], sums(1), sums(1)].concat());
}

#[test]
fn overwriting_what_a_running_dispatch_reads_needs_a_wait() {
    let overwrite = |between: &[u32]| {
        let client = Client::open("gfx1100");
        let (first, second) = (Launch::new(&client, "add"), Launch::new(&client, "add"));
        second.bind(second.x.address, first.x.address);
        client.run(&[&first.job(), between, &second.packets()].concat())
    };
    overwrite(&WAIT_FOR_SHADERS).unwrap();
    assert_breaks(overwrite(&[]), "unfinished-read", "global_store");
}

#[test]
fn a_release_orders_dispatches_only_once_it_is_waited_for() {
    let between = |flag: u32, waits: bool| {
        let client = Client::open("gfx1100");
        let address = client.buffer(&[flag]).address;
        let wait = if waits {
            wait_until_equal(address, 1)
        } else {
            Vec::new()
        };
        dependent(
            &client,
            &[
                release(address, 1),
                wait,
                acquire(&client, SCALAR_AND_VECTOR),
            ]
            .concat(),
            "add",
        )
    };
    between(0, true).unwrap();
    assert_breaks(between(0, false), "unfinished-write", "earlier dispatch");
    // The flag is still set from last time, so the wait passes at once.
    assert_breaks(between(1, true), "unfinished-write", "earlier dispatch");
}

#[test]
fn what_the_cpu_wrote_is_stale_until_a_submission_invalidates() {
    type Change = fn(&Launch<'_>);
    let changes: [(Change, _); 3] = [
        (|launch| launch.kernargs.write(4, &[K + 1]), "scalar cache"),
        (|launch| launch.x.write(0, &[5]), "vector cache"),
        (
            |launch| {
                launch.code.write(
                    launch.image.code.start,
                    &Launch::new(launch.client, "broadcast").code_words(),
                )
            },
            "instruction cache",
        ),
    ];
    for (change, mention) in changes {
        let client = Client::open("gfx1030");
        let launch = Launch::new(&client, "add");
        launch.assert_adds();
        // With nothing changed, nothing is stale.
        client.run(&launch.packets()).unwrap();
        change(&launch);
        assert_breaks(client.run(&launch.packets()), "stale-cache", mention);
    }
}

#[test]
fn the_kernel_invalidates_when_the_submission_asks() {
    let client = Client::open("gfx1030");
    let launch = Launch::new(&client, "add");
    launch.assert_adds();
    launch.kernargs.write(4, &[2 * K]);
    let (_ib, mut chunk) = client.ib(&launch.packets());
    chunk.1[1] = 0x40;
    client.submit_chunks(&[chunk]).unwrap();
    client.finish().unwrap();
    assert_eq!(launch.y.read(LEN), sums(2));
}

#[test]
fn the_graphics_ring_refreshes_all_but_l2_by_itself() {
    let client = Client::open("gfx1100").on(GFX);
    let launch = Launch::new(&client, "add");
    launch.assert_adds();
    launch.kernargs.write(4, &[2 * K]);
    client
        .run(&[acquire(&client, [0, 0xc030]), launch.packets()].concat())
        .unwrap();
    launch.kernargs.write(4, &[3 * K]);
    assert_breaks(
        client.run(&launch.packets()),
        "stale-cache",
        "L2 was last invalidated",
    );
}

#[test]
fn only_radeonsi_may_open_a_compute_job_by_invalidating_l2_alone() {
    let opened_with = |engine: u32| {
        let client = Client::open("gfx1030");
        let mut opening = acquire(&client, [0, 0xc030]);
        opening[1] = engine << 31;
        let launch = Launch::new(&client, "add");
        launch.assert_adds();
        launch.kernargs.write(4, &[2 * K]);
        client.run(&[opening, launch.packets()].concat())
    };
    opened_with(1).unwrap();
    assert_breaks(opened_with(0), "stale-cache", "scalar cache");
}

#[test]
fn one_submission_does_not_wait_for_the_one_before() {
    let pipelined = |opening: &[u32]| {
        let client = Client::open("gfx1100");
        let first = Launch::new(&client, "add");
        client.submit(&first.job()).unwrap();
        client.run(
            &[
                opening,
                &acquire(&client, ALL_CACHES),
                &first.then("add").packets(),
            ]
            .concat(),
        )
    };
    pipelined(&WAIT_FOR_SHADERS).unwrap();
    assert_breaks(pipelined(&[]), "unfinished-write", "earlier dispatch");
}

#[test]
fn two_rings_are_ordered_only_by_a_dependency() {
    let across_rings = |depends: bool| {
        let client = Client::open("gfx1100");
        let first = Launch::new(&client, "add");
        let sequence = client.submit(&first.job()).unwrap() as u32;
        let second = first.then("add").job();
        drop(first);
        let client = client.on(GFX);
        let mut chunks = vec![client.ib(&second).1];
        chunks.extend(depends.then_some((3, vec![COMPUTE, 0, 0, client.context, sequence, 0])));
        client.submit_chunks(&chunks).unwrap();
        client.finish()
    };
    across_rings(true).unwrap();
    assert_breaks(across_rings(false), "unfinished-write", "earlier dispatch");
}

#[test]
fn a_relative_timeout_expires_at_once_with_status_1() {
    let client = Client::open("gfx1036");
    let launch = Launch::new(&client, "add");
    let sequence = client.submit(&launch.job()).unwrap();
    assert_eq!(client.wait(sequence, 1_000_000_000), Ok(false));
    assert_eq!(launch.y.read(LEN), [0; LEN]);
    assert_eq!(
        client.wait(sequence, deadline(Duration::from_secs(60))),
        Ok(true)
    );
    assert_eq!(launch.y.read(LEN), sums(1));
}

#[test]
fn a_job_finishes_by_itself_for_a_client_that_only_spins() {
    let client = Client::open("gfx1100");
    client.inspector.set_latency(Duration::from_millis(2));
    let (launch, fence) = (Launch::new(&client, "add"), client.buffer(&[0; 4]));
    let sequence = client
        .submit_chunks(&[client.ib(&launch.job()).1, (2, vec![fence.handle, 8])])
        .unwrap();
    let give_up = deadline(Duration::from_secs(60));
    while fence.read(3)[2] != sequence as u32 {
        assert!(deadline(Duration::ZERO) < give_up);
        std::thread::yield_now();
    }
    assert_eq!(launch.y.read(LEN), sums(1));
}

#[test]
fn nothing_that_a_job_uses_may_change_before_its_fence() {
    type Meddle = fn(&Launch<'_>, &Buffer);
    let cases: [(Meddle, _, _); 4] = [
        (
            |_, ib| ib.write(1, &[0x19]),
            "rewritten-in-flight",
            "command buffer",
        ),
        (
            |launch, _| launch.kernargs.write(4, &[K + 1]),
            "rewritten-in-flight",
            "s_load",
        ),
        (
            |launch, _| launch.client.close(launch.x.handle).unwrap(),
            "freed-in-flight",
            "global_load",
        ),
        (
            |launch, ib| launch.client.unmap(ib.handle, ib.address).unwrap(),
            "freed-in-flight",
            "command buffer",
        ),
    ];
    for (meddle, rule, mention) in cases {
        for waits_first in [true, false] {
            let client = Client::open("gfx1100");
            let launch = Launch::new(&client, "add");
            let (ib, chunk) = client.ib(&launch.job());
            client.submit_chunks(&[chunk]).unwrap();
            if waits_first {
                client.finish().unwrap();
            }
            meddle(&launch, &ib);
            if waits_first {
                client.finish().unwrap()
            } else {
                assert_breaks(client.finish(), rule, mention)
            }
        }
    }
}

#[test]
fn the_cpu_may_prepare_the_next_arguments_beside_those_in_flight() {
    let client = Client::open("gfx1100");
    let launch = Launch::new(&client, "add");
    client.submit(&launch.job()).unwrap();
    launch.kernargs.write(8, &inputs()[..8]);
    client.finish().unwrap();
}

#[test]
fn a_plain_write_is_no_done_flag() {
    let client = Client::open("gfx1100");
    let (launch, flag) = (Launch::new(&client, "add"), client.buffer(&[0]).address);
    client
        .run(&[launch.job(), release(flag, 1)].concat())
        .unwrap();
    client
        .run(&[&launch.job()[..], &WAIT_FOR_SHADERS, &write_data(flag, 2)].concat())
        .unwrap();
    assert_breaks(
        client.run(&[launch.job(), write_data(flag, 3)].concat()),
        "early-done-flag",
        "WRITE_DATA",
    );
}

//! Injected failures, and the watchdog.

use std::time::Duration;

use gpuderby_sim::Fault;
use libc::{EAGAIN, ECANCELED, EINTR, ENODATA, ENOMEM, ETIME};

use super::client::*;
use super::commands::{opening, write_data};
use super::launch::{LEN, Launch, sums};

const RESET: u64 = 1;
const VRAM_LOST: u64 = 2;
const GUILTY: u64 = 4;

/// Submits a job that writes 7, with a user fence. Returns the buffers of that value and of the fence.
fn submit_with(client: &Client, fault: Fault) -> (Buffer, Buffer) {
    let (target, fence) = (client.buffer(&[0]), client.buffer(&[0; 2]));
    client.inspector.inject(fault);
    client
        .submit_chunks(&[
            client.ib(&write_data(target.address, 7)).1,
            (2, vec![fence.handle, 0]),
        ])
        .unwrap();
    (target, fence)
}

#[test]
fn a_refused_submission_has_no_effect_and_can_be_repeated() {
    for (fault, errno) in [
        (Fault::Interrupted, EINTR),
        (Fault::TryAgain, EAGAIN),
        (Fault::OutOfMemory, ENOMEM),
    ] {
        let client = Client::open("gfx1100");
        let chunks = [client.ib(&[]).1];
        client.inspector.inject(fault);
        client.inspector.inject(fault);
        assert_eq!(
            [(); 3].map(|()| client.submit_chunks(&chunks)),
            [Err(errno), Err(errno), Ok(1)]
        );
    }
}

#[test]
fn an_allocation_can_fail_once() {
    let client = Client::open("gfx1100");
    client.inspector.inject(Fault::AllocationFails);
    assert_eq!(
        [(); 2].map(|()| client.create(4096, GTT, 0)),
        [Err(ENOMEM), Ok(1)]
    );
}

#[test]
fn a_page_fault_shows_only_in_its_query() {
    let client = Client::open("gfx1100");
    let (target, fence) = submit_with(&client, Fault::PageFault);
    assert_eq!(client.wait(1, FOREVER), Ok(true));
    assert_eq!((target.read(1), fence.read(1)), (vec![0], vec![1]));
    assert_eq!(
        client.info(0x23, [0; 2]),
        Ok(halves(Fault::PAGE_FAULT_ADDRESS))
    );
}

#[test]
fn a_killed_job_writes_its_fence_and_fails_its_ring_for_good() {
    let mut client = Client::open("gfx1100");
    let (target, fence) = submit_with(&client, Fault::Killed);
    assert_eq!(
        (client.wait(1, FOREVER), client.submit(&[])),
        (Err(ENODATA), Err(ENODATA))
    );
    assert_eq!(
        (target.read(1), fence.read(1), client.context_state()),
        (vec![0], vec![1], 1)
    );
    client.new_context();
    client.run(&[]).unwrap();
}

#[test]
fn a_hang_outlasts_deadlines_and_ends_in_a_reset() {
    let client = Client::open("gfx1100");
    let (_, fence) = submit_with(&client, Fault::Hang);
    client.submit(&[]).unwrap();
    assert_eq!(
        client.wait(1, deadline(Duration::from_millis(20))),
        Ok(false)
    );
    assert_eq!(client.inspector.counters().jobs_in_flight, 2);
    client.inspector.end_hang();
    assert_eq!(
        (client.wait(2, FOREVER), client.submit(&[])),
        (Err(ETIME), Err(ECANCELED))
    );
    assert_eq!(
        (fence.read(1), client.context_state()),
        (vec![0], RESET | GUILTY)
    );
}

#[test]
fn a_new_kernel_forgets_a_hang_once_it_has_cancelled_a_later_job() {
    for (later_jobs, error, state) in [(0, ETIME, RESET | GUILTY), (1, ECANCELED, RESET)] {
        let client = Client::open("gfx1100,drm=3.64");
        submit_with(&client, Fault::Hang);
        (0..later_jobs).for_each(|_| _ = client.submit(&[]).unwrap());
        client.inspector.end_hang();
        assert_eq!(client.wait(1 + later_jobs, FOREVER), Err(error));
        assert_eq!(
            (client.wait(1, FOREVER), client.context_state()),
            (Err(error), state)
        );
    }
}

#[test]
fn a_buffer_that_wants_only_full_vram_is_moved_at_every_submission() {
    let client = Client::open("gfx90c");
    let moved_by_two_jobs = || {
        let count = || client.info::<1>(0x0f, [0; 2]).unwrap()[0];
        let before = count();
        (0..2).for_each(|_| client.run(&[]).unwrap());
        count() - before
    };
    client.create(64 << 20, VRAM, ALWAYS_VALID).unwrap();
    client.create(4096, VRAM | GTT, ALWAYS_VALID).unwrap();
    assert_eq!(moved_by_two_jobs(), 0);
    let homeless = client.create(4096, VRAM, ALWAYS_VALID).unwrap();
    assert_eq!(moved_by_two_jobs(), 2 * 4096);
    client.close(homeless).unwrap();
    client.inspector.inject(Fault::Eviction);
    assert_eq!(moved_by_two_jobs(), 64 << 20);
}

#[test]
fn a_reset_keeps_or_loses_vram() {
    for (fault, state, losses) in [
        (Fault::Reset, RESET, 0),
        (Fault::VramLost, RESET | VRAM_LOST, 1),
    ] {
        let mut client = Client::open("gfx1100");
        let (vram, gtt) = (
            client.buffer_with(4, VRAM, ALWAYS_VALID, RWX),
            client.buffer(&[5]),
        );
        vram.write(0, &[5]);
        submit_with(&client, fault);
        assert_eq!(
            (client.wait(1, FOREVER), client.submit(&[])),
            (Err(ECANCELED), Err(ECANCELED))
        );
        assert_eq!(
            (client.context_state(), client.info(0x1f, [0; 2])),
            (state, Ok([losses]))
        );
        assert_eq!((vram.read(1) == [5], gtt.read(1)), (losses == 0, vec![5]));
        client.new_context();
        client.run(&[]).unwrap();
    }
}

#[test]
fn a_description_can_schedule_a_fault() {
    let client = Client::open("gfx1100,null,fault=killed@2");
    assert_eq!(
        [(); 2].map(|()| client.wait(client.submit(&[]).unwrap(), FOREVER)),
        [Ok(true), Err(ENODATA)]
    );
}

#[test]
fn an_endless_shader_times_out_and_its_context_stays_lost() {
    let mut client = Client::open("gfx1036");
    client.inspector.set_watchdog(100_000);
    assert_breaks(
        Launch::new(&client, "endless").run(),
        "instruction-budget",
        "DISPATCH_DIRECT",
    );
    assert_eq!(
        (client.submit(&[]), client.context_state()),
        (Err(ECANCELED), RESET | GUILTY)
    );

    client.new_context();
    let launch = Launch::new(&client, "add");
    assert_eq!(
        client.wait(client.submit(&launch.job()).unwrap(), FOREVER),
        Ok(true)
    );
    assert_eq!(launch.y.read(LEN), sums(1));
}

#[test]
fn the_watchdog_times_the_whole_job() {
    let client = Client::open("gfx1036");
    let launch = Launch::new(&client, "add");
    launch.assert_adds();
    client
        .inspector
        .set_watchdog(2 * client.inspector.counters().longest_job);
    let dispatches = |count| [opening(&client), launch.packets()].concat().repeat(count);
    client.run(&dispatches(2)).unwrap();
    assert_breaks(
        client.run(&dispatches(3)),
        "instruction-budget",
        "DISPATCH_DIRECT",
    );
}

//! Memory is freed, and never too early.

use std::time::Duration;

use gpuderby_pm4::*;
use gpuderby_sim::{Fault, Inspector};

use crate::host;
use crate::rig::*;

/// Buffer handles, address ranges and contexts.
fn live(inspector: &Inspector) -> [usize; 3] {
    let counters = inspector.counters();
    [counters.buffers, counters.mappings, counters.contexts]
}

#[test]
fn what_is_dropped_in_flight_is_freed_only_when_its_job_has_ended() {
    on_simulated("gfx1100", DeviceOptions::default(), |rig, inspector| {
        inspector.set_latency(Duration::from_secs(60));
        let output = rig.buffer(Memory::Host, &[0; 64]);
        let idle = live(&inspector);

        let (mut batch, input) = (rig.batch(), rig.buffer(Memory::Device, &[7; 64]));
        record(&mut batch, &rig.kernel("add"), &input, &output, 1);
        batch.submit().unwrap();
        let busy = live(&inspector);
        drop((batch, input));
        assert_eq!(
            (live(&inspector), inspector.counters().jobs_in_flight),
            (busy, 1)
        );

        assert_eq!(words(&output), [8; 64]);
        rig.check().unwrap();
        assert_eq!((live(&inspector), inspector.violations()), (idle, vec![]));
    });
}

#[test]
fn a_failing_allocation_first_waits_for_dropped_memory() {
    on_simulated("gfx1100", DeviceOptions::default(), |rig, inspector| {
        inspector.set_latency(Duration::from_secs(60));
        rig.counter(Memory::Device).0.submit().unwrap();
        inspector.inject(Fault::AllocationFails);
        rig.create_buffer(1, Memory::Device).unwrap();
        assert_eq!(inspector.counters().jobs_in_flight, 0);
    });
}

#[test]
fn closing_a_device_finishes_its_work_and_frees_everything() {
    on_simulated("gfx1100", DeviceOptions::default(), |rig, inspector| {
        inspector.set_latency(Duration::from_secs(60));
        rig.counter(Memory::Device).0.submit().unwrap();
        drop(rig);
        assert_eq!(
            (
                inspector.counters().dispatches,
                live(&inspector),
                inspector.violations()
            ),
            (1, [0; 3], vec![])
        );
    });
}

#[test]
fn closing_a_hung_device_returns_and_unmaps_nothing_in_flight() {
    on_simulated(
        "gfx1100",
        DeviceOptions::default().timeout(Duration::from_millis(20)),
        |rig, inspector| {
            inspector.inject(Fault::Hang);
            rig.counter(Memory::Device).0.submit().unwrap();
            let unmaps = inspector.counters().calls("GEM_VA");
            drop(rig);
            assert_eq!(
                (
                    inspector.counters().calls("GEM_VA"),
                    inspector.counters().calls("GEM_CLOSE")
                ),
                (unmaps, 0)
            );
            inspector.end_hang();
        },
    );
}

#[test]
fn ten_thousand_rounds_leak_no_handle_and_no_address() {
    on_simulated(
        "gfx1030",
        DeviceOptions::default().spin(Duration::ZERO),
        |rig, inspector| {
            let (add, total) = (rig.kernel("add"), rig.buffer(Memory::Host, &[0; 64]));
            let next_address = || rig.create_buffer(1 << 20, Memory::Host).unwrap().address();
            let before = (next_address(), live(&inspector));
            for round in 0..10_000 {
                let scratch = rig
                    .create_buffer(256, [Memory::Host, Memory::Device][round % 2])
                    .unwrap();
                let mut batch = rig.batch();
                record(&mut batch, &add, &total, &scratch, 1);
                record(&mut batch, &add, &scratch, &total, 1);
                batch.submit().unwrap();
            }
            assert_eq!(words(&total), [20_000; 64]);
            rig.check().unwrap();
            assert_eq!((next_address(), live(&inspector)), before);
        },
    );
}

#[test]
fn opening_and_closing_leaks_no_descriptor() {
    let Some((good, refused)) =
        host::simulated("gfx1036").zip(host::simulated("gfx1201,gc=12.5.0"))
    else {
        return;
    };
    let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    let before = descriptors();
    for _ in 0..300 {
        assert!(
            Device::open(&good, DeviceOptions::default())
                .unwrap()
                .ping()
                .unwrap()
        );
        Device::open(&refused, DeviceOptions::default()).unwrap_err();
    }
    // Other tests open and close files meanwhile, but not hundreds.
    assert!(descriptors() < before + 200);
}

//! What submitting costs, in things that can be counted.

use gpuderby_pm4::*;

use crate::rig::*;

const NULL_GPUS: [&str; 2] = ["gfx1030,null", "gfx1100,null"];

#[test]
fn a_submit_and_its_wait_are_one_ioctl() {
    for spec in NULL_GPUS {
        on_simulated(spec, DeviceOptions::default(), |rig, inspector| {
            let (mut batch, _counter) = rig.counter(Memory::Device);
            batch.submit().unwrap();
            let mut expected = inspector.counters().ioctls;
            *expected.get_mut("CS").unwrap() += 100;
            for _ in 0..100 {
                batch.submit().unwrap();
                batch.wait().unwrap();
            }
            assert_eq!(inspector.counters().ioctls, expected);
        });
    }
}

#[test]
fn a_dependent_dispatch_takes_18_dwords_and_an_independent_one_8() {
    for spec in NULL_GPUS {
        on_simulated(spec, DeviceOptions::default(), |rig, _| {
            let add = rig.kernel("add");
            let [a, b, c] = [(); 3].map(|()| rig.buffer(Memory::Host, &[0; 64]));
            let mut batch = rig.batch();
            let mut cost = |from, to| {
                let before = batch.dwords();
                record(&mut batch, &add, from, to, 1);
                batch.dwords() - before
            };
            cost(&a, &b);
            assert_eq!((cost(&a, &c), cost(&c, &a)), (8, 18));
        });
    }
}

#[test]
fn a_warm_batch_allocates_nothing() {
    on_simulated("gfx1100,null", DeviceOptions::default(), |rig, _| {
        let (add, buffer) = (rig.kernel("add"), rig.buffer(Memory::Device, &[0; 64]));
        let mut batch = rig.create_batch(BatchOptions::default().timestamps(true));
        let mut round = || {
            batch.clear();
            for amount in 0..2000 {
                let id = record(&mut batch, &add, &buffer, &buffer, 0);
                batch
                    .set_arguments(id, AMOUNT_OFFSET, &u32::to_le_bytes(amount))
                    .unwrap();
            }
            batch.submit().unwrap();
            batch.wait().unwrap();
        };
        assert!(allocation_counter::measure(&mut round).count_total > 0);
        assert_eq!(allocation_counter::measure(round).count_total, 0);
    });
}

#[test]
fn over_a_hundred_thousand_dispatches_are_one_submission() {
    on_simulated("gfx1100", DeviceOptions::default(), |rig, inspector| {
        let (add, counter) = (rig.kernel("add"), rig.buffer(Memory::Host, &[0; 64]));
        let mut batch = rig.batch();
        for _ in 0..60_000 {
            record(&mut batch, &add, &counter, &counter, 1);
        }
        // Each half outgrows an indirect buffer, and several chunks of arguments.
        let amounts = Vec::from_iter((0..60_000_u32).map(u32::to_le_bytes));
        let arguments = [counter.address(), counter.address(), 0];
        let buffers = [(&counter, Access::Write)];
        let dispatch = Dispatch::new(&add, [1; 3], [64, 1, 1]).buffers(&buffers);
        let dispatch = dispatch.arguments(bytemuck::bytes_of(&arguments));
        let patches = amounts.iter().map(|amount| &amount[..]);
        (batch.dispatch_series(&dispatch, AMOUNT_OFFSET, patches)).unwrap();
        batch.submit().unwrap();
        assert_eq!(words(&counter), [(1..=60_000).sum::<u32>(); 64]);
        assert_eq!(inspector.counters().calls("CS"), 1);
    });
}

#[test]
fn video_memory_is_written_directly_only_through_a_large_bar_and_never_read_directly() {
    for (spec, jobs_to_write) in [("gfx1100", 0), ("gfx900", 2)] {
        on_simulated(spec, DeviceOptions::default(), |rig, inspector| {
            // One word more than a staging buffer holds.
            let values: Vec<u32> = (0..=2 << 20).collect();
            let buffer = rig.buffer(Memory::Device, &values);
            assert_eq!(inspector.counters().submissions, jobs_to_write);
            assert!(words(&buffer) == values);
            assert_eq!(inspector.counters().submissions, jobs_to_write + 2);
        });
    }
}

#[test]
fn only_gfx12_pays_a_full_barrier_before_a_store_into_what_the_batch_has_loaded() {
    for (spec, extra) in [("gfx1100", 0), ("gfx1201,broken-barrier=store", 1)] {
        on_simulated(spec, DeviceOptions::default(), |rig, inspector| {
            let add = rig.kernel("add");
            let [a, b, c] = [(); 3].map(|()| rig.buffer(Memory::Device, &[1; 64]));
            let mut batch = rig.batch();
            // The store into `a` is behind a light barrier already.
            for (from, to) in [(&a, &b), (&b, &c), (&b, &a)] {
                record(&mut batch, &add, from, to, 10);
            }
            batch.submit().unwrap();
            assert_eq!((words(&a), batch.barriers()), (vec![21; 64], 1 + extra));
            assert_eq!(inspector.violations(), []);
        });
    }
}

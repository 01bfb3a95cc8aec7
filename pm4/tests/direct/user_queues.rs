//! What only a queue on `/dev/kfd` has. A page fault would end the other tests' queues too, so the
//! program's tests have that.

use std::time::Duration;

use gpuderby_pm4::*;

use crate::rig::*;

fn on_kfd() -> DeviceOptions {
    DeviceOptions::default().ring(Ring::Kfd)
}

#[test]
fn a_submit_and_its_wait_make_no_system_call_and_allocate_nothing() {
    on_simulated(
        "gfx1151,null",
        on_kfd().spin(Duration::MAX),
        |rig, inspector| {
            let (mut batch, _counter) = rig.counter(Memory::Device);
            assert_eq!(inspector.counters().user_queues, 0);
            batch.submit().unwrap();
            assert_eq!(inspector.counters().user_queues, 1);
            // Enough to wrap around the ring.
            let rounds = || {
                for _ in 0..250 {
                    batch.submit().unwrap();
                    batch.wait().unwrap();
                }
            };
            let before = gpuderby_sim::ioctls_of_this_thread();
            assert_eq!(allocation_counter::measure(rounds).count_total, 0);
            assert!(before > 0 && gpuderby_sim::ioctls_of_this_thread() == before);
            assert!(inspector.counters().submissions > 250);
            drop((batch, _counter, rig));
            assert_eq!(inspector.counters().user_queues, 0);
        },
    );
}

#[test]
fn a_hung_queue_is_destroyed_at_the_deadline_and_another_can_be_made() {
    let (spec, deadline) = ("gfx1030,fault=hang", Duration::from_millis(300));
    on_simulated(spec, on_kfd().timeout(deadline), |rig, inspector| {
        let (mut batch, counter) = rig.counter(Memory::Host);
        batch.submit().unwrap();
        assert!(matches!(
            batch.wait_for(deadline / 10),
            Err(Error::Timeout(_))
        ));
        assert_eq!(inspector.counters().user_queues, 1);
        assert_says(
            &batch.wait().unwrap_err(),
            &["300ms", "queue was destroyed"],
        );
        assert!(inspector.counters().sleeps > 0);
        assert_eq!(inspector.counters().user_queues, 0);
        assert!(matches!(
            try_words(&counter),
            Err(Error::DeviceLost(Loss::Abandoned(_)))
        ));
    });
    on_simulated(spec, on_kfd(), |rig, _| {
        let (mut batch, counter) = rig.counter(Memory::Host);
        batch.submit().unwrap();
        assert_eq!(words(&counter), [1; 64]);
    });
}

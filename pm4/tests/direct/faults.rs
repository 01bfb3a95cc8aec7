//! Failures of the kernel and the GPU, injected into the simulator.

use std::time::{Duration, Instant};

use gpuderby_pm4::*;
use gpuderby_sim::{Fault, Inspector};

use crate::rig::*;

const SHORT: Duration = Duration::from_millis(20);

fn on_gfx1100(test: impl FnOnce(Rig, Inspector)) {
    on_simulated("gfx1100", DeviceOptions::default(), test);
}

#[track_caller]
fn loss<T: std::fmt::Debug>(result: Result<T>) -> Loss {
    match result {
        Err(Error::DeviceLost(loss)) => loss,
        other => panic!("the device is not lost: {other:?}"),
    }
}

#[test]
fn passing_refusals_are_retried_and_the_work_runs_once() {
    on_gfx1100(|rig, inspector| {
        let faults = [
            Fault::Interrupted,
            Fault::Interrupted,
            Fault::TryAgain,
            Fault::OutOfMemory,
            Fault::OutOfMemory,
        ];
        inspector.inject(Fault::Interrupted);
        let (mut batch, counter) = rig.counter(Memory::Host);
        batch.submit().unwrap();
        faults.into_iter().for_each(|fault| inspector.inject(fault));
        batch.submit().unwrap();
        inspector.inject(Fault::Interrupted);
        assert_eq!(words(&counter), [2; 64]);
        assert_eq!(inspector.counters().calls("CS"), 2 + faults.len() as u64);
    });
}

#[test]
fn a_lasting_lack_of_memory_is_reported_and_does_not_lose_the_device() {
    on_gfx1100(|rig, inspector| {
        let (mut batch, counter) = rig.counter(Memory::Host);
        // A submission tries at most a thousand times in its second.
        (0..1002).for_each(|_| inspector.inject(Fault::OutOfMemory));
        assert!(matches!(batch.submit(), Err(Error::OutOfMemory(_))));
        assert_eq!(words(&counter), [0; 64]);
        while let Err(error) = batch.submit() {
            assert!(matches!(error, Error::OutOfMemory(_)), "{error}");
        }
        assert_eq!(words(&counter), [1; 64]);
    });
}

#[test]
fn a_failed_allocation_leaves_nothing_behind() {
    on_gfx1100(|rig, inspector| {
        let first_address = rig.create_buffer(1, Memory::Device).unwrap().address();
        let buffers = inspector.counters().buffers;
        inspector.inject(Fault::AllocationFails);
        for size in [1, 1 << 40, u64::MAX] {
            assert!(
                matches!(
                    rig.create_buffer(size, Memory::Device),
                    Err(Error::OutOfMemory(_))
                ),
                "{size}"
            );
        }
        assert_eq!(inspector.counters().buffers, buffers);
        assert_eq!(
            rig.create_buffer(1, Memory::Device).unwrap().address(),
            first_address
        );
    });
}

#[test]
fn results_of_a_failed_job_are_never_returned_and_the_device_can_be_reopened() {
    type Expected = fn(Loss) -> bool;
    let cases: [(Fault, Expected); 5] = [
        (Fault::PageFault, |loss| {
            matches!(
                loss,
                Loss::PageFault {
                    address: Fault::PAGE_FAULT_ADDRESS,
                    ..
                }
            )
        }),
        (Fault::Killed, |loss| loss == Loss::Killed),
        (Fault::Hang, |loss| {
            matches!(
                loss,
                Loss::Hung {
                    vram_lost: false,
                    ..
                }
            )
        }),
        (Fault::Reset, |loss| {
            matches!(
                loss,
                Loss::Reset {
                    vram_lost: false,
                    ..
                }
            )
        }),
        (Fault::VramLost, |loss| {
            matches!(
                loss,
                Loss::Reset {
                    vram_lost: true,
                    ..
                }
            )
        }),
    ];
    for (fault, expected) in cases {
        for memory in [Memory::Host, Memory::Device] {
            on_gfx1100(|rig, inspector| {
                let (mut batch, counter) = rig.counter(memory);
                inspector.inject(fault);
                inspector.end_hang();
                batch.submit().unwrap();
                let first = loss(try_words(&counter));
                assert!(
                    expected(first),
                    "{fault:?} in {memory:?} memory gave {first:?}"
                );
                assert_eq!(
                    [
                        loss(batch.submit()),
                        loss(rig.check()),
                        loss(counter.write(0, &[0]))
                    ],
                    [first; 3]
                );

                let reopened =
                    Rig(Device::open(&rig.info().node, DeviceOptions::default()).unwrap());
                let (mut batch, counter) = reopened.counter(memory);
                batch.submit().unwrap();
                assert_eq!(words(&counter), [1; 64]);
            });
        }
    }
}

#[test]
fn a_killed_job_is_noticed_although_its_fence_was_written() {
    // The spin outlasts the job, so the wait never asks the kernel.
    on_simulated(
        "gfx1100",
        DeviceOptions::default().spin(Duration::from_secs(60)),
        |rig, inspector| {
            let mut batch = rig.create_batch(BatchOptions::default().timestamps(true));
            inspector.inject(Fault::Killed);
            batch.submit().unwrap();
            batch.wait().unwrap();
            assert_eq!(inspector.counters().calls("WAIT_CS"), 0);
            assert_eq!(loss(batch.gpu_time()), Loss::Killed);
        },
    );
}

#[test]
fn a_killed_job_is_noticed_behind_later_ones() {
    on_gfx1100(|rig, inspector| {
        let (mut batch, counter) = rig.counter(Memory::Host);
        inspector.set_latency(Duration::from_secs(60));
        inspector.inject(Fault::Killed);
        (0..5).for_each(|_| _ = batch.submit().unwrap());
        assert_eq!(loss(try_words(&counter)), Loss::Killed);
    });
}

#[test]
fn a_killed_job_is_noticed_although_an_old_kernel_lets_it_succeed() {
    on_simulated(
        "gfx1030,drm=3.42",
        DeviceOptions::default().spin(Duration::ZERO),
        |rig, inspector| {
            let (mut batch, counter) = rig.counter(Memory::Host);
            inspector.inject(Fault::Killed);
            batch.submit().unwrap();
            batch.wait().unwrap();
            assert!(matches!(loss(try_words(&counter)), Loss::Reset { .. }));
        },
    );
}

#[test]
fn a_hang_is_known_as_our_own_although_later_jobs_are_cancelled() {
    on_simulated(
        "gfx1100,drm=3.64",
        DeviceOptions::default(),
        |rig, inspector| {
            let (mut batch, counter) = rig.counter(Memory::Host);
            inspector.inject(Fault::Hang);
            (0..3).for_each(|_| _ = batch.submit().unwrap());
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    while inspector.counters().sleeps == 0 {
                        std::thread::sleep(Duration::from_millis(1));
                    }
                    inspector.end_hang();
                });
                assert!(matches!(loss(try_words(&counter)), Loss::Hung { .. }));
            });
        },
    );
}

#[test]
fn a_page_fault_that_is_recorded_after_its_job_is_still_noticed() {
    // Several times, as a busy host can be slow enough to see the fault by chance.
    for spec in ["gfx90c", "gfx1010"].repeat(3) {
        on_simulated(spec, DeviceOptions::default(), |rig, inspector| {
            let (mut batch, counter) = rig.counter(Memory::Host);
            inspector.inject(Fault::PageFault);
            batch.submit().unwrap();
            assert!(matches!(loss(try_words(&counter)), Loss::PageFault { .. }));
        });
    }
}

#[test]
fn a_wait_shorter_than_the_kernels_tick_does_not_give_up_early() {
    on_gfx1100(|rig, inspector| {
        let (mut batch, _counter) = rig.counter(Memory::Host);
        inspector.inject(Fault::Hang);
        batch.submit().unwrap();
        let (timeout, start) = (Duration::from_millis(3), Instant::now());
        assert!(matches!(batch.wait_for(timeout), Err(Error::Timeout(_))));
        assert!(start.elapsed() >= timeout);
        inspector.end_hang();
    });
}

#[test]
fn every_call_that_waits_on_a_hung_job_meets_its_deadline() {
    on_simulated(
        "gfx1100",
        DeviceOptions::default().timeout(SHORT),
        |rig, inspector| {
            let (add, counter) = (rig.kernel("add"), rig.buffer(Memory::Host, &[0; 64]));
            let mut batch = rig.batch();
            let id = record(&mut batch, &add, &counter, &counter, 1);
            inspector.inject(Fault::Hang);
            // With 32 jobs unfinished, the kernel would block the next submission for ever.
            (0..32).for_each(|_| _ = batch.submit().unwrap());
            let results = [
                batch.submit().map(drop),
                batch.wait(),
                batch.wait_for(SHORT),
                batch.set_arguments(id, 0, &[0]),
                counter.write(0, &[0]),
                counter.read(0, &mut [0]),
                rig.check(),
            ];
            assert!(
                results
                    .iter()
                    .all(|result| matches!(result, Err(Error::Timeout(SHORT)))),
                "{results:?}"
            );

            inspector.end_hang();
            assert!(matches!(
                loss(batch.wait_for(Duration::MAX)),
                Loss::Hung { .. }
            ));
        },
    );
}

#[test]
fn an_endless_shader_ends_in_a_lost_device() {
    on_gfx1100(|rig, inspector| {
        inspector.set_watchdog(100_000);
        let flag = rig.buffer(Memory::Host, &[0]);
        rig.launch(
            Dispatch::new(&rig.kernel("endless"), [1; 3], [64, 1, 1]),
            &flag,
            &[],
        );
        assert!(matches!(loss(try_words(&flag)), Loss::Hung { .. }));
    });
}

#[test]
fn a_kernel_that_runs_off_its_buffer_faults_and_does_not_reach_the_next() {
    on_gfx1100(|rig, _| {
        let [small, large] = [1024, 2048].map(|words| rig.buffer(Memory::Host, &vec![0; words]));
        let mut batch = rig.batch();
        record(&mut batch, &rig.kernel("add"), &small, &large, 1);
        batch.submit().unwrap();
        let Loss::PageFault { address, .. } = loss(try_words(&large)) else {
            panic!("no page fault")
        };
        assert_eq!(address, small.address() + small.size());
    });
}

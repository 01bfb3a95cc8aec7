//! What any GPU must do. Nothing here commits a mistake, so these may run on hardware.

use std::time::{Duration, Instant};

use gpuderby_pm4::*;

use crate::rig::*;

#[test]
fn a_nop_writes_the_fence_and_a_packet_writes_a_word() {
    on_every_gpu(|rig| {
        assert!(rig.ping().unwrap());
        for memory in [Memory::Host, Memory::Device] {
            let buffer = rig.buffer(memory, &[1, 2, 3]);
            buffer.write_by_packet(4, 0xC0FFEE).unwrap();
            assert_eq!(words(&buffer), [1, 0xC0FFEE, 3]);
        }
    });
}

#[test]
fn bytes_come_back_from_any_offset_and_the_rest_stay_zero() {
    let mut random = fastrand::Rng::with_seed(3);
    let bytes: Vec<u8> = std::iter::repeat_with(|| random.u8(..))
        .take(70_001)
        .collect();
    on_every_gpu(|rig| {
        for memory in [Memory::Host, Memory::Device] {
            let buffer = rig.create_buffer(70_010, memory).unwrap();
            buffer.write(3, &bytes).unwrap();
            let mut back = vec![0xFF; 70_008];
            buffer.read(1, &mut back).unwrap();
            assert!(back == [&[0; 2], &bytes[..], &[0; 5]].concat());

            let empty = rig.create_buffer(0, memory).unwrap();
            empty.write(0, &[]).unwrap();
            assert_eq!(words(&empty), [0; 0]);
        }
    });
}

#[test]
fn every_invocation_of_a_three_dimensional_grid_knows_its_place() {
    let places = |[x, y, z]: [u32; 3]| {
        (0..z * y * x).map(move |i| (i / x / y) << 8 | (i / x % y) << 4 | (i % x))
    };
    let expected: Vec<_> = places([3, 2, 2])
        .flat_map(|group| places([5, 3, 2]).map(move |item| group << 12 | item))
        .collect();
    on_every_gpu(|rig| {
        let output = rig.buffer(Memory::Device, &[u32::MAX; 360]);
        rig.launch(
            Dispatch::new(&rig.kernel("coordinates"), [3, 2, 2], [5, 3, 2]),
            &output,
            &[],
        );
        assert_eq!(words(&output), expected);
    });
}

#[test]
fn each_code_object_version_and_wave_size_is_told_its_sizes() {
    on_every_gpu(|rig| {
        let variants: [&[&str]; 3] = [
            &["-mcode-object-version=4"],
            &["-mcode-object-version=5", "-mwavefrontsize64"],
            &[],
        ];
        for flags in variants {
            let object = CodeObject::parse(&object(
                include_str!("sizes.cl"),
                rig.info().chip.name(),
                flags,
            ))
            .unwrap();
            let kernel = rig.load(&object, "sizes").unwrap();
            let output = rig.buffer(Memory::Host, &[0; 7]);
            rig.launch(
                Dispatch::new(&kernel, [2, 3, 4], [7, 6, 5]).dynamic_lds_bytes(100),
                &output,
                &[],
            );
            assert_eq!(words(&output), [7, 6, 5, 14, 18, 20, 100], "{flags:?}");
        }
    });
}

#[test]
fn static_and_dynamic_shared_memory_add_up_to_the_limit() {
    let input: Vec<u32> = (0..256).collect();
    let expected: Vec<u32> = (0..256).map(|i| 255 - i + ((i ^ 128) << 16)).collect();
    on_every_gpu(|rig| {
        let kernel = rig.kernel("mirror");
        assert_eq!(kernel.info().static_lds_bytes, 1024);
        for dynamic in [1024, Kernel::MAX_LDS_BYTES - 1024] {
            let data = rig.buffer(Memory::Device, &input);
            let dispatch = Dispatch::new(&kernel, [1; 3], [256, 1, 1]).dynamic_lds_bytes(dynamic);
            // The kernel uses the last 1024 bytes of all.
            rig.launch(dispatch, &data, &dynamic.to_le_bytes());
            assert_eq!(words(&data), expected);
        }
    });
}

#[test]
fn dependent_dispatches_see_each_other_through_either_barrier() {
    on_every_gpu(|rig| {
        // One reads with vector loads, the other with scalar loads.
        let kernels = [rig.kernel("add"), rig.kernel("broadcast")];
        for barrier in [Barrier::Light, Barrier::Full] {
            let buffers = [(); 2].map(|()| rig.buffer(Memory::Device, &[0; 512]));
            let mut batch = rig.create_batch(BatchOptions::default().barrier(barrier));
            for round in 0..12 {
                record(
                    &mut batch,
                    &kernels[round % 3 / 2],
                    &buffers[round % 2],
                    &buffers[1 - round % 2],
                    round as u32,
                );
            }
            assert_eq!(batch.barriers(), 11);
            batch.submit().unwrap();
            assert_eq!(words(&buffers[0]), [66; 512]);
        }
    });
}

#[test]
fn only_conflicting_dispatches_are_kept_apart() {
    on_every_gpu(|rig| {
        let add = rig.kernel("add");
        let [a, b, c, d] = [(); 4].map(|()| rig.buffer(Memory::Device, &[1; 64]));
        let mut batch = rig.batch();
        for (from, to, barriers, why) in [
            (&a, &b, 0, "first"),
            (&a, &c, 0, "reads overlap"),
            (&d, &a, 1, "write after read"),
            (&b, &c, 1, "already behind a barrier"),
            (&d, &c, 2, "write after write"),
            (&c, &b, 3, "read after write"),
        ] {
            record(&mut batch, &add, from, to, 10);
            assert_eq!(batch.barriers(), barriers, "{why}");
        }
        batch.submit().unwrap();
        assert_eq!(
            [a, b, c, d].map(|buffer| words(&buffer)[63]),
            [11, 21, 11, 1]
        );
    });
}

#[test]
fn submissions_run_in_order_without_a_wait_between_them() {
    on_every_gpu(|rig| {
        let (mut batch, counter) = rig.counter(Memory::Device);
        // More than the kernel remembers.
        (0..40).for_each(|_| _ = batch.submit().unwrap());
        assert_eq!(words(&counter), [40; 64]);
    });
}

#[test]
fn a_batch_can_be_patched_extended_and_recorded_anew() {
    on_every_gpu(|rig| {
        let (add, broadcast) = (rig.kernel("add"), rig.kernel("broadcast"));
        let [from, to] = [(); 2].map(|()| rig.buffer(Memory::Device, &[5; 64]));
        let mut batch = rig.create_batch(BatchOptions::default().timestamps(true));
        let id = record(&mut batch, &add, &to, &to, 1);
        batch.submit().unwrap();
        batch
            .set_arguments(id, AMOUNT_OFFSET, &10_u32.to_le_bytes())
            .unwrap();
        batch.submit().unwrap();
        record(&mut batch, &add, &to, &to, 100);
        batch.submit().unwrap();
        batch.clear();
        record(&mut batch, &broadcast, &to, &from, 1000);
        batch.submit().unwrap();
        assert_eq!(words(&from), [5 + 1 + 10 + 110 + 1000; 64]);
    });
}

#[test]
fn a_kernel_sees_what_the_cpu_wrote_since_its_last_run() {
    on_every_gpu(|rig| {
        for memory in [Memory::Host, Memory::Device] {
            let (mut batch, counter) = rig.counter(memory);
            batch.submit().unwrap();
            counter
                .write(0, bytemuck::cast_slice(&[70_u32; 64]))
                .unwrap();
            batch.submit().unwrap();
            assert_eq!(words(&counter), [71; 64]);
        }
    });
}

#[test]
fn gpu_time_lies_within_host_time_and_is_absent_unless_asked_for() {
    on_every_gpu(|rig| {
        let (mut untimed, counter) = rig.counter(Memory::Device);
        let mut timed = rig.create_batch(BatchOptions::default().timestamps(true));
        record(&mut timed, &rig.kernel("add"), &counter, &counter, 1);
        assert_eq!(timed.gpu_time().unwrap(), None);

        let start = Instant::now();
        timed.submit().unwrap();
        let time = timed.gpu_time().unwrap().unwrap();
        assert!(time > Duration::ZERO && time <= start.elapsed(), "{time:?}");
        untimed.submit().unwrap();
        assert_eq!(untimed.gpu_time().unwrap(), None);
    });
}

#[test]
fn global_variables_are_relocated_and_order_their_dispatches() {
    on_every_gpu(|rig| {
        let count = rig
            .kernel_from(include_str!("variables.cl"), "count")
            .unwrap();
        let outputs = [(); 2].map(|()| rig.buffer(Memory::Host, &[0]));
        let mut batch = rig.batch();
        for output in &outputs {
            let dispatch = Dispatch::new(&count, [1; 3], [1; 3]);
            batch
                .dispatch(
                    &dispatch
                        .arguments(&output.address().to_le_bytes())
                        .buffers(&[(output, Access::Write)]),
                )
                .unwrap();
        }
        batch.submit().unwrap();
        assert_eq!(outputs.map(|output| words(&output)[0]), [41, 42]);
    });
}

#[test]
fn threads_share_a_device() {
    on_every_gpu(|rig| {
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let (mut batch, counter) = rig.counter(Memory::Device);
                    for round in 1..5 {
                        batch.submit().unwrap();
                        assert_eq!(words(&counter), [round; 64]);
                    }
                });
            }
        });
    });
}

#[test]
fn a_series_is_the_same_as_its_dispatches_one_by_one() {
    on_every_gpu(|rig| {
        let (add, counter) = (rig.kernel("add"), rig.buffer(Memory::Device, &[0; 64]));
        let amounts = Vec::from_iter((1..=20_u32).map(u32::to_le_bytes));
        let [mut series, mut singles] = [(); 2].map(|()| rig.batch());
        let arguments = [counter.address(), counter.address(), 0];
        let buffers = [(&counter, Access::Write)];
        let dispatch = Dispatch::new(&add, [1; 3], [64, 1, 1])
            .arguments(bytemuck::bytes_of(&arguments))
            .buffers(&buffers);
        let patches = amounts.iter().map(|amount| &amount[..]);
        (series.dispatch_series(&dispatch, AMOUNT_OFFSET, patches)).unwrap();
        record(&mut series, &add, &counter, &counter, 1000);
        (0..21).for_each(|_| _ = singles.dispatch(&dispatch).unwrap());
        let counts = |batch: &Batch| (batch.len(), batch.barriers(), batch.dwords());
        assert_eq!(counts(&series), counts(&singles));
        series.submit().unwrap();
        assert_eq!(words(&counter), [1210; 64]);

        let too_long = [&[0; 4][..], &[0; 4], &[0; 5]].into_iter();
        let error = series.dispatch_series(&dispatch, AMOUNT_OFFSET, too_long);
        assert_says(&error.unwrap_err(), &["5 bytes at offset 16"]);
    });
}

#[test]
fn a_started_copy_follows_the_work_on_its_buffers_and_is_seen_by_the_next() {
    on_every_gpu(|rig| {
        let (mut batch, counter) = rig.counter(Memory::Device);
        let [from, to] = [[40; 64], [0; 64]].map(|words| rig.buffer(Memory::Host, &words));
        from.start_copy(&counter, 0..256).unwrap();
        batch.submit().unwrap();
        let job = counter.start_copy(&to, 0..256).unwrap();
        batch.submit().unwrap();
        rig.wait(job).unwrap();
        assert!(rig.has_ended(job).unwrap());
        assert_eq!([words(&to), words(&counter)], [[41; 64], [42; 64]]);
        assert_says(&to.start_copy(&to, 0..4).unwrap_err(), &["two buffers"]);
        assert_says(&to.start_copy(&from, 1..257).unwrap_err(), &["do not fit"]);
    });
}

#[test]
fn invocations_keep_their_own_scratch_across_dispatches_that_overlap() {
    on_every_gpu(|rig| {
        let picks: Vec<u32> = (0..512).map(|i| i * 7 % 100).collect();
        let mut batch = rig.batch();
        let mut kernels = Vec::from(["small_table", "large_table"].map(|name| rig.kernel(name)));
        // Recorded again, it begins with the same kernel, and then with another.
        let orders = [[0, 0, 1, 0], [0, 1, 1, 1], [1, 0, 0, 1]];
        for order in orders {
            batch.clear();
            let buffers = order.map(|which| {
                let buffer = rig.buffer(Memory::Device, &picks);
                let (address, accesses) =
                    (buffer.address().to_le_bytes(), [(&buffer, Access::Write)]);
                let dispatch = Dispatch::new(&kernels[which], [2, 1, 1], [256, 1, 1]);
                batch
                    .dispatch(&dispatch.arguments(&address).buffers(&accesses))
                    .unwrap();
                buffer
            });
            if order == orders[2] {
                // The batch alone keeps the rings.
                kernels.clear();
            }
            assert_eq!(batch.barriers(), 0);
            batch.submit().unwrap();
            let expected: Vec<u32> = (0..).zip(&picks).map(|(i, pick)| i << 16 | pick).collect();
            buffers
                .iter()
                .for_each(|buffer| assert_eq!(words(buffer), expected));
        }
    });
}

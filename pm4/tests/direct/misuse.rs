//! Wrong calls are refused before they reach the GPU.

use gpuderby_pm4::*;

use crate::rig::*;

#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(result: Result<T>, reason: &str) {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::InvalidArgument(_)), "{error}");
    assert_says(&error, &[reason]);
}

#[test]
fn an_impossible_dispatch_is_refused_and_leaves_the_batch_usable() {
    on_simulated("gfx1100", DeviceOptions::default(), |rig, _| {
        let (mut batch, counter) = rig.counter(Memory::Host);
        let (nothing, add) = (rig.kernel("nothing"), rig.kernel("add"));
        let sized = |size| Dispatch::new(&nothing, [1; 3], size);
        let grid = |groups| Dispatch::new(&nothing, groups, [64, 1, 1]);
        for (dispatch, reason) in [
            (sized([0, 1, 1]), "not between 1 and 64"),
            (sized([1 << 16, 1 << 16, 64]), "not between 1 and 64"),
            (sized([8, 8, 1]), "compiled for work-groups of [64, 1, 1]"),
            (grid([1, 0, 1]), "a grid of [1, 0, 1]"),
            (grid([1, 1, 65_536]), "65535"),
            (grid([1 << 26, 1, 1]), "67108863"),
            (
                grid([1; 3]).dynamic_lds_bytes(65_537),
                "65537 bytes of shared memory",
            ),
            (grid([1; 3]).arguments(&[0]), "0 bytes of arguments, not 1"),
            (
                Dispatch::new(&add, [1; 3], [64, 1, 1]).arguments(&[0; 19]),
                "20 bytes of arguments, not 19",
            ),
        ] {
            assert_invalid(batch.dispatch(&dispatch), reason);
        }
        batch.dispatch(&grid([1, 65_535, 1])).unwrap();
        batch.submit().unwrap();
        assert_eq!((batch.len(), words(&counter)), (2, vec![1; 64]));
    });
}

#[test]
fn another_devices_kernel_or_buffer_is_refused() {
    on_simulated("gfx1100", DeviceOptions::default(), |rig, _| {
        let other = Rig(Device::open(&rig.info().node, DeviceOptions::default()).unwrap());
        let (ours, theirs, buffer) = (
            rig.kernel("nothing"),
            other.kernel("nothing"),
            other.buffer(Memory::Host, &[0]),
        );
        let dispatch = |kernel| Dispatch::new(kernel, [1; 3], [64, 1, 1]);
        assert_invalid(rig.batch().dispatch(&dispatch(&theirs)), "another device");
        assert_invalid(
            rig.batch()
                .dispatch(&dispatch(&ours).buffers(&[(&buffer, Access::Read)])),
            "another device",
        );
    });
}

#[test]
fn access_beyond_a_buffer_or_the_arguments_is_refused() {
    on_simulated("gfx1100", DeviceOptions::default(), |rig, _| {
        let buffer = rig.buffer(Memory::Device, &[0; 64]);
        assert_invalid(
            buffer.write(255, &[0; 2]),
            "2 bytes at offset 255 do not fit a buffer of 256",
        );
        assert_invalid(buffer.read(u64::MAX, &mut [0]), "do not fit");
        assert_invalid(buffer.write_by_packet(256, 0), "do not fit");
        assert_invalid(buffer.write_by_packet(2, 0), "multiple of 4");

        let mut batch = rig.batch();
        let id = record(&mut batch, &rig.kernel("add"), &buffer, &buffer, 0);
        assert_invalid(batch.set_arguments(id, 17, &[0; 4]), "do not fit 20 bytes");
        assert_invalid(batch.set_arguments(id, usize::MAX, &[0]), "do not fit");
        batch.clear();
        assert_invalid(batch.set_arguments(id, 0, &[0]), "no dispatch 0");
    });
}

#[test]
fn a_kernel_that_cannot_run_here_is_refused_by_what_it_needs() {
    on_simulated("gfx1100", DeviceOptions::default(), |rig, _| {
        let load = |target, flags, name| {
            rig.load(
                &CodeObject::parse(&object(KERNELS, target, flags)).unwrap(),
                name,
            )
        };
        for (result, reason) in [
            (
                load("gfx11-generic", &["-DHUGE_TABLE"], "huge_table"),
                "bytes of scratch memory an invocation; the limit is 131056",
            ),
            (load("gfx11-generic", &[], "needs_queue"), "an HSA queue"),
            (
                load("gfx12-generic", &[], "add"),
                "compiled for gfx12-generic, but this GPU runs gfx1100 or gfx11-generic",
            ),
            (load("gfx1101", &[], "add"), "compiled for gfx1101"),
            (load("gfx942", &[], "add"), "compiled for gfx942"),
        ] {
            let error = result.unwrap_err();
            assert!(matches!(error, Error::UnsupportedKernel(_)), "{error}");
            assert_says(&error, &[reason]);
        }
        assert_invalid(
            load("gfx11-generic", &[], "subtract"),
            "no kernel \"subtract\", only [\"nothing\", \"add\"",
        );
    });
}

//! Where memory lies, and how it is aligned.

use gpuderby_pm4::*;

use crate::rig::*;

#[test]
fn buffers_that_overflow_an_apus_video_memory_stay_where_they_are() {
    on_simulated("gfx90c", DeviceOptions::default(), |rig, inspector| {
        let sensors = Sensors::open(&rig.info().node).unwrap();
        let _held = [(); 2].map(|()| rig.create_buffer(40 << 20, Memory::Device).unwrap());
        assert_eq!(inspector.buffers().last().unwrap().heap, "GTT");
        let (mut batch, counter) = rig.counter(Memory::Device);
        batch.submit().unwrap();
        assert_eq!(
            (words(&counter), sensors.bytes_moved()),
            (vec![1; 64], Some(0))
        );
    });
}

#[test]
fn a_buffer_is_aligned_to_the_largest_power_of_two_within_it_up_to_a_fragment() {
    on_simulated("gfx1100", DeviceOptions::default(), |rig, inspector| {
        let sizes = [
            (1, 4096),
            (9000, 8192),
            (700_000, 1 << 19),
            (9 << 20, 2 << 20),
        ];
        for (size, alignment) in sizes {
            let buffer = rig.create_buffer(size, Memory::Device).unwrap();
            let in_memory = inspector.buffers().last().unwrap().alignment;
            assert_eq!((in_memory, buffer.address() % alignment), (alignment, 0));
        }
    });
}

#[test]
fn arguments_lie_in_video_memory_but_a_huge_batch_leaves_a_small_bar_alone() {
    for (spec, in_vram) in [("gfx1100", 6), ("gfx1030", 5), ("gfx1036", 0)] {
        on_simulated(spec, DeviceOptions::default(), |rig, inspector| {
            let (add, buffer) = (rig.kernel("add"), rig.buffer(Memory::Host, &[0; 64]));
            let (mut batch, before) = (rig.batch(), inspector.buffers().len());
            while inspector.counters().buffers < before + 6 {
                record(&mut batch, &add, &buffer, &buffer, 1);
            }
            let chunks = inspector.buffers().split_off(before);
            let visible = chunks.iter().take_while(|it| it.heap == "visible VRAM");
            assert_eq!(visible.count(), in_vram, "{spec}");
        });
    }
}

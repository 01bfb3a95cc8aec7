//! Every prebuilt kernel on every generation. The program would choose a large tile only for work
//! that fills the GPU, so this drives the library itself.

use gpuderby::kernel::builtin::PREBUILT;
use gpuderby::ops::Request;
use gpuderby::path::direct::Direct;
use gpuderby::path::{PathKind, gpu};
use gpuderby::race::{Entry, GpuLane, Status, race};
use gpuderby::store::Variant;

#[test]
fn every_prebuilt_kernel_is_right_on_every_generation() {
    let works = [
        ("gemm m=37 n=61 k=19 alpha=1.7 beta=0.3", "t64x64-r4x4-s16"),
        ("gemm m=63 n=125 k=19 trans_a=1 beta=-1", "t64x128-r8x8-s8"),
        ("gemm m=127 n=125 k=19 trans_b=1 beta=2", "t128x128-r8x8-s8"),
        ("conv2d c=2 h=7 w=9 k=37 pad=1", "t64x64-r4x4-s16"),
        ("conv2d c=2 h=9 w=13 k=63 pad=1", "t64x128-r8x8-s8"),
        (
            "conv2d c=2 h=17 w=25 k=127 pad=1 stride=2",
            "t128x128-r8x8-s8",
        ),
        ("axpy n=1027 alpha=1.7", "g256"),
    ];
    gpuderby_sim::activate("gfx900+gfx1010+gfx1030+gfx1100+gfx1151+gfx1201").unwrap();
    let gpus = gpu::list_render_nodes();
    assert_eq!(gpus.len(), 6);
    for gpu in gpus {
        let lane = GpuLane::new(Direct::open(Some(&gpu), &Default::default()).unwrap());
        let mut entries = [Entry::new(PathKind::Direct, Ok(Box::new(lane)))];
        for (words, variant) in works {
            let work = words.parse::<Request>().unwrap().work().unwrap();
            let name = format!("{}-{variant}", work.chain.name());
            let kernel = PREBUILT.iter().find(|it| it.to_string() == name).unwrap();
            entries[0].choice.variant = Variant::Kernel(*kernel);
            let outcome = race(&work, &mut entries, &Default::default(), |_| {})
                .outcomes
                .remove(0);
            assert_eq!(
                outcome.status,
                Status::Ok,
                "{words} on {}: {:?}",
                gpu.name,
                outcome.reason
            );
            assert_eq!(outcome.setup.unwrap().variant, variant);
        }
    }
}

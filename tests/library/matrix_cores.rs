//! The built-in kernels for matrix cores, on shapes that take each of their ways through memory.

use std::sync::Arc;

use gpuderby::exec::GpuContext;
use gpuderby::ops::Form;
use gpuderby::path::vulkan::Vulkan;
use gpuderby::path::{Path, gpu};
use gpuderby::work::Variant;

use crate::operations::{assert_right_in, with_values};
use crate::support::{alone_on, child, direct, entrant, role, use_mesa_25, work};

const WORKS: [&str; 14] = [
    "gemm m=1 n=1 k=1",
    "gemm m=3 n=2 k=0 beta=2",
    "gemm m=64 n=128 k=70 alpha=-1.5 beta=0.3 bias=1 activation=gelu",
    "gemm m=66 n=130 k=64 trans_a=1 trans_b=1",
    "gemm m=65 n=129 k=65 trans_b=1 lda=67 ldb=66",
    "gemm m=65 n=131 k=33 trans_a=1 activation=relu",
    // Its integers cancel, which matrix cores do not add exactly.
    "gemm m=3 n=5 k=1100 beta=1",
    "conv2d n=2 c=5 h=9 w=11 k=66 pad=1 bias=1 batch_norm=1 activation=relu",
    "conv2d c=8 h=12 w=13 k=20 groups=2 stride=2,1 dilation=1,2 pad=3",
    "conv2d c=34 h=8 w=16 k=64 r=1 s=1",
    "conv2d c=1 h=0 k=2 pad=2",
    "distances q=64 n=128 d=70",
    "distances q=3 n=131 d=33 metric=dot",
    "search q=9 n=200 d=40 k=5",
];

#[test]
fn every_shape_is_right_in_both_sizes_of_wave() {
    alone_on(&["gfx1100", "gfx1201"], |gpu| {
        assert_every_shape_is_right(direct(gpu))
    });
}

#[test]
#[ignore = "needs scripts/fetch-mesa25"]
fn so_it_is_through_radv_25() {
    if role().is_some() {
        let gpu = &gpu::list_render_nodes()[0];
        return assert_every_shape_is_right(Vulkan::open(Some(gpu), Default::default()).unwrap());
    }
    let mut command = child("matrix_cores::so_it_is_through_radv_25", "radv");
    use_mesa_25(command.arg("--ignored").env("GPUDERBY_SIM", "gfx1100"));
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(
        stdout.contains(" 1 passed") && !stderr.contains("gpuderby-sim:"),
        "{stdout}{stderr}"
    );
}

fn assert_every_shape_is_right(path: impl Path) {
    let limits = path.limits().clone();
    let mut entrants = [entrant(path.kind(), Arc::new(GpuContext::new(path)))];
    // Subnormal factors set a coarser unit for the sum than their size would.
    let special = |x: f32| match x {
        0.999.. => f32::INFINITY,
        ..-0.999 => f32::NAN,
        _ => x * 1e-6,
    };
    for words in WORKS {
        let work = work(&format!("{words} dtype=f16"));
        let operation = work.chain.last();
        let mut configs = operation.rivals(&limits);
        configs.push(operation.default_config(&limits));
        configs.retain(|config| config.name.starts_with("matrix"));
        assert_eq!(configs.len(), 2, "{words}");
        let odd = with_values(work.clone(), special);
        for (config, work) in configs.into_iter().zip([&work, &odd]) {
            entrants[0].choice.variant = Variant::Kernel(config);
            assert_right_in(Form::Fused, work, &mut entrants);
        }
    }
}

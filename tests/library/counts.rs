//! What the kernels execute, by the simulator's counters, and what RADV makes of them.

use gpuderby::exec;
use gpuderby::ops::gpu::matrix_cores::Fragments;
use gpuderby::ops::gpu::products::{Method, Tiling};
use gpuderby::path::gpu::{self, Gpu};
use gpuderby::path::vulkan::Vulkan;
use gpuderby::path::{Path, PathKind, Program};
use gpuderby::tensor::slices;
use gpuderby::work::{Choice, Variant, Work};
use gpuderby_sim::Inspector;
use gpuderby_sim::shader::Counters;

use crate::support::{alone_on, child, direct, role, use_mesa_25, work};

/// The generations that Mesa 22 knows. At the sight of a later one it lists no device at all.
const CHIPS: [&str; 4] = ["gfx900", "gfx1010", "gfx1030", "gfx1100"];
const COMPILERS: [PathKind; 2] = [PathKind::Direct, PathKind::Vulkan];

/// Runs work once, and gives how much each count grew.
fn count(work: &Work, gpu: &Gpu, choice: Choice) -> impl Fn(fn(&Counters) -> u64) -> f64 + use<> {
    let total = || {
        let mut total = Counters::default();
        Inspector::all()
            .iter()
            .for_each(|node| total += node.counters().shader);
        total
    };
    let context = exec::open(choice.path, &gpu.clone().into(), &Default::default()).unwrap();
    let mut candidate = context.prepare(&work.chain, &choice).unwrap();
    candidate.upload(&slices(&work.inputs)).unwrap();
    let before = total();
    candidate.run(Default::default()).unwrap();
    let after = total();
    move |field| (field(&after) - field(&before)) as f64
}

/// A few tiles of sgemm 1024 and of ResNet-50's 3x3 layer, in the tilings that those get.
fn assert_products_are_efficient(gpu: &Gpu, path: PathKind) {
    for (words, terms, tilings) in [
        (
            "gemm m=128 n=128 k=1024",
            1024,
            [Tiling::LARGE, Tiling::WIDE, Tiling::SMALL].as_slice(),
        ),
        (
            "gemm m=128 n=128 k=1024 trans_a=1 trans_b=1",
            1024,
            &[Tiling::LARGE],
        ),
        ("conv2d c=64 h=16 w=56 k=64 pad=1", 576, &[Tiling::WIDE]),
    ] {
        let work = work(words);
        for &tiling in tilings {
            let config = Method::Tiled(tiling).config(work.chain.last().name());
            let counted = count(&work, gpu, Choice::of(path, Variant::Kernel(config)));
            let what = format!("{words} in {tiling} on {}, {path}", gpu.name);
            let loaded = counted(|it| it.vector_bytes_loaded);
            let shares = [
                counted(|it| it.multiply_adds) / counted(|it| it.lane_operations),
                counted(|it| it.wide_bytes_loaded) / loaded,
                loaded / counted(|it| it.sector_bytes_loaded),
                counted(|it| it.paired_instructions) / counted(|it| it.vector_instructions),
            ];
            // RADV's waves of 64 need no pairs.
            let can_pair = path == PathKind::Direct
                && gpu
                    .chip
                    .as_deref()
                    .is_some_and(|it| ["gfx1100", "gfx1201"].contains(&it));
            let least = [0.75, 0.99, 0.9, if can_pair { 0.3 } else { 0.0 }];
            assert!(
                shares
                    .iter()
                    .zip(least)
                    .all(|(&share, least)| share >= least),
                "{what}: {shares:?}"
            );
            // With a single stage in shared memory, each would need two.
            let barriers = counted(|it| it.barriers) / counted(|it| it.waves);
            assert_eq!(barriers, f64::from(terms / tiling.stage_depth), "{what}");
        }
    }
}

#[test]
fn products_are_mostly_multiply_adds_on_wide_coalesced_loads() {
    alone_on(&CHIPS, |gpu| {
        COMPILERS
            .into_iter()
            .for_each(|path| assert_products_are_efficient(gpu, path))
    });
}

#[test]
fn so_they_are_on_gfx12() {
    alone_on(&["gfx1201"], |gpu| {
        assert_products_are_efficient(gpu, PathKind::Direct)
    });
}

#[test]
fn a_tile_of_f16_gemm_1024_is_nearly_all_matrix_instructions() {
    alone_on(&["gfx1100", "gfx1151", "gfx1201"], |gpu| {
        let config = Method::Matrix(Fragments::LARGE[0]).config("gemm");
        let whole = work("gemm m=1024 n=1024 k=1024 dtype=f16");
        let limits = direct(gpu).limits().clone();
        assert_eq!(whole.chain.last().default_config(&limits), config);

        let choice = Choice::of(PathKind::Direct, Variant::Kernel(config));
        let counted = count(&work("gemm m=128 n=128 k=1024 dtype=f16"), gpu, choice);
        let matrix = counted(|it| it.matrix_instructions);
        let others = counted(|it| it.vector_instructions + it.memory_instructions) - matrix;
        assert!(4096.0 * matrix >= 0.95 * counted(|it| it.multiply_adds));
        assert!(
            others <= 2.5 * matrix,
            "{} on {}",
            others / matrix,
            gpu.name
        );
        assert_eq!(
            counted(|it| it.wide_bytes_loaded),
            counted(|it| it.vector_bytes_loaded)
        );
    });
}

#[test]
fn streams_move_little_more_than_each_array_once() {
    alone_on(&["gfx1030"], |gpu| {
        let works = [
            "axpy n=20000 alpha=2",
            "scal n=20000 alpha=2",
            "dot n=20000",
            "nrm2 n=20000",
            "gemv m=128 n=1024",
            "gemv m=1024 n=128 trans_a=1",
        ];
        for (words, dtype) in works.into_iter().flat_map(|it| [(it, "f32"), (it, "f16")]) {
            let work = work(&format!("{words} dtype={dtype}"));
            for path in COMPILERS {
                let counted = count(&work, gpu, Choice::new(path));
                let moved = counted(|it| it.vector_bytes_loaded + it.bytes_stored);
                let ratio = moved / work.chain.last().bytes() as f64;
                assert!(
                    (1.0..=1.05).contains(&ratio),
                    "{words} in {dtype} on {path}: {ratio}"
                );
            }
        }
    });
}

#[test]
fn radv_spills_nothing_of_any_prebuilt_kernel() {
    if let Some(chip) = role() {
        gpuderby_sim::activate(&chip).unwrap();
        let mut radv = Vulkan::open(gpu::list_render_nodes().first(), Default::default()).unwrap();
        for shader in gpuderby::prebuilt_shaders() {
            let (limits, size) = (radv.limits(), shader.subgroup_size());
            if shader.module().ends_with("-matrix") && limits.matrix_shapes.is_empty()
                || size.is_some_and(|size| !limits.subgroup_sizes.contains(&size))
                // The same as one that asks for no size.
                || !shader.module().ends_with("-matrix") && size.is_some() && size == limits.wave_size
            {
                continue;
            }
            eprintln!("Loading {shader}");
            Program::load(&mut radv, &shader.kernel().unwrap()).unwrap();
        }
        return;
    }
    for chip in CHIPS {
        assert_radv_spills_nothing(chip, |_| {});
    }
}

#[test]
#[ignore = "needs scripts/fetch-mesa25"]
fn nor_does_radv_25_spill_on_gfx12_or_on_matrix_cores() {
    for chip in ["gfx1100", "gfx1201"] {
        assert_radv_spills_nothing(chip, use_mesa_25);
    }
}

fn assert_radv_spills_nothing(chip: &str, choose_mesa: fn(&mut std::process::Command)) {
    let mut command = child("counts::radv_spills_nothing_of_any_prebuilt_kernel", chip);
    command
        .env("RADV_DEBUG", "shaderstats,nocache")
        .env("GPUDERBY_CACHE", "off");
    choose_mesa(&mut command);
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    let reports = Vec::from_iter(log.split("Loading ").skip(1));
    let usual = gpuderby::prebuilt_shaders().into_iter();
    assert!(reports.len() >= usual.filter(|it| it.subgroup_size().is_none()).count());
    for report in reports {
        for line in ["Spilled SGPRs: 0", "Spilled VGPRs: 0", "Scratch size: 0"] {
            assert!(report.lines().any(|it| it == line), "on {chip}: {report}");
        }
    }
}

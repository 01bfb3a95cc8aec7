//! Deletes each barrier and each wait in turn from compiled kernels. The checker must object to
//! exactly those deletions that `redundancy.rs` cannot prove harmless.

use std::collections::BTreeMap;
use std::path::Path;

use gpuderby_sim::isa::Generation;

use super::compiled::{ARGUMENTS, BUFFERS, load, load_object};
use super::machine::{DATA, Machine};
use super::redundancy::Trace;
use super::{Target, hazards};

const S_NOP: u32 = 0xbf80_0000;

/// Some of the library's kernels: the name, the group size, the bindings and the push constants.
const PREBUILT: [(&str, [u32; 3], u64, &[u32]); 4] = [
    ("transpose", [16, 16, 1], 2, &[0, 16, 16]),
    (
        "reduce-256",
        [256, 1, 1],
        3,
        &[0, 2046, 2, 0, 1, 0, 1, 0, 1, 0],
    ),
    (
        "select_best",
        [256, 1, 1],
        4,
        &[0, 1, 500, 8, 0, 512, 8, 0, 1],
    ),
    (
        "gemm-16-16-1-1-16",
        [16, 16, 1],
        5,
        &[
            64,
            64,
            0,
            0,
            48,
            48,
            1,
            64,
            1,
            64 * 48,
            48 * 64,
            0x3f80_0000,
            0x3f80_0000,
            48,
            1,
            0,
            0,
            0,
            0,
        ],
    ),
];

fn fill(machine: &mut Machine, address: u64, words: usize, random: &mut fastrand::Rng) {
    machine.write(
        address,
        &Vec::from_iter((0..words).map(|_| random.f32() + 0.5)),
    );
}

fn prebuilt(random: &mut fastrand::Rng) -> Vec<(String, Target, Machine)> {
    const BYTES: u64 = 0x4000;
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shaders/prebuilt");
    let mut all = Vec::new();
    for (family, target) in [
        ("gfx9", Target::GFX9),
        ("gfx10-1", Target::wave32(Generation::Gfx10_1)),
        ("gfx10-3", Target::GFX10_3),
        ("gfx11", Target::GFX11),
        ("gfx12", Target::GFX12),
    ] {
        for (name, group_size, bindings, constants) in PREBUILT {
            let object =
                std::fs::read(folder.join(format!("{name}.{family}-generic.hsaco"))).unwrap();
            let mut machine = load_object(target, &object, "");
            for binding in 0..bindings {
                let address = DATA + 0x1000 + binding * BYTES;
                machine.write(ARGUMENTS + 16 * binding, &[address, BYTES]);
                fill(&mut machine, address, BYTES as usize / 4, random);
            }
            machine.write(
                ARGUMENTS + 16 * bindings,
                &[&[1, 1, 1, 0], constants].concat(),
            );
            machine.dispatch.num_thread = group_size;
            all.push((name.into(), target, machine));
        }
    }
    all
}

fn from_clang(random: &mut fastrand::Rng) -> Vec<(String, Target, Machine)> {
    let mut all = Vec::new();
    for target in Target::all() {
        for name in [
            "scan",
            "through_a_buffer",
            "histogram",
            "neighbouring_bytes",
        ] {
            let mut machine = hazards::kernel(target, name);
            machine.dispatch.groups = [1; 3];
            all.push((name.into(), target, machine));
        }
    }
    for target in [Target::GFX9, Target::GFX10_3, Target::GFX11, Target::GFX12] {
        // Two rounds of its loop are enough.
        let source = include_str!("sgemm.cl").replace("depth < n;", "depth < n / 8;");
        let mut machine = load(target, &source);
        machine.write(ARGUMENTS + 24, &[128]);
        for address in &BUFFERS[..2] {
            fill(&mut machine, *address, 128 * 128, random);
        }
        machine.dispatch.num_thread = [16, 16, 1];
        all.push(("sgemm".into(), target, machine));
    }
    all
}

fn delete_each(kernels: Vec<(String, Target, Machine)>) {
    let mut counts = BTreeMap::new();
    for (name, target, machine) in kernels {
        assert_eq!(machine.clone().findings(), [], "{name} on {target:?}");
        let trace = Trace::of(target, machine.clone());
        assert!(trace.is_safe_without(&[]), "{name} on {target:?}");
        for (kind, text, addresses) in trace.barriers_and_waits() {
            let mut mutant = machine.clone();
            addresses.iter().for_each(|&at| mutant.write(at, &[S_NOP]));
            let (_, findings) = mutant.check();
            let is_hazard =
                |rule: &str| ["shared-race", "buffer-race", "missing-wait"].contains(&rule);
            let is_caught = findings.iter().any(|it| is_hazard(&it.rule));
            assert!(
                is_caught != trace.is_safe_without(&addresses),
                "{name} on {target:?}, without `{text}` at +{:#x}: {findings:#?}",
                addresses[0] - machine.dispatch.program
            );
            *counts
                .entry((kind, if is_caught { "caught" } else { "redundant" }))
                .or_insert(0) += 1;
        }
    }
    println!("{counts:?}");
    for kind in ["barrier", "wait"] {
        assert!(counts[&(kind, "caught")] > 30, "{counts:?}");
    }
}

#[test]
fn every_needed_barrier_and_wait_of_the_prebuilt_kernels_is_missed() {
    delete_each(prebuilt(&mut fastrand::Rng::with_seed(13)));
}

#[test]
fn every_needed_barrier_and_wait_from_clang_is_missed() {
    delete_each(from_clang(&mut fastrand::Rng::with_seed(14)));
}

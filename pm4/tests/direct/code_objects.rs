//! Reading code objects, sound and damaged.

use gpuderby_pm4::*;

use crate::clang;
use crate::rig::*;

#[test]
fn a_kernels_arguments_and_limits_are_read_for_every_generation() {
    for generation in Generation::ALL {
        let object = CodeObject::parse(&object(KERNELS, generation.generic_target(), &[])).unwrap();
        assert_eq!(object.target(), Some(generation.generic_target()));
        let mirror = object.kernel("mirror").unwrap();
        let arguments: Vec<_> = mirror
            .arguments
            .iter()
            .map(|each| (each.offset, each.size, each.kind))
            .collect();
        assert_eq!(
            arguments,
            [
                (0, 8, ArgumentKind::Buffer),
                (8, 4, ArgumentKind::SharedMemory)
            ]
        );
        assert_eq!(
            (mirror.argument_bytes, mirror.required_workgroup_size),
            (12, Some([256, 1, 1]))
        );
        assert_eq!(
            mirror.wave_size,
            if *generation == Generation::Gfx9 {
                64
            } else {
                32
            }
        );
    }
}

#[test]
fn every_chips_number_is_the_one_that_clang_writes() {
    let listing = std::process::Command::new("clang-22")
        .args([
            "-target",
            "amdgcn-amd-amdhsa",
            "-nogpulib",
            "--print-supported-cpus",
        ])
        .output();
    let listing = String::from_utf8(listing.unwrap().stderr).unwrap();
    let chips: Vec<_> = listing.split_whitespace().filter_map(Chip::named).collect();
    assert_eq!(chips.len(), 26);
    for chip in chips {
        let object = CodeObject::parse(&clang::compile(
            "kernel void empty(void) {}",
            chip.name(),
            &[],
        ))
        .unwrap();
        assert_eq!(object.target(), Some(chip.name()));
    }
}

#[test]
fn other_kinds_of_file_are_named() {
    let sound = object(KERNELS, "gfx11-generic", &[]);
    let patched = |at: usize, byte| [&sound[..at], &[byte], &sound[at + 1..]].concat();
    for (bytes, reason) in [
        (Vec::new(), "not an ELF file"),
        (
            b"__CLANG_OFFLOAD_BUNDLE__".to_vec(),
            "--no-gpu-bundle-output",
        ),
        (patched(18, 62), "not for an AMD GPU"),
        (patched(7, 66), "amdgcn-amd-amdhsa"),
        (patched(8, 1), "version 3 is not supported"),
        (patched(16, 1), "not linked"),
    ] {
        assert_says(&CodeObject::parse(&bytes).unwrap_err(), &[reason]);
    }
}

#[test]
fn every_truncation_is_an_error() {
    let sound = object(include_str!("variables.cl"), "gfx11-generic", &[]);
    for length in 0..sound.len() {
        assert!(
            matches!(
                CodeObject::parse(&sound[..length]),
                Err(Error::InvalidCodeObject(_))
            ),
            "{length}"
        );
    }
}

/// A null GPU runs nothing, so whatever is accepted can be taken as far as a submission.
#[test]
fn no_damaged_byte_causes_a_panic() {
    on_simulated("gfx1100,null", DeviceOptions::default(), |rig, _| {
        let mut batch = rig.batch();
        for (source, name) in [
            (include_str!("variables.cl"), "count"),
            (include_str!("sizes.cl"), "sizes"),
        ] {
            let mut bytes = object(source, "gfx11-generic", &[]);
            let mut run = |bytes: &[u8]| {
                let kernel = rig.load(&CodeObject::parse(bytes)?, name)?;
                batch.clear();
                batch.dispatch(&Dispatch::new(&kernel, [1; 3], [1; 3]).arguments(&[0; 8]))?;
                batch.submit()
            };
            run(&bytes).unwrap();
            let mut refused = 0;
            for (at, flip) in (0..bytes.len()).flat_map(|at| [(at, 0x01), (at, 0xFF)]) {
                bytes[at] ^= flip;
                if let Err(error) = run(&bytes) {
                    assert_says(&error, &[]);
                    refused += 1;
                }
                bytes[at] ^= flip;
            }
            assert!(refused > 100);
        }
    });
}

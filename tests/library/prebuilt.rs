//! The files of `shaders/prebuilt`.

use std::collections::BTreeSet;
use std::process::Command;

use gpuderby::kernel::needs::Needs;
use gpuderby::kernel::prebuilt::{self, FILES, SPIRV};
use gpuderby::kernel::{amdgpu, glsl, opengl};
use gpuderby::ops::gpu::products::{self, Tiling};
use gpuderby::prebuilt_shaders;
use gpuderby::select::Summary;
use gpuderby_pm4::CodeObject;

/// What a tool prints of a file, if it accepts it.
fn judged_by(tool: &str, arguments: &[&str], contents: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    let output = Command::new(tool).args(arguments).arg(file.path()).output();
    let output = output.unwrap_or_else(|error| panic!("{tool}: {error}"));
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn they_are_up_to_date() {
    let mut wanted = BTreeSet::new();
    for shader in prebuilt_shaders() {
        let (kernel, (module, digest)) = (shader.kernel().unwrap(), shader.digests());
        if wanted.insert((module, SPIRV, String::new())) {
            let fresh = glsl::compile(shader.module(), &shader.text()).unwrap();
            assert!(
                kernel.spirv() == fresh,
                "{shader}: run scripts/build-shaders"
            );
        }
        for (target, ir) in prebuilt::ir(&kernel).unwrap() {
            wanted.insert((digest, target, amdgpu::fingerprint(&ir, target)));
        }
    }
    let found = FILES
        .iter()
        .map(|file| (file.digest, file.target, file.inputs.to_owned()));
    assert!(
        BTreeSet::from_iter(found) == wanted,
        "shaders/prebuilt is stale: run scripts/build-shaders"
    );
}

#[test]
fn each_kernel_is_valid_spirv_for_vulkan_and_for_opengl() {
    for shader in prebuilt_shaders() {
        let kernel = shader.kernel().unwrap();
        let validate = |spirv: &[u32], environment| {
            let bytes = bytemuck::cast_slice(spirv);
            judged_by("spirv-val", &["--target-env", environment], bytes);
        };
        // Debian 12's validator is older than cooperative matrices. RADV runs these in `matrix_cores`.
        if Needs::of(&kernel).unwrap().has_matrices() {
            continue;
        }
        validate(kernel.spirv(), "vulkan1.1");
        // No plan gives OpenGL a kernel that uses subgroups.
        if !shader.module().ends_with("-subgroups") && shader.subgroup_size().is_none() {
            validate(&opengl::to_spirv(&kernel).unwrap(), "opengl4.5");
        }
    }
}

#[test]
fn each_object_is_for_its_target_with_no_scratch_spill_or_hidden_argument() {
    for file in FILES.iter().filter(|file| file.target != SPIRV) {
        let notes = judged_by("llvm-readelf-22", &["--notes"], file.bytes);
        let field = |name| {
            notes
                .lines()
                .find_map(|line| Some(line.split_once(name)?.1.trim()))
        };
        for name in [
            ".private_segment_fixed_size:",
            ".sgpr_spill_count:",
            ".vgpr_spill_count:",
        ] {
            assert_eq!(field(name), Some("0"), "{name} of {}", file.name);
        }
        let target = format!("amdgcn-amd-amdhsa--{}", file.target);
        assert_eq!(field("amdhsa.target:"), Some(&*target));
        assert!(!notes.contains("hidden_"), "{}", file.name);
    }
}

/// Registers cannot be foretold closely: LLVM spends those that would not raise occupancy.
#[test]
fn footprints_agree_with_what_llvm_made_of_the_products() {
    let mut errors = Vec::new();
    for tiling in products::PREBUILT {
        let constants = products::constants(tiling);
        let is_product = |shader: &gpuderby::kernel::Shader| {
            ["gemm", "conv2d"].contains(&shader.module())
                && shader.subgroup_size().is_none()
                && shader.constants().values().take(5).eq(&constants)
        };
        for shader in prebuilt_shaders().into_iter().filter(is_product) {
            for target in amdgpu::TARGETS {
                let object = prebuilt::find(shader.digests().1, target).unwrap();
                let object = CodeObject::parse(object).unwrap();
                let (built, guess) = (&object.kernels()[0], Tiling::footprint(tiling));
                assert_eq!(guess.shared_bytes, built.static_lds_bytes, "{shader}");
                errors.push((f64::from(guess.registers) / f64::from(built.vgprs) - 1.0).abs());
            }
        }
    }
    assert!(errors.iter().all(|&error| error < 0.4), "{errors:?}");
    assert!(Summary::of(errors).unwrap().median < 0.2);
}

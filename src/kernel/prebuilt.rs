//! The code objects of the built-in kernels, compiled ahead of time and embedded.
//!
//! They are why the direct path needs no compiler on the host. `scripts/build-shaders` makes them.

use super::Kernel;
use super::amdgpu::{self, LowerError, Options};
use super::builtin::Builtin;

struct Prebuilt {
    kernel: &'static str,
    target: &'static str,
    object: &'static [u8],
}

const ALL: &[Prebuilt] = include!("../../shaders/prebuilt/index.rs");

/// The code object of `builtin` for one of [`amdgpu::TARGETS`], if that configuration is prebuilt.
pub fn find(builtin: Builtin, target: &str) -> Option<&'static [u8]> {
    let name = builtin.to_string();
    ALL.iter()
        .find(|entry| entry.kernel == name && entry.target == target)
        .map(|entry| entry.object)
}

/// The IR that a built-in kernel is compiled from. It has no bounds checks: an operation sizes the
/// buffers of its own kernels.
pub fn ir(kernel: &Kernel) -> Result<String, LowerError> {
    let options = Options {
        constants: kernel.constants().clone(),
        bounds_checks: false,
        ..Options::default()
    };
    amdgpu::lower(kernel.spirv(), &options)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::kernel::builtin::{PREBUILT, Tiling};

    #[test]
    fn the_prebuilt_objects_are_up_to_date() {
        let mut current = String::new();
        for builtin in PREBUILT {
            let (kernel, (name, source)) = (builtin.kernel().unwrap(), builtin.source());
            let is_current = kernel.spirv() == crate::kernel::glsl::compile(name, source).unwrap();
            assert!(is_current, "{name}.spv is stale: run scripts/build-shaders");
            let ir = ir(&kernel).unwrap();
            for target in amdgpu::TARGETS {
                assert!(
                    find(*builtin, target).is_some(),
                    "{builtin} is not built for {target}: run scripts/build-shaders"
                );
                current += &format!(
                    "{} {builtin}.{target}.hsaco\n",
                    amdgpu::fingerprint(&ir, target)
                );
            }
        }
        let recorded = include_str!("../../shaders/prebuilt/inputs.txt");
        assert!(
            current == recorded,
            "shaders/prebuilt is stale: run scripts/build-shaders"
        );
    }

    #[test]
    fn a_configuration_or_target_that_is_not_prebuilt_is_not_found() {
        assert_eq!(find(Builtin::Gemm(Tiling::UNSTAGED), "gfx11-generic"), None);
        assert_eq!(find(Builtin::AXPY, "gfx803"), None);
    }

    #[test]
    fn each_object_is_for_its_target_with_no_scratch_spill_or_hidden_argument() {
        for Prebuilt {
            kernel,
            target,
            object,
        } in ALL
        {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, object).unwrap();
            let output = Command::new("llvm-readelf-22")
                .arg("--notes")
                .arg(file.path())
                .output();
            let notes =
                String::from_utf8(output.expect("llvm-readelf-22, from llvm-22").stdout).unwrap();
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
                assert_eq!(field(name), Some("0"), "{name} of {kernel} for {target}");
            }
            assert_eq!(
                field("amdhsa.target:"),
                Some(&*format!("amdgcn-amd-amdhsa--{target}"))
            );
            assert!(
                !notes.contains("hidden_"),
                "{kernel} for {target} has hidden arguments"
            );
        }
    }
}

//! The SPIR-V and the code objects of the built-in kernels, compiled ahead of time and embedded.
//!
//! They are why the direct path needs no compiler on the host. `scripts/build-shaders` makes them.

use gpuderby_pm4::Generation;

use super::amdgpu::{self, Options};
use super::needs::Needs;
use super::{Digest, Kernel, KernelError};

/// Stands for the target of a SPIR-V module.
pub const SPIRV: &str = "spirv";

/// One file of `shaders/prebuilt`.
#[derive(Debug)]
pub struct File {
    /// Its name.
    pub name: &'static str,
    /// What it was made from.
    pub digest: Digest,
    /// [`SPIRV`], or one of [`amdgpu::TARGETS`].
    pub target: &'static str,
    /// For a code object, a hash of its IR and of clang's flags.
    pub inputs: &'static str,
    /// Its contents.
    pub bytes: &'static [u8],
}

/// Every file.
pub static FILES: &[File] = include!("../../shaders/prebuilt/index.rs");

/// What is prebuilt from a shader for a target.
pub fn find(digest: Digest, target: &str) -> Option<&'static [u8]> {
    let is_it = |file: &&File| file.digest == digest && file.target == target;
    FILES.iter().find(is_it).map(|file| file.bytes)
}

pub(super) fn has(digest: Digest) -> bool {
    FILES.iter().any(|file| file.digest == digest)
}

/// Changes whenever a shader or the release does.
pub fn fingerprint() -> String {
    let sum = (FILES.iter()).fold(0, |sum: Digest, file| sum.wrapping_add(file.digest));
    format!("{} {sum:016x}", env!("CARGO_PKG_VERSION"))
}

/// The IR of a built-in kernel, for each target that has the subgroup size and the matrix cores that
/// it needs. It has no bounds checks: an operation sizes the buffers of its own kernels.
pub fn ir(kernel: &Kernel) -> Result<Vec<(&'static str, String)>, KernelError> {
    let has_matrices = Needs::of(kernel)?.has_matrices();
    let fits = |&&generation: &&Generation| {
        let sizes = amdgpu::subgroup_sizes(generation);
        // A size is asked for only where there is a choice.
        (kernel.subgroup_size()).is_none_or(|size| sizes.len() > 1 && sizes.contains(&size))
            && !(has_matrices && amdgpu::matrix_shapes(generation).is_empty())
    };
    let lower = |&generation: &Generation| {
        let options = Options {
            generation,
            subgroup_size: kernel.subgroup_size(),
            constants: kernel.constants().clone(),
            bounds_checks: false,
            ..Options::default()
        };
        Ok((
            generation.generic_target(),
            amdgpu::lower(kernel.spirv(), &options)?,
        ))
    };
    Generation::ALL.iter().filter(fits).map(lower).collect()
}

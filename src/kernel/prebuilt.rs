//! The SPIR-V and the code objects of the built-in kernels, compiled ahead of time and embedded.
//!
//! They are why the direct path needs no compiler on the host. `scripts/build-shaders` makes them.

use super::amdgpu::{self, LowerError, Options};
use super::{Digest, Kernel};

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

//! From SPIR-V to a code object for an AMD GPU.
//!
//! [`lower`] translates a compute shader to LLVM IR for one generation, [`compile`] has clang
//! make a code object of it, and [`pack_arguments`] lays out what the kernel expects at launch.

mod arguments;
mod clang;
mod error;
mod folding;
mod hiding;
mod hoisting;
mod llvm;
mod offers;
mod origins;
pub(super) mod spirv;
mod strays;
mod translate;
mod undefined;

use std::collections::BTreeMap;

use gpuderby_pm4::Generation;

pub use arguments::{
    BufferArgument, BufferTooLarge, pack_arguments, pack_arguments_into, push_constant_offset,
};
pub use clang::{ClangError, TARGETS, compile, fingerprint, generation_of, has_clang};
pub use error::{LowerError, SourceLine};
pub use offers::{matrix_shapes, subgroup_sizes};
pub use origins::{Origin, Origins};
pub use strays::{Region, Site, Sites, Stray};
pub(super) use translate::integer_constants;

/// The name of the one kernel in a lowered module.
pub const ENTRY: &str = "kernel_main";

/// What is fixed when a shader is lowered.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Options {
    /// The chips that the IR is for. By default RDNA 3, which has every feature that is translated.
    pub generation: Generation,
    /// The size of a wave, if the shader needs a certain one.
    pub subgroup_size: Option<u32>,
    /// The bits of specialization constants, by id. The others keep the shader's defaults.
    pub constants: BTreeMap<u32, u32>,
    /// Whether a load out of range gives zero, and a store out of range is dropped. On by default.
    pub bounds_checks: bool,
    /// Whether two bindings may share memory that the shader writes. Off by default, which lets
    /// LLVM reorder and widen accesses.
    pub aliased_bindings: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            generation: Generation::Gfx11,
            subgroup_size: None,
            constants: BTreeMap::new(),
            bounds_checks: true,
            aliased_bindings: false,
        }
    }
}

/// Translates a Vulkan compute shader to textual LLVM IR with one kernel, named [`ENTRY`].
///
/// # Errors
///
/// If the shader uses a feature that is not translated, or is not well-formed SPIR-V.
pub fn lower(spirv: &[u32], options: &Options) -> Result<String, LowerError> {
    Ok(translate::translate(&spirv::Module::parse(spirv)?, options, false)?.0)
}

/// As [`lower`], always with bounds checks, which also note in a report what they stop, and with
/// the [`Origins`] of its instructions.
///
/// # Errors
///
/// As for [`lower`].
pub fn lower_audited(spirv: &[u32], options: &Options) -> Result<(String, Sites), LowerError> {
    let options = Options {
        bounds_checks: true,
        ..options.clone()
    };
    translate::translate(&spirv::Module::parse(spirv)?, &options, true)
}

//! The optional features that survive the translation to OpenGL, and the extensions that they need.

use glow::HasContext;

use super::ShaderForm;
use super::device::Current;
use crate::kernel::needs::{Capability, Feature, storage_width};

// From `GL_KHR_shader_subgroup`.
const SUBGROUP_SIZE: u32 = 0x9532;
const SUBGROUP_SUPPORTED_FEATURES: u32 = 0x9534;
const SUBGROUP_BASIC: i32 = 1;
const SUBGROUP_VOTE: i32 = 2;
const SUBGROUP_ARITHMETIC: i32 = 4;
const SUBGROUP_BALLOT: i32 = 8;

/// The size of its subgroups, which no program can choose.
pub fn subgroup_size(gl: &Current) -> Option<u32> {
    // SAFETY: the context is current, and has the extension that defines this name.
    let size = || unsafe { gl.get_parameter_i32(SUBGROUP_SIZE) } as u32;
    gl.has_extension("GL_KHR_shader_subgroup").then(size)
}

/// Whether the driver has an extension that SPIRV-Cross would use for `feature`.
pub fn has(gl: &Current, form: ShaderForm, feature: Feature) -> bool {
    use Capability as C;
    let any = |names: &[&str]| names.iter().any(|name| gl.has_extension(name));
    let int8 = || any(&["GL_NV_gpu_shader5"]);
    let int16 = || any(&["GL_AMD_gpu_shader_int16", "GL_NV_gpu_shader5"]);
    let half = || any(&["GL_AMD_gpu_shader_half_float", "GL_NV_gpu_shader5"]);
    let subgroups = |operations| {
        // SAFETY: the context is current, and has the extension that defines this name.
        let supported = || unsafe { gl.get_parameter_i32(SUBGROUP_SUPPORTED_FEATURES) };
        any(&["GL_KHR_shader_subgroup"]) && supported() & operations != 0
    };
    match feature {
        // The translation leaves no trace of these, or says why it cannot.
        Feature::Spirv(_) | Feature::LocalSizeId | Feature::ScalarLayout => true,
        Feature::Capability(C::Float64) => true,
        Feature::Capability(C::Int64) => any(&["GL_ARB_gpu_shader_int64"]),
        // OpenGL's SPIR-V is version 1.0, with no narrow types and no subgroups.
        _ if form == ShaderForm::Spirv => false,
        Feature::Capability(capability) => match capability {
            C::Int8 => int8(),
            C::Int16 => int16(),
            C::Float16 => half(),
            C::GroupNonUniform => subgroups(SUBGROUP_BASIC),
            C::GroupNonUniformVote => subgroups(SUBGROUP_VOTE),
            C::GroupNonUniformArithmetic => subgroups(SUBGROUP_ARITHMETIC),
            C::GroupNonUniformBallot => subgroups(SUBGROUP_BALLOT),
            C::SubgroupBallotKHR => any(&["GL_ARB_shader_ballot"]),
            C::SubgroupVoteKHR => any(&["GL_ARB_shader_group_vote"]),

            _ => match storage_width(capability) {
                Some(8) => int8(),
                Some(_) => int16() || half(),
                None => false,
            },
        },
        Feature::Images
        | Feature::Atomic { .. }
        | Feature::MixedDot(_)
        | Feature::Matrix(_)
        | Feature::Product(_)
        | Feature::ZeroedSharedMemory
        | Feature::SubgroupExtendedTypes => false,
    }
}

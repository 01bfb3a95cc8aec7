//! Code objects: prebuilt for built-in kernels, and otherwise compiled by clang.

use std::borrow::Cow;

use gpuderby_pm4::{self as pm4, CodeObject, Device};

use crate::kernel::amdgpu::{self, ClangError, LowerError};
use crate::kernel::{Kernel, prebuilt};
use crate::path::PathError;

pub fn load(device: &Device, kernel: &Kernel) -> Result<pm4::Kernel, PathError> {
    let target = device.info().chip.generation().generic_target();
    let object = match kernel
        .builtin()
        .and_then(|builtin| prebuilt::find(builtin, target))
    {
        Some(object) => Cow::Borrowed(object),
        None => Cow::Owned(compile(kernel, target)?),
    };
    Ok(device.load(&CodeObject::parse(&object)?, amdgpu::ENTRY)?)
}

fn compile(kernel: &Kernel, target: &str) -> Result<Vec<u8>, PathError> {
    let options = amdgpu::Options {
        constants: kernel.constants().clone(),
        // As for the prebuilt ones, which tuning compares it with.
        bounds_checks: kernel.builtin().is_none(),
        ..Default::default()
    };
    let lowered = match kernel.sites() {
        Some(_) => amdgpu::lower_audited(kernel.spirv(), &options).map(|(ir, _)| ir),
        None => amdgpu::lower(kernel.spirv(), &options),
    };
    let ir = lowered.map_err(|error| match error {
        LowerError::Unsupported { .. } => PathError::Unavailable(error.to_string()),
        _ => PathError::Failed(error.to_string()),
    })?;
    amdgpu::compile(&ir, target).map_err(|error| match error {
        ClangError::ClangMissing
        | ClangError::LinkerMissing { .. }
        | ClangError::Unsound { .. }
        | ClangError::BadOverride(_) => PathError::Unavailable(error.to_string()),
        _ => PathError::Failed(error.to_string()),
    })
}

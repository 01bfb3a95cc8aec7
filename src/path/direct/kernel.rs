//! Code objects: prebuilt for built-in kernels, a user's own, and otherwise compiled by clang.

use std::borrow::Cow;

use gpuderby_pm4::{self as pm4, Chip, CodeObject, Device, Generation};
use rayon::prelude::*;

use crate::kernel::amdgpu::{self, ClangError, LowerError};
use crate::kernel::{Kernel, Native, Shader, prebuilt};
use crate::path::PathError;

pub struct Loaded {
    pub(super) raw: pm4::Kernel,
    /// How it takes its arguments, unless it is as the lowering lays them out.
    pub(super) native: Option<Native>,
    /// Whether it stays within its buffers: by its bounds checks, or because an operation sizes them.
    pub(super) is_bounded: bool,
}

pub fn load(device: &Device, kernel: &Kernel) -> Result<Loaded, PathError> {
    let native = kernel.native().cloned();
    let raw = match &native {
        Some(native) => device.load(&CodeObject::parse(&native.bytes)?, &native.entry)?,
        None => load_lowered(device, kernel)?,
    };
    let is_bounded = native.is_none() && (kernel.is_checked() || kernel.builtin().is_some());
    Ok(Loaded {
        raw,
        native,
        is_bounded,
    })
}

fn load_lowered(device: &Device, kernel: &Kernel) -> Result<pm4::Kernel, PathError> {
    let generation = device.info().chip.generation();
    let object = match kernel
        .builtin()
        .and_then(|builtin| prebuilt::find(builtin, generation.generic_target()))
    {
        Some(object) => Cow::Borrowed(object),
        None => Cow::Owned(compile(kernel, generation)?),
    };
    Ok(device.load(&CodeObject::parse(&object)?, amdgpu::ENTRY)?)
}

/// Whether a shader of ours can be loaded on a chip. Where there is no clang, this compiles nothing,
/// and finds only what is prebuilt or cached.
pub fn has_code(shader: &Shader, chip: &str) -> bool {
    shader.is_prebuilt() || (shader.kernel()).is_ok_and(|it| code_object(&it, chip).is_some())
}

/// What a kernel compiles to for a chip.
pub fn code_object(kernel: &Kernel, chip: &str) -> Option<Vec<u8>> {
    compile(kernel, Chip::named(chip)?.generation()).ok()
}

/// See [`Path::compile_ahead`](crate::path::Path::compile_ahead). It gives up at the first error.
pub fn compile_ahead(shaders: &[&Shader], generation: Generation, tick: &(dyn Fn() + Sync)) {
    // Each clang takes some hundred megabytes.
    const MOST_AT_ONCE: usize = 16;
    let count = shaders.iter().filter(|it| !it.is_prebuilt()).count();
    if count < 2 {
        return;
    }
    let one = |shader: &&Shader| {
        if !shader.is_prebuilt() {
            compile(&shader.kernel().ok()?, generation).ok()?;
        }
        tick();
        Some(())
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // A pool of its own, whose threads are gone before anything is timed.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(cores.min(count).clamp(2, MOST_AT_ONCE));
    if let Ok(pool) = pool.build() {
        pool.install(|| shaders.iter().par_bridge().try_for_each(one));
    }
}

fn compile(kernel: &Kernel, generation: Generation) -> Result<Vec<u8>, PathError> {
    let options = amdgpu::Options {
        generation,
        subgroup_size: kernel.subgroup_size(),
        constants: kernel.constants().clone(),
        // As for the prebuilt ones, which tuning compares it with.
        bounds_checks: kernel.is_checked(),
        aliased_bindings: kernel.is_aliased(),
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
    amdgpu::compile(&ir, generation.generic_target()).map_err(|error| match error {
        ClangError::ClangMissing
        | ClangError::LinkerMissing { .. }
        | ClangError::Unsound { .. }
        | ClangError::BadOverride(_) => PathError::Unavailable(error.to_string()),
        _ => PathError::Failed(error.to_string()),
    })
}

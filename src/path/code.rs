//! AMDGPU code objects, which `direct`, `kfd` and `hip` all run: prebuilt for built-in kernels, a user's
//! own, and otherwise compiled by clang.

use std::borrow::Cow;

use gpuderby_pm4::{Chip, CodeObject, Generation, KernelInfo};
use rayon::prelude::*;

use super::gpu::Gpu;
use super::{Limits, PathError};
use crate::kernel::amdgpu::{self, BufferArgument, ClangError, LowerError, pack_arguments_into};
use crate::kernel::{Kernel, Native, Shader, prebuilt};
use crate::select::Footprint;

/// A kernel as machine code.
pub(super) struct Code<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub object: CodeObject,
    pub entry: &'a str,
    pub convention: Convention,
}

/// How a kernel takes its arguments: as a user's code object says, or else as the lowering lays them out.
pub(super) struct Convention(pub Option<Native>);

impl<'a> Code<'a> {
    pub fn of(kernel: &'a Kernel, generation: Generation) -> Result<Self, PathError> {
        let built =
            (kernel.builtin()).and_then(|it| prebuilt::find(it, generation.generic_target()));
        let (bytes, entry) = match (kernel.native(), built) {
            (Some(native), _) => (Cow::Borrowed(&native.bytes[..]), &*native.entry),
            (None, Some(object)) => (Cow::Borrowed(object), amdgpu::ENTRY),
            (None, None) => (Cow::Owned(compile(kernel, generation)?), amdgpu::ENTRY),
        };
        Ok(Self {
            object: CodeObject::parse(&bytes)?,
            bytes,
            entry,
            convention: Convention(kernel.native().cloned()),
        })
    }
}

impl Convention {
    /// Replaces the contents of `block` with a launch's arguments.
    #[inline]
    pub fn pack(
        &self,
        block: &mut Vec<u8>,
        buffers: impl Iterator<Item = BufferArgument>,
        groups: [u32; 3],
        push_constants: &[u8],
    ) -> Result<(), PathError> {
        let Some(native) = &self.0 else {
            let packed = pack_arguments_into(block, buffers, groups, push_constants);
            return packed.map_err(|error| PathError::Unavailable(error.to_string()));
        };
        push_constants.clone_into(block);
        for (pointer, buffer) in native.pointers.iter().zip(buffers) {
            let address = buffer.address.to_le_bytes();
            block[pointer.offset..][..address.len()].copy_from_slice(&address);
        }
        Ok(())
    }

    #[inline]
    pub fn dynamic_shared_bytes(&self) -> u32 {
        self.0.as_ref().map_or(0, |it| it.dynamic_shared_bytes)
    }

    pub fn footprint(&self, info: &KernelInfo) -> Footprint {
        let own = |it: &Native| it.workgroup_size.into_iter().fold(1, u32::saturating_mul);
        Footprint {
            invocations: self.0.as_ref().map_or(info.max_workgroup_size, own),
            registers: info.vgprs,
            shared_bytes: info
                .static_lds_bytes
                .saturating_add(self.dynamic_shared_bytes()),
        }
    }
}

/// Those of any path that runs code objects.
pub(super) fn limits(gpu: Option<&Gpu>, generation: Generation) -> Limits {
    Limits {
        buffer_bytes: u32::MAX as usize,
        allocation_bytes: usize::MAX,
        storage_alignment: 4,
        uniform_alignment: 4,
        // Buffers are kernel arguments, which have no limit of their own.
        bindings: usize::MAX,
        uniform_blocks: usize::MAX,
        groups: [i32::MAX as u32, 65_535, 65_535],
        workgroup_size: [1024; 3],
        workgroup_invocations: 1024,
        shared_bytes: 65_536,
        push_constant_bytes: 256,
        has_subgroups: true,
        subgroup_sizes: amdgpu::subgroup_sizes(generation).into(),
        matrix_shapes: amdgpu::matrix_shapes(generation),
        ..Limits::baseline(gpu)
    }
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
pub(super) fn compile_ahead(shaders: &[&Shader], generation: Generation, tick: &(dyn Fn() + Sync)) {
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

//! A kernel in GPU memory.

use std::sync::Arc;

use crate::allocation::Allocation;
use crate::chip::{Chip, Generation};
use crate::code_object::{CodeObject, KernelInfo};
use crate::error::{Error, Result};
use crate::gpu::Gpu;
use crate::pm4::ScratchRing;
use crate::scratch::Scratch;
use crate::vm::{Placement, Usage};

/// Mapped bytes after the code. Instruction prefetch faults like any other fetch, and on GFX12 a
/// descriptor can ask for 255 lines of 128 bytes.
const PREFETCH_BYTES: usize = 32 << 10;

/// A kernel that is ready to be dispatched. Clones share its code, and batches keep that alive.
#[derive(Debug, Clone)]
pub struct Kernel {
    info: Arc<KernelInfo>,
    pub(crate) code: Arc<Allocation>,
    /// Whether its dispatches can affect each other through global variables.
    pub(crate) has_variables: bool,
    pub(crate) scratch: Option<Arc<Scratch>>,
}

impl Kernel {
    /// The most shared memory that one work-group can have, static and dynamic together.
    pub const MAX_LDS_BYTES: u32 = 64 << 10;

    /// The most scratch memory that one invocation can have.
    pub const MAX_SCRATCH_BYTES: u32 = ScratchRing::MAX_LANE_BYTES;

    pub(crate) fn load(gpu: &Gpu, object: &CodeObject, name: &str) -> Result<Self> {
        let info = object.kernel(name)?;
        check_support(gpu.info.chip, object, info)?;

        let image = &object.image;
        let size = (image.bytes.len() + PREFETCH_BYTES) as u64;
        let mut code = gpu.allocate(
            size,
            Placement::VisibleVram,
            Usage::Code {
                writable: image.has_variables,
            },
        )?;
        let base = code.address();
        let memory = code.cpu_mut();
        memory.write(0, &image.bytes);
        for &(place, target) in &image.pointers {
            memory.write(place, &base.wrapping_add(target).to_le_bytes());
        }
        let wave_bytes = info.scratch_bytes.next_multiple_of(4) * info.wave_size;
        let scratch =
            (info.descriptor.uses_scratch()).then(|| gpu.scratch.provide(gpu, wave_bytes));
        Ok(Self {
            scratch: scratch.transpose()?,
            info: Arc::new(info.clone()),
            code: Arc::new(code),
            has_variables: image.has_variables,
        })
    }

    /// What it takes and needs.
    pub fn info(&self) -> &KernelInfo {
        &self.info
    }
}

fn check_support(chip: Chip, object: &CodeObject, info: &KernelInfo) -> Result<()> {
    let refuse = |reason: String| {
        Err(Error::UnsupportedKernel(format!(
            "kernel {:?} {reason}",
            info.name
        )))
    };
    if !chip.runs(object.machine) {
        let built = object
            .target()
            .map_or_else(|| format!("target {:#04x}", object.machine), str::to_owned);
        let generic = chip.generation().generic_target();
        return refuse(format!(
            "was compiled for {built}, but this GPU runs {chip} or {generic}"
        ));
    }
    if !info.unsupported.is_empty() {
        return refuse(format!(
            "needs what the direct runtime does not provide: {}",
            info.unsupported.join(", ")
        ));
    }
    if info.wave_size == 32 && chip.generation() == Generation::Gfx9 {
        return refuse(format!("uses waves of 32, which {chip} lacks"));
    }
    for (what, needed, limit) in [
        (
            "shared memory",
            info.static_lds_bytes,
            Kernel::MAX_LDS_BYTES,
        ),
        (
            "scratch memory an invocation",
            info.scratch_bytes,
            Kernel::MAX_SCRATCH_BYTES,
        ),
    ] {
        if needed > limit {
            return refuse(format!(
                "needs {needed} bytes of {what}; the limit is {limit}"
            ));
        }
    }
    Ok(())
}

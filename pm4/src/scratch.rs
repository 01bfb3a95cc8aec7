//! Scratch memory, where invocations keep what does not fit their registers.

use std::sync::{Arc, Mutex, Weak};

use crate::allocation::Allocation;
use crate::error::Result;
use crate::gpu::Gpu;
use crate::lock;
use crate::pm4::ScratchRing;
use crate::vm::{Placement, Usage};

/// A ring with its memory. Its shape never changes, since waves in flight depend on it.
#[derive(Debug)]
pub(crate) struct Scratch {
    pub ring: ScratchRing,
    pub memory: Arc<Allocation>,
}

/// A device's latest ring, which kernels share for as long as one of them keeps it.
#[derive(Debug, Default)]
pub(crate) struct SharedScratch(Mutex<Weak<Scratch>>);

impl SharedScratch {
    /// A ring whose slots hold at least `wave_bytes`.
    pub fn provide(&self, gpu: &Gpu, wave_bytes: u32) -> Result<Arc<Scratch>> {
        let mut latest = lock(&self.0);
        if let Some(scratch) = latest
            .upgrade()
            .filter(|it| it.ring.wave_bytes() >= wave_bytes)
        {
            return Ok(scratch);
        }
        let info = &gpu.info;
        let mut ring = ScratchRing::new(
            info.chip.generation(),
            info.shader_engines,
            info.compute_units,
            wave_bytes,
        );
        let memory = Arc::new(gpu.allocate(ring.bytes(), Placement::Vram, Usage::Data)?);
        ring.address = memory.address();
        let scratch = Arc::new(Scratch { ring, memory });
        *latest = Arc::downgrade(&scratch);
        Ok(scratch)
    }
}

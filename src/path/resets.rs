//! Resets that a driver does not report.
//!
//! RADV and radeonsi 25 learn of a reset only when their next submission is refused. A job that was
//! lost in it seems to end well, so the last download would give what the memory held before.

use gpuderby_pm4::ResetWatch;

use super::PathError;
use super::direct::render_node;
use super::gpu::Gpu;

/// Asks amdgpu itself. On any other GPU it asks nobody.
pub(super) struct Resets(Option<ResetWatch>);

impl Resets {
    pub fn watch(gpu: Option<&Gpu>) -> Result<Self, PathError> {
        let node = render_node(gpu).ok();
        Ok(Self(node.as_ref().map(ResetWatch::open).transpose()?))
    }

    pub fn check(&self) -> Result<(), PathError> {
        match self.0.as_ref().map(ResetWatch::was_reset).transpose()? {
            Some(true) => Err(PathError::Lost(
                "the GPU was reset, so its results cannot be trusted".into(),
            )),
            _ => Ok(()),
        }
    }
}

//! Noticing a reset of the GPU on behalf of another driver.

use crate::error::{Error, Result};
use crate::info::amdgpu_driver;
use crate::node::RenderNode;
use crate::sys::Drm;
use crate::sys::uapi::ContextState;

/// Tells whether any GPU on amdgpu has been reset, whichever program caused it. It submits nothing.
#[derive(Debug)]
pub struct ResetWatch {
    drm: Drm,
    context: u32,
}

impl ResetWatch {
    /// Opens the render node, and watches from now on.
    pub fn open(node: &RenderNode) -> Result<Self> {
        let drm = Drm::new(node.open()?);
        amdgpu_driver(&drm, node)?;
        let context = drm.create_context();
        let context = context.map_err(|errno| Error::from_errno("watching for resets", errno))?;
        Ok(Self { drm, context })
    }

    /// Whether the kernel has killed a job, or reset a ring or the GPU. It takes one ioctl.
    pub fn was_reset(&self) -> Result<bool> {
        let state = self.drm.context_state(self.context);
        let state = state.map_err(|errno| Error::from_errno("checking for a reset", errno))?;
        Ok(state.intersects(ContextState::RESET | ContextState::RESET_IN_PROGRESS))
    }
}

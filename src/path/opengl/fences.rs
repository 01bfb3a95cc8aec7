//! Sync objects as numbered events.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use glow::HasContext;

use super::device::Current;
use crate::path::{PathError, SUBMISSION_DEADLINE};

/// glow passes a timeout as an `i32` of nanoseconds.
const WAIT_SLICE: Duration = Duration::from_secs(1);
/// With this many events that nobody has waited for, the next waits for the first.
const MAX_PENDING: usize = 64;

/// Those that are pending at the end go with the context.
#[derive(Default)]
pub struct Fences {
    /// Every event up to this one has ended.
    ended: u64,
    /// The events after that, in order.
    pending: VecDeque<glow::Fence>,
}

// SAFETY: a sync object is a handle, which is used only while its context is current.
unsafe impl Send for Fences {}

impl Fences {
    /// Sends all commands so far to the device, and numbers their end.
    pub fn insert(&mut self, gl: &Current) -> Result<u64, PathError> {
        // SAFETY: the context is current.
        let fence = unsafe { gl.fence_sync(glow::SYNC_GPU_COMMANDS_COMPLETE, 0) };
        self.pending.push_back(fence.map_err(PathError::Failed)?);
        // SAFETY: as above.
        unsafe { gl.flush() };
        if self.pending.len() > MAX_PENDING {
            self.wait(gl, self.ended + 1)?;
        }
        Ok(self.ended + self.pending.len() as u64)
    }

    pub fn poll(&mut self, gl: &Current, event: u64) -> Result<bool, PathError> {
        self.retire(gl, event, Duration::ZERO)
    }

    pub fn wait(&mut self, gl: &Current, event: u64) -> Result<(), PathError> {
        let mut progress = (self.ended, Instant::now());
        while !self.retire(gl, event, WAIT_SLICE)? {
            // To radeonsi 22, a job that was lost in a reset has merely not ended yet.
            gl.check("waiting")?;
            if self.ended > progress.0 {
                progress = (self.ended, Instant::now());
            } else if progress.1.elapsed() >= SUBMISSION_DEADLINE {
                return Err(PathError::missed_deadline());
            }
        }
        Ok(())
    }

    /// Waits for each event up to this one in turn, and says whether all have ended.
    fn retire(&mut self, gl: &Current, event: u64, patience: Duration) -> Result<bool, PathError> {
        while self.ended < event
            && let Some(&fence) = self.pending.front()
        {
            // SAFETY: the context is current, and the fence is alive until it leaves the list.
            unsafe {
                match gl.client_wait_sync(fence, 0, patience.as_nanos() as i32) {
                    glow::TIMEOUT_EXPIRED => return Ok(false),
                    glow::WAIT_FAILED => {
                        return Err(PathError::Failed("glClientWaitSync failed".into()));
                    }
                    _ => gl.delete_sync(fence),
                }
            }
            self.pending.pop_front();
            self.ended += 1;
        }
        Ok(true)
    }
}

//! Jobs that go through the kernel's scheduler to one of its rings: an ioctl for each.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use crate::error::{Error, Loss, Result};
use crate::info::DeviceInfo;
use crate::sys::uapi::{self, ContextState, CreateFlags, Domain};
use crate::sys::{Drm, Entity, Handle, IndirectBuffer, Mapping};

/// `ENOMEM` from a submission is often passing; RADV retries at this pace for this long.
const RESIDENCY_PAUSE: Duration = Duration::from_millis(1);
const RESIDENCY_LIMIT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Scheduler {
    drm: Arc<Drm>,
    entity: Entity,
    fence: Handle,
    reports_faults: bool,
}

impl Scheduler {
    /// Gives its fence too. After a failure, closing the node frees what was made.
    pub fn new(drm: &Arc<Drm>, info: &DeviceInfo, page_size: u64) -> Result<(Self, Mapping)> {
        let failed = |errno| Error::from_errno("creating a queue", errno);
        let entity = Entity {
            context: drm.create_context().map_err(failed)?,
            ip_type: info.ring.ip_type(),
        };
        let fence = drm
            .create(page_size, page_size, Domain::GTT, CreateFlags::empty())
            .map_err(failed)?;
        let mut mapping = drm.map_for_cpu(fence, page_size).map_err(failed)?;
        mapping.zero(0, size_of::<u64>());
        let scheduler = Self {
            drm: Arc::clone(drm),
            entity,
            fence,
            reports_faults: info.reports_faults(),
        };
        Ok((scheduler, mapping))
    }

    /// Makes one `AMDGPU_CS` call, unless the kernel asks for another, and returns the job's number.
    #[inline]
    pub fn submit(&self, buffers: &[IndirectBuffer]) -> Result<u64> {
        let mut first_refusal = None;
        loop {
            match self.drm.submit(self.entity, buffers, self.fence) {
                Err(Errno::ENOMEM)
                    if first_refusal.get_or_insert_with(Instant::now).elapsed()
                        < RESIDENCY_LIMIT =>
                {
                    thread::sleep(RESIDENCY_PAUSE);
                }
                answer => return answer.map_err(|errno| self.explain("submitting work", errno)),
            }
        }
    }

    /// Says whether the job ended in time.
    pub fn wait(&self, job: u64, timeout: Duration) -> Result<bool> {
        let answer = self.drm.wait(self.entity, job, timeout);
        answer.map_err(|errno| self.explain("waiting for the GPU", errno))
    }

    /// Another program's reset need not concern us, as long as the kernel has vouched for each job.
    /// It cannot unless it `remembers_all`, and an old kernel lets a job that it killed succeed and
    /// only counts a reset (Linux 6.1, `amdgpu_ring_soft_recovery`).
    pub fn ensure_no_reset(&self, remembers_all: bool) -> Result<()> {
        let mut fatal = ContextState::GUILTY | ContextState::VRAMLOST;
        fatal.set(ContextState::RESET, !(self.reports_faults && remembers_all));
        let errno = match self.drm.context_state(self.entity.context) {
            Ok(state) if !state.intersects(fatal) => return Ok(()),
            Ok(_) => Errno::ECANCELED,
            Err(errno) => errno,
        };
        Err(self.explain("checking for a reset", errno))
    }

    pub fn ensure_no_fault(&self) -> Result<()> {
        let fault = self
            .page_fault()
            .map_err(|errno| Error::from_errno("checking for a page fault", errno))?;
        fault.map_or(Ok(()), |fault| Err(Error::DeviceLost(fault)))
    }

    fn page_fault(&self) -> nix::Result<Option<Loss>> {
        if !self.reports_faults {
            return Ok(None);
        }
        let fault: uapi::InfoGpuvmFault = self.drm.query(uapi::INFO_GPUVM_FAULT, 0)?;
        Ok((fault.status != 0).then_some(Loss::PageFault {
            address: fault.addr,
            status: fault.status,
        }))
    }

    /// Turns the errno of a submission or a wait into its cause (Linux 6.12, `amdgpu_job_timedout`).
    #[cold]
    fn explain(&self, operation: &str, errno: Errno) -> Error {
        let loss = match errno {
            Errno::ENODATA => Loss::Killed,
            Errno::ETIME | Errno::ECANCELED => {
                let state = self
                    .drm
                    .context_state(self.entity.context)
                    .unwrap_or(ContextState::empty());
                let vram_lost = state.contains(ContextState::VRAMLOST);
                if errno == Errno::ETIME || state.contains(ContextState::GUILTY) {
                    Loss::Hung { vram_lost }
                } else {
                    Loss::Reset { vram_lost }
                }
            }
            Errno::ENODEV | Errno::EHWPOISON => return Error::DeviceLost(Loss::Gone),
            _ => return Error::from_errno(operation, errno),
        };
        // A fault is the likelier cause of a hang, and says more.
        Error::DeviceLost(self.page_fault().ok().flatten().unwrap_or(loss))
    }

    /// Once all jobs have ended. Errors change nothing, and neither does skipping this: closing the
    /// node frees both.
    pub fn close(&self) {
        let _ = self.drm.free_context(self.entity.context);
        let _ = self.drm.close(self.fence);
    }
}

//! The ends of jobs, as syncobjs and sync files hold them (`dma-fence.c`).

use std::sync::{Arc, OnceLock};

use super::Errno;
use super::queue::JobNumber;
use super::user::monotonic_now;
use crate::cp::Ring;

/// The jobs of one context on one ring, which end in order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Timeline {
    pub file: u64,
    pub context: u32,
    pub entity: usize,
    pub ring: Ring,
}

pub(super) struct JobFence {
    pub timeline: Timeline,
    pub job: JobNumber,
    /// The job's error, and the time at which it ended.
    pub end: OnceLock<(Option<Errno>, u64)>,
}

impl JobFence {
    pub fn signal(&self, error: Option<Errno>) {
        self.end.get_or_init(|| (error, monotonic_now()));
        super::descriptor::wake_pollers();
    }
}

/// Signals once all of its jobs have ended. It keeps them apart, because a job that waits for one of
/// two queues may still race with the other.
#[derive(Clone, Default)]
pub(super) struct Fence(Vec<Arc<JobFence>>);

impl Fence {
    pub fn of(job: Option<&Arc<JobFence>>) -> Self {
        Self(job.into_iter().cloned().collect())
    }

    pub fn jobs(&self) -> &[Arc<JobFence>] {
        &self.0
    }

    pub fn is_signalled(&self) -> bool {
        self.0.iter().all(|job| job.end.get().is_some())
    }

    /// Adds the unfinished jobs of `other`, keeping the latest of each timeline
    /// (`dma_fence_unwrap_merge`).
    pub fn merge(&mut self, other: &Self) {
        for job in other.0.iter().filter(|job| job.end.get().is_none()) {
            match self.0.iter_mut().find(|it| it.timeline == job.timeline) {
                Some(known) if known.job >= job.job => {}
                Some(known) => *known = Arc::clone(job),
                None => self.0.push(Arc::clone(job)),
            }
        }
    }
}

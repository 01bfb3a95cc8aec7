//! Contexts, and waiting for their jobs (`amdgpu_ctx.c`).

use std::sync::Arc;

use libc::{EACCES, EBUSY, ECANCELED, EINVAL, ETIME};

use super::queue::JobNumber;
use super::user::monotonic_now;
use super::{Argument, Errno, File, Guard, State, ensure, uapi};
use crate::board::TICK;
use crate::cp::Ring;
use crate::spec::Gpu;

/// The jobs that one entity may have outstanding, `amdgpu_sched_jobs`.
const JOBS: u64 = 32;
/// One entity for the graphics ring, and one for each compute ring.
const ENTITIES: usize = 5;
const TICK_NS: u64 = TICK.as_nanos() as u64;

pub(super) struct Context {
    /// Unlike its handle, never reused within a file.
    pub id: u32,
    pub guilty: bool,
    /// The file's counts when the context was made.
    resets: u32,
    pub vram_losses: u32,
    pub entities: [Entity; ENTITIES],
}

/// A context's jobs on one ring.
#[derive(Default)]
pub(super) struct Entity {
    /// The sequence number of the latest job.
    latest: u64,
    /// The latest jobs, by sequence number modulo their count.
    jobs: [JobNumber; JOBS as usize],
    /// What every later call on the entity fails with.
    pub error: Option<Errno>,
    /// The first job that failed, with its error. All after it are cancelled.
    first_failure: Option<(JobNumber, Errno)>,
}

/// Which entity of a context.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct EntityIndex {
    pub ring: Ring,
    pub index: usize,
}

impl EntityIndex {
    pub fn new(ip_type: u32, instance: u32, number: u32) -> Result<Self, Errno> {
        let ring = Ring::from_ip_type(ip_type).ok_or(EINVAL)?;
        ensure(instance == 0 && number < ring.count(), EINVAL)?;
        Ok(Self {
            ring,
            index: usize::from(ring == Ring::Compute) + number as usize,
        })
    }
}

impl Entity {
    /// The job that must finish before there is room for another.
    pub fn oldest(&self) -> JobNumber {
        self.jobs[((self.latest + 1) % JOBS) as usize]
    }

    /// Adds a job, and returns its sequence number.
    pub fn push(&mut self, job: JobNumber) -> u64 {
        self.latest += 1;
        self.jobs[(self.latest % JOBS) as usize] = job;
        self.latest
    }

    pub fn fail(&mut self, gpu: &Gpu, job: JobNumber, error: Errno) {
        let (_, first) = *self.first_failure.get_or_insert((job, error));
        self.error = Some(if gpu.forgets_guilt() { error } else { first });
    }

    /// What a wait that began before `job` ended is told.
    fn outcome(&self, gpu: &Gpu, job: JobNumber) -> Result<(), Errno> {
        match self.first_failure {
            Some((first, _)) if job < first => Ok(()),
            Some((first, _)) if job > first && gpu.forgets_guilt() => Err(ECANCELED),
            failure => failure.map_or(Ok(()), |(_, error)| Err(error)),
        }
    }

    /// The job with this sequence number, or 0 if it is too old to be unfinished.
    pub fn job(&self, sequence: u64) -> Result<JobNumber, Errno> {
        let sequence = if sequence == u64::MAX {
            self.latest
        } else {
            sequence
        };
        let age = self.latest.checked_sub(sequence).ok_or(EINVAL)?;
        Ok(if age < JOBS {
            self.jobs[(sequence % JOBS) as usize]
        } else {
            0
        })
    }
}

impl State {
    /// An entity none of whose jobs has failed, as `amdgpu_ctx_get_entity` gives it.
    pub(super) fn entity(&self, context: u32, entity: EntityIndex) -> Result<&Entity, Errno> {
        let entity = &self.contexts.get(context).ok_or(EINVAL)?.entities[entity.index];
        entity.error.map_or(Ok(entity), Err)
    }

    /// `amdgpu_cs_get_fence`.
    pub(super) fn job(&self, name: uapi::JobName) -> Result<JobNumber, Errno> {
        let entity = EntityIndex::new(name.ip_type, name.ip_instance, name.ring)?;
        self.entity(name.ctx_id, entity)?.job(name.seq_no)
    }
}

pub(super) fn control(
    file: &Arc<File>,
    mut state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    const ALLOCATE: u32 = 1;
    const FREE: u32 = 2;
    const QUERY_STATE: u32 = 3;
    const QUERY_STATE2: u32 = 4;
    const GET_STABLE_PSTATE: u32 = 5;
    const SET_STABLE_PSTATE: u32 = 6;
    const PEAK_PSTATE: u32 = 4;
    let request: uapi::Ctx = argument.get()?;
    ensure(
        request.flags == 0 || request.op == SET_STABLE_PSTATE,
        EINVAL,
    )?;
    if request.op == ALLOCATE {
        // The client counts as having neither CAP_SYS_NICE nor a DRM master.
        ensure(!matches!(request.priority, 512 | 1023), EACCES)?;
        state.contexts_made += 1;
        let State {
            contexts_made: id,
            vram_losses,
            ..
        } = *state;
        let context = Context {
            id,
            guilty: false,
            resets: file.resets(&state),
            vram_losses,
            entities: Default::default(),
        };
        return argument.set(state.contexts.insert(context));
    }

    let context = state.contexts.get(request.ctx_id).ok_or(EINVAL)?;
    let has_pstates = file.gpu.drm_minor >= 45;
    match request.op {
        FREE => {
            state.contexts.remove(request.ctx_id);
            state
                .stable_clocks
                .take_if(|(owner, _)| *owner == request.ctx_id);
            Ok(())
        }
        QUERY_STATE => Err(argument.lacks("the operation QUERY_STATE of the ioctl CTX")),
        QUERY_STATE2 => {
            let reset = u64::from(context.resets != file.resets(&state));
            let vram_lost = u64::from(context.vram_losses != state.vram_losses);
            let hung_last = |entity: &Entity| entity.error == Some(ETIME);
            let guilty = u64::from(context.guilty || context.entities.iter().any(hung_last));
            argument.set([reset | vram_lost << 1 | guilty << 2, 0])
        }
        GET_STABLE_PSTATE if has_pstates => {
            argument.set(state.stable_clocks.map_or(0, |(_, level)| level))
        }
        SET_STABLE_PSTATE if has_pstates && request.flags <= PEAK_PSTATE => {
            ensure(
                state
                    .stable_clocks
                    .is_none_or(|(owner, _)| owner == request.ctx_id),
                EBUSY,
            )?;
            state.stable_clocks = (request.flags != 0).then_some((request.ctx_id, request.flags));
            Ok(())
        }
        _ => Err(EINVAL),
    }
}

/// Rounds down the time until an absolute deadline (`amdgpu_gem_timeout`).
fn in_whole_ticks(deadline: u64) -> u64 {
    deadline - deadline.saturating_sub(monotonic_now()) % TICK_NS
}

/// Expiry is success with status 1.
pub(super) fn wait(file: &Arc<File>, state: Guard<'_>, argument: &Argument) -> Result<(), Errno> {
    let request: uapi::WaitCs = argument.get()?;
    let entity = EntityIndex::new(request.ip_type, request.ip_instance, request.ring)?;
    let job = state.entity(request.ctx_id, entity)?.job(request.handle)?;
    let deadline = in_whole_ticks(request.timeout);
    let (state, done) = file.wait_until(state, deadline, |state| state.queue.has_completed(job));
    let context = state.contexts.get(request.ctx_id).ok_or(EINVAL)?;
    context.entities[entity.index].outcome(&file.gpu, job)?;
    argument.set([u64::from(!done), 0, 0, 0])
}

/// Waits for all or any of several jobs. Here expiry is success with status 0.
pub(super) fn wait_for_several(
    file: &Arc<File>,
    state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    let request: uapi::WaitFences = argument.get()?;
    let named = |index| {
        let name: uapi::JobName = argument.read(request.fences, index)?;
        Ok((state.job(name)?, name))
    };
    let jobs: Result<Vec<_>, Errno> = (0..request.fence_count).map(named).collect();
    let mut jobs = Vec::from_iter((0_u32..).zip(jobs?));
    if request.wait_all == 0 {
        // Jobs complete in the order of their numbers.
        jobs = vec![*jobs.iter().min_by_key(|(_, (job, _))| *job).ok_or(EINVAL)?];
    }
    let (state, done) = file.wait_until(state, in_whole_ticks(request.timeout_ns), |state| {
        (jobs.iter()).all(|(_, (job, _))| state.queue.has_completed(*job))
    });
    for (_, (job, name)) in &jobs {
        let entity = EntityIndex::new(name.ip_type, name.ip_instance, name.ring)?;
        let context = state.contexts.get(name.ctx_id).ok_or(EINVAL)?;
        context.entities[entity.index].outcome(&file.gpu, *job)?;
    }
    let first = jobs.first().map_or(0, |&(index, _)| index);
    argument.set([done.into(), first, 0, 0, 0, 0])
}

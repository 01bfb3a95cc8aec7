//! Command submission (`amdgpu_cs.c`, `amdgpu_bo_list.c`).
//!
//! Like the kernel, this checks the request and never the commands.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytemuck::Pod;
use libc::{EAGAIN, ECANCELED, EINVAL, ENOENT, ENOMEM};

use super::context::EntityIndex;
use super::fence::{Fence, JobFence, Timeline};
use super::gem::DOMAIN_GTT;
use super::info::IP_TYPES;
use super::queue::{self, JobNumber, Queued};
use super::syncobj::{Syncobj, WAIT_FOR_SUBMIT};
use super::{Argument, Errno, File, Guard, State, ensure, uapi};
use crate::Fault;
use crate::cp::{Ib, Job, Ring};
use crate::memory::{Buffer, Heap, PAGE};

const IB: u32 = 1;
const FENCE: u32 = 2;
const DEPENDENCIES: u32 = 3;
const SYNCOBJ_IN: u32 = 4;
const SYNCOBJ_OUT: u32 = 5;
const BO_HANDLES: u32 = 6;
const SCHEDULED_DEPENDENCIES: u32 = 7;
const TIMELINE_WAIT: u32 = 8;
const TIMELINE_SIGNAL: u32 = 9;
const GFX_SHADOW: u32 = 10;

const MAX_IB_DWORDS: u32 = 0xf_ffff;

/// The chunks of one request. It is kept between requests, so that a null submission allocates nothing.
#[derive(Default)]
pub(super) struct Request {
    ibs: Vec<Ib>,
    entity: Option<EntityIndex>,
    /// The handle and offset of the user fence.
    fence: Option<uapi::ChunkFence>,
    waits_for: Vec<JobNumber>,
    /// The jobs of other files that it waits for.
    foreign: Fence,
    /// A point that it waits for, and that another thread has yet to submit.
    unsubmitted: Option<(Syncobj, u64)>,
    signals: Vec<(u32, u64)>,
    has_signal_chunk: bool,
    has_list: bool,
    /// The ids of the listed buffers.
    listed: Vec<u64>,
}

/// The elements of a chunk that is an array.
fn elements<T: Pod>(
    argument: &Argument,
    chunk: uapi::Chunk,
) -> impl Iterator<Item = Result<T, Errno>> {
    (0..chunk.length_dw / (size_of::<T>() as u32 / 4))
        .map(move |index| argument.read(chunk.chunk_data, index))
}

/// The contents of a chunk that is one struct.
fn single<T: Pod>(argument: &Argument, chunk: uapi::Chunk) -> Result<T, Errno> {
    elements(argument, chunk).next().ok_or(EINVAL)?
}

fn listed<'a>(
    state: &'a State,
    argument: &Argument,
    list: uapi::BoList,
) -> impl Iterator<Item = Result<&'a Arc<Buffer>, Errno>> {
    (0..u64::from(list.bo_number)).map(move |index| {
        let entry = list
            .bo_info_ptr
            .wrapping_add(index * u64::from(list.bo_info_size));
        state.buffer(argument.read_prefix(entry, list.bo_info_size as usize)?)
    })
}

impl Request {
    fn parse(
        &mut self,
        file: &File,
        state: &State,
        argument: &Argument,
        cs: uapi::Cs,
    ) -> Result<(), Errno> {
        self.ibs.clear();
        self.waits_for.clear();
        self.foreign = Fence::default();
        self.signals.clear();
        self.listed.clear();
        (self.entity, self.fence, self.has_signal_chunk) = (None, None, false);
        self.has_list = cs.bo_list_handle != 0;
        if self.has_list {
            let list = state.buffer_lists.get(cs.bo_list_handle).ok_or(ENOENT)?;
            list.iter().for_each(|buffer| self.list(state, buffer));
        }
        for index in 0..cs.num_chunks {
            let chunk = argument.read(argument.read(cs.chunks, index)?, 0)?;
            self.add_chunk(file.gpu.drm_minor, state, argument, chunk)?;
        }
        Ok(())
    }

    fn list(&mut self, state: &State, buffer: &Buffer) {
        buffer
            .last_job
            .store(state.queue.submitted + 1, Ordering::Relaxed);
        self.listed.push(buffer.id);
    }

    fn add_chunk(
        &mut self,
        drm_minor: u32,
        state: &State,
        argument: &Argument,
        chunk: uapi::Chunk,
    ) -> Result<(), Errno> {
        match chunk.chunk_id {
            IB => {
                let ib: uapi::ChunkIb = single(argument, chunk)?;
                if ib.ip_type < IP_TYPES && Ring::from_ip_type(ib.ip_type).is_none() {
                    return Err(argument.lacks("the SDMA and video engines"));
                }
                let entity = EntityIndex::new(ib.ip_type, ib.ip_instance, ib.ring)?;
                if *self.entity.get_or_insert(entity) != entity {
                    return Err(argument.lacks("submissions to a gang of rings"));
                }
                ensure(
                    ib.ib_bytes / 4 <= MAX_IB_DWORDS
                        && self.ibs.len() < entity.ring.max_ibs() as usize,
                    EINVAL,
                )?;
                self.ibs.push(Ib {
                    address: ib.va_start,
                    dwords: ib.ib_bytes / 4,
                    flags: ib.flags,
                });
            }
            FENCE => {
                let fence: uapi::ChunkFence = single(argument, chunk)?;
                let buffer = state.buffer(fence.handle).or(Err(EINVAL))?;
                let is_gtt_page = buffer.bytes.len() == PAGE && buffer.domains == DOMAIN_GTT;
                ensure(is_gtt_page && buffer.bytes.mmap_offset().is_some(), EINVAL)?;
                ensure(
                    u64::from(fence.offset) <= PAGE - 8 && self.fence.replace(fence).is_none(),
                    EINVAL,
                )?;
            }
            DEPENDENCIES | SCHEDULED_DEPENDENCIES => {
                for dependency in elements::<uapi::ChunkDependency>(argument, chunk) {
                    let uapi::ChunkDependency {
                        ip_type,
                        ip_instance,
                        ring,
                        ctx_id,
                        handle,
                    } = dependency?;
                    let job = state
                        .entity(ctx_id, EntityIndex::new(ip_type, ip_instance, ring)?)?
                        .job(handle)?;
                    // Jobs start in order anyway, which is all that the scheduled kind asks.
                    self.waits_for
                        .extend((chunk.chunk_id == DEPENDENCIES).then_some(job));
                }
            }
            BO_HANDLES if drm_minor >= 27 => {
                ensure(!std::mem::replace(&mut self.has_list, true), EINVAL)?;
                for buffer in listed(state, argument, single(argument, chunk)?) {
                    self.list(state, buffer?);
                }
            }
            SYNCOBJ_IN | SYNCOBJ_OUT => {
                let points = elements(argument, chunk).map(|handle| {
                    handle.map(|handle| uapi::ChunkSyncobj {
                        handle,
                        ..Default::default()
                    })
                });
                self.add_points(state, chunk.chunk_id == SYNCOBJ_OUT, points)?;
            }
            TIMELINE_WAIT | TIMELINE_SIGNAL if drm_minor >= 32 => {
                let points = elements(argument, chunk);
                self.add_points(state, chunk.chunk_id == TIMELINE_SIGNAL, points)?;
            }
            GFX_SHADOW if drm_minor >= 53 => return Err(argument.lacks("the chunk CP_GFX_SHADOW")),
            _ => return Err(EINVAL),
        }
        Ok(())
    }

    fn add_points(
        &mut self,
        state: &State,
        signals: bool,
        points: impl Iterator<Item = Result<uapi::ChunkSyncobj, Errno>>,
    ) -> Result<(), Errno> {
        ensure(
            !(signals && std::mem::replace(&mut self.has_signal_chunk, true)),
            EINVAL,
        )?;
        for entry in points {
            let uapi::ChunkSyncobj {
                handle,
                flags,
                point,
            } = entry?;
            if signals {
                state.syncobj(handle).or(Err(EINVAL))?;
                self.signals.push((handle, point));
                continue;
            }
            let syncobj = state.syncobj(handle)?;
            let Some(fence) = syncobj.fence(point) else {
                ensure(flags & WAIT_FOR_SUBMIT != 0, EINVAL)?;
                self.unsubmitted = Some((syncobj.clone(), point));
                continue;
            };
            for job in fence.jobs() {
                if job.timeline.file == state.queue.file {
                    self.waits_for.push(job.job);
                } else {
                    self.foreign.merge(&Fence::of(Some(job)));
                }
            }
        }
        Ok(())
    }
}

pub(super) fn submit(
    file: &Arc<File>,
    mut state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    let cs: uapi::Cs = argument.get()?;
    ensure(
        cs.num_chunks > 0 && cs.flags == 0 && !file.gpu.user_queues_only,
        EINVAL,
    )?;
    let mut request = std::mem::take(&mut state.queue.spare_request);
    let entity = loop {
        let context = state.contexts.get(cs.ctx_id).ok_or(EINVAL)?;
        ensure(
            !context.guilty && context.vram_losses == state.vram_losses,
            ECANCELED,
        )?;
        request.parse(file, &state, argument, cs)?;
        let entity = request.entity.ok_or(EINVAL)?;
        // Anything may change while the lock is given up, so each wait leads to a new look.
        if let Some((syncobj, point)) = request.unsubmitted.take() {
            state = syncobj.await_submission(file, state, point)?;
            continue;
        }
        let oldest = state.entity(cs.ctx_id, entity)?.oldest();
        if state.queue.has_completed(oldest) {
            break entity;
        }
        (state, _) = file.wait_until(state, u64::MAX, |state| state.queue.has_completed(oldest));
    };
    ensure(!state.strikes(Fault::TryAgain), EAGAIN)?;
    ensure(!state.strikes(Fault::OutOfMemory), ENOMEM)?;
    let sequence = accept(file, &mut state, cs.ctx_id, entity, &request)?;
    state.queue.spare_request = request;
    file.wake(&state);
    argument.set(sequence)
}

/// Makes a job of a valid request, and returns its sequence number.
fn accept(
    file: &Arc<File>,
    state: &mut State,
    handle: u32,
    entity: EntityIndex,
    request: &Request,
) -> Result<u64, Errno> {
    let evicted = u64::from(state.strikes(Fault::Eviction)) * state.used(Heap::Vram);
    if let moved @ 1.. = evicted + state.misplaced_bytes {
        file.board.bytes_moved.fetch_add(moved, Ordering::Relaxed);
    }
    let fault = state.faults.take(state.queue.submitted, Fault::befalls_job);
    let is_idle = state.queue.completed == state.queue.submitted;
    let at_once = file.gpu.null && fault.is_none() && is_idle && request.foreign.is_signalled();
    if !at_once {
        queue::start_worker(file, &mut state.queue)?;
    }
    let number = state.queue.submitted + 1;
    let context = state.contexts.get_mut(handle).ok_or(EINVAL)?;
    let (context_id, sequence) = (context.id, context.entities[entity.index].push(number));
    state.queue.submitted = number;
    let signal = |state: &State| {
        for &(handle, point) in &request.signals {
            (state.syncobj(handle)?).attach(point, state.queue.fence(number));
        }
        Ok(sequence)
    };
    let fence = request
        .fence
        .and_then(|fence| Some((state.buffers.get(fence.handle)?, u64::from(fence.offset))));

    if at_once {
        if let Some((buffer, offset)) = fence {
            buffer.bytes.publish(offset, sequence);
        }
        state.queue.completed = number;
        return signal(state);
    }
    let job = Job {
        number,
        ring: entity.ring,
        context: context_id,
        entity: entity.index as u32,
        completed_before: state.queue.completed,
        waits_for: request.waits_for.clone(),
        budget: state.queue.watchdog,
        sample: state.queue.sample,
        threads: state.queue.threads,
        listed: request
            .listed
            .iter()
            .copied()
            .chain(fence.map(|(buffer, _)| buffer.id))
            .collect(),
        commands: crate::cp::Commands::capture(&request.ibs, &state.space),
        space: state.space.clone(),
        is_on_user_queue: false,
    };
    let fence = fence.map(|(buffer, offset)| (Arc::clone(buffer), offset));
    file.board.job_begins();
    let queued = Queued {
        job,
        context: handle,
        sequence,
        fence,
        foreign: request.foreign.clone(),
        fault,
        since: std::time::Instant::now(),
    };
    let end = JobFence {
        timeline: Timeline {
            file: state.queue.file,
            context: context_id,
            entity: entity.index,
            ring: entity.ring,
        },
        job: number,
        end: std::sync::OnceLock::new(),
    };
    state.queue.push(queued, end);
    signal(state)
}

pub(super) fn buffer_list(
    _: &Arc<File>,
    mut state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    const CREATE: u32 = 0;
    const DESTROY: u32 = 1;
    const UPDATE: u32 = 2;
    let request: uapi::BoList = argument.get()?;
    let buffers = listed(&state, argument, request)
        .map(|buffer| buffer.cloned())
        .collect::<Result<_, _>>()?;
    let mut handle = request.list_handle;
    match request.operation {
        CREATE => handle = state.buffer_lists.insert(buffers),
        DESTROY => drop(state.buffer_lists.remove(std::mem::take(&mut handle))),
        UPDATE => *state.buffer_lists.get_mut(handle).ok_or(ENOENT)? = buffers,
        _ => return Err(EINVAL),
    }
    argument.set([handle.into(), 0, 0_u64])
}

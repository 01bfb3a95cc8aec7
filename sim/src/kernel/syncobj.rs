//! Synchronization objects (`drm_syncobj.c`). They report that a job ended, never how.

use std::collections::VecDeque;
use std::sync::Arc;

use libc::{EINVAL, ENOENT, ETIME};

use super::queue::JobNumber;
use super::{Argument, Errno, File, Guard, State, ensure, uapi};

const WAIT_ALL: u32 = 1 << 0;
const WAIT_FOR_SUBMIT: u32 = 1 << 1;
const WAIT_AVAILABLE: u32 = 1 << 2;
/// A job that has always been complete.
const SIGNALLED: JobNumber = 0;

/// Points in rising order, each with the job that signals it. A binary object has only point 0.
#[derive(Default)]
pub(super) struct Syncobj(VecDeque<(u64, JobNumber)>);

impl Syncobj {
    /// The job that signals `point`, if it has been submitted.
    pub fn job(&self, point: u64) -> Option<JobNumber> {
        let found = if point == 0 {
            self.0.back()
        } else {
            self.0.iter().find(|(later, _)| *later >= point)
        };
        found.map(|&(_, job)| job)
    }
}

impl State {
    pub(super) fn syncobj(&self, handle: u32) -> Result<&Syncobj, Errno> {
        self.syncobjs.get(handle).ok_or(ENOENT)
    }

    /// Makes `job` signal `point`; point 0 replaces all that the object held.
    pub(super) fn attach(&mut self, handle: u32, point: u64, job: JobNumber) -> Result<(), Errno> {
        let Syncobj(points) = self.syncobjs.get_mut(handle).ok_or(ENOENT)?;
        if point == 0 {
            points.clear();
        }
        let (last_point, last_job) = points.back().copied().unwrap_or_default();
        points.push_back((point.max(last_point), job.max(last_job)));
        // Of the signalled points, only the last is needed.
        while points
            .get(1)
            .is_some_and(|&(_, job)| self.queue.has_completed(job))
        {
            points.pop_front();
        }
        Ok(())
    }

    /// The handles of an array, all known, each with its point or 0.
    fn points(
        &self,
        argument: &Argument,
        handles: u64,
        points: u64,
        count: u32,
    ) -> Result<Vec<(u32, u64)>, Errno> {
        ensure(count > 0, EINVAL)?;
        let entry = |index| {
            let handle = argument.read(handles, index)?;
            self.syncobj(handle)?;
            Ok((
                handle,
                if points == 0 {
                    0
                } else {
                    argument.read(points, index)?
                },
            ))
        };
        (0..count).map(entry).collect()
    }
}

pub(super) fn create(
    _: &Arc<File>,
    mut state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    const CREATE_SIGNALED: u32 = 1;
    let uapi::SyncobjCreate { flags, .. } = argument.get()?;
    ensure(flags <= CREATE_SIGNALED, EINVAL)?;
    let points = (flags == CREATE_SIGNALED).then_some((0, SIGNALLED));
    argument.set(state.syncobjs.insert(Syncobj(points.into_iter().collect())))
}

pub(super) fn destroy(
    _: &Arc<File>,
    mut state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    state
        .syncobjs
        .remove(argument.get()?)
        .map(drop)
        .ok_or(EINVAL)
}

pub(super) fn reset(_: &Arc<File>, mut state: Guard<'_>, argument: &Argument) -> Result<(), Errno> {
    let array: uapi::SyncobjArray = argument.get()?;
    for (handle, _) in state.points(argument, array.handles, 0, array.count_handles)? {
        state.syncobjs.get_mut(handle).ok_or(ENOENT)?.0.clear();
    }
    Ok(())
}

pub(super) fn signal(file: &Arc<File>, state: Guard<'_>, argument: &Argument) -> Result<(), Errno> {
    let uapi::SyncobjArray {
        handles,
        count_handles,
        ..
    } = argument.get()?;
    signal_points(
        file,
        state,
        argument,
        uapi::SyncobjTimelineArray {
            handles,
            count_handles,
            points: 0,
            flags: 0,
        },
    )
}

pub(super) fn timeline_signal(
    file: &Arc<File>,
    state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    signal_points(file, state, argument, argument.get()?)
}

fn signal_points(
    file: &File,
    mut state: Guard<'_>,
    argument: &Argument,
    array: uapi::SyncobjTimelineArray,
) -> Result<(), Errno> {
    for (handle, point) in
        state.points(argument, array.handles, array.points, array.count_handles)?
    {
        state.attach(handle, point, SIGNALLED)?;
    }
    file.wake(&state);
    Ok(())
}

pub(super) fn query(_: &Arc<File>, state: Guard<'_>, argument: &Argument) -> Result<(), Errno> {
    const LAST_SUBMITTED: u32 = 1;
    let array: uapi::SyncobjTimelineArray = argument.get()?;
    let counts = |&&(_, job): &&(u64, JobNumber)| {
        array.flags == LAST_SUBMITTED || state.queue.has_completed(job)
    };
    let mut values = Vec::new();
    for (handle, _) in state.points(argument, array.handles, 0, array.count_handles)? {
        values.push(
            state
                .syncobj(handle)?
                .0
                .iter()
                .rfind(counts)
                .map_or(0, |&(point, _)| point),
        );
    }
    argument.write_bytes(array.points, bytemuck::cast_slice(&values))
}

pub(super) fn transfer(
    file: &Arc<File>,
    mut state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    let request: uapi::SyncobjTransfer = argument.get()?;
    let job = state
        .syncobj(request.src_handle)?
        .job(request.src_point)
        .ok_or(EINVAL)?;
    state.attach(request.dst_handle, request.dst_point, job)?;
    file.wake(&state);
    Ok(())
}

pub(super) fn wait(file: &Arc<File>, state: Guard<'_>, argument: &Argument) -> Result<(), Errno> {
    let request: uapi::SyncobjWait = argument.get()?;
    let points = state.points(argument, request.handles, 0, request.count_handles)?;
    let first_signaled = wait_for(file, state, &points, request.flags, request.timeout_nsec)?;
    argument.set(uapi::SyncobjWait {
        first_signaled,
        ..request
    })
}

pub(super) fn timeline_wait(
    file: &Arc<File>,
    state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    let request: uapi::SyncobjTimelineWait = argument.get()?;
    let points = state.points(
        argument,
        request.handles,
        request.points,
        request.count_handles,
    )?;
    let first_signaled = wait_for(file, state, &points, request.flags, request.timeout_nsec)?;
    argument.set(uapi::SyncobjTimelineWait {
        first_signaled,
        ..request
    })
}

/// Waits for all or any of `points`, and returns the index of the first that is ready.
fn wait_for(
    file: &File,
    state: Guard<'_>,
    points: &[(u32, u64)],
    flags: u32,
    deadline: i64,
) -> Result<u32, Errno> {
    let job = |state: &State, &(handle, point): &(u32, u64)| state.syncobjs.get(handle)?.job(point);
    let may_be_unsubmitted = flags & (WAIT_FOR_SUBMIT | WAIT_AVAILABLE) != 0;
    ensure(
        may_be_unsubmitted || points.iter().all(|point| job(&state, point).is_some()),
        EINVAL,
    )?;
    let ready = |state: &State, point: &(u32, u64)| {
        job(state, point)
            .is_some_and(|job| flags & WAIT_AVAILABLE != 0 || state.queue.has_completed(job))
    };
    let (state, done) = file.wait_until(state, deadline.max(0) as u64, |state| {
        let mut each = points.iter().map(|point| ready(state, point));
        if flags & WAIT_ALL == 0 {
            each.any(|ready| ready)
        } else {
            each.all(|ready| ready)
        }
    });
    ensure(done, ETIME)?;
    Ok(points
        .iter()
        .position(|point| ready(&state, point))
        .unwrap_or_default() as u32)
}

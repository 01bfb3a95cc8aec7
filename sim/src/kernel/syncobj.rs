//! Synchronization objects (`drm_syncobj.c`). They report that a job ended, never how.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use libc::{EINVAL, ENOENT, ETIME};

use super::fence::Fence;
use super::user::monotonic_now;
use super::{Argument, Errno, File, Guard, State, ensure, uapi};

const WAIT_ALL: u32 = 1 << 0;
pub(super) const WAIT_FOR_SUBMIT: u32 = 1 << 1;
const WAIT_AVAILABLE: u32 = 1 << 2;
/// `DRM_SYNCOBJ_WAIT_FOR_SUBMIT_TIMEOUT`.
const SUBMIT_TIMEOUT_NS: u64 = 5_000_000_000;

/// Points in rising order, each with the fence that signals it. A binary object has only point 0.
type Points = VecDeque<(u64, Fence)>;

/// A clone is another handle of the same object, in any open file.
#[derive(Clone, Default)]
pub(super) struct Syncobj(Arc<Mutex<Points>>);

impl Syncobj {
    pub fn holding(fence: Fence) -> Self {
        let syncobj = Self::default();
        syncobj.attach(0, fence);
        syncobj
    }

    fn points(&self) -> MutexGuard<'_, Points> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The fence that signals `point`, if it has been submitted.
    pub fn fence(&self, point: u64) -> Option<Fence> {
        let points = self.points();
        let found = if point == 0 {
            points.back()
        } else {
            points.iter().find(|(later, _)| *later >= point)
        };
        found.map(|(_, fence)| fence.clone())
    }

    /// Makes `fence` signal `point`, once the earlier points have. Point 0 replaces them all.
    pub fn attach(&self, mut point: u64, mut fence: Fence) {
        let mut points = self.points();
        if point == 0 {
            points.clear();
        }
        if let Some((last, earlier)) = points.back() {
            point = point.max(*last);
            fence.merge(earlier);
        }
        points.push_back((point, fence));
        // Of the signalled points, only the last is needed.
        while points.get(1).is_some_and(|(_, it)| it.is_signalled()) {
            points.pop_front();
        }
    }

    /// Blocks until another thread has submitted `point` (`drm_syncobj_find_fence`).
    pub fn await_submission<'a>(
        &self,
        file: &File,
        state: Guard<'a>,
        point: u64,
    ) -> Result<Guard<'a>, Errno> {
        let deadline = monotonic_now() + SUBMIT_TIMEOUT_NS;
        let (state, done) = file.wait_until(state, deadline, |_| self.fence(point).is_some());
        ensure(done, ETIME).map(|()| state)
    }
}

impl State {
    pub(super) fn syncobj(&self, handle: u32) -> Result<&Syncobj, Errno> {
        self.syncobjs.get(handle).ok_or(ENOENT)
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
    argument.set(state.syncobjs.insert(match flags {
        CREATE_SIGNALED => Syncobj::holding(Fence::default()),
        _ => Syncobj::default(),
    }))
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

pub(super) fn reset(_: &Arc<File>, state: Guard<'_>, argument: &Argument) -> Result<(), Errno> {
    let array: uapi::SyncobjArray = argument.get()?;
    for (handle, _) in state.points(argument, array.handles, 0, array.count_handles)? {
        state.syncobj(handle)?.points().clear();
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
    state: Guard<'_>,
    argument: &Argument,
    array: uapi::SyncobjTimelineArray,
) -> Result<(), Errno> {
    for (handle, point) in
        state.points(argument, array.handles, array.points, array.count_handles)?
    {
        state.syncobj(handle)?.attach(point, Fence::default());
    }
    file.wake(&state);
    Ok(())
}

pub(super) fn query(_: &Arc<File>, state: Guard<'_>, argument: &Argument) -> Result<(), Errno> {
    const LAST_SUBMITTED: u32 = 1;
    let array: uapi::SyncobjTimelineArray = argument.get()?;
    let counts = |(_, fence): &&(u64, Fence)| array.flags == LAST_SUBMITTED || fence.is_signalled();
    let mut values = Vec::new();
    for (handle, _) in state.points(argument, array.handles, 0, array.count_handles)? {
        let points = state.syncobj(handle)?.points();
        values.push(points.iter().rfind(counts).map_or(0, |&(point, _)| point));
    }
    argument.write_bytes(array.points, bytemuck::cast_slice(&values))
}

pub(super) fn transfer(
    file: &Arc<File>,
    mut state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    let request: uapi::SyncobjTransfer = argument.get()?;
    let source = state.syncobj(request.src_handle)?.clone();
    if request.flags == WAIT_FOR_SUBMIT {
        state = source.await_submission(file, state, request.src_point)?;
    }
    let fence = source.fence(request.src_point).ok_or(EINVAL)?;
    (state.syncobj(request.dst_handle)?).attach(request.dst_point, fence);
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
    let fence =
        |state: &State, &(handle, point): &(u32, u64)| state.syncobjs.get(handle)?.fence(point);
    let may_be_unsubmitted = flags & (WAIT_FOR_SUBMIT | WAIT_AVAILABLE) != 0;
    ensure(
        may_be_unsubmitted || points.iter().all(|point| fence(&state, point).is_some()),
        EINVAL,
    )?;
    let ready = |state: &State, point: &(u32, u64)| {
        fence(state, point).is_some_and(|it| flags & WAIT_AVAILABLE != 0 || it.is_signalled())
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

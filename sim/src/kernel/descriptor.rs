//! Sync files and syncobjs as file descriptors (`sync_file.c`, `drm_syncobj.c`).
//!
//! The client holds one end of a socket pair, so `poll`, `dup` and `close` need no hook. Shutting
//! our end for writing makes the client's readable for ever, as a signalled sync file is.

use std::io::{ErrorKind, Read};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use libc::{EINVAL, EMFILE, ENOENT, ENOTTY};

use super::fence::{Fence, JobFence};
use super::syncobj::Syncobj;
use super::user::monotonic_now;
use super::{Argument, Errno, File, Guard, ensure, uapi};
use crate::host::{Identity, identity};

/// The flag of both `SYNCOBJ_HANDLE_TO_FD` and `SYNCOBJ_FD_TO_HANDLE`.
const AS_SYNC_FILE: u32 = 1;

type Name = [u8; 32];

#[derive(Clone)]
enum Object {
    SyncFile(Fence, Name),
    Syncobj(Syncobj),
}

struct Exported {
    identity: Identity,
    ours: UnixStream,
    object: Object,
    is_readable: bool,
}

/// Any open file of the process may import these.
fn exported() -> MutexGuard<'static, Vec<Exported>> {
    static EXPORTED: Mutex<Vec<Exported>> = Mutex::new(Vec::new());
    EXPORTED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes each sync file readable whose fence has signalled.
pub(super) fn wake_pollers() {
    for entry in exported().iter_mut().filter(|entry| !entry.is_readable) {
        if matches!(&entry.object, Object::SyncFile(fence, _) if fence.is_signalled()) {
            entry.is_readable = entry.ours.shutdown(Shutdown::Write).is_ok();
        }
    }
}

fn export(object: Object) -> Result<RawFd, Errno> {
    let is_open = |entry: &Exported| {
        let read = (&entry.ours).read(&mut [0]);
        read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    };
    exported().retain(is_open);
    let add = || {
        let (theirs, ours) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let identity = identity(theirs.as_raw_fd())?;
        exported().push(Exported {
            identity,
            ours,
            object,
            is_readable: false,
        });
        std::io::Result::Ok(theirs)
    };
    let theirs = add().map_err(|error| error.raw_os_error().unwrap_or(EMFILE))?;
    wake_pollers();
    Ok(theirs.into_raw_fd())
}

fn export_sync_file(fence: Fence) -> Result<RawFd, Errno> {
    export(Object::SyncFile(fence, name("gpuderby-sim")))
}

fn find(fd: RawFd) -> Option<Object> {
    let identity = identity(fd).ok()?;
    let exported = exported();
    let entry = exported.iter().find(|entry| entry.identity == identity)?;
    Some(entry.object.clone())
}

/// The object behind `fd`. One from a real driver or from another simulator is legal, and out of reach.
fn import(argument: &Argument, fd: RawFd) -> Result<Option<Object>, Errno> {
    let object = find(fd);
    let is_foreign = || {
        let kind = std::fs::read_link(format!("/proc/self/fd/{fd}")).unwrap_or_default();
        let kind = kind.to_string_lossy();
        kind.starts_with("socket:") || kind.starts_with("anon_inode:sync")
    };
    match object {
        None if is_foreign() => Err(argument.lacks("a sync file or syncobj of another process")),
        _ => Ok(object),
    }
}

fn name(text: &str) -> Name {
    let mut name = Name::default();
    name[..text.len()].copy_from_slice(text.as_bytes());
    name
}

pub(super) fn handle_to_fd(
    _: &Arc<File>,
    mut state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    let request: uapi::SyncobjHandle = argument.get()?;
    ensure(request.pad == 0 && request.flags <= AS_SYNC_FILE, EINVAL)?;
    let fd = if request.flags == AS_SYNC_FILE {
        export_sync_file(state.syncobj(request.handle)?.fence(0).ok_or(EINVAL)?)?
    } else {
        let syncobj = state.syncobj(request.handle).or(Err(EINVAL))?.clone();
        state.shares_syncobjs = true;
        export(Object::Syncobj(syncobj))?
    };
    argument.set(uapi::SyncobjHandle { fd, ..request })
}

pub(super) fn fd_to_handle(
    file: &Arc<File>,
    mut state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    let request: uapi::SyncobjHandle = argument.get()?;
    ensure(request.pad == 0, EINVAL)?;
    match (request.flags, import(argument, request.fd)?) {
        (AS_SYNC_FILE, Some(Object::SyncFile(fence, _))) => {
            let is_foreign = |job: &Arc<JobFence>| job.timeline.file != state.queue.file;
            state.shares_syncobjs |= fence.jobs().iter().any(is_foreign);
            state.syncobj(request.handle)?.attach(0, fence);
            file.wake(&state);
            Ok(())
        }
        (0, Some(Object::Syncobj(syncobj))) => {
            state.shares_syncobjs = true;
            argument.set(state.syncobjs.insert(syncobj))
        }
        _ => Err(EINVAL),
    }
}

/// `amdgpu_cs_fence_to_handle_ioctl`.
pub(super) fn fence_to_handle(
    _: &Arc<File>,
    mut state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    const SYNCOBJ: u32 = 0;
    const SYNCOBJ_FD: u32 = 1;
    const SYNC_FILE_FD: u32 = 2;
    let uapi::FenceToHandle { fence, what, .. } = argument.get()?;
    let fence = state.queue.fence(state.job(fence)?);
    match what {
        SYNCOBJ => argument.set(state.syncobjs.insert(Syncobj::holding(fence))),
        SYNCOBJ_FD => argument.set(export(Object::Syncobj(Syncobj::holding(fence)))?),
        SYNC_FILE_FD => argument.set(export_sync_file(fence)?),
        _ => Err(EINVAL),
    }
}

/// Carries out an ioctl of a sync file, or gives `None` if `fd` is no simulated one.
pub(crate) fn sync_file_ioctl(fd: RawFd, argument: &Argument) -> Option<Result<(), Errno>> {
    const MERGE: u8 = 3;
    const FILE_INFO: u8 = 4;
    /// A hint for the clocks.
    const SET_DEADLINE: u8 = 5;
    let Object::SyncFile(fence, name) = find(fd)? else {
        return None;
    };
    Some(match argument.number() {
        MERGE => merge(&fence, argument),
        FILE_INFO => describe(&fence, name, argument),
        SET_DEADLINE => Ok(()),
        _ => Err(ENOTTY),
    })
}

fn merge(first: &Fence, argument: &Argument) -> Result<(), Errno> {
    let mut request: uapi::SyncMerge = argument.get()?;
    ensure(request.flags == 0 && request.pad == 0, EINVAL)?;
    let Some(Object::SyncFile(second, _)) = import(argument, request.fd2)? else {
        return Err(ENOENT);
    };
    let mut both = Fence::default();
    both.merge(first);
    both.merge(&second);
    request.name[31] = 0;
    request.fence = export(Object::SyncFile(both, request.name))?;
    argument.set(request)
}

fn describe(fence: &Fence, own_name: Name, argument: &Argument) -> Result<(), Errno> {
    const ACTIVE: i32 = 0;
    const SIGNALLED: i32 = 1;
    let request: uapi::SyncFileInfo = argument.get()?;
    ensure(request.flags == 0 && request.pad == 0, EINVAL)?;
    let entry = |timeline, driver, end: Option<(Option<Errno>, u64)>| uapi::SyncFenceInfo {
        obj_name: name(timeline),
        driver_name: name(driver),
        status: end.map_or(ACTIVE, |(error, _)| error.map_or(SIGNALLED, |it| -it)),
        flags: 0,
        timestamp_ns: end.map_or(0, |(_, time)| time),
    };
    let of_job = |job: &Arc<JobFence>| {
        let end = job.end.get().copied();
        entry(job.timeline.ring.name(), "drm_sched", end)
    };
    let mut entries = Vec::from_iter(fence.jobs().iter().map(of_job));
    if entries.is_empty() {
        entries.push(entry("stub", "stub", Some((None, monotonic_now()))));
    }
    if request.num_fences > 0 {
        ensure(request.num_fences as usize >= entries.len(), EINVAL)?;
        argument.write_bytes(request.sync_fence_info, bytemuck::cast_slice(&entries))?;
    }
    let mut statuses = entries.iter().map(|entry| entry.status);
    argument.set(uapi::SyncFileInfo {
        name: own_name,
        status: statuses.find(|&it| it != SIGNALLED).unwrap_or(SIGNALLED),
        num_fences: entries.len() as u32,
        ..request
    })
}

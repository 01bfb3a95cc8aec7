//! The few system calls that the host makes for itself, past its own hooks.

use std::ffi::CString;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use super::Identity;

/// The device and inode of the open file `fd`.
pub(crate) fn identity(fd: RawFd) -> io::Result<Identity> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the kernel writes one `stat` through a pointer to one.
    if unsafe { libc::syscall(libc::SYS_fstat, fd, status.as_mut_ptr()) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the call succeeded, so it filled `status`.
    let status = unsafe { status.assume_init() };
    Ok((status.st_dev, status.st_ino))
}

/// A second file description of the file behind `fd`, with the access mode and `O_CLOEXEC` of `flags`.
pub(super) fn reopen(fd: RawFd, flags: i32) -> io::Result<OwnedFd> {
    let path = CString::new(format!("/proc/self/fd/{fd}"))?;
    let flags = flags & (libc::O_ACCMODE | libc::O_CLOEXEC);
    // SAFETY: `path` is a C string that outlives the call.
    let result = unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags) };
    if result < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(result as RawFd) })
}

pub(super) fn at_exit(action: extern "C" fn()) {
    // SAFETY: `action` is a function of this library, and glibc runs it before unloading that.
    unsafe { libc::atexit(action) };
}

pub(super) fn set_errno(code: i32) {
    // SAFETY: libc returns this thread's own `errno`, which is always writable.
    unsafe { *libc::__errno_location() = code };
}

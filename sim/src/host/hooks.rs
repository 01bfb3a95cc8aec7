//! Replacements for the libc functions through which a program finds and drives a GPU.
//!
//! Each has the contract of the function that it replaces, and hands on whatever does not concern a
//! simulated node. `open` and `ioctl` are variadic in C; on the 64-bit Linux ABIs a fixed last argument
//! arrives in the same register.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_ulong, c_void};
use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicPtr, Ordering};

use libc::{mode_t, size_t, ssize_t};

use super::{HOST, Host, Node, sys, tree};
use crate::kernel::{Argument, sync_file_ioctl};

/// The type byte of every DRM ioctl.
const DRM_IOCTL_TYPE: u8 = b'd';
/// The same for sync files.
const SYNC_IOCTL_TYPE: u8 = b'>';
/// The same for `/dev/kfd`.
const KFD_IOCTL_TYPE: u8 = b'K';

/// Defines the hook `$name`. In its body, `$next` is the function that it replaces.
macro_rules! hook {
    ($($name:ident),+: fn $arguments:tt -> $result:ty, |$next:ident| $body:expr) => {
        $(hook!(@one $name $arguments $result, $next, $body);)+
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) $result:ty, $next:ident, $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
            let address = next_definition(&NEXT, concat!(stringify!($name), "\0"));
            // SAFETY: `address` is libc's function of this name, which has this signature. The body
            // relies on its caller for no more than that function does.
            unsafe {
                let $next = std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> $result>(address);
                $body
            }
        }
    };
}

/// The address of the function `name`, which ends in a NUL, in the libraries after this one.
fn next_definition(cache: &AtomicPtr<c_void>, name: &str) -> *mut c_void {
    let mut address = cache.load(Ordering::Relaxed);
    if address.is_null() {
        // SAFETY: `name` is NUL-terminated.
        address = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) };
        assert!(
            !address.is_null(),
            "gpuderby-sim needs a dynamically linked glibc 2.33 or later"
        );
        cache.store(address, Ordering::Relaxed);
    }
    address
}

fn fail(errno: c_int) -> c_int {
    sys::set_errno(errno);
    -1
}

/// The active host and `path`, if the simulator answers for that path.
///
/// # Safety
/// `path` is null or a C string that lives for `'a`.
unsafe fn simulated<'a>(path: *const c_char) -> Option<(&'static Host, &'a [u8])> {
    // SAFETY: by the caller's promise.
    let path = (!path.is_null())
        .then(|| unsafe { CStr::from_ptr(path) })?
        .to_bytes();
    tree::covers(path)
        .then(Host::active)?
        .map(|host| (host, path))
}

/// Calls `call` with `path`, or with its stand-in in the simulated tree.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn redirect<T>(path: *const c_char, call: impl FnOnce(*const c_char) -> T) -> T {
    // SAFETY: by the caller's promise.
    let Some((host, bytes)) = (unsafe { simulated(path) }) else {
        return call(path);
    };
    host.refresh_sensors(bytes);
    // Without a tree the path becomes empty, which names no file.
    let inside = host
        .tree()
        .and_then(|tree| CString::new([tree.root(), bytes].concat()).ok());
    call(inside.unwrap_or_default().as_ptr())
}

/// The host and the device node that `path` names.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn named_node(path: *const c_char) -> Option<(&'static Host, Node)> {
    // SAFETY: by the caller's promise.
    let (host, path) = unsafe { simulated(path) }?;
    let name = path.strip_prefix(b"/dev/dri/")?;
    host.tree()?;
    let mut nodes =
        (0..host.gpus.len()).flat_map(|gpu| [true, false].map(|render| Node { gpu, render }));
    nodes
        .find(|node| node.name().as_bytes() == name)
        .map(|node| (host, node))
}

/// # Safety
/// `path` is null or a C string.
unsafe fn open_path(
    path: *const c_char,
    flags: c_int,
    next: impl FnOnce(*const c_char) -> c_int,
) -> c_int {
    // SAFETY: by the caller's promise.
    let opened = match unsafe { (named_node(path), simulated(path)) } {
        (Some((host, node)), _) => {
            (host.files).open(node, &host.gpus[node.gpu], &host.boards[node.gpu], flags)
        }
        (_, Some((host, name))) if name == tree::KFD.as_bytes() => host.open_kfd(flags),
        // SAFETY: as above.
        _ => return unsafe { redirect(path, next) },
    };
    match opened {
        Ok(fd) => fd.into_raw_fd(),
        Err(error) => fail(error.raw_os_error().unwrap_or(libc::EIO)),
    }
}

/// # Safety
/// `path` is null or a C string.
unsafe fn access_path(
    path: *const c_char,
    mode: c_int,
    next: impl FnOnce(*const c_char) -> c_int,
) -> c_int {
    // SAFETY: by the caller's promise.
    match unsafe { named_node(path) } {
        Some((host, node)) if host.gpus[node.gpu].denied && mode != libc::F_OK => {
            fail(libc::EACCES)
        }
        // SAFETY: as above.
        _ => unsafe { redirect(path, next) },
    }
}

fn character_device(mode: mode_t) -> mode_t {
    mode & !(libc::S_IFMT | 0o777) | libc::S_IFCHR | 0o660
}

/// Makes a simulated node look like a character device in the answer of a `stat` call.
///
/// # Safety
/// If `result` is 0, `status` points to a filled `stat`.
unsafe fn disguise(result: c_int, status: *mut libc::stat) -> c_int {
    if let (0, Some(host)) = (result, HOST.get()) {
        // SAFETY: by the caller's promise.
        let status = unsafe { &mut *status };
        if let Some(node) = host.node((status.st_dev, status.st_ino)) {
            status.st_mode = character_device(status.st_mode);
            status.st_rdev = libc::makedev(Node::MAJOR, node.minor());
            status.st_size = 0;
        }
    }
    result
}

/// # Safety
/// If `result` is 0, `status` points to a filled `statx`.
unsafe fn disguise_statx(result: c_int, status: *mut libc::statx) -> c_int {
    if let (0, Some(host)) = (result, HOST.get()) {
        // SAFETY: by the caller's promise.
        let status = unsafe { &mut *status };
        let device = libc::makedev(status.stx_dev_major, status.stx_dev_minor);
        if let Some(node) = host.node((device, status.stx_ino)) {
            status.stx_mode = character_device(status.stx_mode.into()) as u16;
            (status.stx_rdev_major, status.stx_rdev_minor) = (Node::MAJOR, node.minor());
            status.stx_size = 0;
        }
    }
    result
}

/// Takes the temporary folder off the front of a resolved path.
///
/// # Safety
/// `path` is null or a writable C string.
unsafe fn strip_root(path: *mut c_char) -> *mut c_char {
    let tree = HOST.get().and_then(|host| host.tree.get()?.as_ref());
    if let Some(tree) = tree.filter(|_| !path.is_null()) {
        // SAFETY: by the caller's promise, the string and its NUL are ours to rewrite.
        let bytes =
            unsafe { std::slice::from_raw_parts_mut(path.cast::<u8>(), libc::strlen(path) + 1) };
        if bytes.strip_prefix(tree.root()).is_some_and(tree::covers) {
            bytes.copy_within(tree.root().len().., 0);
        }
    }
    path
}

/// Runs `call`, which closes `fd`.
fn closing(fd: c_int, call: impl FnOnce() -> c_int) -> c_int {
    let host = HOST.get().filter(|host| host.files.forget(fd));
    let result = call();
    if let (0.., Some(host)) = (result, host) {
        host.files.release_closed();
    }
    result
}

/// The result of an ioctl, if `fd` is simulated.
fn simulated_ioctl(fd: c_int, argument: &Argument) -> Option<Result<(), c_int>> {
    if argument.kind() == DRM_IOCTL_TYPE {
        return Some(super::file(fd)?.ioctl(argument));
    }
    let result = sync_file_ioctl(fd, argument);
    argument.take_lack().inspect(crate::Violation::report);
    result
}

hook!(open, open64: fn(path: *const c_char, flags: c_int, mode: mode_t) -> c_int,
    |next| open_path(path, flags, |path| next(path, flags, mode)));
hook!(__open_2, __open64_2: fn(path: *const c_char, flags: c_int) -> c_int,
    |next| open_path(path, flags, |path| next(path, flags)));
hook!(openat, openat64: fn(folder: c_int, path: *const c_char, flags: c_int, mode: mode_t) -> c_int,
    |next| open_path(path, flags, |path| next(folder, path, flags, mode)));
hook!(fopen, fopen64: fn(path: *const c_char, mode: *const c_char) -> *mut libc::FILE,
    |next| redirect(path, |path| next(path, mode)));
hook!(opendir: fn(path: *const c_char) -> *mut libc::DIR,
    |next| redirect(path, |path| next(path)));

hook!(access: fn(path: *const c_char, mode: c_int) -> c_int,
    |next| access_path(path, mode, |path| next(path, mode)));
hook!(faccessat: fn(folder: c_int, path: *const c_char, mode: c_int, flags: c_int) -> c_int,
    |next| access_path(path, mode, |path| next(folder, path, mode, flags)));

hook!(readlink: fn(path: *const c_char, target: *mut c_char, size: size_t) -> ssize_t,
    |next| redirect(path, |path| next(path, target, size)));
hook!(__readlink_chk: fn(path: *const c_char, target: *mut c_char, size: size_t, room: size_t) -> ssize_t,
    |next| redirect(path, |path| next(path, target, size, room)));
hook!(realpath: fn(path: *const c_char, resolved: *mut c_char) -> *mut c_char,
    |next| strip_root(redirect(path, |path| next(path, resolved))));
hook!(__realpath_chk: fn(path: *const c_char, resolved: *mut c_char, room: size_t) -> *mut c_char,
    |next| strip_root(redirect(path, |path| next(path, resolved, room))));

hook!(stat, stat64, lstat, lstat64: fn(path: *const c_char, status: *mut libc::stat) -> c_int,
    |next| disguise(redirect(path, |path| next(path, status)), status));
hook!(fstat, fstat64: fn(fd: c_int, status: *mut libc::stat) -> c_int,
    |next| disguise(next(fd, status), status));
hook!(fstatat, fstatat64: fn(folder: c_int, path: *const c_char, status: *mut libc::stat, flags: c_int) -> c_int,
    |next| disguise(redirect(path, |path| next(folder, path, status, flags)), status));
hook!(statx: fn(folder: c_int, path: *const c_char, flags: c_int, mask: c_uint, status: *mut libc::statx) -> c_int,
    |next| disguise_statx(redirect(path, |path| next(folder, path, flags, mask, status)), status));

hook!(close: fn(fd: c_int) -> c_int, |next| closing(fd, || next(fd)));
hook!(dup2: fn(from: c_int, to: c_int) -> c_int, |next| closing(to, || next(from, to)));
hook!(dup3: fn(from: c_int, to: c_int, flags: c_int) -> c_int, |next| closing(to, || next(from, to, flags)));

hook!(ioctl: fn(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int, |next| {
    let simulate = || simulated_ioctl(fd, &Argument::new(request as u32, argument));
    let result = match (request >> 8) as u8 {
        DRM_IOCTL_TYPE | SYNC_IOCTL_TYPE => super::stopwatch::timed(simulate),
        // Not timed, as ROCr has a thread that is always asleep in one.
        KFD_IOCTL_TYPE => super::kfd(fd).map(|kfd| kfd.ioctl(&Argument::new(request as u32, argument))),
        _ => None,
    };
    match result {
        Some(Ok(())) => 0,
        Some(Err(errno)) => fail(errno),
        None => next(fd, request, argument),
    }
});

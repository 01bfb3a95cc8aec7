//! Removes unfinished files when the process is asked to end.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// The ways in which a person or a scheduler asks a process to end. SIGKILL cannot be told from a crash.
pub const REQUESTS_TO_END: [Signal; 4] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
];
const MAX_FILES: usize = 128;

/// Boxes, in a form that a signal handler can read. Whoever swaps one out owns it.
static FILES: [AtomicPtr<Entry>; MAX_FILES] = [const { AtomicPtr::new(null_mut()) }; MAX_FILES];
/// Which places of `FILES` are spoken for. Held while they and the handlers change.
static TAKEN: Mutex<[bool; MAX_FILES]> = Mutex::new([false; MAX_FILES]);

struct Entry {
    path: CString,
    /// A forked child must leave its parent's files alone.
    process: u32,
}

/// While this lives, those signals and `exit` first remove a file, or a folder that is then empty.
/// A signal that the program handles or ignores itself is left alone.
pub struct RemoveOnExit(usize);

impl RemoveOnExit {
    /// The file need not exist yet. None if too many are listed.
    pub fn new(path: &Path) -> Option<Self> {
        let entry = Entry {
            path: CString::new(path.as_os_str().as_bytes()).ok()?,
            process: std::process::id(),
        };
        let mut taken = taken();
        let place = taken.iter().position(|taken| !taken)?;
        taken[place] = true;
        FILES[place].store(Box::into_raw(Box::new(entry)), Ordering::SeqCst);
        static AT_EXIT: Once = Once::new();
        // SAFETY: the function may run at any time.
        AT_EXIT.call_once(|| unsafe { _ = libc::atexit(remove_files) });
        replace_handlers(libc::SIG_DFL, SigHandler::Handler(on_request));
        Some(Self(place))
    }
}

impl Drop for RemoveOnExit {
    fn drop(&mut self) {
        let mut taken = taken();
        let entry = FILES[self.0].swap(null_mut(), Ordering::SeqCst);
        if !entry.is_null() {
            // SAFETY: it came from a box, and the swap has made it ours alone.
            drop(unsafe { Box::from_raw(entry) });
        }
        taken[self.0] = false;
        if !taken.contains(&true) {
            replace_handlers(
                on_request as *const () as libc::sighandler_t,
                SigHandler::SigDfl,
            );
        }
    }
}

fn taken() -> MutexGuard<'static, [bool; MAX_FILES]> {
    TAKEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn replace_handlers(old: libc::sighandler_t, new: SigHandler) {
    let action = SigAction::new(new, SaFlags::SA_RESETHAND, SigSet::empty());
    for signal in REQUESTS_TO_END
        .into_iter()
        .filter(|&signal| handler(signal) == old)
    {
        // SAFETY: `new` is the default, or `on_request`, which makes only calls that are safe in a
        // handler. It fails only for a signal that cannot be caught.
        let _ = unsafe { sigaction(signal, &action) };
    }
}

fn handler(signal: Signal) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut current);
        current.sa_sigaction
    }
}

extern "C" fn remove_files() {
    let entries = FILES.each_ref().map(|place| {
        // SAFETY: it came from a box, which the swap has made ours. It is never freed, as a handler may not.
        let entry = unsafe { place.swap(null_mut(), Ordering::SeqCst).as_ref() };
        entry.filter(|entry| entry.process == std::process::id())
    });
    for remove in [libc::unlink, libc::rmdir] {
        for entry in entries.iter().flatten() {
            // SAFETY: both calls are safe in a signal handler, and the path ends in a zero.
            unsafe { remove(entry.path.as_ptr()) };
        }
    }
}

extern "C" fn on_request(signal: i32) {
    remove_files();
    // A program that has since installed a handler may be calling this one from it.
    if Signal::try_from(signal).is_ok_and(|signal| handler(signal) == libc::SIG_DFL) {
        // SAFETY: safe in a signal handler. SA_RESETHAND has restored the default, which ends the process.
        unsafe { libc::raise(signal) };
    }
}

/// Has the program end with a message, in place of a bare SIGBUS, if it reads a mapped file that was cut short.
pub fn explain_bus_errors() {
    extern "C" fn on_bus_error(_: i32) {
        const MESSAGE: &str =
            "gpuderby: an input file was cut short or became unreadable while in use\n";
        remove_files();
        // SAFETY: both calls are safe in a signal handler.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(2);
        }
    }
    let action = SigAction::new(
        SigHandler::Handler(on_bus_error),
        SaFlags::empty(),
        SigSet::empty(),
    );
    // SAFETY: the handler makes only calls that are safe in one.
    let _ = unsafe { sigaction(Signal::SIGBUS, &action) };
}

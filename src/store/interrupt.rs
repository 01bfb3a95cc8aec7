//! Empties the journals when the process is asked to end, so that Ctrl-C blames nobody.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// The ways in which a person or a scheduler asks a process to end. SIGKILL cannot be told from a crash.
pub const REQUESTS_TO_END: [Signal; 4] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
];
const VACANT: i32 = -1;

/// The descriptors of the open journals, in a form that a signal handler can read.
static JOURNALS: [AtomicI32; 64] = [const { AtomicI32::new(VACANT) }; 64];
/// Held while `JOURNALS` and the handlers change.
static CHANGING: Mutex<()> = Mutex::new(());

/// While this lives, those signals and `exit` empty a journal first. A signal that the program
/// handles or ignores itself is left alone.
pub struct Excuse(&'static AtomicI32);

impl Excuse {
    /// The journal must stay open for as long as the result lives. None if too many are open.
    pub fn new(journal: &File) -> Option<Self> {
        let _changing = changing();
        let place = JOURNALS
            .iter()
            .find(|place| place.load(Ordering::SeqCst) == VACANT)?;
        place.store(journal.as_raw_fd(), Ordering::SeqCst);
        static AT_EXIT: Once = Once::new();
        // SAFETY: the function may run at any time.
        AT_EXIT.call_once(|| unsafe { _ = libc::atexit(empty_journals) });
        replace_handlers(libc::SIG_DFL, SigHandler::Handler(on_request));
        Some(Self(place))
    }
}

impl Drop for Excuse {
    fn drop(&mut self) {
        let _changing = changing();
        self.0.store(VACANT, Ordering::SeqCst);
        if JOURNALS
            .iter()
            .all(|place| place.load(Ordering::SeqCst) == VACANT)
        {
            replace_handlers(
                on_request as *const () as libc::sighandler_t,
                SigHandler::SigDfl,
            );
        }
    }
}

fn changing() -> MutexGuard<'static, ()> {
    CHANGING.lock().unwrap_or_else(PoisonError::into_inner)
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

extern "C" fn empty_journals() {
    for journal in JOURNALS
        .iter()
        .map(|place| place.load(Ordering::SeqCst))
        .filter(|&journal| journal != VACANT)
    {
        // SAFETY: safe in a signal handler, and the descriptor is an open journal's.
        unsafe { libc::ftruncate(journal, 0) };
    }
}

extern "C" fn on_request(signal: i32) {
    empty_journals();
    // A program that has since installed a handler may be calling this one from it.
    if Signal::try_from(signal).is_ok_and(|signal| handler(signal) == libc::SIG_DFL) {
        // SAFETY: safe in a signal handler. SA_RESETHAND has restored the default, which ends the process.
        unsafe { libc::raise(signal) };
    }
}

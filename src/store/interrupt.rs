//! Empties the journal when the process is asked to end, so that Ctrl-C blames nobody.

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
const NO_JOURNAL: i32 = -1;

static JOURNAL: AtomicI32 = AtomicI32::new(NO_JOURNAL);
static TURN: Mutex<()> = Mutex::new(());

/// While this lives, those signals and `exit` empty the journal first. A signal that the program
/// handles or ignores itself is left alone.
pub struct Excuse {
    borrowed: Vec<Signal>,
    _turn: MutexGuard<'static, ()>,
}

impl Excuse {
    /// The journal must stay open for as long as the result lives.
    pub fn new(journal: Option<&File>) -> Self {
        let mut excuse = Self {
            borrowed: Vec::new(),
            _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner),
        };
        let Some(journal) = journal else {
            return excuse;
        };
        JOURNAL.store(journal.as_raw_fd(), Ordering::SeqCst);
        static AT_EXIT: Once = Once::new();
        // SAFETY: the function may run at any time.
        AT_EXIT.call_once(|| unsafe { _ = libc::atexit(empty_journal) });
        let ours = SigAction::new(
            SigHandler::Handler(on_request),
            SaFlags::SA_RESETHAND,
            SigSet::empty(),
        );
        for signal in REQUESTS_TO_END
            .into_iter()
            .filter(|&signal| handler(signal) == libc::SIG_DFL)
        {
            // SAFETY: the handler makes only calls that are safe in one.
            if unsafe { sigaction(signal, &ours) }.is_ok() {
                excuse.borrowed.push(signal);
            }
        }
        excuse
    }
}

impl Drop for Excuse {
    fn drop(&mut self) {
        JOURNAL.store(NO_JOURNAL, Ordering::SeqCst);
        let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
        let is_ours =
            |signal: &&Signal| handler(**signal) == on_request as *const () as libc::sighandler_t;
        for &signal in self.borrowed.iter().filter(is_ours) {
            // SAFETY: the default action runs no code of ours.
            let _ = unsafe { sigaction(signal, &default) };
        }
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

extern "C" fn empty_journal() {
    // SAFETY: safe in a signal handler, and harmless on the descriptor -1.
    unsafe { libc::ftruncate(JOURNAL.load(Ordering::SeqCst), 0) };
}

extern "C" fn on_request(signal: i32) {
    empty_journal();
    // A program that has since installed a handler may be calling this one from it.
    if Signal::try_from(signal).is_ok_and(|signal| handler(signal) == libc::SIG_DFL) {
        // SAFETY: safe in a signal handler. SA_RESETHAND has restored the default, which ends the process.
        unsafe { libc::raise(signal) };
    }
}

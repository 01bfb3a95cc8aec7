//! Running a user's program, and all that it starts, to the end.

use std::io;
use std::process::Command;

use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::console;
use crate::failure::Failure;

/// How a program ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Status(i32),
    Killed(Signal),
    /// It succeeded, but the user would not wait for the processes that it left running.
    Abandoned,
}

impl Ending {
    /// What went wrong, as the rest of a sentence about the program.
    pub fn complaint(self) -> Option<String> {
        match self {
            Self::Status(0) => None,
            Self::Status(status) => Some(format!("failed with exit status {status}")),
            Self::Killed(signal) => Some(format!("was ended by {signal}")),
            Self::Abandoned => Some("left processes running".into()),
        }
    }
}

/// Runs `command`. An interrupt goes to the program and not to us, so the caller can still report.
pub fn run(command: &mut Command) -> Result<Ending, Failure> {
    let name = command.get_program().display().to_string();
    // Orphans then become our children.
    nix::sys::prctl::set_child_subreaper(true).map_err(Failure::incomplete)?;
    let child = (command.spawn())
        .map_err(|error| Failure::usage(format!("cannot start {name}: {error}")))?;
    wait_for_all(Pid::from_raw(child.id().cast_signed()), &name)
        .map_err(|error| Failure::incomplete(format!("cannot wait for {name}: {error}")))
}

fn wait_for_all(program: Pid, name: &str) -> io::Result<Ending> {
    use Signal::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    // Only now, as the program would inherit the mask.
    let signals = SigSet::from_iter([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM]);
    signals.thread_block()?;
    let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)?;
    let (mut ending, mut has_told) = (None, false);
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(pid, status)) if pid == program => {
                ending = Some(Ending::Status(status));
            }
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == program => {
                ending = Some(Ending::Killed(signal));
            }
            Ok(WaitStatus::StillAlive) => {
                if ending.is_some() && !std::mem::replace(&mut has_told, true) {
                    console::note(format_args!(
                        "waiting for what {name} left running; interrupt to stop waiting"
                    ));
                }
                let Some(received) = signals.read_signal()? else {
                    continue;
                };
                match (Signal::try_from(received.ssi_signo.cast_signed())?, ending) {
                    (SIGCHLD, _) => {}
                    (_, Some(Ending::Status(0))) => return Ok(Ending::Abandoned),
                    (_, Some(ending)) => return Ok(ending),
                    // A terminal's signal has no sender, and has reached the program already.
                    (signal, None) if received.ssi_pid != 0 => kill(program, signal)?,
                    _ => {}
                }
            }
            Err(Errno::ECHILD) => return ending.ok_or(Errno::ECHILD.into()),
            other => _ = other?,
        }
    }
}

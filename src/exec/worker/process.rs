//! A worker process as its parent holds it: calls with deadlines, its log, and its end.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::de::DeserializeOwned;

use super::wire::{self, CandidateCall, Request};
use super::{SIMULATION_VARIABLE, VERSION, VERSION_VARIABLE, Workers};
use crate::exec::progress;
use crate::file::REQUESTS_TO_END;
use crate::path::{self, DEVICE_SELECTORS, PathError, PathKind, hip, lock};
use crate::tensor::{Slice, Tensor};
use crate::trace::{self, Event};

/// How long a worker may take to clean up, or to die. One stuck in the kernel is left behind.
const EXIT_DEADLINE: Duration = Duration::from_secs(5);
/// Set to see everything that drivers print.
const LOG_VARIABLE: &str = "GPUDERBY_DRIVER_LOG";

/// A worker process. It ends when this is dropped.
pub struct Worker {
    process: Mutex<Process>,
    pub(super) options: Workers,
}

struct Process {
    relay: Arc<dyn Fn(&str) + Send + Sync>,
    only_checks: bool,
    stop: Option<Arc<AtomicBool>>,
    child: Child,
    socket: UnixStream,
    /// Its stdout and stderr, kept off the terminal because drivers chatter.
    log: File,
    log_read: u64,
    last_line: String,
    /// Why it can answer no more.
    ended: Option<PathError>,
}

impl Worker {
    pub(super) fn start(
        options: &Workers,
        simulation: Option<&str>,
        opens: Option<(PathKind, &path::Options)>,
    ) -> Result<Self, PathError> {
        let mut command = Command::new(&options.program);
        command.arg("worker").env(VERSION_VARIABLE, VERSION);
        command.envs(simulation.map(|spec| (SIMULATION_VARIABLE, spec)));
        for variable in DEVICE_SELECTORS {
            command.env_remove(variable);
        }
        // OpenGL has no call for this. radeonsi's variable is a list, to which the user may have added.
        if opens.is_some_and(|it| it.1.vulkan.waves_of_32) {
            let own = std::env::var("AMD_DEBUG").map(|flags| flags + ",");
            command.env("AMD_DEBUG", own.unwrap_or_default() + "w32cs");
        }
        if opens.is_some_and(|it| it.0 == PathKind::Hip) {
            command.envs(hip::preload().map(|list| ("LD_PRELOAD", list)));
        }
        if options.stop.is_some() {
            command.process_group(0);
        }
        let start = move || -> io::Result<Process> {
            let (socket, theirs) = UnixStream::pair()?;
            let log = File::from(memfd_create("worker log", MFdFlags::MFD_CLOEXEC)?);
            command.stdin(OwnedFd::from(theirs));
            command.stdout(log.try_clone()?).stderr(log.try_clone()?);
            Ok(Process {
                relay: options.relay.clone(),
                only_checks: options.only_check,
                stop: options.stop.clone(),
                child: { command }.spawn()?,
                socket,
                log,
                log_read: 0,
                last_line: String::new(),
                ended: None,
            })
        };
        let program = options.program.display();
        let cannot =
            |error| PathError::Failed(format!("cannot start the worker {program}: {error}"));
        let mut process = start().map_err(cannot)?;
        process.relay_events(options.deadline)?;
        let (process, options) = (Mutex::new(process), options.clone());
        Ok(Self { process, options })
    }

    pub(super) fn call<T: DeserializeOwned>(
        &self,
        request: &Request,
        arrays: &[Slice],
        deadline: Duration,
    ) -> Result<(T, Vec<Tensor>), PathError> {
        let mut process = lock(&self.process);
        let answer = process.call(request, arrays, deadline);
        // After every call, so that a crash loses only the events of its own.
        let relayed = process.relay_events(self.options.deadline);
        answer.and_then(|answer| relayed.map(|()| answer))
    }

    pub(super) fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T, PathError> {
        Ok(self.call(request, &[], self.options.deadline)?.0)
    }

    /// Has it close its device and leave, whoever still holds it.
    pub(super) fn dismiss(&self, why: PathError) {
        let mut process = lock(&self.process);
        process.ended.get_or_insert(why);
        process.dismiss();
    }

    /// Changes what every later call says of a worker that has ended.
    pub(super) fn explain_end(&self, error: PathError) -> PathError {
        lock(&self.process).ended.insert(error).clone()
    }
}

impl Process {
    /// Passes on what the worker has to tell a profiler, if one runs.
    fn relay_events(&mut self, deadline: Duration) -> Result<(), PathError> {
        if trace::is_on() && !self.only_checks {
            let (events, _) = self.call::<Vec<Event>>(&Request::Events, &[], deadline)?;
            events.iter().for_each(trace::relay);
        }
        Ok(())
    }

    fn call<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        arrays: &[Slice],
        deadline: Duration,
    ) -> Result<(T, Vec<Tensor>), PathError> {
        if let (None, Ok(Some(status))) = (&self.ended, self.child.try_wait()) {
            self.ended = Some(PathError::Interrupted(format!(
                "the worker died while idle ({status})"
            )));
        }
        if let Some(error) = &self.ended {
            return Err(error.clone());
        }
        let mut broken_rule = None;
        let mut exchange = || {
            self.socket.set_write_timeout(Some(deadline))?;
            self.socket.set_read_timeout(Some(deadline))?;
            wire::send(&self.socket, request, arrays)?;
            if self.stop.is_some()
                || matches!(
                    request,
                    Request::Prepare(..) | Request::Candidate(_, CandidateCall::Audit(_))
                )
            {
                broken_rule = self.relay_until_answered(deadline)?;
            }
            wire::receive::<Result<T, PathError>>(&self.socket)
        };
        let (result, arrays) = exchange().map_err(|error| self.end(&error, deadline))?;
        // A driver may hide a job that the simulator failed, or report it with no cause.
        if let Some(broken_rule) = broken_rule
            .or(self.read_log())
            .filter(|_| !self.only_checks)
        {
            return Err(PathError::Lost(match result {
                // Only the path knows whose buffer it was.
                Err(PathError::Lost(own)) if own.starts_with("out-of-bounds") => own,
                _ => broken_rule,
            }));
        }
        Ok((result?, arrays))
    }

    /// Passes on the progress of a call that may compile kernels, and heeds a stop. Gives what [`Self::read_log`] does.
    fn relay_until_answered(&mut self, deadline: Duration) -> io::Result<Option<String>> {
        const INTERVAL_MS: u8 = 250;
        let (start, mut complaint) = (Instant::now(), None);
        while start.elapsed() < deadline {
            if self
                .stop
                .as_ref()
                .is_some_and(|it| it.load(Ordering::Relaxed))
            {
                return Err(ErrorKind::Interrupted.into());
            }
            let socket = &mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)];
            if poll(socket, INTERVAL_MS) == Ok(1) {
                return Ok(complaint);
            }
            complaint = complaint.or(self.read_log());
        }
        Err(ErrorKind::TimedOut.into())
    }

    /// Stops a worker that did not answer, and says what became of it.
    fn end(&mut self, error: &io::Error, deadline: Duration) -> PathError {
        let verdict = if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) {
            self.kill();
            PathError::Timeout(format!("the worker did not answer within {deadline:?}"))
        } else if error.kind() == ErrorKind::Interrupted {
            self.kill();
            PathError::Interrupted("the work was stopped".into())
        } else {
            let status = self.wait();
            let was_asked_to = status
                .and_then(|status| status.signal())
                .is_some_and(|signal| {
                    REQUESTS_TO_END
                        .iter()
                        .any(|&request| request as i32 == signal)
                });
            let status = status.map_or_else(|| error.to_string(), |status| status.to_string());
            let last_words = self.read_log().unwrap_or_else(|| self.last_line.clone());
            let separator = if last_words.is_empty() { "" } else { ": " };
            let cause = format!("the worker died ({status}){separator}{last_words}");
            if was_asked_to {
                PathError::Interrupted(cause)
            } else {
                PathError::Crashed(cause)
            }
        };
        self.ended.insert(verdict).clone()
    }

    /// Passes on what gpuderby's own code printed, and returns the simulator's first complaint.
    fn read_log(&mut self) -> Option<String> {
        let mut bytes = Vec::new();
        let mut block = [0; 4096];
        while let Ok(count @ 1..) = self.log.read_at(&mut block, self.log_read) {
            bytes.extend(&block[..count]);
            self.log_read += count as u64;
        }
        let text = String::from_utf8_lossy(&bytes);
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let is_ours = line.starts_with("gpuderby") && !self.only_checks
                || line.starts_with(progress::PREFIX);
            if is_ours || std::env::var_os(LOG_VARIABLE).is_some() {
                (self.relay)(line);
            }
            line.trim().clone_into(&mut self.last_line);
        }
        text.lines()
            .find(|line| line.starts_with("gpuderby-sim:"))
            .map(str::to_owned)
    }

    fn wait(&mut self) -> Option<ExitStatus> {
        let start = Instant::now();
        while start.elapsed() < EXIT_DEADLINE {
            if let Some(status) = self.child.try_wait().ok()? {
                return Some(status);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        None
    }

    fn kill(&mut self) {
        if self.child.kill().is_ok() {
            self.wait();
        }
    }

    fn dismiss(&mut self) {
        // The end of its input tells the worker to close its device and leave.
        let _ = self.socket.shutdown(Shutdown::Write);
        if self.wait().is_none() {
            self.kill();
        }
        self.read_log();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.dismiss();
    }
}

//! A worker process as its parent holds it: calls with deadlines, its log, and its end.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use gpuderby::file::REQUESTS_TO_END;
use gpuderby::path::{DEVICE_SELECTORS, PathError};
use gpuderby::tensor::{Slice, Tensor};
use gpuderby::trace::{self, Event};
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::de::DeserializeOwned;

use super::SIMULATION_VARIABLE;
use super::wire::{self, Request};
use crate::console;

/// How long a worker may take to clean up, or to die. One stuck in the kernel is left behind.
const EXIT_DEADLINE: Duration = Duration::from_secs(5);
/// Set to see everything that drivers print.
const LOG_VARIABLE: &str = "GPUDERBY_DRIVER_LOG";

pub struct Process {
    child: Child,
    socket: UnixStream,
    /// Its stdout and stderr, kept off the terminal because drivers chatter.
    log: File,
    log_read: u64,
    last_line: String,
    /// Why it can answer no more.
    ended: Option<PathError>,
}

impl Process {
    pub fn start(
        simulation: Option<&str>,
        environment: &[(&str, &str)],
    ) -> Result<Self, PathError> {
        let start = || -> io::Result<Self> {
            let (socket, theirs) = UnixStream::pair()?;
            let log = File::from(memfd_create("worker log", MFdFlags::MFD_CLOEXEC)?);
            let mut command = Command::new(std::env::current_exe()?);
            command
                .arg("worker")
                .envs(simulation.map(|spec| (SIMULATION_VARIABLE, spec)));
            for variable in DEVICE_SELECTORS {
                command.env_remove(variable);
            }
            for (variable, flag) in environment {
                // Mesa's variables are lists, to which the user may have added.
                let own = std::env::var(variable)
                    .map(|flags| flags + ",")
                    .unwrap_or_default();
                command.env(variable, own + flag);
            }
            let child = command
                .stdin(OwnedFd::from(theirs))
                .stdout(log.try_clone()?)
                .stderr(log.try_clone()?)
                .spawn()?;
            Ok(Self {
                child,
                socket,
                log,
                log_read: 0,
                last_line: String::new(),
                ended: None,
            })
        };
        start().map_err(|error| PathError::Failed(format!("cannot start a worker: {error}")))
    }

    /// Passes on what the worker has to tell a profiler, if one runs.
    pub fn relay_events(&mut self, deadline: Duration) -> Result<(), PathError> {
        if trace::is_on() {
            let (events, _) = self.call::<Vec<Event>>(&Request::Events, &[], deadline)?;
            events.iter().for_each(trace::relay);
        }
        Ok(())
    }

    pub fn call<T: DeserializeOwned>(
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
        let exchange = || {
            self.socket.set_write_timeout(Some(deadline))?;
            self.socket.set_read_timeout(Some(deadline))?;
            wire::send(&self.socket, request, arrays)?;
            wire::receive::<Result<T, PathError>>(&self.socket)
        };
        let (result, arrays) = exchange().map_err(|error| self.end(&error, deadline))?;
        // A driver may hide a job that the simulator failed, or report it with no cause.
        if let Some(broken_rule) = self.read_log() {
            return Err(PathError::Lost(match result {
                // Only the path knows whose buffer it was.
                Err(PathError::Lost(own)) if own.starts_with("out-of-bounds") => own,
                _ => broken_rule,
            }));
        }
        Ok((result?, arrays))
    }

    /// Changes what every later call says of a worker that has ended.
    pub fn explain_end(&mut self, error: PathError) -> PathError {
        self.ended.insert(error).clone()
    }

    /// Stops a worker that did not answer, and says what became of it.
    fn end(&mut self, error: &io::Error, deadline: Duration) -> PathError {
        let verdict = if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) {
            self.kill();
            PathError::Timeout(format!("the worker did not answer within {deadline:?}"))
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
            if line.starts_with("gpuderby") || std::env::var_os(LOG_VARIABLE).is_some() {
                console::relay(line);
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
}

impl Drop for Process {
    fn drop(&mut self) {
        // The end of its input tells the worker to close its device and leave.
        let _ = self.socket.shutdown(Shutdown::Both);
        if self.wait().is_none() {
            self.kill();
        }
        self.read_log();
    }
}

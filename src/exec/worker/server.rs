//! The worker's side: one path, doing as it is told.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, raise};
use serde::Serialize;

use super::wire::{self, CandidateCall, MeterCall, Request};
use super::{VERSION, VERSION_VARIABLE};
use crate::exec::overhead::{self, Meter, Observed};
use crate::exec::{Candidate, Context, Spy, open_past_the_gate, progress, spy};
use crate::path::{PathError, gpu, sensors};
use crate::tensor::{Tensor, slices};
use crate::trace::{self, Event, EventKind, Tap};
use crate::work::Chain;

/// Serves as a worker and exits, if a [`Builder::workers`](crate::Builder::workers) started this process
/// as one. Otherwise it returns at once. Call it first in `main`.
pub fn serve_if_worker() {
    let is_asked = std::env::args_os()
        .nth(1)
        .is_some_and(|word| word == "worker");
    if is_asked && std::env::var_os(VERSION_VARIABLE).is_some() {
        let served = serve(None).inspect_err(|error| eprintln!("{error}"));
        std::process::exit(served.map_or(2, |()| 0));
    }
}

/// Answers the parent at the other end of standard input, until it has no more to ask.
pub fn serve(spy: Option<&'static dyn Spy>) -> io::Result<()> {
    match std::env::var(VERSION_VARIABLE) {
        Ok(version) if version == VERSION => {}
        Ok(other) => {
            return Err(io::Error::other(format!(
                "version {VERSION} cannot work for {other}"
            )));
        }
        Err(_) => return Err(io::Error::other("a worker is started by gpuderby itself")),
    }
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    std::thread::Builder::new().spawn(die_with_the_parent)?;
    spy.inspect(|&spy| spy::employ(spy));
    progress::IS_HEARD.store(true, Ordering::Relaxed);
    let mut server = Server::default();
    loop {
        let (request, arrays) = match wire::receive(&socket) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            received => received?,
        };
        (server.answer(&socket, request, &arrays))
            .unwrap_or_else(|error| wire::send(&socket, &Err::<(), _>(error), &[]))?;
    }
}

/// A worker that is stuck in a driver must not outlive its parent. `PR_SET_PDEATHSIG` would end it with
/// the thread that started it.
fn die_with_the_parent() {
    let stdin = io::stdin();
    let hang_up = &mut [PollFd::new(stdin.as_fd(), PollFlags::empty())];
    while poll(hang_up, PollTimeout::NONE).is_err() {}
    let _ = raise(Signal::SIGKILL);
}

#[derive(Default)]
struct Server {
    candidates: HashMap<u32, (Box<dyn Candidate>, Chain)>,
    prepared: u32,
    context: Option<Arc<dyn Context>>,
    meter: Option<Box<dyn Meter>>,
    clocks: Option<gpuderby_pm4::StableClocks>,
    events: Option<(Tap, Receiver<Event>)>,
}

fn reply(socket: &UnixStream, value: impl Serialize, arrays: &[Tensor]) -> io::Result<()> {
    wire::send(socket, &Ok::<_, PathError>(value), &slices(arrays))
}

/// Does some of a chain's work. A hazard that the simulator sees in a user's kernels makes the answer
/// wrong. In ours it is a broken rule like any other.
fn watched<T>(chain: &Chain, work: impl FnOnce() -> Result<T, PathError>) -> Result<T, PathError> {
    if !chain.has_users_kernels() {
        return work();
    }
    let (done, hazards, _) = spy::watch(work);
    done.and_then(|done| spy::refuse(hazards, &chain.allowed()).map(|()| done))
}

/// What the simulator sees of something that is done some times over.
fn observe(
    times: u32,
    mut repeat: impl FnMut() -> Result<Duration, PathError>,
) -> Result<Option<Observed>, PathError> {
    let mut repeated = Ok(Duration::ZERO);
    let seen = spy::get().map(|spy| spy.ioctls(&mut || repeated = repeat()));
    repeated.map(|_| seen.map(|seen| Observed::each(seen, times)))
}

fn out_of_turn() -> PathError {
    PathError::Failed("the worker was asked out of turn".into())
}

impl Server {
    /// Sends the answer, unless that is an error.
    fn answer(
        &mut self,
        socket: &UnixStream,
        request: Request,
        arrays: &[Tensor],
    ) -> Result<io::Result<()>, PathError> {
        let context = self.context.as_ref().ok_or_else(out_of_turn);
        Ok(match request {
            Request::ListGpus(true) => reply(socket, gpu::list(), &[]),
            Request::ListGpus(false) => reply(socket, gpu::list_render_nodes(), &[]),
            Request::HoldStableClocks(gpu) => {
                self.clocks = Some(sensors::hold_stable_clocks(gpu.as_ref())?);
                reply(socket, (), &[])
            }
            Request::Events => {
                let (_, events) = self.events.get_or_insert_with(|| {
                    let (sender, events) = mpsc::channel();
                    let tap = Tap::new(move |event| _ = sender.send(event.clone()));
                    trace::mark(|| EventKind::Process("worker".into()));
                    (tap, events)
                });
                reply(socket, Vec::from_iter(events.try_iter()), &[])
            }
            Request::Open(path, gpu, mut options) => {
                trace::mark(|| EventKind::Process(format!("{path} worker")));
                options.paths.owns_thread = true;
                let context =
                    self.context
                        .insert(open_past_the_gate(path, gpu.as_ref(), &options)?);
                reply(socket, (context.identity(), context.limits()), &[])
            }
            Request::Sense => reply(socket, context?.sense(), &[]),
            Request::Prepare(chain, choice) => {
                let candidate = context?.prepare(&chain, &choice)?;
                self.prepared += 1;
                let (candidate, _) =
                    (self.candidates.entry(self.prepared)).or_insert((candidate, chain));
                reply(socket, (self.prepared, candidate.setup()), &[])
            }
            Request::Candidate(number, call) => {
                let (candidate, prepared) =
                    self.candidates.get_mut(&number).ok_or_else(out_of_turn)?;
                match call {
                    CandidateCall::Upload => reply(socket, candidate.upload(&slices(arrays))?, &[]),
                    CandidateCall::Run(lead_in) => {
                        reply(socket, watched(prepared, || candidate.run(lead_in))?, &[])
                    }
                    CandidateCall::Audit(keeps_findings) => {
                        let mut audit = candidate.audit()?;
                        audit
                            .failure
                            .take_if(|_| !keeps_findings)
                            .map_or(Ok(()), Err)?;
                        reply(socket, audit, &[])
                    }
                    CandidateCall::Transfer => reply(socket, candidate.transfer()?, &[]),
                    CandidateCall::Download => {
                        let outputs = candidate.download()?;
                        reply(socket, outputs.overrun, &outputs.arrays)
                    }
                    CandidateCall::Compute(chain) => {
                        let arrays_out = chain.last().outputs().into_iter();
                        let mut outputs =
                            Vec::from_iter(arrays_out.map(|it| Tensor::zeros(it.dtype, it.shape)));
                        let mut targets = Vec::from_iter(outputs.iter_mut().map(Tensor::slice_mut));
                        watched(&chain, || {
                            candidate.compute(&chain, &slices(arrays), &mut targets)
                        })?;
                        reply(socket, (), &outputs)
                    }
                    CandidateCall::Perform(actions) => {
                        reply(socket, (), &candidate.perform(&actions, &slices(arrays))?)
                    }
                    CandidateCall::CountSteps => reply(socket, candidate.count_steps()?, &[]),
                    CandidateCall::TimeSteps => reply(socket, candidate.time_steps()?, &[]),
                    CandidateCall::SubmitRepeatedly(afresh, times) => {
                        reply(socket, candidate.submit_repeatedly(afresh, times)?, &[])
                    }
                    CandidateCall::Observe(afresh, times) => reply(
                        socket,
                        observe(times, || candidate.submit_repeatedly(afresh, times))?,
                        &[],
                    ),
                    CandidateCall::Drop => {
                        reply(socket, self.candidates.remove(&number).is_some(), &[])
                    }
                }
            }
            Request::OpenMeter(path, gpu, options) => {
                let (meter, cold_start) = overhead::open(path, gpu.as_ref(), options.paths)?;
                reply(
                    socket,
                    (self.meter.insert(meter).identity(), cold_start),
                    &[],
                )
            }
            Request::Meter(call) => {
                let meter = self.meter.as_mut().ok_or_else(out_of_turn)?;
                match call {
                    MeterCall::Repeat(exercise, times) => {
                        reply(socket, meter.repeat(exercise, times)?, &[])
                    }
                    MeterCall::HoldBuffers(count) => reply(socket, meter.hold_buffers(count)?, &[]),
                    MeterCall::WaitBy(waiting) => reply(socket, meter.wait_by(waiting)?, &[]),
                    MeterCall::IsRight => reply(socket, meter.is_right()?, &[]),
                    MeterCall::Observe(exercise, times) => reply(
                        socket,
                        observe(times, || meter.repeat(exercise, times))?,
                        &[],
                    ),
                }
            }
        })
    }
}

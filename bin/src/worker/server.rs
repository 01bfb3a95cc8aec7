//! The worker's side: one path, doing as it is told.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver};

use gpuderby::path::{PathError, gpu, sensors};
use gpuderby::race::{self, Candidate, Lane, LaneOptions};
use gpuderby::tensor::{Tensor, slices};
use gpuderby::trace::{self, Event, Tap, What};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use serde::Serialize;

use super::wire::{self, Request};
use crate::failure::Failure;

pub fn serve() -> Result<(), Failure> {
    let lost = |error: io::Error| {
        Failure::usage(format!("a worker is started by gpuderby itself: {error}"))
    };
    // A worker that is stuck in a driver must not outlive an interrupted parent.
    prctl::set_pdeathsig(Signal::SIGKILL).map_err(|errno| lost(errno.into()))?;
    let socket = io::stdin()
        .as_fd()
        .try_clone_to_owned()
        .map_err(lost)?
        .into();
    let mut server = Server {
        socket,
        candidates: HashMap::new(),
        lane: None,
        meter: None,
        clocks: None,
        events: None,
    };
    loop {
        match wire::receive(&server.socket) {
            Ok((request, arrays)) => server.answer(request, &arrays).map_err(lost)?,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(lost(error)),
        }
    }
}

struct Server {
    socket: UnixStream,
    candidates: HashMap<u32, Box<dyn Candidate>>,
    lane: Option<Box<dyn Lane>>,
    meter: Option<Box<dyn race::overhead::Meter>>,
    clocks: Option<gpuderby_pm4::StableClocks>,
    events: Option<(Tap, Receiver<Event>)>,
}

impl Server {
    fn answer(&mut self, request: Request, arrays: &[Tensor]) -> io::Result<()> {
        let (socket, candidates) = (&self.socket, &mut self.candidates);
        match request {
            Request::ListGpus { ask_vulkan } => reply(
                socket,
                Ok(if ask_vulkan {
                    gpu::list()
                } else {
                    gpu::list_render_nodes()
                }),
            ),
            Request::HoldStableClocks { gpu } => reply(
                socket,
                sensors::hold_stable_clocks(gpu.as_ref()).map(|held| self.clocks = Some(held)),
            ),
            Request::Meter(order) => super::meter::obey(socket, &mut self.meter, order),
            Request::Sense => reply(socket, Ok(self.lane.as_mut().and_then(|lane| lane.sense()))),
            Request::Events => {
                let (_, events) = self.events.get_or_insert_with(|| {
                    let (sender, events) = mpsc::channel();
                    let tap = Tap::new(move |event| _ = sender.send(event.clone()));
                    trace::mark(|| What::Process("worker".into()));
                    (tap, events)
                });
                reply(socket, Ok(Vec::from_iter(events.try_iter())))
            }
            Request::Open { path, gpu, options } => {
                trace::mark(|| What::Process(format!("{path} worker")));
                let opened = race::open(
                    path,
                    gpu.as_ref(),
                    &LaneOptions {
                        owns_thread: true,
                        ..options
                    },
                );
                let lane = opened.map(|lane| &*self.lane.insert(lane));
                reply(socket, lane.map(|lane| (lane.identity(), lane.limits())))
            }
            Request::Prepare {
                candidate,
                chain,
                recipe,
            } => {
                let prepared = self
                    .lane
                    .as_mut()
                    .ok_or_else(out_of_turn)
                    .and_then(|lane| lane.prepare(&chain, &recipe));
                reply(
                    socket,
                    prepared.map(|new| candidates.entry(candidate).or_insert(new).setup().clone()),
                )
            }
            Request::Upload { candidate } => {
                let inputs = slices(arrays);
                reply(
                    socket,
                    candidates
                        .get_mut(&candidate)
                        .ok_or_else(out_of_turn)
                        .and_then(|c| c.upload(&inputs)),
                )
            }
            Request::Run { candidate, lead_in } => reply(
                socket,
                candidates
                    .get_mut(&candidate)
                    .ok_or_else(out_of_turn)
                    .and_then(|c| c.run(lead_in)),
            ),
            Request::Download { candidate } => {
                match candidates
                    .get_mut(&candidate)
                    .ok_or_else(out_of_turn)
                    .and_then(|c| c.download())
                {
                    Ok(answer) => wire::send(
                        socket,
                        &Ok::<_, PathError>(&answer.overrun),
                        &slices(&answer.outputs),
                    ),
                    Err(error) => reply::<()>(socket, Err(error)),
                }
            }
            Request::Transfer { candidate } => reply(
                socket,
                (candidates.get_mut(&candidate).ok_or_else(out_of_turn)).and_then(|c| c.transfer()),
            ),
            Request::Release { candidate } => reply(
                socket,
                candidates
                    .remove(&candidate)
                    .map(drop)
                    .ok_or_else(out_of_turn),
            ),
        }
    }
}

pub(super) fn out_of_turn() -> PathError {
    PathError::Failed("the worker was asked out of turn".into())
}

pub(super) fn reply<T: Serialize>(
    socket: &UnixStream,
    result: Result<T, PathError>,
) -> io::Result<()> {
    wire::send(socket, &result, &[])
}

//! A path's cost of submission, measured in a worker: both sides of the conversation.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use gpuderby::path::gpu::Gpu;
use gpuderby::path::{DeviceKind, Identity, PathError, PathKind};
use gpuderby::race::LaneOptions;
use gpuderby::race::overhead::{self, ColdStart, Exercise, Meter, Waiting};
use gpuderby_sim::Inspector;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::client::{Launcher, Worker};
use super::server::{out_of_turn, reply};
use super::wire::Request;
use crate::site::Site;

/// Each is answered by a `Result<_, PathError>` of the type named.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// `(Identity, ColdStart)`.
    Open(PathKind, Box<Option<Gpu>>, LaneOptions),
    /// `Duration`.
    Repeat(Exercise, u32),
    /// [`Observed`].
    Observe(Exercise, u32),
    /// `()`.
    HoldBuffers(usize),
    /// `()`.
    WaitBy(Waiting),
    /// `bool`.
    Check,
}

/// What the simulator saw of an exercise, for each time that it was done.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Observed {
    pub ioctls: f64,
    pub simulator_ns: f64,
}

pub struct RemoteMeter {
    worker: Worker,
    pub identity: Identity,
    pub cold_start: ColdStart,
}

impl RemoteMeter {
    pub fn open(path: PathKind, site: &Site, options: &LaneOptions) -> Result<Self, PathError> {
        let worker = Launcher::default().start(site)?;
        let order = Order::Open(path, site.gpu.clone().into(), options.clone());
        let (identity, cold_start) = worker.ask(&Request::Meter(order))?;
        Ok(Self {
            worker,
            identity,
            cold_start,
        })
    }

    pub fn ask<T: DeserializeOwned>(&self, order: Order) -> Result<T, PathError> {
        self.worker.ask(&Request::Meter(order))
    }

    /// The nanoseconds that an exercise takes, over some repeats.
    pub fn time(&self, exercise: Exercise, times: u32) -> Result<f64, PathError> {
        let total: Duration = self.ask(Order::Repeat(exercise, times))?;
        Ok(total.as_nanos() as f64 / f64::from(times))
    }
}

pub(super) fn obey(
    socket: &UnixStream,
    slot: &mut Option<Box<dyn Meter>>,
    order: Order,
) -> io::Result<()> {
    let meter = slot.as_deref_mut().ok_or_else(out_of_turn);
    match order {
        Order::Open(path, gpu, options) => {
            let gpu = *gpu;
            if gpu
                .as_ref()
                .is_some_and(|gpu| gpu.kind == DeviceKind::Simulated)
            {
                // The simulator builds its /sys at the first look, which is no driver's doing.
                gpuderby_pm4::render_nodes();
            }
            let opened = overhead::open(path, gpu.as_ref(), &options);
            let opened = opened.map(|(meter, cold)| (slot.insert(meter).identity().clone(), cold));
            reply(socket, opened)
        }
        Order::Repeat(exercise, times) => {
            reply(socket, meter.and_then(|it| it.repeat(exercise, times)))
        }
        Order::Observe(exercise, times) => {
            reply(socket, meter.and_then(|it| observe(it, exercise, times)))
        }
        Order::HoldBuffers(count) => reply(socket, meter.and_then(|it| it.hold_buffers(count))),
        Order::WaitBy(waiting) => reply(socket, meter.map(|it| it.wait_by(waiting))),
        Order::Check => reply(socket, meter.and_then(|it| it.is_right())),
    }
}

fn observe(meter: &mut dyn Meter, exercise: Exercise, times: u32) -> Result<Observed, PathError> {
    let count = |node: &Inspector| node.counters().ioctls.into_values().sum::<u64>();
    let nodes = Inspector::all();
    let before: u64 = nodes.iter().map(count).sum();
    let (repeated, spent) = gpuderby_sim::time_in_ioctls(|| meter.repeat(exercise, times));
    repeated.map(|_| Observed {
        ioctls: (nodes.iter().map(count).sum::<u64>() - before) as f64 / f64::from(times),
        simulator_ns: spent.as_nanos() as f64 / f64::from(times),
    })
}

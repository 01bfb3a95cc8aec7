//! The parent's side: a path in another process, as a lane like any other.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use gpuderby::ops::Operation;
use gpuderby::path::gpu::Gpu;
use gpuderby::path::{Identity, PathError, PathKind, SUBMISSION_DEADLINE};
use gpuderby::race::{Answer, Candidate, Lane, LaneOptions, Sample, Setup};
use serde::de::DeserializeOwned;

use super::process::Process;
use super::wire::{Downloaded, Request};
use crate::failure::Failure;
use crate::site::Site;

/// Longer than a path's own, so that the path gets to explain a hang first.
const CALL_DEADLINE: Duration = SUBMISSION_DEADLINE.saturating_mul(2);
/// A slow core does this many operations within a deadline.
const CPU_WORK_PER_DEADLINE: u64 = 1 << 36;

/// The GPUs of this host, or of a simulated one.
pub fn list_gpus(simulation: Option<&str>) -> Result<Vec<Gpu>, Failure> {
    let list = |ask_vulkan| {
        Process::start(simulation)?.call(&Request::ListGpus { ask_vulkan }, &[], CALL_DEADLINE)
    };
    // A Vulkan driver that crashes should cost its own path only.
    let (gpus, _) = list(true)
        .or_else(|_| list(false))
        .map_err(|error| Failure::work(format!("cannot list GPUs: {error}")))?;
    Ok(gpus)
}

/// Starts a worker, and opens a path in it.
pub fn open(
    path: PathKind,
    site: &Site,
    options: &LaneOptions,
) -> Result<Box<dyn Lane>, PathError> {
    let worker = Worker(Arc::new(Mutex::new(Process::start(
        site.simulation.as_deref(),
    )?)));
    let identity = worker.ask(&Request::Open {
        path,
        gpu: site.gpu.clone(),
        options: options.clone(),
    })?;
    Ok(Box::new(RemoteLane {
        worker,
        identity,
        candidates: 0,
    }))
}

#[derive(Clone)]
struct Worker(Arc<Mutex<Process>>);

impl Worker {
    fn call<T: DeserializeOwned>(
        &self,
        request: &Request,
        arrays: &[&[f32]],
        deadline: Duration,
    ) -> Result<(T, Vec<Vec<f32>>), PathError> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .call(request, arrays, deadline)
    }

    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T, PathError> {
        Ok(self.call(request, &[], CALL_DEADLINE)?.0)
    }
}

struct RemoteLane {
    worker: Worker,
    identity: Identity,
    candidates: u32,
}

impl Lane for RemoteLane {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn prepare(&mut self, operation: &Operation) -> Result<Box<dyn Candidate>, PathError> {
        self.candidates += 1;
        let number = self.candidates;
        let setup: Setup = self.worker.ask(&Request::Prepare {
            candidate: number,
            operation: operation.clone(),
        })?;
        let pieces = (setup.submissions as u64).max(operation.flops() / CPU_WORK_PER_DEADLINE + 1);
        let run_deadline = CALL_DEADLINE.saturating_mul(pieces.try_into().unwrap_or(u32::MAX));
        Ok(Box::new(RemoteCandidate {
            worker: self.worker.clone(),
            number,
            setup,
            run_deadline,
        }))
    }
}

struct RemoteCandidate {
    worker: Worker,
    number: u32,
    setup: Setup,
    run_deadline: Duration,
}

impl Candidate for RemoteCandidate {
    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn upload(&mut self, inputs: &[&[f32]]) -> Result<Option<Duration>, PathError> {
        Ok(self
            .worker
            .call(
                &Request::Upload {
                    candidate: self.number,
                },
                inputs,
                CALL_DEADLINE,
            )?
            .0)
    }

    fn run(&mut self) -> Result<Sample, PathError> {
        Ok(self
            .worker
            .call(
                &Request::Run {
                    candidate: self.number,
                },
                &[],
                self.run_deadline,
            )?
            .0)
    }

    fn download(&mut self) -> Result<Answer, PathError> {
        let request = Request::Download {
            candidate: self.number,
        };
        let (Downloaded { overrun, transfer }, mut arrays) =
            self.worker.call(&request, &[], CALL_DEADLINE)?;
        Ok(Answer {
            values: arrays.pop().unwrap_or_default(),
            overrun,
            transfer,
        })
    }
}

impl Drop for RemoteCandidate {
    fn drop(&mut self) {
        // A worker that cannot answer has lost its candidates anyway.
        let _ = self.worker.ask::<()>(&Request::Release {
            candidate: self.number,
        });
    }
}

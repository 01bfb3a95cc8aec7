//! The parent's side: a path in another process, as a lane like any other.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use gpuderby::ops::{Chain, Recipe};
use gpuderby::path::gpu::Gpu;
use gpuderby::path::{Identity, Limits, PathError, PathKind, SUBMISSION_DEADLINE};
use gpuderby::race::{Answer, Candidate, Lane, LaneOptions, Sample, Setup, Transfer};
use gpuderby::select::Reading;
use gpuderby::tensor::{Slice, Tensor};
use serde::de::DeserializeOwned;

use super::process::Process;
use super::wire::Request;
use crate::failure::Failure;
use crate::site::Site;

/// Longer than a path's own, so that the path gets to explain a hang first.
const CALL_DEADLINE: Duration = Duration::from_secs(120);
const _: () = assert!(CALL_DEADLINE.as_secs() > SUBMISSION_DEADLINE.as_secs());
/// A slow core does this many operations within a deadline.
const CPU_WORK_PER_DEADLINE: u64 = 1 << 36;

/// The GPUs of this host, or of a simulated one.
pub fn list_gpus(simulation: Option<&str>) -> Result<Vec<Gpu>, Failure> {
    let list = |ask_vulkan| {
        Process::start(simulation, &[])?.call(&Request::ListGpus { ask_vulkan }, &[], CALL_DEADLINE)
    };
    // A Vulkan driver that crashes should cost its own path only.
    let (gpus, _) = list(true)
        .or_else(|_| list(false))
        .map_err(|error| Failure::work(format!("cannot list GPUs: {error}")))?;
    Ok(gpus)
}

/// How workers are started.
#[derive(Clone, Copy)]
pub struct Launcher {
    /// For each call, and for each submission of a run.
    pub deadline: Duration,
    /// Flags to add to the drivers' variables.
    pub environment: &'static [(&'static str, &'static str)],
    /// The time for one run of a job, and why a path that takes longer is unavailable.
    pub job_budget: Option<(Duration, &'static str)>,
}

/// A worker that keeps a GPU's clocks stable for as long as it lives. Only one context may.
pub struct ClockHolder {
    _worker: Worker,
}

impl Default for Launcher {
    fn default() -> Self {
        Self {
            deadline: CALL_DEADLINE,
            environment: &[],
            job_budget: None,
        }
    }
}

impl Launcher {
    /// Starts a worker, and opens a path in it.
    pub fn open(
        &self,
        path: PathKind,
        site: &Site,
        options: &LaneOptions,
    ) -> Result<Box<dyn Lane>, PathError> {
        let worker = self.start(site)?;
        let (identity, limits) = worker.ask(&Request::Open {
            path,
            gpu: site.gpu.clone(),
            options: options.clone(),
        })?;
        Ok(Box::new(RemoteLane {
            worker,
            identity,
            limits,
            candidates: 0,
            job_budget: self.job_budget,
        }))
    }

    pub fn hold_stable_clocks(&self, site: &Site) -> Result<ClockHolder, PathError> {
        let worker = self.start(site)?;
        worker.ask::<()>(&Request::HoldStableClocks {
            gpu: site.gpu.clone(),
        })?;
        Ok(ClockHolder { _worker: worker })
    }

    pub(super) fn start(&self, site: &Site) -> Result<Worker, PathError> {
        let mut process = Process::start(site.simulation.as_deref(), self.environment)?;
        process.relay_events(self.deadline)?;
        Ok(Worker {
            process: Arc::new(Mutex::new(process)),
            deadline: self.deadline,
        })
    }
}

#[derive(Clone)]
pub(super) struct Worker {
    process: Arc<Mutex<Process>>,
    deadline: Duration,
}

impl Worker {
    fn call<T: DeserializeOwned>(
        &self,
        request: &Request,
        arrays: &[Slice],
        deadline: Duration,
    ) -> Result<(T, Vec<Tensor>), PathError> {
        let mut process = self.process();
        let answer = process.call(request, arrays, deadline);
        // After every call, so that a crash loses only the events of its own.
        let relayed = process.relay_events(self.deadline);
        answer.and_then(|answer| relayed.map(|()| answer))
    }

    fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T, PathError> {
        Ok(self.call(request, &[], self.deadline)?.0)
    }
}

struct RemoteLane {
    worker: Worker,
    identity: Identity,
    limits: Option<Limits>,
    candidates: u32,
    job_budget: Option<(Duration, &'static str)>,
}

impl Lane for RemoteLane {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> Option<&Limits> {
        self.limits.as_ref()
    }

    fn sense(&mut self) -> Option<Reading> {
        self.worker.ask(&Request::Sense).ok()?
    }

    fn prepare(&mut self, chain: &Chain, recipe: &Recipe) -> Result<Box<dyn Candidate>, PathError> {
        self.candidates += 1;
        let number = self.candidates;
        let setup: Setup = self.worker.ask(&Request::Prepare {
            candidate: number,
            chain: chain.clone(),
            recipe: recipe.clone(),
        })?;
        let pieces = (setup.submissions as u64).max(chain.flops() / CPU_WORK_PER_DEADLINE + 1);
        let run_deadline = self
            .worker
            .deadline
            .saturating_mul(pieces.try_into().unwrap_or(u32::MAX));
        let budget = self.job_budget.filter(|_| chain.job().is_some());
        Ok(Box::new(RemoteCandidate {
            worker: self.worker.clone(),
            number,
            setup,
            run_deadline: budget.map_or(run_deadline, |it| it.0.min(run_deadline)),
            excuse: budget.map(|it| it.1),
        }))
    }
}

struct RemoteCandidate {
    worker: Worker,
    number: u32,
    setup: Setup,
    run_deadline: Duration,
    /// Why it is no fault to miss that.
    excuse: Option<&'static str>,
}

impl Candidate for RemoteCandidate {
    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn upload(&mut self, inputs: &[Slice]) -> Result<(), PathError> {
        Ok(self
            .worker
            .call(
                &Request::Upload {
                    candidate: self.number,
                },
                inputs,
                self.worker.deadline,
            )?
            .0)
    }

    fn run(&mut self, lead_in: Duration) -> Result<Sample, PathError> {
        let request = Request::Run {
            lead_in,
            candidate: self.number,
        };
        match (
            self.worker.call(&request, &[], self.run_deadline),
            self.excuse,
        ) {
            (Err(PathError::Timeout(_)), Some(excuse)) => {
                let why = format!(
                    "the job did not end within {:?}: {excuse}",
                    self.run_deadline
                );
                Err(self
                    .worker
                    .process()
                    .explain_end(PathError::Unavailable(why)))
            }
            (ran, _) => Ok(ran?.0),
        }
    }

    fn download(&mut self) -> Result<Answer, PathError> {
        let request = Request::Download {
            candidate: self.number,
        };
        let (overrun, outputs) = self.worker.call(&request, &[], self.worker.deadline)?;
        Ok(Answer { outputs, overrun })
    }

    fn transfer(&mut self) -> Result<Option<Transfer>, PathError> {
        let candidate = self.number;
        self.worker.ask(&Request::Transfer { candidate })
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

//! The parent's side: a path in another process, as a context like any other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::wire::{CandidateCall, MeterCall, Request};
use super::{Worker, Workers};
use crate::Error;
use crate::exec::overhead::{ColdStart, Exercise, Meter, Observed, Waiting};
use crate::exec::{
    Action, Audit, Candidate, Context, Device, Options, Outputs, PlannedEffort, Sample, Setup,
    Transfer,
};
use crate::path::gpu::Gpu;
use crate::path::{DeviceKind, Identity, Limits, PathError, PathKind};
use crate::select::Reading;
use crate::tensor::{Slice, SliceMut, Tensor};
use crate::work::{Chain, Choice};

/// A slow core does this many operations within a deadline.
const CPU_WORK_PER_DEADLINE: u64 = 1 << 36;

impl Workers {
    /// The GPUs of this host, or of a simulated one.
    pub fn list_gpus(&self, simulation: Option<&str>) -> Result<Vec<Gpu>, Error> {
        let list = |asks_vulkan| {
            let worker = Worker::start(self, simulation, None)?;
            worker.call(&Request::ListGpus(asks_vulkan), &[], Self::USUAL_DEADLINE)
        };
        // A Vulkan driver that crashes should cost its own path only.
        let listed = list(true).or_else(|_| list(false));
        // A simulated host has nothing to fail at but its description.
        let kind = if simulation.is_some() {
            Error::Invalid
        } else {
            Error::Failed
        };
        Ok(listed
            .map_err(|error| kind(format!("cannot list GPUs: {error}")))?
            .0)
    }

    /// A worker that keeps a GPU's clocks stable for as long as it lives. Only one context may.
    pub fn hold_stable_clocks(&self, device: &Device) -> Result<Worker, PathError> {
        let worker = Worker::start(self, device.simulation.as_deref(), None)?;
        (worker.ask(&Request::HoldStableClocks(device.gpu.clone()))).map(|()| worker)
    }

    pub(in crate::exec) fn open(
        &self,
        path: PathKind,
        device: &Device,
        options: Options,
    ) -> Result<Arc<dyn Context>, PathError> {
        let worker = Worker::start(
            self,
            device.simulation.as_deref(),
            Some((path, &options.paths)),
        )?;
        RemoteContext::open(worker, &Request::Open(path, device.gpu.clone(), options))
    }

    /// The direct path on a simulated host, to check a job on. It needs no gate, as it reaches no GPU.
    pub fn open_checker(&self, simulation: &str) -> Result<Arc<dyn Context>, PathError> {
        let checkers = Self {
            only_check: true,
            ..self.clone()
        };
        let worker = Worker::start(&checkers, Some(simulation), None)?;
        let gpus: Vec<Gpu> = worker.ask(&Request::ListGpus(false))?;
        let gpu = gpus.into_iter().find(|it| it.kind == DeviceKind::Simulated);
        let gpu =
            gpu.ok_or_else(|| PathError::Unavailable("its workers have no simulator".into()))?;
        let request = Request::Open(PathKind::Direct, Some(gpu), Options::default());
        RemoteContext::open(worker, &request)
    }

    pub(in crate::exec) fn open_meter(
        &self,
        path: PathKind,
        device: &Device,
        options: Options,
    ) -> Result<(Box<dyn Meter>, ColdStart), PathError> {
        let worker = Worker::start(
            self,
            device.simulation.as_deref(),
            Some((path, &options.paths)),
        )?;
        let (identity, cold_start) =
            worker.ask(&Request::OpenMeter(path, device.gpu.clone(), options))?;
        Ok((Box::new(RemoteMeter { worker, identity }), cold_start))
    }
}

struct RemoteContext {
    worker: Arc<Worker>,
    identity: Identity,
    limits: Option<Limits>,
    is_used: AtomicBool,
}

impl RemoteContext {
    fn open(worker: Worker, request: &Request) -> Result<Arc<dyn Context>, PathError> {
        let (identity, limits) = worker.ask(request)?;
        Ok(Arc::new(Self {
            worker: Arc::new(worker),
            identity,
            limits,
            is_used: false.into(),
        }))
    }
}

impl Context for RemoteContext {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> Option<&Limits> {
        self.limits.as_ref()
    }

    fn sense(&self) -> Option<Reading> {
        self.worker.ask(&Request::Sense).ok()?
    }

    fn retire_if_used(&self) -> bool {
        let is_used = self.is_used.load(Ordering::Relaxed);
        if is_used {
            (self.worker).dismiss(PathError::Interrupted(
                "its path was closed while another was timed".into(),
            ));
        }
        is_used
    }

    fn prepare(&self, chain: &Chain, choice: &Choice) -> Result<Box<dyn Candidate>, PathError> {
        self.is_used.store(true, Ordering::Relaxed);
        let request = Request::Prepare(chain.clone(), choice.clone());
        let (number, setup): (u32, Setup) = self.worker.ask(&request)?;
        let pieces = (setup.submissions as u64).max(chain.flops() / CPU_WORK_PER_DEADLINE + 1);
        let Workers {
            deadline, budget, ..
        } = self.worker.options;
        let deadline = deadline.saturating_mul(pieces.try_into().unwrap_or(u32::MAX));
        let budget = budget.filter(|_| chain.has_users_kernels());
        Ok(Box::new(RemoteCandidate {
            worker: self.worker.clone(),
            number,
            setup,
            deadline: budget.map_or(deadline, |it| it.0.min(deadline)),
            why_over_budget: budget.map(|it| it.1),
        }))
    }
}

struct RemoteCandidate {
    worker: Arc<Worker>,
    number: u32,
    setup: Setup,
    /// For one run.
    deadline: Duration,
    /// Why it is no fault to miss that.
    why_over_budget: Option<&'static str>,
}

impl RemoteCandidate {
    fn call<T: DeserializeOwned>(
        &self,
        call: CandidateCall,
        inputs: &[Slice],
    ) -> Result<(T, Vec<Tensor>), PathError> {
        let (request, deadline) = (Request::Candidate(self.number, call), self.deadline);
        match (
            self.worker.call(&request, inputs, deadline),
            self.why_over_budget,
        ) {
            (Err(PathError::Timeout(_)), Some(why)) => {
                let why = format!("the job did not end within {deadline:?}: {why}");
                Err(self.worker.explain_end(PathError::Unavailable(why)))
            }
            (answer, _) => answer,
        }
    }
}

impl Candidate for RemoteCandidate {
    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn upload(&mut self, inputs: &[Slice]) -> Result<(), PathError> {
        self.call(CandidateCall::Upload, inputs).map(|it| it.0)
    }

    fn run(&mut self, lead_in: Duration) -> Result<Sample, PathError> {
        Ok(self.call(CandidateCall::Run(lead_in), &[])?.0)
    }

    fn download(&mut self) -> Result<Outputs, PathError> {
        let (overrun, arrays) = self.call(CandidateCall::Download, &[])?;
        Ok(Outputs { arrays, overrun })
    }

    fn audit(&mut self) -> Result<Audit, PathError> {
        let call = CandidateCall::Audit(self.worker.options.only_check);
        Ok(self.call(call, &[])?.0)
    }

    fn transfer(&mut self) -> Result<Option<Transfer>, PathError> {
        Ok(self.call(CandidateCall::Transfer, &[])?.0)
    }

    fn compute(
        &mut self,
        chain: &Chain,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<(), PathError> {
        let ((), arrays) = self.call(CandidateCall::Compute(chain.clone()), inputs)?;
        for (output, values) in outputs.iter_mut().zip(arrays) {
            output.bytes().copy_from_slice(values.slice().bytes());
        }
        Ok(())
    }

    fn perform(&mut self, actions: &[Action], data: &[Slice]) -> Result<Vec<Tensor>, PathError> {
        Ok(self
            .call::<()>(CandidateCall::Perform(actions.into()), data)?
            .1)
    }

    fn time_steps(&mut self) -> Result<Vec<Duration>, PathError> {
        Ok(self.call(CandidateCall::TimeSteps, &[])?.0)
    }

    fn count_steps(&mut self) -> Result<Vec<PlannedEffort>, PathError> {
        Ok(self.call(CandidateCall::CountSteps, &[])?.0)
    }

    fn submit_repeatedly(&mut self, afresh: bool, times: u32) -> Result<Duration, PathError> {
        Ok(self
            .call(CandidateCall::SubmitRepeatedly(afresh, times), &[])?
            .0)
    }

    fn observe(&mut self, afresh: bool, times: u32) -> Result<Option<Observed>, PathError> {
        Ok(self.call(CandidateCall::Observe(afresh, times), &[])?.0)
    }
}

impl Drop for RemoteCandidate {
    fn drop(&mut self) {
        // A worker that cannot answer has lost its candidates anyway.
        let _ = self.call::<bool>(CandidateCall::Drop, &[]);
    }
}

struct RemoteMeter {
    worker: Worker,
    identity: Identity,
}

impl Meter for RemoteMeter {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn repeat(&mut self, exercise: Exercise, times: u32) -> Result<Duration, PathError> {
        self.worker
            .ask(&Request::Meter(MeterCall::Repeat(exercise, times)))
    }

    fn wait_by(&mut self, waiting: Waiting) -> Result<(), PathError> {
        self.worker.ask(&Request::Meter(MeterCall::WaitBy(waiting)))
    }

    fn hold_buffers(&mut self, count: usize) -> Result<(), PathError> {
        self.worker
            .ask(&Request::Meter(MeterCall::HoldBuffers(count)))
    }

    fn is_right(&mut self) -> Result<bool, PathError> {
        self.worker.ask(&Request::Meter(MeterCall::IsRight))
    }

    fn observe(&mut self, exercise: Exercise, times: u32) -> Result<Option<Observed>, PathError> {
        self.worker
            .ask(&Request::Meter(MeterCall::Observe(exercise, times)))
    }
}

//! Work that is ready to run on one [`Path`].

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::device::{Batches, DeviceArray, Resources, report};
use super::flight::GpuFlight;
use super::hazards;
use super::recorded::Recorded;
use crate::exec::PlannedEffort;
use crate::exec::context::{Action, Candidate, Flight, Outputs, Sample, Setup, Transfer, last_run};
use crate::exec::poison::{is_all_poison, poisoned};
use crate::exec::spy::{self, Audit};
use crate::ops::{Config, Plan, Start};
use crate::path::{DeviceKind, Limits, Path, PathError, lock};
use crate::tensor::{Slice, SliceMut, Tensor};
use crate::trace::span;
use crate::work::{Chain, Choice};

const PAGE_BYTES: usize = 4096;

/// The work's audit, and the step that reads each of its reports.
type RecordedAudit<P> = (Recorded<P>, Vec<(usize, Config)>);

pub(super) struct GpuCandidate<P: Path> {
    pub work: Recorded<P>,
    audit: Option<RecordedAudit<P>>,
    /// Whether `audit` has been worked out for the chain as it is now.
    is_audit_current: bool,
    /// The work with no timestamps, once what submitting it costs has been asked.
    pub untimed: Option<Batches<P>>,
    /// The inputs, each step's outputs, and the scratch.
    pub arrays: Vec<DeviceArray<P>>,
    /// The arrays that a call passes, as the host holds them. A mapped one is there from its upload on,
    /// and the others once transfers are timed.
    on_host: Vec<Option<Tensor>>,
    /// Where among them the last step's outputs are.
    pub results: Range<usize>,
    pub device: Arc<Mutex<Resources<P>>>,
    /// What `work` computes.
    pub chain: Chain,
    pub choice: Choice,
    pub limits: Limits,
    audits_each_call: bool,
    setup: Setup,
}

impl<P: Path> GpuCandidate<P> {
    pub fn new(
        device: &Arc<Mutex<Resources<P>>>,
        chain: &Chain,
        choice: &Choice,
        limits: &Limits,
    ) -> Result<Self, PathError> {
        let end = chain.inputs + chain.outputs().len();
        let mut candidate = Self {
            work: Recorded::default(),
            audit: None,
            is_audit_current: false,
            untimed: None,
            arrays: Vec::new(),
            on_host: Vec::new(),
            results: end - chain.last().outputs().len()..end,
            device: device.clone(),
            chain: chain.clone(),
            choice: choice.clone(),
            limits: limits.clone(),
            audits_each_call: chain
                .steps
                .iter()
                .any(|it| it.operation.audits_each_call(limits)),
            setup: Setup::default(),
        };
        candidate.record(chain).map(|()| candidate)
    }

    /// Adds the arrays of a plan that it does not have yet. Other parameters never need others.
    fn allocate(&mut self, plan: &Plan) -> Result<(), PathError> {
        if self.arrays.len() >= self.results.end + plan.scratch.len() {
            return Ok(());
        }
        let mut device = lock(&self.device);
        let arrays = self.chain.arrays().into_iter().chain(plan.scratch.clone());
        for (place, array) in arrays.enumerate().skip(self.arrays.len()) {
            let is_result = self.results.contains(&place);
            self.arrays.push(match plan.exact.get(&place) {
                Some(exact) => device.set_up(array, exact, is_result, &self.limits)?,
                None => device.allocate(array, is_result, &self.limits)?,
            });
        }
        Ok(())
    }

    /// Runs the audit in place of the work, if there is one.
    fn run_audit(&mut self) -> Result<Option<Audit>, PathError> {
        if !self.is_audit_current {
            self.audit = self.record_audit()?;
            self.is_audit_current = true;
        }
        let Some((audit, readers)) = &mut self.audit else {
            return Ok(None);
        };
        let device = &mut *lock(&self.device);
        device.carry_out(&audit.plan.before, &self.arrays)?;
        let (ran, seen, coverage) = spy::watch(|| audit.batches.run(&mut device.path));
        let chip = self.limits.chip.as_deref().unwrap_or_default();
        let mut findings = hazards::explain(seen, &audit.plan.dispatches, &self.arrays, chip);
        if ran.is_ok() {
            device.carry_out(&audit.plan.after, &self.arrays)?;
            device.report(&mut audit.batches.all)?;
            let reports = self.arrays[audit.plan.reports.clone()].iter();
            for (report, (step, config)) in reports.zip(readers) {
                let report = fetch(&mut device.path, report)?;
                let operation = &self.chain.steps[*step].operation;
                findings.extend(operation.findings(config, &self.limits, report.slice().bytes()));
            }
        }
        let allowed = self.chain.allowed();
        findings.iter_mut().for_each(|it| it.excuse(&allowed));
        Ok(Some(Audit {
            findings,
            coverage: coverage.filter(|_| self.limits.kind == DeviceKind::Simulated),
            failure: ran.err(),
        }))
    }

    fn record_audit(&mut self) -> Result<Option<RecordedAudit<P>>, PathError> {
        let Some(audit) = self.chain.audit(&self.choice, &self.limits) else {
            return Ok(None);
        };
        self.allocate(&audit.plan)?;
        let (device, mut recorded) = (
            &mut *lock(&self.device),
            self.audit.take().unwrap_or_default().0,
        );
        device.load_missing(&audit.plan.dispatches)?;
        recorded.update(audit.plan, device, &self.arrays, &self.limits)?;
        Ok(Some((recorded, audit.readers)))
    }

    fn record(&mut self, chain: &Chain) -> Result<(), PathError> {
        let _span = span!(
            "prepare on",
            self.choice.path,
            op = chain.name(),
            shape = chain.shape()
        );
        let plan = chain.plan(&self.choice, &self.limits)?;
        self.allocate(&plan)?;
        let device = &mut *lock(&self.device);
        for ((&place, old), new) in self.work.plan.exact.iter().zip(plan.exact.values()) {
            if let Start::Bytes(parameters) = &new.start
                && old != new
            {
                device
                    .path
                    .upload(self.arrays[place].buffer(), 0, parameters)?;
            }
        }
        let (compile, start) = (device.load_missing(&plan.dispatches)?, Instant::now());
        self.work.update(plan, device, &self.arrays, &self.limits)?;
        self.work.batches.submit_as(&self.choice);
        let (record, dispatches) = (start.elapsed(), self.work.plan.dispatches.len());
        let configs = chain.configs(&self.choice, &self.limits);
        let mut variants: Vec<_> = configs.into_iter().map(|config| config.name).collect();
        variants.dedup();
        variants.extend(self.choice.graph.then(|| "graph".into()));
        self.setup = Setup {
            variant: if dispatches == 0 {
                "empty".into()
            } else {
                variants.join("+")
            },
            dispatches,
            submissions: self.work.batches.all.len(),
            barriers: self.work.batches.barriers,
            unordered: self.work.batches.unordered,
            compile,
            record,
        };
        (self.chain, self.is_audit_current, self.untimed) = (chain.clone(), false, None);
        Ok(())
    }

    /// Copies in the first of its inputs.
    fn take_in(&mut self, inputs: &[Slice]) -> Result<(), PathError> {
        let _span = span!("upload to", self.choice.path, bytes = bytes_of(inputs));
        let (mut device, mut has_moved) = (lock(&self.device), false);
        for (place, (resident, &values)) in self.arrays.iter_mut().zip(inputs).enumerate() {
            if resident.file.is_some() {
                has_moved |= device.claim(
                    resident,
                    values,
                    self.work.plan.exact[&place].bytes,
                    &self.limits,
                )?;
            }
            device.upload(resident, values)?;
        }
        drop(device);
        if has_moved {
            (self.work, self.audit) = (Recorded::default(), None);
            self.record(&self.chain.clone())?;
        }
        Ok(())
    }
}

pub(super) fn bytes_of(arrays: &[Slice]) -> usize {
    arrays.iter().map(|array| array.bytes().len()).sum()
}

fn fetch<P: Path>(path: &mut P, resident: &DeviceArray<P>) -> Result<Tensor, PathError> {
    let array = &resident.array;
    let mut values = Tensor::zeros(array.dtype, [array.shape.elements()].into());
    path.download(resident.buffer(), 0, values.slice_mut().bytes())?;
    Ok(values)
}

impl<P: Path> Candidate for GpuCandidate<P> {
    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn upload(&mut self, inputs: &[Slice]) -> Result<(), PathError> {
        let outputs = self.arrays.iter().enumerate().skip(self.chain.inputs);
        let usual = self.results.end + self.work.plan.scratch.len();
        for (_, output) in
            outputs.filter(|(place, _)| *place < usual && !self.work.plan.exact.contains_key(place))
        {
            let poison = poisoned(output.array.dtype, output.array.shape.elements());
            lock(&self.device)
                .path
                .upload(output.buffer(), 0, poison.slice().bytes())?;
        }
        let passed = &inputs[..self.chain.inputs - self.chain.resident];
        self.on_host = Vec::from_iter(
            passed
                .iter()
                .map(|&it| it.file().map(|_| Tensor::keeping(it))),
        );
        self.take_in(inputs)
    }

    fn transfer(&mut self) -> Result<Option<Transfer>, PathError> {
        let path = &mut lock(&self.device).path;
        let inputs = &self.arrays[..self.chain.inputs - self.chain.resident];
        let results = &self.arrays[self.results.clone()];
        self.on_host.resize(inputs.len() + results.len(), None);
        for (values, array) in self.on_host.iter_mut().zip(inputs.iter().chain(results)) {
            if values.is_none() {
                *values = Some(fetch(path, array)?);
            }
        }
        let (sent, received) = self.on_host.split_at_mut(inputs.len());
        let mut upload = Duration::ZERO;
        for (array, values) in inputs.iter().zip(sent.iter().flatten()) {
            let is_mapped = values.slice().file().is_some();
            values.slice().read_through(|offset, piece| {
                // A caller's array would be in memory already.
                let pages = piece.iter().step_by(PAGE_BYTES).filter(|_| is_mapped);
                std::hint::black_box(pages.max());
                let start = Instant::now();
                path.upload(array.buffer(), offset, piece)
                    .map(|()| upload += start.elapsed())
            })?;
        }
        let start = Instant::now();
        for (array, values) in results.iter().zip(received.iter_mut().flatten()) {
            path.download(array.buffer(), 0, values.slice_mut().bytes())?;
        }
        Ok(Some(Transfer {
            upload,
            download: start.elapsed(),
        }))
    }

    fn run(&mut self, lead_in: Duration) -> Result<Sample, PathError> {
        let device = &mut *lock(&self.device);
        let host = last_run(lead_in, || {
            let time = self.work.run(device, &self.arrays)?;
            report(&mut device.path, &mut self.work.batches.all).map(|()| time)
        })?;
        // At once, before the clock falls to idle.
        let (reading, path, batches) = (device.sense(), &mut device.path, &self.work.batches.all);
        let times = batches.iter().map(|batch| path.gpu_time(batch.batch()));
        let gpu = times.sum::<Result<Option<Duration>, _>>()?;
        // The simulator's clock measures nothing, and must not be taken for a GPU's.
        let is_real = path.identity().kind != DeviceKind::Simulated && !batches.is_empty();
        Ok(Sample {
            host,
            gpu: gpu.filter(|_| is_real),
            reading,
        })
    }

    fn download(&mut self) -> Result<Outputs, PathError> {
        let path = &mut lock(&self.device).path;
        let _span = span!("download from", path.kind());
        let outputs = self.arrays[self.chain.inputs..self.results.end].iter();
        let mut answer = Outputs {
            arrays: outputs
                .map(|it| fetch(path, it))
                .collect::<Result<_, _>>()?,
            overrun: None,
        };
        for resident in self.arrays.iter().filter(|it| it.guard_elements > 0) {
            let DeviceArray {
                array,
                guard_elements,
                ..
            } = resident;
            // Kernels write whole words.
            let start = array.bytes().next_multiple_of(size_of::<u32>());
            let padding = (start - array.bytes()) / array.dtype.size();
            let mut guard = Tensor::zeros(array.dtype, [guard_elements - padding].into());
            path.download(resident.buffer(), start, guard.slice_mut().bytes())?;
            if !is_all_poison(guard.slice()) {
                answer.overrun = Some(array.name.to_string());
            }
        }
        Ok(answer)
    }

    fn audit(&mut self) -> Result<Audit, PathError> {
        Ok(self.run_audit()?.unwrap_or_default())
    }

    fn compute(
        &mut self,
        chain: &Chain,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<(), PathError> {
        if *chain != self.chain {
            self.record(chain)?;
        }
        self.take_in(inputs)?;
        let audit = match self.audits_each_call {
            true => self.run_audit()?,
            false => None,
        };
        let device = &mut *lock(&self.device);
        match audit {
            Some(audit) => audit.verdict()?,
            None => {
                self.work.run(device, &self.arrays)?;
                device.report(&mut self.work.batches.all)?;
            }
        }
        let path = &mut device.path;
        let _span = span!("download from", path.kind());
        (self.arrays[self.results.clone()].iter().zip(outputs))
            .try_for_each(|(array, output)| path.download(array.buffer(), 0, output.bytes()))
    }

    fn flight(&mut self, chain: &Chain) -> Result<Option<Box<dyn Flight>>, PathError> {
        if *chain != self.chain {
            self.record(chain)?;
        }
        // The host has a part in each such run.
        let plan = &self.work.plan;
        if self.audits_each_call || !(plan.before.is_empty() && plan.after.is_empty()) {
            return Ok(None);
        }
        Ok(Some(Box::new(GpuFlight::new(self)?)))
    }

    fn perform(&mut self, actions: &[Action], data: &[Slice]) -> Result<Vec<Tensor>, PathError> {
        self.carry_out(actions, data)
    }

    fn time_steps(&mut self) -> Result<Vec<Duration>, PathError> {
        self.step_times()
    }

    fn count_steps(&mut self) -> Result<Vec<PlannedEffort>, PathError> {
        self.efforts()
    }

    fn submit_repeatedly(&mut self, afresh: bool, times: u32) -> Result<Duration, PathError> {
        self.submit_untimed(afresh, times)
    }
}

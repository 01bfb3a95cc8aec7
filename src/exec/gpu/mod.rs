//! Runs an operation's dispatches on any [`Path`].

mod device;
mod flight;
mod hazards;
mod setup;

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytemuck::cast_slice;

use super::context::{Candidate, Context, Flight, Outputs, Sample, Setup, Transfer, last_run};
use super::poison::{is_all_poison, poisoned};
use super::spy::{self, Audit};
use crate::kernel::{Kernel, Shader};
use crate::ops::{Array, BufferSetup, Config, Dispatch, Plan};
use crate::path::gpu::Gpu;
use crate::path::pool::{self, Pool};
use crate::path::sensors::Sensors;
use crate::path::{DeviceKind, Identity, Limits, Path, PathError, Recording, lock};
use crate::select::Reading;
use crate::tensor::{Slice, SliceMut, Tensor, slices};
use crate::trace::span;
use crate::work::{Chain, Choice};
use device::{DeviceArray, Resources, report};
use flight::GpuFlight;
use setup::reset;

/// A [`Path`] as a [`Context`].
pub struct GpuContext<P: Path> {
    device: Arc<Mutex<Resources<P>>>,
    identity: Identity,
    limits: Limits,
}

impl<P: Path> GpuContext<P> {
    /// Takes over an opened path.
    pub fn new(path: P) -> Self {
        Self {
            identity: path.identity().clone(),
            limits: Limits {
                runs_code_objects: path.kind().properties().runs_code_objects,
                ..path.limits().clone()
            },
            device: Arc::new(Mutex::new(Resources::new(path))),
        }
    }

    pub(super) fn with_sensors_of(self, gpu: Option<&Gpu>) -> Self {
        lock(&self.device).sensors = gpu.and_then(Sensors::open);
        self
    }

    /// Takes its buffers from `pool`, which must serve no other path.
    #[must_use]
    pub fn with_pool(self, pool: Pool<P>) -> Self {
        lock(&self.device).pool = pool;
        self
    }

    /// The limits that operations plan by. Lowering them cuts work into more pieces.
    pub fn limits_mut(&mut self) -> &mut Limits {
        &mut self.limits
    }

    /// Runs `kernel` wherever a plan asks for `shader`.
    pub fn substitute(&self, shader: &Shader, kernel: &Kernel) -> Result<(), PathError> {
        lock(&self.device).load(shader, kernel)
    }
}

impl<P: Path> Context for GpuContext<P> {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> Option<&Limits> {
        Some(&self.limits)
    }

    fn sense(&self) -> Option<Reading> {
        lock(&self.device).sense()
    }

    fn memory(&self) -> Option<pool::Counters> {
        Some(lock(&self.device).pool.counters())
    }

    fn prepare(&self, chain: &Chain, choice: &Choice) -> Result<Box<dyn Candidate>, PathError> {
        let end = chain.arrays().len();
        let mut candidate = GpuCandidate {
            batches: Vec::new(),
            dispatches: Vec::new(),
            arrays: Vec::new(),
            on_host: Vec::new(),
            buffer_setup: None,
            audit: None,
            results: end - chain.last().outputs().len()..end,
            device: self.device.clone(),
            chain: chain.clone(),
            choice: choice.clone(),
            limits: self.limits.clone(),
            setup: Setup::default(),
        };
        candidate.record(chain)?;
        Ok(Box::new(candidate))
    }
}

struct GpuCandidate<P: Path> {
    batches: Vec<Recording<P>>,
    /// What `batches` hold, in order.
    dispatches: Vec<Dispatch>,
    /// The inputs, each step's outputs, and the scratch.
    arrays: Vec<DeviceArray<P>>,
    /// The arrays that a call passes, as the host holds them once transfers are timed.
    on_host: Vec<Tensor>,
    buffer_setup: Option<BufferSetup>,
    /// None until it is first needed.
    audit: Option<Option<RecordedAudit<P>>>,
    /// Where among them the last step's outputs are.
    results: Range<usize>,
    device: Arc<Mutex<Resources<P>>>,
    /// What `batches` compute.
    chain: Chain,
    choice: Choice,
    limits: Limits,
    setup: Setup,
}

/// The work's audit, recorded over the candidate's arrays.
struct RecordedAudit<P: Path> {
    batches: Vec<Recording<P>>,
    config: Config,
    plan: Plan,
}

impl<P: Path> GpuCandidate<P> {
    /// Adds the arrays of a plan that it does not have yet. Other scale factors never need others.
    fn allocate(&mut self, chain: &Chain, plan: &Plan) -> Result<(), PathError> {
        let mut device = lock(&self.device);
        let arrays: Vec<Array> = [&chain.arrays()[..], &plan.scratch].concat();
        for (place, array) in arrays.into_iter().enumerate().skip(self.arrays.len()) {
            let is_result = self.results.contains(&place);
            self.arrays.push(match &plan.setup {
                Some(setup) => device.set_up(array, (place, setup), is_result, &self.limits)?,
                None => device.allocate(array, is_result, &self.limits)?,
            });
        }
        Ok(())
    }

    /// Runs the audit in place of the work, if there is one.
    fn run_audit(&mut self) -> Result<Option<Audit>, PathError> {
        if self.audit.is_none() {
            self.audit = Some(self.record_audit()?);
        }
        let Some(Some(audit)) = &mut self.audit else {
            return Ok(None);
        };
        let device = &mut *lock(&self.device);
        reset(&mut device.path, &self.arrays, audit.plan.setup.as_ref())?;
        let (ran, seen, coverage) = spy::watch(|| run(&mut device.path, &mut audit.batches));
        let chip = self.limits.chip.as_deref().unwrap_or_default();
        let mut findings = hazards::explain(seen, &audit.plan.dispatches, &self.arrays, chip);
        if ran.is_ok() {
            device.report(&mut audit.batches)?;
            let reports = self.arrays[audit.plan.reports.clone()].iter();
            let reports: Result<Vec<_>, _> =
                reports.map(|it| fetch(&mut device.path, it)).collect();
            findings.extend((self.chain.last()).findings(&audit.config, &self.limits, &reports?));
        }
        (findings.iter_mut()).for_each(|finding| finding.excuse(self.chain.allowed()));
        Ok(Some(Audit {
            findings,
            coverage: coverage.filter(|_| self.limits.kind == DeviceKind::Simulated),
            failure: ran.err(),
        }))
    }

    fn record_audit(&mut self) -> Result<Option<RecordedAudit<P>>, PathError> {
        let config = self.chain.configs(&self.choice, &self.limits).remove(0);
        let Some(plan) = self.chain.last().audit(&config, &self.limits) else {
            return Ok(None);
        };
        self.allocate(&self.chain.clone(), &plan)?;
        let (mut device, arrays) = (lock(&self.device), Vec::from_iter(&self.arrays));
        device.load_missing(&plan.dispatches)?;
        let batches = device.record(&plan.dispatches, &arrays, &self.limits, true)?;
        Ok(Some(RecordedAudit {
            batches,
            config,
            plan,
        }))
    }

    fn record(&mut self, chain: &Chain) -> Result<(), PathError> {
        let _span = span!(
            "prepare on",
            self.choice.path,
            op = chain.name(),
            shape = chain.shape()
        );
        let plan = chain.plan(&self.choice, &self.limits)?;
        self.allocate(chain, &plan)?;
        self.buffer_setup = plan.setup;
        let (mut device, dispatches) = (lock(&self.device), plan.dispatches);
        let (compile, start) = (device.load_missing(&dispatches)?, Instant::now());
        if can_patch(&self.dispatches, &dispatches) {
            patch(&mut self.batches, &dispatches)?;
        } else {
            let arrays = Vec::from_iter(&self.arrays);
            self.batches = device.record(&dispatches, &arrays, &self.limits, true)?;
        }
        let record = start.elapsed();
        let configs = chain.configs(&self.choice, &self.limits);
        let mut variants: Vec<_> = configs.into_iter().map(|config| config.name).collect();
        variants.dedup();
        let variant = if dispatches.is_empty() {
            "empty".into()
        } else {
            variants.join("+")
        };
        self.setup = Setup {
            variant,
            dispatches: dispatches.len(),
            submissions: self.batches.len(),
            compile,
            record,
        };
        (self.dispatches, self.chain) = (dispatches, chain.clone());
        Ok(())
    }
}

/// Whether a recording of `old` becomes one of `new` by a change of push constants.
fn can_patch(old: &[Dispatch], new: &[Dispatch]) -> bool {
    let is_alike = |(a, b): (&Dispatch, &Dispatch)| {
        (&a.shader, &a.arrays, a.groups, a.work) == (&b.shader, &b.arrays, b.groups, b.work)
    };
    old.len() == new.len() && old.iter().zip(new).all(is_alike)
}

fn patch<P: Path>(batches: &mut [Recording<P>], dispatches: &[Dispatch]) -> Result<(), PathError> {
    let mut dispatches = dispatches.iter();
    for batch in batches {
        for (index, dispatch) in (0..batch.launches().len()).zip(&mut dispatches) {
            batch.set_push_constants(index, cast_slice(&dispatch.push_constants))?;
        }
    }
    Ok(())
}

/// Waits for each submission before the next, so that each has a deadline of its own.
fn run<P: Path>(path: &mut P, batches: &mut [Recording<P>]) -> Result<(), PathError> {
    batches.iter_mut().try_for_each(|batch| batch.run(path))
}

fn bytes_of(arrays: &[Slice]) -> usize {
    arrays.iter().map(|array| array.bytes().len()).sum()
}

fn upload<P: Path>(
    path: &mut P,
    arrays: &[DeviceArray<P>],
    inputs: &[Slice],
) -> Result<(), PathError> {
    arrays
        .iter()
        .zip(inputs)
        .try_for_each(|(array, values)| path.upload(array.buffer(), 0, values.bytes()))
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
        let path = &mut lock(&self.device).path;
        let _span = span!("upload to", path.kind(), bytes = bytes_of(inputs));
        let outputs = self.arrays[self.chain.inputs..].iter();
        for output in outputs.filter(|_| self.buffer_setup.is_none()) {
            let poison = poisoned(output.array.dtype, output.array.shape.elements());
            path.upload(output.buffer(), 0, poison.slice().bytes())?;
        }
        self.on_host.clear();
        upload(path, &self.arrays, inputs)
    }

    fn transfer(&mut self) -> Result<Option<Transfer>, PathError> {
        let path = &mut lock(&self.device).path;
        let inputs = &self.arrays[..self.chain.inputs - self.chain.resident];
        let results = &self.arrays[self.results.clone()];
        if self.on_host.is_empty() {
            let arrays = inputs.iter().chain(results);
            self.on_host = arrays.map(|it| fetch(path, it)).collect::<Result<_, _>>()?;
        }
        let (sent, received) = self.on_host.split_at_mut(inputs.len());
        let (sent, start) = (slices(sent), Instant::now());
        upload(path, inputs, &sent)?;
        let upload = start.elapsed();
        for (array, values) in results.iter().zip(received) {
            path.download(array.buffer(), 0, values.slice_mut().bytes())?;
        }
        let download = start.elapsed() - upload;
        Ok(Some(Transfer { upload, download }))
    }

    fn run(&mut self, lead_in: Duration) -> Result<Sample, PathError> {
        let device = &mut *lock(&self.device);
        let path = &mut device.path;
        let host = last_run(lead_in, || {
            reset(path, &self.arrays, self.buffer_setup.as_ref())?;
            let start = Instant::now();
            run(path, &mut self.batches)?;
            let time = start.elapsed();
            report(path, &mut self.batches).map(|()| time)
        })?;
        // At once, before the clock falls to idle.
        let (reading, path) = (device.sense(), &mut device.path);
        let times = self
            .batches
            .iter()
            .map(|batch| path.gpu_time(batch.batch()));
        let gpu = times.sum::<Result<Option<Duration>, _>>()?;
        // The simulator's clock measures nothing, and must not be taken for a GPU's.
        let is_real = path.identity().kind != DeviceKind::Simulated && !self.batches.is_empty();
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
        let span = span!("upload to", self.choice.path, bytes = bytes_of(inputs));
        upload(&mut lock(&self.device).path, &self.arrays, inputs)?;
        drop(span);
        let audit = match self.limits.kind {
            DeviceKind::Software => self.run_audit()?,
            _ => None,
        };
        let device = &mut *lock(&self.device);
        match audit {
            Some(audit) => audit.verdict()?,
            None => {
                reset(&mut device.path, &self.arrays, self.buffer_setup.as_ref())?;
                run(&mut device.path, &mut self.batches)?;
                device.report(&mut self.batches)?;
            }
        }
        let path = &mut device.path;
        let _span = span!("download from", path.kind());
        (self.arrays[self.results.clone()].iter().zip(outputs))
            .try_for_each(|(array, output)| path.download(array.buffer(), 0, output.bytes()))
    }

    fn flight(&mut self) -> Result<Option<Box<dyn Flight>>, PathError> {
        Ok(Some(Box::new(GpuFlight::new(self)?)))
    }
}

//! Runs an operation's dispatches on any [`Path`].

mod device;
mod flight;
mod staging;

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytemuck::cast_slice;

use super::lane::{Answer, Candidate, Flight, Lane, Sample, Setup, Transfer, last_run};
use super::poison::{is_all_poison, poisoned};
use crate::kernel::{Kernel, Shader};
use crate::ops::job::Staging;
use crate::ops::{Chain, Dispatch, Plan, Recipe};
use crate::path::pool::{self, Pool};
use crate::path::sensors::Sensors;
use crate::path::{DeviceKind, Identity, Limits, Path, PathError, Recording, lock};
use crate::select::Reading;
use crate::tensor::{Slice, SliceMut, Tensor, slices};
use crate::trace::span;
use device::{Device, Resident, report};
use flight::GpuFlight;
use staging::reset;

/// A [`Path`] as a [`Lane`].
pub struct GpuLane<P: Path> {
    device: Arc<Mutex<Device<P>>>,
    identity: Identity,
    limits: Limits,
}

impl<P: Path> GpuLane<P> {
    /// Takes over an opened path.
    pub fn new(path: P) -> Self {
        Self {
            identity: path.identity().clone(),
            limits: path.limits().clone(),
            device: Arc::new(Mutex::new(Device::new(path))),
        }
    }

    pub(super) fn with_sensors(self, sensors: Option<Sensors>) -> Self {
        lock(&self.device).sensors = sensors;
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
    pub fn substitute(&mut self, shader: &Shader, kernel: &Kernel) -> Result<(), PathError> {
        lock(&self.device).load(shader, kernel)
    }
}

impl<P: Path> Lane for GpuLane<P> {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> Option<&Limits> {
        Some(&self.limits)
    }

    fn sense(&mut self) -> Option<Reading> {
        lock(&self.device).sense()
    }

    fn memory(&self) -> Option<pool::Counters> {
        Some(lock(&self.device).pool.counters())
    }

    fn prepare(&mut self, chain: &Chain, recipe: &Recipe) -> Result<Box<dyn Candidate>, PathError> {
        let end = chain.arrays().len();
        let mut candidate = GpuCandidate {
            batches: Vec::new(),
            dispatches: Vec::new(),
            arrays: Vec::new(),
            on_host: Vec::new(),
            staging: None,
            results: end - chain.last().outputs().len()..end,
            device: self.device.clone(),
            chain: chain.clone(),
            recipe: recipe.clone(),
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
    arrays: Vec<Resident<P>>,
    /// The arrays that a call passes, as the host holds them once transfers are timed.
    on_host: Vec<Tensor>,
    /// How the arrays are set up, if they are a job's.
    staging: Option<Staging>,
    /// Where among them the last step's outputs are.
    results: Range<usize>,
    device: Arc<Mutex<Device<P>>>,
    /// What `batches` compute.
    chain: Chain,
    recipe: Recipe,
    limits: Limits,
    setup: Setup,
}

impl<P: Path> GpuCandidate<P> {
    fn record(&mut self, chain: &Chain) -> Result<(), PathError> {
        let mut device = lock(&self.device);
        let _span = span!(
            "prepare on",
            device.path.kind(),
            op = chain.name(),
            shape = chain.shape()
        );
        let plan = chain.plan(&self.recipe, &self.limits);
        let Plan {
            dispatches,
            scratch,
        } = plan.map_err(PathError::Unavailable)?;
        let configs = chain.configs(&self.recipe, &self.limits);
        let staged = chain.job().map(|job| job.stage(&configs[0])).transpose();
        self.staging = staged.map_err(PathError::Unavailable)?.map(|it| it.1);
        // Other scale factors never need other arrays.
        for array in chain
            .arrays()
            .into_iter()
            .chain(scratch)
            .skip(self.arrays.len())
        {
            let place = self.arrays.len();
            let is_result = self.results.contains(&place);
            self.arrays.push(match &self.staging {
                Some(staging) => device.stage(array, (place, staging), is_result, &self.limits)?,
                None => device.allocate(array, is_result, &self.limits)?,
            });
        }
        let (compile, start) = (device.load_missing(&dispatches)?, Instant::now());
        if can_patch(&self.dispatches, &dispatches) {
            patch(&mut self.batches, &dispatches)?;
        } else {
            let arrays = Vec::from_iter(&self.arrays);
            self.batches = device.record(&dispatches, &arrays, &self.limits, true)?;
        }
        let record = start.elapsed();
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
    arrays: &[Resident<P>],
    inputs: &[Slice],
) -> Result<(), PathError> {
    arrays
        .iter()
        .zip(inputs)
        .try_for_each(|(array, values)| path.upload(array.buffer(), 0, values.bytes()))
}

fn fetch<P: Path>(path: &mut P, resident: &Resident<P>) -> Result<Tensor, PathError> {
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
        for output in outputs.filter(|_| self.staging.is_none()) {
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
            reset(path, &self.arrays, self.staging.as_ref())?;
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
            transfer: None,
        })
    }

    fn download(&mut self) -> Result<Answer, PathError> {
        let path = &mut lock(&self.device).path;
        let _span = span!("download from", path.kind());
        let outputs = self.arrays[self.chain.inputs..self.results.end].iter();
        let mut answer = Answer {
            outputs: outputs
                .map(|it| fetch(path, it))
                .collect::<Result<_, _>>()?,
            overrun: None,
        };
        for resident in self.arrays.iter().filter(|it| it.guard_elements > 0) {
            let Resident {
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

    fn compute(
        &mut self,
        chain: &Chain,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<(), PathError> {
        if *chain != self.chain {
            self.record(chain)?;
        }
        let device = &mut *lock(&self.device);
        let path = &mut device.path;
        let span = span!("upload to", path.kind(), bytes = bytes_of(inputs));
        upload(path, &self.arrays, inputs)?;
        drop(span);
        reset(path, &self.arrays, self.staging.as_ref())?;
        run(path, &mut self.batches)?;
        device.report(&mut self.batches)?;
        let path = &mut device.path;
        let _span = span!("download from", path.kind());
        (self.arrays[self.results.clone()].iter().zip(outputs))
            .try_for_each(|(array, output)| path.download(array.buffer(), 0, output.bytes()))
    }

    fn flight(&mut self) -> Result<Option<Box<dyn Flight>>, PathError> {
        Ok(Some(Box::new(GpuFlight::new(self)?)))
    }
}

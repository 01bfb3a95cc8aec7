//! Runs an operation's dispatches on any [`Path`].

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytemuck::cast_slice;

use super::lane::{Answer, Candidate, Lane, Sample, Setup, last_run};
use super::poison::{GUARD_ELEMENTS, is_all_poison, poisoned};
use crate::kernel::{Kernel, Shader};
use crate::ops::{Array, Chain, Dispatch, Plan, Recipe};
use crate::path::sensors::Sensors;
use crate::path::{DeviceKind, Identity, Launch, Limits, Path, PathError, Program};
use crate::select::Reading;
use crate::tensor::{Slice, SliceMut, Tensor};

const QUAD_BYTES: usize = size_of::<[f32; 4]>();

/// A [`Path`] as a [`Lane`].
pub struct GpuLane<P: Path> {
    device: Arc<Mutex<Device<P>>>,
    identity: Identity,
    limits: Limits,
}

/// What a lane and its candidates share.
struct Device<P: Path> {
    programs: HashMap<Shader, Arc<Program<P>>>,
    sensors: Option<Sensors>,
    path: P,
}

impl<P: Path> GpuLane<P> {
    /// Takes over an opened path.
    pub fn new(path: P) -> Self {
        Self {
            identity: path.identity().clone(),
            limits: path.limits().clone(),
            device: Arc::new(Mutex::new(Device {
                programs: HashMap::new(),
                sensors: None,
                path,
            })),
        }
    }

    pub(super) fn with_sensors(self, sensors: Option<Sensors>) -> Self {
        lock(&self.device).sensors = sensors;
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

impl<P: Path> Device<P> {
    fn allocate(&mut self, array: Array, limits: &Limits) -> Result<Resident<P>, PathError> {
        // Kernels may load the whole quad that holds an array's last element.
        let limit = limits.buffer_bytes / QUAD_BYTES * QUAD_BYTES;
        let bytes = array.bytes();
        let Some(spare) = limit.checked_sub(bytes) else {
            let name = array.name;
            return Err(PathError::Unavailable(format!(
                "{name} is {bytes} bytes, and the device binds at most {limit}"
            )));
        };
        let guard_bytes =
            (bytes + GUARD_ELEMENTS * array.dtype.size()).next_multiple_of(QUAD_BYTES) - bytes;
        let guard = poisoned(array.dtype, guard_bytes.min(spare) / array.dtype.size());
        let guard = guard.slice();
        let buffer = Arc::new(self.path.allocate(bytes + guard.bytes().len())?);
        self.path.upload(&buffer, bytes, guard.bytes())?;
        Ok(Resident {
            array,
            buffer,
            guard_elements: guard.len(),
        })
    }

    fn load(&mut self, shader: &Shader, kernel: &Kernel) -> Result<(), PathError> {
        self.programs
            .insert(shader.clone(), Program::load(&mut self.path, kernel)?);
        Ok(())
    }

    fn launch(
        &mut self,
        dispatch: &Dispatch,
        arrays: &[Resident<P>],
        limits: &Limits,
    ) -> Result<Launch<P>, PathError> {
        if !self.programs.contains_key(&dispatch.shader) {
            self.load(&dispatch.shader, &dispatch.shader.kernel()?)?;
        }
        Launch::new(
            limits,
            self.programs[&dispatch.shader].clone(),
            dispatch
                .arrays
                .iter()
                .map(|&array| arrays[array].buffer.clone())
                .collect(),
            dispatch.groups,
            cast_slice(&dispatch.push_constants).to_vec(),
        )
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
        lock(&self.device).sensors.as_ref().map(Sensors::read)
    }

    fn prepare(&mut self, chain: &Chain, recipe: &Recipe) -> Result<Box<dyn Candidate>, PathError> {
        let end = chain.arrays().len();
        let mut candidate = GpuCandidate {
            batches: Vec::new(),
            arrays: Vec::new(),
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

/// Groups dispatches in order, so that each group's work stays within the limit.
fn submissions(mut dispatches: &[Dispatch], limit: u64) -> impl Iterator<Item = &[Dispatch]> {
    std::iter::from_fn(move || {
        let mut work = 0;
        let fitting = dispatches.iter().take_while(|dispatch| {
            work += dispatch.work;
            work <= limit
        });
        dispatches.split_off(..fitting.count().max(1))
    })
}

fn lock<P>(path: &Mutex<P>) -> MutexGuard<'_, P> {
    path.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An array on the device, followed by poison.
struct Resident<P: Path> {
    array: Array,
    buffer: Arc<P::Buffer>,
    guard_elements: usize,
}

struct GpuCandidate<P: Path> {
    batches: Vec<P::Batch>,
    /// The inputs, each step's outputs, and the scratch.
    arrays: Vec<Resident<P>>,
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
        let plan = chain.plan(&self.recipe, &self.limits);
        let Plan {
            dispatches,
            scratch,
        } = plan.map_err(PathError::Unavailable)?;
        // Other scale factors never need other arrays.
        for array in chain
            .arrays()
            .into_iter()
            .chain(scratch)
            .skip(self.arrays.len())
        {
            self.arrays.push(device.allocate(array, &self.limits)?);
        }
        let mut batches = Vec::new();
        for submission in submissions(&dispatches, self.limits.work_per_submission) {
            let launch = |dispatch| device.launch(dispatch, &self.arrays, &self.limits);
            let launches = submission.iter().map(launch).collect::<Result<_, _>>()?;
            batches.push(device.path.record(launches)?);
        }
        let configs = chain.configs(&self.recipe, &self.limits).into_iter();
        let mut variants: Vec<_> = configs.map(|config| config.name).collect();
        variants.dedup();
        let variant = if dispatches.is_empty() {
            "empty".into()
        } else {
            variants.join("+")
        };
        self.setup = Setup {
            variant,
            dispatches: dispatches.len(),
            submissions: batches.len(),
        };
        (self.batches, self.chain) = (batches, chain.clone());
        Ok(())
    }
}

fn upload<P: Path>(
    path: &mut P,
    arrays: &[Resident<P>],
    inputs: &[Slice],
) -> Result<(), PathError> {
    arrays
        .iter()
        .zip(inputs)
        .try_for_each(|(array, values)| path.upload(&array.buffer, 0, values.bytes()))
}

impl<P: Path> Candidate for GpuCandidate<P> {
    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn upload(&mut self, inputs: &[Slice]) -> Result<Option<Duration>, PathError> {
        let path = &mut lock(&self.device).path;
        for output in &self.arrays[self.chain.inputs..] {
            let poison = poisoned(output.array.dtype, output.array.shape.elements());
            path.upload(&output.buffer, 0, poison.slice().bytes())?;
        }
        let (passing, resident) = inputs.split_at(self.chain.inputs - self.chain.resident);
        upload(path, &self.arrays[passing.len()..], resident)?;
        let start = Instant::now();
        upload(path, &self.arrays, passing)?;
        Ok(Some(start.elapsed()))
    }

    fn run(&mut self, lead_in: Duration) -> Result<Sample, PathError> {
        let Device { path, sensors, .. } = &mut *lock(&self.device);
        let host = last_run(lead_in, || {
            let start = Instant::now();
            self.batches
                .iter_mut()
                .try_for_each(|batch| path.run(batch))?;
            Ok(start.elapsed())
        })?;
        // At once, before the clock falls to idle.
        let reading = sensors.as_ref().map(Sensors::read);
        let times = self.batches.iter().map(|batch| path.gpu_time(batch));
        let gpu = times.sum::<Result<Option<Duration>, _>>()?;
        // The simulator's clock measures nothing, and must not be taken for a GPU's.
        let is_real = path.identity().kind != DeviceKind::Simulated && !self.batches.is_empty();
        Ok(Sample {
            host,
            gpu: gpu.filter(|_| is_real),
            reading,
        })
    }

    fn download(&mut self) -> Result<Answer, PathError> {
        let path = &mut lock(&self.device).path;
        let mut answer = Answer {
            outputs: Vec::new(),
            overrun: None,
            transfer: None,
        };
        for index in self.chain.inputs..self.results.end {
            let Resident { array, buffer, .. } = &self.arrays[index];
            // Not zeros, which would leave the page faults of fresh memory to be timed.
            let values = answer
                .outputs
                .push_mut(poisoned(array.dtype, array.shape.elements()));
            let start = Instant::now();
            path.download(buffer, 0, values.slice_mut().bytes())?;
            if self.results.contains(&index) {
                *answer.transfer.get_or_insert_default() += start.elapsed();
            }
        }
        for Resident {
            array,
            buffer,
            guard_elements,
        } in &self.arrays
        {
            // Kernels write whole words.
            let start = array.bytes().next_multiple_of(size_of::<u32>());
            let padding = (start - array.bytes()) / array.dtype.size();
            let mut guard = Tensor::zeros(array.dtype, [guard_elements - padding].into());
            path.download(buffer, start, guard.slice_mut().bytes())?;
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
        let path = &mut lock(&self.device).path;
        upload(path, &self.arrays, inputs)?;
        self.batches
            .iter_mut()
            .try_for_each(|batch| path.run(batch))?;
        (self.arrays[self.results.clone()].iter().zip(outputs))
            .try_for_each(|(array, output)| path.download(&array.buffer, 0, output.bytes()))
    }
}

//! Runs an operation's dispatches on any [`Path`].

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytemuck::{cast_slice, cast_slice_mut};

use super::lane::{
    Answer, Candidate, GUARD_ELEMENTS, Lane, Sample, Setup, is_poison, last_run, poisoned,
};
use crate::kernel::Kernel;
use crate::kernel::builtin::Builtin;
use crate::ops::{Array, Chain, Dispatch};
use crate::path::sensors::Sensors;
use crate::path::{DeviceKind, Identity, Launch, Limits, Path, PathError, Program};
use crate::select::Reading;

const QUAD_BYTES: usize = size_of::<[f32; 4]>();

/// A [`Path`] as a [`Lane`].
pub struct GpuLane<P: Path> {
    device: Arc<Mutex<Device<P>>>,
    identity: Identity,
    limits: Limits,
}

/// What a lane and its candidates share.
struct Device<P: Path> {
    programs: HashMap<Builtin, Arc<Program<P>>>,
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

    /// Runs `kernel` wherever a plan asks for `builtin`.
    pub fn substitute(&mut self, builtin: Builtin, kernel: &Kernel) -> Result<(), PathError> {
        lock(&self.device).load(builtin, kernel)
    }

    fn allocate(&self, array: Array) -> Result<Resident<P>, PathError> {
        // Kernels may load the whole quad that holds an array's last element.
        let limit = self.limits.buffer_bytes / QUAD_BYTES * QUAD_BYTES;
        let bytes = array.bytes();
        let Some(spare) = limit.checked_sub(bytes) else {
            let name = array.name;
            return Err(PathError::Unavailable(format!(
                "{name} is {bytes} bytes, and the device binds at most {limit}"
            )));
        };
        let guard = poisoned(GUARD_ELEMENTS.min(spare / size_of::<f32>()));
        let path = &mut lock(&self.device).path;
        let buffer = Arc::new(path.allocate(bytes + size_of_val(&guard[..]))?);
        path.upload(&buffer, bytes, cast_slice(&guard))?;
        Ok(Resident {
            array,
            buffer,
            guard_elements: guard.len(),
        })
    }
}

impl<P: Path> Device<P> {
    fn load(&mut self, builtin: Builtin, kernel: &Kernel) -> Result<(), PathError> {
        self.programs
            .insert(builtin, Program::load(&mut self.path, kernel)?);
        Ok(())
    }

    fn launch(
        &mut self,
        dispatch: &Dispatch,
        arrays: &[Resident<P>],
        limits: &Limits,
    ) -> Result<Launch<P>, PathError> {
        if !self.programs.contains_key(&dispatch.kernel) {
            self.load(dispatch.kernel, &dispatch.kernel.kernel()?)?;
        }
        Launch::new(
            limits,
            self.programs[&dispatch.kernel].clone(),
            dispatch
                .arrays
                .iter()
                .map(|&array| arrays[array].buffer.clone())
                .collect(),
            [dispatch.groups, 1, 1],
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

    fn prepare(
        &mut self,
        chain: &Chain,
        kernel: Option<Builtin>,
    ) -> Result<Box<dyn Candidate>, PathError> {
        let mut candidate = GpuCandidate {
            batches: Vec::new(),
            arrays: chain
                .arrays()
                .into_iter()
                .map(|array| self.allocate(array))
                .collect::<Result<_, _>>()?,
            device: self.device.clone(),
            chain: chain.clone(),
            kernel,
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
    /// The inputs, then each step's output.
    arrays: Vec<Resident<P>>,
    device: Arc<Mutex<Device<P>>>,
    /// What `batches` compute.
    chain: Chain,
    kernel: Option<Builtin>,
    limits: Limits,
    setup: Setup,
}

impl<P: Path> GpuCandidate<P> {
    fn record(&mut self, chain: &Chain) -> Result<(), PathError> {
        let (mut device, dispatches) = (lock(&self.device), chain.plan(self.kernel, &self.limits));
        let mut batches = Vec::new();
        for submission in submissions(&dispatches, self.limits.work_per_submission) {
            let launch = |dispatch| device.launch(dispatch, &self.arrays, &self.limits);
            let launches = submission.iter().map(launch).collect::<Result<_, _>>()?;
            batches.push(device.path.record(launches)?);
        }
        let mut variants: Vec<_> = dispatches
            .iter()
            .map(|dispatch| dispatch.kernel.variant())
            .collect();
        variants.dedup();
        let variant = if variants.is_empty() {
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
    inputs: &[&[f32]],
) -> Result<(), PathError> {
    arrays
        .iter()
        .zip(inputs)
        .try_for_each(|(array, values)| path.upload(&array.buffer, 0, cast_slice(values)))
}

impl<P: Path> Candidate for GpuCandidate<P> {
    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn upload(&mut self, inputs: &[&[f32]]) -> Result<Option<Duration>, PathError> {
        let path = &mut lock(&self.device).path;
        for output in &self.arrays[self.chain.inputs..] {
            path.upload(
                &output.buffer,
                0,
                cast_slice(&poisoned(output.array.shape.elements())),
            )?;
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
        for output in &self.arrays[self.chain.inputs..] {
            // Not zeros, which would leave the page faults of fresh memory to be timed.
            let values = answer
                .outputs
                .push_mut(poisoned(output.array.shape.elements()));
            let start = Instant::now();
            path.download(&output.buffer, 0, cast_slice_mut(values))?;
            answer.transfer = Some(start.elapsed());
        }
        for resident in &self.arrays {
            let mut guard = vec![0.0; resident.guard_elements];
            path.download(
                &resident.buffer,
                resident.array.bytes(),
                cast_slice_mut(&mut guard),
            )?;
            if !guard.into_iter().all(is_poison) {
                answer.overrun = Some(resident.array.name.to_owned());
            }
        }
        Ok(answer)
    }

    fn compute(
        &mut self,
        chain: &Chain,
        inputs: &[&[f32]],
        output: &mut [f32],
    ) -> Result<(), PathError> {
        if *chain != self.chain {
            self.record(chain)?;
        }
        let path = &mut lock(&self.device).path;
        upload(path, &self.arrays, inputs)?;
        self.batches
            .iter_mut()
            .try_for_each(|batch| path.run(batch))?;
        path.download(
            &self.arrays[self.arrays.len() - 1].buffer,
            0,
            cast_slice_mut(output),
        )
    }
}

//! Runs an operation's dispatches on any [`Path`].

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytemuck::{cast_slice, cast_slice_mut};

use super::lane::{Answer, Candidate, GUARD_ELEMENTS, Lane, Sample, Setup, is_poison, poisoned};
use crate::kernel::Kernel;
use crate::kernel::builtin::Builtin;
use crate::ops::{Array, Dispatch, Operation};
use crate::path::{DeviceKind, Identity, Launch, Limits, Path, PathError, Program};

const QUAD_BYTES: usize = size_of::<[f32; 4]>();

/// A [`Path`] as a [`Lane`].
pub struct GpuLane<P: Path> {
    programs: HashMap<Builtin, Arc<Program<P>>>,
    path: Arc<Mutex<P>>,
    identity: Identity,
    limits: Limits,
}

impl<P: Path> GpuLane<P> {
    /// Takes over an opened path.
    pub fn new(path: P) -> Self {
        Self {
            programs: HashMap::new(),
            identity: path.identity().clone(),
            limits: path.limits().clone(),
            path: Arc::new(Mutex::new(path)),
        }
    }

    /// The limits that operations plan by. Lowering them cuts work into more pieces.
    pub fn limits_mut(&mut self) -> &mut Limits {
        &mut self.limits
    }

    /// Runs `kernel` wherever a plan asks for `builtin`.
    pub fn substitute(&mut self, builtin: Builtin, kernel: &Kernel) -> Result<(), PathError> {
        self.programs
            .insert(builtin, Program::load(&mut *lock(&self.path), kernel)?);
        Ok(())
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
        let mut path = lock(&self.path);
        let buffer = Arc::new(path.allocate(bytes + size_of_val(&guard[..]))?);
        path.upload(&buffer, bytes, cast_slice(&guard))?;
        Ok(Resident {
            array,
            buffer,
            guard_elements: guard.len(),
        })
    }

    fn launch(
        &mut self,
        dispatch: &Dispatch,
        arrays: &[Resident<P>],
    ) -> Result<Launch<P>, PathError> {
        if !self.programs.contains_key(&dispatch.kernel) {
            self.substitute(dispatch.kernel, &dispatch.kernel.kernel()?)?;
        }
        Launch::new(
            &self.limits,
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

    fn prepare(&mut self, operation: &Operation) -> Result<Box<dyn Candidate>, PathError> {
        let arrays = operation.inputs().into_iter().chain([operation.output()]);
        let arrays = arrays
            .map(|array| self.allocate(array))
            .collect::<Result<Vec<_>, _>>()?;
        let dispatches = operation.plan(&self.limits);
        let mut batches = Vec::new();
        for submission in submissions(&dispatches, self.limits.work_per_submission) {
            let launches = submission
                .iter()
                .map(|dispatch| self.launch(dispatch, &arrays))
                .collect::<Result<_, _>>()?;
            batches.push(lock(&self.path).record(launches)?);
        }
        let setup = Setup {
            variant: dispatches
                .first()
                .map_or_else(|| "empty".into(), |first| first.kernel.variant()),
            dispatches: dispatches.len(),
            submissions: batches.len(),
        };
        Ok(Box::new(GpuCandidate {
            batches,
            arrays,
            path: self.path.clone(),
            setup,
        }))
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
    /// The inputs, then the output.
    arrays: Vec<Resident<P>>,
    path: Arc<Mutex<P>>,
    setup: Setup,
}

impl<P: Path> GpuCandidate<P> {
    fn output(&self) -> &Resident<P> {
        &self.arrays[self.arrays.len() - 1]
    }
}

impl<P: Path> Candidate for GpuCandidate<P> {
    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn upload(&mut self, inputs: &[&[f32]]) -> Result<Option<Duration>, PathError> {
        let (mut path, output) = (lock(&self.path), self.output());
        path.upload(
            &output.buffer,
            0,
            cast_slice(&poisoned(output.array.shape.elements())),
        )?;
        let start = Instant::now();
        for (resident, values) in self.arrays.iter().zip(inputs) {
            path.upload(&resident.buffer, 0, cast_slice(values))?;
        }
        Ok(Some(start.elapsed()))
    }

    fn run(&mut self) -> Result<Sample, PathError> {
        let mut path = lock(&self.path);
        let start = Instant::now();
        for batch in &mut self.batches {
            path.run(batch)?;
        }
        let host = start.elapsed();
        let times = self.batches.iter().map(|batch| path.gpu_time(batch));
        let gpu = times.sum::<Result<Option<Duration>, _>>()?;
        // The simulator's clock measures nothing, and must not be taken for a GPU's.
        let is_real = path.identity().kind != DeviceKind::Simulated && !self.batches.is_empty();
        Ok(Sample {
            host,
            gpu: gpu.filter(|_| is_real),
        })
    }

    fn download(&mut self) -> Result<Answer, PathError> {
        let (mut path, output) = (lock(&self.path), self.output());
        // Not zeros, which would leave the page faults of fresh memory to be timed.
        let mut values = poisoned(output.array.shape.elements());
        let start = Instant::now();
        path.download(&output.buffer, 0, cast_slice_mut(&mut values))?;
        let transfer = Some(start.elapsed());

        let mut overrun = None;
        for resident in &self.arrays {
            let mut guard = vec![0.0; resident.guard_elements];
            path.download(
                &resident.buffer,
                resident.array.bytes(),
                cast_slice_mut(&mut guard),
            )?;
            if !guard.into_iter().all(is_poison) {
                overrun = Some(resident.array.name.to_owned());
            }
        }
        Ok(Answer {
            values,
            overrun,
            transfer,
        })
    }
}

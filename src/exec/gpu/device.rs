//! What a context and its candidates share: the path, its loaded kernels and its buffers.

use std::borrow::Borrow;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytemuck::cast_slice;

use super::barriers::{self, Access};
use crate::exec::poison::{GUARD_ELEMENTS, poisoned};
use crate::exec::progress::Compiling;
use crate::kernel::{Kernel, Shader};
use crate::ops::{Array, Dispatch};
use crate::path::pool::{Lease, Pool};
use crate::path::sensors::Sensors;
use crate::path::{Launch, Limits, Memory, Path, PathError, Program, Recording, Timing};
use crate::select::Reading;
use crate::tensor::FileRange;
use crate::trace::{self, Gauge};
use crate::work::Choice;

const QUAD_BYTES: usize = size_of::<[f32; 4]>();
/// Even with a barrier after each, this many small dispatches take a GPU a fraction of a second.
const DISPATCHES_PER_SUBMISSION: usize = 1 << 15;

pub struct Resources<P: Path> {
    programs: HashMap<Shader, Arc<Program<P>>>,
    /// The memory that holds each mapped file, for all candidates that only read it.
    pub files: HashMap<FileRange, Weak<Storage<P>>>,
    /// What zeros are copied from.
    pub zeros: Option<(P::Buffer, usize)>,
    pub pool: Pool<P>,
    pub sensors: Option<Sensors>,
    pub path: P,
}

/// An array on the device, followed by poison.
pub struct DeviceArray<P: Path> {
    pub array: Array,
    pub guard_elements: usize,
    pub storage: Arc<Storage<P>>,
    /// The file that it is for, while other candidates may share its storage.
    pub file: Option<FileRange>,
}

pub struct Storage<P: Path> {
    lease: Lease<P>,
    /// Whether its file has been uploaded.
    pub holds_file: AtomicBool,
}

impl<P: Path> From<Lease<P>> for Storage<P> {
    fn from(lease: Lease<P>) -> Self {
        Self {
            lease,
            holds_file: false.into(),
        }
    }
}

/// Dispatches that have been recorded, in as many submissions as their work calls for.
pub struct Batches<P: Path> {
    pub all: Vec<Recording<P>>,
    pub barriers: usize,
    /// Dispatches that depend on an earlier one, where their job allows no barrier.
    pub unordered: usize,
}

impl<P: Path> Batches<P> {
    /// Has them submitted in the way that the candidate stands for.
    pub fn submit_as(&mut self, choice: &Choice) {
        self.all
            .iter_mut()
            .filter(|_| choice.graph)
            .for_each(Recording::use_graph);
    }
}

impl<P: Path> DeviceArray<P> {
    pub fn buffer(&self) -> &Arc<P::Buffer> {
        self.storage.lease.buffer()
    }
}

impl<P: Path> Resources<P> {
    pub fn new(path: P) -> Self {
        Self {
            programs: HashMap::new(),
            files: HashMap::new(),
            zeros: None,
            pool: Pool::default(),
            sensors: None,
            path,
        }
    }

    pub fn is_used(&self) -> bool {
        !self.programs.is_empty()
    }

    /// An array that `is_result` is put where the host reads it in place, if kernels lose nothing by that.
    pub fn allocate(
        &mut self,
        array: Array,
        is_result: bool,
        limits: &Limits,
    ) -> Result<DeviceArray<P>, PathError> {
        // Kernels may load the whole quad that holds an array's last element.
        let limit = limits.buffer_bytes / QUAD_BYTES * QUAD_BYTES;
        let bytes = array.bytes();
        let spare = room_left(&array, bytes, limit)?;
        let guard_bytes =
            (bytes + GUARD_ELEMENTS * array.dtype.size()).next_multiple_of(QUAD_BYTES) - bytes;
        let guard = poisoned(array.dtype, guard_bytes.min(spare) / array.dtype.size());
        let guard = guard.slice();
        let memory = self.memory(is_result);
        let lease = (self.pool).lease(&mut self.path, bytes + guard.bytes().len(), memory)?;
        self.path.upload(lease.buffer(), bytes, guard.bytes())?;
        Ok(DeviceArray {
            array,
            guard_elements: guard.len(),
            storage: Arc::new(lease.into()),
            file: None,
        })
    }

    /// With no guard, and not from the pool, so that the simulator knows where it ends.
    pub fn allocate_exactly(
        &mut self,
        array: Array,
        bytes: usize,
        is_result: bool,
        limits: &Limits,
    ) -> Result<DeviceArray<P>, PathError> {
        if bytes > limits.allocation_bytes {
            let (name, limit) = (&array.name, limits.allocation_bytes);
            return Err(PathError::Unavailable(format!(
                "{name} is {bytes} bytes, and the device allocates at most {limit} at once"
            )));
        }
        let memory = self.memory(is_result);
        Ok(DeviceArray {
            array,
            guard_elements: 0,
            storage: Arc::new(Pool::default().lease(&mut self.path, bytes, memory)?.into()),
            file: None,
        })
    }

    fn memory(&self, is_result: bool) -> Memory {
        if is_result && self.path.shares_memory() {
            Memory::Host
        } else {
            Memory::Device
        }
    }

    pub fn load(&mut self, shader: &Shader, kernel: &Kernel) -> Result<(), PathError> {
        let program = Program::load_as(&shader.to_string(), &mut self.path, kernel)?;
        self.programs.insert(shader.clone(), program);
        Ok(())
    }

    /// Loads the kernels that it does not have yet, and gives the time that this took.
    pub fn load_missing(&mut self, dispatches: &[Dispatch]) -> Result<Duration, PathError> {
        let (start, mut seen) = (Instant::now(), HashSet::new());
        let shaders = dispatches.iter().map(|it| &it.shader);
        let missing = Vec::from_iter(
            shaders.filter(|&it| !self.programs.contains_key(it) && seen.insert(it)),
        );
        if missing.is_empty() {
            return Ok(Duration::ZERO);
        }
        let progress = Compiling::new(self.path.kind(), missing.len());
        self.path.compile_ahead(&missing, &|| progress.tick());
        for shader in missing {
            let _span = trace::span!("load on", self.path.kind(), kernel = shader);
            self.load(shader, &shader.kernel()?)?;
        }
        Ok(start.elapsed())
    }

    /// Records dispatches of loaded kernels over `arrays`, with the barriers that they need.
    pub fn record(
        &mut self,
        dispatches: &[Dispatch],
        arrays: &[impl Borrow<DeviceArray<P>>],
        limits: &Limits,
        timing: fn(usize) -> Timing,
    ) -> Result<Batches<P>, PathError> {
        let accesses = Vec::from_iter(dispatches.iter().map(|it| self.accesses(it)));
        let placed = barriers::place(&accesses);
        let mut batches = Batches {
            all: Vec::new(),
            barriers: 0,
            unordered: placed.unordered,
        };
        let mut before = placed.before.into_iter();
        for submission in submissions(dispatches, limits.work_per_submission) {
            let launch = |(dispatch, after_barrier)| {
                let mut launch = self.launch(dispatch, arrays, limits)?;
                launch.after_barrier = after_barrier;
                Ok(launch)
            };
            let launches = submission.iter().zip(&mut before).map(launch);
            let launches: Vec<_> = launches.collect::<Result<_, PathError>>()?;
            batches.barriers += launches[1..].iter().filter(|it| it.after_barrier).count();
            batches.all.push(Recording::timed_by(
                &mut self.path,
                launches,
                timing(submission.len()),
            )?);
        }
        Ok(batches)
    }

    /// What a dispatch touches, and whether a barrier may stand before it.
    fn accesses(&self, dispatch: &Dispatch) -> (Vec<Access>, bool) {
        let (bindings, step) = (
            &self.programs[&dispatch.shader].interface().bindings,
            dispatch.step.as_ref(),
        );
        let bound =
            dispatch
                .arrays
                .iter()
                .zip(bindings)
                .enumerate()
                .map(|(index, (&array, binding))| {
                    let bytes = step.map_or(0..usize::MAX, |step| step.ranges[index].clone());
                    (array, bytes, binding.written)
                });
        let counts = step
            .and_then(|step| step.indirect.clone())
            .map(|it| (it.array, it.bytes, false));
        (
            bound.chain(counts).collect(),
            step.is_none_or(|step| step.takes_barrier),
        )
    }

    /// The sensors now, which a profiler is told too.
    pub fn sense(&self) -> Option<Reading> {
        let reading = self.sensors.as_ref()?.read();
        for (gauge, value) in [
            (Gauge::ShaderMhz, reading.shader_mhz),
            (Gauge::Celsius, reading.celsius),
            (Gauge::LoadPercent, reading.load_percent),
            (Gauge::Watts, reading.watts),
        ] {
            value.inspect(|&value| trace::gauge(gauge, value));
        }
        Some(reading)
    }

    /// Tells a profiler of real work that has ended, and of the sensors after it.
    pub fn report(&mut self, batches: &mut [Recording<P>]) -> Result<(), PathError> {
        report(&mut self.path, batches)?;
        if trace::is_on() {
            self.sense();
        }
        Ok(())
    }

    fn launch(
        &self,
        dispatch: &Dispatch,
        arrays: &[impl Borrow<DeviceArray<P>>],
        limits: &Limits,
    ) -> Result<Launch<P>, PathError> {
        let buffers = dispatch
            .arrays
            .iter()
            .map(|&it| arrays[it].borrow().buffer().clone());
        let ranges = dispatch.step.as_ref().map(|step| step.ranges.clone());
        Launch::of_ranges(
            limits,
            self.programs[&dispatch.shader].clone(),
            (buffers.collect(), ranges.unwrap_or_default()),
            dispatch.groups,
            cast_slice(&dispatch.push_constants).to_vec(),
        )
    }
}

pub fn report<P: Path>(path: &mut P, batches: &mut [Recording<P>]) -> Result<(), PathError> {
    batches.iter_mut().try_for_each(|batch| batch.report(path))
}

fn room_left(array: &Array, bytes: usize, limit: usize) -> Result<usize, PathError> {
    limit.checked_sub(bytes).ok_or_else(|| {
        let name = &array.name;
        PathError::Unavailable(format!(
            "{name} is {bytes} bytes, and the device binds at most {limit}"
        ))
    })
}

/// Groups dispatches in order, so that each group's work stays within the limit.
fn submissions(mut dispatches: &[Dispatch], limit: u64) -> impl Iterator<Item = &[Dispatch]> {
    std::iter::from_fn(move || {
        let mut work = 0;
        let fitting = dispatches
            .iter()
            .take(DISPATCHES_PER_SUBMISSION)
            .take_while(|dispatch| {
                work += dispatch.work;
                work <= limit
            });
        dispatches.split_off(..fitting.count().max(1))
    })
}

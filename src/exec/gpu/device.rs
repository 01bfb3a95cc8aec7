//! What a context and its candidates share: the path, its loaded kernels and its buffers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytemuck::cast_slice;

use crate::exec::poison::{GUARD_ELEMENTS, poisoned};
use crate::kernel::{Kernel, Shader};
use crate::ops::{Array, Dispatch};
use crate::path::pool::{Lease, Pool};
use crate::path::sensors::Sensors;
use crate::path::{Launch, Limits, Memory, Path, PathError, Program, Recording};
use crate::select::Reading;
use crate::trace::{self, Gauge};

const QUAD_BYTES: usize = size_of::<[f32; 4]>();

pub struct Resources<P: Path> {
    programs: HashMap<Shader, Arc<Program<P>>>,
    pub pool: Pool<P>,
    pub sensors: Option<Sensors>,
    pub path: P,
}

/// An array on the device, followed by poison.
pub struct DeviceArray<P: Path> {
    pub array: Array,
    pub guard_elements: usize,
    lease: Lease<P>,
}

impl<P: Path> DeviceArray<P> {
    pub fn buffer(&self) -> &Arc<P::Buffer> {
        self.lease.buffer()
    }
}

impl<P: Path> Resources<P> {
    pub fn new(path: P) -> Self {
        Self {
            programs: HashMap::new(),
            pool: Pool::default(),
            sensors: None,
            path,
        }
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
            lease,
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
        room_left(&array, bytes, limits.buffer_bytes)?;
        let memory = self.memory(is_result);
        Ok(DeviceArray {
            array,
            guard_elements: 0,
            lease: Pool::default().lease(&mut self.path, bytes, memory)?,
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
        let mut time = Duration::ZERO;
        for Dispatch { shader, .. } in dispatches {
            if !self.programs.contains_key(shader) {
                let _span = trace::span!("load on", self.path.kind(), kernel = shader);
                let start = Instant::now();
                self.load(shader, &shader.kernel()?)?;
                time += start.elapsed();
            }
        }
        Ok(time)
    }

    /// Records dispatches of loaded kernels over `arrays`, in as many submissions as their work calls for.
    pub fn record(
        &mut self,
        dispatches: &[Dispatch],
        arrays: &[&DeviceArray<P>],
        limits: &Limits,
        timed: bool,
    ) -> Result<Vec<Recording<P>>, PathError> {
        let record = |submission: &[Dispatch]| {
            let launch = |dispatch| self.launch(dispatch, arrays, limits);
            let launches = submission.iter().map(launch).collect::<Result<_, _>>()?;
            Recording::new(&mut self.path, launches, timed)
        };
        submissions(dispatches, limits.work_per_submission)
            .map(record)
            .collect()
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
        arrays: &[&DeviceArray<P>],
        limits: &Limits,
    ) -> Result<Launch<P>, PathError> {
        Launch::new(
            limits,
            self.programs[&dispatch.shader].clone(),
            dispatch
                .arrays
                .iter()
                .map(|&array| arrays[array].buffer().clone())
                .collect(),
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
        let fitting = dispatches.iter().take_while(|dispatch| {
            work += dispatch.work;
            work <= limit
        });
        dispatches.split_off(..fitting.count().max(1))
    })
}

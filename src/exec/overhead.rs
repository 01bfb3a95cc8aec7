//! What it costs the host to submit on a path, with a kernel that does next to nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuderby_pm4::DeviceOptions;
use serde::{Deserialize, Serialize};

use crate::kernel::{Kernel, Shader};
use crate::path::gpu::Gpu;
use crate::path::{
    self, Identity, Launch, Path, PathError, PathKind, Program, Recording, Timing, WithPath,
};

/// The kernel that every exercise dispatches.
pub fn shader() -> Shader {
    Shader::new("overhead", include_str!("../../shaders/overhead.comp"))
}

/// One way to get a batch done. Each ends with a submission and its wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exercise {
    /// Gives this many dependent dispatches new arguments, and records them.
    Record(u32),
    /// Gives this many recorded dispatches new arguments, in whatever way the path finds cheapest.
    Replay(u32),
    /// Leaves one recorded dispatch as it is.
    Resubmit,
}

/// How a submission is waited for. On a GPU, sleeping costs an interrupt and a wake-up, so paths
/// can be compared only when they wait alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Waiting {
    /// Polls for as long as the direct path does by itself, and only then sleeps.
    Polling,
    /// Sleeps at once.
    Sleeping,
    /// Sleeps at once, and off the clock. This leaves the host's own work alone.
    Untimed,
}

impl Exercise {
    /// The dispatches of its batch.
    pub fn dispatches(self) -> u32 {
        match self {
            Self::Record(count) | Self::Replay(count) => count,
            Self::Resubmit => 1,
        }
    }
}

/// What it took to open a path and finish a first dispatch on it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ColdStart {
    /// By the host's clock.
    pub time: Duration,
    /// The growth of the process's resident memory, where `/proc` tells.
    pub resident_bytes: Option<u64>,
}

/// What the simulator saw of an exercise, for each time that it was done.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Observed {
    /// Ioctls of DRM and of KFD.
    pub ioctls: f64,
    /// The time inside them.
    pub simulator_ns: f64,
}

impl Observed {
    /// From what was seen of an exercise done some times over.
    pub(super) fn each((ioctls, inside): (u64, Duration), times: u32) -> Self {
        Self {
            ioctls: ioctls as f64 / f64::from(times),
            simulator_ns: inside.as_nanos() as f64 / f64::from(times),
        }
    }
}

/// An opened path that does exercises.
pub trait Meter {
    /// The device and driver.
    fn identity(&self) -> &Identity;
    /// Does an exercise some times over, and gives the time of all. The first of a size allocates.
    fn repeat(&mut self, exercise: Exercise, times: u32) -> Result<Duration, PathError>;
    /// Waits in this way from now on. At first it sleeps.
    fn wait_by(&mut self, waiting: Waiting) -> Result<(), PathError>;
    /// Keeps this many buffers alive, beside the one that the kernel uses.
    fn hold_buffers(&mut self, count: usize) -> Result<(), PathError>;
    /// Does every kind of exercise, and says whether the device computed what it should have.
    fn is_right(&mut self) -> Result<bool, PathError>;
    /// Repeats an exercise under the simulator's eye. Only a worker that has the simulator can.
    fn observe(&mut self, _exercise: Exercise, _times: u32) -> Result<Option<Observed>, PathError> {
        Ok(None)
    }
}

/// Opens a path on this thread, and finishes a first dispatch. It is cold only once in a process.
pub(super) fn open(
    path: PathKind,
    gpu: Option<&Gpu>,
    mut options: path::Options,
) -> Result<(Box<dyn Meter>, ColdStart), PathError> {
    struct Running(Kernel);
    impl WithPath for Running {
        type Output = Box<dyn Meter>;
        fn with(self, path: impl Path) -> Result<Self::Output, PathError> {
            Rig::boxed(path, &self.0)
        }
    }
    // Every path starts from this, so making it is charged to none.
    let kernel = shader().kernel()?;
    // The simulator builds its /sys at the first look, which is no driver's doing.
    if gpu.is_some_and(|gpu| gpu.kind == path::DeviceKind::Simulated) {
        gpuderby_pm4::render_nodes();
    }
    options.owns_thread = true;
    let (before, start) = (resident_bytes(), Instant::now());
    let mut meter = path::open(path, gpu, &options, Running(kernel))?;
    meter.repeat(Exercise::Record(1), 1)?;
    let cold_start = ColdStart {
        time: start.elapsed(),
        resident_bytes: (resident_bytes().zip(before))
            .map(|(now, before)| now.saturating_sub(before)),
    };
    Ok((meter, cold_start))
}

fn resident_bytes() -> Option<u64> {
    // Unlike the figure in `status`, this one is counted afresh.
    let rollup = std::fs::read_to_string("/proc/self/smaps_rollup").ok()?;
    let line = rollup.lines().find_map(|line| line.strip_prefix("Rss:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

struct Rig<P: Path> {
    batch: P::Batch,
    /// As many as the longest batch so far has had.
    launches: Vec<Launch<P>>,
    /// One of each length that has been asked for.
    recordings: Vec<Recording<P>>,
    state: Arc<P::Buffer>,
    held: Vec<P::Buffer>,
    /// Counts up, so that no two dispatches have the same.
    argument: u32,
    waiting: Waiting,
    path: P,
}

impl<P: Path> Rig<P> {
    fn boxed(mut path: P, kernel: &Kernel) -> Result<Box<dyn Meter>, PathError> {
        let program = Program::load(&mut path, kernel)?;
        let state = Arc::new(path.allocate(size_of::<u32>())?);
        let launch = Launch::new(
            path.limits(),
            program,
            vec![state.clone()],
            [1; 3],
            vec![0; 4],
        )?;
        Ok(Box::new(Self {
            batch: path.create_batch(Timing::Off)?,
            launches: vec![launch],
            recordings: Vec::new(),
            state,
            held: Vec::new(),
            argument: 0,
            waiting: Waiting::Sleeping,
            path,
        }))
    }

    fn recording(&mut self, count: usize) -> Result<usize, PathError> {
        let known = (self.recordings.iter()).position(|it| it.launches().len() == count);
        if known.is_none() {
            let launches = self.launches[..count].to_vec();
            (self.recordings).push(Recording::new(&mut self.path, launches, false)?);
        }
        Ok(known.unwrap_or(self.recordings.len() - 1))
    }
}

impl<P: Path> Meter for Rig<P> {
    fn identity(&self) -> &Identity {
        self.path.identity()
    }

    fn repeat(&mut self, exercise: Exercise, times: u32) -> Result<Duration, PathError> {
        let count = exercise.dispatches() as usize;
        if self.launches.len() < count {
            self.launches.resize(count, self.launches[0].clone());
        }
        let recording = match exercise {
            Exercise::Record(_) => None,
            Exercise::Replay(_) | Exercise::Resubmit => Some(self.recording(count)?),
        };
        let mut recording = recording.map(|index| &mut self.recordings[index]);
        let (path, launches) = (&mut self.path, &mut self.launches[..count]);
        let mut next_argument = || {
            self.argument = self.argument.wrapping_add(1);
            self.argument.to_le_bytes()
        };
        let (mut spent, mut start) = (Duration::ZERO, Instant::now());
        for _ in 0..times {
            let event = if let Some(recording) = &mut recording {
                for index in 0..if exercise == Exercise::Resubmit {
                    0
                } else {
                    count
                } {
                    recording.set_push_constants(index, &next_argument())?;
                }
                recording.submit(path)?
            } else {
                for launch in &mut *launches {
                    launch.set_push_constants(&next_argument())?;
                }
                path.record_into(&mut self.batch, launches)?;
                path.submit(&mut self.batch)?
            };
            match self.waiting {
                Waiting::Polling => path.wait_spinning(event, DeviceOptions::DEFAULT_SPIN)?,
                Waiting::Sleeping => path.wait_spinning(event, Duration::ZERO)?,
                Waiting::Untimed => {
                    spent += start.elapsed();
                    path.wait_spinning(event, Duration::ZERO)?;
                    start = Instant::now();
                }
            }
        }
        Ok(if self.waiting == Waiting::Untimed {
            spent
        } else {
            start.elapsed()
        })
    }

    fn wait_by(&mut self, waiting: Waiting) -> Result<(), PathError> {
        self.waiting = waiting;
        Ok(())
    }

    fn hold_buffers(&mut self, count: usize) -> Result<(), PathError> {
        self.held.truncate(count);
        while self.held.len() < count {
            self.held.push(self.path.allocate(4096)?);
        }
        Ok(())
    }

    fn is_right(&mut self) -> Result<bool, PathError> {
        const LONG: u32 = 50;
        self.path.upload(&self.state, 0, &[0; 4])?;
        self.argument = 0;
        for exercise in [
            Exercise::Record(LONG),
            Exercise::Replay(LONG),
            Exercise::Replay(1),
            Exercise::Resubmit,
        ] {
            self.repeat(exercise, 2)?;
        }
        let mut found = [0; 4];
        self.path.download(&self.state, 0, &mut found)?;
        let last = 4 * LONG + 2;
        let expected = ((1..=last).chain([last; 2])).fold(0, |state: u32, addend| {
            state.wrapping_mul(3).wrapping_add(addend)
        });
        Ok(u32::from_le_bytes(found) == expected)
    }
}

//! Takes every figure of every path, with the paths in turns so that a noisy host hits all alike.

use gpuderby::exec::overhead::{ColdStart, Exercise, Meter, Observed, Waiting};
use gpuderby::path::{DeviceKind, Identity, PathError, PathKind};
use gpuderby::select::Summary;
use gpuderby::store::Status;

type Opened = Result<(Box<dyn Meter>, ColdStart), PathError>;

const COLD_STARTS: usize = 5;
/// A sample repeats its exercise for about this long.
const SAMPLE_NS: f64 = 2e6;
/// A batch that would take longer is left out: it might come near a GPU's watchdog.
const LONGEST_BATCH_NS: f64 = 3e8;
/// With the wait off the clock, a sample's time says nothing of how long it takes.
const UNTIMED_REPEATS: u32 = 20;
const BATCH: u32 = 1000;

pub const SUBMIT: Exercise = Exercise::Record(1);
pub const RESUBMIT: Exercise = Exercise::Resubmit;
pub const DISPATCH: Exercise = Exercise::Record(BATCH);
pub const REPLAY: Exercise = Exercise::Replay(BATCH);
pub const BATCH_SIZES: [u32; 5] = [10, 100, BATCH, 10_000, 100_000];
pub const BUFFER_COUNTS: [usize; 4] = [10, 100, 1000, 10_000];

/// What a figure is measured under.
#[derive(Clone, Copy, PartialEq)]
pub struct Setting {
    /// Buffers that are held, beside the kernel's.
    buffers: usize,
    waiting: Waiting,
}

pub const POLLING: Setting = holding(0);
pub const SLEEPING: Setting = Setting {
    waiting: Waiting::Sleeping,
    ..POLLING
};

pub const UNWAITED: Setting = Setting {
    waiting: Waiting::Untimed,
    ..POLLING
};

pub const fn holding(buffers: usize) -> Setting {
    Setting {
        buffers,
        waiting: Waiting::Polling,
    }
}

#[derive(Clone, Copy)]
pub struct Rules {
    pub samples: usize,
    pub scaling: bool,
    /// Whether the device computes, so that its answer can be checked.
    pub checks: bool,
}

pub struct Row {
    pub path: PathKind,
    pub identity: Option<Identity>,
    pub figures: Result<Figures, (Status, String)>,
}

/// Samples, in nanoseconds and bytes.
#[derive(Default)]
pub struct Figures {
    cold_starts: Vec<f64>,
    resident: Vec<f64>,
    times: Vec<(Exercise, Setting, f64)>,
    observed: Vec<(Exercise, Observed)>,
}

fn median(samples: impl IntoIterator<Item = f64>) -> Option<f64> {
    Summary::of(samples).map(|summary| summary.median)
}

impl Figures {
    pub fn cold_start_ns(&self) -> Option<f64> {
        median(self.cold_starts.iter().copied())
    }

    pub fn resident_bytes(&self) -> Option<f64> {
        median(self.resident.iter().copied())
    }

    /// For each dispatch of the exercise.
    pub fn ns(&self, exercise: Exercise, setting: Setting) -> Option<f64> {
        let own = (self.times.iter()).filter(|it| (it.0, it.1) == (exercise, setting));
        median(own.map(|it| it.2 / f64::from(exercise.dispatches())))
    }

    /// The part of [`Self::ns`] that is the simulator's own.
    pub fn simulator_ns(&self, exercise: Exercise) -> Option<f64> {
        let dispatches = f64::from(exercise.dispatches());
        median(
            self.observed(exercise)
                .map(|it| it.simulator_ns / dispatches),
        )
    }

    pub fn ioctls_per_submit(&self) -> Option<f64> {
        median(self.observed(SUBMIT).map(|it| it.ioctls))
    }

    fn observed(&self, exercise: Exercise) -> impl Iterator<Item = Observed> {
        let own = self.observed.iter().filter(move |it| it.0 == exercise);
        own.map(|it| it.1)
    }
}

/// A row in the making. It loses its worker with its first error.
struct Measuring {
    row: Row,
    meter: Option<Box<dyn Meter>>,
    /// How often a sample repeats the exercise in hand, unless it sits that out.
    repeats: Option<u32>,
}

impl Measuring {
    fn step<T>(
        &mut self,
        action: impl FnOnce(&mut dyn Meter, &mut Figures) -> Result<T, PathError>,
    ) -> Option<T> {
        let done = action(self.meter.as_deref_mut()?, self.row.figures.as_mut().ok()?);
        done.map_err(|error| self.fail((&error).into(), error.to_string()))
            .ok()
    }

    fn fail(&mut self, status: Status, reason: String) {
        (self.row.figures, self.meter) = (Err((status, reason)), None);
    }

    fn start_afresh(&mut self, open: impl Fn(PathKind) -> Opened) {
        let Ok(figures) = &mut self.row.figures else {
            return;
        };
        // The last one's exit must not be timed with this one's start.
        self.meter = None;
        match open(self.row.path) {
            Ok((meter, cold)) => {
                figures.cold_starts.push(cold.time.as_nanos() as f64);
                (figures.resident).extend(cold.resident_bytes.map(|bytes| bytes as f64));
                (self.row.identity, self.meter) = (Some(meter.identity().clone()), Some(meter));
            }
            Err(error) => self.fail((&error).into(), error.to_string()),
        }
    }

    fn check(&mut self) {
        if self.step(|meter, _| meter.is_right()) == Some(false) {
            self.fail(
                Status::Wrong,
                "its dispatches did not all run, in order".into(),
            );
        }
    }
}

/// The paths that use KFD come after the others, whose GPU they would put in another power profile.
pub fn all(kinds: &[PathKind], rules: Rules, open: impl Fn(PathKind) -> Opened) -> Vec<Row> {
    let heats = kinds.chunk_by(|a, b| a.properties().uses_kfd == b.properties().uses_kfd);
    heats
        .flat_map(|heat| together(heat, rules, &open))
        .collect()
}

fn together(kinds: &[PathKind], rules: Rules, open: impl Fn(PathKind) -> Opened) -> Vec<Row> {
    let mut paths = Vec::from_iter(kinds.iter().map(|&path| Measuring {
        row: Row {
            path,
            identity: None,
            figures: Ok(Figures::default()),
        },
        meter: None,
        repeats: None,
    }));
    for _ in 0..rules.samples.min(COLD_STARTS) {
        paths.iter_mut().for_each(|it| it.start_afresh(&open));
    }
    let check = |paths: &mut [Measuring]| {
        paths
            .iter_mut()
            .filter(|_| rules.checks)
            .for_each(Measuring::check)
    };
    check(&mut paths);
    for exercise in [SUBMIT, RESUBMIT, DISPATCH, REPLAY] {
        sample(&mut paths, exercise, POLLING, rules.samples);
    }
    for exercise in [SUBMIT, RESUBMIT] {
        sample(&mut paths, exercise, SLEEPING, rules.samples);
    }
    for exercise in [SUBMIT, DISPATCH] {
        sample(&mut paths, exercise, UNWAITED, rules.samples);
    }
    if rules.scaling {
        for size in BATCH_SIZES.into_iter().filter(|&size| size != BATCH) {
            sample(&mut paths, Exercise::Record(size), POLLING, rules.samples);
        }
        for buffers in BUFFER_COUNTS {
            sample(&mut paths, SUBMIT, holding(buffers), rules.samples);
        }
    }
    check(&mut paths);
    paths.into_iter().map(|path| path.row).collect()
}

fn sample(paths: &mut [Measuring], exercise: Exercise, setting: Setting, samples: usize) {
    for path in paths.iter_mut() {
        let calibrate = |meter: &mut dyn Meter, figures: &mut Figures| {
            let expected =
                figures.ns(DISPATCH, POLLING).unwrap_or(0.0) * f64::from(exercise.dispatches());
            if expected > LONGEST_BATCH_NS && exercise.dispatches() > BATCH {
                return Ok(None);
            }
            meter.hold_buffers(setting.buffers)?;
            meter.wait_by(setting.waiting)?;
            let most = if setting == UNWAITED {
                UNTIMED_REPEATS
            } else {
                u32::MAX
            };
            // The first allocates, and the second finds cold caches.
            (0..2)
                .try_fold(1, |repeats, _| {
                    time(meter, exercise, 1)?;
                    let fitting = SAMPLE_NS / time(meter, exercise, repeats)?.max(1.0);
                    Ok(most.min(fitting.ceil() as u32))
                })
                .map(Some)
        };
        path.repeats = path.step(calibrate).flatten();
    }
    for _ in 0..samples {
        for path in paths.iter_mut() {
            let Some(repeats) = path.repeats else {
                continue;
            };
            path.step(|meter, figures| {
                (figures.times).push((exercise, setting, time(meter, exercise, repeats)?));
                // Apart from the timing, which reading the clock in each ioctl would slow.
                if meter.identity().kind == DeviceKind::Simulated && setting == POLLING {
                    let observed = meter.observe(exercise, repeats)?;
                    figures.observed.extend(observed.map(|it| (exercise, it)));
                }
                Ok(())
            });
        }
    }
}

/// The nanoseconds that an exercise takes, over some repeats.
fn time(meter: &mut dyn Meter, exercise: Exercise, times: u32) -> Result<f64, PathError> {
    Ok(meter.repeat(exercise, times)?.as_nanos() as f64 / f64::from(times))
}

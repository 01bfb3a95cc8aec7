//! The search on a path whose kernels' times and faults are scripted.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use gpuderby::Slice;
use gpuderby::engine::{Engine, Options, Tuned};
use gpuderby::exec::{Candidate, Context, Outputs, Sample, Setup};
use gpuderby::path::{DeviceKind, Identity, Limits, PathError, PathKind};
use gpuderby::race::Protocol;
use gpuderby::store::Store;
use gpuderby::work::{Chain, Choice};

use crate::support::{context, work};

const PATH: PathKind = PathKind::Vulkan;
const WORK: &str = "axpy n=4000";
const WRONG: u32 = 32;
const CRASHING: u32 = 16;

/// The widths of work-group that have been prepared.
type Log = Arc<Mutex<Vec<u32>>>;

/// Computes on the CPU, and takes as many microseconds as its script gives each width.
struct Scripted<T> {
    real: T,
    limits: Limits,
    width: u32,
    script: fn(u32) -> u64,
    log: Log,
}

impl Context for Scripted<Arc<dyn Context>> {
    fn identity(&self) -> &Identity {
        // Not the host, whose samples other tests' load would get flagged.
        static SOFTWARE: LazyLock<Identity> = LazyLock::new(|| Identity {
            device: "a script".into(),
            kind: DeviceKind::Software,
            driver: "none".into(),
        });
        &SOFTWARE
    }

    fn limits(&self) -> Option<&Limits> {
        Some(&self.limits)
    }

    fn prepare(&self, chain: &Chain, choice: &Choice) -> Result<Box<dyn Candidate>, PathError> {
        let width = choice.variant.config().unwrap().values[0];
        self.log.lock().unwrap().push(width);
        Ok(Box::new(Scripted {
            real: self.real.prepare(chain, choice)?,
            limits: self.limits.clone(),
            width,
            script: self.script,
            log: self.log.clone(),
        }))
    }
}

impl Candidate for Scripted<Box<dyn Candidate>> {
    fn setup(&self) -> &Setup {
        self.real.setup()
    }

    fn upload(&mut self, inputs: &[Slice]) -> Result<(), PathError> {
        self.real.upload(inputs)
    }

    fn run(&mut self, lead_in: Duration) -> Result<Sample, PathError> {
        if self.width == CRASHING {
            return Err(PathError::Crashed("it aborted".into()));
        }
        let host = Duration::from_micros((self.script)(self.width));
        Ok(Sample {
            host,
            ..self.real.run(lead_in)?
        })
    }

    fn compute(
        &mut self,
        chain: &Chain,
        inputs: &[Slice],
        outputs: &mut [gpuderby::SliceMut],
    ) -> Result<(), PathError> {
        self.real.compute(chain, inputs, outputs)
    }

    fn download(&mut self) -> Result<Outputs, PathError> {
        let mut answer = self.real.download()?;
        if self.width == WRONG {
            answer.arrays[0].slice_mut().of::<f32>()[0] += 1.0;
        }
        Ok(answer)
    }
}

/// Tunes one scripted path, whose default width is 128.
fn tune(
    store: &mut Option<Store>,
    (script, log): (fn(u32) -> u64, &Log),
    budget: usize,
    max_age: Duration,
) -> (u32, Tuned) {
    let (work, mut limits) = (work(WORK), Limits::baseline(None));
    limits.work_per_submission = 1 << 23;
    let scripted = Scripted {
        real: context(PathKind::Cpu),
        limits,
        width: 0,
        script,
        log: log.clone(),
    };
    let options = Options {
        named: Some(vec![PATH]),
        substitute: Some(Arc::new(scripted)),
        protocol: Protocol {
            warmups: Some(0),
            samples: 4,
            ..Protocol::for_choosing()
        },
        max_age,
        ..Options::default()
    };
    let kept = store
        .take()
        .unwrap_or_else(|| Store::in_memory(Arc::new(|line| panic!("{line}"))));
    let mut engine = Engine::new(options, Default::default(), kept).unwrap();
    let tuned = engine
        .tune(&work, (budget, 0), |_| {})
        .unwrap()
        .remove(0)
        .tuned
        .unwrap();
    let remembered = engine.preferred(PATH, &work.chain).variant;
    assert_eq!(remembered, tuned.winner().unwrap().choice.variant);
    *store = Some(engine.into_store());
    (remembered.config().unwrap().values[0], tuned)
}

fn best_at_64(width: u32) -> u64 {
    match width {
        WRONG | CRASHING => 1,
        64 => 100,
        1 => 900,
        _ => 200,
    }
}

#[test]
fn the_fastest_right_kernel_wins_and_the_rejected_are_named_and_not_run_again() {
    let log = Log::default();
    let mut store = None;
    let (winner, tuned) = tune(&mut store, (best_at_64, &log), 99, Duration::MAX);
    let (over_single, reduced) = tuned.over_single.unwrap();
    assert_eq!(
        (
            winner,
            tuned.over_default.unwrap().estimate,
            over_single.estimate
        ),
        (64, 2.0, 9.0)
    );
    assert_eq!(reduced.shape(), "n=250");
    let complaint = |threads| {
        let trial = tuned.trials.iter().find(|it| it.kernel.values == [threads]);
        trial.unwrap().complaint.clone().unwrap()
    };
    assert!(complaint(WRONG).starts_with("wrong"));
    assert_eq!(complaint(CRASHING), "crashed: it aborted");

    log.lock().unwrap().clear();
    assert_eq!(
        tune(&mut store, (best_at_64, &log), 99, Duration::MAX)
            .1
            .resumed,
        5
    );
    assert!(
        !log.lock()
            .unwrap()
            .iter()
            .any(|width| [WRONG, CRASHING].contains(width))
    );
}

#[test]
fn the_smallest_search_still_weighs_the_last_winner_against_the_default() {
    let log = Log::default();
    let mut store = None;
    tune(&mut store, (best_at_64, &log), 99, Duration::MAX);
    assert_eq!(
        tune(&mut store, (best_at_64, &log), 1, Duration::ZERO).0,
        64
    );

    let now_slow = |width| if width == 64 { 300 } else { 200 };
    let (winner, tuned) = tune(&mut store, (now_slow, &log), 1, Duration::ZERO);
    assert_eq!((winner, tuned.trials.len()), (128, 2));
}

#[test]
fn a_stale_result_cannot_win_the_final_race() {
    let log = Log::default();
    let mut store = None;
    tune(&mut store, (best_at_64, &log), 99, Duration::MAX);
    let now_slow = |width| if width == 64 { 300 } else { 200 };
    let (winner, tuned) = tune(&mut store, (now_slow, &log), 99, Duration::MAX);
    assert_eq!((winner, tuned.resumed), (128, 5));
}

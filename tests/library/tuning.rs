//! The search on a path whose kernels' times and faults are scripted.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use gpuderby::Slice;
use gpuderby::ops::{Chain, Recipe};
use gpuderby::path::{DeviceKind, Identity, Limits, PathError, PathKind};
use gpuderby::race::{
    Advice, Answer, Candidate, Field, FieldOptions, Lane, Protocol, Sample, Setup, Terms, Tuned,
};
use gpuderby::select::Reading;
use gpuderby::store::Store;

use crate::support::{lane, work};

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

impl Lane for Scripted<Box<dyn Lane>> {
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

    fn sense(&mut self) -> Option<Reading> {
        None
    }

    fn prepare(&mut self, chain: &Chain, recipe: &Recipe) -> Result<Box<dyn Candidate>, PathError> {
        let width = recipe.config.as_ref().unwrap().values[0];
        self.log.lock().unwrap().push(width);
        Ok(Box::new(Scripted {
            real: self.real.prepare(chain, &Recipe::default())?,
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

    fn download(&mut self) -> Result<Answer, PathError> {
        let mut answer = self.real.download()?;
        if self.width == WRONG {
            answer.outputs[0].slice_mut().of::<f32>()[0] += 1.0;
        }
        Ok(answer)
    }
}

/// A field of one scripted path, whose default width is 128.
fn field(store: Store, script: fn(u32) -> u64, log: &Log) -> Field {
    let (log, mut limits) = (log.clone(), Limits::baseline(None));
    limits.work_per_submission = 1 << 23;
    let options = FieldOptions {
        paths: vec![PATH],
        ..FieldOptions::default()
    };
    let open = move |_: &_| {
        let lane = Scripted {
            real: lane(PathKind::Cpu),
            limits: limits.clone(),
            width: 0,
            script,
            log: log.clone(),
        };
        Ok(Box::new(lane) as Box<dyn Lane>)
    };
    Field::new(options, store, Box::new(open))
}

fn tune(field: &mut Field, budget: usize, max_age: Duration) -> (u32, Tuned) {
    let work = work(WORK);
    let protocol = Protocol {
        warmups: Some(0),
        samples: 4,
        ..Protocol::for_choosing()
    };
    let terms = Terms {
        budget,
        seed: 0,
        protocol,
        max_age,
        retry: false,
    };
    let advice = Advice::ask(field, PATH, &work.chain).unwrap();
    let tuned = advice.tune(field, &work, &terms, |_, _| {}).unwrap();
    let remembered = field.choice(PATH, &work.chain).variant;
    assert_eq!(remembered, tuned.winner().unwrap().variant);
    (remembered.config().unwrap().values[0], tuned)
}

fn new_store() -> Store {
    Store::in_memory(Box::new(|warning| panic!("{warning}")))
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
    let mut field = field(new_store(), best_at_64, &log);
    let (winner, tuned) = tune(&mut field, 99, Duration::MAX);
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
    assert_eq!(tune(&mut field, 99, Duration::MAX).1.resumed, 5);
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
    let mut first = field(new_store(), best_at_64, &log);
    tune(&mut first, 99, Duration::MAX);
    assert_eq!(tune(&mut first, 1, Duration::ZERO).0, 64);

    let now_slow = |width| if width == 64 { 300 } else { 200 };
    let (winner, tuned) = tune(
        &mut field(first.into_store(), now_slow, &log),
        1,
        Duration::ZERO,
    );
    assert_eq!((winner, tuned.trials.len()), (128, 2));
}

#[test]
fn a_stale_result_cannot_win_the_final_race() {
    let log = Log::default();
    let mut first = field(new_store(), best_at_64, &log);
    tune(&mut first, 99, Duration::MAX);
    let now_slow = |width| if width == 64 { 300 } else { 200 };
    let (winner, tuned) = tune(
        &mut field(first.into_store(), now_slow, &log),
        99,
        Duration::MAX,
    );
    assert_eq!((winner, tuned.resumed), (128, 5));
}

//! Races among lanes that compute honestly on the CPU, and report whatever timings a test wants.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gpuderby::exec::{Candidate, Context, Outputs, Sample, Setup, Transfer};
use gpuderby::path::{DeviceKind, Identity, Limits, PathError, PathKind};
use gpuderby::race::{Entrant, Protocol, Results, race};
use gpuderby::report::{json, table};
use gpuderby::select::Reading;
use gpuderby::work::{Chain, Choice};
use gpuderby::{Objective, Slice};

use crate::support::{context, work};

/// A run, and the nanoseconds that the copies after it take.
type Claim = (Sample, u64);
/// Given the work's flops and the number of the run.
type Timing = Arc<dyn Fn(u64, u64) -> Claim + Send + Sync>;
/// Each run's path and lead-in.
type LeadIns = Arc<Mutex<Vec<(PathKind, Duration)>>>;

struct Claiming<T> {
    timing: Timing,
    path: PathKind,
    identity: Identity,
    lead_ins: LeadIns,
    flops: u64,
    runs: u64,
    inner: T,
}

impl Context for Claiming<Arc<dyn Context>> {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn limits(&self) -> Option<&Limits> {
        None
    }

    fn prepare(&self, chain: &Chain, choice: &Choice) -> Result<Box<dyn Candidate>, PathError> {
        let (timing, inner) = (self.timing.clone(), self.inner.prepare(chain, choice)?);
        Ok(Box::new(Claiming {
            timing,
            path: self.path,
            identity: self.identity.clone(),
            lead_ins: self.lead_ins.clone(),
            flops: chain.flops(),
            runs: 0,
            inner,
        }))
    }
}

impl Candidate for Claiming<Box<dyn Candidate>> {
    fn setup(&self) -> &Setup {
        self.inner.setup()
    }

    fn upload(&mut self, inputs: &[Slice]) -> Result<(), PathError> {
        self.inner.upload(inputs)
    }

    fn run(&mut self, lead_in: Duration) -> Result<Sample, PathError> {
        self.runs += 1;
        self.lead_ins.lock().unwrap().push((self.path, lead_in));
        self.inner.run(Duration::ZERO)?;
        Ok((self.timing)(self.flops, self.runs).0)
    }

    fn transfer(&mut self) -> Result<Option<Transfer>, PathError> {
        let half = Duration::from_nanos((self.timing)(self.flops, self.runs).1 / 2);
        Ok(Some(Transfer {
            upload: half,
            download: half,
        }))
    }

    fn compute(
        &mut self,
        chain: &Chain,
        inputs: &[Slice],
        outputs: &mut [gpuderby::SliceMut],
    ) -> Result<(), PathError> {
        self.inner.compute(chain, inputs, outputs)
    }

    fn download(&mut self) -> Result<Outputs, PathError> {
        self.inner.download()
    }
}

/// Every path but `cpu` claims to be on a GPU.
fn logging(path: PathKind, lead_ins: &LeadIns, timing: Timing) -> Entrant {
    let inner = context(PathKind::Cpu);
    let mut identity = inner.identity().clone();
    identity.kind = match path {
        // Not the host, whose samples other tests' load would get flagged.
        PathKind::Cpu => DeviceKind::Software,
        _ => DeviceKind::Hardware,
    };
    let context = Claiming {
        timing,
        path,
        identity,
        lead_ins: lead_ins.clone(),
        flops: 0,
        runs: 0,
        inner,
    };
    Entrant::new(Choice::new(path), Ok(Arc::new(context))).timed()
}

fn claiming(
    path: PathKind,
    timing: impl Fn(u64, u64) -> Sample + Send + Sync + 'static,
) -> Entrant {
    copying(path, move |flops, run| (timing(flops, run), 0))
}

fn copying(path: PathKind, timing: impl Fn(u64, u64) -> Claim + Send + Sync + 'static) -> Entrant {
    logging(path, &LeadIns::default(), Arc::new(timing))
}

fn taking(nanoseconds: u64) -> Sample {
    Sample {
        host: Duration::from_nanos(nanoseconds),
        ..Sample::default()
    }
}

fn run(entrants: &mut [Entrant], protocol: Protocol) -> Results {
    race(&work("axpy n=9"), entrants, &protocol, |_| {})
}

fn winner(entrants: &mut [Entrant], protocol: Protocol) -> PathKind {
    run(entrants, protocol).winner().unwrap().path
}

#[test]
fn the_faster_kernel_loses_to_its_transfers_unless_the_data_is_resident() {
    let mut entrants = [
        copying(PathKind::Vulkan, |_, _| (taking(100), 900)),
        claiming(PathKind::Cpu, |_, _| taking(500)),
    ];
    let results = run(&mut entrants, Protocol::default());
    assert!(table::race(&results).contains("Winner: cpu, 2.00x ahead of vulkan"));
    assert_eq!(
        winner(
            &mut entrants,
            Protocol {
                count_transfers: false,
                ..Protocol::default()
            }
        ),
        PathKind::Vulkan
    );
}

#[test]
fn transfers_are_sampled_throughout_and_their_noise_counts() {
    let rivals = |transfer: fn(u64) -> u64| {
        let mut entrants = [
            copying(PathKind::Vulkan, move |_, run| (taking(100), transfer(run))),
            copying(PathKind::Opengl, |_, _| (taking(100), 10_000)),
        ];
        run(&mut entrants, Protocol::default())
    };
    let slow_at_first = rivals(|run| if run < 8 { 50_000 } else { 8000 });
    assert_eq!(slow_at_first.winner().unwrap().cost, Some(8100.0));
    let noisy = rivals(|run| 5000 + run * 7 % 10 * 1000);
    assert_eq!(noisy.tied().len(), 1, "{}", table::race(&noisy));
}

#[test]
fn a_gpu_that_idled_through_a_slow_turn_gets_as_long_to_raise_its_clocks() {
    let (lead_ins, turn) = (LeadIns::default(), Duration::from_millis(20));
    let slow = move |_, _| {
        std::thread::sleep(turn);
        (taking(1000), 0)
    };
    let mut entrants = [
        logging(
            PathKind::Vulkan,
            &lead_ins,
            Arc::new(|_, _| (taking(1000), 0)),
        ),
        logging(PathKind::Cpu, &lead_ins, Arc::new(slow)),
    ];
    let protocol = Protocol {
        samples: 5,
        warmups: Some(0),
        ..Protocol::default()
    };
    run(&mut entrants, protocol);
    let mut timed = lead_ins.lock().unwrap().clone();
    timed.retain(|run| !run.1.is_zero());
    let first = timed.iter().find(|run| run.0 == PathKind::Vulkan);
    assert_eq!(first.unwrap().1, Duration::from_millis(200));
    let is_handover =
        |runs: &&[(PathKind, _)]| [runs[0].0, runs[1].0] == [PathKind::Cpu, PathKind::Vulkan];
    let after_the_cpu = Vec::from_iter(timed.windows(2).filter(is_handover).map(|runs| runs[1].1));
    assert!(
        after_the_cpu.len() > 1 && after_the_cpu.iter().all(|&lead_in| lead_in >= turn),
        "{timed:?}"
    );
}

#[test]
fn a_steady_path_beats_one_with_a_better_median_that_often_stalls() {
    let erratic = claiming(PathKind::Vulkan, |_, run| {
        taking(if run % 3 == 0 { 5000 } else { 900 })
    });
    let mut entrants = [erratic, claiming(PathKind::Cpu, |_, _| taking(1000))];
    assert_eq!(winner(&mut entrants, Protocol::default()), PathKind::Cpu);
}

#[test]
fn the_slower_path_wins_on_energy_if_it_draws_little_enough() {
    let drawing = |nanoseconds, watts| Sample {
        reading: Some(Reading {
            watts: Some(watts),
            ..Reading::default()
        }),
        ..taking(nanoseconds)
    };
    let mut entrants = [
        claiming(PathKind::Direct, move |_, _| drawing(100, 300.0)),
        claiming(PathKind::Vulkan, move |_, _| drawing(200, 50.0)),
        claiming(PathKind::Cpu, |_, _| taking(1)),
    ];
    let energy = Protocol {
        objective: Objective::Energy,
        samples: 3,
        ..Protocol::default()
    };
    assert_eq!(
        Vec::from_iter(
            run(&mut entrants, energy)
                .ranking()
                .iter()
                .map(|it| it.path)
        ),
        [PathKind::Vulkan, PathKind::Direct]
    );
}

#[test]
fn samples_taken_while_throttled_do_not_cost_a_path_the_race() {
    let at = |nanoseconds, clock| Sample {
        reading: Some(Reading {
            shader_mhz: Some(clock),
            ..Reading::default()
        }),
        ..taking(nanoseconds)
    };
    let throttled_at_first = claiming(PathKind::Vulkan, move |_, run| {
        if run < 80 {
            at(1400, 900.0)
        } else {
            at(500, 2400.0)
        }
    });
    let results = run(
        &mut [
            throttled_at_first,
            claiming(PathKind::Opengl, move |_, _| at(1000, 2400.0)),
        ],
        Protocol::default(),
    );
    let winner = results.winner().unwrap();
    assert_eq!(
        (winner.path, winner.cost, winner.samples.len()),
        (PathKind::Vulkan, Some(500.0), 100)
    );
    assert!(
        !results.is_provisional() && winner.samples.iter().filter(|it| it.flagged).count() == 68
    );
}

#[test]
fn equal_paths_on_a_clock_that_ramps_for_200_ms_tie_in_either_order_and_the_incumbent_stays() {
    for incumbent in [0, 1] {
        let now = Arc::new(AtomicU64::new(0));
        let mut entrants = [PathKind::Vulkan, PathKind::Opengl].map(|path| {
            let now = now.clone();
            claiming(path, move |_, _| {
                let still_to_ramp = 200_000_000u64.saturating_sub(now.load(Ordering::SeqCst));
                let nanoseconds = 1_000_000 + still_to_ramp * 3 / 2000;
                now.fetch_add(nanoseconds, Ordering::SeqCst);
                taking(nanoseconds)
            })
        });
        entrants[incumbent].is_incumbent = true;
        let decision = run(&mut entrants, Protocol::for_choosing())
            .decision
            .unwrap();
        assert_eq!(
            (decision.choice, decision.tied),
            (incumbent, vec![1 - incumbent])
        );
    }
}

#[test]
fn a_sweep_shows_where_the_winner_changes_and_a_tie_is_no_change() {
    let mut entrants = [
        copying(PathKind::Vulkan, |flops, _| (taking(flops), 1800)),
        claiming(PathKind::Cpu, |flops, _| taking(10 * flops)),
    ];
    let races = [10, 100, 1000, 10_000].map(|n| {
        race(
            &work(&format!("axpy n={n}")),
            &mut entrants,
            &Protocol::default(),
            |_| {},
        )
    });
    let probe = json::Probe {
        run_id: String::new(),
        label: None,
        stable_clocks: false,
        still_differs: None,
    };
    assert_eq!(
        json::sweep(&probe, &races)["crossovers"],
        serde_json::json!([2])
    );
    let table = table::sweep(&races);
    assert!(
        table.contains("\nn=1000   3.80 us  20.0 us  vulkan  <- changes here\n")
            && table.contains("(tie)"),
        "{table}"
    );
}

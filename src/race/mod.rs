//! Checks candidates and times them against each other. Only a right answer is timed, and only a right
//! one can win. Nothing here is remembered.

mod agreement;
mod entrant;
mod independence;
mod load;
mod outcome;
pub mod overhead;
mod protocol;
mod retrace;
mod standings;
mod verifier;

use std::time::{Duration, Instant};

use crate::exec::Transfer;
use crate::path::{DeviceKind, PathKind};
use crate::trace::span;
use crate::work::Work;
pub use entrant::Entrant;
pub(crate) use independence::are_independent;
pub use outcome::{Outcome, Results};
pub use protocol::{EarlyStop, Protocol};
use standings::Standings;
use verifier::Verifier;

/// What a race or a search is doing. An index is an entrant's.
#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// About to check a candidate.
    Checking(usize, PathKind),
    /// About to time a candidate, with this share of the timing done.
    Timing(usize, f64),
    /// About to try a configuration on a path, with this share of the search done.
    Tuning(PathKind, &'a str, f64),
    /// No candidate is running.
    Idle,
}

/// Hears what is going on.
pub type Listener = std::sync::Arc<dyn Fn(Progress) + Send + Sync>;

impl Progress<'_> {
    /// The share that is done, if it is known, and some words. None while idle.
    pub fn describe(self) -> Option<(Option<f64>, String)> {
        match self {
            Self::Checking(_, path) => Some((None, format!("checking {path}"))),
            Self::Timing(_, share) => Some((Some(share), "timing".into())),
            Self::Tuning(path, kernel, share) => Some((Some(share), format!("{path} {kernel}"))),
            Self::Idle => None,
        }
    }

    /// The entrant that is about to run.
    pub fn entrant(self) -> Option<usize> {
        match self {
            Self::Checking(index, _) | Self::Timing(index, _) => Some(index),
            Self::Tuning(..) | Self::Idle => None,
        }
    }
}

/// Checks every entrant, times them in turn so that drift hits all alike, and checks them again.
///
/// A queue on `/dev/kfd` changes the GPU's power profile for all. So where other paths are timed on
/// the GPU, those that have one take their turn afterwards.
pub fn race(
    work: &Work,
    entrants: &mut [Entrant],
    protocol: &Protocol,
    mut progress: impl FnMut(Progress),
) -> Results {
    let _span = span!("race", work.chain.name(), shape = work.chain.shape());
    let steps = (work.chain.steps.iter()).filter(|_| entrants.iter().any(|it| !it.is_tested));
    let tests = steps.flat_map(|step| step.operation.tests());
    let (tests, verifier) = (
        Vec::from_iter(tests.map(Verifier::from)),
        Verifier::new(work),
    );
    let mut timed = entrants.iter().filter(|it| it.is_timed);
    let foreign_load = timed.find_map(|it| load::on_gpu(it.context.as_deref().ok()?));

    let (mut disagreement, mut host_load) = (Vec::new(), None);
    let heats = heats(entrants);
    for (number, heat) in heats.iter().enumerate() {
        for &waiting in heats[number + 1..].iter().flatten() {
            entrants[waiting]
                .sit_out("it did not run, since the answers of the paths before it disagree");
        }
        qualify(entrants, heat, &tests, &verifier, &mut progress);
        disagreement.extend(agreement::cross_check(&verifier, entrants));
        // With nobody left to compare with, a later answer would pass unchallenged.
        if !disagreement.is_empty() {
            break;
        }

        let is_on_host = |&index: &usize| {
            entrants[index].is_ranked() && entrants[index].outcome.kind() == Some(DeviceKind::Host)
        };
        let times_the_host = heat.iter().any(is_on_host);
        let look_at_host = || times_the_host.then(load::on_host).flatten();
        host_load = host_load.or_else(look_at_host);
        let has_rivals_to_come = number + 1 < heats.len();
        sample(
            entrants,
            (heat, has_rivals_to_come),
            protocol,
            foreign_load.is_some(),
            &mut progress,
        );
        host_load = host_load.or_else(look_at_host);
    }

    for index in 0..entrants.len() {
        progress(Progress::Checking(index, entrants[index].choice.path));
        entrants[index].finish(&verifier, protocol);
        Entrant::spread_failure(entrants, index);
    }
    progress(Progress::Idle);
    if entrants.iter().any(Entrant::is_ranked) {
        disagreement.extend(agreement::cross_check(&verifier, entrants));
    }
    agreement::conclude(&verifier, entrants);
    let busy = (foreign_load.is_some(), host_load.is_some());
    let [decision, simulated_decision] = Standings::new(entrants, protocol, busy).rankings();
    let outcome = |(index, entrant): (usize, &mut Entrant)| {
        let mut outcome = entrant.take_outcome();
        outcome.record.selected = decision.as_ref().is_some_and(|it| it.choice == index);
        outcome.record.transfer_ns = outcome.transfers(Transfer::total).map(|it| it.median);
        outcome
    };
    Results {
        outcomes: entrants.iter_mut().enumerate().map(outcome).collect(),
        chain: work.chain.clone(),
        protocol: *protocol,
        decision,
        simulated_decision,
        foreign_load,
        host_load,
        disagreement,
    }
}

/// The entrants that run together: all, or first the others and then those that use KFD.
fn heats(entrants: &[Entrant]) -> Vec<Vec<usize>> {
    let uses_kfd = |it: &Entrant| it.choice.path.properties().uses_kfd && it.may_enter();
    let would_feel_it = |it: &Entrant| {
        it.is_timed && it.may_enter() && it.choice.path != PathKind::Cpu && !uses_kfd(it)
    };
    let is_split = entrants.iter().any(would_feel_it);
    let (second, first): (Vec<_>, _) =
        (0..entrants.len()).partition(|&index| is_split && uses_kfd(&entrants[index]));
    [first]
        .into_iter()
        .chain(Some(second).filter(|it| !it.is_empty()))
        .collect()
}

/// Has some entrants compute the work once.
fn qualify(
    entrants: &mut [Entrant],
    heat: &[usize],
    tests: &[Verifier],
    verifier: &Verifier,
    progress: &mut impl FnMut(Progress),
) {
    for &index in heat {
        progress(Progress::Checking(index, entrants[index].choice.path));
        let (earlier, rest) = entrants.split_at_mut(index);
        let lost = earlier.iter().find_map(|it| it.has_taken_down(&rest[0]));
        rest[0].qualify(lost, tests, verifier);
        Entrant::spread_failure(entrants, index);
    }
    for &index in heat {
        if entrants[index].unexpected.is_some() {
            progress(Progress::Checking(index, entrants[index].choice.path));
            retrace::retrace(entrants, index, verifier);
        }
    }
    Entrant::share_findings(entrants);
}

/// Takes runs of one heat in rounds, for as long as they tell anything.
fn sample(
    entrants: &mut [Entrant],
    (heat, has_rivals_to_come): (&[usize], bool),
    protocol: &Protocol,
    gpu_is_busy: bool,
    progress: &mut impl FnMut(Progress),
) {
    // A busy host flags samples only at the end, or no candidate could stop early.
    let standings =
        |entrants: &mut [Entrant]| Standings::new(entrants, protocol, (gpu_is_busy, false));
    let (mut so_far, mut next_look) = (standings(entrants), 0);
    let mut gpu_worked: Option<Instant> = None;
    for round in 0.. {
        // Working the standings out takes longer as samples gather, so it is done ever less often.
        if round >= next_look {
            (so_far, next_look) = (standings(entrants), round + 1 + round / 16);
        }
        let wanted = |&index: &usize| {
            entrants[index].may_run(protocol)
                && so_far.wants(index, &entrants[index], has_rivals_to_come)
        };
        let mut running: Vec<usize> = heat.iter().copied().filter(wanted).collect();
        let shares = running
            .iter()
            .map(|&index| entrants[index].share_done(protocol));
        let Some(share) = shares.reduce(f64::min) else {
            return;
        };
        // Or each path would always inherit the caches and clocks of the same rival.
        fastrand::Rng::with_seed(round).shuffle(&mut running);
        for index in running {
            progress(Progress::Timing(index, share));
            let gpu_idle = gpu_worked.map_or(Duration::MAX, |time| time.elapsed());
            if !entrants[index].take_run(protocol, gpu_idle) {
                // Those that lost to it deserve another look.
                next_look = 0;
                Entrant::spread_failure(entrants, index);
            } else if entrants[index].outcome.kind() == Some(DeviceKind::Hardware) {
                gpu_worked = Some(Instant::now());
            }
        }
    }
}

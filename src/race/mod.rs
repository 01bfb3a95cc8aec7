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

impl Progress<'_> {
    /// The entrant that is about to run.
    pub fn entrant(self) -> Option<usize> {
        match self {
            Self::Checking(index, _) | Self::Timing(index, _) => Some(index),
            Self::Tuning(..) | Self::Idle => None,
        }
    }
}

/// Checks every entrant, times them in turn so that drift hits all alike, and checks them again.
pub fn race(
    work: &Work,
    entrants: &mut [Entrant],
    protocol: &Protocol,
    mut progress: impl FnMut(Progress),
) -> Results {
    let _span = span!("race", work.chain.name(), shape = work.chain.shape());
    let tests = (work.chain.steps.iter()).flat_map(|step| step.operation.tests());
    let (tests, verifier) = (
        Vec::from_iter(tests.map(Verifier::from)),
        Verifier::new(work),
    );
    let mut timed = entrants.iter().filter(|it| it.is_timed);
    let foreign_load = timed.find_map(|it| load::on_gpu(it.context.as_deref().ok()?));

    for index in 0..entrants.len() {
        progress(Progress::Checking(index, entrants[index].choice.path));
        let (earlier, rest) = entrants.split_at_mut(index);
        let lost = earlier.iter().find_map(|it| it.has_taken_down(&rest[0]));
        rest[0].qualify(lost, &tests, &verifier);
        Entrant::spread_failure(entrants, index);
    }
    for index in 0..entrants.len() {
        if entrants[index].unexpected.is_some() {
            progress(Progress::Checking(index, entrants[index].choice.path));
            retrace::retrace(entrants, index, &verifier);
        }
    }
    Entrant::share_findings(entrants);
    let mut disagreement = agreement::cross_check(&verifier, entrants);

    let is_on_host = |it: &Entrant| it.is_ranked() && it.outcome.kind() == Some(DeviceKind::Host);
    let times_the_host = entrants.iter().any(is_on_host);
    let look_at_host = || times_the_host.then(load::on_host).flatten();
    let host_load = look_at_host();
    sample(entrants, protocol, foreign_load.is_some(), &mut progress);
    let host_load = host_load.or_else(look_at_host);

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

/// Takes runs in rounds, for as long as they tell anything.
fn sample(
    entrants: &mut [Entrant],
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
            entrants[index].may_run(protocol) && so_far.wants(index, &entrants[index])
        };
        let mut running: Vec<usize> = (0..entrants.len()).filter(wanted).collect();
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

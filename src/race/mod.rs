//! Runs candidates against each other. Only a right answer is timed, and only a right one can win.

mod agreement;
mod blame;
mod check;
mod entrant;
mod field;
mod gpu;
mod host;
mod independence;
mod lane;
mod load;
mod outcome;
pub mod overhead;
mod peaks;
mod poison;
mod protocol;
mod record;
mod shared_lane;
mod standings;
mod tuning;

use std::time::{Duration, Instant};

use crate::ops::Work;
use crate::path::{DeviceKind, PathError, PathKind};
use crate::store::{Choice, Variant};
use crate::trace::span;
pub use agreement::Basis;
pub use blame::unless_blamed;
use check::Exam;
use entrant::Entrant;
pub use field::{Doubt, Field, FieldOptions, Opener};
pub use gpu::GpuLane;
pub use host::{Cpu, CustomVariant, HostLane};
pub use lane::{Answer, Candidate, Flight, Lane, LaneOptions, Sample, Setup, Transfer, open};
pub use outcome::{Outcome, Results, Status};
pub use peaks::Peaks;
pub use protocol::{EarlyStop, Objective, Protocol};
use standings::Standings;
pub use tuning::{Advice, Terms, Trouble, Tuned};

/// A candidate in a race.
pub struct Entry {
    /// Its path, and the code that it runs there.
    pub choice: Choice,
    /// The path, or why it could not be opened.
    pub lane: Result<Box<dyn Lane>, PathError>,
    /// Why it sits this race out.
    pub excuse: Option<String>,
    /// Whether it is timed. If not, it is only checked.
    pub timed: bool,
    /// Whether it is the one in use, which keeps its place in a tie.
    pub incumbent: bool,
    /// Whether it has its lane in common with the other such entries of its path.
    pub shares_lane: bool,
}

impl Entry {
    /// A path's default code, to be checked but not timed.
    pub fn new(path: PathKind, lane: Result<Box<dyn Lane>, PathError>) -> Self {
        Self {
            choice: Choice::new(path, Variant::Default),
            lane,
            excuse: None,
            timed: false,
            incumbent: false,
            shares_lane: false,
        }
    }
}

/// What a race is doing. An index is an entry's.
#[derive(Clone, Copy, Debug)]
pub enum Progress {
    /// About to check a candidate.
    Checking(usize, PathKind),
    /// About to time a candidate, with this share of the timing done.
    Timing(usize, f64),
    /// No candidate is running.
    Idle,
}

impl Progress {
    /// The entry that is about to run.
    pub fn entry(self) -> Option<usize> {
        match self {
            Self::Checking(index, _) | Self::Timing(index, _) => Some(index),
            Self::Idle => None,
        }
    }
}

/// Checks every entry, times them in turn so that drift hits all alike, and checks them again.
pub fn race(
    work: &Work,
    entries: &mut [Entry],
    protocol: &Protocol,
    mut progress: impl FnMut(Progress),
) -> Results {
    let _span = span!("race", work.chain.name(), shape = work.chain.shape());
    let drills = work
        .chain
        .steps
        .iter()
        .flat_map(|step| step.operation.drills());
    let (drills, exam) = (Vec::from_iter(drills.map(Exam::from)), Exam::new(work));
    let foreign_load = entries
        .iter_mut()
        .filter(|entry| entry.timed)
        .find_map(|entry| load::on_gpu(entry.lane.as_mut().ok()?.as_mut()));
    let incumbent = entries.iter().position(|entry| entry.incumbent);

    let mut entrants: Vec<Entrant> = Vec::new();
    for (index, entry) in entries.iter_mut().enumerate() {
        progress(Progress::Checking(index, entry.choice.path));
        let felled = |other: &Entrant| other.has_felled(entry.choice.path, entry.shares_lane);
        if let Some(error) = entrants.iter().find_map(felled) {
            entry.lane = Err(error);
        }
        entrants.push(Entrant::qualify(entry, &drills, &exam));
        Entrant::spread_fall(&mut entrants, index);
    }
    let mut camps = agreement::cross_check(&exam, &mut entrants);
    let standings = |entrants: &mut [Entrant], host_is_busy| {
        let busy = (foreign_load.is_some(), host_is_busy);
        Standings::new(entrants, protocol, incumbent, busy)
    };
    let times_the_host =
        |it: &Entrant| it.is_ranked() && it.outcome.kind() == Some(DeviceKind::Host);
    let times_the_host = entrants.iter().any(times_the_host);
    let look_at_host = || times_the_host.then(load::on_host).flatten();
    let host_load = look_at_host();

    // A busy host flags samples only at the end, or no candidate could stop early.
    let mut gpu_worked: Option<Instant> = None;
    let (mut so_far, mut next_look) = (standings(&mut entrants, false), 0);
    for round in 0.. {
        // Working the standings out takes longer as samples gather, so it is done ever less often.
        if round >= next_look {
            (so_far, next_look) = (standings(&mut entrants, false), round + 1 + round / 16);
        }
        let wanted = |&index: &usize| {
            entrants[index].may_run(protocol) && so_far.wants(index, &entrants[index])
        };
        let mut running: Vec<usize> = (0..entrants.len()).filter(wanted).collect();
        let Some(share) = running
            .iter()
            .map(|&index| entrants[index].share_done(protocol))
            .reduce(f64::min)
        else {
            break;
        };
        // Or each path would always inherit the caches and clocks of the same rival.
        fastrand::Rng::with_seed(round).shuffle(&mut running);
        for index in running {
            progress(Progress::Timing(index, share));
            let gpu_idle = gpu_worked.map_or(Duration::MAX, |time| time.elapsed());
            if !entrants[index].take_run(protocol, gpu_idle) {
                // Those that lost to it deserve another look.
                next_look = 0;
                Entrant::spread_fall(&mut entrants, index);
            } else if entrants[index].is_on_hardware() {
                gpu_worked = Some(Instant::now());
            }
        }
    }
    let host_load = host_load.or_else(look_at_host);

    for index in 0..entrants.len() {
        progress(Progress::Checking(index, entrants[index].outcome.path));
        entrants[index].finish(&exam, protocol);
        Entrant::spread_fall(&mut entrants, index);
    }
    progress(Progress::Idle);
    // The last runs may have given other answers.
    camps.extend(agreement::cross_check(&exam, &mut entrants));
    agreement::conclude(&exam, &mut entrants);
    let [decision, simulated_decision] = standings(&mut entrants, host_load.is_some()).decisions();
    let outcomes = entrants
        .into_iter()
        .map(|entrant| entrant.outcome)
        .collect();
    Results {
        chain: work.chain.clone(),
        protocol: *protocol,
        outcomes,
        decision,
        simulated_decision,
        foreign_load,
        host_load,
        camps,
    }
}

//! Runs candidates against each other. Only a right answer is timed, and only a right one can win.

mod check;
mod cpu;
mod entrant;
mod gpu;
mod lane;
mod outcome;
mod protocol;

use crate::ops::Work;
use crate::path::{PathError, PathKind};
use check::Judge;
use entrant::Entrant;
pub use gpu::GpuLane;
pub use lane::{Answer, Candidate, Lane, LaneOptions, Sample, Setup, open};
pub use outcome::{Outcome, Results, Status};
pub use protocol::Protocol;

/// A path in a race.
pub struct Entry {
    /// Which path it is.
    pub path: PathKind,
    /// The path, or why it could not be opened.
    pub lane: Result<Box<dyn Lane>, PathError>,
    /// How it is timed. With none, it is only checked.
    pub protocol: Option<Protocol>,
}

/// What a race is doing, for a progress bar.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress {
    /// Checking this path's answer.
    Checking(PathKind),
    /// Taking samples. The number is the share done, from 0 to 1.
    Timing(f64),
}

/// Checks every entry, times them in turn so that drift hits all alike, and checks them again.
pub fn race(work: &Work, entries: &mut [Entry], mut progress: impl FnMut(Progress)) -> Results {
    let integers = check::integer_work(work);
    let (exact, judge) = (Judge::exact(&integers), Judge::within_rounding(work));
    let mut entrants = Vec::new();
    for entry in entries {
        progress(Progress::Checking(entry.path));
        entrants.push(Entrant::qualify(entry, &exact, &judge));
    }

    for round in 0.. {
        let mut running: Vec<_> = entrants
            .iter_mut()
            .filter(|entrant| entrant.wants_a_run())
            .collect();
        if running.is_empty() {
            break;
        }
        // Or each path would always inherit the caches and clocks of the same rival.
        fastrand::Rng::with_seed(round).shuffle(&mut running);
        for entrant in running {
            entrant.take_run();
        }
        let shares: Vec<_> = entrants.iter().filter_map(Entrant::share_done).collect();
        progress(Progress::Timing(
            shares.iter().sum::<f64>() / shares.len().max(1) as f64,
        ));
    }

    let finish = |entrant: Entrant| {
        progress(Progress::Checking(entrant.path()));
        entrant.finish(&judge)
    };
    Results {
        operation: work.operation.clone(),
        outcomes: entrants.into_iter().map(finish).collect(),
    }
}

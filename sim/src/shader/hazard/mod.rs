//! Hazards inside a dispatch: races, divergent barriers and missing waits.
//!
//! Every instruction takes effect at once, so no hazard shows as a wrong value. Instead the cores
//! record what the hardware would have guaranteed: which accesses have completed ([`flight`]), and
//! which of them each wave knows of ([`order`]). Two accesses to one byte ([`shadow`]) are then judged
//! by that alone ([`race`]), whichever wave happened to run first.

mod barrier;
mod flight;
mod idiom;
mod order;
mod race;
mod registers;
mod report;
mod shadow;
mod shared;

pub(super) use barrier::{Arrival, Barriers};
pub(super) use flight::{Flight, Queue};
pub(super) use idiom::{Idioms, spins};
pub(super) use order::{Node, Order, Who};
pub(super) use race::{Event, Judge, Kind};
pub(super) use registers::Registers;
pub(super) use report::{Describer, Side};
pub(super) use shadow::Shadow;
pub(super) use shared::{Lanes, SharedRaces};

use crate::isa::Location;

/// What is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Problem {
    /// Nothing orders two accesses.
    Race,
    /// A write is ordered before a read, which can still hit an older copy in a cache.
    StaleRead,
    /// A barrier or a release stands between two accesses, but the first had not completed there.
    Outstanding,
    /// A register is used before its load has completed.
    InFlight,
    /// A wave ends while others go on to a barrier.
    EndedWave,
    /// A barrier is reached with only some of a wave's invocations.
    MaskedLanes,
    /// Waves meet at different barriers.
    OtherBarrier,
    /// So they do, and one of them ends up a barrier short.
    SkippedBarrier,
    /// What the text names depends on LDS that was never written.
    Undefined(&'static str),
}

/// What the instructions of a hazard touch.
#[derive(Clone, Copy, Debug)]
pub(super) enum Place {
    Nowhere,
    Shared(u32),
    Memory(u64),
    Register(Location),
}

/// A problem at a pair of steps, as it first happened.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hazard {
    pub(super) problem: Problem,
    pub(super) place: Place,
    pub(super) earlier: Option<Side>,
    pub(super) later: Side,
}

impl Hazard {
    fn is_repeated_by(&self, other: &Self) -> bool {
        let steps = |it: &Self| (it.later.step, it.earlier.map(|side| side.step));
        steps(self) == steps(other)
            && self.problem == other.problem
            && std::mem::discriminant(&self.place) == std::mem::discriminant(&other.place)
    }
}

struct Counted {
    hazard: Hazard,
    count: u64,
    latest: Option<(Who, u32)>,
}

/// The hazards of a work-group or of a dispatch, in the order in which they were found.
#[derive(Default)]
pub(super) struct Hazards(Vec<Counted>);

impl Hazards {
    fn entry(&mut self, hazard: Hazard) -> &mut Counted {
        let known = (self.0.iter()).position(|it| it.hazard.is_repeated_by(&hazard));
        let index = known.unwrap_or_else(|| {
            self.0.push(Counted {
                hazard,
                count: 0,
                latest: None,
            });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    #[cold]
    pub(super) fn add(&mut self, hazard: Hazard) {
        self.entry(hazard).count += 1;
    }

    /// Counts `hazard` once for the wave's access numbered `serial`, however many bytes clash.
    #[cold]
    fn add_once(&mut self, hazard: Hazard, serial: u32) {
        let (entry, this) = (self.entry(hazard), Some((hazard.later.who, serial)));
        entry.count += u64::from(std::mem::replace(&mut entry.latest, this) != this);
    }

    /// Moves the hazards of one work-group here.
    pub(super) fn absorb(&mut self, group: &mut Self) {
        // A read that wins its race finds LDS unwritten, which is no second mistake.
        let has_race = group.0.iter().any(|it| {
            it.hazard.problem == Problem::Race && matches!(it.hazard.place, Place::Shared(_))
        });
        for Counted { hazard, count, .. } in group.0.drain(..) {
            if !(has_race && matches!(hazard.problem, Problem::Undefined(_))) {
                self.entry(hazard).count += count;
            }
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Hazard, u64)> {
        self.0.iter().map(|it| (&it.hazard, it.count))
    }
}

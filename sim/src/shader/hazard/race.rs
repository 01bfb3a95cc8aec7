//! Whether two accesses to one byte are safe.

use super::idiom::{is_compared, peeks};
use super::order::Known;
use super::{Hazards, Node, Order, Problem, Queue, Who};
use crate::finding::Action;
use crate::isa::{AtomicOp, MemoryOp, Op, Scope};
use crate::shader::launch::Launch;
use crate::shader::program::{Program, Step};
use crate::shader::wave::Wave;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::shader) enum Kind {
    /// Also an atomic that changes nothing.
    Read,
    Write,
    Atomic,
}

impl From<Kind> for Action {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Read => Self::Read,
            Kind::Write => Self::Write,
            Kind::Atomic => Self::Atomic,
        }
    }
}

/// What is remembered of an access by one row of a wave.
#[derive(Clone, Copy, Debug)]
pub(in crate::shader) struct Stamp {
    pub(super) who: Who,
    pub(super) step: u32,
    pub(super) serial: u32,
    /// What a wave learns when it sees this write.
    pub(super) release: Node,
    pub(in crate::shader) kind: Kind,
    pub(super) queue: Queue,
    /// The bytes of each lane.
    pub(super) size: u8,
    pub(super) half: u8,
}

/// An access that is about to be judged.
#[derive(Clone, Copy, Debug)]
pub(in crate::shader) struct Event {
    pub(in crate::shader) stamp: Stamp,
    pub(super) known: Node,
    pub(super) visible: Node,
    /// Whether the wave learns from the writes that it sees.
    pub(super) acquires: bool,
}

impl Event {
    /// The index of its step.
    pub(in crate::shader) fn step(&self) -> usize {
        self.stamp.step as usize
    }

    pub(in crate::shader) fn who(&self) -> Who {
        self.stamp.who
    }
}

pub(super) enum Verdict {
    Ordered,
    /// They are unordered, as atomics may be.
    Tolerated,
    Unsafe(Problem),
}

/// What decides about hazards, and takes those that are found.
pub(in crate::shader) struct Judge<'a> {
    pub(in crate::shader) program: &'a Program,
    pub(in crate::shader) launch: &'a Launch<'a>,
    pub(in crate::shader) order: &'a mut Order,
    pub(in crate::shader) hazards: &'a mut Hazards,
}

impl<'a> Judge<'a> {
    #[inline(always)]
    pub(in crate::shader) fn steps(&self) -> &'a [Step] {
        &self.program.steps
    }

    /// The latest access of `wave`, to LDS or else to memory.
    #[inline]
    pub(in crate::shader) fn event(
        &mut self,
        wave: &Wave,
        kind: Kind,
        in_lds: bool,
        half: usize,
        size: u8,
    ) -> Event {
        let step = &self.steps()[wave.flight.step as usize];
        let (queue, can_be_seen) = match step.queue {
            Some(queue) if !in_lds => (queue, self.program.synchronizes_in_memory),
            _ => (Queue::Lds, self.program.synchronizes_in_lds),
        };
        // Nothing marks a store as atomic before GFX12, so any may be a release.
        let release = if can_be_seen && kind != Kind::Read {
            let mut progress = wave.flight.progress();
            // LDS serves all waves in one order (LLVM, `SIMemoryLegalizer.cpp`).
            if in_lds {
                progress.done[Queue::Lds as usize] = progress.issued;
            }
            self.order.add(wave.who, progress, [wave.known, Node::NONE])
        } else {
            Node::NONE
        };
        Event {
            stamp: Stamp {
                who: wave.who,
                step: wave.flight.step,
                serial: wave.flight.serial,
                release,
                kind,
                queue,
                size,
                half: half as u8,
            },
            known: wave.known,
            visible: wave.visible,
            acquires: step.polls != Scope::ComputeUnit,
        }
    }

    /// Adds `news` to `all` that `event` has shown its wave.
    #[inline(always)]
    pub(in crate::shader) fn gather(&mut self, event: &Event, all: &mut Node, news: Node) {
        if news != Node::NONE {
            *all = self.order.join(event.stamp.who, *all, news);
        }
    }

    /// Lets `wave` learn what an access of its own has shown it.
    #[inline]
    pub(in crate::shader) fn learn(&mut self, wave: &mut Wave, news: Node) {
        if news != Node::NONE {
            wave.known = self.order.join(wave.who, wave.known, news);
        }
    }

    /// Judges two accesses, of which at least one writes. `has_landed` says that some wave has seen
    /// the earlier write, and `was_cached` that another had the line in a cache before it.
    pub(super) fn compare(
        &mut self,
        earlier: &Stamp,
        later: &Event,
        has_landed: bool,
        was_cached: bool,
    ) -> Verdict {
        let (steps, stamp) = (self.steps(), &later.stamp);
        if earlier.who == stamp.who {
            return Verdict::Ordered;
        }
        let in_one_group = earlier.who.group == stamp.who.group;
        let needed = if in_one_group {
            Scope::Group
        } else {
            Scope::Device
        };
        let polls = |it: &Stamp| steps[it.step as usize].polls >= needed;
        let ask =
            |order: &mut Order, root| order.ask(root, earlier.who, earlier.queue, earlier.serial);
        // One vector cache keeps the accesses of all its waves in order.
        let share_a_cache = in_one_group
            && self.launch.has_one_cache
            && [earlier, stamp]
                .iter()
                .all(|it| matches!(it.queue, Queue::Loads | Queue::Stores));
        let known = match ask(self.order, later.known) {
            Known::Issued if share_a_cache || has_landed && earlier.kind != Kind::Read => {
                Known::Completed
            }
            known => known,
        };
        if known == Known::Completed {
            let is_cached = stamp.kind == Kind::Read && stamp.queue != Queue::Lds && !polls(stamp);
            return match was_cached
                && is_cached
                && !share_a_cache
                && ask(self.order, later.visible) == Known::Nothing
            {
                true => Verdict::Unsafe(Problem::StaleRead),
                false => Verdict::Ordered,
            };
        }
        let may_race_with = |it: &Stamp, other: &Stamp| {
            let (index, is_unordered) = (it.step as usize, known == Known::Nothing);
            match (steps[index].op(), other.kind) {
                // A lock is taken so, and given back by a store.
                (Op::Memory(MemoryOp::Atomic(op)), Kind::Write) if it.kind == Kind::Atomic => {
                    use AtomicOp::{CompareStore, CompareSwap, Swap};
                    is_unordered && polls(it) && matches!(op, CompareStore | CompareSwap | Swap)
                }
                _ if it.kind != Kind::Read => false,
                (Op::Memory(MemoryOp::Atomic(_)), _) => true,
                (_, Kind::Atomic) => {
                    polls(it) && (is_unordered || is_compared(steps, index))
                        || is_unordered && peeks(steps, index)
                }
                _ => polls(it) && (is_unordered || !in_one_group) && is_compared(steps, index),
            }
        };
        match known {
            _ if may_race_with(earlier, stamp) || may_race_with(stamp, earlier) => {
                Verdict::Tolerated
            }
            Known::Issued => Verdict::Unsafe(Problem::Outstanding),
            _ => Verdict::Unsafe(Problem::Race),
        }
    }
}

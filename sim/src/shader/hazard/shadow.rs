//! The accesses that each line of memory has seen in a dispatch, or of LDS since a barrier.

use std::collections::HashMap;

use super::race::{Stamp, Verdict};
use super::{Event, Hazard, Judge, Kind, Node, Place, Problem, Queue, Side};
use crate::shader::piece::{LINE, Piece};

const LINES_PER_PAGE: usize = 64;
/// How many records a line gains before it is swept, besides those that survived the last sweep.
const SWEEP_AFTER: u32 = 32;

/// The index of a record, from 1.
type Link = u32;

#[derive(Clone, Copy, Default)]
struct Line {
    /// The newest record.
    head: Link,
    /// The records added since the last sweep, less those that survived it.
    growth: i32,
    /// The work-group that came last, and those of its waves that read the line through a cache.
    group: u32,
    readers: u32,
    /// The bytes that each [`Kind`] of access has touched, less those that a write has replaced.
    touched: [u64; 3],
    /// The bytes that earlier groups read, and those that they updated. Their records stand for all
    /// later ones, as whatever races with those races with these too.
    foreign: [u64; 2],
    /// The bytes whose last write some wave has seen.
    landed: u64,
}

struct Record {
    bytes: u64,
    lanes: u32,
    older: Link,
    stamp: Stamp,
    skipped: u8,
    /// It wrote what an unordered write had written before.
    is_twin: bool,
    /// Another wave may have had the line in a cache when this wrote it.
    was_cached: bool,
}

#[derive(Default)]
pub(in crate::shader) struct Shadow {
    pages: Vec<[Line; LINES_PER_PAGE]>,
    page_indices: HashMap<u64, usize>,
    /// Recent entries of `page_indices`, with the page's number plus one.
    recent: [(u64, usize); 16],
    records: Vec<Record>,
    free: Link,
    /// For each dword, what a wave learns from all atomics on it so far.
    chains: HashMap<u64, Node>,
}

impl Shadow {
    pub(in crate::shader) fn clear(&mut self) {
        if self.pages.is_empty() {
            return;
        }
        self.pages.clear();
        self.page_indices.clear();
        self.records.clear();
        self.chains.clear();
        (self.recent, self.free) = Default::default();
    }

    #[inline(always)]
    fn locate(&mut self, address: u64) -> (usize, usize) {
        let line = address / LINE;
        let page = line / LINES_PER_PAGE as u64;
        let slot = page as usize % self.recent.len();
        if self.recent[slot].0 != page + 1 {
            self.recent[slot] = (page + 1, self.open_page(page));
        }
        (self.recent[slot].1, line as usize % LINES_PER_PAGE)
    }

    #[inline(never)]
    fn open_page(&mut self, page: u64) -> usize {
        *self.page_indices.entry(page).or_insert_with(|| {
            self.pages.push([Line::default(); _]);
            self.pages.len() - 1
        })
    }

    /// The bytes of the line at `home` that have been written.
    pub(in crate::shader) fn written(&mut self, home: u64) -> u64 {
        let (page, index) = self.locate(home);
        self.pages[page][index].touched[Kind::Write as usize]
    }

    /// Judges and records one piece of `event`, whose line is known here as `home`. `changes` gives the
    /// bytes to which a write gives new values. Returns what the wave learns.
    #[inline(always)]
    pub(in crate::shader) fn visit(
        &mut self,
        home: u64,
        piece: &Piece,
        event: &Event,
        judge: &mut Judge,
        changes: &mut dyn FnMut() -> u64,
    ) -> Node {
        let (page, index) = self.locate(home);
        let (Stamp { who, kind, .. }, bytes) = (event.stamp, piece.bytes);
        let line = &mut self.pages[page][index];
        let [read, written, updated] = line.touched;
        if line.group != who.group {
            (line.group, line.readers, line.foreign) = (who.group, 0, [read, updated]);
        }
        let (rivals, foreign) = match kind {
            Kind::Read => (written | updated, line.foreign[0]),
            Kind::Write => (read | written | updated, 0),
            Kind::Atomic => (read | written, line.foreign[1]),
        };
        let was_cached = line.foreign[0] != 0 || line.readers & !(1 << who.wave) != 0;
        let (mut news, is_twin) = match rivals & bytes {
            0 => (Node::NONE, false),
            _ => self.scan((page, index), piece, event, judge, changes),
        };
        if event.acquires && updated & bytes != 0
            || kind == Kind::Atomic && event.stamp.release != Node::NONE
        {
            news = self.follow_chains(home, bytes, event, news, judge);
        }

        let line = &mut self.pages[page][index];
        if kind == Kind::Write {
            line.touched = [read & !bytes, written, updated & !bytes];
            line.foreign = line.foreign.map(|foreign| foreign & !bytes);
        }
        line.touched[kind as usize] |= bytes;
        match kind {
            _ if event.acquires => line.landed |= bytes,
            Kind::Read => line.readers |= 1 << who.wave,
            _ => line.landed &= !bytes,
        }
        if bytes & !foreign != 0 {
            let record = Record {
                bytes,
                lanes: piece.lanes,
                older: line.head,
                stamp: event.stamp,
                skipped: piece.skipped,
                is_twin,
                was_cached,
            };
            line.head = match self.free {
                0 => {
                    self.records.push(record);
                    self.records.len() as Link
                }
                free => {
                    self.free =
                        std::mem::replace(&mut self.records[free as usize - 1], record).older;
                    free
                }
            };
            line.growth += 1;
            if line.growth > SWEEP_AFTER as i32 {
                self.sweep((page, index));
            }
        }
        news
    }

    /// Offers `keep` each record of a line, newest first, and drops those that it refuses.
    fn retain(&mut self, (page, index): (usize, usize), mut keep: impl FnMut(&Record) -> bool) {
        let line = &mut self.pages[page][index];
        let (mut newer, mut link) = (0, line.head);
        while link != 0 {
            let record = &mut self.records[link as usize - 1];
            let older = record.older;
            if keep(record) {
                newer = link;
            } else {
                record.older = std::mem::replace(&mut self.free, link);
                line.growth -= 1;
                match newer {
                    0 => line.head = older,
                    _ => self.records[newer as usize - 1].older = older,
                }
            }
            link = older;
        }
    }

    /// Drops the records that newer ones of the same wave and kind cover, as loops leave them.
    #[inline(never)]
    fn sweep(&mut self, at: (usize, usize)) {
        let group = self.pages[at.0][at.1].group;
        let (mut covered, mut survivors) = ([[0; 3]; 32], 0);
        self.retain(at, |Record { stamp, bytes, .. }| {
            let covered = &mut covered[usize::from(stamp.who.wave)][stamp.kind as usize];
            let is_own = stamp.who.group == group;
            let survives = !is_own || bytes & !*covered != 0;
            *covered |= if is_own { *bytes } else { 0 };
            survivors += i32::from(survives);
            survives
        });
        self.pages[at.0][at.1].growth = -survivors;
    }

    /// Compares a piece with the records of its line. Returns what the wave learns, and whether the
    /// piece is a twin.
    #[inline(never)]
    fn scan(
        &mut self,
        at: (usize, usize),
        piece: &Piece,
        event: &Event,
        judge: &mut Judge,
        changes: &mut dyn FnMut() -> u64,
    ) -> (Node, bool) {
        let (Stamp { who, kind, .. }, landed) = (event.stamp, self.pages[at.0][at.1].landed);
        let (mut open, mut changed, mut news) = (piece.bytes, None, Node::NONE);
        // A read does not race with a twin of a write that is ordered before it, whichever comes last.
        let (mut unless_twin, mut excused, mut foreign_twins) = (Vec::new(), 0, 0);
        self.retain(at, |record| {
            let (earlier, mut shared) = (&record.stamp, record.bytes & open);
            if shared == 0 || earlier.kind == kind && kind != Kind::Write {
                return true;
            }
            let verdict = judge.compare(earlier, event, shared & !landed == 0, record.was_cached);
            let is_replaced = kind == Kind::Write && record.bytes & !piece.bytes == 0;
            let problem = match verdict {
                Verdict::Unsafe(problem) => problem,
                Verdict::Ordered | Verdict::Tolerated => {
                    if kind != Kind::Write && earlier.kind == Kind::Write {
                        (open, excused) = (open & !shared, excused | shared);
                        if event.acquires && matches!(verdict, Verdict::Tolerated) {
                            news = judge.order.join(who, news, earlier.release);
                        }
                    }
                    return !is_replaced;
                }
            };
            let mut may_be_excused = record.is_twin && kind == Kind::Read;
            if kind == Kind::Write && earlier.kind != Kind::Atomic {
                match shared & *changed.get_or_insert_with(&mut *changes) {
                    0 if earlier.kind == Kind::Write => {
                        excused |= shared;
                        foreign_twins += u32::from(earlier.who.group != who.group);
                        return !is_replaced || foreign_twins < 2;
                    }
                    0 => may_be_excused = true,
                    differing => shared = differing,
                }
            }
            let hazard = describe(problem, record, piece, event, shared.trailing_zeros());
            match may_be_excused {
                true => unless_twin.push((hazard, shared)),
                false => judge.hazards.add_once(hazard, event.stamp.serial),
            }
            !is_replaced
        });
        for (hazard, _) in unless_twin
            .into_iter()
            .filter(|(_, bytes)| bytes & !excused != 0)
        {
            judge.hazards.add_once(hazard, event.stamp.serial);
        }
        (news, kind == Kind::Write && excused != 0)
    }

    /// Adds what the atomics on `bytes` have released to `news`, and what `event` releases to that.
    #[inline(never)]
    fn follow_chains(
        &mut self,
        home: u64,
        bytes: u64,
        event: &Event,
        mut news: Node,
        judge: &mut Judge,
    ) -> Node {
        let Stamp {
            who, kind, release, ..
        } = event.stamp;
        for dword in (0..LINE)
            .step_by(4)
            .filter(|dword| bytes >> dword & 0xf != 0)
        {
            let chain = self
                .chains
                .get(&(home + dword))
                .copied()
                .unwrap_or_default();
            if event.acquires {
                news = judge.order.join(who, news, chain);
            }
            if kind == Kind::Atomic {
                self.chains
                    .insert(home + dword, judge.order.join(who, chain, release));
            }
        }
        news
    }
}

/// The hazard between `record` and a piece of `event`, at the given `byte` of their line.
fn describe(problem: Problem, record: &Record, piece: &Piece, event: &Event, byte: u32) -> Hazard {
    let side = |stamp: &Stamp, piece: &Piece| Side {
        action: stamp.kind.into(),
        step: stamp.step,
        who: stamp.who,
        lane: (stamp.queue != Queue::Scalar)
            .then(|| 32 * stamp.half + piece.lane_of(byte, stamp.size)),
    };
    let earlier = Piece {
        bytes: record.bytes,
        lanes: record.lanes,
        skipped: record.skipped,
        ..*piece
    };
    let address = piece.line + u64::from(byte);
    Hazard {
        problem,
        place: match event.stamp.queue {
            Queue::Lds => Place::Shared(address as u32),
            _ => Place::Memory(address),
        },
        earlier: Some(side(&record.stamp, &earlier)),
        later: side(&event.stamp, piece),
    }
}

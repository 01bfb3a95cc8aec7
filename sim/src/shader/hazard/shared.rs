//! Races in LDS.
//!
//! Between two barriers, most kernels read only what nobody writes. So a read is merely put aside,
//! until some write comes near it.

use super::{Event, Judge, Kind, Node, Shadow};
use crate::shader::piece::{Piece, cut};
use crate::shader::simd::Row;

/// The most reads that are put aside, so that a loop with no barrier does not fill the memory.
const MOST_ASIDE: usize = 1 << 12;

/// The lanes of one row that access LDS, and where.
pub(in crate::shader) struct Lanes<'a> {
    pub(in crate::shader) addresses: &'a Row,
    pub(in crate::shader) active: u32,
    /// Of the sixty-fourths of the allocation, those from the first byte to the last.
    pub(in crate::shader) regions: u64,
}

struct Aside {
    event: Event,
    addresses: Row,
    active: u32,
    regions: u64,
}

#[derive(Default)]
pub(in crate::shader) struct SharedRaces {
    shadow: Shadow,
    aside: Vec<Aside>,
    /// The regions that the reads aside touch, and those that have been written.
    regions_aside: u64,
    regions_written: u64,
    pieces: Vec<Piece>,
}

impl SharedRaces {
    pub(in crate::shader) fn clear(&mut self) {
        self.shadow.clear();
        self.aside.clear();
        (self.regions_aside, self.regions_written) = (0, 0);
    }

    /// Judges and records one row of an access, and returns what the wave learns. A write must not have
    /// been made yet, and `changes` gives the bytes of a piece to which it gives new values.
    #[inline(always)]
    pub(in crate::shader) fn visit(
        &mut self,
        event: &Event,
        lanes: Lanes,
        judge: &mut Judge,
        changes: &dyn Fn(&Piece) -> u64,
    ) -> Node {
        let Lanes {
            addresses,
            active,
            regions,
        } = lanes;
        if event.stamp.kind != Kind::Read {
            self.regions_written |= regions;
            if self.regions_aside & regions != 0 {
                self.record_reads(regions, judge);
            }
        } else if self.regions_written & regions == 0 {
            if self.aside.len() == MOST_ASIDE {
                self.record_reads(!0, judge);
            }
            self.regions_aside |= regions;
            self.aside.push(Aside {
                event: *event,
                addresses: *addresses,
                active,
                regions,
            });
            return Node::NONE;
        }
        self.record(event, addresses, active, judge, changes)
    }

    #[inline(never)]
    fn record(
        &mut self,
        event: &Event,
        addresses: &Row,
        active: u32,
        judge: &mut Judge,
        changes: &dyn Fn(&Piece) -> u64,
    ) -> Node {
        self.pieces.clear();
        let stamp = &event.stamp;
        cut(
            (0, addresses),
            active,
            stamp.size,
            stamp.kind,
            &mut self.pieces,
        );
        let mut all = Node::NONE;
        for piece in &self.pieces {
            let news = (self.shadow).visit(piece.line, piece, event, judge, &mut || changes(piece));
            judge.gather(event, &mut all, news);
        }
        all
    }

    #[inline(never)]
    fn record_reads(&mut self, regions: u64, judge: &mut Judge) {
        let mut aside = std::mem::take(&mut self.aside);
        for read in aside.extract_if(.., |read| read.regions & regions != 0) {
            self.record(&read.event, &read.addresses, read.active, judge, &|_| 0);
        }
        self.regions_aside = aside.iter().fold(0, |all, read| all | read.regions);
        self.aside = aside;
    }
}

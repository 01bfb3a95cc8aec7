//! Memory for a work-group that runs ahead of its turn.
//!
//! It reads through windows and writes nothing, but logs both. When its turn comes, the log is checked
//! and applied as if the group had run then, unless an earlier group has written what it read.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Direct;
use crate::shader::Access;
use crate::shader::error::{Failure, Result, Rule};
use crate::shader::hazard::{Event, Judge, Kind};
use crate::shader::memory::Window;
use crate::shader::part::{Data, Part, byte_mut};
use crate::shader::piece::{Hull, Image, LINE, Piece, cut};

/// A group with more pieces than this waits for its turn.
const MOST_PIECES: usize = 1 << 20;

struct Entry {
    event: Event,
    access: Access,
    to_home: u64,
    /// The homes that it touches.
    hull: Hull,
    pieces: Range<usize>,
    /// The first of a store's images.
    images: usize,
}

/// The accesses of some work-groups, one group after another.
#[derive(Default)]
pub(in crate::shader) struct Log {
    entries: Vec<Entry>,
    pieces: Vec<Piece>,
    images: Vec<Image>,
    /// The first entry and the first piece of the group that is running.
    starts: (usize, usize),
    /// The homes that this group has written, and the lines of its entries before `unindexed`.
    written: Hull,
    own_lines: BTreeMap<u64, (u64, Image)>,
    unindexed: usize,
}

impl Log {
    /// An empty log with the room that this one has needed.
    pub(in crate::shader) fn successor(&self) -> Self {
        Self {
            entries: Vec::with_capacity(self.entries.len()),
            pieces: Vec::with_capacity(self.pieces.len() + self.pieces.len() / 8),
            images: Vec::with_capacity(self.images.len()),
            ..Self::default()
        }
    }

    /// Ends a work-group, and returns its entries.
    pub(in crate::shader) fn end_group(&mut self) -> Range<usize> {
        let entries = self.starts.0..self.entries.len();
        (self.starts, self.unindexed) = ((entries.end, self.pieces.len()), entries.end);
        self.written = Hull::default();
        self.own_lines.clear();
        entries
    }

    #[inline(always)]
    fn add(
        &mut self,
        access: Access,
        event: &Event,
        part: &Part,
        window: &Window,
    ) -> Result<&Entry> {
        let first = self.pieces.len();
        if first - self.starts.1 > MOST_PIECES {
            return out_of_turn();
        }
        cut(
            (part.start, &part.offsets),
            part.lanes,
            part.size,
            event.stamp.kind,
            &mut self.pieces,
        );
        Ok(self.entries.push_mut(Entry {
            event: *event,
            access,
            to_home: window.to_home,
            hull: part.hull().moved(window.to_home),
            pieces: first..self.pieces.len(),
            images: self.images.len(),
        }))
    }

    /// Loads `part`, whose bytes lie within `window`.
    #[inline(always)]
    pub(super) fn load(
        &mut self,
        access: Access,
        event: &Event,
        part: &Part,
        window: &Window,
        data: &mut Data,
    ) -> Result<()> {
        let homes = self.add(access, event, part, window)?.hull;
        window.buffer.gather(part, window.to_offset, data);
        if homes.meets(self.written) {
            self.forward(part, window.to_home, data);
        }
        Ok(())
    }

    pub(super) fn store(
        &mut self,
        access: Access,
        event: &Event,
        part: &Part,
        window: &Window,
        data: &Data,
    ) -> Result<()> {
        let entry = self.add(access, event, part, window)?;
        let (homes, pieces) = (entry.hull, entry.pieces.clone());
        self.written.add(homes);
        let images = self.pieces[pieces]
            .iter()
            .map(|piece| piece.image_of(part, data));
        self.images.extend(images);
        Ok(())
    }

    /// Puts what the group itself has written in place of what `part` has read.
    #[inline(never)]
    fn forward(&mut self, part: &Part, to_home: u64, data: &mut Data) {
        let news = &self.entries[std::mem::replace(&mut self.unindexed, self.entries.len())..];
        for entry in news.iter().filter(|it| it.event.stamp.kind == Kind::Write) {
            let images = &self.images[entry.images..];
            for (piece, image) in self.pieces[entry.pieces.clone()].iter().zip(images) {
                let line = self.own_lines.entry(piece.line.wrapping_add(entry.to_home));
                let (bytes, own) = line.or_insert((0, *image));
                *bytes |= piece.bytes;
                for (first, len) in piece.runs() {
                    own[first..][..len].copy_from_slice(&image[first..][..len]);
                }
            }
        }
        let mut latest = (u64::MAX, None);
        for (lane, address, at) in part.each_byte() {
            let home = address.wrapping_add(to_home);
            let (line, index) = (home & !(LINE - 1), home % LINE);
            if latest.0 != line {
                latest = (line, self.own_lines.get(&line));
            }
            if let Some((_, own)) = latest.1.filter(|(bytes, _)| bytes >> index & 1 != 0) {
                *byte_mut(data, lane, at) = own[index as usize];
            }
        }
    }

    /// Whether a group read nothing that earlier ones have written, all of which lies within `written`.
    pub(in crate::shader) fn is_current(
        &self,
        entries: Range<usize>,
        written: Hull,
        direct: &mut Direct,
    ) -> bool {
        let is_at_risk = |it: &&Entry| it.event.stamp.kind == Kind::Read && it.hull.meets(written);
        self.entries[entries]
            .iter()
            .filter(is_at_risk)
            .all(|entry| {
                self.pieces[entry.pieces.clone()].iter().all(|piece| {
                    direct
                        .shadow
                        .written(piece.line.wrapping_add(entry.to_home))
                        & piece.bytes
                        == 0
                })
            })
    }

    /// Checks and makes a group's accesses, and adds those that write to `written`.
    pub(in crate::shader) fn apply(
        &self,
        entries: Range<usize>,
        written: &mut Hull,
        direct: &mut Direct,
        judge: &mut Judge,
    ) -> std::result::Result<(), Failure> {
        for entry in &self.entries[entries] {
            let (event, pieces) = (&entry.event, &self.pieces[entry.pieces.clone()]);
            let outcome = if event.stamp.kind == Kind::Write {
                written.add(entry.hull);
                let lines = (pieces, &self.images[entry.images..]);
                direct.store(entry.access, event, lines, entry.to_home, judge)
            } else {
                let checked = direct.system.check_load(entry.access, pieces);
                checked.map_err(Box::from).map(|()| {
                    direct.record(event, pieces, entry.to_home, judge);
                })
            };
            outcome.map_err(|violation| Failure::At(violation, event.step(), event.who()))?;
        }
        Ok(())
    }
}

/// Stops a group that runs ahead. It runs again when its turn comes, so nobody sees this.
#[cold]
pub(super) fn out_of_turn<T>() -> Result<T> {
    Rule::NotSimulated.broken("this must wait for the work-group's turn")
}

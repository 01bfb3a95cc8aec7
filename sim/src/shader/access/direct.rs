//! Memory for the work-group whose turn it is: every access is checked and made at once.

use crate::shader::error::Result;
use crate::shader::hazard::{Event, Judge, Node, Shadow};
use crate::shader::memory::System;
use crate::shader::part::{Data, Part, byte_mut};
use crate::shader::piece::{Image, LINE, Piece, difference};
use crate::shader::simd::{ROW, lanes_of};
use crate::shader::{Access, Span};

/// The most bytes that a row of lanes moves.
const ROW_BYTES: usize = size_of::<Data>();

pub(in crate::shader) struct Direct<'a> {
    pub(in crate::shader) system: &'a mut dyn System,
    pub(in crate::shader) shadow: &'a mut Shadow,
}

/// The bytes of one call to the memory system, with neighbours merged.
struct Spans {
    list: [Span; 2 * ROW],
    len: usize,
    bytes: usize,
}

impl Spans {
    fn new() -> Self {
        Self {
            list: [Span::new(0, 0); _],
            len: 0,
            bytes: 0,
        }
    }

    #[inline(always)]
    fn push(&mut self, address: u64, len: usize) {
        self.bytes += len;
        match self.list[..self.len].last_mut() {
            Some(last) if last.address + last.len as u64 == address => last.len += len,
            _ => {
                self.list[self.len] = Span::new(address, len);
                self.len += 1;
            }
        }
    }

    fn of(part: &Part) -> Self {
        let mut spans = Self::new();
        lanes_of(part.lanes).for_each(|lane| spans.push(part.address(lane), part.size.into()));
        spans
    }
}

impl Direct<'_> {
    pub(super) fn load(&mut self, access: Access, part: &Part, data: &mut Data) -> Result<()> {
        let (spans, mut packed) = (Spans::of(part), [0; ROW_BYTES]);
        (self.system).load(access, &spans.list[..spans.len], &mut packed[..spans.bytes])?;
        for (lane, bytes) in lanes_of(part.lanes).zip(packed.chunks(part.size.into())) {
            for (at, byte) in (usize::from(part.at)..).zip(bytes) {
                *byte_mut(data, lane, at) = *byte;
            }
        }
        Ok(())
    }

    /// Stores what nothing can race with.
    pub(super) fn store_private(
        &mut self,
        access: Access,
        part: &Part,
        data: &mut Data,
    ) -> Result<()> {
        let (spans, mut packed) = (Spans::of(part), [0; ROW_BYTES]);
        for ((lane, _, at), byte) in part.each_byte().zip(&mut packed) {
            *byte = *byte_mut(data, lane, at);
        }
        Ok((self.system).store(access, &spans.list[..spans.len], &packed[..spans.bytes])?)
    }

    /// Looks for races with a load or an atomic, and returns what the wave learns.
    #[inline(always)]
    pub(super) fn record(
        &mut self,
        event: &Event,
        pieces: &[Piece],
        to_home: u64,
        judge: &mut Judge,
    ) -> Node {
        let mut all = Node::NONE;
        for piece in pieces {
            let home = piece.line.wrapping_add(to_home);
            let news = self.shadow.visit(home, piece, event, judge, &mut || 0);
            judge.gather(event, &mut all, news);
        }
        all
    }

    /// Looks for races with a store, and makes it. `images` has the new bytes of each piece.
    pub(super) fn store(
        &mut self,
        access: Access,
        event: &Event,
        (pieces, images): (&[Piece], &[Image]),
        to_home: u64,
        judge: &mut Judge,
    ) -> Result<()> {
        let (mut spans, mut packed) = (Spans::new(), [0; ROW_BYTES]);
        for (piece, image) in pieces.iter().zip(images) {
            let mut changes = || {
                let mut old = [0; LINE as usize];
                match self.system.peek(piece.line, &mut old) {
                    true => difference(&old, image),
                    false => !0,
                }
            };
            let home = piece.line.wrapping_add(to_home);
            self.shadow.visit(home, piece, event, judge, &mut changes);
            for (first, len) in piece.runs() {
                packed[spans.bytes..][..len].copy_from_slice(&image[first..][..len]);
                spans.push(piece.line + first as u64, len);
            }
        }
        Ok((self.system).store(access, &spans.list[..spans.len], &packed[..spans.bytes])?)
    }
}

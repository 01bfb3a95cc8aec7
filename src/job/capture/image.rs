//! A program's memory at one moment, as references into the recording.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use gpuderby_capture::recording::{Extent, Span};
use rangemap::RangeMap;

/// An allocation's number, and below it an offset there. So one map can hold all allocations.
pub type Address = i128;
pub type Bytes = Range<Address>;

/// What is read at a time.
const CHUNK: usize = 1 << 20;
/// Changes that lie closer are taken for one, since a new number may share bytes with the old.
const LEAST_GAP: Address = 256;

fn addresses(memory: u64, range: &Range<u64>) -> Bytes {
    let address = |offset| Address::from(memory) << 64 | Address::from(offset);
    address(range.start)..address(range.end)
}

pub fn bytes_of(span: &Span) -> Bytes {
    addresses(span.memory, &span.range())
}

pub fn length(bytes: &Bytes) -> u64 {
    (bytes.end - bytes.start) as u64
}

fn overlap(a: &Bytes, b: &Bytes) -> Bytes {
    a.start.max(b.start)..a.end.min(b.end)
}

/// The entries of a map, cut to `bytes`.
pub fn within<V: Clone + Eq>(map: &RangeMap<Address, V>, bytes: &Bytes) -> Vec<(Bytes, V)> {
    let cut = |(range, value): (&Bytes, &V)| (overlap(range, bytes), value.clone());
    map.overlapping(bytes).map(cut).collect()
}

/// For each address, what to add to it for its position in the recording's data. Others hold zeros.
#[derive(Default)]
pub struct Image(RangeMap<Address, Address>);

impl Image {
    pub fn apply(&mut self, extents: &[Extent]) {
        for extent in extents {
            let bytes = addresses(extent.memory, &extent.range);
            match extent.position {
                Some(position) => self
                    .0
                    .insert(bytes.clone(), Address::from(position) - bytes.start),
                None => self.0.remove(bytes),
            }
        }
    }

    /// Makes these bytes as they are in `other`.
    pub fn take(&mut self, other: &Self, bytes: &Bytes) {
        self.0.remove(bytes.clone());
        self.0.extend(within(&other.0, bytes));
    }

    pub fn is_zeros(&self, bytes: &Bytes) -> bool {
        !self.0.overlaps(bytes)
    }

    /// Gives these bytes to `visit` in order, a chunk at a time.
    pub fn read(
        &self,
        data: &File,
        bytes: &Bytes,
        mut visit: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        chunks(bytes).try_for_each(|chunk| visit(&self.chunk(data, &chunk)?))
    }

    fn chunk(&self, data: &File, bytes: &Bytes) -> io::Result<Vec<u8>> {
        let mut chunk = vec![0; length(bytes) as usize];
        for (piece, shift) in within(&self.0, bytes) {
            let place = (piece.start - bytes.start) as usize..(piece.end - bytes.start) as usize;
            data.read_exact_at(&mut chunk[place], (piece.start + shift) as u64)?;
        }
        Ok(chunk)
    }

    /// Where these bytes differ from those of `other`, in whole words as far as they reach.
    pub fn changes(&self, other: &Self, data: &File, bytes: &Bytes) -> io::Result<Vec<Bytes>> {
        let mut changes = Vec::<Bytes>::new();
        for chunk in chunks(bytes).filter(|it| within(&self.0, it) != within(&other.0, it)) {
            let (ours, theirs) = (self.chunk(data, &chunk)?, other.chunk(data, &chunk)?);
            for (index, _) in ours
                .iter()
                .zip(&theirs)
                .enumerate()
                .filter(|(_, pair)| pair.0 != pair.1)
            {
                let word = (chunk.start + index as Address) & !3;
                match changes.last_mut() {
                    Some(last) if word - last.end < LEAST_GAP => last.end = word + 4,
                    _ => changes.push(word..word + 4),
                }
            }
        }
        Ok(changes
            .iter()
            .map(|change| overlap(change, bytes))
            .collect())
    }
}

fn chunks(bytes: &Bytes) -> impl Iterator<Item = Bytes> + use<> {
    let end = bytes.end;
    (bytes.clone().step_by(CHUNK)).map(move |start| start..end.min(start + CHUNK as Address))
}

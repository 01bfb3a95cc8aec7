//! The bytes that a row of lanes touches, line by line.

use super::hazard::Kind;
use super::part::{Data, Part, lane_bytes};
use super::simd::{ROW, Row, lanes_of, mask_of};

/// The bytes in a line. A set of them is a 64-bit mask.
pub(crate) const LINE: u64 = 64;

/// The contents of a line.
pub(crate) type Image = [u8; LINE as usize];

/// The least range that holds some addresses.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hull {
    pub(super) start: u64,
    pub(super) end: u64,
}

impl Default for Hull {
    fn default() -> Self {
        Self {
            start: u64::MAX,
            end: 0,
        }
    }
}

impl Hull {
    #[inline(always)]
    pub(super) fn moved(self, by: u64) -> Self {
        Self {
            start: self.start.wrapping_add(by),
            end: self.end.wrapping_add(by),
        }
    }

    pub(super) fn add(&mut self, other: Self) {
        (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
    }

    #[inline(always)]
    pub(super) fn meets(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }
}

/// Some lanes' bytes in one line. Each lane's lie above those of the lane before it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    /// The address of the line.
    pub(crate) line: u64,
    pub(crate) bytes: u64,
    pub(super) lanes: u32,
    /// How many bytes the first lane has in the line before.
    pub(super) skipped: u8,
}

impl Piece {
    /// The lane that touches `byte`, if each has `size` of them.
    pub(super) fn lane_of(&self, byte: u32, size: u8) -> u8 {
        let below = (self.bytes & !(u64::MAX << byte)).count_ones() + u32::from(self.skipped);
        let lane = lanes_of(self.lanes).nth((below / u32::from(size)) as usize);
        lane.unwrap_or_default() as u8
    }

    /// The line as the lanes of `part` write it.
    pub(super) fn image_of(&self, part: &Part, data: &Data) -> Image {
        self.image(|lane| {
            let bytes = u128::from_le_bytes(lane_bytes(data, lane)) >> (8 * part.at);
            (part.address(lane), bytes.to_le_bytes())
        })
    }

    /// The same, if `source` gives a lane's address and bytes. Only the piece's bytes mean anything.
    #[inline]
    pub(super) fn image(&self, source: impl Fn(usize) -> (u64, [u8; 16])) -> Image {
        // With a margin for the lanes that reach into other lines.
        let mut padded = [0; 16 + LINE as usize + 16];
        for (address, bytes) in lanes_of(self.lanes).map(source) {
            let start = address.wrapping_add(16).wrapping_sub(self.line) as usize;
            padded[start..][..16].copy_from_slice(&bytes);
        }
        padded[16..].as_chunks().0[0]
    }

    /// The first byte and the length of each run of consecutive bytes.
    pub(super) fn runs(&self) -> impl Iterator<Item = (usize, usize)> {
        let mut rest = self.bytes;
        std::iter::from_fn(move || {
            let first = (rest != 0).then(|| rest.trailing_zeros())?;
            let len = (rest >> first).trailing_ones();
            rest &= u64::MAX.unbounded_shl(first + len);
            Some((first as usize, len as usize))
        })
    }
}

/// The mask of the bytes at which two lines differ.
pub(crate) fn difference(left: &Image, right: &Image) -> u64 {
    let ([left, right], mut mask) = ([left, right].map(|it| it.as_chunks::<32>().0), 0);
    for (half, (left, right)) in left.iter().zip(right).enumerate() {
        mask |= u64::from(mask_of(|byte| left[byte] != right[byte])) << (32 * half);
    }
    mask
}

/// Adds the pieces of an access of `size` bytes by each of `lanes`, at `offsets` from `start`, in lane
/// order. Unless it is a write, it leaves out a lane that adds nothing to the piece before it.
#[inline(always)]
pub(super) fn cut(
    (start, offsets): (u64, &Row),
    mut lanes: u32,
    size: u8,
    kind: Kind,
    pieces: &mut Vec<Piece>,
) {
    let (ones, merges) = ((1_u64 << size) - 1, kind != Kind::Write);
    let address = |lanes: u32| start + u64::from(offsets[lanes.trailing_zeros() as usize % ROW]);
    let (last_whole, mut skipped) = (LINE - u64::from(size), 0);
    while lanes != 0 {
        let line = (address(lanes) + skipped) & !(LINE - 1);
        let mut piece = Piece {
            line,
            bytes: 0,
            lanes: 0,
            skipped: skipped as u8,
        };
        if skipped > 0 {
            (piece.bytes, piece.lanes) = (
                ones >> std::mem::take(&mut skipped),
                1 << lanes.trailing_zeros(),
            );
            lanes ^= piece.lanes;
        }
        while lanes != 0
            && let first @ ..LINE = address(lanes).wrapping_sub(line)
        {
            let (lane, bytes) = (lanes & lanes.wrapping_neg(), ones << first);
            if piece.bytes >> first == 0 {
                (piece.bytes, piece.lanes) = (piece.bytes | bytes, piece.lanes | lane);
            } else if !merges || bytes & !piece.bytes != 0 {
                break;
            }
            if first > last_whole {
                skipped = LINE - first;
                break;
            }
            lanes ^= lane;
        }
        pieces.push(piece);
    }
}

//! Sums of absolute differences.

use super::lanes::{Lanes, Operands};
use crate::isa::IntOp;

/// The sum over the parts of `width` bits. If `masked`, a part that is 0 in `reference` adds nothing.
fn differences(bits: u32, reference: u32, width: u32, masked: bool) -> u32 {
    let parts = |bits: u32| {
        (0..32 / width).map(move |index| bits >> (width * index) & u32::MAX >> (32 - width))
    };
    parts(bits)
        .zip(parts(reference))
        .filter(|&(_, reference)| !masked || reference != 0)
        .map(|(part, reference)| part.abs_diff(reference))
        .sum()
}

pub(super) fn compute(op: IntOp, saturates: bool, lanes: &mut Lanes) {
    let add = move |sum: u64, more: u32, width: u32| {
        let most = u64::MAX >> (64 - width);
        let sum = (sum & most) + u64::from(more);
        if saturates { sum.min(most) } else { sum & most }
    };
    // A sum of `width` bits for each window of four bytes, from byte `first` on.
    let windows = |lanes: &mut Lanes, first: u32, width: u32, masked: bool| {
        lanes.map3(move |bytes: u64, reference: u32, sums: u64| {
            let sum = |index: u32| {
                let more = differences(
                    (bytes >> (8 * (first + index))) as u32,
                    reference,
                    8,
                    masked,
                );
                add(sums >> (width * index), more, width) << (width * index)
            };
            (0..64 / width).map(sum).sum::<u64>()
        });
    };
    let (width, masked, shift) = match op {
        IntOp::QuadSad { masked } => return windows(lanes, 0, 16, masked),
        IntOp::PairSad(first) => return windows(lanes, first.into(), 32, true),
        IntOp::Sad(width) => (width.into(), false, 0),
        IntOp::SadHigh => (8, false, 16),
        IntOp::SadMasked => (8, true, 0),
        _ => unreachable!("{op:?} is no sum of differences"),
    };
    lanes.map3(move |a, b, sum: u32| {
        add(sum.into(), differences(a, b, width, masked) << shift, 32) as u32
    });
}

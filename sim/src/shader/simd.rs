//! Rows of lanes, and the choice of host instructions that work on them.

/// The lanes in a row. A wave64 is two rows.
pub(super) const ROW: usize = 32;

/// One register's value in each lane.
pub(super) type Row = [u32; ROW];

/// Each lane's bit in a mask. A loop that reads this vectorises, where one that shifts does not.
const LANE_BITS: Row = {
    let (mut bits, mut lane) = ([0; ROW], 0);
    while lane < ROW {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

/// Runs `work`, compiled for AVX2 and FMA if the host has them.
///
/// Only code that is inlined into `work` gains, hence the `#[inline(always)]` on hot paths. Without
/// FMA, `mul_add` is a library call for each lane.
#[inline(always)]
pub(super) fn accelerated<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the host has both features.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// The row whose lanes are `value(lane)`.
#[inline(always)]
pub(super) fn row_of(value: impl Fn(usize) -> u32) -> Row {
    let mut row = [0; ROW];
    for (lane, slot) in row.iter_mut().enumerate() {
        *slot = value(lane);
    }
    row
}

/// The mask of the lanes for which `holds(lane)`.
#[inline(always)]
pub(super) fn mask_of(holds: impl Fn(usize) -> bool) -> u32 {
    let mut mask = 0;
    for (lane, &bit) in LANE_BITS.iter().enumerate() {
        mask |= if holds(lane) { bit } else { 0 };
    }
    mask
}

/// Whether `mask` has `lane`.
#[inline(always)]
pub(super) fn has(mask: u32, lane: usize) -> bool {
    mask & LANE_BITS[lane] != 0
}

/// The lanes of `mask`, lowest first.
#[inline(always)]
pub(crate) fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

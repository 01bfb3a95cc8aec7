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

#[cfg(target_arch = "x86_64")]
static HAS_AVX2: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
    use std::is_x86_feature_detected as has;
    has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt")
});

/// Runs `work`, compiled for AVX2 and FMA if the host has them.
///
/// Only code that is inlined into `work` gains, hence the `#[inline(always)]` on hot paths. Without
/// FMA, `mul_add` is a library call for each lane.
#[inline(always)]
pub(super) fn accelerated<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if *HAS_AVX2 {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the host has all those features.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// A function of some banks of registers, a list of uses, and two lane masks.
pub(super) type Kernel<B, U> = Box<dyn Fn(&mut [B], &[U], u64, u64) -> u64 + Send + Sync>;

/// As [`accelerated`], for a function that is kept. The host is asked only now.
pub(super) fn accelerate<B, U, F>(work: F) -> Kernel<B, U>
where
    F: Fn(&mut [B], &[U], u64, u64) -> u64 + Send + Sync + 'static,
{
    #[cfg(target_arch = "x86_64")]
    if *HAS_AVX2 {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        fn with_avx2<B, U, F>(work: F) -> Kernel<B, U>
        where
            F: Fn(&mut [B], &[U], u64, u64) -> u64 + Send + Sync + 'static,
        {
            // A closure has the features of the function that it is written in.
            Box::new(move |banks, uses, a, b| work(banks, uses, a, b))
        }
        // SAFETY: the host has all those features.
        return unsafe { with_avx2(work) };
    }
    Box::new(work)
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

/// The row with all bits set in the lanes of `mask`. A table keeps the compiler from treating each
/// lane in a way of its own, after which nothing that uses the row would vectorise.
#[inline(always)]
pub(super) fn expand(mask: u32) -> Row {
    static OCTETS: [[u32; 8]; 256] = {
        let (mut octets, mut at) = ([[0; 8]; 256], 0);
        while at < 8 * 256 {
            octets[at / 8][at % 8] = ((at as u32 / 8) >> (at % 8) & 1).wrapping_neg();
            at += 1;
        }
        octets
    };
    let octet = |index: u32| OCTETS[usize::from((mask >> (8 * index)) as u8)];
    bytemuck::cast([octet(0), octet(1), octet(2), octet(3)])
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

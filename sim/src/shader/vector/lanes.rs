//! The inputs and outputs of one operation on a row, and typed loops over them.

use crate::shader::simd::{ROW, Row, has, mask_of};

/// Values of 16 bits are widened to 32 here, so that each operation is written once.
#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Lanes {
    /// The low and the high dwords of each source.
    pub(super) sources: [[Row; 2]; 3],
    pub(super) result: [Row; 2],
    pub(super) mask_in: u32,
    pub(super) mask_out: u32,
    /// The lanes in which each dword of the result is defined. The last speaks for `mask_out` too.
    pub(super) known: [u32; 2],
}

/// A type that a lane's dwords can be read as.
pub(super) trait Lane: Copy + 'static {
    const WIDE: bool = size_of::<Self>() == 8;
    const IS_F32: bool;
    /// A row for each of its dwords.
    type Rows: Default + AsRef<[Row]> + AsMut<[Row]>;
    fn from_bits(bits: u64) -> Self;
    fn bits(self) -> u64;

    #[inline(always)]
    fn read([low, high]: &[Row; 2], lane: usize) -> Self {
        let high = if Self::WIDE { high[lane] } else { 0 };
        Self::from_bits(u64::from(high) << 32 | u64::from(low[lane]))
    }
}

macro_rules! lane_types {
    ($($ty:ty: $from:expr, $to:expr;)*) => {$(
        impl Lane for $ty {
            const IS_F32: bool = matches!(stringify!($ty).as_bytes(), b"f32");
            type Rows = [Row; size_of::<$ty>() / 4];

            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                $from(bits as _)
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                $to(self).into()
            }
        }
    )*};
}

lane_types! {
    u32: std::convert::identity::<u32>, std::convert::identity;
    i32: u32::cast_signed, i32::cast_unsigned;
    f32: f32::from_bits, f32::to_bits;
    u64: std::convert::identity::<u64>, std::convert::identity;
    i64: u64::cast_signed, i64::cast_unsigned;
    f64: f64::from_bits, f64::to_bits;
}

/// A function of one lane, which can be kept.
pub(super) trait Formula: Copy + Send + Sync + 'static {}

impl<T: Copy + Send + Sync + 'static> Formula for T {}

/// Where an operation finds its sources and leaves its results.
pub(super) trait Operands {
    /// Sets the result from three sources and each lane's bit of `mask_in`.
    fn map_masked<A: Lane, B: Lane, C: Lane, R: Lane>(
        &mut self,
        f: impl Fn(A, B, C, bool) -> R + Formula,
    );

    /// Sets `mask_out` from the same.
    fn test_masked<A: Lane, B: Lane, C: Lane>(
        &mut self,
        f: impl Fn(A, B, C, bool) -> bool + Formula,
    );

    #[inline(always)]
    fn map3<A: Lane, B: Lane, C: Lane, R: Lane>(&mut self, f: impl Fn(A, B, C) -> R + Formula) {
        self.map_masked(
            #[inline(always)]
            move |a, b, c, _| f(a, b, c),
        );
    }

    #[inline(always)]
    fn map2<A: Lane, B: Lane, R: Lane>(&mut self, f: impl Fn(A, B) -> R + Formula) {
        self.map_masked(
            #[inline(always)]
            move |a, b, _: u32, _| f(a, b),
        );
    }

    #[inline(always)]
    fn map1<A: Lane, R: Lane>(&mut self, f: impl Fn(A) -> R + Formula) {
        self.map_masked(
            #[inline(always)]
            move |a, _: u32, _: u32, _| f(a),
        );
    }

    #[inline(always)]
    fn test2<A: Lane, B: Lane>(&mut self, f: impl Fn(A, B) -> bool + Formula) {
        self.test_masked(
            #[inline(always)]
            move |a, b, _: u32, _| f(a, b),
        );
    }
}

impl Operands for Lanes {
    #[inline(always)]
    fn map_masked<A: Lane, B: Lane, C: Lane, R: Lane>(
        &mut self,
        f: impl Fn(A, B, C, bool) -> R + Formula,
    ) {
        self.map_borrowing(f);
    }

    #[inline(always)]
    fn test_masked<A: Lane, B: Lane, C: Lane>(
        &mut self,
        f: impl Fn(A, B, C, bool) -> bool + Formula,
    ) {
        let [a, b, c] = &self.sources;
        self.mask_out = mask_of(
            #[inline(always)]
            |lane| {
                f(
                    A::read(a, lane),
                    B::read(b, lane),
                    C::read(c, lane),
                    has(self.mask_in, lane),
                )
            },
        );
    }
}

impl Lanes {
    /// As `map_masked`, for any function.
    #[inline(always)]
    pub(super) fn map_borrowing<A: Lane, B: Lane, C: Lane, R: Lane>(
        &mut self,
        f: impl Fn(A, B, C, bool) -> R,
    ) {
        let ([a, b, c], [low, high]) = (&self.sources, &mut self.result);
        for lane in 0..ROW {
            let bits = f(
                A::read(a, lane),
                B::read(b, lane),
                C::read(c, lane),
                has(self.mask_in, lane),
            )
            .bits();
            low[lane] = bits as u32;
            if R::WIDE {
                high[lane] = (bits >> 32) as u32;
            }
        }
    }

    /// As `map3`, without a copy of the loop for each `f`: for what is rare or cannot be vectorised.
    #[inline(never)]
    pub(super) fn map_slowly<A: Lane, B: Lane, R: Lane>(&mut self, f: fn(A, B, A) -> R) {
        self.map3(f);
    }
}

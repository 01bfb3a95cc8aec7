//! Vector code over `f32` and `f16` elements, for the widest instructions that the CPU has.
//!
//! The arithmetic is `pulp`'s. Its own dispatch leaves F16C off at the AVX2 level, which would make
//! every conversion a call.

use std::ops::Deref;

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use half::f16;

use crate::ops::FloatType;
use crate::tensor::Float;

/// The most `f32` in a vector of any level.
pub const MOST_LANES: usize = 16;

/// Code to compile once for each level. `run`, and all that it calls, must be `#[inline(always)]`.
pub trait Vectorized {
    type Output;
    fn run<L: Level>(self, simd: Simd<L>) -> Self::Output;
}

#[cfg(test)]
thread_local! {
    /// Has this thread run plain code for 4 lanes, or for 16 as with AVX-512, whatever the CPU has.
    pub static FORCED_LANES: std::cell::Cell<Option<usize>> = const { std::cell::Cell::new(None) };
}

/// Runs code at the best level of this CPU.
#[inline]
pub fn dispatch<V: Vectorized>(code: V) -> V::Output {
    #[cfg(test)]
    match FORCED_LANES.get() {
        Some(MOST_LANES) => return code.run(Simd(pulp::Scalar512b)),
        Some(_) => return portable(code),
        None => {}
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("f16c") {
        match pulp::Arch::new() {
            pulp::Arch::V4(level) => return Level::enter(Simd(level), code),
            pulp::Arch::V3(level) => return Level::enter(Simd(level), code),
            _ => {}
        }
    }
    portable(code)
}

/// Runs code with no instructions beyond the target's baseline.
pub fn portable<V: Vectorized>(code: V) -> V::Output {
    code.run(Simd(pulp::Scalar128b))
}

/// An instruction set.
pub trait Level: pulp::Simd {
    const IS_AVX2: bool = false;

    /// Runs code in a function of its own, which may use the level's instructions.
    #[inline(never)]
    fn enter<V: Vectorized>(simd: Simd<Self>, code: V) -> V::Output {
        code.run(simd)
    }

    /// Every other lane of two vectors, from the first on.
    #[inline(always)]
    fn evens(_: Simd<Self>, pair: [Self::f32s; 2]) -> Self::f32s {
        let mut vector = [Self::f32s::zeroed()];
        let lanes: &mut [f32] = cast_slice_mut(&mut vector);
        for (lane, [even, _]) in lanes.iter_mut().zip(cast_slice(&pair).as_chunks().0) {
            *lane = *even;
        }
        vector[0]
    }

    /// The lanes of two vectors in turn.
    #[inline(always)]
    fn interleave(_: Simd<Self>, pair: [Self::f32s; 2]) -> [Self::f32s; 2] {
        let mut mixed = [Self::f32s::zeroed(); 2];
        let (lanes, from): (&mut [f32], &[f32]) = (cast_slice_mut(&mut mixed), cast_slice(&pair));
        for (at, lane) in lanes.iter_mut().enumerate() {
            *lane = from[at % 2 * Simd::<Self>::LANES + at / 2];
        }
        mixed
    }

    /// Converts the first lanes' worth of `halves`.
    #[inline(always)]
    fn widen(_: Simd<Self>, halves: &[f16]) -> Self::f32s {
        let mut vector = [Self::f32s::zeroed()];
        let lanes: &mut [f32] = cast_slice_mut(&mut vector);
        for (lane, half) in lanes.iter_mut().zip(&halves[..Simd::<Self>::LANES]) {
            *lane = half.to_f32();
        }
        vector[0]
    }

    /// Rounds to the nearest, into the first lanes' worth of `halves`.
    #[inline(always)]
    fn narrow(_: Simd<Self>, vector: Self::f32s, halves: &mut [f16]) {
        for (half, &lane) in (halves[..Simd::<Self>::LANES].iter_mut()).zip(cast_slice(&[vector])) {
            *half = f16::from_f32(lane);
        }
    }
}

impl Level for pulp::Scalar128b {}
#[cfg(test)]
impl Level for pulp::Scalar512b {}

/// Proof that the CPU has a level, and its conversions. It derefs to `pulp`'s arithmetic.
#[derive(Clone, Copy)]
pub struct Simd<L>(L);

impl<L> Deref for Simd<L> {
    type Target = L;

    #[inline(always)]
    fn deref(&self) -> &L {
        &self.0
    }
}

impl<L: Level> Simd<L> {
    /// The `f32` in a vector.
    pub const LANES: usize = size_of::<L::f32s>() / size_of::<f32>();

    /// The first [`Self::LANES`] of `values`.
    #[inline(always)]
    pub fn load<T: Float>(self, values: &[T]) -> L::f32s {
        let values = &values[..Self::LANES];
        match const { FloatType::of(T::DTYPE) } {
            FloatType::F32 => bytemuck::pod_read_unaligned(cast_slice(values)),
            FloatType::F16 => L::widen(self, cast_slice(values)),
        }
    }

    /// Writes the first [`Self::LANES`] of `values`.
    #[inline(always)]
    pub fn store<T: Float>(self, values: &mut [T], vector: L::f32s) {
        let values = &mut values[..Self::LANES];
        match const { FloatType::of(T::DTYPE) } {
            FloatType::F32 => values.copy_from_slice(cast_slice(&[vector])),
            FloatType::F16 => L::narrow(self, vector, cast_slice_mut(values)),
        }
    }

    /// The first of `values`, in every lane.
    #[inline(always)]
    pub fn load_one<T: Float>(self, values: &[T]) -> L::f32s {
        self.splat_f32s(values[0].to_f64() as f32)
    }

    /// Writes the first of `values`.
    #[inline(always)]
    pub fn store_one<T: Float>(self, values: &mut [T], vector: L::f32s) {
        values[0] = T::from_f64(cast_slice::<_, f32>(&[vector])[0].into());
    }

    /// Up to [`Self::LANES`] values, and then zeros.
    #[inline(always)]
    pub fn load_tail<T: Float>(self, values: &[T]) -> L::f32s {
        let mut padded = [T::zeroed(); MOST_LANES];
        padded[..values.len()].copy_from_slice(values);
        self.load(&padded)
    }

    /// Writes up to [`Self::LANES`] values.
    #[inline(always)]
    pub fn store_tail<T: Float>(self, values: &mut [T], vector: L::f32s) {
        let mut padded = [T::zeroed(); MOST_LANES];
        self.store(&mut padded, vector);
        values.copy_from_slice(&padded[..values.len()]);
    }
}

/// Asks for the cache lines of `count` values from `first` on. Any address is harmless.
#[inline(always)]
pub fn prefetch<T>(first: *const T, count: usize) {
    let mut done = 0;
    while done < count * size_of::<T>() {
        let _line = first.cast::<i8>().wrapping_add(done);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has SSE, and a prefetch never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line);
        }
        done += 64;
    }
}

/// Copies between slices of one length, rounding to the nearest where it narrows.
pub fn convert<A: Float, B: Float>(from: &[A], to: &mut [B]) {
    assert_eq!(from.len(), to.len());
    if A::DTYPE == B::DTYPE {
        to.copy_from_slice(cast_slice(from));
    } else {
        dispatch(Conversion(from, to));
    }
}

struct Conversion<'a, A, B>(&'a [A], &'a mut [B]);

impl<A: Float, B: Float> Vectorized for Conversion<'_, A, B> {
    type Output = ();

    #[inline(always)]
    fn run<L: Level>(self, simd: Simd<L>) {
        let mut from = self.0.chunks_exact(Simd::<L>::LANES);
        let mut to = self.1.chunks_exact_mut(Simd::<L>::LANES);
        for (from, to) in from.by_ref().zip(to.by_ref()) {
            simd.store(to, simd.load(from));
        }
        if !from.remainder().is_empty() {
            simd.store_tail(to.into_remainder(), simd.load_tail(from.remainder()));
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::{cast, cast_slice, pod_read_unaligned};
    use pulp::x86::{V3, V4};

    use super::{Level, Simd, Vectorized, f16};

    #[target_feature(enable = "avx2,bmi1,bmi2,f16c,fma,lzcnt,popcnt")]
    fn with_f16c<V: Vectorized>(code: V, simd: Simd<V3>) -> V::Output {
        code.run(simd)
    }

    #[target_feature(enable = "avx512bw,avx512cd,avx512dq,avx512vl,bmi1,bmi2,lzcnt,popcnt")]
    fn with_avx512<V: Vectorized>(code: V, simd: Simd<V4>) -> V::Output {
        code.run(simd)
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn evens_of_16([low, high]: [__m256; 2]) -> __m256d {
        let by_halves = _mm256_shuffle_ps::<0b10_00_10_00>(low, high);
        _mm256_permute4x64_pd::<0b11_01_10_00>(cast(by_halves))
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    fn evens_of_32([low, high]: [__m512; 2]) -> __m512 {
        let lanes: [u32; 16] = std::array::from_fn(|lane| 2 * lane as u32);
        _mm512_permutex2var_ps(low, cast(lanes), high)
    }

    macro_rules! level {
        ($level:ty, $lanes:literal, $enter:ident, $evens:ident, $widen:ident, $narrow:ident) => {
            impl Level for $level {
                const IS_AVX2: bool = $lanes == 8;

                #[inline(never)]
                fn enter<V: Vectorized>(simd: Simd<Self>, code: V) -> V::Output {
                    // SAFETY: only `dispatch` makes a `Simd`, once it has detected the instructions.
                    unsafe { $enter(code, simd) }
                }

                #[inline(always)]
                fn evens(_: Simd<Self>, pair: [Self::f32s; 2]) -> Self::f32s {
                    // SAFETY: as above.
                    cast(unsafe { $evens(cast(pair)) })
                }

                #[inline(always)]
                fn widen(_: Simd<Self>, halves: &[f16]) -> Self::f32s {
                    let halves = pod_read_unaligned(cast_slice(&halves[..$lanes]));
                    // SAFETY: as above.
                    cast(unsafe { $widen(halves) })
                }

                #[inline(always)]
                fn narrow(_: Simd<Self>, vector: Self::f32s, halves: &mut [f16]) {
                    // SAFETY: as above.
                    let narrow = unsafe { $narrow::<_MM_FROUND_TO_NEAREST_INT>(cast(vector)) };
                    halves[..$lanes].copy_from_slice(&cast::<_, [f16; $lanes]>(narrow));
                }
            }
        };
    }
    level!(
        V3,
        8,
        with_f16c,
        evens_of_16,
        _mm256_cvtph_ps,
        _mm256_cvtps_ph
    );
    level!(
        V4,
        16,
        with_avx512,
        evens_of_32,
        _mm512_cvtph_ps,
        _mm512_cvtps_ph
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversions_agree_with_scalar_ones_at_the_best_level_and_the_portable_one() {
        let halves: Vec<_> = (0..u16::MAX).map(f16::from_bits).collect();
        let halves: Vec<_> = halves.into_iter().filter(|half| !half.is_nan()).collect();
        // Each lies between two f16, or past the largest.
        let floats = Vec::from_iter(halves[1..].iter().map(|half| half.to_f32() * 1.0007));
        for is_portable in [false, true] {
            let (mut wide, mut narrow) = (vec![0f32; halves.len()], vec![f16::NAN; floats.len()]);
            if is_portable {
                portable(Conversion(&halves, &mut wide));
                portable(Conversion(&floats, &mut narrow));
            } else {
                convert(&halves, &mut wide);
                convert(&floats, &mut narrow);
            }
            assert!(wide.into_iter().eq(halves.iter().map(|it| it.to_f32())));
            assert!((narrow.into_iter()).eq(floats.iter().map(|&it| f16::from_f32(it))));
        }
    }
}

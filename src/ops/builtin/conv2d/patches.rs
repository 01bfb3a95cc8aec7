//! The matrix of a convolution's patches, which exists only a few panels at a time.

use bytemuck::{cast_slice, pod_read_unaligned};

use super::Axis;
use crate::ops::cpu::matrix::{MOST_TERMS, Panels, Right};
use crate::ops::cpu::simd::{self, Level, MOST_LANES, Simd};
use crate::tensor::Float;

/// How early a panel's pixels are asked for again, by when they have left the first-level cache.
const PANELS_AHEAD: usize = 2;

/// A number for each pixel of a vector.
type Pixels = [u32; MOST_LANES];

/// A row for each tap, and a column for each output pixel from `first_pixel` on.
pub struct Patches<'a, T> {
    /// The channels of one group of one image.
    pub image: &'a [T],
    pub axes: [Axis; 2],
    pub first_pixel: usize,
}

/// An index into the image, and its coordinates. Those in the padding wrap around, as their sums do.
#[derive(Clone, Copy, Default)]
struct Position<T> {
    at: T,
    y: T,
    x: T,
}

impl<T: Float> Right for Patches<'_, T> {
    #[inline(always)]
    fn pack<L: Level>(&self, simd: Simd<L>, panels: &mut Panels) {
        let ([y, x], mut taps) = (self.axes, [Position::default(); MOST_TERMS]);
        let taps = &mut taps[..panels.terms.len()];
        let (first, out_width) = (panels.terms.start, x.output());
        let (mut channel, mut r, mut s) = (
            first / x.taps / y.taps,
            first / x.taps % y.taps,
            first % x.taps,
        );
        for tap in &mut *taps {
            let (down, across) = (r * y.dilation, s * x.dilation);
            let at = (channel * y.input + down) * x.input + across;
            *tap = Position {
                at: at as u32,
                y: down as u32,
                x: across as u32,
            };
            (r, s) = if s + 1 < x.taps {
                (r, s + 1)
            } else {
                (r + 1, 0)
            };
            (channel, r) = if r < y.taps {
                (channel, r)
            } else {
                (channel + 1, 0)
            };
        }

        let (mut row, mut column) = (self.first_pixel / out_width, self.first_pixel % out_width);
        let next_block = (panels.columns.div_ceil(out_width) * y.stride).wrapping_mul(x.input);
        let lanes = Simd::<L>::LANES;
        for panel in 0..panels.columns.div_ceil(2 * lanes) {
            let (mut halves, mut is_inside) = ([Position::<Pixels>::default(); 2], true);
            for (half, pixel) in (0..2 * lanes).map(|it| (it / lanes, it % lanes)) {
                let top = (row * y.stride).wrapping_sub(y.pad);
                let left = (column * x.stride).wrapping_sub(x.pad);
                let corners = &mut halves[half];
                corners.at[pixel] = top.wrapping_mul(x.input).wrapping_add(left) as u32;
                (corners.y[pixel], corners.x[pixel]) = (top as u32, left as u32);
                is_inside &= y.holds_filter_at(top) & x.holds_filter_at(left);
                (row, column) = if column + 1 < out_width {
                    (row, column + 1)
                } else {
                    (row + 1, 0)
                };
            }
            let has_step = |step: u32| {
                let is_even = |at: &Pixels| {
                    (0..lanes).all(|it| at[it].wrapping_sub(at[0]) == step * it as u32)
                };
                halves.iter().all(|corners| is_even(&corners.at))
            };
            let lines = panels.panel_mut::<L>(panel);
            match (has_step(1), has_step(2), is_inside) {
                (true, _, true) => {
                    self.gather::<L, 1, false>(simd, &halves, taps, lines, next_block)
                }
                (true, _, false) => {
                    self.gather::<L, 1, true>(simd, &halves, taps, lines, next_block)
                }
                (_, true, true) => {
                    self.gather::<L, 2, false>(simd, &halves, taps, lines, next_block)
                }
                (_, true, false) => {
                    self.gather::<L, 2, true>(simd, &halves, taps, lines, next_block)
                }
                _ => self.gather::<L, 0, true>(simd, &halves, taps, lines, next_block),
            }
        }
    }
}

impl<T: Float> Patches<'_, T> {
    /// Fills a panel. A constant `STEP` between the pixels of each half of a line makes that half a load
    /// and perhaps a shuffle; 0 stands for any other. `next_block` is how much further on the next will read.
    #[inline(always)]
    fn gather<L: Level, const STEP: usize, const PADS: bool>(
        &self,
        simd: Simd<L>,
        halves: &[Position<Pixels>; 2],
        taps: &[Position<u32>],
        lines: &mut [[L::f32s; 2]],
        next_block: usize,
    ) {
        let (image, lanes) = (self.image, Simd::<L>::LANES);
        let vector =
            |pixels: &Pixels| -> L::u32s { pod_read_unaligned(cast_slice(&pixels[..lanes])) };
        let starts = [0, 1].map(|half| {
            (
                halves[half].at[0],
                vector(&halves[half].y),
                vector(&halves[half].x),
            )
        });
        let height = simd.splat_u32s(self.axes[0].input as u32);
        let width = simd.splat_u32s(self.axes[1].input as u32);
        let later = image.as_ptr().wrapping_add(next_block);
        let soon = image.as_ptr().wrapping_add(PANELS_AHEAD * 2 * lanes * STEP);
        for (line, tap) in lines.iter_mut().zip(taps) {
            // The CPU does not foresee so many short runs.
            let first = starts[0].0.wrapping_add(tap.at) as usize;
            simd::prefetch(later.wrapping_add(first), 1);
            simd::prefetch(soon.wrapping_add(first), 1);
            for half in 0..2 {
                let (at, top, left) = starts[half];
                let at = at.wrapping_add(tap.at) as usize;
                let mut seen = match (STEP, image.get(at..at + STEP * lanes)) {
                    (1, Some(run)) => simd.load(run),
                    (2, Some(run)) => L::evens(simd, [simd.load(run), simd.load(&run[lanes..])]),
                    _ => simd.load(&scattered(image, &halves[half].at[..lanes], tap.at)),
                };
                if PADS {
                    let y = simd.add_u32s(top, simd.splat_u32s(tap.y));
                    let x = simd.add_u32s(left, simd.splat_u32s(tap.x));
                    let is_inside = simd.and_m32s(
                        simd.less_than_u32s(y, height),
                        simd.less_than_u32s(x, width),
                    );
                    seen = simd.select_f32s(is_inside, seen, simd.splat_f32s(0.0));
                }
                line[half] = seen;
            }
        }
    }
}

#[cold]
fn scattered<T: Float>(image: &[T], corners: &[u32], tap: u32) -> [T; MOST_LANES] {
    let mut seen = [T::zeroed(); MOST_LANES];
    for (seen, corner) in seen.iter_mut().zip(corners) {
        if let Some(&value) = image.get(corner.wrapping_add(tap) as usize) {
            *seen = value;
        }
    }
    seen
}

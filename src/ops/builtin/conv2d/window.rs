//! The part of an image that a rectangle of outputs sees, laid out so that each tap reads it in place.
//!
//! Rows are copied with their padding, and with a stride they are dealt into *strips* of every
//! `stride`th pixel. Taps that fall on the same strip share it, each at its own shift.

use std::ops::Range;

use super::Axis;
use crate::ops::cpu::matrix::{Lines, MOST_TERMS, Right, even_share};
use crate::ops::cpu::scratch::with_aligned_floats;
use crate::ops::cpu::simd::{self, Level, MOST_LANES, Simd, Vectorized};
use crate::tensor::Float;

/// As a right operand, it has a term for each tap of each channel, and a column for each output.
pub struct Window<'a, T> {
    /// The channels of one group of one image.
    pub image: &'a [T],
    pub axes: [Axis; 2],
    /// The rows and the columns of the output.
    pub outputs: [Range<usize>; 2],
}

/// How some taps are laid out along one axis.
#[derive(Clone, Copy)]
struct Strips {
    axis: Axis,
    /// The pixel that the first tap sees at the first output. The padding before the image is negative.
    origin: isize,
    count: usize,
    /// How much further along its strip a tap reads than the one `count` before it.
    shift: usize,
    length: usize,
}

impl Strips {
    fn new(axis: Axis, taps: &Range<usize>, outputs: &Range<usize>, may_share: bool) -> Self {
        let returns = |count: &usize| (count * axis.dilation).is_multiple_of(axis.stride);
        let shift = |count| count * axis.dilation / axis.stride;
        let period = (1..taps.len()).find(returns);
        let count = period.filter(|&it| may_share && shift(it) < outputs.len());
        let count = count.unwrap_or(taps.len());
        Self {
            axis,
            origin: (outputs.start * axis.stride + taps.start * axis.dilation) as isize
                - axis.pad as isize,
            count,
            shift: shift(count),
            length: outputs.len() + (taps.len() - 1) / count * shift(count),
        }
    }

    /// The strip of a tap, and where it starts there.
    fn place(self, tap: usize) -> [usize; 2] {
        [tap % self.count, tap / self.count * self.shift]
    }

    /// The part of a strip that is on the image, and the pixel at the start of that.
    fn inside(self, strip: usize) -> (Range<usize>, usize) {
        let Axis {
            input,
            stride,
            dilation,
            ..
        } = self.axis;
        let first = self.origin + (strip * dilation) as isize;
        let reaching = |pixel: isize| {
            ((pixel - first).max(0) as usize)
                .div_ceil(stride)
                .min(self.length)
        };
        let start = reaching(0);
        (
            start..reaching(input as isize),
            (first + (start * stride) as isize).max(0) as usize,
        )
    }
}

impl<T: Float> Right for Window<'_, T> {
    /// Whole channels if one fits, or else whole rows of a filter if one does.
    fn next_pass(&self, done: usize, all: usize) -> usize {
        let row = self.axes[1].taps;
        let (unit, whole) = match self.axes[0].taps * row {
            channel @ ..=MOST_TERMS => (channel, all),
            channel if row <= MOST_TERMS => (row, channel),
            _ => (1, row),
        };
        even_share((whole - done % whole) / unit, MOST_TERMS / unit) * unit
    }

    fn with_lines<L: Level>(
        &self,
        simd: Simd<L>,
        terms: Range<usize>,
        _: Range<usize>,
        borrower: impl FnOnce(&Lines),
    ) {
        let ([y, x], [rows, columns]) = (self.axes, &self.outputs);
        let coordinates = |term| {
            [
                term / x.taps / y.taps,
                term / x.taps % y.taps,
                term % x.taps,
            ]
        };
        let [first, last] = [terms.start, terms.end - 1].map(coordinates);
        let [channels, down, across] = [0, 1, 2].map(|axis| first[axis]..last[axis] + 1);
        // Strips that are not shared have no gap between their rows, so a vector may run on into the next.
        let is_whole = rows.len() == 1 || columns.len().is_multiple_of(Simd::<L>::LANES);
        let strips @ [tall, wide] = [
            Strips::new(y, &down, rows, true),
            Strips::new(x, &across, columns, is_whole),
        ];
        let plane = tall.length * wide.length;
        let (taps, channel) = (down.len() * across.len(), tall.count * wide.count * plane);
        let offsets = &mut [0; MOST_TERMS][..terms.len()];
        for (tap, offset) in offsets[..taps].iter_mut().enumerate() {
            let [upper, row] = tall.place(tap / across.len());
            let [left, column] = wide.place(tap % across.len());
            *offset = ((upper * wide.count + left) * plane + row * wide.length + column) as u32;
        }
        for term in taps..terms.len() {
            offsets[term] = offsets[term - taps] + channel as u32;
        }
        with_aligned_floats(channels.len() * channel + MOST_LANES, |room| {
            let image = self.image;
            L::enter(
                simd,
                Copying {
                    image,
                    channels,
                    strips,
                    room,
                },
            );
            let run = if rows.len() == 1 {
                wide.length
            } else {
                columns.len()
            };
            borrower(&Lines::new(room, offsets, [run, wide.length]));
        });
    }
}

struct Copying<'a, T> {
    image: &'a [T],
    channels: Range<usize>,
    strips: [Strips; 2],
    /// With a vector to spare, since each store may run on into what is written next.
    room: &'a mut [f32],
}

impl<T: Float> Vectorized for Copying<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<L: Level>(self, simd: Simd<L>) {
        let Self {
            image,
            channels,
            strips: [tall, wide],
            room,
        } = self;
        let (lanes, step) = (Simd::<L>::LANES, wide.axis.stride);
        let (area, plane) = (tall.axis.input * wide.axis.input, tall.length * wide.length);
        let mut start = 0;
        for channel in channels {
            for upper in 0..tall.count {
                let (rows, top) = tall.inside(upper);
                for left in 0..wide.count {
                    let (columns, first) = wide.inside(left);
                    let mut written = start;
                    for (number, row) in rows.clone().enumerate().filter(|_| !columns.is_empty()) {
                        let to = start + row * wide.length + columns.start;
                        clear(simd, room, written..to);
                        let from =
                            channel * area + (top + number * tall.axis.stride) * wide.axis.input;
                        let (from, into) = (&image[from + first..], &mut room[to..]);
                        if left == 0 {
                            // The CPU does not foresee the jump to the next channel.
                            simd::prefetch(
                                from.as_ptr().wrapping_add(area),
                                columns.len() * step.min(2),
                            );
                        }
                        let vectors = columns.len().div_ceil(lanes);
                        let (sources, targets) = (
                            from.get(..vectors * lanes * step),
                            &mut into[..vectors * lanes],
                        );
                        match (step, sources) {
                            (1, Some(from)) => {
                                for (from, to) in from
                                    .chunks_exact(lanes)
                                    .zip(targets.chunks_exact_mut(lanes))
                                {
                                    simd.store(to, simd.load(from));
                                }
                            }
                            (2, Some(from)) => {
                                for (from, to) in from
                                    .chunks_exact(2 * lanes)
                                    .zip(targets.chunks_exact_mut(lanes))
                                {
                                    simd.store(
                                        to,
                                        L::evens(
                                            simd,
                                            [simd.load(from), simd.load(&from[lanes..])],
                                        ),
                                    );
                                }
                            }
                            _ => {
                                for (at, to) in targets[..columns.len()].iter_mut().enumerate() {
                                    *to = from[at * step].to_f64() as f32;
                                }
                            }
                        }
                        written = to + columns.len();
                    }
                    start += plane;
                    clear(simd, room, written..start);
                }
            }
        }
        clear(simd, room, start..start + 1);
    }
}

/// Zeroes a range, and up to a vector beyond it.
#[inline(always)]
fn clear<L: Level>(simd: Simd<L>, room: &mut [f32], range: Range<usize>) {
    let mut at = range.start;
    while at < range.end {
        simd.store(&mut room[at..], simd.splat_f32s(0.0));
        at += Simd::<L>::LANES;
    }
}

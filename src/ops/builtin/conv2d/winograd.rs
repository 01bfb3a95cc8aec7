//! Filters of 3x3 by Winograd's F(2x2, 3x3), which takes 16 products for four outputs in place of 36
//! (Lavin and Gray, Fast Algorithms for Convolutional Neural Networks).
//!
//! Each 4x4 patch of the image and each filter is transformed to 16 *points*. Each point is a product
//! over the channels, and the 16 sums are transformed to a 2x2 tile of the output.

use std::ops::Range;

use super::window::Window;
use super::{Axis, Conv2d, cpu};
use crate::ops::Form;
use crate::ops::builtin::sums::Sums;
use crate::ops::cpu::matrix::{
    Block, Blocking, Lines, Matrix, Product, Right, WHOLE_TILES, evenly_spaced,
};
use crate::ops::cpu::scratch::with_aligned_floats;
use crate::ops::cpu::simd::{self, Level, Simd, Vectorized};
use crate::ops::cpu::threads;
use crate::tensor::{Float, Slice};

const POINTS: usize = 16;
/// With fewer channels or filters in a group, the transforms cost more than they save.
const LEAST_SIDE: usize = 8;
/// With more, sums of quarters would not be exact on the integers that candidates are checked with.
const MOST_CHANNELS: usize = 1024;
/// With more, the transformed filters would take over 64 MiB.
const MOST_KERNELS: usize = 1 << 20;
/// The tiles that are multiplied at a time.
const TILES: usize = 128;
/// The filters whose sums wait for their transform together.
const FILTERS: usize = WHOLE_TILES[0];
/// Spare floats after each point, which keep the 16 in different sets of a cache.
const SPARE: usize = 16;

pub fn applies(op: &Conv2d) -> bool {
    let is_plain = |axis: Axis| (axis.taps, axis.stride, axis.dilation) == (3, 1, 1);
    let [channels, filters] = op.group();
    is_plain(op.y)
        && is_plain(op.x)
        && (LEAST_SIDE..=MOST_CHANNELS).contains(&channels)
        && filters >= LEAST_SIDE
        && channels * op.filters <= MOST_KERNELS
}

pub fn run<T: Float>(op: &Conv2d, form: Form, inputs: &[Slice], output: &mut [T]) {
    if output.is_empty() {
        return;
    }
    let [channels, filters] = op.group();
    let (row_pair, across) = (2 * op.x.output(), op.x.output().div_ceil(2));
    let blocking = Blocking::balanced(
        op.images * op.groups,
        [filters, op.pixels()],
        [
            [cpu::MOST_FILTERS, (TILES / across).max(1) * row_pair],
            [FILTERS, row_pair],
        ],
        output.len() * op.sum_length(),
    );
    with_aligned_floats(POINTS * op.filters * channels, |weights| {
        transform_filters(inputs[1].of::<T>(), weights);
        let sum = |block: &mut Block<f32>| {
            // An infinity would spread to NaN, and a transform can overflow where the sum does not.
            if !simd::dispatch(Sum::<T>::new(op, inputs[0], weights, block)) {
                cpu::sum::<T>(op, inputs, block);
            }
        };
        op.epilogue()
            .run(form, inputs, (output, false), blocking, sum);
    });
}

/// Gives each point a matrix of filters by channels.
fn transform_filters<T: Float>(filters: &[T], points: &mut [f32]) {
    let spread = |[a, b, c]: [f32; 3], to: usize| [a, (a + c + b) * 0.5, (a + c - b) * 0.5, c][to];
    let kernels = filters.as_chunks::<9>().0;
    let fill = |(row, points): (usize, &mut [f32])| {
        for (at, kernel) in kernels.iter().enumerate() {
            let down = |x: usize| {
                spread(
                    [x, 3 + x, 6 + x].map(|tap| kernel[tap].to_f64() as f32),
                    row,
                )
            };
            let line = [0, 1, 2].map(down);
            (0..4).for_each(|column| points[column * kernels.len() + at] = spread(line, column));
        }
    };
    threads::share(points.chunks_mut(4 * kernels.len()).enumerate(), fill);
}

/// Fills a block of whole rows, the first of which is even. Says whether all of it is finite.
struct Sum<'a, 'b, T> {
    op: &'a Conv2d,
    image: &'a [T],
    /// From the block's first filter on.
    weights: &'a [f32],
    block: &'a mut Block<'b, f32>,
}

impl<'a, 'b, T: Float> Sum<'a, 'b, T> {
    fn new(
        op: &'a Conv2d,
        x: Slice<'a>,
        weights: &'a [f32],
        block: &'a mut Block<'b, f32>,
    ) -> Self {
        let (image, filter) = cpu::operands(op, x, block);
        let weights = &weights[filter * op.group()[0]..];
        Self {
            op,
            image,
            weights,
            block,
        }
    }

    /// The same for some rows and columns of tiles.
    fn tiles<L: Level>(&mut self, simd: Simd<L>, outputs: [Range<usize>; 2]) -> bool {
        let (op, panel) = (self.op, 2 * Simd::<L>::LANES);
        let (channels, tiles) = (op.group()[0], outputs[0].len() * outputs[1].len());
        let columns = tiles.next_multiple_of(panel);
        let window = Window {
            image: self.image,
            axes: [op.y, op.x].map(|axis| Axis {
                taps: 4,
                stride: 2,
                ..axis
            }),
            outputs,
        };
        let [patch_pitch, sum_pitch] = [channels, FILTERS].map(|rows| rows * columns + SPARE);
        with_aligned_floats(POINTS * (patch_pitch + sum_pitch), |room| {
            let (patches, sums) = room.split_at_mut(POINTS * patch_pitch);
            let mut done = 0;
            while done < POINTS * channels {
                let terms = done..done + window.next_pass(done, POINTS * channels);
                done = terms.end;
                let own = terms.start / POINTS..terms.end / POINTS;
                window.with_lines(simd, terms, 0..tiles, |lines| {
                    L::enter(
                        simd,
                        Forward {
                            lines,
                            own,
                            shape: [channels, tiles],
                            patches,
                        },
                    );
                });
            }

            let offsets = &mut [0; MOST_CHANNELS][..channels];
            let lines = Lines::new(
                patches,
                evenly_spaced(offsets, panel),
                [panel, channels * panel],
            );
            let (filters, mut is_finite) = (self.block.shape()[0], true);
            for first in (0..filters).step_by(FILTERS) {
                let own = first..filters.min(first + FILTERS);
                for (point, sums) in sums.chunks_mut(sum_pitch).enumerate() {
                    let left = Matrix {
                        values: &self.weights[(point * op.filters + first) * channels..],
                        strides: [channels, 1],
                    };
                    let sums =
                        &mut Block::whole(&mut sums[..own.len() * columns], [own.len(), columns]);
                    Product::new(left, lines.over(&patches[point * patch_pitch..]), channels)
                        .write(sums);
                }
                for filter in own {
                    let backward = Backward {
                        sums: &sums[(filter - first) * columns..],
                        pitch: sum_pitch,
                        tiles: &window.outputs,
                        width: op.x.output(),
                        pixels: self.block.row(filter),
                    };
                    is_finite &= L::enter(simd, backward);
                }
            }
            is_finite
        })
    }
}

impl<T: Float> Vectorized for Sum<'_, '_, T> {
    type Output = bool;

    fn run<L: Level>(mut self, simd: Simd<L>) -> bool {
        let (width, first) = (self.op.x.output(), self.block.origin()[2]);
        let rows = first / width / 2..((first + self.block.shape()[1]) / width).div_ceil(2);
        let across = width.div_ceil(2);
        (0..across)
            .step_by(TILES)
            .all(|left| self.tiles(simd, [rows.clone(), left..across.min(left + TILES)]))
    }
}

/// Transforms the patches of some channels, into the packed panels of each point.
struct Forward<'a> {
    lines: &'a Lines<'a>,
    own: Range<usize>,
    /// All the channels, and the tiles.
    shape: [usize; 2],
    patches: &'a mut [f32],
}

#[inline(always)]
fn forward<L: Level>(simd: Simd<L>, [a, b, c, d]: [L::f32s; 4]) -> [L::f32s; 4] {
    [
        simd.sub_f32s(a, c),
        simd.add_f32s(b, c),
        simd.sub_f32s(c, b),
        simd.sub_f32s(b, d),
    ]
}

impl Vectorized for Forward<'_> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "indices of registers")]
    fn run<L: Level>(self, simd: Simd<L>) {
        let Self {
            lines,
            own,
            shape: [channels, tiles],
            patches,
        } = self;
        let (lanes, pitch) = (Simd::<L>::LANES, patches.len() / POINTS);
        for (number, channel) in own.enumerate() {
            let mut starts = lines.starts::<L>();
            for vector in 0..2 * tiles.div_ceil(2 * lanes) {
                let (mut rows, start) = ([[simd.splat_f32s(0.0); 4]; 4], starts.take());
                if vector * lanes < tiles {
                    for y in 0..4 {
                        for x in 0..4 {
                            rows[y][x] = lines.load(simd, number * POINTS + 4 * y + x, start);
                        }
                        rows[y] = forward(simd, rows[y]);
                    }
                }
                let at = ((vector / 2 * channels + channel) * 2 + vector % 2) * lanes;
                for x in 0..4 {
                    let column = forward(simd, [rows[0][x], rows[1][x], rows[2][x], rows[3][x]]);
                    for y in 0..4 {
                        simd.store(&mut patches[(4 * y + x) * pitch + at..], column[y]);
                    }
                }
            }
        }
    }
}

/// Transforms the sums of one filter into its pixels, and says whether they are finite.
struct Backward<'a> {
    sums: &'a [f32],
    /// From one point to the next.
    pitch: usize,
    tiles: &'a [Range<usize>; 2],
    width: usize,
    /// Whole rows, from the first of the tiles' on.
    pixels: &'a mut [f32],
}

#[inline(always)]
fn backward<L: Level>(simd: Simd<L>, [a, b, c, d]: [L::f32s; 4]) -> [L::f32s; 2] {
    [
        simd.add_f32s(simd.add_f32s(a, b), c),
        simd.sub_f32s(simd.sub_f32s(b, c), d),
    ]
}

impl Vectorized for Backward<'_> {
    type Output = bool;

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "indices of registers")]
    fn run<L: Level>(self, simd: Simd<L>) -> bool {
        let Self {
            sums,
            pitch,
            tiles: [rows, columns],
            width,
            pixels,
        } = self;
        let (lanes, zero) = (Simd::<L>::LANES, simd.splat_f32s(0.0));
        // Stays zero until it meets an infinity or a NaN.
        let mut alarm = zero;
        // The upper and the lower pixels of all the tiles.
        let mut lines = [[0.0; 2 * TILES]; 2];
        for at in (0..rows.len() * columns.len()).step_by(lanes) {
            let mut halves = [[zero; 4]; 2];
            for x in 0..4 {
                let mut column = [zero; 4];
                for y in 0..4 {
                    column[y] = simd.load(&sums[(4 * y + x) * pitch + at..]);
                }
                [halves[0][x], halves[1][x]] = backward(simd, column);
            }
            for y in 0..2 {
                let [left, right] = backward(simd, halves[y]);
                alarm = simd.mul_add_e_f32s(simd.add_f32s(left, right), zero, alarm);
                // Adding 0 makes any zero +0, as on the other paths.
                let [low, high] = L::interleave(
                    simd,
                    [simd.add_f32s(left, zero), simd.add_f32s(right, zero)],
                );
                simd.store(&mut lines[y][2 * at..], low);
                simd.store(&mut lines[y][2 * at + lanes..], high);
            }
        }
        let own = 2 * columns.start..width.min(2 * columns.end);
        for (y, row) in pixels.chunks_mut(width).enumerate() {
            row[own.clone()]
                .copy_from_slice(&lines[y % 2][y / 2 * 2 * columns.len()..][..own.len()]);
        }
        simd.reduce_sum_f32s(alarm) == 0.0
    }
}

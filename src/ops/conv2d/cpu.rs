//! Convolution on the CPU: each thread gathers a cache-sized block of patches and multiplies it.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::{Axis, Conv2d};
use crate::ops::Form;
use crate::ops::floats::with_floats;
use crate::ops::judge::Sums;
use crate::ops::matrix::{Block, Blocking, Matrix};
use crate::ops::simd::convert;
use crate::tensor::{DType, Float, Slice};

/// A block of patches is this many output pixels by this many taps: 288 KiB, which stays in the L2 cache.
const BLOCK_PIXELS: usize = 256;
const BLOCK_TAPS: usize = 288;
/// Their sums take up to 512 KiB.
const BLOCK_FILTERS: usize = 512;
/// Small groups have longer blocks, up to this many pixels, so that a product repays its call.
const MOST_PIXELS: usize = 1024;

pub fn run<T: Float>(op: &Conv2d, form: Form, inputs: &[Slice], output: &mut [T]) {
    if output.is_empty() {
        return;
    }
    let (x, taps, [channels, filters]) = (inputs[0].of::<T>(), op.sum_length(), op.group());
    let group_length = channels * op.y.input * op.x.input;
    let weights = Matrix::new(inputs[1].of::<T>(), [op.filters, taps], [taps, 1]);
    let sum = |sums: &mut Block<f32>, parallel| {
        // There is a matrix for each group of each image.
        let ([matrix, row, first_pixel], [rows, width]) = (sums.origin(), sums.shape());
        let image = &x[matrix * group_length..][..group_length];
        let first_filter = matrix % op.groups * filters + row;
        with_floats(taps.min(BLOCK_TAPS) * width, |patches| {
            for first_tap in (0..taps.max(1)).step_by(BLOCK_TAPS) {
                let depth = BLOCK_TAPS.min(taps - first_tap);
                gather_taps(
                    op,
                    image,
                    first_tap,
                    first_pixel,
                    patches[..depth * width].chunks_mut(width),
                );
                let patches = Matrix::new(patches, [depth, width], [width, 1]);
                let multiply = if first_tap == 0 {
                    Block::set_product
                } else {
                    Block::add_product
                };
                let weights = weights.part([first_filter, first_tap], [rows, depth]);
                weights.widened(|weights| multiply(sums, 1.0, weights, patches, parallel));
            }
        });
    };
    let is_small = taps.max(filters) * MOST_PIXELS <= BLOCK_PIXELS * BLOCK_TAPS / 2;
    let block = [
        BLOCK_FILTERS,
        if is_small { MOST_PIXELS } else { BLOCK_PIXELS },
    ];
    let blocking = Blocking::new([filters, op.pixels()], block, output.len() * taps);
    op.epilogue()
        .run(form, inputs, (output, false), blocking, sum);
}

/// Fills a row for each tap from `first_tap` on.
fn gather_taps<'a, T: Float>(
    op: &Conv2d,
    image: &[T],
    first_tap: usize,
    first_pixel: usize,
    rows: impl Iterator<Item = &'a mut [f32]>,
) {
    let mut narrow = [T::zeroed(); MOST_PIXELS];
    for (tap, row) in (first_tap..).zip(rows) {
        if T::DTYPE == DType::F32 {
            gather(op, image, tap, first_pixel, cast_slice_mut(row));
        } else {
            gather(op, image, tap, first_pixel, &mut narrow[..row.len()]);
            convert(&narrow[..row.len()], row);
        }
    }
}

/// Fills `row` with what one tap sees at each of a run of output pixels.
fn gather<T: Float>(op: &Conv2d, image: &[T], tap: usize, first_pixel: usize, mut row: &mut [T]) {
    let (y, x) = (op.y, op.x);
    let (channel, tap_y, tap_x) = (tap / (y.taps * x.taps), tap / x.taps % y.taps, tap % x.taps);
    let (inside_y, inside_x, out_width) = (inside(y, tap_y), inside(x, tap_x), x.output());
    let (mut out_y, mut out_x) = (first_pixel / out_width, first_pixel % out_width);
    while !row.is_empty() {
        let line;
        (line, row) = row.split_at_mut(row.len().min(out_width - out_x));
        let end = out_x + line.len();
        let (from, to) = (
            inside_x.start.clamp(out_x, end),
            inside_x.end.clamp(out_x, end),
        );
        if inside_y.contains(&out_y) && from < to {
            let input_y = out_y * y.stride + tap_y * y.dilation - y.pad;
            let input_x = from * x.stride + tap_x * x.dilation - x.pad;
            line[..from - out_x].fill(T::zeroed());
            line[to - out_x..].fill(T::zeroed());
            let source = &image[(channel * y.input + input_y) * x.input + input_x..];
            copy_strided(source, x.stride, &mut line[from - out_x..to - out_x]);
        } else {
            line.fill(T::zeroed());
        }
        (out_y, out_x) = (out_y + 1, 0);
    }
}

/// The output positions at which a tap falls on the image rather than on padding.
fn inside(axis: Axis, tap: usize) -> Range<usize> {
    let reaching = |edge: usize| {
        edge.saturating_sub(tap * axis.dilation)
            .div_ceil(axis.stride)
    };
    reaching(axis.pad)..reaching(axis.pad + axis.input)
}

fn copy_strided<T: Copy>(source: &[T], stride: usize, line: &mut [T]) {
    // The last element stands apart, as the source may end before a whole stride does.
    let Some((last, rest)) = line.split_last_mut() else {
        return;
    };
    *last = source[rest.len() * stride];
    match stride {
        1 => rest.copy_from_slice(&source[..rest.len()]),
        // A constant stride lets the compiler use shuffles.
        2 => rest
            .iter_mut()
            .zip(source.as_chunks::<2>().0)
            .for_each(|(to, from)| *to = from[0]),
        _ => rest
            .iter_mut()
            .zip(source.iter().step_by(stride))
            .for_each(|(to, from)| *to = *from),
    }
}

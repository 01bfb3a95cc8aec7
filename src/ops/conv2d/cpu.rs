//! Convolution on the CPU: each thread gathers a cache-sized block of patches and multiplies it.

use std::cell::Cell;
use std::ops::Range;

use rayon::prelude::*;

use super::{Axis, Conv2d};
use crate::ops::judge::Sums;
use crate::ops::matrix::{Columns, Matrix, PARALLEL_PRODUCTS};

/// A block is this many output pixels by this many taps: 288 KiB, which stays in the L2 cache.
const BLOCK_PIXELS: usize = 256;
const BLOCK_TAPS: usize = 288;

thread_local! {
    static PATCHES: Cell<Vec<f32>> = const { Cell::new(Vec::new()) };
}

pub fn run(op: &Conv2d, inputs: &[&[f32]], output: &mut [f32]) {
    if output.is_empty() {
        return;
    }
    let (pixels, taps) = (op.pixels(), op.sum_length());
    let image_length = inputs[0].len() / op.images;
    let parallel = output.len() * taps >= PARALLEL_PRODUCTS;
    let mut blocks = Vec::new();
    for (image, planes) in output.chunks_mut(op.filters * pixels).enumerate() {
        let image = &inputs[0][image * image_length..][..image_length];
        let columns = Columns::blocks(planes, pixels, BLOCK_PIXELS);
        blocks.extend(
            (0..)
                .step_by(BLOCK_PIXELS)
                .zip(columns)
                .map(|(first, block)| (image, first, block)),
        );
    }

    // With fewer blocks than threads, the threads share each product instead.
    let across_blocks = parallel && blocks.len() >= rayon::current_num_threads();
    let compute = |(image, first_pixel, mut block): (&[f32], usize, Columns)| {
        for filter in 0..op.filters {
            // Adding +0 makes every zero +0, as on the other paths.
            block
                .row(filter)
                .fill(inputs.get(2).map_or(0.0, |bias| bias[filter] + 0.0));
        }
        let width = block.width();
        // Taken rather than borrowed: a thread that waits in rayon may start another block.
        let mut patches = PATCHES.take();
        patches.resize(BLOCK_PIXELS * BLOCK_TAPS, 0.0);
        for first_tap in (0..taps).step_by(BLOCK_TAPS) {
            let depth = BLOCK_TAPS.min(taps - first_tap);
            for (tap, row) in (first_tap..first_tap + depth).zip(patches.chunks_mut(width)) {
                gather(op, image, tap, first_pixel, row);
            }
            let weights = Matrix::new(&inputs[1][first_tap..], [op.filters, depth], [taps, 1]);
            let patches = Matrix::new(&patches, [depth, width], [width, 1]);
            block.add_product(1.0, weights, patches, parallel && !across_blocks);
        }
        PATCHES.set(patches);
    };
    if across_blocks {
        blocks.into_par_iter().for_each(compute);
    } else {
        blocks.into_iter().for_each(compute);
    }
}

/// Fills `row` with what one tap sees at each of a run of output pixels.
fn gather(op: &Conv2d, image: &[f32], tap: usize, first_pixel: usize, mut row: &mut [f32]) {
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
            line[..from - out_x].fill(0.0);
            line[to - out_x..].fill(0.0);
            let source = &image[(channel * y.input + input_y) * x.input + input_x..];
            copy_strided(source, x.stride, &mut line[from - out_x..to - out_x]);
        } else {
            line.fill(0.0);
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

fn copy_strided(source: &[f32], stride: usize, line: &mut [f32]) {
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

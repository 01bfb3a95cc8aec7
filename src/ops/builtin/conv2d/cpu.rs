//! Convolution on the CPU, as a product of the filters and a [`Window`] on the image.

use super::window::Window;
use super::{Axis, Conv2d};
use crate::ops::Form;
use crate::ops::builtin::sums::Sums;
use crate::ops::cpu::matrix::{Block, Blocking, MOST_TERMS, Matrix, Packed, Product, WHOLE_TILES};
use crate::tensor::{Float, Slice};

pub(super) const MOST_FILTERS: usize = 1024;
/// What a window may take of the second-level cache: 304 KiB.
const WINDOW_FLOATS: usize = 256 * MOST_TERMS;
const MOST_PIXELS: usize = 2048;

pub fn run<T: Float>(op: &Conv2d, form: Form, inputs: &[Slice], output: &mut [T]) {
    if output.is_empty() {
        return;
    }
    let (width, taps) = (op.x.output(), op.sum_length());
    // At worst each tap across has a strip of its own.
    let sharing_a_row = match op.y.dilation {
        1 => (op.y.taps / op.y.stride).min(MOST_TERMS / op.x.taps).max(1),
        _ => 1,
    };
    let pixels = (WINDOW_FLOATS * sharing_a_row / taps.clamp(1, MOST_TERMS)).min(MOST_PIXELS);
    let [filter_grain, pixel_grain] = WHOLE_TILES;
    let (pixels, grain) = match width <= pixels && !is_pointwise(op) {
        true => (pixels / width * width, width),
        false => (pixels, pixel_grain),
    };
    let blocking = Blocking::balanced(
        op.images * op.groups,
        [op.group()[1], op.pixels()],
        [[MOST_FILTERS, pixels], [filter_grain, grain]],
        output.len() * taps,
    );
    let sum = |sums: &mut Block<f32>| sum::<T>(op, inputs, sums);
    op.epilogue()
        .run(form, inputs, (output, false), blocking, sum);
}

/// Whether the image is the right operand as it is.
fn is_pointwise(op: &Conv2d) -> bool {
    let copies = |axis: Axis| (axis.taps, axis.stride, axis.pad) == (1, 1, 0);
    copies(op.y) && copies(op.x)
}

/// The channels that a block sees, and its first filter. There is a matrix for each group of each image.
pub(super) fn operands<'a, T: Float>(
    op: &Conv2d,
    x: Slice<'a>,
    block: &Block<f32>,
) -> (&'a [T], usize) {
    let ([matrix, row, _], [channels, filters]) = (block.origin(), op.group());
    let length = channels * op.y.input * op.x.input;
    (
        &x.of()[matrix * length..][..length],
        matrix % op.groups * filters + row,
    )
}

/// Fills a block with its sums.
pub(super) fn sum<T: Float>(op: &Conv2d, inputs: &[Slice], block: &mut Block<f32>) {
    let ((image, filter), terms) = (operands::<T>(op, inputs[0], block), op.sum_length());
    let weights = Matrix {
        values: inputs[1].of::<T>(),
        strides: [terms, 1],
    };
    let (left, first) = (weights.starting_at(filter, 0), block.origin()[2]);
    if is_pointwise(op) {
        let channels = Matrix {
            values: image,
            strides: [op.pixels(), 1],
        };
        let right = Packed::new(channels.starting_at(0, first), block.shape()[0]);
        return Product::new(left, right, terms).write(block);
    }
    let (width, pixels, mut done) = (op.x.output(), block.shape()[1], 0);
    while done < pixels {
        let (y, x, rest) = (
            (first + done) / width,
            (first + done) % width,
            pixels - done,
        );
        let outputs = match x == 0 && rest >= width {
            true => [y..y + rest / width, 0..width],
            false => [y..y + 1, x..width.min(x + rest)],
        };
        let end = done + outputs[0].len() * outputs[1].len();
        let axes = [op.y, op.x];
        Product::new(
            left,
            Window {
                image,
                axes,
                outputs,
            },
            terms,
        )
        .write(&mut block.columns(done..end));
        done = end;
    }
}

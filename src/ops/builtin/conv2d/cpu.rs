//! Convolution on the CPU: each thread gathers a cache-sized block of patches and multiplies it.

use super::Conv2d;
use super::patches::Patches;
use crate::ops::Form;
use crate::ops::builtin::sums::Sums;
use crate::ops::cpu::matrix::{Block, Blocking, Matrix, Product};
use crate::tensor::{Float, Slice};

/// Filters and output pixels. The patches of a block take up to 305 KiB of the second-level cache.
const BLOCK: [usize; 2] = [1024, 256];

pub fn run<T: Float>(op: &Conv2d, form: Form, inputs: &[Slice], output: &mut [T]) {
    if output.is_empty() {
        return;
    }
    let (x, taps, [channels, filters]) = (inputs[0].of::<T>(), op.sum_length(), op.group());
    let group_length = channels * op.y.input * op.x.input;
    let weights = Matrix {
        values: inputs[1].of::<T>(),
        strides: [taps, 1],
    };
    let sum = |sums: &mut Block<f32>| {
        // There is a matrix for each group of each image.
        let [matrix, row, first_pixel] = sums.origin();
        let product = Product {
            scale: 1.0,
            left: weights.starting_at(matrix % op.groups * filters + row, 0),
            right: Patches {
                image: &x[matrix * group_length..][..group_length],
                axes: [op.y, op.x],
                first_pixel,
            },
            terms: taps,
            adds: false,
        };
        product.write(sums);
    };
    let (count, shape) = (op.images * op.groups, [filters, op.pixels()]);
    let blocking = Blocking::balanced(count, shape, BLOCK, output.len() * taps);
    op.epilogue()
        .run(form, inputs, (output, false), blocking, sum);
}

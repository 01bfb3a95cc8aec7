//! Convolution from its definition. It shares no indexing with the code that it judges.

use super::Conv2d;
use crate::ops::builtin::Activation;
use crate::ops::builtin::sums::Sums;
use crate::ops::check::reference::{Bounded, Expected, integer_sum};
use crate::tensor::DType;

/// Each tap of a group's filters as (channel of `x`, row, column), in the order that `w` stores them.
fn taps(op: &Conv2d, group: usize) -> impl Iterator<Item = [usize; 3]> {
    let (rows, columns) = (op.y.taps, op.x.taps);
    (group * op.channels / op.groups..(group + 1) * op.channels / op.groups)
        .flat_map(move |c| (0..rows).flat_map(move |r| (0..columns).map(move |s| [c, r, s])))
}

/// What a tap sees at an output position (image, row, column).
fn seen(
    op: &Conv2d,
    x: &[f32],
    [channel, r, s]: [usize; 3],
    [image, row, column]: [usize; 3],
) -> f32 {
    let row = (row * op.y.stride + r * op.y.dilation).checked_sub(op.y.pad);
    let column = (column * op.x.stride + s * op.x.dilation).checked_sub(op.x.pad);
    match (row, column) {
        (Some(row), Some(column)) if row < op.y.input && column < op.x.input => {
            x[((image * op.channels + channel) * op.y.input + row) * op.x.input + column]
        }
        _ => 0.0,
    }
}

fn element(op: &Conv2d, inputs: &[&[f32]], index: usize) -> Expected {
    let (height, width) = (op.y.output(), op.x.output());
    let plane = index / (height * width);
    let (filter, position) = (
        plane % op.filters,
        [plane / op.filters, index / width % height, index % width],
    );
    let weights = &inputs[1][filter * (inputs[1].len() / op.filters)..];
    let seen =
        taps(op, filter * op.groups / op.filters).map(|tap| seen(op, inputs[0], tap, position));
    let mut expected = op.sum_of(weights.iter().copied().zip(seen));
    if op.has_bias {
        expected.add_product(1.0, inputs[2][filter]);
    }
    expected
}

fn total(op: &Conv2d, inputs: &[&[f32]]) -> i128 {
    let (height, width, per_filter) = (op.y.output(), op.x.output(), taps(op, 0).count());
    let positions = || {
        (0..op.images)
            .flat_map(|n| (0..height).flat_map(move |y| (0..width).map(move |x| [n, y, x])))
    };
    let of_group = |group: usize| {
        let filters = group * op.filters / op.groups..(group + 1) * op.filters / op.groups;
        taps(op, group).enumerate().map(move |(at, tap)| {
            integer_sum(
                filters
                    .clone()
                    .map(|filter| inputs[1][filter * per_filter + at]),
            ) * integer_sum(positions().map(|position| seen(op, inputs[0], tap, position)))
        })
    };
    // With no channels, any number of groups divides them.
    let products = (0..op.groups.min(op.channels)).flat_map(of_group);
    let bias = inputs
        .get(2)
        .map_or(0, |bias| integer_sum(bias.iter().copied()));
    products.sum::<i128>() + bias * (op.images * height * width) as i128
}

impl Sums for Conv2d {
    fn sum_length(&self) -> usize {
        self.channels / self.groups * self.y.taps * self.x.taps
    }

    fn may_use_matrix_cores(&self) -> bool {
        self.dtype == DType::F16
    }

    fn summed_axis(&self) -> [usize; 2] {
        [
            (self.y.input * self.x.input).max(1),
            self.channels / self.groups,
        ]
    }

    fn expected(&self, inputs: &[&[f32]], index: usize) -> Expected {
        element(self, inputs, index)
    }

    fn finished(&self, inputs: &[&[f32]], index: usize, sum: Expected) -> Bounded {
        self.epilogue().reference(inputs, index, sum)
    }

    fn with_integer_scales(&self) -> Self {
        Self {
            batch_norm: None,
            activation: Activation::None,
            ..*self
        }
    }

    fn expected_total(&self, inputs: &[&[f32]]) -> i128 {
        total(self, inputs)
    }
}

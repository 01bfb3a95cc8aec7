//! Convolution from its definition. It shares no indexing with the code that it judges.

use rayon::prelude::*;

use super::Conv2d;
use crate::ops::Op;
use crate::ops::builtin::Activation;
use crate::ops::builtin::sums::Sums;
use crate::ops::check::judge::ByElement;
use crate::ops::check::reference::{Bounded, Expected, integer_sum, relative_error};
use crate::tensor::{DType, Slice};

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

/// The weights of an element's filter, its number, and the element's position.
fn locate<'a>(op: &Conv2d, w: &'a [f32], index: usize) -> (&'a [f32], usize, [usize; 3]) {
    let (height, width) = (op.y.output(), op.x.output());
    let plane = index / (height * width);
    let filter = plane % op.filters;
    let position = [plane / op.filters, index / width % height, index % width];
    (&w[filter * (w.len() / op.filters)..], filter, position)
}

/// All that the filters of a group see at a position.
fn patch(op: &Conv2d, x: &[f32], group: usize, position: [usize; 3]) -> Vec<f32> {
    let mut patch = Vec::with_capacity(op.sum_length());
    taps(op, group).for_each(|tap| patch.push(seen(op, x, tap, position)));
    patch
}

fn element(op: &Conv2d, inputs: &[&[f32]], index: usize) -> Expected {
    let (_, filter, position) = locate(op, inputs[1], index);
    element_over(
        op,
        inputs,
        index,
        &patch(op, inputs[0], filter * op.groups / op.filters, position),
    )
}

fn element_over(op: &Conv2d, inputs: &[&[f32]], index: usize, patch: &[f32]) -> Expected {
    let (weights, filter, _) = locate(op, inputs[1], index);
    let mut expected = Expected::dot(&weights[..patch.len()], patch, op.may_use_matrix_cores());
    if op.has_bias {
        expected.add_product(1.0, inputs[2][filter]);
    }
    expected
}

/// Winograd's method also multiplies each weight by the other pixels under the filter, in terms that
/// cancel only if nothing rounds. This is the most that their rounding adds to an element's error.
fn winograd_error(op: &Conv2d, inputs: &[&[f32]], index: usize) -> f64 {
    /// Along one axis, for an output at an even and at an odd place: the weight that a tap meets each pixel with.
    const MEETINGS: [[[f64; 3]; 3]; 2] = [
        [[1.0, 1.0, 2.0], [0.0, 1.0, 1.0], [0.0, 1.0, 1.0]],
        [[1.0, 1.0, 0.0], [1.0, 1.0, 0.0], [2.0, 1.0, 1.0]],
    ];
    /// Four in the filter's transform, two in the image's and four in the output's.
    const TRANSFORM_ROUNDINGS: usize = 10;
    let (weights, filter, position @ [_, row, column]) = locate(op, inputs[1], index);
    let (down, across) = (MEETINGS[row % 2], MEETINGS[column % 2]);
    let mut magnitude = 0.0;
    for ([channel, r, s], weight) in taps(op, filter * op.groups / op.filters).zip(weights) {
        // Halving a weight may underflow.
        let weight = f64::from(weight.abs()) + f64::from(f32::MIN_POSITIVE);
        for [y, x] in (0..9).map(|at| [at / 3, at % 3]) {
            let pixel = seen(op, inputs[0], [channel, y, x], position).abs();
            magnitude += down[r][y] * across[s][x] * weight * f64::from(pixel);
        }
    }
    relative_error(op.channels / op.groups + TRANSFORM_ROUNDINGS) * magnitude
}

pub fn of_winograd(op: Conv2d, inputs: &[Slice]) -> ByElement<Bounded> {
    ByElement::new(
        op.outputs().remove(0),
        op.sum_length(),
        inputs,
        move |inputs, index| {
            let mut sum = element(&op, inputs, index);
            sum.allow(winograd_error(&op, inputs, index));
            op.finished(inputs, index, sum)
        },
    )
}

fn total(op: &Conv2d, inputs: &[&[f32]]) -> i128 {
    let (height, width, per_filter) = (op.y.output(), op.x.output(), taps(op, 0).count());
    let positions = || {
        (0..op.images)
            .flat_map(|n| (0..height).flat_map(move |y| (0..width).map(move |x| [n, y, x])))
    };
    let of_group = |group: usize| {
        let filters = group * op.filters / op.groups..(group + 1) * op.filters / op.groups;
        Vec::from_iter(taps(op, group))
            .into_par_iter()
            .enumerate()
            .map(move |(at, tap)| {
                integer_sum(
                    filters
                        .clone()
                        .map(|filter| inputs[1][filter * per_filter + at]),
                ) * integer_sum(positions().map(|position| seen(op, inputs[0], tap, position)))
            })
    };
    // With no channels, any number of groups divides them.
    let products = (0..op.groups.min(op.channels))
        .into_par_iter()
        .flat_map(of_group);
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

    /// The filters of a group share each patch.
    fn sample(&self, inputs: &[&[f32]], indices: Vec<usize>) -> Vec<(usize, Bounded)> {
        let placed = |index| {
            let (_, filter, position) = locate(self, inputs[1], index);
            (filter * self.groups / self.filters, position, index)
        };
        let mut places = Vec::from_par_iter(indices.into_par_iter().map(placed));
        places.par_sort_unstable();
        let sharing = places.par_chunk_by(|a, b| (a.0, a.1) == (b.0, b.1));
        let mut sample = Vec::from_par_iter(sharing.flat_map_iter(|places| {
            let patch = patch(self, inputs[0], places[0].0, places[0].1);
            let sum = move |index| element_over(self, inputs, index, &patch);
            places
                .iter()
                .map(move |&(.., index)| (index, self.finished(inputs, index, sum(index))))
        }));
        sample.par_sort_unstable_by_key(|it| it.0);
        sample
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

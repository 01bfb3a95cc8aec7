//! A product and its epilogue on the CPU.

use bytemuck::cast_slice_mut;

use super::{Epilogue, Steps};
use crate::ops::cpu::matrix::{Block, Blocking};
use crate::ops::cpu::scratch::with_floats;
use crate::ops::cpu::simd::convert;
use crate::ops::cpu::threads;
use crate::ops::{FloatType, Form};
use crate::tensor::{Float, Slice};

/// Elements of a pass for one thread at a time.
const THREAD_BLOCK: usize = 1 << 16;

/// The steps with their numbers as `f32`, one for each channel.
#[derive(Clone, Copy)]
struct Prepared<'a> {
    steps: Steps,
    /// Channels, and the elements after which the channel changes.
    layout: [usize; 2],
    bias: &'a [f32],
    /// The factor that scale and variance fold into, the shift and the mean.
    batch_norm: [&'a [f32]; 3],
}

impl Prepared<'_> {
    /// Applies the steps to a run of the output that starts at `first`.
    fn apply(&self, first: usize, values: &mut [f32]) {
        let ([channels, run], mut done) = (self.layout, 0);
        let by_channel = self.steps.bias.is_some() || self.steps.batch_norm.is_some();
        while by_channel && done < values.len() {
            let (at, rest) = (first + done, &mut values[done..]);
            let channel = at / run % channels;
            if run == 1 && self.steps.batch_norm.is_none() {
                let pairs = rest.iter_mut().zip(&self.bias[channel..]);
                done += pairs.len();
                pairs.for_each(|(value, bias)| *value += bias);
                continue;
            }
            let length = rest.len().min(run - at % run);
            if self.steps.bias.is_some() {
                let bias = self.bias[channel];
                rest[..length].iter_mut().for_each(|value| *value += bias);
            }
            if self.steps.batch_norm.is_some() {
                let [factor, shift, mean] = self.batch_norm.map(|row| row[channel]);
                (rest[..length].iter_mut())
                    .for_each(|value| *value = (*value - mean) * factor + shift);
            }
            done += length;
        }
        self.steps.activation.apply(values);
    }

    /// One pass in place.
    fn pass(&self, values: &mut [f32]) {
        in_blocks(values, |first, values| self.apply(first, values));
    }

    /// One pass from one array to another.
    fn pass_into<T: Float>(&self, from: &[f32], to: &mut [T]) {
        /// Stays in the L1 cache.
        const PIECE: usize = 2048;
        in_blocks(to, |first, to| {
            let mut room = [0.0; PIECE];
            for (at, to) in (first..).step_by(PIECE).zip(to.chunks_mut(PIECE)) {
                let room = &mut room[..to.len()];
                room.copy_from_slice(&from[at..][..to.len()]);
                self.apply(at, room);
                convert(room, to);
            }
        });
    }
}

fn in_blocks<T: Send>(values: &mut [T], work: impl Fn(usize, &mut [T]) + Sync) {
    let blocks = values.chunks_mut(THREAD_BLOCK).enumerate();
    threads::share(blocks, |(index, block)| work(index * THREAD_BLOCK, block));
}

impl Epilogue {
    /// Computes the output. `sum` fills a block with its sums.
    /// If `reads_output`, the block starts with what the output held.
    ///
    /// Fused, each block goes through the steps while it is in the cache.
    pub fn run<T: Float>(
        &self,
        form: Form,
        inputs: &[Slice],
        (output, reads_output): (&mut [T], bool),
        blocking: Blocking,
        sum: impl Fn(&mut Block<f32>) + Sync,
    ) {
        let sum_all = |sums: &mut [f32]| blocking.for_each(sums, |mut block| sum(&mut block));
        let sum_apart = |output: &[T], sums: &mut [f32]| {
            if reads_output {
                convert(output, sums);
            }
            sum_all(sums);
        };
        self.prepared::<T>(inputs, |all| {
            let mut passes = self
                .steps
                .one_by_one()
                .into_iter()
                .map(|steps| Prepared { steps, ..all });
            match (form, const { FloatType::of(T::DTYPE) }) {
                (Form::Fused, FloatType::F32) => {
                    blocking.for_each(cast_slice_mut(output), |mut block| {
                        sum(&mut block);
                        if self.steps != Steps::default() {
                            (0..block.shape()[0])
                                .for_each(|row| all.apply(block.index_of(row), block.row(row)));
                        }
                    })
                }
                (Form::Fused, _) => blocking.for_each(output, |mut block| {
                    let [rows, columns] = block.shape();
                    with_floats(rows * columns, |room| {
                        let mut sums = block.like(room);
                        if reads_output {
                            (0..rows).for_each(|row| convert(block.row(row), sums.row(row)));
                        }
                        sum(&mut sums);
                        for row in 0..rows {
                            all.apply(block.index_of(row), sums.row(row));
                            convert(sums.row(row), block.row(row));
                        }
                    });
                }),
                (Form::Separate, FloatType::F32) => {
                    sum_all(cast_slice_mut(output));
                    passes.for_each(|pass| pass.pass(cast_slice_mut(output)));
                }
                (Form::Separate, _) => with_floats(output.len(), |sums| {
                    let last = passes.next_back().unwrap_or(all);
                    sum_apart(output, sums);
                    passes.for_each(|pass| pass.pass(sums));
                    last.pass_into(sums, output);
                }),
                (Form::Naive, _) => {
                    let (last, mut sums) =
                        (passes.next_back().unwrap_or(all), vec![0.0; output.len()]);
                    sum_apart(output, &mut sums);
                    for pass in passes {
                        let mut fresh = vec![0.0; sums.len()];
                        pass.pass_into(&sums, &mut fresh);
                        sums = fresh;
                    }
                    last.pass_into(&sums, output);
                }
            }
        });
    }

    fn prepared<T: Float>(&self, inputs: &[Slice], with: impl FnOnce(Prepared)) {
        let [_, channels, run] = self.shape;
        let (bias, batch_norm) = (self.steps.bias, self.steps.batch_norm);
        let lengths = [
            bias.map_or(0, |_| channels),
            batch_norm.map_or(0, |_| channels),
        ];
        with_floats(lengths[0] + 4 * lengths[1], |room| {
            let (wide_bias, rows) = room.split_at_mut(lengths[0]);
            if let Some(input) = bias {
                convert(inputs[input].of::<T>(), wide_bias);
            }
            if let Some((input, epsilon)) = batch_norm {
                convert(inputs[input].of::<T>(), rows);
                (0..channels).for_each(|at| rows[at] /= (rows[3 * channels + at] + epsilon).sqrt());
            }
            with(Prepared {
                steps: self.steps,
                layout: [channels, run],
                bias: wide_bias,
                batch_norm: [0, 1, 2].map(|row| &rows[row * lengths[1]..][..lengths[1]]),
            });
        });
    }
}

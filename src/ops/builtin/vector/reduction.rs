//! Sums over whole vectors: of products for `dot`, and of squares for `nrm2`.

use std::ops::Range;

use super::{GATHER_BLOCK, THREAD_BLOCK, Vector};
use crate::kernel::Shader;
use crate::ops::cpu::simd::{self, Level, Simd, Vectorized};
use crate::ops::cpu::threads;
use crate::ops::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use crate::ops::{Array, Dispatch, FloatType, Plan};
use crate::path::Limits;
use crate::tensor::{DType, Float};

/// Enough work-groups to fill any GPU, and few enough for one more to add up their sums.
const MOST_GROUPS: usize = 1024;
/// What an invocation sums at least, to repay the sum across its work-group.
const LEAST_QUADS: usize = 4;
/// A sum of squares in this range has lost nothing that matters to overflow or underflow.
const SAFE_SQUARES: Range<f32> = 1e-24..f32::INFINITY;

/// What `shaders/reduce.comp` sums.
#[derive(Clone, Copy, PartialEq)]
enum Terms {
    Products,
    Squares,
    PartialSums,
}

pub fn shader(float: FloatType, width: u32) -> Shader {
    float
        .shader("reduce", include_str!("../../../../shaders/reduce.comp"))
        .specialized([width])
}

/// The dot product of two vectors, or the norm of one. They are the inputs.
pub fn plan(vectors: &[Vector], mut float: FloatType, width: u32, limits: &Limits) -> Plan {
    let (mut plan, result) = (Plan::default(), vectors.len());
    let is_norm = vectors.len() == 1;
    let mut terms = if is_norm {
        Terms::Squares
    } else {
        Terms::Products
    };
    let mut operands = [0, result - 1].map(|input| (input, vectors[input]));
    loop {
        let [(x_place, x), (y_place, y)] = operands;
        let rounds = x.n.div_ceil(4 * width as usize);
        let quads_each = rounds
            .div_ceil(MOST_GROUPS)
            .max(LEAST_QUADS)
            .min(limits.sum_length);
        let groups = rounds.div_ceil(quads_each).max(1);
        let target = if groups == 1 {
            result
        } else {
            plan.scratch
                .push(Array::new("partial sums", DType::F32, [groups, 4]));
            result + plan.scratch.len()
        };
        let parameters = [
            &[x.n as u32, quads_each as u32][..],
            &x.walk(),
            &y.walk(),
            &[terms as u32, (groups == 1).into(), is_norm.into()],
        ]
        .concat();
        let work_per_group = 8 * quads_each as u64 * u64::from(width) * WORK_PER_ELEMENT_MOVED;
        plan.dispatches.extend(
            group_runs(groups, work_per_group, limits).map(|run| Dispatch {
                shader: shader(float, width),
                arrays: vec![x_place, y_place, target],
                groups: [run.len() as u32, 1, 1],
                push_constants: [&[run.start][..], &parameters].concat(),
                work: run.len() as u64 * work_per_group,
                step: None,
            }),
        );
        if groups == 1 {
            return plan;
        }
        (terms, float) = (Terms::PartialSums, FloatType::F32);
        operands = [(target, Vector::new(4 * groups, 1, 0)); 2];
    }
}

/// The dot product on the CPU.
pub fn dot<T: Float>([x, y]: [Vector; 2], arrays: [&[T]; 2]) -> f32 {
    let sum = in_blocks(x.n, |block| {
        if x.inc == 1 && y.inc == 1 {
            return products(&arrays[0][block.clone()], &arrays[1][block]).into();
        }
        let (mut sum, [mut x_room, mut y_room]) = (0.0, [[T::zeroed(); GATHER_BLOCK]; 2]);
        Vector::each_run(block, false, |run| {
            let x = x.gather(arrays[0], run.clone(), &mut x_room);
            sum += f64::from(products(x, y.gather(arrays[1], run, &mut y_room)));
        });
        sum
    });
    sum as f32
}

/// The norm on the CPU. Only a run whose squares leave the range of `f32` is summed again, in `f64`.
pub fn norm<T: Float>(x: Vector, array: &[T]) -> f32 {
    let sum = in_blocks(x.n, |block| {
        let (mut sum, mut room) = (0.0, [T::zeroed(); GATHER_BLOCK]);
        Vector::each_run(block, x.inc == 1, |run| {
            let values = x.gather(array, run, &mut room);
            sum += match products(values, values) {
                squares if SAFE_SQUARES.contains(&squares) => squares.into(),
                _ => values
                    .iter()
                    .map(|value| value.to_f64().powi(2))
                    .sum::<f64>(),
            };
        });
        sum
    });
    sum.sqrt() as f32
}

fn in_blocks(n: usize, sum: impl Fn(Range<usize>) -> f64 + Sync) -> f64 {
    if n <= 2 * THREAD_BLOCK {
        return sum(0..n);
    }
    // Added in order, so that the answer does not depend on which thread came first.
    let mut sums = vec![0.0; n.div_ceil(THREAD_BLOCK)];
    threads::share(
        sums.iter_mut().zip((0..n).step_by(THREAD_BLOCK)),
        |(own, first)| {
            *own = sum(first..n.min(first + THREAD_BLOCK));
        },
    );
    sums.iter().sum()
}

fn products<T: Float>(x: &[T], y: &[T]) -> f32 {
    simd::dispatch(Products(x, y))
}

struct Products<'a, T>(&'a [T], &'a [T]);

impl<T: Float> Vectorized for Products<'_, T> {
    type Output = f32;

    #[inline(always)]
    fn run<L: Level>(self, simd: Simd<L>) -> f32 {
        /// Sums side by side, which hide the latency of a multiply-add.
        const CHAINS: usize = 4;
        let lanes = Simd::<L>::LANES;
        let mut sums = [simd.splat_f32s(0.0); CHAINS];
        let [mut x, mut y] = [self.0, self.1].map(|values| values.chunks_exact(CHAINS * lanes));
        for (x, y) in x.by_ref().zip(y.by_ref()) {
            for (chain, sum) in sums.iter_mut().enumerate() {
                let at = chain * lanes;
                *sum = simd.mul_add_e_f32s(simd.load(&x[at..]), simd.load(&y[at..]), *sum);
            }
        }
        let mut total = simd.add_f32s(
            simd.add_f32s(sums[0], sums[1]),
            simd.add_f32s(sums[2], sums[3]),
        );
        for (x, y) in x.remainder().chunks(lanes).zip(y.remainder().chunks(lanes)) {
            total = simd.mul_add_e_f32s(simd.load_tail(x), simd.load_tail(y), total);
        }
        simd.reduce_sum_f32s(total)
    }
}

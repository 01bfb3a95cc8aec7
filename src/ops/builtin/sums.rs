//! How operations that sum products are judged: by a rounding bound, and exactly on small integers.

use rayon::prelude::*;

use super::{Builtin, TestInput};
use crate::ops::check::judge::{ByElement, SEED, Screen, affordable, checked_indices, widened};
use crate::ops::check::reference::{Bounded, Expected};
use crate::ops::{FloatType, Op};
use crate::tensor::{Slice, Tensor, slices};

/// Twice this, and the addends, is still below 2^24, where `f32` stops counting exactly.
const MAX_INTEGER_SUM: usize = (1 << 23) - 32;
/// The same for an `f16` output, which counts exactly up to 2,048.
const MAX_HALF_SUM: usize = 1000;

/// An operation with one output, each element of which is a sum of products.
pub(crate) trait Sums: Builtin {
    /// How many products are summed into one element.
    fn sum_length(&self) -> usize;
    /// One element, computed plainly in `f64`.
    fn expected(&self, inputs: &[&[f32]], index: usize) -> Expected;
    /// What any later steps make of that sum.
    fn finished(&self, _inputs: &[&[f32]], _index: usize, sum: Expected) -> Bounded {
        sum.bounded()
    }
    /// The stride and the length of the first input's outermost axis that a sum runs along.
    fn summed_axis(&self) -> [usize; 2] {
        [1, 1]
    }
    /// The same operation with no later steps, and with scale factors other than 0 and 1 replaced by 2 or -2, so that integers
    /// give integers.
    fn with_integer_scales(&self) -> Self;
    /// The sum of the whole output when inputs and scale factors are integers, at about the cost
    /// of reading the inputs.
    fn expected_total(&self, inputs: &[&[f32]]) -> i128;

    /// Whether matrix cores may compute it.
    fn may_use_matrix_cores(&self) -> bool {
        false
    }

    /// A multiply and an add for each term of each sum.
    fn sum_flops(&self) -> u64 {
        2 * self.outputs()[0].shape.elements() as u64 * self.sum_length() as u64
    }

    /// Some finished elements, in the order of their indices.
    fn sample(&self, inputs: &[&[f32]], indices: Vec<usize>) -> Vec<(usize, Bounded)> {
        let finished = |index| {
            (
                index,
                self.finished(inputs, index, self.expected(inputs, index)),
            )
        };
        indices.into_par_iter().map(finished).collect()
    }

    /// What covers an output that is too large to work out, better than a sample does.
    fn screen(&self, _inputs: &[&[f32]]) -> Option<Screen<Bounded>> {
        None
    }

    /// Judges by the rounding bound.
    fn within_rounding(&self, inputs: &[Slice]) -> ByElement<Bounded> {
        let op = self.clone();
        let reference =
            move |inputs: &[&[f32]], index| op.finished(inputs, index, op.expected(inputs, index));
        let output = self.outputs().remove(0);
        let is_large = output.shape.elements() > affordable(self.sum_length());
        widened(inputs, |inputs| {
            let screen = is_large.then(|| self.screen(inputs)).flatten();
            let sample = match screen {
                Some(_) => Vec::new(),
                None => self.sample(inputs, checked_indices(&output.shape, self.sum_length())),
            };
            let mut judge = ByElement::knowing(output, sample, reference);
            judge.screen = screen;
            judge
        })
    }

    /// The operation's shapes on [`small_integers`].
    fn on_integers(&self) -> TestInput {
        let op = self.with_integer_scales();
        let inputs = small_integers(&op, self.sum_length(), self.summed_axis());
        let mut judge = op.within_rounding(&slices(&inputs));
        judge.exact_total = Some(widened(&slices(&inputs), |inputs| {
            op.expected_total(inputs)
        }));
        judge.rounds_to_integers = op.may_use_matrix_cores();
        TestInput::new(op, inputs, Box::new(judge))
    }
}

/// Inputs on which every order of summation is exact, and a dropped term always changes the answer,
/// which a rounding bound cannot promise for long sums.
pub(crate) fn small_integers(
    op: &dyn Op,
    terms: usize,
    [stride, length]: [usize; 2],
) -> Vec<Tensor> {
    let most = match FloatType::of(op.outputs()[0].dtype) {
        FloatType::F32 => MAX_INTEGER_SUM,
        FloatType::F16 => MAX_HALF_SUM,
    };
    let largest = (most / terms.max(1)).isqrt().clamp(1, 7) as u8;
    // Where even ones would sum to too much, a first stretch of the axis cancels most of the rest.
    let terms_each = terms.div_ceil(length.max(1)).max(1);
    let cancels = (most + 1..=MAX_INTEGER_SUM).contains(&terms) && 2 * terms_each <= most;
    let negated = if cancels {
        (terms / terms_each - most / terms_each).div_ceil(2)
    } else {
        0
    };
    // Failing that, the first input gets zeros, with a factor of two to spare.
    let one_in = if terms > most && !cancels {
        2 * terms.div_ceil(most)
    } else {
        1
    };

    let mut random = fastrand::Rng::with_seed(SEED);
    let inputs = op.inputs().into_iter().enumerate();
    let inputs = inputs.map(|(position, input)| {
        Tensor::from_fn(input.dtype, input.shape, |index| {
            if position == 0 && one_in > 1 && random.usize(..one_in) != 0 {
                0.0
            } else if position == 0 && cancels && index / stride % length < negated {
                -1.0
            } else {
                random.u8(1..=largest).into()
            }
        })
    });
    inputs.collect()
}

#[cfg(test)]
mod tests {
    use std::any::Any;

    use super::*;
    use crate::ops::Form;
    use crate::ops::WrongAnswer;
    use crate::ops::builtin::{Axpy, Conv2d, Gemm};
    use crate::tensor::DType;

    fn right_values<O: Builtin>(test: &TestInput) -> Vec<f32> {
        let op = (&*test.op as &dyn Any).downcast_ref::<O>().unwrap();
        let mut inputs = slices(&test.inputs);
        let mut values = match op.updated_input() {
            Some(position) => inputs.remove(position).to_f32().into_owned(),
            None => vec![0.0f32; op.outputs()[0].shape.elements()],
        };
        op.run_on_cpu(Form::Fused, &inputs, &mut [(&mut values).into()]);
        values
    }

    fn verdict(test_input: &TestInput, values: &[f32]) -> Result<f64, WrongAnswer> {
        test_input
            .judge
            .check(&slices(&test_input.inputs), &[values.into()])
    }

    #[test]
    fn zero_passes_the_rounding_bound_of_a_long_sum_but_not_the_exact_check() {
        let op = Gemm::new(1, 1, 200_000);
        let mut random = fastrand::Rng::with_seed(0);
        let inputs = Vec::from_iter((0..2).map(|it| op.random_input(it, &mut random)));
        let judge = op.judge(&slices(&inputs));
        assert!(verdict(&TestInput::new(op, inputs, judge), &[0.0]).is_ok());
        let exact = op.on_integers();
        let complaint = verdict(&exact, &[0.0]).unwrap_err().0;
        assert!(complaint.starts_with("on small integers c[0, 0] is 0"));
        assert_eq!(verdict(&exact, &right_values::<Gemm>(&exact)), Ok(0.0));
    }

    #[test]
    fn a_sum_longer_than_f32_can_count_is_still_checked_exactly() {
        let exact = Gemm::new(1, 1, 9_000_000).on_integers();
        let right = right_values::<Gemm>(&exact);
        assert!((1 << 20..1 << 24).contains(&(right[0] as u32)));
        assert_eq!(verdict(&exact, &right), Ok(0.0));
    }

    #[test]
    fn each_term_counts_in_a_sum_longer_than_f16_can_count() {
        let op = Gemm::new(1, 1, 100_001).dtype(DType::F16);
        let TestInput { inputs, judge, .. } = op.on_integers();
        let inputs = slices(&inputs);
        let terms = Vec::from_iter((0..op.k).map(|at| inputs[0].get(at) * inputs[1].get(at)));
        let passes = |sum: f64| {
            judge
                .check(&inputs, &[(&[half::f16::from_f64(sum)]).into()])
                .is_ok()
        };
        let sum: f64 = terms.iter().sum();
        assert!(passes(sum) && !passes(0.0));
        assert!(terms.iter().step_by(997).all(|term| !passes(sum - term)));
    }

    #[test]
    fn what_matrix_cores_make_of_integers_passes_and_a_dropped_tile_does_not() {
        let op = Gemm::new(32, 32, 64).scaled(1.0, -1.0).dtype(DType::F16);
        let TestInput { op, inputs, judge } = op.on_integers();
        let op = (&*op as &dyn Any).downcast_ref::<Gemm>().unwrap();
        let wide = Vec::from_iter(inputs.iter().map(|it| it.slice().to_f32().into_owned()));
        let passes = |change: &dyn Fn(usize, f32) -> f32| {
            let value = |at| {
                op.expected(&[&wide[0], &wide[1], &wide[2]], at)
                    .bounded()
                    .value
            };
            let answer = (0..32 * 32).map(|at| half::f16::from_f32(change(at, value(at) as f32)));
            let answer = Vec::from_iter(answer);
            judge.check(&slices(&inputs), &[(&answer).into()]).is_ok()
        };
        let tile = |at: usize| {
            (48..64)
                .map(|k| wide[0][at / 32 * 64 + k] * wide[1][k * 32 + at % 32])
                .sum::<f32>()
        };
        assert!(passes(&|_, value| value * (1.0 - 2e-7)));
        assert!(!passes(
            &|at, value| value - f32::from(at / 32 < 16 && at % 32 < 16) * tile(at)
        ));
    }

    #[test]
    fn a_products_sample_is_what_each_element_alone_gives() {
        let op = Gemm::new(3, 37, 5).scaled(1.5, -2.0);
        for op in [
            op,
            Gemm {
                trans_a: true,
                trans_b: true,
                ..op
            },
        ] {
            let inputs = small_integers(&op, 5, [1, 1]);
            let all = Vec::from_iter(0..3 * 37);
            widened(&slices(&inputs), |inputs| {
                let alone = all
                    .iter()
                    .map(|&at| (at, op.expected(inputs, at).bounded()));
                let sample = op.sample(inputs, all.clone());
                assert_eq!(
                    format!("{sample:?}"),
                    format!("{:?}", Vec::from_iter(alone))
                );
            });
        }
    }

    #[test]
    fn mistakes_outside_the_sample_are_caught_by_the_total_or_their_nan() {
        let exact = Conv2d::new([1, 400, 1, 400], 400, [1, 1]).on_integers();
        let sample = checked_indices(&[1, 400, 1, 400].into(), 400);
        let sampled = |index| sample.binary_search(&index).is_ok();
        assert!(
            (0..400).all(|i| [i, 399 * 400 + i, 400 * i, 400 * i + 399].map(sampled) == [true; 4])
        );
        let unsampled = (0..).find(|&index| !sampled(index)).unwrap();

        let right = right_values::<Conv2d>(&exact);
        assert_eq!(verdict(&exact, &right), Ok(0.0));
        for (value, cause) in [(right[unsampled] - 2.0, "sums to"), (f32::NAN, "is NaN")] {
            let mut wrong = right.clone();
            wrong[unsampled] = value;
            assert!(
                verdict(&exact, &wrong).unwrap_err().0.contains(cause),
                "{cause}"
            );
        }
    }

    /// Gives the right answer, after checking that one wrong element is found in each of some places.
    fn finds_any_one_element<O: Sums>(op: O, inputs: Vec<Tensor>) -> (TestInput, Vec<f32>) {
        let (judge, output) = (op.judge(&slices(&inputs)), op.outputs().remove(0));
        assert!(output.shape.elements() > affordable(op.sum_length()));
        let test = TestInput::new(op.clone(), inputs, judge);
        let (right, mut random) = (right_values::<O>(&test), fastrand::Rng::with_seed(2));
        assert!(verdict(&test, &right).is_ok());
        for at in (0..4)
            .map(|_| random.usize(..right.len()))
            .chain([right.len() - 1])
        {
            let expected = widened(&slices(&test.inputs), |inputs| {
                op.expected(inputs, at).bounded()
            });
            let mut wrong = right.clone();
            wrong[at] = (expected.value + 3.0 * expected.tolerance) as f32;
            if expected.value.is_finite() {
                let complaint = verdict(&test, &wrong).unwrap_err().0;
                assert!(
                    complaint.starts_with(&output.element_name(at)),
                    "{complaint}"
                );
            }
        }
        (test, right)
    }

    #[test]
    fn one_element_just_outside_its_bound_is_found_anywhere_in_a_large_product() {
        let op = Gemm::new(300, 310, 400);
        let mut random = fastrand::Rng::with_seed(1);
        let others = op.transposed(true, true).leading_dimensions(303, 401);
        for op in [op, others.scaled(-1.5, 0.5).with_bias()] {
            let mut inputs = Vec::from_iter(op.inputs().iter().map(|it| it.random(&mut random)));
            if op.lda.is_none() {
                // Columns of very different sizes, and some of zeros.
                for (at, value) in inputs[1].slice_mut().of::<f32>().iter_mut().enumerate() {
                    *value *= [1e-9, 1.0, 1e9][at % 310 % 3] * f32::from(at % 310 != 7);
                }
            }
            let (test, mut swapped) = finds_any_one_element(op, inputs);
            swapped.swap(150 * 310 + 100, 150 * 310 + 103);
            assert!(verdict(&test, &swapped).is_err());
        }
    }

    #[test]
    fn a_large_product_with_an_infinite_input_is_sampled() {
        let (op, mut random) = (Gemm::new(300, 310, 400), fastrand::Rng::with_seed(1));
        let mut inputs = Vec::from_iter(op.inputs().iter().map(|it| it.random(&mut random)));
        inputs[0].slice_mut().of::<f32>()[999] = f32::INFINITY;
        let judge = op.judge(&slices(&inputs));
        let test = TestInput::new(op, inputs, judge);
        let mut answer = right_values::<Gemm>(&test);
        assert!(verdict(&test, &answer).is_ok());
        answer[5] += 1.0;
        assert!(verdict(&test, &answer).is_err());
    }

    #[test]
    fn one_element_just_outside_its_bound_is_found_anywhere_in_a_long_axpy() {
        let (op, mut random) = (Axpy::new(1_100_000, 0.3), fastrand::Rng::with_seed(1));
        let mut inputs = Vec::from_iter(op.inputs().iter().map(|it| it.random(&mut random)));
        inputs[0].slice_mut().of::<f32>()[..9000].fill(f32::NAN);
        finds_any_one_element(op, inputs);
    }
}

//! Judges an answer against the reference.

use rayon::prelude::*;

use super::reference::{Bounded, Expected, before_narrowing};
use crate::ops::{Array, Op};
use crate::tensor::{DType, Shape, Slice, Tensor, slices};
use crate::work::{Operation, Work};

/// Up to this many products, the reference covers the whole output.
const WHOLE_OUTPUT_PRODUCTS: usize = 1 << 25;
/// Beyond that it covers the edges and a sample of the interior, of at least this many elements.
const LEAST_SAMPLE: usize = 1024;
/// An expected element takes 48 bytes, so short sums are limited as if they were this long.
const LEAST_SUM_LENGTH: usize = 32;
/// Unsampled NaNs and infinities that are each traced to the inputs.
const MOST_SURPRISES: usize = 4096;
/// Twice this, and the addends, is still below 2^24, where `f32` stops counting exactly.
const MAX_INTEGER_SUM: usize = (1 << 23) - 32;
/// The same for an `f16` output, which counts exactly up to 2,048.
const MAX_HALF_SUM: usize = 1000;
const SEED: u64 = 0x6465_7262;

/// The right answer to one operation on some inputs.
pub trait Judge: Send + Sync {
    /// Gives the largest absolute error of a right answer, or says what is wrong with it. `inputs`
    /// are those that it was made from. The outputs have their types and lengths, and are all written.
    fn check(&self, inputs: &[Slice], outputs: &[Slice]) -> Result<f64, String>;

    /// What [`Judge::check`] goes by. Only an operation that has a reference has its outputs poisoned.
    fn basis(&self) -> Basis {
        Basis::Reference
    }

    /// Compares two answers in the outputs that it has nothing else for. Gives the largest difference,
    /// or says where they differ, with `whose` before the value in `other`.
    fn compare(&self, _answer: &[Tensor], _other: &[Tensor], _whose: &str) -> Result<f64, String> {
        Ok(0.0)
    }

    /// Why agreement on this answer would prove nothing: a sentence for each output where that is so.
    fn vacuous_outputs(&self, _inputs: &[Slice], _answer: &[Tensor]) -> Vec<String> {
        Vec::new()
    }
}

/// What an answer was checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// A built-in operation's `f64` reference.
    Reference,
    /// What the job expects, for every output.
    Expect,
    /// The answer of an independent path.
    Paths,
}

/// Made-up work of one operation, and its judge.
pub struct TestInput {
    /// The work.
    pub work: Work,
    /// What its answer must satisfy.
    pub judge: Box<dyn Judge>,
}

impl TestInput {
    pub(crate) fn new(
        op: impl Into<Operation>,
        inputs: Vec<Tensor>,
        judge: Box<dyn Judge>,
    ) -> Self {
        let chain = op.into().into();
        let work = Work { chain, inputs };
        Self { work, judge }
    }
}

/// What one element of an output should be, before any last rounding to `f16`.
pub(crate) trait Expectation: Copy + Send + Sync + 'static {
    /// The right answer.
    fn value(&self) -> f64;
    /// The most that a correct computation can differ by.
    fn tolerance(&self) -> f64;
    /// Whether a correct computation could have given this.
    fn admits(&self, answer: f32) -> bool;
}

type Reference<E> = Box<dyn Fn(&[&[f32]], usize) -> E + Send + Sync>;

/// Judges a first output whose elements can each be worked out alone.
pub(crate) struct ByElement<E> {
    output: Array,
    reference: Reference<E>,
    expected: Vec<(usize, E)>,
    /// For integer work: the sum of the output, which covers what the sample does not.
    exact_total: Option<i128>,
}

/// Calls `with` on the inputs as `f32`, which holds every `f16` and `i8` exactly.
pub(crate) fn widened<T>(inputs: &[Slice], with: impl FnOnce(&[&[f32]]) -> T) -> T {
    let wide: Vec<_> = inputs.iter().map(|input| input.to_f32()).collect();
    with(&Vec::from_iter(wide.iter().map(AsRef::as_ref)))
}

impl<E: Expectation> ByElement<E> {
    /// `reference` gives the element at a row-major index, at about the cost of `products`.
    pub fn new(
        output: Array,
        products: usize,
        inputs: &[Slice],
        reference: impl Fn(&[&[f32]], usize) -> E + Send + Sync + 'static,
    ) -> Self {
        let indices = checked_indices(&output.shape, products).into_par_iter();
        Self {
            expected: widened(inputs, |inputs| {
                indices
                    .map(|index| (index, reference(inputs, index)))
                    .collect()
            }),
            output,
            reference: Box::new(reference),
            exact_total: None,
        }
    }
}

impl<E: Expectation> Judge for ByElement<E> {
    fn check(&self, inputs: &[Slice], outputs: &[Slice]) -> Result<f64, String> {
        let values = outputs[0].to_f32();
        let unusual = (0..values.len()).filter(|&index| !values[index].is_finite());
        let unusual: Vec<_> = unusual.take(MOST_SURPRISES).collect();
        let mut surprises = Vec::new();
        if !unusual.is_empty() {
            widened(inputs, |inputs| {
                surprises.extend(unusual.iter().map(|&at| (at, (self.reference)(inputs, at))));
            });
        }
        let mut max_error = 0f64;
        for &(index, expected) in self.expected.iter().chain(&surprises) {
            let (found, wanted) = (values[index], expected.value());
            let place = || self.output.place(index);
            if self.exact_total.is_some() && f64::from(found) != wanted {
                return Err(format!(
                    "on small integers {} is {found}, not {wanted}",
                    place()
                ));
            }
            let is_half = self.output.dtype == DType::F16;
            if !(expected.admits(found)
                || is_half && expected.admits(before_narrowing(found, wanted)))
            {
                let bound = expected.tolerance();
                return Err(format!(
                    "{} is {found}, not {} within {bound:.1e}",
                    place(),
                    wanted as f32
                ));
            }
            if found.is_finite() {
                max_error = max_error.max((f64::from(found) - wanted).abs());
            }
        }

        if let Some(wanted) = self.exact_total {
            let found: i128 = values.iter().map(|&value| i128::from(value as i64)).sum();
            if found != wanted {
                return Err(format!(
                    "on small integers {} sums to {found}, not {wanted}",
                    self.output.name
                ));
            }
        }
        Ok(max_error)
    }
}

/// An operation with one output, each element of which is a sum of products.
pub(crate) trait Sums: Op + Clone + Into<Operation> + 'static {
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

    /// A multiply and an add for each term of each sum.
    fn sum_flops(&self) -> u64 {
        2 * self.outputs()[0].shape.elements() as u64 * self.sum_length() as u64
    }

    /// Judges by the rounding bound.
    fn within_rounding(&self, inputs: &[Slice]) -> ByElement<Bounded> {
        let op = self.clone();
        let reference =
            move |inputs: &[&[f32]], index| op.finished(inputs, index, op.expected(inputs, index));
        ByElement::new(
            self.outputs().remove(0),
            self.sum_length(),
            inputs,
            reference,
        )
    }

    /// The operation's shapes on [`small_integers`].
    fn on_integers(&self) -> TestInput {
        let op = self.with_integer_scales();
        let inputs = small_integers(&op, self.sum_length(), self.summed_axis());
        let judge = ByElement {
            exact_total: Some(widened(&slices(&inputs), |inputs| {
                op.expected_total(inputs)
            })),
            ..op.within_rounding(&slices(&inputs))
        };
        let operation: Operation = op.into();
        TestInput {
            work: Work {
                chain: operation.into(),
                inputs,
            },
            judge: Box::new(judge),
        }
    }
}

/// Inputs on which every order of summation is exact, and a dropped term always changes the answer,
/// which a rounding bound cannot promise for long sums.
pub(crate) fn small_integers(
    op: &dyn Op,
    terms: usize,
    [stride, length]: [usize; 2],
) -> Vec<Tensor> {
    let is_half = op.outputs()[0].dtype == DType::F16;
    let most = if is_half {
        MAX_HALF_SUM
    } else {
        MAX_INTEGER_SUM
    };
    let largest = (most / terms.max(1)).isqrt().clamp(1, 7) as u8;
    // Where even ones would sum to too much, a first stretch of the axis cancels most of the rest.
    let terms_each = terms.div_ceil(length.max(1)).max(1);
    let cancels =
        is_half && (most + 1..=MAX_INTEGER_SUM).contains(&terms) && 2 * terms_each <= most;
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

/// Every index if that is affordable, or else the edges of each plane and a seeded sample.
pub(crate) fn checked_indices(shape: &Shape, sum_length: usize) -> Vec<usize> {
    let elements = shape.elements();
    let affordable = (WHOLE_OUTPUT_PRODUCTS / sum_length.max(LEAST_SUM_LENGTH)).max(LEAST_SAMPLE);
    if elements <= affordable {
        return (0..elements).collect();
    }
    // An axis too short to have an interior would make every element an edge.
    let on_edge = |index: &usize| {
        let coordinates = shape.0.iter().rev().scan(*index, |rest, &axis| {
            let coordinate = *rest % axis;
            *rest /= axis;
            Some((coordinate, axis))
        });
        coordinates
            .filter(|&(_, axis)| axis > 2)
            .take(2)
            .any(|(at, axis)| at == 0 || at == axis - 1)
    };
    let mut indices: Vec<usize> = (0..elements).into_par_iter().filter(on_edge).collect();
    let mut random = fastrand::Rng::with_seed(SEED);
    indices.extend((0..affordable).map(|_| random.usize(..elements)));
    indices.par_sort_unstable();
    indices.dedup();
    indices
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::Form;
    use crate::ops::builtin::Gemm;

    fn right_values(work: &Work) -> Vec<f32> {
        let operation = work.chain.last();
        let mut values = vec![0.0f32; operation.outputs()[0].shape.elements()];
        operation.run_on_cpu(
            Form::Fused,
            &slices(&work.inputs),
            &mut [(&mut values).into()],
        );
        values
    }

    fn verdict(test_input: &TestInput, values: &[f32]) -> Result<f64, String> {
        test_input
            .judge
            .check(&slices(&test_input.work.inputs), &[values.into()])
    }

    #[test]
    fn zero_passes_the_rounding_bound_of_a_long_sum_but_not_the_exact_check() {
        let op = Gemm::new(1, 1, 200_000);
        let work = Work::random(Operation::from(op).into(), 0);
        let judge = op.judge(&slices(&work.inputs));
        assert!(verdict(&TestInput { work, judge }, &[0.0]).is_ok());
        let exact = op.on_integers();
        let complaint = verdict(&exact, &[0.0]).unwrap_err();
        assert!(complaint.starts_with("on small integers c[0, 0] is 0"));
        assert_eq!(verdict(&exact, &right_values(&exact.work)), Ok(0.0));
    }

    #[test]
    fn a_sum_longer_than_f32_can_count_is_still_checked_exactly() {
        let exact = Gemm::new(1, 1, 9_000_000).on_integers();
        let right = right_values(&exact.work);
        assert!((1 << 20..1 << 24).contains(&(right[0] as u32)));
        assert_eq!(verdict(&exact, &right), Ok(0.0));
    }

    #[test]
    fn each_term_counts_in_a_sum_longer_than_f16_can_count() {
        let op = Gemm::new(1, 1, 100_001).dtype(DType::F16);
        let TestInput { work, judge } = op.on_integers();
        let inputs = slices(&work.inputs);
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
    fn mistakes_outside_the_sample_are_caught_by_the_total_or_their_nan() {
        let exact = Gemm::new(400, 400, 400).on_integers();
        let sample = checked_indices(&[400, 400].into(), 400);
        let sampled = |index| sample.binary_search(&index).is_ok();
        assert!(
            (0..400).all(|i| [i, 399 * 400 + i, 400 * i, 400 * i + 399].map(sampled) == [true; 4])
        );
        let unsampled = (0..).find(|&index| !sampled(index)).unwrap();

        let right = right_values(&exact.work);
        assert_eq!(verdict(&exact, &right), Ok(0.0));
        for (value, cause) in [(right[unsampled] - 2.0, "sums to"), (f32::NAN, "is NaN")] {
            let mut wrong = right.clone();
            wrong[unsampled] = value;
            assert!(
                verdict(&exact, &wrong).unwrap_err().contains(cause),
                "{cause}"
            );
        }
    }
}

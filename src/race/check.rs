//! Judges an answer against the reference.

use std::borrow::Cow;

use rayon::prelude::*;

use super::lane::{Answer, is_poison};
use crate::ops::{Chain, Expected, Operation, Work};
use crate::tensor::{Shape, Tensor};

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
const SEED: u64 = 0x6465_7262;

/// Work, and the means to judge any candidate's answer to it.
pub struct Exam<'a> {
    work: Cow<'a, Work>,
    /// Shared by all candidates. Later steps are judged on each candidate's own earlier outputs.
    first_step: Judge,
}

impl<'a> Exam<'a> {
    /// The work as it is, judged by the rounding bound.
    pub fn within_rounding(work: &'a Work) -> Self {
        let step = &work.chain.steps[0];
        let inputs: Vec<_> = step
            .reads
            .iter()
            .map(|&index| work.inputs[index].values())
            .collect();
        Self {
            first_step: Judge::new(&step.operation, &inputs),
            work: Cow::Borrowed(work),
        }
    }

    /// The operation's shapes on small positive integers. Every order of summation is then exact, and
    /// a dropped term always changes the answer, which a rounding bound cannot promise for long sums.
    pub fn exact(operation: &Operation) -> Self {
        let (operation, terms) = (
            operation.with_integer_scales(),
            operation.sum_length().max(1),
        );
        let largest = (MAX_INTEGER_SUM / terms).isqrt().clamp(1, 7) as u8;
        // Sums too long even for ones get zeros in the first input, with a factor of two to spare.
        let one_in = if terms > MAX_INTEGER_SUM {
            2 * terms.div_ceil(MAX_INTEGER_SUM)
        } else {
            1
        };
        let mut random = fastrand::Rng::with_seed(SEED);
        let inputs = operation
            .inputs()
            .into_iter()
            .enumerate()
            .map(|(position, input)| {
                Tensor::from_fn(input.shape, |_| {
                    let thinned_out = position == 0 && one_in > 1 && random.usize(..one_in) != 0;
                    if thinned_out {
                        0.0
                    } else {
                        random.u8(1..=largest).into()
                    }
                })
            });
        let work = Work {
            inputs: inputs.collect(),
            chain: operation.into(),
        };
        let inputs: Vec<_> = work.inputs.iter().map(Tensor::values).collect();
        let first_step = Judge {
            exact_total: Some(operation.expected_total(&inputs)),
            ..Judge::new(&operation, &inputs)
        };
        Self {
            work: Cow::Owned(work),
            first_step,
        }
    }

    pub fn chain(&self) -> &Chain {
        &self.work.chain
    }

    pub fn inputs(&self) -> Vec<&[f32]> {
        self.work.inputs.iter().map(Tensor::values).collect()
    }

    /// Gives the largest absolute error of a right answer, or says what is wrong with it.
    pub fn check(&self, answer: &Answer) -> Result<f64, String> {
        let steps = &self.chain().steps;
        if let Some(array) = &answer.overrun {
            return Err(format!("it wrote past the end of {array}"));
        }
        let mut arrays = self.inputs();
        let mut max_error = 0f64;
        for (index, step) in steps.iter().enumerate() {
            let inputs: Vec<_> = step.reads.iter().map(|&read| arrays[read]).collect();
            let values = answer.outputs.get(index).map_or(&[][..], Vec::as_slice);
            let judge = if index == 0 {
                &self.first_step
            } else {
                &Judge::new(&step.operation, &inputs)
            };
            let name_step = |why| {
                if steps.len() == 1 {
                    why
                } else {
                    format!("in step {index}, {why}")
                }
            };
            max_error = max_error.max(
                judge
                    .check(&step.operation, &inputs, values)
                    .map_err(name_step)?,
            );
            arrays.push(values);
        }
        Ok(max_error)
    }
}

/// The right answer to one operation on some inputs.
struct Judge {
    expected: Vec<(usize, Expected)>,
    /// For integer work: the sum of the output, which covers what the sample does not.
    exact_total: Option<i128>,
}

impl Judge {
    fn new(operation: &Operation, inputs: &[&[f32]]) -> Self {
        let indices = checked_indices(&operation.output().shape, operation.sum_length());
        let expected = indices
            .into_par_iter()
            .map(|index| (index, operation.expected(inputs, index)))
            .collect();
        Self {
            expected,
            exact_total: None,
        }
    }

    fn check(
        &self,
        operation: &Operation,
        inputs: &[&[f32]],
        values: &[f32],
    ) -> Result<f64, String> {
        let output = operation.output();
        let place = |index| format!("{}{:?}", output.name, output.shape.coordinates(index));
        if values.len() != output.shape.elements() {
            return Err(format!(
                "it gave {} elements for the shape {}",
                values.len(),
                output.shape
            ));
        }
        if let Some(index) = values.iter().copied().position(is_poison) {
            return Err(format!(
                "{} was never written, or came from past the end of an input",
                place(index)
            ));
        }

        let surprises = (0..values.len())
            .filter(|&index| !values[index].is_finite())
            .take(MOST_SURPRISES)
            .map(|index| (index, operation.expected(inputs, index)));
        let mut max_error = 0f64;
        for (index, expected) in self.expected.iter().copied().chain(surprises) {
            let (found, wanted) = (values[index], expected.value());
            if self.exact_total.is_some() && f64::from(found) != wanted {
                return Err(format!(
                    "on small integers {} is {found}, not {wanted}",
                    place(index)
                ));
            }
            if !expected.admits(found) {
                let bound = expected.tolerance();
                return Err(format!(
                    "{} is {found}, not {} within {bound:.1e}",
                    place(index),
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
                    output.name
                ));
            }
        }
        Ok(max_error)
    }
}

/// Every index if that is affordable, or else the edges of each plane and a seeded sample.
fn checked_indices(shape: &Shape, sum_length: usize) -> Vec<usize> {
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
    use crate::ops::Gemm;

    fn answer(values: Vec<f32>) -> Answer {
        Answer {
            outputs: vec![values],
            overrun: None,
            transfer: None,
        }
    }

    fn right_values(exam: &Exam) -> Vec<f32> {
        let mut values = vec![0.0; exam.chain().last().output().shape.elements()];
        exam.chain().last().run_on_cpu(&exam.inputs(), &mut values);
        values
    }

    #[test]
    fn zero_passes_the_rounding_bound_of_a_long_sum_but_not_the_exact_check() {
        let operation = Operation::from(Gemm::new(1, 1, 200_000));
        let work = Work::random(operation.into(), 0);
        assert!(
            Exam::within_rounding(&work)
                .check(&answer(vec![0.0]))
                .is_ok()
        );
        let exact = Exam::exact(&operation);
        assert!(
            exact
                .check(&answer(vec![0.0]))
                .unwrap_err()
                .starts_with("on small integers c[0, 0] is 0")
        );
        assert_eq!(exact.check(&answer(right_values(&exact))), Ok(0.0));
    }

    #[test]
    fn a_sum_longer_than_f32_can_count_is_still_checked_exactly() {
        let exact = Exam::exact(&Gemm::new(1, 1, 9_000_000).into());
        assert!((1 << 20..1 << 24).contains(&exact.first_step.exact_total.unwrap()));
        assert_eq!(exact.check(&answer(right_values(&exact))), Ok(0.0));
    }

    #[test]
    fn mistakes_outside_the_sample_are_caught_by_the_total_the_poison_or_their_nan() {
        let exam = Exam::exact(&Gemm::new(400, 400, 400).into());
        let sampled = |index| {
            exam.first_step
                .expected
                .binary_search_by_key(&index, |pair| pair.0)
                .is_ok()
        };
        assert!(
            (0..400).all(|i| [i, 399 * 400 + i, 400 * i, 400 * i + 399].map(sampled) == [true; 4])
        );
        let unsampled = (0..).find(|&index| !sampled(index)).unwrap();

        let right = right_values(&exam);
        assert_eq!(exam.check(&answer(right.clone())), Ok(0.0));
        let poison = f32::from_bits(crate::race::lane::POISON);
        for (value, cause) in [
            (right[unsampled] - 2.0, "sums to"),
            (poison, "never written"),
            (f32::NAN, "is NaN"),
        ] {
            let mut wrong = right.clone();
            wrong[unsampled] = value;
            assert!(
                exam.check(&answer(wrong)).unwrap_err().contains(cause),
                "{cause}"
            );
        }
    }
}

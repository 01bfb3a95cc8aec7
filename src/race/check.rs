//! Judges an answer against the reference.

use rayon::prelude::*;

use super::lane::{Answer, is_poison};
use crate::ops::{Expected, Work};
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

/// The same shapes on small positive integers. Every order of summation is then exact, and a
/// dropped term always changes the answer, which a rounding bound cannot promise for long sums.
pub fn integer_work(work: &Work) -> Work {
    let terms = work.operation.sum_length().max(1);
    let largest = (MAX_INTEGER_SUM / terms).isqrt().clamp(1, 7) as u8;
    // Sums too long even for ones get zeros in the first input, with a factor of two to spare.
    let one_in = if terms > MAX_INTEGER_SUM {
        2 * terms.div_ceil(MAX_INTEGER_SUM)
    } else {
        1
    };
    let mut random = fastrand::Rng::with_seed(SEED);
    let inputs = work.inputs.iter().enumerate().map(|(position, input)| {
        Tensor::from_fn(input.shape().clone(), |_| {
            let thinned_out = position == 0 && one_in > 1 && random.usize(..one_in) != 0;
            if thinned_out {
                0.0
            } else {
                random.u8(1..=largest).into()
            }
        })
    });
    Work {
        operation: work.operation.with_integer_scales(),
        inputs: inputs.collect(),
    }
}

/// The right answer to some work, computed once for all candidates.
pub struct Judge<'a> {
    pub work: &'a Work,
    pub inputs: Vec<&'a [f32]>,
    expected: Vec<(usize, Expected)>,
    /// For integer work: the sum of the output, which covers what the sample does not.
    exact_total: Option<i128>,
}

impl<'a> Judge<'a> {
    pub fn within_rounding(work: &'a Work) -> Self {
        let (operation, inputs) = (
            &work.operation,
            work.inputs.iter().map(Tensor::values).collect::<Vec<_>>(),
        );
        let indices = checked_indices(&operation.output().shape, operation.sum_length());
        let expected = indices
            .into_par_iter()
            .map(|index| (index, operation.expected(&inputs, index)))
            .collect();
        Self {
            work,
            inputs,
            expected,
            exact_total: None,
        }
    }

    /// For work from [`integer_work`].
    pub fn exact(work: &'a Work) -> Self {
        let judge = Self::within_rounding(work);
        Self {
            exact_total: Some(work.operation.expected_total(&judge.inputs)),
            ..judge
        }
    }

    /// Gives the largest absolute error of a right answer, or says what is wrong with it.
    pub fn check(&self, answer: &Answer) -> Result<f64, String> {
        let (output, values) = (self.work.operation.output(), &answer.values);
        let place = |index| format!("{}{:?}", output.name, output.shape.coordinates(index));
        if let Some(array) = &answer.overrun {
            return Err(format!("it wrote past the end of {array}"));
        }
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
            .map(|index| (index, self.work.operation.expected(&self.inputs, index)));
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
    use crate::ops::Request;

    fn gemm(m: usize, n: usize, k: usize) -> Work {
        let request: Request = format!("gemm m={m} n={n} k={k}").parse().unwrap();
        request.work().unwrap()
    }

    fn right_answer(judge: &Judge) -> Answer {
        let mut values = vec![0.0; judge.work.operation.output().shape.elements()];
        judge.work.operation.run_on_cpu(&judge.inputs, &mut values);
        Answer {
            values,
            overrun: None,
            transfer: None,
        }
    }

    #[test]
    fn zero_passes_the_rounding_bound_of_a_long_sum_but_not_the_exact_check() {
        let work = gemm(1, 1, 200_000);
        let zero = Answer {
            values: vec![0.0],
            overrun: None,
            transfer: None,
        };
        assert!(Judge::within_rounding(&work).check(&zero).is_ok());
        let integers = integer_work(&work);
        let exact = Judge::exact(&integers);
        assert!(
            exact
                .check(&zero)
                .unwrap_err()
                .starts_with("on small integers c[0, 0] is 0")
        );
        assert_eq!(exact.check(&right_answer(&exact)), Ok(0.0));
    }

    #[test]
    fn a_sum_longer_than_f32_can_count_is_still_checked_exactly() {
        let integers = integer_work(&gemm(1, 1, 9_000_000));
        let exact = Judge::exact(&integers);
        assert!((1 << 20..1 << 24).contains(&exact.exact_total.unwrap()));
        assert_eq!(exact.check(&right_answer(&exact)), Ok(0.0));
    }

    #[test]
    fn mistakes_outside_the_sample_are_caught_by_the_total_the_poison_or_their_nan() {
        let integers = integer_work(&gemm(400, 400, 400));
        let judge = Judge::exact(&integers);
        let sampled = |index| {
            judge
                .expected
                .binary_search_by_key(&index, |pair| pair.0)
                .is_ok()
        };
        assert!(
            (0..400).all(|i| [i, 399 * 400 + i, 400 * i, 400 * i + 399].map(sampled) == [true; 4])
        );
        let unsampled = (0..).find(|&index| !sampled(index)).unwrap();

        let right = right_answer(&judge);
        assert_eq!(judge.check(&right), Ok(0.0));
        let poison = f32::from_bits(crate::race::lane::POISON);
        for (value, cause) in [
            (right.values[unsampled] - 2.0, "sums to"),
            (poison, "never written"),
            (f32::NAN, "is NaN"),
        ] {
            let mut wrong = right.clone();
            wrong.values[unsampled] = value;
            assert!(judge.check(&wrong).unwrap_err().contains(cause), "{cause}");
        }
    }
}

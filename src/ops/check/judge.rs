//! Judges an answer against the reference.

use rayon::prelude::*;

use super::reference::admits_stored;
use crate::ops::{Array, FloatType, WrongAnswer};
use crate::tensor::{Shape, Slice, Tensor, find_all};

/// Up to this many products, the reference covers the whole output.
const WHOLE_OUTPUT_PRODUCTS: usize = 1 << 25;
/// Beyond that it covers the edges and a sample of the interior, of at least this many elements.
const LEAST_SAMPLE: usize = 1024;
/// An expected element takes 48 bytes, so short sums are limited as if they were this long.
const LEAST_SUM_LENGTH: usize = 32;
/// Unsampled NaNs and infinities that are each traced to the inputs.
const MOST_SURPRISES: usize = 4096;
pub const SEED: u64 = 0x6465_7262;

/// The right answer to one operation on some inputs.
pub trait Judge: Send + Sync {
    /// Gives the largest absolute error of a right answer, or says what is wrong with it. `inputs`
    /// are those that it was made from. The outputs have their types and lengths, and are all written.
    fn check(&self, inputs: &[Slice], outputs: &[Slice]) -> Result<f64, WrongAnswer>;

    /// What [`Judge::check`] goes by. Only an operation that has a reference has its outputs poisoned.
    fn basis(&self) -> Basis {
        Basis::Reference
    }

    /// Compares two answers in the outputs that it has nothing else for. Gives the largest difference,
    /// or says where they differ, with `whose` before the value in `other`.
    fn compare(
        &self,
        _answer: &[Tensor],
        _other: &[Tensor],
        _whose: &str,
    ) -> Result<f64, WrongAnswer> {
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

/// Looks over a whole output at about the cost of reading the arrays. It gives the elements that are
/// likeliest to be wrong, with what they should be, so it can never blame a right answer.
pub(crate) type Screen<E> = Box<dyn Fn(&[&[f32]], &[f32]) -> Vec<(usize, E)> + Send + Sync>;

/// Judges a first output whose elements can each be worked out alone.
pub(crate) struct ByElement<E> {
    output: Array,
    reference: Reference<E>,
    expected: Vec<(usize, E)>,
    /// What takes the place of a sample.
    pub screen: Option<Screen<E>>,
    /// For integer work: the sum of the output, which covers what the sample does not.
    pub exact_total: Option<i128>,
    /// Whether such work need only be within its bound and nearest to the right integers, as matrix cores
    /// do not add them exactly. A missing term still shows, since it is a whole one.
    pub rounds_to_integers: bool,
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
        let expected = widened(inputs, |inputs| {
            indices
                .map(|index| (index, reference(inputs, index)))
                .collect()
        });
        Self::knowing(output, expected, reference)
    }

    /// With the elements at the [`checked_indices`] worked out already.
    pub fn knowing(
        output: Array,
        expected: Vec<(usize, E)>,
        reference: impl Fn(&[&[f32]], usize) -> E + Send + Sync + 'static,
    ) -> Self {
        Self {
            expected,
            output,
            reference: Box::new(reference),
            screen: None,
            exact_total: None,
            rounds_to_integers: false,
        }
    }
}

impl<E: Expectation> Judge for ByElement<E> {
    fn check(&self, inputs: &[Slice], outputs: &[Slice]) -> Result<f64, WrongAnswer> {
        let values = outputs[0].to_f32();
        let unusual = find_all(&values, |value| !value.is_finite());
        let unusual: Vec<_> = unusual.take(MOST_SURPRISES).collect();
        let mut surprises = Vec::new();
        if !unusual.is_empty() || self.screen.is_some() {
            widened(inputs, |inputs| {
                surprises.extend(unusual.iter().map(|&at| (at, (self.reference)(inputs, at))));
                surprises.extend(
                    self.screen
                        .iter()
                        .flat_map(|screen| screen(inputs, &values)),
                );
            });
        }
        let whole = |value: f32| match self.rounds_to_integers {
            true => value.round_ties_even(),
            false => value,
        };
        let mut max_error = 0f64;
        for &(index, expected) in self.expected.iter().chain(&surprises) {
            let (found, wanted) = (values[index], expected.value());
            let place = || self.output.element_name(index);
            if self.exact_total.is_some() && f64::from(whole(found)) != wanted {
                return Err(WrongAnswer(format!(
                    "on small integers {} is {found}, not {wanted}",
                    place()
                )));
            }
            let float = FloatType::of(self.output.dtype);
            if !admits_stored(float, found, wanted, |it| expected.admits(it)) {
                let bound = expected.tolerance();
                return Err(WrongAnswer(format!(
                    "{} is {found}, not {} within {bound:.1e}",
                    place(),
                    wanted as f32
                )));
            }
            if found.is_finite() {
                max_error = max_error.max((f64::from(found) - wanted).abs());
            }
        }

        if let Some(wanted) = self.exact_total {
            let found: i128 = values
                .iter()
                .map(|&value| i128::from(whole(value) as i64))
                .sum();
            if found != wanted {
                return Err(WrongAnswer(format!(
                    "on small integers {} sums to {found}, not {wanted}",
                    self.output.name
                )));
            }
        }
        Ok(max_error)
    }
}

/// How many sums of this length the reference works out.
pub(crate) fn affordable(sum_length: usize) -> usize {
    (WHOLE_OUTPUT_PRODUCTS / sum_length.max(LEAST_SUM_LENGTH)).max(LEAST_SAMPLE)
}

/// Every index if that is affordable, or else the edges of each plane and a seeded sample.
pub(crate) fn checked_indices(shape: &Shape, sum_length: usize) -> Vec<usize> {
    let elements = shape.elements();
    let affordable = affordable(sum_length);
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

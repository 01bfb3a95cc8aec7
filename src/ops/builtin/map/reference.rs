//! Judges the answer to an expression.

use rayon::prelude::*;
use smallvec::SmallVec;

use super::Map;
use super::graph::Node;
use super::outcomes::Outcomes;
use crate::ops::builtin::TestInput;
use crate::ops::check::judge::{ByElement, Expectation};
use crate::ops::{Array, FloatType, Judge, Op, WrongAnswer};
use crate::tensor::{Shape, Slice, Tensor};

/// What working out one node costs, in multiply-adds.
const PRODUCTS_PER_NODE: usize = 64;
/// A prime, so that no block or work-group is a whole number of periods.
const PERIOD: usize = 251;
const SEED: u64 = 0x006d_6170;

impl Map {
    fn outcomes(&self, input: impl Fn(usize) -> f32) -> Outcomes {
        let mut values = SmallVec::<[Outcomes; 16]>::new();
        for node in &self.0.graph.nodes {
            values.push(match *node {
                Node::Input(position) => Outcomes::of(input(position)),
                Node::Number(bits) => Outcomes::of(f32::from_bits(bits)),
                Node::Apply(function, [first, second]) => {
                    values[first].apply(function, &values[second])
                }
            });
        }
        let result = values[values.len() - 1];
        match self.0.float {
            FloatType::F32 => result,
            FloatType::F16 => result.narrowed(),
        }
    }

    pub(super) fn within_rounding(&self, inputs: &[Slice]) -> ByElement<Outcomes> {
        let (map, cost) = (self.clone(), PRODUCTS_PER_NODE * self.0.graph.nodes.len());
        ByElement::new(
            self.outputs().remove(0),
            cost,
            inputs,
            move |inputs, index| {
                map.outcomes(|input| {
                    inputs[input][source_index(&map.0.shape, &map.0.shapes[input], index)]
                })
            },
        )
    }

    /// Inputs that repeat, so that every element of any output can be checked. A sample could miss a
    /// block that an in-place step left out, as no poison shows there.
    pub(super) fn on_periodic_inputs(&self) -> TestInput {
        let (output, mut random) = (self.outputs().remove(0), fastrand::Rng::with_seed(SEED));
        let mut periods = Vec::new();
        for shape in &self.0.shapes {
            // Exact in f16, and never zero. A broadcast input is constant, and safe under a logarithm.
            let mut magnitude = || f32::from(random.u8(1..=128)) / 64.0;
            periods.push(if shape.elements() == output.shape.elements() {
                Vec::from_iter(
                    (0..PERIOD).map(|_| magnitude() * if magnitude() < 0.75 { -1.0 } else { 1.0 }),
                )
            } else {
                vec![magnitude(); PERIOD]
            });
        }
        let inputs = self
            .inputs()
            .into_iter()
            .zip(&periods)
            .map(|(input, period)| {
                Tensor::from_fn(input.dtype, input.shape, |index| {
                    period[index % PERIOD].into()
                })
            });
        let expected = (0..PERIOD).map(|index| self.outcomes(|input| periods[input][index]));
        let expected = expected.collect();
        TestInput::new(
            self.clone(),
            inputs.collect(),
            Box::new(Periodic { output, expected }),
        )
    }
}

/// The element of an input that NumPy pairs with an element of the result.
fn source_index(result: &Shape, input: &Shape, mut index: usize) -> usize {
    let (mut source, mut stride) = (0, 1);
    for (&whole, &own) in result.0.iter().rev().zip(input.0.iter().rev()) {
        source += index % whole % own * stride;
        (index, stride) = (index / whole, stride * own);
    }
    source
}

struct Periodic {
    output: Array,
    expected: Vec<Outcomes>,
}

impl Judge for Periodic {
    fn check(&self, _: &[Slice], outputs: &[Slice]) -> Result<f64, WrongAnswer> {
        let values = outputs[0].to_f32();
        let mistake = values
            .par_chunks(PERIOD)
            .enumerate()
            .find_map_first(|(period, found)| {
                let mut pairs = found.iter().zip(&self.expected);
                Some(
                    period * PERIOD
                        + pairs.position(|(&found, expected)| !expected.admits(found))?,
                )
            });
        let Some(index) = mistake else {
            // The errors on the real inputs are the ones to report.
            return Ok(0.0);
        };
        let (place, wanted) = (
            self.output.element_name(index),
            self.expected[index % PERIOD].value() as f32,
        );
        Err(WrongAnswer(format!(
            "on repeating inputs {place} is {}, not {wanted}",
            values[index]
        )))
    }
}

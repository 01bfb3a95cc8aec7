//! The functions that may follow a product or a convolution, and that `map` offers too.

pub(super) mod cpu;
pub(super) mod reference;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A function applied to each element of a result.
///
/// A NaN stays a NaN, and an infinity gives the function's limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Activation {
    /// `x` itself.
    #[default]
    None,
    /// `max(x, 0)`.
    Relu,
    /// `x * (1 + erf(x / sqrt(2))) / 2`, not its approximation by `tanh`.
    Gelu,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
}

impl Activation {
    pub(super) const ALL: [Self; 5] = [
        Self::None,
        Self::Relu,
        Self::Gelu,
        Self::Sigmoid,
        Self::Tanh,
    ];

    pub(super) fn name(self) -> &'static str {
        ["none", "relu", "gelu", "sigmoid", "tanh"][self as usize]
    }

    /// What `activate` of `shaders/activation.glsl` takes.
    #[doc(hidden)]
    pub fn code(self) -> u32 {
        self as u32
    }
}

impl fmt::Display for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Takes the names in any letter case.
impl FromStr for Activation {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let is_it = |it: &Self| it.name().eq_ignore_ascii_case(name.trim());
        (Self::ALL.into_iter().find(is_it)).ok_or_else(|| {
            format!(
                "the activations are {}",
                Self::ALL.map(Self::name).join(", ")
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_cpu(activation: Activation, x: f32) -> f32 {
        let mut values = [x];
        activation.apply(&mut values);
        values[0]
    }

    #[test]
    fn the_cpu_stays_within_the_bound_over_all_magnitudes() {
        let patterns = (0..=u32::MAX).step_by(40_009).map(f32::from_bits);
        let dense = (-20_000..20_000).map(|step| step as f32 / 1000.0);
        let arguments: Vec<_> = patterns.chain(dense).filter(|x| x.is_finite()).collect();
        for activation in Activation::ALL {
            let mut answers = arguments.clone();
            activation.apply(&mut answers);
            for (&x, &answer) in arguments.iter().zip(&answers) {
                let (value, bound) = activation.reference(x.into(), 0.0);
                let error = (f64::from(answer) - value).abs();
                assert!(error <= bound, "{activation}({x}) is {answer}, not {value}");
                assert!(bound <= 4e-5 * value.abs() + 1e-36, "{activation}({x})");
            }
        }
    }

    #[test]
    fn nan_stays_and_infinities_give_the_limits() {
        let infinity = f32::INFINITY;
        let limits = [
            [-infinity, infinity],
            [0.0, infinity],
            [0.0, infinity],
            [0.0, 1.0],
            [-1.0, 1.0],
        ];
        for (activation, limits) in Activation::ALL.into_iter().zip(limits) {
            assert_eq!([-infinity, infinity].map(|x| on_cpu(activation, x)), limits);
            let reference = |x: f32| activation.reference(x.into(), 0.0).0 as f32;
            assert_eq!([-infinity, infinity].map(reference), limits);
            assert!(on_cpu(activation, -f32::NAN).is_nan() && reference(f32::NAN).is_nan());
        }
    }

    #[test]
    fn gelu_is_the_exact_form_and_its_bound_covers_the_dip() {
        assert!((Activation::Gelu.reference(1.0, 0.0).0 - 0.841_344_746_068_543).abs() < 1e-14);
        let (value, bound) = Activation::Gelu.reference(-2.0, 1.9);
        assert!((-0.17..-0.169_97).contains(&(value - bound)));
    }
}

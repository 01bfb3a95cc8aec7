//! The steps from their definitions.

use super::Epilogue;
use crate::ops::builtin::Activation;
use crate::ops::builtin::activation::reference::FLUSHED;
use crate::ops::check::reference::{Bounded, Expected};

/// Adding epsilon, a reciprocal root of two units in the last place, and two products.
const FACTOR_ROUNDINGS: usize = 7;

impl Epilogue {
    /// What becomes of a sum, which has its bias, at an index of the output.
    pub fn reference(&self, inputs: &[&[f32]], index: usize, mut sum: Expected) -> Bounded {
        if let Some((input, epsilon)) = self.steps.batch_norm {
            let [_, channels, run] = self.shape;
            let [scale, shift, mean, variance] =
                [0, 1, 2, 3].map(|row| inputs[input][row * channels + index / run % channels]);
            let factor = f64::from(scale) / (f64::from(variance) + f64::from(epsilon)).sqrt();
            sum.add_product(-1.0, mean);
            let may_vanish = scale.is_subnormal() || factor.abs() < FLUSHED;
            sum.scale_inexactly(factor, FACTOR_ROUNDINGS, may_vanish);
            sum.add_product(1.0, shift);
        }
        let (sum, activation) = (sum.bounded(), self.steps.activation);
        if activation == Activation::None {
            return sum;
        }
        let (value, tolerance) = activation.reference(sum.value, sum.tolerance);
        let limit = |infinity: f32| activation.reference(infinity.into(), 0.0).0 as f32;
        Bounded {
            value,
            tolerance,
            overflows: sum.overflows.map(|infinities| infinities.map(limit)),
        }
    }
}

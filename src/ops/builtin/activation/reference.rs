//! The activations in `f64`, with the error that `f32` code may honestly make.
//!
//! The bounds follow from what Vulkan and OpenGL promise ("Precision of Individual Operations" in the
//! Vulkan specification): half a unit in the last place for a sum or a product, and the figures below.

use std::f64::consts::FRAC_1_SQRT_2;

use super::Activation;

/// The most that a unit in the last place can be, relative to the number.
pub const ULP: f64 = f32::EPSILON as f64;
/// GPUs may flush anything smaller to zero.
pub const FLUSHED: f64 = f32::MIN_POSITIVE as f64;
pub const DIVISION_ULPS: f64 = 2.5;
/// Where `gelu` is least.
const GELU_DIP: f64 = -0.751_791_524_693_564_5;

pub fn exp_ulps(x: f64) -> f64 {
    // Beyond this the answer is zero or infinite.
    3.0 + 2.0 * x.abs().min(256.0)
}

impl Activation {
    /// From an argument's right value and its error bound, the same for the result.
    #[doc(hidden)]
    pub fn reference(self, value: f64, bound: f64) -> (f64, f64) {
        let result = self.exact(value);
        if self == Self::None || value.is_nan() {
            return (result, bound);
        }
        let slack = if value.is_finite() { bound } else { 0.0 };
        let [low, high] = self.image(value - slack, value + slack);
        // An infinite result gives NaN here, which `max` drops.
        (result, (result - low).max(high - result).max(0.0))
    }

    pub(in crate::ops) fn exact(self, x: f64) -> f64 {
        match self {
            Self::Relu if x < 0.0 => 0.0,
            Self::Gelu if x == f64::NEG_INFINITY => 0.0,
            Self::None | Self::Relu => x,
            Self::Gelu => x * normal_tail(-x),
            Self::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Self::Tanh => x.tanh(),
        }
    }

    /// The least and the greatest result that `f32` code can give for an argument in this range.
    pub(in crate::ops) fn image(self, low: f64, high: f64) -> [f64; 2] {
        let turn = if self == Self::Gelu {
            GELU_DIP.max(low).min(high)
        } else {
            low
        };
        let mut image = [f64::INFINITY, f64::NEG_INFINITY];
        for x in [low, turn, high] {
            let result = self.exact(x);
            let error = if result.is_finite() {
                self.error(x, result)
            } else {
                0.0
            };
            image = [image[0].min(result - error), image[1].max(result + error)];
        }
        image
    }

    fn error(self, x: f64, result: f64) -> f64 {
        let size = result.abs();
        match self {
            Self::None => 0.0,
            Self::Relu if size < FLUSHED => size,
            Self::Relu => 0.0,
            // Of the tail's 32 units, the division and its effect on the fit take 10, the polynomial 12,
            // and exp 3. Its argument gives the rest. A flushed tail is multiplied by up to 15.
            Self::Gelu => {
                let a = x.abs().min(15.0);
                ULP * ((32.0 + 1.25 * a * a) * a * normal_tail(a) + size) + 16.0 * FLUSHED
            }
            Self::Sigmoid => {
                ULP * size * (exp_ulps(x) * (1.0 - size) + DIVISION_ULPS + 0.5) + FLUSHED
            }
            // The quotient is worst where it takes over from the series: it doubles exp's 4 units.
            Self::Tanh => ULP * size * (8.0 + DIVISION_ULPS + 1.0) + FLUSHED,
        }
    }
}

/// The chance that a standard normal variable exceeds `x`.
fn normal_tail(x: f64) -> f64 {
    0.5 * libm::erfc(x * FRAC_1_SQRT_2)
}

//! The activations on the CPU. Each is free of branches and calls, so a loop over it is vectorised.

use std::f32::consts::LOG2_E;

use super::Activation;

/// The logarithm of two in two parts. The first times a small integer is exact.
pub const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];

/// The fit of `shaders/activation.glsl`.
const GELU_FIT: [f32; 10] = [
    0.017_486_429,
    -0.067_781_81,
    0.063_558_17,
    0.012_296_804,
    0.026_383_342,
    0.079_165_33,
    0.074_650_3,
    0.094_932_53,
    0.099_564_86,
    0.099_744_06,
];

impl Activation {
    /// Applies it in place, on this thread and with the widest vectors that the CPU has.
    #[doc(hidden)]
    pub fn apply(self, values: &mut [f32]) {
        #[inline(always)]
        fn each(values: &mut [f32], function: impl Fn(f32) -> f32) {
            values
                .iter_mut()
                .for_each(|value| *value = function(*value));
        }
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || match self {
                Self::None => {}
                Self::Relu => each(values, |x| afresh(relu(x))),
                Self::Gelu => each(values, gelu),
                Self::Sigmoid => each(values, sigmoid),
                Self::Tanh => each(values, tanh),
            },
        );
    }
}

/// Where a loop may store what it has loaded, LLVM masks the store, which AMD's CPUs are very slow at.
#[inline(always)]
pub fn afresh(x: f32) -> f32 {
    x + 0.0
}

/// The highest power's coefficient comes first.
#[inline(always)]
pub fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[0];
    for coefficient in &coefficients[1..] {
        sum = sum * x + coefficient;
    }
    sum
}

/// Within two units in the last place.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    /// Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    const SERIES: [f32; 8] = [
        1.0 / 5040.0,
        1.0 / 720.0,
        1.0 / 120.0,
        1.0 / 24.0,
        1.0 / 6.0,
        0.5,
        1.0,
        1.0,
    ];
    let x = x.clamp(-105.0, 89.0);
    let shifted = x * LOG2_E + ROUNDER;
    let doublings = shifted - ROUNDER;
    let rest = x - doublings * LN_2_PARTS[0] - doublings * LN_2_PARTS[1];
    // Two factors reach the subnormal numbers and infinity.
    let exponent = shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    let power = |exponent: i32| f32::from_bits((exponent.wrapping_add(127) as u32) << 23);
    polynomial(rest, SERIES) * power(exponent >> 1) * power(exponent.wrapping_sub(exponent >> 1))
}

#[inline(always)]
pub fn relu(x: f32) -> f32 {
    if x < 0.0 { 0.0 } else { x }
}

#[inline(always)]
pub fn gelu(x: f32) -> f32 {
    let a = x.abs().clamp(0.0, 15.0);
    let t = 1.0 / (1.0 + 0.25 * a);
    let tail = exp(-0.5 * a * a) * (t * polynomial(t, GELU_FIT));
    if x < 0.0 { -a * tail } else { x * (1.0 - tail) }
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    let decay = exp(-x.abs());
    (if x < 0.0 { decay } else { 1.0 }) / (1.0 + decay)
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    const SERIES: [f32; 4] = [62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0];
    let a = x.abs().clamp(0.0, 16.0);
    let (square, decay) = (a * a, exp(-2.0 * a));
    let series = a + a * square * polynomial(square, SERIES);
    let quotient = (1.0 - decay) / (1.0 + decay);
    (if a < 0.25 { series } else { quotient }).copysign(x)
}

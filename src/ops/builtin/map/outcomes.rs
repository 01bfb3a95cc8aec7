//! Every value that correct `f32` code could give at some point of an expression.
//!
//! A value and a bound would not do near a singularity, where one rounding decides between a huge
//! number, an infinity and NaN. Between the points -inf, 0 and inf each function is monotonic in each
//! operand, so a set is cut there, and the ends of the pieces bound the result.

use half::f16;

use super::function::Function;
use crate::ops::builtin::Activation;
use crate::ops::builtin::activation::reference::{DIVISION_ULPS, FLUSHED, ULP, exp_ulps};
use crate::ops::check::judge::Expectation;

/// The least positive `f32`.
const TINY: f64 = FLUSHED * ULP;
/// Vulkan allows a square root the error of `1 / inversesqrt(x)`.
const SQRT_ULPS: f64 = 2.0 + DIVISION_ULPS;
const LOG_ULPS: f64 = 3.0;
/// Near one, the error of a logarithm is only bounded absolutely.
const LOG_ERROR: f64 = 1.0 / (1 << 21) as f64;

#[derive(Clone, Copy, Debug)]
pub struct Outcomes {
    /// What `f64` arithmetic gives.
    exact: f64,
    /// The finite values. There are none if `low > high`.
    low: f64,
    high: f64,
    nan: bool,
    /// The negative one, and the positive one.
    infinities: [bool; 2],
}

impl Outcomes {
    pub fn of(value: f32) -> Self {
        let mut outcomes = Self::none(value.into());
        outcomes.include([value.into(); 2], f32::MAX.into());
        outcomes
    }

    fn none(exact: f64) -> Self {
        Self {
            exact,
            low: f64::INFINITY,
            high: f64::NEG_INFINITY,
            nan: false,
            infinities: [false; 2],
        }
    }

    /// Beyond `largest` a value may overflow. It may also survive, if a compiler merges two steps.
    fn include(&mut self, [low, high]: [f64; 2], largest: f64) {
        if low.is_nan() || high.is_nan() {
            self.nan = true;
            return;
        }
        self.infinities[0] |= low < -largest;
        self.infinities[1] |= high > largest;
        if low.is_finite() || low != high {
            self.low = self.low.min(low.max(f64::MIN));
            self.high = self.high.max(high.min(f64::MAX));
        }
    }

    /// A subnormal number may be flushed. No GPU promises the sign of a zero.
    fn may_be_zero(&self) -> bool {
        self.low < FLUSHED && self.high > -FLUSHED
    }

    fn pieces(&self) -> impl Iterator<Item = [f64; 2]> {
        let pieces = [
            (self.infinities[0], [f64::NEG_INFINITY; 2]),
            (self.low <= -TINY, [self.low, self.high.min(-TINY)]),
            (self.may_be_zero(), [-0.0; 2]),
            (self.may_be_zero(), [0.0; 2]),
            (self.high >= TINY, [self.low.max(TINY), self.high]),
            (self.infinities[1], [f64::INFINITY; 2]),
        ];
        pieces
            .into_iter()
            .filter_map(|(is_there, piece)| is_there.then_some(piece))
    }

    /// A function of one operand ignores `other`.
    pub fn apply(&self, function: Function, other: &Self) -> Self {
        let other = if function.arity() == 2 {
            other
        } else {
            &Self::of(1.0)
        };
        let mut result = Self::none(exact(function, self.exact, other.exact));
        result.nan = self.nan || other.nan;
        for first in self.pieces() {
            for second in other.pieces() {
                result.include(image(function, first, second), f32::MAX.into());
            }
        }
        result
    }

    /// After rounding to the nearest `f16`.
    pub fn narrowed(mut self) -> Self {
        let (low, high) = (self.low, self.high);
        if low <= high {
            (self.low, self.high) = (f64::INFINITY, f64::NEG_INFINITY);
            self.include(
                [low, high].map(|end| f16::from_f32(end as f32).into()),
                f16::MAX.into(),
            );
        }
        self
    }
}

fn activation(function: Function) -> Option<Activation> {
    match function {
        Function::Relu => Some(Activation::Relu),
        Function::Gelu => Some(Activation::Gelu),
        Function::Sigmoid => Some(Activation::Sigmoid),
        Function::Tanh => Some(Activation::Tanh),
        _ => None,
    }
}

fn exact(function: Function, x: f64, y: f64) -> f64 {
    match function {
        _ if x.is_nan() || y.is_nan() => f64::NAN,
        Function::Negate => -x,
        Function::Abs => x.abs(),
        Function::Exp => x.exp(),
        Function::Log => x.ln(),
        Function::Sqrt => x.sqrt(),
        Function::Add => x + y,
        Function::Subtract => x - y,
        Function::Multiply => x * y,
        Function::Divide => x / y,
        Function::Min => x.min(y),
        Function::Max => x.max(y),
        _ => activation(function).unwrap_or_default().exact(x),
    }
}

/// The least and the greatest result on a piece of each operand, or NaN.
fn image(function: Function, first: [f64; 2], second: [f64; 2]) -> [f64; 2] {
    if let Some(activation) = activation(function) {
        return activation.image(first[0], first[1]);
    }
    let mut image = [f64::NAN; 2];
    for (x, y) in first.into_iter().flat_map(|x| second.map(|y| (x, y))) {
        let result = exact(function, x, y);
        let ulp = if result.is_normal() {
            (result.abs() * ULP).max(TINY)
        } else {
            0.0
        };
        let error = match function {
            Function::Add | Function::Subtract | Function::Multiply => 0.5 * ulp,
            Function::Divide => DIVISION_ULPS * ulp,
            Function::Exp => exp_ulps(x) * ulp,
            Function::Log => (LOG_ULPS * ulp).max(LOG_ERROR),
            Function::Sqrt => SQRT_ULPS * ulp,
            _ => 0.0,
        };
        image = [image[0].min(result - error), image[1].max(result + error)];
    }
    image
}

impl Expectation for Outcomes {
    fn value(&self) -> f64 {
        self.exact
    }

    fn tolerance(&self) -> f64 {
        (self.exact - self.low).max(self.high - self.exact).max(0.0)
    }

    fn admits(&self, answer: f32) -> bool {
        match answer {
            f32::NEG_INFINITY => self.infinities[0],
            f32::INFINITY => self.infinities[1],
            0.0 => self.may_be_zero(),
            _ if answer.is_nan() => self.nan,
            _ => (self.low..=self.high).contains(&answer.into()),
        }
    }
}

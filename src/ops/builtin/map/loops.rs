//! One function over one block, in loops that the compiler vectorises.

use std::f32::consts::FRAC_1_SQRT_2;

use super::function::Function;
use crate::ops::builtin::activation::cpu::{
    LN_2_PARTS, afresh, exp, gelu, polynomial, relu, sigmoid, tanh,
};

/// None stands for what the target holds.
pub type Operand<'a> = Option<&'a [f32]>;

pub fn apply(function: Function, a: Operand, b: Operand, target: &mut [f32]) {
    // Passed by name, a long function is called through a shim that is not inlined, and stays scalar.
    macro_rules! inlined {
        ($function:ident) => {
            unary(
                a,
                target,
                #[inline(always)]
                |x| $function(x),
            )
        };
    }
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || match function {
            Function::Copy => unary(a, target, |x| x),
            Function::Negate => unary(a, target, |x| -x),
            Function::Abs => unary(a, target, f32::abs),
            Function::Exp => inlined!(exp),
            Function::Log => inlined!(log),
            Function::Sqrt => unary(a, target, f32::sqrt),
            Function::Relu => unary(a, target, |x| afresh(relu(x))),
            Function::Gelu => inlined!(gelu),
            Function::Sigmoid => inlined!(sigmoid),
            Function::Tanh => inlined!(tanh),
            Function::Add => binary(a, b, target, |x, y| x + y),
            Function::Subtract => binary(a, b, target, |x, y| x - y),
            Function::Multiply => binary(a, b, target, |x, y| x * y),
            Function::Divide => binary(a, b, target, |x, y| x / y),
            Function::Min => binary(a, b, target, |x, y| {
                afresh(if x < y || x.is_nan() { x } else { y })
            }),
            Function::Max => binary(a, b, target, |x, y| {
                afresh(if x > y || x.is_nan() { x } else { y })
            }),
        },
    );
}

/// A sum and its ReLU in one loop. As two, they would leave memory idle half of the time.
pub fn rectified_sum(a: Operand, b: Operand, target: &mut [f32]) {
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || binary(a, b, target, |x, y| afresh(relu(x + y))),
    );
}

#[inline(always)]
fn unary(a: Operand, target: &mut [f32], function: impl Fn(f32) -> f32) {
    if let Some(a) = a {
        for (result, &x) in target.iter_mut().zip(a) {
            *result = function(x);
        }
    } else {
        for result in target {
            *result = function(*result);
        }
    }
}

#[inline(always)]
fn binary(a: Operand, b: Operand, target: &mut [f32], function: impl Fn(f32, f32) -> f32) {
    match (a, b) {
        (Some(a), Some(b)) => {
            for ((result, &x), &y) in target.iter_mut().zip(a).zip(b) {
                *result = function(x, y);
            }
        }
        (Some(other), None) | (None, Some(other)) => {
            for (result, &other) in target.iter_mut().zip(other) {
                let (x, y) = if a.is_some() {
                    (other, *result)
                } else {
                    (*result, other)
                };
                *result = function(x, y);
            }
        }
        (None, None) => unary(None, target, |x| function(x, x)),
    }
}

/// Within two units in the last place.
#[inline(always)]
fn log(x: f32) -> f32 {
    const SERIES: [f32; 4] = [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0];
    let (normal, lift) = if x < f32::MIN_POSITIVE {
        (x * (1 << 23) as f32, 23)
    } else {
        (x, 0)
    };
    // A power of two times a number within a factor of sqrt(2) of one.
    let exponent = normal.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    let rest = f32::from_bits(normal.to_bits().wrapping_sub((exponent as u32) << 23)) - 1.0;
    // log(1 + r) = 2 atanh(s), and 2 s = r - s r.
    let s = rest / (2.0 + rest);
    let near = rest - s * (rest - s * s * polynomial(s * s, SERIES));
    let doublings = exponent.wrapping_sub(lift) as f32;
    let finite = doublings * LN_2_PARTS[0] + (doublings * LN_2_PARTS[1] + near);
    let positive = if x < f32::INFINITY { finite } else { x };
    let other = if x == 0.0 {
        f32::NEG_INFINITY
    } else {
        f32::NAN
    };
    if x > 0.0 { positive } else { other }
}

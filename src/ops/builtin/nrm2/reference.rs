//! The norm from its definition.

use super::Nrm2;
use crate::ops::builtin::TestInput;
use crate::ops::builtin::sums::small_integers;
use crate::ops::check::judge::ByElement;
use crate::ops::check::reference::{Bounded, ROOT_ROUNDINGS, relative_error};
use crate::ops::{Judge, Op};
use crate::tensor::{Slice, slices};

/// For a sum of squares that rounds this often. The root halves that error.
pub fn judge(op: Nrm2, roundings: usize, inputs: &[Slice]) -> Box<dyn Judge> {
    let reference = move |inputs: &[&[f32]], _| {
        let (mut squares, mut flushable) = (0.0, 0.0);
        for element in op.vector().elements(inputs[0]) {
            let square = f64::from(element).powi(2);
            squares += square;
            // GPUs are free to flush subnormal numbers to zero.
            flushable += if element.is_subnormal() { square } else { 0.0 };
        }
        let value = squares.sqrt();
        let rounding = value * relative_error(roundings.div_ceil(2) + ROOT_ROUNDINGS);
        let tolerance = rounding + flushable.sqrt();
        let may_overflow = value.is_finite() && value + tolerance > f32::MAX.into();
        Bounded {
            value,
            tolerance,
            overflows: may_overflow.then_some([f32::INFINITY; 2]),
        }
    };
    Box::new(ByElement::new(
        op.outputs().remove(0),
        op.n,
        inputs,
        reference,
    ))
}

/// On small integers the sum of squares is exact, and only the root rounds.
pub fn on_integers(op: Nrm2) -> TestInput {
    let inputs = small_integers(&op, op.n, [1, 1]);
    let judge = judge(op, 0, &slices(&inputs));
    TestInput::new(op, inputs, judge)
}

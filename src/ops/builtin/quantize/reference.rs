//! The right answer to `quantize`.

use super::{LARGEST_CODE, LEAST_MAGNITUDE, Quantize};
use crate::ops::builtin::TestInput;
use crate::ops::builtin::rescale::ByRow;
use crate::ops::check::reference::{DIVISION_ROUNDINGS, relative_error};
use crate::ops::{Judge, WrongAnswer};
use crate::tensor::{Slice, Tensor};

/// A code may go either way only where its quotient is within rounding of a half. The error that
/// it reports is that of the scales.
pub fn judge(op: &Quantize) -> Box<dyn Judge> {
    let Quantize { n, d, .. } = *op;
    let relative = relative_error(DIVISION_ROUNDINGS);
    let check_row = move |row: usize, x: &[f32], outputs: &[Slice]| {
        let magnitudes = x.iter().map(|x| x.abs());
        let largest = magnitudes.max_by(f32::total_cmp).unwrap_or(0.0);
        let scale = if largest < LEAST_MAGNITUDE {
            0.0
        } else {
            f64::from(largest) / f64::from(LARGEST_CODE)
        };
        let found = outputs[1].get(row);
        let error = (found - scale).abs();
        let is_right = if scale.is_finite() {
            error <= relative * scale
        } else {
            found == scale || found.is_nan() && scale.is_nan()
        };
        if !is_right {
            let [found, scale] = [found, scale].map(|it| it as f32);
            return Err(WrongAnswer(format!(
                "scales[{row}] is {found}, not {scale}"
            )));
        }

        let codes = outputs[0].rows(row..row + 1, d).of::<i8>();
        for (column, (&x, &code)) in x.iter().zip(codes).enumerate() {
            let wanted = if scale.is_normal() {
                f64::from(x) / scale
            } else {
                0.0
            };
            let is_flushed = x.is_subnormal() && code == 0;
            if (f64::from(code) - wanted).abs() > 0.5 + 2.0 * relative * wanted.abs() && !is_flushed
            {
                let wanted = wanted.round_ties_even();
                return Err(WrongAnswer(format!(
                    "codes[{row}, {column}] is {code}, not {wanted}"
                )));
            }
        }
        Ok(error.max(0.0))
    };
    let shape = [n, d];
    Box::new(ByRow { shape, check_row })
}

/// Integers times a power of two, so that each code has one right value. A row's largest magnitude
/// stands out by far, in a place that goes from the last column to the first down the rows.
pub fn test_input(op: &Quantize) -> TestInput {
    let Quantize { n, d, dtype } = *op;
    let mut random = fastrand::Rng::with_seed(d as u64);
    let x = Tensor::from_fn(dtype, [n, d].into(), |index| {
        let (row, column) = (index / d, index % d);
        let is_largest = d - 1 - column == row * (d - 1) / (n - 1).max(1);
        let size = if is_largest { 127 } else { random.i32(1..64) };
        let sign = if random.bool() { 1 } else { -1 };
        f64::from((sign * size) << (row % 3))
    });
    TestInput::new(*op, vec![x], judge(op))
}

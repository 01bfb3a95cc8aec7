//! The right answer to `normalize`.

use super::Normalize;
use crate::ops::builtin::TestInput;
use crate::ops::builtin::rescale::ByRow;
use crate::ops::check::reference::{ROOT_ROUNDINGS, admits_stored, relative_error};
use crate::ops::{FloatType, Judge, WrongAnswer};
use crate::tensor::{Slice, Tensor};

/// Squares of ones and twos sum exactly in a row up to this long.
const LONGEST_EXACT_ROW: usize = 1 << 22;

/// `shaders/rescale.comp` keeps the subnormal elements of a row that is shorter than this, 2^-64.
const SHORTEST_UNMAGNIFIED: f64 = 1.0 / (1u128 << 64) as f64;

/// `roundings` are those that the sum of a row's squares may meet.
pub fn judge(op: &Normalize, roundings: usize) -> Box<dyn Judge> {
    let Normalize { n, d, dtype } = *op;
    let relative = relative_error(roundings.div_ceil(2) + ROOT_ROUNDINGS);
    let check_row = move |row, x: &[f32], outputs: &[Slice]| {
        let squares: f64 = x.iter().map(|&x| f64::from(x).powi(2)).sum();
        let length = if squares == 0.0 { 1.0 } else { squares.sqrt() };
        // GPUs are free to flush subnormal numbers to zero. Inputs may be only where the length dwarfs them.
        let least_normal = f64::from(f32::MIN_POSITIVE);
        let has_subnormal = x.iter().any(|x| x.is_subnormal());
        let flushable = f64::from(has_subnormal) * least_normal / length.max(SHORTEST_UNMAGNIFIED);
        let slack = flushable + 4.0 * least_normal;

        let (y, mut max_error) = (outputs[0].rows(row..row + 1, d).to_f32(), 0f64);
        for (column, (&x, &found)) in x.iter().zip(&*y).enumerate() {
            let wanted = f64::from(x) / length;
            let bound = relative * wanted.abs() + slack;
            let admits = |answer: f32| {
                (f64::from(answer) - wanted).abs() <= bound || answer.is_nan() && wanted.is_nan()
            };
            if !admits_stored(FloatType::of(dtype), found, wanted, admits) {
                let wanted = wanted as f32;
                return Err(WrongAnswer(format!(
                    "y[{row}, {column}] is {found}, not {wanted} within {bound:.1e}"
                )));
            }
            max_error = max_error.max((f64::from(found) - wanted).abs());
        }
        Ok(max_error)
    };
    let shape = [n, d];
    Box::new(ByRow { shape, check_row })
}

/// Ones and twos, whose squares sum exactly, so that the bound does not grow with the row.
pub fn test_input(op: &Normalize) -> TestInput {
    let mut random = fastrand::Rng::with_seed(op.d as u64);
    let x = Tensor::from_fn(op.dtype, [op.n, op.d].into(), |_| random.u8(1..=2).into());
    let roundings = if op.d <= LONGEST_EXACT_ROW { 0 } else { op.d };
    TestInput::new(*op, vec![x], judge(op, roundings))
}

//! Made-up vectors that keep an operation's promises.

use fastrand::Rng;

use super::Distances;
use crate::ops::Op;
use crate::tensor::{DType, Tensor};

pub fn input(op: &Distances, position: usize, random: &mut Rng) -> Tensor {
    let array = op.inputs().swap_remove(position);
    if position == 2 {
        return Tensor::from_fn(array.dtype, array.shape, |row| {
            let squares = code_sizes(row).take(op.d).map(|size| size * size);
            let length = if op.normalized {
                1.0
            } else {
                0.5 + random.f64()
            };
            length / squares.sum::<f64>().max(1.0).sqrt()
        });
    }
    let is_codes = array.dtype == DType::I8;
    if !(op.normalized || is_codes) {
        return array.random(random);
    }
    let mut vector = vec![0.0; op.d];
    Tensor::from_fn(array.dtype, array.shape, |index| {
        let (row, column) = (index / op.d, index % op.d);
        if column == 0 {
            for (value, size) in vector.iter_mut().zip(code_sizes(row)) {
                let size = if is_codes { size } else { 1.0 - random.f64() };
                *value = if random.bool() { size } else { -size };
            }
            if !is_codes {
                let length = vector.iter().map(|it| it * it).sum::<f64>().sqrt();
                vector.iter_mut().for_each(|value| *value /= length);
            }
        }
        vector[column]
    })
}

/// The magnitudes of a row's codes. They depend on nothing else, so that the scales, which are made
/// apart from the codes, can give each row its length.
fn code_sizes(row: usize) -> impl Iterator<Item = f64> {
    let mut random = Rng::with_seed(row as u64);
    std::iter::repeat_with(move || random.u8(1..=127).into())
}

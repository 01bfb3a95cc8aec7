//! NumPy's broadcasting, and how an array is laid over a larger one.

use crate::tensor::Shape;

/// What the push constants of a kernel hold.
pub const MAX_AXES: usize = 8;

/// The axes along which an array varies, with the last axis in bit 0. An axis of one never does.
pub type Mask = u8;

/// The shape of the result, or why there is none.
pub fn result_shape(names: &[String], shapes: &[Shape]) -> Result<Shape, String> {
    // From the last axis: its size, and the input that gave it.
    let mut axes: Vec<(usize, usize)> = Vec::new();
    for (input, (name, shape)) in names.iter().zip(shapes).enumerate() {
        if shape.0.len() > MAX_AXES {
            return Err(format!(
                "{name} has {} axes, over the limit of {MAX_AXES}",
                shape.0.len()
            ));
        }
        axes.resize(axes.len().max(shape.0.len()), (1, input));
        for (known, &size) in axes.iter_mut().zip(shape.0.iter().rev()) {
            if known.0 == 1 {
                *known = (size, input);
            } else if size != 1 && size != known.0 {
                let (length, other) = *known;
                return Err(format!(
                    "the shapes do not broadcast: {} {} has an axis of {length} where {name} {shape} has {size}",
                    names[other], shapes[other]
                ));
            }
        }
    }
    Ok(Shape(axes.iter().rev().map(|axis| axis.0).collect()))
}

pub fn mask_of(shape: &Shape) -> Mask {
    (shape.0.iter()).fold(0, |mask, &size| mask << 1 | Mask::from(size != 1))
}

/// The elements of an array that has these axes of the result.
pub fn elements(result: &Shape, mask: Mask) -> usize {
    axes(result, mask).fold(1, |count, (_, size)| count.saturating_mul(size))
}

/// Each with its bit, from the last.
fn axes(result: &Shape, mask: Mask) -> impl Iterator<Item = (usize, usize)> {
    let all = result.0.iter().rev().copied().enumerate();
    all.filter(move |(bit, _)| mask >> bit & 1 == 1)
}

/// The axes of what a pass writes, with neighbours merged wherever all that it reads allows.
pub struct Grid {
    /// The fastest first. There is at least one.
    pub sizes: [usize; MAX_AXES],
    pub rank: usize,
    /// For each, the bit of an axis that it came from.
    bits: [usize; MAX_AXES],
}

impl Grid {
    pub fn new(result: &Shape, written: Mask, read: &[Mask]) -> Self {
        let mut grid = Self {
            sizes: [1; MAX_AXES],
            rank: 0,
            bits: [0; MAX_AXES],
        };
        for (bit, size) in axes(result, written) {
            let is_like = |other| read.iter().all(|mask| mask >> bit & 1 == mask >> other & 1);
            if grid.rank == 0 || !is_like(grid.bits[grid.rank - 1]) {
                grid.bits[grid.rank] = bit;
                grid.rank += 1;
            }
            grid.sizes[grid.rank - 1] *= size;
        }
        grid.rank = grid.rank.max(1);
        grid
    }

    /// One of the masks that were read, in terms of the merged axes.
    pub fn merged(&self, mask: Mask) -> Mask {
        (self.bits[..self.rank].iter().rev()).fold(0, |merged, bit| merged << 1 | mask >> bit & 1)
    }
}

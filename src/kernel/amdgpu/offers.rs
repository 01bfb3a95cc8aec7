//! What each generation offers a shader.

use gpuderby_pm4::Generation;

use crate::kernel::needs::Component::{Bfloat16, Float, Signed, Unsigned};
use crate::kernel::needs::MatrixShape;

/// The sizes of its waves. The first serves a kernel that asks for none.
pub fn subgroup_sizes(generation: Generation) -> &'static [u32] {
    match generation {
        Generation::Gfx9 => &[64],
        _ => &[32, 64],
    }
}

/// The products that its matrix cores compute.
pub fn matrix_shapes(generation: Generation) -> Vec<MatrixShape> {
    if generation < Generation::Gfx11 {
        return Vec::new();
    }
    let mut shapes = Vec::new();
    for narrow in [Float(16), Bfloat16] {
        shapes.extend([Float(32), narrow].map(|sum| MatrixShape::cube([narrow; 2], sum)));
    }
    // ggml has shaders for it. Its sums are widened for each product.
    shapes.push(MatrixShape::cube([Bfloat16; 2], Float(16)));
    let bytes = [Signed(8), Unsigned(8)];
    for factors in bytes.into_iter().flat_map(|a| bytes.map(|b| [a, b])) {
        // The hardware's clamp is for signed sums only.
        for (sum, saturates) in [
            (Signed(32), false),
            (Signed(32), true),
            (Unsigned(32), false),
        ] {
            shapes.push(MatrixShape {
                saturates,
                ..MatrixShape::cube(factors, sum)
            });
        }
    }
    shapes
}

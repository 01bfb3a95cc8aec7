//! What the operations that compute in either `f32` or `f16` share.

use crate::kernel::Shader;
use crate::tensor::DType;

/// The types that they compute in.
pub const FLOATS: [DType; 2] = [DType::F32, DType::F16];

/// Evaluates an expression with `$element` as the Rust type of one of [`FLOATS`].
macro_rules! with_float {
    ($dtype:expr, $element:ident => $body:expr) => {
        if $dtype == $crate::tensor::DType::F16 {
            type $element = half::f16;
            $body
        } else {
            type $element = f32;
            $body
        }
    };
}
pub(super) use with_float;

pub fn check_float(dtype: DType) -> Result<(), String> {
    if FLOATS.contains(&dtype) {
        Ok(())
    } else {
        Err(format!(
            "it does not compute in {dtype}, only in f32 or f16"
        ))
    }
}

/// A shader that includes `half.glsl`, for arrays of this type.
pub fn shader(name: &str, source: &'static str, dtype: DType) -> Shader {
    Shader::new(name, source).define_if(dtype == DType::F16, "HALF")
}

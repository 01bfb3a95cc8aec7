//! Scale factors, such as BLAS's `alpha` and `beta`.

use crate::ops::RequestError;

/// Stands for any scale factor in a race.
pub const TYPICAL_SCALE: f32 = 1.7;

/// Replaces a scale factor, unless it is 0 or 1, for which code may take a way of its own.
pub fn replace_scale(scale: f32, with: f32) -> f32 {
    // Adding +0 turns -0 into +0.
    if scale == 0.0 || scale == 1.0 {
        scale + 0.0
    } else {
        with
    }
}

pub fn check_scale(name: &str, scale: f32) -> Result<(), RequestError> {
    if scale.is_finite() {
        Ok(())
    } else {
        Err(RequestError(format!(
            "{name} must be a finite number, not {scale}"
        )))
    }
}

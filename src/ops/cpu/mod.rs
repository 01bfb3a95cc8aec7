//! What the CPU code of the operations shares.

pub(super) mod matrix;
pub(super) mod scratch;
#[allow(unsafe_code)]
pub mod simd;
#[allow(unsafe_code)]
pub mod threads;

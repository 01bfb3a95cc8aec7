//! The families of kernels that operations share, and their configurations.

pub mod matrix_cores;
pub mod products;
pub(super) mod streams;
pub(super) mod teams;

//! The families of kernels that operations share, and their configurations.

pub mod products;
pub(super) mod streams;
pub(super) mod teams;

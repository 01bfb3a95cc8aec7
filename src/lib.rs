//! Runs one compute kernel through every way of reaching a GPU on Linux.

#[doc(hidden)]
pub mod kernel;

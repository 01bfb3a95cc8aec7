//! Runs one compute kernel through every way of reaching a GPU on Linux, checks each answer,
//! and measures each way.
//!
//! This crate is the engine of the `gpuderby` program. Its modules are public for that program's
//! sake only: they are hidden here, and may change in any release.

// The layers, from the bottom. Each imports only from those before it.
#[doc(hidden)]
pub mod tensor;

#[doc(hidden)]
pub mod select;

#[doc(hidden)]
pub mod kernel;

#[doc(hidden)]
pub mod path;

#[doc(hidden)]
pub mod ops;

#[doc(hidden)]
pub mod race;

#[doc(hidden)]
pub mod doctor;

#[doc(hidden)]
pub mod report;

//! What all work tells `exec`, the built-in operations, and the machinery that they share.
//! Nothing here knows of any one path.

pub mod builtin;
mod check;
mod config;
pub mod cpu;
mod error;
mod form;
pub mod gpu;
mod op;
mod plan;

pub use check::judge::{Basis, Judge, TestInput};
pub use config::{Config, Geometry};
pub use error::RequestError;
pub use form::{Form, Fusion};
pub use op::{Array, Op, Provenance};
pub(crate) use plan::WORK_PER_ELEMENT_MOVED;
pub use plan::{BufferSetup, Dispatch, Finding, Plan};

/// The slices of a call. No built-in operation needs the heap for them.
pub(crate) type Few<T> = smallvec::SmallVec<[T; 8]>;

//! What all work tells `exec`, the built-in operations, and the machinery that they share.
//! Nothing here knows of any one path.

mod array;
pub mod builtin;
mod check;
mod config;
pub mod cpu;
mod error;
mod finding;
mod float;
mod form;
pub mod gpu;
pub mod moves;
mod op;
mod plan;

pub use array::Array;
pub use check::judge::{Basis, Judge};
pub use config::{Config, Geometry};
pub use error::{RequestError, Unsupported, WrongAnswer};
pub use finding::{Finding, Severity};
pub use float::FloatType;
pub use form::{Form, Fusion};
pub use op::{Op, Provenance};
pub(crate) use plan::WORK_PER_ELEMENT_MOVED;
pub use plan::{Dispatch, Exact, JobStep, Move, Moved, Plan, Span, Start};

/// The slices of a call. No built-in operation needs the heap for them.
pub type Few<T> = smallvec::SmallVec<[T; 8]>;

//! Runs one compute kernel through every way of reaching a GPU on Linux, checks each answer,
//! measures each way, and from then on uses the fastest.
//!
//! ```no_run
//! use gpuderby::{Gemm, Runtime};
//!
//! let (a, b, mut c) = (vec![1.0; 256 * 64], vec![2.0; 64 * 128], vec![0.0; 256 * 128]);
//! let runtime = Runtime::open()?;
//! runtime.run(Gemm::new(256, 128, 64), &[&a, &b], &mut c)?;
//! assert_eq!(c[0], 128.0);
//! # Ok::<(), gpuderby::Error>(())
//! ```
//!
//! Start at [`Runtime`]. Its [`Builder`] forces a path or registers a [`CustomVariant`], and a
//! [`Sequence`] keeps several operations on one path.
//!
//! # Strides
//!
//! As in BLAS, a vector's elements may lie `inc` apart, and with a negative `inc` its first element
//! is the furthest into the slice. The rows of a matrix that is read may lie a leading dimension apart.
//! What lies between is left as it is. Once an operation has a stride, [`Runtime::run`] takes slices
//! that run on past their last element, so a column of a matrix is `&matrix[column..]`.
//!
//! # Stability
//!
//! The API is what these pages show. The hidden modules serve the `gpuderby` program, and may change
//! in any release.

// The layers, from the bottom. Each imports only from those before it.
#[doc(hidden)]
pub mod suggest;

#[doc(hidden)]
pub mod terminal;

mod expression;

#[doc(hidden)]
pub mod file;

#[doc(hidden)]
pub mod trace;

#[doc(hidden)]
pub mod tensor;

#[doc(hidden)]
pub mod select;

#[doc(hidden)]
pub mod kernel;

#[doc(hidden)]
pub mod path;

mod error;

#[doc(hidden)]
pub mod ops;

#[doc(hidden)]
pub mod job;

#[doc(hidden)]
pub mod work;

#[doc(hidden)]
pub mod exec;

#[doc(hidden)]
pub mod store;

#[doc(hidden)]
pub mod race;

#[doc(hidden)]
pub mod doctor;

#[doc(hidden)]
pub mod engine;

#[doc(hidden)]
pub mod report;

mod runtime;

#[doc(inline)]
pub use {
    error::Error,
    exec::{CustomVariant, serve_if_worker},
    job::Job,
    ops::Fusion,
    ops::builtin::{
        Activation, Axis, Axpy, Conv2d, Distances, Dot, Expr, ExprError, Gemm, Gemv, Map, Metric,
        Normalize, Nrm2, Quantize, Scal, Search,
    },
    path::{DeviceKind, PathKind},
    report::profile::{Profile, Profiler},
    runtime::{
        Builder, Corpus, Event, LoadedSequence, Matches, Pipeline, Policy, Ran, Runtime, Sequence,
        Statistics, Tuning, Value, VariantStatistics,
    },
    select::{Objective, ProbeReason},
    tensor::{DType, Element, Float, Slice, SliceMut},
    trace::Span,
    work::Operation,
};

#[doc(no_inline)]
pub use half::f16;

/// Every kernel that `scripts/build-shaders` compiles ahead of time.
#[doc(hidden)]
pub fn prebuilt_shaders() -> Vec<kernel::Shader> {
    let mut shaders = work::prebuilt();
    shaders.extend(ops::moves::prebuilt());
    shaders.extend(doctor::shaders());
    shaders.push(exec::overhead::shader());
    // Operations share some.
    shaders.sort_by_cached_key(ToString::to_string);
    shaders.dedup();
    shaders
}

//! The built-in operations, a folder each, and the parts that several of them are made of.

mod activation;
pub(crate) mod arguments;
mod axpy;
mod conv2d;
mod distances;
mod dot;
mod epilogue;
mod floats;
mod gemm;
mod gemv;
mod map;
mod normalize;
mod nrm2;
mod quantize;
mod rescale;
mod scal;
mod scale;
mod search;
mod vector;

pub use activation::Activation;
pub use axpy::Axpy;
pub use conv2d::{Axis, Conv2d};
pub use distances::{Distances, Metric};
pub use dot::Dot;
pub use gemm::Gemm;
pub use gemv::Gemv;
pub use map::{Expr, ExprError, Map};
pub use normalize::Normalize;
pub use nrm2::Nrm2;
pub use quantize::Quantize;
pub use scal::Scal;
pub use search::Search;

//! Operations: their shapes, their dispatches, their CPU code and their reference answers.
//! Nothing here knows of any one path.

mod activation;
mod arguments;
mod axpy;
mod chain;
mod config;
mod conv2d;
mod distances;
mod dot;
mod epilogue;
mod floats;
mod form;
mod gemm;
mod gemv;
pub mod job;
mod judge;
mod map;
mod matrix;
mod normalize;
mod nrm2;
mod op;
mod plan;
pub mod products;
mod quantize;
mod reference;
mod request;
mod rescale;
mod scal;
mod scale;
mod search;
#[allow(unsafe_code)]
pub mod simd;
mod streams;
mod teams;
mod vector;
mod work;

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::kernel::Shader;
use crate::path::Limits;
use crate::tensor::{MAX_ELEMENTS, Shape, Tensor};
pub use activation::Activation;
use arguments::Arguments;
pub use axpy::Axpy;
pub use chain::{Chain, Step};
pub use config::{Choice, Config, Geometry, Variant};
pub use conv2d::{Axis, Conv2d};
pub use distances::{Distances, Metric};
pub use dot::Dot;
pub use form::{Form, Fusion};
pub use gemm::Gemm;
pub use gemv::Gemv;
pub use job::Job;
pub use judge::{Basis, Drill, Judge};
pub use map::{Expr, ExprError, Map};
pub use normalize::Normalize;
pub use nrm2::Nrm2;
pub use op::{Array, Op, Provenance};
pub(crate) use plan::WORK_PER_ELEMENT_MOVED;
pub use plan::{BufferSetup, Dispatch, Finding, Plan};
pub use quantize::Quantize;
pub use request::{Request, RequestError};
pub use scal::Scal;
pub use search::Search;
pub use work::Work;

/// The slices of a call. No built-in operation needs the heap for them.
pub(crate) type Few<T> = smallvec::SmallVec<[T; 8]>;

/// Declares [`Operation`]. Each type implements [`Op`], and has `from_arguments` and `prebuilt`.
macro_rules! operations {
    ($($(#[$doc:meta])* $name:literal => $variant:ident,)*) => {
        /// The names of the built-in operations.
        pub const NAMES: &[&str] = &[$($name),*];

        /// Any operation, with its sizes and parameters.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Operation {
            $($(#[$doc])* $variant($variant),)*
            /// A user's own kernels.
            Job(Job),
        }

        $(impl From<$variant> for Operation {
            #[inline]
            fn from(op: $variant) -> Self {
                Self::$variant(op)
            }
        })*

        #[doc(hidden)]
        impl Deref for Operation {
            type Target = dyn Op;

            #[inline]
            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$variant(op) => op,)*
                    Self::Job(job) => job,
                }
            }
        }

        /// None if no operation has this name.
        fn from_arguments(name: &str, arguments: &mut Arguments) -> Option<Result<Operation, RequestError>> {
            match name {
                $($name => Some($variant::from_arguments(arguments).map(Operation::from)),)*
                _ => None,
            }
        }

        /// What `scripts/build-shaders` compiles ahead of time: all that an operation picks on an AMD GPU.
        pub fn prebuilt() -> Vec<Shader> {
            [$($variant::prebuilt()),*].concat()
        }
    };
}

operations! {
    /// Two-dimensional cross-correlation over NCHW images.
    "conv2d" => Conv2d,
    /// A matrix product.
    "gemm" => Gemm,
    /// A matrix times a vector.
    "gemv" => Gemv,
    /// The dot product of two vectors.
    "dot" => Dot,
    /// The Euclidean norm of a vector.
    "nrm2" => Nrm2,
    /// A vector scaled in place.
    "scal" => Scal,
    /// A scaled vector added to another.
    "axpy" => Axpy,
    /// An element-wise expression.
    "map" => Map,
    /// The scores of queries against a corpus.
    "distances" => Distances,
    /// The best vectors of a corpus for each query.
    "search" => Search,
    /// Vectors scaled to a length of one.
    "normalize" => Normalize,
    /// Vectors as bytes and scales.
    "quantize" => Quantize,
}

impl Operation {
    /// Refuses sizes that do not fit each other or are too large. All of [`Op`] relies on this.
    pub(crate) fn check(&self) -> Result<(), String> {
        let refusal = |why| format!("{}: {why}", self.name());
        self.check_parameters().map_err(refusal)?;
        for Array { name, shape, .. } in self.inputs().into_iter().chain(self.outputs()) {
            // An empty array's other axes count too: they still reach the shaders' arithmetic.
            if Shape(shape.0.iter().map(|&axis| axis.max(1)).collect()).elements() > MAX_ELEMENTS {
                return Err(refusal(format!(
                    "{name} would be {shape}, over the limit of {MAX_ELEMENTS} elements in one array"
                )));
            }
        }
        Ok(())
    }

    /// Whether a configuration, which may have come from a file, is its own and fits the device.
    pub(crate) fn admits(&self, config: &Config, limits: &Limits) -> bool {
        let geometry = self.geometry(config, limits);
        geometry.is_some_and(|it| limits.machine().fits(it.footprint))
    }

    /// The same work on a caller's inputs, for which no answer is known beforehand.
    pub(crate) fn on_other_inputs(&self) -> Self {
        match self {
            Self::Job(job) => job.on_other_inputs().into(),
            builtin => builtin.clone(),
        }
    }

    /// The same work, expecting this answer wherever it expected nothing.
    pub(crate) fn expecting(&self, answer: Vec<Tensor>) -> Self {
        match self {
            Self::Job(job) => job.expecting(answer).into(),
            builtin => builtin.clone(),
        }
    }

    /// The form that it takes when this one is wanted.
    #[inline]
    pub(crate) fn form(&self, wanted: Form) -> Form {
        if self.can_fuse() { wanted } else { Form::Fused }
    }
}

/// As the command line would describe it, such as `gemm f32 m=3,n=4,k=5 alpha=2`.
impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> = self
            .dimensions()
            .iter()
            .map(|(letter, size)| format!("{letter}={size}"))
            .collect();
        write!(
            f,
            "{} {} {}",
            self.name(),
            self.element_type(),
            sizes.join(",")
        )?;
        self.settings()
            .iter()
            .try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

//! The one list of built-in operations, and the type that holds any of them or a job.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::job::Job;
use crate::kernel::Shader;
use crate::ops::builtin::arguments::Arguments;
use crate::ops::builtin::{
    Axpy, Conv2d, Distances, Dot, Gemm, Gemv, Map, Normalize, Nrm2, Quantize, Scal, Search,
};
use crate::ops::{Array, Config, Form, Op, RequestError};
use crate::path::Limits;
use crate::tensor::{MAX_ELEMENTS, Shape, Tensor};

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
        pub(super) fn from_arguments(name: &str, arguments: &mut Arguments) -> Option<Result<Operation, RequestError>> {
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

impl From<Job> for Operation {
    fn from(job: Job) -> Self {
        Self::Job(job)
    }
}

impl From<&Job> for Operation {
    fn from(job: &Job) -> Self {
        Self::Job(job.clone())
    }
}

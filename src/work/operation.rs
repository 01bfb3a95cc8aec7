//! The one list of built-in operations, and the type that holds any of them or a job.

use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Work;
use crate::job::Job;
use crate::kernel::Shader;
use crate::ops::builtin::arguments::Arguments;
use crate::ops::builtin::{
    Axpy, Builtin, Conv2d, Distances, Dot, Gemm, Gemv, Map, Normalize, Nrm2, Quantize, Scal,
    Search, TestInput,
};
use crate::ops::{Array, Config, FloatType, Form, Judge, Op, RequestError, Unsupported};
use crate::path::Limits;
use crate::tensor::{MAX_ELEMENTS, Shape, Slice, SliceMut, Tensor, slices};

/// Declares [`Operation`]. Each type implements [`Builtin`].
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

        /// Evaluates the first expression on a built-in operation, or else the second on a job.
        macro_rules! builtin_or_job {
            ($operation:expr, $op:ident => $builtin:expr, $job:pat => $other:expr) => {
                match $operation {
                    $(Operation::$variant($op) => $builtin,)*
                    Operation::Job($job) => $other,
                }
            };
        }

        /// The operation that a test input is for.
        fn tested(op: &dyn Any) -> Operation {
            let found = None$(.or_else(|| Some(op.downcast_ref::<$variant>()?.clone().into())))*;
            found.expect("a registered operation")
        }

        /// Each operation's [`Builtin::TEST_CASES`], as whole requests.
        pub fn test_cases() -> Vec<String> {
            let cases = [$(($name, $variant::TEST_CASES)),*].into_iter();
            Vec::from_iter(cases.flat_map(|(name, all)| all.iter().map(move |it| format!("{name} {it}"))))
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
    pub(crate) fn check(&self) -> Result<(), RequestError> {
        if self.job().is_some() {
            // Its buffers have a limit of their own, which reading it has checked.
            return Ok(());
        }
        let refusal = |why| RequestError(format!("{}: {why}", self.name()));
        self.check_parameters().map_err(|why| refusal(why.0))?;
        let dtype = self.element_type();
        if FloatType::new(dtype).is_none() {
            return Err(refusal(format!(
                "it does not compute in {dtype}, only in f32 or f16"
            )));
        }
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

    /// The part of [`Operation::check`] in which it can differ from its archetype.
    #[inline]
    pub(crate) fn check_parameters(&self) -> Result<(), RequestError> {
        builtin_or_job!(self, op => op.check_parameters(), _ => Ok(()))
    }

    /// The same, with scale factors replaced by typical ones. A decision covers all that share this.
    #[inline]
    pub(crate) fn archetype(&self) -> Self {
        builtin_or_job!(self, op => op.archetype().into(), job => job.with_own_params().into())
    }

    #[inline]
    pub(crate) fn key_sizes(&self) -> [usize; 4] {
        builtin_or_job!(self, op => op.key_sizes(), job => job.key_sizes())
    }

    #[inline]
    pub(crate) fn is_strided(&self) -> bool {
        builtin_or_job!(self, op => op.is_strided(), _ => false)
    }

    /// Refuses a configuration, or the default one, that a device can never run. The host has no limits.
    #[doc(hidden)]
    pub fn check_path(
        &self,
        config: Option<&Config>,
        limits: Option<&Limits>,
    ) -> Result<(), Unsupported> {
        match (limits, self) {
            (Some(limits), _) => self.check_device(config, limits),
            (None, Self::Job(_)) => Err(no_cpu_code()),
            (None, _) => Ok(()),
        }
    }

    /// As [`Builtin::run_on_cpu`].
    #[doc(hidden)]
    pub fn run_on_cpu(
        &self,
        form: Form,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<(), Unsupported> {
        builtin_or_job!(self, op => op.run_on_cpu(form, inputs, outputs), _ => return Err(no_cpu_code()));
        Ok(())
    }

    pub(crate) fn cpu_rivals(&self) -> Vec<Config> {
        builtin_or_job!(self, op => op.cpu_rivals(), _ => Vec::new())
    }

    pub(crate) fn run_rival_on_cpu(
        &self,
        rival: &Config,
        form: Form,
        inputs: &[Slice],
        outputs: &mut [SliceMut],
    ) -> Result<(), Unsupported> {
        builtin_or_job!(self, op => op.run_rival_on_cpu(rival, form, inputs, outputs), _ => return Err(no_cpu_code()));
        Ok(())
    }

    /// Other work that a candidate must get right first, each with its judge.
    pub(crate) fn tests(&self) -> Vec<(Work, Box<dyn Judge>)> {
        let made_up = |TestInput { op, inputs, judge }| {
            let chain = tested(&*op).into();
            (Work { chain, inputs }, judge)
        };
        let example = |job: &Job| {
            let work = Work::random(Self::from(job).into(), 0);
            let judge = job.judge(&slices(&work.inputs));
            (work, judge)
        };
        builtin_or_job!(self,
            op => op.test_inputs().into_iter().map(made_up).collect(),
            job => Vec::from_iter(job.example().map(example)))
    }

    /// The outputs that it names a file for itself, by position.
    #[doc(hidden)]
    pub fn destinations(&self) -> &[(usize, PathBuf)] {
        builtin_or_job!(self, _op => &[], job => job.destinations())
    }

    /// The job that it is, unless it is built in.
    #[doc(hidden)]
    pub fn job(&self) -> Option<&Job> {
        match self {
            Self::Job(job) => Some(job),
            _ => None,
        }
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

fn no_cpu_code() -> Unsupported {
    Unsupported("a job has only kernels, and no code for the CPU".into())
}

#[doc(hidden)]
impl Deref for Operation {
    type Target = dyn Op;

    #[inline]
    fn deref(&self) -> &Self::Target {
        builtin_or_job!(self, op => op, job => job)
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

impl From<&Map> for Operation {
    #[inline]
    fn from(map: &Map) -> Self {
        map.clone().into()
    }
}

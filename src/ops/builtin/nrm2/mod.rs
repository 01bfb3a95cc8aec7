//! The Euclidean norm.

mod reference;

use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, Vocabulary};
use super::vector::{Vector, check_increment, reduction, setting, streamed};
use super::{Builtin, TestInput};
use crate::kernel::Shader;
use crate::ops::float::with_float;
use crate::ops::gpu::streams;
use crate::ops::{Array, Config, FloatType, Form, Judge, Op, Plan, RequestError, Unsupported};
use crate::path::Limits;
use crate::tensor::{DType, Slice, SliceMut};

/// The Euclidean norm of a vector.
///
/// The one input is `x`. The output is one `f32`, whatever its type. It overflows or underflows only
/// if the norm itself does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Nrm2 {
    /// The length of the vector.
    pub n: usize,
    /// The step between its elements.
    pub incx: isize,
    /// The type of the vector.
    pub dtype: DType,
    spare: usize,
}

impl Nrm2 {
    /// For a contiguous `f32` vector of `n` elements.
    pub fn new(n: usize) -> Self {
        Self {
            n,
            incx: 1,
            dtype: DType::F32,
            spare: 0,
        }
    }

    /// Sets the step between elements. See [strides](crate#strides).
    #[must_use]
    pub fn stride(self, incx: isize) -> Self {
        Self { incx, ..self }
    }

    /// Sets the type of the vector.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    fn vector(&self) -> Vector {
        Vector::new(self.n, self.incx, self.spare)
    }
}

impl Op for Nrm2 {
    fn name(&self) -> &str {
        "nrm2"
    }

    streamed!(op => op.n.div_ceil(4));

    fn dimensions(&self) -> Vec<(&'static str, usize)> {
        vec![("n", self.n)]
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        Vec::from_iter(setting("incx", self.incx, 1))
    }

    fn inputs(&self) -> Vec<Array> {
        vec![self.vector().array("x", self.dtype)]
    }

    fn outputs(&self) -> Vec<Array> {
        vec![Array::new("result", DType::F32, [])]
    }

    fn bytes(&self) -> u64 {
        (self.n * self.dtype.size() + size_of::<f32>()) as u64
    }

    fn plan(&self, config: &Config, _: Form, limits: &Limits) -> Result<Plan, Unsupported> {
        Ok(reduction::plan(
            &[self.vector()],
            self.float(),
            streams::width(config),
            limits,
        ))
    }

    fn flops(&self) -> u64 {
        2 * self.n as u64
    }

    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge> {
        reference::judge(*self, self.n, inputs)
    }
}

impl Builtin for Nrm2 {
    const TEST_CASES: &[&str] = &["n=4099"];

    fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        arguments.allow(Vocabulary {
            inputs: &["x"],
            sizes: &["n"],
            settings: &["incx"],
        })?;
        let [x] = arguments.vectors([("x", "incx")])?;
        let op = Self {
            spare: x.spare,
            ..Self::new(x.n)
        };
        Ok(op.stride(x.inc).dtype(arguments.float_type()))
    }

    fn prebuilt() -> Vec<Shader> {
        FloatType::ALL
            .map(|float| reduction::shader(float, streams::WIDTH))
            .into()
    }

    fn check_parameters(&self) -> Result<(), RequestError> {
        check_increment("incx", self.incx)
    }

    fn key_sizes(&self) -> [usize; 4] {
        [self.n, 0, 0, 0]
    }

    fn is_strided(&self) -> bool {
        self.incx != 1
    }

    fn run_on_cpu(&self, _: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        outputs[0].of()[0] =
            with_float!(self.float(), T => reduction::norm::<T>(self.vector(), inputs[0].of()));
    }

    fn test_inputs(&self) -> Vec<TestInput> {
        vec![reference::on_integers(*self)]
    }
}

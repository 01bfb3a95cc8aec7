//! The dot product.

use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, Vocabulary};
use super::sums::Sums;
use super::vector::{Vector, check_increment, reduction, setting, streamed};
use super::{Builtin, TestInput};
use crate::kernel::Shader;
use crate::ops::check::reference::Expected;
use crate::ops::float::with_float;
use crate::ops::gpu::streams;
use crate::ops::{Array, Config, FloatType, Form, Judge, Op, Plan, RequestError, Unsupported};
use crate::path::Limits;
use crate::tensor::{DType, Slice, SliceMut};

/// The dot product of two vectors.
///
/// The inputs are `x` and `y`. The output is one `f32`, whatever their type.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Dot {
    /// The length of both vectors.
    pub n: usize,
    /// The step between elements of `x`.
    pub incx: isize,
    /// The step between elements of `y`.
    pub incy: isize,
    /// The type of both vectors.
    pub dtype: DType,
    spare: [usize; 2],
}

impl Dot {
    /// For contiguous `f32` vectors of `n` elements.
    pub fn new(n: usize) -> Self {
        Self {
            n,
            incx: 1,
            incy: 1,
            dtype: DType::F32,
            spare: [0; 2],
        }
    }

    /// Sets the steps between elements. See [strides](crate#strides).
    #[must_use]
    pub fn strides(self, incx: isize, incy: isize) -> Self {
        Self { incx, incy, ..self }
    }

    /// Sets the type of both vectors.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    fn vectors(&self) -> [Vector; 2] {
        [
            Vector::new(self.n, self.incx, self.spare[0]),
            Vector::new(self.n, self.incy, self.spare[1]),
        ]
    }
}

impl Op for Dot {
    fn name(&self) -> &str {
        "dot"
    }

    streamed!(op => op.n.div_ceil(4));

    fn dimensions(&self) -> Vec<(&'static str, usize)> {
        vec![("n", self.n)]
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let settings = [setting("incx", self.incx, 1), setting("incy", self.incy, 1)];
        settings.into_iter().flatten().collect()
    }

    fn inputs(&self) -> Vec<Array> {
        let [x, y] = self.vectors();
        vec![x.array("x", self.dtype), y.array("y", self.dtype)]
    }

    fn outputs(&self) -> Vec<Array> {
        vec![Array::new("result", DType::F32, [])]
    }

    fn bytes(&self) -> u64 {
        (2 * self.n * self.dtype.size() + size_of::<f32>()) as u64
    }

    fn plan(&self, config: &Config, _: Form, limits: &Limits) -> Result<Plan, Unsupported> {
        Ok(reduction::plan(
            &self.vectors(),
            self.float(),
            streams::width(config),
            limits,
        ))
    }

    fn flops(&self) -> u64 {
        self.sum_flops()
    }

    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge> {
        Box::new(self.within_rounding(inputs))
    }
}

impl Builtin for Dot {
    const TEST_CASES: &[&str] = &["n=4099 incy=-3 dtype=f16"];

    fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        arguments.allow(Vocabulary {
            inputs: &["x", "y"],
            sizes: &["n"],
            settings: &["incx", "incy"],
        })?;
        let [x, y] = arguments.vectors([("x", "incx"), ("y", "incy")])?;
        let op = Self {
            spare: [x.spare, y.spare],
            ..Self::new(x.n)
        };
        Ok(op.strides(x.inc, y.inc).dtype(arguments.float_type()))
    }

    fn prebuilt() -> Vec<Shader> {
        FloatType::ALL
            .map(|float| reduction::shader(float, streams::WIDTH))
            .into()
    }

    fn check_parameters(&self) -> Result<(), RequestError> {
        check_increment("incx", self.incx)?;
        check_increment("incy", self.incy)
    }

    fn key_sizes(&self) -> [usize; 4] {
        [self.n, 0, 0, 0]
    }

    fn is_strided(&self) -> bool {
        (self.incx, self.incy) != (1, 1)
    }

    fn run_on_cpu(&self, _: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        outputs[0].of()[0] = with_float!(self.float(), T => {
            reduction::dot::<T>(self.vectors(), [inputs[0].of(), inputs[1].of()])
        });
    }

    fn test_inputs(&self) -> Vec<TestInput> {
        vec![self.on_integers()]
    }
}

impl Sums for Dot {
    fn sum_length(&self) -> usize {
        self.n
    }

    fn expected(&self, inputs: &[&[f32]], _: usize) -> Expected {
        let [x, y] = self.vectors();
        Expected::sum(x.elements(inputs[0]).zip(y.elements(inputs[1])))
    }

    fn with_integer_scales(&self) -> Self {
        *self
    }

    fn expected_total(&self, inputs: &[&[f32]]) -> i128 {
        self.expected(inputs, 0).bounded().value as i128
    }
}

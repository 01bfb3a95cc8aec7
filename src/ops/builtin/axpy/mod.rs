//! `y = alpha * x + y`.

mod reference;

use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, Vocabulary};
use super::scale::{TYPICAL_SCALE, check_scale, replace_scale};
use super::sums::Sums;
use super::vector::update::{self, Update, UpdateArrays};
use super::vector::{Vector, check_increment, setting, streamed};
use super::{Builtin, TestInput};
use crate::kernel::Shader;
use crate::ops::float::with_float;
use crate::ops::gpu::streams;
use crate::ops::{Array, Config, FloatType, Form, Judge, Op, Plan, RequestError, Unsupported};
use crate::path::Limits;
use crate::tensor::{DType, Slice, SliceMut};

/// `y = alpha * x + y`, in place.
///
/// The one input is `x`. The output slice holds `y` before and after. As in BLAS, `x` is not read
/// when `alpha` is 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Axpy {
    /// The length of both vectors.
    pub n: usize,
    /// Scales `x`.
    pub alpha: f32,
    /// The step between elements of `x`.
    pub incx: isize,
    /// The step between elements of `y`.
    pub incy: isize,
    /// The type of both vectors.
    pub dtype: DType,
    spare: [usize; 2],
}

impl Axpy {
    /// For contiguous `f32` vectors of `n` elements.
    pub fn new(n: usize, alpha: f32) -> Self {
        Self {
            n,
            alpha,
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

    fn update(&self) -> Update {
        let ([x, y], alpha) = (self.vectors(), (self.alpha != 0.0).then_some(self.alpha));
        Update {
            alpha,
            x,
            beta: Some(1.0),
            y,
        }
    }

    fn with_scale(&self, typical: f32) -> Self {
        Self {
            alpha: replace_scale(self.alpha, typical),
            ..*self
        }
    }
}

impl Op for Axpy {
    fn name(&self) -> &str {
        "axpy"
    }

    streamed!(op => op.n.div_ceil(4));

    fn dimensions(&self) -> Vec<(&'static str, usize)> {
        vec![("n", self.n)]
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let settings = [
            setting("alpha", self.alpha, 1.0),
            setting("incx", self.incx, 1),
            setting("incy", self.incy, 1),
        ];
        settings.into_iter().flatten().collect()
    }

    fn inputs(&self) -> Vec<Array> {
        let [x, y] = self.vectors();
        vec![x.array("x", self.dtype), y.array("y", self.dtype)]
    }

    fn updated_input(&self) -> Option<usize> {
        Some(1)
    }

    fn outputs(&self) -> Vec<Array> {
        self.inputs().split_off(1)
    }

    fn bytes(&self) -> u64 {
        (3 * self.n * self.dtype.size()) as u64
    }

    fn plan(&self, config: &Config, _: Form, limits: &Limits) -> Result<Plan, Unsupported> {
        let places = UpdateArrays {
            x: 0,
            parts: None,
            y: Some(1),
            result: 2,
        };
        Ok(self
            .update()
            .dispatches(self.float(), places, streams::width(config), limits)
            .into())
    }

    fn flops(&self) -> u64 {
        2 * self.n as u64
    }

    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge> {
        Box::new(self.within_rounding(inputs))
    }
}

impl Builtin for Axpy {
    const TEST_CASES: &[&str] = &["n=1027 alpha=1.7"];

    fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        arguments.allow(Vocabulary {
            inputs: &["x", "y"],
            sizes: &["n"],
            settings: &["alpha", "incx", "incy"],
        })?;
        let [x, y] = arguments.vectors([("x", "incx"), ("y", "incy")])?;
        let op = Self {
            spare: [x.spare, y.spare],
            ..Self::new(x.n, arguments.number("alpha", 1.0)?)
        };
        Ok(op.strides(x.inc, y.inc).dtype(arguments.float_type()))
    }

    fn prebuilt() -> Vec<Shader> {
        FloatType::ALL
            .map(|float| update::shader(float, false, streams::WIDTH))
            .into()
    }

    fn check_parameters(&self) -> Result<(), RequestError> {
        check_scale("alpha", self.alpha)?;
        check_increment("incx", self.incx)?;
        check_increment("incy", self.incy)
    }

    fn archetype(&self) -> Self {
        self.with_scale(TYPICAL_SCALE)
    }

    fn key_sizes(&self) -> [usize; 4] {
        [self.n, 0, 0, 0]
    }

    fn is_strided(&self) -> bool {
        (self.incx, self.incy) != (1, 1)
    }

    fn run_on_cpu(&self, _: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        with_float!(self.float(), T => self.update().run(inputs[0].of::<T>(), outputs[0].of::<T>()));
    }

    fn test_inputs(&self) -> Vec<TestInput> {
        vec![self.on_integers()]
    }
}

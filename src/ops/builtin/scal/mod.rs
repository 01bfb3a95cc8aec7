//! `x = alpha * x`.

use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, Vocabulary};
use super::scale::{TYPICAL_SCALE, check_scale, replace_scale};
use super::sums::Sums;
use super::vector::update::{self, Update, UpdateArrays};
use super::vector::{Vector, check_increment, setting, streamed};
use super::{Builtin, TestInput};
use crate::kernel::Shader;
use crate::ops::check::reference::{Expected, integer_sum};
use crate::ops::float::with_float;
use crate::ops::gpu::streams;
use crate::ops::{Array, Config, FloatType, Form, Judge, Op, Plan, RequestError, Unsupported};
use crate::path::Limits;
use crate::tensor::{DType, Slice, SliceMut};

/// `x = alpha * x`, in place.
///
/// It has no input. The output slice holds `x` before and after. As in BLAS, an `alpha` of 0 still
/// multiplies, so a NaN stays.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scal {
    /// The length of the vector.
    pub n: usize,
    /// The factor.
    pub alpha: f32,
    /// The step between its elements.
    pub incx: isize,
    /// The type of the vector.
    pub dtype: DType,
    spare: usize,
}

impl Scal {
    /// For a contiguous `f32` vector of `n` elements.
    pub fn new(n: usize, alpha: f32) -> Self {
        Self {
            n,
            alpha,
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

    fn update(&self) -> Update {
        Update {
            alpha: None,
            x: self.vector(),
            beta: Some(self.alpha),
            y: self.vector(),
        }
    }

    fn with_scale(&self, typical: f32) -> Self {
        Self {
            alpha: replace_scale(self.alpha, typical),
            ..*self
        }
    }
}

impl Op for Scal {
    fn name(&self) -> &str {
        "scal"
    }

    streamed!(op => op.n.div_ceil(4));

    fn dimensions(&self) -> Vec<(&'static str, usize)> {
        vec![("n", self.n)]
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let settings = [
            setting("alpha", self.alpha, 1.0),
            setting("incx", self.incx, 1),
        ];
        settings.into_iter().flatten().collect()
    }

    fn inputs(&self) -> Vec<Array> {
        vec![self.vector().array("x", self.dtype)]
    }

    fn updated_input(&self) -> Option<usize> {
        Some(0)
    }

    fn outputs(&self) -> Vec<Array> {
        self.inputs()
    }

    fn bytes(&self) -> u64 {
        (2 * self.n * self.dtype.size()) as u64
    }

    fn plan(&self, config: &Config, _: Form, limits: &Limits) -> Result<Plan, Unsupported> {
        let places = UpdateArrays {
            x: 0,
            parts: None,
            y: Some(0),
            result: 1,
        };
        Ok(self
            .update()
            .dispatches(self.float(), places, streams::width(config), limits)
            .into())
    }

    fn flops(&self) -> u64 {
        self.n as u64
    }

    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge> {
        Box::new(self.within_rounding(inputs))
    }
}

impl Builtin for Scal {
    const TEST_CASES: &[&str] = &["n=1027 alpha=1.7 incx=3 dtype=f16"];

    fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        arguments.allow(Vocabulary {
            inputs: &["x"],
            sizes: &["n"],
            settings: &["alpha", "incx"],
        })?;
        let [x] = arguments.vectors([("x", "incx")])?;
        let op = Self {
            spare: x.spare,
            ..Self::new(x.n, arguments.number("alpha", 1.0)?)
        };
        Ok(op.stride(x.inc).dtype(arguments.float_type()))
    }

    fn prebuilt() -> Vec<Shader> {
        FloatType::ALL
            .map(|float| update::shader(float, false, streams::WIDTH))
            .into()
    }

    fn check_parameters(&self) -> Result<(), RequestError> {
        check_scale("alpha", self.alpha)?;
        check_increment("incx", self.incx)
    }

    fn archetype(&self) -> Self {
        self.with_scale(TYPICAL_SCALE)
    }

    fn key_sizes(&self) -> [usize; 4] {
        [self.n, 0, 0, 0]
    }

    fn is_strided(&self) -> bool {
        self.incx != 1
    }

    fn run_on_cpu(&self, _: Form, _: &[Slice], outputs: &mut [SliceMut]) {
        with_float!(self.float(), T => self.update().run::<T, T>(&[], outputs[0].of()));
    }

    fn test_inputs(&self) -> Vec<TestInput> {
        vec![self.on_integers()]
    }
}

impl Sums for Scal {
    fn sum_length(&self) -> usize {
        1
    }

    fn expected(&self, inputs: &[&[f32]], place: usize) -> Expected {
        if self.vector().index_at(place).is_none() {
            return Expected::untouched(inputs[0][place]);
        }
        Expected::sum([(self.alpha, inputs[0][place])])
    }

    fn with_integer_scales(&self) -> Self {
        self.with_scale(2.0)
    }

    fn expected_total(&self, inputs: &[&[f32]]) -> i128 {
        let own = integer_sum(self.vector().elements(inputs[0]));
        (self.alpha as i128 - 1) * own + integer_sum(inputs[0].iter().copied())
    }
}

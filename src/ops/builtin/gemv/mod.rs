//! `y = alpha * a x + beta * y`.

pub(super) mod cpu;
mod gpu;
mod reference;

use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, Vocabulary};
use super::scale::{TYPICAL_SCALE, check_scale, replace_scale};
use super::sums::Sums;
use super::vector::update::Update;
use super::vector::{Vector, check_increment, setting, streamed};
use super::{Builtin, TestInput};
use crate::kernel::Shader;
use crate::ops::cpu::matrix::Stored;
use crate::ops::float::with_float;
use crate::ops::gpu::streams;
use crate::ops::{Array, Config, Form, Judge, Op, Plan, RequestError, Unsupported};
use crate::path::Limits;
use crate::tensor::{DType, Slice, SliceMut};

/// `y = alpha * a x + beta * y`, for a row-major matrix or its transpose.
///
/// The inputs are `a` (m by n, transposed or not) and `x` (n, or m if it is transposed). The output
/// slice is `y` (m, or n). As in BLAS, `y` is not read when `beta` is 0, nor `a` and `x` when `alpha` is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gemv {
    /// Rows of `a`.
    pub m: usize,
    /// Columns of `a`.
    pub n: usize,
    /// Scales the product.
    pub alpha: f32,
    /// Scales what `y` held.
    pub beta: f32,
    /// Whether to multiply by the transpose of `a`.
    pub trans_a: bool,
    /// The step between rows of `a`, if they do not follow each other.
    pub lda: Option<usize>,
    /// The step between elements of `x`.
    pub incx: isize,
    /// The step between elements of `y`.
    pub incy: isize,
    /// The type of all three arrays.
    pub dtype: DType,
    spare: [usize; 2],
    /// Whether no `y` was given, so that any gaps in it are zero.
    makes_y: bool,
}

impl Gemv {
    /// The plain product `y = a x`, in `f32`.
    pub fn new(m: usize, n: usize) -> Self {
        Self {
            m,
            n,
            alpha: 1.0,
            beta: 0.0,
            trans_a: false,
            lda: None,
            incx: 1,
            incy: 1,
            dtype: DType::F32,
            spare: [0; 2],
            makes_y: false,
        }
    }

    /// Sets the two scale factors.
    #[must_use]
    pub fn scaled(self, alpha: f32, beta: f32) -> Self {
        Self {
            alpha,
            beta,
            ..self
        }
    }

    /// Says whether to multiply by the transpose of `a`.
    #[must_use]
    pub fn transposed(self, trans_a: bool) -> Self {
        Self { trans_a, ..self }
    }

    /// Sets the step between rows of `a`. See [strides](crate#strides).
    #[must_use]
    pub fn leading_dimension(self, lda: usize) -> Self {
        Self {
            lda: Some(lda),
            ..self
        }
    }

    /// Sets the steps between elements. See [strides](crate#strides).
    #[must_use]
    pub fn strides(self, incx: isize, incy: isize) -> Self {
        Self { incx, incy, ..self }
    }

    /// Sets the type of all three arrays.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    fn matrix(&self) -> Stored {
        Stored::new([self.m, self.n], self.lda)
    }

    fn vectors(&self) -> [Vector; 2] {
        let [of_x, of_y] = if self.trans_a {
            [self.m, self.n]
        } else {
            [self.n, self.m]
        };
        [
            Vector::new(of_x, self.incx, self.spare[0]),
            Vector::new(of_y, self.incy, self.spare[1]),
        ]
    }

    /// From the sums to `y`.
    fn update(&self) -> Update {
        let y = self.vectors()[1];
        Update {
            alpha: (self.sum_length() > 0).then_some(self.alpha),
            x: Vector::new(y.n, 1, 0),
            beta: (self.beta != 0.0).then_some(self.beta),
            y,
        }
    }

    fn with_scales(&self, alpha: f32, beta: f32) -> Self {
        self.scaled(
            replace_scale(self.alpha, alpha),
            replace_scale(self.beta, beta),
        )
    }
}

impl Op for Gemv {
    fn name(&self) -> &str {
        "gemv"
    }

    streamed!(op => op.m * op.n.div_ceil(4));

    fn dimensions(&self) -> Vec<(&'static str, usize)> {
        vec![("m", self.m), ("n", self.n)]
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let settings = [
            setting("alpha", self.alpha, 1.0),
            setting("beta", self.beta, 0.0),
            setting("trans_a", self.trans_a, false),
            setting("incx", self.incx, 1),
            setting("incy", self.incy, 1),
            self.lda.map(|lda| ("lda", lda.to_string())),
        ];
        settings.into_iter().flatten().collect()
    }

    fn inputs(&self) -> Vec<Array> {
        let x = self.vectors()[0].array("x", self.dtype);
        let mut inputs = vec![self.matrix().array("a", self.dtype), x];
        inputs.extend(
            self.updated_input()
                .into_iter()
                .flat_map(|_| self.outputs()),
        );
        inputs
    }

    /// What lies between the elements of `y` is kept even when they are not read.
    fn updated_input(&self) -> Option<usize> {
        let y = self.vectors()[1];
        (self.beta != 0.0 || (y.length() > y.n && !self.makes_y)).then_some(2)
    }

    fn outputs(&self) -> Vec<Array> {
        vec![self.vectors()[1].array("y", self.dtype)]
    }

    fn bytes(&self) -> u64 {
        let [x, y] = self.vectors().map(|vector| vector.n);
        ((x * y + x + y + y * usize::from(self.beta != 0.0)) * self.dtype.size()) as u64
    }

    fn plan(&self, config: &Config, _: Form, limits: &Limits) -> Result<Plan, Unsupported> {
        Ok(gpu::plan(self, streams::width(config), limits))
    }

    fn flops(&self) -> u64 {
        2 * self.vectors()[1].n as u64 * self.sum_length() as u64
    }

    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge> {
        Box::new(self.within_rounding(inputs))
    }
}

impl Builtin for Gemv {
    const TEST_CASES: &[&str] = &[
        "m=300 n=9 trans_a=1 incx=2",
        "m=9 n=8200 incx=-1 beta=2 incy=-2 dtype=f16",
        "m=9 n=301 beta=2 incy=-2",
        "m=9 n=300 trans_a=1 beta=2 dtype=f16",
    ];

    fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        arguments.allow(Vocabulary {
            inputs: &["a", "x", "y"],
            sizes: &["m", "n"],
            settings: &["alpha", "beta", "trans_a", "incx", "incy", "lda"],
        })?;
        let (trans_a, beta) = (arguments.flag("trans_a")?, arguments.number("beta", 0.0)?);
        let (incx, incy) = (arguments.increment("incx")?, arguments.increment("incy")?);
        arguments.require("a", &["m", "n"])?;
        let [of_x, of_y] = if trans_a { ["m", "n"] } else { ["n", "m"] };
        let has_y =
            beta != 0.0 || arguments.arrays.is_empty() || arguments.arrays.contains_key("y");
        let mut spare = [arguments.vector("x", of_x, incx, incx != 1)?, 0];
        if has_y {
            spare[1] = arguments.vector("y", of_y, incy, incy != 1)?;
        }
        let [m, n] = ["m", "n"].map(|letter| arguments.size(letter, 1024));
        let op = Self {
            lda: arguments.leading_dimension("lda")?,
            spare,
            makes_y: !has_y && incy.unsigned_abs() > 1,
            ..Self::new(m, n).scaled(arguments.number("alpha", 1.0)?, beta)
        };
        Ok(op
            .transposed(trans_a)
            .strides(incx, incy)
            .dtype(arguments.float_type()))
    }

    fn prebuilt() -> Vec<Shader> {
        gpu::prebuilt()
    }

    fn check_parameters(&self) -> Result<(), RequestError> {
        check_scale("alpha", self.alpha).and(check_scale("beta", self.beta))?;
        check_increment("incx", self.incx).and(check_increment("incy", self.incy))?;
        self.matrix().check("lda")
    }

    fn archetype(&self) -> Self {
        self.with_scales(TYPICAL_SCALE, TYPICAL_SCALE)
    }

    fn key_sizes(&self) -> [usize; 4] {
        [self.m, self.n, 0, 0]
    }

    fn is_strided(&self) -> bool {
        (self.incx, self.incy, self.lda) != (1, 1, None)
    }

    fn run_on_cpu(&self, _: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        with_float!(self.float(), T => cpu::run::<T>(self, inputs[0].of(), inputs[1].of(), outputs[0].of()));
    }

    fn test_inputs(&self) -> Vec<TestInput> {
        vec![self.on_integers()]
    }
}

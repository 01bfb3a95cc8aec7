//! `c = activation(alpha * a b + beta * c + bias)`.

mod cpu;
mod projection;
mod reference;

use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, Vocabulary};
use super::epilogue::{self, Epilogue, Steps};
use super::scale::{TYPICAL_SCALE, check_scale, replace_scale};
use super::sums::Sums;
use super::vector::setting;
use super::{Activation, Builtin, TestInput};
use crate::kernel::Shader;
use crate::ops::cpu::matrix::Stored;
use crate::ops::float::with_float;
use crate::ops::gpu::matrix_cores::Fragments;
use crate::ops::gpu::products::{Method, Product, Tiling};
use crate::ops::{
    Array, Config, FloatType, Form, Geometry, Judge, Op, Plan, RequestError, Unsupported,
};
use crate::path::Limits;
use crate::tensor::{DType, Slice, SliceMut};

const MATRIX_TILES: &[[Fragments; 2]] = &[Fragments::LARGE, Fragments::WIDE];

/// `c = activation(alpha * a b + beta * c + bias)`, on row-major matrices.
///
/// The inputs are `a` (m by k), `b` (k by n), and `bias` (n) if it has one. The output slice is `c`
/// (m by n). As in BLAS, `c` is not read when `beta` is 0, nor `a` and `b` when `alpha` is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gemm {
    /// Rows of the output.
    pub m: usize,
    /// Columns of the output.
    pub n: usize,
    /// Terms of each sum.
    pub k: usize,
    /// Scales the product.
    pub alpha: f32,
    /// Scales what `c` held.
    pub beta: f32,
    /// Whether `a` is stored k by m.
    pub trans_a: bool,
    /// Whether `b` is stored n by k.
    pub trans_b: bool,
    /// Whether a vector is added to every row.
    pub has_bias: bool,
    /// Applied last.
    pub activation: Activation,
    /// The step between the stored rows of `a`, if they do not follow each other.
    pub lda: Option<usize>,
    /// The same for `b`.
    pub ldb: Option<usize>,
    /// The type of every array. Sums are in `f32`.
    pub dtype: DType,
}

impl Gemm {
    /// The plain product `c = a b`, in `f32`.
    pub fn new(m: usize, n: usize, k: usize) -> Self {
        Self {
            m,
            n,
            k,
            alpha: 1.0,
            beta: 0.0,
            trans_a: false,
            trans_b: false,
            has_bias: false,
            activation: Activation::None,
            lda: None,
            ldb: None,
            dtype: DType::F32,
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

    /// Says which operands are stored transposed.
    #[must_use]
    pub fn transposed(self, trans_a: bool, trans_b: bool) -> Self {
        Self {
            trans_a,
            trans_b,
            ..self
        }
    }

    /// Adds a bias, as the last input.
    #[must_use]
    pub fn with_bias(self) -> Self {
        Self {
            has_bias: true,
            ..self
        }
    }

    /// Sets the function that is applied last.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Sets the steps between the stored rows of `a` and of `b`. See [strides](crate#strides).
    #[must_use]
    pub fn leading_dimensions(self, lda: usize, ldb: usize) -> Self {
        Self {
            lda: Some(lda),
            ldb: Some(ldb),
            ..self
        }
    }

    /// Sets the type of every array.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    fn shader(float: FloatType, method: Method) -> Shader {
        method.specialize(float.shader("gemm", include_str!("../../../../shaders/gemm.comp")))
    }

    /// The default, and then its rivals.
    fn configs(&self, limits: &Limits) -> Vec<Config> {
        let methods = self.product().methods(self.float(), MATRIX_TILES, limits);
        methods.iter().map(|it| it.config(self.name())).collect()
    }

    fn product(&self) -> Product {
        let ([a, b], lengths) = (self.strides(), self.operands().map(Stored::length));
        let sizes = [a, b, lengths]
            .into_iter()
            .flatten()
            .map(|size| size as u32);
        let bias = self.epilogue(self.input_count()).steps.bias;
        Product {
            rows: self.m,
            columns: self.n,
            depth: self.sum_length(),
            count: 1,
            // An absent input is never read, but its binding still needs a buffer.
            arrays: vec![0, 1, self.updated_input().unwrap_or(0), bias.unwrap_or(0)],
            parameters: sizes
                .chain([self.alpha, self.beta].map(f32::to_bits))
                .collect(),
        }
    }

    fn input_count(&self) -> usize {
        2 + usize::from(self.beta != 0.0) + usize::from(self.has_bias)
    }

    /// For this many inputs, of which a bias is the last.
    fn epilogue(&self, inputs: usize) -> Epilogue {
        Epilogue {
            steps: Steps {
                bias: self.has_bias.then(|| inputs - 1),
                batch_norm: None,
                activation: self.activation,
            },
            float: self.float(),
            shape: [self.m, self.n, 1],
        }
    }

    fn operands(&self) -> [Stored; 2] {
        [
            Stored::new(transposed([self.m, self.k], self.trans_a), self.lda),
            Stored::new(transposed([self.k, self.n], self.trans_b), self.ldb),
        ]
    }

    /// The strides of `a` by row and depth, and of `b` by depth and column.
    fn strides(&self) -> [[usize; 2]; 2] {
        let [a, b] = self.operands().map(|operand| [operand.row_stride(), 1]);
        [transposed(a, self.trans_a), transposed(b, self.trans_b)]
    }

    fn with_scales(&self, alpha: f32, beta: f32) -> Self {
        self.scaled(
            replace_scale(self.alpha, alpha),
            replace_scale(self.beta, beta),
        )
    }
}

fn transposed<T>([row, column]: [T; 2], swap: bool) -> [T; 2] {
    if swap { [column, row] } else { [row, column] }
}

impl Op for Gemm {
    fn name(&self) -> &str {
        "gemm"
    }

    fn element_type(&self) -> DType {
        self.dtype
    }

    fn dimensions(&self) -> Vec<(&'static str, usize)> {
        vec![("m", self.m), ("n", self.n), ("k", self.k)]
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let settings = [
            setting("alpha", self.alpha, 1.0),
            setting("beta", self.beta, 0.0),
            setting("trans_a", self.trans_a, false),
            setting("trans_b", self.trans_b, false),
            setting("bias", self.has_bias, false),
            setting("activation", self.activation, Activation::None),
            self.lda.map(|lda| ("lda", lda.to_string())),
            self.ldb.map(|ldb| ("ldb", ldb.to_string())),
        ];
        settings.into_iter().flatten().collect()
    }

    fn inputs(&self) -> Vec<Array> {
        let [a, b] = self.operands();
        let mut inputs = vec![a.array("a", self.dtype), b.array("b", self.dtype)];
        inputs.extend(
            self.updated_input()
                .into_iter()
                .flat_map(|_| self.outputs()),
        );
        inputs.extend(
            self.has_bias
                .then(|| Array::new("bias", self.dtype, [self.n])),
        );
        inputs
    }

    fn updated_input(&self) -> Option<usize> {
        (self.beta != 0.0).then_some(2)
    }

    fn outputs(&self) -> Vec<Array> {
        vec![Array::new("c", self.dtype, [self.m, self.n])]
    }

    fn bytes(&self) -> u64 {
        let (Self { m, n, k, .. }, reads_c) = (*self, usize::from(self.beta != 0.0));
        let elements = (m + n) * k + m * n * (1 + reads_c) + n * usize::from(self.has_bias);
        (elements * self.dtype.size()) as u64
    }

    fn can_fuse(&self) -> bool {
        self.activation != Activation::None
    }

    fn passes(&self, form: Form) -> Vec<u64> {
        self.epilogue(self.input_count()).passes(form, self.bytes())
    }

    fn default_config(&self, limits: &Limits) -> Config {
        self.configs(limits).swap_remove(0)
    }

    fn rivals(&self, limits: &Limits) -> Vec<Config> {
        self.configs(limits).split_off(1)
    }

    fn tuning_space(&self, limits: &Limits) -> Vec<Config> {
        Method::tuning_space(self.name(), self.float(), limits)
    }

    fn single_config(&self) -> Option<Config> {
        Some(Method::Tiled(Tiling::SINGLE).config(self.name()))
    }

    fn geometry(&self, config: &Config, limits: &Limits) -> Option<Geometry> {
        Method::of(self.name(), config, self.float(), limits).map(Method::geometry)
    }

    fn plan(&self, config: &Config, form: Form, limits: &Limits) -> Result<Plan, Unsupported> {
        let method = Method::of(self.name(), config, self.float(), limits);
        let method = method.expect("it has a geometry");
        let (shader, inputs) = (Self::shader(self.float(), method), self.input_count());
        let dispatches = |product: &Product| product.dispatches(&shader, method, limits);
        Ok(self
            .epilogue(inputs)
            .plan(form, self.product(), inputs, limits, dispatches))
    }

    fn flops(&self) -> u64 {
        self.sum_flops()
    }

    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge> {
        Box::new(self.within_rounding(inputs))
    }
}

impl Builtin for Gemm {
    const TEST_CASES: &[&str] = &[
        "m=127 n=125 k=19 trans_b=1 alpha=1.7 beta=0.3",
        "m=33 n=129 k=9 trans_a=1 beta=2 bias=1 activation=gelu dtype=f16",
        "m=131 n=130 k=70 alpha=-1.5 dtype=f16",
    ];

    fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        arguments.allow(Vocabulary {
            inputs: &["a", "b", "c", "bias"],
            sizes: &["m", "n", "k"],
            settings: &[
                "alpha",
                "beta",
                "trans_a",
                "trans_b",
                "bias",
                "activation",
                "lda",
                "ldb",
            ],
        })?;
        let (trans_a, trans_b) = (arguments.flag("trans_a")?, arguments.flag("trans_b")?);
        let (alpha, beta) = (
            arguments.number("alpha", 1.0)?,
            arguments.number("beta", 0.0)?,
        );
        arguments.require("a", &transposed(["m", "k"], trans_a))?;
        arguments.require("b", &transposed(["k", "n"], trans_b))?;
        if beta == 0.0 {
            arguments.offer("c", &["m", "n"])?;
        } else {
            arguments.require("c", &["m", "n"])?;
        }
        let has_bias = arguments.optional("bias", &["n"])?;
        let [m, n, k] = ["m", "n", "k"].map(|letter| arguments.size(letter, 512));
        Ok(Self {
            m,
            n,
            k,
            alpha,
            beta,
            trans_a,
            trans_b,
            has_bias,
            activation: arguments.activation()?,
            lda: arguments.leading_dimension("lda")?,
            ldb: arguments.leading_dimension("ldb")?,
            dtype: arguments.float_type(),
        })
    }

    fn prebuilt() -> Vec<Shader> {
        let products = FloatType::ALL.into_iter().flat_map(|float| {
            let methods = Method::prebuilt(float, MATRIX_TILES).into_iter();
            methods.map(move |method| Self::shader(float, method))
        });
        products.chain(epilogue::prebuilt()).collect()
    }

    fn check_parameters(&self) -> Result<(), RequestError> {
        let [a, b] = self.operands();
        check_scale("alpha", self.alpha).and(check_scale("beta", self.beta))?;
        a.check("lda").and(b.check("ldb"))
    }

    fn archetype(&self) -> Self {
        self.with_scales(TYPICAL_SCALE, TYPICAL_SCALE)
    }

    fn key_sizes(&self) -> [usize; 4] {
        [self.m, self.n, self.k, 0]
    }

    fn is_strided(&self) -> bool {
        self.lda.or(self.ldb).is_some()
    }

    fn run_on_cpu(&self, form: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        with_float!(self.float(), T => cpu::run::<T>(self, form, inputs, outputs[0].of()));
    }

    fn test_inputs(&self) -> Vec<TestInput> {
        vec![self.on_integers()]
    }
}

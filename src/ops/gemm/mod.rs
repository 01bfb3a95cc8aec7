//! `c = alpha * a b + beta * c + bias`.

mod cpu;
mod reference;

use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, Vocabulary};
use super::judge::Sums;
use super::products::{self, Product, Tiling};
use super::reference::Expected;
use super::scale::{TYPICAL_SCALE, check_scale, replace_scale};
use super::{Array, Config, Drill, Form, Geometry, Judge, Op, Operation, Plan, RequestError};
use crate::kernel::Shader;
use crate::path::Limits;
use crate::tensor::{DType, Slice, SliceMut};

/// `c = alpha * a b + beta * c + bias`, on row-major matrices.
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
}

impl Gemm {
    /// The plain product `c = a b`.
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

    fn shader(tiling: Tiling) -> Shader {
        Shader::new("gemm", include_str!("../../../shaders/gemm.comp"))
            .specialized(products::constants(tiling))
    }

    pub(super) fn prebuilt() -> Vec<Shader> {
        products::PREBUILT.map(Self::shader).into()
    }

    pub(super) fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        arguments.allow(Vocabulary {
            inputs: &["a", "b", "c", "bias"],
            sizes: &["m", "n", "k"],
            settings: &["alpha", "beta", "trans_a", "trans_b"],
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
        let has_bias = arguments.offer("bias", &["n"])?;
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
        })
    }

    fn product(&self) -> Product {
        let (c, bias) = self.addends();
        let mut parameters: Vec<u32> = self
            .strides()
            .as_flattened()
            .iter()
            .map(|&stride| stride as u32)
            .collect();
        parameters.extend([
            self.alpha.to_bits(),
            self.beta.to_bits(),
            self.has_bias.into(),
        ]);
        Product {
            rows: self.m,
            columns: self.n,
            depth: self.sum_length(),
            // An absent input is never read, but its binding still needs a buffer.
            arrays: vec![0, 1, c.unwrap_or(0), bias.unwrap_or(0), self.inputs().len()],
            parameters,
        }
    }

    /// Where `c` and `bias` are among the inputs.
    fn addends(&self) -> (Option<usize>, Option<usize>) {
        let reads_c = self.beta != 0.0;
        (
            reads_c.then_some(2),
            self.has_bias.then_some(2 + usize::from(reads_c)),
        )
    }

    /// The strides of `a` by row and depth, and of `b` by depth and column.
    fn strides(&self) -> [[usize; 2]; 2] {
        [
            if self.trans_a {
                [1, self.m]
            } else {
                [self.k, 1]
            },
            if self.trans_b {
                [1, self.k]
            } else {
                [self.n, 1]
            },
        ]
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
        DType::F32
    }

    fn key_sizes(&self) -> [usize; 4] {
        [self.m, self.n, self.k, 0]
    }

    fn dimensions(&self) -> Vec<(&'static str, usize)> {
        vec![("m", self.m), ("n", self.n), ("k", self.k)]
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        let settings = [
            (self.alpha != 1.0).then(|| ("alpha", self.alpha.to_string())),
            (self.beta != 0.0).then(|| ("beta", self.beta.to_string())),
            self.trans_a.then(|| ("trans_a", "true".into())),
            self.trans_b.then(|| ("trans_b", "true".into())),
        ];
        settings.into_iter().flatten().collect()
    }

    fn inputs(&self) -> Vec<Array> {
        let (c, bias) = self.addends();
        let mut inputs = vec![
            Array::new("a", DType::F32, transposed([self.m, self.k], self.trans_a)),
            Array::new("b", DType::F32, transposed([self.k, self.n], self.trans_b)),
        ];
        inputs.extend(c.into_iter().flat_map(|_| self.outputs()));
        inputs.extend(bias.map(|_| Array::new("bias", DType::F32, [self.n])));
        inputs
    }

    fn updated_input(&self) -> Option<usize> {
        self.addends().0
    }

    fn check_parameters(&self) -> Result<(), String> {
        check_scale("alpha", self.alpha).and(check_scale("beta", self.beta))
    }

    fn archetype(&self) -> Operation {
        self.scaled(
            replace_scale(self.alpha, TYPICAL_SCALE),
            replace_scale(self.beta, TYPICAL_SCALE),
        )
        .into()
    }

    fn outputs(&self) -> Vec<Array> {
        vec![Array::new("c", DType::F32, [self.m, self.n])]
    }

    fn default_config(&self, limits: &Limits) -> Config {
        products::config(self.name(), self.product().default_tiling(limits))
    }

    fn tuning_space(&self, limits: &Limits) -> Vec<Config> {
        products::tuning_space(self.name(), limits)
    }

    fn single_config(&self) -> Option<Config> {
        Some(products::config(self.name(), Tiling::SINGLE))
    }

    fn geometry(&self, config: &Config, _: &Limits) -> Option<Geometry> {
        products::geometry(self.name(), config)
    }

    fn plan(&self, config: &Config, _: Form, limits: &Limits) -> Result<Plan, String> {
        let tiling = products::tiling(self.name(), config).expect("it has a geometry");
        Ok(self
            .product()
            .dispatches(&Self::shader(tiling), tiling, limits)
            .into())
    }

    fn run_on_cpu(&self, _: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        let inputs: super::Few<_> = inputs.iter().map(|input| input.of()).collect();
        cpu::run(self, &inputs, outputs[0].of());
    }

    fn flops(&self) -> u64 {
        self.sum_flops()
    }

    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge> {
        Box::new(self.within_rounding(inputs))
    }

    fn drills(&self) -> Vec<Drill> {
        vec![self.on_integers()]
    }
}

impl Sums for Gemm {
    /// As in BLAS, `a` and `b` are not read when `alpha` is zero.
    fn sum_length(&self) -> usize {
        if self.alpha == 0.0 { 0 } else { self.k }
    }

    fn expected(&self, inputs: &[&[f32]], index: usize) -> Expected {
        reference::element(self, inputs, index)
    }

    fn with_integer_scales(&self) -> Self {
        self.scaled(
            replace_scale(self.alpha, 2.0),
            replace_scale(self.beta, -2.0),
        )
    }

    fn expected_total(&self, inputs: &[&[f32]]) -> i128 {
        reference::total(self, inputs)
    }
}

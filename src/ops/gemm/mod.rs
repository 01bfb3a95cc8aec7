//! `c = alpha * a b + beta * c + bias`.

mod cpu;
mod reference;

use serde::{Deserialize, Serialize};

use super::plan::Product;
use super::request::{Arguments, RequestError, Vocabulary};
use super::{Array, Dispatch, Expected, Op, Operation};
use crate::kernel::builtin::Builtin;
use crate::path::Limits;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gemm {
    m: usize,
    n: usize,
    k: usize,
    alpha: f32,
    /// At zero, `c` is not an input, as in BLAS.
    beta: f32,
    trans_a: bool,
    trans_b: bool,
    has_bias: bool,
}

impl Gemm {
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
    fn name(&self) -> &'static str {
        "gemm"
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
            Array::new("a", transposed([self.m, self.k], self.trans_a)),
            Array::new("b", transposed([self.k, self.n], self.trans_b)),
        ];
        inputs.extend(c.map(|_| self.output()));
        inputs.extend(bias.map(|_| Array::new("bias", [self.n])));
        inputs
    }

    fn output(&self) -> Array {
        Array::new("c", [self.m, self.n])
    }

    /// As in BLAS, `a` and `b` are not read when `alpha` is zero.
    fn sum_length(&self) -> usize {
        if self.alpha == 0.0 { 0 } else { self.k }
    }

    fn plan(&self, limits: &Limits) -> Vec<Dispatch> {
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
        let product = Product {
            kernel: Builtin::Gemm,
            rows: self.m,
            columns: self.n,
            depth: self.sum_length(),
            // An absent input is never read, but its binding still needs a buffer.
            arrays: vec![0, 1, c.unwrap_or(0), bias.unwrap_or(0), self.inputs().len()],
            parameters,
        };
        product.dispatches(limits)
    }

    fn run_on_cpu(&self, inputs: &[&[f32]], output: &mut [f32]) {
        cpu::run(self, inputs, output);
    }

    fn expected(&self, inputs: &[&[f32]], index: usize) -> Expected {
        reference::element(self, inputs, index)
    }

    fn with_integer_scales(&self) -> Operation {
        let unless_zero = |scale: f32, integer| if scale == 0.0 { 0.0 } else { integer };
        Operation::Gemm(Self {
            alpha: unless_zero(self.alpha, 2.0),
            beta: unless_zero(self.beta, -2.0),
            ..*self
        })
    }

    fn expected_total(&self, inputs: &[&[f32]]) -> i128 {
        reference::total(self, inputs)
    }
}

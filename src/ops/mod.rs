//! Operations: their shapes, their dispatches, their CPU code and their reference answers.
//! Nothing here knows of any one path.

mod axpy;
mod conv2d;
mod gemm;
#[allow(unsafe_code)]
mod matrix;
mod plan;
mod reference;
mod request;

use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::path::Limits;
use crate::tensor::{Shape, Tensor};
pub use plan::Dispatch;
pub use reference::Expected;
pub use request::{Request, RequestError};

/// The names of the built-in operations.
pub const NAMES: [&str; 3] = ["conv2d", "gemm", "axpy"];

/// A built-in operation with its shapes and parameters checked. [`Request::work`] makes one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Operation {
    /// Two-dimensional cross-correlation over NCHW images.
    Conv2d(conv2d::Conv2d),
    /// A matrix product.
    Gemm(gemm::Gemm),
    /// A scaled vector added to another.
    Axpy(axpy::Axpy),
}

impl Deref for Operation {
    type Target = dyn Op;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Conv2d(op) => op,
            Self::Gemm(op) => op,
            Self::Axpy(op) => op,
        }
    }
}

/// An operation and the arrays to run it on.
#[derive(Clone, Debug)]
pub struct Work {
    /// What to compute.
    pub operation: Operation,
    /// One array for each of [`Op::inputs`].
    pub inputs: Vec<Tensor>,
}

/// An array that an operation reads or writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    /// Its name in `--in` or `--out`.
    pub name: &'static str,
    /// Its shape.
    pub shape: Shape,
}

impl Array {
    fn new(name: &'static str, shape: impl Into<Shape>) -> Self {
        Self {
            name,
            shape: shape.into(),
        }
    }

    /// Its size in memory.
    pub fn bytes(&self) -> usize {
        self.shape.elements() * size_of::<f32>()
    }
}

/// What every operation can tell and do. `inputs` always follows the order of [`Op::inputs`].
pub trait Op: Sync {
    /// The name on the command line.
    fn name(&self) -> &'static str;
    /// The sizes, under the letters that `--shape` takes.
    fn dimensions(&self) -> Vec<(&'static str, usize)>;
    /// The parameters that are not at their defaults, as `--set` takes them.
    fn settings(&self) -> Vec<(&'static str, String)>;
    /// The arrays that it reads. None is ever written, so any run can be repeated.
    fn inputs(&self) -> Vec<Array>;
    /// The array that it writes.
    fn output(&self) -> Array;
    /// How many products are summed into one element of the output.
    fn sum_length(&self) -> usize;

    /// The dispatches that compute it within a device's limits.
    fn plan(&self, limits: &Limits) -> Vec<Dispatch>;
    /// Computes it on the threads of the current rayon pool.
    fn run_on_cpu(&self, inputs: &[&[f32]], output: &mut [f32]);

    /// One element of the output, computed plainly in `f64`.
    fn expected(&self, inputs: &[&[f32]], index: usize) -> Expected;
    /// The same operation with its scale factors replaced by 2 or -2, so that integers give integers.
    fn with_integer_scales(&self) -> Operation;
    /// The sum of the whole output when inputs and scale factors are integers, at about the cost
    /// of reading the inputs.
    fn expected_total(&self, inputs: &[&[f32]]) -> i128;

    /// Floating-point operations in one run, a multiply-add counting as two.
    fn flops(&self) -> u64 {
        2 * self.output().shape.elements() as u64 * self.sum_length() as u64
    }

    /// The least memory traffic of one run: each array once.
    fn bytes(&self) -> u64 {
        self.inputs()
            .iter()
            .chain([&self.output()])
            .map(|array| array.bytes() as u64)
            .sum()
    }
}

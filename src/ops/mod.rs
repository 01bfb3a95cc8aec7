//! Operations: their shapes, their dispatches, their CPU code and their reference answers.
//! Nothing here knows of any one path.

mod axpy;
mod chain;
mod conv2d;
mod gemm;
#[allow(unsafe_code)]
mod matrix;
mod plan;
mod reference;
mod request;

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::kernel::builtin::Builtin;
use crate::path::Limits;
use crate::tensor::{MAX_ELEMENTS, Shape, Tensor};
pub use axpy::Axpy;
pub use chain::{Chain, Step};
pub use conv2d::{Axis, Conv2d};
pub use gemm::Gemm;
pub use plan::Dispatch;
pub(crate) use plan::WORK_PER_ELEMENT_MOVED;
pub use reference::Expected;
pub use request::{Request, RequestError};

/// The names of the built-in operations.
pub const NAMES: [&str; 3] = ["conv2d", "gemm", "axpy"];

/// The most arrays that one operation reads.
pub const MAX_INPUTS: usize = 4;

/// Any built-in operation, with its sizes and parameters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Operation {
    /// Two-dimensional cross-correlation over NCHW images.
    Conv2d(Conv2d),
    /// A matrix product.
    Gemm(Gemm),
    /// A scaled vector added to another.
    Axpy(Axpy),
}

#[doc(hidden)]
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

impl Operation {
    /// Refuses sizes that do not fit each other or are too large. All of [`Op`] relies on this.
    pub(crate) fn check(&self) -> Result<(), String> {
        let refusal = |why| format!("{}: {why}", self.name());
        self.check_parameters().map_err(refusal)?;
        for Array { name, shape } in self.inputs().into_iter().chain([self.output()]) {
            // An empty array's other axes count too: they still reach the shaders' arithmetic.
            if Shape(shape.0.iter().map(|&axis| axis.max(1)).collect()).elements() > MAX_ELEMENTS {
                return Err(refusal(format!(
                    "{name} would be {shape}, over the limit of {MAX_ELEMENTS} elements in one array"
                )));
            }
        }
        Ok(())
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
        write!(f, "{} f32 {}", self.name(), sizes.join(","))?;
        self.settings()
            .iter()
            .try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

/// Operations and the arrays to run them on.
#[derive(Clone, Debug)]
pub struct Work {
    /// What to compute.
    pub chain: Chain,
    /// One array for each of the chain's inputs.
    pub inputs: Vec<Tensor>,
}

impl Work {
    /// Inputs that are uniform in [-1, 1).
    pub fn random(chain: Chain, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let arrays = chain.arrays().into_iter().take(chain.inputs);
        let inputs = arrays.map(|array| Tensor::from_fn(array.shape, |_| 2.0 * random.f32() - 1.0));
        Self {
            inputs: inputs.collect(),
            chain,
        }
    }
}

/// Stands for any scale factor in a race.
const TYPICAL_SCALE: f32 = 1.7;

/// Replaces a scale factor, unless it is 0 or 1, for which code may take a way of its own.
fn replace_scale(scale: f32, with: f32) -> f32 {
    // Adding +0 turns -0 into +0.
    if scale == 0.0 || scale == 1.0 {
        scale + 0.0
    } else {
        with
    }
}

fn check_scale(name: &str, scale: f32) -> Result<(), String> {
    if scale.is_finite() {
        Ok(())
    } else {
        Err(format!("{name} must be a finite number, not {scale}"))
    }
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

/// What every operation can tell and do. `inputs` follows the order of [`Op::inputs`].
pub trait Op: Sync {
    /// The name on the command line.
    fn name(&self) -> &'static str;
    /// The sizes, under the letters that `--shape` takes.
    fn dimensions(&self) -> Vec<(&'static str, usize)>;
    /// The parameters that are not at their defaults, as `--set` takes them.
    fn settings(&self) -> Vec<(&'static str, String)>;
    /// Refuses what is wrong with it apart from the size of its arrays.
    fn check_parameters(&self) -> Result<(), String>;
    /// The same, with scale factors replaced by typical ones. A decision covers all that share this.
    fn archetype(&self) -> Operation;
    /// The arrays that it reads.
    fn inputs(&self) -> Vec<Array>;
    /// The input that BLAS would overwrite with the output, if there is one.
    fn updated_input(&self) -> Option<usize>;
    /// The array that it writes.
    fn output(&self) -> Array;
    /// How many products are summed into one element of the output.
    fn sum_length(&self) -> usize;

    /// The kernel to use on a device when nothing better is known.
    fn default_kernel(&self, limits: &Limits) -> Builtin;
    /// The dispatches that compute it within a device's limits. They write no input, so any run can
    /// be repeated. `kernel` is one that [can replace](Builtin::can_replace) the default.
    fn plan(&self, kernel: Builtin, limits: &Limits) -> Vec<Dispatch>;
    /// Computes it on the threads of the current rayon pool. The updated input is left out of
    /// `inputs`: `output` holds it to begin with.
    fn run_on_cpu(&self, inputs: &[&[f32]], output: &mut [f32]);

    /// One element of the output, computed plainly in `f64`.
    fn expected(&self, inputs: &[&[f32]], index: usize) -> Expected;
    /// The same operation with scale factors other than 0 and 1 replaced by 2 or -2, so that integers
    /// give integers.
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

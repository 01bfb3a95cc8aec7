//! What every operation can tell and do.

use std::borrow::Cow;

use super::{Config, Finding, Form, Geometry, Judge, Plan, TestInput};
use crate::path::Limits;
use crate::tensor::{DType, Shape, Slice, SliceMut, Tensor};
use crate::work::Operation;

/// An array that an operation reads or writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Array {
    /// Its name in `--in` or `--out`.
    pub name: Cow<'static, str>,
    /// The type of its elements.
    pub dtype: DType,
    /// Its shape.
    pub shape: Shape,
}

impl Array {
    pub(crate) fn new(
        name: impl Into<Cow<'static, str>>,
        dtype: DType,
        shape: impl Into<Shape>,
    ) -> Self {
        Self {
            name: name.into(),
            dtype,
            shape: shape.into(),
        }
    }

    /// Its size in memory.
    pub fn bytes(&self) -> usize {
        self.shape.elements() * self.dtype.size()
    }

    /// Names an element by its coordinates, such as `c[3, 0]`.
    pub fn place(&self, index: usize) -> String {
        format!("{}{:?}", self.name, self.shape.coordinates(index))
    }

    /// Floats that are uniform in [-1, 1), or integers of at most 127 in magnitude.
    pub fn random(&self, random: &mut fastrand::Rng) -> Tensor {
        let range = if self.dtype.is_float() { 1.0 } else { 127.9 };
        Tensor::from_fn(self.dtype, self.shape.clone(), |_| {
            range * f64::from(2.0 * random.f32() - 1.0)
        })
    }
}

/// Where a user's kernels come from.
#[derive(Clone, Copy, Debug)]
pub struct Provenance<'a> {
    /// The whole path of their job file, which tells it from every other.
    pub file: &'a str,
    /// Changes with the arrays and the parameters, and not with the kernels.
    pub task: &'a str,
    /// Changes with the file, its kernels and its settings.
    pub edition: &'a str,
}

/// An operation. Slices follow the order of [`Op::inputs`] and [`Op::outputs`], and have been checked
/// against them. A `form` is [`Form::Fused`] unless the operation [can fuse](Op::can_fuse).
pub trait Op: Send + Sync {
    /// The name on the command line.
    fn name(&self) -> &str;
    /// The type that `--dtype` names.
    fn element_type(&self) -> DType;
    /// Where its kernels come from, unless they are gpuderby's own.
    fn provenance(&self) -> Option<Provenance<'_>> {
        None
    }
    /// The sizes, under the letters that `--shape` takes.
    fn dimensions(&self) -> Vec<(&str, usize)>;
    /// The parameters that are not at their defaults, as `--set` takes them.
    fn settings(&self) -> Vec<(&str, String)>;
    /// Refuses what is wrong with it apart from the size of its arrays. It allocates only to refuse.
    fn check_parameters(&self) -> Result<(), String>;
    /// The same, with scale factors replaced by typical ones. A decision covers all that share this.
    /// It does not allocate.
    fn archetype(&self) -> Operation;
    /// Some of its sizes, by which a runtime finds it quickly. Equal archetypes give equal ones.
    fn key_sizes(&self) -> [usize; 4];
    /// The arrays that it reads.
    fn inputs(&self) -> Vec<Array>;
    /// The arrays that it writes.
    fn outputs(&self) -> Vec<Array>;
    /// The input that BLAS would overwrite with the first output, if there is one.
    fn updated_input(&self) -> Option<usize> {
        None
    }

    /// Whether it skips elements of its arrays, so that a caller's slices may run on past them.
    fn is_strided(&self) -> bool {
        false
    }

    /// Floating-point operations in one run, a multiply-add counting as two.
    fn flops(&self) -> u64;
    /// The least memory traffic of one run: each array once.
    fn bytes(&self) -> u64 {
        let arrays = self.inputs().into_iter().chain(self.outputs());
        arrays.map(|array| array.bytes() as u64).sum()
    }
    /// Whether it consists of several steps, and so has more than one [`Form`].
    fn can_fuse(&self) -> bool {
        false
    }
    /// The bytes that each step of a form reads and writes, counting each of its arrays once.
    fn passes(&self, _form: Form) -> Vec<u64> {
        vec![self.bytes()]
    }

    /// How its kernels are set up on a device when nothing better is known.
    fn default_config(&self, limits: &Limits) -> Config;
    /// Other configurations that every race tries beside the default.
    fn rivals(&self, _limits: &Limits) -> Vec<Config> {
        Vec::new()
    }
    /// Every configuration that is worth a tuner's measuring.
    fn tuning_space(&self, limits: &Limits) -> Vec<Config>;
    /// The configuration with a work-group of one invocation, if there is one.
    fn single_config(&self) -> Option<Config> {
        None
    }
    /// The work-group of a configuration, which may have come from a file. None unless
    /// [`Op::plan`] can take it.
    fn geometry(&self, config: &Config, limits: &Limits) -> Option<Geometry>;
    /// The dispatches that compute it within a device's limits, or why none can. They write no input,
    /// and read no output before writing it, so any run can be repeated.
    fn plan(&self, config: &Config, form: Form, limits: &Limits) -> Result<Plan, String>;
    /// Why a device can never run a configuration, or the default one. The host has no limits.
    fn refusal(&self, _config: Option<&Config>, _limits: Option<&Limits>) -> Option<String> {
        None
    }
    /// The same plan with kernels that report what an answer does not show, if the device calls for
    /// that. It has the same arrays, and then more.
    fn audit(&self, _config: &Config, _limits: &Limits) -> Option<Plan> {
        None
    }
    /// Reads the reports of an audit.
    fn findings(&self, _config: &Config, _limits: &Limits, _reports: &[Tensor]) -> Vec<Finding> {
        Vec::new()
    }

    /// Computes it on the threads of the current rayon pool. The updated input is left out of
    /// `inputs`: the first output holds it to begin with.
    fn run_on_cpu(&self, form: Form, inputs: &[Slice], outputs: &mut [SliceMut]);

    /// Made-up values for one of its inputs.
    fn random_input(&self, position: usize, random: &mut fastrand::Rng) -> Tensor {
        self.inputs()[position].random(random)
    }
    /// Works out the right answer, in plain `f64` code that shares nothing with any path.
    fn judge(&self, inputs: &[Slice]) -> Box<dyn Judge>;
    /// The outputs that its judge can hold only against another candidate's, by name.
    fn outputs_without_expect(&self) -> Vec<&str> {
        Vec::new()
    }
    /// Work of the same shapes on made-up values, which shows mistakes that a rounding bound could hide.
    fn test_inputs(&self) -> Vec<TestInput>;
}

//! Rows scaled to a length of one.

pub(super) mod cpu;
mod reference;

use serde::{Deserialize, Serialize};

use super::arguments::Arguments;
use super::{Builtin, TestInput, rescale};
use crate::kernel::Shader;
use crate::ops::float::with_float;
use crate::ops::gpu::teams::Teams;
use crate::ops::{Array, Config, Form, Geometry, Judge, Op, Plan, RequestError, Unsupported};
use crate::path::Limits;
use crate::tensor::{DType, Slice, SliceMut};

/// Divides each row of `x` by its Euclidean length. A row of zeros stays as it is.
///
/// The input `x` and the output `y` are both `[n, d]`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Normalize {
    /// The number of vectors.
    pub n: usize,
    /// The elements of each.
    pub d: usize,
    /// The type of both arrays: `f32` or `f16`.
    pub dtype: DType,
}

impl Normalize {
    /// For `n` vectors of `d` elements of `f32`.
    pub fn new(n: usize, d: usize) -> Self {
        let dtype = DType::F32;
        Self { n, d, dtype }
    }

    /// The same on arrays of another type.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }
}

impl Op for Normalize {
    fn name(&self) -> &str {
        "normalize"
    }

    fn inputs(&self) -> Vec<Array> {
        vec![Array::new("x", self.dtype, [self.n, self.d])]
    }

    fn outputs(&self) -> Vec<Array> {
        vec![Array::new("y", self.dtype, [self.n, self.d])]
    }

    rescale::shared_methods!();

    fn plan(&self, config: &Config, _: Form, limits: &Limits) -> Result<Plan, Unsupported> {
        let teams = rescale::teams(config, self.d, limits);
        rescale::dispatches(teams, [self.n, self.d], [self.dtype; 2], &[0, 1], limits)
            .map(Plan::from)
    }

    fn judge(&self, _: &[Slice]) -> Box<dyn Judge> {
        reference::judge(self, self.d)
    }
}

impl Builtin for Normalize {
    const TEST_CASES: &[&str] = &["n=3 d=768 dtype=f16"];

    fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        let (n, d, dtype) = rescale::from_arguments(arguments)?;
        Ok(Self { n, d, dtype })
    }

    fn prebuilt() -> Vec<Shader> {
        rescale::prebuilt(false)
    }

    fn key_sizes(&self) -> [usize; 4] {
        [self.n, self.d, 0, 0]
    }

    fn run_on_cpu(&self, _: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        with_float!(self.float(), T => cpu::run(inputs[0], self.d, outputs[0].of::<T>()));
    }

    fn test_inputs(&self) -> Vec<TestInput> {
        vec![reference::test_input(self)]
    }
}

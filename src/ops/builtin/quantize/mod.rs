//! Rows as bytes, with a scale for each.

mod cpu;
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

/// The code of a row's largest magnitude.
const LARGEST_CODE: f32 = 127.0;
/// 2^-119. A row with nothing larger counts as zeros, since its scale would be subnormal.
const LEAST_MAGNITUDE: f32 = 128.0 * f32::MIN_POSITIVE;

/// Turns each row of `x` into `i8` codes and a scale, for [`Distances::quantized`](crate::Distances::quantized).
///
/// The input is `x` `[n, d]`. The outputs are `codes` `[n, d]` of `i8`, which are `x / scale`
/// rounded, and `scales` `[n]` of `f32`, each a 127th of its row's largest magnitude. Where that is
/// zero, infinite or NaN, the codes are zeros.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Quantize {
    /// The number of vectors.
    pub n: usize,
    /// The elements of each.
    pub d: usize,
    /// The type of `x`: `f32` or `f16`.
    pub dtype: DType,
}

impl Quantize {
    /// For `n` vectors of `d` elements of `f32`.
    pub fn new(n: usize, d: usize) -> Self {
        let dtype = DType::F32;
        Self { n, d, dtype }
    }

    /// The same from another type.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }
}

impl Op for Quantize {
    fn name(&self) -> &str {
        "quantize"
    }

    fn inputs(&self) -> Vec<Array> {
        vec![Array::new("x", self.dtype, [self.n, self.d])]
    }

    fn outputs(&self) -> Vec<Array> {
        vec![
            Array::new("codes", DType::I8, [self.n, self.d]),
            Array::new("scales", DType::F32, [self.n]),
        ]
    }

    rescale::shared_methods!();

    fn plan(&self, config: &Config, _: Form, limits: &Limits) -> Result<Plan, Unsupported> {
        let (teams, types) = (
            rescale::teams(config, self.d, limits),
            [self.dtype, DType::I8],
        );
        rescale::dispatches(teams, [self.n, self.d], types, &[0, 1, 2], limits).map(Plan::from)
    }

    fn judge(&self, _: &[Slice]) -> Box<dyn Judge> {
        reference::judge(self)
    }
}

impl Builtin for Quantize {
    const TEST_CASES: &[&str] = &["n=3 d=768", "n=3 d=512 dtype=f16"];

    fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        let (n, d, dtype) = rescale::from_arguments(arguments)?;
        Ok(Self { n, d, dtype })
    }

    fn prebuilt() -> Vec<Shader> {
        rescale::prebuilt(true)
    }

    fn key_sizes(&self) -> [usize; 4] {
        [self.n, self.d, 0, 0]
    }

    fn run_on_cpu(&self, _: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        let (codes, scales) = outputs.split_at_mut(1);
        let (codes, scales) = (codes[0].of(), scales[0].of());
        with_float!(self.float(), T => cpu::run(inputs[0].of::<T>(), self.d, codes, scales));
    }

    fn test_inputs(&self) -> Vec<TestInput> {
        vec![reference::test_input(self)]
    }
}

//! `y = alpha * x + y`.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use super::reference::integer_sum;
use super::request::{Arguments, RequestError, Vocabulary};
use super::{Array, Dispatch, Expected, Op, Operation, TYPICAL_SCALE, check_scale, replace_scale};
use crate::kernel::builtin::Builtin;
use crate::path::Limits;

/// Elements for one CPU thread at a time: 0.75 MiB of traffic, enough to repay waking it.
const CPU_BLOCK: usize = 1 << 16;

/// `y = alpha * x + y`, in place.
///
/// The one input is `x`. The output slice holds `y` before and after.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Axpy {
    /// The length of both vectors.
    pub n: usize,
    /// Scales `x`.
    pub alpha: f32,
}

impl From<Axpy> for Operation {
    fn from(op: Axpy) -> Self {
        Self::Axpy(op)
    }
}

impl Axpy {
    /// For vectors of `n` elements.
    pub fn new(n: usize, alpha: f32) -> Self {
        Self { n, alpha }
    }

    pub(super) fn from_arguments(arguments: &mut Arguments) -> Result<Self, RequestError> {
        arguments.allow(Vocabulary {
            inputs: &["x", "y"],
            sizes: &["n"],
            settings: &["alpha"],
        })?;
        arguments.require("x", &["n"])?;
        arguments.require("y", &["n"])?;
        Ok(Self {
            n: arguments.size("n", 1 << 20),
            alpha: arguments.number("alpha", 1.0)?,
        })
    }
}

impl Op for Axpy {
    fn name(&self) -> &'static str {
        "axpy"
    }

    fn dimensions(&self) -> Vec<(&'static str, usize)> {
        vec![("n", self.n)]
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        Vec::from_iter((self.alpha != 1.0).then(|| ("alpha", self.alpha.to_string())))
    }

    fn inputs(&self) -> Vec<Array> {
        vec![Array::new("x", [self.n]), Array::new("y", [self.n])]
    }

    fn updated_input(&self) -> Option<usize> {
        Some(1)
    }

    fn check_parameters(&self) -> Result<(), String> {
        check_scale("alpha", self.alpha)
    }

    fn archetype(&self) -> Operation {
        Self::new(self.n, replace_scale(self.alpha, TYPICAL_SCALE)).into()
    }

    fn output(&self) -> Array {
        Array::new("y", [self.n])
    }

    fn sum_length(&self) -> usize {
        1
    }

    fn default_kernel(&self, limits: &Limits) -> Builtin {
        let machine = limits.machine();
        let candidates = Builtin::AXPY.default_candidates(&machine);
        let widths: Vec<_> = candidates.iter().map(|it| it.workgroup()[0]).collect();
        (machine.advise_stream(self.n.div_ceil(4), &widths))
            .map_or(Builtin::AXPY, |threads| Builtin::Axpy { threads })
    }

    fn plan(&self, kernel: Builtin, limits: &Limits) -> Vec<Dispatch> {
        let elements_per_group = 4 * kernel.invocations() as usize;
        let work_per_group = 3 * elements_per_group as u64 * WORK_PER_ELEMENT_MOVED;
        let runs = group_runs(self.n.div_ceil(elements_per_group), work_per_group, limits);
        runs.map(|groups| Dispatch {
            kernel,
            arrays: vec![0, 1, 2],
            groups: groups.len() as u32,
            push_constants: vec![groups.start, self.n as u32, self.alpha.to_bits()],
            work: groups.len() as u64 * work_per_group,
        })
        .collect()
    }

    fn run_on_cpu(&self, inputs: &[&[f32]], output: &mut [f32]) {
        let (alpha, simd) = (self.alpha, pulp::Arch::new());
        let block = |(y, x): (&mut [f32], &[f32])| {
            simd.dispatch(
                #[inline(always)]
                || y.iter_mut().zip(x).for_each(|(y, x)| *y += alpha * x),
            );
        };
        if self.n <= CPU_BLOCK {
            block((output, inputs[0]));
        } else {
            output
                .par_chunks_mut(CPU_BLOCK)
                .zip(inputs[0].par_chunks(CPU_BLOCK))
                .for_each(block);
        }
    }

    fn expected(&self, inputs: &[&[f32]], index: usize) -> Expected {
        let mut expected = Expected::default();
        expected.add_product(self.alpha, inputs[0][index]);
        expected.add_product(1.0, inputs[1][index]);
        expected
    }

    fn with_integer_scales(&self) -> Operation {
        Self::new(self.n, replace_scale(self.alpha, 2.0)).into()
    }

    fn expected_total(&self, inputs: &[&[f32]]) -> i128 {
        let [x, y] = [0, 1].map(|input| integer_sum(inputs[input].iter().copied()));
        self.alpha as i128 * x + y
    }
}

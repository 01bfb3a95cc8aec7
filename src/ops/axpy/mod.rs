//! `y = alpha * x + y`.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use super::reference::integer_sum;
use super::request::{Arguments, RequestError, Vocabulary};
use super::{Array, Dispatch, Expected, Op, Operation};
use crate::kernel::builtin::Builtin;
use crate::path::Limits;

/// Invocations of a work-group, each taking four elements.
const THREADS: u32 = 256;
/// Elements for one CPU thread at a time: 0.75 MiB of traffic, enough to repay waking it.
const CPU_BLOCK: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axpy {
    n: usize,
    alpha: f32,
}

impl Axpy {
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

    fn output(&self) -> Array {
        Array::new("y", [self.n])
    }

    fn sum_length(&self) -> usize {
        1
    }

    fn plan(&self, limits: &Limits) -> Vec<Dispatch> {
        let elements_per_group = 4 * THREADS as usize;
        let work_per_group = 3 * elements_per_group as u64 * WORK_PER_ELEMENT_MOVED;
        let runs = group_runs(self.n.div_ceil(elements_per_group), work_per_group, limits);
        runs.map(|groups| Dispatch {
            kernel: Builtin::Axpy { threads: THREADS },
            arrays: vec![0, 1, 2],
            groups: groups.len() as u32,
            push_constants: vec![groups.start, self.n as u32, self.alpha.to_bits()],
            work: groups.len() as u64 * work_per_group,
        })
        .collect()
    }

    fn run_on_cpu(&self, inputs: &[&[f32]], output: &mut [f32]) {
        let (alpha, simd) = (self.alpha, pulp::Arch::new());
        let blocks = (
            output.par_chunks_mut(CPU_BLOCK),
            inputs[0].par_chunks(CPU_BLOCK),
            inputs[1].par_chunks(CPU_BLOCK),
        );
        blocks.into_par_iter().for_each(|(output, x, y)| {
            simd.dispatch(
                #[inline(always)]
                || {
                    output
                        .iter_mut()
                        .zip(x)
                        .zip(y)
                        .for_each(|((sum, x), y)| *sum = alpha * x + y)
                },
            );
        });
    }

    fn expected(&self, inputs: &[&[f32]], index: usize) -> Expected {
        let mut expected = Expected::default();
        expected.add_product(self.alpha, inputs[0][index]);
        expected.add_product(1.0, inputs[1][index]);
        expected
    }

    fn with_integer_scales(&self) -> Operation {
        Operation::Axpy(Self {
            alpha: 2.0,
            ..*self
        })
    }

    fn expected_total(&self, inputs: &[&[f32]]) -> i128 {
        let [x, y] = [0, 1].map(|input| integer_sum(inputs[input].iter().copied()));
        self.alpha as i128 * x + y
    }
}

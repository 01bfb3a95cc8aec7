//! `y = alpha * x + y`.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::arguments::{Arguments, Vocabulary};
use super::judge::Sums;
use super::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use super::reference::{Expected, integer_sum};
use super::scale::{TYPICAL_SCALE, check_scale, replace_scale};
use super::{
    Array, Config, Dispatch, Drill, Form, Geometry, Judge, Op, Operation, Plan, RequestError,
    streams,
};
use crate::kernel::Shader;
use crate::path::Limits;
use crate::tensor::{DType, Slice, SliceMut};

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

impl Axpy {
    /// For vectors of `n` elements.
    pub fn new(n: usize, alpha: f32) -> Self {
        Self { n, alpha }
    }

    fn shader(width: u32) -> Shader {
        Shader::new("axpy", include_str!("../../../shaders/axpy.comp")).specialized([width])
    }

    pub(super) fn prebuilt() -> Vec<Shader> {
        vec![Self::shader(streams::WIDTH)]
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
    fn name(&self) -> &str {
        "axpy"
    }

    fn element_type(&self) -> DType {
        DType::F32
    }

    fn key_sizes(&self) -> [usize; 4] {
        [self.n, 0, 0, 0]
    }

    fn dimensions(&self) -> Vec<(&'static str, usize)> {
        vec![("n", self.n)]
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        Vec::from_iter((self.alpha != 1.0).then(|| ("alpha", self.alpha.to_string())))
    }

    fn inputs(&self) -> Vec<Array> {
        vec![
            Array::new("x", DType::F32, [self.n]),
            Array::new("y", DType::F32, [self.n]),
        ]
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

    fn outputs(&self) -> Vec<Array> {
        vec![Array::new("y", DType::F32, [self.n])]
    }

    fn default_config(&self, limits: &Limits) -> Config {
        streams::default_config(self.name(), self.n.div_ceil(4), limits)
    }

    fn tuning_space(&self, limits: &Limits) -> Vec<Config> {
        streams::tuning_space(self.name(), limits)
    }

    fn single_config(&self) -> Option<Config> {
        Some(streams::config(self.name(), 1))
    }

    fn geometry(&self, config: &Config, _: &Limits) -> Option<Geometry> {
        streams::geometry(self.name(), config)
    }

    fn plan(&self, config: &Config, _: Form, limits: &Limits) -> Result<Plan, String> {
        let width = streams::width(config);
        let elements_per_group = 4 * width as usize;
        let work_per_group = 3 * elements_per_group as u64 * WORK_PER_ELEMENT_MOVED;
        let runs = group_runs(self.n.div_ceil(elements_per_group), work_per_group, limits);
        let dispatches = runs.map(|groups| Dispatch {
            shader: Self::shader(width),
            arrays: vec![0, 1, 2],
            groups: [groups.len() as u32, 1, 1],
            push_constants: vec![groups.start, self.n as u32, self.alpha.to_bits()],
            work: groups.len() as u64 * work_per_group,
        });
        Ok(Vec::from_iter(dispatches).into())
    }

    fn run_on_cpu(&self, _: Form, inputs: &[Slice], outputs: &mut [SliceMut]) {
        let (x, output) = (inputs[0].of::<f32>(), outputs[0].of::<f32>());
        let (alpha, simd) = (self.alpha, pulp::Arch::new());
        let block = |(y, x): (&mut [f32], &[f32])| {
            simd.dispatch(
                #[inline(always)]
                || y.iter_mut().zip(x).for_each(|(y, x)| *y += alpha * x),
            );
        };
        if self.n <= CPU_BLOCK {
            block((output, x));
        } else {
            output
                .par_chunks_mut(CPU_BLOCK)
                .zip(x.par_chunks(CPU_BLOCK))
                .for_each(block);
        }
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

impl Sums for Axpy {
    fn sum_length(&self) -> usize {
        1
    }

    fn expected(&self, inputs: &[&[f32]], index: usize) -> Expected {
        let mut expected = Expected::default();
        expected.add_product(self.alpha, inputs[0][index]);
        expected.add_product(1.0, inputs[1][index]);
        expected
    }

    fn with_integer_scales(&self) -> Self {
        Self::new(self.n, replace_scale(self.alpha, 2.0))
    }

    fn expected_total(&self, inputs: &[&[f32]]) -> i128 {
        let [x, y] = [0, 1].map(|input| integer_sum(inputs[input].iter().copied()));
        self.alpha as i128 * x + y
    }
}

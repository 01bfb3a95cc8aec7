//! What `normalize` and `quantize` share: each divides every row by a figure of that row.

use rayon::prelude::*;

use super::arguments::{Arguments, Vocabulary};
use crate::kernel::Shader;
use crate::ops::gpu::teams::{Teams, storage};
use crate::ops::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use crate::ops::{Config, Dispatch, Judge, RequestError, Unsupported, WrongAnswer};
use crate::path::Limits;
use crate::tensor::{DType, Slice};

/// The two take the same configurations.
pub const FAMILY: &str = "rescale";
/// Elements for one CPU thread at a time, enough to repay waking it.
const CPU_BLOCK: usize = 1 << 16;

/// The sizes `n` and `d`, and the type.
pub fn from_arguments(arguments: &mut Arguments) -> Result<(usize, usize, DType), RequestError> {
    arguments.allow(Vocabulary {
        inputs: &["x"],
        sizes: &["n", "d"],
        settings: &[],
    })?;
    arguments.require_rows("x", ["n", "d"])?;
    let (n, d) = (arguments.size("n", 5000), arguments.size("d", 768));
    Ok((n, d, arguments.float_type()))
}

/// The methods of [`Op`](super::Op) that are the same for both, from their `n`, `d` and `dtype`.
macro_rules! shared_methods {
    () => {
        fn element_type(&self) -> DType {
            self.dtype
        }

        fn dimensions(&self) -> Vec<(&str, usize)> {
            vec![("n", self.n), ("d", self.d)]
        }

        fn settings(&self) -> Vec<(&str, String)> {
            Vec::new()
        }

        fn flops(&self) -> u64 {
            3 * self.n as u64 * self.d as u64
        }

        fn default_config(&self, _: &Limits) -> Config {
            Teams::PORTABLE.config(rescale::FAMILY)
        }

        fn rivals(&self, limits: &Limits) -> Vec<Config> {
            let rivals = Teams::rivals(self.d, limits).into_iter();
            rivals.map(|teams| teams.config(rescale::FAMILY)).collect()
        }

        fn tuning_space(&self, limits: &Limits) -> Vec<Config> {
            Teams::tuning_space(rescale::FAMILY, self.d, limits)
        }

        fn geometry(&self, config: &Config, limits: &Limits) -> Option<Geometry> {
            Teams::of(rescale::FAMILY, config, self.d, limits).map(Teams::geometry)
        }
    };
}
pub(super) use shared_methods;

/// The kernel of a configuration that has a geometry.
pub fn teams(config: &Config, d: usize, limits: &Limits) -> Teams {
    Teams::of(FAMILY, config, d, limits).unwrap_or(Teams::PORTABLE)
}

pub fn prebuilt(quantizes: bool) -> Vec<Shader> {
    (Teams::prebuilt().map(|teams| shader(teams, quantizes))).collect()
}

fn shader(teams: Teams, quantizes: bool) -> Shader {
    let shader = Shader::new("rescale", include_str!("../../../shaders/rescale.comp"));
    teams.specialize(shader.define_if(quantizes, "QUANTIZE"), &[])
}

/// Quantizes if the result is `i8`, and otherwise normalizes.
pub fn dispatches(
    teams: Teams,
    [n, d]: [usize; 2],
    [from, to]: [DType; 2],
    arrays: &[usize],
    limits: &Limits,
) -> Result<Vec<Dispatch>, Unsupported> {
    let deal = teams.deal([n, d], 0, limits)?;
    let rows_per_group = deal.rows_per_group as usize;
    let work_per_group = (rows_per_group * (2 * d + 1)) as u64 * WORK_PER_ELEMENT_MOVED;
    let runs = group_runs(n.div_ceil(rows_per_group), work_per_group, limits);
    let dispatches = runs.map(|groups| Dispatch {
        shader: shader(teams, to == DType::I8),
        arrays: arrays.into(),
        groups: [groups.len() as u32, 1, 1],
        push_constants: vec![
            groups.start,
            d as u32,
            n as u32,
            deal.team_size,
            deal.rows_per_group,
            storage(from),
            storage(to),
        ],
        work: groups.len() as u64 * work_per_group,
        step: None,
    });
    Ok(dispatches.collect())
}

/// The rows for one CPU thread at a time.
pub fn rows_per_block(d: usize) -> usize {
    CPU_BLOCK.div_ceil(d.max(1))
}

/// Judges every row by itself, which costs no more than reading it.
pub struct ByRow<F> {
    pub shape: [usize; 2],
    /// Takes a row's number, its input and the whole outputs.
    pub check_row: F,
}

impl<F> Judge for ByRow<F>
where
    F: Fn(usize, &[f32], &[Slice]) -> Result<f64, WrongAnswer> + Send + Sync,
{
    fn check(&self, inputs: &[Slice], outputs: &[Slice]) -> Result<f64, WrongAnswer> {
        let [n, d] = self.shape;
        let rows = (0..n).into_par_iter().with_min_len(rows_per_block(d));
        let verdicts = rows
            .map(|row| (self.check_row)(row, &inputs[0].rows(row..row + 1, d).to_f32(), outputs));
        // Of several complaints, the first row's.
        verdicts.reduce(|| Ok(0.0), |a, b| Ok(a?.max(b?)))
    }
}

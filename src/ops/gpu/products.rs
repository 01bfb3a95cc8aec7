//! Configurations and dispatches of kernels that are built on `shaders/tiled_product.glsl`.

use crate::kernel::Shader;
use crate::ops::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use crate::ops::{Config, Dispatch, Geometry};
use crate::path::{DeviceKind, Limits};
pub use crate::select::Tiling;
use crate::select::Vendor;

/// The tilings that are prebuilt. On AMD the default is one of them, so that every path can run the same.
pub const PREBUILT: [Tiling; 3] = [Tiling::LARGE, Tiling::WIDE, Tiling::SMALL];

/// How much longer a GPU may take over a product that reads every operand from its buffer.
const UNSTAGED_SLOWDOWN: u64 = 8;
/// The same for one that uses each operand only once.
const THIN_SLOWDOWN: u64 = 32;

/// The shader's first five specialization constants.
pub fn constants(tiling: Tiling) -> [u32; 5] {
    let ([rows, columns], [own_rows, own_columns]) = (tiling.threads, tiling.registers);
    [
        columns,
        rows,
        own_rows / 4,
        own_columns / 4,
        tiling.stage_depth,
    ]
}

/// The configuration of an operation that has this tiling.
pub fn config(family: &str, tiling: Tiling) -> Config {
    Config::new(family, tiling.to_string(), constants(tiling))
}

/// None unless the shader can be built with it.
pub(crate) fn tiling(family: &str, config: &Config) -> Option<Tiling> {
    let [columns, rows, row_quads, column_quads, stage_depth] = config.of(family)?;
    let is_sound = [columns, rows].iter().all(|it| (1..=1024).contains(it))
        && [row_quads, column_quads]
            .iter()
            .all(|it| (1..=16).contains(it))
        && stage_depth <= 256
        && stage_depth % 4 == 0;
    is_sound.then(|| Tiling {
        threads: [rows, columns],
        registers: [4 * row_quads, 4 * column_quads],
        stage_depth,
    })
}

pub(crate) fn geometry(family: &str, config: &Config) -> Option<Geometry> {
    let tiling = tiling(family, config)?;
    Some(Geometry {
        workgroup: [tiling.threads[1], tiling.threads[0], 1],
        tile: Some(tiling.tile()),
        footprint: tiling.footprint(),
    })
}

pub(crate) fn tuning_space(family: &str, limits: &Limits) -> Vec<Config> {
    let tilings = limits.machine().tilings().into_iter();
    tilings.map(|tiling| config(family, tiling)).collect()
}

/// An operation in the form of `shaders/tiled_product.glsl`.
pub(crate) struct Product {
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    /// How many products of this size there are.
    pub count: usize,
    pub arrays: Vec<usize>,
    /// The push constants that follow the five which all products share.
    pub parameters: Vec<u32>,
}

impl Product {
    /// A long sum is cut into passes, each adding to the output of the one before.
    pub fn dispatches(&self, shader: &Shader, tiling: Tiling, limits: &Limits) -> Vec<Dispatch> {
        let is_starved = tiling.stage_depth == 0 && limits.kind != DeviceKind::Software;
        let slowdown = if is_starved { UNSTAGED_SLOWDOWN } else { 1 };
        let tiles = self.count * tiling.tiles([self.rows, self.columns]);
        self.in_passes(shader, tiles, area(tiling) * slowdown, limits)
    }

    /// The same for a kernel whose invocations each sum four columns of one row.
    pub fn thin_dispatches(&self, shader: &Shader, width: u32, limits: &Limits) -> Vec<Dispatch> {
        let groups = self.quads().div_ceil(width as usize);
        self.in_passes(shader, groups, 4 * u64::from(width) * THIN_SLOWDOWN, limits)
    }

    /// The runs of four columns that cover every row.
    pub fn quads(&self) -> usize {
        self.count * self.rows * self.columns.div_ceil(4)
    }

    /// `cost` is the sums of a tile, times the multiply-adds that each of their terms counts as.
    fn in_passes(
        &self,
        shader: &Shader,
        tiles: usize,
        cost: u64,
        limits: &Limits,
    ) -> Vec<Dispatch> {
        let mut dispatches = Vec::new();
        // A sum of no terms still needs its one pass, to write the output.
        for begin in (0..self.depth.max(1)).step_by(limits.sum_length) {
            let end = self.depth.min(begin + limits.sum_length);
            let work_per_tile = cost * (2 * (end - begin) as u64 + 2 * WORK_PER_ELEMENT_MOVED);
            dispatches.extend(group_runs(tiles, work_per_tile, limits).map(|tiles| {
                let shared = [
                    self.rows as u32,
                    self.columns as u32,
                    tiles.start,
                    begin as u32,
                    end as u32,
                ];
                Dispatch {
                    shader: shader.clone(),
                    arrays: self.arrays.clone(),
                    groups: [tiles.len() as u32, 1, 1],
                    push_constants: [&shared[..], &self.parameters].concat(),
                    work: tiles.len() as u64 * work_per_tile,
                    step: None,
                }
            }));
        }
        dispatches
    }

    /// The optimiser's tiling for this product.
    pub fn default_tiling(&self, limits: &Limits) -> Tiling {
        let machine = limits.machine();
        let among = match machine.vendor {
            Vendor::Amd => PREBUILT.into(),
            _ => machine.tilings(),
        };
        let advice = machine.advise_tiling([self.rows, self.columns], &among);
        // Every Vulkan device can run this one.
        advice.unwrap_or(Tiling::WIDE)
    }
}

fn area(tiling: Tiling) -> u64 {
    tiling.tile().into_iter().map(u64::from).product()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::path::gpu::Gpu;

    fn limits(compute_units: u32) -> Limits {
        let gpu = Gpu {
            vendor: Vendor::Amd,
            chip: Some("gfx1100".into()),
            compute_units: Some(compute_units),
            ..Gpu::named("GPU".into())
        };
        Limits {
            workgroup_invocations: 1024,
            shared_bytes: 65_536,
            ..Limits::baseline(Some(&gpu))
        }
    }

    fn product(rows: usize, columns: usize, depth: usize) -> Product {
        Product {
            rows,
            columns,
            depth,
            count: 1,
            arrays: vec![],
            parameters: vec![],
        }
    }

    #[test]
    fn a_long_product_on_two_compute_units_is_covered_once_by_short_dispatches() {
        let limits = limits(2);
        let dispatches =
            product(8192, 8192, 40_000).dispatches(&Shader::new("", ""), Tiling::LARGE, &limits);
        let (mut next_tile, mut next_depth) = (0, 0);
        for dispatch in &dispatches {
            assert!(dispatch.work <= limits.work_per_submission);
            let [_, _, first_tile, begin, end] = dispatch.push_constants[..] else {
                panic!()
            };
            assert_eq!((first_tile, begin), (next_tile, next_depth));
            next_tile += dispatch.groups[0];
            if next_tile == 64 * 64 {
                (next_tile, next_depth) = (0, end);
            }
        }
        assert_eq!((next_tile, next_depth), (0, 40_000));
    }

    #[test]
    fn the_tiling_suits_the_shape() {
        let cases = [
            (4096, 4096, Tiling::LARGE),
            (64, 50_176, Tiling::WIDE),
            (256, 256, Tiling::SMALL),
        ];
        for (rows, columns, tiling) in cases {
            assert_eq!(
                product(rows, columns, 64).default_tiling(&limits(96)),
                tiling
            );
        }
    }

    #[test]
    fn more_groups_than_one_axis_takes_become_several_runs() {
        let runs = |groups| {
            group_runs(groups, 1, &limits(96))
                .map(|run| (run.start, run.end))
                .collect::<Vec<_>>()
        };
        assert_eq!(runs(65_535), [(0, 65_535)]);
        assert_eq!(runs(65_537), [(0, 65_535), (65_535, 65_537)]);
        assert_eq!(runs(0), []);
    }
}

//! Configurations and dispatches of kernels that are built on `shaders/tiled_product.glsl`, or on
//! `shaders/matrix_product.glsl` in its place.

use super::matrix_cores::{self, Fragments};
use crate::kernel::Shader;
use crate::ops::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use crate::ops::{Config, Dispatch, FloatType, Geometry};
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

/// One way of computing a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// By multiply-adds, in the path's usual waves.
    Tiled(Tiling),
    /// The same in waves of this size, on a chip that has two.
    InWaves(Tiling, u32),
    /// On matrix cores, for `f16`.
    Matrix(Fragments),
}

impl Method {
    /// Those that are prebuilt, given the operation's prebuilt tiles for matrix cores.
    pub(crate) fn prebuilt(float: FloatType, matrices: &[[Fragments; 2]]) -> Vec<Self> {
        let tiled = PREBUILT.map(|it| [Self::Tiled(it), Self::InWaves(it, 64)]);
        let matrices = matrices.iter().flatten().map(|&it| Self::Matrix(it));
        let matrices = matrices.filter(|_| float == FloatType::F16);
        tiled.into_iter().flatten().chain(matrices).collect()
    }

    /// As a configuration of the operation that has this name.
    pub fn config(self, name: &str) -> Config {
        match self {
            Self::Tiled(tiling) => Config::new(name, tiling.to_string(), constants(tiling)),
            Self::InWaves(tiling, size) => Config::new(
                &format!("{name}-wave{size}"),
                format!("{tiling}-wave{size}"),
                constants(tiling),
            ),
            Self::Matrix(it) => Config::new(&format!("{name}-matrix"), it.to_string(), it.values()),
        }
    }

    /// None unless the shader can be built with the configuration, and the device offers what it needs.
    pub(crate) fn of(
        name: &str,
        config: &Config,
        float: FloatType,
        limits: &Limits,
    ) -> Option<Self> {
        let values = config.of(&config.family)?;
        match config.family.strip_prefix(name)? {
            "" => tiling(values).map(Self::Tiled),
            "-matrix" if float == FloatType::F16 => Fragments::of(values, limits).map(Self::Matrix),
            wave => {
                let size = wave.strip_prefix("-wave")?.parse().ok();
                let size = size.filter(|it| two_wave_sizes(limits).contains(it))?;
                Some(Self::InWaves(tiling(values)?, size))
            }
        }
    }

    pub(crate) fn tuning_space(name: &str, float: FloatType, limits: &Limits) -> Vec<Config> {
        let tilings = limits.machine().tilings().into_iter().map(Self::Tiled);
        let other_waves = PREBUILT.map(|it| Some(Self::InWaves(it, other_wave_size(limits)?)));
        let matrices = Fragments::all(limits).into_iter().map(Self::Matrix);
        (tilings.chain(other_waves.into_iter().flatten()))
            .chain(matrices.filter(|_| float == FloatType::F16))
            .map(|it| it.config(name))
            .collect()
    }

    pub(crate) fn geometry(self) -> Geometry {
        match self {
            Self::Tiled(tiling) | Self::InWaves(tiling, _) => Geometry {
                workgroup: [tiling.threads[1], tiling.threads[0], 1],
                tile: Some(tiling.tile()),
                footprint: tiling.footprint(),
            },
            Self::Matrix(fragments) => fragments.geometry(),
        }
    }

    pub(crate) fn specialize(self, shader: Shader) -> Shader {
        match self {
            Self::Tiled(tiling) => shader.specialized(constants(tiling)),
            Self::InWaves(tiling, size) => {
                (shader.specialized(constants(tiling))).with_subgroup_size(Some(size))
            }
            Self::Matrix(fragments) => fragments.specialize(shader),
        }
    }
}

fn tiling([columns, rows, row_quads, column_quads, stage_depth]: [u32; 5]) -> Option<Tiling> {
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

/// RDNA's sizes of wave, if the path lets a kernel choose.
fn two_wave_sizes(limits: &Limits) -> &[u32] {
    let has_two = limits.vendor == Vendor::Amd && limits.subgroup_sizes.len() == 2;
    if has_two { &limits.subgroup_sizes } else { &[] }
}

fn other_wave_size(limits: &Limits) -> Option<u32> {
    let mut sizes = two_wave_sizes(limits).iter().copied();
    sizes.find(|&size| Some(size) != limits.usual_subgroup_size())
}

/// An operation in the form of a product.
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
    pub fn dispatches(&self, shader: &Shader, method: Method, limits: &Limits) -> Vec<Dispatch> {
        let is_starved = matches!(method, Method::Tiled(it) | Method::InWaves(it, _) if it.stage_depth == 0)
            && limits.kind != DeviceKind::Software;
        let slowdown = if is_starved { UNSTAGED_SLOWDOWN } else { 1 };
        let tile = method.geometry().tile.expect("a product's tile");
        let area = u64::from(tile[0]) * u64::from(tile[1]);
        self.in_passes(shader, self.tiles(tile), area * slowdown, limits)
    }

    fn tiles(&self, [rows, columns]: [u32; 2]) -> usize {
        self.count * self.rows.div_ceil(rows as usize) * self.columns.div_ceil(columns as usize)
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

    /// What a race tries, the default first. `matrices` are the operation's prebuilt tiles for matrix
    /// cores, the largest first.
    pub fn methods(
        &self,
        float: FloatType,
        matrices: &[[Fragments; 2]],
        limits: &Limits,
    ) -> Vec<Method> {
        let tiling = self.default_tiling(limits);
        let mut methods = vec![Method::Tiled(tiling)];
        methods.extend(other_wave_size(limits).map(|size| Method::InWaves(tiling, size)));
        if float == FloatType::F16 {
            // A work-group's four SIMDs are those of two compute units.
            let fills_the_gpu = |pair: &&[Fragments; 2]| {
                let tile = pair[0].tile();
                self.rows >= tile[0] as usize
                    && 2 * self.tiles(tile) >= limits.compute_units as usize
            };
            let pair = matrices.iter().find(fills_the_gpu).or(matrices.last());
            let offered = pair.into_iter().flatten().filter(|it| it.runs_on(limits));
            let sides = [self.rows, self.columns, self.depth];
            let is_worth_it = sides.iter().all(|&it| it >= matrix_cores::STAGE_DEPTH);
            let at = if is_worth_it { 0 } else { methods.len() };
            methods.splice(at..at, offered.map(|&it| Method::Matrix(it)));
        }
        methods
    }

    /// The optimiser's tiling for this product.
    fn default_tiling(&self, limits: &Limits) -> Tiling {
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
        let dispatches = product(8192, 8192, 40_000).dispatches(
            &Shader::new("", ""),
            Method::Tiled(Tiling::LARGE),
            &limits,
        );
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

//! The kernels that score: a team for each pair of vectors, or tiles for a batch of queries,
//! which matrix cores may multiply.

use std::ops::Range;

use super::{Distances, Metric};
use crate::kernel::Shader;
use crate::ops::gpu::matrix_cores::Fragments;
use crate::ops::gpu::products::{Method, Product};
use crate::ops::gpu::teams::{RowShares, Teams, storage};
use crate::ops::plan::{WORK_PER_ELEMENT_MOVED, group_runs};
use crate::ops::{Config, Dispatch, FloatType, Geometry, Unsupported};
use crate::path::Limits;
use crate::select::Footprint;
use crate::tensor::DType;

const FAMILY: &str = "distances";
/// The queries and the rows of a tile.
pub const TILE: usize = 64;
/// A tile's configuration. No team has this kind of reduction.
const TILE_VALUES: [u32; 3] = [256, 2, 0];
const QUERY_STAGE_BYTES: u32 = 8192;
/// From this many queries, reading the corpus once is worth the unused part of a tile.
pub const QUERIES_FOR_TILES: usize = 8;
/// Each work-group reads its query once. With this many rows of floats, that adds 3% to the traffic.
const LEAST_ROWS_PER_QUERY_READ: usize = 32;

/// Where the kernels' four bindings are among an operation's arrays.
pub fn bindings(op: &Distances, scores: usize) -> [usize; 4] {
    // With no scales, their binding is not read.
    [0, 1, if op.quantized { 2 } else { 1 }, scores]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scorer {
    Rows(Teams),
    Tiles,
    Matrix(Fragments),
}

impl Scorer {
    pub fn prebuilt() -> Vec<Shader> {
        let types = [DType::F32, DType::F16, DType::I8];
        let rows = Teams::prebuilt().flat_map(|teams| types.map(|it| rows_shader(teams, it)));
        let matrices = Fragments::WIDE.map(matrix_shader);
        (rows.chain([false, true].map(tiles_shader)).chain(matrices)).collect()
    }

    /// What a race tries, the default first.
    pub fn all(op: &Distances, limits: &Limits) -> Vec<Self> {
        let mut teams = Teams::rivals(op.d, limits);
        let offered = |it: &Fragments| matrices_suit(op, limits) && it.runs_on(limits);
        let matrices = Fragments::WIDE.into_iter().filter(offered);
        let tiles = (matrices.map(Self::Matrix)).chain([Self::Tiles]);
        let tiles = tiles.filter(|_| op.q > 1 && tiles_suit(op, limits));
        if op.q >= QUERIES_FOR_TILES && tiles_suit(op, limits) {
            let rows = Self::Rows(teams.pop().unwrap_or(Teams::PORTABLE));
            return tiles.chain([rows]).collect();
        }
        let rows = [Teams::PORTABLE].into_iter().chain(teams);
        rows.map(Self::Rows).chain(tiles).collect()
    }

    pub fn tuning_space(op: &Distances, limits: &Limits) -> Vec<Config> {
        let mut space = Teams::tuning_space(FAMILY, op.d, limits);
        space.extend(tiles_suit(op, limits).then(|| Self::Tiles.config()));
        space.extend((Fragments::all(limits).into_iter()).map(|it| Self::Matrix(it).config()));
        let fits = |it: Self| limits.machine().fits(it.geometry().footprint);
        space.retain(|config| Self::of(op, config, limits).is_some_and(fits));
        space
    }

    pub fn config(self) -> Config {
        match self {
            Self::Rows(teams) => teams.config(FAMILY),
            Self::Tiles => Config::new(FAMILY, format!("tiles-{TILE}x{TILE}"), TILE_VALUES),
            Self::Matrix(fragments) => Method::Matrix(fragments).config(FAMILY),
        }
    }

    /// None unless the configuration suits this work on the device.
    pub fn of(op: &Distances, config: &Config, limits: &Limits) -> Option<Self> {
        if config.of(FAMILY) == Some(TILE_VALUES) {
            return tiles_suit(op, limits).then_some(Self::Tiles);
        } else if let Some(Method::Matrix(it)) = Method::of(FAMILY, config, FloatType::F16, limits)
        {
            return matrices_suit(op, limits).then_some(Self::Matrix(it));
        }
        Teams::of(FAMILY, config, op.d, limits).map(Self::Rows)
    }

    /// The kernel of a configuration that has a geometry.
    pub fn chosen(op: &Distances, config: &Config, limits: &Limits) -> Self {
        Self::of(op, config, limits).unwrap_or_else(|| Self::all(op, limits)[0])
    }

    pub fn geometry(self) -> Geometry {
        match self {
            Self::Rows(teams) => {
                let mut geometry = teams.geometry();
                geometry.footprint.shared_bytes +=
                    QUERY_STAGE_BYTES + 4 * (geometry.workgroup[0] + 1);
                geometry
            }
            Self::Tiles => Geometry {
                workgroup: [TILE_VALUES[0], 1, 1],
                tile: Some([TILE as u32; 2]),
                footprint: Footprint {
                    invocations: TILE_VALUES[0],
                    registers: 64,
                    shared_bytes: 12_288,
                },
            },
            Self::Matrix(fragments) => {
                let (mut geometry, [rows, columns]) = (fragments.geometry(), fragments.tile());
                // Four parts of each vector's squares.
                geometry.footprint.shared_bytes += 16 * (rows + columns);
                geometry
            }
        }
    }

    /// Scores some of the queries, into an array with a row for each of those.
    pub fn dispatches(
        self,
        op: &Distances,
        queries: Range<usize>,
        arrays: [usize; 4],
        limits: &Limits,
    ) -> Result<Vec<Dispatch>, Unsupported> {
        let metric = op.computed_metric();
        let (shader, deal, [down, across]) = match self {
            Self::Rows(teams) => {
                let pairs = queries.len() * op.n;
                let deal = teams.deal([pairs, op.d], LEAST_ROWS_PER_QUERY_READ, limits)?;
                let shader = rows_shader(teams, op.corpus_type());
                (shader, deal, [1, deal.rows_per_group as usize])
            }
            Self::Tiles => {
                let shader = tiles_shader(metric == Metric::Euclidean);
                (shader, RowShares::default(), [TILE; 2])
            }
            Self::Matrix(fragments) => {
                let is_cosine = usize::from(metric == Metric::Cosine);
                let parameters = [queries.start, op.q * op.d, op.n * op.d, is_cosine];
                let product = Product {
                    rows: queries.len(),
                    columns: op.n,
                    depth: op.d,
                    count: 1,
                    arrays: vec![arrays[0], arrays[1], arrays[3]],
                    parameters: parameters.map(|it| it as u32).into(),
                };
                let shader = matrix_shader(fragments);
                return Ok(product.dispatches(&shader, Method::Matrix(fragments), limits));
            }
        };
        let moved = (down + across) * op.d + down * across;
        let work_per_group =
            (3 * down * across * op.d) as u64 + moved as u64 * WORK_PER_ELEMENT_MOVED;
        let groups = queries.len().div_ceil(down) * op.n.div_ceil(across);
        let dispatches = group_runs(groups, work_per_group, limits).map(|groups| Dispatch {
            shader: shader.clone(),
            arrays: arrays.into(),
            groups: [groups.len() as u32, 1, 1],
            push_constants: vec![
                groups.start,
                op.d as u32,
                op.n as u32,
                deal.team_size,
                deal.rows_per_group,
                queries.start as u32,
                queries.len() as u32,
                metric as u32,
                storage(op.dtype),
                storage(op.corpus_type()),
            ],
            work: groups.len() as u64 * work_per_group,
            step: None,
        });
        Ok(dispatches.collect())
    }
}

/// In a tile, one invocation goes through all the quads of a vector.
fn tiles_suit(op: &Distances, limits: &Limits) -> bool {
    op.d.div_ceil(4) <= limits.sum_length
}

/// Whether matrix cores could score this work. They multiply and nothing else, and a euclidean distance
/// that is worked out from products cancels just where it matters: between near neighbours.
pub fn may_use_matrix_cores(op: &Distances) -> bool {
    op.q > 1 && op.corpus_type() == DType::F16 && op.metric != Metric::Euclidean
}

/// They take the whole of a vector in one pass.
fn matrices_suit(op: &Distances, limits: &Limits) -> bool {
    may_use_matrix_cores(op) && op.d <= limits.sum_length
}

fn matrix_shader(fragments: Fragments) -> Shader {
    let source = include_str!("../../../../shaders/score_matrices.comp");
    fragments.specialize(Shader::new("score_matrices", source))
}

fn rows_shader(teams: Teams, corpus: DType) -> Shader {
    let source = include_str!("../../../../shaders/score_rows.comp");
    teams.specialize(Shader::new("score_rows", source), &[storage(corpus)])
}

fn tiles_shader(is_euclidean: bool) -> Shader {
    let source = include_str!("../../../../shaders/score_tiles.comp");
    Shader::new("score_tiles", source).specialized([is_euclidean.into()])
}

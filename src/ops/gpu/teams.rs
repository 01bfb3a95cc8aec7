//! Configurations of kernels that reduce rows, through `shaders/teams.glsl`.

use crate::kernel::Shader;
use crate::ops::{Config, Geometry, Unsupported};
use crate::path::Limits;
use crate::select::Footprint;
use crate::tensor::DType;

/// The row lengths that have kernels of their own: those of common text and image embeddings.
const FIXED_LENGTHS: [usize; 2] = [512, 768];
/// The work-group that is prebuilt.
const WIDTH: u32 = 256;
/// Rows of `i8` can share a word unless a work-group has a multiple of this many.
const LEAST_ROWS_PER_GROUP: u32 = 4;
/// The quads that a team in shared memory aims to give each of its invocations.
const QUADS_PER_LANE: usize = 4;
/// Enough work-groups for a compute unit to have loads in flight at all times.
const GROUPS_PER_COMPUTE_UNIT: usize = 4;
/// Vulkan allows a subgroup that does arithmetic to be this narrow.
const NARROWEST_SUBGROUP: usize = 4;

/// How `shaders/rows.glsl` names a type.
pub fn storage(dtype: DType) -> u32 {
    (size_of::<u32>() / dtype.size()).ilog2()
}

/// One kernel of a row reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Teams {
    /// Invocations in a work-group.
    width: u32,
    /// Whether a team is a subgroup. If not, it meets in shared memory.
    subgroups: bool,
    /// The one row length that it takes, or 0 for any.
    fixed_length: u32,
}

/// How rows are dealt out. Both are push constants.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowShares {
    pub team_size: u32,
    pub rows_per_group: u32,
}

impl Teams {
    /// What every device can run on rows of any length.
    pub const PORTABLE: Self = Self {
        width: WIDTH,
        subgroups: false,
        fixed_length: 0,
    };

    /// All that [`Teams::rivals`] gives on the direct path, and the portable one.
    pub fn prebuilt() -> impl Iterator<Item = Self> {
        let by_subgroups = [0].into_iter().chain(FIXED_LENGTHS).map(|length| Self {
            width: WIDTH,
            subgroups: true,
            fixed_length: length as u32,
        });
        by_subgroups.chain([Self::PORTABLE])
    }

    /// The kernels to race against the portable one, the most specialised last.
    pub fn rivals(length: usize, limits: &Limits) -> Vec<Self> {
        let by_subgroups = Self {
            subgroups: limits.has_subgroups,
            ..Self::PORTABLE
        };
        let fixed = Self {
            fixed_length: length as u32,
            ..by_subgroups
        };
        let mut rivals = vec![by_subgroups, fixed];
        rivals.retain(|rival| *rival != Self::PORTABLE && rival.suits(length, limits));
        rivals.dedup();
        rivals
    }

    pub fn tuning_space(family: &str, length: usize, limits: &Limits) -> Vec<Config> {
        let kinds = [vec![Self::PORTABLE], Self::rivals(length, limits)].concat();
        let widths = limits.machine().stream_widths().into_iter();
        let all = widths.flat_map(|width| kinds.iter().map(move |&kind| Self { width, ..kind }));
        all.filter(|it| it.suits(length, limits) && limits.machine().fits(it.geometry().footprint))
            .map(|it| it.config(family))
            .collect()
    }

    fn suits(self, length: usize, limits: &Limits) -> bool {
        let is_fixed_at_it =
            FIXED_LENGTHS.contains(&length) && self.fixed_length as usize == length;
        let subgroup_is_enough = length.div_ceil(4 * NARROWEST_SUBGROUP) <= limits.sum_length;
        self.width.is_power_of_two()
            && (LEAST_ROWS_PER_GROUP..=1024).contains(&self.width)
            && (self.fixed_length == 0 || is_fixed_at_it)
            && (!self.subgroups || limits.has_subgroups && subgroup_is_enough)
    }

    pub fn config(self, family: &str) -> Config {
        let reduction = if self.subgroups { "subgroup" } else { "shared" };
        let name = match self.fixed_length {
            0 => format!("{reduction}-g{}", self.width),
            length => format!("{reduction}-g{}-d{length}", self.width),
        };
        let values = [self.width, self.subgroups.into(), self.fixed_length];
        Config::new(family, name, values)
    }

    /// None unless the configuration is one of these, and suits rows of this length on the device.
    pub fn of(family: &str, config: &Config, length: usize, limits: &Limits) -> Option<Self> {
        let [width, reduction, fixed_length] = config.of(family)?;
        let teams = Self {
            width,
            subgroups: reduction.try_into().ok()?,
            fixed_length,
        };
        teams.suits(length, limits).then_some(teams)
    }

    pub fn geometry(self) -> Geometry {
        Geometry {
            workgroup: [self.width, 1, 1],
            tile: None,
            footprint: Footprint {
                invocations: self.width,
                registers: 56,
                shared_bytes: self.width * if self.subgroups { 8 } else { 20 },
            },
        }
    }

    /// `own_constants` follow the two that `teams.glsl` declares.
    pub fn specialize(self, shader: Shader, own_constants: &[u32]) -> Shader {
        let constants = [&[self.width, self.fixed_length], own_constants].concat();
        (shader.define_if(self.subgroups, "SUBGROUPS")).specialized(constants)
    }

    /// Gives a work-group a row for each team. It takes more, up to one for each invocation, to reach
    /// `least_rows` or while the device stays busy. Refuses rows too long for a team to sum in one launch.
    pub fn deal(
        self,
        [rows, length]: [usize; 2],
        least_rows: usize,
        limits: &Limits,
    ) -> Result<RowShares, Unsupported> {
        let widest = self.width / LEAST_ROWS_PER_GROUP;
        let longest = 4 * widest as usize * limits.sum_length;
        if length > longest {
            return Err(Unsupported(format!(
                "a vector has {length} elements, and the device sums at most {longest}"
            )));
        }
        let team_size = if self.subgroups {
            // A guess is enough: at any other width, teams take more turns or stand idle.
            limits.machine().wave_size
        } else {
            let quads = length.div_ceil(4);
            (quads / QUADS_PER_LANE).max(2 * quads.div_ceil(limits.sum_length)) as u32
        };
        let team_size = 1 << team_size.clamp(1, widest).ilog2();
        let teams = self.width / team_size;
        let summable_turns = 4 * team_size as usize * limits.sum_length / length.max(1);
        let busy_groups = GROUPS_PER_COMPUTE_UNIT * limits.compute_units.max(1) as usize;
        let turns = ((rows / busy_groups).max(least_rows) / teams as usize).min(summable_turns);
        Ok(RowShares {
            team_size,
            rows_per_group: teams * turns.clamp(1, team_size as usize) as u32,
        })
    }
}

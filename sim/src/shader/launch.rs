//! What a dispatch's registers mean, and the state in which its waves start.
//!
//! Fields are as in Mesa's `src/amd/registers`, and initial registers as in LLVM's `AMDGPUUsage`.

use super::error::{Result, Rule};
use super::grid::Grid;
use super::hazard::Who;
use super::mode::FloatMode;
use super::simd::{ROW, row_of};
use super::wave::Wave;
use super::{Dispatch, ShaderError};
use crate::isa::{Generation, Location, Operand, WaveSize, register};

const MAX_GROUP_SIZE: u64 = 1024;
const LDS_GRANULE: u32 = 512;
pub(super) const MAX_LDS_BYTES: u32 = 64 << 10;

fn field(register: u32, lowest: u32, width: u32) -> u32 {
    register >> lowest & ((1 << width) - 1)
}

/// A dispatch whose registers have been checked.
pub(super) struct Launch<'a> {
    pub(super) dispatch: &'a Dispatch,
    pub(super) mode: FloatMode,
    pub(super) lds_bytes: u32,
    /// Each wave's share of scratch memory, or 0 if scratch is off.
    pub(super) scratch_bytes: u32,
    /// Whether all waves of a group run on one compute unit, and so share its vector cache.
    pub(super) has_one_cache: bool,
    pub(super) grid: Grid,
    /// Those of earlier dispatches, from which each group's clock counts on.
    pub(super) earlier_instructions: u64,
    /// With any shared ones, which come last.
    pub(super) vgprs: u32,
    first_shared: Option<u8>,
    sgprs: u32,
    user_sgprs: u8,
    pub(super) full_size: [u32; 3],
}

/// One work-group.
pub(super) struct Group {
    /// Its place among the groups that run.
    index: u64,
    pub(super) id: [u32; 3],
    size: [u32; 3],
    /// The binary logarithms of the width and height of the tiles that GFX12 can deal work-items in.
    tile_bits: [u32; 2],
    pub(super) waves: usize,
}

impl Group {
    /// The local ID of the work-item numbered `item`.
    pub(super) fn invocation(&self, item: u32) -> [u32; 3] {
        let [width, height, _] = self.size;
        let [x_bits, y_bits] = self.tile_bits;
        // Within a tile, the two coordinates take the number's bits in turn.
        let (mut x, mut y, mut tile) = (0, 0, item);
        for bit in 0..x_bits.max(y_bits) {
            for (place, bits) in [(&mut x, x_bits), (&mut y, y_bits)] {
                if bit < bits {
                    *place |= (tile & 1) << bit;
                    tile >>= 1;
                }
            }
        }
        let (across, down) = (width >> x_bits, height >> y_bits);
        [
            (tile % across) << x_bits | x,
            (tile / across % down) << y_bits | y,
            tile / (across * down),
        ]
    }
}

impl<'a> Launch<'a> {
    pub(super) fn new(dispatch: &'a Dispatch) -> std::result::Result<Self, ShaderError> {
        Self::check(dispatch).map_err(|violation| violation.at("launch", dispatch.program))
    }

    fn check(dispatch: &'a Dispatch) -> Result<Self> {
        let &Dispatch {
            generation,
            rsrc1,
            rsrc2,
            wave_size,
            ..
        } = dispatch;
        if generation == Generation::Gfx9 && wave_size == WaveSize::Wave32 {
            return Rule::WaveSize.broken("GFX9 has no wave32");
        }
        if generation == Generation::Gfx12 && field(rsrc2, 6, 1) != 0 {
            return Rule::NotSimulated.broken("RSRC2 sets DYNAMIC_VGPR");
        }
        let lds_size = field(rsrc2, 15, 9);
        if lds_size * LDS_GRANULE > MAX_LDS_BYTES {
            return Rule::LdsSize.broken(format!("LDS_SIZE is {lds_size}, but 128 is all of LDS"));
        }
        let user_sgprs = field(rsrc2, 1, 5) as u8;
        if usize::from(user_sgprs) > dispatch.user_data.len() {
            return Rule::LaunchState.broken(format!("USER_SGPR is {user_sgprs}, above 16"));
        }
        let size_bits = if generation == Generation::Gfx12 {
            13
        } else {
            16
        };
        let full_size = dispatch
            .num_thread
            .map(|threads| field(threads, 0, size_bits));
        if !(1..=MAX_GROUP_SIZE).contains(&full_size.map(u64::from).iter().product()) {
            return Rule::LaunchState
                .broken(format!("NUM_THREAD is {full_size:?}, not 1 to 1024 in all"));
        }
        let partial_size = dispatch.num_thread.map(|threads| threads >> 16);
        if dispatch.partial_groups && (0..3).any(|axis| partial_size[axis] > full_size[axis]) {
            return Rule::LaunchState.broken(format!(
                "the partial size {partial_size:?} is above the full one"
            ));
        }
        let vgpr_granule = if wave_size == WaveSize::Wave32 { 8 } else { 4 };
        let own_vgprs = (field(rsrc1, 0, 6) + 1) * vgpr_granule;
        let shares = wave_size == WaveSize::Wave64
            && (Generation::Gfx10_1..Generation::Gfx12).contains(&generation);
        let shared_vgprs = if shares {
            8 * field(dispatch.rsrc3, 0, 4)
        } else {
            0
        };
        let mut launch = Self {
            dispatch,
            mode: FloatMode::at_launch(rsrc1, generation),
            lds_bytes: lds_size * LDS_GRANULE,
            scratch_bytes: 0,
            // `WGP_MODE` spreads them over two.
            has_one_cache: generation == Generation::Gfx9 || field(rsrc1, 29, 1) == 0,
            grid: Grid::new(dispatch.start, dispatch.groups),
            earlier_instructions: 0,
            vgprs: (own_vgprs + shared_vgprs).min(256),
            first_shared: own_vgprs.try_into().ok().filter(|_| shared_vgprs > 0),
            sgprs: match generation {
                Generation::Gfx9 => ((field(rsrc1, 6, 4) + 1) * 8).next_multiple_of(16).min(102),
                _ => register::VCC.into(),
            },
            user_sgprs,
            full_size,
        };
        if field(rsrc2, 0, 1) != 0 {
            launch.scratch_bytes = launch.check_scratch()?;
        }
        Ok(launch)
    }

    /// Returns the bytes of scratch a wave.
    fn check_scratch(&self) -> Result<u32> {
        let Some(ring) = self.dispatch.tmpring_size else {
            return Rule::ScratchSetup
                .broken("RSRC2 enables scratch, but TMPRING_SIZE was never written");
        };
        let bytes = match self.dispatch.generation {
            Generation::Gfx12 => field(ring, 12, 18) * 256,
            Generation::Gfx11 | Generation::Gfx11_5 => field(ring, 12, 15) * 256,
            _ => field(ring, 12, 13) * 1024,
        };
        if bytes == 0 || (field(ring, 0, 12) as usize) < self.waves_for(self.full_size) {
            return Rule::ScratchSetup.broken(format!(
                "TMPRING_SIZE {ring:#x} has no room for one work-group"
            ));
        }
        if self.dispatch.generation >= Generation::Gfx11 && self.dispatch.scratch_base.is_none() {
            return Rule::ScratchSetup
                .broken("RSRC2 enables scratch, but its base was never written");
        }
        Ok(bytes)
    }

    /// Refuses an operand outside the registers that the dispatch allocates.
    pub(super) fn check_operand(&self, operand: &Operand) -> Result<()> {
        let dwords = u32::from(operand.dwords);
        let (file, first, limit) = match operand.location {
            Location::Vector(first) => ('v', u32::from(first), self.vgprs),
            Location::Scalar(register::NULL) => return Ok(()),
            Location::Scalar(first) => ('s', first.into(), self.scalar_limit(first)),
            _ => return Ok(()),
        };
        let lanes = self.dispatch.wave_size.lanes();
        if first + dwords > limit {
            let last = first + dwords - 1;
            return Rule::RegisterAllocation.broken(format!(
                "{file}{last} is beyond the {limit} that RSRC1 gives a wave{lanes}"
            ));
        }
        Ok(())
    }

    /// The end of the run of scalar registers in which `first` lies.
    fn scalar_limit(&self, first: u8) -> u32 {
        match first {
            register::EXEC.. => 128,
            register::M0 => u32::from(register::M0) + 1,
            register::TTMP0.. => register::M0.into(),
            register::VCC.. => register::TTMP0.into(),
            register::FLAT_SCRATCH.. if self.dispatch.generation == Generation::Gfx9 => 104,
            _ if self.dispatch.generation == Generation::Gfx9 => self.sgprs,
            // VCC follows the last, and Mesa loads four dwords across both.
            _ => register::TTMP0.into(),
        }
    }

    /// `operand` moved up `by` registers, if that is still allocated.
    pub(super) fn displaced(&self, operand: &Operand, by: u64) -> Result<Operand> {
        let moved = |first: u8, limit: u32| match u64::from(first) + by {
            index if index < limit.into() => Ok(index as u8),
            index => {
                Rule::RegisterAllocation.broken(format!("M0 selects register {index} of {limit}"))
            }
        };
        let location = match operand.location {
            Location::Vector(first) => Location::Vector(moved(first, self.vgprs)?),
            Location::Scalar(first) => Location::Scalar(moved(first, self.sgprs)?),
            other => other,
        };
        let operand = Operand {
            location,
            ..*operand
        };
        self.check_operand(&operand).map(|()| operand)
    }

    /// The waves in a full work-group.
    pub(super) fn most_waves(&self) -> usize {
        self.waves_for(self.full_size)
    }

    fn waves_for(&self, size: [u32; 3]) -> usize {
        (size.iter().product::<u32>() as usize).div_ceil(self.dispatch.wave_size.lanes())
    }

    /// The group that runs in the place `index`.
    pub(super) fn group(&self, index: u64) -> Group {
        let (dispatch, id) = (self.dispatch, self.grid.id(index));
        let size = std::array::from_fn(|axis| match dispatch.num_thread[axis] >> 16 {
            partial @ 1.. if dispatch.partial_groups && id[axis] + 1 == dispatch.groups[axis] => {
                partial
            }
            _ => self.full_size[axis],
        });
        // `INTERLEAVE_BITS_X` and `_Y`. Mesa uses only tiles that divide the group.
        let tile_bits = [0, 1].map(|axis| match dispatch.generation {
            Generation::Gfx12 => {
                field(dispatch.num_thread[axis], 13, 3).min(size[axis].trailing_zeros())
            }
            _ => 0,
        });
        Group {
            index,
            id,
            size,
            tile_bits,
            waves: self.waves_for(size),
        }
    }

    /// Makes `wave` the wave numbered `index` of `group`.
    pub(super) fn start(&self, wave: &mut Wave, group: &Group, index: u32) {
        wave.reset(self.mode, self.vgprs as usize);
        wave.who = Who {
            group: group.index as u32,
            wave: index as u8,
        };
        wave.first_shared = self.first_shared;
        for (sgpr, data) in (0..self.user_sgprs).zip(self.dispatch.user_data) {
            if let Some(data) = data {
                wave.define(sgpr, data);
            }
        }
        self.set_system_sgprs(wave, group, index);
        self.set_work_item_ids(wave, group, index);
        wave.launched = wave.active();
    }

    fn set_system_sgprs(&self, wave: &mut Wave, group: &Group, index: u32) {
        let &Dispatch {
            generation,
            rsrc2,
            scratch_base,
            ..
        } = self.dispatch;
        let enabled = |bit| field(rsrc2, bit, 1) != 0;
        let [x, y, z] = group.id;
        // The last slots, which a ring that is smaller than its register says does not have.
        let slots = field(self.dispatch.tmpring_size.unwrap_or(0), 0, 12);
        let scratch_offset = slots
            .saturating_sub(index + 1)
            .wrapping_mul(self.scratch_bytes);
        if let Some(base) = scratch_base.filter(|_| enabled(0) && generation >= Generation::Gfx11) {
            let address = base.wrapping_add(scratch_offset.into());
            wave.flat_scratch = [Some(address as u32), Some((address >> 32) as u32)];
        }
        let ids_in_ttmps = generation >= Generation::Gfx12;
        if ids_in_ttmps {
            wave.define(
                register::TTMP0 + 7,
                y & 0xffff | if enabled(9) { z << 16 } else { 0 },
            );
            wave.define(register::TTMP0 + 8, index << 25);
            wave.define(register::TTMP0 + 9, x);
        }
        // As read by Mesa's `ac_nir_lower_intrinsics_to_args.c`.
        let wave_id = if generation >= Generation::Gfx10_3 {
            index << 20
        } else {
            0
        };
        let group_info = u32::from(index == 0) << 31 | wave_id | index << 6 | group.waves as u32;
        let values = [
            (enabled(7) && !ids_in_ttmps, x),
            (enabled(8) && !ids_in_ttmps, y),
            (enabled(9) && !ids_in_ttmps, z),
            (enabled(10), group_info),
            (enabled(0) && generation < Generation::Gfx11, scratch_offset),
        ];
        let present = values.into_iter().filter(|&(enabled, _)| enabled);
        for (sgpr, (_, value)) in (self.user_sgprs..).zip(present) {
            wave.define(sgpr, value);
        }
    }

    fn set_work_item_ids(&self, wave: &mut Wave, group: &Group, index: u32) {
        let axes = field(self.dispatch.rsrc2, 11, 2).min(2) as usize + 1;
        let [width, height, depth] = group.size;
        wave.define(register::EXEC + 1, 0);
        for half in 0..wave.banks.len() {
            let first = (index as usize * wave.banks.len() + half) * ROW;
            let items = (width * height * depth).saturating_sub(first as u32);
            let active = !u32::MAX.unbounded_shl(items);
            let mut ids = [row_of(|lane| (first + lane) as u32), [0; ROW], [0; ROW]];
            if height * depth > 1 {
                let ([xs, ys, zs], mut id) = (&mut ids, group.invocation(first as u32));
                for (next, ((x, y), z)) in (first as u32 + 1..).zip(xs.iter_mut().zip(ys).zip(zs)) {
                    (*x, *y, *z) = id.into();
                    id = match id {
                        _ if group.tile_bits != [0; 2] => group.invocation(next),
                        [x, y, z] if x + 1 < width => [x + 1, y, z],
                        [_, y, z] if y + 1 < height => [0, y + 1, z],
                        [_, _, z] => [0, 0, z + 1],
                    };
                }
            }
            wave.define(register::EXEC + half as u8, active);
            if self.dispatch.generation >= Generation::Gfx11 {
                ids[axes..].fill([0; ROW]);
                let packed = row_of(|lane| ids[0][lane] | ids[1][lane] << 10 | ids[2][lane] << 20);
                wave.set_vector(half, 0, &packed, !0, active);
            } else {
                for (axis, ids) in (0..).zip(&ids[..axes]) {
                    wave.set_vector(half, axis, ids, !0, active);
                }
            }
        }
    }
}

//! The registers that `s_getreg` and `s_setreg` reach.

use super::error::{Result, Rule};
use super::wave::Wave;
use crate::isa::{Aperture, Generation};

const MODE: u16 = 1;
/// The top 16 bits of each aperture, before GFX12.
const MEMORY_BASES: u16 = 15;
/// Only GFX10 sets the scratch address this way.
const FLAT_SCRATCH_LOW: u16 = 20;
const FLAT_SCRATCH_HIGH: u16 = 21;
/// From GFX10.3 on. It has 20 bits until GFX12 adds the high half.
const CYCLES: u16 = 29;
const CYCLES_HIGH: u16 = 30;

/// The register, the lowest bit and the mask that an instruction's immediate names.
fn field(immediate: u16) -> (u16, u16, u32) {
    let lowest = immediate >> 6 & 0x1f;
    (
        immediate & 0x3f,
        lowest,
        u32::MAX >> (31 - (immediate >> 11)) << lowest,
    )
}

fn lacks<T>(id: u16) -> Result<T> {
    Rule::NotSimulated.broken(format!("the simulator lacks hardware register {id}"))
}

pub(super) fn get(immediate: u16, wave: &Wave, clock: u64, generation: Generation) -> Result<u32> {
    let (id, lowest, mask) = field(immediate);
    let gfx12 = generation >= Generation::Gfx12;
    let bits = match id {
        MODE => wave.mode.bits(),
        MEMORY_BASES if !gfx12 => Aperture::Lds as u32 | Aperture::Scratch as u32 >> 16,
        CYCLES if gfx12 => clock as u32,
        CYCLES if generation >= Generation::Gfx10_3 => clock as u32 & 0xf_ffff,
        CYCLES_HIGH if gfx12 => (clock >> 32) as u32,
        _ => return lacks(id),
    };
    Ok((bits & mask) >> lowest)
}

pub(super) fn set(
    immediate: u16,
    value: u32,
    wave: &mut Wave,
    generation: Generation,
) -> Result<()> {
    let gfx10 = matches!(generation, Generation::Gfx10_1 | Generation::Gfx10_3);
    match field(immediate) {
        (MODE, lowest, mask) => wave.mode.set(mask, value << lowest)?,
        (FLAT_SCRATCH_LOW, _, u32::MAX) if gfx10 => wave.flat_scratch[0] = Some(value),
        (FLAT_SCRATCH_HIGH, _, u32::MAX) if gfx10 => wave.flat_scratch[1] = Some(value),
        (id, ..) => return lacks(id),
    }
    Ok(())
}

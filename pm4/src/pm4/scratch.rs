//! The shape of a scratch ring, and the registers and descriptor that tell waves of it.
//!
//! A ring is an array of slots. The hardware lends one to each wave that starts, and holds waves
//! back while none is free (Mesa 25.0.7, `ac_get_scratch_tmpring_size`).

use super::field::Field;
use super::registers::{WAVES, WAVESIZE};
use super::stream::halves;
use crate::chip::Generation::{self, Gfx9, Gfx11};

/// Mesa's allowance.
const WAVES_PER_COMPUTE_UNIT: u32 = 32;
/// A work-group runs within one engine, and the largest would otherwise wait for ever.
const LEAST_WAVES_PER_ENGINE: u32 = 32;
/// Beyond this size a ring has fewer slots, as far as it may.
const BUDGET_BYTES: u64 = 256 << 20;

// Of a buffer descriptor's second and fourth words.
const SWIZZLE_ENABLE: Field = Field::bit("SWIZZLE_ENABLE", 31);
const FORMAT: Field = Field::new("FORMAT", 12, 18);
const INDEX_STRIDE: Field = Field::new("INDEX_STRIDE", 21, 22);
const ADD_TID_ENABLE: Field = Field::bit("ADD_TID_ENABLE", 23);
const RESOURCE_LEVEL: Field = Field::bit("RESOURCE_LEVEL", 24);
const OOB_SELECT: Field = Field::new("OOB_SELECT", 28, 29);
const FORMAT_32_FLOAT: u32 = 22;
const OOB_SELECT_RAW: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ScratchRing {
    pub address: u64,
    generation: Generation,
    engines: u32,
    waves_per_engine: u32,
    /// The size of a slot, in the units of `WAVESIZE`.
    units: u32,
}

impl ScratchRing {
    /// The most for one invocation. Waves of 64 just fit the narrowest `WAVESIZE`.
    pub const MAX_LANE_BYTES: u32 = 131_056;

    /// Shapes a ring for waves that need `wave_bytes` each. It has no address yet.
    pub fn new(generation: Generation, engines: u32, compute_units: u32, wave_bytes: u32) -> Self {
        let mut ring = Self {
            address: 0,
            generation,
            engines: engines.max(1),
            waves_per_engine: 1,
            units: 1,
        };
        // An odd size spreads the slots over the memory channels.
        ring.units = wave_bytes.div_ceil(ring.wave_bytes()) | 1;
        let affordable = BUDGET_BYTES / ring.bytes();
        ring.waves_per_engine = (WAVES_PER_COMPUTE_UNIT * compute_units / ring.engines)
            .min(WAVES.max() / ring.engines)
            .min(affordable as u32)
            .max(LEAST_WAVES_PER_ENGINE);
        ring
    }

    pub fn wave_bytes(&self) -> u32 {
        self.units * if self.generation >= Gfx11 { 256 } else { 1024 }
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.engines * self.waves_per_engine) * u64::from(self.wave_bytes())
    }

    /// `COMPUTE_TMPRING_SIZE`, which counts the slots of one engine from GFX11 on, and before that all.
    pub(super) fn size_register(&self) -> u32 {
        let counted = if self.generation >= Gfx11 {
            1
        } else {
            self.engines
        };
        WAVES.encode(counted * self.waves_per_engine) | WAVESIZE.encode(self.units)
    }

    /// The buffer through which GFX9 and GFX10 code reaches the ring, with the lanes' dwords
    /// interleaved (Mesa, `setup_scratch_rsrc_user_sgprs`; ACO, `load_scratch_resource`).
    pub fn descriptor(&self, wave32: bool) -> [u32; 4] {
        let [low, high] = halves(self.address);
        let lanes = ADD_TID_ENABLE.mask() | INDEX_STRIDE.encode(if wave32 { 2 } else { 3 });
        // On GFX9 the format's bits would extend the stride.
        let format = match self.generation {
            Gfx9 => 0,
            _ => {
                FORMAT.encode(FORMAT_32_FLOAT)
                    | RESOURCE_LEVEL.mask()
                    | OOB_SELECT.encode(OOB_SELECT_RAW)
            }
        };
        [low, high | SWIZZLE_ENABLE.mask(), u32::MAX, lanes | format]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chip::Generation::Gfx10_3;

    #[test]
    fn a_ring_counts_all_waves_before_gfx11_and_one_engines_after() {
        let navi21 = ScratchRing::new(Gfx10_3, 4, 60, 32 * 512);
        assert_eq!(navi21.size_register(), 17 << 12 | 1920);
        assert_eq!(navi21.bytes(), 1920 * 17 * 1024);
        let navi31 = ScratchRing::new(Gfx11, 6, 96, 32 * 512);
        assert_eq!(navi31.size_register(), 65 << 12 | 512);
        assert_eq!(navi31.bytes(), 6 * 512 * 65 * 256);
    }

    #[test]
    fn the_largest_slots_fit_the_register_and_leave_room_for_a_work_group() {
        for &generation in Generation::ALL {
            let ring = ScratchRing::new(generation, 4, 64, 64 * ScratchRing::MAX_LANE_BYTES);
            let widest = if generation >= Gfx11 { 0x7fff } else { 0x1fff };
            assert!(
                ring.units <= widest && ring.waves_per_engine == 32,
                "{ring:?}"
            );
            assert!(ring.bytes() < 1 << 32, "a wave's offset has 32 bits");
        }
    }

    #[test]
    fn the_descriptor_is_the_one_that_llvm_builds_for_mesa() {
        let words = |generation, wave32| {
            ScratchRing {
                address: 0x12_0000_1000,
                ..ScratchRing::new(generation, 1, 1, 1)
            }
            .descriptor(wave32)
        };
        assert_eq!(words(Gfx9, false), [0x1000, 0x8000_0012, !0, 0x00e0_0000]);
        assert_eq!(words(Gfx10_3, true)[3], 0x31c1_6000);
        assert_eq!(words(Gfx10_3, false)[3], 0x31e1_6000);
    }
}

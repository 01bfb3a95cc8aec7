//! Hardware and firmware bugs that change what is sent, each with its evidence.

use crate::chip::{GcVersion, Generation};
use crate::pm4::Ring;

/// What one ring of one chip needs done differently.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Quirks {
    /// `CS_PARTIAL_FLUSH` can return early on a GFX10 compute ring with old firmware, so wait for an
    /// end-of-pipe write instead (PAL, `gfx9CmdUtil.cpp`, `CanUseCsPartialFlush`).
    pub partial_flush_returns_early: bool,
    /// GFX11.0 can hang when it saves and restores waves, unless they run privileged (Mesa 25.0.7,
    /// `si_compute.c`; PAL, `gfx9PipelineChunkCs.cpp`).
    pub waves_need_privilege: bool,
    /// On the GFX9 graphics ring an end-of-pipe event hangs unless `ZPASS_DONE` comes just before it
    /// (Mesa 25.0.7, `radv_cs_emit_write_event_eop`).
    pub end_of_pipe_needs_zpass: bool,
    /// GFX9 should be told its limit of waves, since 0 for "none" starves queues of high priority
    /// (Mesa 25.0.7, `ac_get_compute_resource_limits`).
    pub needs_wave_limit: bool,
    /// On GFX12 a store may miss a cache line that an earlier dispatch loaded, unless the full barrier
    /// stands between them. The evidence is weak, and a wrong answer is worse than a slow one
    /// (hipfire 4eca983, `crates/railgun/src/plan.rs`).
    pub keeps_loaded_lines: bool,
    /// The chip retries a faulting access, and the kernel lets it go on before it records the fault
    /// (Linux 6.12, `amdgpu_gmc_noretry_set` and `gmc_v10_0_process_interrupt`). KFD tells of any
    /// chip's fault from a work item, which a thread that watches the fence can overtake.
    pub records_faults_late: bool,
}

impl Quirks {
    /// `me_feature` is the feature version of the ME firmware.
    pub fn new(generation: Generation, version: GcVersion, me_feature: u32, ring: Ring) -> Self {
        let partial_flush_fixed_in = match generation {
            Generation::Gfx10_1 => 32,
            Generation::Gfx10_3 => 35,
            _ => 0,
        };
        Self {
            partial_flush_returns_early: ring.is_compute() && me_feature < partial_flush_fixed_in,
            waves_need_privilege: matches!(version, [11, 0, _]),
            end_of_pipe_needs_zpass: generation == Generation::Gfx9 && ring == Ring::Gfx,
            needs_wave_limit: generation == Generation::Gfx9,
            keeps_loaded_lines: generation == Generation::Gfx12,
            records_faults_late: ring == Ring::Kfd || matches!(version, [9, 1..=3, _] | [10, 1, _]),
        }
    }
}

/// Mesa turns off the compute rings of gfx1013 as broken (`ac_fill_hw_ip_info`).
pub(crate) fn ring_is_broken(version: GcVersion, ring: Ring) -> bool {
    ring.is_compute() && matches!(version, [10, 1, 3 | 4])
}

/// Compute on Raven and Picasso is unstable under power gating, which the kernel turns off around
/// jobs from DRM 3.61 (Linux 6.12, `gfx_v9_0_ring_begin_use_compute`).
pub(crate) fn power_gating_is_unstable(version: GcVersion, drm_minor: u32, ring: Ring) -> bool {
    ring == Ring::Compute && version == [9, 1, 0] && drm_minor < 61
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_early_flush_is_avoided_only_below_the_firmware_that_fixed_it() {
        let early = |generation, feature, ring| {
            Quirks::new(generation, [10, 0, 0], feature, ring).partial_flush_returns_early
        };
        assert!(early(Generation::Gfx10_1, 31, Ring::Compute));
        assert!(!early(Generation::Gfx10_1, 32, Ring::Compute));
        assert!(early(Generation::Gfx10_3, 34, Ring::Compute));
        assert!(!early(Generation::Gfx10_3, 35, Ring::Compute));
        assert!(!early(Generation::Gfx10_3, 34, Ring::Gfx));
        assert!(!early(Generation::Gfx11, 0, Ring::Compute));
    }

    #[test]
    fn waves_are_privileged_on_gfx11_0_but_not_11_5() {
        let privileged = |version| {
            Quirks::new(Generation::Gfx11, version, 29, Ring::Compute).waves_need_privilege
        };
        assert!(privileged([11, 0, 3]));
        assert!(!privileged([11, 5, 1]));
    }
}

//! The compute registers that a command buffer may set, and their state within one job.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Ring;
use super::packet::{Opcode, Packet};
use crate::Violation;
use crate::isa::Generation::{self, Gfx9, Gfx10_1, Gfx11, Gfx12};
use crate::violation::require;

pub(super) const START_X: u32 = 0x204;
pub(super) const NUM_THREAD_X: u32 = 0x207;
pub(super) const PGM_LO: u32 = 0x20c;
pub(super) const PGM_HI: u32 = 0x20d;
pub(super) const SCRATCH_BASE_LO: u32 = 0x210;
pub(super) const SCRATCH_BASE_HI: u32 = 0x211;
pub(super) const PGM_RSRC1: u32 = 0x212;
pub(super) const PGM_RSRC2: u32 = 0x213;
pub(super) const RESOURCE_LIMITS: u32 = 0x215;
pub(super) const TMPRING_SIZE: u32 = 0x218;
pub(super) const USER_ACCUM: Range<u32> = 0x224..0x228;
pub(super) const PGM_RSRC3: u32 = 0x228;
pub(super) const DISPATCH_INTERLEAVE: u32 = 0x22f;
pub(super) const USER_DATA: Range<u32> = 0x240..0x250;
pub(super) const DISPATCH_TUNNEL: u32 = 0x27d;
/// The compute-unit mask of each shader engine.
pub(super) const ENGINE_MASKS: [u32; 9] = [
    0x216, 0x217, 0x219, 0x21a, 0x22b, 0x22c, 0x22d, 0x22e, 0x223,
];

/// The SH registers below these belong to the graphics stages.
const COMPUTE: Range<u32> = 0x200..0x280;

/// A register's offset from `SET_SH_REG`'s base, its name, and the bits that exist from each generation on.
type Definition = (u32, &'static str, &'static [(Generation, u32)]);

/// From Mesa 25.0.7, `src/amd/registers/`, in order of offset. Those that belong to the kernel and the
/// firmware, such as the ones that relaunch waves, are left out.
#[rustfmt::skip]
const DEFINITIONS: &[Definition] = &[
    (0x204, "COMPUTE_START_X", &[(Gfx9, !0)]),
    (0x205, "COMPUTE_START_Y", &[(Gfx9, !0)]),
    (0x206, "COMPUTE_START_Z", &[(Gfx9, !0)]),
    (0x207, "COMPUTE_NUM_THREAD_X", &[(Gfx9, !0)]),
    (0x208, "COMPUTE_NUM_THREAD_Y", &[(Gfx9, !0)]),
    (0x209, "COMPUTE_NUM_THREAD_Z", &[(Gfx9, !0)]),
    (0x20a, "COMPUTE_PIPELINESTAT_ENABLE", &[(Gfx9, 0x1)]),
    (0x20b, "COMPUTE_PERFCOUNT_ENABLE", &[(Gfx9, 0x1)]),
    (0x20c, "COMPUTE_PGM_LO", &[(Gfx9, !0)]),
    (0x20d, "COMPUTE_PGM_HI", &[(Gfx9, 0xff)]),
    (0x20e, "COMPUTE_DISPATCH_PKT_ADDR_LO", &[(Gfx9, !0)]),
    (0x20f, "COMPUTE_DISPATCH_PKT_ADDR_HI", &[(Gfx9, 0xff)]),
    (0x210, "COMPUTE_DISPATCH_SCRATCH_BASE_LO", &[(Gfx9, !0)]),
    (0x211, "COMPUTE_DISPATCH_SCRATCH_BASE_HI", &[(Gfx9, 0xff)]),
    (0x212, "COMPUTE_PGM_RSRC1", &[(Gfx9, 0x7ff_ffff), (Gfx10_1, 0xe5bf_ffff), (Gfx12, 0xe7ff_ffff)]),
    (0x213, "COMPUTE_PGM_RSRC2", &[(Gfx9, !0), (Gfx10_1, 0x7fff_ffff), (Gfx12, !0)]),
    (0x215, "COMPUTE_RESOURCE_LIMITS", &[(Gfx9, 0x7fff_f3ff), (Gfx10_1, 0x7ff_f3ff)]),
    (0x216, "COMPUTE_STATIC_THREAD_MGMT_SE0", &[(Gfx9, !0)]),
    (0x217, "COMPUTE_STATIC_THREAD_MGMT_SE1", &[(Gfx9, !0)]),
    (0x218, "COMPUTE_TMPRING_SIZE", &[(Gfx9, 0x1ff_ffff), (Gfx11, 0x7ff_ffff), (Gfx12, 0x3fff_ffff)]),
    (0x219, "COMPUTE_STATIC_THREAD_MGMT_SE2", &[(Gfx9, !0)]),
    (0x21a, "COMPUTE_STATIC_THREAD_MGMT_SE3", &[(Gfx9, !0)]),
    (0x21b, "COMPUTE_RESTART_X", &[(Gfx9, !0)]),
    (0x21c, "COMPUTE_RESTART_Y", &[(Gfx9, !0)]),
    (0x21d, "COMPUTE_RESTART_Z", &[(Gfx9, !0)]),
    (0x21e, "COMPUTE_THREAD_TRACE_ENABLE", &[(Gfx9, 0x1)]),
    (0x222, "COMPUTE_REQ_CTRL", &[(Gfx10_1, 0x7ff_ffff)]),
    (0x223, "COMPUTE_STATIC_THREAD_MGMT_SE8", &[(Gfx12, !0)]),
    (0x224, "COMPUTE_USER_ACCUM_0", &[(Gfx10_1, 0x7f)]),
    (0x225, "COMPUTE_USER_ACCUM_1", &[(Gfx10_1, 0x7f)]),
    (0x226, "COMPUTE_USER_ACCUM_2", &[(Gfx10_1, 0x7f)]),
    (0x227, "COMPUTE_USER_ACCUM_3", &[(Gfx10_1, 0x7f)]),
    (0x228, "COMPUTE_PGM_RSRC3", &[(Gfx10_1, 0xf), (Gfx11, 0x8000_0fff), (Gfx12, 0x8000_2fff)]),
    (0x22a, "COMPUTE_SHADER_CHKSUM", &[(Gfx10_1, !0)]),
    (0x22b, "COMPUTE_STATIC_THREAD_MGMT_SE4", &[(Gfx11, !0)]),
    (0x22c, "COMPUTE_STATIC_THREAD_MGMT_SE5", &[(Gfx11, !0)]),
    (0x22d, "COMPUTE_STATIC_THREAD_MGMT_SE6", &[(Gfx11, !0)]),
    (0x22e, "COMPUTE_STATIC_THREAD_MGMT_SE7", &[(Gfx11, !0)]),
    (0x22f, "COMPUTE_DISPATCH_INTERLEAVE", &[(Gfx11, 0x3ff), (Gfx12, 0xf0f_03ff)]),
    (0x240, "COMPUTE_USER_DATA_0", &[(Gfx9, !0)]),
    (0x241, "COMPUTE_USER_DATA_1", &[(Gfx9, !0)]),
    (0x242, "COMPUTE_USER_DATA_2", &[(Gfx9, !0)]),
    (0x243, "COMPUTE_USER_DATA_3", &[(Gfx9, !0)]),
    (0x244, "COMPUTE_USER_DATA_4", &[(Gfx9, !0)]),
    (0x245, "COMPUTE_USER_DATA_5", &[(Gfx9, !0)]),
    (0x246, "COMPUTE_USER_DATA_6", &[(Gfx9, !0)]),
    (0x247, "COMPUTE_USER_DATA_7", &[(Gfx9, !0)]),
    (0x248, "COMPUTE_USER_DATA_8", &[(Gfx9, !0)]),
    (0x249, "COMPUTE_USER_DATA_9", &[(Gfx9, !0)]),
    (0x24a, "COMPUTE_USER_DATA_10", &[(Gfx9, !0)]),
    (0x24b, "COMPUTE_USER_DATA_11", &[(Gfx9, !0)]),
    (0x24c, "COMPUTE_USER_DATA_12", &[(Gfx9, !0)]),
    (0x24d, "COMPUTE_USER_DATA_13", &[(Gfx9, !0)]),
    (0x24e, "COMPUTE_USER_DATA_14", &[(Gfx9, !0)]),
    (0x24f, "COMPUTE_USER_DATA_15", &[(Gfx9, !0)]),
    (0x27d, "COMPUTE_DISPATCH_TUNNEL", &[(Gfx10_1, 0x7ff), (Gfx12, 0x1fff)]),
];

/// The name and the valid bits of the register at `offset`.
fn lookup(generation: Generation, offset: u32) -> Option<(&'static str, u32)> {
    let (_, name, history) = DEFINITIONS[DEFINITIONS
        .binary_search_by_key(&offset, |entry| entry.0)
        .ok()?];
    history
        .iter()
        .rfind(|(since, _)| *since <= generation)
        .map(|&(_, valid)| (name, valid))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Registers {
    generation: Generation,
    values: [Option<u32>; (COMPUTE.end - COMPUTE.start) as usize],
    /// The address that `SET_BASE` gave for indirect dispatches.
    pub indirect_base: Option<u64>,
}

impl Registers {
    pub fn new(generation: Generation) -> Self {
        Self {
            generation,
            values: [None; _],
            indirect_base: None,
        }
    }

    pub fn get(&self, offset: u32) -> Option<u32> {
        self.values[(offset - COMPUTE.start) as usize]
    }

    /// The value of a register that the dispatch depends on, or 0 if this generation has no such register.
    pub fn needed(&self, offset: u32) -> Result<u32, Violation> {
        match (self.get(offset), lookup(self.generation, offset)) {
            (None, Some((name, _))) => {
                let detail = format!(
                    "{name} was not set in this submission, and holds another program's value"
                );
                Err(Violation::new("unwritten-register", detail))
            }
            (value, _) => Ok(value.unwrap_or(0)),
        }
    }

    /// The registers that have been set.
    pub fn named(&self) -> BTreeMap<&'static str, u32> {
        DEFINITIONS
            .iter()
            .filter_map(|&(offset, name, _)| Some((name, self.get(offset)?)))
            .collect()
    }

    pub fn set_sh(
        &mut self,
        ring: Ring,
        mut writes: impl Iterator<Item = (u32, u32)>,
    ) -> Result<(), Violation> {
        writes.try_for_each(|(offset, value)| self.set(ring, offset, value))
    }

    /// As firmware writes them, leaving out those that this generation lacks.
    pub fn set_those_present(
        &mut self,
        writes: impl Iterator<Item = (u32, u32)>,
    ) -> Result<(), Violation> {
        let generation = self.generation;
        self.set_sh(
            Ring::Compute,
            writes.filter(|it| lookup(generation, it.0).is_some()),
        )
    }

    /// GFX12's graphics ring keeps a copy of the interleave, which index 2 updates (AMD's packet
    /// tables). RADV 25.0 sets the register in pairs, so those pass.
    pub fn check_index(&self, ring: Ring, packet: &Packet<'_>) -> Result<(), Violation> {
        let is_shadowed = (self.generation, ring) == (Gfx12, Ring::Graphics)
            && packet
                .run()
                .any(|(offset, _)| offset == DISPATCH_INTERLEAVE);
        require!(
            !is_shadowed || (packet.opcode, packet.body[0] >> 28) == (Opcode::SetShRegIndex, 2),
            "interleave-index",
            "GFX12's graphics ring takes COMPUTE_DISPATCH_INTERLEAVE by SET_SH_REG_INDEX, with index 2"
        );
        Ok(())
    }

    fn set(&mut self, ring: Ring, offset: u32, value: u32) -> Result<(), Violation> {
        if ring == Ring::Graphics && offset < COMPUTE.start {
            return Ok(());
        }
        let Some((name, valid)) = lookup(self.generation, offset) else {
            let detail = format!(
                "SH offset {offset:#x} is no compute register that may be set on {:?}",
                self.generation
            );
            return Err(Violation::new("unknown-register", detail));
        };
        // Mesa leaves its sign extension on this address (`radv_emit_compute_scratch`).
        let is_extended = offset == SCRATCH_BASE_HI && value >> 7 == 0x1_ffff;
        let value = if is_extended { value & valid } else { value };
        require!(
            value & !valid == 0,
            "reserved-bits",
            "{name} has no bits {:#x}",
            value & !valid
        );
        self.values[(offset - COMPUTE.start) as usize] = Some(value);
        Ok(())
    }

    /// No UCONFIG register changes what a compute shader without samplers does.
    pub fn check_uconfig(
        &self,
        ring: Ring,
        writes: impl Iterator<Item = (u32, u32)>,
    ) -> Result<(), Violation> {
        const CP_COHER_START_DELAY: u32 = 0x7b;
        const TA_CS_BC_BASE_ADDR: u32 = 0x380;
        const TA_CS_BC_BASE_ADDR_HI: u32 = 0x381;
        for (offset, _) in writes {
            let known = match offset {
                CP_COHER_START_DELAY => self.generation < Gfx11,
                TA_CS_BC_BASE_ADDR | TA_CS_BC_BASE_ADDR_HI => true,
                _ => ring == Ring::Graphics && offset < 0x4000,
            };
            let mut absent = super::absent::UCONFIG_REGISTERS.iter();
            if let Some((_, name)) = absent.find(|(range, _)| !known && range.contains(&offset)) {
                let detail = format!("the simulator lacks {name} (UCONFIG offset {offset:#x})");
                return Err(Violation::new("not-simulated", detail));
            }
            require!(
                known,
                "unknown-register",
                "UCONFIG offset {offset:#x} may not be set on this ring of {:?}",
                self.generation
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// Each register's name, with its offset and valid bits, from one of Mesa's files.
    fn mesa_registers(file: &std::path::Path) -> BTreeMap<String, (u64, u32)> {
        let data: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        let register = |mapping: &Value| {
            let fields = mapping["type_ref"]
                .as_str()
                .map(|name| data["register_types"][name]["fields"].as_array().unwrap());
            let mask = |field: &Value| {
                let [low, high] = [0, 1].map(|end| field["bits"][end].as_u64().unwrap());
                ((2 << high) - (1_u64 << low)) as u32
            };
            let valid = fields.map_or(!0, |fields| {
                fields.iter().map(mask).fold(0, |all, mask| all | mask)
            });
            let name = mapping["name"]
                .as_str()
                .unwrap()
                .replace("DESTINATION_EN", "STATIC_THREAD_MGMT");
            (name, (mapping["map"]["at"].as_u64().unwrap(), valid))
        };
        data["register_mappings"]
            .as_array()
            .unwrap()
            .iter()
            .map(register)
            .collect()
    }

    #[test]
    #[ignore = "needs GPUDERBY_REFERENCE_DATA"]
    fn offsets_and_valid_bits_are_mesas() {
        let data = std::env::var_os("GPUDERBY_REFERENCE_DATA").expect("GPUDERBY_REFERENCE_DATA");
        let files = [
            ("gfx9", Gfx9),
            ("gfx10", Gfx10_1),
            ("gfx103", Generation::Gfx10_3),
            ("gfx11", Gfx11),
            ("gfx115", Generation::Gfx11_5),
            ("gfx12", Gfx12),
        ];
        for (file, generation) in files {
            let mesa =
                mesa_registers(&std::path::Path::new(&data).join(format!("registers/{file}.json")));
            for &(offset, name, _) in DEFINITIONS {
                let theirs = mesa
                    .get(name)
                    .filter(|(address, _)| *address == 0xb000 + 4 * u64::from(offset));
                assert_eq!(
                    lookup(generation, offset),
                    theirs.map(|&(_, valid)| (name, valid)),
                    "{name} in {file}"
                );
            }
        }
    }
}

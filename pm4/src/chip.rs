//! The chips that this crate drives, and how the kernel's numbers lead to them.
//!
//! A chip that is not listed is refused: a near miss in a version number can be another instruction set.

use std::fmt;

use Generation::{Gfx9, Gfx10_1, Gfx10_3, Gfx11, Gfx12};

/// A family of chips that share their packets, registers and one generic compiler target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Generation {
    /// Vega, Raven and Renoir.
    Gfx9,
    /// RDNA.
    Gfx10_1,
    /// RDNA 2.
    Gfx10_3,
    /// RDNA 3 and 3.5.
    Gfx11,
    /// RDNA 4.
    Gfx12,
}

impl Generation {
    /// Every generation, oldest first.
    pub const ALL: &[Self] = &[Gfx9, Gfx10_1, Gfx10_3, Gfx11, Gfx12];

    /// The `-mcpu` whose code runs on every chip of the generation, such as `gfx11-generic`.
    pub fn generic_target(self) -> &'static str {
        match self {
            Gfx9 => "gfx9-generic",
            Gfx10_1 => "gfx10-1-generic",
            Gfx10_3 => "gfx10-3-generic",
            Gfx11 => "gfx11-generic",
            Gfx12 => "gfx12-generic",
        }
    }

    /// `EF_AMDGPU_MACH` of the generic target (LLVM, `AMDGPUUsage.rst`).
    fn generic_machine(self) -> u8 {
        match self {
            Gfx9 => 0x51,
            Gfx10_1 => 0x52,
            Gfx10_3 => 0x53,
            Gfx11 => 0x54,
            Gfx12 => 0x59,
        }
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Gfx9 => "GFX9",
            Gfx10_1 => "GFX10.1",
            Gfx10_3 => "GFX10.3",
            Gfx11 => "GFX11",
            Gfx12 => "GFX12",
        })
    }
}

/// One instruction set, such as gfx1100.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Chip {
    name: &'static str,
    generation: Generation,
    /// `EF_AMDGPU_MACH`.
    machine: u8,
    versions: &'static [GcVersion],
}

/// The version of the graphics-and-compute block. It is not the gfx number: 10.3.1 is gfx1033.
pub(crate) type GcVersion = [u8; 3];

const fn chip(
    name: &'static str,
    generation: Generation,
    machine: u8,
    versions: &'static [GcVersion],
) -> Chip {
    Chip {
        name,
        generation,
        machine,
        versions,
    }
}

/// Versions are from Linux, `amdkfd/kfd_device.c`; machines from LLVM, `AMDGPUUsage.rst`.
const CHIPS: &[Chip] = &[
    chip("gfx900", Gfx9, 0x2C, &[[9, 0, 1]]),
    chip("gfx902", Gfx9, 0x2D, &[[9, 1, 0], [9, 2, 2]]),
    chip("gfx904", Gfx9, 0x2E, &[[9, 2, 1]]),
    chip("gfx906", Gfx9, 0x2F, &[[9, 4, 0]]),
    chip("gfx90c", Gfx9, 0x32, &[[9, 3, 0]]),
    chip("gfx1010", Gfx10_1, 0x33, &[[10, 1, 10]]),
    chip("gfx1011", Gfx10_1, 0x34, &[[10, 1, 2]]),
    chip("gfx1012", Gfx10_1, 0x35, &[[10, 1, 1]]),
    chip("gfx1013", Gfx10_1, 0x42, &[[10, 1, 3], [10, 1, 4]]),
    chip("gfx1030", Gfx10_3, 0x36, &[[10, 3, 0]]),
    chip("gfx1031", Gfx10_3, 0x37, &[[10, 3, 2]]),
    chip("gfx1032", Gfx10_3, 0x38, &[[10, 3, 4]]),
    chip("gfx1033", Gfx10_3, 0x39, &[[10, 3, 1]]),
    chip("gfx1034", Gfx10_3, 0x3E, &[[10, 3, 5]]),
    chip("gfx1035", Gfx10_3, 0x3D, &[[10, 3, 3]]),
    chip("gfx1036", Gfx10_3, 0x45, &[[10, 3, 6], [10, 3, 7]]),
    chip("gfx1100", Gfx11, 0x41, &[[11, 0, 0]]),
    chip("gfx1101", Gfx11, 0x46, &[[11, 0, 3]]),
    chip("gfx1102", Gfx11, 0x47, &[[11, 0, 2]]),
    chip("gfx1103", Gfx11, 0x44, &[[11, 0, 1], [11, 0, 4]]),
    chip("gfx1150", Gfx11, 0x43, &[[11, 5, 0]]),
    chip("gfx1151", Gfx11, 0x4A, &[[11, 5, 1]]),
    chip("gfx1152", Gfx11, 0x55, &[[11, 5, 2]]),
    chip("gfx1153", Gfx11, 0x58, &[[11, 5, 3]]),
    chip("gfx1200", Gfx12, 0x48, &[[12, 0, 0]]),
    chip("gfx1201", Gfx12, 0x4E, &[[12, 0, 1]]),
];

impl Chip {
    /// The chip that LLVM calls `name`, if this crate drives it.
    pub fn named(name: &str) -> Option<Self> {
        CHIPS.iter().copied().find(|chip| chip.name == name)
    }

    /// Its name as an `-mcpu`, such as `gfx1100`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its generation.
    pub fn generation(&self) -> Generation {
        self.generation
    }

    /// Its `EF_AMDGPU_MACH`, the low byte of the flags of a code object that is made for it alone.
    pub fn machine(&self) -> u8 {
        self.machine
    }

    /// The chip with this version, or a description of the stranger.
    pub(crate) fn identify(version: GcVersion) -> Result<Self, String> {
        let known = CHIPS.iter().find(|chip| chip.versions.contains(&version));
        known.copied().ok_or_else(|| {
            let [major, minor, revision] = version;
            // CDNA numbers itself like Vega, but has other registers.
            let what = match version {
                [9, 4, 1] => "gfx908, a CDNA accelerator",
                [9, 4, 2] => "gfx90a, a CDNA accelerator",
                [9, 4, 3 | 4] => "gfx942, a CDNA accelerator",
                [9, 5, 0] => "gfx950, a CDNA accelerator",
                _ => "an unknown chip",
            };
            format!("{what} (GC {major}.{minor}.{revision})")
        })
    }

    /// Whether it runs code whose `EF_AMDGPU_MACH` is `machine`.
    pub(crate) fn runs(&self, machine: u8) -> bool {
        machine == self.machine || machine == self.generation.generic_machine()
    }
}

impl fmt::Display for Chip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

/// The `-mcpu` of an `EF_AMDGPU_MACH`.
pub(crate) fn target_name(machine: u8) -> Option<&'static str> {
    let chips = CHIPS.iter().map(|chip| (chip.machine, chip.name));
    let generic = Generation::ALL
        .iter()
        .map(|each| (each.generic_machine(), each.generic_target()));
    chips
        .chain(generic)
        .find_map(|(code, name)| (code == machine).then_some(name))
}

/// The version of a chip on a kernel too old to report it (before DRM 3.48), by family and external
/// revision (Mesa 25.0.7, `amdgpu_asic_addr.h`). Later chips need a later kernel anyway.
pub(crate) fn version_by_family(family: u32, revision: u32) -> Option<GcVersion> {
    Some(match (family, revision) {
        (141, 0x01..0x14) => [9, 0, 1],
        (141, 0x14..0x28) => [9, 2, 1],
        (141, 0x28..0x32) => [9, 4, 0],
        (141, 0x32..0x3C) => [9, 4, 1],
        (141, 0x3C..0x46) => [9, 4, 2],
        (142, 0x01..0x81) => [9, 1, 0],
        (142, 0x81..0x91) => [9, 2, 2],
        (142, 0x91..0xFF) => [9, 3, 0],
        (143, 0x01..0x0A) => [10, 1, 10],
        (143, 0x0A..0x14) => [10, 1, 2],
        (143, 0x14..0x28) => [10, 1, 1],
        (143, 0x28..0x32) => [10, 3, 0],
        (143, 0x32..0x3C) => [10, 3, 2],
        (143, 0x3C..0x46) => [10, 3, 4],
        (143, 0x46..0x50) => [10, 3, 5],
        (144, _) => [10, 3, 1],
        (146, _) => [10, 3, 3],
        (149, _) => [10, 3, 6],
        (151, _) => [10, 3, 7],
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_not_read_as_a_gfx_number() {
        let name = |version| Chip::identify(version).unwrap().name();
        assert_eq!(name([10, 3, 1]), "gfx1033");
        assert_eq!(name([10, 1, 10]), "gfx1010");
        assert_eq!(name([11, 0, 1]), "gfx1103");
        assert_eq!(name([9, 4, 0]), "gfx906");
    }

    #[test]
    fn neighbours_of_known_chips_are_refused_by_name() {
        assert_eq!(
            Chip::identify([11, 5, 4]).unwrap_err(),
            "an unknown chip (GC 11.5.4)"
        );
        assert!(Chip::identify([9, 4, 2]).unwrap_err().contains("gfx90a"));
    }

    #[test]
    fn one_family_spans_two_generations() {
        let generation = |revision| {
            Chip::identify(version_by_family(143, revision).unwrap())
                .unwrap()
                .generation()
        };
        assert_eq!((generation(0x27), generation(0x28)), (Gfx10_1, Gfx10_3));
        assert_eq!(version_by_family(130, 1), None);
    }
}

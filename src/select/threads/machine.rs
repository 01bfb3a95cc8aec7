//! What a compute unit holds, and so how many work-groups it runs at once.

use std::fmt;

use serde::{Deserialize, Serialize};

const KIB: u32 = 1024;
/// AMD chips with half as many vector registers again as the rest of RDNA.
const LARGE_REGISTER_FILES: [&str; 5] = ["gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"];

/// Who made a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Vendor {
    /// AMD.
    Amd,
    /// NVIDIA.
    Nvidia,
    /// Intel.
    Intel,
    /// A driver that runs shaders on the CPU.
    Software,
    /// Any other maker of GPUs.
    Other,
}

impl Vendor {
    /// The vendor with this PCI identifier.
    pub fn with_id(id: u32) -> Self {
        match id {
            0x1002 => Self::Amd,
            0x10de => Self::Nvidia,
            0x8086 => Self::Intel,
            _ => Self::Other,
        }
    }
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Amd => "AMD",
            Self::Nvidia => "NVIDIA",
            Self::Intel => "Intel",
            Self::Software => "software",
            Self::Other => "unknown vendor",
        })
    }
}

/// What one work-group of a kernel needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint {
    /// Its invocations.
    pub invocations: u32,
    /// The 32-bit registers of each.
    pub registers: u32,
    /// Its shared memory.
    pub shared_bytes: u32,
}

impl Footprint {
    /// A kernel that moves a few quads and shares nothing.
    pub fn of_stream(invocations: u32) -> Self {
        Self {
            invocations,
            registers: 12,
            shared_bytes: 0,
        }
    }
}

/// How full a kernel can keep a compute unit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Occupancy {
    /// Work-groups that it holds at once.
    pub groups: u32,
    /// Their waves, as a share of the most that it can hold.
    pub share: f64,
    /// What there is too little of for one more.
    pub limited_by: Limiter,
}

/// A resource of a compute unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limiter {
    /// Places for waves.
    Waves,
    /// Vector registers.
    Registers,
    /// Shared memory.
    SharedMemory,
    /// Places for work-groups, or their barriers.
    Groups,
}

impl fmt::Display for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Waves => "waves",
            Self::Registers => "registers",
            Self::SharedMemory => "shared memory",
            Self::Groups => "work-groups",
        })
    }
}

/// A device as the optimiser sees it. A compute unit is NVIDIA's SM, or Intel's subslice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// Who made it.
    pub vendor: Vendor,
    /// Invocations that run in step.
    pub wave_size: u32,
    pub(super) compute_units: u32,
    pub(super) simds: u32,
    waves_of_a_simd: u32,
    /// A SIMD's registers for each lane of a wave, which its waves divide in granules.
    register_file: u32,
    register_granule: u32,
    pub(super) most_registers: u32,
    groups_of_a_unit: u32,
    shared_bytes_of_a_unit: u32,
    most_invocations: u32,
    most_shared_bytes: u32,
}

impl Machine {
    /// A vendor's usual architecture. `chip` is AMD's name for an instruction set, such as `gfx1100`.
    pub fn new(vendor: Vendor, chip: Option<&str>, compute_units: u32) -> Self {
        // Modest in every way, for GPUs of which nothing is known.
        let unknown = Self {
            vendor,
            wave_size: 32,
            compute_units: compute_units.max(1),
            simds: 4,
            waves_of_a_simd: 8,
            register_file: 256,
            register_granule: 8,
            most_registers: 64,
            groups_of_a_unit: 16,
            shared_bytes_of_a_unit: 32 * KIB,
            most_invocations: 1024,
            most_shared_bytes: 32 * KIB,
        };
        match vendor {
            Vendor::Amd => unknown.as_amd(chip.unwrap_or_default()),
            // Compute capability 8.6 and 8.9, the commonest.
            Vendor::Nvidia => Self {
                waves_of_a_simd: 12,
                register_file: 512,
                most_registers: 255,
                shared_bytes_of_a_unit: 100 * KIB,
                ..unknown
            },
            // Xe-LP at SIMD16: each of a vector engine's seven threads owns 4 KiB, used or not.
            Vendor::Intel => Self {
                wave_size: 16,
                simds: 16,
                waves_of_a_simd: 7,
                register_file: 7 * 64,
                register_granule: 64,
                shared_bytes_of_a_unit: 64 * KIB,
                ..unknown
            },
            // Eight lanes of AVX. A spill costs less than a load from a buffer, which goes lane by lane,
            // so there is room for 16x16 sums.
            Vendor::Software => Self {
                wave_size: 8,
                most_registers: 320,
                ..unknown
            },
            Vendor::Other => unknown,
        }
    }

    /// From Mesa 25.0.7's `ac_gpu_info.c`, and the occupancies that LLVM 22 reports.
    fn as_amd(self, chip: &str) -> Self {
        let gcn = Self {
            wave_size: 64,
            simds: 4,
            waves_of_a_simd: 10,
            register_file: 256,
            register_granule: 4,
            most_registers: 256,
            shared_bytes_of_a_unit: 64 * KIB,
            ..self
        };
        let rdna = |waves_of_a_simd, register_file, register_granule| Self {
            wave_size: 32,
            simds: 2,
            waves_of_a_simd,
            register_file,
            register_granule,
            ..gcn
        };
        match chip {
            _ if LARGE_REGISTER_FILES.contains(&chip) => rdna(16, 1536, 24),
            _ if chip.starts_with("gfx101") => rdna(20, 1024, 8),
            _ if chip.starts_with("gfx1") => rdna(16, 1024, 16),
            _ => gcn,
        }
    }

    /// With the most that a driver allows one work-group.
    pub fn limited_to(self, invocations: u32, shared_bytes: u32) -> Self {
        Self {
            most_invocations: invocations,
            most_shared_bytes: shared_bytes,
            ..self
        }
    }

    /// With the wave size that a driver reports. Intel's compilers pick one for each shader,
    /// whatever they report.
    pub fn with_wave_size(self, wave_size: u32) -> Self {
        if self.vendor == Vendor::Intel || wave_size == 0 {
            return self;
        }
        // A wider wave spreads the same register file over more lanes.
        let per_lane = |registers: u32| (registers * self.wave_size / wave_size).max(1);
        Self {
            wave_size,
            register_file: per_lane(self.register_file),
            register_granule: per_lane(self.register_granule),
            ..self
        }
    }

    /// Whether the driver allows such a work-group.
    pub fn fits(&self, footprint: Footprint) -> bool {
        (1..=self.most_invocations).contains(&footprint.invocations)
            && footprint.shared_bytes <= self.most_shared_bytes
    }

    /// How full a kernel keeps a compute unit. A software driver has no such figure, nor has a
    /// kernel that does not fit, or would spill registers.
    pub fn occupancy(&self, footprint: Footprint) -> Option<Occupancy> {
        if self.vendor == Vendor::Software
            || !self.fits(footprint)
            || footprint.registers > self.most_registers
        {
            return None;
        }
        let (waves, places) = (self.waves(footprint), self.simds * self.waves_of_a_simd);
        let registers = footprint
            .registers
            .max(1)
            .next_multiple_of(self.register_granule);
        // On AMD, a work-group of one wave takes no barrier.
        let is_counted = self.vendor != Vendor::Amd || waves > 1;
        let bounds = [
            (Some(places / waves), Limiter::Waves),
            (
                Some(self.register_file / registers * self.simds / waves),
                Limiter::Registers,
            ),
            (
                self.shared_bytes_of_a_unit
                    .checked_div(footprint.shared_bytes),
                Limiter::SharedMemory,
            ),
            (is_counted.then_some(self.groups_of_a_unit), Limiter::Groups),
        ];
        let (groups, limited_by) = (bounds.into_iter())
            .filter_map(|(groups, limiter)| Some((groups?, limiter)))
            .min_by_key(|&(groups, _)| groups)?;
        (groups > 0).then(|| Occupancy {
            groups,
            share: f64::from(groups * waves) / f64::from(places),
            limited_by,
        })
    }

    /// The share of all SIMDs' lanes that a launch has an invocation for. A software driver has no
    /// such figure.
    pub fn utilisation(&self, invocations: u32, groups: u64) -> Option<f64> {
        let waves = f64::from(invocations.div_ceil(self.wave_size).max(1));
        let lanes = f64::from(invocations) / (waves * f64::from(self.wave_size));
        let simds = groups as f64 * waves / f64::from(self.compute_units * self.simds);
        (self.vendor != Vendor::Software).then(|| lanes * simds.min(1.0))
    }

    pub(super) fn waves(&self, footprint: Footprint) -> u32 {
        footprint.invocations.div_ceil(self.wave_size)
    }
}

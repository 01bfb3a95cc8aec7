//! What the kernel reports about each simulated GPU.
//!
//! The figures come from dumps of real boards in Mesa (`amdgpu_devices.c`: release 25.0.7, and commit
//! f6694113 for gfx1201). gfx1151 has no dump: it is Mesa's gfx1150 with Strix Halo's revision
//! (`amdgpu_asic_addr.h`), GC version and 40 compute units.

use crate::isa::Generation;

const MIB: u64 = 1 << 20;

/// A firmware image's version and feature level.
pub(crate) type Firmware = [u32; 2];

/// One GPU model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Chip {
    /// LLVM's name.
    pub name: &'static str,
    pub generation: Generation,
    /// The `EF_AMDGPU_MACH` codes of objects that run on it: its own, and the generic one.
    pub elf_targets: [u8; 2],
    /// The version of the graphics and compute block, which is not the gfx number.
    pub gc_version: [u8; 3],
    pub device_id: u32,
    pub pci_revision: u32,
    pub family: u32,
    pub chip_revision: u32,
    pub external_revision: u32,
    /// The active compute units of each shader engine's arrays, as bit masks.
    pub engines: &'static [&'static [u32]],
    pub units_per_array: u32,
    pub render_backends: u32,
    pub render_backend_mask: u32,
    pub l2_blocks: u32,
    /// The size of L2 in KiB, which kernels report from GFX11 on.
    pub l2_kib: u32,
    pub mall_bytes: u64,
    pub vgprs: u32,
    pub counter_khz: u32,
    pub engine_khz: u64,
    pub memory_khz: u64,
    /// `GB_ADDR_CONFIG`.
    pub address_config: u32,
    pub me: Firmware,
    pub pfp: Firmware,
    pub mec: Firmware,
    pub apu: bool,
    pub vram_type: u32,
    pub vram_bits: u32,
    pub vram_bytes: u64,
    /// The part of VRAM that the CPU reaches through the BAR.
    pub visible_vram_bytes: u64,
    pub gtt_bytes: u64,
}

impl Chip {
    pub fn compute_units(&self) -> u32 {
        self.engines
            .iter()
            .copied()
            .flatten()
            .map(|mask| mask.count_ones())
            .sum()
    }

    /// Whether the CPU reaches all of its video memory (`kfd_dev_is_large_bar`).
    pub fn has_large_bar(&self) -> bool {
        self.visible_vram_bytes == self.vram_bytes
    }

    /// The wave instructions that fit in the kernel's two-second watchdog, at one instruction a
    /// nanosecond on each compute unit.
    pub fn watchdog(&self) -> u64 {
        2_000_000_000 * u64::from(self.compute_units())
    }

    /// Whether `CS_PARTIAL_FLUSH` can return early on a compute ring (PAL, `CanUseCsPartialFlush`).
    pub fn partial_flush_returns_early(&self) -> bool {
        let [_, feature] = self.me;
        match self.generation {
            Generation::Gfx10_1 => feature < 32,
            Generation::Gfx10_3 => feature < 35,
            _ => false,
        }
    }

    /// Whether the kernel has a faulting access retried (`amdgpu_gmc_noretry_set`).
    pub fn retries_faults(&self) -> bool {
        !matches!(self.gc_version, [9, 0, 1] | [9, 4, _]) && self.gc_version < [10, 3, 0]
    }

    /// Whether this is gfx1013, whose compute rings Mesa disables (`ac_gpu_info.c`).
    pub fn compute_ring_is_broken(&self) -> bool {
        matches!(self.gc_version, [10, 1, 3 | 4])
    }
}

pub(crate) static CHIPS: [Chip; 8] = [
    Chip {
        name: "gfx900",
        generation: Generation::Gfx9,
        elf_targets: [0x2c, 0x51],
        gc_version: [9, 0, 1],
        device_id: 0x687f,
        pci_revision: 0xc1,
        family: 141,
        chip_revision: 1,
        external_revision: 0x1,
        engines: &[&[0xffff], &[0xffff], &[0xffff], &[0xffff]],
        units_per_array: 16,
        render_backends: 16,
        render_backend_mask: 0xffff,
        l2_blocks: 16,
        l2_kib: 0,
        mall_bytes: 0,
        vgprs: 256,
        counter_khz: 27_000,
        engine_khz: 1_630_000,
        memory_khz: 945_000,
        address_config: 0x2a11_4042,
        me: [166, 53],
        pfp: [194, 53],
        mec: [33236, 53],
        apu: false,
        vram_type: 6,
        vram_bits: 2048,
        vram_bytes: 8176 * MIB,
        visible_vram_bytes: 256 * MIB,
        gtt_bytes: 8_359_135_232,
    },
    Chip {
        name: "gfx90c",
        generation: Generation::Gfx9,
        elf_targets: [0x32, 0x51],
        gc_version: [9, 3, 0],
        device_id: 0x15e7,
        pci_revision: 0xe9,
        family: 142,
        chip_revision: 0,
        external_revision: 0xa1,
        engines: &[&[0xfe]],
        units_per_array: 8,
        render_backends: 2,
        render_backend_mask: 0x3,
        l2_blocks: 4,
        l2_kib: 0,
        mall_bytes: 0,
        vgprs: 256,
        counter_khz: 100_000,
        engine_khz: 1_800_000,
        memory_khz: 1_333_000,
        address_config: 0x2601_0042,
        me: [166, 53],
        pfp: [194, 53],
        mec: [464, 53],
        apu: true,
        vram_type: 11,
        vram_bits: 128,
        vram_bytes: 64 * MIB,
        visible_vram_bytes: 64 * MIB,
        gtt_bytes: 4096 * MIB,
    },
    Chip {
        name: "gfx1010",
        generation: Generation::Gfx10_1,
        elf_targets: [0x33, 0x52],
        gc_version: [10, 1, 10],
        device_id: 0x731f,
        pci_revision: 0xc1,
        family: 143,
        chip_revision: 2,
        external_revision: 0x3,
        engines: &[&[0x3ff, 0x3ff], &[0x3ff, 0x3ff]],
        units_per_array: 10,
        render_backends: 16,
        render_backend_mask: 0xffff,
        l2_blocks: 16,
        l2_kib: 0,
        mall_bytes: 0,
        vgprs: 1024,
        counter_khz: 100_000,
        engine_khz: 2_100_000,
        memory_khz: 875_000,
        address_config: 0x10_0044,
        me: [100, 34],
        pfp: [155, 34],
        mec: [146, 34],
        apu: false,
        vram_type: 9,
        vram_bits: 256,
        vram_bytes: 8176 * MIB,
        visible_vram_bytes: 256 * MIB,
        gtt_bytes: 8_359_135_232,
    },
    Chip {
        name: "gfx1030",
        generation: Generation::Gfx10_3,
        elf_targets: [0x36, 0x53],
        gc_version: [10, 3, 0],
        device_id: 0x73bf,
        pci_revision: 0xc3,
        family: 143,
        chip_revision: 1,
        external_revision: 0x29,
        engines: &[
            &[0x3ff, 0x3ff],
            &[0x0, 0x0],
            &[0x3ff, 0x3ff],
            &[0x3ff, 0x3ff],
        ],
        units_per_array: 10,
        render_backends: 16,
        render_backend_mask: 0xff0f,
        l2_blocks: 16,
        l2_kib: 0,
        mall_bytes: 128 * MIB,
        vgprs: 1024,
        counter_khz: 100_000,
        engine_khz: 2_475_000,
        memory_khz: 1_000_000,
        address_config: 0x444,
        me: [64, 42],
        pfp: [95, 42],
        mec: [104, 42],
        apu: false,
        vram_type: 9,
        vram_bits: 256,
        vram_bytes: 16368 * MIB,
        visible_vram_bytes: 256 * MIB,
        gtt_bytes: 16_746_784_768,
    },
    Chip {
        name: "gfx1036",
        generation: Generation::Gfx10_3,
        elf_targets: [0x45, 0x53],
        gc_version: [10, 3, 6],
        device_id: 0x164e,
        pci_revision: 0xc1,
        family: 149,
        chip_revision: 1,
        external_revision: 0x2,
        engines: &[&[0x3]],
        units_per_array: 2,
        render_backends: 1,
        render_backend_mask: 0x1,
        l2_blocks: 2,
        l2_kib: 0,
        mall_bytes: 0,
        vgprs: 1024,
        counter_khz: 100_000,
        engine_khz: 200_000,
        memory_khz: 2_400_000,
        address_config: 0x42,
        me: [13, 38],
        pfp: [13, 38],
        mec: [18, 38],
        apu: true,
        vram_type: 10,
        vram_bits: 128,
        vram_bytes: 512 * MIB,
        visible_vram_bytes: 512 * MIB,
        gtt_bytes: 33_254_252_544,
    },
    Chip {
        name: "gfx1100",
        generation: Generation::Gfx11,
        elf_targets: [0x41, 0x54],
        gc_version: [11, 0, 0],
        device_id: 0x744c,
        pci_revision: 0xc8,
        family: 145,
        chip_revision: 0,
        external_revision: 0x1,
        engines: &[
            &[0xff, 0xff],
            &[0xff, 0xff],
            &[0xff, 0xff],
            &[0xff, 0xff],
            &[0xff, 0xff],
            &[0xff, 0xff],
        ],
        units_per_array: 8,
        render_backends: 24,
        render_backend_mask: 0xff_ffff,
        l2_blocks: 24,
        l2_kib: 6144,
        mall_bytes: 96 * MIB,
        vgprs: 1536,
        counter_khz: 100_000,
        engine_khz: 2_371_000,
        memory_khz: 1_249_000,
        address_config: 0x545,
        me: [1486, 29],
        pfp: [1525, 29],
        mec: [494, 29],
        apu: false,
        vram_type: 9,
        vram_bits: 384,
        vram_bytes: 24560 * MIB,
        visible_vram_bytes: 24560 * MIB,
        gtt_bytes: 33_254_252_544,
    },
    Chip {
        name: "gfx1151",
        generation: Generation::Gfx11_5,
        elf_targets: [0x4a, 0x54],
        gc_version: [11, 5, 1],
        device_id: 0x1586,
        pci_revision: 0xc1,
        family: 150,
        chip_revision: 0,
        external_revision: 0xc1,
        engines: &[&[0x3ff, 0x3ff], &[0x3ff, 0x3ff]],
        units_per_array: 10,
        render_backends: 8,
        render_backend_mask: 0xff,
        l2_blocks: 8,
        l2_kib: 2048,
        mall_bytes: 32 * MIB,
        vgprs: 1536,
        counter_khz: 100_000,
        engine_khz: 2_900_000,
        memory_khz: 1_000_000,
        address_config: 0x343,
        me: [29, 35],
        pfp: [39, 35],
        mec: [24, 35],
        apu: true,
        vram_type: 12,
        vram_bits: 256,
        vram_bytes: 512 * MIB,
        visible_vram_bytes: 512 * MIB,
        gtt_bytes: 16_488_497_152,
    },
    Chip {
        name: "gfx1201",
        generation: Generation::Gfx12,
        elf_targets: [0x4e, 0x59],
        gc_version: [12, 0, 1],
        device_id: 0x7550,
        pci_revision: 0xc0,
        family: 152,
        chip_revision: 1,
        external_revision: 0x51,
        engines: &[&[0xff, 0xff], &[0xff, 0xff], &[0xff, 0xff], &[0xff, 0xff]],
        units_per_array: 8,
        render_backends: 16,
        render_backend_mask: 0xffff,
        l2_blocks: 32,
        l2_kib: 8192,
        mall_bytes: 64 * MIB,
        vgprs: 1536,
        counter_khz: 100_000,
        engine_khz: 2_460_000,
        memory_khz: 1_258_000,
        address_config: 0x820_0545,
        me: [2590, 29],
        pfp: [2630, 29],
        mec: [2800, 29],
        apu: false,
        vram_type: 9,
        vram_bits: 256,
        vram_bytes: 16304 * MIB,
        visible_vram_bytes: 256 * MIB,
        gtt_bytes: 16_785_289_216,
    },
];

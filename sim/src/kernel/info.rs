//! The ioctls that describe the driver and the GPU (`drm_ioctl.c`, `amdgpu_kms.c`).

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use bytemuck::{Pod, bytes_of};
use libc::EINVAL;

use super::gem::{HOLE, LOWEST_ADDRESS, TOP_RESERVED};
use super::{Argument, Errno, File, Guard, State, ensure, uapi};
use crate::chip::Chip;
use crate::cp::{self, Ring};
use crate::isa::Generation;
use crate::memory::{Heap, PAGE};
use crate::spec::Gpu;

pub(super) fn version(file: &Arc<File>, _: Guard<'_>, argument: &Argument) -> Result<(), Errno> {
    let mut version: uapi::Version = argument.get()?;
    (
        version.version_major,
        version.version_minor,
        version.version_patchlevel,
    ) = (3, file.gpu.drm_minor as i32, 0);
    let description = format!("AMD GPU (gpuderby-sim {})", env!("CARGO_PKG_VERSION"));
    for (text, address, len) in [
        ("amdgpu", version.name, &mut version.name_len),
        ("20150101", version.date, &mut version.date_len),
        (&description, version.desc, &mut version.desc_len),
    ] {
        if address != 0 {
            argument.write_bytes(address, &text.as_bytes()[..text.len().min(*len as usize)])?;
        }
        *len = text.len() as u64;
    }
    argument.set(version)
}

/// libdrm asks whether a primary node is authenticated. Ours always is.
pub(super) fn client(_: &Arc<File>, _: Guard<'_>, argument: &Argument) -> Result<(), Errno> {
    let index: u32 = argument.get()?;
    ensure(index == 0, EINVAL)?;
    argument.set([index, 1])
}

pub(super) fn capability(file: &Arc<File>, _: Guard<'_>, argument: &Argument) -> Result<(), Errno> {
    const PRIME: u64 = 0x5;
    const TIMESTAMP_MONOTONIC: u64 = 0x6;
    const ADDFB2_MODIFIERS: u64 = 0x10;
    const SYNCOBJ: u64 = 0x13;
    const SYNCOBJ_TIMELINE: u64 = 0x14;
    let uapi::GetCap { capability, .. } = argument.get()?;
    let value = match capability {
        PRIME => 3,
        TIMESTAMP_MONOTONIC | ADDFB2_MODIFIERS | SYNCOBJ => 1,
        SYNCOBJ_TIMELINE => (file.gpu.drm_minor >= 32).into(),
        1..=0x15 => 0,
        _ => return Err(EINVAL),
    };
    argument.set(uapi::GetCap { capability, value })
}

const ACCEL_WORKING: u32 = 0x00;
const HW_IP_INFO: u32 = 0x02;
const HW_IP_COUNT: u32 = 0x03;
const TIMESTAMP: u32 = 0x05;
const FW_VERSION: u32 = 0x0e;
const NUM_BYTES_MOVED: u32 = 0x0f;
const VRAM_USAGE: u32 = 0x10;
const GTT_USAGE: u32 = 0x11;
const GDS_CONFIG: u32 = 0x13;
const VRAM_GTT: u32 = 0x14;
const READ_MMR_REG: u32 = 0x15;
const DEV_INFO: u32 = 0x16;
const VIS_VRAM_USAGE: u32 = 0x17;
const NUM_EVICTIONS: u32 = 0x18;
const MEMORY: u32 = 0x19;
const VCE_CLOCK_TABLE: u32 = 0x1a;
const VBIOS: u32 = 0x1b;
const SENSOR: u32 = 0x1d;
const NUM_VRAM_CPU_PAGE_FAULTS: u32 = 0x1e;
const VRAM_LOST_COUNTER: u32 = 0x1f;
const MAX_IBS: u32 = 0x22;
const GPUVM_FAULT: u32 = 0x23;

/// The number of kinds of engine, `AMDGPU_HW_IP_NUM`.
pub(super) const IP_TYPES: u32 = 10;
const GB_ADDR_CONFIG: u32 = 0x263e;

pub(super) fn query(
    file: &Arc<File>,
    mut state: Guard<'_>,
    argument: &Argument,
) -> Result<(), Errno> {
    let info: uapi::Info = argument.get()?;
    ensure(info.return_size != 0 && info.return_pointer != 0, EINVAL)?;
    let (gpu, chip) = (&file.gpu, &file.gpu.chip);
    let [first, second, ..] = info.read_mmr_reg;
    let [vram, visible, gtt] = heaps(chip, &state);
    let answer = match info.query {
        ACCEL_WORKING => bytes(1_u32),
        HW_IP_INFO if first < IP_TYPES && second == 0 => bytes(hardware_ip(gpu, first)),
        HW_IP_COUNT if first < IP_TYPES => bytes(u32::from(Ring::from_ip_type(first).is_some())),
        TIMESTAMP => bytes(cp::clock(chip)),
        FW_VERSION => bytes(match first {
            0x4 => chip.me,
            0x5 => chip.pfp,
            0x8 => chip.mec,
            _ => [0, 0],
        }),
        NUM_BYTES_MOVED => bytes(file.board.bytes_moved.load(Ordering::Relaxed)),
        NUM_EVICTIONS | NUM_VRAM_CPU_PAGE_FAULTS => bytes(0_u64),
        VRAM_USAGE => bytes(vram.heap_usage),
        VIS_VRAM_USAGE => bytes(visible.heap_usage),
        GTT_USAGE => bytes(gtt.heap_usage),
        GDS_CONFIG => bytes([0_u32; 8]),
        VRAM_GTT => bytes([vram, visible, gtt].map(|heap| heap.usable_heap_size)),
        READ_MMR_REG if (first, second) == (GB_ADDR_CONFIG, 1) => bytes(chip.address_config),
        DEV_INFO => [bytes(device(chip)), bytes(device_caches(chip))].concat(),
        MEMORY => bytes([vram, visible, gtt]),
        SENSOR => bytes(
            gpu.sensors
                .read(chip, &file.board, first, &mut state.clock_readings)
                .ok_or(EINVAL)?,
        ),
        VRAM_LOST_COUNTER => bytes(state.vram_losses),
        MAX_IBS if gpu.drm_minor >= 54 => {
            let limit = |ip_type| Ring::from_ip_type(ip_type as u32).map_or(0, Ring::max_ibs);
            bytes(std::array::from_fn::<u32, { IP_TYPES as usize }, _>(limit))
        }
        GPUVM_FAULT if gpu.drm_minor >= 55 => {
            // `GCVM_L2_PROTECTION_FAULT_STATUS` with permission faults set, from the graphics hub.
            const STATUS: u64 = 0x30;
            // A kernel knows only the page. The byte lets a client name the offset in its buffer.
            let known = state
                .page_fault
                .filter(|&(_, since)| since <= Instant::now());
            bytes(known.map_or([0, 0], |(address, _)| [address, STATUS]))
        }
        READ_MMR_REG => {
            return Err(argument.lacks(format_args!("the query READ_MMR_REG of {first:#x}")));
        }
        VBIOS => return Err(argument.lacks("the query VBIOS")),
        VCE_CLOCK_TABLE => bytes([0_u32; 26]),
        // The rest are unknown to the kernel, or ask for what it refuses on a card with no video
        // engine, error correction or display. Drivers probe for those, and do without.
        _ => return Err(EINVAL),
    };
    argument.write_bytes(
        info.return_pointer,
        &answer[..answer.len().min(info.return_size as usize)],
    )
}

fn bytes(value: impl Pod) -> Vec<u8> {
    bytes_of(&value).to_vec()
}

fn hardware_ip(gpu: &Gpu, ip_type: u32) -> uapi::HwIp {
    let Some(ring) = Ring::from_ip_type(ip_type) else {
        return uapi::HwIp::default();
    };
    let [major, minor, revision] = gpu.chip.gc_version;
    uapi::HwIp {
        // This is the version of the kernel's code for the block, so its minor is 0 on every chip.
        hw_ip_version_major: major.into(),
        ib_start_alignment: 32,
        ib_size_alignment: 32,
        available_rings: if gpu.user_queues_only {
            0
        } else {
            (1 << ring.count()) - 1
        },
        _ip_discovery_version: if gpu.drm_minor >= 48 {
            u32::from_be_bytes([0, major, minor, revision])
        } else {
            0
        },
        ..Default::default()
    }
}

/// VRAM, its visible part, and GTT.
fn heaps(chip: &Chip, state: &State) -> [uapi::HeapInfo; 3] {
    [
        (Heap::Vram, chip.vram_bytes),
        (Heap::VisibleVram, chip.visible_vram_bytes),
        (Heap::Gtt, chip.gtt_bytes),
    ]
    .map(|(heap, size)| uapi::HeapInfo {
        total_heap_size: size,
        usable_heap_size: size,
        heap_usage: state.used(heap),
        max_allocation: size / 4 * 3,
    })
}

fn device(chip: &Chip) -> uapi::Device {
    // The kernel's table has four rows, so later engines continue to the right.
    let mut cu_bitmap = [[0; 4]; 4];
    for (engine, arrays) in chip.engines.iter().enumerate() {
        cu_bitmap[engine % 4][engine / 4 * 2..][..arrays.len()].copy_from_slice(arrays);
    }
    let before_gfx11 = chip.generation < Generation::Gfx11;
    uapi::Device {
        device_id: chip.device_id,
        chip_rev: chip.chip_revision,
        external_rev: chip.external_revision,
        pci_rev: chip.pci_revision,
        family: chip.family,
        num_shader_engines: chip.engines.len() as u32,
        num_shader_arrays_per_engine: chip.engines[0].len() as u32,
        gpu_counter_freq: chip.counter_khz,
        max_engine_clock: chip.engine_khz,
        max_memory_clock: chip.memory_khz,
        cu_active_number: chip.compute_units(),
        cu_bitmap,
        enabled_rb_pipes_mask: chip.render_backend_mask,
        num_rb_pipes: chip.render_backends,
        num_hw_gfx_contexts: 8,
        ids_flags: chip.apu.into(),
        virtual_address_offset: LOWEST_ADDRESS,
        virtual_address_max: HOLE.start,
        virtual_address_alignment: PAGE as u32,
        pte_fragment_size: 2 << 20,
        gart_page_size: PAGE as u32,
        vram_type: chip.vram_type,
        vram_bit_width: chip.vram_bits,
        gc_double_offchip_lds_buf: before_gfx11.into(),
        wave_front_size: if chip.generation == Generation::Gfx9 {
            64
        } else {
            32
        },
        num_shader_visible_vgprs: chip.vgprs,
        num_cu_per_sh: chip.units_per_array,
        num_tcc_blocks: chip.l2_blocks,
        gs_vgt_table_depth: 32,
        gs_prim_buffer_depth: 1792,
        max_gs_waves_per_vgt: 32,
        cu_ao_bitmap: if before_gfx11 {
            cu_bitmap
        } else {
            Default::default()
        },
        high_va_offset: HOLE.end,
        high_va_max: TOP_RESERVED.wrapping_neg(),
        ..Default::default()
    }
}

fn device_caches(chip: &Chip) -> uapi::DeviceCaches {
    let unreported = uapi::DeviceCaches {
        mall_size: chip.mall_bytes,
        ..Default::default()
    };
    if chip.generation < Generation::Gfx11 {
        return unreported;
    }
    uapi::DeviceCaches {
        tcp_cache_size: 32,
        num_sqc_per_wgp: 1,
        sqc_data_cache_size: 16,
        sqc_inst_cache_size: 32,
        gl1c_cache_size: 256,
        gl2c_cache_size: chip.l2_kib,
        ..unreported
    }
}

//! The structs, constants and ioctl numbers of Linux 6.12's `include/uapi/drm/amdgpu_drm.h`.
//!
//! Where the header has a union of input and output, the two are separate structs here.

use bitflags::bitflags;
use bytemuck::{Pod, Zeroable};
use nix::sys::ioctl::ioctl_num_type;

/// The argument of one ioctl.
pub(super) trait Request: Pod {
    const CODE: ioctl_num_type;
}

macro_rules! request {
    ($argument:ty, $direction:ident, $number:literal) => {
        impl Request for $argument {
            const CODE: ioctl_num_type =
                nix::$direction!(b'd', COMMAND_BASE + $number, size_of::<Self>());
        }
    };
}

const COMMAND_BASE: u8 = 0x40;
request!(GemCreate, request_code_readwrite, 0x00);
request!(GemMmap, request_code_readwrite, 0x01);
request!(Ctx, request_code_readwrite, 0x02);
request!(Cs, request_code_readwrite, 0x04);
request!(Info, request_code_write, 0x05);
request!(GemVa, request_code_write, 0x08);
request!(WaitCs, request_code_readwrite, 0x09);

bitflags! {
    /// `AMDGPU_GEM_DOMAIN_*`.
    #[derive(Debug, Clone, Copy)]
    pub struct Domain: u64 {
        const GTT = 1 << 1;
        const VRAM = 1 << 2;
    }

    /// `AMDGPU_GEM_CREATE_*`.
    #[derive(Debug, Clone, Copy)]
    pub struct CreateFlags: u64 {
        const CPU_ACCESS_REQUIRED = 1 << 0;
        const NO_CPU_ACCESS = 1 << 1;
        const VRAM_CLEARED = 1 << 3;
        const VM_ALWAYS_VALID = 1 << 6;
    }

    /// `AMDGPU_VM_*`.
    #[derive(Debug, Clone, Copy)]
    pub struct PageFlags: u32 {
        const PAGE_READABLE = 1 << 1;
        const PAGE_WRITEABLE = 1 << 2;
        const PAGE_EXECUTABLE = 1 << 3;
        const MTYPE_UC = 4 << 5;
    }

    /// `AMDGPU_CTX_QUERY2_FLAGS_*`.
    #[derive(Debug, Clone, Copy)]
    pub struct ContextState: u64 {
        const RESET = 1 << 0;
        const VRAMLOST = 1 << 1;
        const GUILTY = 1 << 2;
        const RESET_IN_PROGRESS = 1 << 5;
    }
}

pub const CTX_OP_ALLOC_CTX: u32 = 1;
pub const CTX_OP_FREE_CTX: u32 = 2;
pub const CTX_OP_QUERY_STATE2: u32 = 4;
pub const CTX_OP_SET_STABLE_PSTATE: u32 = 6;
pub const CTX_STABLE_PSTATE_STANDARD: u32 = 1;
pub const VA_OP_MAP: u32 = 1;
pub const VA_OP_UNMAP: u32 = 2;
pub const CHUNK_ID_IB: u32 = 1;
pub const CHUNK_ID_FENCE: u32 = 2;
pub const HW_IP_GFX: u32 = 0;
pub const HW_IP_COMPUTE: u32 = 1;
pub const INFO_HW_IP_INFO: u32 = 0x02;
pub const INFO_FW_VERSION: u32 = 0x0E;
pub const INFO_FW_GFX_ME: u32 = 0x04;
pub const INFO_FW_GFX_MEC: u32 = 0x08;
pub const INFO_NUM_BYTES_MOVED: u32 = 0x0F;
pub const INFO_DEV_INFO: u32 = 0x16;
pub const INFO_MEMORY: u32 = 0x19;
pub const INFO_SENSOR: u32 = 0x1D;
pub const INFO_SENSOR_GFX_SCLK: u32 = 1;
pub const INFO_SENSOR_GFX_MCLK: u32 = 2;
pub const INFO_SENSOR_GPU_TEMP: u32 = 3;
pub const INFO_SENSOR_GPU_LOAD: u32 = 4;
pub const INFO_SENSOR_GPU_AVG_POWER: u32 = 5;
pub const INFO_SENSOR_PEAK_PSTATE_GFX_SCLK: u32 = 0xA;
pub const INFO_GPUVM_FAULT: u32 = 0x23;
pub const IDS_FLAGS_FUSION: u64 = 1;

/// Declares C structs, and lists their layouts for the test that compares them with the header.
macro_rules! c_structs {
    ($($name:ident = $c_name:literal { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[doc = concat!("`struct ", $c_name, "`.")]
            #[repr(C)]
            #[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
            pub struct $name { $(pub $field: $type),* }
        )*

        #[cfg(test)]
        pub(crate) const LAYOUTS: &[crate::sys::header_tests::Layout] = &[$(crate::sys::header_tests::Layout {
            c_name: $c_name,
            size: size_of::<$name>(),
            fields: &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),*],
        }),*];
    };
}

pub(super) use c_structs;

c_structs! {
    GemCreate = "drm_amdgpu_gem_create_in" { bo_size: u64, alignment: u64, domains: u64, domain_flags: u64 }
    GemCreateOut = "drm_amdgpu_gem_create_out" { handle: u32, _pad: u32 }
    GemMmap = "drm_amdgpu_gem_mmap_in" { handle: u32, _pad: u32 }
    GemMmapOut = "drm_amdgpu_gem_mmap_out" { addr_ptr: u64 }
    GemVa = "drm_amdgpu_gem_va" {
        handle: u32, _pad: u32, operation: u32, flags: u32, va_address: u64, offset_in_bo: u64, map_size: u64,
    }
    Ctx = "drm_amdgpu_ctx_in" { op: u32, flags: u32, ctx_id: u32, priority: i32 }
    Cs = "drm_amdgpu_cs_in" { ctx_id: u32, bo_list_handle: u32, num_chunks: u32, flags: u32, chunks: u64 }
    CsOut = "drm_amdgpu_cs_out" { handle: u64 }
    Chunk = "drm_amdgpu_cs_chunk" { chunk_id: u32, length_dw: u32, chunk_data: u64 }
    ChunkIb = "drm_amdgpu_cs_chunk_ib" {
        _pad: u32, flags: u32, va_start: u64, ib_bytes: u32, ip_type: u32, ip_instance: u32, ring: u32,
    }
    ChunkFence = "drm_amdgpu_cs_chunk_fence" { handle: u32, offset: u32 }
    WaitCs = "drm_amdgpu_wait_cs_in" {
        handle: u64, timeout: u64, ip_type: u32, ip_instance: u32, ring: u32, ctx_id: u32,
    }
    WaitCsOut = "drm_amdgpu_wait_cs_out" { status: u64 }
    Info = "drm_amdgpu_info" { return_pointer: u64, return_size: u32, query: u32, query_fw: [u32; 4] }
    InfoHwIp = "drm_amdgpu_info_hw_ip" {
        hw_ip_version_major: u32, hw_ip_version_minor: u32, capabilities_flags: u64,
        ib_start_alignment: u32, ib_size_alignment: u32, available_rings: u32, ip_discovery_version: u32,
    }
    InfoFirmware = "drm_amdgpu_info_firmware" { ver: u32, feature: u32 }
    HeapInfo = "drm_amdgpu_heap_info" {
        total_heap_size: u64, usable_heap_size: u64, heap_usage: u64, max_allocation: u64,
    }
    MemoryInfo = "drm_amdgpu_memory_info" { vram: HeapInfo, cpu_accessible_vram: HeapInfo, gtt: HeapInfo }
    InfoGpuvmFault = "drm_amdgpu_info_gpuvm_fault" { addr: u64, status: u32, vmhub: u32 }
    // Only its beginning: the kernel copies no more than is asked for.
    InfoDevice = "drm_amdgpu_info_device" {
        device_id: u32, chip_rev: u32, external_rev: u32, pci_rev: u32, family: u32,
        num_shader_engines: u32, num_shader_arrays_per_engine: u32, gpu_counter_freq: u32,
        max_engine_clock: u64, max_memory_clock: u64, cu_active_number: u32, cu_ao_mask: u32,
        cu_bitmap: [[u32; 4]; 4], enabled_rb_pipes_mask: u32, num_rb_pipes: u32, num_hw_gfx_contexts: u32,
        _pcie_gen: u32, ids_flags: u64, virtual_address_offset: u64, virtual_address_max: u64,
        virtual_address_alignment: u32, pte_fragment_size: u32,
    }
}

//! The structs of `drm.h`, `amdgpu_drm.h` and `sync_file.h`, under the kernel's field names.
//!
//! A field that begins with `_` is padding, or is newer than the oldest header that the test supports.

use bytemuck::{Pod, Zeroable};

macro_rules! structs {
    ($($name:ident = $c_name:literal { $($field:ident: $type:ty),+ $(,)? })+) => {
        $(
            #[doc = concat!("`struct ", $c_name, "`.")]
            #[repr(C)]
            #[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
            pub(super) struct $name { $(pub $field: $type),+ }
        )+

        /// Each field's C struct, name, offset and size.
        #[cfg(test)]
        const FIELDS: &[(&str, &str, usize, usize)] =
            &[$($(($c_name, stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>()),)+)+];
    };
}

structs! {
    Version = "drm_version" {
        version_major: i32, version_minor: i32, version_patchlevel: i32, _pad: u32, name_len: u64,
        name: u64, date_len: u64, date: u64, desc_len: u64, desc: u64,
    }
    GetCap = "drm_get_cap" {
        capability: u64, value: u64,
    }
    GemCreate = "drm_amdgpu_gem_create_in" {
        bo_size: u64, alignment: u64, domains: u64, domain_flags: u64,
    }
    GemUserptr = "drm_amdgpu_gem_userptr" {
        addr: u64, size: u64, flags: u32, handle: u32,
    }
    GemMetadata = "drm_amdgpu_gem_metadata" {
        handle: u32, op: u32, data: [[u32; 10]; 7],
    }
    GemWaitIdle = "drm_amdgpu_gem_wait_idle_in" {
        handle: u32, flags: u32, timeout: u64,
    }
    GemVa = "drm_amdgpu_gem_va" {
        handle: u32, _pad: u32, operation: u32, flags: u32, va_address: u64, offset_in_bo: u64,
        map_size: u64,
    }
    Ctx = "drm_amdgpu_ctx_in" {
        op: u32, flags: u32, ctx_id: u32, priority: i32,
    }
    BoList = "drm_amdgpu_bo_list_in" {
        operation: u32, list_handle: u32, bo_number: u32, bo_info_size: u32, bo_info_ptr: u64,
    }
    Cs = "drm_amdgpu_cs_in" {
        ctx_id: u32, bo_list_handle: u32, num_chunks: u32, flags: u32, chunks: u64,
    }
    Chunk = "drm_amdgpu_cs_chunk" {
        chunk_id: u32, length_dw: u32, chunk_data: u64,
    }
    ChunkIb = "drm_amdgpu_cs_chunk_ib" {
        _pad: u32, flags: u32, va_start: u64, ib_bytes: u32, ip_type: u32, ip_instance: u32,
        ring: u32,
    }
    ChunkFence = "drm_amdgpu_cs_chunk_fence" {
        handle: u32, offset: u32,
    }
    ChunkDependency = "drm_amdgpu_cs_chunk_dep" {
        ip_type: u32, ip_instance: u32, ring: u32, ctx_id: u32, handle: u64,
    }
    ChunkSyncobj = "drm_amdgpu_cs_chunk_syncobj" {
        handle: u32, flags: u32, point: u64,
    }
    WaitCs = "drm_amdgpu_wait_cs_in" {
        handle: u64, timeout: u64, ip_type: u32, ip_instance: u32, ring: u32, ctx_id: u32,
    }
    JobName = "drm_amdgpu_fence" {
        ctx_id: u32, ip_type: u32, ip_instance: u32, ring: u32, seq_no: u64,
    }
    WaitFences = "drm_amdgpu_wait_fences_in" {
        fences: u64, fence_count: u32, wait_all: u32, timeout_ns: u64,
    }
    Info = "drm_amdgpu_info" {
        return_pointer: u64, return_size: u32, query: u32, read_mmr_reg: [u32; 4],
    }
    HwIp = "drm_amdgpu_info_hw_ip" {
        hw_ip_version_major: u32, hw_ip_version_minor: u32, capabilities_flags: u64,
        ib_start_alignment: u32, ib_size_alignment: u32, available_rings: u32,
        _ip_discovery_version: u32,
    }
    HeapInfo = "drm_amdgpu_heap_info" {
        total_heap_size: u64, usable_heap_size: u64, heap_usage: u64, max_allocation: u64,
    }
    Device = "drm_amdgpu_info_device" {
        device_id: u32, chip_rev: u32, external_rev: u32, pci_rev: u32, family: u32,
        num_shader_engines: u32, num_shader_arrays_per_engine: u32, gpu_counter_freq: u32,
        max_engine_clock: u64, max_memory_clock: u64, cu_active_number: u32, cu_ao_mask: u32,
        cu_bitmap: [[u32; 4]; 4], enabled_rb_pipes_mask: u32, num_rb_pipes: u32,
        num_hw_gfx_contexts: u32, _pcie_gen: u32, ids_flags: u64, virtual_address_offset: u64,
        virtual_address_max: u64, virtual_address_alignment: u32, pte_fragment_size: u32,
        gart_page_size: u32, ce_ram_size: u32, vram_type: u32, vram_bit_width: u32,
        vce_harvest_config: u32, gc_double_offchip_lds_buf: u32, _ngg_buffers: [u64; 6],
        wave_front_size: u32, num_shader_visible_vgprs: u32, num_cu_per_sh: u32,
        num_tcc_blocks: u32, gs_vgt_table_depth: u32, gs_prim_buffer_depth: u32,
        max_gs_waves_per_vgt: u32, _pcie_num_lanes: u32, cu_ao_bitmap: [[u32; 4]; 4],
        high_va_offset: u64, high_va_max: u64, pa_sc_tile_steering_override: u32, _pad: u32,
        tcc_disabled_mask: u64,
    }
    SyncobjCreate = "drm_syncobj_create" {
        handle: u32, flags: u32,
    }
    SyncobjHandle = "drm_syncobj_handle" {
        handle: u32, flags: u32, fd: i32, pad: u32,
    }
    SyncobjTransfer = "drm_syncobj_transfer" {
        src_handle: u32, dst_handle: u32, src_point: u64, dst_point: u64, flags: u32, pad: u32,
    }
    SyncobjWait = "drm_syncobj_wait" {
        handles: u64, timeout_nsec: i64, count_handles: u32, flags: u32, first_signaled: u32,
        pad: u32,
    }
    SyncobjTimelineWait = "drm_syncobj_timeline_wait" {
        handles: u64, points: u64, timeout_nsec: i64, count_handles: u32, flags: u32,
        first_signaled: u32, pad: u32,
    }
    SyncobjArray = "drm_syncobj_array" {
        handles: u64, count_handles: u32, pad: u32,
    }
    SyncobjTimelineArray = "drm_syncobj_timeline_array" {
        handles: u64, points: u64, count_handles: u32, flags: u32,
    }
    SyncMerge = "sync_merge_data" {
        name: [u8; 32], fd2: i32, fence: i32, flags: u32, pad: u32,
    }
    SyncFileInfo = "sync_file_info" {
        name: [u8; 32], status: i32, flags: u32, num_fences: u32, pad: u32, sync_fence_info: u64,
    }
    SyncFenceInfo = "sync_fence_info" {
        obj_name: [u8; 32], driver_name: [u8; 32], status: i32, flags: u32, timestamp_ns: u64,
    }
}

/// The input of `union drm_amdgpu_fence_to_handle`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct FenceToHandle {
    pub fence: JobName,
    pub what: u32,
    pub _pad: u32,
}

/// The end of `struct drm_amdgpu_info_device`, which follows [`Device`] since DRM 3.50.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(super) struct DeviceCaches {
    pub min_engine_clock: u64,
    pub min_memory_clock: u64,
    pub tcp_cache_size: u32,
    pub num_sqc_per_wgp: u32,
    pub sqc_data_cache_size: u32,
    pub sqc_inst_cache_size: u32,
    pub gl1c_cache_size: u32,
    pub gl2c_cache_size: u32,
    pub mall_size: u64,
    pub _rest: [u32; 6],
}

const _: () = assert!(size_of::<Device>() + size_of::<DeviceCaches>() == 440);

#[cfg(test)]
mod tests {
    use std::fmt::Write as _;
    use std::process::Command;

    use super::FIELDS;
    use crate::kernel::{IOCTLS, absent};

    #[test]
    fn layouts_and_ioctl_numbers_are_those_of_the_system_headers() {
        let mut source = String::from(
            "#include <stddef.h>\n#include <libdrm/amdgpu_drm.h>\n#include <linux/sync_file.h>\n",
        );
        for (name, field, offset, size) in FIELDS.iter().filter(|field| !field.1.starts_with('_')) {
            let place = format!("offsetof(struct {name}, {field}) == {offset}");
            let width = format!("sizeof(((struct {name} *)0)->{field}) == {size}");
            writeln!(
                source,
                "_Static_assert({place} && {width}, \"{name}.{field}\");"
            )
            .unwrap();
        }
        let handled = IOCTLS.iter().map(|&(number, name, _)| (number, name));
        let all = handled.chain([absent::IOCTLS, absent::PRIMARY_IOCTLS].concat());
        // The oldest header lacks `SYNCOBJ_EVENTFD`.
        for (number, name) in all.filter(|&(number, _)| number < 0xcf) {
            let driver = if (0x40..0xa0).contains(&number) {
                "AMDGPU_"
            } else {
                ""
            };
            writeln!(
                source,
                "_Static_assert(_IOC_NR(DRM_IOCTL_{driver}{name}) == {number}, \"{name}\");"
            )
            .unwrap();
        }
        let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
        std::fs::write(&file, source).unwrap();
        let output = Command::new("cc")
            .arg("-fsyntax-only")
            .arg(file.path())
            .output()
            .expect("a C compiler");
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

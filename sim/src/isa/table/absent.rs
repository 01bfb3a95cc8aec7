//! The opcodes that the chips have and the simulator lacks. Only their names are known, so that
//! meeting one is not taken for the client's mistake.

use std::ops::RangeInclusive;

use super::{Encoding, Row, Table};
use crate::isa::{Generation, Op};
use {Encoding::*, Generation::*};

/// Consecutive opcodes: the first number, the start of every name, and the rest of each. A `-`
/// skips a number.
type Run = (
    Encoding,
    RangeInclusive<Generation>,
    u32,
    &'static str,
    &'static str,
);

#[rustfmt::skip]
const RUNS: &[Run] = &[
    (Sop1, Gfx9..=Gfx9, 31, "", "s_rfe_b64"),
    (Sop1, Gfx9..=Gfx9, 46, "s_", "cbranch_join - - - set_gpr_idx_idx"),
    (Sop1, Gfx10_1..=Gfx10_3, 34, "", "s_rfe_b64"),
    (Sop1, Gfx10_1..=Gfx10_3, 73, "", "s_movrelsd_2_b32"),
    (Sop1, Gfx11..=Gfx12, 68, "", "s_movrelsd_2_b32"),
    (Sop1, Gfx11..=Gfx12, 74, "", "s_rfe_b64"),
    (Sop1, Gfx12..=Gfx12, 80, "s_", "get_barrier_state barrier_init barrier_join alloc_vgpr"),
    (Sop2, Gfx9..=Gfx9, 41, "s_", "cbranch_g_fork - rfe_restore_b64"),
    (Sopk, Gfx9..=Gfx9, 16, "", "s_cbranch_i_fork"),
    (Sopk, Gfx9..=Gfx9, 21, "", "s_call_b64"),
    (Sopk, Gfx10_1..=Gfx10_3, 22, "", "s_call_b64"),
    (Sopk, Gfx10_1..=Gfx10_3, 27, "s_subvector_loop_", "begin end"),
    (Sopk, Gfx11..=Gfx11_5, 22, "s_subvector_loop_", "begin end"),
    (Sopk, Gfx11..=Gfx12, 20, "", "s_call_b64"),
    (Sopc, Gfx9..=Gfx9, 16, "", "s_setvskip"),
    (Sopp, Gfx9..=Gfx9, 29, "", "s_set_gpr_idx_mode"),
    (Sopp, Gfx9..=Gfx10_3, 11, "", "s_setkill"),
    (Sopp, Gfx9..=Gfx10_3, 17, "", "s_sendmsghalt"),
    (Sopp, Gfx9..=Gfx10_3, 23, "s_", "cbranch_cdbgsys cbranch_cdbguser cbranch_cdbgsys_or_user \
        cbranch_cdbgsys_and_user endpgm_saved - - endpgm_ordered_ps_done"),
    (Sopp, Gfx11..=Gfx11_5, 39, "s_cbranch_", "cdbgsys cdbguser cdbgsys_or_user cdbgsys_and_user"),
    (Sopp, Gfx11..=Gfx11_5, 50, "", "s_endpgm_ordered_ps_done"),
    (Sopp, Gfx11..=Gfx12, 1, "", "s_setkill"),
    (Sopp, Gfx11..=Gfx12, 11, "", "s_wait_event"),
    (Sopp, Gfx11..=Gfx12, 49, "", "s_endpgm_saved"),
    (Sopp, Gfx11..=Gfx12, 55, "", "s_sendmsghalt"),
    (Sopp, Gfx12..=Gfx12, 21, "", "s_barrier_leave"),
    (Smem, Gfx9..=Gfx10_1, 5, "s_scratch_load_", "dword dwordx2 dwordx4"),
    (Smem, Gfx9..=Gfx10_1, 16, "s_", "store_dword store_dwordx2 store_dwordx4 - - scratch_store_dword \
        scratch_store_dwordx2 scratch_store_dwordx4 buffer_store_dword buffer_store_dwordx2 buffer_store_dwordx4"),
    (Smem, Gfx9..=Gfx10_1, 40, "s_dcache_", "discard discard_x2"),
    (Smem, Gfx9..=Gfx10_1, 64, "s_buffer_atomic_", "swap cmpswap add sub smin umin smax umax and or xor inc dec"),
    (Smem, Gfx9..=Gfx10_1, 96, "s_buffer_atomic_", "swap_x2 cmpswap_x2 add_x2 sub_x2 smin_x2 umin_x2 smax_x2 umax_x2 \
        and_x2 or_x2 xor_x2 inc_x2 dec_x2"),
    (Smem, Gfx9..=Gfx10_1, 128, "s_atomic_", "swap cmpswap add sub smin umin smax umax and or xor inc dec"),
    (Smem, Gfx9..=Gfx10_1, 160, "s_atomic_", "swap_x2 cmpswap_x2 add_x2 sub_x2 smin_x2 umin_x2 smax_x2 umax_x2 \
        and_x2 or_x2 xor_x2 inc_x2 dec_x2"),
    (Smem, Gfx9..=Gfx10_3, 38, "s_atc_", "probe probe_buffer"),
    (Smem, Gfx10_1..=Gfx10_1, 42, "", "s_get_waveid_in_workgroup"),
    (Smem, Gfx11..=Gfx12, 34, "s_atc_", "probe probe_buffer"),
    (Vop1, Gfx9..=Gfx9, 55, "", "v_screen_partition_4se_b32"),
    (Vop1, Gfx9..=Gfx9, 75, "v_", "exp_legacy_f32 log_legacy_f32"),
    (Vop1, Gfx10_1..=Gfx12, 68, "v_movrelsd_", "b32 - - - 2_b32"),
    (Vop1, Gfx10_1..=Gfx12, 104, "", "v_swaprel_b32"),
    (Vop3, Gfx9..=Gfx9, 496, "", "v_cvt_pkaccum_u8_f32"),
    (Vop3, Gfx9..=Gfx9, 624, "v_interp_", "p1_f32 p2_f32 mov_f32 - p1ll_f16 p1lv_f16 p2_legacy_f16 p2_f16"),
    (Vop3, Gfx10_1..=Gfx10_3, 512, "v_interp_", "p1_f32 p2_f32 mov_f32"),
    (Vop3, Gfx10_1..=Gfx10_3, 834, "v_interp_", "p1ll_f16 p1lv_f16"),
    (Vop3, Gfx10_1..=Gfx10_3, 858, "", "v_interp_p2_f16"),
    (Vop3, Gfx12..=Gfx12, 875, "v_cvt_sr_", "fp8_f32 bf8_f32"),
    (Vop3p, Gfx12..=Gfx12, 80, "v_swmmac_", "f32_16x16x32_f16 f32_16x16x32_bf16 f16_16x16x32_f16 bf16_16x16x32_bf16 \
        i32_16x16x32_iu8 i32_16x16x32_iu4 i32_16x16x64_iu4 f32_16x16x32_fp8_fp8 f32_16x16x32_fp8_bf8 \
        f32_16x16x32_bf8_fp8 f32_16x16x32_bf8_bf8"),
    (Ds, Gfx9..=Gfx9, 29, "", "ds_write_addtid_b32"),
    (Ds, Gfx9..=Gfx9, 152, "ds_gws_", "sema_release_all init sema_v sema_br sema_p barrier"),
    (Ds, Gfx9..=Gfx9, 182, "", "ds_read_addtid_b32"),
    (Ds, Gfx9..=Gfx9, 191, "", "ds_ordered_count"),
    (Ds, Gfx9..=Gfx10_1, 128, "ds_", "add_src2_u32 sub_src2_u32 rsub_src2_u32 inc_src2_u32 dec_src2_u32 min_src2_i32 \
        max_src2_i32 min_src2_u32 max_src2_u32 and_src2_b32 or_src2_b32 xor_src2_b32 - write_src2_b32"),
    (Ds, Gfx9..=Gfx10_1, 146, "ds_", "min_src2_f32 max_src2_f32 - add_src2_f32"),
    (Ds, Gfx9..=Gfx10_1, 192, "ds_", "add_src2_u64 sub_src2_u64 rsub_src2_u64 inc_src2_u64 dec_src2_u64 min_src2_i64 \
        max_src2_i64 min_src2_u64 max_src2_u64 and_src2_b64 or_src2_b64 xor_src2_b64 - write_src2_b64"),
    (Ds, Gfx9..=Gfx10_1, 210, "ds_", "min_src2_f64 max_src2_f64"),
    (Ds, Gfx9..=Gfx10_3, 17, "", "ds_cmpst_f32"),
    (Ds, Gfx9..=Gfx10_3, 49, "", "ds_cmpst_rtn_f32"),
    (Ds, Gfx9..=Gfx10_3, 81, "", "ds_cmpst_f64"),
    (Ds, Gfx9..=Gfx10_3, 113, "", "ds_cmpst_rtn_f64"),
    (Ds, Gfx9..=Gfx11_5, 52, "", "ds_wrap_rtn_b32"),
    (Ds, Gfx9..=Gfx12, 2, "", "ds_rsub_u32"),
    (Ds, Gfx9..=Gfx12, 12, "", "ds_mskor_b32"),
    (Ds, Gfx9..=Gfx12, 20, "", "ds_nop"),
    (Ds, Gfx9..=Gfx12, 34, "", "ds_rsub_rtn_u32"),
    (Ds, Gfx9..=Gfx12, 44, "", "ds_mskor_rtn_b32"),
    (Ds, Gfx9..=Gfx12, 66, "", "ds_rsub_u64"),
    (Ds, Gfx9..=Gfx12, 76, "", "ds_mskor_b64"),
    (Ds, Gfx9..=Gfx12, 98, "", "ds_rsub_rtn_u64"),
    (Ds, Gfx9..=Gfx12, 108, "", "ds_mskor_rtn_b64"),
    (Ds, Gfx9..=Gfx12, 126, "", "ds_condxchg32_rtn_b64"),
    (Ds, Gfx10_1..=Gfx10_3, 176, "ds_", "write_addtid_b32 read_addtid_b32"),
    (Ds, Gfx10_1..=Gfx11_5, 24, "ds_gws_", "sema_release_all init sema_v sema_br sema_p barrier"),
    (Ds, Gfx10_1..=Gfx11_5, 63, "", "ds_ordered_count"),
    (Ds, Gfx11..=Gfx11_5, 17, "", "ds_cmpstore_f32"),
    (Ds, Gfx11..=Gfx11_5, 49, "", "ds_cmpstore_rtn_f32"),
    (Ds, Gfx11..=Gfx11_5, 81, "", "ds_cmpstore_f64"),
    (Ds, Gfx11..=Gfx11_5, 113, "", "ds_cmpstore_rtn_f64"),
    (Ds, Gfx11..=Gfx11_5, 122, "ds_", "add_gs_reg_rtn sub_gs_reg_rtn"),
    (Ds, Gfx11..=Gfx11_5, 173, "", "ds_bvh_stack_rtn_b32"),
    (Ds, Gfx11..=Gfx12, 176, "ds_", "store_addtid_b32 load_addtid_b32"),
    (Ds, Gfx12..=Gfx12, 224, "ds_bvh_stack_", "push4_pop1_rtn_b32 push8_pop1_rtn_b32 push8_pop2_rtn_b64"),
    (Flat, Gfx10_1..=Gfx10_3, 62, "", "flat_atomic_fcmpswap"),
    (Flat, Gfx10_1..=Gfx10_3, 94, "", "flat_atomic_fcmpswap_x2"),
    (Flat, Gfx11..=Gfx11_5, 80, "", "flat_atomic_cmpswap_f32"),
    (Global, Gfx10_1..=Gfx10_3, 62, "", "global_atomic_fcmpswap"),
    (Global, Gfx10_1..=Gfx10_3, 94, "", "global_atomic_fcmpswap_x2"),
    (Global, Gfx10_3..=Gfx10_3, 22, "global_", "load_dword_addtid store_dword_addtid"),
    (Global, Gfx11..=Gfx11_5, 80, "", "global_atomic_cmpswap_f32"),
    (Global, Gfx11..=Gfx12, 40, "global_", "load_addtid_b32 store_addtid_b32"),
    (Global, Gfx12..=Gfx12, 83, "global_", "load_block store_block"),
    (Global, Gfx12..=Gfx12, 115, "", "global_atomic_ordered_add_b64"),
    (Scratch, Gfx12..=Gfx12, 83, "scratch_", "load_block store_block"),
    (Buffer, Gfx9..=Gfx9, 8, "buffer_", "load_format_d16_x load_format_d16_xy load_format_d16_xyz \
        load_format_d16_xyzw store_format_d16_x store_format_d16_xy store_format_d16_xyz store_format_d16_xyzw"),
    (Buffer, Gfx9..=Gfx9, 61, "", "buffer_store_lds_dword"),
    (Buffer, Gfx9..=Gfx10_3, 38, "buffer_", "load_format_d16_hi_x store_format_d16_hi_x"),
    (Buffer, Gfx9..=Gfx12, 0, "buffer_", "load_format_x load_format_xy load_format_xyz load_format_xyzw \
        store_format_x store_format_xy store_format_xyz store_format_xyzw"),
    (Buffer, Gfx10_1..=Gfx10_3, 62, "", "buffer_atomic_fcmpswap"),
    (Buffer, Gfx10_1..=Gfx10_3, 94, "", "buffer_atomic_fcmpswap_x2"),
    (Buffer, Gfx10_1..=Gfx10_3, 128, "buffer_", "load_format_d16_x load_format_d16_xy load_format_d16_xyz \
        load_format_d16_xyzw store_format_d16_x store_format_d16_xy store_format_d16_xyz store_format_d16_xyzw"),
    (Buffer, Gfx11..=Gfx11_5, 80, "", "buffer_atomic_cmpswap_f32"),
    (Buffer, Gfx11..=Gfx12, 8, "buffer_", "load_d16_format_x load_d16_format_xy load_d16_format_xyz \
        load_d16_format_xyzw store_d16_format_x store_d16_format_xy store_d16_format_xyz store_d16_format_xyzw"),
    (Buffer, Gfx11..=Gfx12, 38, "buffer_", "load_d16_hi_format_x store_d16_hi_format_x"),
    (Buffer, Gfx12..=Gfx12, 128, "tbuffer_", "load_format_x load_format_xy load_format_xyz load_format_xyzw \
        store_format_x store_format_xy store_format_xyz store_format_xyzw load_d16_format_x load_d16_format_xy \
        load_d16_format_xyz load_d16_format_xyzw store_d16_format_x store_d16_format_xy store_d16_format_xyz \
        store_d16_format_xyzw"),
    (TypedBuffer, Gfx9..=Gfx10_3, 8, "tbuffer_", "load_format_d16_x load_format_d16_xy load_format_d16_xyz \
        load_format_d16_xyzw store_format_d16_x store_format_d16_xy store_format_d16_xyz store_format_d16_xyzw"),
    (TypedBuffer, Gfx9..=Gfx11_5, 0, "tbuffer_", "load_format_x load_format_xy load_format_xyz load_format_xyzw \
        store_format_x store_format_xy store_format_xyz store_format_xyzw"),
    (TypedBuffer, Gfx11..=Gfx11_5, 8, "tbuffer_", "load_d16_format_x load_d16_format_xy load_d16_format_xyz \
        load_d16_format_xyzw store_d16_format_x store_d16_format_xy store_d16_format_xyz store_d16_format_xyzw"),
    (Image, Gfx9..=Gfx9, 16, "image_atomic_", "swap cmpswap add sub"),
    (Image, Gfx9..=Gfx9, 66, "", "image_gather4h"),
    (Image, Gfx9..=Gfx10_3, 8, "image_", "store store_mip store_pck store_mip_pck - - get_resinfo"),
    (Image, Gfx9..=Gfx10_3, 20, "image_", "atomic_smin atomic_umin atomic_smax atomic_umax atomic_and atomic_or \
        atomic_xor atomic_inc atomic_dec - - - sample sample_cl sample_d sample_d_cl sample_l sample_b sample_b_cl \
        sample_lz sample_c sample_c_cl sample_c_d sample_c_d_cl sample_c_l sample_c_b sample_c_b_cl sample_c_lz \
        sample_o sample_cl_o sample_d_o sample_d_cl_o sample_l_o sample_b_o sample_b_cl_o sample_lz_o sample_c_o \
        sample_c_cl_o sample_c_d_o sample_c_d_cl_o sample_c_l_o sample_c_b_o sample_c_b_cl_o sample_c_lz_o gather4 \
        gather4_cl - - gather4_l gather4_b gather4_b_cl gather4_lz gather4_c gather4_c_cl - - gather4_c_l \
        gather4_c_b gather4_c_b_cl gather4_c_lz gather4_o gather4_cl_o - - gather4_l_o gather4_b_o gather4_b_cl_o \
        gather4_lz_o gather4_c_o gather4_c_cl_o - - gather4_c_l_o gather4_c_b_o gather4_c_b_cl_o gather4_c_lz_o \
        get_lod"),
    (Image, Gfx9..=Gfx10_3, 104, "image_sample_", "cd cd_cl c_cd c_cd_cl cd_o cd_cl_o c_cd_o c_cd_cl_o"),
    (Image, Gfx9..=Gfx12, 0, "image_", "load load_mip load_pck load_pck_sgn load_mip_pck load_mip_pck_sgn"),
    (Image, Gfx10_1..=Gfx10_3, 15, "image_atomic_", "swap cmpswap add sub"),
    (Image, Gfx10_1..=Gfx10_3, 29, "image_atomic_", "fcmpswap fmin fmax"),
    (Image, Gfx10_1..=Gfx10_3, 97, "", "image_gather4h"),
    (Image, Gfx10_1..=Gfx10_3, 162, "image_sample_d_", "g16 cl_g16"),
    (Image, Gfx10_1..=Gfx10_3, 170, "image_sample_c_d_", "g16 cl_g16"),
    (Image, Gfx10_1..=Gfx10_3, 178, "image_sample_d_", "o_g16 cl_o_g16"),
    (Image, Gfx10_1..=Gfx10_3, 186, "image_sample_c_d_", "o_g16 cl_o_g16"),
    (Image, Gfx10_1..=Gfx10_3, 232, "image_sample_", "cd_g16 cd_cl_g16 c_cd_g16 c_cd_cl_g16 cd_o_g16 cd_cl_o_g16 \
        c_cd_o_g16 c_cd_cl_o_g16"),
    (Image, Gfx10_3..=Gfx10_3, 128, "", "image_msaa_load"),
    (Image, Gfx10_3..=Gfx10_3, 230, "image_", "bvh_intersect_ray bvh64_intersect_ray"),
    (Image, Gfx11..=Gfx11_5, 12, "image_atomic_", "add sub smin umin smax umax - - - inc dec"),
    (Image, Gfx11..=Gfx12, 6, "image_", "store store_mip store_pck store_mip_pck atomic_swap atomic_cmpswap"),
    (Image, Gfx11..=Gfx12, 18, "image_", "atomic_and atomic_or atomic_xor - - get_resinfo msaa_load \
        bvh_intersect_ray bvh64_intersect_ray sample sample_d sample_l sample_b sample_lz sample_c sample_c_d \
        sample_c_l sample_c_b sample_c_lz sample_o sample_d_o sample_l_o sample_b_o sample_lz_o sample_c_o \
        sample_c_d_o sample_c_l_o sample_c_b_o sample_c_lz_o gather4 gather4_l gather4_b gather4_lz gather4_c \
        gather4_c_lz gather4_o gather4_lz_o gather4_c_lz_o get_lod sample_d_g16 sample_c_d_g16 sample_d_o_g16 \
        sample_c_d_o_g16 - - - sample_cl sample_d_cl sample_b_cl sample_c_cl sample_c_d_cl sample_c_b_cl sample_cl_o \
        sample_d_cl_o sample_b_cl_o sample_c_cl_o sample_c_d_cl_o sample_c_b_cl_o"),
    (Image, Gfx11..=Gfx12, 84, "image_sample_", "c_d_cl_g16 d_cl_o_g16 c_d_cl_o_g16"),
    (Image, Gfx11..=Gfx12, 95, "image_", "sample_d_cl_g16 gather4_cl gather4_b_cl gather4_c_cl gather4_c_l \
        gather4_c_b gather4_c_b_cl"),
    (Image, Gfx11..=Gfx12, 144, "", "image_gather4h"),
    (Image, Gfx12..=Gfx12, 12, "image_atomic_", "add_uint sub_uint min_int min_uint max_int max_uint - - - inc_uint \
        dec_uint"),
    (Image, Gfx12..=Gfx12, 128, "image_", "bvh_dual_intersect_ray bvh8_intersect_ray - atomic_add_flt atomic_min_flt \
        atomic_max_flt atomic_pk_add_f16 atomic_pk_add_bf16"),
    (Export, Gfx9..=Gfx11_5, 0, "", "exp"),
    (Export, Gfx12..=Gfx12, 0, "", "export"),
    (Interpolation, Gfx9..=Gfx10_3, 0, "v_interp_", "p1_f32 - mov_f32"),
    (Interpolation, Gfx9..=Gfx12, 1, "", "v_interp_p2_f32"),
    (Interpolation, Gfx11..=Gfx12, 0, "v_interp_", "p10_f32 - p10_f16_f32 p2_f16_f32 p10_rtz_f16_f32 \
        p2_rtz_f16_f32"),
    (LdsDirect, Gfx11..=Gfx11_5, 0, "lds_", "param_load direct_load"),
    (LdsDirect, Gfx12..=Gfx12, 0, "ds_", "param_load direct_load"),
];

pub(super) fn add_runs(table: &mut Table) {
    for (encoding, generations, first, prefix, names) in RUNS {
        if generations.contains(&table.generation) {
            for (number, name) in (*first..)
                .zip(names.split(' '))
                .filter(|&(_, name)| name != "-")
            {
                let row = Row::new(name, [number; 4], Op::Absent, &[]);
                table.add(*encoding, [prefix, name].concat(), &row);
            }
        }
    }
}

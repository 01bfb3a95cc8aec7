//! Memory and LDS. The types are those of the data; a load's says how it is extended.

use super::{Row, X, lane, memory, nothing};
use crate::isa::{AtomicOp::*, Form::*, Generation::*, Type::*};
use crate::isa::{LaneOp as L, MemoryOp as M};

/// A load with a `U64` source takes an address; the others take a buffer descriptor.
#[rustfmt::skip]
pub(super) const SMEM: &[Row] = &[
    memory("s_load_dword", [0, 0, 0, 0], M::Load(4), &[U32, U64]).renamed(Gfx11, "s_load_b32"),
    memory("s_load_dwordx2", [1, 1, 1, 1], M::Load(8), &[U32, U64]).renamed(Gfx11, "s_load_b64"),
    memory("s_load_b96", [X, X, X, 5], M::Load(12), &[U32, U64]),
    memory("s_load_dwordx4", [2, 2, 2, 2], M::Load(16), &[U32, U64]).renamed(Gfx11, "s_load_b128"),
    memory("s_load_dwordx8", [3, 3, 3, 3], M::Load(32), &[U32, U64]).renamed(Gfx11, "s_load_b256"),
    memory("s_load_dwordx16", [4, 4, 4, 4], M::Load(64), &[U32, U64]).renamed(Gfx11, "s_load_b512"),
    memory("s_load_u8", [X, X, X, 9], M::Load(1), &[U32, U64]),
    memory("s_load_i8", [X, X, X, 8], M::Load(1), &[I32, U64]),
    memory("s_load_u16", [X, X, X, 11], M::Load(2), &[U32, U64]),
    memory("s_load_i16", [X, X, X, 10], M::Load(2), &[I32, U64]),
    memory("s_buffer_load_dword", [8, 8, 8, 16], M::Load(4), &[U32]).renamed(Gfx11, "s_buffer_load_b32"),
    memory("s_buffer_load_dwordx2", [9, 9, 9, 17], M::Load(8), &[U32]).renamed(Gfx11, "s_buffer_load_b64"),
    memory("s_buffer_load_b96", [X, X, X, 21], M::Load(12), &[U32]),
    memory("s_buffer_load_dwordx4", [10, 10, 10, 18], M::Load(16), &[U32]).renamed(Gfx11, "s_buffer_load_b128"),
    memory("s_buffer_load_dwordx8", [11, 11, 11, 19], M::Load(32), &[U32]).renamed(Gfx11, "s_buffer_load_b256"),
    memory("s_buffer_load_dwordx16", [12, 12, 12, 20], M::Load(64), &[U32]).renamed(Gfx11, "s_buffer_load_b512"),
    memory("s_buffer_load_u8", [X, X, X, 25], M::Load(1), &[U32]),
    memory("s_buffer_load_i8", [X, X, X, 24], M::Load(1), &[I32]),
    memory("s_buffer_load_u16", [X, X, X, 27], M::Load(2), &[U32]),
    memory("s_buffer_load_i16", [X, X, X, 26], M::Load(2), &[I32]),
    nothing("s_dcache_inv", [32, 32, 33, 33]),
    nothing("s_gl1_inv", [X, 31, 32, X]),
];

#[rustfmt::skip]
pub(super) const DS: &[Row] = &[
    memory("ds_read_u8", [58, 58, 58, 58], M::Load(1), &[U32]).renamed(Gfx11, "ds_load_u8"),
    memory("ds_read_i8", [57, 57, 57, 57], M::Load(1), &[I32]).renamed(Gfx11, "ds_load_i8"),
    memory("ds_read_u16", [60, 60, 60, 60], M::Load(2), &[U32]).renamed(Gfx11, "ds_load_u16"),
    memory("ds_read_i16", [59, 59, 59, 59], M::Load(2), &[I32]).renamed(Gfx11, "ds_load_i16"),
    memory("ds_read_b32", [54, 54, 54, 54], M::Load(4), &[U32]).renamed(Gfx11, "ds_load_b32"),
    memory("ds_read_b64", [118, 118, 118, 118], M::Load(8), &[U32]).renamed(Gfx11, "ds_load_b64"),
    memory("ds_read_b96", [254, 254, 254, 254], M::Load(12), &[U32]).renamed(Gfx11, "ds_load_b96"),
    memory("ds_read_b128", [255, 255, 255, 255], M::Load(16), &[U32]).renamed(Gfx11, "ds_load_b128"),
    memory("ds_read_u8_d16", [86, 162, 162, 162], M::Load(1), &[U32]).with(LowHalf).renamed(Gfx11, "ds_load_u8_d16"),
    memory("ds_read_i8_d16", [88, 164, 164, 164], M::Load(1), &[I32]).with(LowHalf).renamed(Gfx11, "ds_load_i8_d16"),
    memory("ds_read_u16_d16", [90, 166, 166, 166], M::Load(2), &[U32]).with(LowHalf).renamed(Gfx11, "ds_load_u16_d16"),
    memory("ds_read_u8_d16_hi", [87, 163, 163, 163], M::Load(1), &[U32])
        .with(HighHalf).renamed(Gfx11, "ds_load_u8_d16_hi"),
    memory("ds_read_i8_d16_hi", [89, 165, 165, 165], M::Load(1), &[I32])
        .with(HighHalf).renamed(Gfx11, "ds_load_i8_d16_hi"),
    memory("ds_read_u16_d16_hi", [91, 167, 167, 167], M::Load(2), &[U32])
        .with(HighHalf).renamed(Gfx11, "ds_load_u16_d16_hi"),
    memory("ds_write_b8", [30, 30, 30, 30], M::Store(1), &[]).renamed(Gfx11, "ds_store_b8"),
    memory("ds_write_b16", [31, 31, 31, 31], M::Store(2), &[]).renamed(Gfx11, "ds_store_b16"),
    memory("ds_write_b32", [13, 13, 13, 13], M::Store(4), &[]).renamed(Gfx11, "ds_store_b32"),
    memory("ds_write_b64", [77, 77, 77, 77], M::Store(8), &[]).renamed(Gfx11, "ds_store_b64"),
    memory("ds_write_b96", [222, 222, 222, 222], M::Store(12), &[]).renamed(Gfx11, "ds_store_b96"),
    memory("ds_write_b128", [223, 223, 223, 223], M::Store(16), &[]).renamed(Gfx11, "ds_store_b128"),
    memory("ds_write_b8_d16_hi", [84, 160, 160, 160], M::Store(1), &[])
        .with(HighHalf).renamed(Gfx11, "ds_store_b8_d16_hi"),
    memory("ds_write_b16_d16_hi", [85, 161, 161, 161], M::Store(2), &[])
        .with(HighHalf).renamed(Gfx11, "ds_store_b16_d16_hi"),
    memory("ds_read2_b32", [55, 55, 55, 55], M::LoadPair { size: 4, stride: 1 }, &[U32])
        .renamed(Gfx11, "ds_load_2addr_b32"),
    memory("ds_write2_b32", [14, 14, 14, 14], M::StorePair { size: 4, stride: 1 }, &[])
        .renamed(Gfx11, "ds_store_2addr_b32"),
    memory("ds_read2_b64", [119, 119, 119, 119], M::LoadPair { size: 8, stride: 1 }, &[U32])
        .renamed(Gfx11, "ds_load_2addr_b64"),
    memory("ds_write2_b64", [78, 78, 78, 78], M::StorePair { size: 8, stride: 1 }, &[])
        .renamed(Gfx11, "ds_store_2addr_b64"),
    memory("ds_read2st64_b32", [56, 56, 56, 56], M::LoadPair { size: 4, stride: 64 }, &[U32])
        .renamed(Gfx11, "ds_load_2addr_stride64_b32"),
    memory("ds_write2st64_b32", [15, 15, 15, 15], M::StorePair { size: 4, stride: 64 }, &[])
        .renamed(Gfx11, "ds_store_2addr_stride64_b32"),
    memory("ds_read2st64_b64", [120, 120, 120, 120], M::LoadPair { size: 8, stride: 64 }, &[U32])
        .renamed(Gfx11, "ds_load_2addr_stride64_b64"),
    memory("ds_write2st64_b64", [79, 79, 79, 79], M::StorePair { size: 8, stride: 64 }, &[])
        .renamed(Gfx11, "ds_store_2addr_stride64_b64"),
    memory("ds_add_u32", [0, 0, 0, 0], M::Atomic(Add), &[Void, U32]),
    memory("ds_add_rtn_u32", [32, 32, 32, 32], M::Atomic(Add), &[U32; 2]),
    memory("ds_sub_u32", [1, 1, 1, 1], M::Atomic(Sub), &[Void, U32]),
    memory("ds_sub_rtn_u32", [33, 33, 33, 33], M::Atomic(Sub), &[U32; 2]),
    memory("ds_min_i32", [5, 5, 5, 5], M::Atomic(Min), &[Void, I32]),
    memory("ds_min_rtn_i32", [37, 37, 37, 37], M::Atomic(Min), &[I32; 2]),
    memory("ds_min_u32", [7, 7, 7, 7], M::Atomic(Min), &[Void, U32]),
    memory("ds_min_rtn_u32", [39, 39, 39, 39], M::Atomic(Min), &[U32; 2]),
    memory("ds_max_i32", [6, 6, 6, 6], M::Atomic(Max), &[Void, I32]),
    memory("ds_max_rtn_i32", [38, 38, 38, 38], M::Atomic(Max), &[I32; 2]),
    memory("ds_max_u32", [8, 8, 8, 8], M::Atomic(Max), &[Void, U32]),
    memory("ds_max_rtn_u32", [40, 40, 40, 40], M::Atomic(Max), &[U32; 2]),
    memory("ds_and_b32", [9, 9, 9, 9], M::Atomic(And), &[Void, U32]),
    memory("ds_and_rtn_b32", [41, 41, 41, 41], M::Atomic(And), &[U32; 2]),
    memory("ds_or_b32", [10, 10, 10, 10], M::Atomic(Or), &[Void, U32]),
    memory("ds_or_rtn_b32", [42, 42, 42, 42], M::Atomic(Or), &[U32; 2]),
    memory("ds_xor_b32", [11, 11, 11, 11], M::Atomic(Xor), &[Void, U32]),
    memory("ds_xor_rtn_b32", [43, 43, 43, 43], M::Atomic(Xor), &[U32; 2]),
    memory("ds_inc_u32", [3, 3, 3, 3], M::Atomic(Increment), &[Void, U32]),
    memory("ds_inc_rtn_u32", [35, 35, 35, 35], M::Atomic(Increment), &[U32; 2]),
    memory("ds_dec_u32", [4, 4, 4, 4], M::Atomic(Decrement), &[Void, U32]),
    memory("ds_dec_rtn_u32", [36, 36, 36, 36], M::Atomic(Decrement), &[U32; 2]),
    memory("ds_add_u64", [64, 64, 64, 64], M::Atomic(Add), &[Void, U64]),
    memory("ds_add_rtn_u64", [96, 96, 96, 96], M::Atomic(Add), &[U64; 2]),
    memory("ds_sub_u64", [65, 65, 65, 65], M::Atomic(Sub), &[Void, U64]),
    memory("ds_sub_rtn_u64", [97, 97, 97, 97], M::Atomic(Sub), &[U64; 2]),
    memory("ds_min_i64", [69, 69, 69, 69], M::Atomic(Min), &[Void, I64]),
    memory("ds_min_rtn_i64", [101, 101, 101, 101], M::Atomic(Min), &[I64; 2]),
    memory("ds_max_i64", [70, 70, 70, 70], M::Atomic(Max), &[Void, I64]),
    memory("ds_max_rtn_i64", [102, 102, 102, 102], M::Atomic(Max), &[I64; 2]),
    memory("ds_min_u64", [71, 71, 71, 71], M::Atomic(Min), &[Void, U64]),
    memory("ds_min_rtn_u64", [103, 103, 103, 103], M::Atomic(Min), &[U64; 2]),
    memory("ds_max_u64", [72, 72, 72, 72], M::Atomic(Max), &[Void, U64]),
    memory("ds_max_rtn_u64", [104, 104, 104, 104], M::Atomic(Max), &[U64; 2]),
    memory("ds_and_b64", [73, 73, 73, 73], M::Atomic(And), &[Void, U64]),
    memory("ds_and_rtn_b64", [105, 105, 105, 105], M::Atomic(And), &[U64; 2]),
    memory("ds_or_b64", [74, 74, 74, 74], M::Atomic(Or), &[Void, U64]),
    memory("ds_or_rtn_b64", [106, 106, 106, 106], M::Atomic(Or), &[U64; 2]),
    memory("ds_xor_b64", [75, 75, 75, 75], M::Atomic(Xor), &[Void, U64]),
    memory("ds_xor_rtn_b64", [107, 107, 107, 107], M::Atomic(Xor), &[U64; 2]),
    memory("ds_min_f64", [82, 82, 82, 82], M::Atomic(Min), &[Void, F64]).renamed(Gfx12, "ds_min_num_f64"),
    memory("ds_min_rtn_f64", [114, 114, 114, 114], M::Atomic(Min), &[F64; 2]).renamed(Gfx12, "ds_min_num_rtn_f64"),
    memory("ds_max_f64", [83, 83, 83, 83], M::Atomic(Max), &[Void, F64]).renamed(Gfx12, "ds_max_num_f64"),
    memory("ds_max_rtn_f64", [115, 115, 115, 115], M::Atomic(Max), &[F64; 2]).renamed(Gfx12, "ds_max_num_rtn_f64"),
    memory("ds_wrxchg_rtn_b64", [109, 109, 109, 109], M::Atomic(Swap), &[U64; 2]).renamed(Gfx11, "ds_storexchg_rtn_b64"),
    memory("ds_cmpst_b64", [80, 80, X, X], M::Atomic(CompareStore), &[Void, U64, U64]),
    memory("ds_cmpst_rtn_b64", [112, 112, X, X], M::Atomic(CompareStore), &[U64; 3]),
    memory("ds_cmpstore_b64", [X, X, 80, 80], M::Atomic(CompareSwap), &[Void, U64, U64]),
    memory("ds_cmpstore_rtn_b64", [X, X, 112, 112], M::Atomic(CompareSwap), &[U64; 3]),
    memory("ds_add_f32", [21, 21, 21, 21], M::Atomic(Add), &[Void, F32]),
    memory("ds_add_rtn_f32", [53, 85, 121, 121], M::Atomic(Add), &[F32; 2]),
    memory("ds_min_f32", [18, 18, 18, 18], M::Atomic(Min), &[Void, F32]).renamed(Gfx12, "ds_min_num_f32"),
    memory("ds_min_rtn_f32", [50, 50, 50, 50], M::Atomic(Min), &[F32; 2]).renamed(Gfx12, "ds_min_num_rtn_f32"),
    memory("ds_max_f32", [19, 19, 19, 19], M::Atomic(Max), &[Void, F32]).renamed(Gfx12, "ds_max_num_f32"),
    memory("ds_max_rtn_f32", [51, 51, 51, 51], M::Atomic(Max), &[F32; 2]).renamed(Gfx12, "ds_max_num_rtn_f32"),
    memory("ds_wrxchg_rtn_b32", [45, 45, 45, 45], M::Atomic(Swap), &[U32; 2]).renamed(Gfx11, "ds_storexchg_rtn_b32"),
    memory("ds_cmpst_b32", [16, 16, X, X], M::Atomic(CompareStore), &[Void, U32, U32]),
    memory("ds_cmpst_rtn_b32", [48, 48, X, X], M::Atomic(CompareStore), &[U32; 3]),
    memory("ds_cmpstore_b32", [X, X, 16, 16], M::Atomic(CompareSwap), &[Void, U32, U32]),
    memory("ds_cmpstore_rtn_b32", [X, X, 48, 48], M::Atomic(CompareSwap), &[U32; 3]),
    memory("ds_append", [190, 62, 62, 62], M::Atomic(Append), &[U32]),
    memory("ds_consume", [189, 61, 61, 61], M::Atomic(Consume), &[U32]),
    lane("ds_swizzle_b32", [61, 53, 53, 53], L::Swizzle, &[U32]),
    lane("ds_permute_b32", [62, 178, 178, 178], L::Push, &[U32; 2]),
    lane("ds_bpermute_b32", [63, 179, 179, 179], L::Pull, &[U32; 2]),
];

/// Numbered alike for flat, global, scratch and buffer addresses.
#[rustfmt::skip]
pub(super) const TRANSFERS: &[Row] = &[
    memory("load_ubyte", [16, 8, 16, 16], M::Load(1), &[U32]).renamed(Gfx11, "load_u8"),
    memory("load_sbyte", [17, 9, 17, 17], M::Load(1), &[I32]).renamed(Gfx11, "load_i8"),
    memory("load_ushort", [18, 10, 18, 18], M::Load(2), &[U32]).renamed(Gfx11, "load_u16"),
    memory("load_sshort", [19, 11, 19, 19], M::Load(2), &[I32]).renamed(Gfx11, "load_i16"),
    memory("load_dword", [20, 12, 20, 20], M::Load(4), &[U32]).renamed(Gfx11, "load_b32"),
    memory("load_dwordx2", [21, 13, 21, 21], M::Load(8), &[U32]).renamed(Gfx11, "load_b64"),
    memory("load_dwordx3", [22, 15, 22, 22], M::Load(12), &[U32]).renamed(Gfx11, "load_b96"),
    memory("load_dwordx4", [23, 14, 23, 23], M::Load(16), &[U32]).renamed(Gfx11, "load_b128"),
    memory("load_ubyte_d16", [32, 32, 30, 30], M::Load(1), &[U32]).with(LowHalf).renamed(Gfx11, "load_d16_u8"),
    memory("load_sbyte_d16", [34, 34, 31, 31], M::Load(1), &[I32]).with(LowHalf).renamed(Gfx11, "load_d16_i8"),
    memory("load_short_d16", [36, 36, 32, 32], M::Load(2), &[U32]).with(LowHalf).renamed(Gfx11, "load_d16_b16"),
    memory("load_ubyte_d16_hi", [33, 33, 33, 33], M::Load(1), &[U32]).with(HighHalf).renamed(Gfx11, "load_d16_hi_u8"),
    memory("load_sbyte_d16_hi", [35, 35, 34, 34], M::Load(1), &[I32]).with(HighHalf).renamed(Gfx11, "load_d16_hi_i8"),
    memory("load_short_d16_hi", [37, 37, 35, 35], M::Load(2), &[U32]).with(HighHalf).renamed(Gfx11, "load_d16_hi_b16"),
    memory("store_byte", [24, 24, 24, 24], M::Store(1), &[]).renamed(Gfx11, "store_b8"),
    memory("store_short", [26, 26, 25, 25], M::Store(2), &[]).renamed(Gfx11, "store_b16"),
    memory("store_dword", [28, 28, 26, 26], M::Store(4), &[]).renamed(Gfx11, "store_b32"),
    memory("store_dwordx2", [29, 29, 27, 27], M::Store(8), &[]).renamed(Gfx11, "store_b64"),
    memory("store_dwordx3", [30, 31, 28, 28], M::Store(12), &[]).renamed(Gfx11, "store_b96"),
    memory("store_dwordx4", [31, 30, 29, 29], M::Store(16), &[]).renamed(Gfx11, "store_b128"),
    memory("store_byte_d16_hi", [25, 25, 36, 36], M::Store(1), &[]).with(HighHalf).renamed(Gfx11, "store_d16_hi_b8"),
    memory("store_short_d16_hi", [27, 27, 37, 37], M::Store(2), &[]).with(HighHalf).renamed(Gfx11, "store_d16_hi_b16"),
];

/// Numbered alike for flat, global and buffer addresses.
#[rustfmt::skip]
pub(super) const ATOMICS: &[Row] = &[
    memory("atomic_swap", [64, 48, 51, 51], M::Atomic(Swap), &[U32; 2]).renamed(Gfx11, "atomic_swap_b32"),
    memory("atomic_cmpswap", [65, 49, 52, 52], M::Atomic(CompareSwap), &[U32; 3]).renamed(Gfx11, "atomic_cmpswap_b32"),
    memory("atomic_add", [66, 50, 53, 53], M::Atomic(Add), &[U32; 2]).renamed(Gfx11, "atomic_add_u32"),
    memory("atomic_sub", [67, 51, 54, 54], M::Atomic(Sub), &[U32; 2]).renamed(Gfx11, "atomic_sub_u32"),
    memory("atomic_smin", [68, 53, 56, 56], M::Atomic(Min), &[I32; 2]).renamed(Gfx11, "atomic_min_i32"),
    memory("atomic_umin", [69, 54, 57, 57], M::Atomic(Min), &[U32; 2]).renamed(Gfx11, "atomic_min_u32"),
    memory("atomic_smax", [70, 55, 58, 58], M::Atomic(Max), &[I32; 2]).renamed(Gfx11, "atomic_max_i32"),
    memory("atomic_umax", [71, 56, 59, 59], M::Atomic(Max), &[U32; 2]).renamed(Gfx11, "atomic_max_u32"),
    memory("atomic_and", [72, 57, 60, 60], M::Atomic(And), &[U32; 2]).renamed(Gfx11, "atomic_and_b32"),
    memory("atomic_or", [73, 58, 61, 61], M::Atomic(Or), &[U32; 2]).renamed(Gfx11, "atomic_or_b32"),
    memory("atomic_xor", [74, 59, 62, 62], M::Atomic(Xor), &[U32; 2]).renamed(Gfx11, "atomic_xor_b32"),
    memory("atomic_inc", [75, 60, 63, 63], M::Atomic(Increment), &[U32; 2]).renamed(Gfx11, "atomic_inc_u32"),
    memory("atomic_dec", [76, 61, 64, 64], M::Atomic(Decrement), &[U32; 2]).renamed(Gfx11, "atomic_dec_u32"),
    memory("atomic_swap_x2", [96, 80, 65, 65], M::Atomic(Swap), &[U64; 2]).renamed(Gfx11, "atomic_swap_b64"),
    memory("atomic_cmpswap_x2", [97, 81, 66, 66], M::Atomic(CompareSwap), &[U64; 3])
        .renamed(Gfx11, "atomic_cmpswap_b64"),
    memory("atomic_add_x2", [98, 82, 67, 67], M::Atomic(Add), &[U64; 2]).renamed(Gfx11, "atomic_add_u64"),
    memory("atomic_sub_x2", [99, 83, 68, 68], M::Atomic(Sub), &[U64; 2]).renamed(Gfx11, "atomic_sub_u64"),
    memory("atomic_smin_x2", [100, 85, 69, 69], M::Atomic(Min), &[I64; 2]).renamed(Gfx11, "atomic_min_i64"),
    memory("atomic_umin_x2", [101, 86, 70, 70], M::Atomic(Min), &[U64; 2]).renamed(Gfx11, "atomic_min_u64"),
    memory("atomic_smax_x2", [102, 87, 71, 71], M::Atomic(Max), &[I64; 2]).renamed(Gfx11, "atomic_max_i64"),
    memory("atomic_umax_x2", [103, 88, 72, 72], M::Atomic(Max), &[U64; 2]).renamed(Gfx11, "atomic_max_u64"),
    memory("atomic_and_x2", [104, 89, 73, 73], M::Atomic(And), &[U64; 2]).renamed(Gfx11, "atomic_and_b64"),
    memory("atomic_or_x2", [105, 90, 74, 74], M::Atomic(Or), &[U64; 2]).renamed(Gfx11, "atomic_or_b64"),
    memory("atomic_xor_x2", [106, 91, 75, 75], M::Atomic(Xor), &[U64; 2]).renamed(Gfx11, "atomic_xor_b64"),
    memory("atomic_inc_x2", [107, 92, 76, 76], M::Atomic(Increment), &[U64; 2]).renamed(Gfx11, "atomic_inc_u64"),
    memory("atomic_dec_x2", [108, 93, 77, 77], M::Atomic(Decrement), &[U64; 2]).renamed(Gfx11, "atomic_dec_u64"),
    memory("atomic_fmin_x2", [X, 95, X, X], M::Atomic(Min), &[F64; 2]),
    memory("atomic_fmax_x2", [X, 96, X, X], M::Atomic(Max), &[F64; 2]),
    memory("atomic_add_f32", [X, X, 86, 86], M::Atomic(Add), &[F32; 2]),
    memory("atomic_fmin", [X, 63, 81, X], M::Atomic(Min), &[F32; 2]).renamed(Gfx11, "atomic_min_f32"),
    memory("atomic_min_num_f32", [X, X, X, 81], M::Atomic(Min), &[F32; 2]),
    memory("atomic_fmax", [X, 64, 82, X], M::Atomic(Max), &[F32; 2]).renamed(Gfx11, "atomic_max_f32"),
    memory("atomic_max_num_f32", [X, X, X, 82], M::Atomic(Max), &[F32; 2]),
];

#[rustfmt::skip]
pub(super) const GLOBAL_CACHE: &[Row] = &[
    nothing("global_inv", [X, X, X, 43]),
    nothing("global_wb", [X, X, X, 44]),
    nothing("global_wbinv", [X, X, X, 79]),
];

#[rustfmt::skip]
pub(super) const BUFFER_CACHE: &[Row] = &[
    nothing("buffer_wbinvl1", [62, X, X, X]),
    nothing("buffer_wbinvl1_vol", [63, X, X, X]),
    nothing("buffer_gl0_inv", [X, 113, 43, X]),
    nothing("buffer_gl1_inv", [X, 114, 44, X]),
];

//! Two operations in one instruction: packed halves, and dual issue.

use super::{Row, X, float, int};
use crate::isa::{FloatOp as F, IntOp as I};
use crate::isa::{Form::*, Generation::*, Type::*};

#[rustfmt::skip]
pub(super) const VOP3P: &[Row] = &[
    int("v_pk_add_u16", [10, 10, 10, 10], I::Add, &[U16; 3]).with(Packed),
    int("v_pk_sub_u16", [11, 11, 11, 11], I::Sub, &[U16; 3]).with(Packed),
    int("v_pk_mad_u16", [9, 9, 9, 9], I::Mad, &[U16; 4]).with(Packed),
    int("v_pk_min_u16", [13, 13, 13, 13], I::Min, &[U16; 3]).with(Packed),
    int("v_pk_max_u16", [12, 12, 12, 12], I::Max, &[U16; 3]).with(Packed),
    int("v_pk_add_i16", [2, 2, 2, 2], I::Add, &[I16; 3]).with(Packed),
    int("v_pk_sub_i16", [3, 3, 3, 3], I::Sub, &[I16; 3]).with(Packed),
    int("v_pk_mad_i16", [0, 0, 0, 0], I::Mad, &[I16; 4]).with(Packed),
    int("v_pk_min_i16", [8, 8, 8, 8], I::Min, &[I16; 3]).with(Packed),
    int("v_pk_max_i16", [7, 7, 7, 7], I::Max, &[I16; 3]).with(Packed),
    int("v_pk_mul_lo_u16", [1, 1, 1, 1], I::Mul, &[U16; 3]).with(Packed),
    int("v_pk_lshlrev_b16", [4, 4, 4, 4], I::ShiftLeft, &[U16; 3]).with(Packed),
    int("v_pk_lshrrev_b16", [5, 5, 5, 5], I::ShiftRight, &[U16; 3]).with(Packed),
    int("v_pk_ashrrev_i16", [6, 6, 6, 6], I::ShiftRight, &[I16; 3]).with(Packed),
    float("v_pk_add_f16", [15, 15, 15, 15], F::Add, &[F16; 3]).with(Packed),
    float("v_pk_mul_f16", [16, 16, 16, 16], F::Mul, &[F16; 3]).with(Packed),
    float("v_pk_fma_f16", [14, 14, 14, 14], F::FmaHalf, &[F16; 4]).with(Packed),
    float("v_pk_min_f16", [17, 17, 17, 27], F::Min, &[F16; 3]).with(Packed).renamed(Gfx12, "v_pk_min_num_f16"),
    float("v_pk_max_f16", [18, 18, 18, 28], F::Max, &[F16; 3]).with(Packed).renamed(Gfx12, "v_pk_max_num_f16"),
    float("v_pk_minimum_f16", [X, X, X, 29], F::Minimum, &[F16; 3]).with(Packed),
    float("v_pk_maximum_f16", [X, X, X, 30], F::Maximum, &[F16; 3]).with(Packed),
    float("v_mad_mix_f32", [32, X, X, X], F::Mad, &[F32; 4]).with(Mixed { high: false }),
    float("v_mad_mixlo_f16", [33, X, X, X], F::Mad, &[F16, F32, F32, F32]).with(Mixed { high: false }),
    float("v_mad_mixhi_f16", [34, X, X, X], F::Mad, &[F16, F32, F32, F32]).with(Mixed { high: true }),
    float("v_fma_mix_f32", [X, 32, 32, 32], F::Fma, &[F32; 4]).with(Mixed { high: false }),
    float("v_fma_mixlo_f16", [X, 33, 33, 33], F::Fma, &[F16, F32, F32, F32]).with(Mixed { high: false }),
    float("v_fma_mixhi_f16", [X, 34, 34, 34], F::Fma, &[F16, F32, F32, F32]).with(Mixed { high: true }),
];

#[rustfmt::skip]
pub(super) const VOPD: &[Row] = &[
    float("v_dual_fmac_f32", [X, X, 0, 0], F::Fma, &[F32; 4]).with(Accumulate),
    float("v_dual_fmaak_f32", [X, X, 1, 1], F::Fma, &[F32; 4]).with(LiteralAddend),
    float("v_dual_fmamk_f32", [X, X, 2, 2], F::Fma, &[F32; 4]).with(LiteralFactor),
    float("v_dual_mul_f32", [X, X, 3, 3], F::Mul, &[F32; 3]),
    float("v_dual_add_f32", [X, X, 4, 4], F::Add, &[F32; 3]),
    float("v_dual_sub_f32", [X, X, 5, 5], F::Sub, &[F32; 3]),
    float("v_dual_subrev_f32", [X, X, 6, 6], F::SubReversed, &[F32; 3]),
    float("v_dual_mul_dx9_zero_f32", [X, X, 7, 7], F::MulZeroWins, &[F32; 3]),
    int("v_dual_mov_b32", [X, X, 8, 8], I::Move, &[B32; 2]),
    int("v_dual_cndmask_b32", [X, X, 9, 9], I::Select, &[B32; 3]).with(VccIn),
    float("v_dual_max_f32", [X, X, 10, 10], F::Max, &[F32; 3]).renamed(Gfx12, "v_dual_max_num_f32"),
    float("v_dual_min_f32", [X, X, 11, 11], F::Min, &[F32; 3]).renamed(Gfx12, "v_dual_min_num_f32"),
    int("v_dual_add_nc_u32", [X, X, 16, 16], I::Add, &[U32; 3]),
    int("v_dual_lshlrev_b32", [X, X, 17, 17], I::ShiftLeft, &[U32; 3]),
    int("v_dual_and_b32", [X, X, 18, 18], I::And, &[U32; 3]),
];

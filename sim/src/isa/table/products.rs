//! Sums over the small elements of registers: dot products, absolute differences and matrices.
//!
//! Float sums have raw types, as the float mode does not apply to them.

use super::{Row, X, float, int, matrix};
use crate::isa::{Element as E, FloatOp as F, IntOp as I, MatrixOp};
use crate::isa::{Form::*, Generation::*, Type::*};

const DOT_F16: F = F::Dot(E::F16, E::F16);
const DOT_BF16: F = F::Dot(E::Bf16, E::Bf16);

const fn of(a: E, b: E, depth: u8) -> MatrixOp {
    MatrixOp { a, b, depth }
}

#[rustfmt::skip]
pub(super) const VOP2: &[Row] = &[
    int("v_dot4c_i32_i8", [X, 13, X, X], I::Dot(E::Int8), &[I32; 4]).with(Accumulate).since(Gfx10_3),
    float("v_dot2c_f32_f16", [X, 2, 2, X], DOT_F16, &[B32, PairF16, PairF16, B32])
        .with(Accumulate).since(Gfx10_3).renamed(Gfx11, "v_dot2acc_f32_f16"),
];

#[rustfmt::skip]
pub(super) const VOP3: &[Row] = &[
    float("v_dot2_f16_f16", [X, X, 614, 614], DOT_F16, &[RawF16, PairF16, PairF16, RawF16]),
    float("v_dot2_bf16_bf16", [X, X, 615, 615], DOT_BF16, &[RawBf16, PairBf16, PairBf16, RawBf16]),
    int("v_lerp_u8", [461, 333, 533, 533], I::AverageBytes, &[U32; 4]),
    int("v_sad_u8", [473, 346, 546, 546], I::Sad(8), &[U32; 4]),
    int("v_sad_u16", [475, 348, 548, 548], I::Sad(16), &[U32; 4]),
    int("v_sad_u32", [476, 349, 549, 549], I::Sad(32), &[U32; 4]),
    int("v_sad_hi_u8", [474, 347, 547, 547], I::SadHigh, &[U32; 4]),
    int("v_msad_u8", [484, 369, 569, 569], I::SadMasked, &[U32; 4]),
    int("v_qsad_pk_u16_u8", [485, 370, 570, 570], I::QuadSad { masked: false }, &[U64, U64, U32, U64]),
    int("v_mqsad_pk_u16_u8", [486, 371, 571, 571], I::QuadSad { masked: true }, &[U64, U64, U32, U64]),
    int("v_mqsad_u32_u8", [487, 373, 573, 573], I::PairSad(0), &[U64, U64, U32, U64]).with(Quad),
];

#[rustfmt::skip]
pub(super) const VOP3P: &[Row] = &[
    float("v_dot2_f32_f16", [X, 19, 19, 19], DOT_F16, &[B32, PairF16, PairF16, B32]).since(Gfx10_3),
    float("v_dot2_f32_bf16", [X, X, 26, 26], DOT_BF16, &[B32, PairBf16, PairBf16, B32]),
    float("v_dot4_f32_fp8_bf8", [X, X, X, 36], F::Dot(E::Fp8, E::Bf8), &[B32, U32, U32, B32]),
    float("v_dot4_f32_bf8_fp8", [X, X, X, 37], F::Dot(E::Bf8, E::Fp8), &[B32, U32, U32, B32]),
    float("v_dot4_f32_fp8_fp8", [X, X, X, 38], F::Dot(E::Fp8, E::Fp8), &[B32, U32, U32, B32]),
    float("v_dot4_f32_bf8_bf8", [X, X, X, 39], F::Dot(E::Bf8, E::Bf8), &[B32, U32, U32, B32]),
    int("v_dot2_i32_i16", [X, 20, X, X], I::Dot(E::Int16), &[I32; 4]).since(Gfx10_3),
    int("v_dot2_u32_u16", [X, 21, X, X], I::Dot(E::Int16), &[U32; 4]).since(Gfx10_3),
    int("v_dot4_i32_i8", [X, 22, X, X], I::Dot(E::Int8), &[I32; 4]).since(Gfx10_3),
    int("v_dot4_i32_iu8", [X, X, 22, 22], I::Dot(E::Int8), &[I32, U32, U32, I32]).with(SignsInNeg),
    int("v_dot4_u32_u8", [X, 23, 23, 23], I::Dot(E::Int8), &[U32; 4]).since(Gfx10_3),
    int("v_dot8_i32_i4", [X, 24, X, X], I::Dot(E::Int4), &[I32; 4]).since(Gfx10_3),
    int("v_dot8_i32_iu4", [X, X, 24, 24], I::Dot(E::Int4), &[I32, U32, U32, I32]).with(SignsInNeg),
    int("v_dot8_u32_u4", [X, 25, 25, 25], I::Dot(E::Int4), &[U32; 4]).since(Gfx10_3),
    matrix("v_wmma_f32_16x16x16_f16", [X, X, 64, 64], of(E::F16, E::F16, 16), &[B32, PairF16, PairF16, B32]),
    matrix("v_wmma_f32_16x16x16_bf16", [X, X, 65, 65], of(E::Bf16, E::Bf16, 16), &[B32, PairBf16, PairBf16, B32]),
    matrix("v_wmma_f16_16x16x16_f16", [X, X, 66, 66], of(E::F16, E::F16, 16), &[RawF16, PairF16, PairF16, RawF16]),
    matrix("v_wmma_bf16_16x16x16_bf16", [X, X, 67, 67], of(E::Bf16, E::Bf16, 16),
        &[RawBf16, PairBf16, PairBf16, RawBf16]),
    matrix("v_wmma_i32_16x16x16_iu8", [X, X, 68, 68], of(E::Int8, E::Int8, 16), &[I32, U32, U32, I32]).with(SignsInNeg),
    matrix("v_wmma_i32_16x16x16_iu4", [X, X, 69, 69], of(E::Int4, E::Int4, 16), &[I32, U32, U32, I32]).with(SignsInNeg),
    matrix("v_wmma_i32_16x16x32_iu4", [X, X, X, 74], of(E::Int4, E::Int4, 32), &[I32, U32, U32, I32]).with(SignsInNeg),
    matrix("v_wmma_f32_16x16x16_fp8_fp8", [X, X, X, 70], of(E::Fp8, E::Fp8, 16), &[B32, U32, U32, B32]),
    matrix("v_wmma_f32_16x16x16_fp8_bf8", [X, X, X, 71], of(E::Fp8, E::Bf8, 16), &[B32, U32, U32, B32]),
    matrix("v_wmma_f32_16x16x16_bf8_fp8", [X, X, X, 72], of(E::Bf8, E::Fp8, 16), &[B32, U32, U32, B32]),
    matrix("v_wmma_f32_16x16x16_bf8_bf8", [X, X, X, 73], of(E::Bf8, E::Bf8, 16), &[B32, U32, U32, B32]),
];

#[rustfmt::skip]
pub(super) const VOPD: &[Row] = &[
    float("v_dual_dot2acc_f32_f16", [X, X, 12, 12], DOT_F16, &[B32, PairF16, PairF16, B32]).with(Accumulate),
    float("v_dual_dot2acc_f32_bf16", [X, X, 13, 13], DOT_BF16, &[B32, PairBf16, PairBf16, B32]).with(Accumulate),
];

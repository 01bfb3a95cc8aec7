//! Dot products and sums of differences. Cases are as in `vector`.
//!
//! The captured values are a few of those that AMD read from a Radeon Pro W7900 (gfx1100) and an
//! R9700 (gfx1201): ROCm/rocm-systems, `emulation/rocjitsu/tests/fixtures/float_dot`.

use gpuderby_sim::isa::Generation;

use super::Target;
use super::machine::{DENORMALS, Snippet, on_every_target};
use super::vector::{check, int, signed, wide};

/// The sum of the products of the parts of `width` bits, signed or not in each source.
fn dot(a: u32, b: u32, width: u32, signs: [bool; 2]) -> i64 {
    let part = |bits: u32, index: u32, signed: bool| {
        let part = i64::from(bits >> (width * index)) % (1 << width);
        if signed && part >= 1 << (width - 1) {
            part - (1 << width)
        } else {
            part
        }
    };
    (0..32 / width)
        .map(|index| part(a, index, signs[0]) * part(b, index, signs[1]))
        .sum()
}

fn sad(a: u32, b: u32, masked: bool) -> u32 {
    let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
    pairs
        .map(|(a, b)| {
            if masked && b == 0 {
                0
            } else {
                u32::from(a.abs_diff(b))
            }
        })
        .sum()
}

#[test]
#[rustfmt::skip]
fn integer_sums_match_plain_arithmetic() {
    check(&[
        int("v_dot4_i32_iu8 v8, v2, v4, v6 neg_lo:[0,1,0]", |a, b, c| c.wrapping_add(dot(a, b, 8, [false, true]) as u32)),
        int("v_mov_b32 v8, v6; v_dot4c_i32_i8 v8, v2, v4", |a, b, c| c.wrapping_add(dot(a, b, 8, [true; 2]) as u32)),
        int("v_dot4_u32_u8 v8, v2, v4, v6 clamp", |a, b, c| c.saturating_add(dot(a, b, 8, [false; 2]) as u32)),
        signed("v_dot8_i32_iu4 v8, v2, v4, v6 neg_lo:[1,1,0] clamp", |a, b, c| c.saturating_add(dot(a as u32, b as u32, 4, [true; 2]) as i32)),
        int("v_dot8_u32_u4 v8, v2, v4, v6", |a, b, c| c.wrapping_add(dot(a, b, 4, [false; 2]) as u32)),
        int("v_dot2_u32_u16 v8, v2, v4, v6 clamp", |a, b, c| u32::try_from(i64::from(c) + dot(a, b, 16, [false; 2])).unwrap_or(!0)),
        int("v_dot2_i32_i16 v8, v2, v4, v6 op_sel:[1,0,0] op_sel_hi:[0,1,1]", |a, b, c| c.wrapping_add(dot(a.rotate_left(16), b, 16, [true; 2]) as u32)),
        int("v_sad_u32 v8, v2, v4, v6", |a, b, c| (a.max(b) - a.min(b)).wrapping_add(c)),
        int("v_sad_u16 v8, v2, v4, v6", |a, b, c| c.wrapping_add((a >> 16).abs_diff(b >> 16) + (a & 0xffff).abs_diff(b & 0xffff))),
        int("v_sad_u8 v8, v2, v4, v6 clamp", |a, b, c| c.saturating_add(sad(a, b, false))),
        int("v_sad_hi_u8 v8, v2, v4, v6", |a, b, c| c.wrapping_add(sad(a, b, false) << 16)),
        int("v_msad_u8 v8, v2, v4, v6", |a, b, c| c.wrapping_add(sad(a, b, true))),
        wide("v_qsad_pk_u16_u8 v[8:9], v[2:3], v4, v[6:7]", |a, b, c| (0..4).map(|i| u64::from(((c >> (16 * i)) as u16).wrapping_add(sad((a >> (8 * i)) as u32, b as u32, false) as u16)) << (16 * i)).sum()),
        wide("v_mqsad_u32_u8 v[10:13], v[2:3], v4, v[4:7]; v_mov_b32 v8, v10; v_mov_b32 v9, v13", |a, b, c| {
            let sum = |window: u64, addend: u64| u64::from((addend as u32).wrapping_add(sad(window as u32, b as u32, true)));
            sum(a >> 24, c >> 32) << 32 | sum(a, b)
        }),
        int("v_lerp_u8 v8, v2, v4, v6", |a, b, c| (0..4).map(|i| 8 * i).map(|at| (((a >> at & 0xff) + (b >> at & 0xff) + (c >> at & 1)) / 2) << at).sum()),
    ]);
}

/// The instruction, its sources in v2, v4 and v6, and what a gfx1100 and a gfx1201 gave.
#[rustfmt::skip]
const CAPTURED: &[(&str, [u32; 3], [u32; 2])] = &[
    // 3 x 8 + 8 x 4 - 1, a cancellation, and the sign of a zero addend.
    (F16, [0x4800_4200, 0x4400_4800, 0xbf80_0000], [0x425c_0001, 0x425c_0000]),
    (F16, [0xf82e_782e, 0x6a28_6a28, 0], [0xc080_0000, 0]),
    (F16, [0x3c00_3c00, 0x3c00_0000, 0x8000_0000], [0x3f80_0001, 0x3f80_0000]),
    // Denormal factors, then NaNs from a factor, a product and the addend.
    (F16, [1, 0x3c00_8001, 0], [0xa788_0000, 0xa780_0000]),
    (F16, [0x7c00_7e01, 0x3c00, 0x7fc1_2345], [0xffc0_0a3d; 2]),
    (F16, [0xfc00_7c00, 0x3c00_3c00, 0x7fc1_2345], [0xffc0_0000; 2]),
    (F16, [0x3c00_3c00, 0x3c00_3c00, 0xff81_2345], [0xffc1_2345; 2]),
    (BF16, [0xc395_629b, 0xd963_3359, 0xdc60_025c], [0x5d50_4185, 0x5d50_4184]),
    // Denormals, and products beyond the range of an f32.
    (BF16, [1, 0x3f80_4980, 0], [0, 0x0700_0000]),
    (BF16, [0x0080_0000, 0x3f80_8000, 1], [0, 0x0080_0001]),
    (BF16, [0xff7f_7f7f, 0x7f7f_7f7f, 0], [0xff80_0000, 0]),
    // A negative addend far below the unit.
    ("v_dot2_f16_f16 v8, v2, v4, v6", [0x3e00_6400, 0x3c00_3c00, 0x8001], [0x6402, 0x6401]),
    // The first case again, through modifiers and through dual issue.
    ("v_dot2_f32_f16 v8, v2, v4, v6 neg_lo:[1,0,1] neg_hi:[0,1,1]", [0x4800_c200, 0xc400_4800, 0xbf80_0000], [0x425c_0001, 0x425c_0000]),
    ("v_mov_b32 v8, v6; v_dual_dot2acc_f32_f16 v8, v2, v4 :: v_dual_mov_b32 v11, 0", [0x4800_4200, 0x4400_4800, 0xbf80_0000], [0x425c_0001, 0x425c_0000]),
    // Inline constants fill one half or both.
    ("v_dot2_f32_f16 v8, 1.0, v4, 0", [0, 0x4000_3c00, 0], [0x3f80_0000; 2]),
    ("v_dual_dot2acc_f32_f16 v8, 1.0, v4 :: v_dual_mov_b32 v11, 0", [0, 0x4000_3c00, 0], [0x4040_0000; 2]),
    ("v_dot2_f32_bf16 v8, 1, v4, 0", [0, 0x4000_3f80, 0], [0, 0x3_0000]),
    ("v_dot2_f32_bf16 v8, 0.15915494, v4, 0", [0, 0x4000_3f80, 0], [0x3ef3_0000; 2]),
    // Only GFX12 has these.
    ("v_dot4_f32_fp8_bf8 v8, v2, v4, v6", [0xfaa1_3c0c, 0x793a_811c, 0x0a3b_a790], [0, 0xcb48_0001]),
    ("v_dot4_f32_bf8_bf8 v8, v2, v4, v6", [0x8ce4_e56e, 0x196c_840a, 0xb45d_9f7c], [0, 0xca7f_fffd]),
    ("v_dot4_f32_bf8_fp8 v8, v2, v4, v6", [0x7c7c_7c7c, 0, 0x7fa1_2345], [0, 0xffc0_0a3d]),
];
const F16: &str = "v_dot2_f32_f16 v8, v2, v4, v6";
const BF16: &str = "v_dot2_f32_bf16 v8, v2, v4, v6";

#[test]
fn float_sums_have_the_bits_of_real_cards_in_any_mode() {
    let snippets: Vec<_> = CAPTURED.iter().map(|case| case.0).collect();
    on_every_target(&snippets, |index, snippet| {
        let ((text, sources, wanted), target) = (CAPTURED[index], snippet.target);
        if target.generation < Generation::Gfx11 {
            return;
        }
        let wanted = wanted[usize::from(target.generation == Generation::Gfx12)];
        for mode in [DENORMALS, 0xf << 12] {
            snippet.machine.dispatch.rsrc1 = snippet.machine.dispatch.rsrc1 & !DENORMALS | mode;
            let got = snippet.run(&[sources.map(u64::from)]).unwrap()[0];
            assert_eq!(
                got,
                u64::from(wanted),
                "{text} of {sources:x?} on {target:?} gave {got:#x}"
            );
        }
    });
}

#[test]
fn gfx10_rounds_a_dot_product_once() {
    let got = Snippet::new(Target::GFX10_3, F16)
        .run(&[CAPTURED[0].1.map(u64::from)])
        .unwrap()[0];
    assert_eq!(got, u64::from(55_f32.to_bits()));
}

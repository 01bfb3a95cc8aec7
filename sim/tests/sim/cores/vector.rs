//! Vector arithmetic, against the same arithmetic written plainly.
//!
//! A case reads v[2:3], v[4:5] and v[6:7], and leaves its answer in v[8:9], which starts as 0.

use half::f16;

use super::machine::{Inputs, awkward_bits, on_every_target};

/// The bits that a lane must hold, or `None` where the case leaves them open.
type Expectation = Box<dyn Fn(Inputs) -> Option<u64>>;

/// A case's assembly, its expectation, and which bits of a NaN to ignore.
pub struct Case(&'static str, Expectation, fn(u64) -> u64);

pub fn wide(text: &'static str, f: fn(u64, u64, u64) -> u64) -> Case {
    Case(text, Box::new(move |[a, b, c]| Some(f(a, b, c))), |bits| {
        bits
    })
}

pub fn int(text: &'static str, f: fn(u32, u32, u32) -> u32) -> Case {
    Case(
        text,
        Box::new(move |[a, b, c]| Some(f(a as u32, b as u32, c as u32).into())),
        |bits| bits,
    )
}

pub fn signed(text: &'static str, f: fn(i32, i32, i32) -> i32) -> Case {
    Case(
        text,
        Box::new(move |[a, b, c]| Some((f(a as i32, b as i32, c as i32) as u32).into())),
        |bits| bits,
    )
}

/// Only for sources that `applies` accepts. Zeros of either sign count as one, as do NaNs.
pub fn float_if(text: &'static str, applies: fn(f32) -> bool, f: fn(f32, f32, f32) -> f32) -> Case {
    let expect = move |inputs: Inputs| {
        let [a, b, c] = inputs.map(|bits| f32::from_bits(bits as u32));
        [a, b, c]
            .into_iter()
            .all(applies)
            .then(|| f(a, b, c).to_bits().into())
    };
    Case(text, Box::new(expect), |bits| {
        match f32::from_bits(bits as u32) {
            value if value.is_nan() => u64::MAX,
            value => bits >> 32 << 32 | u64::from((value + 0.0).to_bits()),
        }
    })
}

pub fn float(text: &'static str, f: fn(f32, f32, f32) -> f32) -> Case {
    float_if(text, |_| true, f)
}

pub fn double(text: &'static str, f: fn(f64, f64, f64) -> f64) -> Case {
    let expect = move |inputs: Inputs| {
        let [a, b, c] = inputs.map(f64::from_bits);
        Some(f(a, b, c).to_bits())
    };
    Case(text, Box::new(expect), |bits| {
        if f64::from_bits(bits).is_nan() {
            u64::MAX
        } else {
            bits
        }
    })
}

/// `f` takes each source's low and high halves, and gives the result's.
pub fn halves(text: &'static str, f: fn([f64; 2], [f64; 2], [f64; 2]) -> [f64; 2]) -> Case {
    let expect = move |inputs: Inputs| {
        let [a, b, c] =
            inputs.map(|bits| [bits, bits >> 16].map(|half| f16::from_bits(half as u16).to_f64()));
        let [low, high] = f(a, b, c).map(|value| u64::from(nearest_half(value)));
        Some(high << 16 | low)
    };
    let canonical = |bits: u64| {
        let half = |bits: u64| {
            if f16::from_bits(bits as u16).is_nan() {
                0xffff
            } else {
                bits & 0xffff
            }
        };
        bits >> 32 << 32 | half(bits >> 16) << 16 | half(bits)
    };
    Case(text, Box::new(expect), canonical)
}

/// Rounds once, by scaling the last place to 1.
fn nearest_half(value: f64) -> u16 {
    let place = value.abs().log2().floor().clamp(-14.0, 16.0).exp2() / 1024.0;
    f16::from_f64((value / place).round_ties_even() * place).to_bits()
}

pub fn single(bits: u32) -> f32 {
    f32::from_bits(bits)
}

pub fn half(bits: u32) -> f32 {
    f16::from_bits(bits as u16).to_f32()
}

pub fn is_moderate(value: f32) -> bool {
    (1e-10..1e10).contains(&value.abs())
}

pub fn check(cases: &[Case]) {
    let snippets: Vec<_> = cases.iter().map(|case| case.0).collect();
    let mut random = fastrand::Rng::with_seed(1);
    on_every_target(&snippets, |index, snippet| {
        let Case(text, expect, canonical) = &cases[index];
        let mut judged = 0;
        for _ in 0..6 {
            let inputs: Vec<Inputs> = (0..64)
                .map(|_| [(); 3].map(|()| awkward_bits(&mut random)))
                .collect();
            let outputs = snippet
                .run(&inputs)
                .unwrap_or_else(|error| panic!("{text}: {error}"));
            for (inputs, got) in inputs.into_iter().zip(outputs) {
                let Some(wanted) = expect(inputs) else {
                    continue;
                };
                let target = snippet.target;
                assert!(
                    canonical(got) == canonical(wanted),
                    "{text} on {target:?}: {inputs:x?} gave {got:x}, not {wanted:x}"
                );
                judged += 1;
            }
        }
        assert!(judged > 0, "{text}");
    });
}

#[test]
#[rustfmt::skip]
fn integer_operations_match_plain_arithmetic() {
    check(&[
        int("v_not_b32 v8, v2", |a, _, _| !a),
        int("v_and_b32 v8, 0x12345, v4", |_, b, _| b & 0x12345),
        int("v_or_b32 v8, -16, v4", |_, b, _| b | 0xffff_fff0),
        int("v_xor_b32 v8, 0.5, v4", |_, b, _| b ^ 0x3f00_0000),
        int("v_xnor_b32 v8, v2, v4", |a, b, _| !a ^ b),
        int("v_or3_b32 v8, v2, v4, v6", |a, b, c| a | b | c),
        int("v_xor3_b32 v8, v2, v4, v6", |a, b, c| a ^ b ^ c),
        int("v_and_or_b32 v8, v2, v4, v6", |a, b, c| a & b | c),
        int("v_xad_u32 v8, v2, v4, v6", |a, b, c| (a ^ b).wrapping_add(c)),
        int("v_add_u32 v8, v2, v4", |a, b, _| a.wrapping_add(b)),
        int("v_subrev_nc_u32 v8, v2, v4", |a, b, _| b.wrapping_sub(a)),
        int("v_add_nc_u32 v8, v2, v4 clamp", |a, b, _| a.saturating_add(b)),
        int("v_sub_nc_u32 v8, v2, v4 clamp", |a, b, _| a.saturating_sub(b)),
        signed("v_sub_nc_i32 v8, v2, v4 clamp", |a, b, _| a.saturating_sub(b)),
        int("v_add3_u32 v8, v2, v4, v6", |a, b, c| a.wrapping_add(b).wrapping_add(c)),
        int("v_add_co_u32 v8, VCC, v2, v4 clamp", |a, b, _| a.saturating_add(b)),
        int("v_subrev_co_u32 v8, VCC, v2, v4 clamp", |a, b, _| b.saturating_sub(a)),
        int("s_mov_bW VCC, -1; v_sub_co_ci_u32 v8, VCC, v2, v4, VCC clamp", |a, b, _| a.saturating_sub(b).saturating_sub(1)),
        int("v_mad_u16 v8, v2, v4, v6 clamp", |a, b, c| (a as u16).saturating_mul(b as u16).saturating_add(c as u16).into()),
        int("v_mul_u32_u24 v8, v2, v4 clamp", |a, b, _| (a % (1 << 24)).saturating_mul(b % (1 << 24))),
        signed("v_mad_i32_i24 v8, v2, v4, v6 clamp", |a, b, c| ((a << 8 >> 8) as i64 * (b << 8 >> 8) as i64 + c as i64).clamp(i32::MIN.into(), i32::MAX.into()) as i32),
        wide("v_mad_i64_i32 v[8:9], VCC, v2, v4, v[6:7] clamp", |a, b, c| (c as i64).saturating_add(a as i32 as i64 * b as i32 as i64) as u64),
        int("v_cmp_t_u32 VCC, v2, v4; v_cndmask_b32 v8, 0, 1, VCC", |_, _, _| 1),
        int("v_lshl_add_u32 v8, v2, v4, v6", |a, b, c| (a << (b % 32)).wrapping_add(c)),
        int("v_add_lshl_u32 v8, v2, v4, v6", |a, b, c| a.wrapping_add(b) << (c % 32)),
        int("v_lshl_or_b32 v8, v2, v4, v6", |a, b, c| a << (b % 32) | c),
        int("v_lshlrev_b32 v8, v2, v4", |a, b, _| b << (a % 32)),
        int("v_lshrrev_b32 v8, v2, v4", |a, b, _| b >> (a % 32)),
        signed("v_ashrrev_i32 v8, v2, v4", |a, b, _| b >> (a & 31)),
        int("v_mul_lo_u32 v8, v2, v4", |a, b, _| a.wrapping_mul(b)),
        int("v_mul_hi_u32 v8, v2, v4", |a, b, _| ((a as u64 * b as u64) >> 32) as u32),
        signed("v_mul_hi_i32 v8, v2, v4", |a, b, _| ((a as i64 * b as i64) >> 32) as i32),
        int("v_mul_u32_u24 v8, v2, v4", |a, b, _| (a % (1 << 24)).wrapping_mul(b % (1 << 24))),
        int("v_mul_hi_u32_u24 v8, v2, v4", |a, b, _| ((a as u64 % (1 << 24) * (b as u64 % (1 << 24))) >> 32) as u32),
        signed("v_mad_i32_i24 v8, v2, v4, v6", |a, b, c| (a << 8 >> 8).wrapping_mul(b << 8 >> 8).wrapping_add(c)),
        signed("v_mad_i32_i16 v8, v2, v4, v6", |a, b, c| (a as i16 as i32 * b as i16 as i32).wrapping_add(c)),
        int("v_min_u32 v8, v2, v4", |a, b, _| a.min(b)),
        signed("v_max_i32 v8, v2, v4", |a, b, _| a.max(b)),
        signed("v_min3_i32 v8, v2, v4, v6", |a, b, c| a.min(b).min(c)),
        int("v_max3_u32 v8, v2, v4, v6", |a, b, c| a.max(b).max(c)),
        signed("v_med3_i32 v8, v2, v4, v6", |a, b, c| { let mut all = [a, b, c]; all.sort(); all[1] }),
        int("v_minmax_u32 v8, v2, v4, v6", |a, b, c| a.min(b).max(c)),
        signed("v_maxmin_i32 v8, v2, v4, v6", |a, b, c| a.max(b).min(c)),
        int("v_bfe_u32 v8, v2, v4, v6", |a, b, c| (a >> (b % 32)) % (1 << (c % 32))),
        signed("v_bfe_i32 v8, v2, 5, 9", |a, _, _| a << 18 >> 23),
        int("v_bfi_b32 v8, v2, v4, v6", |a, b, c| c ^ (a & (b ^ c))),
        int("v_bfm_b32 v8, v2, v4", |a, b, _| ((1 << (a % 32)) - 1) << (b % 32)),
        int("v_alignbit_b32 v8, v2, v2, 7", |a, _, _| a.rotate_right(7)),
        int("v_alignbyte_b32 v8, v2, v4, 3", |a, b, _| a << 8 | b >> 24),
        int("s_mov_b32 s2, 0x0c0b0500; v_perm_b32 v8, v2, v4, s2", |a, b, _| ((a >> 31) * 0xff_0000) | a & 0xff00 | b & 0xff),
        int("v_bfrev_b32 v8, v2", |a, _, _| a.reverse_bits()),
        int("v_bcnt_u32_b32 v8, v2, v4", |a, b, _| b.wrapping_add(a.count_ones())),
        int("v_ffbh_u32 v8, v2", |a, _, _| a.checked_ilog2().map_or(!0, |log| 31 - log)),
        signed("v_ffbh_i32 v8, v2", |a, _, _| (1..32).find(|&i| (a << i < 0) != (a < 0)).unwrap_or(-1)),
        int("v_ffbl_b32 v8, v2", |a, _, _| (0..32).find(|i| a >> i & 1 == 1).unwrap_or(!0)),
        int("v_swap_b32 v2, v4; v_sub_co_u32 v8, VCC, v2, v4", |a, b, _| b.wrapping_sub(a)),
        int("v_cmp_lt_i32 VCC, v2, v4; v_cndmask_b32 v8, v6, v2, VCC", |a, b, c| if (a as i32) < b as i32 { a } else { c }),
        int("v_cmp_ge_u32 VCC, v2, v4; v_cndmask_b32 v8, 0, 1, VCC", |a, b, _| (a >= b).into()),
        int("v_cmpx_ne_u32 v2, v4; v_mov_b32 v8, 1", |a, b, _| (a != b).into()),
        wide("v_cmp_le_i64 VCC, v[2:3], v[4:5]; v_cndmask_b32 v8, 0, 1, VCC", |a, b, _| (a as i64 <= b as i64).into()),
        wide("v_add_co_u32 v8, VCC, v2, v4; v_add_co_ci_u32 v9, VCC, v3, v5, VCC", |a, b, _| a.wrapping_add(b)),
        wide("v_sub_co_u32 v8, VCC, v2, v4; v_subb_co_u32 v9, VCC, v3, v5, VCC", |a, b, _| a.wrapping_sub(b)),
        wide("v_subrev_co_u32 v8, VCC, v2, v4; v_subrev_co_ci_u32 v9, VCC, v3, v5, VCC", |a, b, _| b.wrapping_sub(a)),
        wide("v_add_co_u32 v10, VCC, v2, v4; v_add_co_ci_u32 v10, VCC, v3, v5, VCC; v_cndmask_b32 v8, 0, 1, VCC", |a, b, _| a.overflowing_add(b).1.into()),
        wide("v_mad_u64_u32 v[8:9], VCC, v2, v4, v[6:7]", |a, b, c| (a as u32 as u64 * b as u32 as u64).wrapping_add(c)),
        wide("v_mad_i64_i32 v[8:9], VCC, v2, v4, v[6:7]", |a, b, c| c.wrapping_add_signed(a as i32 as i64 * b as i32 as i64)),
        wide("v_lshlrev_b64 v[8:9], v2, v[4:5]", |a, b, _| b << (a % 64)),
        wide("v_lshrrev_b64 v[8:9], v2, v[4:5]", |a, b, _| b >> (a % 64)),
        wide("v_ashrrev_i64 v[8:9], v2, v[4:5]", |a, b, _| (b as i64 >> (a % 64)) as u64),
        int("v_dual_mov_b32 v2, v5 :: v_dual_add_nc_u32 v5, v2, v4; v_mov_b32 v8, v5", |a, b, _| a.wrapping_add(b)),
    ]);
}

#[test]
#[rustfmt::skip]
fn float_operations_match_the_host() {
    check(&[
        float("v_add_f32 v8, v2, v4", |a, b, _| a + b),
        float("v_sub_f32 v8, -|v2|, v4", |a, b, _| -a.abs() - b),
        float("v_subrev_f32 v8, 4.0, v4", |_, b, _| b - 4.0),
        float_if("v_mul_f32 v8, v2, v4 clamp", f32::is_finite, |a, b, _| (a * b).clamp(0.0, 1.0)),
        float("v_mul_legacy_f32 v8, 0, v4", |_, _, _| 0.0),
        float("v_fma_f32 v8, v2, v4, v6", f32::mul_add),
        float("v_fma_f32 v8, -v2, v4, |v6|", |a, b, c| (-a).mul_add(b, c.abs())),
        float("v_mov_b32 v8, v6; v_fmac_f32 v8, v2, v4", f32::mul_add),
        float("v_fmaak_f32 v8, v2, v4, 0x40400000", |a, b, _| a.mul_add(b, 3.0)),
        float("v_fmamk_f32 v8, v2, 0x40400000, v4", |a, b, _| a.mul_add(3.0, b)),
        float("v_mov_b32 v8, v6; v_mov_b32 v11, v4; v_dual_fmac_f32 v11, v3, v5 :: v_dual_fmac_f32 v8, v2, v11", f32::mul_add),
        float_if("v_mad_f32 v8, v2, v4, v6", is_moderate, |a, b, c| a * b + c),
        float_if("v_madak_f32 v8, v2, v4, 0x40400000", is_moderate, |a, b, _| a * b + 3.0),
        float_if("v_min_f32 v8, v2, v4", |a| !a.is_nan(), |a, b, _| a.min(b)),
        float_if("v_max_f32 v8, 0x7fc00000, v4", |a| !a.is_nan(), |_, b, _| b),
        float("v_maximum_f32 v8, 0x7fc00000, v4", |_, _, _| f32::NAN),
        float_if("v_med3_f32 v8, v2, -1.0, 2.0", |a| !a.is_nan(), |a, _, _| a.clamp(-1.0, 2.0)),
        float_if("v_max3_f32 v8, v2, v4, v6", |a| !a.is_nan(), |a, b, c| a.max(b).max(c)),
        float("v_floor_f32 v8, v2", |a, _, _| a.floor()),
        float("v_ceil_f32 v8, v2", |a, _, _| a.ceil()),
        float("v_trunc_f32 v8, v2", |a, _, _| a.trunc()),
        float("v_rndne_f32 v8, v2", |a, _, _| a.round_ties_even()),
        float_if("v_fract_f32 v8, v2", is_moderate, |a, _, _| a.rem_euclid(1.0).min(1.0_f32.next_down())),
        float_if("v_rcp_f32 v8, v2", is_moderate, |a, _, _| 1.0 / a),
        float_if("v_sqrt_f32 v8, v2", is_moderate, |a, _, _| a.sqrt()),
        float_if("v_log_f32 v8, v2", is_moderate, |a, _, _| a.log2()),
        float("v_rsq_f32 v8, 4.0", |_, _, _| 0.5),
        float("v_exp_f32 v8, -2.0", |_, _, _| 0.25),
        float("v_exp_f32 v8, 0xc3020000", |_, _, _| 0.0),
        float("v_sin_f32 v8, 0x3f400000", |_, _, _| -1.0),
        float("v_cos_f32 v8, 0x3fa00000", |_, _, _| 0.0),
        float("v_cos_f32 v8, 0x3e000000", |_, _, _| std::f32::consts::FRAC_1_SQRT_2),
        float("v_ldexp_f32 v8, v2, -9", |a, _, _| a / 512.0),
        float("v_frexp_mant_f32 v10, v2; v_frexp_exp_i32_f32 v11, v2; v_ldexp_f32 v8, v10, v11", |a, _, _| a),
        float("v_frexp_mant_f32 v8, 0x40c00000", |_, _, _| 0.75),
        float("v_cvt_f32_i32 v8, v2", |a, _, _| a.to_bits() as i32 as f32),
        float("v_cvt_f32_u32 v8, v2", |a, _, _| a.to_bits() as f32),
        float("v_cvt_f32_ubyte2 v8, v2", |a, _, _| a.to_le_bytes()[2].into()),
        int("v_cvt_u32_f32 v8, v2", |a, _, _| single(a) as u32),
        int("v_cvt_i32_f32 v8, v2", |a, _, _| single(a) as i32 as u32),
        int("v_cvt_flr_i32_f32 v8, v2", |a, _, _| single(a).floor() as i32 as u32),
        int("v_cmp_nlt_f32 VCC, v2, v4; v_cndmask_b32 v8, 0, 1, VCC", |a, b, _| single(a).partial_cmp(&single(b)).is_none_or(|order| order.is_ge()).into()),
        int("v_cmp_lg_f32 VCC, v2, v4; v_cndmask_b32 v8, 0, 1, VCC", |a, b, _| single(a).partial_cmp(&single(b)).is_some_and(|order| order.is_ne()).into()),
        int("v_mov_b32 v10, 0x1f8; v_cmp_class_f32 VCC, v2, v10; v_cndmask_b32 v8, 0, 1, VCC", |a, _, _| single(a).is_finite().into()),
        int("v_cmp_class_f32 VCC, v2, 4; v_cndmask_b32 v8, 0, 1, VCC", |a, _, _| (single(a) == f32::NEG_INFINITY).into()),
        double("v_add_f64 v[8:9], v[2:3], -v[4:5]", |a, b, _| a - b),
        double("v_mul_f64 v[8:9], 0.5, v[4:5]", |_, b, _| b / 2.0),
        double("v_fma_f64 v[8:9], v[2:3], v[4:5], v[6:7]", f64::mul_add),
        double("v_floor_f64 v[8:9], 0x40090000", |_, _, _| 3.0),
        double("v_ldexp_f64 v[8:9], v[2:3], 40", |a, _, _| a * (1_u64 << 40) as f64),
        double("v_cvt_f32_f64 v10, v[2:3]; v_cvt_f64_f32 v[8:9], v10", |a, _, _| (a as f32).into()),
    ]);
}

#[test]
#[rustfmt::skip]
fn parts_of_registers_are_read_and_written_as_selected() {
    check(&[
        halves("v_add_f16 v8, v2, v4", |a, b, _| [a[0] + b[0], 0.0]),
        halves("v_mul_f16 v8.h, v2.l, v4.h", |a, b, _| [0.0, a[0] * b[1]]),
        halves("v_mul_f16 v8.l, 2.0, v4.h", |_, b, _| [2.0 * b[1], 0.0]),
        halves("v_fma_f16 v8, v2, -v4, v6 op_sel:[1,0,0,1]", |a, b, c| [0.0, c[0] - a[1] * b[0]]),
        halves("v_fma_f16 v8.h, v2.h, v4.l, v6.h", |a, b, c| [0.0, a[1] * b[0] + c[1]]),
        halves("v_pk_add_f16 v8, v2, v4", |a, b, _| [a[0] + b[0], a[1] + b[1]]),
        halves("v_pk_mul_f16 v8, v2, 0.5 op_sel_hi:[1,0]", |a, _, _| [a[0] / 2.0, a[1] / 2.0]),
        halves("v_pk_fma_f16 v8, v2, v4, v6 op_sel:[1,0,0] op_sel_hi:[0,1,1] neg_hi:[0,0,1]", |a, b, c| [a[1] * b[0] + c[0], a[0] * b[1] - c[1]]),
        halves("v_mov_b32 v8, v6; v_pk_fmac_f16 v8, v2, v4", |a, b, c| [a[0] * b[0] + c[0], a[1] * b[1] + c[1]]),
        halves("v_mul_f16_sdwa v8, v2, -v4 dst_sel:WORD_1 dst_unused:UNUSED_PAD src0_sel:WORD_1 src1_sel:DWORD", |a, b, _| [0.0, a[1] * -b[0]]),
        halves("v_fma_mixhi_f16 v8, v2, v4, 0 op_sel:[0,1,0] op_sel_hi:[1,1,0]", |a, b, _| [0.0, a[0] * b[1] + 0.0]),
        float("v_fma_mix_f32 v8, v2, -v4, v6 op_sel:[1,0,0] op_sel_hi:[1,0,0]", |a, b, c| half(a.to_bits() >> 16).mul_add(-b, c)),
        float("v_cvt_f32_f16 v8, v2", |a, _, _| half(a.to_bits())),
        float("v_cvt_f16_f32 v10.h, v2; v_cvt_f32_f16 v8, v10.h", |a, _, _| half(nearest_half(a.into()).into())),
        int("v_mov_b32 v10, 0x3f803fff; v_mov_b32 v11, 0x7f000000; v_cvt_pkrtz_f16_f32 v8, v10, v11", |_, _, _| 0x7bff_3c01),
        int("v_cvt_pknorm_u16_f32 v8, 2.0, 0.5", |_, _, _| 0x8000_ffff),
        int("v_cvt_pk_u8_f32 v8, 4.0, 2, v6", |_, _, c| c & !0xff_0000 | 4 << 16),
        int("v_cvt_pk_u16_u32 v8, v2, v4", |a, b, _| b.min(0xffff) << 16 | a.min(0xffff)),
        int("v_cvt_u16_f16 v8, v2", |a, _, _| (half(a) as u16).into()),
        int("v_pack_b32_f16 v8, v2, -v4", |a, b, _| (b ^ 0x8000) << 16 | a & 0xffff),
        int("v_pk_add_u16 v8, v2, v4", |a, b, _| (a & 0xffff_0000).wrapping_add(b & 0xffff_0000) | a.wrapping_add(b) & 0xffff),
        int("v_pk_sub_u16 v8, v2, v4 clamp", |a, b, _| (a >> 16).saturating_sub(b >> 16) << 16 | (a & 0xffff).saturating_sub(b & 0xffff)),
        int("v_ashrrev_i16 v8, v2, v4", |a, b, _| ((b as i16 >> (a % 16)) as u16).into()),
        int("v_cmp_lt_i16 VCC, v2, v4; v_cndmask_b32 v8, 0, 1, VCC", |a, b, _| ((a as i16) < b as i16).into()),
        int("v_mov_b32 v8, v6; v_mov_b16 v8.l, v2.h", |a, _, c| c & 0xffff_0000 | a >> 16),
        int("v_mov_b32 v8, v6; v_add_nc_u16 v8, v2, v4", |a, b, c| c & 0xffff_0000 | a.wrapping_add(b) & 0xffff),
        int("v_mov_b32 v8, v6; v_add_u16 v8, v2, v4", |a, b, _| a.wrapping_add(b) & 0xffff),
        int("v_mov_b32 v8, v6; v_mov_b32_sdwa v8, v2 dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_3", |a, _, c| c & !0xff00 | a >> 24 << 8),
        signed("v_mov_b32_sdwa v8, v2 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:DWORD", |a, _, _| i32::from(a as i8) << 8),
        signed("v_xor_b32_sdwa v8, sext(v2), v4 dst_sel:DWORD src0_sel:BYTE_2 src1_sel:WORD_1", |a, b, _| i32::from((a >> 16) as i8) ^ b >> 16 & 0xffff),
    ]);
}

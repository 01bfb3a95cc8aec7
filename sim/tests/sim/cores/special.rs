//! Float operations and conversions that few shaders use. Cases are as in `vector`.

use super::vector::{check, double, float, float_if, half, int, is_moderate, single, wide};

/// The value of an 8-bit float that is not negative, by OCP's definition.
fn float8(code: u32, fraction: u32) -> f32 {
    let (field, bias) = ((code >> fraction).cast_signed(), (1 << (6 - fraction)) - 1);
    let significand =
        f32::from(field > 0) + (code % (1 << fraction)) as f32 / (1 << fraction) as f32;
    match (code, fraction) {
        (0x7c, 2) => f32::INFINITY,
        (0x7d.., 2) | (0x7f, _) => f32::NAN,
        _ => significand * 2_f32.powi(field.max(1) - bias),
    }
}

fn signed_float8(byte: u32, fraction: u32) -> f32 {
    float8(byte & 0x7f, fraction) * if byte & 0x80 == 0 { 1.0 } else { -1.0 }
}

/// The finite 8-bit float nearest to `value`, by search. Ties go to the even code.
fn nearest_float8(value: f32, fraction: u32) -> f32 {
    let distance = |code: u32| {
        (
            f64::from(float8(code, fraction)) - f64::from(value.abs()),
            code % 2,
        )
    };
    let codes = (0..0x80).filter(|&code| float8(code, fraction).is_finite());
    let key = |code: &u32| (distance(*code).0.abs().to_bits(), distance(*code).1);
    float8(codes.min_by_key(key).unwrap(), fraction).copysign(value)
}

#[test]
#[rustfmt::skip]
fn rare_conversions_match_their_definitions() {
    check(&[
        float("v_cvt_f32_fp8 v8, v2 byte_sel:1", |a, _, _| signed_float8(a.to_bits() >> 8, 3)),
        float("v_cvt_pk_f32_bf8 v[10:11], v2.h; v_mov_b32 v8, v11", |a, _, _| signed_float8(a.to_bits() >> 24, 2)),
        float_if("v_cvt_pk_fp8_f32 v10.h, v4, v2; v_cvt_f32_fp8 v8, v10 byte_sel:3", |a| a.abs() < 448.0, |a, _, _| nearest_float8(a, 3)),
        float_if("v_mul_f32 v2, 0x35800000, v2; v_cvt_pk_bf8_f32 v10.l, v2, 0; v_cvt_f32_bf8 v8, v10", |a| a.abs() < 1e6, |a, _, _| nearest_float8(a / 1_048_576.0, 2)),
        // The next two are from tinygrad's hardware tests: 1 and 2, then the least overflow and minus infinity.
        int("v_mov_b32 v8, 0xdeadbeef; v_cvt_pk_fp8_f32 v8.l, 1.0, 2.0", |_, _, _| 0xdead_4038),
        int("v_mov_b32 v10, 0xff800000; v_cvt_pk_bf8_f32 v8.l, 0x47700000, v10", |_, _, _| 0xfc7c),
        int("v_cvt_norm_i16_f16 v8, v2", |a, _, _| ((f64::from(half(a)).clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i16 as u16).into()),
        int("v_cvt_pknorm_u16_f16 v8, 2.0, 0.5", |_, _, _| 0x8000_ffff),
        int("v_cvt_pk_i16_f32 v8, v2, v4", |a, b, _| (single(b) as i16 as u32) << 16 | single(a) as i16 as u16 as u32),
        int("v_sat_pk_u8_i16 v8, v2", |a, _, _| (((a as i32 >> 16).clamp(0, 255) << 8) | i32::from((a as i16).clamp(0, 255))) as u32),
        float("v_cvt_off_f32_i4 v8, 9", |_, _, _| -0.4375),
    ]);
}

#[test]
#[rustfmt::skip]
fn rare_arithmetic_matches_its_definition() {
    check(&[
        float("v_fma_legacy_f32 v8, v2, v4, v6", |a, b, c| if a == 0.0 || b == 0.0 { c } else { a.mul_add(b, c) }),
        float_if("v_mad_legacy_f32 v8, 0, 0x7f800000, v6", is_moderate, |_, _, c| c),
        float("v_mullit_f32 v8, 2.0, 4.0, v6", |_, _, c| if c > 0.0 { 8.0 } else { f32::MIN }),
        float("v_minimum3_f32 v8, v2, v4, v6", |a, b, c| if a.is_nan() || b.is_nan() || c.is_nan() { f32::NAN } else { a.min(b).min(c) }),
        float_if("v_maximumminimum_f32 v8, v2, v4, v6", |a| !a.is_nan(), |a, b, c| a.max(b).min(c)),
        // The faces and coordinates of Vulkan's table for cube maps.
        float("v_cubeid_f32 v8, 1.0, -4.0, 2.0", |_, _, _| 3.0),
        float("v_cubesc_f32 v8, 4.0, 1.0, 2.0", |_, _, _| -2.0),
        float("v_cubetc_f32 v8, 1.0, -4.0, 2.0", |_, _, _| -2.0),
        float("v_cubema_f32 v8, 1.0, 2.0, -4.0", |_, _, _| -8.0),
        double("v_trig_preop_f64 v[10:11], 1.0, 0; v_trig_preop_f64 v[8:9], 1.0, 1; v_add_f64 v[8:9], v[8:9], v[10:11]", |_, _, _| std::f64::consts::FRAC_2_PI),
        // Of 2^1023, the first segment gives only whole turns, and the second gives the sine.
        wide("v_trig_preop_f64 v[12:13], 0x7fe00000, 1; v_ldexp_f64 v[12:13], v[12:13], 893; v_fract_f64 v[12:13], v[12:13]; v_cvt_f32_f64 v12, v[12:13]; \
              v_sin_f32 v12, v12; v_mul_f32 v12, 0x461c4000, v12; v_cvt_i32_f32 v8, v12", |_, _, _| (2_f64.powi(1023).sin() * 1e4) as u64),
    ]);
}

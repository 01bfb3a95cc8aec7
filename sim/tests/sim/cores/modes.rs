//! The float mode: denormals, rounding, the output modifier and overflow. Also the helpers of division.

use gpuderby_sim::isa::Generation;

use super::Target;
use super::machine::{DENORMALS, Inputs, Snippet};

/// Bits of RSRC1.
const DX10_CLAMP: u32 = 1 << 21;
const IEEE: u32 = 1 << 23;
const FP16_OVFL: u32 = 1 << 26;

/// Each lane's v[8:9], with `mode` as all of RSRC1's float bits.
fn run(target: Target, text: &str, mode: u32, inputs: &[Inputs]) -> Vec<u64> {
    let mut snippet = Snippet::new(target, text);
    snippet.machine.dispatch.rsrc1 = snippet.machine.dispatch.rsrc1 & !DENORMALS | mode;
    snippet
        .run(inputs)
        .unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn on_floats(target: Target, text: &str, mode: u32, sources: [f32; 3]) -> u64 {
    run(target, text, mode, &[sources.map(bits)])[0]
}

fn bits(value: f32) -> u64 {
    value.to_bits().into()
}

#[test]
fn denormals_follow_the_float_mode() {
    let sources = [f32::MIN_POSITIVE / 2.0, 1.0, 0.0];
    let run = |text: &str, mode: u32| on_floats(Target::GFX10_3, text, mode << 12, sources);
    for text in ["v_add_f32 v8, v2, v2", "v_fma_f32 v8, v2, v4, v2"] {
        assert_eq!(run(text, 0xf0), bits(f32::MIN_POSITIVE), "{text}");
        assert_eq!(run(text, 0xc0), 0, "{text}");
        assert_eq!(
            run(&format!("s_denorm_mode 15; {text}"), 0xc0),
            bits(f32::MIN_POSITIVE),
            "{text}"
        );
        assert_eq!(
            run(
                &format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 0; {text}"),
                0xf0
            ),
            0,
            "{text}"
        );
    }
}

#[test]
fn results_are_rounded_in_the_direction_that_the_mode_gives() {
    let tiny = f32::from_bits(1);
    let (above, below) = (1_f32.next_up(), 1_f32.next_down());
    // Up, down and towards zero.
    #[rustfmt::skip]
    let cases = [
        ("v_add_f32 v8, v2, v4", [1.0, tiny, 0.0], [above, 1.0, 1.0]),
        ("v_sub_f32 v8, v2, v4", [tiny, 1.0, 0.0], [-below, -1.0, -below]),
        ("v_sub_f32 v8, v2, v4", [1.0, 1.0, 0.0], [0.0, -0.0, 0.0]),
        ("v_mul_f32 v8, v2, v4", [0.0, 1.0, 0.0], [0.0; 3]),
        ("v_mul_f32 v8, v2, v4", [tiny, tiny, 0.0], [tiny, 0.0, 0.0]),
        ("v_mul_f32 v8, v2, v4", [f32::MAX, -2.0, 0.0], [f32::MIN, f32::NEG_INFINITY, f32::MIN]),
        ("v_fma_f32 v8, v2, v4, v6", [above, above, -1.0], [2.384_186e-7, 2.384_185_8e-7, 2.384_185_8e-7]),
        ("v_cvt_f32_u32 v8, -1", [0.0; 3], [4_294_967_296.0, 4_294_967_040.0, 4_294_967_040.0]),
        ("v_ldexp_f32 v8, v2, -1", [3.0 * tiny, 0.0, 0.0], [2.0 * tiny, tiny, tiny]),
    ];
    for (text, sources, wanted) in cases {
        let got =
            [1, 2, 3].map(|round| on_floats(Target::GFX11, text, DENORMALS | round << 12, sources));
        assert_eq!(got, wanted.map(bits), "{text} of {sources:?}");
    }
    // The other two bits serve f16 and f64, and can change on the way.
    let third = |text: &str| on_floats(Target::GFX11, text, DENORMALS, [1.0 / 3.0, 1e6, 0.0]);
    assert_eq!(third("s_round_mode 4; v_cvt_f16_f32 v8, v2"), 0x3556);
    assert_eq!(third("s_round_mode 1; v_cvt_f16_f32 v8, v2"), 0x3555);
    assert_eq!(
        third("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 2, 2), 3; v_cvt_f16_f32 v8, v4"),
        0x7bff
    );
    let inputs = [[1_f64.next_up(), 1_f64.next_down(), 1e-300].map(f64::to_bits)];
    let fma = |round: u32| {
        run(
            Target::GFX9,
            "v_fma_f64 v[8:9], v[2:3], v[4:5], v[6:7]",
            DENORMALS | round << 14,
            &inputs,
        )[0]
    };
    assert_eq!([fma(1), fma(2)], [1_f64.next_up(), 1.0].map(f64::to_bits));
}

#[test]
fn the_output_modifier_needs_flushed_denormals_and_no_ieee_mode_before_gfx12() {
    for (target, mode, wanted) in [
        (Target::GFX11, 0, 8.0),
        (Target::GFX11, IEEE, 4.0),
        (Target::GFX9, DENORMALS, 4.0),
        (Target::GFX12, DENORMALS | IEEE, 8.0),
    ] {
        let got = on_floats(target, "v_add_f32 v8, v2, v4 mul:2", mode, [3.0, 1.0, 0.0]);
        assert_eq!(got, bits(wanted), "{target:?} in mode {mode:#x}");
    }
    assert_eq!(
        on_floats(
            Target::GFX11,
            "v_mul_f32 v8, v2, v4 mul:2",
            0,
            [-0.0, 1.0, 0.0]
        ),
        0
    );
}

#[test]
fn other_bits_of_the_mode_say_what_nans_and_overflows_become() {
    let clamped =
        |target, mode| on_floats(target, "v_mul_f32 v8, v2, v2 clamp", mode, [f32::NAN; 3]);
    assert_eq!(
        [
            clamped(Target::GFX11, DX10_CLAMP),
            clamped(Target::GFX12, 0)
        ],
        [0, 0]
    );
    assert!(f32::from_bits(clamped(Target::GFX11, 0) as u32).is_nan());
    for (text, source, wanted) in [
        ("v_cvt_f16_f32 v8, v2", -1e6, [0xfc00, 0xfbff]),
        ("v_cvt_f16_f32 v8, v2", f32::INFINITY, [0x7c00; 2]),
        ("v_cvt_pk_fp8_f32 v8.l, v2, 0", 500.0, [0x7f, 0x7e]),
        (
            "v_dot2_f16_f16 v8, v2, v2, 0",
            f32::from_bits(0x7000),
            [0x7c00, 0x7bff],
        ),
    ] {
        let got = [0, FP16_OVFL].map(|mode| on_floats(Target::GFX12, text, mode, [source; 3]));
        assert_eq!(got, wanted, "{text}");
    }
    let read = "s_getreg_b32 s2, hwreg(HW_REG_MODE); v_mov_b32 v8, s2";
    assert_eq!(
        on_floats(Target::GFX10_3, read, DENORMALS | IEEE, [0.0; 3]),
        0x2f0
    );
}

/// The values are those of tinygrad's `test/amd/hw`, whose authors confirm them on Radeons.
#[test]
fn the_helpers_of_division_decide_by_exponents() {
    let target = Target::wave32(Generation::Gfx11);
    let scale = "v_div_scale_f32 v8, vcc_lo, v2, v4, v2; v_cndmask_b32 v9, 0, 1, vcc_lo";
    for (numerator, denominator, wanted, scaled) in [
        (1.0, 4.0, 1.0, false),
        (1.0, 0.0, f32::NAN, true),
        (0.0, 1.0, f32::NAN, true),
        (1.0, f32::from_bits(1), f32::NAN, true),
        (f32::MIN_POSITIVE, 1.0, 2_f32.powi(-62), true),
        (1.0, 2_f32.powi(127), 1.0, true),
    ] {
        let got = on_floats(target, scale, 0, [numerator, denominator, 0.0]);
        let value = f32::from_bits(got as u32);
        assert!(
            value == wanted || value.is_nan() && wanted.is_nan(),
            "{numerator} / {denominator}"
        );
        assert_eq!(got >> 32 == 1, scaled, "{numerator} / {denominator}");
    }
    let undo = |addend| {
        on_floats(
            target,
            "s_mov_b32 vcc_lo, -1; v_div_fmas_f32 v8, v2, v4, v6",
            0,
            [2.0, 3.0, addend],
        )
    };
    assert_eq!(
        [undo(1.0), undo(2.0)],
        [7.0 * 2_f32.powi(-64), 2_f32.powi(67)].map(bits)
    );
}

//! Float operations that serve one purpose each: cube maps, lighting and the reduction of angles.

use super::float::Real;
use super::rounding::Format;
use crate::shader::mode::Rounding;

/// The face that a direction points at, the two coordinates there, and twice the major axis.
pub(super) fn cube<T: Real>(x: T, y: T, z: T) -> [T; 4] {
    let along = |axis: T, value: T| if axis < T::zero() { -value } else { value };
    let (positive_face, major, s, t) = if z.abs() >= x.abs() && z.abs() >= y.abs() {
        (4.0, z, along(z, x), -y)
    } else if y.abs() >= x.abs() {
        (2.0, y, x, along(y, z))
    } else {
        (0.0, x, along(x, -z), -y)
    };
    [
        T::from_f64(positive_face + f64::from(major < T::zero())),
        s,
        t,
        major + major,
    ]
}

/// `a * b` where zero wins, or the lowest float where `b` or the guard rules the light out.
pub(super) fn lit_product<T: Real>(a: T, b: T, guard: T) -> T {
    if !(b > T::min_value() && guard > T::zero()) {
        T::min_value()
    } else if a.is_zero() || b.is_zero() {
        T::zero()
    } else {
        a * b
    }
}

/// The first 1,201 bits of 2/pi after the point.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529, 0xfc27_57d1_f534_ddc0, 0xdb62_9599_3c43_9041, 0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0, 0x0649_2eea_09d1_921c, 0xfe1d_eb1c_b129_a73e, 0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41, 0x3991_d639_8353_39f4, 0x9c84_5f8b_bdf9_283b, 0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f, 0x6d36_7ecf_27cb_09b7, 0x4f46_3f66_9e5f_ea2d, 0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea, 0x6bfb_5fb1_1f8d_5d08, 0x5603_3046_fc7b_0000,
];

/// The `segment`th 53 bits of 2/pi, after those that would only give `angle` whole turns.
pub(super) fn two_over_pi(angle: f64, segment: u32) -> f64 {
    let field = (angle.to_bits() >> 52 & 0x7ff) as u32;
    let skipped = 53 * (segment % 32) + field.saturating_sub(1077);
    let word = |index: u32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let window = word(skipped / 64) << 64 | word(skipped / 64 + 1);
    let bits = window << (skipped % 64) >> (128 - 53);
    // For the largest angles the result is scaled up, as it would be denormal.
    let scale = if field >= 1968 { 128 } else { 0 } - 53 - skipped.cast_signed();
    Format::F64.round([bits as f64, 1.0], None, scale, Rounding::TowardZero)
}

//! Scalar arithmetic and SCC, against the same arithmetic written plainly.

use super::machine::{awkward_bits, on_every_target};

/// Gives a case s[4:5], s[6:7], a zero s[8:9], and an SCC that says whether s6 is odd.
const BEFORE: &str = "s_load_dwordx4 s[4:7], s[0:1], 0; s_mov_b64 s[8:9], 0; s_bitcmp1_b32 s6, 0";

/// Puts s[8:9] in lane 0 and SCC in lane 1.
const AFTER: &str = "s_cselect_b32 s10, 1, 0; v_writelane_b32 v8, s8, 0; v_writelane_b32 v9, s9, 0; v_writelane_b32 v8, s10, 1";

/// The result, and SCC where it changes.
type Outcome<T> = (T, Option<bool>);
type Case = (&'static str, Box<dyn Fn(u64, u64) -> Outcome<u64>>);

fn wide(text: &'static str, f: fn(u64, u64) -> Outcome<u64>) -> Case {
    (text, Box::new(f))
}

fn narrow(text: &'static str, f: fn(u32, u32) -> Outcome<u32>) -> Case {
    let widened = move |a: u64, b: u64| {
        let (value, scc) = f(a as u32, b as u32);
        (value.into(), scc)
    };
    (text, Box::new(widened))
}

fn nonzero<T: Copy + Into<u64>>(value: T) -> Outcome<T> {
    (value, Some(value.into() != 0))
}

fn carried<T>((value, carry): (T, bool)) -> Outcome<T> {
    (value, Some(carry))
}

#[test]
#[rustfmt::skip]
fn scalar_operations_match_plain_arithmetic() {
    let cases = [
        narrow("s_add_u32 s8, s4, s6", |a, b| carried(a.overflowing_add(b))),
        narrow("s_sub_u32 s8, s4, s6", |a, b| carried(a.overflowing_sub(b))),
        narrow("s_add_i32 s8, s4, s6", |a, b| (a.wrapping_add(b), Some((a as i32).checked_add(b as i32).is_none()))),
        narrow("s_sub_i32 s8, s4, s6", |a, b| (a.wrapping_sub(b), Some((a as i32).checked_sub(b as i32).is_none()))),
        wide("s_add_u32 s8, s4, s6; s_addc_u32 s9, s5, s7", |a, b| carried(a.overflowing_add(b))),
        wide("s_sub_u32 s8, s4, s6; s_subb_u32 s9, s5, s7", |a, b| carried(a.overflowing_sub(b))),
        wide("s_add_nc_u64 s[8:9], s[4:5], s[6:7]", |a, b| (a.wrapping_add(b), None)),
        wide("s_mul_u64 s[8:9], s[4:5], s[6:7]", |a, b| (a.wrapping_mul(b), None)),
        narrow("s_mul_i32 s8, s4, s6", |a, b| (a.wrapping_mul(b), None)),
        narrow("s_mul_hi_u32 s8, s4, s6", |a, b| (((a as u64 * b as u64) >> 32) as u32, None)),
        narrow("s_mul_hi_i32 s8, s4, s6", |a, b| (((a as i32 as i64 * b as i32 as i64) >> 32) as u32, None)),
        narrow("s_lshl3_add_u32 s8, s4, s6", |a, b| ((a << 3).wrapping_add(b), Some(8 * a as u64 + b as u64 > 0xffff_ffff))),
        narrow("s_min_i32 s8, s4, s6", |a, b| ((a as i32).min(b as i32) as u32, Some((a as i32) < b as i32))),
        narrow("s_max_u32 s8, s4, 77", |a, _| (a.max(77), Some(a >= 77))),
        narrow("s_abs_i32 s8, s4", |a, _| nonzero((a as i32).unsigned_abs())),
        narrow("s_not_b32 s8, s4", |a, _| nonzero(!a)),
        narrow("s_nor_b32 s8, s4, s6", |a, b| nonzero(!a & !b)),
        narrow("s_orn2_b32 s8, s4, s6", |a, b| nonzero(a | !b)),
        wide("s_andn2_b64 s[8:9], s[4:5], s[6:7]", |a, b| nonzero(a & !b)),
        wide("s_xor_b64 s[8:9], s[4:5], -2", |a, _| nonzero(a ^ !1)),
        wide("s_and_b64 s[8:9], s[4:5], 0x80000000", |a, _| nonzero(a & 0x8000_0000)),
        narrow("s_lshl_b32 s8, s4, s6", |a, b| nonzero(a << (b % 32))),
        narrow("s_ashr_i32 s8, s4, s6", |a, b| nonzero((a as i32 >> (b % 32)) as u32)),
        wide("s_lshl_b64 s[8:9], s[4:5], s6", |a, b| nonzero(a << (b % 64))),
        wide("s_lshr_b64 s[8:9], s[4:5], s6", |a, b| nonzero(a >> (b % 64))),
        wide("s_bfm_b64 s[8:9], s4, s6", |a, b| (((1 << (a % 64)) - 1) << (b % 64), None)),
        narrow("s_bfe_u32 s8, s4, 0x50014", |a, _| nonzero(a >> 20 & 31)),
        narrow("s_bfe_i32 s8, s4, 0x80008", |a, _| nonzero((a >> 8) as i8 as u32)),
        wide("s_bfe_i64 s[8:9], s[4:5], 0x200000", |a, _| nonzero(a as i32 as u64)),
        narrow("s_sext_i32_i16 s8, s4", |a, _| (a as i16 as u32, None)),
        narrow("s_pack_lh_b32_b16 s8, s4, s6", |a, b| (a & 0xffff | b & 0xffff_0000, None)),
        wide("s_bitreplicate_b64_b32 s[8:9], 0x80000005", |_, _| (0xc000_0000_0000_0033, None)),
        narrow("s_mov_b32 s8, s4; s_xor_b32 s8, s8, s6; s_xor_b32 s6, s8, s6; s_xor_b32 s8, s8, s6", |_, b| nonzero(b)),
        narrow("s_brev_b32 s8, s4", |a, _| (a.reverse_bits(), None)),
        wide("s_bcnt1_i32_b64 s8, s[4:5]", |a, _| nonzero(a.count_ones().into())),
        narrow("s_ff1_i32_b32 s8, s4", |a, _| ((0..32).find(|i| a >> i & 1 == 1).unwrap_or(!0), None)),
        wide("s_flbit_i32_b64 s8, s[4:5]", |a, _| (a.checked_ilog2().map_or(!0, |log| 63 - log).into(), None)),
        narrow("s_flbit_i32 s8, s4", |a, _| ((1..32).find(|&i| a << i >> 31 != a >> 31).unwrap_or(!0), None)),
        narrow("s_mov_b32 s8, s4; s_bitset0_b32 s8, s6", |a, b| (a & !(1 << (b % 32)), None)),
        wide("s_cselect_b64 s[8:9], s[4:5], 7", |a, b| (if b % 2 == 1 { a } else { 7 }, None)),
        narrow("s_cmov_b32 s8, s4", |a, b| (a * (b % 2), None)),
        narrow("s_wqm_b32 s8, s4", |a, _| nonzero(((a | a >> 1 | a >> 2 | a >> 3) & 0x1111_1111) * 15)),
        wide("s_quadmask_b64 s[8:9], s[4:5]", |a, _| nonzero((0..16).map(|i| u64::from(a >> (4 * i) & 15 > 0) << i).sum::<u64>())),
        narrow("s_movk_i32 s8, 0x8001", |_, _| (0xffff_8001, None)),
        narrow("s_mov_b32 s8, s4; s_mulk_i32 s8, 0xfffd", |a, _| (a.wrapping_mul(3).wrapping_neg(), None)),
        narrow("s_cmp_le_i32 s4, s6", |a, b| (0, Some(a as i32 <= b as i32))),
        narrow("s_cmpk_gt_u32 s4, 0x8000", |a, _| (0, Some(a > 0x8000))),
        wide("s_cmp_lg_u64 s[4:5], 0", |a, _| (0, Some(a != 0))),
        narrow("s_mov_b32 m0, 2; s_movrels_b32 s8, s4", |_, b| (b, None)),
        narrow("s_cbranch_scc1 1; s_mov_b32 s8, s4", |a, b| (a * (1 - b % 2), None)),
        narrow("s_getpc_b64 s[2:3]; s_add_u32 s2, s2, 12; s_setpc_b64 s[2:3]; s_mov_b32 s8, 1", |_, _| (0, Some(false))),
        narrow("s_cvt_f32_u32 s8, s4; s_mul_f32 s8, s8, 0.5", |a, _| ((a as f32 / 2.0).to_bits(), None)),
        narrow("s_cmp_lt_f32 s4, s6", |a, b| (0, Some(f32::from_bits(a) < f32::from_bits(b)))),
        narrow("v_s_rcp_f32 s8, 4.0", |_, _| (0.25_f32.to_bits(), None)),
    ];
    let snippets = cases.each_ref().map(|(text, _)| format!("{BEFORE}; {text}; {AFTER}"));
    let mut random = fastrand::Rng::with_seed(2);
    on_every_target(&snippets.each_ref().map(String::as_str), |index, snippet| {
        let (text, expect) = &cases[index];
        for _ in 0..24 {
            let [a, b] = [(); 2].map(|()| awkward_bits(&mut random));
            let got = snippet.run(&[[a, b, 0]]).unwrap_or_else(|error| panic!("{text}: {error}"));
            let (value, scc) = expect(a, b);
            let wanted = [value, scc.map_or(b % 2, u64::from)];
            assert_eq!(got[..2], wanted, "{text} on {:?} with {a:#x}, {b:#x}", snippet.target);
        }
    });
}

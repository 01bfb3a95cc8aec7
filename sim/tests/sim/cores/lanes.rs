//! EXEC, and what moves between lanes. In each case v0 is the lane's number and v8 starts as 0.

use gpuderby_sim::isa::Generation;

use super::Target;
use super::machine::{DATA, Machine, Snippet, on_every_target};

/// What v8 must hold, given the lane's number and the wave's size.
type Case = (&'static str, fn(u64, u64) -> u64);

#[test]
#[rustfmt::skip]
fn each_lane_gets_the_value_of_the_right_lane() {
    let cases: &[Case] = &[
        ("v_mbcnt_lo_u32_b32 v8, -1, 0; v_mbcnt_hi_u32_b32 v8, -1, v8", |lane, _| lane),
        ("v_cmp_lt_u32 VCC, 9, v0; s_and_saveexec_bW VCC, VCC; v_readfirstlane_b32 s2, v0; v_mov_b32 v8, s2; \
          s_andn2_bW EXEC, VCC, EXEC; v_mov_b32 v8, 3", |lane, _| if lane > 9 { 10 } else { 3 }),
        ("v_readlane_b32 s2, v0, 63; v_mov_b32 v8, s2", |_, size| size - 1),
        ("s_mov_bW EXEC, 0; v_writelane_b32 v8, 7, 17", |lane, _| if lane == 17 { 7 } else { 0 }),
        ("v_mov_b32_dpp v8, v0 quad_perm:[1,1,3,0]", |lane, _| lane / 4 * 4 + [1, 1, 3, 0][lane as usize % 4]),
        ("v_mov_b32 v8, 50; v_mov_b32_dpp v8, v0 row_shr:3", |lane, _| if lane % 16 < 3 { 50 } else { lane - 3 }),
        ("v_or_b32_dpp v8, v0, v1 row_shl:2 bound_ctrl:1", |lane, _| lane << 5 | if lane % 16 > 13 { 0 } else { lane + 2 }),
        ("v_mov_b32_dpp v8, v0 row_ror:1 row_mask:0xa bank_mask:0x1", |lane, _| match lane % 32 { 16 => lane + 15, 17..20 => lane - 1, _ => 0 }),
        ("v_mov_b32_dpp v8, v0 row_mirror", |lane, _| lane / 16 * 16 + 15 - lane % 16),
        ("v_mov_b32_dpp v8, v0 row_half_mirror", |lane, _| lane / 8 * 8 + 7 - lane % 8),
        ("v_mov_b32_dpp v8, v0 row_bcast:15 row_mask:0xa", |lane, _| [0, 15, 0, 47][lane as usize / 16]),
        ("v_mov_b32_dpp v8, v0 row_bcast:31 row_mask:0xc", |lane, _| lane / 32 * 31),
        ("v_mov_b32_dpp v0, v0 wave_shr:1; v_mov_b32 v8, v0", |lane, _| lane.saturating_sub(1)),
        ("v_mov_b32_dpp v8, v0 row_xmask:5", |lane, _| lane ^ 5),
        ("v_mov_b32_dpp v8, v0 dpp8:[7,6,5,4,3,2,1,0]", |lane, _| lane ^ 7),
        ("s_mov_bW EXEC, 5; v_mov_b32_dpp v8, v0 row_share:1 fi:1", |lane, _| u64::from(lane == 0 || lane == 2)),
        ("s_mov_bW EXEC, 5; v_mov_b32_dpp v8, v0 row_share:1", |_, _| 0),
        ("v_permlanex16_b32 v8, v0, -1, 0", |lane, _| ((lane / 16) ^ 1) * 16 + if lane % 16 < 8 { 15 } else { 0 }),
        ("v_permlane64_b32 v8, v0", |lane, size| if size == 64 { lane ^ 32 } else { 0 }),
        ("ds_swizzle_b32 v8, v0 offset:swizzle(SWAP,16)", |lane, _| lane ^ 16),
        ("ds_swizzle_b32 v8, v0 offset:swizzle(ROTATE,1,3)", |lane, _| lane / 32 * 32 + (lane + 29) % 32),
        ("ds_swizzle_b32 v8, v0 offset:0xc078", |lane, _| lane / 8 * 8 + (lane + 3) % 8),
        ("ds_swizzle_b32 v8, v0 offset:swizzle(FFT,0)", |lane, _| lane / 32 * 32 + (lane << 59).reverse_bits()),
        ("v_sub_nc_u32 v10, 15, v0; v_permlanex16_var_b32 v8, v0, v10", |lane, _| lane ^ 31),
        ("s_mov_bW EXEC, 1; v_mov_b32 v10, 20; ds_bpermute_fi_b32 v8, v10, v0", |lane, _| if lane == 0 { 5 } else { 0 }),
        ("v_xor_b32 v10, 9, v0; v_lshlrev_b32 v10, 2, v10; ds_bpermute_b32 v8, v10, v0", |lane, _| lane ^ 9),
        ("v_xor_b32 v10, 9, v0; v_lshlrev_b32 v10, 2, v10; ds_permute_b32 v8, v10, v1", |lane, _| (lane ^ 9) << 5),
        ("s_mov_b32 m0, 1; v_movrels_b32 v8, v0", |lane, _| lane << 5),
        ("s_mov_b32 m0, 6; v_movreld_b32 v2, v0", |lane, _| lane),
        ("s_set_gpr_idx_on 1, gpr_idx(SRC0,DST); v_mov_b32 v7, v0; s_set_gpr_idx_off", |lane, _| lane << 5),
    ];
    let snippets: Vec<_> = cases.iter().map(|case| case.0).collect();
    on_every_target(&snippets, |index, snippet| {
        let ((text, expect), size) = (cases[index], snippet.target.lanes() as u64);
        let got = snippet.run(&[]).unwrap_or_else(|error| panic!("{text}: {error}"));
        let wanted: Vec<_> = (0..size).map(|lane| expect(lane, size)).collect();
        assert_eq!(got, wanted, "{text} on {:?}", snippet.target);
    });
}

#[test]
fn a_permute_crosses_the_halves_of_a_wave64_on_gfx9_and_gfx12_only() {
    let text = "v_xor_b32 v10, 33, v0; v_lshlrev_b32 v10, 2, v10; ds_bpermute_b32 v8, v10, v0";
    use Generation::{Gfx9, Gfx10_3, Gfx11, Gfx12};
    for (generation, source) in [(Gfx9, 33), (Gfx10_3, 1), (Gfx11, 1), (Gfx12, 33)] {
        let mut snippet = Snippet::new(Target::wave64(generation), text);
        assert_eq!(snippet.run(&[]).unwrap()[0], source, "{generation:?}");
    }
}

#[test]
fn the_halves_of_a_wave64_meet_in_shared_registers() {
    let text = "s_mov_b32 exec_hi, 0; v_mov_b32 v32, v0; s_not_b64 exec, exec; v_mov_b32 v8, v32";
    let mut snippet = Snippet::new(Target::wave64(Generation::Gfx10_3), text);
    assert_eq!(
        snippet.run(&[]).unwrap_err().violation.rule(),
        "register-allocation"
    );
    snippet.machine.dispatch.rsrc3 = 1;
    let wanted: Vec<_> = (0..64_u64).map(|lane| lane.saturating_sub(32)).collect();
    assert_eq!(snippet.run(&[]).unwrap(), wanted);
}

#[test]
fn gfx12_can_deal_a_groups_work_items_in_quads() {
    let text =
        "v_mbcnt_lo_u32_b32 v1, -1, 0; v_lshlrev_b32 v1, 2, v1; global_store_b32 v1, v0, s[0:1]";
    let mut machine = Machine::running(Target::wave32(Generation::Gfx12), text);
    machine.dispatch.num_thread = [1 << 13 | 4, 1 << 13 | 4, 1];
    machine.dispatch.rsrc2 |= 1 << 11;
    machine.run().unwrap();
    let corners = [(0, 0), (2, 0), (0, 2), (2, 2)];
    let quad = |(x, y): (u32, u32)| [(x, y), (x + 1, y), (x, y + 1), (x + 1, y + 1)];
    let wanted = corners.into_iter().flat_map(quad).map(|(x, y)| y << 10 | x);
    assert_eq!(machine.read::<u32>(DATA, 16), Vec::from_iter(wanted));
}

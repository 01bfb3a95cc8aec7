//! Loads, stores and atomics, and what the memory system is told of them.

use gpuderby_sim::isa::Generation;
use gpuderby_sim::shader::{Access, Port, Span};

use super::Target;
use super::machine::{DATA, Inputs, Machine, Snippet, on_every_target};

/// What v[8:9] must hold, given the lane's number and every lane's first input.
type Case = (&'static str, fn(usize, &[u64]) -> u64);

/// Makes s[4:7] a raw buffer over the first 100 bytes of the inputs, with a format that all
/// generations accept.
const BUFFER: &str =
    "s_mov_b64 s[4:5], s[0:1]; s_movk_i32 s6, 100; s_mov_b32 s7, 0x30014fac; s_mov_b32 s2, 0";

const LOW: u64 = 0xffff_ffff;

#[test]
#[rustfmt::skip]
fn each_lane_moves_the_right_bytes() {
    let cases: &[Case] = &[
        ("global_load_sbyte v8, v1, s[0:1] offset:1", |lane, a| (a[lane] >> 8) as i8 as u64 & LOW),
        ("global_load_ushort v8, v1, s[0:1] offset:3", |lane, a| a[lane] >> 24 & 0xffff),
        ("v_mov_b32 v8, v2; global_load_short_d16_hi v8, v1, s[0:1] offset:4", |lane, a| a[lane] & 0xffff | a[lane] >> 16 & 0xffff_0000),
        ("v_or_b32 v10, s0, v1; v_or_b32 v10, 16, v10; v_mov_b32 v11, s1; global_load_dwordx2 v[8:9], v[10:11], off offset:-16", |lane, a| a[lane]),
        ("v_or_b32 v10, s0, v1; v_mov_b32 v11, s1; flat_load_dword v8, v[10:11]", |lane, a| a[lane] & LOW),
        ("global_store_byte_d16_hi v1, v3, s[0:1]; global_load_dwordx2 v[8:9], v1, s[0:1]", |lane, a| a[lane] & !0xff | a[lane] >> 48 & 0xff),
        ("buffer_load_dwordx2 v[8:9], v1, s[4:7], s2 offen", |lane, a| match lane { 0..3 => a[lane], 3 => a[3] & LOW, _ => 0 }),
        ("s_mov_b32 s2, 32; buffer_load_dword v8, v1, s[4:7], s2 offen offset:4", |lane, a| if lane < 2 { a[lane + 1] >> 32 } else { 0 }),
        ("buffer_store_dwordx2 v[0:1], v1, s[4:7], s2 offen; global_load_dwordx2 v[8:9], v1, s[0:1]",
            |lane, a| match lane as u64 { n @ 0..3 => n << 37 | n, 3 => a[3] & !LOW | 3, _ => a[lane] }),
        ("s_bitset1_b32 s5, 21; s_mov_b32 s6, 5; s_bitset0_b32 s7, 29; buffer_load_dword v8, v0, s[4:7], s2 idxen", |lane, a| if lane < 5 { a[lane] & LOW } else { 0 }),
        ("s_buffer_load_dwordx2 s[8:9], s[4:7], 96; v_mov_b32 v8, s8; v_mov_b32 v9, s9", |_, a| a[3] & LOW),
        ("s_mov_b32 s2, 32; s_load_dword s8, s[0:1], s2 offset:4; v_mov_b32 v8, s8", |_, a| a[1] >> 32),
        ("s_load_dwordx4 null, s[0:1], 0; v_mov_b32 v8, 1", |_, _| 1),
        ("s_load_i8 s8, s[0:1], 33; v_mov_b32 v8, s8", |_, a| (a[1] >> 8) as i8 as u64 & LOW),
        ("v_mov_b32 v10, 0; global_atomic_add v8, v10, v0, s[0:1] glc", |lane, a| (a[0] + (0..lane as u64).sum::<u64>()) & LOW),
        ("v_mov_b32 v10, 0; global_atomic_max_u32 v8, v10, v2, s[0:1] th:TH_ATOMIC_RETURN", |lane, a| a[..lane.max(1)].iter().map(|a| a & LOW).max().unwrap()),
        ("v_mov_b32 v10, 7; v_mov_b32 v11, v2; global_atomic_cmpswap v1, v[10:11], s[0:1]; global_load_dword v8, v1, s[0:1]", |_, _| 7),
        ("v_mov_b32 v10, 0; global_atomic_smin v1, v10, s[0:1]; global_load_dword v8, v1, s[0:1]", |lane, a| (a[lane] as i32).min(0) as u64 & LOW),
        ("v_mov_b32 v10, -1.0; global_store_dword v1, v10, s[0:1]; v_mov_b32 v10, -2.0; global_atomic_fmax v1, v10, s[0:1]; \
          global_load_dword v8, v1, s[0:1]", |_, _| (-1.0_f32).to_bits().into()),
        ("v_lshlrev_b32 v10, 3, v0; ds_write_b64 v10, v[2:3]; v_xor_b32 v10, 8, v10; ds_read2_b32 v[8:9], v10 offset0:1", |lane, a| a[lane ^ 1].rotate_left(32)),
        ("v_lshlrev_b32 v10, 2, v0; ds_write2st64_b32 v10, v2, v3 offset1:1; ds_read_i16 v8, v10 offset:258", |lane, a| (a[lane] >> 48) as i16 as u64 & LOW),
        ("v_mov_b32 v10, 8; ds_write_b32 v10, v10; s_mov_bW EXEC, 7; ds_append v8 offset:8; ds_consume v9 offset:8", |lane, _| if lane < 3 { 11 << 32 | 8 } else { 0 }),
        ("s_or_b32 s5, s5, 0xffff0000; buffer_load_dword v8, v1, s[4:7], s2 offen", |lane, a| if lane < 4 { a[lane] & LOW } else { 0 }),
        ("v_mov_b32 v10, 0; ds_write_b32 v10, v10; ds_add_rtn_u32 v8, v10, v0", |lane, _| (0..lane as u64).sum()),
        ("v_lshlrev_b32 v10, 2, v0; ds_write_b32 v10, v2; ds_cmpst_b32 v10, v2, v3; ds_read_b32 v8, v10", |lane, a| a[lane] >> 32),
        ("v_lshlrev_b32 v10, 2, v0; ds_store_b32 v10, v2; ds_cmpstore_b32 v10, v3, v2; ds_load_b32 v8, v10", |lane, a| a[lane] >> 32),
        ("v_lshlrev_b32 v10, 3, v0; ds_write_b64 v10, v[2:3]; ds_wrxchg2_rtn_b32 v[2:3], v10, v3, v2 offset1:1; ds_read_b32 v8, v10; \
          v_mov_b32 v9, v2", |lane, a| a[lane].rotate_left(32)),
        ("global_atomic_csub v10, v1, v3, s[0:1] glc; global_load_dword v8, v1, s[0:1]", |lane, a| (a[lane] & LOW).saturating_sub(a[lane] >> 32)),
        ("v_lshlrev_b32 v10, 2, v0; ds_store_b32 v10, v2; ds_cond_sub_u32 v10, v3; ds_load_b32 v8, v10",
            |lane, a| (a[lane] & LOW).checked_sub(a[lane] >> 32).unwrap_or(a[lane] & LOW)),
        ("v_mov_b32 v10, 0x40003c00; global_store_b32 v1, v10, s[0:1]; global_atomic_pk_add_f16 v1, v10, s[0:1]; \
          global_load_b32 v8, v1, s[0:1]", |_, _| 0x4400_4000),
        ("v_mov_b32 v10, 0x40003f80; v_mov_b32 v11, 0; ds_store_b32 v11, v11; ds_pk_add_rtn_bf16 v8, v11, v10",
            |lane, _| u64::from((2.0 * lane as f32).to_bits() | (lane as f32).to_bits() >> 16)),
        // Odd lanes reach LDS through the flat aperture, and even ones reach memory.
        ("v_lshlrev_b32 v10, 2, v0; ds_write_b32 v10, v3; s_mov_b64 s[8:9], src_shared_base; v_and_b32 v11, 1, v0; \
          v_cmp_eq_u32 VCC, 1, v11; v_or_b32 v12, s0, v1; v_mov_b32 v13, s1; v_mov_b32 v11, s9; v_cndmask_b32 v10, v12, v10, VCC; \
          v_cndmask_b32 v11, v13, v11, VCC; flat_load_dword v8, v[10:11]", |lane, a| a[lane] >> (lane % 2 * 32) & LOW),
    ];
    let snippets: Vec<_> = cases.iter().map(|case| format!("{BUFFER}; {}", case.0)).collect();
    let mut random = fastrand::Rng::with_seed(3);
    let firsts: Vec<_> = (0..64).map(|_| random.u64(..)).collect();
    let inputs: Vec<Inputs> = firsts.iter().map(|&first| [first, 0, 0]).collect();
    on_every_target(&snippets.iter().map(String::as_str).collect::<Vec<_>>(), |index, snippet| {
        let (text, expect) = cases[index];
        let got = snippet.run(&inputs).unwrap_or_else(|error| panic!("{text}: {error}"));
        let wanted: Vec<_> = (0..got.len()).map(|lane| expect(lane, &firsts)).collect();
        assert_eq!(got, wanted, "{text} on {:?}", snippet.target);
    });
}

#[test]
fn a_transposing_load_gives_each_lane_a_column_of_eight_rows() {
    let bytes: Vec<_> = (0..32 * 32).map(|at: u32| (at % 251) as u8).collect();
    for (target, text, element) in [
        (Target::GFX12, "global_load_tr_b64 v[8:9]", 1),
        (Target::GFX12, "global_load_tr_b128 v[8:11]", 2),
        (
            Target::wave64(Generation::Gfx12),
            "global_load_tr_b128 v[8:9]",
            2,
        ),
    ] {
        let mut snippet = Snippet::new(target, &format!("{text}, v1, s[0:1] offset:4096"));
        snippet.machine.write(DATA + 4096, &bytes);
        for (lane, got) in snippet.run(&[]).unwrap().into_iter().enumerate() {
            let rows = bytes.chunks(32).skip(lane % 32 / 8 * 8 + lane / 32 * 4);
            let column = rows.flat_map(|row| &row[lane % 8 * element..][..element]);
            assert!(column.take(8).eq(&got.to_le_bytes()), "{text}: lane {lane}");
        }
    }
}

#[test]
fn memory_is_told_exactly_the_bytes_of_the_active_lanes() {
    let text = "v_lshlrev_b32 v0, 2, v0; s_mov_b32 exec_lo, 0x10f; global_load_b32 v1, v0, s[0:1]; \
        v_fma_f32 v1, v1, v1, v1; global_store_b16 v0, v1, s[0:1] glc";
    let mut machine = Machine::running(Target::GFX11, text);
    let counters = machine.run().unwrap();
    let spans = |spans: &[(u64, usize)]| {
        spans
            .iter()
            .map(|&(at, len)| Span {
                address: DATA + at,
                len,
            })
            .collect()
    };
    let access = |bypasses_caches| Access {
        port: Port::Vector,
        bypasses_caches,
    };
    let load = (false, access(false), spans(&[(0, 16), (32, 4)]));
    let store = (
        true,
        access(true),
        spans(&[(0, 2), (4, 2), (8, 2), (12, 2), (32, 2)]),
    );
    assert_eq!(machine.log, [load, store]);
    let instructions = [
        counters.waves,
        counters.wave_instructions,
        counters.vector_instructions,
    ];
    assert_eq!(instructions, [1, 6, 2]);
    assert_eq!(
        [
            counters.multiply_adds,
            counters.bytes_loaded,
            counters.bytes_stored
        ],
        [5, 20, 10]
    );
}

#[test]
fn pairs_widths_and_sectors_are_counted() {
    let text = "v_lshlrev_b32 v0, 6, v0; v_dual_mov_b32 v1, 0 :: v_dual_mov_b32 v2, 0; \
        v_dual_fmac_f32 v1, v1, v1 :: v_dual_fmac_f32 v2, v2, v2; s_mov_b32 exec_lo, 3; \
        global_load_b128 v[4:7], v0, s[0:1] offset:20; global_load_b32 v8, v0, s[0:1]";
    let it = Machine::running(Target::GFX11, text).run().unwrap();
    let operations = [it.paired_instructions, it.lane_operations, it.multiply_adds];
    assert_eq!(operations, [2, 5 * 32, 2 * 32]);
    let bytes = [
        it.vector_bytes_loaded,
        it.wide_bytes_loaded,
        it.sector_bytes_loaded,
    ];
    assert_eq!(bytes, [40, 32, 6 * 32]);
}

#[test]
fn only_a_load_that_passes_every_near_cache_bypasses_them() {
    for (target, policy, bypasses) in [
        (Target::GFX9, "glc", true),
        (Target::GFX10_3, "glc", false),
        (Target::GFX10_3, "glc dlc", true),
        (Target::GFX11, "slc dlc", false),
        (Target::GFX12, "scope:SCOPE_SE", false),
        (Target::GFX12, "scope:SCOPE_DEV", true),
    ] {
        let mut machine = Machine::running(
            target,
            &format!("global_load_dword v1, v0, s[0:1] {policy}"),
        );
        machine.run().unwrap();
        assert_eq!(
            machine.log[0].1.bypasses_caches, bypasses,
            "{policy} on {target:?}"
        );
    }
}

#[test]
fn every_work_item_of_an_offset_and_partial_grid_runs_once() {
    for target in Target::all() {
        let group = match target.generation {
            Generation::Gfx12 => "s_mov_b32 s2, ttmp9; s_and_b32 s3, ttmp7, 0xffff",
            _ => "s_nop 0",
        };
        let item = match target.generation >= Generation::Gfx11 {
            true => "v_bfe_u32 v1, v0, 10, 10; v_and_b32 v0, 0x3ff, v0",
            false => "s_nop 0",
        };
        let count = "v_lshl_add_u32 v0, s2, 4, v0; v_mad_u32_u24 v1, s3, 5, v1; v_lshl_add_u32 v0, v1, 6, v0; \
            v_lshlrev_b32 v0, 2, v0; v_mov_b32 v1, 1; global_atomic_add v0, v1, s[0:1]";
        let mut machine = Machine::running(target, &format!("{group}; {item}; {count}"));
        let dispatch = &mut machine.dispatch;
        dispatch.rsrc2 |= 1 << 11 | 3 << 7;
        (dispatch.num_thread, dispatch.partial_groups) = ([3 << 16 | 16, 2 << 16 | 5, 1], true);
        (dispatch.start, dispatch.groups) = ([1, 0, 0], [4, 3, 1]);
        machine.run().unwrap();
        let wanted: Vec<_> = (0..64 * 15)
            .map(|at| u32::from((16..51).contains(&(at % 64)) && at / 64 < 12))
            .collect();
        assert_eq!(
            machine.read::<u32>(DATA, wanted.len()),
            wanted,
            "{target:?}"
        );
    }
}

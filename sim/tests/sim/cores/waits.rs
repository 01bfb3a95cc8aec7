//! What each generation's counters prove, and what they do not.

use gpuderby_sim::finding::{Action, Location};
use gpuderby_sim::isa::Generation::{self, Gfx9, Gfx10_1, Gfx11_5, Gfx12};

use super::machine::Machine;
use super::{Target, llvm};

/// Defines an address in v1, and v[2:7].
const START: &str = "v_lshlrev_b32 v1, 2, v0; v_mov_b32 v2, 0; v_mov_b32 v3, 0; v_mov_b32 v4, 0; \
    v_or_b32 v6, s0, v1; v_mov_b32 v7, s1; ds_write_b32 v1, v0";

const OLDER: [Generation; 2] = [Gfx9, Gfx11_5];

#[test]
#[rustfmt::skip]
fn a_register_is_free_once_a_wait_proves_its_load_complete() {
    // The generations, the code, and the register that it uses too early.
    let cases = [
        (OLDER, "LOAD v2; v_mov_b32 v4, v2", Some("v2")),
        (OLDER, "LOAD v2; v_mov_b32 v2, 0", Some("v2")),
        (OLDER, "LOAD v2; s_waitcnt lgkmcnt(0); v_fma_f32 v4, v4, v4, v4; v_fma_f32 v4, v2, v4, v4", Some("v2")),
        (OLDER, "LOAD v2; LOAD v3; s_waitcnt vmcnt(1); v_mov_b32 v4, v2", None),
        (OLDER, "LOAD v2; LOAD v3; s_waitcnt vmcnt(1); v_mov_b32 v4, v3", Some("v3")),
        (OLDER, "LOAD v2; s_waitcnt vmcnt(16); v_mov_b32 v4, v2", Some("v2")),
        (OLDER, "LOAD v2; LOAD v2", None),
        (OLDER, "LOAD v2; ds_read_b32 v2, v1", Some("v2")),
        (OLDER, "s_mov_bW EXEC, 1; LOAD v2; s_mov_bW EXEC, 2; v_mov_b32 v4, v2", None),
        (OLDER, "s_mov_bW EXEC, 1; LOAD v2; s_mov_bW EXEC, 2; v_readlane_b32 s4, v2, 0", Some("v2")),
        (OLDER, "global_load_short_d16_hi v2, v1, s[0:1]; ds_write_b16 v1, v2", None),
        (OLDER, "global_load_short_d16_hi v2, v1, s[0:1]; ds_write_b32 v1, v2", Some("v2")),
        (OLDER, "global_atomic_add v2, v1, v3, s[0:1] glc; v_mov_b32 v4, v2", Some("v2")),
        // A store counts with the loads only on GFX9.
        ([Gfx9, Gfx9], "LOAD v2; global_store_dword v1, v3, s[0:1]; s_waitcnt vmcnt(1); v_mov_b32 v4, v2", None),
        ([Gfx10_1, Gfx11_5], "LOAD v2; global_store_dword v1, v3, s[0:1]; s_waitcnt vmcnt(1); v_mov_b32 v4, v2", Some("v2")),
        // Scalar loads overtake each other, and LDS.
        (OLDER, "s_load_dword s4, s[0:1], 0; s_load_dword s5, s[0:1], 4; s_waitcnt lgkmcnt(1); s_mov_b32 s6, s4", Some("s4")),
        (OLDER, "s_load_dwordx2 s[4:5], s[0:1], 0; s_waitcnt lgkmcnt(0); s_mov_b32 s6, s5", None),
        (OLDER, "s_load_dword s4, s[0:1], 0; s_load_dword s4, s[0:1], 4", Some("s4")),
        (OLDER, "s_load_dwordx2 vcc, s[0:1], 0; s_cbranch_vccz 0", Some("vcc_lo")),
        (OLDER, "ds_read_b32 v2, v1; s_load_dword s4, s[0:1], 0; s_waitcnt lgkmcnt(1); v_mov_b32 v4, v2", Some("v2")),
        (OLDER, "s_load_dword s4, s[0:1], 0; ds_read_b32 v2, v1; ds_read_b32 v3, v1; s_waitcnt lgkmcnt(1); v_mov_b32 v4, v2", None),
        (OLDER, "ds_swizzle_b32 v2, v0; v_mov_b32 v4, v2", Some("v2")),
        (OLDER, "flat_load_dword v2, v[6:7]; s_waitcnt lgkmcnt(0); v_mov_b32 v4, v2", Some("v2")),
        (OLDER, "s_mov_b64 s[4:5], src_shared_base; v_mov_b32 v6, v1; v_mov_b32 v7, s5; flat_load_dword v2, v[6:7]; \
                 s_waitcnt vmcnt(0); v_mov_b32 v4, v2", Some("v2")),
        ([Gfx12; 2], "LOAD v2; LOAD v2", Some("v2")),
        ([Gfx12; 2], "LOAD v2; LOAD v3; s_wait_loadcnt 1; v_mov_b32 v4, v2", None),
        ([Gfx12; 2], "LOAD v2; global_inv; s_wait_loadcnt 1; v_mov_b32 v4, v2", None),
        ([Gfx12; 2], "LOAD v2; s_wait_storecnt_dscnt 0; v_mov_b32 v4, v2", Some("v2")),
        ([Gfx12; 2], "LOAD v2; ds_load_b32 v3, v1; s_wait_loadcnt_dscnt 0x100; v_mov_b32 v4, v3; v_mov_b32 v4, v2", Some("v2")),
        ([Gfx12; 2], "s_load_b32 s4, s[0:1], 0; s_wait_dscnt 0; s_mov_b32 s6, s4", Some("s4")),
        ([Gfx12; 2], "s_sendmsg_rtn_b32 s4, sendmsg(MSG_RTN_GET_REALTIME); s_wait_kmcnt 0; s_mov_b32 s6, s4", None),
        ([Gfx12; 2], "s_sendmsg_rtn_b32 s4, sendmsg(MSG_RTN_GET_REALTIME); s_mov_b32 s6, s4", Some("s4")),
    ];
    let expand = |text: &str| {
        let load = |text: String, to| text.replace(&format!("LOAD {to}"), &format!("global_load_dword {to}, v1, s[0:1]"));
        ["v2", "v3"].into_iter().fold(format!("{START}; {text}; s_endpgm"), load)
    };
    for target in Target::all() {
        let cases = Vec::from_iter(cases.iter().filter(|([first, last], ..)| (first..=last).contains(&&target.generation)));
        let texts = Vec::from_iter(cases.iter().map(|case| expand(case.1)));
        let code = llvm::assemble_each(target, &Vec::from_iter(texts.iter().map(String::as_str)));
        for ((_, text, register), code) in cases.into_iter().zip(code) {
            let findings = Machine::new(target, &code.expect(text)).findings();
            let found = Vec::from_iter(findings.into_iter().map(|it| (it.rule, it.location.unwrap())));
            let wanted = register.map(|name| ("missing-wait".to_owned(), Location::Register { name: name.into() }));
            assert_eq!(found, Vec::from_iter(wanted), "{text} on {target:?}");
        }
    }
}

#[test]
fn one_missing_wait_is_one_finding_that_names_the_load_and_its_use() {
    let text = "v_lshlrev_b32 v1, 2, v0; global_load_b32 v2, v1, s[0:1]; v_add_f32 v3, v2, v2; v_mov_b32 v4, v2";
    let mut machine = Machine::running(Target::GFX11, text);
    machine.dispatch.groups[0] = 5;
    let [finding] = &machine.findings()[..] else {
        panic!()
    };
    let accesses = finding.accesses.iter();
    assert_eq!(
        Vec::from_iter(accesses.map(|it| (it.action, it.offset, &it.instruction[..]))),
        [
            (Action::Write, 4, "global_load_b32 v2, v1, s[0:1]"),
            (Action::Read, 12, "v_add_f32 v3, v2, v2")
        ]
    );
    assert_eq!(finding.count, 5);
}

#[test]
fn a_barrier_orders_only_what_has_completed_or_shares_its_way() {
    const WGP_MODE: u32 = 1 << 29;
    let lds = ["ds_store_b32 v1, v0", "ds_load_b32 v3, v2"];
    let buffer = [
        "global_store_b32 v1, v0, s[0:1]",
        "global_load_b32 v3, v2, s[0:1]",
    ];
    let overwritten = [
        "global_load_b32 v3, v2, s[0:1]",
        "global_store_b32 v1, v0, s[0:1]",
    ];
    for ([first, second], wait, mode, is_safe) in [
        (lds, "s_waitcnt lgkmcnt(0)", WGP_MODE, true),
        (lds, "s_waitcnt lgkmcnt(1)", 0, false),
        (lds, "s_waitcnt_depctr 0xffe3", 0, true),
        (lds, "s_waitcnt_depctr 0xffe3", WGP_MODE, false),
        (buffer, "s_nop 0", 0, true),
        (buffer, "s_waitcnt vmcnt(0)", WGP_MODE, false),
        (buffer, "s_waitcnt_vscnt null, 0", WGP_MODE, true),
        (overwritten, "s_waitcnt_vscnt null, 0", WGP_MODE, false),
        (overwritten, "s_waitcnt vmcnt(0)", WGP_MODE, true),
    ] {
        let text = format!(
            "v_lshlrev_b32 v1, 2, v0; v_xor_b32 v2, 128, v1; {first}; {wait}; s_barrier; {second}"
        );
        let mut machine = Machine::running(Target::GFX11, &text);
        machine.dispatch.num_thread[0] = 64;
        machine.dispatch.rsrc1 |= mode;
        let rules = Vec::from_iter(machine.findings().into_iter().map(|it| it.rule));
        assert_eq!(rules, ["missing-wait"][is_safe.into()..], "{text}");
    }
}

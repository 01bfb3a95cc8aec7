//! Each mistake that the cores refuse, and the legitimate code nearest to it.

use std::collections::BTreeSet;

use gpuderby_sim::isa::{Generation, WaveSize, decode};
use gpuderby_sim::shader::{self, Dispatch, ShaderError};

use super::decoder::candidates;
use super::machine::{CODE, DATA, Machine};
use super::{Target, llvm};

pub fn failure(target: Target, text: &str, change: impl FnOnce(&mut Dispatch)) -> ShaderError {
    let mut machine = Machine::running(target, text);
    change(&mut machine.dispatch);
    machine.run().expect_err(text)
}

#[track_caller]
pub fn assert_blames(error: &ShaderError, rule: &str, mnemonic: &str, detail: &str) {
    assert_eq!(
        (error.violation.rule(), error.mnemonic),
        (rule, mnemonic),
        "{error}"
    );
    assert!(error.to_string().contains(detail), "{error}");
}

#[test]
fn an_error_names_the_rule_the_instruction_and_its_address() {
    let error = failure(Target::GFX11, "s_nop 0; s_load_b32 s4, s[2:3], 0", |_| {});
    let wanted = "undefined-value: the address depends on s2, read before it was written (s_load_b32 at 0x100000004)";
    assert_eq!(error.to_string(), wanted);
}

#[test]
fn an_undefined_value_is_traced_to_where_it_matters() {
    for (text, mnemonic, detail) in [
        (
            "s_mul_i32 s4, s9, 3; v_mov_b32 v1, s4; global_load_b32 v2, v1, s[0:1]",
            "global_load_b32",
            "address depends on s9",
        ),
        (
            "v_fma_f32 v1, v0, v0, v7; global_store_b32 v0, v1, s[0:1]",
            "global_store_b32",
            "value depends on v7",
        ),
        (
            "s_mov_b32 s4, 1; s_xor_b32 s4, s4, s5; s_xor_b32 s5, s4, s5; s_xor_b32 s4, s4, s5; \
             s_load_b32 s6, s[0:1], s5; s_load_b64 s[6:7], s[0:1], s4",
            "s_load_b64",
            "address depends on s",
        ),
        (
            "s_mov_b32 exec_lo, 1; v_mov_b32 v1, 0; s_mov_b32 exec_lo, 3; ds_store_b32 v1, v0",
            "ds_store_b32",
            "depends on v1",
        ),
    ] {
        assert_blames(
            &failure(Target::GFX11, text, |_| {}),
            "undefined-value",
            mnemonic,
            detail,
        );
    }
}

#[test]
fn unwritten_lds_that_reaches_memory_or_an_address_is_a_finding() {
    for (text, what) in [
        ("global_store_b32 v0, v2, s[0:1]", "the stored value"),
        ("global_atomic_add_u32 v1, v2, s[0:1]", "the atomic's value"),
        ("global_load_b32 v3, v2, s[0:1]", "the address"),
        ("ds_store_b32 v2, v0", "the address"),
        (
            "ds_add_rtn_u32 v2, v1, v0; s_waitcnt 0; global_store_b32 v0, v2, s[0:1]",
            "the stored value",
        ),
    ] {
        let text = format!("v_mov_b32 v1, 0; ds_load_b32 v2, v1; s_waitcnt 0; {text}");
        let findings = Machine::running(Target::GFX11, &text).findings();
        let wanted = format!("undefined-value: {what} depends on shared memory");
        assert!(
            findings.len() == 1 && findings[0].to_string().starts_with(&wanted),
            "{findings:#?}"
        );
    }
}

#[test]
fn a_loop_that_an_undefined_value_keeps_going_is_stopped() {
    let mut machine = Machine::running(Target::GFX11, "s_sub_u32 s5, s5, 1; s_cbranch_scc0 -2");
    let error = shader::run(&machine.dispatch.clone(), &mut machine, u64::MAX).unwrap_err();
    assert_blames(&error, "undefined-value", "s_cbranch_scc0", "depends on s5");
}

#[test]
fn unwritten_user_data_may_be_loaded_but_not_used() {
    let padded = |dispatch: &mut Dispatch| dispatch.rsrc2 = 1 << 7 | 15 << 1;
    let mut machine = Machine::running(Target::GFX11, "s_load_b32 s4, s[0:1], s15");
    padded(&mut machine.dispatch);
    machine.run().unwrap();
    let error = failure(Target::GFX11, "s_load_b32 s4, s[0:1], s2", padded);
    assert_blames(&error, "undefined-value", "s_load_b32", "s2");
}

#[test]
fn undefined_values_that_reach_no_memory_are_allowed() {
    for text in [
        "s_cmp_eq_u32 s5, 0; s_cbranch_scc1 0",
        "v_mov_b32 v1, 0; ds_load_b32 v2, v1; ds_add_u32 v1, v2; v_cmpx_eq_u32 v0, v2; s_cbranch_execz 0; s_mov_b32 exec_lo, -1",
        "s_and_not1_b32 s4, s4, exec_lo; s_or_b32 s4, s4, exec_lo; s_and_saveexec_b32 s5, s4",
        "s_mov_b32 vcc_lo, -1; v_cndmask_b32 v0, v9, v0, vcc_lo",
        "v_mad_u64_u32 v[0:1], null, v0, v0, v[0:1]",
        "v_mov_b16 v1.l, 0; v_pack_b32_f16 v1, v1.l, v9.l; v_and_b32 v0, 0xffff, v1",
        "v_mov_b32 v1, 0; v_mov_b32 v2, 0x7fbadbad; ds_store_b32 v1, v2; ds_load_b32 v2, v1; v_xor_b32 v0, v2, v2",
    ] {
        let mut machine = Machine::running(
            Target::GFX11,
            &format!("{text}; global_store_b32 v0, v0, s[0:1]"),
        );
        assert_eq!(
            machine.run().map(|counters| counters.bytes_stored),
            Ok(128),
            "{text}"
        );
    }
}

#[test]
fn registers_end_where_rsrc1_says() {
    for (target, last, beyond, detail) in [
        (
            Target::GFX11,
            "v_mov_b32 v63, 0",
            "v_mov_b32 v64, 0",
            "v64 is beyond the 64",
        ),
        (
            Target::GFX9,
            "v_lshlrev_b64 v[30:31], 0, 0",
            "v_lshlrev_b64 v[31:32], 0, 0",
            "v32 is beyond the 32",
        ),
        (
            Target::GFX9,
            "s_mov_b32 s47, 0",
            "s_mov_b32 s48, 0",
            "s48 is beyond the 48",
        ),
        (
            Target::GFX11,
            "s_mov_b32 m0, 3; v_movreld_b32 v60, 0",
            "s_mov_b32 m0, 4; v_movreld_b32 v60, 0",
            "register 64",
        ),
    ] {
        Machine::running(target, last).run().unwrap();
        let error = failure(target, beyond, |_| {});
        assert_blames(&error, "register-allocation", error.mnemonic, detail);
    }
}

#[test]
fn lds_ends_where_rsrc2_says() {
    let at = |offset: u32| format!("v_mov_b32 v1, 0; ds_store_b64 v1, v[0:1] offset:{offset}");
    Machine::running(Target::GFX11, &at(504)).run().unwrap();
    assert_blames(
        &failure(Target::GFX11, &at(508), |_| {}),
        "lds-bounds",
        "ds_store_b64",
        "512",
    );
    let error = failure(Target::GFX11, "ds_load_u8 v1, v0", |dispatch| {
        dispatch.rsrc2 = 0
    });
    assert_blames(
        &error,
        "lds-bounds",
        "ds_load_u8",
        "the 0 that LDS_SIZE gives",
    );
    let error = failure(Target::GFX11, "s_nop 0", |dispatch| {
        dispatch.rsrc2 = 129 << 15
    });
    assert_blames(&error, "lds-size", "launch", "129");
}

#[test]
fn scratch_needs_its_whole_set_up() {
    let store = "scratch_store_b32 off, v0, off offset:8";
    let set_up = |ring, base| {
        move |dispatch: &mut Dispatch| {
            dispatch.rsrc2 |= 1;
            (dispatch.tmpring_size, dispatch.scratch_base) = (ring, base);
        }
    };
    let blames = |error, mnemonic, detail| assert_blames(&error, "scratch-setup", mnemonic, detail);
    blames(
        failure(Target::GFX11, store, |_| {}),
        "scratch_store_b32",
        "RSRC2 does not enable",
    );
    blames(
        failure(Target::GFX11, store, set_up(None, Some(DATA))),
        "launch",
        "TMPRING_SIZE",
    );
    blames(
        failure(Target::GFX11, store, set_up(Some(2 << 12 | 1), None)),
        "launch",
        "base",
    );
    blames(
        failure(Target::GFX11, store, set_up(Some(1 << 12 | 1), Some(DATA))),
        "scratch_store_b32",
        "beyond the 8",
    );
    let error = failure(
        Target::GFX10_3,
        "scratch_store_dword off, v0, off",
        set_up(Some(1 << 12 | 1), None),
    );
    blames(error, "scratch_store_dword", "FLAT_SCRATCH");
}

#[test]
fn code_for_the_other_wave_size_is_refused() {
    let as_size = |size| move |dispatch: &mut Dispatch| dispatch.wave_size = size;
    let save = "s_and_saveexec_bW VCC, -1";
    let error = failure(Target::GFX11, save, as_size(WaveSize::Wave64));
    assert_blames(
        &error,
        "wave-size",
        "s_and_saveexec_b32",
        "code is for wave32",
    );
    let error = failure(
        Target::wave64(Generation::Gfx11),
        save,
        as_size(WaveSize::Wave32),
    );
    assert_blames(
        &error,
        "wave-size",
        "s_and_saveexec_b64",
        "code is for wave64",
    );
    let error = failure(
        Target::GFX11,
        "v_dual_mov_b32 v2, 0 :: v_dual_mov_b32 v3, 0",
        as_size(WaveSize::Wave64),
    );
    assert_blames(&error, "wave-size", "v_dual_mov_b32", "dual issue");
    assert_blames(
        &failure(Target::GFX9, "s_nop 0", as_size(WaveSize::Wave32)),
        "wave-size",
        "launch",
        "GFX9",
    );
}

#[test]
fn code_of_another_generation_is_refused() {
    let error = failure(Target::GFX11, "s_load_b32 s4, s[0:1], 0", |dispatch| {
        (dispatch.generation, dispatch.wave_size) = (Generation::Gfx9, WaveSize::Wave64);
    });
    assert_blames(
        &error,
        "unknown-instruction",
        "fetch",
        "not an instruction of gfx900",
    );
}

#[test]
fn an_endless_shader_ends_with_its_budget() {
    assert_blames(
        &failure(Target::GFX12, "s_branch -1", |_| {}),
        "instruction-budget",
        "s_branch",
        "1000000",
    );
    let error = failure(Target::GFX12, "s_nop 0", |dispatch| {
        dispatch.groups = [u32::MAX; 3]
    });
    assert_eq!(error.violation.rule(), "instruction-budget");
}

#[test]
fn a_spinning_wave_lets_the_others_of_its_group_run() {
    let text = "v_mov_b32 v1, 0; v_cmp_lt_u32 vcc_lo, 31, v0; s_cbranch_vccz 3; global_store_b32 v1, v0, s[0:1]; s_endpgm; \
        global_load_b32 v2, v1, s[0:1] glc; v_cmp_eq_u32 vcc_lo, 0, v2; s_cbranch_vccnz -4";
    let mut machine = Machine::running(Target::GFX11, text);
    machine.dispatch.num_thread[0] = 64;
    assert_eq!(machine.run().map(|counters| counters.waves), Ok(2));
}

#[test]
fn other_mistakes_are_named() {
    let descriptor =
        "s_mov_b64 s[4:5], s[0:1]; s_mov_b64 s[6:7], 64; buffer_load_b32 v1, off, s[4:7], null";
    for (text, rule, mnemonic) in [
        ("s_trap 2", "trap", "s_trap"),
        ("s_barrier_wait -1", "barrier", "s_barrier_wait"),
        (descriptor, "buffer-descriptor", "buffer_load_b32"),
        (
            "s_mov_b32 s1, 0; global_load_b32 v1, v0, s[0:1]",
            "unmapped",
            "global_load_b32",
        ),
    ] {
        assert_blames(&failure(Target::GFX12, text, |_| {}), rule, mnemonic, "");
    }
    let error = failure(Target::GFX12, "s_nop 0", |dispatch| {
        dispatch.num_thread = [64, 17, 1]
    });
    assert_blames(&error, "launch-state", "launch", "NUM_THREAD");
}

#[test]
fn every_opcode_runs_or_is_refused_without_a_panic() {
    for target in Target::all() {
        let define = |n: u32| format!("s_mov_b32 s{n}, s{}; v_mov_b32 v{}, v0", n % 2, n - 1);
        let prologue = llvm::assemble(target, &(2..32).map(define).collect::<Vec<_>>().join(";"));
        let end = llvm::assemble(target, "s_endpgm");
        let mut machine = Machine::new(target, &prologue);
        machine.dispatch.rsrc1 |= 0x3ff;
        let dispatch = machine.dispatch.clone();
        let (mut tried, mut finished) = (BTreeSet::new(), BTreeSet::new());
        for (index, words) in candidates(target.generation).enumerate() {
            let Ok(instruction) = decode(target.generation, target.wave_size, &words) else {
                continue;
            };
            if !tried.insert(instruction.mnemonic())
                && (index % 13 != 0 || !instruction.is_simulated())
            {
                continue;
            }
            let code = [&bytemuck::cast_slice(&words)[..instruction.size()], &end].concat();
            machine.write(CODE + prologue.len() as u64, &code);
            if shader::run(&dispatch, &mut machine, 200).is_ok() {
                finished.insert(instruction.mnemonic());
            }
        }
        // The rest need more than random operands: an address, a descriptor or scratch.
        assert!(
            2 * finished.len() > tried.len(),
            "{target:?} finished only {finished:?}"
        );
    }
}

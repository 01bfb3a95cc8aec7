//! Races and divergent barriers in compiled kernels, and the safe code nearest to each.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use gpuderby_sim::Finding;
use gpuderby_sim::finding::{Action, Location};
use gpuderby_sim::isa::Generation;

use super::compiled::{BUFFERS, load_object};
use super::machine::Machine;
use super::{Target, llvm};

/// `hazards.cl`, compiled.
pub fn object(target: Target) -> &'static [u8] {
    static OBJECTS: [[OnceLock<Vec<u8>>; 2]; Generation::ALL.len()] =
        [const { [const { OnceLock::new() }; 2] }; _];
    OBJECTS[target.generation as usize][target.lanes() / 64]
        .get_or_init(|| llvm::compile(target, include_str!("hazards.cl")))
}

/// One of its kernels, ready to run.
pub fn kernel(target: Target, name: &str) -> Machine {
    let mut machine = load_object(target, object(target), name);
    let mut numbers = Vec::from_iter(1..=512_u32);
    fastrand::Rng::with_seed(1).shuffle(&mut numbers);
    machine.write(BUFFERS[0], &numbers);
    (machine.dispatch.num_thread, machine.dispatch.groups) = ([128, 1, 1], [3, 1, 1]);
    machine
}

fn findings(target: Target, name: &str) -> Vec<Finding> {
    kernel(target, name).findings()
}

#[test]
fn synchronised_kernels_have_no_finding() {
    let names = "scan through_a_buffer histogram neighbouring_bytes equal_values compare_and_swap_loop \
        first_look last_group chain_of_groups lock_in_a_buffer flag_in_lds all_or_none";
    for target in Target::all() {
        for name in names.split_whitespace() {
            if let [first, ..] = &findings(target, name)[..] {
                panic!("{name} on {target:?}: {first}");
            }
        }
    }
}

#[test]
fn each_mistake_breaks_its_rule_and_no_other() {
    for (name, rule, can_change_answer) in [
        ("read_too_early", "shared-race", true),
        ("index_too_early", "shared-race", true),
        ("write_too_early", "shared-race", true),
        ("two_writers", "shared-race", true),
        ("counted_too_early", "shared-race", true),
        ("reads_the_next_group", "buffer-race", true),
        ("reads_the_last_group", "buffer-race", true),
        ("reads_another_wave", "buffer-race", true),
        ("groups_overlap", "buffer-race", true),
        ("cleared_while_counted", "buffer-race", true),
        ("coherent_but_unordered", "buffer-race", true),
        ("waits_for_another_flag", "buffer-race", true),
        ("acquire_without_fence", "buffer-race", true),
        ("release_without_fence", "missing-wait", true),
        ("never_written", "undefined-value", true),
        ("wave_returns", "divergent-barrier", false),
        ("lanes_return", "divergent-barrier", false),
        ("wave_skips", "divergent-barrier", true),
    ] {
        for target in Target::all() {
            let all = findings(target, name);
            let kinds = all.iter().map(|it| (&it.rule[..], it.can_change_answer));
            assert_eq!(
                BTreeSet::from_iter(kinds),
                [(rule, can_change_answer)].into(),
                "{name} on {target:?}: {all:#?}"
            );
        }
    }
}

/// The action, the work-group and the invocation of each access.
fn actors(finding: &Finding) -> Vec<(Action, u32, u32)> {
    let accesses = finding.accesses.iter();
    Vec::from_iter(accesses.map(|it| (it.action, it.group[0], it.invocation[0])))
}

#[test]
fn a_race_names_its_byte_and_both_invocations_and_is_counted() {
    for target in Target::all() {
        let [race] = &findings(target, "write_too_early")[..] else {
            panic!("{target:?}")
        };
        assert_eq!(race.location, Some(Location::Shared { offset: 4 * 64 }));
        assert_eq!(
            actors(race),
            [(Action::Read, 0, 63), (Action::Write, 0, 64)]
        );
        assert_eq!(race.count, 3, "once in each group");
        let lanes = target.lanes() as u32;
        let reader = &race.accesses[0];
        assert_eq!((reader.wave, reader.lane), (63 / lanes, Some(63 % lanes)));

        let machine = kernel(target, "write_too_early");
        let at = machine.dispatch.program.wrapping_add_signed(reader.offset);
        let there =
            gpuderby_sim::isa::decode(target.generation, target.wave_size, &machine.read(at, 2));
        assert_eq!(there.unwrap().to_string(), reader.instruction);
        assert!(reader.instruction.starts_with("ds_"), "{reader}");

        let [race] = &findings(target, "groups_overlap")[..] else {
            panic!("{target:?}")
        };
        assert_eq!(
            actors(race),
            [(Action::Write, 0, 127), (Action::Write, 1, 0)]
        );
        assert_eq!(race.count, 2);
    }
}

#[test]
fn a_divergent_barrier_names_who_stays_away() {
    for (name, absent) in [
        ("wave_returns", (Action::End, 0, 64)),
        ("lanes_return", (Action::Skip, 0, 127)),
    ] {
        let all = findings(Target::GFX11, name);
        assert_eq!(actors(&all[0]), [(Action::Barrier, 0, 0), absent]);
    }
}

#[test]
fn an_exec_that_nothing_uses_says_nothing_of_a_barrier() {
    for (after, count) in [
        ("s_mov_b32 exec_lo, 3; v_mov_b32 v1, 0", 0),
        ("v_mov_b32 v1, 0", 1),
    ] {
        let text = format!("s_mov_b32 exec_lo, 1; s_barrier; {after}");
        assert_eq!(
            Machine::running(Target::GFX11, &text).findings().len(),
            count
        );
    }
}

#[test]
fn a_split_barrier_orders_nothing_between_its_halves() {
    let (write, read) = (
        "ds_store_b32 v1, v0; s_wait_dscnt 0",
        "ds_load_b32 v3, v2; s_wait_dscnt 0",
    );
    let (signal, wait) = ("s_barrier_signal -1", "s_barrier_wait -1");
    for (steps, races) in [
        ([write, signal, wait, read], false),
        ([signal, write, wait, read], true),
        ([write, signal, read, wait], true),
    ] {
        let text = format!(
            "v_lshlrev_b32 v1, 2, v0; v_xor_b32 v2, 128, v1; {}",
            steps.join(";")
        );
        let mut machine = Machine::running(Target::GFX12, &text);
        machine.dispatch.num_thread[0] = 64;
        let all = machine.findings();
        assert_eq!(
            all.iter().any(|it| it.rule == "shared-race"),
            races,
            "{all:#?}"
        );
    }
}

#[test]
fn a_race_is_found_after_a_long_loop() {
    let text = "v_lshlrev_b32 v1, 2, v0; v_xor_b32 v2, 128, v1; ds_store_b32 v1, v0; s_waitcnt lgkmcnt(0); s_barrier; \
        ds_load_b32 v3, v2; s_movk_i32 s4, 5000; ds_load_b32 v3, v1; s_sub_u32 s4, s4, 1; s_cbranch_scc0 -4; \
        v_cmpx_eq_u32 40, v0; ds_store_b32 v1, v1";
    let mut machine = Machine::running(Target::GFX11, text);
    machine.dispatch.num_thread[0] = 64;
    let all = machine.findings();
    assert_eq!(
        Vec::from_iter(all.iter().map(actors)),
        [[(Action::Read, 0, 8), (Action::Write, 0, 40)]]
    );
}

//! The shader clock.

use gpuderby_sim::isa::Generation;

use super::Target;
use super::machine::{DATA, Machine, on_every_target};

#[test]
fn every_clock_counts_instructions() {
    let reads = [
        "s_memtime s[4:5]",
        "s_memrealtime s[4:5]",
        "s_sendmsg_rtn_b64 s[4:5], sendmsg(MSG_RTN_GET_REALTIME)",
        "s_getreg_b32 s4, hwreg(HW_REG_SHADER_CYCLES, 0, 20)",
        "s_getreg_b32 s4, hwreg(HW_REG_SHADER_CYCLES_LO)",
    ];
    let work = "v_fma_f32 v8, v8, v8, v8; v_fma_f32 v8, v8, v8, v8";
    let snippets = reads.map(|read| {
        format!("{read}; s_mov_b32 s6, s4; {work}; {read}; s_sub_u32 s6, s4, s6; v_mov_b32 v8, s6")
    });
    on_every_target(
        &snippets.each_ref().map(String::as_str),
        |index, snippet| {
            assert_eq!(
                snippet.run(&[]).unwrap()[0],
                4,
                "{} on {:?}",
                reads[index],
                snippet.target
            );
        },
    );
}

/// What each of a group's two waves reads after a barrier, and whether it came there first.
fn readings(first_group: u32, groups: u32) -> Vec<[u32; 4]> {
    let text = "s_barrier_signal_isfirst -1; s_cselect_b32 s6, 1, 0; s_barrier_wait -1; \
        s_getreg_b32 s4, hwreg(HW_REG_SHADER_CYCLES_LO); s_getreg_b32 s5, hwreg(HW_REG_SHADER_CYCLES_HI); \
        v_mov_b32 v4, s4; v_mov_b32 v5, s5; v_mov_b32 v6, s6; v_lshrrev_b32 v0, 5, v0; \
        v_lshl_add_u32 v0, ttmp9, 1, v0; v_lshlrev_b32 v0, 4, v0; global_store_b96 v0, v[4:6], s[0:1]";
    let mut machine = Machine::running(Target::wave32(Generation::Gfx12), text);
    let dispatch = &mut machine.dispatch;
    (
        dispatch.num_thread[0],
        dispatch.start[0],
        dispatch.groups[0],
    ) = (64, first_group, groups);
    machine.run().unwrap();
    machine.read(DATA + 32 * u64::from(groups - 1), 2)
}

#[test]
fn a_reading_does_not_depend_on_the_groups_before() {
    let alone = readings(2, 3);
    assert_eq!(alone, readings(0, 3));
    let [[earlier, high, first, _], [later, _, second, _]] = alone[..] else {
        unreachable!()
    };
    assert!(earlier < later && high > 0, "{alone:?}");
    assert_eq!([first, second], [1, 0]);
}

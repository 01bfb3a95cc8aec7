//! What the chips have and the simulator lacks.

use super::Target;
use super::machine::on_every_target;
use super::rules::{assert_blames, failure};

const VECTOR: [&str; 11] = [
    "image_load v0, v0, s[0:7] dmask:1 unorm",
    "image_load v0, v0, s[0:7] dmask:1 dim:1D",
    "image_sample v0, [v0, v3, v5], s[0:7], s[8:11] dmask:1 dim:3D",
    "buffer_load_format_xy v[0:1], off, s[0:3], s4",
    "tbuffer_store_format_x v0, off, s[0:3], s4",
    "exp mrt0 v0, v0, v0, v0",
    "v_interp_p10_f32 v0, v1, v2, v3",
    "v_cvt_sr_fp8_f32 v0, v1, 0x12345",
    "ds_add_u32 v0, v1 gds",
    "buffer_load_dword off, s[0:3], 0 lds",
    "buffer_load_dword v[0:1], off, s[0:3], s4 tfe",
];

#[test]
fn it_is_named_and_not_blamed_on_the_client() {
    let scalar = [
        "s_store_dword s0, s[0:1], 0",
        "s_mov_b32 s2, src_execz",
        "s_getreg_b32 s2, hwreg(3)",
        "s_sendmsg 1",
    ];
    let snippets = [&VECTOR[..], &scalar].concat();
    on_every_target(&snippets, |index, snippet| {
        let error = snippet.run(&[]).expect_err(snippets[index]);
        assert_eq!(error.violation.rule(), "not-simulated", "{error}");
        assert!(error.mnemonic.starts_with(&snippets[index][..3]), "{error}");
    });
    let error = failure(
        Target::GFX11,
        "image_store v0, v0, s[0:7] dmask:1 dim:1D",
        |_| {},
    );
    assert_blames(
        &error,
        "not-simulated",
        "image_store",
        "lacks this instruction",
    );
    let error = failure(Target::GFX11, "ds_add_u32 v0, v1 gds", |_| {});
    assert_blames(&error, "not-simulated", "ds_add_u32", "lacks GDS");
}

#[test]
fn it_does_no_harm_unless_it_runs() {
    let without_lanes =
        VECTOR.map(|text| format!("s_mov_bW EXEC, 0; {text}; s_mov_bW EXEC, -1; v_mov_b32 v8, 7"));
    let passed_over = "s_cmp_eq_u32 0, 0; s_cbranch_scc1 1; s_setkill 1; v_mov_b32 v8, 7";
    let snippets: Vec<_> = without_lanes
        .iter()
        .map(String::as_str)
        .chain([passed_over])
        .collect();
    on_every_target(&snippets, |index, snippet| {
        assert_eq!(
            snippet.run(&[]).map(|lanes| lanes[0]),
            Ok(7),
            "{} on {:?}",
            snippets[index],
            snippet.target
        );
    });
}

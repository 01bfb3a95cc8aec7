//! What is said of kernels that are wrong, unsafe or unsupported.

use serde_json::{Value, json};

use super::{ON_DIRECT, ON_VULKAN, QUICK, assert_has, column, job, shader, user};
use crate::support::path;

#[test]
fn a_disagreement_has_no_winner_until_the_job_expects_an_answer() {
    let rivals = r#"source = ["all.comp", "most.comp"]"#;
    let user = user(&[
        ("all.comp", &shader("", "y[i] = 7;")),
        ("most.comp", &shader("", "if (i != 41) y[i] = 7;")),
        ("open.toml", &job(rivals, "")),
        ("settled.toml", &job(rivals, "expect = 7")),
    ]);
    let open = user.run(&format!("probe open.toml --json {ON_VULKAN}"));
    open.assert_refused(1, &["disagree", "y[41] is 7", "most.comp has 0"]);
    let camps = json!([["vulkan all.comp"], ["vulkan most.comp"]]);
    assert_eq!(
        (&open.json()["selected"], &open.json()["disagreement"]),
        (&Value::Null, &camps)
    );
    for command in ["run --out y=y.npy", "tune --budget 2"] {
        let refused = user.run(&format!("{command} open.toml --retry {ON_VULKAN}"));
        assert!(
            refused.status == Some(1) && !user.file("y.npy").exists(),
            "{refused:?}"
        );
    }
    let settled = user.run(&format!("probe settled.toml --json {ON_VULKAN}"));
    settled.assert_refused(1, &["y[41] is 0, not the expected 7"]);
    assert_eq!(path(&settled.json(), "vulkan")["variant"], "all.comp");
}

#[test]
fn a_lone_path_is_not_called_checked() {
    let user = user(&[]);
    let line = format!("run scale.toml --shape n=9 --out y=y.npy {ON_VULKAN}");
    let finished = user.run(&line);
    assert_has(finished.stdout, &["computed but not checked"]);
    assert_has(finished.stderr, &["y is not checked"]);
    let ran = user.json(&line);
    assert!(
        ran["checked_against"].is_null() && ran["max_error"].is_null(),
        "{ran}"
    );
}

#[test]
fn tuning_cannot_pick_a_configuration_that_leaves_work_out() {
    let strided = shader(
        "layout(constant_id = 0) const uint STEP = 1;",
        "y[i * STEP] = 1;",
    );
    let top = "source = \"a.comp\"\n[constants]\nSTEP = [1, 2]";
    let text = job(top, "").replace("[64]\nsource", "[\"64 / STEP\"]\nsource");
    let user = user(&[("a.comp", &strided), ("a.toml", &text)]);
    let tuned = user
        .run(&format!("tune a.toml --budget 2 --json {ON_VULKAN}"))
        .json();
    let search = &path(&tuned, "vulkan")["search"];
    assert_eq!(search["winner"]["variant"], "a.comp STEP=1");
    assert_has(search, &["y[1] is 0, not the default configuration's 1"]);
}

#[test]
fn a_write_out_of_bounds_is_reported_and_bars_an_unchecked_kernel() {
    let user = user(&[
        ("a.comp", &shader("", "y[i + 3] = i;")),
        ("checked.toml", &job("source = \"a.comp\"", "")),
        (
            "unchecked.toml",
            &job("source = \"a.comp\"\nunchecked = true", ""),
        ),
    ]);
    let report = "a.comp:5: out-of-bounds write to `y` (256 bytes) at byte offset 256, and 2 more";
    let checked = user.json(&format!("probe checked.toml {QUICK}"));
    assert_eq!(column(&checked, "status"), "ok ok ok ok unavailable");
    assert_has(&path(&checked, "direct")["notes"], &[report]);
    user.run(&format!("probe unchecked.toml {ON_DIRECT}"))
        .assert_refused(1, &[report, "unchecked = true"]);
}

#[test]
fn unchecked_leaves_out_the_checks_and_not_the_work() {
    let user = user(&[
        ("a.comp", &shader("", "y[i] = 7;")),
        (
            "a.toml",
            &job("source = \"a.comp\"\nunchecked = true", "expect = 7"),
        ),
    ]);
    let probe = user.json(&format!("probe a.toml {QUICK}"));
    assert_eq!(column(&probe, "status"), "ok ok ok ok unavailable");
}

#[test]
fn a_feature_that_one_path_lacks_leaves_the_others_racing() {
    let extension = "#version 450\n#extension GL_KHR_shader_subgroup_vote : require";
    let vote = shader("", "y[i] = subgroupAll(i < 64) ? 7 : 0;").replace("#version 450", extension);
    let user = user(&[
        ("a.comp", &vote),
        ("a.toml", &job("source = \"a.comp\"", "expect = 7")),
    ]);
    let probe = user.json(&format!("probe a.toml {QUICK}"));
    assert_eq!(
        column(&probe, "status"),
        "ok ok unavailable unavailable unavailable"
    );
    assert_has(
        &path(&probe, "opengl-spirv")["reason"],
        &["a.comp:6", "subgroup"],
    );
}

#[test]
fn a_shader_that_writes_only_an_image_is_refused_with_the_line() {
    let picture = "layout(binding = 1, r32ui) uniform uimage2D picture;";
    let user = user(&[
        (
            "a.comp",
            &shader(picture, "imageStore(picture, ivec2(i), uvec4(y[i]));"),
        ),
        ("a.toml", &job("source = \"a.comp\"", "")),
    ]);
    user.run("probe a.toml")
        .assert_refused(2, &["a.comp:5 uses an image"]);
}

#[test]
fn loops_that_a_software_driver_cuts_short_are_not_timed() {
    let body = "uint s = i; for (uint k = 0; k < n; k++) s = s * s + k; y[i] = s;";
    let user = user(&[
        ("a.comp", &shader("uniform uint n;", body)),
        (
            "a.toml",
            &job("source = \"a.comp\"\n[params]\nn = 1000", ""),
        ),
    ]);
    user.json(&format!("probe a.toml {ON_VULKAN}"));
    user.run(&format!("probe a.toml --set n=1000000 {ON_VULKAN}"))
        .assert_refused(1, &["stopped the loops of a.comp early"]);
}

#[test]
fn a_type_that_the_shader_does_not_take_gets_a_note() {
    let source = shader("", "y[i] = 7;").replace("uint y[]", "float y[]");
    for (dtype, is_noted) in [("f64", true), ("f32", false)] {
        let job = job("source = 'a.comp'", &format!("dtype = '{dtype}'"));
        let user = user(&[("a.comp", &source), ("a.toml", &job)]);
        let stderr = user.run(&format!("probe a.toml {ON_VULKAN}")).stderr;
        assert_eq!(
            stderr.contains("the kernel takes as f32"),
            is_noted,
            "{stderr}"
        );
    }
}

//! The size of a kernel's subgroups, and how a job's kernels are compiled.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::{ON_DIRECT, QUICK, assert_has, column, job, shader, user};
use crate::support::{User, path};

/// A user whose `a.toml` counts the invocations of each subgroup.
fn counter(top: &str, buffer: &str) -> User {
    let extension = "\n#extension GL_KHR_shader_subgroup_arithmetic : require\n";
    user(&[
        ("a.comp", &shader(extension, "y[i] = subgroupAdd(1u);")),
        ("a.toml", &job(&format!("source = 'a.comp'\n{top}"), buffer)),
    ])
}

#[test]
fn a_job_gets_the_subgroups_that_it_asks_for_or_is_told_why_not() {
    let probe = |user: &User, chip| {
        user.json(&format!(
            "probe a.toml --device sim:{chip} --path direct,vulkan {QUICK}"
        ))
    };
    for size in [32, 64] {
        let user = counter(
            &format!("subgroup_size = {size}"),
            &format!("expect = {size}"),
        );
        assert_eq!(column(&probe(&user, "gfx1030"), "status"), "ok ok");
    }
    let narrow = counter("subgroup_size = 32", "");
    (narrow.run("probe a.toml --device sim:gfx900 --path direct,vulkan"))
        .assert_refused(1, &["subgroups of 32 on GFX9", "has subgroups of 64"]);
    for bad in ["48", "0", "256", "'64'"] {
        (counter(&format!("subgroup_size = {bad}"), "").run("probe a.toml"))
            .assert_refused(2, &["a.toml:3", "`subgroup_size` must be a power of two"]);
    }
}

#[test]
fn each_step_has_its_own_subgroup_size() {
    let steps = "subgroup_size = 64\n[[step]]\n[[step]]\nsubgroup_size = 32\n[[step]]";
    let user = counter(steps, "expect = 160");
    let adds = fs::read_to_string(user.file("a.comp"))
        .unwrap()
        .replace("y[i] =", "y[i] +=");
    fs::write(user.file("a.comp"), adds).unwrap();
    assert_eq!(
        column(&user.json(&format!("probe a.toml {ON_DIRECT}")), "status"),
        "ok"
    );
}

#[test]
fn a_disagreement_names_subgroup_sizes_that_differ() {
    // On the simulator and on lavapipe.
    let probed = counter("", "").run(&format!("probe a.toml --path direct,vulkan --json {QUICK}"));
    assert_has(
        &path(&probed.json(), "direct")["reason"],
        &[
            "disagree",
            "subgroup sizes differ",
            " on vulkan",
            "32 on direct",
            "`subgroup_size`",
        ],
    );
}

#[test]
fn kernels_compile_side_by_side_and_a_long_wait_shows_progress() {
    let steps = "[[step]]\nsource = 'a.comp'\n[[step]]\nsource = 'b.comp'";
    // The first two compilations wait for each other, and then some more.
    let clang = r#"#!/bin/sh
        if [ "$1" != --version ] && { mkdir "$0.1" || mkdir "$0.2"; } 2>/dev/null; then
            timeout 60 sh -c "until [ -d $0.2 ]; do sleep 0.1; done" || touch "$0.alone"
            sleep 3
        fi
        exec clang-22 "$@""#;
    let user = user(&[
        ("a.comp", &shader("", "y[i] = 6;")),
        ("b.comp", &shader("", "y[i] *= 7;")),
        ("a.toml", &job(steps, "expect = 42")),
        ("clang", clang),
    ]);
    let clang = user.file("clang");
    fs::set_permissions(&clang, Permissions::from_mode(0o755)).unwrap();
    let user = user.with("GPUDERBY_CLANG", clang);
    let probed = user.run(&format!("probe a.toml {ON_DIRECT}"));
    assert_eq!(probed.status, Some(0), "{probed:?}");
    assert_has(
        &probed.stderr,
        &["gpuderby: compiled 1 of 2 kernels for direct"],
    );
    assert!(!user.file("clang.alone").exists());
}

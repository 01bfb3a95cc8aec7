//! Races and the like in a job's kernels: `check`, and the check before every race.

use std::fs;

use super::{ON_VULKAN, QUICK, assert_has, column, user};
use crate::support::{User, checked};

/// Each invocation takes its neighbour's value. The last wave of a group meets the first.
const ROTATE: &str = "#version 450
layout(local_size_x = 128) in;
layout(binding = 0) writeonly buffer Y { uint y[]; };
shared uint ring[128];
void main() {
    uint t = gl_LocalInvocationID.x, mine = t;
    ring[t] = 0;
    barrier();
    for (uint i = 0; i < LOOPS; i++) mine = mine * 3 + (mine >> 7);
    ring[t] = t + 1 + uint(mine == 0xdeadbeef);
    if (gl_WorkGroupID.x != RACY) barrier();
    y[gl_GlobalInvocationID.x] = ring[(t + 1) % 128] + 7;
}";

fn rotating(top: &str) -> User {
    let job = format!(
        "source = 'k.comp'\ngroups = ['n']\n{top}\n[sizes]\nn = 2
        [defines]\nRACY = 1\nLOOPS = 0\n[[buffer]]\nname = 'y'\nshape = ['128 * n']"
    );
    user(&[("k.comp", ROTATE), ("k.toml", &job)])
}

#[test]
fn check_names_the_variable_and_both_lines_of_a_race() {
    let user = rotating("");
    let found = user.run("check k.toml --json");
    assert_eq!(found.status, Some(1), "{found:?}");
    let report = found.json();
    let [finding] = &report["findings"].as_array().unwrap()[..] else {
        panic!("{report}");
    };
    assert_eq!(finding["rule"], "shared-race");
    assert_has(&finding["step"], &["k"]);
    assert_has(&finding["source"], &["k.comp:1"]);
    assert!(finding["count"].as_u64() > Some(1), "{finding}");
    let words = [
        "`ring`",
        "writes at k.comp:10",
        "reads at k.comp:12",
        "group [1, 0, 0]",
    ];
    assert_has(&finding["message"], &words);
    assert_has(user.run("check k.toml --device sim:gfx900").stderr, &words);

    let clean = user.json("check k.toml --set RACY=9");
    assert_eq!(
        (&clean["verdict"], &clean["dispatches"]),
        (&"clean".into(), &1.into())
    );
}

#[test]
fn a_race_between_work_groups_names_the_buffer() {
    let kernel = "#version 450\nlayout(binding = 0) buffer Y { uint v[]; };
        void main() { v[3] = gl_WorkGroupID.x; }";
    let job =
        "source = 'k.comp'\ngroups = [2]\n[[buffer]]\nname = 'totals'\nbinding = 0\nshape = [4]";
    let found = user(&[("k.comp", kernel), ("k.toml", job)]).run("check k.toml");
    assert_eq!(found.status, Some(1), "{found:?}");
    assert_has(
        found.stderr,
        &["k.comp:3: buffer-race", "byte 12 of `totals`"],
    );
}

#[test]
fn a_racy_source_is_wrong_on_every_path_and_in_every_command() {
    let user = rotating("");
    let probe = user.run(&format!("probe k.toml {QUICK} --json"));
    assert_eq!(probe.status, Some(1));
    assert_eq!(
        column(&probe.json(), "status"),
        "wrong wrong wrong wrong unavailable"
    );
    for command in ["run k.toml --out y=y.npy", "tune k.toml --budget 1"] {
        let refused = user.run(&format!("{command} --device software --path vulkan"));
        assert_eq!(refused.status, Some(1), "{refused:?}");
        assert_has(refused.stderr, &["shared-race", "k.comp:1"]);
    }
    assert!(!user.file("y.npy").exists());
    assert_eq!(
        column(
            &user.json(&format!("probe k.toml --set RACY=9 {ON_VULKAN}")),
            "status"
        ),
        "ok"
    );
}

#[test]
fn only_the_rival_that_races_is_wrong() {
    let user = rotating("");
    fs::write(
        user.file("right.comp"),
        ROTATE.replace("!= RACY", "!= RACY + 9"),
    )
    .unwrap();
    let job = fs::read_to_string(user.file("k.toml")).unwrap();
    fs::write(
        user.file("k.toml"),
        job.replace("'k.comp'", "['k.comp', 'right.comp']"),
    )
    .unwrap();
    let probe = user.run(&format!("probe k.toml {ON_VULKAN} --json"));
    assert_eq!(column(&probe.json(), "status"), "ok");
    assert_has(&probe.json()["paths"][0]["variant"], &["right"]);
    assert_has(probe.stderr, &["shared-race"]);
    assert_eq!(user.run("check k.toml").status, Some(1));
}

#[test]
fn an_allowed_finding_is_a_note() {
    let user = rotating("allow = ['shared-race']");
    let report = user.json("check k.toml");
    assert_eq!(report["findings"], serde_json::json!([]));
    assert_has(&report["notes"], &["shared-race", "the job allows it"]);
    let probe = user.run(&format!("probe k.toml {ON_VULKAN}"));
    assert_eq!(probe.status, Some(0), "{probe:?}");
    assert_has(probe.stdout, &["shared-race", "the job allows it"]);

    assert_eq!(
        rotating("allow = ['buffer-race']")
            .run("check k.toml")
            .status,
        Some(1)
    );
    let misspelt = rotating("allow = ['shared-rase']").run("check k.toml");
    misspelt.assert_refused(2, &["k.toml", "shared-race"]);
}

#[test]
fn long_work_is_checked_on_a_stated_sample_and_only_once() {
    let user = rotating("");
    // With no compiler, only what was kept can be told.
    let line = format!("probe k.toml --shape n=400 --set RACY=999 --set LOOPS=20000 {ON_VULKAN}");
    let without_clang = || {
        let mut command = user.command(&line);
        command.envs([("GPUDERBY_CLANG", "/none"), ("GPUDERBY_CACHE", "off")]);
        User::finish(command).stdout
    };
    assert_has(without_clang(), &["could not check it for races"]);
    assert_has(
        user.run(&line).stdout,
        &["checked a sample of", "of its 400 work-groups"],
    );
    assert_has(without_clang(), &["checked a sample of"]);
}

#[test]
fn a_code_object_that_lacks_a_wait_is_wrong() {
    let kernel = r#"kernel void k(global float *y) {
        float v, w;
        __asm__ volatile("global_load_b32 %0, %1, off" : "=v"(v) : "v"(y));
        __asm__ volatile("v_add_f32 %0, %1, %1" : "=v"(w) : "v"(v));
        __asm__ volatile("s_waitcnt vmcnt(0)");
        y[1] = w; }"#;
    let job = "source = 'k.hsaco'\ngroups = [1]\nworkgroup = [1]
        [[buffer]]\nname = 'y'\ndtype = 'f32'\nshape = [2]\nfill = 1";
    let user = user(&[("k.cl", kernel), ("k.toml", job)]);
    let flags =
        "-target amdgcn-amd-amdhsa -mcpu=gfx1100 -nogpulib -O2 -cl-kernel-arg-info k.cl -o k.hsaco";
    checked(user.program("clang-22").args(flags.split(' ')));
    for command in [
        "check k.toml",
        "probe k.toml --device sim:gfx1100 --path direct",
    ] {
        let found = user.run(command);
        assert_eq!(found.status, Some(1), "{found:?}");
        assert_has(
            found.stderr,
            &["missing-wait", "global_load_b32", "v_add_f32"],
        );
    }
    let elsewhere = user.run("check k.toml --device sim:gfx900");
    assert_eq!(elsewhere.status, Some(3), "{elsewhere:?}");
}

#[test]
fn check_refuses_what_is_no_job() {
    let user = rotating("");
    user.run("check gemm")
        .assert_refused(2, &["not a job file"]);
    user.run("check k.toml --out y=y.npy")
        .assert_refused(2, &["--out"]);
    assert_eq!(user.run("check --set a=1 -- true").status, Some(2));
}

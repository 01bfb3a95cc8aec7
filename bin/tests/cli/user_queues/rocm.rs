//! Unmodified ROCr and HIP on the simulator: as a path, as a judge of our launches, and under `check`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use gpuderby::path::PathKind;

use super::{AXPY, CHIPS, QUICK, assert_operations_are_right};
use crate::jobs::code_objects::clang;
use crate::jobs::{assert_has, column, user};
use crate::support::{User, checked, path};

const LAUNCH: &str = r#"source = "launch.hsaco"
groups = [2, 3, 2]
workgroup = [7, 5, 2]
shared = 96
[params]
pair = [3, 4]
small = -5
large = 0x1122334455667788
[[buffer]]
name = "seen"
shape = [840, 40]
dtype = "u32""#;

const KERNELS: &str = "
kernel void add(global uint *y) {
    y[128 * __builtin_amdgcn_workgroup_id_x() + __builtin_amdgcn_workitem_id_x()] += 2;
}
kernel void stray(global uint *y) { y[1ul << 36] = 1; }
kernel void clash(global uint *y) { y[__builtin_amdgcn_workitem_id_x()] = __builtin_amdgcn_workgroup_id_x(); }";

fn libraries() -> PathBuf {
    PathBuf::from(std::env::var_os("GPUDERBY_JUDGES").expect("GPUDERBY_JUDGES")).join("rocm/lib")
}

fn with_rocm(user: User) -> User {
    user.with("GPUDERBY_HIP", libraries().join("libamdhip64.so.6"))
}

fn compile(user: &User, name: &str, flags: &str) {
    clang(
        user,
        &format!("-target amdgcn-amd-amdhsa -nogpulib -O2 {flags} {name}.cl -o {name}.hsaco"),
    );
}

#[test]
#[ignore = "needs scripts/fetch-judges"]
fn every_operation_is_right_on_hip() {
    let (user, folder) = (User::new(), libraries());
    let (worker, folder) = (user.file("worker"), folder.display());
    let program = env!("CARGO_BIN_EXE_gpuderby");
    let script = format!(
        "#!/bin/sh\nLD_PRELOAD='{folder}/libstdc++.so.6' GPUDERBY_HIP='{folder}/libamdhip64.so.6' exec '{program}' \"$@\""
    );
    // A file that this process had written could still be open in another test's child.
    checked(
        user.program("sh")
            .args(["-c", "printf %s \"$0\" >worker", &script]),
    );
    fs::set_permissions(&worker, fs::Permissions::from_mode(0o755)).unwrap();
    assert_operations_are_right(PathKind::Hip, worker);
}

#[test]
#[ignore = "needs scripts/fetch-judges"]
fn a_wave_is_given_the_same_under_hip_as_under_our_packets() {
    let user = with_rocm(user(&[
        ("launch.cl", include_str!("launch.cl")),
        ("launch.toml", LAUNCH),
    ]));
    for (index, chip) in CHIPS.into_iter().enumerate() {
        let wave = ["", "-mwavefrontsize64"][index % 2];
        compile(&user, "launch", &format!("-mcpu={chip} {wave}"));
        for path in ["direct", "kfd", "hip"] {
            user.json(&format!(
                "run launch.toml --device sim:{chip} --path {path} --out seen={path}.npy"
            ));
        }
        user.numpy(&format!(
            "direct, kfd, hip = (np.load(path + '.npy') for path in ['direct', 'kfd', 'hip'])
assert list(hip[-1, :11]) == [6, 4, 1, 1, 2, 1, 3, 4, 2**32 - 5, 0x55667788, 0x11223344], hip[-1]
assert list(hip[-1, [12, 13, 17, 18, 19, 29, 38, 39]]) == [24, 9 * 839, 2, 3, 2, 3, 1, 1], hip[-1]
# HIP adds the size of the `local` pointer itself to the shared memory.
hip[:, 37] -= 4
for ours in direct, kfd:
    assert np.array_equal(ours, hip), ('{chip}', np.flatnonzero((ours != hip).any(0)), ours[-1], hip[-1])"
        ));
    }

    // HIP would let these two overlap.
    let source =
        include_str!("launch.cl").replace("ulong large)", "ulong large, local uint *second)");
    std::fs::write(user.file("launch.cl"), source).unwrap();
    std::fs::write(user.file("launch.toml"), LAUNCH.replace("96", "[96, 20]")).unwrap();
    compile(&user, "launch", "-mcpu=gfx1100");
    let race = user.json("probe launch.toml --device sim:gfx1100 --path direct,hip --samples 1");
    assert_eq!(path(&race, "direct")["status"], "ok");
    assert_has(
        path(&race, "hip")["reason"].as_str().unwrap(),
        &["more than one `local` pointer"],
    );
}

#[test]
#[ignore = "needs scripts/fetch-judges"]
fn a_job_of_several_steps_also_races_as_a_graph() {
    let user = with_rocm(user(&[]));
    let probe = user.json(&format!(
        "probe sum.toml --device sim:gfx1030 --path kfd,hip {QUICK}"
    ));
    assert_eq!(column(&probe, "status"), "ok ok", "{probe}");
    let variants = path(&probe, "hip")["variants"].as_array().unwrap();
    let is_graph = |it: &serde_json::Value| it["variant"].as_str().unwrap().ends_with("+graph");
    assert_eq!(Vec::from_iter(variants.iter().map(is_graph)), [false, true]);
    assert!(variants.iter().all(|it| it["status"] == "ok"), "{probe}");
}

#[test]
#[ignore = "needs scripts/fetch-judges"]
fn a_chip_that_rocm_takes_for_one_of_another_generation_is_refused() {
    let hip = |version| {
        let user = with_rocm(User::new()).with("HSA_OVERRIDE_GFX_VERSION", version);
        let probe = user
            .run(&format!(
                "probe {AXPY} --device sim:gfx1030 --path hip --json"
            ))
            .json();
        path(&probe, "hip").clone()
    };
    assert_eq!(hip("10.3.0")["status"], "ok");
    assert_has(&hip("11.0.0")["reason"], &["take gfx1030 for gfx1100"]);
}

#[test]
#[ignore = "needs scripts/fetch-judges"]
fn overhead_has_six_gpu_paths() {
    let costs = with_rocm(User::new()).json("overhead --device sim:gfx1100,null --samples 1");
    assert_eq!(column(&costs, "status"), "ok ok ok ok ok ok", "{costs}");
    assert!(path(&costs, "hip")["unwaited"]["dispatch_ns"].as_f64() > Some(0.0));
}

#[test]
#[ignore = "needs scripts/fetch-judges"]
fn check_serves_a_hip_program() {
    let user = user(&[
        ("program.c", include_str!("program.c")),
        ("kernels.cl", KERNELS),
    ]);
    compile(&user, "kernels", "-mcpu=gfx1100");
    let folder = libraries().display().to_string();
    let link = [
        format!("{folder}/libamdhip64.so.6"),
        format!("-Wl,-rpath,{folder},--allow-shlib-undefined"),
    ];
    checked(
        user.program("cc")
            .args(["program.c", "-o", "program"])
            .args(link),
    );

    let clean = user.run("check -- ./program kernels.hsaco add");
    assert!(
        clean.status == Some(0) && clean.stdout.contains("0x1010105"),
        "{clean:?}"
    );
    let racy = user.run("check -- ./program kernels.hsaco clash");
    assert!(
        racy.status == Some(1) && racy.stderr.contains("buffer-race"),
        "{racy:?}"
    );
    // ROCr ends the program at a fault, and must not be left waiting.
    let stray = user.run("check -- ./program kernels.hsaco stray");
    assert!(
        stray.status == Some(1) && stray.stderr.contains("unmapped-address"),
        "{stray:?}"
    );
    let reset = user.run("check --device sim:gfx1100,fault=reset@3 -- ./program kernels.hsaco add");
    assert!(
        reset.status == Some(3) && reset.stderr.contains("SIGABRT"),
        "{reset:?}"
    );
}

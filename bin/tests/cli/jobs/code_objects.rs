//! Code objects from OpenCL C, HIP and assembly.

use std::process::Command;

use super::{ON_DIRECT, QUICK, assert_has, column, job, user};
use crate::support::{User, path};

const TARGET: &str = "-target amdgcn-amd-amdhsa -mcpu=gfx1100 -nogpulib";

/// Reverses each work-group's part of `x`. It asks for the sizes in both ways that there are.
const OPENCL: &str = "
kernel void mirror(global const float *x, local float *tile, global float *y, float2 line) {
    uint size = __builtin_amdgcn_workgroup_size_x(), own = __builtin_amdgcn_workitem_id_x();
    uint i = __builtin_amdgcn_workgroup_id_x() * size + own;
    uint threads = ((constant uint *)__builtin_amdgcn_dispatch_ptr())[3];
    tile[own] = x[i];
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, \"workgroup\");
    __builtin_amdgcn_s_barrier();
    y[i] = line.x * tile[size - 1 - own] + line.y * threads;
}";

const HIP: &str = r#"
extern "C" __attribute__((global)) void mirror(const float *x, float *y, float slope, float rise) {
    extern __attribute__((shared)) float tile[];
    unsigned size = __builtin_amdgcn_workgroup_size_x(), own = __builtin_amdgcn_workitem_id_x();
    unsigned i = __builtin_amdgcn_workgroup_id_x() * size + own;
    unsigned groups = *(const unsigned *)__builtin_amdgcn_implicitarg_ptr();
    tile[own] = x[i];
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    __builtin_amdgcn_s_barrier();
    y[i] = slope * tile[size - 1 - own] + rise * (groups * size);
}
extern "C" __attribute__((global)) void idle() {}"#;

const MIRROR: &str = r#"source = "a.hsaco"
threads = [192]
workgroup = [96]
shared = "4 * local_size_x"
MORE
[[buffer]]
name = "x"
input = "x.npy"
dtype = "f32"
readonly = true
[[buffer]]
name = "y"
expect = "y.npy"
dtype = "f32""#;

/// Stores 7 at each invocation's place.
const ASSEMBLY: &str = "
.text
.globl seven
.p2align 8
.type seven,@function
seven:
    s_load_b64 s[0:1], s[0:1], 0
    v_and_b32 v0, 0x3ff, v0
    v_lshlrev_b32 v0, 2, v0
    v_mov_b32 v1, 7
    s_waitcnt lgkmcnt(0)
    global_store_b32 v0, v1, s[0:1]
    s_endpgm
.rodata
.p2align 6
.amdhsa_kernel seven
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_kernarg_size 8
    .amdhsa_wavefront_size32 1
    .amdhsa_next_free_vgpr 2
    .amdhsa_next_free_sgpr 2
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {.name: seven, .symbol: seven.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 32,
     .sgpr_count: 2, .vgpr_count: 2, .max_flat_workgroup_size: 64, .reqd_workgroup_size: [64, 1, 1],
     .args: [{.offset: 0, .size: 8, .value_kind: global_buffer}]}
.end_amdgpu_metadata
";

pub fn clang(user: &User, line: &str) {
    let mut command = Command::new("clang-22");
    command
        .args(line.split_whitespace())
        .current_dir(user.file(""));
    let output = command.output().expect("clang-22");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

fn mirror(source: (&str, &str), more: &str) -> User {
    let user = user(&[source, ("a.toml", &MIRROR.replace("MORE", more))]);
    user.numpy(
        "x = np.arange(192, dtype='f4')
np.save('x', x)
np.save('y', 2 * x.reshape(2, 96)[:, ::-1].ravel() + 0.5 * 192)",
    );
    user
}

#[test]
fn opencl_c_runs_in_every_version_of_the_format() {
    let user = mirror(("a.cl", OPENCL), "[params]\nline = [2, 0.5]");
    for version in 4..=6 {
        clang(
            &user,
            &format!("{TARGET} -O2 -mcode-object-version={version} a.cl -o a.hsaco"),
        );
        let probe = user.json(&format!("probe a.toml {ON_DIRECT}"));
        assert_eq!(column(&probe, "checked_against"), "expect", "{version}");
    }
}

#[test]
fn hip_runs_with_hidden_arguments_and_dynamic_shared_memory() {
    let more = "entry = \"mirror\"\nargs = [\"x\", \"y\", \"slope:f32\", 0.5]\n[params]\nslope = 2";
    let user = mirror(("a.hip", HIP), more);
    let line = "--cuda-device-only --offload-arch=gfx1100 -nogpuinc -nogpulib -O2 a.hip -o a.hsaco";
    clang(&user, &format!("{line} --no-gpu-bundle-output"));
    let probe = user.json(&format!("probe a.toml {QUICK}"));
    assert_eq!(
        column(&probe, "checked_against"),
        "expect - - - -",
        "{probe}"
    );
    assert_has(
        &path(&probe, "vulkan")["reason"],
        &["only direct, kfd and hip"],
    );
    user.run("init a.hsaco -o b.toml")
        .assert_refused(2, &["mirror, idle"]);
    let untyped = user.run("init a.hsaco -o b.toml --entry mirror");
    assert_has(untyped.stdout, &["does not run yet", "arg2"]);
}

#[test]
fn assembly_runs_and_the_simulator_names_the_buffer_that_it_overruns() {
    let fitting = job("source = \"a.hsaco\"", "dtype = \"u32\"\nexpect = 7");
    let short = fitting.replace("shape = [64]", "shape = [63]");
    let user = user(&[
        ("a.s", ASSEMBLY),
        ("a.toml", &fitting),
        ("short.toml", &short),
    ]);
    clang(&user, &format!("{TARGET} a.s -o a.hsaco"));
    user.json(&format!("probe a.toml {ON_DIRECT}"));
    let overrun = user.run(&format!("probe short.toml {ON_DIRECT}"));
    assert_eq!(overrun.status, Some(1));
    assert_has(
        overrun.stdout,
        &["out-of-bounds access to `y` at byte offset 252"],
    );

    let whole = std::fs::read(user.file("a.hsaco")).unwrap();
    std::fs::write(user.file("a.hsaco"), &whole[..whole.len() / 2]).unwrap();
    user.run("probe a.toml")
        .assert_refused(2, &["a.toml:2: a.hsaco"]);
}

#[test]
fn each_chip_runs_its_own_entry_of_a_bundle_and_cdna_is_named() {
    let hip = r#"extern "C" __attribute__((global)) void which(unsigned *y) {
        #if defined(__GFX11__)
            y[__builtin_amdgcn_workitem_id_x()] = 11;
        #else
            y[__builtin_amdgcn_workitem_id_x()] = 10;
        #endif
        }"#;
    let top = "source = \"a.hsaco\"\nworkgroup = [64]";
    let user = user(&[("a.hip", hip), ("a.toml", &job(top, "dtype = \"u32\""))]);
    let line = "--cuda-device-only -nogpuinc -nogpulib -O2 a.hip -o a.hsaco --offload-arch=gfx90a";
    let reason = |chip: &str| {
        let probe = user.run(&format!(
            "probe a.toml --device sim:{chip} --path direct --json"
        ));
        path(&probe.json(), "direct")["reason"].clone()
    };
    for form in ["--no-offload-compress", "--offload-compress"] {
        clang(&user, &format!("{line},gfx1030,gfx11-generic {form}"));
        for (chip, value) in [("gfx1030", 10), ("gfx1100", 11)] {
            user.json(&format!(
                "run a.toml --device sim:{chip} --path direct --out y=y.npy {QUICK}"
            ));
            user.numpy(&format!("assert list(np.load('y.npy')) == [{value}] * 64"));
        }
    }
    assert_has(
        reason("gfx900"),
        &["gfx1030, gfx11-generic, gfx90a", "--offload-arch=gfx900"],
    );
    assert_eq!(user.run("init a.hsaco -o b.toml").status, Some(0));

    for form in ["--gpu-bundle-output", "--no-gpu-bundle-output"] {
        clang(&user, &format!("{line} {form}"));
        assert_has(reason("gfx1100"), &["gfx90a (CDNA", "-mcpu=gfx1100"]);
        user.run("init a.hsaco -o c.toml")
            .assert_refused(2, &["gfx90a (CDNA", "for a Radeon"]);
    }
}

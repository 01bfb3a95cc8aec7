//! `gpuderby init`.

use std::fs;

use super::code_objects::clang;
use super::{ON_DIRECT, ON_VULKAN, assert_has, user};

/// Has a little of all that a job must account for.
const SHADER: &str = "#version 450
    layout(local_size_x = 8, local_size_y = 8) in;
    layout(constant_id = 3) const bool FLIP = true;
    struct Cell { vec3 colour; uint age; };
    layout(set = 1, binding = 0) readonly buffer Cells { uint live; Cell cells[]; };
    layout(binding = 4) buffer Shades { float shades[]; } result;
    layout(binding = 5) uniform View { mat2 turn; ivec2 size; } view;
    layout(push_constant) uniform Push { uint width; float gain; };
    void main() {
        uint i = gl_GlobalInvocationID.y * width + gl_GlobalInvocationID.x;
        result.shades[i] = (FLIP ? -gain : gain) * view.turn[1][1] * BRIGHTNESS + view.size.y;
        result.shades[i] += float(abs(cells[i].colour.x) <= 1.0 && cells[i].age < 16);
    }";

#[test]
fn what_it_writes_runs_as_it_is_and_is_never_overwritten() {
    let user = user(&[("cells.comp", SHADER)]);
    user.run("init cells.comp");
    assert!(!user.file("cells.toml").exists());
    let line = "init cells.comp -D BRIGHTNESS=4";
    assert_has(user.run(line).stdout, &["gpuderby probe cells.toml"]);
    let ran = user.json(&format!("run cells.toml --out result=out.npy {ON_DIRECT}"));
    assert!(!ran["notes"].to_string().contains("out-of-bounds"), "{ran}");
    user.numpy("assert list(np.load('out.npy')) == [61] * 4096");

    fs::write(user.file("cells.toml"), "mine").unwrap();
    user.run(line).assert_refused(2, &["cells.toml exists"]);
    assert_eq!(fs::read(user.file("cells.toml")).unwrap(), b"mine");
}

#[test]
fn it_takes_spirv_with_no_names_and_a_code_object() {
    let user = user(&[]);
    let glsl = fs::read_to_string(user.file("scale.comp")).unwrap();
    let spirv = gpuderby::kernel::glsl::compile("scale", &glsl).unwrap();
    fs::write(user.file("named.spv"), bytemuck::cast_slice(&spirv)).unwrap();
    let mut strip = std::process::Command::new("spirv-opt");
    strip.args(["-O", "--strip-debug", "named.spv", "-o", "bare.spv"]);
    assert!(strip.current_dir(user.file("")).status().unwrap().success());
    clang(
        &user,
        "-target amdgcn-amd-amdhsa -mcpu=gfx1100 -nogpulib -O2 -cl-kernel-arg-info scale.cl -o built.hsaco",
    );
    fs::create_dir(user.file("far")).unwrap();
    user.numpy("np.save('x', np.arange(100, dtype='f4'))");
    for (source, options) in [
        (
            "bare.spv",
            format!("--in buffer0=x.npy --set 0=100 --set 1=3 --out buffer1=y.npy {ON_VULKAN}"),
        ),
        (
            "built.hsaco",
            format!("--in x=x.npy --set alpha=3 --out y=y.npy {ON_DIRECT}"),
        ),
    ] {
        user.run(&format!("init {source} -o far/{source}.toml"));
        user.json(&format!("run far/{source}.toml {options}"));
        user.numpy("import os\nassert np.array_equal(np.load('y.npy'), 3 * np.arange(100))\nos.remove('y.npy')");
    }
}

//! Specialization constants whose defaults are wide, shared or only placeholders.

use super::{ON_DIRECT, ON_VULKAN, QUICK, assert_has, column, job, shader, user};

const SOURCE: &str = "source = \"a.comp\"";
const ON_EVERY_PATH: &str = "ok ok ok ok unavailable";

#[test]
fn constants_of_64_bits_are_set_on_every_path_and_init_keeps_every_digit() {
    let text = shader(
        "\n#extension GL_ARB_gpu_shader_int64 : require
        layout(constant_id = 0) const uint64_t KEY = 0xFFFFFFFF00000001ul;
        layout(constant_id = 1) const double GAIN = 1.0lf;",
        "y[i] = uint(KEY >> 32) + uint(KEY) + uint((GAIN - 1.0lf) * 1099511627776.0lf);",
    );
    let set = format!(
        "{SOURCE}\nconstants = {{ KEY = 0x7000000000000003, GAIN = {} }}",
        1.0 + 2f64.powi(-36)
    );
    let user = user(&[
        ("a.comp", &text),
        ("b.toml", &job(&set, "expect = 0x70000013")),
    ]);
    assert_eq!(
        column(&user.json(&format!("probe b.toml {QUICK}")), "status"),
        ON_EVERY_PATH
    );
    user.run("init a.comp");
    assert_has(
        std::fs::read_to_string(user.file("a.toml")).unwrap(),
        &["KEY = 18446744069414584321"],
    );
}

#[test]
fn a_work_group_size_takes_the_default_of_the_constant_that_shares_its_id() {
    let text = shader(
        "layout(constant_id = 0) const uint BLOCK = 32;",
        "y[i] = gl_WorkGroupSize.x + BLOCK;",
    );
    let text = text.replace("local_size_x = 64", "local_size_x_id = 0");
    let user = user(&[("a.comp", &text), ("a.toml", &job(SOURCE, "expect = 64"))]);
    assert_eq!(
        column(&user.json(&format!("probe a.toml {QUICK}")), "status"),
        ON_EVERY_PATH
    );
}

#[test]
fn placeholders_wait_for_the_jobs_values_also_in_spirv_and_in_blocks() {
    let text = "#version 450
        layout(local_size_x = 64) in;
        layout(constant_id = 0) const uint N = 2;
        layout(constant_id = 1) const int ROOM = 4096;
        layout(binding = 0) buffer Y { uint y[ROOM]; };
        layout(push_constant) uniform P { uint terms[N - 3]; };
        void main() {
            uint own[N / 4];
            for (uint k = 0; k < N / 4; k++) own[k] = terms[4 * k];
            y[gl_GlobalInvocationID.x] = own[0] + own[N / 4 - 1];
        }";
    let values = "constants = { N = 8, ROOM = 64 }\nparams = { terms = [1, 0, 0, 0, 6] }";
    let both = format!("source = [\"a.comp\", \"a.spv\"]\n{values}");
    let user = user(&[("a.comp", text), ("b.toml", &job(&both, "expect = 7"))]);
    let spirv = gpuderby::kernel::glsl::compile("a", text).unwrap();
    std::fs::write(user.file("a.spv"), bytemuck::cast_slice(&spirv)).unwrap();
    for path in [ON_DIRECT, ON_VULKAN] {
        let probe = user.run(&format!("probe b.toml {path}"));
        assert!(
            probe.status == Some(0) && probe.stdout.matches("  ok  ").count() == 2,
            "{probe:?}"
        );
    }
    for (setting, words) in [
        ("N=3", "an array is empty where N = 3"),
        ("ROOM=65", "the kernel's block has 260"),
    ] {
        let mut refused = user.run(&format!("probe b.toml --set {setting}"));
        refused.stderr = refused.stderr.lines().last().unwrap().into();
        refused.assert_refused(2, &[words]);
    }
    assert_has(user.run("init a.comp").stdout, &["gpuderby probe a.toml"]);
    assert_has(
        std::fs::read_to_string(user.file("a.toml")).unwrap(),
        &["N = 4  # a guess"],
    );
}

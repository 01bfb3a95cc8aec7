//! Buffers of packed structs, of packed words, and with several views.

use std::fs;

use super::{ON_VULKAN, QUICK, assert_has, column, user};
use crate::support::User;

fn shader(declarations: &str, body: &str) -> String {
    format!(
        "#version 450\n#extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(local_size_x = 64) in;\n{declarations}
        void main() {{ uint i = gl_GlobalInvocationID.x; {body} }}"
    )
}

/// Runs what `init` writes for a shader that makes four floats of each `x`, and gives them as `y`.
fn check_initial_data(declarations: &str, floats: &str, check: &str) -> User {
    let declarations = format!("{declarations}\nlayout(binding = 1) buffer Y {{ vec4 y[]; }};");
    let user = user(&[(
        "a.comp",
        &shader(&declarations, &format!("y[i] = vec4({floats});")),
    )]);
    user.run("init a.comp");
    user.json(&format!("run a.toml --out y=y.npy {ON_VULKAN}"));
    user.numpy(&format!(
        "y = np.load('y.npy').T\nassert np.isfinite(y).all()\n{check}"
    ));
    user
}

#[test]
fn every_field_of_a_quantized_block_is_random_with_or_without_the_key() {
    let check = "assert y[0].min() < -0.9 and 0.9 < y[0].max() <= 1
assert len(set(y[1])) == 256 and len(set(y[2])) == 16 and len(set(y[3])) == 16";
    let user = check_initial_data(
        "struct Block { float16_t scale; uint16_t high; uint8_t q[14]; };
        struct Wide { float16_t scale; uint16_t q[8]; };
        layout(binding = 0) readonly buffer A { Block x[]; };
        layout(binding = 0) readonly buffer B { Wide wide[]; };
        uint top(uint bits) { return bits >> 12; }",
        "x[i].scale, x[i].q[13], top(x[i].high), wide[i].q[3] & 15",
        check,
    );
    let job = fs::read_to_string(user.file("a.toml")).unwrap();
    assert_has(&job, &["shape = [\"items\", 18]"]);
    fs::write(user.file("a.toml"), job.replace("random = true", "")).unwrap();
    user.json(&format!("run a.toml --out y=y.npy {ON_VULKAN}"));
    user.numpy(&format!("y = np.load('y.npy').T\n{check}"));
}

#[test]
fn words_suit_what_the_shader_takes_them_for() {
    let words = "layout(binding = 0) readonly buffer X { uint x[]; };";
    check_initial_data(
        words,
        "unpackHalf2x16(x[i]), uintBitsToFloat(x[i] << 16), uintBitsToFloat(x[i])",
        "assert (abs(y) > 1e-5).all() and (y.min(1) < -1).all() and (y.max(1) > 1).all()",
    );
    check_initial_data(
        words,
        "unpackUnorm4x8(x[i])",
        "assert all(len(set(it)) == 256 for it in y)",
    );
    check_initial_data(
        words,
        "x[x[i] >> 1], x[i] & 3, 0, 0",
        "assert 0 < y.max() < 16",
    );
    check_initial_data(
        "struct Block { uint8_t exponent; uint8_t q[16]; }; layout(binding = 0) buffer X { Block x[]; };",
        "uintBitsToFloat(uint(x[i].exponent) << 23) * float(x[i].q[0])",
        "assert len(set(y[0])) > 1000",
    );
    let floats = "layout(binding = 0) readonly buffer X { float x[]; };";
    check_initial_data(floats, "x[i]", "assert y.min() < -0.9");
    check_initial_data(floats, "sqrt(x[i])", "");
}

#[test]
fn structs_that_are_written_are_compared_member_by_member() {
    let body = |drift: &str, step: &str| {
        shader(
            "struct Body { float speed; uint age; }; layout(binding = 0) buffer B { Body all[]; };",
            &format!("all[i].speed = all[i].speed * {drift}; all[i].age += {step};"),
        )
    };
    let user = user(&[
        ("a.comp", &body("3.0", "1")),
        ("rounded.comp", &body("3.0000005", "1")),
        ("fast.comp", &body("3.1", "1")),
        ("old.comp", &body("3.0", "2")),
    ]);
    user.run("init a.comp");
    let job = fs::read_to_string(user.file("a.toml")).unwrap();
    for (rival, status, words) in [
        ("rounded", 0, "ok"),
        ("fast", 1, "all.speed[0]"),
        ("old", 1, "B[0, 1]"),
    ] {
        let rivals = format!("[\"a.comp\", \"{rival}.comp\"]");
        fs::write(user.file("a.toml"), job.replace("\"a.comp\"", &rivals)).unwrap();
        let probe = user.run(&format!("probe a.toml {ON_VULKAN}"));
        assert_eq!(probe.status, Some(status), "{probe:?}");
        assert_has(probe.stdout, &[words]);
    }
}

#[test]
fn a_file_that_fits_either_view_of_a_binding_is_bound_as_it_is() {
    let text = shader(
        "layout(constant_id = 0) const bool HALF = true;
        layout(binding = 0) readonly buffer H { float16_t h[]; };
        layout(binding = 0) readonly buffer F { float f[]; };
        layout(binding = 1) buffer Y { float y[]; };",
        "y[i] = HALF ? float(h[i]) : f[i];",
    );
    let job = "source = \"a.comp\"\ngroups = [1]
        [[buffer]]\nname = \"x\"\nbinding = 0\n[[buffer]]\nname = \"y\"\nshape = [64]";
    let user = user(&[("a.comp", &text), ("a.toml", job)]);
    user.numpy("for t in ['f2', 'f4', 'f8']: np.save(t, np.arange(64, dtype=t))");
    let probe = "probe a.toml --expect y=f4.npy --device software --path vulkan";
    for options in ["x=f2.npy", "x=f4.npy --set HALF=false"] {
        let probed = user.json(&format!("{probe} {QUICK} --in {options}"));
        assert_eq!(column(&probed, "checked_against"), "expect");
    }
    user.run(&format!("{probe} --in x=f8.npy"))
        .assert_refused(2, &["as f16 and as f32", "`dtype`"]);
}

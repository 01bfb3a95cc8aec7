//! When agreement between paths counts as a check, and how close it must be.

use serde_json::Value;

use super::{ON_VULKAN, QUICK, assert_has, column, user};
use crate::support::{Finished, User, path};

/// A shader of 64 invocations, numbered `i`, from the floats `x` to the floats `y`.
fn shader(body: &str) -> String {
    format!(
        "#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(local_size_x = 64) in;
        layout(binding = 0) readonly buffer X {{ float x[]; }};
        layout(binding = 1) buffer Y {{ float y[]; }};
        void main() {{ uint i = gl_GlobalInvocationID.x; float s = x[i]; {body} }}"
    )
}

/// A user with the job `a.toml`, which has each of `bodies` as a rival.
fn rivals(bodies: &[&str], x: &str, outputs: usize) -> User {
    let user = user(&[]);
    let names = Vec::from_iter((0..bodies.len()).map(|index| format!("{index}.comp")));
    for (name, body) in names.iter().zip(bodies) {
        std::fs::write(user.file(name), shader(body)).unwrap();
    }
    let job = format!(
        "source = {names:?}\nthreads = [64]\n[[buffer]]\nname = 'x'\n{x}
        [[buffer]]\nname = 'y'\nshape = [{outputs}]"
    );
    std::fs::write(user.file("a.toml"), job).unwrap();
    user
}

fn ramp(formula: &str) -> String {
    format!("shape = [64]\nfill = '{formula}'")
}

/// On lavapipe and on the simulator, whose functions and roundings differ.
fn probe(user: &User) -> Finished {
    user.run(&format!("probe a.toml --path direct,vulkan --json {QUICK}"))
}

#[test]
fn paths_that_share_a_compiler_are_one_witness() {
    let user = rivals(&["y[i] = s + 1;"], &ramp("i"), 64);
    let alike = user.json(&format!("probe a.toml --device software {QUICK}"));
    assert_eq!(column(&alike, "status"), "unavailable ok ok ok unavailable");
    assert_eq!(column(&alike, "checked_against"), "- - - - -");
    assert_has(
        &path(&alike, "vulkan")["notes"],
        &["y is not checked", "share a compiler"],
    );

    // With no GPU the simulator is the witness, in the race and on the remembered path.
    for probed in [Value::from("first_run"), Value::Null] {
        let ran = user.json(&format!("run a.toml --path direct,vulkan,opengl {QUICK}"));
        assert_eq!(
            (&ran["checked_against"], &ran["device_kind"], &ran["probed"]),
            (&"paths".into(), &"software".into(), &probed)
        );
    }
    let no_clang = user
        .with("GPUDERBY_CLANG", "/nonexistent")
        .with("GPUDERBY_CACHE", "off");
    assert_has(no_clang.run("run a.toml").stdout, &["but not checked"]);
}

#[test]
fn the_simulator_is_a_witness_and_never_the_answer() {
    let clustered = "y[i] = subgroupClusteredAdd(s, 4);";
    let user = rivals(&[clustered], &ramp("i"), 64);
    let extension = "#version 450\n#extension GL_KHR_shader_subgroup_clustered : require";
    let source = shader(clustered).replace("#version 450", extension);
    std::fs::write(user.file("0.comp"), source).unwrap();
    (user.run("run a.toml --out y=y.npy")).assert_refused(1, &["vulkan (unavailable)"]);
    assert!(!user.file("y.npy").exists());
}

#[test]
fn run_heeds_a_disagreement_until_its_parties_agree() {
    // A race, which subgroups of 8 and of 32 lose differently. With 0, nothing is added.
    let user = rivals(&["y[0] += s; y[1] = 1;"], &ramp("i + 1"), 2);
    // Only the disagreement is to give it away.
    let job = std::fs::read_to_string(user.file("a.toml")).unwrap();
    std::fs::write(user.file("a.toml"), format!("allow = 'buffer-race'\n{job}")).unwrap();
    probe(&user).assert_refused(1, &["disagree"]);
    for options in ["", "--path vulkan", "--path opengl --reprobe"] {
        let refused = user.run(&format!("run a.toml --out y=y.npy {options}"));
        refused.assert_refused(1, &["last probed", "disagree", "--retry"]);
    }
    assert!(!user.file("y.npy").exists());
    assert_has(
        user.run("run a.toml --path vulkan --retry").stdout,
        &["not checked"],
    );

    user.numpy("np.save('zeros', np.zeros(64, 'f4'))");
    user.json(&format!(
        "probe a.toml --in x=zeros.npy --path direct,vulkan {QUICK}"
    ));
    user.json("run a.toml --in x=zeros.npy --path vulkan");
}

#[test]
fn run_reports_stray_writes_each_time() {
    let user = rivals(&["y[i + 8] = s;"], &ramp("i + 1"), 64);
    for _ in 0..2 {
        let ran = user.json(&format!("run a.toml --path direct,vulkan {QUICK}"));
        assert_has(&ran["notes"], &["out-of-bounds write to `y`"]);
    }
}

#[test]
fn agreement_on_nan_or_on_an_output_that_never_changed_proves_nothing() {
    for (body, doubt) in [
        ("y[i] = sqrt(s);", "y is NaN in 16 of 64 elements"),
        ("if (s > 99) y[i] = s;", "y ends exactly as it started"),
    ] {
        let probe = probe(&rivals(&[body], &ramp("i - 16"), 64)).json();
        assert_eq!(column(&probe, "status"), "ok ok");
        assert_eq!(column(&probe, "checked_against"), "- -");
        assert_has(&path(&probe, "vulkan")["notes"], &[doubt, "proves nothing"]);
    }
}

#[test]
fn functions_agree_within_vulkans_precision_and_half_a_percent_is_too_much() {
    for (formula, x) in [
        (
            "0.5 * s * (1 + tanh(0.7978846 * (s + 0.044715 * s * s * s)))",
            "(i - 32) / 6",
        ),
        ("0.5 * s * (2 - 2 / (exp(1.6 * s) + 1))", "(i - 48) / 5"),
        ("log(1 + exp(s))", "(i - 63) / 4 - 5"),
        ("asin(s)", "(i + 1) / 65"),
        ("sin(s) * cos(3 * s) / 100", "(i - 32) / 11"),
        ("s * s - 1 / s", "(i + 1) / 32"),
    ] {
        let (right, off) = (
            format!("y[i] = {formula};"),
            format!("y[i] = 1.005 * ({formula});"),
        );
        let agreed = probe(&rivals(&[&right], &ramp(x), 64));
        assert_eq!(
            column(&agreed.json(), "checked_against"),
            "paths paths",
            "{formula}: {}",
            agreed.stderr
        );
        let user = rivals(&[&right, &off], &ramp(x), 64);
        (user.run(&format!("probe a.toml {ON_VULKAN}"))).assert_refused(1, &["disagree"]);
    }
}

#[test]
fn half_arithmetic_that_is_written_as_f32_agrees_unless_it_drops_a_term() {
    let sum = |terms| {
        format!(
            "float16_t sum = 0.0hf;
            for (uint k = 0; k < {terms}; k++) sum += float16_t(x[i * 32 + k]) * float16_t(s + 0.3);
            y[i] = float(sum / 3.0hf);"
        )
    };
    let wide = "float sum = 0; for (uint k = 0; k < 32; k++) sum += x[i * 32 + k]; y[i] = sum * (s + 0.3) / 3;";
    let x = "shape = [2048]\nrandom = [0, 1]";
    let agreed = probe(&rivals(&[&sum(32), wide], x, 64));
    assert_eq!(
        column(&agreed.json(), "checked_against"),
        "paths paths",
        "{}",
        agreed.stderr
    );
    probe(&rivals(&[&sum(32), &sum(31)], x, 64)).assert_refused(1, &["disagree"]);
}

#[test]
fn a_long_sum_may_change_its_order_but_not_lose_a_term() {
    // One invocation sums all, in so many interleaved parts.
    let sum = |parts: u32, first: u32| {
        format!(
            "if (i > 0) return; float sum = 0;
            for (uint part = 0; part < {parts}; part++) {{
                vec4 own = vec4(0);
                for (uint k = 4 * part; k < x.length(); k += 4 * {parts})
                    own += vec4(k < {first} ? 0 : x[k], x[k + 1], x[k + 2], x[k + 3]);
                sum += own.x + own.y + own.z + own.w;
            }}
            y[0] = sum;"
        )
    };
    for x in [
        "shape = [32768]\nrandom = [0.5, 1]",
        "shape = [131072]\nfill = 1",
    ] {
        let on_vulkan = |other: &str| {
            rivals(&[&sum(1, 0), other], x, 1).run(&format!("probe a.toml {ON_VULKAN}"))
        };
        let reordered = on_vulkan(&sum(64, 0));
        assert_eq!(reordered.status, Some(0), "{reordered:?}");
        on_vulkan(&sum(64, 1)).assert_refused(1, &["disagree"]);
    }
}

//! Each job of `examples/jobs`, judged by NumPy.

use std::fs;

use super::{ON_DIRECT, ON_VULKAN, QUICK, assert_has, column, user};
use crate::support::path;

const EVERY_GPU_PATH: &str = "ok ok ok ok unavailable";

#[test]
fn scale_races_runs_and_is_raced_again_when_its_shader_changes() {
    let user = user(&[]);
    user.numpy("np.save('x', np.linspace(-3, 3, 1001))");
    let probe = user.json(&format!("probe scale.toml --in x=x.npy {QUICK}"));
    assert_eq!(column(&probe, "status"), EVERY_GPU_PATH, "{probe}");
    assert_eq!(
        column(&probe, "checked_against"),
        "paths paths paths paths -"
    );
    assert!(probe["shape"]["n"] == 1001 && probe["selected"].is_string());

    let run = |out: &str| {
        let ran = user.json(&format!(
            "run scale.toml --in x=x.npy --out y={out} {QUICK}"
        ));
        assert_eq!(ran["checked_against"], "paths");
        ran["probed"].as_str().map(str::to_owned)
    };
    assert_eq!(run("first.npy"), None);
    let text = fs::read_to_string(user.file("scale.comp")).unwrap();
    fs::write(
        user.file("scale.comp"),
        text.replace("alpha * x", "alpha + x"),
    )
    .unwrap();
    assert_eq!(run("second.npy").as_deref(), Some("kernel_changed"));
    user.numpy(
        "x = np.load('x.npy').astype('f4')
assert np.array_equal(np.load('first.npy'), 1.5 * x) and np.array_equal(np.load('second.npy'), 1.5 + x)",
    );
}

#[test]
fn scale_is_swept_and_explained() {
    let user = user(&[]);
    let sweep = user.json(&format!("probe scale.toml --shape n=0/70 {ON_VULKAN}"));
    for (result, n) in sweep["results"].as_array().unwrap().iter().zip([0, 70]) {
        assert!(
            result["shape"]["n"] == n && column(result, "status") == "ok",
            "{result}"
        );
    }
    let explained = user.json(&format!("explain scale.toml {ON_VULKAN}"));
    assert_eq!(explained["selected"], "vulkan");
    assert!(path(&explained, "vulkan")["stages_ns"]["execute"].as_f64() > Some(0.0));
}

#[test]
fn the_two_steps_of_sum_are_right_in_every_configuration() {
    let user = user(&[]);
    let tuned = user.json(&format!("tune sum.toml --budget 9 {ON_VULKAN}"));
    let trials = path(&tuned, "vulkan")["search"]["trials"]
        .as_array()
        .unwrap();
    assert!(
        trials.len() == 4 && trials.iter().all(|it| it["rejected"].is_null()),
        "{tuned}"
    );
    assert_has(&tuned, &["local_size_x=256 PER_THREAD=16"]);
    let ran = user.json(&format!("run sum.toml --out total=total.npy {ON_DIRECT}"));
    assert!(
        ran["dispatches"] == 2 && ran["checked_against"] == "expect",
        "{ran}"
    );
    user.numpy("total = np.load('total.npy')\nassert total.shape == () and total == 98304");
}

#[test]
fn both_rivals_of_histogram_count_from_zero_in_every_run() {
    let user = user(&[]);
    user.numpy(
        "pixels = np.random.default_rng(1).integers(0, 256, (20, 60), 'u1')
np.savez('data', pixels=pixels, counts=np.bincount(pixels.ravel(), minlength=256))",
    );
    let files = "--in pixels=data.npz:pixels --expect counts=data.npz:counts";
    let probe = user.json(&format!("probe histogram.toml {files} {QUICK}"));
    assert_eq!(column(&probe, "status"), EVERY_GPU_PATH, "{probe}");
    assert_eq!(
        column(&probe, "checked_against"),
        "expect expect expect expect -"
    );
    let table = user
        .run(&format!("probe histogram.toml {files} {ON_VULKAN}"))
        .stdout;
    assert_has(table, &["height=20,width=60", "global", "shared"]);
}

#[test]
fn particles_takes_loose_uniforms_and_is_updated_once_on_mesas_amd_drivers() {
    let user = user(&[]);
    user.numpy("np.save('start', np.random.default_rng(2).random((70, 2, 4), 'f4'))");
    let line = "probe particles.toml --in particles=start.npy --out particles=end.npy";
    let probe = user.json(&format!("{line} --device sim:gfx1030 {QUICK}"));
    assert_eq!(
        column(&probe, "status"),
        "ok ok ok ok ok unavailable unavailable",
        "{probe}"
    );
    user.numpy(
        "p = np.load('start.npy')
x, y, z = p[:, 1, :3].T
p[:, 1, :3] = np.stack([-y, x - 0.0981, z], 1)
p[:, 0, :3] += 0.01 * p[:, 1, :3]
assert np.allclose(np.load('end.npy'), p, atol=1e-6)",
    );
}

#[test]
fn rivals_holds_a_code_object_against_the_glsl() {
    let user = user(&[]);
    let text = fs::read_to_string(user.file("rivals.toml")).unwrap();
    let command = text
        .lines()
        .find_map(|line| line.strip_prefix("#   clang "));
    super::code_objects::clang(&user, command.unwrap());
    let table = user.run(&format!("probe rivals.toml --shape n=1000 {ON_DIRECT}"));
    assert_eq!(table.status, Some(0), "{table:?}");
    assert_has(&table.stdout, &["scale.comp", "scale.hsaco"]);
    assert!(!table.stdout.contains("unchecked"), "{table:?}");
    let elsewhere = "probe rivals.toml --shape n=1000 --device sim:gfx900 --path direct";
    assert_has(
        user.run(&format!("{elsewhere} {QUICK}")).stdout,
        &["scale.hsaco was compiled for gfx1100, but this GPU runs gfx900"],
    );
}

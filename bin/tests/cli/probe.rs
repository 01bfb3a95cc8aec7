//! What `probe` shows, and how it copes with missing drivers and dying workers.

use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{PATHS, User, path};

const SMALL: &str = "axpy --shape n=1000 --device software";

#[test]
fn json_has_the_documented_fields_and_null_for_what_is_unknown() {
    let probe = User::new().json(&format!("probe {SMALL} --samples 7 --label first"));
    let expected =
        json!({"schema": 1, "label": "first", "op": "axpy", "shape": {"n": 1000}, "dtype": "f32"});
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(probe[key], *value, "{key}");
    }
    assert!(probe["run_id"].is_string() && probe["spread"].is_f64());

    for name in &PATHS[1..] {
        let entry = path(&probe, name);
        let time = |statistic: &str| entry["time_ns"][statistic].as_f64().unwrap();
        assert_eq!(
            (&entry["status"], &entry["samples"], &entry["warmups"]),
            (&json!("ok"), &json!(7), &json!(10))
        );
        assert!(
            0.0 < time("min") && time("min") <= time("median") && time("median") <= time("p95")
        );
        assert!(time("mean") >= time("min") && time("stddev") > 0.0);
        assert!(entry["max_error"].as_f64().unwrap() < 1e-6);
        let ratio = |end: &str| entry["ratio"][end].as_f64().unwrap();
        assert!(ratio("low") <= ratio("estimate") && ratio("estimate") <= ratio("high"));
        assert_eq!(ratio("estimate") == 1.0, probe["selected"] == *name);
        let on_host = *name == "cpu";
        assert_eq!(
            entry["device_kind"],
            if on_host { "host" } else { "software" }
        );
        assert_eq!(
            (entry["gpu_ns"].is_null(), entry["transfer_ns"].is_null()),
            (on_host, on_host)
        );
        assert!(
            on_host
                || entry["driver"]
                    .as_str()
                    .unwrap()
                    .starts_with("llvmpipe, Mesa ")
        );
    }
    let direct = path(&probe, "direct");
    assert_eq!(
        (&direct["status"], &direct["time_ns"], &direct["max_error"]),
        (&json!("unavailable"), &Value::Null, &Value::Null)
    );
}

#[test]
fn the_table_names_the_winner_and_shows_no_simulated_time() {
    let finished = User::new()
        .run("probe gemm --shape m=9,n=8,k=7 --device sim:gfx1030 --path direct,cpu --samples 3");
    let row = |name| {
        finished
            .stdout
            .lines()
            .find(|line| line.starts_with(name))
            .unwrap()
    };
    assert_eq!(finished.stdout.lines().next(), Some("gemm f32 m=9,n=8,k=7"));
    assert!(row("path").contains("GFLOPS") && row("cpu").contains("1.00x"));
    assert!(
        row("direct").contains("simulated")
            && row("direct").ends_with("simulated time is not GPU time")
    );
    assert_eq!(row("Winner"), "Winner: cpu.");
}

#[test]
fn a_simulated_path_never_wins_and_runs_work_only_when_named() {
    let user = User::new();
    let probe = user.json("probe axpy --shape n=9 --device sim:gfx1100 --path direct --samples 2");
    let direct = path(&probe, "direct");
    assert!(
        direct["status"] == "ok" && direct["gpu_ns"].is_null() && direct["gflops"].is_null(),
        "{direct}"
    );
    assert!(probe["selected"].is_null());
    assert_eq!(
        user.json("run axpy --shape n=9 --device sim:gfx1100 --samples 2")["path"],
        "cpu"
    );
    user.run("run axpy --path direct --device software")
        .assert_refused(1, &["--device sim:gfx1100"]);
}

#[test]
fn with_no_mesa_and_no_clang_the_suite_still_runs_and_says_what_to_install() {
    let user = [
        "VK_ICD_FILENAMES",
        "VK_DRIVER_FILES",
        "__EGL_VENDOR_LIBRARY_FILENAMES",
        "PATH",
    ]
    .into_iter()
    .fold(User::new(), |user, variable| {
        user.with(variable, "/nonexistent")
    });
    let suite = user.json("probe --samples 2 --warmup 0");
    let races = suite["results"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(races.iter().map(|race| &race["op"])),
        ["conv2d", "gemm", "axpy"]
    );
    for race in races {
        assert!(
            path(race, "direct")["status"] == "ok" && path(race, "cpu")["status"] == "ok",
            "{race}"
        );
        for (name, package) in [
            ("vulkan", "mesa-vulkan-drivers"),
            ("opengl", "libgl1-mesa-dri"),
            ("opengl-spirv", "libgl1-mesa-dri"),
        ] {
            let entry = path(race, name);
            assert!(
                entry["status"] == "unavailable"
                    && entry["reason"].as_str().unwrap().contains(package),
                "{entry}"
            );
        }
    }
    user.run("run axpy --path vulkan --out y=y.npy")
        .assert_refused(1, &["vulkan", "install"]);
    assert!(!user.file("y.npy").exists());
}

#[test]
fn a_failed_job_fails_the_probe_and_the_other_paths_finish() {
    let finished = User::new().run("probe axpy --shape n=9 --device sim:gfx1100,fault=page-fault --path direct,cpu --samples 2 --json");
    let probe = finished.json();
    assert_eq!(
        (finished.status, &probe["selected"]),
        (Some(1), &json!("cpu"))
    );
    assert_eq!(path(&probe, "direct")["status"], "failed");
}

#[test]
fn a_worker_that_dies_is_named_the_race_goes_on_and_only_a_crash_is_held_against_it() {
    for (signal, next_time) in [
        (Signal::SIGKILL, "unavailable"),
        (Signal::SIGTERM, "timeout"),
    ] {
        let user = User::new();
        let line = "probe axpy --shape n=9 --path direct,cpu --device sim:gfx1030,fault=hang --samples 2 --timeout 5 --json --dump-pm4 dump";
        let mut command = user.command(line);
        let child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // Its first submission never ends.
        while !user
            .file("dump")
            .metadata()
            .is_ok_and(|dump| dump.len() > 0)
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        let workers =
            std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", child.id())).unwrap();
        let has_buffers = |pid: &&str| {
            let maps = std::fs::read_to_string(format!("/proc/{pid}/maps"));
            maps.unwrap().contains("memfd:gpuderby-sim")
        };
        let direct = workers.split_whitespace().find(has_buffers).unwrap();
        kill(Pid::from_raw(direct.parse().unwrap()), signal).unwrap();

        let output = child.wait_with_output().unwrap();
        let probe: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            (output.status.code(), &probe["selected"]),
            (Some(1), &json!("cpu"))
        );
        let direct = path(&probe, "direct");
        assert!(
            direct["status"] == "crashed" && direct["reason"].to_string().contains(signal.as_str()),
            "{direct}"
        );
        assert_eq!(path(&user.run(line).json(), "direct")["status"], next_time);
    }
}

#[test]
fn a_variant_that_takes_its_path_down_is_skipped_next_time_and_its_siblings_are_not() {
    let user = User::new();
    let line = "probe map --shape n=9 --path direct,cpu --device sim:gfx1030,fault=hang --samples 2 --timeout 2 --json";
    let statuses = || {
        let probe = user.run(line).json();
        let variants = path(&probe, "direct")["variants"].as_array().unwrap();
        ["on", "off"].map(|form| {
            let variant = variants.iter().find(|it| it["fusion"] == form).unwrap();
            variant["status"].as_str().unwrap().to_owned()
        })
    };
    assert_eq!(statuses(), ["timeout", "failed"]);
    assert_eq!(statuses(), ["unavailable", "timeout"]);
}

#[test]
fn a_race_that_the_time_cap_ends_says_so() {
    let probe = User::new().json(&format!("probe {SMALL} --path cpu --max-time 0.000001"));
    let cpu = path(&probe, "cpu");
    assert_eq!(
        [&cpu["samples"], &cpu["hit_time_cap"], &cpu["converged"]],
        [&json!(1), &json!(true), &json!(false)]
    );
}

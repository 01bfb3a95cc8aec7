//! The paths that ring a doorbell: `kfd`, and `hip` with conda-forge's ROCm.

mod rocm;

use std::path::PathBuf;

use gpuderby::exec::{self, Device, Workers};
use gpuderby::path::PathKind;
use gpuderby::race::{Entrant, race};
use gpuderby::store::Status;
use gpuderby::work::{Choice, Request, test_cases};

use crate::jobs::{assert_has, column, user};
use crate::support::{User, path};

const CHIPS: [&str; 8] = [
    "gfx900", "gfx90c", "gfx1010", "gfx1030", "gfx1036", "gfx1100", "gfx1151", "gfx1201",
];
const QUICK: &str = "--warmup 0 --samples 2";
const AXPY: &str = "axpy --shape n=100 --warmup 0 --samples 2";

/// Each test case runs on one chip, or with `GPUDERBY_TEST_ALL` set, on all.
fn assert_operations_are_right(path: PathKind, worker: PathBuf) {
    let workers = Workers::new(worker, |line| eprintln!("{line}"));
    let is_thorough = std::env::var_os("GPUDERBY_TEST_ALL").is_some();
    for (place, chip) in CHIPS.into_iter().enumerate() {
        let device = Device::find(&format!("sim:{chip}"), |host| workers.list_gpus(host)).unwrap();
        let options = exec::Options {
            workers: Some(workers.clone()),
            ..Default::default()
        };
        let context = exec::open(path, &device[0], &options);
        for (index, words) in test_cases().iter().enumerate() {
            if is_thorough || index % CHIPS.len() == place {
                let work = words.parse::<Request>().unwrap().work().unwrap();
                let choice = Choice {
                    graph: path == PathKind::Hip && index % 3 == 0,
                    ..Choice::new(path)
                };
                let entrants = &mut [Entrant::new(choice, context.clone())];
                let outcome = &race(&work, entrants, &Default::default(), |_| {}).outcomes[0];
                assert_eq!(
                    outcome.status,
                    Status::Ok,
                    "{words} on {chip}: {}",
                    outcome.complaint()
                );
            }
        }
    }
}

#[test]
fn every_operation_is_right_on_kfd() {
    assert_operations_are_right(PathKind::Kfd, env!("CARGO_BIN_EXE_gpuderby").into());
}

#[test]
fn only_an_amd_gpu_has_rows_for_them() {
    let user = User::new();
    let paths = |device| {
        column(
            &user.json(&format!("probe {AXPY} --device {device}")),
            "path",
        )
    };
    assert_eq!(paths("software"), "direct vulkan opengl opengl-spirv cpu");
    assert_eq!(
        paths("sim:gfx1030"),
        "direct vulkan opengl opengl-spirv kfd hip cpu"
    );
    let named = user
        .run(&format!(
            "probe {AXPY} --device software --path kfd,hip --json"
        ))
        .json();
    assert_has(&path(&named, "hip")["reason"], &["needs an AMD GPU"]);
}

#[test]
fn a_row_says_what_is_missing() {
    let user = User::new();
    for (options, kfd, hip) in [
        (
            "kfd=denied",
            "/dev/kfd, which belongs to the group",
            "/dev/kfd, which belongs to the group",
        ),
        ("kfd=absent", "there is no /dev/kfd", "there is no /dev/kfd"),
        ("display", "null", "GPUDERBY_HIP names no usable library"),
    ] {
        let probe = user.json(&format!(
            "probe {AXPY} --device sim:gfx1100,{options} --path direct,kfd,hip"
        ));
        assert_eq!(path(&probe, "direct")["status"], "ok");
        assert_has(&path(&probe, "kfd")["reason"], &[kfd]);
        assert_has(&path(&probe, "hip")["reason"], &[hip]);
    }
}

#[test]
fn kfd_stays_closed_until_a_climb_of_its_own_has_passed() {
    let user = User::new().with("GPUDERBY_GATE_SIMULATED", "1");
    let probe = || {
        user.json(&format!(
            "probe {AXPY} --device sim:gfx1030 --path direct,kfd"
        ))
    };
    assert_eq!(column(&probe(), "status"), "ok unavailable");
    assert_has(
        &path(&probe(), "kfd")["reason"],
        &["untried", "--path kfd`"],
    );
    let climb = user.json("doctor --path kfd --device sim:gfx1030");
    assert!(
        climb["status"] == "passed" && climb["ring"] == "kfd",
        "{climb}"
    );
    assert_eq!(column(&probe(), "status"), "ok ok");
    user.run("doctor --path hip --device sim:gfx1030")
        .assert_refused(2, &["needs no doctor"]);
}

#[test]
fn a_page_fault_on_kfd_is_reported_and_gives_no_answer() {
    let user = User::new();
    let line = format!("probe {AXPY} --device sim:gfx1100,fault=page-fault --path kfd --json");
    let probe = user.run(&line).json();
    assert_has(path(&probe, "kfd"), &["GPU page fault at"]);
    assert_ne!(path(&probe, "kfd")["status"], "ok");
}

#[test]
fn no_path_is_timed_while_a_user_queue_lives() {
    // A sweep has two races, and the second follows one in which kfd has run.
    let user = user(&[]);
    let line = format!(
        "probe scale.toml --shape n=64/640 --device sim:gfx1030 --path direct,kfd {QUICK} --trace t.json"
    );
    assert_eq!(user.run(&line).status, Some(0));
    let trace: serde_json::Value =
        serde_json::from_slice(&std::fs::read(user.file("t.json")).unwrap()).unwrap();
    let mut events = trace["traceEvents"].as_array().unwrap().clone();
    events.retain(|it| it["ph"] == "X");
    events.sort_by(|a, b| a["ts"].as_f64().partial_cmp(&b["ts"].as_f64()).unwrap());
    let mut steps = Vec::from_iter(events.iter().filter_map(|it| it["name"].as_str()));
    steps.retain(|name| ["time direct", "time kfd", "prepare on kfd", "open kfd"].contains(name));
    steps.dedup();
    let race = ["open kfd", "time direct", "prepare on kfd", "time kfd"];
    assert_eq!(steps, race.repeat(2));
}

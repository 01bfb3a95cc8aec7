//! `doctor`, and the gate that it opens.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{User, path};

const STEPS: [&str; 11] = [
    "permissions",
    "chip",
    "buffer",
    "nop",
    "packet_write",
    "timestamp",
    "copy",
    "one_wave",
    "shared_memory",
    "barrier",
    "gemm",
];

/// A user for whom simulated GPUs are gated as real ones are.
fn gated() -> User {
    User::new().with("GPUDERBY_GATE_SIMULATED", "1")
}

fn statuses(examination: &Value) -> Vec<(&str, &str)> {
    let steps = examination["steps"].as_array().unwrap().iter();
    steps
        .map(|step| {
            (
                step["step"].as_str().unwrap(),
                step["status"].as_str().unwrap(),
            )
        })
        .collect()
}

/// Runs a `doctor` that must stop at `step`, and returns its JSON and that step's error.
fn failing(user: &User, spec: &str, step: &str) -> (Value, String) {
    let finished = user.run(&format!("doctor --json --device sim:{spec}"));
    assert_eq!(finished.status, Some(1), "{finished:?}");
    let (examination, stop) = (
        finished.json(),
        STEPS.iter().position(|name| *name == step).unwrap(),
    );
    let status = |index: usize| {
        ["ok", "failed", "skipped"][usize::from(index >= stop) + usize::from(index > stop)]
    };
    let expected: Vec<_> = STEPS
        .into_iter()
        .enumerate()
        .map(|(index, name)| (name, status(index)))
        .collect();
    assert_eq!(statuses(&examination), expected, "{spec}: {examination}");
    let error = examination["steps"][stop]["detail"]
        .as_str()
        .unwrap()
        .to_owned();
    (examination, error)
}

/// Probes the direct path alone. Returns why it did not run, or `ok`, and whether the ladder was climbed.
fn probe(user: &User, options: &str) -> (String, bool) {
    let finished = user.run(&format!(
        "probe axpy --shape n=8 --path direct --samples 1 --warmup 0 --json {options}"
    ));
    let results = finished.json();
    let direct = path(&results, "direct");
    let verdict = format!(
        "{}: {}",
        direct["status"].as_str().unwrap(),
        direct["reason"].as_str().unwrap_or_default()
    );
    (
        verdict.trim_end_matches(": ").to_owned(),
        finished.stderr.contains("doctor's steps come first"),
    )
}

#[track_caller]
fn assert_shut(user: &User, options: &str, reason: &str) {
    let (verdict, climbed) = probe(user, &format!("{options} --dump-pm4 sent.txt"));
    assert!(
        verdict.starts_with("unavailable") && verdict.contains(reason) && !climbed,
        "{verdict}"
    );
    assert_eq!(fs::read_to_string(user.file("sent.txt")).unwrap(), "");
}

fn beside_the_log(examination: &Value, extension: &str) -> Vec<PathBuf> {
    let folder = Path::new(examination["log"].as_str().unwrap())
        .parent()
        .unwrap();
    let files = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    files
        .filter(|file| file.extension().is_some_and(|found| found == extension))
        .collect()
}

#[test]
fn every_profile_passes_every_step() {
    let user = User::new();
    let on_compute = gpuderby_sim::chips().map(|chip| (chip, "compute"));
    for (chip, ring) in on_compute.chain([("gfx900", "gfx"), ("gfx1201", "gfx")]) {
        let examination = user.json(&format!("doctor --device sim:{chip} --ring {ring}"));
        assert_eq!(statuses(&examination), STEPS.map(|step| (step, "ok")));
        let summary = ["status", "chip", "ring", "barrier", "device_kind", "report"]
            .map(|key| &examination[key]);
        assert_eq!(
            json!(summary),
            json!(["passed", chip, ring, "light", "simulated", null])
        );
    }
}

/// This kernel cannot report the fault, so the job that it strikes seems to end well and does nothing.
#[test]
fn no_step_believes_a_fence() {
    let user = User::new();
    for (job, step) in [
        (2, "packet_write"),
        (3, "timestamp"),
        (4, "copy"),
        (5, "one_wave"),
        (7, "shared_memory"),
    ] {
        let (_, error) = failing(
            &user,
            &format!("gfx1100,drm=3.54,fault=page-fault@{job}"),
            step,
        );
        assert!(
            error.contains("words are wrong") || error.contains("no reading"),
            "{error}"
        );
    }
}

#[test]
fn a_failure_comes_with_its_likely_cause() {
    let user = User::new();
    for (options, step, error, cause) in [
        ("denied", "permissions", "/dev/dri/renderD128", "group"),
        ("gc=12.5.0", "chip", "GC 12.5.0", "does not cover"),
        ("fault=killed@1", "nop", "killed", "--ring"),
        ("null", "packet_write", "not 0x600df00d", "firmware"),
        (
            "fault=vram-lost@4",
            "copy",
            "losing video memory",
            "another program",
        ),
        ("watchdog=20000", "barrier", "hung", "even the full barrier"),
    ] {
        let (examination, found) = failing(&user, &format!("gfx1100,{options}"), step);
        assert!(found.contains(error), "{found}");
        assert!(
            examination["likely_cause"]
                .as_str()
                .unwrap()
                .contains(cause),
            "{examination}"
        );
    }
}

/// Its job is the longest of the climb.
#[test]
fn the_last_step_can_fail_too() {
    let (_, error) = failing(&User::new(), "gfx900,watchdog=70000", "gemm");
    assert!(error.contains("hung"), "{error}");
}

#[test]
fn the_bug_report_has_versions_the_fault_and_the_packets_but_nothing_personal() {
    let user = User::new().with("USER", "a-private-name");
    let (examination, _) = failing(&user, "gfx1100,fault=page-fault@5", "one_wave");
    let file = examination["report"].as_str().unwrap();
    let report = fs::read_to_string(file).unwrap();
    let kernel = examination["kernel"].as_str().unwrap();
    for fact in [
        env!("CARGO_PKG_VERSION"),
        kernel,
        "GC 11.0.0",
        "ME firmware",
        "0xdead0000",
        "COMPUTE_PGM_RSRC2",
        "DISPATCH_DIRECT",
    ] {
        assert!(report.contains(fact), "{fact} in {report}");
    }
    for unwanted in [
        "a-private-name",
        user.file("").to_str().unwrap(),
        "WRITE_DATA",
    ] {
        assert!(!report.contains(unwanted), "{unwanted} in {report}");
    }
    assert_eq!(user.run(&format!("decode {file}")).stdout, report);
}

#[test]
fn a_gpu_with_a_display_gets_no_packet_without_a_yes() {
    let user = User::new();
    for (answer, status) in [("", 1), ("n\n", 1), ("\n", 1), ("Yes\n", 0)] {
        let mut command = user.command("doctor --device sim:gfx1036,display --dump-pm4 sent.txt");
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child
            .stdin
            .take()
            .unwrap()
            .write_all(answer.as_bytes())
            .unwrap();
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            stderr.contains("drives a display") && stderr.contains("[y/N]"),
            "{stderr}"
        );
        assert_eq!(output.status.code(), Some(status), "{answer:?}");
        assert_eq!(
            fs::read(user.file("sent.txt")).unwrap().is_empty(),
            status != 0
        );
    }
}

#[test]
fn on_a_gpu_with_a_display_only_doctor_opens_the_direct_path_and_only_for_what_it_tried() {
    let (user, desktop) = (gated(), "--device sim:gfx1036,display");
    assert_shut(
        &user,
        desktop,
        "drives a display: run `gpuderby doctor --device 00f0:03:00.0`",
    );
    assert!(
        user.run(&format!("devices {desktop}"))
            .stdout
            .contains("gpuderby doctor")
    );

    user.json(&format!("doctor --yes {desktop}"));
    assert_eq!(probe(&user, desktop), ("ok".into(), false));
    assert_shut(&user, &format!("{desktop} --ring gfx"), "--ring gfx");
    assert_shut(&user, &format!("{desktop},drm=3.64"), "untried");
    assert_shut(&user, &format!("{desktop},me-feature=34"), "untried");
    assert_shut(&user, &format!("{desktop},mec=999"), "untried");
    assert_shut(&user, "--device sim:gfx1030,display", "untried");
}

#[test]
fn a_record_that_is_damaged_or_about_something_else_opens_nothing() {
    let (user, desktop) = (gated(), "--device sim:gfx1036,display");
    let examination = user.json(&format!("doctor --yes {desktop}"));
    let [file] = &beside_the_log(&examination, "json")[..] else {
        panic!("not one record")
    };
    let record = fs::read_to_string(file).unwrap();
    for changed in [
        String::new(),
        record[..record.len() / 2].to_owned(),
        record.replace("\"format\": 2", "\"format\": 3"),
        record.replace(examination["kernel"].as_str().unwrap(), "5.15.0"),
        record.replace("gpuderby-sim", "real"),
    ] {
        fs::write(file, changed).unwrap();
        assert_shut(&user, desktop, "untried");
    }
}

#[test]
fn probe_climbs_once_by_itself_on_a_gpu_with_no_display() {
    let user = gated();
    assert!(
        user.run("devices --device sim:gfx1100")
            .stdout
            .contains("untried")
    );
    assert_eq!(probe(&user, "--device sim:gfx1100"), ("ok".into(), true));
    assert_eq!(probe(&user, "--device sim:gfx1100"), ("ok".into(), false));
}

#[test]
fn probes_that_start_together_share_one_climb() {
    let user = gated();
    let mut verdicts = thread::scope(|scope| {
        [(); 3]
            .map(|()| scope.spawn(|| probe(&user, "--device sim:gfx1100")))
            .map(|probe| probe.join().unwrap())
    });
    verdicts.sort();
    assert_eq!(
        verdicts,
        [false, false, true].map(|climbed| ("ok".to_owned(), climbed))
    );
}

#[test]
fn a_failed_climb_is_not_repeated_until_doctor_is_run() {
    let user = gated();
    let (verdict, _) = probe(&user, "--device sim:gfx1100,fault=killed@5");
    assert!(
        verdict.starts_with("failed: doctor's one wave step") && verdict.contains("bug-report.txt"),
        "{verdict}"
    );
    assert_shut(
        &user,
        "--device sim:gfx1100",
        "doctor failed on this GPU at its one wave step",
    );

    user.json("doctor --device sim:gfx1100");
    assert_eq!(probe(&user, "--device sim:gfx1100"), ("ok".into(), false));
    failing(&user, "gfx1100,fault=killed@1", "nop");
    assert_shut(&user, "--device sim:gfx1100", "at its NOP step");
}

#[test]
fn a_step_that_takes_the_process_down_is_in_the_log_and_shuts_the_gate() {
    let user = gated();
    let mut child = user
        .command("doctor --device sim:gfx1100,fault=hang@3")
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let log = user.file("state/gpuderby/doctor/00f0:03:00.0-744c-compute/log.txt");
    let is_hanging =
        || fs::read_to_string(&log).is_ok_and(|text| text.ends_with("timestamp: starting\n"));
    let start = Instant::now();
    while !is_hanging() && start.elapsed() < Duration::from_secs(60) {
        thread::sleep(Duration::from_millis(5));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(is_hanging());
    assert_shut(
        &user,
        "--device sim:gfx1100",
        "never finished its timestamp step",
    );
}

#[test]
fn where_the_light_barrier_fails_the_full_one_is_recorded_and_used() {
    let (user, device) = (gated(), "--device sim:gfx1100,full-barriers");
    assert_eq!(user.json(&format!("doctor {device}"))["barrier"], "full");
    // A sum this long takes two passes, the second depending on the first.
    let results = user.json(&format!("probe gemm --shape m=1,n=1,k=17000 --path direct --samples 1 --warmup 0 {device} --dump-pm4 sent.txt"));
    assert_eq!(path(&results, "direct")["status"], "ok");
    assert!(
        fs::read_to_string(user.file("sent.txt"))
            .unwrap()
            .contains("GCR_CNTL = 0xc3b0")
    );
}

#[test]
fn the_trial_catches_each_part_of_a_barrier_that_is_broken() {
    let user = User::new();
    for (chip, part, hazard) in [
        ("gfx90c", "scalar", "the scalar cache"),
        ("gfx1010", "scalar", "the scalar cache"),
        ("gfx1036", "scalar", "the scalar cache"),
        ("gfx1151", "scalar", "the scalar cache"),
        ("gfx1201", "scalar", "the scalar cache"),
        ("gfx1036", "vector", "the vector cache"),
        ("gfx1036", "gl1", "GL1"),
        ("gfx1036", "store", "store-after-load"),
    ] {
        let device = format!("sim:{chip},broken-barrier={part}");
        let finished = user.run(&format!("doctor --json --device {device}"));
        assert!(finished.stderr.contains(hazard), "{device}: {finished:?}");
        assert_eq!(finished.json()["barrier"], "full", "{device}");
    }
    failing(&user, "gfx1036,broken-barrier=wait", "barrier");
    // Here the direct path expects it.
    let examination = user.json("doctor --device sim:gfx1201,broken-barrier=store");
    assert_eq!(examination["barrier"], "light");
}

#[test]
fn a_pass_in_format_1_asks_for_a_new_climb_and_what_failed_then_is_not_tried_unasked() {
    let (user, device) = (gated(), "--device sim:gfx1036");
    let examination = user.json(&format!("doctor {device}"));
    let file = &beside_the_log(&examination, "json")[0];
    let read = || serde_json::from_slice::<Value>(&fs::read(file).unwrap()).unwrap();
    let write_in_format_1 = |standing: &str, (key, value): (&str, Value)| {
        let mut record = read();
        let fields = record.as_object_mut().unwrap();
        fields.retain(|name, _| !["ring_firmware", "full_barriers"].contains(&&**name));
        (record["format"], record["standing"], record[key]) = (json!(1), json!(standing), value);
        fs::write(file, record.to_string()).unwrap();
    };
    write_in_format_1("passed", ("full_barriers", json!(true)));
    assert_shut(&user, &format!("{device},display"), "since it passed");
    assert_eq!(probe(&user, device), ("ok".into(), true));
    assert_eq!(
        json!([read()["format"], read()["full_barriers"]]),
        json!([2, true])
    );

    write_in_format_1("unfinished", ("step", json!("one_wave")));
    assert_shut(&user, device, "never finished its one wave step");
}

#[test]
fn nothing_is_sent_when_the_log_cannot_be_written() {
    let user = gated();
    fs::write(user.file("state"), "a file where a folder should be").unwrap();
    user.run("doctor --device sim:gfx1100")
        .assert_refused(1, &["cannot write", "state/gpuderby/doctor"]);
    assert_shut(&user, "--device sim:gfx1100", "cannot write");
    let homeless = gated().with("XDG_STATE_HOME", "").with("HOME", "");
    assert_shut(&homeless, "--device sim:gfx1100", "XDG_STATE_HOME");
}

#[test]
fn a_device_is_chosen_as_for_probe() {
    let user = User::new().with("GPUDERBY_SIM", "gfx1036,display+gfx1100,null");
    for (device, chip) in [
        ("auto", "gfx1100"),
        ("0", "gfx1036"),
        ("00f0:04:00.0", "gfx1100"),
    ] {
        assert_eq!(
            user.run(&format!("doctor --json --device {device}")).json()["chip"],
            chip
        );
    }
    user.run("doctor --device software")
        .assert_refused(2, &["needs an AMD GPU"]);
    user.run("doctor --device sim:gfx9999")
        .assert_refused(2, &["gfx9999"]);
}

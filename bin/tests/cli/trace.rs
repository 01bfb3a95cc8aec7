//! `--trace`.

use std::fs;

use serde_json::Value;

use crate::support::User;

const RUN: &str = "run axpy --shape n=100 --path cpu";

fn trace(user: &User) -> Value {
    serde_json::from_slice(&fs::read(user.file("t.json")).unwrap()).unwrap()
}

fn encloses(outer: &Value, inner: &Value) -> bool {
    let time = |event: &Value, key: &str| event[key].as_f64().unwrap();
    let end = |event| time(event, "ts") + time(event, "dur");
    time(outer, "ts") <= time(inner, "ts") && end(inner) <= end(outer) + 1e-3
}

#[test]
fn every_workers_spans_lie_on_the_timeline_of_the_race() {
    let user = User::new();
    let finished = user.run("probe axpy --shape n=1000 --samples 3 --trace t.json --json");
    assert_eq!(finished.json()["op"], "axpy", "{finished:?}");
    for words in ["race axpy", "occupancy", "cache hits", "nothing of any GPU"] {
        assert!(finished.stderr.contains(words), "{words} in {finished:?}");
    }
    let trace = trace(&user);
    let events = trace["traceEvents"].as_array().unwrap();
    let race = events.iter().find(|it| it["name"] == "race axpy").unwrap();
    for path in crate::support::PATHS {
        let is_its_name = |it: &&Value| it["args"]["name"] == format!("{path} worker");
        let process = &events.iter().find(is_its_name).expect(path)["pid"];
        assert_ne!(process, &race["pid"]);
        let is_work = |it: &&Value| it["cat"] == "gpu" || it["name"] == "axpy";
        let own = events.iter().filter(|it| it["pid"] == *process);
        let work = Vec::from_iter(own.filter(is_work));
        assert!(!work.is_empty(), "{path}");
        let asked = [format!("check {path}"), format!("time {path}")];
        let asked = Vec::from_iter(
            events
                .iter()
                .filter(|it| asked.iter().any(|name| it["name"] == *name)),
        );
        for span in work {
            assert!(asked.iter().any(|step| encloses(step, span)), "{span}");
        }
    }
    let processes = trace["otherData"]["processes"].as_array().unwrap();
    let opengl = processes
        .iter()
        .find(|it| it["name"] == "opengl worker")
        .unwrap();
    assert!(opengl["peak_bytes"].as_u64() > Some(12_000), "{opengl}");
    assert!(opengl["cache_misses"].as_u64() > Some(0), "{opengl}");
}

#[test]
fn work_that_fails_still_leaves_its_trace() {
    let user = User::new();
    let device = "--path direct --device sim:gfx1030,fault=page-fault@1";
    let finished = user.run(&format!("run axpy --shape n=100 {device} --trace t.json"));
    assert_eq!(finished.status, Some(1), "{finished:?}");
    assert!(trace(&user).to_string().contains("open direct"));
}

#[test]
fn a_trace_replaces_nothing_but_a_trace() {
    let user = User::new();
    for _ in 0..2 {
        user.json(&format!("{RUN} --out y=y.npy --trace last"));
    }
    let output = fs::read(user.file("y.npy")).unwrap();
    user.json("probe axpy --shape n=100 --path cpu --samples 3");
    user.succeed("results export -o export.json");
    for (file, cause) in [
        ("export.json", "would overwrite export.json"),
        ("y.npy", "would overwrite y.npy"),
        ("absent/t.json", "cannot write absent/t.json"),
        ("/dev/stdout", "standard output"),
    ] {
        user.run(&format!("{RUN} --trace {file}"))
            .assert_refused(2, &[cause]);
    }
    user.run(&format!("{RUN} --out y=new.npy --trace new.npy"))
        .assert_refused(2, &["two outputs"]);
    assert_eq!(fs::read(user.file("y.npy")).unwrap(), output);
    user.run("run axpy --shape n=x --trace t.json")
        .assert_refused(2, &[]);
    assert!(!user.file("t.json").exists());
}

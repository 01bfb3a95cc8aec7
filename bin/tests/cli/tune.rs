//! `tune`, on the software drivers and the simulator.

use std::process::Stdio;
use std::time::{Duration, Instant};

use gpuderby::store::Store;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{User, path};

const QUICK: &str = "--warmup 0 --samples 3";

fn variants(search: &Value) -> Vec<&str> {
    let trials = search["trials"].as_array().unwrap().iter();
    trials.map(|it| it["variant"].as_str().unwrap()).collect()
}

#[test]
fn without_a_budget_it_advises_and_measures_nothing() {
    let user = User::new();
    let line = "tune gemm --shape m=4096,n=4096,k=1 --device sim:gfx1100 --path direct";
    let result = user.json(line);
    let direct = path(&result, "direct");
    assert_eq!(
        (&direct["vendor"], &direct["wave_size"], &direct["search"]),
        (&json!("amd"), &json!(32), &Value::Null)
    );
    assert_eq!(direct["default"]["workgroup"], json!([16, 16, 1]));
    assert_eq!(
        direct["default"]["occupancy"],
        json!({"groups": 3, "share": 0.75, "limited_by": "registers"})
    );
    let text = user.run(line).stdout;
    assert!(
        text.contains("t128x128-r8x8-s8") && text.contains("75% (registers)"),
        "{text}"
    );
}

#[test]
fn a_search_starts_from_the_default_and_later_probes_use_its_winner() {
    let user = User::new();
    let work = "axpy --shape n=100000 --path vulkan --device software";
    let result = user.json(&format!("tune {work} --budget 3 {QUICK}"));
    let vulkan = path(&result, "vulkan");
    let search = &vulkan["search"];
    assert_eq!(variants(search).len(), 3);
    assert_eq!(variants(search)[0], vulkan["default"]["variant"]);
    for speedup in ["speedup_over_default", "speedup_over_1x1x1"] {
        assert!(search[speedup]["estimate"].as_f64().unwrap() > 0.0);
    }
    let winner = &search["winner"]["variant"];
    assert_eq!(
        &path(&user.json(&format!("tune {work}")), "vulkan")["last_winner"]["variant"],
        winner
    );
    assert_eq!(
        &path(&user.json(&format!("probe {work} {QUICK}")), "vulkan")["variant"],
        winner
    );
}

#[test]
fn an_interrupted_search_resumes() {
    let user = User::new();
    let line = "tune axpy --shape n=1000 --path vulkan --device software --budget 5 --store store";
    let slowly = format!("{line} --no-early-stop --samples 1000000 --max-time 0.5");
    drop(Store::open(
        Some(&user.file("store")),
        std::sync::Arc::new(|warning| panic!("{warning}")),
    ));
    let mut child = user.command(&slowly).stdout(Stdio::null()).spawn().unwrap();
    let store = rusqlite::Connection::open(user.file("store")).unwrap();
    let kept = || -> u32 {
        store
            .query_row("SELECT count(*) FROM tuning_trials", [], |row| row.get(0))
            .unwrap()
    };
    let start = Instant::now();
    while kept() == 0 && start.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(10));
    }
    // It ends the program as Ctrl-C does, whose signal a shell has its background jobs ignore.
    kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
    assert!(!child.wait().unwrap().success());

    let before = kept();
    let result = user.json(&format!("{line} {QUICK}"));
    let search = &path(&result, "vulkan")["search"];
    assert!((1..5).contains(&before));
    assert_eq!(
        (&search["resumed"], variants(search).len(), kept()),
        (&json!(before), 5, 5)
    );
}

#[test]
fn the_direct_path_compiles_its_candidates_or_without_clang_keeps_to_the_prebuilt() {
    let line = format!("tune gemm --shape m=9,n=70,k=5 --device sim:gfx1100 --path direct {QUICK}");
    let result = User::new().json(&format!("{line} --budget 2"));
    let direct = path(&result, "direct");
    assert!(direct["configurations"].as_u64().unwrap() > 100);
    assert!(
        direct["search"]["trials"][1]["cost"].is_number(),
        "{direct}"
    );
    assert!(direct["search"]["speedup_over_1x1x1"].is_object());

    let result = User::new()
        .with("GPUDERBY_CLANG", "/nonexistent")
        .json(&format!("{line} --budget 50"));
    let direct = path(&result, "direct");
    let mut tried = variants(&direct["search"]);
    tried.sort();
    assert_eq!(
        tried,
        ["t128x128-r8x8-s8", "t64x128-r8x8-s8", "t64x64-r4x4-s16"]
            .map(|tile| [tile.into(), format!("{tile}-wave64")])
            .concat()
    );
    assert_eq!(
        (
            &direct["device_kind"],
            &direct["search"]["speedup_over_1x1x1"]
        ),
        (&json!("simulated"), &Value::Null)
    );
}

#[test]
fn what_cannot_be_tuned_is_refused_in_one_line() {
    let user = User::new();
    user.run("tune axpy --path cpu").assert_refused(2, &["cpu"]);
    user.run("tune axpy --out y=y.npy")
        .assert_refused(2, &["--out"]);
    user.run("tune axpy --shape n=0")
        .assert_refused(2, &["empty"]);
    user.run("tune axpy --matched")
        .assert_refused(2, &["--matched"]);
    user.run("tune axpy --path direct --device software")
        .assert_refused(1, &["sim:gfx1100"]);
}

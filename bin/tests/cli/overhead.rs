//! `overhead`, on the software drivers and the simulator.

use serde_json::{Value, json};

use crate::support::{PATHS, User, path};

const TIMES: [&str; 5] = [
    "cold_start_ns",
    "submit_ns",
    "resubmit_ns",
    "dispatch_ns",
    "replay_ns",
];

fn assert_measured(entry: &Value) {
    assert_eq!(entry["status"], "ok", "{entry}");
    for figure in TIMES.into_iter().chain(["rss_bytes"]) {
        assert!(entry[figure].as_f64().unwrap() > 0.0, "{figure} in {entry}");
    }
    for figure in ["submit_ns", "resubmit_ns"] {
        assert!(entry["sleeping"][figure].as_f64().unwrap() > 0.0, "{entry}");
    }
}

#[test]
fn on_the_null_simulator_direct_stands_beside_radv_and_radeonsi() {
    let result = User::new().json("overhead --device sim:gfx1030,null --samples 1");
    assert_eq!(
        (&result["device_kind"], &result["checked"]),
        (&json!("simulated"), &json!(false))
    );
    assert_eq!(result["paths"].as_array().unwrap().len(), 6);
    for (name, driver) in PATHS
        .into_iter()
        .zip(["amdgpu", "radv", "radeonsi", "radeonsi"])
    {
        let entry = path(&result, name);
        assert_measured(entry);
        assert!(entry["driver"].as_str().unwrap().starts_with(driver));
        assert!(entry["simulator_ns"]["submit"].is_number(), "{entry}");
    }
    assert_eq!(path(&result, "direct")["ioctls_per_submit"], 1.0);
    assert!(
        path(&result, "vulkan")["ioctls_per_submit"]
            .as_f64()
            .unwrap()
            > 1.0
    );
}

#[test]
fn what_was_measured_is_kept_in_the_store() {
    let user = User::new();
    let options = "--path direct --samples 1 --store kept.sqlite --label first";
    let result = user.json(&format!("overhead --device sim:gfx1030,null {options}"));
    let store = rusqlite::Connection::open(user.file("kept.sqlite")).unwrap();
    let query = "SELECT run_id, label, device, submit_ns, ioctls_per_submit FROM overheads";
    let row: (String, String, String, f64, f64) =
        store.query_one(query, [], |row| row.try_into()).unwrap();
    assert_eq!(result["run_id"], row.0);
    assert_eq!(
        (&*row.1, &*row.2, row.4),
        ("first", "AMD gfx1030, null", 1.0)
    );
    let printed = path(&result, "direct")["submit_ns"].as_f64().unwrap();
    assert!((row.3 / printed - 1.0).abs() < 1e-9);
}

#[test]
fn the_tables_give_the_time_saved_the_scaling_and_what_is_left_out() {
    let line = "overhead --device sim:gfx1100,null --path direct,vulkan --samples 1 --scaling";
    let finished = User::new().run(line);
    assert_eq!(finished.status, Some(0), "{finished:?}");
    for words in [
        "direct saves",
        "every path polling",
        "every path sleeping",
        "inside the simulator",
        "100000",
        "buffers that are alive",
        "leaves out the Linux kernel and the GPU",
    ] {
        assert!(
            finished.stdout.contains(words),
            "{words} in {}",
            finished.stdout
        );
    }
}

#[test]
fn a_software_driver_is_checked_and_what_cannot_be_counted_is_null() {
    let result = User::new().json("overhead --device software --path direct,vulkan --samples 1");
    let (direct, vulkan) = (path(&result, "direct"), path(&result, "vulkan"));
    assert_measured(vulkan);
    assert_eq!(
        (&result["checked"], &vulkan["ioctls_per_submit"]),
        (&json!(true), &Value::Null)
    );
    assert_eq!(
        (&direct["status"], &direct["submit_ns"]),
        (&json!("unavailable"), &Value::Null)
    );
}

#[test]
fn a_path_whose_work_is_lost_gets_no_figures() {
    let finished = User::new()
        .run("overhead --device sim:gfx1100,fault=page-fault@3 --path direct --samples 1 --json");
    finished.assert_refused(1, &["direct", "fault"]);
    assert_eq!(path(&finished.json(), "direct")["submit_ns"], Value::Null);
}

#[test]
fn what_cannot_be_measured_is_refused_in_one_line() {
    let user = User::new().with("GPUDERBY_GATE_SIMULATED", "1");
    user.run("overhead --path cpu").assert_refused(2, &["cpu"]);
    user.run("overhead --path direct --device software")
        .assert_refused(1, &["--device sim:gfx1100"]);
    user.run("overhead --path direct --device sim:gfx1100")
        .assert_refused(1, &["gpuderby doctor"]);
}

//! Which GPU the paths bind, on simulated hosts.

use serde_json::json;

use crate::support::{PATHS, User, path};

const QUICK: &str = "axpy --shape n=99 --samples 1 --warmup 0";

#[test]
fn every_path_binds_the_discrete_gpu_whichever_comes_first() {
    for (host, discrete) in [
        ("gfx1100+gfx1036,display", 0),
        ("gfx1036,display+gfx1100", 1),
    ] {
        let user = User::new().with("GPUDERBY_SIM", host);
        let devices = &user.json("devices")["devices"];
        assert_eq!(
            (&devices[discrete]["chip"], &devices[discrete]["auto"]),
            (&json!("gfx1100"), &json!(true))
        );
        assert_eq!(
            (
                &devices[1 - discrete]["drives_display"],
                &devices[1 - discrete]["auto"]
            ),
            (&json!(true), &json!(false))
        );

        let address = devices[1 - discrete]["pci"].as_str().unwrap();
        for (device, index) in [
            ("auto", discrete),
            (address, 1 - discrete),
            (&discrete.to_string(), discrete),
        ] {
            let probe = user.json(&format!("probe {QUICK} --device {device}"));
            for name in &PATHS[..4] {
                let (entry, listed) = (path(&probe, name), path(&devices[index], name));
                assert!(
                    entry["status"] == "ok" && entry["device_kind"] == "simulated",
                    "{entry}"
                );
                assert_eq!(entry["device"], listed["device"]);
                // Mesa calls the small one by its code name in some releases.
                let is_large = ["gfx1100", "navi31"]
                    .iter()
                    .any(|chip| entry["device"].to_string().to_lowercase().contains(chip));
                assert_eq!(is_large, index == discrete, "{entry}");
            }
        }
    }
}

#[test]
fn device_all_takes_each_gpu_in_turn() {
    let user = User::new().with("GPUDERBY_SIM", "gfx1030+gfx900");
    let probes = user.json(&format!("probe {QUICK} --device all --path direct"));
    let devices = [0, 1].map(|index| &path(&probes["results"][index], "direct")["device"]);
    assert_eq!(devices, ["AMD gfx1030", "AMD gfx900"]);
}

#[test]
fn a_closed_node_is_named_with_its_group_and_is_never_replaced_by_a_simulation() {
    let user = User::new().with("GPUDERBY_SIM", "gfx1100,denied");
    let words = ["/dev/dri/renderD128", "group `", "log in again"];
    user.run(&format!("run {QUICK} --path direct"))
        .assert_refused(1, &words);

    let probe = user.json(&format!("probe {QUICK}"));
    assert_eq!(probe["selected"], "cpu");
    for name in &PATHS[..4] {
        let entry = path(&probe, name);
        assert!(
            entry["status"] == "unavailable"
                && words
                    .iter()
                    .all(|word| entry["reason"].to_string().contains(word)),
            "{entry}"
        );
    }
}

#[test]
fn a_chip_that_is_not_known_is_refused_by_its_version() {
    let finished = User::new().run(&format!(
        "run {QUICK} --path direct --device sim:gfx1201,gc=12.5.0"
    ));
    finished.assert_refused(1, &["direct (unavailable)", "12.5.0"]);
}

#[test]
fn the_direct_path_runs_on_either_ring() {
    for ring in ["compute", "gfx"] {
        let run = User::new().json(&format!(
            "run gemm --shape m=5,n=6,k=7 --path direct --device sim:gfx1036 --ring {ring}"
        ));
        assert_eq!(run["device"], "AMD gfx1036");
    }
}

#[test]
fn long_work_on_two_compute_units_is_split_and_stays_under_the_watchdog() {
    // The multiply-adds alone are 113 million wave instructions.
    let device = "sim:gfx1036,watchdog=100000000";
    let run = User::new().json(&format!(
        "run gemm --shape m=1536,n=1536,k=1536 --path direct --device {device}"
    ));
    assert_eq!(run["dispatches"], 2);
}

#[test]
fn variables_that_choose_a_device_hide_none() {
    for (variable, value) in [
        ("MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE", "1"),
        ("MESA_VK_DEVICE_SELECT", "list"),
        ("LIBGL_ALWAYS_SOFTWARE", "1"),
    ] {
        let user = User::new().with("GPUDERBY_SIM", "gfx1030+gfx1030");
        let listing = user.with(variable, value).json("devices --device 1");
        for name in &PATHS[..4] {
            let entry = path(&listing["devices"][0], name);
            assert_eq!(entry["status"], "ok", "{variable}: {entry}");
        }
    }
}

#[test]
fn a_variable_that_hides_a_driver_is_named() {
    for (name, variable, value) in [
        ("vulkan", "VK_ICD_FILENAMES", "/nowhere.json"),
        ("vulkan", "VK_LOADER_DRIVERS_SELECT", "intel*"),
        ("opengl", "__EGL_VENDOR_LIBRARY_FILENAMES", "/nowhere.json"),
        ("opengl", "LIBGL_DRIVERS_PATH", "/nowhere"),
    ] {
        for device in ["software", "sim:gfx1030"] {
            (User::new().with(variable, value))
                .run(&format!("run {QUICK} --path {name} --device {device}"))
                .assert_refused(1, &[&format!("unset {variable}")]);
        }
    }
}

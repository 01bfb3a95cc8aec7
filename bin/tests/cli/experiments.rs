//! The options by which a researcher controls a probe, and the GPU's state.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::{PATHS, User, path};

const ON_DIRECT: &str = "probe axpy --shape n=9 --path direct --warmup 0 --device sim:gfx1030";

#[test]
fn a_sweep_races_each_size_and_ends_with_a_row_for_each() {
    let (user, sweep) = (
        User::new(),
        "probe gemm --shape m=4..16:x2,n=m,k=3/5 --path cpu --samples 2",
    );
    let probe = user.json(sweep);
    let shapes = probe["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|race| ["m", "n", "k"].map(|key| race["shape"][key].as_u64().unwrap()));
    assert_eq!(
        Vec::from_iter(shapes),
        [
            [4, 4, 3],
            [4, 4, 5],
            [8, 8, 3],
            [8, 8, 5],
            [16, 16, 3],
            [16, 16, 5]
        ]
    );
    assert_eq!(probe["crossovers"], json!([]));
    assert_eq!(
        user.run(sweep)
            .stdout
            .lines()
            .filter(|line| line.starts_with("m=") && line.ends_with("cpu"))
            .count(),
        6
    );
    user.run("run gemm --shape m=1/2")
        .assert_refused(2, &["only probe takes a sweep"]);
    user.run("probe conv2d --shape h=9/1")
        .assert_refused(2, &["do not fit"]);
}

#[test]
fn a_clear_loser_stops_early_unless_that_is_switched_off() {
    // A software driver takes hundreds of times longer than the CPU over a product of one element.
    let race = "probe gemm --shape m=1,n=1,k=1 --path vulkan,cpu --device software --samples 30";
    let samples = |line: &str| {
        ["vulkan", "cpu"].map(|name| path(&User::new().json(line), name)["samples"].clone())
    };
    assert_eq!(samples(race), [10, 30]);
    assert_eq!(samples(&format!("{race} --no-early-stop")), [30, 30]);
}

#[test]
fn throttled_samples_are_stored_and_flagged_and_a_choice_on_those_alone_is_provisional() {
    let user = User::new();
    let probe = user.json(&format!("{ON_DIRECT},throttle=6..8 --samples 10"));
    assert_eq!(
        (&path(&probe, "direct")["flagged"], &probe["provisional"]),
        (&json!(3), &json!(false))
    );
    let database = rusqlite::Connection::open(user.file("data/gpuderby/results.sqlite")).unwrap();
    let flagged = "SELECT count(*), sum(flagged), min(iif(flagged, celsius, NULL)) FROM samples";
    assert_eq!(
        database.query_row(flagged, [], |row| row.try_into()),
        Ok((10, 3, 105.0))
    );

    assert_eq!(
        user.json(&format!("{ON_DIRECT},throttle=1..999 --samples 10"))["provisional"],
        true
    );
    let lifetimes = "SELECT count(*), max(lifetime_s) FROM decisions WHERE lifetime_s IS NOT NULL";
    assert_eq!(
        database.query_row(lifetimes, [], |row| row.try_into()),
        Ok((1, 600.0))
    );
}

#[test]
fn a_choice_is_provisional_if_buffers_were_evicted_during_the_race() {
    let probe = User::new().json(&format!(
        "{ON_DIRECT},fault=eviction@70 --samples 60 --no-early-stop"
    ));
    let direct = path(&probe, "direct");
    assert_eq!(
        (&probe["provisional"], &direct["flagged"]),
        (&json!(true), &json!(60)),
        "{direct}"
    );
}

#[test]
fn another_users_load_is_reported() {
    let probe = User::new().json(&format!("{ON_DIRECT},load=80 --samples 3"));
    assert_eq!(
        (&probe["foreign_load_percent"], &probe["provisional"]),
        (&json!(80.0), &json!(true))
    );
}

#[test]
fn a_busy_host_flags_the_cpu_path_and_makes_the_choice_provisional() {
    let user = User::new().with("GPUDERBY_HOST_LOAD", "");
    let has_ended = AtomicBool::new(false);
    let finished = std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !has_ended.load(Ordering::Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        let finished = user.run("probe axpy --shape n=9 --path cpu --samples 4 --json");
        has_ended.store(true, Ordering::Relaxed);
        finished
    });
    let probe = finished.json();
    assert!(probe["host_load_percent"].as_f64() >= Some(40.0), "{probe}");
    assert_eq!(
        (&path(&probe, "cpu")["flagged"], &probe["provisional"]),
        (&json!(4), &json!(true))
    );
    let database = rusqlite::Connection::open(user.file("data/gpuderby/results.sqlite")).unwrap();
    let lifetime = database.query_row("SELECT lifetime_s FROM decisions", [], |row| row.get(0));
    assert_eq!(lifetime, Ok(600.0));
}

#[test]
fn power_is_read_only_once_the_sensors_filter_has_settled() {
    let probe = User::new().json(
        "probe gemm --shape m=64,n=64,k=64 --path direct --device sim:gfx1030,live-sensors \
         --warmup 0 --samples 1 --objective energy",
    );
    // The card draws 120 W at work and 20 W at rest.
    let watts = &path(&probe, "direct")["watts"]["median"];
    assert!(watts.as_f64() > Some(100.0), "{watts}");
}

#[test]
fn power_is_recorded_from_either_sensor_and_is_null_with_none() {
    for (sensor, watts) in [
        ("average", json!(120.0)),
        ("input", json!(120.0)),
        ("none", Value::Null),
        ("sentinel", Value::Null),
    ] {
        let probe = User::new().json(&format!(
            "{ON_DIRECT},power={sensor} --samples 1 --objective energy"
        ));
        let direct = path(&probe, "direct");
        assert_eq!(
            (&direct["watts"]["median"], direct["joules"].is_null()),
            (&watts, watts.is_null()),
            "{sensor}"
        );
    }
    let blind = User::new().run("probe axpy --shape n=9 --path cpu --objective energy --samples 2");
    assert!(
        blind
            .stdout
            .contains("No winner: no real GPU here has a power sensor."),
        "{blind:?}"
    );
}

#[test]
fn clocks_are_reported_stable_only_if_they_were_held() {
    assert_eq!(
        User::new().json(&format!("{ON_DIRECT} --samples 1 --clocks stable"))["clocks"],
        "stable"
    );
    let software =
        User::new().run("probe axpy --shape n=9 --path cpu --samples 1 --clocks stable --json");
    assert_eq!(software.json()["clocks"], "default");
    software.assert_refused(0, &["not held stable"]);
}

#[test]
fn matched_paths_run_the_same_kernel_in_waves_of_32_and_say_what_still_differs() {
    let user = User::new();
    let trace = user.file("trace");
    let user = user.with("GPUDERBY_SIM_TRACE", &trace);
    let probe = user.json(
        "probe gemm --shape m=9,n=9,k=9 --device sim:gfx1030 --matched --samples 1 --warmup 0 \
         --path direct,vulkan,opengl,opengl-spirv",
    );
    for name in &PATHS[..4] {
        assert_eq!(
            (
                &path(&probe, name)["status"],
                &path(&probe, name)["variant"]
            ),
            (&json!("ok"), &path(&probe, "direct")["variant"])
        );
    }
    assert!(
        probe["still_differs"][0]
            .as_str()
            .unwrap()
            .contains("compiler")
    );
    let trace = std::fs::read_to_string(trace).unwrap();
    let products = Vec::from_iter(
        trace
            .lines()
            .filter(|line| line.contains("COMPUTE_NUM_THREAD_Y=0x10 ")),
    );
    // Bit 15 of the initiator asks for waves of 32.
    let is_matched = |line: &&str| {
        line.starts_with("ring=gfx")
            && ["=0x8045 ", "=0xa045 "]
                .iter()
                .any(|value| line.contains(&format!("INITIATOR{value}")))
    };
    assert!(
        products.len() >= 4 * 4 && products.iter().all(is_matched),
        "{trace}"
    );
}

#[test]
fn a_matched_direct_path_gets_the_barrier_that_radv_uses() {
    let light_barriers = |option| {
        let user = User::new();
        // A sum this long takes two passes, the second depending on the first.
        user.json(&format!(
            "run gemm --shape m=1,n=1,k=17000 --path direct --device sim:gfx1030 --dump-pm4 sent.txt {option}"
        ));
        let sent = std::fs::read_to_string(user.file("sent.txt")).unwrap();
        sent.matches("GCR_CNTL = 0x380").count()
    };
    assert!(light_barriers("") > 0 && light_barriers("--matched") == 0);
}

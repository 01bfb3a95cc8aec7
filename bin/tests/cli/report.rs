//! `report`, as Chromium shows it.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::results::fixture;
use crate::support::User;

/// Loads the page in each theme at each width, and describes what a reader would see.
const READER: &str = include_str!("report/reader.html");
const HOSTILE: &str = "<script>document.title='x'</script><img src=x>\"'&amp;</svg></style>";

/// What Chromium makes of `page.html`, which must be readable in every view.
fn seen(user: &User) -> Value {
    fs::write(user.file("reader.html"), READER).unwrap();
    let output = Command::new("chromium")
        .args([
            "--headless",
            "--disable-gpu",
            "--allow-file-access-from-files",
            "--dump-dom",
        ])
        // Its sandbox does not start for root, or in most containers.
        .arg("--no-sandbox")
        .args([
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ])
        .arg(format!(
            "--user-data-dir={}",
            user.file("chromium").display()
        ))
        .arg(user.file("reader.html"))
        .output()
        .expect("Chromium");
    let document = String::from_utf8_lossy(&output.stdout);
    let found = document
        .split("<xmp>")
        .nth(1)
        .and_then(|it| it.rsplit_once("</xmp>"));
    let seen: Value =
        serde_json::from_str(found.unwrap_or_else(|| panic!("{output:?}")).0).unwrap();
    let views = Vec::from_iter(
        seen["views"]
            .as_array()
            .unwrap()
            .iter()
            .map(Value::to_string),
    );
    let expected = [(false, 1200), (false, 340), (true, 1200), (true, 340)].map(|(dark, width)| {
        json!({"dark": dark, "width": width, "overflowing": [], "faint": [], "colliding": []})
            .to_string()
    });
    assert_eq!(views, expected);
    assert_eq!(
        seen["active"],
        json!([]),
        "nothing runs, and nothing is fetched"
    );
    seen
}

#[track_caller]
fn assert_says(seen: &Value, section: &str, phrases: &[&str]) {
    let text = seen["sections"][section].as_str().unwrap();
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} in {text:?}");
    }
}

fn merged(mut base: Value, changes: Value) -> Value {
    for (field, value) in changes.as_object().unwrap() {
        base[field] = value.clone();
    }
    base
}

/// Its 21 samples reach 1% above and below their median.
fn candidate(path: &str, kind: &str, median_us: u64, changes: Value) -> Value {
    let sample =
        |step: u64| json!({"host_ns": median_us * (990 + step * 8 % 21), "flagged": false});
    let own = json!({
        "path": path, "device_kind": kind, "driver": "a driver", "fusion": null, "selected": false,
        "transfer_ns": null, "samples": Value::from_iter((0..21).map(sample)),
    });
    merged(
        merged(fixture()["races"][0]["candidates"][0].take(), own),
        changes,
    )
}

fn race(op: &str, n: u64, changes: Value, candidates: Vec<Value>) -> Value {
    let own = json!({
        "op": op, "shape": format!("k=3,n={n}"), "settings": "", "conditions": "", "flops": 2 * n,
        "bytes": 8 * n, "candidates": candidates,
    });
    merged(merged(fixture()["races"][0].take(), own), changes)
}

/// A host with a GPU, and a result of every kind.
fn made_up() -> Value {
    let none = || json!({});
    let sweep = [
        (1000, 10, 50),
        (10_000, 60, 60),
        (100_000, 600, 100),
        (1_000_000, 6000, 400),
    ];
    let mut races = Vec::from_iter(sweep.map(|(n, cpu, vulkan)| {
        let candidates = vec![
            candidate("vulkan", "hardware", vulkan, none()),
            candidate("cpu", "host", cpu, json!({"selected": cpu <= vulkan})),
            candidate("direct", "simulated", 7, none()),
        ];
        race("axpy", n, none(), candidates)
    }));
    let superseded = json!({"unix_time": 1000, "run_id": "old"});
    races.push(merged(races[0].clone(), superseded));
    races[4]["candidates"][0] = candidate("vulkan", "hardware", 1, none());

    let forms = [("on", 200), ("off", 300), ("naive", 500)];
    let forms =
        forms.map(|(form, time)| candidate("vulkan", "hardware", time, json!({"fusion": form})));
    races.push(race(
        "map",
        64,
        json!({"label": HOSTILE, "settings": HOSTILE}),
        forms.into(),
    ));
    let moved = || {
        let broken =
            json!({"status": "wrong", "reason": HOSTILE, "samples": [], "driver": HOSTILE});
        vec![
            candidate("vulkan", "hardware", 100, json!({"transfer_ns": 900_000})),
            candidate("cpu", "host", 500, none()),
            candidate("opengl", "software", 0, broken),
        ]
    };
    races.push(race("gemm", 8, none(), moved()));
    races.push(race(
        "gemm",
        8,
        json!({"conditions": "resident", "run_id": "resident"}),
        moved(),
    ));
    let throttled = json!({"host_ns": 9, "joules": 0.002, "flagged": true});
    let unchecked = json!({"samples": vec![throttled; 5], "max_error": null});
    let by_energy = vec![
        candidate("cpu", "host", 1, none()),
        candidate("vulkan", "hardware", 0, unchecked),
    ];
    races.push(race(
        "dot",
        16,
        json!({"conditions": "objective=energy"}),
        by_energy,
    ));

    let mut export = fixture();
    let trial = |(name, cost): (&str, Option<f64>)| {
        let own = json!({
            "kernel": {"family": "gemm", "name": name, "values": []}, "costs": Value::from_iter(cost),
            "status": if cost.is_some() { "ok" } else { "wrong" }, "reason": cost.is_none().then_some(HOSTILE),
        });
        merged(fixture()["tuning"][0].take(), own)
    };
    let trials = [
        ("t128x64-r4x4", Some(4000.0)),
        ("t64x64-r4x4", Some(1500.0)),
        ("t64x64-r8x8", Some(1000.0)),
        ("t32x32-r8x8", None),
    ];
    let peak = json!({
        "path": "vulkan", "device": "GPU", "device_kind": "hardware", "driver": "a driver",
        "gb_per_s": 40.0, "gflops": 1000.0,
    });
    export["races"] = races.into();
    export["tuning"] = trials.map(trial).into_iter().collect();
    export["peaks"][0] = merged(export["peaks"][0].take(), peak);
    export
}

#[test]
fn every_section_shows_the_figures_of_its_results_and_names_stay_text() {
    let user = User::new();
    user.import(&made_up());
    assert_eq!(user.run("report -o page.html --with-names").status, Some(0));
    let seen = seen(&user);
    let order = Vec::from_iter(seen["sections"].as_object().unwrap().keys().cloned()).join(" ");
    assert_eq!(
        order,
        "verdict ranking distributions sizes overhead roofline fusion tuning environment"
    );
    let verdict = [
        "Some of these results are not a real GPU's.",
        "vulkan hardware won 5 of 8 races, cpu host 3.",
        "cpu host 10.0 us a call, 5.00× (4.97 to 5.03) ahead of vulkan hardware",
        "cpu host 60.1 us a call, tied with vulkan",
        "vulkan hardware 2.00 mJ a call, the only path ranked. Unchecked: ",
        "to compare with. Provisional: ",
        "cpu host 500 us a call, 2.00× (",
        "vulkan hardware 100 us a call, 5.00× (",
        &format!("opengl software: wrong {HOSTILE}"),
        &format!("map f32 k=3,n=64 {HOSTILE} GPU · {HOSTILE} · node"),
    ];
    assert_says(&seen, "verdict", &verdict);
    assert_says(&seen, "ranking", &["direct simulated checked, not ranked"]);
    assert_says(
        &seen,
        "distributions",
        &["21 runs: fastest 9.90 us, median 10.0 us, p95 10.1 us"],
    );
    let story =
        "cpu host leads at k=3,n=1000. Crossover: vulkan hardware takes over at k=3,n=100000.";
    assert_says(&seen, "sizes", &[story, "vulkan at k=3,n=1000000: 400 us"]);
    assert_says(
        &seen,
        "overhead",
        &["direct simulated 9.00 us – 700 ns 1.00 ms 2.00 9.00 kB"],
    );
    assert_says(
        &seen,
        "roofline",
        &["n=1000000: 5.00 GFLOPS, 50.0% of the roof"],
    );
    assert_says(&seen, "fusion", &["200 us 1.50× (1.49 to 1.51) 2.50× ("]);
    let map = "r4x4 r8x8 t32x32 ✕ t64x64 1.50 1.00 t128x64 4.00 Of 4 tried, t64x64-r8x8 has the lowest median: 1.00 us.";
    assert_says(&seen, "tuning", &[map]);
    assert_says(
        &seen,
        "environment",
        &[&format!("opengl software GPU {HOSTILE}")],
    );
    assert!(
        !seen["sections"].to_string().contains("7.00 us"),
        "a simulated time"
    );
}

#[test]
fn a_fresh_probe_says_that_it_is_no_gpus_and_what_would_fill_the_rest() {
    let user = User::new().with("GPUDERBY_HOST", "secretbox");
    let probe =
        user.json("probe axpy --shape n=64/4096 --path cpu,vulkan --device software --samples 5");
    assert_eq!(user.run("report -o page.html").status, Some(0));
    let seen = seen(&user);
    assert_says(
        &seen,
        "verdict",
        &["No real GPU was measured.", "say nothing of any GPU"],
    );
    for race in probe["results"].as_array().unwrap() {
        let (verdict, size) = (
            seen["sections"]["verdict"].as_str().unwrap(),
            &race["shape"]["n"],
        );
        let finding = verdict.split(&format!("n={size}")).nth(1).unwrap();
        let winner = finding.split("Z ").nth(1).unwrap();
        assert!(
            winner.starts_with(race["selected"].as_str().unwrap()),
            "{finding}"
        );
    }
    assert_says(&seen, "sizes", &["vulkan software"]);
    for (section, command) in [
        ("overhead", "gpuderby overhead"),
        ("roofline", "gpuderby explain"),
        ("fusion", "--fusion compare"),
        ("tuning", "gpuderby tune"),
    ] {
        assert_says(&seen, section, &["Nothing to show", command]);
    }
    assert!(
        !fs::read_to_string(user.file("page.html"))
            .unwrap()
            .contains("secretbox")
    );
    assert!(
        user.run("report -o - --with-names")
            .stdout
            .contains("secretbox")
    );
}

#[test]
fn extreme_and_numerous_results_give_a_page_of_bounded_size() {
    let (user, mut export) = (User::new(), made_up());
    let extreme = |n: u64| {
        let sample = |host_ns: u64| json!({"host_ns": host_ns, "flagged": n.is_multiple_of(3)});
        let samples =
            Value::from_iter([0, 1 << 60, 1].map(sample).into_iter().take(n as usize % 4));
        let only = candidate("vulkan", "hardware", 0, json!({"samples": samples}));
        race("dot", n, json!({"flops": 0, "bytes": n / 2}), vec![only])
    };
    export["races"] = (0..500).map(extreme).collect();
    user.import(&export);
    let page = user.run("report -o -").stdout;
    assert!(
        page.contains("Only the first 40 are shown") && page.len() < 300_000,
        "{}",
        page.len()
    );
    assert!(!page.contains("NaN") && !page.contains("inf%"));
}

#[test]
fn a_page_needs_results_and_never_replaces_the_store() {
    let user = User::new().with("GPUDERBY_STORE", "store");
    user.run("report -o page.html")
        .assert_refused(2, &["there is no store"]);
    user.import(&fixture());
    user.run("report -o store")
        .assert_refused(2, &["the store itself"]);
    user.run("report -o page.html --label new")
        .assert_refused(2, &["no results", "new"]);
    user.run("report -o absent/page.html")
        .assert_refused(2, &["cannot write"]);
    assert!(!user.file("page.html").exists());
}

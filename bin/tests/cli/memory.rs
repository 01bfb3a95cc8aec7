//! What the program remembers from one run to the next.

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::{User, path};

const QUICK: &str = "--samples 2 --warmup 0";

fn database(user: &User) -> Connection {
    Connection::open(user.file("data/gpuderby/results.sqlite")).unwrap()
}

#[test]
fn run_probes_once_and_again_only_for_a_reason_that_it_names() {
    let user = User::new();
    let probed = |options: &str| {
        user.json(&format!("run gemm --path direct,cpu {QUICK} {options}"))["probed"].clone()
    };
    let usual = "--shape m=8,n=8,k=8 --device sim:gfx1030";
    assert_eq!(probed(usual), "first_run");
    assert_eq!(probed(usual), Value::Null);
    assert_eq!(
        probed("--shape m=10,n=9,k=8 --device sim:gfx1030"),
        Value::Null
    );
    assert_eq!(
        probed("--shape m=2,n=16,k=8 --device sim:gfx1030"),
        "size_changed"
    );
    assert_eq!(probed(&format!("{usual} --max-age 0")), "expired");
    assert_eq!(probed(&format!("{usual} --reprobe")), "manual");
    assert_eq!(
        probed("--shape m=8,n=8,k=8 --device sim:gfx1100"),
        "device_changed"
    );
    for (column, reason) in [("drivers", "driver_changed"), ("kernels", "kernel_changed")] {
        database(&user)
            .execute(
                &format!("UPDATE fingerprints SET {column} = {column} || ' of old'"),
                [],
            )
            .unwrap();
        assert_eq!([probed(usual), probed(usual)], [json!(reason), Value::Null]);
    }
}

#[test]
fn a_real_change_of_driver_is_noticed() {
    let run = format!("run axpy --shape n=9 --path vulkan,cpu --device software {QUICK}");
    let user = User::new();
    assert_eq!(user.json(&run)["probed"], "first_run");
    let user = user
        .with("VK_ICD_FILENAMES", "/nonexistent")
        .with("VK_DRIVER_FILES", "/nonexistent");
    assert_eq!(user.json(&run)["probed"], "driver_changed");
}

#[test]
fn a_probe_serves_later_runs_and_fills_the_documented_views() {
    let user = User::new();
    let probe = user.json("probe axpy --shape n=99 --set alpha=2 --samples 3 --label first");
    let run = user.json("run axpy --shape n=120 --set alpha=3");
    assert_eq!(
        (&run["probed"], &run["path"]),
        (&Value::Null, &probe["selected"])
    );

    let database = database(&user);
    let columns = "run_id label host device device_kind driver op shape dtype path variant fusion sample host_ns gpu_ns transfer_ns flops bytes joules flagged";
    assert!(
        database
            .prepare("SELECT * FROM samples")
            .unwrap()
            .column_names()
            .join(" ")
            .starts_with(columns)
    );
    let cpu = "SELECT run_id, label || ' ' || shape || ' ' || device_kind, count(*), min(host_ns), max(gpu_ns), max(flops) FROM samples WHERE path = 'cpu'";
    let found: (String, String, i64, f64, Option<i64>, i64) =
        database.query_row(cpu, [], |row| row.try_into()).unwrap();
    let least = path(&probe, "cpu")["time_ns"]["min"].as_f64().unwrap();
    assert_eq!(
        found,
        (
            probe["run_id"].as_str().unwrap().into(),
            "first n=99 host".into(),
            3,
            least,
            None,
            198
        )
    );
    let winner = "SELECT path, (SELECT count(*) FROM summaries) FROM summaries WHERE selected";
    assert_eq!(
        database.query_row(winner, [], |row| row.try_into()),
        Ok((run["path"].as_str().unwrap().to_owned(), 5))
    );
}

#[test]
fn runs_that_have_slowed_down_bring_a_new_probe() {
    let (user, run) = (
        User::new(),
        format!("run axpy --shape n=9 --path direct,cpu --device software {QUICK}"),
    );
    user.json(&run);
    user.json(&run);
    // As if it had begun a million times faster, and had then run as it does now 19 times.
    let history = "WITH RECURSIVE runs(number) AS (SELECT 1 UNION ALL SELECT number + 1 FROM runs WHERE number < 23)
        INSERT INTO live_runs SELECT decision, sizes, iif(number < 5, 0.001, host_ns) FROM live_runs, runs ORDER BY number";
    database(&user).execute(history, []).unwrap();
    assert_eq!(
        [(); 3].map(|()| user.json(&run)["probed"].clone()),
        [Value::Null, json!("drift"), Value::Null]
    );
}

#[test]
fn with_no_home_or_one_that_cannot_be_written_the_work_runs_with_one_warning() {
    for home in [None, Some("/proc/nobody")] {
        let user = User::new();
        let mut command = user.command(&format!(
            "run axpy --shape n=9 --path direct,cpu --device software --out y=y.npy {QUICK}"
        ));
        let output = command
            .env_remove("XDG_DATA_HOME")
            .env_remove("HOME")
            .envs(home.map(|home| ("HOME", home)))
            .output()
            .unwrap();
        let warnings = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && user.file("y.npy").exists());
        assert!(
            warnings.lines().count() == 1 && warnings.contains("will not be kept"),
            "{warnings}"
        );
    }
}

#[test]
fn a_path_that_hangs_or_loses_the_device_is_named_and_then_skipped_until_a_retry() {
    for (fault, status) in [("hang", "timeout"), ("page-fault", "failed")] {
        let user = User::new();
        let probe = |more: &str| {
            let line = format!(
                "probe axpy --shape n=9 --path direct,cpu --device sim:gfx1030,fault={fault} --timeout 5 {QUICK} --json {more}"
            );
            let finished = user.run(&line);
            let probe = finished.json();
            assert_eq!(probe["selected"], "cpu");
            (finished.status, path(&probe, "direct").clone())
        };
        let (first, second) = (probe(""), probe(""));
        assert_eq!(
            (first.0, &first.1["status"]),
            (Some(1), &json!(status)),
            "{}",
            first.1
        );
        let lifetime =
            database(&user).query_row("SELECT lifetime_s FROM decisions", [], |row| row.get(0));
        // It ends with the blame.
        assert_eq!(
            lifetime.map(|seconds: f64| (seconds / 3600.0).round()),
            Ok(24.0)
        );
        assert_eq!(
            (second.0, &second.1["status"]),
            (Some(0), &json!("unavailable"))
        );
        assert!(
            second.1["reason"]
                .as_str()
                .unwrap()
                .ends_with(first.1["reason"].as_str().unwrap())
        );
        if fault != "hang" {
            assert_eq!(probe("--retry").1["status"], status);
        }
    }
}

#[test]
fn a_remembered_winner_that_loses_the_device_is_demoted_and_the_runner_up_answers() {
    let user = User::new();
    let run = |host: &str| {
        let mut command = user.command(&format!(
            "run axpy --shape n=9 --path direct,cpu {QUICK} --json"
        ));
        let output = command.env("GPUDERBY_SIM", host).output().unwrap();
        assert!(output.status.success());
        let run: Value = serde_json::from_slice(&output.stdout).unwrap();
        (
            run["path"].as_str().unwrap().to_owned(),
            run["probed"].is_null(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    run("gfx1030");
    let direct_first =
        r#"[{"path":"direct","variant":"default"},{"path":"cpu","variant":"default"}]"#;
    database(&user)
        .execute("UPDATE decisions SET ranking = ?", [direct_first])
        .unwrap();
    assert_eq!(run("gfx1030"), ("direct".into(), true, String::new()));

    let (path, remembered, warnings) = run("gfx1030,fault=page-fault");
    assert!(
        path == "cpu" && remembered && warnings.contains("direct (failed)"),
        "{warnings}"
    );
    assert_eq!(run("gfx1030"), ("cpu".into(), true, String::new()));
}

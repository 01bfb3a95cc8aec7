//! Listing, exporting and importing results.

use std::fs;

use rusqlite::Connection;
use rusqlite::types::Value as Cell;
use serde_json::{Value, json};

use crate::support::{Finished, User, checked};

const QUICK: &str = "axpy --shape n=100 --samples 3 --path cpu";

/// An export as format 1 holds it. Every later release must still read this.
pub fn fixture() -> Value {
    serde_json::from_str(include_str!("export-1.json")).unwrap()
}

impl User {
    pub fn import(&self, export: &Value) -> Value {
        fs::write(self.file("import.json"), export.to_string()).unwrap();
        self.json("results import import.json")
    }

    #[track_caller]
    pub fn succeed(&self, line: &str) -> Finished {
        let finished = self.run(line);
        assert_eq!(finished.status, Some(0), "{line}: {finished:?}");
        finished
    }

    /// The rows of a query on the default store, as text.
    pub fn query(&self, sql: &str) -> Vec<Vec<String>> {
        let store = Connection::open(self.file("data/gpuderby/results.sqlite")).unwrap();
        let mut query = store.prepare(sql).unwrap();
        let columns = query.column_count();
        let text = |cell| match cell {
            Cell::Integer(number) => number.to_string(),
            Cell::Real(number) => json!(number).to_string(),
            Cell::Text(text) => text,
            Cell::Null | Cell::Blob(_) => String::new(),
        };
        let rows = query.query_map([], |row| {
            (0..columns).map(|at| row.get(at).map(text)).collect()
        });
        rows.unwrap().map(Result::unwrap).collect()
    }
}

fn csv_rows(text: &str) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(text.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

#[test]
fn an_export_of_format_1_is_read_whole_shown_in_every_view_and_written_back_the_same() {
    let user = User::new();
    assert_eq!(
        user.import(&fixture()),
        json!({"schema": 1, "new": 4, "known": 0})
    );
    assert_eq!(
        user.succeed("results export --with-names").json(),
        fixture()
    );
    let views = [
        (
            "SELECT host, median_ns, probed FROM summaries WHERE selected",
            ["node", "1000.0", "first_run"],
        ),
        (
            "SELECT variant, variant_values, median_cost FROM tuning",
            ["g64", "[64]", "1550.0"],
        ),
        (
            "SELECT path, submit_ns, resubmit_ns FROM overheads",
            ["direct", "9000.0", ""],
        ),
        (
            "SELECT device_kind, launch_ns, gb_per_s FROM peaks",
            ["host", "90.0", "2.5"],
        ),
    ];
    for (sql, row) in views {
        assert_eq!(user.query(sql), [row]);
    }
    let table = user.succeed("results list").stdout;
    let words =
        |line: usize| Vec::from_iter(table.lines().nth(line).unwrap().split_whitespace()).join(" ");
    assert_eq!(
        words(1),
        "01a2a0000000-000000000001 2026-12-23T04:26:40Z old node hardware 1 race gemm"
    );
    assert!(
        words(3).ends_with("- node host,simulated 1 overhead, 1 peak"),
        "{table}"
    );
    let count = |filter: &str| {
        user.json(&format!("results list {filter}"))["runs"]
            .as_array()
            .unwrap()
            .len()
    };
    let filters = [
        "--label old",
        "--run last",
        "--run 01a2",
        "--host node",
        "--host x",
        "--label ';--",
    ];
    assert_eq!(filters.map(count), [1, 1, 3, 3, 0, 0]);
}

#[test]
fn a_store_of_format_1_is_read_imported_and_brought_to_the_present_format() {
    // `results import export-1.json` made it.
    let released = include_bytes!("store-1.sqlite");
    let (user, fresh) = (User::new(), User::new());
    let store = user.file("data/gpuderby/results.sqlite");
    fs::create_dir_all(store.parent().unwrap()).unwrap();
    fs::write(&store, released).unwrap();
    assert_eq!(
        user.succeed("results export --with-names").json(),
        fixture()
    );
    let imported = fresh.json(&format!("results import {}", store.display()));
    assert_eq!(imported["new"], 4);
    assert!(fs::read(&store).unwrap() == released);

    user.succeed(&format!("probe {QUICK}"));
    assert_eq!(
        user.query("SELECT op FROM races ORDER BY id").concat(),
        ["gemm", "axpy"]
    );
    let schema = "SELECT sql FROM sqlite_schema ORDER BY name";
    assert_eq!(
        user.query(schema),
        fresh.query(schema),
        "a change needs a migration"
    );
}

#[test]
fn t4_fits_its_schema_and_has_the_trials_and_the_candidates_in_milliseconds() {
    let user = User::new();
    user.import(&fixture());
    let t4 = user.succeed("results export --format t4").json();
    let facts = |it: &Value| {
        json!([
            it["configuration"]["path"],
            it["invalidity"],
            it["correctness"],
            it["times"]["runtimes"]
        ])
    };
    assert_eq!(
        Value::from_iter(t4["results"].as_array().unwrap().iter().map(facts)),
        json!([
            ["vulkan", "correct", 1, [0.0015, 0.0016]],
            ["opengl-spirv", "correct", 1, [0.001]],
            ["direct", "constraints", 0, []]
        ])
    );
    assert_eq!(t4["results"][0]["configuration"]["value_0"], 64);

    for status in ["wrong", "failed", "crashed", "timeout"] {
        let export = fixture().to_string().replace("unavailable", status);
        user.import(&serde_json::from_str(&export.replace("01a2a", status)).unwrap());
    }
    user.succeed("results export --format t4 -o t4.json");
    let validate = "
import importlib.metadata, json, jsonschema
package = importlib.metadata.distribution('kernel_tuner')
schema = package.locate_file('kernel_tuner/schema/T4/1.0.0/results-schema.json')
document = json.load(open('t4.json'))
jsonschema.validate(document, json.load(open(schema)))
print(*sorted({it['invalidity'] for it in document['results']}))";
    assert_eq!(
        checked(user.python_tool("python").args(["-c", validate])),
        "constraints correct correctness runtime timeout\n"
    );
}

#[test]
fn the_csv_is_the_samples_view_and_no_name_in_it_is_a_formula() {
    let user = User::new();
    let labels = [
        "a,\"b\"\n'); DROP TABLE races; --é",
        "=1+1",
        "\t@SUM(A1)",
        "-2",
    ];
    for label in labels {
        let probe = user
            .command(&format!("probe {QUICK}"))
            .arg(format!("--label={label}"))
            .output();
        assert!(probe.unwrap().status.success());
    }
    user.succeed("results export --with-names -o samples.csv");
    let mut rows = csv_rows(&fs::read_to_string(user.file("samples.csv")).unwrap());
    assert_eq!(
        rows.remove(0),
        user.query("SELECT name FROM pragma_table_info('samples')")
            .concat()
    );
    let mut view = user.query("SELECT * FROM samples");
    assert_eq!(
        Vec::from_iter(view.chunks(3).map(|race| &race[0][1])),
        labels
    );
    view[3..].iter_mut().for_each(|row| row[1].insert(0, '\''));
    assert_eq!(rows, view);
    assert_eq!(user.succeed("results list").stdout.lines().count(), 5);
}

#[test]
fn importing_again_in_any_form_adds_nothing_and_a_true_name_replaces_a_pseudonym() {
    let (there, here) = (User::new().with("GPUDERBY_HOST", "far"), User::new());
    there.succeed(&format!("probe {QUICK}"));
    there.succeed("tune axpy --shape n=100 --samples 3 --path vulkan --budget 2");
    let anonymous = there.succeed("results export").json();
    assert_eq!(there.import(&anonymous)["new"], 0);
    assert_eq!(here.import(&anonymous)["new"], 3);
    assert!(here.query("SELECT host FROM samples")[0][0].starts_with("host-"));

    let store = there.file("data/gpuderby/results.sqlite");
    let counts = here.json(&format!(
        "results import {0} import.json {0}",
        store.display()
    ));
    assert_eq!((&counts["new"], &counts["known"]), (&json!(0), &json!(9)));
    let views = [
        "SELECT run_id, host, workload, sample, host_ns FROM samples",
        "SELECT run_id, host, path, variant, round(median_cost), status FROM tuning",
    ];
    assert_eq!(
        views.map(|it| here.query(it)),
        views.map(|it| there.query(it))
    );
}

#[test]
fn numbers_survive_an_import_and_an_export_to_the_last_digit() {
    let (user, mut export, mut random) = (User::new(), fixture(), fastrand::Rng::with_seed(1));
    let numbers = Vec::from_iter((0..300).map(|_| random.f64() * 10f64.powi(random.i32(-30..30))));
    let sample = |it: &f64| json!({"host_ns": (1u64 << 53) + 1, "flagged": false, "joules": it});
    export["races"][0]["candidates"][0]["samples"] = numbers.iter().map(sample).collect();
    export["tuning"][0]["costs"] = json!(numbers);
    user.import(&export);
    let text = user.succeed("results export").stdout;
    let csv = user.succeed("results export --format csv").stdout;
    // As text, so that no reader of JSON judges itself.
    assert!(text.contains(&json!(numbers).to_string()));
    for number in numbers.iter().map(|it| json!(it)) {
        assert!(text.contains(&format!("\"joules\":{number},")), "{number}");
        assert!(csv.contains(&format!(",{number},")), "{number}");
    }
    assert!(text.contains("9007199254740993") && csv.contains("9007199254740993"));
}

#[test]
fn an_export_that_a_windows_shell_saved_as_utf_16_is_imported() {
    let (user, text) = (User::new(), format!("\u{feff}{:#}", fixture()));
    let bytes = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    fs::write(user.file("wide.json"), bytes).unwrap();
    user.succeed("results import wide.json");
    assert_eq!(user.import(&fixture())["new"], 0);
}

#[test]
fn hosts_of_one_name_stay_apart_even_with_the_same_run_and_without_their_names() {
    let (user, reader) = (User::new(), User::new());
    for id in ["0123456789abcdef", "fedcba9876543210", "fedcba9800000000"] {
        let export = fixture().to_string().replace("0123456789abcdef", id);
        assert_eq!(
            user.import(&serde_json::from_str(&export).unwrap())["new"],
            4
        );
    }
    let hosts = "SELECT DISTINCT host FROM samples ORDER BY host";
    assert_eq!(
        user.query(hosts).concat(),
        ["node", "node~fedc", "node~fedcba9800000000"]
    );
    assert_eq!(
        reader.import(&user.succeed("results export").json())["new"],
        12
    );
    assert_eq!(reader.query(hosts).len(), 3);
}

#[test]
fn an_export_names_no_host_or_user_unless_asked() {
    let user = User::new()
        .with("USER", "carol")
        .with("GPUDERBY_HOST", "desk7");
    let mut export = fixture();
    let race = &mut export["races"][0];
    (race["host"], race["host_id"]) = (json!("lab9.example.org"), json!("9999999999999999"));
    (race["label"], race["op"]) = (json!("Carol's run on lab9, from desk7"), json!("dave_blur"));
    race["settings"] = json!("source=/scratch/erin/blur.comp");
    race["candidates"][0]["driver"] = json!("amdgpu, Linux 6.1.0-lab9");
    race["candidates"][1]["reason"] = json!("cannot open /home/dave/x or /dev/dri/renderD128");
    user.import(&export);
    let names = ["carol", "desk7", "lab9", "example.org", "dave", "erin"];
    for format in ["json", "csv", "t4"] {
        let text = user
            .succeed(&format!("results export --format {format}"))
            .stdout;
        assert!(
            !names.iter().any(|name| text.to_lowercase().contains(name)),
            "{text}"
        );
        assert!(text.contains("amdgpu, Linux 6.1.0-host-99999999"), "{text}");
    }
    let anonymous = user.succeed("results export").json();
    assert_eq!(
        anonymous["races"][0]["candidates"][1]["reason"],
        "cannot open PATH or /dev/dri/renderD128"
    );
    assert_eq!(user.import(&anonymous)["new"], 0);
    assert_eq!(user.succeed("results export --with-names").json(), export);
}

#[test]
fn a_bad_file_is_refused_by_name_and_nothing_is_added() {
    let user = User::new();
    let good = fixture().to_string();
    let with = |old: &str, new: &str| good.replacen(old, new, 1).into_bytes();
    fs::write(user.file("good.json"), format!("\u{feff}{good}")).unwrap();
    user.succeed("results import good.json --store other");
    let other = fs::read(user.file("other")).unwrap();
    let cases = [
        (Vec::new(), "is empty"),
        (b"run_id,label\n".into(), "neither a store"),
        (good[..good.len() / 2].into(), "cut short"),
        (
            br#"{"schema": 1, "paths": []}"#.into(),
            "not from `results export",
        ),
        (
            with("\"schema\":1", "\"schema\":2"),
            "format 2, from a newer",
        ),
        (with("\"host_ns\":1000", "\"host_ns\":-1"), "-1"),
        (
            with("\"host_ns\":1000", "\"host_ns\":18446744073709551615"),
            "too large",
        ),
        (with("\"hardware\"", "\"quantum\""), "device_kind"),
        (
            with("\"status\":\"ok\"", "\"status\":\"wrong\""),
            "has samples",
        ),
        (with("opengl-spirv", "metal"), "metal"),
        (with("1798000003.0", "1e300"), "unix_time"),
        (with("0123456789abcdef", "é"), "host_id"),
        (with("1500.0", "-1500.0"), "negative"),
        (other[..other.len() - 9].into(), "damaged"),
    ];
    for (bytes, cause) in cases {
        fs::write(user.file("bad"), &bytes).unwrap();
        user.run("results import good.json bad")
            .assert_refused(2, &["bad", cause]);
        assert_eq!(fs::read(user.file("bad")).unwrap(), bytes);
    }
    user.run("results import absent")
        .assert_refused(2, &["absent", "cannot be read"]);
    user.run("results import .")
        .assert_refused(2, &["cannot be read"]);
    assert!(!user.file("data").exists());

    // The last row of all is the one that cannot be written.
    user.succeed(&format!("probe {QUICK}"));
    user.query(
        "CREATE TRIGGER full BEFORE INSERT ON peak_rows BEGIN SELECT raise(ABORT, 'no room'); END",
    );
    user.run("results import good.json")
        .assert_refused(1, &["nothing was imported", "no room"]);
    assert_eq!(user.query("SELECT count(*) FROM summaries"), [["1"]]);
}

#[test]
fn reading_never_creates_changes_or_sets_aside_a_store() {
    let user = User::new();
    assert_eq!(user.json("results list")["runs"], json!([]));
    for command in ["export -o out", "compare a b"] {
        user.run(&format!("results {command}"))
            .assert_refused(2, &["no store"]);
    }
    fs::write(
        user.file("damaged"),
        &include_bytes!("store-1.sqlite")[..5000],
    )
    .unwrap();
    fs::write(user.file("empty"), "").unwrap();
    for command in ["list", "export -o out", "compare a b"] {
        user.run(&format!("results {command} --store damaged"))
            .assert_refused(2, &["is damaged"]);
    }
    user.run("results export -o out --store empty")
        .assert_refused(2, &["no results"]);
    assert_eq!(fs::read_dir(user.file("")).unwrap().count(), 2);
    assert_eq!(fs::read(user.file("empty")).unwrap(), b"");

    user.import(&fixture());
    (user.run("results export -o data/gpuderby/results.sqlite"))
        .assert_refused(2, &["the store itself"]);
    (user.run("results export -o out --label new")).assert_refused(2, &["label \"new\""]);
}

#[test]
fn another_hosts_result_orders_a_first_race_and_decides_nothing() {
    let work = "axpy --shape n=100 --samples 3 --path vulkan,opengl,cpu";
    let there = User::new().with("GPUDERBY_HOST", "far");
    there.succeed(&format!("probe {work}"));
    let mut export = there.succeed("results export").json();
    for candidate in export["races"][0]["candidates"].as_array_mut().unwrap() {
        let claim = ["opengl", "cpu", "vulkan"]
            .iter()
            .position(|it| candidate["path"] == *it);
        candidate["samples"] = json!([{"host_ns": claim.unwrap() + 1, "flagged": false}]);
        candidate["selected"] = json!(claim == Some(0));
    }
    let first_race = |export: &Value| {
        let here = User::new().with("GPUDERBY_HOST", "here");
        here.import(export);
        assert_eq!(
            here.json(&format!("run {work} --out y=y.npy"))["probed"],
            "first_run"
        );
        let measured = "SELECT DISTINCT path FROM summaries WHERE host = 'here' AND max_error NOT NULL AND min_ns > 3";
        here.query(measured).concat()
    };
    assert_eq!(first_race(&export), ["opengl", "cpu", "vulkan"]);
    let other_gpu = export.to_string().replace("llvmpipe", "another");
    assert_eq!(
        first_race(&serde_json::from_str(&other_gpu).unwrap()),
        ["vulkan", "opengl", "cpu"]
    );
}

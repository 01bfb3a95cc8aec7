//! `replay`, on small recordings.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Map, Value, json};

use crate::support::User;

const TIMINGS: &str = "workload,candidate,microseconds
größe,direct,9.5
größe,vulkan,10.25
größe,direct,30
größe,vulkan,10.5
größe,direct,30
größe,vulkan,10.5
large,direct,5
large,direct,
large,vulkan,1200.5
lost,direct,
lost,vulkan,
";

fn replay(contents: impl AsRef<[u8]>, options: &str) -> Value {
    let user = User::new();
    fs::write(user.file("recording"), contents).unwrap();
    user.json(&format!("replay recording {options}"))
}

fn choices(result: &Value) -> Value {
    let picks = result["picks"].as_array().unwrap().iter();
    picks
        .map(|it| json!([it["workload"], it["choice"]]))
        .collect()
}

/// 64 configurations, of which `8,3,rows` is the cheapest and those with a tile of 4 fail.
fn cache() -> Value {
    let mut cache = Map::new();
    for block in [1, 2, 4, 8, 16, 32, 64, 128] {
        for tile in 1..=4 {
            for (order, penalty) in [("rows", 0.0), ("columns", 0.5)] {
                let time = 4.0 + (f64::from(block).log2() - 3.0).abs() - f64::from(tile) + penalty;
                let mut entry = json!({ "block": block, "tile": tile, "order": order });
                if tile == 4 {
                    entry["time"] = "RuntimeFailedConfig".into();
                } else {
                    entry["time"] = time.into();
                    entry["times"] = json!([time, time, time]);
                }
                cache.insert(format!("{block},{tile},{order}"), entry);
            }
        }
    }
    json!({ "tune_params_keys": ["block", "tile", "order"], "cache": cache })
}

#[test]
fn the_selector_sees_only_the_samples_it_is_shown_and_picks_no_failure() {
    assert_eq!(
        choices(&replay(TIMINGS, "")),
        json!([["größe", "vulkan"], ["large", "vulkan"], ["lost", null]])
    );
    assert_eq!(
        choices(&replay(TIMINGS, "--samples 1")),
        json!([["größe", "direct"], ["large", "direct"], ["lost", null]])
    );
}

#[test]
fn a_choice_that_fails_after_the_race_gives_way_to_the_runner_up() {
    let rows = "w,quick,1\nw,slow,9\n".repeat(20);
    let result = replay(
        format!("workload,candidate,microseconds\n{rows}w,quick,"),
        "",
    );
    assert_eq!(result["picks"][0]["choice"], "slow");
}

#[test]
fn a_csv_reads_the_same_however_a_spreadsheet_saved_it() {
    let expected = replay(TIMINGS, "");
    let european = TIMINGS.replace(',', ";").replace('.', ",");
    let utf16 = format!("\u{feff}{}", TIMINGS.replace(',', "\t"));
    for saved in [
        format!("\u{feff}{}", TIMINGS.replace('\n', "\r\n")).into_bytes(),
        format!("Timings, May;;\n;;\n{european};;\n").into_bytes(),
        european.replace("1200,5", "1.200,5").into_bytes(),
        TIMINGS
            .replace("workload,", " Workload ,")
            .replace('\n', ",\n\n")
            .into_bytes(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        encoding_rs::WINDOWS_1252.encode(TIMINGS).0.into_owned(),
        TIMINGS
            .replacen("large", "lar\u{200b}ge\u{a0}", 1)
            .into_bytes(),
    ] {
        assert_eq!(replay(&saved, ""), expected, "{}", saved.escape_ascii());
    }
}

#[test]
fn a_no_break_space_in_a_name_is_a_space() {
    let rows = "workload,candidate,microseconds\na\u{a0}b,x\u{202f}y,1\na b,z,2\na b,x y,1";
    assert_eq!(choices(&replay(rows, "")), json!([["a b", "x y"]]));
}

/// As Kernel Tuner leaves a cache while it runs. 2 is the fastest, and 1 takes the least energy.
fn open_cache(objective: &str, more: &str) -> String {
    format!(
        r#"{{"kernel_name": "a \"NaN\\", "tune_params": {{"b": [1, 2, 3]}}, "objective": "{objective}", "cache": {{
"1": {{"b": 1, "time": 4.0, "times": [4.0], "energy": 1.0, "GFLOP/s": 1.0, "gain": -1.0}},
"2": {{"b": 2, "time": 2.0, "times": [2.0], "energy": 5.0, "GFLOP/s": 2.0, "gain": -3.0}},
{more}"#
    )
}

#[test]
fn an_entry_that_failed_has_no_number_or_is_cut_off_is_never_chosen() {
    for more in [
        r#""3": {"b": 3, "compile_time": 1.0, "__error__": "CompilationFailedConfig"},"#,
        r#""3": {"b": 3, "time": 0.0, "energy": 0.0, "__error__": "RuntimeFailedConfig"}}}"#,
        r#""3": {"b": 3, "time": "InvalidConfig"},"#,
        r#""3": {"b": 3, "GFLOP/s": "InvalidConfig"},"#,
        r#""3": {"b": 3, "time": 1e20, "energy": 0.0},"#,
        r#""3": {"b": 3, "time": NaN, "times": [1.0, NaN], "energy": NaN, "x": -Infinity},"#,
    ] {
        for (objective, best) in [("time", "2"), ("energy", "1")] {
            let result = replay(open_cache(objective, more), "");
            assert_eq!(result["choice"], best, "{more}");
            assert_eq!(result["evaluated"].as_array().unwrap().len(), 3);
        }
    }
    let last = r#""3": {"b": 3, "time": 1.0, "times": [1.0], "energy": NaN}"#;
    for end in [0, 2, 22, 37, 54, last.len() - 1] {
        assert_eq!(replay(open_cache("time", &last[..end]), "")["choice"], "2");
    }
    for ending in ["", ",", "}", "}\n}"] {
        assert_eq!(replay(open_cache("time", last) + ending, "")["choice"], "3");
    }
}

#[test]
fn the_search_is_for_the_files_own_objective_or_the_one_given() {
    for (objective, options, best) in [
        ("GFLOP/s", "", "2"),
        ("energy", "--minimize time", "2"),
        ("gain", "--maximize gain", "1"),
        ("time", "--minimize gain", "2"),
    ] {
        assert_eq!(replay(open_cache(objective, ""), options)["choice"], best);
    }
    let result = |b, time: f64, energy: f64| {
        json!({"configuration": {"b": b}, "times": {"runtimes": [time]}, "objectives": ["energy"],
            "measurements": [{"name": "time", "value": time}, {"name": "energy", "value": energy}]})
    };
    let t4 = json!({"results": [result(1, 1.0, 9.0), result(2, 2.0, 8.0)]});
    assert_eq!(replay(t4.to_string(), "")["choice"], "2");

    let user = User::new();
    fs::write(user.file("c"), open_cache("gain", "")).unwrap();
    user.run("replay c")
        .assert_refused(2, &["objective is gain", "--maximize"]);
    user.run("replay c --minimize power")
        .assert_refused(2, &["has no power"]);
    let table = user.run("replay c --maximize gain").stdout;
    assert!(
        table.contains("gain\n1 ") && table.contains("-3.0000"),
        "{table}"
    );
}

#[test]
fn the_tuner_keeps_to_its_budget_and_reads_only_what_it_measures() {
    let options = "--budget 25 --seed 3";
    let mut file = cache();
    let result = replay(file.to_string(), options);
    let evaluated = result["evaluated"].as_array().unwrap();
    assert_eq!(
        (&result["choice"], evaluated.len()),
        (&json!("8,3,rows"), 25)
    );

    for (key, entry) in file["cache"].as_object_mut().unwrap() {
        if !evaluated.contains(&json!(key)) {
            (entry["time"], entry["times"]) = (json!(0.001), json!([0.001]));
        }
    }
    assert_eq!(replay(file.to_string(), options), result);
}

#[test]
fn a_gzipped_or_unfinished_cache_and_a_t4_file_give_the_same_search() {
    let text = cache().to_string();
    let mut gzipped = GzEncoder::new(Vec::new(), Compression::fast());
    gzipped.write_all(text.as_bytes()).unwrap();
    let unfinished = format!("{},\n", text.strip_suffix("}}").unwrap());
    let t4_result = |it: &Value| {
        json!({
            "configuration": { "block": it["block"], "tile": it["tile"], "order": it["order"] },
            "times": { "runtimes": it["times"] },
            "invalidity": if it["time"].is_string() { "runtime" } else { "correct" },
        })
    };
    let mut results: Value = (cache()["cache"].as_object().unwrap().values())
        .map(t4_result)
        .collect();
    for result in &mut results.as_array_mut().unwrap()[1..] {
        result["configuration"].sort_all_objects();
    }
    let t4 = json!({ "results": results }).to_string();

    let expected = replay(text, "--budget 20");
    for other in [gzipped.finish().unwrap(), unfinished.into(), t4.into()] {
        assert_eq!(replay(other, "--budget 20"), expected);
    }
}

#[test]
fn without_json_the_choices_are_a_table() {
    let user = User::new();
    fs::write(user.file("a.csv"), TIMINGS).unwrap();
    fs::write(user.file("a.json"), cache().to_string()).unwrap();
    assert!(user.run("replay a.csv").stdout.contains("(nothing works)"));
    let search = user.run("replay a.json").stdout;
    assert!(search.starts_with("Measured 64 of 64 configurations; 16 failed."));
    assert!(search.ends_with("Choice: 8,3,rows\n"));
}

#[test]
fn a_bad_recording_is_refused_in_one_line() {
    let user = User::new();
    let csv = |rows: &str| format!("workload,candidate,microseconds\r\n{rows}").into_bytes();
    let cases: [(Vec<u8>, &[&str]); 15] = [
        (Vec::new(), &["workload, candidate and microseconds"]),
        (vec![0, 255, 7], &["neither"]),
        (vec![0x1f, 0x8b, 8], &["gzip"]),
        (csv(""), &["no samples"]),
        (csv("w,a,1\r\n\r\nw,a,fast"), &["line 4", "fast"]),
        (csv("w,a,-1"), &["line 2", "-1"]),
        (csv("w,a,NaN"), &["line 2", "NaN"]),
        (csv("w,a,1,5"), &["4 fields"]),
        (csv("w,a"), &["2 fields"]),
        (csv("w,a,\"1,500\""), &["decimals or thousands"]),
        (csv("w,a,1.5\nw,a,\"1,5\""), &["line 3", "decimal mark"]),
        (br#"{"cache": {"1": {"ti"#.into(), &["JSON is damaged"]),
        (br#"{"cache": {}}"#.into(), &["no configurations"]),
        (br#"{"cache": {"1": 2}}"#.into(), &["has no time"]),
        (b"{}".into(), &["no `cache`"]),
    ];
    for (contents, words) in cases {
        fs::write(user.file("bad"), contents).unwrap();
        user.run("replay bad").assert_refused(2, words);
    }
    user.run("replay absent")
        .assert_refused(2, &["absent", "No such file"]);
    fs::write(user.file("a.csv"), TIMINGS).unwrap();
    user.run("replay a.csv --budget 9")
        .assert_refused(2, &["--samples"]);
}

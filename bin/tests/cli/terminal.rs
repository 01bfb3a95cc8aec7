//! Users' text stays text on a terminal.

use std::fs;

use serde_json::json;

use crate::outputs::write_job;
use crate::results::fixture;
use crate::support::{Finished, User};

/// Clears the screen by ESC and by CSI, rings the bell, and reverses what follows.
const CODES: &str = "a\u{1b}[2J\u{9b}2J\u{7}\u{202e}z";
const SHOWN: &str = r"a\u001b[2J\u009b2J\u0007\u202ez";

#[track_caller]
fn assert_inert(printed: &str) {
    let acts = |it: char| it.is_control() && it != '\n' || it == '\u{202e}';
    assert!(!printed.contains(acts), "{printed:?}");
}

#[track_caller]
fn assert_spelled_out(finished: Finished) {
    let printed = finished.stdout + &finished.stderr;
    assert_inert(&printed);
    assert!(printed.contains(SHOWN), "{printed:?}");
}

#[test]
fn names_paths_and_sources_are_spelled_out() {
    let user = User::new();
    write_job(&user, "");
    let job = fs::read_to_string(user.file("k.toml")).unwrap();
    let rivals = format!(
        "[{{ source = 'k.comp', label = \"{SHOWN}\" }}, {{ source = 'k.comp', label = 'b' }}]"
    );
    fs::write(user.file("k.toml"), job.replace("'k.comp'", &rivals)).unwrap();
    fs::write(
        user.file("t.csv"),
        format!("workload,candidate,microseconds\nw,{CODES},1"),
    )
    .unwrap();
    for line in [
        "probe k.toml --path vulkan --samples 3".into(),
        "replay t.csv".into(),
        format!("run {CODES}"),
        format!("run scal --in x={CODES}"),
        format!("run scal --path cpu --out x={CODES}/x"),
        format!("compile {CODES} --target gfx1100"),
    ] {
        assert_spelled_out(user.run(&line));
    }
    fs::write(user.file("bad.comp"), format!("#error {CODES}")).unwrap();
    for line in [
        format!("run scal --path {CODES}"),
        CODES.into(),
        "init bad.comp".into(),
    ] {
        let finished = user.run(&line);
        assert_eq!(finished.status, Some(2));
        assert_inert(&finished.stderr);
    }
}

#[test]
fn imported_text_is_spelled_out_and_an_export_keeps_it() {
    let (user, mut export) = (User::new(), fixture());
    export["races"][0]["label"] = json!(CODES);
    user.import(&export);
    for line in ["list", "list --json", "export", "export --format csv"] {
        assert_spelled_out(user.run(&format!("results {line}")));
    }
    assert_spelled_out(user.run("report -o -"));
    assert_eq!(
        user.run("results export").json()["races"][0]["label"],
        CODES
    );
    user.succeed("results export -o all.csv");
    assert!(
        fs::read_to_string(user.file("all.csv"))
            .unwrap()
            .contains(CODES)
    );
}

#[test]
fn a_progress_bar_and_an_output_on_a_terminal_are_spelled_out() {
    let user = User::new().with("TERM", "xterm");
    write_job(&user, "");
    fs::rename(user.file("k.toml"), user.file(format!("{CODES}.toml"))).unwrap();
    let commands = "\"$G\" run a*.toml --path vulkan --reprobe; \"$G\" results export --format csv -o /dev/tty";
    let mut terminal = user.program("script");
    terminal
        .env("G", env!("CARGO_BIN_EXE_gpuderby"))
        .args(["-qec", commands, "/dev/null"]);
    let printed = User::finish(terminal).stdout;
    // The bar has control codes of its own.
    assert!(printed.contains(&format!("{SHOWN}.toml [")), "{printed:?}");
    assert!(printed.contains(&format!(",{SHOWN}.toml,")), "{printed:?}");
    assert!(!printed.contains("\u{1b}[2J") && !printed.contains(['\u{9b}', '\u{7}']));
}

//! What a release ships beside the program. `scripts/check-release` tests the installing.

use std::fs;

use crate::support::{Finished, ROOT, User, checked};

fn survey(user: &User, line: &str) -> Finished {
    let mut command = user.program(&format!("{ROOT}/scripts/survey"));
    command.args(["--binary", "quick", "--output", "s.tgz"]);
    command.args(line.split_whitespace());
    User::finish(command)
}

#[test]
fn bash_completes_commands_and_their_options() {
    let user = User::new();
    fs::write(user.file("script"), user.run("completions bash").stdout).unwrap();
    let complete = r#". ./script; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _gpuderby gpuderby "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}""#;
    for (line, wanted) in [("doc", "doctor\n"), ("probe --fus", "--fusion\n")] {
        let mut bash = user.program("bash");
        bash.args(["-c", complete, "-", "gpuderby"]);
        assert_eq!(checked(bash.args(line.split(' '))), wanted);
    }
}

#[test]
fn each_command_but_the_hidden_one_has_a_man_page() {
    let user = User::new();
    assert_eq!(user.run("manual man/man1").status, Some(0));
    let page = |name| fs::read_to_string(user.file(format!("man/man1/gpuderby{name}.1")));
    assert!(page("").unwrap().contains(r"gpuderby\-probe(1)"));
    assert!(page("-probe").unwrap().contains(r"\-\-shape"));
    assert!(page("-worker").is_err());
    user.run("manual man/man1/gpuderby.1")
        .assert_refused(1, &["cannot write in"]);
}

#[test]
fn a_survey_outlives_a_failed_step_and_leaves_one_file_that_names_no_home() {
    let user = User::new().with("GPUDERBY_SIM", "gfx1030,fault=hang@3");
    let home = user.file("");
    let user = user.with("HOME", &home);
    // The simulator would take long over all of overhead's dispatches.
    let quick = format!(
        "#!/bin/sh\n[ $1 != overhead ] || set -- \"$@\" --path vulkan --samples 1\nexec '{}' \"$@\"",
        env!("CARGO_BIN_EXE_gpuderby")
    );
    checked(
        user.program("sh")
            .args(["-c", r#"printf %s "$0" >quick; chmod +x quick"#, &quick]),
    );
    let finished = survey(&user, "--suites vectors -- --path cpu --samples 2");
    assert_eq!(finished.status, Some(1), "{finished:?}");
    assert!(
        finished
            .stderr
            .ends_with("end well: doctor.json overhead.json\n"),
        "{finished:?}"
    );
    let names = fs::read_dir(&home)
        .unwrap()
        .map(|it| it.unwrap().file_name());
    let mut left = names.filter(|name| {
        !["cache", "quick", "state"]
            .iter()
            .any(|known| name == known)
    });
    assert_eq!((left.next().unwrap(), left.next()), ("s.tgz".into(), None));
    survey(&user, "").assert_refused(2, &["exists already"]);

    checked(user.program("tar").args(["-xf", "s.tgz"]));
    for (name, words) in [
        ("doctor.json", "failed"),
        ("bug-report.txt", "gfx1030"),
        ("overhead.json", "vulkan"),
        ("probe-vectors.txt", "nrm2"),
        ("log.txt", "--device 00f0:"),
    ] {
        let text = fs::read_to_string(user.file("survey").join(name)).unwrap();
        assert!(
            text.contains(words) && !text.contains(home.to_str().unwrap()),
            "{text}"
        );
    }
    assert!(user.json("results import survey/results.json")["new"].as_u64() > Some(0));
}

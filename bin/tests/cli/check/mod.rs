//! `gpuderby check -- PROGRAM`, on programs that know nothing of gpuderby.

pub mod llama;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::judges::Mesa;
use crate::support::{Finished, User, checked};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/check");
/// What the programs print of `steps.comp`.
const ANSWER: &str = "3127 3256 0\n";

/// Gives the user `./vulkan`, `./opengl` or `./opencl`, with the shaders.
fn with_program(user: User, name: &str) -> User {
    let libraries: &[_] = match name {
        "vulkan" => &["-lvulkan"],
        "opengl" => &["-lEGL", "-lOpenGL"],
        _ => &["-lOpenCL"],
    };
    let source = format!("{SOURCES}/{name}.c");
    checked((user.program("cc").args([&source, "-o", name])).args(libraries));
    std::fs::copy(format!("{SOURCES}/steps.comp"), user.file("steps.comp")).unwrap();
    for words in [&["-o", "steps.spv"][..], &["-DRACY", "-o", "racy.spv"]] {
        checked((user.program("glslangValidator").args(["-V", "steps.comp"])).args(words));
    }
    user
}

fn check_script(user: &User, options: &str, script: &str) -> Command {
    let mut command = user.command(&format!("check {options} -- sh -c"));
    command.arg(script);
    command
}

#[track_caller]
fn assert_ends(finished: &Finished, status: i32, words: &[&str]) {
    let says_all = words.iter().all(|word| finished.stderr.contains(word));
    assert!(finished.status == Some(status) && says_all, "{finished:#?}");
}

#[track_caller]
fn assert_clean(finished: &Finished, stdout: &str) {
    assert_ends(finished, 0, &["gpuderby: no finding in"]);
    assert_eq!(finished.stdout, stdout);
}

fn assert_indirect_dispatches_are_clean(mesa: &Mesa, chips: &[&str]) {
    let user = with_program(with_program(mesa.user(), "vulkan"), "opengl");
    for chip in chips {
        for program in [
            "vulkan steps.spv 0",
            "vulkan steps.spv 1",
            "opengl steps.comp",
        ] {
            let line = format!("check --device sim:{chip} -- ./{program}");
            assert_clean(&user.run(&line), ANSWER);
        }
    }
}

#[test]
fn right_programs_are_clean_and_their_output_passes_through() {
    let chips = ["gfx900", "gfx1010", "gfx1030", "gfx1100"];
    assert_indirect_dispatches_are_clean(&Mesa { folder: None }, &chips);
    let user = with_program(User::new(), "opencl");
    assert_clean(&user.run("check --device SIM:gfx900 -- ./opencl"), "3969\n");
}

#[test]
#[ignore = "needs scripts/fetch-mesa25"]
fn right_programs_are_clean_under_the_fetched_mesa() {
    let chips = ["gfx900", "gfx1010", "gfx1030", "gfx1100", "gfx1201"];
    assert_indirect_dispatches_are_clean(&Mesa::fetched(), &chips);
}

#[test]
fn a_missing_barrier_between_dispatches_is_a_finding() {
    let user = with_program(User::new(), "vulkan");
    let finished = user.run("check -- ./vulkan steps.spv 1 no-barrier");
    assert_ends(
        &finished,
        1,
        &[
            "\nunfinished-write: ",
            "dispatch 0 was",
            "at byte 0 of the buffer",
            "1 finding in",
        ],
    );
}

#[test]
fn a_race_names_both_accesses_and_is_counted_across_processes() {
    let user = with_program(User::new(), "vulkan");
    let text = user.run("check -- ./vulkan racy.spv 0");
    let words = [
        "shared-race: ",
        "shared memory",
        "ds_store",
        "ds_load",
        "invocation [",
    ];
    assert_ends(&text, 1, &words);

    let counts = [
        "./vulkan racy.spv 0",
        "./vulkan racy.spv 0; ./vulkan racy.spv 0",
    ]
    .map(|script| {
        let finished = User::finish(check_script(&user, "--json", script));
        assert_ends(&finished, 1, &[" 0\n"]);
        let report = finished.json();
        let [finding] = &report["findings"].as_array().unwrap()[..] else {
            panic!("{report:#}")
        };
        assert_eq!(
            [&report["verdict"], &finding["rule"]],
            ["findings", "shared-race"]
        );
        assert!(finding["message"].as_str().unwrap().contains("ds_store"));
        assert_eq!(finding["accesses"].as_array().unwrap().len(), 2);
        finding["count"].as_u64().unwrap()
    });
    assert!(counts[0] > 1 && counts[1] == 2 * counts[0], "{counts:?}");
}

#[test]
fn a_descendant_is_checked_even_if_it_outlives_the_program_and_inherits_no_descriptor() {
    let user = with_program(User::new(), "vulkan");
    std::fs::create_dir(user.file("tmp")).unwrap();
    let user = user.with("TMPDIR", "tmp");
    let script = r#"python3 -c "
import os, subprocess, sys, time
while os.getppid() == $$: time.sleep(0.01)
subprocess.run(['./vulkan', 'steps.spv', '0'], close_fds=True)" &"#;
    assert_clean(&User::finish(check_script(&user, "", script)), ANSWER);
    assert_eq!(user.file("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn a_program_is_steered_away_from_software_drivers() {
    let user = User::new()
        .with("LIBGL_ALWAYS_SOFTWARE", "1")
        .with("GALLIUM_DRIVER", "llvmpipe");
    let user = with_program(user, "opengl");
    assert_clean(&user.run("check -- ./opengl steps.comp"), ANSWER);
    let listing = user.run("check -- vulkaninfo --summary").stdout;
    assert!(
        listing.contains("RADV") && !listing.contains("llvmpipe"),
        "{listing}"
    );
}

#[test]
fn a_check_that_did_not_see_all_the_work_is_never_clean() {
    let user = with_program(User::new(), "opengl");
    for (options, script, words) in [
        ("", "true", "sh ran no dispatch"),
        (
            "",
            "LIBGL_ALWAYS_SOFTWARE=1 ./opengl steps.comp",
            "sh ran no dispatch",
        ),
        (
            "--device sim:gfx900,null",
            "./opengl steps.comp",
            "sh ran no dispatch",
        ),
        (
            "",
            "./opengl steps.comp; exit 7",
            "sh failed with exit status 7",
        ),
        (
            "",
            "./opengl steps.comp; kill -9 $$",
            "sh was ended by SIGKILL",
        ),
        (
            "",
            "./opengl steps.comp draw",
            "gpuderby: not-simulated: the simulator lacks drawing",
        ),
        (
            "",
            "./opengl steps.comp; rm $GPUDERBY_SIM_FINDINGS",
            "cannot keep the findings",
        ),
    ] {
        assert_ends(
            &User::finish(check_script(&user, options, script)),
            3,
            &[words],
        );
    }
    let report = user.run("check --json -- ./opengl steps.comp draw").json();
    assert_eq!(report["verdict"], "incomplete");
    assert_eq!(report["findings"], serde_json::json!([]));
    assert!(
        report["incomplete"][0]
            .as_str()
            .unwrap()
            .contains("NUM_INSTANCES")
    );
}

#[test]
fn an_interrupted_check_stops_the_program_and_still_reports() {
    let user = with_program(User::new(), "vulkan");
    let script = "./vulkan steps.spv 1 no-barrier; exec sleep 600";
    let mut command = check_script(&user, "", script);
    let mut check = (command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn())
    .unwrap();
    let mut stdout = BufReader::new(check.stdout.take().unwrap());
    stdout.read_line(&mut String::new()).unwrap();
    let pid = nix::unistd::Pid::from_raw(check.id().cast_signed());
    nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM).unwrap();
    let output = check.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        said.contains("ended by SIGTERM") && said.contains("1 finding"),
        "{said}"
    );
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn bad_usage_is_refused() {
    for (line, words) in [
        ("-- ./missing", "cannot start ./missing"),
        ("--device software -- true", "sim:gfx1100"),
        ("--device sim:gfx110 -- true", "gfx1100"),
    ] {
        (User::new().run(&format!("check {line}"))).assert_refused(2, &[words]);
    }
}

//! `gpuderby capture`, on programs that know nothing of gpuderby.

mod llama;

use std::fs;

use crate::support::{Finished, User, checked};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/capture");
const QUICK: &str = "--warmup 0 --samples 1";
const ON_RADV: &str = "sim:gfx1030";

/// Has `./program`, with its shaders.
fn user() -> User {
    let user = User::new();
    let (program, shader) = (
        format!("{SOURCES}/program.c"),
        format!("{SOURCES}/mix.comp"),
    );
    checked((user.program("cc")).args([&program, "-o", "program", "-lvulkan", "-lpthread"]));
    for (name, define) in [
        ("mix", "-DPLAIN"),
        ("subgroup", "-DSUBGROUP"),
        ("address", "-DADDRESS"),
    ] {
        let output = format!("{name}.spv");
        let words = ["--target-env", "vulkan1.1", define, &shader, "-o", &output];
        checked(user.program("glslangValidator").args(words));
    }
    user
}

#[track_caller]
fn assert_ends(finished: &Finished, status: i32, words: &[&str]) {
    let says_all = words.iter().all(|word| finished.stderr.contains(word));
    assert!(
        finished.status == Some(status) && says_all,
        "{words:?} in {finished:#?}"
    );
}

/// Each path must give what the folder expects. The last run's `result` goes to `result.npy`.
#[track_caller]
fn assert_replays(user: &User, folder: &str, device: &str, paths: &str) {
    let probe = user.json(&format!(
        "probe {folder}/job.toml --device {device} --path {paths} --out result=result.npy {QUICK}"
    ));
    let rows = probe["paths"].as_array().unwrap();
    assert_eq!(rows.len(), paths.split(',').count());
    for row in rows {
        assert!(
            row["status"] == "ok" && row["checked_against"] == "expect",
            "{row:#}"
        );
    }
}

/// The program prints the buffer that its last step writes.
fn assert_result_is(user: &User, printed: &str) {
    fs::write(user.file("printed"), printed).unwrap();
    user.numpy("assert (np.load('result.npy') == np.loadtxt('printed', 'u4')).all()");
}

/// Captures a scene on RADV and on lavapipe, and replays it. `words` are in what the capture says.
fn assert_scene(scene: &str, words: &[&str]) -> User {
    let user = user();
    let plain = user.run(&format!("check --device {ON_RADV} -- ./program {scene}"));
    for (folder, device, replays) in [
        ("software", "software", &[("software", "vulkan")][..]),
        (
            "radv",
            ON_RADV,
            &[(ON_RADV, "direct,vulkan"), ("sim:gfx1100", "direct")],
        ),
    ] {
        let finished = user.run(&format!(
            "capture -o {folder} --device {device} --submits .. -- ./program {scene}"
        ));
        assert_ends(&finished, 0, words);
        assert_ends(&finished, 0, &["the program's own data"]);
        if device == ON_RADV {
            assert_eq!(finished.stdout, plain.stdout, "{plain:#?}");
        }
        for (device, paths) in replays {
            assert_replays(&user, folder, device, paths);
            assert_result_is(&user, &finished.stdout);
        }
    }
    user
}

#[test]
fn every_way_to_bind_buffers_and_to_set_up_a_pipeline_replays() {
    let user = assert_scene("descriptors", &["9 dispatches of 5 kernels"]);
    let job = fs::read_to_string(user.file("radv/job.toml")).unwrap();
    for line in [
        "[kernel.plain_mix]",
        "FACTOR = -3",
        "subgroup_size = 32",
        "name = \"table\"",
    ] {
        assert!(job.contains(line), "{line} in {job}");
    }
    assert_eq!(user.file("radv/shaders").read_dir().unwrap().count(), 2);
}

#[test]
fn transfers_shared_bytes_and_the_hosts_writes_replay() {
    assert_scene("memory", &["5 dispatches"]);
}

#[test]
fn indirect_counts_and_secondary_command_buffers_replay() {
    assert_scene("indirect", &["6 dispatches"]);
}

#[test]
fn work_that_waits_for_semaphores_replays_in_the_order_in_which_it_ran() {
    assert_scene("semaphores", &["3 dispatches"]);
}

#[test]
fn one_steady_repetition_is_taken_unless_submits_chooses() {
    let user = user();
    let capture = |options: &str| user.run(&format!("capture --device software {options}"));
    let steady = "8..12, one steady repetition of work that runs 30 times";
    let finished = capture("-o token -- ./program tokens 30");
    assert_ends(&finished, 0, &[steady, "3 dispatches"]);
    assert_replays(&user, "token", "sim:gfx1100", "direct");
    assert_result_is(&user, &capture("-o two -- ./program tokens 2").stdout);

    let finished = capture("-o last --submits 116.. -- ./program tokens 30");
    assert_ends(&finished, 0, &["116..124, as you asked", "6 dispatches"]);
    assert_replays(&user, "last", "software", "vulkan");
    assert_result_is(&user, &finished.stdout);

    // A later run would leave the result as it found it, and so prove nothing.
    assert_ends(
        &capture("-o same -- ./program same 5"),
        0,
        &["took --submits 0..1,"],
    );
    let finished = capture("-o none --submits 500.. -- ./program tokens 2");
    assert_ends(&finished, 1, &["names none that has a dispatch"]);
    assert!(!user.file("none").exists());
}

#[test]
fn a_crash_and_what_a_job_cannot_express_are_named_and_the_rest_is_kept() {
    let user = user();
    for (folder, scene, words) in [
        ("crashed", "tokens 2 crash", &["SIGABRT"][..]),
        (
            "beyond",
            "beyond",
            &[
                "step 1 of submission 0: a dispatch that uses buffer device addresses",
                "as nothing repeats",
                "step 2 of submission 0: clearing an image",
            ],
        ),
    ] {
        let finished = user.run(&format!(
            "capture -o {folder} --device software -- ./program {scene}"
        ));
        assert_ends(&finished, 3, words);
        assert_replays(&user, folder, "software", "vulkan");
        assert_result_is(&user, &finished.stdout);
    }
    assert_ends(
        &user.run("capture -o nothing -- true"),
        1,
        &["opened no Vulkan device"],
    );
    (user.run("capture -o beyond -- ./program beyond")).assert_refused(2, &["it is not empty"]);
}

#[test]
fn a_damaged_folder_is_refused() {
    let user = user();
    assert_ends(
        &user.run("capture -o job --device software -- ./program tokens 3"),
        0,
        &[],
    );
    let probe = || {
        user.run(&format!(
            "probe job/job.toml --device software --path vulkan {QUICK}"
        ))
    };
    for name in ["data/x_2.npy", "expect/result.npy", "shaders/kernel.spv"] {
        let file = user.file("job").join(name);
        let whole = fs::read(&file).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() - 9] ^= 1;
        for damaged in [&flipped, &whole[..whole.len() / 2]] {
            fs::write(&file, damaged).unwrap();
            probe().assert_refused(2, &[name, "it is damaged"]);
        }
        fs::remove_file(&file).unwrap();
        probe().assert_refused(2, &[name, "No such file"]);
        fs::write(&file, whole).unwrap();
    }
    assert_ends(&probe(), 0, &[]);
    let text = fs::read_to_string(user.file("job/job.toml")).unwrap();
    for (end, _) in text.match_indices("\n[").skip(1) {
        fs::write(user.file("job/job.toml"), &text[..end]).unwrap();
        probe().assert_refused(2, &["job.toml"]);
    }
}

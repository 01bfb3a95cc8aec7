//! No output of any command costs the user a file.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::results::fixture;
use crate::support::{User, checked};

const SCAL: &str = "run scal --shape n=4 --path cpu";

/// `k.toml`, whose shader is `k.comp` and includes `k.glsl`. The job ends in the table of its output.
pub fn write_job(user: &User, ending: &str) {
    let shader = "#version 450
#include \"k.glsl\"
layout(local_size_x = 4) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
void main() { y[gl_GlobalInvocationID.x] = f(x[gl_GlobalInvocationID.x]); }";
    let job = "source = 'k.comp'\nthreads = [4]
[[buffer]]\nname = 'x'\nshape = [4]\nfill = 1\n[[buffer]]\nname = 'y'\nshape = [4]\n";
    fs::write(user.file("k.comp"), shader).unwrap();
    fs::write(user.file("k.glsl"), "float f(float x) { return 2.0 * x; }").unwrap();
    fs::write(user.file("k.toml"), job.to_owned() + ending).unwrap();
}

fn files(user: &User) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(user.file(""))
        .unwrap()
        .map(|it| it.unwrap().path());
    paths
        .filter_map(|path| Some((path.clone(), fs::read(path).ok()?)))
        .collect()
}

/// The file's own name, and those of a symbolic and a hard link to it.
fn names(user: &User, file: &str) -> [String; 3] {
    let [soft, hard] = ["soft", "hard"].map(|kind| format!("{kind}-{file}"));
    symlink(file, user.file(&soft)).unwrap();
    fs::hard_link(user.file(file), user.file(&hard)).unwrap();
    [file.into(), soft, hard]
}

#[test]
fn no_output_replaces_a_store_whatever_it_is_called() {
    let user = User::new();
    user.import(&fixture());
    fs::write(user.file("old"), include_bytes!("store-1.sqlite")).unwrap();
    for name in names(&user, "old") {
        write_job(&user, &format!("output = '{name}'"));
        let before = files(&user);
        for command in [
            format!("{SCAL} --out x={name}"),
            format!("{SCAL} --dump-pm4 {name}"),
            format!("doctor --device sim:gfx1100 --dump-pm4 {name}"),
            format!("results export -o {name}"),
            format!("report -o {name}"),
            format!("compile k.comp --target gfx1100 -o {name}"),
            "probe k.toml".into(),
        ] {
            user.run(&command)
                .assert_refused(2, &[&name, "is a gpuderby store"]);
        }
        user.run(&format!("{SCAL} --trace {name}"))
            .assert_refused(2, &[&name]);
        assert!(files(&user) == before);
    }
    fs::hard_link(user.file("old"), user.file("gpuderby.1")).unwrap();
    user.run("manual .")
        .assert_refused(2, &["gpuderby.1", "is a gpuderby store"]);
}

#[test]
fn no_output_takes_the_place_of_a_store_that_is_still_to_be_made() {
    let user = User::new().with("GPUDERBY_STORE", "usual");
    symlink("new", user.file("link")).unwrap();
    for options in [
        "--out x=usual",
        "--out x=usual-journal",
        "--store new --out x=usual",
        "--store new --out x=./link",
        "--store link --out x=new",
        "--store new --dump-pm4 new",
        "--store new --trace new",
    ] {
        user.run(&format!("{SCAL} {options}"))
            .assert_refused(2, &["the store itself"]);
    }
    assert!(files(&user).is_empty());
}

#[test]
fn no_output_replaces_a_job_a_shader_or_an_include_that_the_command_reads() {
    let user = User::new();
    write_job(&user, "");
    let names = ["k.toml", "k.comp", "k.glsl"].map(|file| names(&user, file));
    let before = files(&user);
    for name in names.as_flattened() {
        let mut commands = vec![
            format!("run k.toml --out y={name}"),
            format!("probe k.toml --trace {name}"),
            format!("tune k.toml --dump-pm4 {name}"),
            format!("explain k.toml --dump-pm4 {name}"),
        ];
        if !name.ends_with("toml") {
            commands.push(format!("compile k.comp --target gfx1100 -o {name}"));
        }
        for command in commands {
            user.run(&command)
                .assert_refused(2, &["would overwrite", name]);
        }
    }
    user.run("init k.comp -o soft-k.toml")
        .assert_refused(2, &["exists"]);
    assert!(files(&user) == before);
}

#[test]
fn an_array_may_replace_the_one_array_that_was_read_but_not_an_archive() {
    let user = User::new();
    user.numpy(
        "np.save('x', np.ones(2, 'f4')); np.savez(open('all', 'wb'), a=np.ones(2, 'f4'), b=[1])",
    );
    let scal = "run scal --path cpu --set alpha=3";
    user.succeed(&format!("{scal} --in x=x.npy --out x=x.npy"));
    user.run(&format!("{scal} --in x=all:a --out x=all"))
        .assert_refused(2, &["would overwrite all"]);
    user.run(&format!("{SCAL} --out x=o --dump-pm4 o"))
        .assert_refused(2, &["two outputs"]);
    user.numpy("assert list(np.load('x.npy')) == [3, 3] and len(np.load('all')) == 2");
}

#[test]
fn a_file_behind_standard_output_is_added_to() {
    let user = User::new();
    user.import(&fixture());
    fs::write(user.file("log"), "earlier\n").unwrap();
    let log = fs::File::options()
        .append(true)
        .open(user.file("log"))
        .unwrap();
    checked(user.command("results export -o /dev/stdout").stdout(log));
    let log = fs::read_to_string(user.file("log")).unwrap();
    assert!(log.starts_with("earlier\n{\"schema\""), "{log}");
}

#[test]
fn ctrl_c_during_a_write_leaves_the_old_file_and_nothing_else() {
    let user = User::new();
    let folder = user.file("out");
    fs::create_dir(&folder).unwrap();
    let entries = || fs::read_dir(&folder).unwrap().flatten();
    let is_writing = || entries().any(|it| it.metadata().is_ok_and(|it| it.len() > 100));
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        fs::write(folder.join("x.npy"), "precious").unwrap();
        let mut command = user.command("run scal --shape n=4000000 --path cpu --out x=out/x.npy");
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();
        while !is_writing() {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        let (status, left) = (
            child.wait().unwrap(),
            fs::read(folder.join("x.npy")).unwrap(),
        );
        // On a busy host the write may finish before the signal comes.
        let was_stopped = status.signal() == Some(signal as i32) && left == b"precious";
        assert!(was_stopped || left.len() > 16_000_000, "{status}");
        assert_eq!(entries().count(), 1);
    }
}

#[test]
#[ignore = "needs the right to mount in a user namespace"]
fn a_full_disk_under_the_caches_stops_nothing_and_blames_nobody() {
    let user = User::new();
    write_job(&user, "expect = 2");
    let script = "mkdir -p cache; mount -t tmpfs -o size=64k tmpfs cache || exit
        cat /dev/zero >cache/full 2>/dev/null; \"$0\" probe k.toml --samples 3 --json";
    let mut command = user.program("unshare");
    command.args(["-rm", "sh", "-c", script, env!("CARGO_BIN_EXE_gpuderby")]);
    let race: serde_json::Value = serde_json::from_str(&checked(&mut command)).unwrap();
    for name in ["direct", "vulkan", "opengl", "opengl-spirv"] {
        assert_eq!(crate::support::path(&race, name)["status"], "ok", "{name}");
    }
    assert_eq!(user.query("SELECT count(*) FROM blames"), [["0"]]);
}

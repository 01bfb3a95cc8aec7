//! The simulated `/dev` and `/sys`, in this process and in others under `LD_PRELOAD`.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use gpuderby_sim::{Inspector, SpecError};

use super::client::*;

fn library() -> PathBuf {
    let tests = std::env::current_exe().unwrap();
    tests.with_file_name("libgpuderby_sim.so")
}

fn preloaded(spec: &str, temporary: &Path, command: &[&str]) -> Output {
    let mut child = Command::new(command[0]);
    child
        .args(&command[1..])
        .env("LD_PRELOAD", library())
        .env("GPUDERBY_SIM", spec)
        .env("TMPDIR", temporary);
    child
        .output()
        .unwrap_or_else(|error| panic!("{} is not installed: {error}", command[0]))
}

fn printed(spec: &str, command: &[&str]) -> String {
    let output = preloaded(spec, tempfile::tempdir().unwrap().path(), command);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && !errors.contains("gpuderby-sim:"),
        "{errors}"
    );
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn drmdevice_lists_both_gpus_of_a_host() {
    let listing = printed("gfx1100+gfx1036,display", &["drmdevice"]);
    for part in [
        "Devices reported 2",
        "renderD128",
        "device_id     744c",
        "renderD129",
        "device_id     164e",
    ] {
        assert!(listing.contains(part), "{part} is not in {listing}");
    }
}

#[test]
fn vulkaninfo_lists_the_chips_under_radv() {
    let listing = printed("gfx900+gfx1030", &["vulkaninfo", "--summary"]);
    assert!(
        listing.contains("RADV VEGA10") && listing.contains("RADV NAVI21"),
        "{listing}"
    );
}

#[test]
fn every_hook_passes_its_call_through_until_a_host_is_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let output = |command: &mut Command| {
        let output = command.current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    fs::write(folder.path().join("file"), "bytes").unwrap();
    std::os::unix::fs::symlink("file", folder.path().join("link")).unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sim/node/calls.c");
    output(Command::new("cc").args([source, "-o", "calls"]));
    let calls = || {
        let mut command = Command::new(folder.path().join("calls"));
        command.args(["file", "link", "missing", "", "/dev/dri", "/sys/class/drm"]);
        command.env_remove("GPUDERBY_SIM");
        command
    };

    let unhooked = output(&mut calls());
    let mut hooked = calls();
    assert_eq!(output(hooked.env("LD_PRELOAD", library())), unhooked);
    assert_eq!(output(hooked.env("GPUDERBY_SIM", "")), unhooked);
    assert_ne!(output(hooked.env("GPUDERBY_SIM", "gfx900")), unhooked);

    let listing = ["--dynamic", "--defined-only", "--just-symbols"];
    let hooks = output(Command::new("nm").args(listing).arg(library()));
    let is_called = |hook: &&str| {
        unhooked
            .lines()
            .any(|it| it.split(' ').next() == Some(hook))
    };
    let (called, missed): (Vec<_>, Vec<_>) = hooks.lines().partition(is_called);
    assert!(called.contains(&"ioctl") && missed.is_empty(), "{missed:?}");
}

#[test]
fn a_mistyped_host_is_reported_and_shows_no_gpu() {
    let output = preloaded(
        "gfx42",
        tempfile::tempdir().unwrap().path(),
        &["ls", "/dev/dri"],
    );
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        errors.starts_with("gpuderby-sim: ")
            && errors.contains("`gfx42`")
            && output.stdout.is_empty(),
        "{errors}"
    );
}

#[test]
fn the_tree_of_a_killed_process_is_removed_by_the_next() {
    let temporary = tempfile::tempdir().unwrap();
    let left = || fs::read_dir(&temporary).unwrap().count();
    preloaded(
        "gfx900",
        temporary.path(),
        &["sh", "-c", "test -e /dev/dri && kill -9 $$"],
    );
    assert_eq!(left(), 1);
    assert_eq!(
        preloaded("gfx900", temporary.path(), &["ls", "/dev/dri"]).stdout,
        b"card0\nrenderD128\n"
    );
    assert_eq!(left(), 0);
}

#[test]
fn a_node_is_a_character_device_by_path_and_by_any_descriptor() {
    let client = Client::open("gfx90c");
    let duplicate = client.file.try_clone().unwrap();
    for status in [
        fs::metadata("/dev/dri/renderD129").unwrap(),
        duplicate.metadata().unwrap(),
    ] {
        assert!(status.file_type().is_char_device());
        assert_eq!(status.rdev(), libc::makedev(226, 129));
    }
    drop(client);
    assert_eq!(Inspector::of(&duplicate).unwrap().counters().contexts, 1);
    assert!(Inspector::of(tempfile::tempfile().unwrap()).is_none());
    let device = fs::canonicalize("/sys/class/drm/renderD129/device").unwrap();
    assert!(
        device.starts_with("/sys/devices")
            && fs::read_to_string(device.join("vendor")).unwrap() == "0x1002\n"
    );
}

#[test]
fn the_driver_names_the_simulator() {
    let (client, mut name, mut description) = (Client::open("gfx900"), [0_u8; 6], [0_u8; 64]);
    let request = [
        0,
        0,
        6,
        name.as_mut_ptr() as u64,
        0,
        0,
        64,
        description.as_mut_ptr() as u64,
    ];
    assert_eq!(client.ioctl(0xc040_6400, request).unwrap()[0], pair(3, 61));
    assert!(name == *b"amdgpu" && String::from_utf8_lossy(&description).contains("gpuderby-sim"));
}

#[test]
fn only_a_gpu_with_a_display_has_a_connected_connector() {
    let status =
        |spec| fs::read_to_string(format!("/sys/class/drm/card{}-DP-1/status", gpu(spec))).unwrap();
    assert_eq!(
        ["gfx1036,display", "gfx1036"].map(status),
        ["connected\n", "disconnected\n"]
    );
}

#[test]
fn a_denied_node_can_be_seen_but_not_opened() {
    let path = node_path("gfx1100,denied");
    assert_eq!(
        fs::File::open(&path).unwrap_err().raw_os_error(),
        Some(libc::EACCES)
    );
    assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o660);
}

#[test]
fn a_process_simulates_one_host() {
    gpu("gfx900");
    assert!(matches!(
        gpuderby_sim::activate("gfx900"),
        Err(SpecError::AlreadyActive(_))
    ));
}

#[test]
fn closed_files_leave_no_descriptor_behind() {
    let script = "for round in 1 2 3; do exec 3<>/dev/dri/renderD128; exec 3>&-; done; ls -l /proc/$$/fd; true";
    assert!(!printed("gfx900", &["bash", "-c", script]).contains("memfd"));
}

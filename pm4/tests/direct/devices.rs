//! Finding, opening and refusing GPUs.

use std::process::Command;

use gpuderby_pm4::*;

use crate::host::{self, simulated};
use crate::rig::*;

fn open(spec: &str, ring: Ring) -> Option<Result<Device>> {
    Some(Device::open(
        &simulated(spec)?,
        DeviceOptions::default().ring(ring),
    ))
}

#[test]
fn nodes_are_listed_by_pci_address_even_when_they_cannot_be_opened() {
    let Some((desktop, denied)) = simulated("gfx1036,display").zip(simulated("gfx1100,denied"))
    else {
        return;
    };
    assert!(render_nodes().is_sorted_by_key(|node| node.pci_address.unwrap()));
    assert_eq!(
        (desktop.drives_display, denied.drives_display),
        (Some(true), Some(false))
    );
    assert!(denied.is_amdgpu());
    assert_eq!(
        (denied.vendor_id, denied.device_id),
        (Some(0x1002), Some(0x744C))
    );
}

#[test]
fn each_chip_is_identified_despite_its_version_numbers() {
    for &spec in host::WORKING {
        on_simulated(spec, DeviceOptions::default(), |rig, inspector| {
            let info = rig.info();
            assert_eq!(info.chip.name(), inspector.chip());
            assert_eq!(
                info.is_apu,
                ["gfx90c", "gfx1036", "gfx1151"].contains(&spec)
            );
            assert!(
                info.description.contains("gpuderby-sim") && info.warnings.is_empty(),
                "{info:?}"
            );
            assert_eq!(inspector.counters().submissions, 0);
        });
    }
}

#[test]
fn an_old_kernel_works_with_a_warning() {
    on_simulated("gfx1030,drm=3.42", DeviceOptions::default(), |rig, _| {
        assert_eq!(rig.info().chip.name(), "gfx1030");
        assert!(rig.info().warnings[0].contains("cannot report GPU page faults"));
        let (mut batch, counter) = rig.counter(Memory::Device);
        batch.submit().unwrap();
        assert_eq!(words(&counter), [1; 64]);
    });
}

#[test]
fn no_permission_names_the_node_its_group_and_the_new_login() {
    let Some(opened) = open("gfx1100,denied", Ring::Compute) else {
        return;
    };
    let error = opened.unwrap_err();
    let Error::PermissionDenied { node, group, .. } = &error else {
        panic!("{error}")
    };
    assert_says(
        &error,
        &[
            node.to_str().unwrap(),
            &format!("group `{group}`"),
            "log in again",
        ],
    );
}

#[test]
fn what_cannot_be_driven_is_refused_by_name() {
    for (spec, reason) in [
        ("gfx1201,gc=12.5.0", "unknown chip (GC 12.5.0)"),
        ("gfx1030,drm=3.26", "interface is 3.26"),
        ("gfx1100,user-queues-only", "no compute ring"),
        ("gfx1010,gc=10.1.3", "compute ring of gfx1013 is broken"),
    ] {
        let Some(opened) = open(spec, Ring::Compute) else {
            return;
        };
        let error = opened.unwrap_err();
        assert!(matches!(error, Error::UnsupportedDevice(_)), "{error}");
        assert_says(&error, &["/dev/dri/renderD", reason]);
    }
    assert!(open("gfx1010,gc=10.1.3", Ring::Gfx).is_some_and(|opened| opened.is_ok()));
}

#[test]
fn the_dump_lists_each_submission_in_a_form_that_decodes() {
    let file = tempfile::NamedTempFile::new().unwrap();
    on_simulated(
        "gfx1201",
        DeviceOptions::default().dump(file.reopen().unwrap()),
        |rig, inspector| {
            let (mut batch, counter) = rig.counter(Memory::Device);
            (0..2).for_each(|_| _ = batch.submit().unwrap());
            assert_eq!(words(&counter), [2; 64]);

            let dump = std::fs::read_to_string(file.path()).unwrap();
            assert_eq!(
                dump.matches("# CS (gfx1201)").count() as u64,
                inspector.counters().submissions
            );
            assert_eq!(dump.matches("; DISPATCH_DIRECT").count(), 2);
            assert_eq!(decode(dump.as_bytes(), None).unwrap(), dump);
        },
    );
}

/// The child's one GPU, which its environment provides, stands in for hardware.
#[test]
fn a_named_test_device_gets_the_conformance_tests_and_no_fault() {
    let run = |device| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--nocapture", "conformance::a_nop", "faults::"]);
        child
            .env("GPUDERBY_SIM", "gfx900+gfx1151")
            .env(host::TEST_DEVICE, device)
            .output()
            .unwrap()
    };
    for device in ["1", "00f0:04:00.0"] {
        let output = run(device);
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && log.contains("gfx1151 at") && !log.contains("gfx900"),
            "{log}"
        );
        assert!(
            log.contains("skipped") && !log.contains("gpuderby-sim:"),
            "{log}"
        );
    }
    assert!(!run("2").status.success());
}

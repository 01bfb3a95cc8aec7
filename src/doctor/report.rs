//! The file for a bug report. It names no user, no host and no folder of theirs.
//!
//! All but its packets are `#` lines, so `gpuderby decode` reads it.

use super::{Diagnosis, Examination};

pub(super) fn compose(examination: &Examination, diagnosis: &Diagnosis, packets: &str) -> String {
    let Examination {
        node,
        ring,
        device,
        passed,
        ..
    } = examination;
    let id = |id: Option<u16>| id.map_or("unknown".into(), |id| format!("{id:04x}"));
    let display = node
        .drives_display
        .map_or("unknown", |connected| if connected { "yes" } else { "no" });
    let mut lines = vec![
        format!(
            "gpuderby {} on {}: doctor failed",
            env!("CARGO_PKG_VERSION"),
            std::env::consts::ARCH
        ),
        format!("step: {}", diagnosis.step),
        format!("error: {}", diagnosis.error),
        format!("likely cause: {}", diagnosis.likely_cause),
        format!(
            "PCI id: {}:{}, ring: {ring}, display: {display}",
            id(node.vendor_id),
            id(node.device_id)
        ),
    ];
    match device {
        Some(info) => {
            let ([gc_major, gc_minor, gc_revision], (major, minor, patch)) =
                (info.gc_version, info.drm_version);
            let mib = |bytes: u64| bytes >> 20;
            lines.extend([
                format!(
                    "chip: {}, GC {gc_major}.{gc_minor}.{gc_revision}, APU: {}",
                    info.chip, info.is_apu
                ),
                format!(
                    "compute units: {}, shader engines: {}",
                    info.compute_units, info.shader_engines
                ),
                format!(
                    "MiB of VRAM: {}, visible: {}, GTT: {}",
                    mib(info.vram_bytes),
                    mib(info.visible_vram_bytes),
                    mib(info.gtt_bytes)
                ),
                format!(
                    "versions and feature versions of the ME firmware: {:?}, of the ring's: {:?}",
                    info.firmware, info.ring_firmware
                ),
                format!(
                    "Linux {}, amdgpu {major}.{minor}.{patch}, {}",
                    info.kernel_release, info.description
                ),
            ]);
            lines.extend(
                info.warnings
                    .iter()
                    .map(|warning| format!("warning: {warning}")),
            );
        }
        None => {
            let release = std::fs::read_to_string("/proc/sys/kernel/osrelease");
            lines.push(format!(
                "Linux {}",
                release.as_deref().map_or("of unknown release", str::trim)
            ));
        }
    }
    lines.extend(
        passed
            .iter()
            .map(|(step, observed)| format!("passed {step}: {observed}")),
    );
    lines.push(
        if packets.is_empty() {
            "The step sent no packets."
        } else {
            "The packets of the step:"
        }
        .into(),
    );
    lines
        .iter()
        .map(|line| format!("# {line}\n"))
        .collect::<String>()
        + packets
}

//! Checking any program, with the simulator preloaded into it and its children.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::process::Command;

use gpuderby_sim::Finding;
use serde_json::json;

use super::report::{Item, Report};
use crate::failure::Failure;
use crate::{child, steering};

/// A job that nobody waits for stays queued this long. A race between two submissions shows only
/// if the first is still in flight when the second is made.
const LATENCY: &str = "latency-ms=100";

/// Runs `words` on the simulated `host`. With `keeps_stdout`, their output goes to standard error.
pub fn check(host: &str, words: &[OsString], keeps_stdout: bool) -> Result<Report, Failure> {
    let lost = |error: io::Error| Failure::incomplete(format!("cannot keep the findings: {error}"));
    // The program may change its directory.
    let parent = std::path::absolute(std::env::temp_dir()).map_err(lost)?;
    let folder = tempfile::TempDir::with_prefix_in("gpuderby-check-", parent).map_err(lost)?;
    let [findings, jobs] = ["findings", "jobs"].map(|name| folder.path().join(name));
    // A program that deletes these must not pass for clean.
    (fs::write(&findings, "").and_then(|()| fs::write(&jobs, ""))).map_err(lost)?;

    let mut command = Command::new(&words[0]);
    (command.args(&words[1..]))
        .env("GPUDERBY_SIM_FINDINGS", &findings)
        .env("GPUDERBY_SIM_JOBS", &jobs);
    let _simulator = steering::to_simulator(&mut command, &with_latency(host), folder.path())?;
    if keeps_stdout {
        command.stdout(io::stderr());
    }
    let ending = child::run(&mut command)?;

    let findings = fs::read_to_string(findings).and_then(|text| Finding::parse_lines(&text));
    let jobs = fs::read_to_string(jobs).map_err(lost)?;
    let dispatches = jobs.lines().flat_map(str::parse::<u64>).sum();
    let mut report = Report::new(host);
    report.dispatches = dispatches;
    for finding in findings.map_err(lost)? {
        match &*finding.rule {
            "not-simulated" | "simulator-bug" => report.gaps.push(finding.to_string()),
            _ => report.findings.push(item(&finding)),
        }
    }
    let name = words[0].display();
    if dispatches == 0 && report.is_empty() {
        let hint = match jobs.is_empty() {
            true => {
                ". It needs ROCm or Mesa's drivers for Radeons, in a version that knows the chip"
            }
            false => "",
        };
        (report.gaps).push(format!("{name} ran no dispatch on the simulated GPU{hint}"));
    }
    (report.gaps).extend(ending.complaint().map(|how| format!("{name} {how}")));
    Ok(report)
}

/// A latency that the user gave comes later, and so counts.
fn with_latency(host: &str) -> String {
    let gpus = host.split('+').map(|gpu| {
        let mut words = Vec::from_iter(gpu.split(','));
        words.insert(1, LATENCY);
        words.join(",")
    });
    Vec::from_iter(gpus).join("+")
}

fn item(finding: &Finding) -> Item {
    let mut details = Vec::from_iter(finding.location.iter().map(|it| format!("at {it}")));
    details.extend(finding.accesses.iter().map(ToString::to_string));
    details.extend(finding.dispatch.iter().map(|it| {
        format!(
            "in dispatch {}: kernel {}, {:?} groups of {:?}",
            it.ordinal, it.kernel, it.groups, it.group_size
        )
    }));
    let outcome = match (finding.fatal, finding.can_change_answer) {
        (true, _) => ", and it stopped its submission",
        (false, false) => ", and could not change the answer of this run",
        (false, true) => "",
    };
    let whole = finding.to_string();
    Item {
        headline: format!("{}: {}", finding.rule, finding.message),
        details,
        seen: (finding.count, outcome),
        json: json!({
            "rule": finding.rule,
            "message": whole.split_once(": ").map_or(&*whole, |(_, rest)| rest),
            "step": null,
            "source": null,
            "count": finding.count,
            "can_change_answer": finding.can_change_answer,
            "fatal": finding.fatal,
            "dispatch": finding.dispatch,
            "location": finding.location,
            "accesses": finding.accesses,
        }),
    }
}

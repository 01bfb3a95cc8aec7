//! Checking a job, whose kernels we compile ourselves and so can name by their lines.

use std::time::Duration;

use gpuderby::engine::Check;
use gpuderby::exec::Workers;
use gpuderby::job::Job;
use gpuderby::ops::{Finding, Severity};
use serde_json::json;

use super::report::{Item, Report};
use crate::failure::Failure;
use crate::options::WorkOptions;
use crate::{console, device};

pub fn check(host: &str, file: &str, what: &WorkOptions) -> Result<Report, Failure> {
    if !Job::is_named_by(file.as_ref()) {
        return Err(Failure::usage(format!(
            "{file} is not a job file, whose name ends in .toml: `gpuderby init` writes one for a kernel, \
             and a program goes after `--`"
        )));
    } else if what.has_outputs() {
        return Err(Failure::usage("check saves no output: leave out --out"));
    }
    let work = what.work(file)?;
    let workers = Workers {
        // The simulator's watchdog ends a kernel that loops for ever.
        deadline: Duration::from_hours(24),
        ..device::workers()?
    };
    let checks = console::with_bar(file, || Check::all(&work, &workers, host));
    let mut report = Report::new(host);
    let mut findings = Vec::new();
    for check in checks.map_err(Failure::incomplete)? {
        report.dispatches += check.coverage.dispatches;
        if check.gap.is_none() && !check.is_whole() {
            let (checked, all) = (check.coverage.groups_checked, check.coverage.groups);
            (report.gaps).push(format!("only {checked} of {all} work-groups were checked"));
        }
        report.gaps.extend(check.gap);
        // Rival sources of one step share the other steps.
        for finding in check.findings {
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
    }
    if report.dispatches == 0 && report.gaps.is_empty() {
        report.gaps.push(format!("{file} ran no dispatch"));
    }
    let (allowed, others): (Vec<_>, _) = findings
        .iter()
        .partition(|it| it.severity == Severity::Allowed);
    report.notes.extend(allowed.iter().map(ToString::to_string));
    report.findings.extend(others.into_iter().map(item));
    Ok(report)
}

fn item(finding: &Finding) -> Item {
    let can_change_answer = finding.severity != Severity::Note;
    let seen = match can_change_answer {
        true => "",
        false => ", and could not change the answer of this run",
    };
    Item {
        headline: finding.summary.clone(),
        details: finding.details.clone(),
        seen: (finding.count, seen),
        json: json!({
            "rule": finding.rule,
            "message": finding.to_string(),
            "step": finding.step,
            "source": finding.source,
            "count": finding.count,
            "can_change_answer": can_change_answer,
        }),
    }
}

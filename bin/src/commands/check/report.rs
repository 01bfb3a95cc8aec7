//! A check's findings and verdict, as text and as JSON.

use gpuderby_sim::Finding;
use serde_json::{Value, json};

use crate::console;
use crate::failure::Failure;

pub struct Report {
    host: String,
    dispatches: u64,
    /// What is wrong with the work.
    findings: Vec<Finding>,
    /// Why part of the work went unchecked.
    pub gaps: Vec<String>,
}

impl Report {
    pub fn new(host: &str, dispatches: u64, mut findings: Vec<Finding>) -> Self {
        let is_ours = |it: &mut Finding| ["not-simulated", "simulator-bug"].contains(&&*it.rule);
        let gaps = findings.extract_if(.., is_ours).map(|it| it.to_string());
        Self {
            host: host.into(),
            dispatches,
            gaps: gaps.collect(),
            findings,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.findings.is_empty() && self.gaps.is_empty()
    }

    /// Prints it, and fails unless it is clean. Text goes to standard error, after a program's own.
    pub fn deliver(self, as_json: bool) -> Result<(), Failure> {
        let work = format!(
            "{} on sim:{}",
            counted(self.dispatches, "dispatch", "dispatches"),
            self.host
        );
        let found = counted(self.findings.len() as u64, "finding", "findings");
        let (verdict, outcome) = if !self.findings.is_empty() {
            ("findings", Err(Failure::work(format!("{found} in {work}"))))
        } else if !self.gaps.is_empty() {
            let summary = format!("the check is incomplete, with no finding in {work}");
            ("incomplete", Err(Failure::incomplete(summary)))
        } else {
            ("clean", Ok(()))
        };
        if as_json {
            console::print_json(&json!({
                "verdict": verdict,
                "device": format!("sim:{}", self.host),
                "dispatches": self.dispatches,
                "findings": Vec::from_iter(self.findings.iter().map(to_json)),
                "incomplete": self.gaps,
            }))?;
        } else {
            (self.findings.iter()).for_each(|finding| console::relay(to_text(finding)));
            self.gaps.iter().for_each(console::note);
        }
        outcome.inspect(|()| console::note(format_args!("no finding in {work}")))
    }
}

fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn to_text(finding: &Finding) -> String {
    let mut lines = vec![format!("{}: {}", finding.rule, finding.message)];
    lines.extend(finding.location.iter().map(|it| format!("  at {it}")));
    lines.extend(finding.accesses.iter().map(|it| format!("  {it}")));
    lines.extend(finding.dispatch.iter().map(|it| {
        format!(
            "  in dispatch {}: kernel {}, {:?} groups of {:?}",
            it.ordinal, it.kernel, it.groups, it.group_size
        )
    }));
    let mut seen = format!("  seen {}", counted(finding.count, "time", "times"));
    if finding.fatal {
        seen += ", and it stopped its submission";
    } else if !finding.can_change_answer {
        seen += ", and could not change the answer of this run";
    }
    lines.push(seen);
    lines.join("\n")
}

fn to_json(finding: &Finding) -> Value {
    let whole = finding.to_string();
    let message = whole.split_once(": ").map_or(&*whole, |(_, rest)| rest);
    json!({
        "rule": finding.rule,
        "message": message,
        "step": null,
        "source": null,
        "count": finding.count,
        "can_change_answer": finding.can_change_answer,
        "fatal": finding.fatal,
        "dispatch": finding.dispatch,
        "location": finding.location,
        "accesses": finding.accesses,
    })
}

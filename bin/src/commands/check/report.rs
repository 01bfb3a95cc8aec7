//! A check's findings and verdict, as text and as JSON.

use gpuderby::terminal::printable;
use serde_json::{Value, json};

use crate::console;
use crate::failure::Failure;

/// One finding, ready to print.
pub struct Item {
    pub headline: String,
    pub details: Vec<String>,
    /// How often, and what came of it.
    pub seen: (u64, &'static str),
    pub json: Value,
}

#[derive(Default)]
pub struct Report {
    host: String,
    pub dispatches: u64,
    /// What is wrong with the work.
    pub findings: Vec<Item>,
    /// The findings that a job allows.
    pub notes: Vec<String>,
    /// Why part of the work went unchecked.
    pub gaps: Vec<String>,
}

impl Report {
    pub fn new(host: &str) -> Self {
        Self {
            host: host.into(),
            ..Self::default()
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
                "findings": Vec::from_iter(self.findings.iter().map(|it| &it.json)),
                "notes": self.notes,
                "incomplete": self.gaps,
            }))?;
        } else {
            (self.findings.iter()).for_each(|finding| console::relay(to_text(finding)));
            self.notes.iter().chain(&self.gaps).for_each(console::note);
        }
        outcome.inspect(|()| console::note(format_args!("no finding in {work}")))
    }
}

fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn to_text(item: &Item) -> String {
    let seen = format!(
        "seen {}{}",
        counted(item.seen.0, "time", "times"),
        item.seen.1
    );
    let lines = [&item.headline]
        .into_iter()
        .chain(&item.details)
        .chain([&seen]);
    Vec::from_iter(lines.map(|line| printable(line))).join("\n  ")
}

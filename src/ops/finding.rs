//! What an audit finds wrong with a user's kernels.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One broken rule, with all its repeats. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// The rule's name, such as `shared-race`.
    pub rule: String,
    /// What is wrong.
    pub summary: String,
    /// The memory, and each access to it.
    pub details: Vec<String>,
    /// The name of the step in which it happened.
    pub step: Option<String>,
    /// Its place in the source, as `FILE:LINE`.
    pub source: Option<String>,
    /// How often it happened.
    pub count: u64,
    /// What follows from it.
    pub severity: Severity,
}

/// What follows from a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Severity {
    /// The job's author has judged it harmless.
    Allowed,
    /// It cannot change the answer on a Radeon.
    Note,
    /// The answer may not be the one that the kernel describes.
    Wrong,
    /// The kernel could fault or hang a GPU.
    Unsafe,
}

impl Finding {
    /// The rules that a job can allow.
    pub const ALLOWABLE: [&str; 6] = [
        "shared-race",
        "buffer-race",
        "divergent-barrier",
        "missing-wait",
        "undefined-value",
        "out-of-bounds",
    ];

    /// Something that happened once, at no known place.
    pub fn new(rule: &str, severity: Severity, summary: String) -> Self {
        Self {
            rule: rule.into(),
            summary,
            details: Vec::new(),
            step: None,
            source: None,
            count: 1,
            severity,
        }
    }

    /// Heeds a job's `allow`, which cannot make a kernel safe.
    pub(crate) fn excuse(&mut self, allowed: &[String]) {
        if self.severity != Severity::Unsafe && allowed.contains(&self.rule) {
            self.severity = Severity::Allowed;
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        (self.details.iter()).try_for_each(|detail| write!(f, "; {detail}"))?;
        match self.severity {
            Severity::Allowed => f.write_str("; the job allows it"),
            _ => Ok(()),
        }
    }
}

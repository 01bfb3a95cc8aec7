//! What the simulator sees in this process. Only the program links one, and lends its eyes to its workers.

use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Effort;
use crate::ops::{Finding, Severity};
use crate::path::PathError;

static SPY: OnceLock<&dyn Spy> = OnceLock::new();

/// Calls a function, and tells what the simulator saw meanwhile.
pub trait Spy: Sync {
    /// The ioctls that it served, and the time inside them.
    fn ioctls(&self, action: &mut dyn FnMut()) -> (u64, Duration);
    /// The broken rules, and how much work was checked. From the first call on, it prints no hazard itself.
    fn hazards(&self, action: &mut dyn FnMut()) -> (Vec<Hazard>, Coverage);
    /// Each dispatch, in order.
    fn dispatches(&self, action: &mut dyn FnMut()) -> Vec<Effort>;
}

/// A broken rule, in the machine's terms.
pub struct Hazard {
    /// With no step, source or details yet.
    pub finding: Finding,
    /// How many dispatches the function had begun before the one that broke it.
    pub dispatch: Option<usize>,
    /// What was touched.
    pub place: Option<String>,
    /// Its address, if it is in a buffer.
    pub address: Option<u64>,
    /// The earlier one first.
    pub accesses: Vec<Access>,
}

/// One instruction, as one wave ran it.
pub struct Access {
    /// Who did what.
    pub deed: String,
    /// Its disassembly and its place.
    pub instruction: String,
    /// Its distance in bytes from the kernel's entry.
    pub offset: i64,
}

/// How much of some work the simulator has checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// The dispatches that ran.
    pub dispatches: u64,
    /// The work-groups of those dispatches.
    pub groups: u64,
    /// Those of them that were checked to their end.
    pub groups_checked: u64,
    /// The instructions that their waves ran.
    pub instructions: u64,
}

/// What came of an [audit](crate::ops::Op::audit).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Audit {
    /// In the order found.
    pub findings: Vec<Finding>,
    /// How much was checked for hazards, if the simulator watched.
    pub coverage: Option<Coverage>,
    /// Why the work did not run to its end.
    pub failure: Option<PathError>,
}

impl Audit {
    /// Fails if the work did, or if a finding is more than a note.
    pub fn verdict(&self) -> Result<(), PathError> {
        let first = |severity| self.findings.iter().find(|it| it.severity == severity);
        let dangerous = first(Severity::Unsafe).map(|it| PathError::Failed(it.to_string()));
        let wrong = first(Severity::Wrong).map(|it| PathError::Wrong(it.to_string()));
        (self.failure.clone().or(dangerous).or(wrong)).map_or(Ok(()), Err)
    }
}

pub(super) fn employ(spy: &'static dyn Spy) {
    SPY.get_or_init(|| spy);
}

pub(super) fn get() -> Option<&'static dyn Spy> {
    SPY.get().copied()
}

/// Calls a function under the simulator's eyes, if this process has them.
pub(super) fn watch<T>(action: impl FnOnce() -> T) -> (T, Vec<Hazard>, Option<Coverage>) {
    let (mut action, mut result) = (Some(action), None);
    let mut call = || result = action.take().map(|action| action());
    let seen = get().map(|spy| spy.hazards(&mut call));
    if seen.is_none() {
        call();
    }
    let (hazards, coverage) = seen.unzip();
    let result = result.expect("a spy calls its function once");
    (result, hazards.unwrap_or_default(), coverage)
}

/// Fails if the simulator saw a hazard that can change the answer, and the job does not allow it.
pub(super) fn refuse(hazards: Vec<Hazard>, allowed: &[String]) -> Result<(), PathError> {
    for mut hazard in hazards {
        hazard.finding.excuse(allowed);
        if hazard.finding.severity == Severity::Wrong {
            let accesses = hazard.accesses.iter();
            let accesses = accesses.map(|it| format!("{} ({})", it.deed, it.instruction));
            let place = hazard.place.map(|place| format!("at {place}"));
            hazard.finding.details = place.into_iter().chain(accesses).collect();
            return Err(PathError::Wrong(hazard.finding.to_string()));
        }
    }
    Ok(())
}

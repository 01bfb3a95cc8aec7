//! Holds the answers to a job against each other, where its user expects none.
//!
//! Nothing says which of two answers is right. Speed does not, and nor does a majority: paths share
//! compilers, and so share faults. So a disagreement puts every candidate out of the race.

use serde::Serialize;

use super::entrant::Entrant;
use super::outcome::{Outcome, Status};
use crate::ops::{Job, Work};

/// What an answer was checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// A built-in operation's `f64` reference.
    Reference,
    /// What the job expects, for every output.
    Expect,
    /// Other candidates' answers.
    Paths,
}

/// The path, and its source if the job has several.
fn name(outcome: &Outcome, all: &[Entrant]) -> String {
    let variant = outcome.variant_name();
    let is_other =
        |it: &Entrant| it.outcome.setup.is_some() && it.outcome.variant_name() != variant;
    match variant.as_ref().filter(|_| all.iter().any(is_other)) {
        Some(variant) => format!("{} {variant}", outcome.path),
        None => outcome.path.to_string(),
    }
}

/// Says what each right answer was checked against. If any two differ, gives the groups that agree.
pub(super) fn cross_check(job: &Job, entrants: &mut [Entrant]) -> Vec<Vec<String>> {
    let is_right = |&index: &usize| entrants[index].outcome.status == Status::Ok;
    let right = Vec::from_iter((0..entrants.len()).filter(is_right));
    if job.unexpected().is_empty() {
        (right.iter()).for_each(|&index| entrants[index].outcome.basis = Some(Basis::Expect));
        return Vec::new();
    }
    let names = Vec::from_iter(
        right
            .iter()
            .map(|&it| name(&entrants[it].outcome, entrants)),
    );
    let compare = |&ours: &usize| {
        let against = |(&theirs, name): (&usize, &String)| {
            let [ours, theirs] = [ours, theirs].map(|index| &entrants[index].outcome.outputs);
            job.compare(ours, theirs, &format!("{name} has"))
        };
        Vec::from_iter(right.iter().zip(&names).map(against))
    };
    let verdicts = Vec::from_iter(right.iter().map(compare));

    if verdicts.iter().flatten().all(Result::is_ok) {
        for (&index, errors) in right.iter().zip(verdicts) {
            let outcome = &mut entrants[index].outcome;
            outcome.basis = (right.len() > 1).then_some(Basis::Paths);
            let largest = errors.into_iter().flatten().fold(0.0, f64::max);
            outcome.max_error = outcome.max_error.map(|error| error.max(largest));
        }
        return Vec::new();
    }
    let mut camps: Vec<Vec<usize>> = Vec::new();
    for (place, own) in verdicts.iter().enumerate() {
        let agrees = |&other: &usize| own[other].is_ok() && verdicts[other][place].is_ok();
        match camps.iter_mut().find(|camp| camp.iter().all(agrees)) {
            Some(camp) => camp.push(place),
            None => camps.push(vec![place]),
        }
        // One that lies between two others may agree with both.
        let why = own.iter().find_map(|verdict| verdict.clone().err());
        let why = why.unwrap_or_else(|| "others differ from each other".into());
        entrants[right[place]].dispute(format!("the answers disagree: {why}"));
    }
    let named = |camp: Vec<usize>| camp.into_iter().map(|place| names[place].clone()).collect();
    camps.into_iter().map(named).collect()
}

/// Tells each right answer what its check leaves open.
pub(super) fn add_caveats(job: &Job, work: &Work, entrants: &mut [Entrant]) {
    let outcomes = entrants.iter_mut().map(|entrant| &mut entrant.outcome);
    for outcome in outcomes.filter(|outcome| outcome.status == Status::Ok) {
        if outcome.basis.is_none() {
            outcome.max_error = None;
            outcome.notes.extend(job.unexpected().into_iter().map(|name| format!(
                "{name} is unchecked: the job has no `expect` for it, and no other path ran to compare with"
            )));
        }
        let untouched = job.untouched(&work.inputs, &outcome.outputs).into_iter();
        (outcome.notes).extend(untouched.map(|name| format!("{name} ends exactly as it started")));
    }
}

//! Holds the answers to a job against each other, where its user expects none.
//!
//! Nothing says which of two answers is right. Speed does not, and nor does a majority: paths share
//! compilers, and so share faults. So a disagreement puts every candidate out of the race, and
//! agreement is evidence only between paths that are independent.

use serde::Serialize;

use super::check::Exam;
use super::entrant::Entrant;
use super::independence::are_independent;
use super::outcome::{Outcome, Status};

/// What an answer was checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// A built-in operation's `f64` reference.
    Reference,
    /// What the job expects, for every output.
    Expect,
    /// The answer of an independent path.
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

/// If any two answers to a job differ, takes all out of the race and gives the groups that agree.
pub(super) fn cross_check(exam: &Exam, entrants: &mut [Entrant]) -> Vec<Vec<String>> {
    let Some(job) = &exam.job else {
        return Vec::new();
    };
    let is_right = |&index: &usize| entrants[index].outcome.status == Status::Ok;
    let right = Vec::from_iter((0..entrants.len()).filter(is_right));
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

/// Says what each right answer to a job was checked against, and what that leaves open.
pub(super) fn conclude(exam: &Exam, entrants: &mut [Entrant]) {
    let Some((job, judge)) = exam.chain().job().zip(exam.job.as_ref()) else {
        return;
    };
    let outcomes = entrants.iter_mut().map(|entrant| &mut entrant.outcome);
    let mut right = Vec::from_iter(outcomes.filter(|outcome| outcome.status == Status::Ok));
    let witnesses = Vec::from_iter(
        right
            .iter()
            .flat_map(|it| Some((it.path, it.identity.clone()?))),
    );
    let open = job.outputs_without_expect();
    // They all agree, so one speaks for all.
    let vacuous = (right.first()).map_or(Vec::new(), |it| {
        judge.vacuous_outputs(&exam.inputs(), &it.outputs)
    });
    for (outcome, (path, identity)) in right.iter_mut().zip(&witnesses) {
        let is_seconded =
            (witnesses.iter()).any(|it| are_independent((*path, identity), (it.0, &it.1)));
        outcome.basis = match open.is_empty() {
            true => Some(Basis::Expect),
            false => (is_seconded && vacuous.is_empty()).then_some(Basis::Paths),
        };
        outcome.max_error = outcome.max_error.filter(|_| outcome.basis.is_some());
        let proves_nothing = |doubt| format!("{doubt}, so agreement on it proves nothing");
        outcome.notes.extend(vacuous.iter().map(proves_nothing));
        let lack = match witnesses.len() {
            1 => "no other path ran to compare with",
            _ => "the candidates that agree on it share a compiler",
        };
        let unchecked =
            |name| format!("{name} is not checked: the job has no `expect` for it, and {lack}");
        outcome
            .notes
            .extend(open.iter().filter(|_| !is_seconded).map(unchecked));
    }
}

//! Holds the answers to a job against each other, where its user expects none.
//!
//! Nothing says which of two answers is right. Speed does not, and nor does a majority: paths share
//! compilers, and so share faults. So a disagreement puts every candidate out of the race, and
//! agreement is evidence only between paths that are independent.

use std::collections::{BTreeSet, HashSet};

use super::entrant::Entrant;
use super::independence::are_independent;
use super::outcome::Outcome;
use super::verifier::Verifier;
use crate::kernel::needs::Needs;
use crate::ops::Basis;
use crate::path::PathError;
use crate::store::Status;
use crate::suggest::first_few;

/// The path, and its source if the job has several.
fn name(outcome: &Outcome, all: &[Entrant]) -> String {
    let variant = &outcome.variant;
    let is_other = |it: &Entrant| it.outcome.setup.is_some() && it.outcome.variant != *variant;
    match variant.as_ref().filter(|_| all.iter().any(is_other)) {
        Some(variant) => format!("{} {variant}", outcome.path),
        None => outcome.path.to_string(),
    }
}

/// The size of the subgroups in which a candidate runs the kernels that depend on it and set none.
fn chosen_subgroup_size(verifier: &Verifier, entrant: &Entrant) -> Option<u32> {
    let limits = entrant.context.as_ref().ok()?.limits()?;
    let plan = verifier.chain().plan(&entrant.choice, limits).ok()?;
    let shaders = HashSet::<_>::from_iter(plan.dispatches.iter().map(|it| &it.shader));
    (shaders
        .into_iter()
        .filter(|it| it.subgroup_size().is_none()))
    .filter_map(|shader| Needs::of(&shader.kernel().ok()?).ok())
    .find(Needs::has_subgroups)
    .and(limits.usual_subgroup_size())
}

/// What to add to a disagreement among these candidates, if their subgroups may be the cause.
fn subgroup_hint<'a>(verifier: &Verifier, entrants: impl Iterator<Item = &'a Entrant>) -> String {
    let sized = |it: &Entrant| Some((chosen_subgroup_size(verifier, it)?, it.choice.path.name()));
    let sizes = BTreeSet::from_iter(entrants.filter_map(sized));
    if sizes.first().map(|it| it.0) == sizes.last().map(|it| it.0) {
        return String::new();
    }
    let each = Vec::from_iter(sizes.iter().map(|(size, path)| format!("{size} on {path}")));
    format!(
        "; their subgroup sizes differ ({}), so the job may need `subgroup_size`",
        each.join(", ")
    )
}

/// If any two answers to a job differ, takes all out of the race and gives the groups that agree.
pub(super) fn cross_check(verifier: &Verifier, entrants: &mut [Entrant]) -> Vec<Vec<String>> {
    let is_right = |&index: &usize| entrants[index].outcome.status == Status::Ok;
    let right = Vec::from_iter((0..entrants.len()).filter(is_right));
    let names = Vec::from_iter(
        right
            .iter()
            .map(|&it| name(&entrants[it].outcome, entrants)),
    );
    let compare = |&ours: &usize| {
        let against = |(&theirs, name): (&usize, &String)| {
            let [ours, theirs] = [ours, theirs].map(|index| entrants[index].answer());
            verifier.compare(ours, theirs, &format!("{name} has"))
        };
        Vec::from_iter(right.iter().zip(&names).map(against))
    };
    let verdicts = Vec::from_iter(right.iter().map(compare));

    if verdicts.iter().flatten().all(Result::is_ok) {
        for (&index, errors) in right.iter().zip(verdicts) {
            let outcome = &mut entrants[index].outcome;
            let largest = errors.into_iter().flatten().fold(0.0, f64::max);
            outcome.record.max_error = outcome.max_error.map(|error| error.max(largest));
        }
        return Vec::new();
    }
    let hint = subgroup_hint(verifier, right.iter().map(|&it| &entrants[it]));
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (place, own) in verdicts.iter().enumerate() {
        let agrees = |&other: &usize| own[other].is_ok() && verdicts[other][place].is_ok();
        match groups.iter_mut().find(|group| group.iter().all(agrees)) {
            Some(group) => group.push(place),
            None => groups.push(vec![place]),
        }
        // One that lies between two others may agree with both.
        let why = own.iter().find_map(|verdict| verdict.as_ref().err());
        let why = why.map_or("others differ from each other", |it| &it.0);
        entrants[right[place]].note(Err(PathError::Wrong(format!(
            "the answers disagree: {why}{hint}"
        ))));
    }
    let named = |group: Vec<usize>| {
        group
            .into_iter()
            .map(|place| names[place].clone())
            .collect()
    };
    groups.into_iter().map(named).collect()
}

/// Says what each right answer was checked against, and what that leaves open.
pub(super) fn conclude(verifier: &Verifier, entrants: &mut [Entrant]) {
    // They all agree, so one speaks for all.
    let first = entrants.iter().find(|it| it.outcome.status == Status::Ok);
    let vacuous = first.map_or(Vec::new(), |it| verifier.vacuous_outputs(it.answer()));
    let outcomes = entrants.iter_mut().map(|entrant| &mut entrant.outcome);
    let mut right = Vec::from_iter(outcomes.filter(|outcome| outcome.status == Status::Ok));
    let witnesses = Vec::from_iter(
        right
            .iter()
            .flat_map(|it| Some((it.path, it.identity.clone()?))),
    );
    let open = verifier.chain().outputs_without_expect();
    for (outcome, (path, identity)) in right.iter_mut().zip(&witnesses) {
        let is_seconded =
            (witnesses.iter()).any(|it| are_independent((*path, identity), (it.0, &it.1)));
        outcome.basis = match open.is_empty() {
            true => Some(verifier.judge.basis()),
            false => (is_seconded && vacuous.is_empty()).then_some(Basis::Paths),
        };
        outcome.record.max_error = outcome.max_error.filter(|_| outcome.basis.is_some());
        let proves_nothing = |doubt| format!("{doubt}, so agreement on it proves nothing");
        outcome
            .notes
            .extend(first_few(vacuous.iter().map(proves_nothing)));
        let lack = match witnesses.len() {
            1 => "no other path ran to compare with",
            _ => "the candidates that agree on it share a compiler",
        };
        let unchecked =
            |name| format!("{name} is not checked: the job has no `expect` for it, and {lack}");
        outcome.notes.extend(first_few(
            open.iter().filter(|_| !is_seconded).map(unchecked),
        ));
    }
}

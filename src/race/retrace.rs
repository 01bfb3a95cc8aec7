//! Follows a job's unexpected answer back, a step at a time, beside a path whose answer is right.
//!
//! After each step the suspect is given the witness's bytes, so that both start the next from the same
//! inputs. The first step that then differs is at fault. If none does, only rounding has grown.

use super::entrant::Entrant;
use super::verifier::Verifier;
use crate::exec::{Action, Candidate};
use crate::job::StepOutputs;
use crate::ops::Op;
use crate::path::PathError;
use crate::store::Status;
use crate::tensor::slices;

/// The most that the steps may write in all, as every such byte is read back twice.
const MOST_BYTES: usize = 4 << 30;

/// Adds to an entrant's reason what the steps show, or lets it back into the race.
pub(super) fn retrace(entrants: &mut [Entrant], index: usize, verifier: &Verifier) -> Option<()> {
    let mut suspect = entrants[index].unexpected.take()?;
    let (chain, own) = (verifier.chain(), &entrants[index]);
    let (job, limits) = (chain.last().job()?, own.context.as_ref().ok()?.limits()?);
    let steps = job.step_outputs(&chain.configs(&own.choice, limits).pop()?, limits)?;
    let spans = steps.iter().flat_map(|step| &step.spans);
    let is_witness = |it: &Entrant| {
        (it.outcome.status, &it.outcome.variant) == (Status::Ok, &own.outcome.variant)
            && it.own_judge.is_none()
    };
    let witness = entrants.iter().position(is_witness);
    let witness =
        witness.filter(|_| spans.map(|it| it.bytes.len()).sum::<usize>() <= MOST_BYTES)?;
    let (reason, other) = (own.outcome.reason.clone()?, entrants[witness].choice.path);

    let right = &mut **entrants[witness].candidate.as_mut()?;
    let sequel = match first_difference(&mut *suspect, right, &steps, &format!("and {other} has"))
        .ok()?
    {
        Some(difference) => difference,
        None if job.lets_rounding_grow() => {
            // Run alone, the steps cannot race. The whole must give the same.
            let run = (0..steps.len()).map(Action::Run);
            let actions =
                Vec::from_iter([Action::Begin].into_iter().chain(run).chain([Action::End]));
            let answer = suspect
                .perform(&actions, &[])
                .and_then(|_| suspect.download());
            drop(suspect);
            let job =
                job.expecting_only(answer.ok()?.arrays, "its answer from one step at a time,");
            let own = &mut entrants[index];
            own.own_judge = Some(job.judge(&verifier.inputs()));
            own.qualify(None, &[], verifier);
            own.outcome.notes.extend((own.outcome.status == Status::Ok).then(|| format!(
                "{reason}. That is rounding which has grown: from the same inputs, every step agrees with {other}"
            )));
            return Some(());
        }
        None => format!("from the same inputs, every step agrees with {other}"),
    };
    entrants[index].outcome.record.reason = Some(format!("{reason}; {sequel}"));
    Some(())
}

fn first_difference(
    suspect: &mut dyn Candidate,
    witness: &mut dyn Candidate,
    steps: &[StepOutputs],
    whose: &str,
) -> Result<Option<String>, PathError> {
    suspect.perform(&[Action::Begin], &[])?;
    witness.perform(&[Action::Begin], &[])?;
    let mut follow = || {
        for (index, step) in steps.iter().enumerate() {
            let spans = || step.spans.iter().cloned();
            let run = Vec::from_iter(
                [Action::Run(index)]
                    .into_iter()
                    .chain(spans().map(Action::Read)),
            );
            let (found, wanted) = (suspect.perform(&run, &[])?, witness.perform(&run, &[])?);
            if let Err(why) = step.compare(&found, &wanted, whose) {
                let (number, name) = (index + 1, &step.name);
                return Ok(Some(format!(
                    "from the same inputs, step {number} ({name}) is the first to differ: {why}"
                )));
            } else if found != wanted {
                suspect.perform(
                    &Vec::from_iter(spans().map(Action::Write)),
                    &slices(&wanted),
                )?;
            }
        }
        Ok(None)
    };
    let difference = follow();
    // The witness races on, and must find its arrays as they were.
    witness.perform(&[Action::End], &[])?;
    suspect.perform(&[Action::End], &[]).and(difference)
}

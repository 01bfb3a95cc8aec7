//! What it costs the host to submit some work on each path: recorded afresh, and replayed.

use std::time::Duration;

use super::entrant::barrier_notes;
use super::{Entrant, Protocol, Results, race};
use crate::exec::overhead::Observed;
use crate::exec::{Action, Candidate, Setup};
use crate::path::{DeviceKind, Identity, PathError, PathKind};
use crate::select::Summary;
use crate::store::Status;
use crate::tensor::slices;
use crate::work::Work;

/// A sample repeats its submission for about this long.
const SAMPLE_TIME: Duration = Duration::from_millis(2);
/// A figure gets no more samples once they have taken this long.
const TIME_CAP: Duration = Duration::from_secs(3);

/// One path's cost for the whole work.
pub struct Overhead {
    /// The path.
    pub path: PathKind,
    /// Its device and driver, if it opened.
    pub identity: Option<Identity>,
    /// Its figures, or its status and the reason for it.
    pub costs: Result<Costs, (Status, String)>,
}

/// The figures of a path that works.
pub struct Costs {
    /// How the work was laid out.
    pub setup: Setup,
    /// Recording, submitting and waiting.
    pub submit: Figure,
    /// Submitting what is recorded already, and waiting.
    pub resubmit: Figure,
}

/// The samples of one way to submit.
#[derive(Default)]
pub struct Figure {
    nanoseconds: Vec<f64>,
    /// What the simulator saw of it.
    pub observed: Option<Observed>,
    repeats: u32,
    spent: Duration,
}

impl Figure {
    /// Their median, in nanoseconds.
    pub fn median(&self) -> Option<f64> {
        Summary::of(self.nanoseconds.iter().copied()).map(|it| it.median)
    }

    /// `must_reset` is for work that may not run twice over the same arrays.
    fn sample(
        &mut self,
        candidate: &mut dyn Candidate,
        afresh: bool,
        must_reset: bool,
    ) -> Result<(), PathError> {
        let mut time = |times| {
            if !must_reset {
                return candidate.submit_repeatedly(afresh, times);
            }
            candidate.perform(&[Action::Begin], &[])?;
            let time = candidate.submit_repeatedly(afresh, 1)?;
            candidate.perform(&[Action::End], &[]).map(|_| time)
        };
        if self.repeats == 0 {
            // The first allocates, and the second finds cold caches.
            self.spent = time(1)?;
            let once = if self.spent < TIME_CAP / 10 {
                time(1)?
            } else {
                self.spent
            };
            let fitting = SAMPLE_TIME
                .div_duration_f64(once.max(Duration::from_micros(1)))
                .ceil();
            self.repeats = if must_reset { 1 } else { fitting as u32 };
        } else if self.spent > TIME_CAP {
            return Ok(());
        }
        let time = time(self.repeats)?;
        self.spent += time;
        self.nanoseconds
            .push(time.as_nanos() as f64 / f64::from(self.repeats));
        Ok(())
    }
}

/// Checks each entrant's answer, if the device `computes`, and then takes the samples with the paths
/// in turns. Also gives the notes for the user. The paths that use KFD come after the others, as in a race.
pub fn measure(
    work: &Work,
    entrants: Vec<Entrant>,
    samples: usize,
    computes: bool,
) -> (Vec<Overhead>, Vec<String>) {
    let (late, early): (Vec<_>, Vec<_>) = entrants
        .into_iter()
        .partition(|it| it.choice.path.properties().uses_kfd);
    let again = |it: &Entrant| Entrant::new(it.choice.clone(), it.context.clone());
    // They share a compiler, so only the others can vouch for an answer that the job does not state.
    let needs_witness = computes && work.chain.needs_witness() && !late.is_empty();
    let witnesses = Vec::from_iter(
        early
            .iter()
            .filter(|it| needs_witness && it.may_enter())
            .map(again),
    );
    let (mut rows, mut notes) = measure_together(work, (early, Vec::new()), samples, computes);
    let (more, late_notes) = measure_together(work, (late, witnesses), samples, computes);
    if rows.iter().all(|row| row.costs.is_err()) {
        notes.extend(late_notes);
    }
    rows.extend(more);
    (rows, notes)
}

fn measure_together(
    work: &Work,
    (mut entrants, witnesses): (Vec<Entrant>, Vec<Entrant>),
    samples: usize,
    computes: bool,
) -> (Vec<Overhead>, Vec<String>) {
    let count = entrants.len();
    entrants.extend(witnesses);
    let checked =
        (computes && count > 0).then(|| race(work, &mut entrants, &Protocol::default(), |_| {}));
    entrants.truncate(count);
    let mut notes = checked.as_ref().map(Results::notes).unwrap_or_default();
    let mut rows = Vec::new();
    for (index, entrant) in entrants.into_iter().enumerate() {
        let (path, identity) = (
            entrant.choice.path,
            entrant
                .context
                .as_ref()
                .ok()
                .map(|it| it.identity().clone()),
        );
        let candidate = match checked.as_ref().map(|results| &results.outcomes[index]) {
            Some(outcome) => entrant
                .candidate
                .ok_or((outcome.status, outcome.reason.clone().unwrap_or_default())),
            None => prepare(work, entrant).map_err(failure),
        };
        let (costs, candidate) = match candidate {
            Ok(candidate) => {
                let setup = candidate.setup().clone();
                (
                    Ok(Costs {
                        setup,
                        submit: Figure::default(),
                        resubmit: Figure::default(),
                    }),
                    Some(candidate),
                )
            }
            Err(failure) => (Err(failure), None),
        };
        rows.push((
            Overhead {
                path,
                identity,
                costs,
            },
            candidate,
        ));
    }
    if let Some(first) = rows
        .iter()
        .find_map(|it| it.0.costs.as_ref().ok())
        .filter(|_| !computes)
    {
        notes = barrier_notes(&work.chain, &first.setup);
    }

    let must_reset = computes && work.chain.has_users_kernels();
    for round in 1..=samples {
        for (row, candidate) in &mut rows {
            let (Ok(costs), Some(candidate)) = (&mut row.costs, candidate) else {
                continue;
            };
            let is_simulated = row
                .identity
                .as_ref()
                .is_some_and(|it| it.kind == DeviceKind::Simulated);
            let sampled = [(&mut costs.submit, true), (&mut costs.resubmit, false)]
                .into_iter()
                .try_for_each(|(figure, afresh)| {
                    figure.sample(&mut **candidate, afresh, must_reset)?;
                    // Apart from the timing, which reading the clock in each ioctl would slow.
                    if is_simulated && round == samples {
                        candidate.perform(&[Action::Begin], &[])?;
                        figure.observed = candidate.observe(afresh, figure.repeats)?;
                        candidate.perform(&[Action::End], &[])?;
                    }
                    Ok(())
                });
            if let Err(error) = sampled {
                row.costs = Err(failure(error));
            }
        }
    }
    (rows.into_iter().map(|it| it.0).collect(), notes)
}

fn failure(error: PathError) -> (Status, String) {
    ((&error).into(), error.to_string())
}

fn prepare(work: &Work, entrant: Entrant) -> Result<Box<dyn Candidate>, PathError> {
    let context = entrant.context?;
    entrant
        .skip_reason
        .map_or(Ok(()), |why| Err(PathError::Unavailable(why)))?;
    let mut candidate = context.prepare(&work.chain, &entrant.choice)?;
    candidate.upload(&slices(&work.inputs)).map(|()| candidate)
}

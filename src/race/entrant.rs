//! One path's way through a race.

use std::time::{Duration, Instant};

use super::Entry;
use super::check::Judge;
use super::lane::{Answer, Candidate, Lane, Sample};
use super::outcome::{Outcome, Status};
use super::protocol::{Protocol, Step, Tally};
use crate::path::{PathError, PathKind};
use crate::tensor::Tensor;

/// Why a path is out of the race.
struct Exit(Status, String);

impl From<PathError> for Exit {
    fn from(error: PathError) -> Self {
        Self(Status::from(&error), error.to_string())
    }
}

pub(super) struct Entrant {
    /// Present for as long as the path is in the race.
    candidate: Option<Box<dyn Candidate>>,
    protocol: Option<Protocol>,
    spent: Duration,
    outcome: Outcome,
}

impl Entrant {
    /// Checks a path on integers, then on the real inputs.
    pub fn qualify(entry: &mut Entry, exact: &Judge, judge: &Judge) -> Self {
        let outcome = Outcome::new(entry.path);
        let mut entrant = Self {
            candidate: None,
            protocol: entry.protocol,
            spent: Duration::ZERO,
            outcome,
        };
        let qualified = match &mut entry.lane {
            Ok(lane) => entrant.first_checks(lane.as_mut(), exact, judge),
            Err(error) => Err(error.clone().into()),
        };
        entrant.note(qualified);
        entrant
    }

    fn first_checks(
        &mut self,
        lane: &mut dyn Lane,
        exact: &Judge,
        judge: &Judge,
    ) -> Result<(), Exit> {
        self.outcome.identity = Some(lane.identity().clone());
        let mut on_integers = lane.prepare(&exact.work.operation)?;
        self.outcome.setup = Some(on_integers.setup().clone());
        verdict(exact, &compute(on_integers.as_mut(), exact)?.answer, "")?;
        drop(on_integers);

        let mut candidate = lane.prepare(&judge.work.operation)?;
        let run = compute(candidate.as_mut(), judge)?;
        if self.protocol.is_none() {
            self.outcome.samples.push(run.sample);
        }
        self.accept(run, judge, "")?;
        self.candidate = Some(candidate);
        Ok(())
    }

    pub fn path(&self) -> PathKind {
        self.outcome.path
    }

    fn tally(&self) -> Tally {
        Tally {
            warmups: self.outcome.warmups,
            samples: self.outcome.samples.len(),
            spent: self.spent,
        }
    }

    fn next_step(&self) -> Step {
        let protocol = self.protocol.filter(|_| self.candidate.is_some());
        protocol.map_or(Step::Stop, |protocol| protocol.next(self.tally()))
    }

    pub fn wants_a_run(&self) -> bool {
        self.next_step() != Step::Stop
    }

    /// From 0 to 1, if the path is being timed.
    pub fn share_done(&self) -> Option<f64> {
        Some(
            self.protocol
                .filter(|_| self.candidate.is_some())?
                .share_done(self.tally()),
        )
    }

    pub fn take_run(&mut self) {
        let step = self.next_step();
        let Some(candidate) = &mut self.candidate else {
            return;
        };
        let start = Instant::now();
        match candidate.run() {
            Ok(_) if step == Step::WarmUp => self.outcome.warmups += 1,
            Ok(sample) => self.outcome.samples.push(sample),
            Err(error) => self.note(Err(error.into())),
        }
        self.spent += start.elapsed();
    }

    pub fn finish(mut self, judge: &Judge) -> Outcome {
        if let (Some(mut candidate), Some(protocol)) = (self.candidate.take(), self.protocol) {
            self.outcome.hit_time_cap = self.outcome.samples.len() < protocol.samples;
            let verdict = self.last_checks(candidate.as_mut(), judge);
            self.note(verdict);
        }
        self.outcome
    }

    fn last_checks(&mut self, candidate: &mut dyn Candidate, judge: &Judge) -> Result<(), Exit> {
        verdict(judge, &candidate.download()?, "after timing, ")?;
        // A kernel that had stopped writing would have left its earlier answer in place.
        self.accept(compute(candidate, judge)?, judge, "after timing, ")
    }

    fn accept(&mut self, run: Run, judge: &Judge, when: &str) -> Result<(), Exit> {
        let error = verdict(judge, &run.answer, when)?;
        let outcome = &mut self.outcome;
        outcome.max_error = Some(error.max(outcome.max_error.unwrap_or(0.0)));
        outcome.transfers.extend(
            run.upload
                .zip(run.answer.transfer)
                .map(|(up, down)| up + down),
        );
        outcome.output = Some(Tensor::new(
            judge.work.operation.output().shape,
            run.answer.values,
        ));
        Ok(())
    }

    fn note(&mut self, result: Result<(), Exit>) {
        if let Err(Exit(status, reason)) = result {
            self.candidate = None;
            self.outcome.disqualify(status, reason);
        }
    }
}

/// One run from fresh inputs and a poisoned output.
struct Run {
    upload: Option<Duration>,
    sample: Sample,
    answer: Answer,
}

fn compute(candidate: &mut dyn Candidate, judge: &Judge) -> Result<Run, PathError> {
    Ok(Run {
        upload: candidate.upload(&judge.inputs)?,
        sample: candidate.run()?,
        answer: candidate.download()?,
    })
}

fn verdict(judge: &Judge, answer: &Answer, when: &str) -> Result<f64, Exit> {
    judge
        .check(answer)
        .map_err(|why| Exit(Status::Wrong, format!("{when}{why}")))
}

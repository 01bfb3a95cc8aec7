//! One candidate's way through a race.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::outcome::Outcome;
use super::protocol::{Protocol, Step, Tally};
use super::verifier::{Answer, Verifier};
use crate::exec::{Candidate, Context, Outputs, Sample, Setup};
use crate::job::Job;
use crate::ops::{Basis, Judge, Severity, WrongAnswer};
use crate::path::{DeviceKind, PathError};
use crate::select::Objective;
use crate::store::{SampleRecord, Status};
use crate::tensor::Tensor;
use crate::trace::span;
use crate::work::{Chain, Choice};

/// Where transfers are no part of the cost, only this many samples time them.
const TRANSFERS_TO_REPORT: usize = 3;
/// Every sample follows the candidate's own runs, so that it does not depend on who else still races.
const LEAD_IN: Duration = Duration::from_micros(500);
/// An idle GPU takes about this long to raise its clocks, and would lose before it had.
const CLOCK_RAMP: Duration = Duration::from_millis(200);
/// RDNA2 filters its power readings with a time constant of 100 ms (`socket_power_average_tau`).
/// After this long, under 1% of a reading is the previous candidate's.
const POWER_SETTLING: Duration = Duration::from_millis(500);

/// A candidate in a race.
pub struct Entrant {
    /// Its path, and the code that it runs there.
    pub choice: Choice,
    /// Its path, or why that could not be opened.
    pub context: Result<Arc<dyn Context>, PathError>,
    /// Why it sits this race out.
    pub skip_reason: Option<String>,
    /// Why its answer cannot be trusted, so that it does not run at all.
    pub flaw: Option<String>,
    /// What its user should know, unless the simulator checks all of the work in this race.
    pub caveats: Vec<String>,
    /// Whether it is timed. If not, it is only checked.
    pub is_timed: bool,
    /// Whether it has passed the made-up tests of this very work before, so that only its answer is checked.
    pub is_tested: bool,
    /// Whether it is the one in use, which keeps its place in a tie.
    pub is_incumbent: bool,
    /// Its prepared work, while that is right. One that was only checked keeps it after the race.
    pub candidate: Option<Box<dyn Candidate>>,
    pub(super) outcome: Outcome,
    /// Whether the simulator has watched its work in this race.
    is_watched: bool,
    /// Its prepared work, if that is a job of several steps and its first answer was not the expected one.
    pub(super) unexpected: Option<Box<dyn Candidate>>,
    /// What judges it in place of the job's `expect`, once each of its steps has been found right.
    pub(super) own_judge: Option<Box<dyn Judge>>,
    /// As [`Answer::earlier`].
    earlier_outputs: Vec<Tensor>,
    has_power_sensor: bool,
    spent: Duration,
}

impl Entrant {
    /// To be checked but not timed.
    pub fn new(choice: Choice, context: Result<Arc<dyn Context>, PathError>) -> Self {
        Self {
            context,
            skip_reason: None,
            flaw: None,
            caveats: Vec::new(),
            is_timed: false,
            is_tested: false,
            is_incumbent: false,
            candidate: None,
            outcome: Outcome::new(choice.clone(), None),
            choice,
            is_watched: false,
            unexpected: None,
            own_judge: None,
            earlier_outputs: Vec::new(),
            has_power_sensor: false,
            spent: Duration::ZERO,
        }
    }

    /// To be timed too.
    #[must_use]
    pub fn timed(self) -> Self {
        Self {
            is_timed: true,
            ..self
        }
    }

    pub(super) fn answer(&self) -> Answer<'_> {
        Answer {
            earlier: &self.earlier_outputs,
            last: &self.outcome.outputs,
        }
    }

    pub(super) fn take_outcome(&mut self) -> Outcome {
        if self.own_judge.take().is_some() {
            // What it was held against is the other path, step by step.
            self.outcome.basis = self.outcome.basis.and(Some(Basis::Paths));
            self.outcome.record.max_error = None;
        }
        std::mem::replace(&mut self.outcome, Outcome::new(self.choice.clone(), None))
    }

    pub(crate) fn may_enter(&self) -> bool {
        self.context.is_ok() && self.skip_reason.is_none() && self.flaw.is_none()
    }

    /// Keeps it out of all comparisons until it is qualified.
    pub(super) fn sit_out(&mut self, reason: &str) {
        let identity = self.context.as_ref().ok().map(|it| it.identity().clone());
        self.outcome = Outcome::new(self.choice.clone(), identity);
        self.note(Err(PathError::Unavailable(reason.into())));
    }

    /// Checks each step on its test inputs, then the whole on the real ones, unless its path is `lost`.
    pub(super) fn qualify(&mut self, lost: Option<PathError>, tests: &[Verifier], real: &Verifier) {
        let _span = span!("check", self.choice.path, candidate = self.choice);
        let identity = self.context.as_ref().ok().map(|it| it.identity().clone());
        (self.outcome, self.spent) = (Outcome::new(self.choice.clone(), identity), Duration::ZERO);
        self.candidate = None;
        let qualified = match (lost.map_or(self.context.clone(), Err), &self.skip_reason) {
            (Err(error), _) => Err(error),
            (_, Some(reason)) => Err(PathError::Unavailable(reason.clone())),
            (Ok(context), None) => match &self.flaw {
                Some(flaw) => Err(PathError::Wrong(flaw.clone())),
                None => self.first_checks(&*context, tests, real),
            },
        };
        self.note(qualified);
    }

    fn first_checks(
        &mut self,
        context: &dyn Context,
        tests: &[Verifier],
        real: &Verifier,
    ) -> Result<(), PathError> {
        for test in tests {
            let (_, _, outputs) = self.first_run(context, test)?;
            test.check(&outputs)?;
        }
        let (candidate, sample, outputs) = self.first_run(context, real)?;
        let sample = SampleRecord::from(sample);
        (self.outcome.notes).extend(barrier_notes(real.chain(), candidate.setup()));
        self.has_power_sensor = sample.watts.is_some();
        if let Err(why) = self.accept(outputs, real) {
            let job = real
                .chain()
                .last()
                .job()
                .filter(|_| real.chain().is_one_operation());
            let has_steps = job.is_some_and(Job::has_several_steps) && self.own_judge.is_none();
            self.unexpected = has_steps.then_some(candidate);
            return Err(why.into());
        }
        self.outcome
            .record
            .samples
            .extend((!self.is_timed).then_some(sample));
        self.candidate = Some(candidate);
        Ok(())
    }

    fn first_run(
        &mut self,
        context: &dyn Context,
        verifier: &Verifier,
    ) -> Result<(Box<dyn Candidate>, Sample, Outputs), PathError> {
        let outcome = &mut self.outcome;
        let mut candidate = context.prepare(verifier.chain(), &outcome.choice)?;
        let setup = outcome.setup.insert(candidate.setup().clone());
        outcome.compile += setup.compile;
        outcome.record.variant = Some(setup.variant.clone());
        candidate.upload(&verifier.inputs())?;
        match candidate.audit() {
            // On a software driver, only the audit shows whether the answer is whole.
            Err(PathError::Unavailable(why)) if outcome.is_simulated() => {
                outcome
                    .notes
                    .push(format!("it could not be audited: {why}"));
            }
            audit => {
                let audit = audit?;
                self.is_watched = audit.coverage.is_some();
                let hazard = (audit.findings.iter()).find(|it| it.severity == Severity::Wrong);
                self.flaw = hazard.filter(|_| self.is_watched).map(ToString::to_string);
                audit.verdict()?;
                (outcome.notes).extend(audit.findings.iter().map(ToString::to_string));
            }
        }
        let sample = candidate.run(Duration::ZERO)?;
        outcome.first_run.get_or_insert(sample.host);
        let outputs = match self.is_timed {
            true => candidate.download()?,
            false => candidate.hand_over()?,
        };
        Ok((candidate, sample, outputs))
    }

    /// Holds what the simulator found on one path against the same kernels on every other.
    pub(super) fn share_findings(entrants: &mut [Self]) {
        for index in 0..entrants.len() {
            let own = &entrants[index];
            let is_witness =
                |it: &&Self| it.is_watched && it.outcome.variant == own.outcome.variant;
            let witnesses = || entrants.iter().filter(is_witness);
            let flaw = witnesses().find_map(|it| it.flaw.clone());
            let is_covered = witnesses().any(|it| it.outcome.status == Status::Ok);
            let own = &mut entrants[index];
            match flaw {
                _ if own.outcome.status != Status::Ok => {}
                Some(flaw) => own.note(Err(PathError::Wrong(flaw))),
                None if is_covered => {}
                None => own.outcome.notes.append(&mut own.caveats),
            }
        }
    }

    /// Why another cannot go on, if this one has taken down the context that they share.
    pub(super) fn has_taken_down(&self, other: &Self) -> Option<PathError> {
        let is_shared = Arc::ptr_eq(self.context.as_ref().ok()?, other.context.as_ref().ok()?);
        (self.outcome.blamed && is_shared)
            .then(|| PathError::Failed(format!("its path went down with {}", self.choice)))
    }

    /// Takes those that are still timed out of the race, if one has taken their context down.
    pub(super) fn spread_failure(entrants: &mut [Self], failed: usize) {
        for index in 0..entrants.len() {
            if let Some(error) = entrants[failed].has_taken_down(&entrants[index])
                && entrants[index].is_running()
            {
                entrants[index].note(Err(error));
            }
        }
    }

    pub(super) fn is_ranked(&self) -> bool {
        self.is_timed && self.outcome.status == Status::Ok
    }

    fn is_running(&self) -> bool {
        self.is_timed && self.candidate.is_some()
    }

    fn tally(&self) -> Tally {
        Tally {
            warmups: self.outcome.warmups,
            samples: self.outcome.samples.len(),
            spent: self.spent,
        }
    }

    pub(super) fn may_run(&self, protocol: &Protocol) -> bool {
        self.is_running() && protocol.next(self.tally()) != Step::Stop
    }

    pub(super) fn share_done(&self, protocol: &Protocol) -> f64 {
        protocol.share_done(self.tally())
    }

    /// Takes a warm-up or a sample, and says whether the candidate survived it. The GPU has had no
    /// work for `gpu_idle`, and its clocks get as long to rise again.
    pub(super) fn take_run(&mut self, protocol: &Protocol, gpu_idle: Duration) -> bool {
        let (step, kind) = (protocol.next(self.tally()), self.outcome.kind());
        let awaits_power = step == Step::Sample && protocol.objective == Objective::Energy;
        let usual = match kind {
            _ if awaits_power && self.has_power_sensor => POWER_SETTLING,
            Some(DeviceKind::Simulated) => Duration::ZERO,
            _ => LEAD_IN,
        };
        let lead_in = match kind {
            Some(DeviceKind::Hardware) => {
                usual.max(gpu_idle.min(CLOCK_RAMP).min(protocol.max_time / 5))
            }
            _ => usual,
        };
        let times_transfer =
            protocol.count_transfers || self.outcome.samples.len() < TRANSFERS_TO_REPORT;
        let Some(candidate) = &mut self.candidate else {
            return false;
        };
        let _span = span!("time", self.outcome.path, candidate = self.outcome.choice);
        let start = Instant::now();
        let run = candidate.run(lead_in).and_then(|sample| {
            let transfer = if times_transfer {
                candidate.transfer()?
            } else {
                None
            };
            Ok(SampleRecord {
                transfer,
                ..sample.into()
            })
        });
        // Others left the GPU idle, so the ramp does not count against this candidate's time.
        self.spent += start.elapsed().saturating_sub(lead_in - usual);
        match run {
            Ok(_) if step == Step::WarmUp => self.outcome.record.warmups += 1,
            Ok(sample) => self.outcome.record.samples.push(sample),
            Err(error) => self.note(Err(error)),
        }
        self.candidate.is_some()
    }

    /// Checks one that was timed again, and frees its memory.
    pub(super) fn finish(&mut self, verifier: &Verifier, protocol: &Protocol) {
        let Some(mut candidate) = self.candidate.take_if(|_| self.is_timed) else {
            return;
        };
        let _span = span!("check", self.outcome.path, candidate = self.choice);
        self.outcome.hit_time_cap =
            self.outcome.samples.len() < protocol.samples && self.spent >= protocol.max_time;
        let late = |why| PathError::Wrong(format!("after timing, {why}"));
        let mut check = || {
            self.accept(candidate.download()?, verifier).map_err(late)?;
            // A kernel that had stopped writing would have left its earlier answer in place.
            candidate.upload(&verifier.inputs())?;
            candidate.run(Duration::ZERO)?;
            self.accept(candidate.download()?, verifier).map_err(late)
        };
        let verdict = check();
        self.note(verdict);
    }

    /// Keeps a right answer, which must also be the candidate's own last one.
    fn accept(&mut self, mut outputs: Outputs, verifier: &Verifier) -> Result<(), WrongAnswer> {
        let judge = self.own_judge.as_deref().unwrap_or(&*verifier.judge);
        let error = verifier.check_by(judge, &outputs).or_else(|why| {
            verifier.check_by(&*verifier.judge_of(&self.choice).ok_or(why)?, &outputs)
        })?;
        let arrays = verifier.chain().last().outputs();
        let last = (outputs.arrays).split_off(outputs.arrays.len() - arrays.len());
        if !self.outcome.outputs.is_empty() {
            let answer = Answer {
                earlier: &outputs.arrays,
                last: &last,
            };
            let again = verifier.compare(answer, self.answer(), "an earlier run gave");
            again.map_err(|why| WrongAnswer(format!("{why}: its invocations may race")))?;
        }
        if verifier.chain().needs_witness() {
            self.earlier_outputs = outputs.arrays;
        }
        let outcome = &mut self.outcome;
        outcome.record.max_error = Some(error.max(outcome.max_error.unwrap_or(0.0)));
        let shaped =
            (last.into_iter().zip(arrays)).map(|(values, array)| values.reshaped(array.shape));
        outcome.outputs = shaped.collect();
        Ok(())
    }

    /// Takes it out of the race if it has gone wrong.
    pub(super) fn note(&mut self, result: Result<(), PathError>) {
        if let Err(error) = result {
            self.candidate = None;
            (self.outcome).disqualify((&error).into(), error.to_string(), error.is_blameworthy());
        }
    }
}

/// What became of the barriers that a job lists.
pub(super) fn barrier_notes(chain: &Chain, setup: &Setup) -> Vec<String> {
    let Some(listed) = chain
        .jobs()
        .find_map(Job::listed_barriers)
        .filter(|_| chain.is_one_operation())
    else {
        return Vec::new();
    };
    // One submission waits for the last, which is a barrier too.
    let needless = match listed.saturating_sub(setup.barriers + setup.submissions.saturating_sub(1))
    {
        0 if listed == 1 => "the one listed barrier is needed".into(),
        0 => format!("none of the {listed} listed barriers is needless"),
        1 => format!("1 of the {listed} listed barriers is needless, and is left out"),
        count => format!("{count} of the {listed} listed barriers are needless, and are left out"),
    };
    let unordered = match setup.unordered {
        0 => None,
        1 => Some("1 step shares".into()),
        count => Some(format!("{count} steps share")),
    };
    let unordered = unordered.map(|steps| format!("{steps} bytes with an earlier one, with no barrier listed in between: `gpuderby check` tells whether they race"));
    (listed > 0)
        .then_some(needless)
        .into_iter()
        .chain(unordered)
        .collect()
}

//! One candidate's way through a race.

use std::time::{Duration, Instant};

use super::Entry;
use super::agreement::Basis;
use super::check::Exam;
use super::lane::{Answer, Candidate, Lane, Sample};
use super::outcome::{Outcome, Status};
use super::protocol::{Objective, Protocol, Step, Tally};
use crate::ops::job::Finding;
use crate::ops::{Operation, Recipe};
use crate::path::{DeviceKind, PathError, PathKind};
use crate::trace::span;

/// Where transfers are no part of the cost, only this many samples time them.
const TRANSFERS_TO_REPORT: usize = 3;
/// Every sample follows the candidate's own runs, so that it does not depend on who else still races.
const LEAD_IN: Duration = Duration::from_micros(500);
/// An idle GPU takes about this long to raise its clocks, and would lose before it had.
const CLOCK_RAMP: Duration = Duration::from_millis(200);
/// RDNA2 filters its power readings with a time constant of 100 ms (`socket_power_average_tau`).
/// After this long, under 1% of a reading is the previous candidate's.
const POWER_SETTLING: Duration = Duration::from_millis(500);

/// Why a candidate is out of the race.
enum Exit {
    Wrong(String),
    Path(PathError),
}

impl From<PathError> for Exit {
    fn from(error: PathError) -> Self {
        Self::Path(error)
    }
}

pub(super) struct Entrant {
    pub outcome: Outcome,
    /// Present for as long as it is being timed.
    candidate: Option<Box<dyn Candidate>>,
    timed: bool,
    shares_lane: bool,
    has_power_sensor: bool,
    spent: Duration,
}

impl Entrant {
    /// Checks each step on its drills, then the whole on the real inputs.
    pub fn qualify(entry: &mut Entry, drills: &[Exam], exam: &Exam) -> Self {
        let _span = span!("check", entry.choice.path, candidate = entry.choice);
        let mut outcome = Outcome::new(entry.choice.clone());
        outcome.identity = entry.lane.as_ref().ok().map(|lane| lane.identity().clone());
        let mut entrant = Self {
            outcome,
            candidate: None,
            timed: entry.timed,
            shares_lane: entry.shares_lane,
            has_power_sensor: false,
            spent: Duration::ZERO,
        };
        let qualified = match (&mut entry.lane, &entry.excuse) {
            (Err(error), _) => Err(error.clone().into()),
            (_, Some(excuse)) => Err(PathError::Unavailable(excuse.clone()).into()),
            (Ok(lane), None) => entrant.first_checks(lane.as_mut(), drills, exam),
        };
        entrant.note(qualified);
        entrant
    }

    fn first_run(
        &mut self,
        lane: &mut dyn Lane,
        exam: &Exam,
    ) -> Result<(Box<dyn Candidate>, Run), Exit> {
        let recipe = self.outcome.choice().recipe();
        let mut candidate = lane.prepare(exam.chain(), &recipe)?;
        self.outcome.compile += candidate.setup().compile;
        self.outcome.setup = Some(candidate.setup().clone());
        self.audit(lane, exam, &recipe)?;
        let run = compute(candidate.as_mut(), exam)?;
        self.outcome.first_run.get_or_insert(run.sample.host);
        Ok((candidate, run))
    }

    fn first_checks(
        &mut self,
        lane: &mut dyn Lane,
        drills: &[Exam],
        exam: &Exam,
    ) -> Result<(), Exit> {
        for exam in drills {
            let (_, run) = self.first_run(lane, exam)?;
            self.verdict(exam, &run.answer, "")?;
        }
        let (candidate, run) = self.first_run(lane, exam)?;
        let sample = run.sample;
        self.has_power_sensor = sample.joules().is_some();
        self.accept(run, exam, "")?;
        if !self.timed {
            self.outcome.samples.push(sample);
            return Ok(());
        }
        self.candidate = Some(candidate);
        Ok(())
    }

    /// Runs a job once with kernels that report on themselves, where the device calls for that.
    fn audit(&mut self, lane: &mut dyn Lane, exam: &Exam, recipe: &Recipe) -> Result<(), Exit> {
        let (Some(job), Some(limits)) = (exam.chain().job(), lane.limits()) else {
            return Ok(());
        };
        let config = exam.chain().configs(recipe, limits).remove(0);
        let Some(audit) = job.audit(&config, self.outcome.path, lane.identity().kind) else {
            return Ok(());
        };
        let mut candidate = match lane.prepare(&Operation::from(&audit).into(), recipe) {
            Err(PathError::Unavailable(why)) => {
                (self.outcome.notes).push(format!("it could not be audited: {why}"));
                return Ok(());
            }
            prepared => prepared?,
        };
        let outputs = compute(candidate.as_mut(), exam)?.answer.outputs;
        for finding in audit.findings(&config, &outputs) {
            match finding {
                Finding::Note(note) => self.outcome.notes.push(note),
                Finding::Unsafe(why) => return Err(PathError::Failed(why).into()),
                Finding::Wrong(why) => return Err(Exit::Wrong(why)),
            }
        }
        Ok(())
    }

    /// Takes it out of the race, as its answer is not another's.
    pub fn dispute(&mut self, why: String) {
        self.note(Err(Exit::Wrong(why)));
    }

    /// Why an entry cannot go on, if this one has taken the lane that they share down.
    pub fn has_felled(&self, path: PathKind, shares_lane: bool) -> Option<PathError> {
        let outcome = &self.outcome;
        (outcome.blamed
            && outcome.identity.is_some()
            && outcome.path == path
            && self.shares_lane
            && shares_lane)
            .then(|| PathError::Failed(format!("its path went down with {}", outcome.choice())))
    }

    /// Takes those that still race out of it, if they shared a lane with one that has gone down.
    pub fn spread_fall(entrants: &mut [Self], fallen: usize) {
        for index in 0..entrants.len() {
            let other = &entrants[index];
            if let Some(error) = entrants[fallen].has_felled(other.outcome.path, other.shares_lane)
                && other.candidate.is_some()
            {
                entrants[index].note(Err(error.into()));
            }
        }
    }

    pub fn is_ranked(&self) -> bool {
        self.timed && self.outcome.status == Status::Ok
    }

    fn tally(&self) -> Tally {
        Tally {
            warmups: self.outcome.warmups,
            samples: self.outcome.samples.len(),
            spent: self.spent,
        }
    }

    pub fn may_run(&self, protocol: &Protocol) -> bool {
        self.candidate.is_some() && protocol.next(self.tally()) != Step::Stop
    }

    pub fn share_done(&self, protocol: &Protocol) -> f64 {
        protocol.share_done(self.tally())
    }

    /// Whether its runs keep a real GPU's clocks up.
    pub fn is_on_hardware(&self) -> bool {
        self.outcome.kind() == Some(DeviceKind::Hardware)
    }

    /// How long it runs before the run that is timed, if the GPU's clocks are up.
    fn lead_in(&self, step: Step, protocol: &Protocol) -> Duration {
        let awaits_power = step == Step::Sample && protocol.objective == Objective::Energy;
        match self.outcome.kind() {
            _ if awaits_power && self.has_power_sensor => POWER_SETTLING,
            Some(DeviceKind::Simulated) => Duration::ZERO,
            _ => LEAD_IN,
        }
    }

    /// Takes a warm-up or a sample, and says whether the candidate survived it. The GPU has had no
    /// work for `gpu_idle`, and its clocks get as long to rise again.
    pub fn take_run(&mut self, protocol: &Protocol, gpu_idle: Duration) -> bool {
        let step = protocol.next(self.tally());
        let usual = self.lead_in(step, protocol);
        let lead_in = match self.is_on_hardware() {
            true => usual.max(gpu_idle.min(CLOCK_RAMP).min(protocol.max_time / 5)),
            false => usual,
        };
        let times_transfer =
            protocol.count_transfers || self.outcome.samples.len() < TRANSFERS_TO_REPORT;
        let Some(candidate) = &mut self.candidate else {
            return false;
        };
        let _span = span!("time", self.outcome.path, candidate = self.outcome.choice());
        let start = Instant::now();
        let run = candidate.run(lead_in).and_then(|mut sample| {
            if times_transfer {
                sample.transfer = candidate.transfer()?;
            }
            Ok(sample)
        });
        // Others left the GPU idle, so the ramp does not count against this candidate's time.
        self.spent += start.elapsed().saturating_sub(lead_in - usual);
        match run {
            Ok(_) if step == Step::WarmUp => self.outcome.warmups += 1,
            Ok(sample) => self.outcome.samples.push(sample),
            Err(error) => self.note(Err(error.into())),
        }
        self.candidate.is_some()
    }

    pub fn finish(&mut self, exam: &Exam, protocol: &Protocol) {
        if let Some(mut candidate) = self.candidate.take() {
            let _span = span!(
                "check",
                self.outcome.path,
                candidate = self.outcome.choice()
            );
            self.outcome.hit_time_cap =
                self.outcome.samples.len() < protocol.samples && self.spent >= protocol.max_time;
            let verdict = self.last_checks(candidate.as_mut(), exam);
            self.note(verdict);
        }
    }

    fn last_checks(&mut self, candidate: &mut dyn Candidate, exam: &Exam) -> Result<(), Exit> {
        self.verdict(exam, &candidate.download()?, "after timing, ")?;
        // A kernel that had stopped writing would have left its earlier answer in place.
        self.accept(compute(candidate, exam)?, exam, "after timing, ")
    }

    fn accept(&mut self, mut run: Run, exam: &Exam, when: &str) -> Result<(), Exit> {
        let error = self.verdict(exam, &run.answer, when)?;
        let outcome = &mut self.outcome;
        outcome.basis = exam.chain().job().is_none().then_some(Basis::Reference);
        outcome.max_error = Some(error.max(outcome.max_error.unwrap_or(0.0)));
        let arrays = exam.chain().last().outputs();
        let last = run
            .answer
            .outputs
            .split_off(run.answer.outputs.len() - arrays.len());
        let shaped = last
            .into_iter()
            .zip(arrays)
            .map(|(values, array)| values.reshaped(array.shape));
        outcome.outputs = shaped.collect();
        Ok(())
    }

    fn verdict(&self, exam: &Exam, answer: &Answer, when: &str) -> Result<f64, Exit> {
        exam.check_again(answer, &self.outcome.outputs)
            .map_err(|why| Exit::Wrong(format!("{when}{why}")))
    }

    fn note(&mut self, result: Result<(), Exit>) {
        let Err(exit) = result else { return };
        self.candidate = None;
        match exit {
            Exit::Wrong(why) => self.outcome.disqualify(Status::Wrong, why, false),
            Exit::Path(error) => self.outcome.disqualify(
                Status::from(&error),
                error.to_string(),
                error.is_blameworthy(),
            ),
        }
    }
}

/// One run from fresh inputs and poisoned outputs.
struct Run {
    sample: Sample,
    answer: Answer,
}

fn compute(candidate: &mut dyn Candidate, exam: &Exam) -> Result<Run, PathError> {
    candidate.upload(&exam.inputs())?;
    Ok(Run {
        sample: candidate.run(Duration::ZERO)?,
        answer: candidate.download()?,
    })
}

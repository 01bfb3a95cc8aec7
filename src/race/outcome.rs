//! What a race found, and who won.

use std::ops::Deref;
use std::time::Duration;

use super::protocol::Protocol;
use crate::Error;
use crate::exec::{Setup, Transfer};
use crate::ops::Basis;
use crate::path::Identity;
use crate::select::{self, Ranking, Ratio, Summary};
use crate::store::{CandidateRecord, Status};
use crate::tensor::Tensor;
use crate::work::{Chain, Choice};

/// One candidate's result: what the store keeps, and what only this race knows. Unless it is `ok`, it has
/// no timings and no output.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// What the store keeps. A candidate that was only checked has that one run as its samples.
    pub record: CandidateRecord,
    /// The candidate, as a decision names it.
    pub choice: Choice,
    /// Whether it crashed, hung or lost the device, and so should not be tried again soon.
    pub blamed: bool,
    /// How the work was laid out, if it got that far.
    pub setup: Option<Setup>,
    /// What its answer was checked against, if anything.
    pub basis: Option<Basis>,
    /// What its user should know beside its status.
    pub notes: Vec<String>,
    /// What it is ranked by: nanoseconds or joules for a call.
    pub cost: Option<f64>,
    /// Whether the cost is known to within 1%.
    pub converged: bool,
    /// Whether the time cap ended sampling.
    pub hit_time_cap: bool,
    /// What loading its kernels took.
    pub compile: Duration,
    /// Its very first run.
    pub first_run: Option<Duration>,
    /// The last step's outputs, as they were checked last.
    pub outputs: Vec<Tensor>,
}

impl Deref for Outcome {
    type Target = CandidateRecord;

    fn deref(&self) -> &CandidateRecord {
        &self.record
    }
}

impl Outcome {
    pub(super) fn new(choice: Choice, identity: Option<Identity>) -> Self {
        Self {
            record: CandidateRecord {
                path: choice.path,
                variant: choice.variant_name(),
                form: choice.form,
                identity,
                status: Status::Ok,
                reason: None,
                selected: false,
                max_error: None,
                warmups: 0,
                transfer_ns: None,
                samples: Vec::new(),
            },
            choice,
            blamed: false,
            setup: None,
            basis: None,
            notes: Vec::new(),
            cost: None,
            converged: false,
            hit_time_cap: false,
            compile: Duration::ZERO,
            first_run: None,
            outputs: Vec::new(),
        }
    }

    pub(super) fn disqualify(&mut self, status: Status, reason: String, blamed: bool) {
        let fresh = Self::new(self.choice.clone(), self.record.identity.take());
        let old = std::mem::replace(self, fresh);
        (self.record.status, self.record.reason, self.blamed) = (status, Some(reason), blamed);
        (self.record.variant, self.setup, self.notes) = (old.record.variant, old.setup, old.notes);
    }

    /// The candidate and what became of it, on one line.
    pub fn complaint(&self) -> String {
        let reason = self.reason.as_deref().unwrap_or_default();
        format!("{} ({}): {reason}", self.choice, self.status)
    }

    /// The GPU's power just after each run.
    pub fn watts(&self) -> Option<Summary> {
        Summary::of(self.samples.iter().filter_map(|sample| sample.watts))
    }

    /// The energy of a run.
    pub fn joules(&self) -> Option<Summary> {
        Summary::of(self.fit_samples().filter_map(|sample| sample.joules))
    }

    /// Time by the device's clock, in nanoseconds.
    pub fn gpu_ns(&self) -> Option<Summary> {
        Summary::of(self.fit_samples().filter_map(|it| Some(it.gpu_ns? as f64)))
    }

    /// The nanoseconds that a part of each timed transfer took.
    pub fn transfers(&self, part: fn(Transfer) -> Duration) -> Option<Summary> {
        let transfers = self.samples.iter().filter_map(|sample| sample.transfer);
        Summary::of(transfers.map(|it| part(it).as_nanos() as f64))
    }
}

fn first_of_each_path<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Vec<&'a Outcome> {
    let mut firsts: Vec<&Outcome> = Vec::new();
    for outcome in outcomes {
        if firsts.iter().all(|first| first.path != outcome.path) {
            firsts.push(outcome);
        }
    }
    firsts
}

/// Every candidate's result on one piece of work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results {
    /// What was computed.
    pub chain: Chain,
    /// The rules that it was run by.
    pub protocol: Protocol,
    /// One for each entrant, in their order.
    pub outcomes: Vec<Outcome>,
    /// The choice among the candidates on real devices, by their indices.
    pub decision: Option<Ranking>,
    /// The choice among the simulated ones, which are ranked only against each other.
    pub simulated_decision: Option<Ranking>,
    /// The GPU's load before the race, if others were keeping it busy.
    pub foreign_load: Option<f64>,
    /// The load on the host's cores just before or after it, if others were keeping them busy.
    pub host_load: Option<f64>,
    /// If the answers to a job disagree, the groups of candidates that have the same one.
    pub disagreement: Vec<Vec<String>>,
}

impl Results {
    /// What went wrong, if anything did. Where nothing `is_answered`, a path that was unavailable counts too.
    pub fn error(&self, is_answered: bool) -> Option<Error> {
        let faults = || self.outcomes.iter().filter(|it| it.status.is_fault());
        if !self.disagreement.is_empty() {
            let groups = Vec::from_iter(self.disagreement.iter().map(|group| group.join(", ")));
            let example = faults().next().map(Outcome::complaint).unwrap_or_default();
            let groups = groups.join("] and [");
            return Some(Error::Failed(format!(
                "{example}; one answer each from [{groups}]"
            )));
        }
        let counts =
            |it: &&Outcome| it.status.is_fault() || !is_answered && it.status != Status::Ok;
        let mut groups = Vec::from_iter(self.outcomes.iter().filter(counts).map(|it| vec![it]));
        // A finding is long, and is every path's reason.
        groups.dedup_by(|next, kept| {
            let is_same = |it: &Outcome| it.status == Status::Wrong && it.reason == kept[0].reason;
            let joins = is_same(next[0]) && is_same(kept[0]);
            kept.extend(joins.then_some(next[0]));
            joins
        });
        let causes = Vec::from_iter(groups.iter().map(|group| {
            let others = group[..group.len() - 1]
                .iter()
                .map(|it| format!("{}, ", it.choice));
            String::from_iter(others) + &group[group.len() - 1].complaint()
        }));
        match faults().next() {
            Some(_) => Some(Error::Failed(causes.join("; "))),
            None => (!is_answered).then(|| Error::Unavailable(causes.join("; "))),
        }
    }

    /// Fails if a path went wrong, or if none gave an answer.
    pub fn judge(&self) -> Result<(), Error> {
        self.error(self.preferences().next().is_some())
            .map_or(Ok(()), Err)
    }

    /// Each note once, with the paths that it is about unless it is about all that are right.
    pub fn notes(&self) -> Vec<String> {
        let mut all = Vec::new();
        for note in self.outcomes.iter().flat_map(|outcome| &outcome.notes) {
            let about = Vec::from_iter(self.outcomes.iter().filter(|it| it.notes.contains(note)));
            let paths = first_of_each_path(about.iter().copied()).into_iter();
            let paths = Vec::from_iter(paths.map(|it| it.path.name())).join(", ");
            let is_on_all = self.preferences().all(|it| it.notes.contains(note));
            let line = match is_on_all && about.iter().all(|it| it.status == Status::Ok) {
                true => note.clone(),
                false => format!("on {paths}: {note}"),
            };
            if !all.contains(&line) {
                all.push(line);
            }
        }
        all
    }

    fn in_order<'a>(&'a self, decision: &'a Option<Ranking>) -> impl Iterator<Item = &'a Outcome> {
        decision
            .iter()
            .flat_map(|decision| &decision.order)
            .map(|&index| &self.outcomes[index])
    }

    /// The right answers from real devices, the winner first.
    pub fn ranking(&self) -> Vec<&Outcome> {
        self.in_order(&self.decision).collect()
    }

    /// The best right answer that is not simulated.
    pub fn winner(&self) -> Option<&Outcome> {
        self.in_order(&self.decision).next()
    }

    /// Every right answer in order of preference: the ranking, the simulated, and the unranked.
    pub fn preferences(&self) -> impl Iterator<Item = &Outcome> {
        let is_unranked =
            |outcome: &&Outcome| outcome.status == Status::Ok && outcome.cost.is_none();
        let mut unranked: Vec<_> = self.outcomes.iter().filter(is_unranked).collect();
        // Where no sensor can tell their energy, time is the next best guide.
        unranked.sort_by_cached_key(|outcome| {
            (
                outcome.is_simulated(),
                outcome.time_ns().map(|times| times.median as u64),
            )
        });
        self.in_order(&self.decision)
            .chain(self.in_order(&self.simulated_decision))
            .chain(unranked)
    }

    /// Each path's best candidate, or else the one whose trouble is most telling, in the entrants' order.
    pub fn by_path(&self) -> Vec<&Outcome> {
        let faults = self.outcomes.iter().filter(|it| it.status.is_fault());
        let mut best = first_of_each_path(self.preferences().chain(faults).chain(&self.outcomes));
        best.sort_by_key(|best| self.outcomes.iter().position(|it| it.path == best.path));
        best
    }

    /// The best candidate of each path in the ranking, the winner first.
    pub fn path_ranking(&self) -> Vec<&Outcome> {
        first_of_each_path(self.ranking())
    }

    /// The best candidates of the other paths that cannot be told from the winner.
    pub fn tied(&self) -> Vec<&Outcome> {
        let tied = self.decision.iter().flat_map(|decision| &decision.tied);
        let tied = tied.map(|&index| &self.outcomes[index]);
        let mut tied = first_of_each_path(self.winner().into_iter().chain(tied));
        tied.drain(..tied.len().min(1));
        tied
    }

    /// Whether some candidate had only samples from a throttled or busy device.
    pub fn is_provisional(&self) -> bool {
        [&self.decision, &self.simulated_decision]
            .into_iter()
            .flatten()
            .any(|decision| decision.provisional)
    }

    /// The cost of each of a candidate's samples that counts in the choice.
    pub fn costs(&self, outcome: &Outcome) -> Vec<f64> {
        outcome.costs(self.protocol.rules())
    }

    /// A ranked candidate's median cost over the winner's, with its 95% interval.
    pub fn against_winner(&self, outcome: &Outcome) -> Option<Ratio> {
        outcome.cost.filter(|_| !outcome.is_simulated())?;
        select::ratio(&self.costs(outcome), &self.costs(self.winner()?))
    }

    /// How many times the worst path costs what the winner does, if two are ranked.
    pub fn spread(&self) -> Option<f64> {
        let ranking = self.path_ranking();
        let ratios = ranking
            .get(1..)?
            .iter()
            .filter_map(|outcome| self.against_winner(outcome));
        ratios.map(|ratio| ratio.estimate).reduce(f64::max)
    }
}

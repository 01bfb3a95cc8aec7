//! What a race found, and who won.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::agreement::Basis;
use super::lane::{Sample, Setup, Transfer};
use super::protocol::Protocol;
use crate::ops::{Chain, Form};
use crate::path::{DeviceKind, Identity, PathError, PathKind};
use crate::select::{self, Decision, Ratio, Summary};
use crate::store::{Choice, Variant};
use crate::tensor::Tensor;

/// How a path's race ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// It passed every check.
    Ok,
    /// It gave a wrong answer.
    Wrong,
    /// This host or this work rules it out.
    Unavailable,
    /// It reported an error.
    Failed,
    /// Its process died.
    Crashed,
    /// It missed a deadline.
    Timeout,
}

impl Status {
    /// Whether something went wrong, as opposed to right or not being tried.
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::Ok | Self::Unavailable)
    }
}

impl From<&PathError> for Status {
    fn from(error: &PathError) -> Self {
        match error {
            PathError::Unavailable(_) => Self::Unavailable,
            PathError::Failed(_) | PathError::Lost(_) => Self::Failed,
            PathError::Crashed(_) | PathError::Interrupted(_) => Self::Crashed,
            PathError::Timeout(_) => Self::Timeout,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Wrong => "wrong",
            Self::Unavailable => "unavailable",
            Self::Failed => "failed",
            Self::Crashed => "crashed",
            Self::Timeout => "timeout",
        })
    }
}

/// One candidate's result. Unless it is `ok`, it has no timings and no output.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The path.
    pub path: PathKind,
    /// The code that it ran.
    pub variant: Variant,
    /// Its form, if the work has more than one.
    pub form: Option<Form>,
    /// How it ended.
    pub status: Status,
    /// Why it is not `ok`.
    pub reason: Option<String>,
    /// Whether it crashed, hung or lost the device, and so should not be tried again soon.
    pub blamed: bool,
    /// The device and driver, if the path opened.
    pub identity: Option<Identity>,
    /// How the work was laid out, if it got that far.
    pub setup: Option<Setup>,
    /// What its answer was checked against, if anything.
    pub basis: Option<Basis>,
    /// What its user should know beside its status.
    pub notes: Vec<String>,
    /// The largest absolute difference from that which it was checked against.
    pub max_error: Option<f64>,
    /// Untimed runs before the first sample.
    pub warmups: usize,
    /// The timed runs in order. A path that was only checked has that one run.
    pub samples: Vec<Sample>,
    /// For each sample, whether its device was throttled or busy with others' work.
    pub flagged: Vec<bool>,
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

impl Outcome {
    pub(super) fn new(
        Choice {
            path,
            variant,
            form,
        }: Choice,
    ) -> Self {
        Self {
            path,
            variant,
            form,
            status: Status::Ok,
            reason: None,
            blamed: false,
            identity: None,
            setup: None,
            basis: None,
            notes: Vec::new(),
            max_error: None,
            warmups: 0,
            samples: Vec::new(),
            flagged: Vec::new(),
            cost: None,
            converged: false,
            hit_time_cap: false,
            compile: Duration::ZERO,
            first_run: None,
            outputs: Vec::new(),
        }
    }

    pub(super) fn disqualify(&mut self, status: Status, reason: String, blamed: bool) {
        let (identity, setup) = (self.identity.take(), self.setup.take());
        *self = Self {
            status,
            reason: Some(reason),
            blamed,
            identity,
            setup,
            notes: std::mem::take(&mut self.notes),
            ..Self::new(self.choice())
        };
    }

    /// The candidate, as a decision names it.
    pub fn choice(&self) -> Choice {
        Choice {
            path: self.path,
            variant: self.variant.clone(),
            form: self.form,
        }
    }

    /// The kernel's configuration or the custom variant's name, as far as it is known.
    pub fn variant_name(&self) -> Option<String> {
        match (&self.setup, &self.variant) {
            (Some(setup), _) => Some(setup.variant.clone()),
            (None, Variant::Kernel(config)) => Some(config.name.clone()),
            (None, Variant::Custom(name)) => Some(name.clone()),
            (None, Variant::Default) => None,
        }
    }

    /// The GPU's power just after each run.
    pub fn watts(&self) -> Option<Summary> {
        Summary::of(
            self.samples
                .iter()
                .filter_map(|sample| sample.reading?.watts),
        )
    }

    /// The energy of a run.
    pub fn joules(&self) -> Option<Summary> {
        Summary::of(self.fit_samples().filter_map(Sample::joules))
    }

    /// The candidate and what became of it, on one line.
    pub fn complaint(&self) -> String {
        format!(
            "{} ({}): {}",
            self.choice(),
            self.status,
            self.reason.as_deref().unwrap_or_default()
        )
    }

    /// What kind of device it ran on, if its path opened.
    pub fn kind(&self) -> Option<DeviceKind> {
        self.identity.as_ref().map(|identity| identity.kind)
    }

    /// Whether the path ran on the simulator.
    pub fn is_simulated(&self) -> bool {
        self.kind() == Some(DeviceKind::Simulated)
    }

    /// The samples that are not flagged, or all of them if there are no others.
    fn fit_samples(&self) -> impl Iterator<Item = &Sample> {
        let has_clean = self.flagged.contains(&false);
        self.samples
            .iter()
            .zip(&self.flagged)
            .filter(move |(_, flagged)| !(has_clean && **flagged))
            .map(|(sample, _)| sample)
    }

    /// Each sample that counts, as host time from submission to completion in nanoseconds.
    pub fn host_times(&self) -> Vec<f64> {
        self.fit_samples()
            .map(|sample| sample.host.as_nanos() as f64)
            .collect()
    }

    /// Their statistics.
    pub fn time_ns(&self) -> Option<Summary> {
        Summary::of(self.host_times())
    }

    /// Time by the device's clock, in nanoseconds.
    pub fn gpu_ns(&self) -> Option<Summary> {
        nanoseconds(self.fit_samples().filter_map(|sample| sample.gpu))
    }

    /// Each timing of the copies that a call needs.
    pub fn transfers(&self) -> impl Iterator<Item = Transfer> {
        self.samples.iter().filter_map(|sample| sample.transfer)
    }

    /// Time to move the inputs in and the output back, in nanoseconds.
    pub fn transfer_ns(&self) -> Option<Summary> {
        nanoseconds(self.transfers().map(Transfer::total))
    }
}

fn nanoseconds(times: impl Iterator<Item = Duration>) -> Option<Summary> {
    Summary::of(times.map(|time| time.as_nanos() as f64))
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
    /// One for each entry, in the entries' order.
    pub outcomes: Vec<Outcome>,
    /// The choice among the candidates on real devices, by their indices.
    pub decision: Option<Decision>,
    /// The choice among the simulated ones, which are ranked only against each other.
    pub simulated_decision: Option<Decision>,
    /// The GPU's load before the race, if others were keeping it busy.
    pub foreign_load: Option<f64>,
    /// The load on the host's cores just before or after it, if others were keeping them busy.
    pub host_load: Option<f64>,
    /// If the answers to a job disagree, the groups of candidates that have the same one.
    pub camps: Vec<Vec<String>>,
}

impl Results {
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

    fn in_order<'a>(&'a self, decision: &'a Option<Decision>) -> impl Iterator<Item = &'a Outcome> {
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

    /// Each path's best candidate, or else the one whose trouble is most telling, in the entries' order.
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
        outcome
            .fit_samples()
            .filter_map(|sample| self.protocol.cost(sample))
            .collect()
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

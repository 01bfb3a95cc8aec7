//! Tunes one path: searches its kernel's configurations, and races the best against those in use.

use std::time::{Duration, SystemTime};

use super::{EarlyStop, Field, Outcome, Protocol, Results, Status};
use crate::ops::{
    Chain, Config, Geometry, Operation, Recipe, Request, WORK_PER_ELEMENT_MOVED, Work,
};
use crate::path::{DeviceKind, Identity, Limits, PathKind};
use crate::select::{self, Ratio, Search, Tuner};
use crate::store::{Choice, Trial, TrialRecord, Variant};

/// The best of a search that meet in the final. One measurement each may have ranked them by luck.
const FINALISTS: usize = 2;
/// A lone invocation uses one lane in up to 64, so its work must be this much below a submission's.
const REDUCTION: u64 = 128;
/// The simulator takes as long over a lone invocation as over a whole wave.
const SIMULATED_REDUCTION: u64 = 1 << 14;

/// Why a path cannot be tuned.
pub type Trouble = (Status, String);

/// What the optimiser says of a path, without measuring.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Advice {
    /// The path.
    pub path: PathKind,
    /// Its device and driver.
    pub identity: Identity,
    /// Its limits.
    pub limits: Limits,
    /// The optimiser's kernel.
    pub default: Config,
    /// The winner of an earlier search at about this size, which runs instead.
    pub last_winner: Option<Config>,
    /// Every kernel that a search could try, those two included.
    pub space: Vec<Config>,
    /// Whether the space is cut down to the prebuilt kernels, for want of clang.
    pub is_prebuilt_only: bool,
    operation: Operation,
}

/// The terms of a search.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// How many kernels get a result, counting those of earlier searches.
    pub budget: usize,
    /// Seeds the search.
    pub seed: u64,
    /// How each kernel is timed.
    pub protocol: Protocol,
    /// Earlier results that are older are measured again.
    pub max_age: Duration,
    /// Whether kernels that failed in an earlier search are tried again.
    pub retry: bool,
}

/// What a search found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuned {
    /// Each kernel's result, in the order measured.
    pub trials: Vec<Trial>,
    /// How many of the first trials come from earlier searches.
    pub resumed: usize,
    /// The race of the best kernels against the last winner and the default.
    pub final_race: Results,
    /// Whether later runs use the winner. They do not if the GPU was throttled or busy throughout.
    pub is_remembered: bool,
    /// The default's cost over the winner's.
    pub over_default: Option<Ratio>,
    /// A 1x1x1 work-group's cost over the winner's, and the reduced work on which it was measured.
    pub over_single: Option<(Ratio, Chain)>,
}

impl Tuned {
    /// The winner of the final race, unless all in it failed.
    pub fn winner(&self) -> Option<&Outcome> {
        self.final_race
            .preferences()
            .find(|outcome| outcome.cost.is_some())
    }
}

impl Advice {
    /// Opens a GPU path and asks the optimiser, or says why the path is unavailable.
    pub fn ask(field: &mut Field, path: PathKind, chain: &Chain) -> Result<Self, Trouble> {
        let (identity, limits) = field
            .open_gpu(path)
            .map_err(|error| (Status::from(&error), error.to_string()))?;
        let refusal = |config: Option<&Config>| chain.job()?.refusal(path, config, Some(&limits));
        if let Some(why) = refusal(None) {
            return Err((Status::Unavailable, why));
        }
        let default = chain.last().default_config(&limits);
        let last_winner = field.tuned(path, chain);
        let mut space = chain.last().tuning_space(&limits);
        space.retain(|config| refusal(Some(config)).is_none());
        for kernel in last_winner.iter().chain([&default]) {
            if !space.contains(kernel) {
                space.push(kernel.clone());
            }
        }
        let is_prebuilt_only = path.runs_only_prebuilt() && chain.job().is_none();
        let recipe = |config: &Config| Recipe {
            config: Some(config.clone()),
            form: None,
        };
        space.retain(|config| !is_prebuilt_only || chain.is_prebuilt(&recipe(config), &limits));
        Ok(Self {
            path,
            identity,
            limits,
            default,
            last_winner,
            space,
            is_prebuilt_only,
            operation: chain.last().clone(),
        })
    }

    /// The work-group of a configuration of its space.
    pub fn geometry(&self, config: &Config) -> Option<Geometry> {
        self.operation.geometry(config, &self.limits)
    }

    /// The kernels that a winner has to beat, in the order in which they win a tie.
    fn defenders(&self) -> impl Iterator<Item = &Config> {
        self.last_winner.iter().chain([&self.default])
    }

    fn place(&self, kernel: &Config) -> Option<usize> {
        self.space.iter().position(|it| it == kernel)
    }

    /// Searches the space, keeping each result as it comes, and remembers the winner.
    /// `progress` hears of each kernel before it runs, with the share of the search that is done.
    /// Fails, with the reason, if even the default is unavailable for this work.
    pub fn tune(
        &self,
        field: &mut Field,
        work: &Work,
        terms: &Terms,
        mut progress: impl FnMut(f64, &Config),
    ) -> Result<Tuned, Trouble> {
        // Transfers are the same for every kernel, and would only blur the differences.
        let protocol = Protocol {
            count_transfers: false,
            ..terms.protocol
        };
        let (subject, sizes) = (field.subject(self.path, &work.chain), work.chain.sizes());
        let search = format!("{subject}; {sizes:?}; {:?}", protocol.objective);

        let mut trials = field.store().trials(&search);
        trials.retain(|trial| {
            self.space.contains(&trial.kernel)
                && trial.time.elapsed().is_ok_and(|age| age < terms.max_age)
                && !(terms.retry && trial.complaint.is_some())
        });
        let resumed = trials.len();
        let mut tuner = self.tuner(terms, &trials);
        while let Some(place) = tuner.ask() {
            let kernel = &self.space[place];
            progress(
                trials.len() as f64 / terms.budget.min(self.space.len()) as f64,
                kernel,
            );
            let choice = Choice::new(self.path, Variant::Kernel(kernel.clone()));
            let results = field
                .solo(&choice, work, Some(&protocol), |_| {})
                .expect("an open path");
            let outcome = &results.outcomes[0];
            if *kernel == self.default && outcome.status == Status::Unavailable {
                return Err((outcome.status, outcome.reason.clone().unwrap_or_default()));
            }
            let trial = Trial {
                kernel: kernel.clone(),
                time: SystemTime::now(),
                costs: results.costs(outcome),
                complaint: (outcome.reason.as_ref())
                    .map(|reason| format!("{}: {reason}", outcome.status)),
            };
            if is_lasting(&results) {
                let record = TrialRecord {
                    origin: field.origin(),
                    workload: (&work.chain).into(),
                    identity: self.identity.clone(),
                    path: self.path,
                    objective: format!("{:?}", protocol.objective).to_lowercase(),
                    kernel: kernel.clone(),
                    status: outcome.status.to_string(),
                    reason: outcome.reason.clone(),
                    costs: trial.costs.clone(),
                };
                field.store().save_trial(&search, &record);
            }
            tuner.tell(place, &trial.costs);
            trials.push(trial);
        }

        let has_worked = |kernel: &&Config| {
            tuner
                .leaders()
                .any(|(place, _)| self.space[place] == **kernel)
        };
        let leaders = tuner
            .leaders()
            .take(FINALISTS)
            .map(|(place, _)| &self.space[place]);
        let mut finalists = Vec::new();
        for kernel in self.defenders().filter(has_worked).chain(leaders) {
            if !finalists.contains(kernel) {
                finalists.push(kernel.clone());
            }
        }
        if finalists.is_empty() {
            let complaint = trials.iter().find_map(|trial| trial.complaint.as_deref());
            return Err(match complaint {
                Some(complaint) => (
                    Status::Failed,
                    format!("no kernel worked; the first was {complaint}"),
                ),
                None => (
                    Status::Unavailable,
                    "it has no power sensor to measure energy by".into(),
                ),
            });
        }
        progress(1.0, &finalists[0]);
        let tuned = self.conclude(field, work, &protocol, &finalists);
        Ok(Tuned {
            trials,
            resumed,
            ..tuned
        })
    }

    fn tuner(&self, terms: &Terms, earlier: &[Trial]) -> Tuner {
        let numbers = |kernel: &Config| kernel.values.iter().copied().map(f64::from).collect();
        let configurations: Vec<Vec<f64>> = self.space.iter().map(numbers).collect();
        let search = Search {
            budget: terms.budget,
            seed: terms.seed,
            required: self
                .defenders()
                .filter_map(|kernel| self.place(kernel))
                .collect(),
        };
        let mut tuner = Tuner::new(&configurations, search);
        for trial in earlier {
            tuner.tell(
                self.place(&trial.kernel).expect("a trial of this space"),
                &trial.costs,
            );
        }
        tuner
    }

    /// Decides on fresh samples taken in turn, since a search outlasts changes of clock and load.
    fn conclude(
        &self,
        field: &mut Field,
        work: &Work,
        protocol: &Protocol,
        finalists: &[Config],
    ) -> Tuned {
        let early_stop = match protocol.early_stop {
            EarlyStop::WhenDecided => EarlyStop::Losers,
            other => other,
        };
        let protocol = Protocol {
            early_stop,
            ..*protocol
        };
        let mut tuned = Tuned {
            trials: Vec::new(),
            resumed: 0,
            final_race: field.race_kernels(self.path, finalists, work, &protocol),
            is_remembered: false,
            over_default: None,
            over_single: None,
        };
        let Some(winner) = tuned
            .winner()
            .and_then(|outcome| outcome.variant.config().cloned())
        else {
            return tuned;
        };
        tuned.is_remembered = !tuned.final_race.is_provisional();
        if tuned.is_remembered {
            field.save_tuned(self.path, &work.chain, &winner);
        }
        tuned.over_default = speed_up(&tuned.final_race, &winner, &self.default);
        if let Some(single) = self
            .operation
            .single_config()
            .filter(|_| !self.is_prebuilt_only)
        {
            let small = Work::random(self.reduced(&work.chain), 0);
            let race = field.race_kernels(
                self.path,
                &[winner.clone(), single.clone()],
                &small,
                &protocol,
            );
            tuned.over_single = speed_up(&race, &winner, &single).map(|ratio| (ratio, small.chain));
        }
        tuned
    }

    /// The last operation, with its largest sizes halved until a lone invocation can do it safely.
    fn reduced(&self, chain: &Chain) -> Chain {
        let most = self.limits.work_per_submission
            / if self.limits.kind == DeviceKind::Simulated {
                SIMULATED_REDUCTION
            } else {
                REDUCTION
            };
        let mut operation = chain.last().clone();
        while operation
            .flops()
            .max(operation.bytes() / 4 * WORK_PER_ELEMENT_MOVED)
            > most
        {
            let mut request = Request::from(&operation);
            request
                .shape
                .sort_by_key(|&(_, size)| std::cmp::Reverse(size));
            let halving = |axis: usize| {
                let mut smaller = request.clone();
                smaller.shape[axis].1 /= 2;
                smaller.operation().ok()
            };
            let long_axes = request.shape.iter().filter(|(_, size)| *size > 1).count();
            match (0..long_axes).find_map(halving) {
                Some(smaller) => operation = smaller,
                None => break,
            }
        }
        operation.into()
    }
}

/// Whether a lone candidate's result tells of the kernel, rather than of a passing state of the host.
fn is_lasting(results: &Results) -> bool {
    let outcome = &results.outcomes[0];
    match outcome.status {
        Status::Ok => outcome.cost.is_some() && !results.is_provisional(),
        Status::Wrong => true,
        _ => outcome.blamed,
    }
}

fn speed_up(race: &Results, winner: &Config, rival: &Config) -> Option<Ratio> {
    let costs = |kernel| {
        let outcome = race
            .outcomes
            .iter()
            .find(|it| it.variant.config() == Some(kernel))?;
        Some(race.costs(outcome))
    };
    if winner == rival {
        Some(Ratio::ONE)
    } else {
        select::ratio(&costs(rival)?, &costs(winner)?)
    }
}

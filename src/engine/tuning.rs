//! Tunes one path: searches its kernel's configurations, and races the best against those in use.

use std::time::SystemTime;

use super::preliminaries::reduced;
use super::{Engine, Retry};
use crate::Error;
use crate::ops::{Config, Geometry};
use crate::path::{DeviceKind, Identity, Limits, PathError, PathKind, direct};
use crate::race::{EarlyStop, Entrant, Listener, Outcome, Progress, Protocol, Results};
use crate::select::{self, Ratio, Search, Tuner};
use crate::store::{SearchKey, Status, Trial, TrialRecord};
use crate::work::{Chain, Choice, Operation, Variant, Work};

/// The best of a search that meet in the final. One measurement each may have ranked them by luck.
const FINALISTS: usize = 2;
/// A lone invocation uses one lane in up to 64, so its work must be this much below a submission's.
const REDUCTION: u64 = 128;
/// The simulator takes as long over a lone invocation as over a whole wave.
const SIMULATED_REDUCTION: u64 = 1 << 14;

/// How tuning went on one path.
#[derive(Clone, Debug)]
pub struct PathTuning {
    /// The path.
    pub path: PathKind,
    /// What the optimiser says, if the path opened.
    pub advice: Option<Advice>,
    /// What the search found, if there was one.
    pub tuned: Option<Tuned>,
    /// Why it could not be tuned.
    pub error: Option<PathError>,
}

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

impl Engine {
    /// Asks the optimiser about each GPU path, and then tries up to `budget` configurations on it, counting
    /// those of earlier searches. `report` hears of each path as it is done.
    pub fn tune(
        &mut self,
        work: &Work,
        (budget, seed): (usize, u64),
        mut report: impl FnMut(&PathTuning),
    ) -> Result<Vec<PathTuning>, Error> {
        if work
            .chain
            .last()
            .outputs()
            .iter()
            .all(|array| array.bytes() == 0)
        {
            return Err(Error::Invalid(
                "the output is empty, so there is nothing to tune".into(),
            ));
        }
        self.open_paths(Some(&work.chain));
        let needs_answer = budget > 0 && work.chain.needs_witness();
        let agreed = needs_answer
            .then(|| self.with_agreed_answer(work))
            .transpose()?;
        let work = agreed.as_ref().unwrap_or(work);
        // Each trial is a race of its own, whose progress would say nothing.
        let progress = self.options.progress.take();
        let mut all = Vec::new();
        for path in Vec::from_iter(self.options.paths().filter(|&path| path != PathKind::Cpu)) {
            let (mut advice, mut tuned) = (None, None);
            let mut attempt = || {
                let advice = advice.insert(self.advise(path, &work.chain)?);
                let search = (budget > 0)
                    .then(|| advice.search(self, work, (budget, seed), progress.as_ref()));
                tuned = search.transpose()?;
                match tuned.as_ref().map(Tuned::winner) {
                    Some(None) => Err(PathError::Failed(
                        "every kernel of the final race failed".into(),
                    )),
                    _ => Ok(()),
                }
            };
            let error = attempt().err();
            report(all.push_mut(PathTuning {
                path,
                advice,
                tuned,
                error,
            }));
        }
        self.options.progress = progress;
        Ok(all)
    }

    fn advise(&mut self, path: PathKind, chain: &Chain) -> Result<Advice, PathError> {
        if self.stands_in(path) {
            return Err(direct::needs_amd_gpu());
        }
        self.quieten(&[path], chain);
        let (context, operation) = (self.context(&Choice::new(path))?, chain.last());
        let limits = context.limits().expect("a GPU path's limits").clone();
        operation.check_device(None, &limits)?;
        let (default, last_winner) = (operation.default_config(&limits), self.tuned(path, chain));
        let mut space = operation.tuning_space(&limits);
        space.retain(|config| operation.check_device(Some(config), &limits).is_ok());
        for kernel in last_winner.iter().chain([&default]) {
            if !space.contains(kernel) {
                space.push(kernel.clone());
            }
        }
        let is_prebuilt_only = path.runs_only_prebuilt() && !chain.has_users_kernels();
        let is_prebuilt = |it: &Config| {
            chain.is_prebuilt(&Choice::of(path, Variant::Kernel(it.clone())), &limits)
        };
        space.retain(|config| !is_prebuilt_only || is_prebuilt(config));
        Ok(Advice {
            path,
            identity: context.identity().clone(),
            limits,
            default,
            last_winner,
            space,
            is_prebuilt_only,
            operation: operation.clone(),
        })
    }

    /// Races kernels of one path against each other, each in a context of its own, so that a crash is
    /// blamed on the right one. The first keeps its place in a tie.
    fn race_kernels(
        &mut self,
        path: PathKind,
        kernels: &[Config],
        work: &Work,
        protocol: &Protocol,
    ) -> Results {
        self.open_paths(Some(&work.chain));
        let entrant = |config: &Config| {
            let choice = Choice::of(path, Variant::Kernel(config.clone()));
            let mut entrant = Entrant::new(choice.clone(), self.open(&choice)).timed();
            entrant.skip_reason = self.skip_reason(&choice, &work.chain);
            entrant
        };
        let mut entrants = Vec::from_iter(kernels.iter().map(entrant));
        entrants[0].is_incumbent = true;
        self.hold(&mut entrants, work, protocol)
    }
}

impl Advice {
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
    /// Fails, with the reason, if even the default is unavailable for this work.
    fn search(
        &self,
        engine: &mut Engine,
        work: &Work,
        (budget, seed): (usize, u64),
        progress: Option<&Listener>,
    ) -> Result<Tuned, PathError> {
        let progress = |share, kernel: &Config| {
            progress.inspect(|show| show(Progress::Tuning(self.path, &kernel.name, share)));
        };
        // Transfers are the same for every kernel, and would only blur the differences.
        let protocol = Protocol {
            count_transfers: false,
            ..engine.options.protocol
        };
        let subject = engine.subject(Some(self.path), &work.chain);
        let search = SearchKey(subject, work.chain.sizes(), protocol.objective);

        let mut trials = engine.store.trials(&search);
        trials.retain(|trial| {
            self.space.contains(&trial.kernel)
                && trial
                    .time
                    .elapsed()
                    .is_ok_and(|age| age < engine.options.max_age)
                && !(engine.options.retry == Retry::Everything && trial.complaint.is_some())
        });
        let resumed = trials.len();
        let mut tuner = self.tuner((budget, seed), &trials);
        while let Some(place) = tuner.ask() {
            let kernel = &self.space[place];
            progress(
                trials.len() as f64 / budget.min(self.space.len()) as f64,
                kernel,
            );
            engine.open_paths(Some(&work.chain));
            let choice = Choice::of(self.path, Variant::Kernel(kernel.clone()));
            let entrants = &mut [engine.entrant(choice, &work.chain).timed()];
            let results = engine.hold(entrants, work, &protocol);
            let outcome = &results.outcomes[0];
            if *kernel == self.default && outcome.status == Status::Unavailable {
                return Err(PathError::Unavailable(
                    outcome.reason.clone().unwrap_or_default(),
                ));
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
                    origin: engine.origin.now(),
                    workload: (&work.chain).into(),
                    identity: self.identity.clone(),
                    path: self.path,
                    objective: format!("{:?}", protocol.objective).to_lowercase(),
                    kernel: kernel.clone(),
                    status: outcome.status,
                    reason: outcome.reason.clone(),
                    costs: trial.costs.clone(),
                };
                engine.store.save_trial(&search, &record);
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
                Some(it) => PathError::Failed(format!("no kernel worked; the first was {it}")),
                None => {
                    PathError::Unavailable("it has no power sensor to measure energy by".into())
                }
            });
        }
        progress(1.0, &finalists[0]);
        let tuned = self.conclude(engine, work, &protocol, &finalists);
        Ok(Tuned {
            trials,
            resumed,
            ..tuned
        })
    }

    fn tuner(&self, (budget, seed): (usize, u64), earlier: &[Trial]) -> Tuner {
        // The family is one more parameter, and one with fewer values than others is filled up.
        let longest = self.space.iter().map(|it| it.values.len()).max();
        let numbers = |kernel: &Config| {
            let family = self.space.iter().position(|it| it.family == kernel.family);
            let mut numbers = Vec::from_iter(kernel.values.iter().copied().map(f64::from));
            numbers.resize(longest.unwrap_or_default(), 0.0);
            numbers.extend(family.map(|it| it as f64));
            numbers
        };
        let configurations: Vec<Vec<f64>> = self.space.iter().map(numbers).collect();
        let search = Search {
            budget,
            seed,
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
        engine: &mut Engine,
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
            final_race: engine.race_kernels(self.path, finalists, work, &protocol),
            is_remembered: false,
            over_default: None,
            over_single: None,
        };
        let Some(winner) = tuned
            .winner()
            .and_then(|outcome| outcome.choice.variant.config().cloned())
        else {
            return tuned;
        };
        tuned.is_remembered = !tuned.final_race.is_provisional();
        if tuned.is_remembered {
            engine.save_tuned(self.path, &work.chain, &winner);
        }
        tuned.over_default = speed_up(&tuned.final_race, &winner, &self.default);
        if let Some(single) = self
            .operation
            .single_config()
            .filter(|_| !self.is_prebuilt_only)
        {
            let small = Work::random(self.reduced(&work.chain), 0);
            let race = engine.race_kernels(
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
        reduced(chain.last(), most).into()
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
            .find(|it| it.choice.variant.config() == Some(kernel))?;
        Some(race.costs(outcome))
    };
    if winner == rival {
        Some(Ratio::ONE)
    } else {
        select::ratio(&costs(rival)?, &costs(winner)?)
    }
}

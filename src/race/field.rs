//! The candidates of one device together with their store: who races, and what is remembered.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::blame;
use super::host::{CustomVariant, processor_name};
use super::record::Origin;
use super::{Candidate, Entry, Lane, Outcome, Progress, Protocol, Results, Status, race};
use crate::kernel::builtin::{self, Builtin};
use crate::ops::{Chain, Work};
use crate::path::{Limits, PathError, PathKind};
use crate::select::{Fingerprint, Precedent, ProbeReason, reprobe};
use crate::store::{Choice, Decision, Store, Variant};

/// For a choice made while the GPU was throttled or busy, or while a candidate failed in passing.
const PROVISIONAL_LIFETIME: Duration = Duration::from_mins(10);

/// Opens a candidate's lane, at first and again after it has gone wrong.
pub type Opener = Box<dyn FnMut(&Choice) -> Result<Box<dyn Lane>, PathError> + Send>;

/// Who is in a [`Field`], and how it keeps its results.
#[derive(Clone)]
pub struct FieldOptions {
    /// The paths.
    pub paths: Vec<PathKind>,
    /// One of them that is checked but never timed.
    pub untimed: Option<PathKind>,
    /// A program's own variants.
    pub custom: Vec<Arc<dyn CustomVariant>>,
    /// Tells the GPU from any other of this host.
    pub gpu: String,
    /// Whatever else sets these races apart from others on the same paths, such as a thread count.
    pub conditions: String,
    /// Whether every path on the GPU runs the same kernel, whatever tuning has found.
    pub matched: bool,
    /// Whether candidates that are blamed run all the same.
    pub retry: bool,
    /// Whether candidates run in this process, which a crash would take down unrecorded.
    pub in_process: bool,
    /// How long a decision holds.
    pub max_age: Duration,
    /// The user's name for these races.
    pub label: Option<String>,
    /// The id to keep races under, if not a new one.
    pub run_id: Option<String>,
}

impl Default for FieldOptions {
    fn default() -> Self {
        Self {
            paths: PathKind::ALL.into(),
            untimed: None,
            custom: Vec::new(),
            gpu: String::new(),
            conditions: String::new(),
            matched: false,
            retry: false,
            in_process: false,
            max_age: Duration::from_hours(7 * 24),
            label: None,
            run_id: None,
        }
    }
}

/// Why work must be raced.
#[derive(Clone, Debug)]
pub struct Doubt {
    /// The reason.
    pub reason: ProbeReason,
    /// The most telling decision there is, although it no longer holds.
    pub precedent: Option<Decision>,
}

/// The candidates of one device, and the store that remembers how they did.
pub struct Field {
    /// One for each path, then one for each custom variant.
    entries: Vec<Entry>,
    /// For each entry, how many times its lane has been given up.
    lives: Vec<u64>,
    is_open: Vec<bool>,
    open: Opener,
    vetoes: HashMap<PathKind, String>,
    options: FieldOptions,
    origin: Origin,
    devices: String,
    shaders: String,
    store: Store,
}

impl Field {
    /// Opens nothing yet.
    pub fn new(options: FieldOptions, mut store: Store, open: Opener) -> Self {
        store.read_dead_journals();
        let unopened = |path| {
            Entry::new(
                path,
                Err(PathError::Unavailable("it has not been opened".into())),
            )
        };
        let mut entries: Vec<_> = options.paths.iter().copied().map(unopened).collect();
        for custom in &options.custom {
            entries.push_mut(unopened(PathKind::Cpu)).choice.variant =
                Variant::Custom(custom.name().into());
        }
        Self {
            lives: vec![0; entries.len()],
            is_open: vec![false; entries.len()],
            entries,
            open,
            vetoes: HashMap::new(),
            origin: Origin::new(options.label.clone(), options.run_id.clone()),
            devices: format!("{}; {}", options.gpu, processor_name()),
            shaders: builtin::fingerprint(),
            options,
            store,
        }
    }

    /// The id that races are kept under.
    pub fn run_id(&self) -> &str {
        &self.origin.run_id
    }

    /// The store.
    pub fn store(&mut self) -> &mut Store {
        &mut self.store
    }

    /// Gives the store back, and closes every lane.
    pub fn into_store(self) -> Store {
        self.store
    }

    /// Keeps a path out of races, with a reason, or lets it back in.
    pub fn veto(&mut self, path: PathKind, reason: Option<String>) {
        match reason {
            Some(reason) => self.vetoes.insert(path, reason),
            None => self.vetoes.remove(&path),
        };
    }

    /// Opens every lane that is not open.
    pub fn open_lanes(&mut self) {
        for index in 0..self.entries.len() {
            if !std::mem::replace(&mut self.is_open[index], true) {
                self.entries[index].lane = self.open_lane(index);
            }
        }
    }

    /// A driver can crash before there is any work to blame it for.
    fn open_lane(&mut self, index: usize) -> Result<Box<dyn Lane>, PathError> {
        let choice = self.entries[index].choice.clone();
        let suspect = format!(
            "{}; {}; opening {}",
            self.origin.host, self.devices, choice.path
        );
        if let Some(excuse) = self.excuse_for(&suspect) {
            return Err(PathError::Unavailable(excuse));
        }
        let journal =
            (self.options.in_process && choice.path != PathKind::Cpu).then(|| self.store.journal());
        journal
            .iter()
            .for_each(|journal| journal.note(Some(&suspect)));
        let opened = (self.open)(&choice);
        match &opened {
            Err(error) if error.is_blameworthy() => {
                blame::assign(&mut self.store, &suspect, error.to_string())
            }
            Ok(_) if self.options.retry => self.store.pardon(&suspect),
            _ => {}
        }
        opened
    }

    fn position(&self, choice: &Choice) -> Option<usize> {
        let custom = |choice: &Choice| {
            matches!(choice.variant, Variant::Custom(_)).then(|| choice.variant.clone())
        };
        self.entries.iter().position(|entry| {
            entry.choice.path == choice.path && custom(&entry.choice) == custom(choice)
        })
    }

    fn lane_of(&self, path: PathKind) -> Option<&dyn Lane> {
        self.entries
            .iter()
            .find(|entry| entry.choice.path == path)?
            .lane
            .as_deref()
            .ok()
    }

    /// A GPU path's limits, once its lane is open.
    pub fn limits(&self, path: PathKind) -> Option<&Limits> {
        self.lane_of(path)?.limits()
    }

    /// Names a path on this device, with its driver and shaders, doing this kind of work. What is
    /// learnt about it holds for as long as this stays the same.
    pub fn subject(&self, path: PathKind, chain: &Chain) -> String {
        let driver = self
            .lane_of(path)
            .map_or("", |lane| &lane.identity().driver);
        format!(
            "{}; {}; {path}; {driver}; {}; {}",
            self.origin.host,
            self.devices,
            self.shaders,
            chain.kind()
        )
    }

    fn suspect(&self, choice: &Choice, chain: &Chain) -> String {
        let version = self.custom(choice).map_or("", |custom| custom.version());
        // One line of a journal.
        format!("{}; {choice} {version}", self.subject(choice.path, chain)).replace('\n', " ")
    }

    fn custom(&self, choice: &Choice) -> Option<&dyn CustomVariant> {
        let Variant::Custom(name) = &choice.variant else {
            return None;
        };
        self.options
            .custom
            .iter()
            .map(Arc::as_ref)
            .find(|custom| custom.name() == name)
    }

    fn excuse_for(&mut self, suspect: &str) -> Option<String> {
        blame::excuse(&mut self.store, suspect).filter(|_| !self.options.retry)
    }

    /// Why a candidate may not run this work.
    fn excuse(&mut self, choice: &Choice, chain: &Chain) -> Option<String> {
        if let Some(custom) = self.custom(choice)
            && !chain
                .steps
                .iter()
                .any(|step| custom.supports(&step.operation))
        {
            return Some("it does not support this work".into());
        }
        if let (Some(kernel), Some(limits)) = (choice.variant.kernel(), self.limits(choice.path))
            && !chain.admits(kernel, limits)
        {
            return Some(format!("the device cannot run {kernel} for this work"));
        }
        self.vetoes
            .get(&choice.path)
            .cloned()
            .or_else(|| self.excuse_for(&self.suspect(choice, chain)))
    }

    /// What tuning found best on a path at about this size.
    pub fn tuned(&mut self, path: PathKind, chain: &Chain) -> Option<Builtin> {
        let (sizes, subject) = (chain.sizes(), self.subject(path, chain));
        let near = self
            .store
            .tuned_kernels(&subject)
            .into_iter()
            .filter(|(tuned, _)| reprobe::within_reach(tuned, &sizes));
        near.min_by(|a, b| {
            reprobe::distance(&a.0, &sizes).total_cmp(&reprobe::distance(&b.0, &sizes))
        })
        .map(|nearest| nearest.1)
    }

    /// Makes a kernel the one that a path runs at about this size.
    pub fn save_tuned(&mut self, path: PathKind, chain: &Chain, kernel: Builtin) {
        let subject = self.subject(path, chain);
        self.store
            .save_tuned_kernel(&subject, &chain.sizes(), kernel);
    }

    /// The kernel that a GPU path should bring to a race, if not its default.
    fn kernel_for(&mut self, path: PathKind, chain: &Chain) -> Option<Builtin> {
        let kind = self.limits(path)?.kind;
        if self.options.matched {
            let first = self
                .options
                .paths
                .iter()
                .filter_map(|&path| self.limits(path))
                .find(|limits| limits.kind == kind)?;
            return Some(chain.last().default_kernel(first));
        }
        let kernel = self.tuned(path, chain)?;
        self.excuse(
            &Choice {
                path,
                variant: Variant::Kernel(kernel),
            },
            chain,
        )
        .is_none()
        .then_some(kernel)
    }

    /// Gives each entry its code and its excuse, and returns what a decision would depend on.
    fn line_up(&mut self, chain: &Chain) -> Fingerprint {
        self.open_lanes();
        let (mut drivers, mut kernels) = (Vec::new(), vec![self.shaders.clone()]);
        for index in 0..self.entries.len() {
            let mut choice = self.entries[index].choice.clone();
            match self.custom(&choice) {
                Some(custom) => kernels.push(format!("{choice} {}", custom.version())),
                None => {
                    choice.variant = self
                        .kernel_for(choice.path, chain)
                        .map_or(Variant::Default, Variant::Kernel)
                }
            }
            let excuse = self.excuse(&choice, chain);
            let entry = &mut self.entries[index];
            entry.timed = self.options.untimed != Some(choice.path);
            if let (Ok(lane), true) = (
                &entry.lane,
                entry.timed && !matches!(choice.variant, Variant::Custom(_)),
            ) {
                drivers.push(format!(
                    "{}: {}, {}",
                    choice.path,
                    lane.identity().driver,
                    lane.identity().device
                ));
                kernels.extend(choice.variant.kernel().map(|_| choice.to_string()));
            }
            (entry.choice, entry.excuse) = (choice, excuse);
        }
        Fingerprint {
            devices: self.devices.clone(),
            drivers: drivers.join("; "),
            kernels: kernels.join("; "),
        }
    }

    fn question(&self, chain: &Chain, protocol: &Protocol) -> String {
        let paths: Vec<_> = self.options.paths.iter().map(|path| path.name()).collect();
        let rules = serde_json::json!([
            protocol.objective,
            protocol.count_transfers,
            self.options.matched
        ]);
        format!(
            "{}; {}; {}; {rules}; {}",
            self.origin.host,
            chain.kind(),
            paths.join(","),
            self.options.conditions
        )
    }

    /// The decision that holds for this work, or why there is none.
    pub fn recall(&mut self, chain: &Chain, protocol: &Protocol) -> Result<Decision, Box<Doubt>> {
        let fingerprint = self.line_up(chain);
        let question = self.question(chain, protocol);
        let mut decisions = self.store.decisions(&question);
        let precedents = decisions.iter().map(|decision| &decision.precedent);
        let (best, objection) = reprobe::consult(
            precedents,
            &chain.sizes(),
            &fingerprint,
            SystemTime::now(),
            self.options.max_age,
        );
        match (best.map(|index| decisions.swap_remove(index)), objection) {
            (Some(decision), None) => Ok(decision),
            (precedent, reason) => Err(Box::new(Doubt {
                reason: reason.unwrap_or(ProbeReason::FirstRun),
                precedent,
            })),
        }
    }

    /// How much longer a decision holds.
    pub fn time_left(&self, decision: &Decision) -> Option<Duration> {
        decision
            .precedent
            .time_left(SystemTime::now(), self.options.max_age)
    }

    /// Races every candidate, and keeps the samples and the decision.
    pub fn race(
        &mut self,
        work: &Work,
        protocol: &Protocol,
        reason: ProbeReason,
        progress: impl FnMut(Progress),
    ) -> (Results, Decision) {
        let (chain, start) = (&work.chain, Instant::now());
        let last = self
            .recall(chain, protocol)
            .map_or_else(|doubt| doubt.precedent, Some);
        let incumbent = last.and_then(|decision| self.position(decision.ranking.first()?));
        self.entries
            .iter_mut()
            .enumerate()
            .for_each(|(index, entry)| entry.incumbent = incumbent == Some(index));
        let fingerprint = self.line_up(chain);
        let results = self.run(0..self.entries.len(), work, protocol, progress);

        let is_passing = |outcome: &Outcome| {
            outcome.status.is_fault() && !outcome.blamed && outcome.status != Status::Wrong
        };
        let is_blamed = |outcome: &Outcome| {
            self.excuse_for(&self.suspect(&outcome.choice(), chain))
                .is_some()
        };
        let lifetime = if results.is_provisional() || results.outcomes.iter().any(is_passing) {
            Some(PROVISIONAL_LIFETIME)
        } else {
            results
                .outcomes
                .iter()
                .any(is_blamed)
                .then_some(blame::LIFETIME)
        };
        let ranked = results
            .preferences()
            .filter(|outcome| self.options.untimed != Some(outcome.path));
        let mut decision = Decision {
            race: 0,
            question: self.question(chain, protocol),
            precedent: Precedent {
                sizes: chain.sizes(),
                fingerprint,
                decided_at: SystemTime::now(),
                lifetime,
                drifted: false,
            },
            race_time: start.elapsed(),
            ranking: ranked.map(Outcome::choice).collect(),
        };
        let record = self
            .origin
            .record(&results, reason, decision.precedent.decided_at);
        decision.race = self.store.save(
            &record,
            Some(&decision).filter(|decision| !decision.ranking.is_empty()),
        );
        (results, decision)
    }

    /// Checks one candidate on some work, and with a protocol also times it. Only blame is kept.
    /// None if the field has no such path or variant.
    pub fn solo(
        &mut self,
        choice: &Choice,
        work: &Work,
        protocol: Option<&Protocol>,
        progress: impl FnMut(Progress),
    ) -> Option<Results> {
        self.open_lanes();
        let (index, excuse) = (self.position(choice)?, self.excuse(choice, &work.chain));
        let entry = &mut self.entries[index];
        (entry.choice, entry.excuse, entry.timed) = (choice.clone(), excuse, protocol.is_some());
        Some(self.run(
            index..index + 1,
            work,
            protocol.unwrap_or(&Protocol::default()),
            progress,
        ))
    }

    /// What a path would bring to a race on this work.
    pub fn choice(&mut self, path: PathKind, chain: &Chain) -> Choice {
        self.open_lanes();
        Choice {
            path,
            variant: self
                .kernel_for(path, chain)
                .map_or(Variant::Default, Variant::Kernel),
        }
    }

    fn run(
        &mut self,
        range: std::ops::Range<usize>,
        work: &Work,
        protocol: &Protocol,
        mut progress: impl FnMut(Progress),
    ) -> Results {
        let suspects: Vec<_> = self.entries[range.clone()]
            .iter()
            .map(|entry| self.suspect(&entry.choice, &work.chain))
            .collect();
        let journal = self.options.in_process.then(|| self.store.journal());
        let results = race(work, &mut self.entries[range.clone()], protocol, |step| {
            if let Some(journal) = &journal {
                journal.note(step.entry().map(|index| suspects[index].as_str()));
            }
            progress(step);
        });
        drop(journal);
        for ((index, outcome), suspect) in range.zip(&results.outcomes).zip(&suspects) {
            if outcome.blamed && outcome.identity.is_some() {
                blame::assign(
                    &mut self.store,
                    suspect,
                    outcome.reason.clone().unwrap_or_default(),
                );
            } else if outcome.max_error.is_some() {
                self.store.pardon(suspect);
            }
            if outcome.status.is_fault() {
                self.give_up_lane(index);
            }
        }
        results
    }

    /// After a fault, nothing in a lane can be trusted.
    fn give_up_lane(&mut self, index: usize) {
        self.entries[index].lane = Err(PathError::Unavailable("it has been closed".into()));
        self.is_open[index] = false;
        self.lives[index] += 1;
    }

    /// Which life of its lane a candidate that is prepared now would belong to.
    pub fn life(&self, choice: &Choice) -> Option<u64> {
        self.position(choice).map(|index| self.lives[index])
    }

    /// Refuses a candidate that may not do this work.
    pub fn admit(&mut self, choice: &Choice, chain: &Chain) -> Result<(), PathError> {
        self.open_lanes();
        self.excuse(choice, chain)
            .map_or(Ok(()), |excuse| Err(PathError::Unavailable(excuse)))
    }

    /// Readies a candidate for real work, with no checks.
    pub fn prepare(
        &mut self,
        choice: &Choice,
        chain: &Chain,
    ) -> Result<Box<dyn Candidate>, PathError> {
        self.admit(choice, chain)?;
        let index = self
            .position(choice)
            .ok_or_else(|| PathError::Unavailable("it is not among the paths".into()))?;
        self.entries[index]
            .lane
            .as_mut()
            .map_err(|error| error.clone())?
            .prepare(chain, choice.variant.kernel())
    }

    /// Takes note that a candidate failed at real work.
    pub fn report_failure(&mut self, choice: &Choice, chain: &Chain, error: &PathError) {
        if error.is_blameworthy() {
            let suspect = self.suspect(choice, chain);
            blame::assign(&mut self.store, &suspect, error.to_string());
        }
        if let Some(index) = self.position(choice) {
            self.give_up_lane(index);
        }
    }

    /// Takes a candidate that failed out of a decision, here and in the store.
    pub fn demote(&mut self, decision: &mut Decision, choice: &Choice) {
        decision.ranking.retain(|other| other != choice);
        decision.precedent.drifted |= decision.ranking.is_empty();
        self.store.revise(decision);
    }
}

//! The candidates of one device together with their store: who races, and what is remembered.

mod decisions;
mod hint;
mod kernels;
mod line_up;
mod preferences;
mod witnesses;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::host::{CustomVariant, processor_name};
use super::shared_lane::SharedLane;
use super::{Candidate, Entry, Lane, Progress, Protocol, Results, Status, blame, race};
use crate::kernel::prebuilt;
use crate::ops::{Chain, Fusion, Work};
use crate::path::{Limits, PathError, PathKind};
use crate::store::{Choice, Journal, Origin, Store, Variant};
pub use decisions::Doubt;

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
    /// The forms that race.
    pub fusion: Fusion,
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
            fusion: Fusion::Auto,
            retry: false,
            in_process: false,
            max_age: Duration::from_hours(7 * 24),
            label: None,
            run_id: None,
        }
    }
}

/// A path or a custom variant, and the lane that all of its candidates share.
struct Stall {
    choice: Choice,
    /// None until it is opened, and after it has been given up.
    lane: Option<Result<SharedLane, PathError>>,
    /// How many times its lane has been given up.
    life: u64,
}

/// The candidates of one device, and the store that remembers how they did.
pub struct Field {
    /// One for each path, then one for each custom variant.
    stalls: Vec<Stall>,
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
        let paths = options
            .paths
            .iter()
            .map(|&path| Choice::new(path, Variant::Default));
        let customs = options
            .custom
            .iter()
            .map(|custom| Choice::new(PathKind::Cpu, Variant::Custom(custom.name().into())));
        let stall = |choice| Stall {
            choice,
            lane: None,
            life: 0,
        };
        Self {
            stalls: paths.chain(customs).map(stall).collect(),
            open,
            vetoes: HashMap::new(),
            origin: Origin::new(options.label.clone(), options.run_id.clone()),
            devices: format!("{}; {}", options.gpu, processor_name()),
            shaders: prebuilt::fingerprint(),
            options,
            store,
        }
    }

    /// The id that races are kept under.
    pub fn run_id(&self) -> &str {
        &self.origin.run_id
    }

    /// The run and the host that results are kept under, with the time now.
    pub fn origin(&self) -> Origin {
        self.origin.now()
    }

    /// The forms that race.
    pub fn fusion(&self) -> Fusion {
        self.options.fusion
    }

    /// Whether candidates run that have lately gone wrong.
    pub fn retries(&self) -> bool {
        self.options.retry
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
        for index in 0..self.stalls.len() {
            if self.stalls[index].lane.is_none() {
                self.stalls[index].lane = Some(self.open_lane(index).map(SharedLane::new));
            }
        }
    }

    /// A driver can crash before there is any work to blame it for.
    fn open_lane(&mut self, index: usize) -> Result<Box<dyn Lane>, PathError> {
        let choice = self.stalls[index].choice.clone();
        let suspect = format!(
            "{}; {}; opening {}; {}",
            self.origin.host, self.devices, choice.path, self.options.conditions
        );
        if let Some(excuse) = self.excuse_for(&suspect) {
            return Err(PathError::Unavailable(excuse));
        }
        let _journal = (self.options.in_process && choice.path != PathKind::Cpu)
            .then(|| self.store.journal(Some(&suspect)));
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
        self.stalls.iter().position(|stall| {
            stall.choice.path == choice.path && custom(&stall.choice) == custom(choice)
        })
    }

    fn lane_of(&self, path: PathKind) -> Option<&SharedLane> {
        let stall = self.stalls.iter().find(|stall| stall.choice.path == path)?;
        stall.lane.as_ref()?.as_ref().ok()
    }

    /// The lane that a candidate runs in, once the lanes are open.
    fn lane_for(&self, choice: &Choice) -> Result<Box<dyn Lane>, PathError> {
        let lane = self
            .position(choice)
            .and_then(|index| self.stalls[index].lane.clone());
        let absent = || PathError::Unavailable("it is not among the paths".into());
        Ok(Box::new(lane.ok_or_else(absent)??))
    }

    fn entry(&mut self, choice: Choice, chain: &Chain, timed: bool) -> Entry {
        Entry {
            lane: self.lane_for(&choice),
            excuse: self.excuse(&choice, chain),
            timed,
            incumbent: false,
            shares_lane: !matches!(choice.variant, Variant::Custom(_)),
            choice,
        }
    }

    /// A GPU path's limits, once its lane is open.
    pub fn limits(&self, path: PathKind) -> Option<&Limits> {
        self.lane_of(path)?.limits()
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
        self.position(choice)?;
        let entry = self.entry(choice.clone(), &work.chain, protocol.is_some());
        let protocol = protocol.copied().unwrap_or_default();
        Some(self.run(vec![entry], work, &protocol, progress))
    }

    fn run(
        &mut self,
        mut entries: Vec<Entry>,
        work: &Work,
        protocol: &Protocol,
        mut progress: impl FnMut(Progress),
    ) -> Results {
        let suspects: Vec<_> = entries
            .iter()
            .map(|entry| self.suspect(&entry.choice, &work.chain))
            .collect();
        // Two races at once would spoil each other's timings, and blur the blame for a crash.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let journal = self.options.in_process.then(|| self.store.journal(None));
        let results = race(work, &mut entries, protocol, |step| {
            if let Some(journal) = &journal {
                journal.note(step.entry().map(|index| suspects[index].as_str()));
            }
            progress(step);
        });
        drop(journal);
        self.note_agreement(&results);
        for (outcome, suspect) in results.outcomes.iter().zip(&suspects) {
            if outcome.blamed && outcome.identity.is_some() {
                blame::assign(
                    &mut self.store,
                    suspect,
                    outcome.reason.clone().unwrap_or_default(),
                );
            } else if outcome.status == Status::Ok {
                self.store.pardon(suspect);
            }
            if outcome.status.is_fault() {
                self.give_up_lane(&outcome.choice());
            }
        }
        results
    }

    /// After a fault, nothing in a lane can be trusted.
    fn give_up_lane(&mut self, choice: &Choice) {
        if let Some(index) = self.position(choice) {
            self.stalls[index].lane = None;
            self.stalls[index].life += 1;
        }
    }

    /// Which life of its lane a candidate that is prepared now would belong to.
    pub fn life(&self, choice: &Choice) -> Option<u64> {
        self.position(choice).map(|index| self.stalls[index].life)
    }

    /// Names a candidate as running until the result is dropped, unless it is our own CPU code.
    pub fn journal_for(&self, choice: &Choice, chain: &Chain) -> Option<Journal> {
        let is_ours = choice.path == PathKind::Cpu && choice.variant == Variant::Default;
        (!is_ours).then(|| self.store.journal(Some(&self.suspect(choice, chain))))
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
        self.lane_for(choice)?.prepare(chain, &choice.recipe())
    }

    /// Takes note that a candidate failed at real work.
    pub fn report_failure(&mut self, choice: &Choice, chain: &Chain, error: &PathError) {
        if error.is_blameworthy() {
            let suspect = self.suspect(choice, chain);
            blame::assign(&mut self.store, &suspect, error.to_string());
        }
        self.give_up_lane(choice);
    }
}

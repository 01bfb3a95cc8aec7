//! The candidates of one device together with their store: who races, and what is remembered.

mod decisions;
mod kernels;
mod line_up;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::host::{CustomVariant, processor_name};
use super::record::Origin;
use super::{Candidate, Entry, Lane, Progress, Protocol, Results, blame, race};
use crate::kernel::builtin;
use crate::ops::{Chain, Work};
use crate::path::{Limits, PathError, PathKind};
use crate::store::{Choice, Journal, Store, Variant};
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
        // Two races at once would spoil each other's timings, and blur the blame for a crash.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let journal = self.options.in_process.then(|| self.store.journal(None));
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
}

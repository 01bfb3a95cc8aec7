//! The one policy behind the program and the library: recall, race, follow, verify, demote, notice
//! drift, and tune.

mod blame;
mod check;
mod decisions;
mod entrants;
mod explain;
mod options;
mod preferences;
mod preliminaries;
mod run;
mod steps;
mod tuning;
mod witnesses;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::exec::{self, Context, Device, HostContext, Worker, Workers};
use crate::kernel::prebuilt;
use crate::path::{DeviceKind, Limits, PathError, PathKind, lock};
use crate::race::{Entrant, Protocol, Results, race};
use crate::store::{Origin, Settings, Status, Store, Subject, Suspect};
use crate::work::{Chain, Choice, Variant, Work};
use crate::{Error, doctor};
pub use blame::list_gpus_in_process;
pub use check::Check;
pub use decisions::Stale;
pub use explain::{Current, Explanation, Peaks};
pub use options::{Options, Retry};
pub use run::{Answer, Selection};
pub use steps::{StepCounts, StepTime};
pub use tuning::{Advice, PathTuning, Tuned};

/// With no GPU at all, this path stands in for one on the simulator, to be checked but never timed...
const STAND_IN: (PathKind, &str) = (PathKind::Direct, "sim:gfx1100");
/// ...if that takes at most this many operations, padding and memory traffic included.
const STAND_IN_OPERATIONS: u64 = 1 << 31;
/// What a user's kernel costs is not known, and it may never end. So each of its runs gets this long.
const STAND_IN_TIME: (Duration, &str) = (
    Duration::from_secs(10),
    "there is no GPU, and that is the simulator's budget; --device sim:gfx1100 waits longer",
);

type Opener = Box<dyn FnOnce() -> Result<Arc<dyn Context>, PathError> + Send>;

/// A path or a custom variant, and the context that all of its candidates share.
struct Slot {
    choice: Choice,
    /// None until it is opened, and after a fault.
    context: Option<Result<Arc<dyn Context>, PathError>>,
    /// How often it has been closed. A candidate that was prepared before the last time is stale.
    generation: u64,
}

/// The paths of one device, and the store that remembers how they did.
pub struct Engine {
    options: Options,
    device: Device,
    /// One for each path, then one for each custom variant.
    slots: Vec<Slot>,
    /// The `cpu` path in this process, and the threads of custom variants.
    host: HostContext,
    settings: Settings,
    origin: Origin,
    /// The GPU and the processor, as the store names them.
    devices: String,
    shaders: String,
    store: Store,
    _clock_holder: Option<Worker>,
}

impl Engine {
    /// Opens no path yet.
    pub fn new(mut options: Options, device: Device, mut store: Store) -> Result<Self, Error> {
        // In this process they would keep the program from using ROCm itself, and ROCm ends a process at a fault.
        options.offers_kfd =
            options.exec.workers.is_some() && PathKind::Kfd.is_listed_on(device.gpu.as_ref());
        options.check(&device)?;
        store.read_dead_journals();
        let workers = options.exec.workers.as_ref();
        let hold = |workers: &Workers| {
            let warn =
                |why: &PathError| store.warn(&format!("the clocks are not held stable: {why}"));
            workers.hold_stable_clocks(&device).inspect_err(warn).ok()
        };
        let clock_holder = workers.filter(|_| options.stable_clocks).and_then(hold);
        let settings = Settings {
            threads: options.exec.threads,
            gfx_ring: options.exec.paths.direct.gfx_ring,
            dumps: options.exec.paths.direct.dump.is_some(),
            short_timeout: workers
                .map(|it| it.deadline)
                .filter(|&it| it < Workers::USUAL_DEADLINE),
            stable_clocks: clock_holder.is_some(),
            simulated: device.kind() == DeviceKind::Simulated
                && options.named.is_none()
                && options.only_measures,
        };
        if options.matched {
            options.exec.paths.match_paths();
        }
        let customs = (options.custom.iter())
            .map(|it| Choice::of(PathKind::Cpu, Variant::Custom(it.name().into())));
        let slots = (options.paths().map(Choice::new).chain(customs)).map(|choice| Slot {
            choice,
            context: None,
            generation: 0,
        });
        let threads = options
            .exec
            .threads
            .filter(|_| options.exec.workers_for(PathKind::Cpu).is_none());
        let all_cores = std::thread::available_parallelism().ok();
        let threads = threads.or(all_cores.filter(|_| options.avoids_global_pool));
        Ok(Self {
            slots: slots.collect(),
            host: HostContext::new(threads)?,
            settings,
            origin: Origin::new(options.label.clone(), options.run_id.clone()),
            devices: format!("{}; {}", device.key(), exec::processor_name()),
            shaders: prebuilt::fingerprint(),
            _clock_holder: clock_holder,
            options,
            device,
            store,
        })
    }

    /// The id that results are kept under.
    pub fn run_id(&self) -> &str {
        &self.origin.run_id
    }

    /// Whether the GPU's clocks are held stable.
    pub fn holds_clocks(&self) -> bool {
        self.settings.stable_clocks
    }

    /// Whether any path runs on the simulator.
    pub fn simulates(&self) -> bool {
        self.device.kind() == DeviceKind::Simulated
            || self.options.paths().any(|it| self.stands_in(it))
    }

    /// The store.
    pub fn store(&mut self) -> &mut Store {
        &mut self.store
    }

    /// Gives the store back, and closes every path.
    pub fn into_store(self) -> Store {
        self.store
    }

    /// Opens every path that is not open. Only some work needs the simulator to stand in for a GPU:
    /// the software drivers share a compiler, so it is the one independent witness to a user's kernels.
    pub fn open_paths(&mut self, chain: Option<&Chain>) {
        let is_witness = chain.is_some_and(Chain::has_users_kernels) && self.slots.len() > 1;
        let is_needed = |slot: &Slot| {
            slot.context.is_none()
                && (!self.stands_in(slot.choice.path) || self.options.only_measures || is_witness)
        };
        let closed = self.slots.iter().filter(|it| is_needed(it));
        let closed = Vec::from_iter(closed.map(|it| it.choice.clone()));
        for (choice, context) in closed.iter().zip(self.open_unless_blamed(&closed)) {
            let index = self.slot(choice).expect("it came from one");
            self.slots[index].context = Some(context);
        }
    }

    /// Frees the memory of every driver, until some work needs it again.
    fn close_all_but_the_cpu(&mut self) {
        let others = self
            .slots
            .iter_mut()
            .filter(|it| it.choice.path != PathKind::Cpu);
        std::thread::scope(|scope| {
            for context in others.filter_map(|it| it.context.take()) {
                _ = std::thread::Builder::new().spawn_scoped(scope, || drop(context));
            }
        });
    }

    /// Before some paths are timed: closes those that would hold the GPU in another power profile
    /// than theirs, and opens them afresh.
    fn quieten(&mut self, timed: &[PathKind], chain: &Chain) {
        let would_feel_it = |path: &PathKind| {
            *path != PathKind::Cpu
                && !path.properties().uses_kfd
                && self.slot(&Choice::new(*path)).is_some()
        };
        if timed.iter().any(would_feel_it) {
            for path in PathKind::ALL.iter().filter(|it| it.properties().uses_kfd) {
                let choice = Choice::new(*path);
                if self.context(&choice).is_ok_and(|it| it.retire_if_used()) {
                    self.close(&choice);
                }
            }
        }
        self.open_paths(Some(chain));
    }

    /// Whether a path runs on the simulator only for want of a GPU.
    fn stands_in(&self, path: PathKind) -> bool {
        path == STAND_IN.0 && self.device.is_fallback && self.options.exec.workers.is_some()
    }

    /// A new context for a candidate.
    fn open(&self, choice: &Choice) -> Result<Arc<dyn Context>, PathError> {
        self.opener(choice)?()
    }

    /// What makes one, on any thread.
    fn opener(&self, choice: &Choice) -> Result<Opener, PathError> {
        let (path, options) = (choice.path, &self.options);
        let host = || Some(Arc::new(self.host_for(choice)?) as _);
        if let Some(context) = options.substitute.clone().or_else(host) {
            return Ok(Box::new(|| Ok(context)));
        }
        let is_simulated = path != PathKind::Cpu && self.device.kind() == DeviceKind::Simulated;
        if is_simulated && options.named.is_none() && !options.only_measures {
            return Err(PathError::Unavailable(
                "a simulated path runs your work only if you name it".into(),
            ));
        }
        let (mut device, mut exec) = (self.device.clone(), options.exec.clone());
        if path == PathKind::Kfd && options.paths().any(|it| it == PathKind::Direct) {
            // Their packets are the same.
            exec.paths.direct.dump = None;
        }
        if let Some(workers) = exec.workers.as_mut().filter(|_| self.stands_in(path)) {
            let found = Device::find(STAND_IN.1, |host| workers.list_gpus(host));
            device = found
                .map_err(|error| PathError::Unavailable(error.to_string()))?
                .remove(0);
            workers.budget = Some(STAND_IN_TIME);
        } else if options.runs_doctor && device.gpu.is_some() && path == PathKind::Direct {
            let announce = || {
                (self.store)
                    .warn("the direct path is untried on this GPU, so doctor's steps come first")
            };
            doctor::examine_if_untried(path, &device, &exec.paths.direct, announce)?;
        }
        Ok(Box::new(move || exec::open(path, &device, &exec)))
    }

    /// What runs a candidate, if that is this process's CPU.
    pub fn host_for(&self, choice: &Choice) -> Option<HostContext> {
        let is_here =
            choice.path == PathKind::Cpu && self.options.exec.workers_for(choice.path).is_none();
        match self.custom(choice) {
            Some(custom) => Some(self.host.with_custom(custom.clone())),
            None => is_here.then(|| self.host.running(choice)),
        }
    }

    fn slot(&self, choice: &Choice) -> Option<usize> {
        let key = |it: &Choice| {
            (
                it.path,
                matches!(it.variant, Variant::Custom(_)).then(|| it.variant_name()),
            )
        };
        self.slots
            .iter()
            .position(|slot| key(&slot.choice) == key(choice))
    }

    /// The context that a candidate runs in, once the paths are open.
    fn context(&self, choice: &Choice) -> Result<Arc<dyn Context>, PathError> {
        let Some(index) = self.slot(choice) else {
            return Err(PathError::Unavailable("it is not among the paths".into()));
        };
        (self.slots[index].context.clone())
            .unwrap_or_else(|| Err(crate::path::direct::needs_amd_gpu()))
    }

    /// A GPU path's limits, once it is open.
    fn limits(&self, path: PathKind) -> Option<Limits> {
        self.context(&Choice::new(path)).ok()?.limits().cloned()
    }

    /// Names this kind of work here, on one path or on all. What is learnt about it holds for as long as
    /// this stays the same.
    fn subject(&self, path: Option<PathKind>, chain: &Chain) -> Subject {
        let driver = |path| {
            self.context(&Choice::new(path))
                .map(|it| it.identity().driver.clone())
        };
        Subject {
            host: self.origin.host.clone(),
            devices: self.devices.clone(),
            path: path.map(|path| (path, driver(path).unwrap_or_default())),
            code: (chain
                .steps
                .iter()
                .filter_map(|it| it.operation.provenance()))
            .fold(self.shaders.clone(), |code, job| code + " " + job.edition),
            work: chain.kind(),
        }
    }

    /// Runs a race, and keeps nothing of it but blame and any disagreement.
    fn hold(&mut self, entrants: &mut [Entrant], work: &Work, protocol: &Protocol) -> Results {
        self.screen(entrants, work);
        let suspects: Vec<Suspect> = (entrants.iter())
            .map(|entrant| self.suspect(&entrant.choice, &work.chain))
            .collect();
        // Two races at once would spoil each other's timings.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = entrants.iter().any(|it| it.is_timed).then(|| lock(&TURN));
        let at_risk = Vec::from_iter(entrants.iter().map(|it| self.can_crash_us(&it.choice)));
        let journal = at_risk.contains(&true).then(|| self.journal(None));
        let results = race(work, entrants, protocol, |step| {
            if let Some(journal) = &journal {
                journal.note(
                    step.entrant()
                        .filter(|&it| at_risk[it])
                        .map(|it| &suspects[it]),
                );
            }
            self.options.progress.as_ref().inspect(|show| show(step));
        });
        drop(journal);
        self.note_agreement(&results);
        for (outcome, suspect) in results.outcomes.iter().zip(&suspects) {
            if outcome.blamed && outcome.identity.is_some() {
                self.store
                    .blame(suspect, outcome.reason.as_deref().unwrap_or_default());
            } else if outcome.status == Status::Ok {
                self.store.pardon(suspect);
            }
            if outcome.status.is_fault() {
                self.close(&outcome.choice);
            }
        }
        results
    }

    /// After a fault, nothing in a context can be trusted.
    fn close(&mut self, choice: &Choice) {
        if let Some(index) = self.slot(choice) {
            self.slots[index].context = None;
            self.slots[index].generation += 1;
        }
    }

    fn generation(&self, choice: &Choice) -> Option<u64> {
        self.slot(choice).map(|index| self.slots[index].generation)
    }
}

//! Which paths take part on a device, each in a worker of its own.

use std::time::Duration;

use gpuderby::ops::{Fusion, Recipe, Work};
use gpuderby::path::{DeviceKind, Limits, PathError, PathKind};
use gpuderby::race::{Field, FieldOptions, Lane, LaneOptions};
use gpuderby::store::{Choice, Store};

use crate::console;
use crate::failure::Failure;
use crate::options::{PathOptions, StoreOptions};
use crate::site::Site;
use crate::worker::{self, Launcher};

/// With no GPU at all, the direct path is checked on this chip...
const STAND_IN_CHIP: &str = "gfx1100";
/// ...if that takes at most this many operations, padding and memory traffic included.
const STAND_IN_BUDGET: u64 = 1 << 31;
/// What a user's kernel costs is not known, and it may never end. So each of its runs gets this long.
const STAND_IN_PATIENCE: (Duration, &str) = (
    Duration::from_secs(10),
    "there is no GPU, and that is the simulator's budget; --device sim:gfx1100 waits longer",
);
/// Asks radeonsi for the wave size that clang gives the direct path on RDNA. OpenGL has no call for it.
const WAVE32: [(&str, &str); 1] = [("AMD_DEBUG", "w32cs")];

/// What `--matched` cannot make alike.
pub const STILL_DIFFERS: [&str; 5] = [
    "each path has its own shader compiler",
    "Mesa checks buffer bounds in hardware, and direct's built-in kernels do not",
    "OpenGL takes push constants through a uniform buffer, and repeats its calls for every run",
    "radeonsi's barrier leaves L2 alone, where RADV's and direct's write it back and invalidate it",
    "radeonsi keeps waves of 64 for subgroup operations, and a driver that offers no waves of 32 keeps its own",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Learning about the paths.
    Probe,
    /// Getting an answer.
    Run,
    /// Learning about the kernels of each path.
    Tune,
}

/// The paths of one device.
pub struct Roster {
    pub field: Field,
    stand_in: Option<Site>,
    /// The worker that holds the clocks stable.
    clocks: Option<worker::ClockHolder>,
}

impl Roster {
    /// Keeps its races in `store`, under `run_id` if there is one.
    pub fn new(
        site: Site,
        paths: &PathOptions,
        memory: &StoreOptions,
        (purpose, is_job): (Purpose, bool),
        (store, run_id): (Store, Option<String>),
    ) -> Result<Self, Failure> {
        if site.computes_nothing() {
            return Err(Failure::usage(
                "a null device computes nothing, so no answer could be right: leave out `,null`",
            ));
        }
        if paths.fusion() == Fusion::Compare && purpose != Purpose::Probe {
            return Err(Failure::usage("only probe takes --fusion compare"));
        }
        // The software drivers share a compiler, so it is a job's one independent witness.
        let is_witness = is_job && paths.paths().len() > 1;
        let needs_stand_in = site.for_want_of_a_gpu
            && (purpose == Purpose::Probe || is_witness)
            && paths.paths().contains(&PathKind::Direct);
        let stand_in = needs_stand_in
            .then(|| Site::simulated(STAND_IN_CHIP))
            .transpose()?;
        let launcher = Launcher {
            deadline: paths.timeout,
            environment: if paths.matched { &WAVE32 } else { &[] },
            job_budget: None,
        };
        let hold = || {
            launcher.hold_stable_clocks(&site).inspect_err(|why| {
                console::note(format_args!("the clocks are not held stable: {why}"))
            })
        };
        let clocks = paths.wants_stable_clocks().then(hold).and_then(Result::ok);

        let mut conditions = paths.conditions(clocks.is_some());
        if site.kind() == DeviceKind::Simulated && paths.paths.is_empty() {
            match purpose {
                // A `run` would have other paths, and take that for a change of driver.
                Purpose::Probe | Purpose::Tune => {
                    conditions = format!("{conditions} simulated").trim().into()
                }
                Purpose::Run => {
                    console::note("a simulated path runs your work only if --path names it")
                }
            }
        }
        let options = FieldOptions {
            paths: paths.paths(),
            untimed: stand_in.as_ref().map(|_| PathKind::Direct),
            gpu: site.key(),
            conditions,
            matched: paths.matched,
            fusion: paths.fusion(),
            // One path named alone is a retry in itself.
            retry: memory.retry || paths.paths().len() == 1,
            max_age: memory.max_age.unwrap_or(FieldOptions::default().max_age),
            label: memory.label.clone(),
            run_id,
            ..FieldOptions::default()
        };
        let door = Door {
            site,
            stand_in: stand_in.clone(),
            named: paths.paths.clone(),
            options: paths.lane_options(),
            purpose,
            launcher,
        };
        let field = Field::new(
            options,
            store,
            Box::new(move |choice: &Choice| door.open(choice.path)),
        );
        Ok(Self {
            field,
            stand_in,
            clocks,
        })
    }

    pub fn holds_clocks(&self) -> bool {
        self.clocks.is_some()
    }

    /// The field, with the stand-in kept from work that would take it too long.
    pub fn field_for(&mut self, work: &Work) -> &mut Field {
        if let Some(stand_in) = &self.stand_in {
            let plan = work
                .chain
                .plan(&Recipe::default(), &Limits::baseline(stand_in.gpu.as_ref()))
                .unwrap_or_default()
                .dispatches;
            let too_long = (plan.iter().map(|dispatch| dispatch.work).sum::<u64>()
                > STAND_IN_BUDGET)
                .then(|| {
                    format!(
                        "no GPU, and the work is over the simulator's budget of 2^{} operations: \
                     --device sim:{STAND_IN_CHIP} runs it anyway",
                        STAND_IN_BUDGET.ilog2()
                    )
                });
            self.field.veto(PathKind::Direct, too_long);
        }
        &mut self.field
    }
}

/// Starts the worker of a path, if the path may run here.
struct Door {
    site: Site,
    stand_in: Option<Site>,
    named: Vec<PathKind>,
    options: LaneOptions,
    purpose: Purpose,
    launcher: Launcher,
}

impl Door {
    fn open(&self, path: PathKind) -> Result<Box<dyn Lane>, PathError> {
        let is_simulated = path != PathKind::Cpu && self.site.kind() == DeviceKind::Simulated;
        if is_simulated && self.purpose == Purpose::Run && !self.named.contains(&path) {
            return Err(PathError::Unavailable(
                "a simulated path runs your work only if --path names it".into(),
            ));
        }
        if path != PathKind::Direct {
            return self.launcher.open(path, &self.site, &self.options);
        }
        let (site, mut options) = (
            self.stand_in.as_ref().unwrap_or(&self.site),
            self.options.clone(),
        );
        if site.gpu.is_none() {
            return Err(PathError::Unavailable(format!(
                "it needs an AMD GPU, or a simulated one: --device sim:{STAND_IN_CHIP}"
            )));
        }
        if let Some(gate) = site.gate(&options.direct)? {
            let announce = || {
                console::note(
                    "the direct path is untried on this GPU, so doctor's steps come first",
                )
            };
            options.direct = gate.admit(announce)?;
        }
        let launcher = Launcher {
            job_budget: self.stand_in.as_ref().map(|_| STAND_IN_PATIENCE),
            ..self.launcher
        };
        launcher.open(path, site, &options)
    }
}

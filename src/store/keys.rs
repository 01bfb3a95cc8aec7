//! What decisions, preferences and blame are kept under.
//!
//! A key's text is a column of the store, so it must stay as it is for earlier stores to be understood.

use std::fmt;
use std::num::NonZeroUsize;
use std::time::Duration;

use crate::ops::Fusion;
use crate::path::PathKind;
use crate::select::Objective;
use crate::work::Choice;

/// What is unusual about how the paths were opened.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Settings {
    /// Threads of the `cpu` path.
    pub threads: Option<NonZeroUsize>,
    /// Whether the gfx ring was asked for.
    pub gfx_ring: bool,
    /// Whether packets are listed as they are sent.
    pub dumps: bool,
    /// A deadline below the usual one, which must not get a path blamed for everyone.
    pub short_timeout: Option<Duration>,
    /// Whether the GPU's clocks are held.
    pub stable_clocks: bool,
    /// Whether simulated paths race unasked. A call would have other paths, and take that for a change of driver.
    pub simulated: bool,
}

/// What is unusual about a race's rules.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Conditions {
    /// The forms that race, if the work has several.
    pub fusion: Fusion,
    /// What is ranked.
    pub objective: Objective,
    /// Whether transfers are left out.
    pub resident: bool,
    /// Whether the paths are made alike.
    pub matched: bool,
    /// How they were opened.
    pub settings: Settings,
}

/// What a decision answers.
#[derive(Clone, Debug, PartialEq)]
pub struct DecisionKey {
    /// The host's name.
    pub host: String,
    /// The [kind](crate::work::Chain::kind) of work.
    pub work: String,
    /// The paths that may answer.
    pub paths: Vec<PathKind>,
    /// The rules.
    pub conditions: Conditions,
}

/// A kind of work on one host's devices, with the code that it runs.
#[derive(Clone, Debug)]
pub struct Subject {
    /// The host's name.
    pub host: String,
    /// The GPU and the processor.
    pub devices: String,
    /// One path and its driver, unless it is about all.
    pub path: Option<(PathKind, String)>,
    /// Changes when the kernels do.
    pub code: String,
    /// The [kind](crate::work::Chain::kind) of work.
    pub work: String,
}

/// What is remembered of a subject at each size.
#[derive(Clone, Copy, Debug)]
pub enum Topic {
    /// The configuration that tuning found.
    Tuned,
    /// The variant that did best in a race.
    Raced,
    /// The faster form.
    Fusion,
    /// Whether a graph was faster than plain launches.
    Graph,
    /// Answers that differed.
    Disagreement,
    /// What the simulator found in a job's kernels.
    Check,
}

/// One search of the tuner, by which it resumes.
#[derive(Clone, Debug)]
pub struct SearchKey(pub Subject, pub Vec<u64>, pub Objective);

/// Something that can crash, hang or lose the device.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields are as in the other keys")]
pub enum Suspect {
    /// Asking Vulkan's drivers for their devices.
    Listing { host: String },
    /// Opening a path.
    Opening {
        host: String,
        devices: String,
        path: PathKind,
        settings: Settings,
    },
    /// A candidate at work, with its version if it is a custom variant.
    Running {
        subject: Subject,
        choice: Choice,
        version: String,
        settings: Settings,
    },
}

fn words<const N: usize>(f: &mut fmt::Formatter<'_>, words: [(bool, &str); N]) -> fmt::Result {
    let holding = words.into_iter().filter(|it| it.0 && !it.1.is_empty());
    f.write_str(&Vec::from_iter(holding.map(|it| it.1)).join(" "))
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let threads = self.threads.map(|count| format!("threads={count}"));
        let timeout = (self.short_timeout).map(|time| format!("timeout={}", time.as_secs_f64()));
        words(
            f,
            [
                (true, &threads.unwrap_or_default()),
                (self.gfx_ring, "ring=gfx"),
                (self.dumps, "dump"),
                (true, &timeout.unwrap_or_default()),
                (self.stable_clocks, "clocks=stable"),
                (self.simulated, "simulated"),
            ],
        )
    }
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fusion = format!("fusion={:?}", self.fusion).to_lowercase();
        words(
            f,
            [
                (self.fusion != Fusion::Auto, &fusion),
                (self.objective == Objective::Energy, "objective=energy"),
                (self.resident, "resident"),
                (self.matched, "matched"),
                (true, &self.settings.to_string()),
            ],
        )
    }
}

impl fmt::Display for DecisionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths = Vec::from_iter(self.paths.iter().map(|path| path.name())).join(",");
        write!(
            f,
            "{}; {}; {paths}; {}",
            self.host, self.work, self.conditions
        )
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}; ", self.host, self.devices)?;
        if let Some((path, driver)) = &self.path {
            write!(f, "{path}; {driver}; ")?;
        }
        write!(f, "{}; {}", self.code, self.work)
    }
}

impl fmt::Display for SearchKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {:?}; {:?}", self.0, self.1, self.2)
    }
}

/// One line, as a journal holds it.
impl fmt::Display for Suspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Listing { host } => format!("{host}; listing Vulkan's devices"),
            Self::Opening {
                host,
                devices,
                path,
                settings,
            } => {
                format!("{host}; {devices}; opening {path}; {settings}")
            }
            Self::Running {
                subject,
                choice,
                version,
                settings,
            } => {
                format!("{subject}; {choice} {version}; {settings}")
            }
        };
        f.write_str(&text.replace('\n', " "))
    }
}

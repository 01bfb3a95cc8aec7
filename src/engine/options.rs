//! All that the program and the library differ in.

use std::sync::Arc;
use std::time::Duration;

use crate::Error;
use crate::exec::{self, Context, CustomVariant, Device};
use crate::ops::Fusion;
use crate::path::PathKind;
use crate::race::{Listener, Protocol};

/// What runs although it has lately gone wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Retry {
    /// Nothing.
    Nothing,
    /// Candidates that crashed, hung or lost the device.
    Blamed,
    /// Also a job whose answers disagreed, and configurations that a search rejected.
    Everything,
}

/// Who races, by what rules, and how results are kept.
#[derive(Clone)]
pub struct Options {
    /// The paths that the user has named. With none, all take part that apply.
    pub named: Option<Vec<PathKind>>,
    /// Whether those that use KFD apply. The engine finds that out.
    pub offers_kfd: bool,
    /// A program's own variants.
    pub custom: Vec<Arc<dyn CustomVariant>>,
    /// How paths are opened.
    pub exec: exec::Options,
    /// The rules of a race.
    pub protocol: Protocol,
    /// The forms that race.
    pub fusion: Fusion,
    /// Whether the GPU paths are made alike, and run the same kernel whatever tuning has found.
    pub matched: bool,
    /// Whether a worker holds the GPU's clocks stable.
    pub stable_clocks: bool,
    /// Whether no answer will be used, so that simulated paths take part without being named.
    pub only_measures: bool,
    /// Whether only one answer is wanted, so that paths which have no part in it can close.
    pub answers_once: bool,
    /// Whether a call may race the paths. If not, it makes do with what is known.
    pub calls_race: bool,
    /// Whether `doctor` climbs by itself on an untried GPU that drives no display.
    pub runs_doctor: bool,
    /// Whether a request to end this process clears the note of what was running in it.
    pub handles_signals: bool,
    /// What runs although it has lately gone wrong.
    pub retry: Retry,
    /// How long a decision holds.
    pub max_age: Duration,
    /// The user's name for the results.
    pub label: Option<String>,
    /// The id to keep results under, if not a new one.
    pub run_id: Option<String>,
    /// Hears what is going on.
    pub progress: Option<Listener>,
    /// Whether the `cpu` path keeps off rayon's global pool, whose threads the child of a `fork` lacks.
    pub avoids_global_pool: bool,
    /// For tests: serves in place of every path.
    pub substitute: Option<Arc<dyn Context>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            named: None,
            offers_kfd: false,
            custom: Vec::new(),
            exec: exec::Options::default(),
            protocol: Protocol::for_choosing(),
            fusion: Fusion::Auto,
            matched: false,
            stable_clocks: false,
            only_measures: false,
            answers_once: false,
            calls_race: true,
            runs_doctor: false,
            handles_signals: false,
            retry: Retry::Nothing,
            max_age: Duration::from_hours(7 * 24),
            label: None,
            run_id: None,
            progress: None,
            avoids_global_pool: false,
            substitute: None,
        }
    }
}

impl Options {
    /// The paths that take part, each once and in the usual order.
    pub fn paths(&self) -> impl Iterator<Item = PathKind> {
        let is_wanted = |path: &PathKind| match &self.named {
            Some(named) => named.contains(path),
            None => self.offers_kfd || !path.properties().uses_kfd,
        };
        PathKind::ALL.iter().copied().filter(is_wanted)
    }

    /// The one path that must answer, if there is no other.
    pub fn forced(&self) -> Option<PathKind> {
        let is_alone = self.paths().count() == 1 && self.custom.is_empty();
        self.paths().next().filter(|_| is_alone)
    }

    pub(super) fn check(&self, device: &Device) -> Result<(), Error> {
        let names = Vec::from_iter(self.custom.iter().map(|custom| custom.name()));
        let twice = (1..names.len()).find(|&index| names[..index].contains(&names[index]));
        self.exec.threads.map(exec::check_threads).transpose()?;
        Err(Error::Invalid(if let Some(index) = twice {
            format!("two variants are called `{}`", names[index])
        } else if names.is_empty() && self.paths().next().is_none() {
            "there is no path and no variant to run on".into()
        } else if self.exec.workers.is_none()
            && self.paths().filter(|it| it.properties().uses_kfd).count() > 1
        {
            "kfd and hip cannot share a process: name one of them, or use `Builder::workers`".into()
        } else if device.computes_nothing() {
            "a null device computes nothing, so no answer could be right: leave out `,null`".into()
        } else {
            return Ok(());
        }))
    }
}

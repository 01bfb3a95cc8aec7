//! Keeps whatever has crashed, hung or lost the device from doing so again at once.

use std::panic::resume_unwind;
use std::sync::Arc;

use super::{Engine, Opener, Options, Retry};
use crate::exec::Context;
use crate::path::gpu::{self, Gpu};
use crate::path::{PathError, PathKind};
use crate::store::{Blame, Journal, Store, Suspect, host_name};
use crate::work::{Chain, Choice};

/// Lists the GPUs through Vulkan's drivers too, unless one of those has lately taken a process down.
pub fn list_gpus_in_process(store: &mut Store, options: &Options) -> Vec<Gpu> {
    store.read_dead_journals();
    let suspect = Suspect::Listing { host: host_name() };
    if store.blame_of(&suspect).is_some() {
        return gpu::list_render_nodes();
    }
    let _journal = store.journal(Some(&suspect), options.handles_signals);
    gpu::list()
}

/// Why a suspect is skipped.
pub(super) fn skip_reason(blame: &Blame) -> String {
    let time = match blame.time_left().unwrap_or_default().as_secs().div_ceil(60) {
        minutes @ ..60 => format!("{minutes} min"),
        minutes => format!("{} h", minutes.div_ceil(60)),
    };
    format!(
        "skipped for {time} more, or until --retry, because {}",
        blame.cause
    )
}

impl Engine {
    pub(super) fn suspect(&self, choice: &Choice, chain: &Chain) -> Suspect {
        Suspect::Running {
            subject: self.subject(Some(choice.path), chain),
            choice: choice.clone(),
            version: self.custom(choice).map_or("", |it| it.version()).into(),
            settings: self.settings,
        }
    }

    pub(super) fn opening(&self, path: PathKind) -> Suspect {
        Suspect::Opening {
            host: self.origin.host.clone(),
            devices: self.devices.clone(),
            path,
            settings: self.settings,
        }
    }

    /// The blame that keeps a suspect from running. What may have been only a Ctrl-C does not close the
    /// one path that there is.
    pub(super) fn blame(&mut self, suspect: &Suspect) -> Option<Blame> {
        let blame = self.store.blame_of(suspect)?;
        let is_excused = blame.is_uncertain() && self.slots.len() == 1;
        (self.options.retry == Retry::Nothing && !is_excused).then_some(blame)
    }

    /// Whether a candidate runs others' code in this process, whose death would go unrecorded.
    pub(super) fn can_crash_us(&self, choice: &Choice) -> bool {
        let is_here = self.options.exec.workers_for(choice.path).is_none();
        self.custom(choice).is_some() || is_here && choice.path != PathKind::Cpu
    }

    pub(super) fn journal(&self, suspect: Option<&Suspect>) -> Journal {
        self.store.journal(suspect, self.options.handles_signals)
    }

    /// What to blame if a candidate's path fails to open. The CPU has no driver.
    fn driver(&self, choice: &Choice) -> Option<Suspect> {
        (choice.path != PathKind::Cpu).then(|| self.opening(choice.path))
    }

    /// A driver can crash before there is any work to blame it for. Workers load theirs side by side.
    pub(super) fn open_unless_blamed(
        &mut self,
        choices: &[Choice],
    ) -> Vec<Result<Arc<dyn Context>, PathError>> {
        let mut begin = |choice: &Choice| -> Result<Opener, PathError> {
            let driver = self.driver(choice);
            if let Some(blame) = driver.as_ref().and_then(|it| self.blame(it)) {
                return Err(PathError::Unavailable(skip_reason(&blame)));
            }
            let _journal = driver
                .filter(|_| self.can_crash_us(choice))
                .map(|it| self.journal(Some(&it)));
            if self.options.exec.workers_for(choice.path).is_none() {
                let opened = self.open(choice);
                return Ok(Box::new(|| opened));
            }
            let thread = std::thread::Builder::new().spawn(self.opener(choice)?);
            let thread = thread
                .map_err(|error| PathError::Failed(format!("cannot start a thread: {error}")))?;
            Ok(Box::new(|| {
                thread.join().unwrap_or_else(|panic| resume_unwind(panic))
            }))
        };
        let pending = Vec::from_iter(choices.iter().map(&mut begin));
        let finish = |(choice, pending): (&Choice, Result<Opener, _>)| {
            let opened = pending?();
            match (&opened, self.driver(choice)) {
                (Ok(_), Some(driver)) => self.store.pardon(&driver),
                (Err(error), Some(driver)) if error.is_blameworthy() => {
                    self.store.blame(&driver, &error.to_string())
                }
                _ => {}
            }
            opened
        };
        choices.iter().zip(pending).map(finish).collect()
    }
}

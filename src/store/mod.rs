//! Results, decisions and blame, in one SQLite file that many processes share.
//!
//! A [`Store`] returns no error: work must not fail because its results cannot be kept. One that
//! cannot be used says so once, and goes on in memory. [`Records`] are read and imported on request,
//! and that can fail.

mod anonymous;
mod blames;
mod decisions;
mod export;
mod file;
mod import;
mod journal;
mod keys;
mod measures;
mod origin;
mod races;
mod records;
mod rows;
mod status;
mod tuning;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::types::Type;
use rusqlite::{Connection, Row, Transaction, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use blames::Blame;
pub use decisions::Decision;
pub use file::is_store;
use file::{OpenFile, Unusable};
pub use import::{Imported, LAST_UNIX_TIME};
pub use journal::Journal;
pub use keys::{Conditions, DecisionKey, SearchKey, Settings, Subject, Suspect, Topic};
pub use measures::{OverheadRecord, PeakRecord};
pub use origin::{Origin, Workload, host_name};
pub use races::{CandidateRecord, RaceRecord, SampleRecord};
pub use records::{Filter, Records, StoreError, read_view};
pub use status::Status;
pub use tuning::{Trial, TrialRecord};

/// Receives warnings, one line each.
pub type Warn = std::sync::Arc<dyn Fn(&str) + Send + Sync>;

/// An open store.
pub struct Store {
    connection: Connection,
    /// None once it lives in memory.
    place: Option<OpenFile>,
    warn: Warn,
}

impl Store {
    /// Opens or creates a store. With no path, the one that `GPUDERBY_STORE` names, or else the
    /// one in the XDG data folder.
    pub fn open(path: Option<&Path>, warn: Warn) -> Self {
        let mut store = Self::in_memory(warn);
        match location(path) {
            Some(path) => store.connect(&path),
            None => (store.warn)(
                "there is no home folder, so results will not be kept: set GPUDERBY_STORE",
            ),
        }
        store
    }

    /// A store that lasts as long as this value.
    pub fn in_memory(warn: Warn) -> Self {
        Self {
            connection: file::in_memory(None),
            place: None,
            warn,
        }
    }

    /// Passes a warning on to whoever opened the store.
    pub fn warn(&self, line: &str) {
        (self.warn)(line);
    }

    fn connect(&mut self, path: &Path) {
        match file::connect(path, self.place.take().as_ref(), &self.warn) {
            Ok((connection, place)) => (self.connection, self.place) = (connection, Some(place)),
            Err(trouble) => self.leave_file(path, &trouble),
        }
    }

    fn leave_file(&mut self, path: &Path, trouble: &Unusable) {
        self.warn(&format!(
            "the store {} {trouble}, so new results will not be kept",
            path.display()
        ));
        // What a read-only store knows is still worth knowing.
        self.connection = file::in_memory(self.place.take().map(|_| &self.connection));
    }

    fn read<T: Default>(&mut self, query: impl Fn(&Transaction) -> rusqlite::Result<T>) -> T {
        self.transact(TransactionBehavior::Deferred, query)
    }

    /// All of it is kept, or none.
    fn write<T: Default>(&mut self, change: impl Fn(&Transaction) -> rusqlite::Result<T>) -> T {
        // Taking the write lock first is what lets SQLite wait for it.
        self.transact(TransactionBehavior::Immediate, change)
    }

    fn transact<T: Default>(
        &mut self,
        behavior: TransactionBehavior,
        body: impl Fn(&Transaction) -> rusqlite::Result<T>,
    ) -> T {
        // On the file, then on its replacement, then in memory.
        for may_replace in [true, false, false] {
            let attempt = self
                .connection
                .transaction_with_behavior(behavior)
                .and_then(|transaction| {
                    let value = body(&transaction)?;
                    transaction.commit().map(|()| value)
                });
            let trouble = match attempt {
                Ok(value) => return value,
                Err(error) => Unusable::from(error),
            };
            let Some(place) = &mut self.place else {
                self.connection = file::in_memory(None);
                continue;
            };
            let path = place.path.clone();
            match trouble {
                Unusable::Damaged(why) if may_replace => {
                    place.damage = Some(why);
                    self.connect(&path);
                }
                // Another process has set the file aside.
                _ if may_replace && place.has_moved() => self.connect(&path),
                _ => self.leave_file(&path, &trouble),
            }
        }
        T::default()
    }
}

/// The path that is given, or else the default store's.
pub fn location(given: Option<&Path>) -> Option<PathBuf> {
    let variable = |name| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let data = || variable("XDG_DATA_HOME").filter(|path| path.is_absolute());
    let in_home = || Some(variable("HOME")?.join(".local/share"));
    (given.map(Path::to_owned))
        .or_else(|| variable("GPUDERBY_STORE"))
        .or_else(|| Some(data().or_else(in_home)?.join("gpuderby/results.sqlite")))
}

fn unix_time(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
}

/// A number that is no duration reads as zero, which expires whatever it governs.
fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

fn time_at(row: &Row, column: &str) -> rusqlite::Result<SystemTime> {
    Ok(SystemTime::UNIX_EPOCH
        .checked_add(duration(row.get(column)?))
        .unwrap_or(SystemTime::UNIX_EPOCH))
}

fn to_json(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("plain data")
}

/// A later release may have written a value that this one cannot read. Callers skip such rows.
fn json_at<T: DeserializeOwned>(row: &Row, column: &str) -> rusqlite::Result<Option<T>> {
    let value = row.get_ref(column)?;
    Ok((value.data_type() == Type::Text)
        .then(|| serde_json::from_slice(value.as_bytes().ok()?).ok())
        .flatten())
}

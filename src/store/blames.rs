//! Candidates that crashed, hung or lost the device.

use std::time::{Duration, SystemTime};

use rusqlite::{OptionalExtension, params};

use super::{Store, Suspect, time_at, unix_time};

const DIED: &str = "its process died while it was running";
const ENDED: &str = "its process died or was interrupted while it was running";

/// What a suspect did, and when.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blame {
    /// When.
    pub time: SystemTime,
    /// What, on one line.
    pub cause: String,
}

impl Blame {
    /// Whether the cause may have been only a Ctrl-C.
    pub fn is_uncertain(&self) -> bool {
        self.cause == ENDED
    }

    /// How much longer it holds. A crash may have been the fault of something else on the host, so a
    /// suspect gets another chance.
    pub fn time_left(&self) -> Option<Duration> {
        let minutes = if self.is_uncertain() { 10 } else { 24 * 60 };
        Duration::from_mins(minutes).checked_sub(self.time.elapsed().ok()?)
    }
}

impl Store {
    /// Remembers what a suspect has just done.
    pub fn blame(&mut self, suspect: &Suspect, cause: &str) {
        self.keep_blame(&suspect.to_string(), SystemTime::now(), cause);
    }

    /// Blames a suspect whose process ended while it ran. If an interruption could explain that, only a
    /// second time counts in full.
    pub(super) fn blame_for_death(
        &mut self,
        suspect: &str,
        time: SystemTime,
        was_no_request: bool,
    ) {
        // A journal that cannot be removed is read again, and is still one death.
        let is_earlier = |old: &Blame| {
            time.duration_since(old.time)
                .is_ok_and(|gap| gap.as_millis() > 0)
        };
        let is_sure =
            was_no_request || self.find_blame(suspect).is_some_and(|old| is_earlier(&old));
        self.keep_blame(suspect, time, if is_sure { DIED } else { ENDED });
    }

    fn keep_blame(&mut self, suspect: &str, time: SystemTime, cause: &str) {
        let values = params![suspect, unix_time(time), cause];
        self.write(|store| store.execute("INSERT OR REPLACE INTO blames VALUES (?, ?, ?)", values));
    }

    /// What a suspect is blamed for, if that still holds.
    pub fn blame_of(&mut self, suspect: &Suspect) -> Option<Blame> {
        (self.find_blame(&suspect.to_string())).filter(|blame| blame.time_left().is_some())
    }

    fn find_blame(&mut self, suspect: &str) -> Option<Blame> {
        self.read(|store| {
            let mut query = store.prepare_cached("SELECT * FROM blames WHERE suspect = ?")?;
            let blame = query.query_row([suspect], |row| {
                let (time, cause) = (time_at(row, "unix_time")?, row.get("cause")?);
                Ok(Blame { time, cause })
            });
            blame.optional()
        })
    }

    /// Forgets a suspect's blame.
    pub fn pardon(&mut self, suspect: &Suspect) {
        let suspect = &suspect.to_string();
        if self.find_blame(suspect).is_some() {
            self.write(|store| store.execute("DELETE FROM blames WHERE suspect = ?", [suspect]));
        }
    }
}

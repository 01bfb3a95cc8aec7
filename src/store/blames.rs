//! Candidates that crashed, hung or lost the device.

use std::time::SystemTime;

use rusqlite::{OptionalExtension, params};

use super::{Store, time_at, unix_time};

/// What a candidate did, and when.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blame {
    /// When.
    pub time: SystemTime,
    /// What, on one line.
    pub cause: String,
}

impl Store {
    /// Remembers what a candidate did. `suspect` names it along with its device and driver.
    pub fn blame(&mut self, suspect: &str, blame: &Blame) {
        let values = params![suspect, unix_time(blame.time), blame.cause];
        self.write(|store| store.execute("INSERT OR REPLACE INTO blames VALUES (?, ?, ?)", values));
    }

    /// The last thing that a candidate was blamed for, however long ago.
    pub fn blame_of(&mut self, suspect: &str) -> Option<Blame> {
        self.read(|store| {
            let mut query = store.prepare_cached("SELECT * FROM blames WHERE suspect = ?")?;
            query
                .query_row([suspect], |row| {
                    Ok(Blame {
                        time: time_at(row, "unix_time")?,
                        cause: row.get("cause")?,
                    })
                })
                .optional()
        })
    }

    /// Forgets a candidate's blame.
    pub fn pardon(&mut self, suspect: &str) {
        if self.blame_of(suspect).is_some() {
            self.write(|store| store.execute("DELETE FROM blames WHERE suspect = ?", [suspect]));
        }
    }
}

//! What tuning found, and what else each path does best.

use std::time::SystemTime;

use rusqlite::params;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, json_at, time_at, to_json, unix_time};
use crate::ops::Config;

/// One kernel's result in a search.
#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    /// Its configuration.
    pub kernel: Config,
    /// When it ran.
    pub time: SystemTime,
    /// Its samples, in nanoseconds or joules. A rejected kernel has none.
    pub costs: Vec<f64>,
    /// Why it was rejected.
    pub complaint: Option<String>,
}

impl Store {
    /// Keeps one result of a search, in place of any earlier one for the same kernel.
    pub fn save_trial(&mut self, search: &str, trial: &Trial) {
        let (kernel, costs) = (to_json(&trial.kernel), to_json(&trial.costs));
        let values = params![
            search,
            kernel,
            unix_time(trial.time),
            costs,
            trial.complaint
        ];
        self.write(|store| {
            store.execute(
                "INSERT OR REPLACE INTO tuning_trials VALUES (?, ?, ?, ?, ?)",
                values,
            )
        });
    }

    /// The results of a search so far, in the order kept.
    pub fn trials(&mut self, search: &str) -> Vec<Trial> {
        self.read(|store| {
            let mut query = store
                .prepare_cached("SELECT * FROM tuning_trials WHERE search = ? ORDER BY rowid")?;
            let rows = query.query_map([search], |row| {
                let (time, complaint) = (time_at(row, "unix_time")?, row.get("complaint")?);
                let readable = json_at(row, "kernel")?.zip(json_at(row, "costs")?);
                Ok(readable.map(|(kernel, costs)| Trial {
                    kernel,
                    time,
                    costs,
                    complaint,
                }))
            })?;
            rows.filter_map(Result::transpose).collect()
        })
    }

    /// Remembers what is best at one size. `subject` names the device, path, driver, work and aspect.
    pub fn save_preference(&mut self, subject: &str, sizes: &[u64], best: &impl Serialize) {
        let values = [subject, &to_json(sizes), &to_json(best)];
        self.write(|store| {
            store.execute(
                "INSERT OR REPLACE INTO preferences VALUES (?, ?, ?)",
                values,
            )
        });
    }

    /// What is best at each size that has been measured.
    pub fn preferences<T: DeserializeOwned>(&mut self, subject: &str) -> Vec<(Vec<u64>, T)> {
        self.read(|store| {
            let mut query = store.prepare_cached("SELECT * FROM preferences WHERE subject = ?")?;
            let rows = query.query_map([subject], |row| {
                Ok(json_at(row, "sizes")?.zip(json_at(row, "best")?))
            })?;
            rows.filter_map(Result::transpose).collect()
        })
    }
}

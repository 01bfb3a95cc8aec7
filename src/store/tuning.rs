//! What tuning found, and what else each path does best.

use std::time::SystemTime;

use rusqlite::Transaction;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Origin, SearchKey, Status, Store, Subject, Topic, Workload, json_at, rows, time_at, to_json,
};
use crate::ops::Config;
use crate::path::{Identity, PathKind};
use crate::select::Summary;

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

/// The same, as the `tuning` view shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialRecord {
    /// Its run, host and time.
    #[serde(flatten)]
    pub origin: Origin,
    /// What was computed.
    #[serde(flatten)]
    pub workload: Workload,
    /// The device and driver.
    #[serde(flatten)]
    pub identity: Identity,
    /// The path.
    pub path: PathKind,
    /// `time` or `energy`.
    pub objective: String,
    /// The configuration.
    pub kernel: Config,
    /// `ok`, `wrong` and so on.
    pub status: Status,
    /// Why it is not `ok`.
    pub reason: Option<String>,
    /// Its samples, in nanoseconds or joules. A rejected kernel has none.
    pub costs: Vec<f64>,
}

impl TrialRecord {
    /// The median of its costs.
    pub fn median_cost(&self) -> Option<f64> {
        Summary::of(self.costs.iter().copied()).map(|costs| costs.median)
    }
}

pub(super) fn insert(
    store: &Transaction,
    search: Option<&str>,
    trial: &TrialRecord,
) -> rusqlite::Result<()> {
    trial.origin.register(store)?;
    let more = json!({"workload": trial.workload.id(), "median_cost": trial.median_cost(), "search": search});
    rows::insert(store, "tuning_trials", trial, more).map(drop)
}

impl Store {
    /// Keeps one result of a search.
    pub fn save_trial(&mut self, search: &SearchKey, trial: &TrialRecord) {
        self.write(|store| insert(store, Some(&search.to_string()), trial));
    }

    /// The latest result of each kernel of a search, in the order kept.
    pub fn trials(&mut self, search: &SearchKey) -> Vec<Trial> {
        self.read(|store| {
            let mut query = store.prepare_cached(
                "SELECT max(id) AS latest, kernel, unix_time, costs, status || ': ' || reason AS complaint
                 FROM tuning_trials WHERE search = ? GROUP BY kernel ORDER BY latest",
            )?;
            let rows = query.query_map([search.to_string()], |row| {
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

    /// Remembers what is best at one size.
    pub fn save_preference(
        &mut self,
        (subject, topic): (&Subject, Topic),
        sizes: &[u64],
        best: &impl Serialize,
    ) {
        let values = [
            &format!("{subject}; {topic:?}"),
            &to_json(sizes),
            &to_json(best),
        ];
        self.write(|store| {
            store.execute(
                "INSERT OR REPLACE INTO preferences VALUES (?, ?, ?)",
                values,
            )
        });
    }

    /// What is best at each size that has been measured.
    pub fn preferences<T: DeserializeOwned>(
        &mut self,
        (subject, topic): (&Subject, Topic),
    ) -> Vec<(Vec<u64>, T)> {
        self.read(|store| {
            let mut query = store.prepare_cached("SELECT * FROM preferences WHERE subject = ?")?;
            let rows = query.query_map([format!("{subject}; {topic:?}")], |row| {
                Ok(json_at(row, "sizes")?.zip(json_at(row, "best")?))
            })?;
            rows.filter_map(Result::transpose).collect()
        })
    }
}

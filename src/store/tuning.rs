//! What tuning found.

use std::time::SystemTime;

use rusqlite::params;

use super::{Store, json_at, time_at, to_json, unix_time};
use crate::kernel::builtin::Builtin;

/// One kernel's result in a search.
#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    /// The kernel.
    pub kernel: Builtin,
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

    /// Remembers the best kernel at one size. `subject` names the device, path, driver and work.
    pub fn save_tuned_kernel(&mut self, subject: &str, sizes: &[u64], kernel: Builtin) {
        let values = [subject, &to_json(sizes), &to_json(&kernel)];
        self.write(|store| {
            store.execute(
                "INSERT OR REPLACE INTO tuned_kernels VALUES (?, ?, ?)",
                values,
            )
        });
    }

    /// The best kernel at each size that has been tuned.
    pub fn tuned_kernels(&mut self, subject: &str) -> Vec<(Vec<u64>, Builtin)> {
        self.read(|store| {
            let mut query =
                store.prepare_cached("SELECT * FROM tuned_kernels WHERE subject = ?")?;
            let rows = query.query_map([subject], |row| {
                Ok(json_at(row, "sizes")?.zip(json_at(row, "kernel")?))
            })?;
            rows.filter_map(Result::transpose).collect()
        })
    }
}

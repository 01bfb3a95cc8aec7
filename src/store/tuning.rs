//! What tuning found.

use super::{Store, json_at, to_json};
use crate::kernel::builtin::Builtin;

impl Store {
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

//! What a job's results share across edits of its kernels.

use crate::store::Workload;

/// A workload, with the two hashes that end a job's settings taken out of them.
pub(super) struct Parts<'a> {
    pub settings: &'a str,
    /// Of the job's arrays and parameters. Release 0.1.0 did not record it.
    pub task: Option<&'a str>,
    /// Of its whole file and its kernels.
    pub edition: Option<&'a str>,
}

impl<'a> Parts<'a> {
    pub fn of(workload: &'a Workload) -> Self {
        let mut settings = workload.settings.as_str();
        let mut take = |key: &str| {
            let (rest, last) = settings.rsplit_once(' ').unwrap_or(("", settings));
            let hash = last.strip_prefix(key)?;
            settings = rest;
            Some(hash)
        };
        let edition = take("edition=");
        let task = edition.and_then(|_| take("task="));
        Self {
            settings,
            task,
            edition,
        }
    }

    /// Whether nothing on record tells their arrays or their parameters apart.
    pub fn may_share_task(&self, other: &Self) -> bool {
        self.task.zip(other.task).is_none_or(|(a, b)| a == b)
    }
}

//! The report in which an audited kernel notes its accesses out of bounds.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Origins, SourceLine};

/// A site's record: how often it strayed, and its least offset inverted, each as a u64.
pub(super) const RECORD_BYTES: usize = 16;

/// What an access was meant to stay within.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Region {
    /// The buffer with this binding number.
    Binding(u32),
    /// An array in shared memory.
    SharedArray,
    /// An array of one invocation, or a constant one.
    LocalArray,
    /// An array among the push constants.
    PushConstants,
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Binding(number) => write!(f, "binding {number}"),
            Self::SharedArray => f.write_str("a shared array"),
            Self::LocalArray => f.write_str("a local array"),
            Self::PushConstants => f.write_str("an array of push constants"),
        }
    }
}

/// The checked accesses of one kind on one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    /// What they access.
    pub place: Region,
    /// Whether they are stores or atomics, as opposed to loads.
    pub writes: bool,
    /// Their line, if the module says.
    pub line: Option<SourceLine>,
}

/// A site whose accesses went out of bounds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stray {
    /// Which.
    pub site: Site,
    /// How many did.
    pub count: u64,
    /// In a buffer, the byte at which the first beyond its end began, or else one before its start.
    pub offset: Option<i64>,
}

impl Stray {
    /// One line, in which the place is called `name`.
    pub fn describe(&self, name: impl fmt::Display) -> String {
        let Site { writes, line, .. } = &self.site;
        let line = line
            .as_ref()
            .map(|line| format!("{line}: "))
            .unwrap_or_default();
        let verb = if *writes { "write to" } else { "read of" };
        let offset = self
            .offset
            .map(|offset| format!(" at byte offset {offset}"))
            .unwrap_or_default();
        let times = if self.count > 1 {
            format!(", and {} more", self.count - 1)
        } else {
            String::new()
        };
        format!("{line}out-of-bounds {verb} {name}{offset}{times}")
    }
}

impl fmt::Display for Stray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(self.site.place))
    }
}

/// The sites of an audited kernel. Its report is one more buffer after its bindings, first zeroed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sites(pub(super) Vec<Site>, pub(super) Origins);

impl Sites {
    /// The size of the report, which is never empty.
    pub fn report_bytes(&self) -> usize {
        self.0.len().max(1) * RECORD_BYTES
    }

    /// Where the kernel's instructions come from.
    pub fn origins(&self) -> &Origins {
        &self.1
    }

    /// Reads a report. Writes come first.
    pub fn strays(&self, report: &[u8]) -> Vec<Stray> {
        let read = |(site, record): (&Site, &[u8])| {
            let [count, inverted]: [u64; 2] = bytemuck::pod_read_unaligned(record);
            let offset =
                matches!(site.place, Region::Binding(_)).then_some(!inverted.cast_signed());
            (count > 0).then(|| Stray {
                site: site.clone(),
                count,
                offset,
            })
        };
        let records = self.0.iter().zip(report.chunks_exact(RECORD_BYTES));
        let mut strays: Vec<_> = records.filter_map(read).collect();
        strays.sort_by_key(|stray| !stray.site.writes);
        strays
    }
}

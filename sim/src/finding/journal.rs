//! Where a process's findings go: to its own code, to a file, or else to standard error.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use super::Finding;
use crate::violation::report;

static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let path = std::env::var_os("GPUDERBY_SIM_FINDINGS").filter(|path| !path.is_empty());
    path.map(PathBuf::from)
});
static HAS_LISTENER: AtomicBool = AtomicBool::new(false);
static DISPATCHES: AtomicU64 = AtomicU64::new(0);

/// A count is padded to the digits of any `u64`, so that it can grow in place.
const COUNT_WIDTH: usize = 20;

#[derive(Default)]
struct Journal {
    all: Vec<Finding>,
    /// Where the count of each lies in the file, if it is there.
    count_offsets: Vec<Option<u64>>,
    /// Those that the listener has yet to take.
    news: Vec<Finding>,
}

/// A forked child starts a journal of its own, as a thread that it lacks may hold its parent's lock.
struct Owned {
    process: u32,
    journal: Mutex<Journal>,
    in_child: OnceLock<Box<Owned>>,
}

fn journal() -> MutexGuard<'static, Journal> {
    static FIRST: OnceLock<Box<Owned>> = OnceLock::new();
    let (process, mut slot) = (std::process::id(), &FIRST);
    loop {
        let owned = slot.get_or_init(|| {
            Box::new(Owned {
                process,
                journal: Mutex::default(),
                in_child: OnceLock::new(),
            })
        });
        if owned.process == process {
            return owned.journal.lock().unwrap_or_else(PoisonError::into_inner);
        }
        slot = &owned.in_child;
    }
}

/// The ordinal of a dispatch that begins now.
pub(crate) fn begin_dispatch() -> u64 {
    DISPATCHES.fetch_add(1, Ordering::Relaxed)
}

pub(crate) fn dispatches_begun() -> u64 {
    DISPATCHES.load(Ordering::Relaxed)
}

pub(crate) fn listen() {
    HAS_LISTENER.store(true, Ordering::Relaxed);
}

pub(crate) fn take() -> Vec<Finding> {
    std::mem::take(&mut journal().news)
}

/// Passes `finding` on. The file has it when this returns, so that no crash can lose it.
pub(crate) fn add(finding: &Finding) {
    let journal = &mut *journal();
    finding.add_to(&mut journal.news);
    let index = finding.add_to(&mut journal.all);
    if let Some(&offset) = journal.count_offsets.get(index) {
        if let Some((path, offset)) = PATH.as_ref().zip(offset) {
            complain(path, recount(path, offset, journal.all[index].count));
        }
        return;
    }
    let offset = (PATH.as_ref()).and_then(|path| complain(path, append(path, finding)));
    journal.count_offsets.push(offset);
    // A violation prints itself.
    if offset.is_none() && !HAS_LISTENER.load(Ordering::Relaxed) && !finding.fatal {
        report(finding);
    }
}

fn complain<T>(path: &Path, result: io::Result<T>) -> Option<T> {
    result
        .inspect_err(|error| report(format_args!("cannot write {}: {error}", path.display())))
        .ok()
}

/// Adds a line in one write, as other processes may share the file, and returns where its count lies.
fn append(path: &Path, finding: &Finding) -> io::Result<u64> {
    const END: &str = "}\n";
    let json = serde_json::to_string(finding)?;
    // The count is the last field.
    let start = json.trim_end_matches(|it: char| it != ':');
    let line = format!("{start}{:<COUNT_WIDTH$}{END}", finding.count);
    let mut file = File::options().create(true).append(true).open(path)?;
    file.write_all(line.as_bytes())?;
    let offset = file.stream_position()?;
    Ok(offset.saturating_sub((COUNT_WIDTH + END.len()) as u64))
}

fn recount(path: &Path, offset: u64, count: u64) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    file.write_all_at(count.to_string().as_bytes(), offset)
}

//! Refuses work that would only end in the kernel killing a process.

use nix::sys::resource::{Resource, getrlimit};

use crate::Error;
use crate::job::Job;
use crate::work::{Chain, Step};

/// The real arrays and the integer ones, the checker's and at least one candidate's.
const COPIES: u64 = 4;

/// Fails if the host lacks the memory to check this work, or if a job's mapped file has changed.
pub fn check(chain: &Chain) -> Result<(), Error> {
    chain
        .jobs()
        .try_for_each(Job::check_files)
        .map_err(Error::Invalid)?;
    let bytes_of = |Step { operation, .. }: &Step| {
        let (copied, on_the_device) = operation
            .job()
            .map_or_else(|| (operation.bytes(), 0), Job::data_bytes);
        COPIES * copied + on_the_device
    };
    let address_space = getrlimit(Resource::RLIMIT_AS).ok().map(|(soft, _)| soft);
    let (needed, limit) = (
        chain.steps.iter().map(bytes_of).sum::<u64>(),
        free_memory().into_iter().chain(address_space).min(),
    );
    match limit.filter(|&limit| needed > limit) {
        Some(limit) => Err(Error::Invalid(format!(
            "{}: checking it takes about {} MiB of memory, and {} MiB are available",
            chain.last(),
            needed >> 20,
            limit >> 20
        ))),
        None => Ok(()),
    }
}

/// In bytes, swap included.
fn free_memory() -> Option<u64> {
    let facts = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kibibytes = |name| {
        facts
            .lines()
            .find_map(|line| line.strip_prefix(name))?
            .trim()
            .strip_suffix(" kB")?
            .parse::<u64>()
            .ok()
    };
    Some((kibibytes("MemAvailable:")? + kibibytes("SwapFree:").unwrap_or(0)) << 10)
}

//! Refuses work that would only end in the kernel killing a process.

use nix::sys::resource::{Resource, getrlimit};

use crate::Error;
use crate::work::Chain;

/// The real arrays and the integer ones, the checker's and at least one candidate's.
const COPIES: u64 = 4;

/// Fails if the host lacks the memory to check this work.
pub fn check(chain: &Chain) -> Result<(), Error> {
    let address_space = getrlimit(Resource::RLIMIT_AS).ok().map(|(soft, _)| soft);
    let (needed, limit) = (
        COPIES * chain.bytes(),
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

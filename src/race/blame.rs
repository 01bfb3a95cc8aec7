//! Keeps whatever has crashed, hung or lost the device from doing so again at once.

use std::time::{Duration, SystemTime};

use crate::store::{Blame, Store, host_name};

/// A crash may have been the fault of something else on the host, so a suspect gets another chance.
pub(super) const LIFETIME: Duration = Duration::from_hours(24);

pub(super) fn assign(store: &mut Store, suspect: &str, cause: String) {
    store.blame(
        suspect,
        &Blame {
            time: SystemTime::now(),
            cause,
        },
    );
}

/// Why a suspect is skipped, if it is.
pub(super) fn excuse(store: &mut Store, suspect: &str) -> Option<String> {
    let blame = store.blame_of(suspect)?;
    let hours = LIFETIME
        .checked_sub(blame.time.elapsed().ok()?)?
        .as_secs()
        .div_ceil(3600);
    Some(format!(
        "skipped for {hours} h more, or until --retry, because {}",
        blame.cause
    ))
}

/// Does something that might take this process down, unless it lately did.
pub fn unless_blamed<T>(store: &mut Store, deed: &str, action: impl FnOnce() -> T) -> Option<T> {
    store.read_dead_journals();
    let suspect = format!("{}; {deed}", host_name());
    excuse(store, &suspect).is_none().then(|| {
        let _journal = store.journal(Some(&suspect));
        action()
    })
}

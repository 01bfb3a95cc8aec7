//! The time that the simulator itself takes, for those who measure a client on it.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::{Duration, Instant};

thread_local! {
    static CALLS: Cell<u64> = const { Cell::new(0) };
}

static IS_RUNNING: AtomicBool = AtomicBool::new(false);
static NANOSECONDS: AtomicI64 = AtomicI64::new(0);

/// Does `action`, and gives the time that all threads meanwhile spent in simulated ioctls.
///
/// Reading the clock slows each of them, so time the action itself apart from this. A process has
/// one such stopwatch.
pub fn time_in_ioctls<T>(action: impl FnOnce() -> T) -> (T, Duration) {
    NANOSECONDS.store(0, Ordering::Relaxed);
    IS_RUNNING.store(true, Ordering::Relaxed);
    let result = action();
    IS_RUNNING.store(false, Ordering::Relaxed);
    let spent = NANOSECONDS.load(Ordering::Relaxed).max(0);
    (result, Duration::from_nanos(spent.cast_unsigned()))
}

/// How many ioctls this thread has made on simulated devices.
pub fn ioctls_of_this_thread() -> u64 {
    CALLS.get()
}

pub(super) fn timed<T>(call: impl FnOnce() -> T) -> T {
    CALLS.set(CALLS.get() + 1);
    if !IS_RUNNING.load(Ordering::Relaxed) {
        return call();
    }
    // The empty interval is what reading the clock adds to the other.
    let (empty, start) = (Instant::now(), Instant::now());
    let result = call();
    let spent = start.elapsed().as_nanos() as i64 - (start - empty).as_nanos() as i64;
    NANOSECONDS.fetch_add(spent, Ordering::Relaxed);
    result
}

//! What the layers above say of their work, to whoever listens. With nobody listening, saying
//! something costs the load of one flag.

mod event;
mod span;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

pub use event::{Counter, Dispatched, Event, EventKind, Executor, Gauge, Submission};
pub use span::{CpuWork, Span};
pub(crate) use span::{is_wanted, span};

type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

static IS_ON: AtomicBool = AtomicBool::new(false);
static LISTENERS: Mutex<Vec<Listener>> = Mutex::new(Vec::new());
/// Counted always, since a listener may come when buffers are in use already.
static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Hears every event of this process, until it is dropped.
pub struct Tap(Listener);

impl Tap {
    /// The listener is called on the thread of each event, and must cause none itself.
    pub fn new(listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        let tap = Self(Arc::new(listener));
        let mut listeners = listeners();
        listeners.push(tap.0.clone());
        IS_ON.store(true, Relaxed);
        drop(listeners);
        gauge(Gauge::LiveBytes, LIVE_BYTES.load(Relaxed) as f64);
        tap
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        let mut listeners = listeners();
        listeners.retain(|listener| !Arc::ptr_eq(listener, &self.0));
        IS_ON.store(!listeners.is_empty(), Relaxed);
    }
}

fn listeners() -> MutexGuard<'static, Vec<Listener>> {
    LISTENERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether anybody listens.
#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Nanoseconds on a clock that all processes of the host share.
pub fn now() -> u64 {
    read(ClockId::CLOCK_MONOTONIC)
}

fn read(clock: ClockId) -> u64 {
    clock_gettime(clock).map_or(0, |time| Duration::from(time).as_nanos() as u64)
}

/// Passes an event to the listeners. It may be another process's.
pub fn relay(event: &Event) {
    listeners().iter().for_each(|listener| listener(event));
}

/// Says what this thread did between two readings of [`now`].
pub fn emit(start: u64, end: u64, what: EventKind) {
    thread_local!(static THREAD: u32 = nix::unistd::gettid().as_raw().cast_unsigned());
    relay(&Event {
        process: std::process::id(),
        thread: THREAD.with(|thread| *thread),
        start,
        end,
        what,
    });
}

/// Says what holds at this moment, if anybody listens.
#[inline]
pub fn mark(what: impl FnOnce() -> EventKind) {
    if is_on() {
        let now = now();
        emit(now, now, what());
    }
}

/// Counts one more.
pub fn count(counter: Counter) {
    mark(|| EventKind::Count(counter));
}

/// Gives a gauge's present value.
pub fn gauge(gauge: Gauge, value: f64) {
    mark(|| EventKind::Level(gauge, value));
}

/// Notes that this much more device memory is in use, or less.
pub fn add_live_bytes(change: isize) {
    let before = LIVE_BYTES.fetch_add(change.cast_unsigned(), Relaxed);
    gauge(Gauge::LiveBytes, before.wrapping_add_signed(change) as f64);
}

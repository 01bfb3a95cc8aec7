//! Stretches of the host's time, which end when they are dropped.

use std::fmt::Display;

use nix::time::ClockId;
use tracing::span::EnteredSpan;

use super::{EventKind, Executor, emit, is_on, now, read};

/// Opens a [`Span`] named by a verb and its subject, with `key = value` pairs as its metadata.
/// Nothing is evaluated unless a listener or a `tracing` subscriber wants it.
macro_rules! span {
    ($verb:literal, $subject:expr $(, $key:ident = $value:expr)* $(,)?) => {
        if $crate::trace::is_wanted() {
            let subject = $subject.to_string();
            $(let $key = $value.to_string();)*
            let traced = tracing::debug_span!($verb, subject = &*subject $(, $key = &*$key)*);
            $crate::trace::Span::open(format!("{} {subject}", $verb), traced)
                $(.with(stringify!($key), $key))*
        } else {
            $crate::trace::Span::off()
        }
    };
}
pub(crate) use span;

#[inline]
pub(crate) fn is_wanted() -> bool {
    is_on() || tracing::level_filters::LevelFilter::current() >= tracing::Level::DEBUG
}

/// A named operation in a [`Profile`](crate::Profile), from [`Profiler::span`](crate::Profiler::span)
/// until it is dropped. It stays on its thread.
#[derive(Debug)]
#[must_use = "it ends when it is dropped"]
pub struct Span(Option<Box<Open>>);

#[derive(Debug)]
struct Open {
    name: String,
    metadata: Vec<(String, String)>,
    start: u64,
    _traced: EnteredSpan,
}

impl Span {
    #[inline]
    pub(crate) fn off() -> Self {
        Self(None)
    }

    #[cold]
    pub(crate) fn open(name: String, traced: tracing::Span) -> Self {
        Self(Some(Box::new(Open {
            name,
            metadata: Vec::new(),
            _traced: traced.entered(),
            start: now(),
        })))
    }

    /// Adds a fact, which the trace and the JSON export show with it.
    #[inline]
    pub fn with(mut self, key: &str, value: impl Display) -> Self {
        if let Some(open) = &mut self.0 {
            open.metadata.push((key.into(), value.to_string()));
        }
        self
    }
}

impl Drop for Open {
    #[cold]
    fn drop(&mut self) {
        let (name, metadata) = (self.name.split_off(0), self.metadata.split_off(0));
        emit(self.start, now(), EventKind::Span(name, metadata));
    }
}

/// Runs of an operation on the `cpu` path.
pub struct CpuWork {
    start: u64,
    processor_time: u64,
}

impl CpuWork {
    /// Starts the clocks, if anybody listens.
    #[inline]
    pub fn begin() -> Option<Self> {
        is_on().then(|| Self {
            processor_time: read(ClockId::CLOCK_PROCESS_CPUTIME_ID),
            start: now(),
        })
    }

    /// Says what has run since.
    #[cold]
    pub fn end(self, place: impl FnOnce() -> Executor, name: &str, runs: u64, threads: usize) {
        let (end, processor_time) = (now(), read(ClockId::CLOCK_PROCESS_CPUTIME_ID));
        let what = EventKind::Cpu {
            place: place(),
            name: name.into(),
            runs,
            busy_ns: processor_time.saturating_sub(self.processor_time) / threads.max(1) as u64,
        };
        emit(self.start, end, what);
    }
}

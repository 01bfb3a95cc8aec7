//! The profiler: it gathers what the layers below say of their work.

mod chrome;
mod summary;
#[cfg(test)]
mod tests;
mod totals;

use std::fmt;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::json::SCHEMA;
use crate::path::lock;
use crate::trace::{self, Event, EventKind, Span, Tap};
pub use chrome::TRACE_START;
use totals::Totals;

/// A timeline keeps this many events, which viewers can still open. The totals count all.
const MAX_EVENTS: usize = 200_000;

/// Records what gpuderby does in this process, on all threads, until it is finished or dropped.
///
/// ```
/// use gpuderby::{Axpy, PathKind, Profiler, Runtime};
///
/// let runtime = Runtime::builder().paths(&[PathKind::Cpu]).without_store().open()?;
/// let profiler = Profiler::start();
/// for batch in 0..3 {
///     let _span = Profiler::span("step").with("batch", batch);
///     runtime.run(Axpy::new(2, 3.0), &[&[1.0, 2.0]], &mut [0.0; 2])?;
/// }
/// let profile = profiler.finish();
/// assert!(profile.to_string().contains("run axpy"));
/// # Ok::<(), gpuderby::Error>(())
/// ```
///
/// gpuderby's own spans are also [`tracing`](https://docs.rs/tracing) spans at the level `DEBUG`,
/// with or without a profiler.
#[must_use = "it stops when it is dropped"]
pub struct Profiler {
    tap: Tap,
    profile: Arc<Mutex<Profile>>,
}

/// What a [`Profiler`] recorded. Printing it gives a summary.
pub struct Profile {
    start: u64,
    end: u64,
    timeline: Vec<Event>,
    /// Events that the timeline had no room for.
    left_out: u64,
    totals: Totals,
}

impl Profiler {
    /// Starts recording. Several profilers may run at once, and each sees everything.
    pub fn start() -> Self {
        let profile = Arc::new(Mutex::new(Profile::new(trace::now())));
        let shared = profile.clone();
        Self {
            tap: Tap::new(move |event| lock(&shared).add(event)),
            profile,
        }
    }

    /// Names what this thread does until the span is dropped. While no profiler runs, it does nothing.
    #[inline]
    pub fn span(name: &str) -> Span {
        if trace::is_wanted() {
            Span::open(name.into(), tracing::debug_span!("span", subject = name))
        } else {
            Span::off()
        }
    }

    /// Stops recording. Spans that are still open, and batches still in flight, are left out.
    pub fn finish(self) -> Profile {
        drop(self.tap);
        let mut profile = std::mem::replace(&mut *lock(&self.profile), Profile::new(0));
        profile.end = trace::now();
        profile
    }
}

impl Profile {
    fn new(start: u64) -> Self {
        Self {
            start,
            end: start,
            timeline: Vec::new(),
            left_out: 0,
            totals: Totals::default(),
        }
    }

    fn add(&mut self, event: &Event) {
        // Under an earlier profiler.
        if event.start < self.start {
            return;
        }
        self.totals.add(event);
        match event.what {
            EventKind::Count(_) | EventKind::Process(_) => {}
            _ if self.timeline.len() == MAX_EVENTS => self.left_out += 1,
            _ => self.timeline.push(event.clone()),
        }
    }

    /// One JSON object with the summary's figures, and every span with its metadata.
    pub fn to_json(&self) -> String {
        let span = |event: &Event| match &event.what {
            EventKind::Span(name, metadata) => Some(json!({
                "name": name,
                "start_ns": event.start - self.start,
                "time_ns": event.end - event.start,
                "metadata": object(metadata),
            })),
            _ => None,
        };
        let mut figures = self.figures();
        figures["spans"] = self.timeline.iter().filter_map(span).collect();
        figures.to_string()
    }

    /// Writes the timeline in Chrome's trace format, which [Perfetto](https://ui.perfetto.dev) opens.
    ///
    /// # Errors
    /// If the writer fails.
    pub fn write_trace(&self, writer: impl Write) -> io::Result<()> {
        chrome::write(self, io::BufWriter::new(writer))
    }

    fn figures(&self) -> Value {
        json!({
            "schema": SCHEMA,
            "time_ns": self.end - self.start,
            "events_left_out": self.left_out,
            "operations": self.totals.operations(),
            "kernels": self.totals.kernels(),
            "processes": self.totals.processes(),
        })
    }
}

fn object(pairs: &[(String, String)]) -> Value {
    pairs.iter().cloned().collect()
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler").finish_non_exhaustive()
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Profile({})", self.figures())
    }
}

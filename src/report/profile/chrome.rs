//! A profile in Chrome's Trace Event Format.
//!
//! A device's clock gives only durations here. Its origin is never compared with the host's, since
//! drivers have been seconds out in that.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::summary::label;
use super::{Profile, object};
use crate::trace::{Event, EventKind, Executor, Submission};

/// Above any thread's id (`PID_MAX_LIMIT`).
const FIRST_DEVICE_TRACK: usize = 1 << 22;

pub fn name_of(submission: &Submission) -> String {
    let verb = ["submit to", "in flight on"][usize::from(submission.in_flight)];
    format!("{verb} {}", submission.place.path)
}

/// The first bytes of every trace.
pub const TRACE_START: &[u8] = b"{\"traceEvents\":[";

pub fn write(profile: &Profile, mut writer: impl Write) -> io::Result<()> {
    writer.write_all(TRACE_START)?;
    let mut separator = "\n";
    let mut put = |entries: Vec<Value>| {
        let mut entries = entries.iter();
        entries.try_for_each(|entry| {
            let separator = std::mem::replace(&mut separator, ",\n");
            write!(writer, "{separator}{entry}")
        })
    };
    for (pid, process) in &profile.totals.processes {
        let args = json!({ "name": process.name });
        put(vec![
            json!({ "ph": "M", "name": "process_name", "pid": pid, "args": args }),
        ])?;
    }
    let mut events = Vec::from_iter(&profile.timeline);
    // Of two that start together, the outer comes first.
    events.sort_by_key(|event| (event.start, u64::MAX - event.end));
    let mut timeline = Timeline {
        origin: profile.start,
        devices: BTreeMap::new(),
    };
    for (id, event) in events.into_iter().enumerate() {
        put(timeline.entries(id, event))?;
    }
    let figures = profile.figures();
    writeln!(
        writer,
        "\n],\"displayTimeUnit\":\"ns\",\"otherData\":{figures}}}"
    )?;
    writer.flush()
}

struct Timeline<'a> {
    origin: u64,
    /// Each device's track, and when the last work on it ended.
    devices: BTreeMap<(u32, &'a Executor), (usize, u64)>,
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

impl<'a> Timeline<'a> {
    /// One moment of an event, on its thread.
    fn entry(&self, event: &Event, phase: &str, name: &str, at: u64) -> Value {
        let (pid, tid, ts) = (event.process, event.thread, microseconds(at - self.origin));
        json!({ "ph": phase, "cat": "host", "name": name, "pid": pid, "tid": tid, "ts": ts })
    }

    fn slice(&self, event: &Event, name: &str, (start, end): (u64, u64), args: Value) -> Value {
        let mut entry = self.entry(event, "X", name, start);
        (entry["dur"], entry["args"]) = (json!(microseconds(end - start)), args);
        entry
    }

    fn entries(&mut self, id: usize, event: &'a Event) -> Vec<Value> {
        let whole = |name, args| vec![self.slice(event, name, (event.start, event.end), args)];
        match &event.what {
            EventKind::Span(name, metadata) => whole(name, object(metadata)),
            EventKind::Cpu { name, runs, .. } => whole(name, json!({ "runs": runs })),
            EventKind::Level(gauge, value) => {
                let mut entry = self.entry(event, "C", label(*gauge), event.start);
                entry["args"] = json!({ "value": value });
                vec![entry]
            }
            EventKind::Submission(submission) => {
                let name = name_of(submission);
                // Those in flight overlap, which slices of one thread may not.
                let edge = |(phase, at)| {
                    let mut entry = self.entry(event, phase, &name, at);
                    entry["id"] = json!(id);
                    entry
                };
                let host = match submission.in_flight {
                    true => [("b", event.start), ("e", event.end)].map(edge).into(),
                    false => whole(&name, json!({ "dispatches": submission.dispatches.len() })),
                };
                [host, self.on_device(event, submission)].concat()
            }
            EventKind::Count(_) | EventKind::Process(_) => Vec::new(),
        }
    }

    /// Draws the dispatches as early as they can have run, within the host's span.
    fn on_device(&mut self, event: &Event, submission: &'a Submission) -> Vec<Value> {
        let (key, mut entries) = ((event.process, &submission.place), Vec::new());
        let new_track = FIRST_DEVICE_TRACK + self.devices.len();
        let (track, free_at) = *self.devices.entry(key).or_insert_with(|| {
            let (pid, place) = key;
            let name = format!("{} on {} ({})", place.path, place.device, place.device_kind);
            let args = json!({ "name": name });
            entries.push(json!({ "ph": "M", "name": "thread_name", "pid": pid, "tid": new_track, "args": args }));
            (new_track, 0)
        });
        let host_ns = event.end - event.start;
        let pieces = match submission.durations(host_ns) {
            Some(durations) => {
                let pieces = submission.dispatches.iter().zip(durations);
                Vec::from_iter(pieces.map(|(it, duration)| (&*it.kernel, duration, json!(it))))
            }
            None => {
                let unspent = event.end.saturating_sub(free_at.max(event.start));
                let args = json!({ "dispatches": submission.dispatches.len() });
                vec![("a batch, by the host's clock", unspent, args)]
            }
        };
        let total: u64 = pieces.iter().map(|piece| piece.1).sum();
        let mut start = free_at
            .min(event.end.saturating_sub(total))
            .max(event.start);
        for (name, duration, args) in pieces {
            let end = event.end.min(start + duration);
            let entry = entries.push_mut(self.slice(event, name, (start, end), args));
            (entry["cat"], entry["tid"]) = (json!("gpu"), json!(track));
            start = end;
        }
        self.devices.insert(key, (track, start));
        entries
    }
}

//! Timelines from made-up clocks.

use super::*;
use crate::path::Clock;
use crate::trace::{Dispatched, Executor, Submission};

const START: u64 = 5_000_000_000;

/// A batch from 10 us to 110 us of the profile, or `delay` later. `ticks` are the device's readings
/// at its start, and after each dispatch.
fn batch(clock: Clock, ticks: &[u64], delay: u64) -> Event {
    let dispatch = |index| Dispatched {
        kernel: format!("kernel {index}"),
        groups: [1; 3],
        invocations: 1,
        thread_utilisation: None,
        occupancy: None,
    };
    let ends = clock.since_first(ticks).into_iter();
    Event {
        process: 1,
        thread: 1,
        start: START + 10_000 + delay,
        end: START + 110_000 + delay,
        what: EventKind::Submission(Submission {
            place: Executor {
                path: "vulkan".into(),
                device: "a GPU".into(),
                device_kind: "hardware".into(),
            },
            in_flight: false,
            dispatches: (1..ticks.len()).map(dispatch).collect(),
            ends: ends.map(|end| end.as_nanos() as u64).collect(),
        }),
    }
}

fn clock(bits: u32, nanoseconds_per_tick: f64) -> Clock {
    Clock {
        bits,
        nanoseconds_per_tick,
    }
}

/// The start and length of each span on the GPU in microseconds, and each kernel's time.
fn drawn(events: &[Event]) -> (Vec<[f64; 2]>, Vec<Option<u64>>) {
    let (mut profile, mut text) = (Profile::new(START), Vec::new());
    events.iter().for_each(|event| profile.add(event));
    profile.write_trace(&mut text).unwrap();
    let trace: Value = serde_json::from_slice(&text).unwrap();
    let spans = trace["traceEvents"].as_array().unwrap().iter();
    let spans = spans.filter(|it| it["cat"] == "gpu");
    let kernels = trace["otherData"]["kernels"].as_array().unwrap().iter();
    (
        (spans.map(|it| ["ts", "dur"].map(|key| it[key].as_f64().unwrap()))).collect(),
        kernels.map(|it| it["total_ns"].as_u64()).collect(),
    )
}

#[test]
fn a_clock_that_wraps_within_a_batch_still_times_each_dispatch() {
    for (clock, ticks, nanoseconds) in [
        (clock(36, 1.0), [(1 << 36) - 1, 0], 1),
        (clock(64, 1.0), [u64::MAX - 1, 5], 7),
        (clock(36, 52.0833), [(1 << 36) - 400, 600], 52_083),
    ] {
        let expected = (
            vec![[10.0, nanoseconds as f64 / 1e3]],
            vec![Some(nanoseconds)],
        );
        assert_eq!(drawn(&[batch(clock, &ticks, 0)]), expected, "{clock:?}");
    }
}

#[test]
fn with_no_clock_or_one_that_cannot_be_right_the_hosts_is_used() {
    for (bits, ticks) in [(0, [1, 2, 3]), (64, [9, 8, 10]), (64, [0, 1, 200_000])] {
        let expected = (vec![[10.0, 100.0]], vec![None; 2]);
        assert_eq!(drawn(&[batch(clock(bits, 1.0), &ticks, 0)]), expected);
    }
}

#[test]
fn an_offset_between_the_clocks_changes_no_duration_and_moves_no_span_out_of_its_hosts() {
    for offset in [0, 11_850_000_000, 11_850_000_000_u64.wrapping_neg()] {
        let ticks = [20_000, 70_000, 100_000].map(|at| (START + at).wrapping_add(offset));
        let (spans, times) = drawn(&[batch(clock(64, 1.0), &ticks, 0)]);
        assert_eq!(spans, [[10.0, 50.0], [60.0, 30.0]]);
        assert_eq!(times, [Some(50_000), Some(30_000)]);
    }
}

#[test]
fn batches_in_flight_together_follow_each_other_on_the_device() {
    let later_first = [20_000, 0].map(|delay| batch(clock(64, 1.0), &[0, 45_000], delay));
    assert_eq!(drawn(&later_first).0, [[10.0, 45.0], [55.0, 45.0]]);
}

#[test]
fn a_full_timeline_stops_growing_and_the_totals_go_on() {
    let mut profile = Profile::new(START);
    let event = Event {
        what: EventKind::Span("step".into(), Vec::new()),
        ..batch(clock(0, 1.0), &[], 0)
    };
    (0..MAX_EVENTS + 5).for_each(|_| profile.add(&event));
    assert_eq!(profile.timeline.len(), MAX_EVENTS);
    assert_eq!(profile.figures()["operations"][0]["count"], MAX_EVENTS + 5);
    assert!(profile.to_string().contains("the last 5 events"));
}

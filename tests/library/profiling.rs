//! The profiler. It hears the whole process, so each test runs in one of its own.

use std::sync::Mutex;

use gpuderby::{Axpy, PathKind, Profile, Profiler, Runtime};
use serde_json::{Value, json};
use tracing::span::{Attributes, Id, Record};

use crate::pipelines::{runtime, runtime_on, sequence, stream};
use crate::support::alone_on;

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn named<'a>(rows: &'a Value, name: &str) -> &'a Value {
    let row = list(rows).iter().find(|row| row["name"] == name);
    row.unwrap_or_else(|| panic!("no {name} in {rows}"))
}

fn exported(profile: &Profile) -> (Value, Value) {
    let mut trace = Vec::new();
    profile.write_trace(&mut trace).unwrap();
    (
        serde_json::from_str(&profile.to_json()).unwrap(),
        serde_json::from_slice::<Value>(&trace).unwrap()["traceEvents"].take(),
    )
}

/// In nanoseconds.
fn extent(event: &Value) -> [i64; 2] {
    let [start, length] = ["ts", "dur"].map(|key| 1e3 * event[key].as_f64().unwrap_or(0.0));
    [start.round() as i64, (start + length).round() as i64]
}

/// Two runs and four batches in flight of three dispatches each, all recorded before the profiler began.
fn times_each_dispatch(runtime: &Runtime, path: PathKind) -> Value {
    let mut loaded = runtime.load(sequence()).unwrap();
    let (input, mut expected, mut found) = ([1.0_f32; 7], [0.0_f32; 7], [0.0_f32; 7]);
    loaded.run(&[&input, &input], &mut expected).unwrap();
    let profiler = Profiler::start();
    for _ in 0..2 {
        loaded.run(&[&input, &input], &mut found).unwrap();
        assert_eq!(found, expected);
    }
    stream(&mut loaded.pipeline(3).unwrap(), 4);
    let (figures, events) = exported(&profiler.finish());
    loaded.run(&[&input, &input], &mut found).unwrap();
    assert_eq!(found, expected);

    let mut counts = Vec::from_iter(list(&figures["kernels"]).iter().map(|kernel| {
        assert_eq!(kernel["path"], path.name());
        assert!(kernel["total_ns"].is_u64(), "{kernel}");
        let name = kernel["kernel"].as_str().unwrap();
        (
            name.starts_with("gemm"),
            kernel["dispatches"].as_u64().unwrap(),
        )
    }));
    counts.sort_unstable();
    assert_eq!(counts, [(false, 12), (true, 6)], "{figures}");

    let all = |keep: &dyn Fn(&Value) -> bool| {
        Vec::from_iter(list(&events).iter().filter(|it| keep(it)).map(extent))
    };
    let mut on_host = all(&|it| it["name"] == format!("submit to {path}"));
    let flights = all(&|it| it["ph"] == "b")
        .into_iter()
        .zip(all(&|it| it["ph"] == "e"));
    on_host.extend(flights.map(|(begin, end)| [begin[0], end[0]]));
    let on_device = all(&|it| it["cat"] == "gpu");
    assert_eq!((on_host.len(), on_device.len()), (6, 18));
    for (host, dispatches) in on_host.iter().zip(on_device.chunks(3)) {
        let is_within = host[0] <= dispatches[0][0] && dispatches[2][1] <= host[1];
        assert!(is_within, "{dispatches:?} in {host:?}");
    }
    figures
}

#[test]
fn direct_times_each_dispatch_on_every_generation_and_knows_its_occupancy() {
    let chips = ["gfx900", "gfx1010", "gfx1030", "gfx1100", "gfx1201"];
    alone_on(&chips, |gpu| {
        let figures = times_each_dispatch(&runtime_on(PathKind::Direct, gpu), PathKind::Direct);
        for kernel in list(&figures["kernels"]) {
            assert_eq!(kernel["device_kind"], "simulated");
            assert!(kernel["total_ns"].as_u64() > Some(0), "{kernel}");
            let share = |name: &str| kernel[name].as_f64().unwrap();
            assert!((0.05..=1.0).contains(&share("occupancy")), "{kernel}");
            // One work-group, on dozens of compute units.
            assert!(
                (1e-3..0.2).contains(&share("thread_utilisation")),
                "{kernel}"
            );
        }
        assert_eq!(figures["processes"][0]["sensors"]["celsius"]["count"], 6);
    });
}

#[test]
fn mesas_drivers_time_each_dispatch() {
    alone_on(&["gfx1030"], |gpu| {
        for path in [PathKind::Vulkan, PathKind::Opengl] {
            times_each_dispatch(&runtime_on(path, gpu), path);
            let figures = times_each_dispatch(&runtime(path, "software"), path);
            let kernel = &figures["kernels"][0];
            assert_eq!(kernel["device_kind"], "software");
            assert!(kernel["occupancy"].is_null() && kernel["thread_utilisation"].is_null());
        }
    });
}

#[test]
fn memory_is_followed_from_before_the_start_and_reuse_is_counted() {
    alone_on(&["gfx1030"], |gpu| {
        let runtime = runtime_on(PathKind::Direct, gpu);
        let load = || {
            let mut loaded = runtime.load(sequence()).unwrap();
            loaded
                .run(&[&[0.0_f32; 7]; 2].map(|it| &it[..]), &mut [0.0_f32; 7])
                .unwrap();
            loaded
        };
        let figures = |profiler: Profiler| exported(&profiler.finish()).0["processes"][0].take();
        let (profiler, first) = (Profiler::start(), load());
        let fresh = figures(profiler);
        let (bytes, buffers) = (fresh["live_bytes"].as_u64().unwrap(), &fresh["pool_misses"]);
        assert!(
            bytes > 4 * 7 * (7 + 5) && buffers.as_u64() >= Some(6),
            "{fresh}"
        );

        let profiler = Profiler::start();
        drop(load());
        drop(load());
        let later = figures(profiler);
        let found = ["live_bytes", "peak_bytes", "pool_hits", "pool_misses"].map(|key| &later[key]);
        // A load also reuses its own buffers, while it is checked.
        let hits = 2 * fresh["pool_hits"].as_u64().unwrap() + buffers.as_u64().unwrap();
        assert_eq!(
            found,
            [&json!(bytes), &json!(2 * bytes), &json!(hits), buffers]
        );
        drop(first);
    });
}

#[test]
fn spans_keep_their_names_and_metadata_and_only_while_a_profiler_runs() {
    alone_on(&["gfx1030"], |_| {
        let runtime = runtime(PathKind::Cpu, "software");
        let step = |batch: u32| {
            let _span = Profiler::span("a \"step\"").with("batch", batch);
            runtime
                .run(Axpy::new(2, 3.0), &[&[1.0, 2.0]], &mut [0.0; 2])
                .unwrap();
        };
        step(0);
        assert_eq!(allocation_counter::measure(|| step(1)).count_total, 0);
        let outer = Profiler::start();
        let (straddling, inner) = (Profiler::span("straddling"), Profiler::start());
        step(2);
        drop(straddling);
        let (inner, _) = exported(&inner.finish());
        step(3);
        let (outer, events) = exported(&outer.finish());
        assert_eq!(allocation_counter::measure(|| step(4)).count_total, 0);

        assert_eq!(list(&inner["spans"]).len(), 2);
        assert_eq!(
            named(&inner["spans"], "a \"step\"")["metadata"],
            json!({ "batch": "2" })
        );
        assert_eq!(named(&outer["operations"], "run axpy")["count"], 2);
        assert_eq!(named(&outer["operations"], "straddling")["count"], 1);
        assert_eq!(outer["kernels"][0]["dispatches"], 2);
        assert!(outer["kernels"][0]["thread_utilisation"].as_f64() > Some(0.0));
        assert_eq!(named(&events, "run axpy")["args"]["shape"], "n=2");
        let [step, run, work] =
            ["a \"step\"", "run axpy", "axpy"].map(|it| extent(named(&events, it)));
        assert!([step[0], run[0], work[0], work[1], run[1], step[1]].is_sorted());
    });
}

/// Notes the name and the fields of each span.
struct Subscriber(&'static Mutex<Vec<String>>);

impl tracing::Subscriber for Subscriber {
    fn enabled(&self, _: &tracing::Metadata<'_>) -> bool {
        true
    }
    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let line = format!("{} {}", span.metadata().name(), span.values());
        self.0.lock().unwrap().push(line);
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &tracing::Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn a_tracing_subscriber_gets_the_spans_with_no_profiler() {
    static SEEN: Mutex<Vec<String>> = Mutex::new(Vec::new());
    alone_on(&["gfx1030"], |_| {
        let runtime = runtime(PathKind::Cpu, "software");
        tracing::subscriber::set_global_default(Subscriber(&SEEN)).unwrap();
        runtime
            .run(Axpy::new(2, 3.0), &[&[1.0, 2.0]], &mut [0.0; 2])
            .unwrap();
        let seen = SEEN.lock().unwrap();
        let is_the_run = |line: &String| {
            line.starts_with("run ") && line.contains("axpy") && line.contains("n=2")
        };
        assert!(seen.iter().any(is_the_run), "{seen:?}");
    });
}

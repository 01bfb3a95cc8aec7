//! With no workers, a candidate can take the process down. The next start must know which.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Child;

use gpuderby::engine::{Engine, Options};
use gpuderby::ops::Config;
use gpuderby::race::Protocol;
use gpuderby::store::Store;
use gpuderby::{Axpy, PathKind, ProbeReason};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::scripted::{Scripted, among, axpy, listening, pause};
use crate::support::{child, role, work};

const TEST: &str =
    "isolation::only_a_candidate_that_died_with_its_process_is_skipped_and_only_for_a_day";

/// Starts a process whose candidate `risky` does `deed` at its fourth run.
fn start(deed: &str, store: &Path) -> Child {
    let mut process = child(TEST, deed)
        .env("GPUDERBY_STORE", store)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("in the candidate")));
    process
}

fn play(deed: String) {
    let handles_signals = deed != "hang unhandled";
    let risky = Scripted::new("risky", move |run, _| {
        // A remembered winner's first run is the call itself.
        if run == if deed == "abort at once" { 0 } else { 3 } {
            println!("in the candidate");
            match deed.as_str() {
                "abort" | "abort at once" => std::process::abort(),
                "exit" => std::process::exit(0),
                _ => pause(600_000)?,
            }
        }
        Ok(())
    });
    let store = std::env::var_os("GPUDERBY_STORE").unwrap();
    let mut builder = among(&[&Scripted::taking("innocent", 0), &risky], store.as_ref());
    if handles_signals {
        builder = builder.handle_signals();
    }
    axpy(&builder.open().unwrap(), 9);
}

/// The problem of each of the two candidates in a new race.
fn problems(store: &Path) -> Vec<Option<String>> {
    let runtime = among(
        &[
            &Scripted::taking("innocent", 0),
            &Scripted::taking("risky", 0),
        ],
        store,
    )
    .open()
    .unwrap();
    runtime
        .probe(Axpy::new(9, 2.0))
        .unwrap()
        .variants
        .into_iter()
        .map(|variant| variant.problem)
        .collect()
}

#[test]
fn only_a_candidate_that_died_with_its_process_is_skipped_and_only_for_a_day() {
    if let Some(deed) = role() {
        return play(deed);
    }
    let cases = [
        ("abort", None, true),
        ("hang", Some(Signal::SIGKILL), true),
        ("hang", Some(Signal::SIGINT), false),
        ("hang", Some(Signal::SIGTERM), false),
        ("exit", None, false),
    ];
    for (deed, signal, is_blamed) in cases {
        let folder = TempDir::new().unwrap();
        let store = folder.path().join("store");
        let mut process = start(deed, &store);
        if let Some(signal) = signal {
            assert_eq!(problems(&store), [None, None], "its process is still alive");
            // A shell starts background jobs with SIGINT ignored.
            if signal == Signal::SIGINT && is_among(&process, "SigIgn:", signal) {
                kill(Pid::from_raw(process.id() as i32), Signal::SIGHUP).unwrap();
            }
            kill(Pid::from_raw(process.id() as i32), signal).unwrap();
        }
        process.wait().unwrap();

        let skipped = "unavailable: skipped for 24 h more, or until --retry, because its process died while it was running";
        assert_eq!(
            problems(&store),
            [None, is_blamed.then(|| skipped.to_owned())],
            "{deed}, {signal:?}"
        );
        let database = rusqlite::Connection::open(&store).unwrap();
        database
            .execute("UPDATE blames SET unix_time = unix_time - 24 * 3600", [])
            .unwrap();
        assert_eq!(problems(&store), [None, None]);
    }
}

#[test]
fn a_remembered_winner_that_dies_in_its_first_call_is_skipped_at_the_next_start() {
    let folder = TempDir::new().unwrap();
    let store = folder.path().join("store");
    let variants =
        [("innocent", 20), ("risky", 0)].map(|(name, time)| Scripted::taking(name, time));
    let open = || listening(among(&variants.each_ref(), &store));
    assert_eq!(&*axpy(&open().0, 9).variant, "risky");
    start("abort at once", &store).wait().unwrap();
    let (runtime, warnings) = open();
    let ran = axpy(&runtime, 9);
    assert_eq!((&*ran.variant, ran.probed), ("innocent", None));
    assert!(warnings.lock().unwrap()[0].contains("its process died"));
}

#[test]
fn unasked_the_library_handles_no_signal_and_takes_only_a_second_death_for_a_crash() {
    let folder = TempDir::new().unwrap();
    let store = folder.path().join("store");
    for skipped in ["for 10 min more", "for 24 h more"] {
        let mut process = start("hang unhandled", &store);
        // Rust's runtime catches SIGSEGV and SIGBUS, and glibc its own.
        let ends = [
            Signal::SIGHUP,
            Signal::SIGINT,
            Signal::SIGQUIT,
            Signal::SIGTERM,
        ];
        assert!(
            !ends
                .iter()
                .any(|&signal| is_among(&process, "SigCgt:", signal))
        );
        kill(Pid::from_raw(process.id() as i32), Signal::SIGTERM).unwrap();
        process.wait().unwrap();
        assert!(problems(&store)[1].as_ref().unwrap().contains(skipped));
        let database = rusqlite::Connection::open(&store).unwrap();
        (database
            .execute_batch("UPDATE blames SET unix_time = unix_time - 600; DELETE FROM decisions"))
        .unwrap();
    }
}

fn is_among(process: &Child, set: &str, signal: Signal) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let signals = status
        .lines()
        .find_map(|line| line.strip_prefix(set))
        .unwrap();
    u64::from_str_radix(signals.trim(), 16).unwrap() >> (signal as u32 - 1) & 1 != 0
}

#[test]
fn a_variant_that_panics_is_named_and_skipped_until_it_is_retried_or_changed() {
    let folder = TempDir::new().unwrap();
    let store = folder.path().join("store");
    let (mut bomb, sound) = (
        Scripted::new("bomb", |_, _| panic!("out of range")),
        Scripted::taking("sound", 0),
    );
    let problem = |builder: gpuderby::Builder| {
        builder
            .open()
            .unwrap()
            .probe(Axpy::new(9, 2.0))
            .unwrap()
            .variants
            .remove(0)
            .problem
            .unwrap()
    };
    assert_eq!(
        problem(among(&[&bomb, &sound], &store)),
        "crashed: it panicked: out of range"
    );
    assert!(
        problem(among(&[&bomb, &sound], &store)).ends_with("because it panicked: out of range")
    );
    assert_eq!(bomb.runs(), 1);
    assert!(problem(among(&[&bomb, &sound], &store).retry_blamed()).starts_with("crashed"));
    bomb.version = "2";
    assert!(problem(among(&[&bomb, &sound], &store)).starts_with("crashed"));
}

#[test]
fn a_stored_work_group_size_that_is_no_longer_legal_is_never_dispatched() {
    crate::support::simulated_gpus();
    let options = Options {
        named: Some(vec![PathKind::Vulkan]),
        protocol: Protocol {
            samples: 1,
            ..Protocol::default()
        },
        ..Options::default()
    };
    let store = Store::in_memory(std::sync::Arc::new(|_| {}));
    let (work, mut engine) = (
        work("axpy n=999"),
        Engine::new(options, Default::default(), store).unwrap(),
    );
    for (threads, used) in [(64, "g64"), (1 << 20, "g256"), (0, "g256")] {
        let config = Config {
            name: format!("g{threads}"),
            values: vec![threads],
            ..work.chain.last().single_config().unwrap()
        };
        engine.save_tuned(PathKind::Vulkan, &work.chain, &config);
        let (results, _) = engine.race(&work, ProbeReason::Manual);
        assert_eq!(results.winner().unwrap().variant.clone().unwrap(), used);
    }
}

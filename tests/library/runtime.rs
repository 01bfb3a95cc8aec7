//! The front door: choosing, remembering, and choosing again.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use gpuderby::{Axpy, Conv2d, Error, Gemm, PathKind, Policy, ProbeReason, Runtime};
use rayon::prelude::*;
use tempfile::TempDir;

use crate::scripted::{Scripted, among, axpy, listening, pause};
use crate::support::{child, role, simulated_gpus};

fn store() -> (TempDir, std::path::PathBuf) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("store");
    (folder, file)
}

pub fn forced(path: PathKind) -> Runtime {
    simulated_gpus();
    let device = if path == PathKind::Direct {
        "0"
    } else {
        "software"
    };
    Runtime::builder()
        .paths(&[path])
        .device(device)
        .without_store()
        .open()
        .unwrap()
}

#[test]
fn each_forced_path_computes_on_slices_with_changing_scale_factors_from_any_thread() {
    for &path in crate::support::PATHS {
        let runtime = forced(path);
        let work = |alpha: f32| {
            let mut c = [1.0, 2.0];
            let gemm = Gemm::new(1, 2, 2).scaled(alpha, 10.0).with_bias();
            let ran = runtime
                .run(
                    gemm,
                    &[&[1.0, 2.0], &[1.0, 0.0, 3.0, 1.0], &[100.0, 200.0]],
                    &mut c,
                )
                .unwrap();
            assert_eq!(
                (ran.path, c),
                (path, [7.0 * alpha + 110.0, 2.0 * alpha + 220.0])
            );
            assert_eq!(ran.probed, None, "one path has no rival");
            ran.checked
        };
        assert!(work(2.0));
        std::thread::scope(|scope| {
            for alpha in [3.0, 4.0, 5.0] {
                scope.spawn(move || assert_eq!([work(alpha), work(-alpha)], [false; 2]));
            }
        });
        axpy(&runtime, 7);
    }
}

#[test]
fn later_calls_use_what_tuning_found() {
    let (runtime, gemm) = (forced(PathKind::Vulkan), Gemm::new(8, 8, 8));
    let [tuning] = &runtime.tune(gemm, 2).unwrap()[..] else {
        panic!("one path was named")
    };
    assert_eq!(tuning.device_kind, Some(gpuderby::DeviceKind::Software));
    let mut c = [0.0; 64];
    let ran = runtime
        .run(gemm, &[&[1.0; 64], &[2.0; 64]], &mut c)
        .unwrap();
    assert_eq!(
        (Some(&*ran.variant), c),
        (tuning.winner.as_deref(), [16.0; 64])
    );
}

#[test]
fn the_fastest_right_variant_wins_and_a_new_runtime_remembers_it() {
    let (_folder, store) = store();
    let (quick, slow) = (Scripted::taking("quick", 1), Scripted::taking("slow", 30));
    // Right in its first tile only, and faster than both.
    let cheat = Scripted::new("cheat", |_, y| {
        y[64..].fill(0.0);
        Ok(())
    });
    let open = || among(&[&slow, &cheat, &quick], &store).open().unwrap();

    let first = axpy(&open(), 100);
    assert_eq!(
        (&*first.variant, first.probed),
        ("quick", Some(ProbeReason::FirstRun))
    );
    assert!(slow.runs() < 30, "a clear loser ran {} times", slow.runs());

    let (runtime, runs) = (open(), quick.runs());
    let second = axpy(&runtime, 150);
    assert_eq!(
        (&*second.variant, second.probed, quick.runs()),
        // Once on small integers, and once on the caller's data.
        ("quick", None, runs + 2)
    );
    let statistics = runtime.statistics(Axpy::new(100, 2.0)).unwrap();
    assert!(statistics.variants[0].median > statistics.variants[2].median);
    let table = statistics.to_string();
    assert!(
        table.contains("* cpu   quick")
            && table.contains("cheat    wrong: on small integers y[64]"),
        "{table}"
    );
}

#[test]
fn each_reason_to_probe_again_is_named_and_the_update_is_applied_once() {
    let (_folder, store) = store();
    let mut variant = Scripted::taking("only", 0);
    let runtime = among(&[&variant], &store).open().unwrap();
    let probed = [100, 100, 200, 50, 201, 49].map(|n| axpy(&runtime, n).probed);
    let size = Some(ProbeReason::SizeChanged);
    assert_eq!(
        probed,
        [Some(ProbeReason::FirstRun), None, None, None, size, size]
    );
    assert_eq!(runtime.prepare(Axpy::new(100, 3.0)).unwrap().probed, None);
    assert_eq!(
        runtime.probe(Axpy::new(100, 3.0)).unwrap().probed,
        Some(ProbeReason::Manual)
    );

    let impatient = among(&[&variant], &store)
        .max_age(Duration::ZERO)
        .open()
        .unwrap();
    assert_eq!(
        [(); 3].map(|()| axpy(&impatient, 100).probed),
        [Some(ProbeReason::Expired); 3]
    );

    variant.version = "2";
    let open = || among(&[&variant], &store).open().unwrap();
    assert_eq!(axpy(&open(), 100).probed, Some(ProbeReason::KernelChanged));
    // Saving the new decision has not made the old ones good again.
    assert_eq!(axpy(&open(), 201).probed, size);
}

#[test]
fn a_winner_that_slows_down_for_good_is_replaced() {
    let (_folder, store) = store();
    let is_slow = Arc::new(AtomicBool::new(false));
    let slows = is_slow.clone();
    let fickle = Scripted::new("fickle", move |_, _| {
        pause(if slows.load(Ordering::SeqCst) { 60 } else { 1 })
    });
    let runtime = among(&[&fickle, &Scripted::taking("steady", 15)], &store)
        .open()
        .unwrap();
    assert!((0..10).all(|_| &*axpy(&runtime, 9).variant == "fickle"));

    is_slow.store(true, Ordering::SeqCst);
    let ran = (0..200)
        .map(|_| axpy(&runtime, 9))
        .find(|ran| ran.probed.is_some())
        .unwrap();
    assert_eq!(
        (&*ran.variant, ran.probed),
        ("steady", Some(ProbeReason::Drift))
    );
}

#[test]
fn a_winner_that_fails_halfway_is_demoted_for_good_and_the_runner_up_answers() {
    let (_folder, store) = store();
    let is_broken = Arc::new(AtomicBool::new(false));
    let breaks = is_broken.clone();
    let fragile = Scripted::new("fragile", move |_, _| {
        if breaks.load(Ordering::SeqCst) {
            Err("no atomics".into())
        } else {
            Ok(())
        }
    });
    let steady = Scripted::taking("steady", 10);
    let (runtime, warnings) = listening(among(&[&fragile, &steady], &store));
    assert_eq!(&*axpy(&runtime, 9).variant, "fragile");

    is_broken.store(true, Ordering::SeqCst);
    let ran = axpy(&runtime, 9);
    assert_eq!((&*ran.variant, ran.probed), ("steady", None));
    assert_eq!(
        *warnings.lock().unwrap(),
        ["cpu (fragile) failed at axpy, and is demoted: no atomics"]
    );
    let runs = fragile.runs();
    assert_eq!(
        &*axpy(&among(&[&fragile, &steady], &store).open().unwrap(), 9).variant,
        "steady"
    );
    assert_eq!(fragile.runs(), runs);
}

#[test]
fn a_variant_found_wrong_is_dropped_from_the_choices_for_nearby_sizes() {
    let (_folder, store) = store();
    let is_broken = Arc::new(AtomicBool::new(false));
    let breaks = is_broken.clone();
    let fragile = Scripted::new("fragile", move |_, y| {
        y[0] += f32::from(breaks.load(Ordering::SeqCst));
        Ok(())
    });
    let runtime = among(&[&fragile, &Scripted::taking("steady", 10)], &store)
        .open()
        .unwrap();
    assert_eq!(&*axpy(&runtime, 10).variant, "fragile");
    is_broken.store(true, Ordering::SeqCst);
    runtime.probe(Axpy::new(15, 2.0)).unwrap();
    assert_eq!(&*axpy(&runtime, 10).variant, "steady");
}

#[test]
fn the_time_cap_bounds_the_runs_of_a_slow_noisy_variant() {
    let (_folder, store) = store();
    let noisy = |name| Scripted::new(name, |run, _| pause(50 + 20 * (run as u64 % 3)));
    let (a, b) = (noisy("a"), noisy("b"));
    among(&[&a, &b], &store)
        .max_probe_time(Duration::from_millis(200))
        .open()
        .unwrap()
        .prepare(Axpy::new(9, 1.0))
        .unwrap();
    // Three checks, and at most four runs of 50 ms.
    assert!(
        a.runs() <= 7 && b.runs() <= 7,
        "{} and {}",
        a.runs(),
        b.runs()
    );
}

#[test]
fn under_the_manual_policy_no_call_probes_or_waits_for_another_threads_race() {
    let (_folder, store) = store();
    let ((entered, has_entered), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let released = Mutex::new(released);
    let blocking = Scripted::new("blocking", move |run, _| {
        if run == 0 {
            entered.send(())?;
            released.lock().unwrap().recv()?;
        }
        pause(10)
    });
    let runtime = among(&[&blocking], &store)
        .paths(&[PathKind::Cpu])
        .policy(Policy::Manual)
        .open()
        .unwrap();
    assert_eq!((axpy(&runtime, 9).probed, blocking.runs()), (None, 0));
    std::thread::scope(|scope| {
        scope.spawn(|| runtime.prepare(Axpy::new(9, 2.0)).unwrap());
        has_entered.recv().unwrap();
        assert_eq!([9, 5000].map(|n| axpy(&runtime, n).probed), [None; 2]);
        release.send(()).unwrap();
    });
    assert!(
        runtime.statistics(Axpy::new(9, 2.0)).is_some()
            && runtime.statistics(Axpy::new(5000, 2.0)).is_none()
    );
}

#[test]
fn a_prepared_choice_replaces_the_manual_policys_stand_in() {
    let (_folder, store) = store();
    let (slow, quick) = (Scripted::taking("slow", 20), Scripted::taking("quick", 0));
    let runtime = among(&[&slow, &quick], &store)
        .policy(Policy::Manual)
        .open()
        .unwrap();
    assert_eq!(&*axpy(&runtime, 9).variant, "slow");
    runtime.prepare(Axpy::new(9, 2.0)).unwrap();
    assert_eq!(
        [9, 900].map(|n| axpy(&runtime, n).variant.to_string()),
        ["quick"; 2]
    );
}

#[test]
fn rayon_tasks_that_share_a_runtime_race_once_and_do_not_deadlock() {
    let builder = Runtime::builder().paths(&[PathKind::Cpu]).without_store();
    let runtime = builder
        .variant(Scripted::taking("rival", 20))
        .open()
        .unwrap();
    let probes = (0..64)
        .into_par_iter()
        .filter(|_| axpy(&runtime, 200_000).probed.is_some())
        .count();
    assert_eq!(probes, 1);
}

#[test]
fn errors_say_what_to_do_next_and_leave_the_output_alone() {
    let runtime = forced(PathKind::Cpu);
    let mut y = [5.0; 3];
    let mut invalid = |operation: gpuderby::Operation, inputs: &[&[f32]]| match runtime
        .run(operation, inputs, &mut y)
    {
        Err(Error::Invalid(why)) => why,
        other => panic!("{other:?}"),
    };
    assert_eq!(
        invalid(Axpy::new(3, 1.0).into(), &[&[0.0; 4]]),
        "axpy: x is [3], which is 3 elements, but its slice has 4"
    );
    assert_eq!(
        invalid(Axpy::new(3, 1.0).into(), &[]),
        "axpy takes the inputs [x], but was given 0"
    );
    assert!(invalid(Axpy::new(3, f32::NAN).into(), &[&[0.0; 3]]).contains("finite"));
    assert!(invalid(Gemm::new(usize::MAX, 2, 2).into(), &[]).contains("over the limit"));
    assert!(
        invalid(
            Conv2d::new([1, 1, 3, 3], 1, [1, 1]).stride([0, 1]).into(),
            &[]
        )
        .contains("stride")
    );
    assert!(invalid(Conv2d::new([1, 1, 3, 3], 1, [0, 1]).into(), &[]).contains("height is 0"));
    assert!(
        invalid(
            Conv2d::new([1, 1, 3, 3], 1, [1, 1])
                .pad([usize::MAX; 2])
                .into(),
            &[]
        )
        .contains("over the limit")
    );

    let (_folder, store) = store();
    let liar = among(
        &[&Scripted::new("liar", |_, y| {
            y[0] += 1.0;
            Ok(())
        })],
        &store,
    )
    .open()
    .unwrap();
    assert!(matches!(
        liar.run(Axpy::new(3, 1.0), &[&[1.0; 3]], &mut y),
        Err(Error::Failed(_))
    ));
    assert!(matches!(
        liar.prepare(Gemm::new(1, 1, 1)),
        Err(Error::Unavailable(_))
    ));
    assert_eq!(y, [5.0; 3]);
    assert!(matches!(
        Runtime::builder().device("99").without_store().open(),
        Err(Error::Invalid(_))
    ));
}

#[test]
fn a_simulated_gpu_is_never_used_unless_a_path_is_named() {
    simulated_gpus();
    let runtime = Runtime::builder()
        .device("0")
        .without_store()
        .open()
        .unwrap();
    let statistics = runtime.prepare(Axpy::new(9, 2.0)).unwrap();
    let usable = statistics
        .variants
        .iter()
        .filter(|variant| variant.problem.is_none());
    assert_eq!(
        Vec::from_iter(usable.map(|variant| variant.path)),
        [PathKind::Cpu]
    );
}

#[test]
fn after_a_gpu_reset_the_cpu_answers_and_other_work_gets_a_new_device() {
    const TEST: &str =
        "runtime::after_a_gpu_reset_the_cpu_answers_and_other_work_gets_a_new_device";
    /// This job of each open device hangs, and is ended by a reset.
    const HANGS: usize = 60;
    let Some(role) = role() else {
        let (_folder, store) = store();
        let run = |role, gpu: &str| {
            let mut host = child(TEST, role);
            let host = host.env("GPUDERBY_SIM", gpu).env("GPUDERBY_STORE", &store);
            let output = host.output().unwrap();
            let errors = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "{errors}");
        };
        // The clock decides how many jobs a race takes, so the races have a sound device.
        run("race", "gfx1030");
        // A simulated path never wins by itself.
        let direct_first =
            r#"[{"path":"direct","variant":"default"},{"path":"cpu","variant":"default"}]"#;
        let edit = "UPDATE decisions SET ranking = ?, race_s = 1e9";
        let database = rusqlite::Connection::open(&store).unwrap();
        assert_eq!(database.execute(edit, [direct_first]).unwrap(), 2);
        return run("follow", &format!("gfx1030,fault=reset@{HANGS}"));
    };
    let (runtime, warnings) =
        listening(Runtime::builder().paths(&[PathKind::Direct, PathKind::Cpu]));
    if role == "race" {
        runtime.prepare(Axpy::new(9, 2.0)).unwrap();
        runtime.prepare(Gemm::new(1, 1, 1)).unwrap();
        return;
    }
    let paths = || {
        let gemm = runtime.run(Gemm::new(1, 1, 1), &[&[2.0], &[3.0]], &mut [0.0]);
        [gemm.unwrap(), axpy(&runtime, 9)].map(|ran| {
            assert_eq!(ran.probed, None);
            ran.path
        })
    };
    assert_eq!(paths(), [PathKind::Direct; 2], "{warnings:?}");
    assert!((0..HANGS).any(|_| axpy(&runtime, 9).path == PathKind::Cpu));
    assert_eq!(paths(), [PathKind::Direct, PathKind::Cpu], "{warnings:?}");
    assert!(
        matches!(&warnings.lock().unwrap()[..], [line] if line.contains("device lost")),
        "{warnings:?}"
    );
}

#[test]
fn the_memory_of_a_race_goes_back_to_the_system() {
    const TEST: &str = "runtime::the_memory_of_a_race_goes_back_to_the_system";
    const ARRAY_KIB: usize = 24 << 10;
    if role().is_none() {
        // glibc holds back up to 64 MiB at the end of each further arena, whatever it is asked.
        let mut host = child(TEST, "host");
        let output = host.env("MALLOC_ARENA_MAX", "1").output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        return assert!(output.status.success(), "{errors}");
    }
    let resident_kib = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|it| it.strip_prefix("RssAnon:"));
        let figure = line.unwrap().trim().strip_suffix(" kB").unwrap();
        figure.parse::<usize>().unwrap()
    };
    let runtime = Runtime::builder().paths(&[PathKind::Cpu]).without_store();
    let (runtime, n) = (runtime.open().unwrap(), ARRAY_KIB << 8);
    let (x, mut y) = (vec![1.0; n], vec![1.0; n]);
    let most = resident_kib() + ARRAY_KIB;
    runtime.prepare(Axpy::new(n, 2.0)).unwrap();
    assert!(resident_kib() < most, "{} of {most}", resident_kib());
    runtime.run(Axpy::new(n, 2.0), &[&x], &mut y).unwrap();
    assert!(resident_kib() < most, "{} of {most}", resident_kib());
}

#[test]
fn a_remembered_choice_allocates_nothing_and_needs_no_store() {
    let (folder, store) = store();
    let runtime = Runtime::builder()
        .paths(&[PathKind::Cpu])
        .store(&store)
        .policy(Policy::Manual)
        .on_warning(|line| panic!("{line}"));
    let runtime = runtime.open().unwrap();
    let mut y = [0.0; 4];
    let mut call = |alpha| {
        runtime
            .run(Axpy::new(4, alpha), &[&[1.0; 4]], &mut y)
            .unwrap()
    };
    runtime.prepare(Axpy::new(4, 2.0)).unwrap();
    call(2.0);
    // Any use of the store would now warn.
    std::fs::write(folder.path().join("store"), "rubbish ".repeat(1000)).unwrap();

    let allocations =
        allocation_counter::measure(|| (3..1000).for_each(|alpha| drop(call(alpha as f32))));
    assert_eq!(allocations.count_total, 0);
    assert_eq!(y, [499_499.0; 4]);
}

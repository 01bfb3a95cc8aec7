//! The store under many writers, damage, and other releases.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use gpuderby::store::{
    CandidateRecord, Conditions, DecisionKey, Filter, Origin, RaceRecord, Records, SampleRecord,
    SearchKey, Settings, Status, Store, Subject, Suspect, Topic, Workload,
};
use gpuderby::work::{Chain, Choice, Variant};
use gpuderby::{Axpy, Operation, PathKind, ProbeReason};
use nix::unistd::{Uid, setfsuid};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::scripted::{Scripted, among, axpy, listening};
use crate::support::{child, role};

fn open(path: &Path) -> Store {
    Store::open(Some(path), std::sync::Arc::new(|line| panic!("{line}")))
}

fn race(label: String, samples: usize) -> RaceRecord {
    let candidate = CandidateRecord {
        path: PathKind::Cpu,
        variant: None,
        form: None,
        identity: None,
        status: Status::Ok,
        reason: None,
        selected: true,
        max_error: None,
        warmups: 0,
        transfer_ns: None,
        samples: vec![
            SampleRecord {
                host_ns: u32::MAX.into(),
                joules: Some(0.1),
                ..SampleRecord::default()
            };
            samples
        ],
    };
    RaceRecord {
        origin: Origin::new(Some(label), None),
        workload: Workload::from(&Chain::from(Operation::from(Axpy::new(1, 2.0)))),
        conditions: String::new(),
        probed: ProbeReason::Manual,
        candidates: vec![candidate],
    }
}

#[test]
fn sixteen_processes_write_at_once_two_are_killed_midway_and_every_finished_race_is_there() {
    const TEST: &str = "store::sixteen_processes_write_at_once_two_are_killed_midway_and_every_finished_race_is_there";
    if let Some(name) = role() {
        let mut store = open(std::env::var_os("GPUDERBY_STORE").unwrap().as_ref());
        for number in 0..5 {
            store.save(&race(format!("{name}-{number}"), 10), None);
        }
        if name.starts_with("victim") {
            println!("ready");
            std::io::stdin().lines().next();
            store.save(&race("unfinished".into(), 3_000_000), None);
        }
        return;
    }
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("new folder/store");
    let spawn = |name: String| {
        child(TEST, &name)
            .env("GPUDERBY_STORE", &path)
            .stdin(std::process::Stdio::piped())
            .spawn()
            .unwrap()
    };
    let victims = [0, 1].map(|number| spawn(format!("victim{number}")));
    let writers = Vec::from_iter((0..14).map(|number| spawn(format!("writer{number}"))));
    for mut victim in victims {
        assert!(
            BufReader::new(victim.stdout.take().unwrap())
                .lines()
                .any(|line| line.unwrap().ends_with("ready"))
        );
        // Rolls back what the last victim left.
        open(&path);
        drop(victim.stdin.take());
        // Only a victim's race is this large, and it has reached the file before its commit.
        while fs::metadata(&path).unwrap().len() < 1 << 20 {
            assert!(victim.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(1));
        }
        victim.kill().unwrap();
        victim.wait().unwrap();
    }
    assert!(
        writers
            .into_iter()
            .all(|writer| writer.wait_with_output().unwrap().status.success())
    );

    open(&path);
    let database = Connection::open(&path).unwrap();
    let counts = database.query_row(
        "SELECT count(DISTINCT label), count(*) FROM samples",
        [],
        |row| row.try_into(),
    );
    assert_eq!(counts, Ok((16 * 5, 16 * 5 * 10)));
    assert_eq!(
        database
            .query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0))
            .unwrap(),
        "ok"
    );
}

#[test]
fn each_kind_of_damage_gives_one_warning_a_new_probe_and_a_sound_store_and_loses_no_file() {
    type Damage = fn(Vec<u8>) -> Vec<u8>;
    let damages: [(&str, Damage); 6] = [
        ("empty", |_| Vec::new()),
        ("halved", |bytes| bytes[..bytes.len() / 2].into()),
        ("short", |bytes| bytes[..bytes.len() - 1].into()),
        ("rubbish after the header", |bytes| {
            [&bytes[..100], &b"\xff\xfe\x00rubbish".repeat(99)].concat()
        }),
        ("doubled", |bytes| bytes.repeat(2)),
        ("scribbled", |mut bytes| {
            bytes[4096..].fill(0xAB);
            bytes
        }),
    ];
    let variant = Scripted::taking("only", 0);
    for (name, damage) in damages {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("store");
        axpy(&among(&[&variant], &path).open().unwrap(), 9);
        let damaged = damage(fs::read(&path).unwrap());
        fs::write(&path, &damaged).unwrap();

        let (runtime, warnings) = listening(among(&[&variant], &path));
        assert_eq!(
            axpy(&runtime, 9).probed,
            Some(ProbeReason::FirstRun),
            "{name}"
        );
        assert_eq!(warnings.lock().unwrap().len(), 1, "{name}: {warnings:?}");
        assert!(
            damaged.is_empty()
                || fs::read(folder.path().join("store.damaged-1")).unwrap() == damaged,
            "{name}"
        );
        assert_eq!(
            axpy(&among(&[&variant], &path).open().unwrap(), 9).probed,
            None,
            "{name}"
        );
    }
}

#[test]
fn what_is_not_ours_to_change_is_left_untouched_and_the_work_still_runs() {
    let folder = TempDir::new().unwrap();
    let file = |name| folder.path().join(name);
    open(&file("newer"));
    Connection::open(file("newer"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    Connection::open(file("foreign"))
        .unwrap()
        .execute("CREATE TABLE theirs (x)", [])
        .unwrap();
    fs::write(file("notes"), "my notes").unwrap();
    fs::write(file("one byte"), "\n").unwrap();
    fs::write(
        file("foreign and cut"),
        &fs::read(file("foreign")).unwrap()[..5000],
    )
    .unwrap();
    let cases = [
        (file("notes"), "other kind of file"),
        (file("one byte"), "other kind of file"),
        (file("foreign and cut"), "left untouched"),
        (file("newer"), "format 99"),
        (file("foreign"), "another program's"),
        (file("foreign/store"), "cannot be used"),
        (file(""), "not a plain file"),
        ("/dev/null".into(), "not a plain file"),
        ("/proc/gpuderby/store".into(), "cannot be used"),
    ];
    for (path, cause) in cases {
        let before = fs::read(&path).ok();
        let (runtime, warnings) = listening(among(&[&Scripted::taking("only", 0)], &path));
        assert_eq!(
            [9, 10].map(|n| axpy(&runtime, n).probed),
            [Some(ProbeReason::FirstRun), None]
        );
        assert!(
            matches!(&warnings.lock().unwrap()[..], [line] if line.contains(cause)),
            "{warnings:?}"
        );
        assert_eq!(fs::read(&path).ok(), before);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 5);
}

#[test]
fn a_read_only_store_warns_once_and_what_it_knows_is_still_used() {
    let folder = TempDir::new().unwrap();
    let (path, variant) = (folder.path().join("store"), Scripted::taking("only", 0));
    axpy(&among(&[&variant], &path).open().unwrap(), 9);
    let bytes = fs::read(&path).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o444)).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    // Root may write anything, so this thread and those that it starts become nobody.
    let user = setfsuid(Uid::from_raw(65534));

    let (runtime, warnings) = listening(among(&[&variant], &path));
    let size = Some(ProbeReason::SizeChanged);
    assert_eq!(
        [9, 900, 9000, 10, 901].map(|n| axpy(&runtime, n).probed),
        [None, size, size, None, None]
    );
    assert!(
        matches!(&warnings.lock().unwrap()[..], [line] if line.contains("readonly")),
        "{warnings:?}"
    );
    assert!(fs::read(&path).unwrap() == bytes);
    setfsuid(user);
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("store");
    let database = Connection::open(&path).unwrap();
    database
        .execute_batch(include_str!("../../src/store/schema.sql"))
        .unwrap();
    database
        .execute_batch(include_str!("format-1.sql"))
        .unwrap();

    // Keys as format 1 writes them, and as they are asked for now.
    let (gemm, axpy) = (
        "f32 gemm(a=0,b=1) activation=relu, 0 resident",
        "f32 axpy(x=0,y=1) , 0 resident",
    );
    let text =
        format!("host; ; Xeon; vulkan; llvmpipe, Mesa 22.3.6; 0.1.0 02359e1cdf5dc7fc; {axpy}");
    let keys = format!(
        "UPDATE decisions SET question = 'host; {gemm}; vulkan,cpu; fusion=on resident threads=1 timeout=60';
        UPDATE preferences SET subject = '{text}; Tuned';
        UPDATE tuning_trials SET search = '{text}; [9, 108]; Time';
        UPDATE blames SET suspect = '{text}; vulkan ; ring=gfx', unix_time = unixepoch() - 1"
    );
    database.execute_batch(&keys).unwrap();
    let question = DecisionKey {
        host: "host".into(),
        work: gemm.into(),
        paths: vec![PathKind::Vulkan, PathKind::Cpu],
        conditions: Conditions {
            fusion: gpuderby::Fusion::On,
            resident: true,
            settings: Settings {
                threads: 1.try_into().ok(),
                short_timeout: Some(std::time::Duration::from_mins(1)),
                ..Settings::default()
            },
            ..Conditions::default()
        },
    };
    let subject = Subject {
        host: "host".into(),
        devices: "; Xeon".into(),
        path: Some((PathKind::Vulkan, "llvmpipe, Mesa 22.3.6".into())),
        code: "0.1.0 02359e1cdf5dc7fc".into(),
        work: axpy.into(),
    };
    let search = SearchKey(subject.clone(), vec![9, 108], gpuderby::Objective::Time);
    let suspect = Suspect::Running {
        subject: subject.clone(),
        choice: Choice::new(PathKind::Vulkan),
        version: String::new(),
        settings: Settings {
            gfx_ring: true,
            ..Settings::default()
        },
    };

    let mut store = open(&path);
    let decision = store.decisions(&question).remove(0);
    let variants = Vec::from_iter(decision.ranking.iter().map(|choice| choice.to_string()));
    assert_eq!(
        variants,
        [
            "opengl-spirv (t64x128-r8x8-s8)",
            "cpu (mine)",
            "cpu (fusion off)"
        ]
    );
    assert_eq!(
        (
            decision.precedent.sizes,
            &*decision.precedent.fingerprint.drivers
        ),
        (vec![2, 3, 4, 104], "the drivers")
    );
    let samples = store.candidates(decision.race).remove(0).samples;
    assert_eq!(
        Vec::from_iter(samples.iter().map(|it| (it.host_ns, it.flagged))),
        [(1000, false), (2000, true)]
    );
    assert_eq!(
        Variant::Kernel(store.preferences((&subject, Topic::Tuned)).remove(0).1),
        decision.ranking[0].variant
    );
    assert_eq!(store.trials(&search)[0].costs, [1500.0, 1600.0]);
    assert_eq!(store.blame_of(&suspect).unwrap().cause, "it hung");
    let records = Records::read(Some(&path), &Filter::default()).unwrap();
    assert_eq!(records.races[0].candidates[0].samples[1].watts, Some(50.0));
    assert_eq!(records.tuning[0].kernel.values, [64]);
    assert_eq!(records.overheads[0].rss_bytes, Some(9000));
    assert_eq!(records.peaks[0].gflops, Some(3.5));
    assert!(records.origins().all(|origin| origin.host == "host"));
    let view = "SELECT label, shape, sum(host_ns), sum(flagged) FROM samples";
    assert_eq!(
        database.query_row(view, [], |row| row.try_into()),
        Ok(("old".to_owned(), "m=2,n=3,k=4".to_owned(), 3000, 1))
    );
}

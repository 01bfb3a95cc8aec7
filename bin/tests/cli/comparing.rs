//! `results compare`, on made-up races.

use std::fs;

use serde_json::{Value, json};

use crate::results::fixture;
use crate::support::{ROOT, User};

/// A race with one candidate, whose 21 samples reach this share above and below their median.
fn race(label: &str, median: f64, spread: f64) -> Value {
    let mut race = fixture()["races"][0].take();
    let sample = |step| json!({"host_ns": (median * (1.0 + spread * f64::from(step) / 10.0)).round() as u64, "flagged": false});
    race["label"] = json!(label);
    race["candidates"].as_array_mut().unwrap().truncate(1);
    race["candidates"][0]["samples"] = (-10..=10).map(sample).collect();
    race
}

fn steady(label: &str, median: f64) -> Value {
    race(label, median, 0.01)
}

/// Changes fields of a race or of its candidate.
fn with(mut race: Value, changes: Value) -> Value {
    for (field, value) in changes.as_object().unwrap() {
        match race.get_mut(field) {
            Some(own) => *own = value.clone(),
            None => race["candidates"][0][field] = value.clone(),
        }
    }
    race
}

fn on_host(race: Value, number: u8) -> Value {
    with(
        race,
        json!({"host": format!("node{number}"), "host_id": format!("{number:016}")}),
    )
}

/// Each race is a run of its own, and later than those before it.
fn holding(races: impl IntoIterator<Item = Value>) -> User {
    let (user, mut export) = (User::new(), fixture());
    let stamp = |(number, race)| {
        with(
            race,
            json!({"run_id": format!("r{number}"), "unix_time": 1000 + number}),
        )
    };
    export["races"] = races.into_iter().enumerate().map(stamp).collect();
    user.import(&export);
    user
}

/// The exit status, and then each verdict.
fn outcome(user: &User, words: &str) -> String {
    let finished = user.run(&format!("results compare {words} --json"));
    let pairs = finished.json()["comparisons"].as_array().unwrap().clone();
    let verdicts = pairs
        .iter()
        .map(|pair| format!(" {}", pair["verdict"].as_str().unwrap_or("none")));
    format!(
        "{}{}",
        finished.status.unwrap(),
        String::from_iter(verdicts)
    )
}

#[test]
fn the_verdict_follows_the_whole_interval_and_sets_the_exit_status() {
    let few = json!({"samples": [{"host_ns": 9_000_000, "flagged": false}, {"host_ns": 9_000_001, "flagged": false}]});
    let hot = json!({"samples": vec![json!({"host_ns": 9_000_000, "flagged": true}); 9]});
    let broken =
        |status| json!({"status": status, "reason": "why", "samples": [], "selected": false});
    let user = holding([
        steady("base", 1e6),
        steady("slow", 1.2e6),
        steady("fast", 0.8e6),
        steady("like", 1.02e6),
        race("noisy", 1.2e6, 0.9),
        with(steady("few", 1e6), few),
        with(steady("hot", 1e6), hot),
        with(steady("wrong", 1e6), broken("wrong")),
        with(
            with(steady("dead", 1e6), broken("crashed")),
            json!({"device": null}),
        ),
    ]);
    let cases = [
        ("base slow", "1 slower"),
        ("slow base", "0 faster"),
        ("r0 r2", "0 faster"),
        ("base like --strict", "0 same"),
        ("noisy noisy", "0 same"),
        ("base like --threshold 1", "1 slower"),
        ("base slow --threshold 25%", "0 same"),
        ("base noisy", "0 ambiguous"),
        ("base noisy --strict", "1 ambiguous"),
        ("base few", "0 ambiguous"),
        ("base hot", "0 ambiguous"),
        ("base wrong", "1 failed"),
        ("base last", "1 failed"),
    ];
    for (words, expected) in cases {
        assert_eq!(outcome(&user, words), expected, "{words}");
    }
    let ratio = &user.json("results compare base fast")["comparisons"][0]["ratio"];
    assert_eq!(ratio["estimate"], 0.8);
    assert!(ratio["low"].as_f64() < Some(0.8) && ratio["high"].as_f64() > Some(0.8));
    let slower = user.run("results compare base slow");
    slower.assert_refused(1, &["1 slower"]);
    assert!(
        slower
            .stdout
            .contains("slower   1.00 ms  1.20 ms    1.200x"),
        "{slower:?}"
    );
}

#[test]
fn only_like_is_compared_with_like() {
    let differences = [
        json!({"op": "gemv"}),
        json!({"shape": "m=3,n=2,k=4"}),
        json!({"settings": "activation=gelu"}),
        json!({"inputs": "a,b,bias"}),
        json!({"dtype": "f16"}),
        json!({"path": "vulkan"}),
        json!({"fusion": "off"}),
        json!({"device_kind": "software"}),
        json!({"device_kind": "simulated"}),
        json!({"conditions": ""}),
    ];
    let others = differences
        .iter()
        .map(|it| with(steady("other", 2e6), it.clone()));
    let user = holding(others.chain([steady("base", 1e6)]));
    for number in 0..differences.len() {
        let refused = user.run(&format!("results compare base r{number}"));
        refused.assert_refused(2, &["nothing can be compared", "m=2,n=3,k=4"]);
    }
    assert_eq!(outcome(&user, "base other --across-conditions"), "1 slower");

    let simulated =
        |label, median| with(steady(label, median), json!({"device_kind": "simulated"}));
    let user = holding([simulated("a", 1e6), simulated("b", 9e6)]);
    assert_eq!(outcome(&user, "a b"), "2 none");
}

#[test]
fn hosts_meet_themselves_first_and_drivers_are_never_pooled() {
    let newer = |race| with(race, json!({"driver": "radeonsi, Mesa 25.0.7"}));
    let user = holding([
        on_host(steady("before", 1e6), 1),
        on_host(steady("before", 3e6), 2),
        on_host(steady("before", 3e6), 3),
        on_host(newer(steady("after", 2e6)), 2),
        on_host(newer(steady("after", 1e6)), 1),
    ]);
    assert_eq!(outcome(&user, "before after"), "0 same faster");
    assert_eq!(outcome(&user, "before after --strict"), "1 same faster");
    assert_eq!(outcome(&user, "22.3 driver:25.0 --host node2"), "0 faster");
    let hosts = user.json("results compare node2 host:node1");
    assert_eq!(hosts["comparisons"][0]["ratio"]["estimate"], 0.5);
    user.run("results compare before nowhere")
        .assert_refused(2, &["nowhere"]);
    user.run("results compare before after --path direct")
        .assert_refused(2, &["label:before has nothing on direct"]);
    user.run("results compare before esa")
        .assert_refused(2, &["no race has"]);
    user.run("results compare r after")
        .assert_refused(2, &["could be"]);
    user.run("results compare run:r after")
        .assert_refused(2, &["5 runs"]);
}

#[test]
fn repeated_runs_count_as_one_sample_each_and_a_race_counts_its_best_variant() {
    let runs = |label, medians: [f64; 3]| medians.map(|median| steady(label, median));
    let mut two_variants = steady("two", 5e6);
    let best = with(steady("two", 1e6), json!({"variant": "other"}))["candidates"][0].take();
    two_variants["candidates"]
        .as_array_mut()
        .unwrap()
        .push(best);
    let races = [
        runs("a", [1e6; 3]),
        runs("wild", [0.7e6, 1.2e6, 1.6e6]),
        runs("b", [1.2e6; 3]),
    ];
    let user = holding(races.concat().into_iter().chain([two_variants]));
    assert_eq!(outcome(&user, "a wild"), "0 ambiguous");
    assert_eq!(outcome(&user, "a b"), "1 slower");
    assert_eq!(outcome(&user, "a two"), "0 same");
    let warns =
        |words| (user.run(&format!("results compare {words}")).stdout).contains("under 3 runs");
    assert_eq!(["a wild", "a two"].map(warns), [false, true]);
}

#[test]
fn a_job_is_the_same_work_in_another_folder_and_after_an_export() {
    let [there, here] = ["there", "here"].map(|name| {
        let user = User::new().with("GPUDERBY_HOST", name);
        for file in ["scale.toml", "scale.comp"] {
            fs::copy(format!("{ROOT}/examples/jobs/{file}"), user.file(file)).unwrap();
        }
        user.succeed("probe scale.toml --shape n=64 --path vulkan --samples 3");
        user
    });
    let base = there.succeed("results export").json();
    here.import(&base);
    let words = format!("{} here", base["races"][0]["host"].as_str().unwrap());
    let compared = here.run(&format!("results compare {words} --json")).json();
    assert_eq!(compared["comparisons"][0]["op"], "scale.toml");
    assert_eq!(compared["unmatched"], json!([]));
}

#[test]
fn an_edited_kernel_is_set_against_its_earlier_self_and_never_pooled_with_it() {
    let job =
        |label, median, settings: &str| with(steady(label, median), json!({"settings": settings}));
    let broken = json!({"status": "wrong", "reason": "why", "samples": [], "selected": false});
    let user = holding([
        job("released", 1e6, "edition=a"),
        job("old", 1e6, "task=1 edition=a"),
        job("new", 2e6, "task=1 edition=b"),
        job("other", 1e6, "task=2 edition=c"),
        job("set", 1e6, "alpha=2 task=1 edition=d"),
        job("both", 1e6, "task=1 edition=a"),
        job("both", 2e6, "task=1 edition=e"),
        with(job("broken", 1e6, "task=1 edition=f"), broken),
    ]);
    for (words, expected) in [
        ("old new", "1 slower"),
        ("released new", "1 slower"),
        ("released old", "0 same"),
        ("old other", "2"),
        ("old set", "2"),
        ("both old", "0 same"),
        ("both new", "0 same"),
        ("old broken", "1 failed"),
    ] {
        assert_eq!(outcome(&user, words), expected, "{words}");
    }
    for (words, differs) in [
        ("old new", true),
        ("released new", true),
        ("released old", false),
    ] {
        let line = format!("results compare {words}");
        assert_eq!(
            user.run(&line).stdout.contains("The kernel differs"),
            differs
        );
        let pairs = user.run(&format!("{line} --json")).json();
        assert_eq!(pairs["comparisons"][0]["kernel_differs"], differs);
    }
}

#[test]
fn a_jobs_task_follows_its_arrays_and_parameters_and_not_its_kernel() {
    let user = User::new();
    let hashes = |file: &str, old: &str, new: &str| {
        crate::outputs::write_job(&user, "[constants]\nN = 1");
        for (file, old, new) in [
            ("k.toml", "threads = [4]", "threads = ['4 * N']"),
            (file, old, new),
        ] {
            let text = fs::read_to_string(user.file(file)).unwrap();
            fs::write(user.file(file), text.replace(old, new)).unwrap();
        }
        let job = gpuderby::Job::open(user.file("k.toml")).unwrap();
        let provenance = gpuderby::ops::Op::provenance(&job).unwrap();
        (provenance.task.to_owned(), provenance.edition.to_owned())
    };
    let (task, edition) = hashes("k.toml", "", "");
    for (file, old, new, is_same_task) in [
        ("k.glsl", "2.0 * x", "x + x", true),
        ("k.toml", "4 * N", "3 * N", true),
        ("k.toml", "N = 1", "N = 0.5", false),
        ("k.toml", "fill = 1", "fill = 2", false),
        ("k.toml", "shape = [4]", "shape = [2, 2]", false),
    ] {
        let edited = hashes(file, old, new);
        assert_eq!(
            (edited.0 == task, edited.1 == edition),
            (is_same_task, false),
            "{new}"
        );
    }
}

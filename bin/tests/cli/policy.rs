//! One table of the engine's rules, held against the program and against the library.

use gpuderby::tensor::{Tensor, slices};
use gpuderby::work::{Request, Work};
use gpuderby::{Job, PathKind, Runtime};
use serde_json::{Value, json};

use crate::support::User;

/// Holds a [`Call`] for the library to make, in a process that has the user's environment.
const CALL_VARIABLE: &str = "GPUDERBY_TEST_CALL";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Front {
    Program,
    Library,
    LibraryWithWorkers,
}

/// Work as `gemm m=9` or `a.toml`, and the paths that are named.
type Call<'a> = (&'a str, &'a str);

const SMALL: Call = ("gemm m=8 n=8 k=8", "vulkan,cpu");

impl Front {
    /// The path, its kind of device, why it probed and whether it checked; or the error.
    fn call(self, user: &User, (work, paths): Call) -> Result<String, String> {
        let finished = if self == Self::Program {
            let mut words = work.split(' ');
            let mut line = format!("run {} --json --max-time 0.05", words.next().unwrap());
            line.extend(words.map(|size| format!(" --shape {size}")));
            line.extend((!paths.is_empty()).then(|| format!(" --path {paths}")));
            user.run(&line)
        } else {
            let mut child = user.program(std::env::current_exe().unwrap().to_str().unwrap());
            let call = json!([work, paths, self == Self::LibraryWithWorkers]).to_string();
            child
                .args(["--exact", "policy::the_library", "--nocapture"])
                .env(CALL_VARIABLE, call);
            User::finish(child)
        };
        let (Some(start), Some(end)) = (finished.stdout.find('{'), finished.stdout.rfind('}'))
        else {
            return Err(finished.stderr);
        };
        let ran: Value = serde_json::from_str(&finished.stdout[start..=end]).unwrap();
        let word = |field: &str| ran[field].as_str().unwrap_or("-");
        let checked = if ran["checked_against"].is_null() {
            "unchecked"
        } else {
            "checked"
        };
        Ok([word("path"), word("device_kind"), word("probed"), checked].join(" "))
    }

    #[track_caller]
    fn expect(self, user: &User, call: Call, wanted: &str) {
        assert_eq!(
            self.call(user, call).as_deref(),
            Ok(wanted),
            "{self:?}: {call:?}"
        );
    }

    #[track_caller]
    fn expect_refusal(self, user: &User, call: Call, words: &str) {
        let error = self.call(user, call).unwrap_err();
        assert!(error.contains(words), "{self:?}: {error}");
    }
}

/// Prints what `run --json` would.
fn call_the_library(call: &str) -> Result<(), gpuderby::Error> {
    let (work, paths, has_workers): (String, String, bool) = serde_json::from_str(call).unwrap();
    let work = match work.ends_with(".toml") {
        true => Work::random(gpuderby::Operation::from(Job::open(work)?).into(), 0),
        false => work.parse::<Request>().unwrap().work().unwrap(),
    };
    let mut builder = Runtime::builder().max_probe_time(std::time::Duration::from_millis(50));
    if !paths.is_empty() {
        builder = builder.paths(&Vec::<PathKind>::from_iter(
            paths.split(',').flat_map(str::parse),
        ));
    }
    if has_workers {
        builder = builder.workers(env!("CARGO_BIN_EXE_gpuderby"));
    }
    let operation = work.chain.last();
    let mut outputs = Vec::from_iter(
        operation
            .outputs()
            .into_iter()
            .map(|it| Tensor::zeros(it.dtype, it.shape)),
    );
    let runtime = builder.open()?;
    let mut call = || {
        let mut targets = Vec::from_iter(outputs.iter_mut().map(Tensor::slice_mut));
        let ran = runtime.run_mixed(operation.clone(), &slices(&work.inputs), &mut targets)?;
        Ok::<_, gpuderby::Error>((ran, outputs.clone()))
    };
    let (ran, first) = call()?;
    let (again, second) = call()?;
    assert!(
        first == second && (again.path, again.probed, again.checked) == (ran.path, None, false)
    );
    let checked = ran.checked.then_some("something");
    println!(
        "{}",
        json!({"path": ran.path, "device_kind": ran.device_kind, "probed": ran.probed, "checked_against": checked})
    );
    Ok(())
}

fn sql(user: &User, statements: &str) {
    let store = rusqlite::Connection::open(user.file("data/gpuderby/results.sqlite")).unwrap();
    store.execute_batch(statements).unwrap();
}

/// A user with the job `a.toml`, whose rivals set `y` by these bodies.
fn with_job(bodies: &[&str]) -> User {
    let user = User::new();
    let names = Vec::from_iter((0..bodies.len()).map(|index| format!("{index}.comp")));
    for (name, body) in names.iter().zip(bodies) {
        let source = format!(
            "layout(local_size_x = 1) in; layout(binding = 0) buffer Y {{ uint y; }}; void main() {{ {body} }}"
        );
        std::fs::write(user.file(name), source).unwrap();
    }
    let job = format!("source = {names:?}\nthreads = [1]\n[[buffer]]\nname = 'y'\nshape = [1]");
    std::fs::write(user.file("a.toml"), job).unwrap();
    user
}

const RULES: [fn(Front); 9] = [
    // The first call races, and every front then remembers, at about that size and for a week.
    |front| {
        let user = User::new();
        front.expect(&user, SMALL, "cpu host first_run checked");
        Front::Program.expect(&user, SMALL, "cpu host - checked");
        Front::Library.expect(&user, ("gemm m=9 n=9 k=9", SMALL.1), "cpu host - checked");
        front.expect(
            &user,
            ("gemm m=2 n=2 k=2", SMALL.1),
            "cpu host size_changed checked",
        );
        sql(
            &user,
            "UPDATE races SET unix_time = unix_time - 8 * 24 * 3600",
        );
        front.expect(&user, SMALL, "cpu host expired checked");
    },
    // A forced path does not race.
    |front| {
        front.expect(
            &User::new(),
            (SMALL.0, "vulkan"),
            "vulkan software - checked",
        )
    },
    // A simulated path answers only if it is named.
    |front| {
        let user = User::new().with("GPUDERBY_SIM", "gfx1100");
        front.expect(&user, (SMALL.0, ""), "cpu host first_run checked");
        front.expect(&user, (SMALL.0, "direct"), "direct simulated - checked");
    },
    // Our packets wait for doctor.
    |front| {
        let user = User::new()
            .with("GPUDERBY_SIM", "gfx1100,display")
            .with("GPUDERBY_GATE_SIMULATED", "1");
        front.expect_refusal(&user, (SMALL.0, "direct"), "run `gpuderby doctor");
        user.json("doctor --yes");
        front.expect(&user, (SMALL.0, "direct"), "direct simulated - checked");
    },
    // A winner that fails is demoted for good, and the runner-up answers.
    |front| {
        let (user, call) = (
            User::new().with("GPUDERBY_SIM", "gfx1100"),
            (SMALL.0, "direct,cpu"),
        );
        front.expect(&user, call, "cpu host first_run checked");
        sql(
            &user,
            "UPDATE decisions SET ranking = json_array(ranking -> 1, ranking -> 0)",
        );
        front.expect(&user, call, "direct simulated - checked");
        let user = user.with("GPUDERBY_SIM", "gfx1100,fault=reset");
        front.expect(&user, call, "cpu host - checked");
        sql(&user, "DELETE FROM blames");
        front.expect(
            &user.with("GPUDERBY_SIM", "gfx1100"),
            call,
            "cpu host - checked",
        );
    },
    // Calls that have become slower are noticed from one process to the next.
    |front| {
        let user = User::new();
        Front::Program.expect(&user, SMALL, "cpu host first_run checked");
        let add = |nanoseconds| {
            format!("INSERT INTO live_runs SELECT race, sizes, {nanoseconds} FROM decisions;")
        };
        sql(&user, &(add(1).repeat(5) + &add(100).repeat(19)));
        front.expect(&user, SMALL, "cpu host - checked");
        front.expect(&user, SMALL, "cpu host drift checked");
    },
    // A disagreement is found, and then heeded.
    |front| {
        let user = with_job(&["y = 1;", "y = 2;"]);
        front.expect_refusal(&user, ("a.toml", "vulkan,opengl"), "the answers disagree");
        front.expect_refusal(&user, ("a.toml", "opengl"), "when this job was last probed");
    },
    // Drivers that share a compiler check nothing, and the simulator does.
    |front| {
        let user = with_job(&["y = 1;"]);
        front.expect(&user, ("a.toml", "vulkan"), "vulkan software - unchecked");
        let verdict = if front == Front::Library {
            "unchecked"
        } else {
            "checked"
        };
        front.expect(
            &user,
            ("a.toml", "direct,vulkan"),
            &format!("vulkan software first_run {verdict}"),
        );
    },
    // An answer that a software driver cut short is no answer.
    |front| {
        let user = with_job(&["for (uint k = 0; k < 100000; k++) y = y * y + k;"]);
        front.expect_refusal(&user, ("a.toml", "vulkan"), "stopped the loops");
    },
];

#[test]
fn the_program() {
    RULES.iter().for_each(|rule| rule(Front::Program));
}

#[test]
fn the_library() {
    match std::env::var(CALL_VARIABLE) {
        Ok(call) => call_the_library(&call).unwrap_or_else(|error| eprintln!("{error}")),
        Err(_) => RULES.iter().for_each(|rule| rule(Front::Library)),
    }
}

#[test]
fn the_library_with_workers() {
    RULES
        .iter()
        .for_each(|rule| rule(Front::LibraryWithWorkers));
}

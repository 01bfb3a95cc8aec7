//! What is done to keep large work from waiting on paths that cannot win.

use crate::support::User;

const PATHS: &str = "--device software --path vulkan,cpu --threads 1";

#[test]
fn a_run_leaves_out_what_lost_by_far_on_smaller_work_and_keeps_that_race() {
    let user = User::new();
    // The `cpu` path of a test build is slow, so the store is told that it won.
    user.succeed(&format!("run gemm --shape m=128,n=256,k=256 {PATHS}"));
    let store = rusqlite::Connection::open(user.file("data/gpuderby/results.sqlite")).unwrap();
    let times = "UPDATE timings SET host_ns =
        (SELECT iif(path = 'cpu', 100000, 7000000) FROM candidates WHERE id = candidate)";
    store.execute(times, []).unwrap();

    let ran = user.json(&format!("run gemm --shape m=512,n=512,k=512 {PATHS}"));
    assert_eq!(
        (&ran["path"], &ran["checked_against"]),
        (&"cpu".into(), &"reference".into())
    );
    assert_eq!(user.query("SELECT count(*) FROM races"), [["2"]]);
    let left_out = user.query("SELECT DISTINCT path, reason FROM summaries WHERE status != 'ok'");
    let why = "on smaller work it took 70 times as long as cpu: `probe` measures it anyway";
    assert_eq!(left_out, [["vulkan", why]]);

    let race = user.json(&format!(
        "probe gemm --shape m=512,n=512,k=512 --samples 1 --warmup 0 {PATHS}"
    ));
    assert_eq!(crate::support::path(&race, "vulkan")["status"], "ok");
}

#[test]
fn a_remembered_run_may_write_over_the_input_that_it_has_mapped() {
    let user = User::new();
    user.numpy(
        "np.save('x', np.arange(2_200_000, dtype='f4')); np.save('y', np.ones(2_200_000, 'f4'))",
    );
    let line = "run axpy --in x=x.npy --in y=y.npy --out y=y.npy --device software --path vulkan,cpu --samples 3";
    assert_eq!(user.json(line)["probed"], "first_run");
    assert!(user.json(line)["probed"].is_null());
    user.json(&line.replace("vulkan,cpu", "cpu"));
    user.numpy("assert (np.load('y.npy') == 3 * np.load('x.npy') + 1).all()");
}

#[test]
fn winograd_races_on_the_cpu_and_is_held_to_its_own_bound() {
    let user = User::new();
    // Each filter passes one pixel on, and its neighbours are far larger or smaller.
    user.numpy(
        "r = np.random.default_rng(0)
np.save('x', (r.random((1, 8, 9, 9)) * 2.0 ** r.integers(-40, 40, (1, 8, 9, 9))).astype('f4'))
np.save('w', np.pad(np.eye(8, dtype='f4')[..., None, None], [(0, 0), (0, 0), (1, 1), (1, 1)]))",
    );
    let line = "probe conv2d --in x=x.npy --in w=w.npy --path cpu --threads 1 --samples 2";
    user.succeed(line);
    user.succeed(&format!("{line} --set stride=2"));
    assert_eq!(
        user.query("SELECT variant, status FROM summaries ORDER BY variant"),
        [
            ["threads1", "ok"],
            ["threads1", "ok"],
            ["winograd-threads1", "ok"]
        ]
    );
}

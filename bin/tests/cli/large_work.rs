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

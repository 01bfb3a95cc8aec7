//! Inputs of another type than the work needs.

use std::fs;

use crate::outputs::write_job;
use crate::support::User;

fn with_arrays() -> User {
    let user = User::new();
    user.numpy(
        "np.save('huge', [1, 1e300, 1, 1]); np.save('large', np.array([1, 7e4, 1, 1], 'f4'))
np.save('whole', [16777217, 3, 3, 3]); np.save('tiny', [1e-300, 1e-44, 1, 0])",
    );
    user
}

#[test]
fn a_built_in_operation_refuses_overflow_and_counts_other_losses() {
    let user = with_arrays();
    let run = |options| {
        user.run(&format!(
            "run scal --path cpu --out x=o.npy --in x={options}"
        ))
    };
    run("huge.npy").assert_refused(2, &["huge.npy", "element 1, 1e300 does not fit f32"]);
    run("large.npy --dtype f16").assert_refused(2, &["70000.0 does not fit f16"]);
    assert!(!user.file("o.npy").exists());
    run("whole.npy").assert_refused(0, &["1 of its 4 values lost integer precision"]);
    run("tiny.npy").assert_refused(0, &["2 of its 4 values underflowed"]);
}

#[test]
fn so_does_a_job_in_its_files_lists_fills_and_expectations() {
    let user = with_arrays();
    let notes = |start: &str, ending: &str| {
        write_job(&user, ending);
        let job = fs::read_to_string(user.file("k.toml")).unwrap();
        fs::write(user.file("k.toml"), job.replace("fill = 1", start)).unwrap();
        let job = gpuderby::Job::open(user.file("k.toml"));
        job.map(|job| job.notes().join("\n"))
            .map_err(|error| error.to_string())
    };
    for (start, ending) in [
        ("input = 'huge.npy'", ""),
        ("input = [1, 1e300, 1, 1]", ""),
        ("fill = 'pow(1e30, i)'", ""),
        ("fill = '100 * i'\ndtype = 'u8'", ""),
        ("fill = 'i - 1'\ndtype = 'u32'", ""),
        ("fill = 1", "expect = 'huge.npy'"),
        ("fill = 1", "expect = [1, 1e300, 1, 1]"),
        ("fill = 1", "expect = 1e300"),
    ] {
        let refusal = notes(start, ending).unwrap_err();
        assert!(refusal.contains("does not fit"), "{refusal}");
    }
    let (inexact, underflow) = ("lost integer precision", "underflowed");
    for (start, ending, count, fate) in [
        ("input = 'whole.npy'", "", "1 of its 4", inexact),
        ("input = [16777217, 1, 1, 1]", "", "1 of its 4", inexact),
        ("fill = '16777216 + i'", "", "2 of its 4", inexact),
        ("fill = 'pow(1e-20, i)'", "", "2 of its 4", underflow),
        ("fill = 1e-60", "", "1 of its 1", underflow),
        ("fill = 1", "expect = 'tiny.npy'", "2 of its 4", underflow),
        (
            "fill = 1",
            "expect = [1e-60, 1, 1, 1]",
            "1 of its 4",
            underflow,
        ),
    ] {
        let said = notes(start, ending).unwrap();
        assert!(said.contains(&format!("{count} values {fate}")), "{said}");
    }
    assert_eq!(
        notes("fill = 'i / 3'", "expect = [0.1, 1, 1, 1]"),
        Ok(String::new())
    );
}

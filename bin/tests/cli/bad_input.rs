//! Each mistake gets one line that names its cause, and the right exit status.

use std::fs;

use crate::support::User;

#[test]
fn bad_work_is_refused_in_one_line_and_an_old_output_survives() {
    let user = User::new();
    user.numpy(
        "for name, shape in dict(a=(3, 4), b=(5, 2), v=(4,), x=(1, 3, 5, 5), w=(2, 4, 3, 3)).items():
    np.save(name, np.ones(shape, 'f4'))
np.save('pickled', np.array([{}], object))
open('cut.npy', 'wb').write(open('a.npy', 'rb').read()[:-5])
open('text.npy', 'w').write('1,2,3')",
    );
    fs::write(user.file("old.npy"), "precious").unwrap();
    let cases: &[(&str, &[&str])] = &[
        (
            "gemm --in a=a.npy --in b=b.npy",
            &["do not fit", "b [5, 2] has k=5", "a [3, 4] has k=4"],
        ),
        (
            "gemm --in a=v.npy --in b=b.npy",
            &["a must be [m, k]", "[4]"],
        ),
        ("gemm --in a=a.npy", &["b [k, n] is missing"]),
        (
            "gemm --in a=a.npy --in b=a.npy --set trans_b=true --set beta=1",
            &["c [m, n] is missing"],
        ),
        ("gemm --in a=a.npy --in a=a.npy", &["`a` is given twice"]),
        (
            "gemm --in a=a.npy --shape m=9",
            &["has m=3", "--shape has m=9"],
        ),
        ("gemm --in a=none.npy", &["none.npy", "No such file"]),
        (
            "gemm --in a=cut.npy",
            &["cut.npy", "needs 48 bytes", "has 43"],
        ),
        ("gemm --in a=text.npy", &["text.npy", "not a .npy file"]),
        ("gemm --in a=pickled.npy", &["pickled.npy", "(pickled)"]),
        ("gemm --in a.npy", &["NAME=FILE"]),
        ("gemm --shape q=3", &["no size is called `q`", "m, n, k"]),
        ("gemm --shape m=-1", &["m=-1", "whole number"]),
        (
            "gemm --shape m=18446744073709551615,n=0,k=99999999999",
            &["over the limit"],
        ),
        ("gemm --set alpha=nan", &["alpha must be a finite number"]),
        ("gemm --set stride=2", &["no parameter is called `stride`"]),
        ("gemm --device sim:gfx9999", &["gfx9999", "gfx1100"]),
        ("gemm --device sim:gfx1100,null", &["computes nothing"]),
        ("gemm --device 99", &["no GPU is `99`"]),
        ("gemm --device fastest", &["not `fastest`"]),
        (
            "gemm --out c=nowhere/c.npy",
            &["cannot write nowhere/c.npy", "No such file"],
        ),
        ("gemm --out c=/dev/stdout", &["standard output"]),
        (
            "gemm --in a=a.npy --in b=a.npy --set trans_b=1 --dump-pm4 ./a.npy",
            &["would overwrite ./a.npy"],
        ),
        ("gemm --out c=.", &["cannot write .", "directory"]),
        ("conv2d --in x=x.npy --in w=w.npy", &["has c=4", "has c=3"]),
        (
            "conv2d --shape h=2",
            &["do not fit", "height of 3", "has 2"],
        ),
        ("conv2d --shape r=0", &["height is 0"]),
        (
            "conv2d --shape r=18446744073709551615 --set dilation=9",
            &["do not fit"],
        ),
        (
            "conv2d --set stride=0",
            &["stride must be a whole number from 1"],
        ),
        ("conv2d --set groups=3", &["groups is 3", "c=64"]),
        (
            "conv2d --in x=x.npy --in w=w.npy --set groups=3",
            &["w has 4 channels", "gives 1"],
        ),
        ("gemm --set activation=swish", &["one of none, relu"]),
        ("gemm --shape k=9 --set lda=8", &["lda", "9", "not 8"]),
        ("dot --set incx=0", &["incx must be from 1"]),
        (
            "dot --in x=v.npy --in y=v.npy --set incy=2",
            &["has n=2", "has n=4"],
        ),
        ("axpy", &["no output is called `c`"]),
        (
            "gem",
            &["no operation is called `gem`", "conv2d, gemm, gemv"],
        ),
    ];
    for (line, words) in cases {
        for command in ["probe", "run"] {
            let finished = user.run(&format!("{command} {line} --out c=old.npy"));
            finished.assert_refused(2, words);
            assert_eq!(finished.stdout, "");
        }
    }
    assert_eq!(
        fs::read_to_string(user.file("old.npy")).unwrap(),
        "precious"
    );
}

#[test]
fn bad_options_are_usage_errors() {
    let cases = [
        ("probe --path metal", "direct, vulkan"),
        ("probe --samples 0", "--samples"),
        ("probe --threads 100000", "at most"),
        ("probe --max-time inf", "positive number"),
        ("probe --shape n=3", "<WORK>"),
        ("run gemm --dtype f64", "f32"),
    ];
    for (line, word) in cases {
        let finished = User::new().run(line);
        assert!(
            finished.status == Some(2) && finished.stderr.contains(word),
            "{finished:?}"
        );
    }
}

#[test]
fn the_library_refuses_too_many_threads_too() {
    let builder = gpuderby::Runtime::builder().without_store();
    let opened = builder.threads(100_000.try_into().unwrap()).open();
    assert!(matches!(opened, Err(gpuderby::Error::Invalid(why)) if why.contains("at most")));
}

#[test]
fn a_full_disk_is_reported_and_no_temporary_file_is_left() {
    let user = User::new();
    let run = "run axpy --shape n=100000 --path cpu --device software --store store";
    user.run(&format!("{run} --out y=/dev/full"))
        .assert_refused(1, &["/dev/full", "No space left"]);

    fs::write(user.file("y.npy"), "precious").unwrap();
    let limited = format!("trap '' XFSZ; ulimit -f 64; exec \"$0\" {run} --out y=y.npy");
    let mut shell = std::process::Command::new("sh");
    let output = shell
        .args(["-c", &limited, env!("CARGO_BIN_EXE_gpuderby")])
        .current_dir(user.file(""))
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write"));
    assert_eq!(fs::read_to_string(user.file("y.npy")).unwrap(), "precious");
    assert_eq!(
        fs::read_dir(user.file("")).unwrap().count(),
        2,
        "the output and the store"
    );
}

#[test]
fn work_that_cannot_fit_in_memory_is_refused_before_any_is_allocated() {
    let limited = "ulimit -v 3000000; exec \"$0\" run axpy --shape n=1000000000 --path cpu";
    let output = std::process::Command::new("sh")
        .args(["-c", limited, env!("CARGO_BIN_EXE_gpuderby")])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("45776 MiB of memory"));
}

#[test]
fn a_null_device_from_the_environment_is_refused_too() {
    User::new()
        .with("GPUDERBY_SIM", "gfx1100,null")
        .run("probe axpy")
        .assert_refused(2, &["computes nothing"]);
}

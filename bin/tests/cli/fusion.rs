//! Fusion as a choice: `--fusion`, and `probe --fusion compare`.

use serde_json::{Value, json};

use crate::support::{User, path};

const QUICKLY: &str = "--samples 3 --warmup 1";

#[test]
fn gpus_fuse_and_the_cpu_does_not_until_a_measurement_or_an_option_says_otherwise() {
    let user = User::new();
    let form = |path: &str, options: &str| {
        user.json(&format!("run map --shape n=5000 --path {path} {options}"))["fusion"].clone()
    };
    assert_eq!([form("opengl", ""), form("cpu", "")], ["on", "off"]);

    let probe = user.json(&format!(
        "probe map --shape n=5000 --path opengl,cpu {QUICKLY}"
    ));
    for name in ["opengl", "cpu"] {
        let best = path(&probe, name);
        let variants = best["variants"].as_array().unwrap();
        let mut forms = Vec::from_iter(variants.iter().map(|it| it["fusion"].as_str().unwrap()));
        forms.sort_unstable();
        assert_eq!(forms, ["off", "on"]);
        assert_eq!(form(name, ""), best["fusion"]);
        assert_eq!(
            [form(name, "--fusion on"), form(name, "--fusion OFF")],
            ["on", "off"]
        );
    }
}

#[test]
fn a_comparison_has_every_form_size_and_type_and_ends_in_verdicts() {
    let user = User::new();
    let line =
        format!("probe --fusion compare --shape n=1001/4000 --path direct,vulkan,cpu {QUICKLY}");
    let report = user.json(&line)["fusion"].take();
    let comparisons = report["comparisons"].as_array().unwrap();
    assert_eq!(comparisons.len(), 3 * 2 * 2);
    for it in comparisons {
        let column =
            |name: &str| Value::from_iter((0..3).map(|form| it["forms"][form][name].clone()));
        let length: u64 = it["shape"].as_str().unwrap()[2..].parse().unwrap();
        let array = length * if it["dtype"] == "f16" { 2 } else { 4 };
        assert_eq!(column("fusion"), json!(["on", "off", "naive"]));
        assert_eq!(column("dispatches"), json!([1, 2, 2]));
        assert_eq!(
            column("bytes_moved"),
            json!([3 * array, 5 * array, 5 * array])
        );
        assert_eq!(column("max_difference"), json!([0.0, 0.0, 0.0]));
        for form in it["forms"].as_array().unwrap() {
            assert_eq!(
                form["median_ns"].is_null(),
                it["device_kind"] == "simulated"
            );
            let rate = form["median_ns"]
                .as_f64()
                .map(|time| (3 * array) as f64 / time);
            assert!((form["gb_per_s"].as_f64().unwrap_or(0.0) - rate.unwrap_or(0.0)).abs() < 1e-9);
        }
    }
    for verdict in report["verdicts"].as_array().unwrap() {
        let claim = &verdict["over_naive"];
        assert_eq!(
            (&verdict["shape"], &claim["target"]),
            (&json!("n=4000"), &json!(2.0))
        );
        assert!((claim["predicted"].as_f64().unwrap() - 5.0 / 3.0).abs() < 1e-9);
        assert_eq!(claim["measured"].is_null(), verdict["path"] == "direct");
    }

    let text = user.run(&format!("probe gemm --set activation=relu --set bias=true --fusion compare --shape m=9,n=9,k=9 --dtype f32 --path cpu {QUICKLY}"));
    for words in [
        "optimised separate",
        "Is fusion working?",
        "cpu (host), f32, at m=9,n=9,k=9",
        "The traffic predicts",
    ] {
        assert!(text.stdout.contains(words), "{text:?}");
    }
}

#[test]
fn only_a_probe_of_several_steps_can_compare() {
    let user = User::new();
    user.run("probe axpy --fusion compare")
        .assert_refused(2, &["axpy", "nothing to fuse"]);
    user.run("probe --suite batch --fusion compare")
        .assert_refused(2, &["one <WORK>"]);
    user.run("run map --shape n=9 --fusion compare")
        .assert_refused(2, &["only probe"]);
}

#[test]
fn without_clang_only_the_prebuilt_expression_is_fused_on_the_direct_path() {
    let run = |user: &User, expr: &str| {
        let line = "run map --shape n=999 --path direct --device sim:gfx1030";
        let report = user.json(&format!("{line} --set expr={expr}"));
        json!([report["fusion"], report["dispatches"]])
    };
    let bare = User::new().with("GPUDERBY_CLANG", "/nonexistent");
    assert_eq!(run(&bare, "RELU(left+right)"), json!(["on", 1]));
    assert_eq!(run(&bare, "tanh(a*b+1)"), json!(["off", 3]));
    assert_eq!(run(&User::new(), "tanh(a*b+1)"), json!(["on", 1]));
}

#[test]
fn an_expression_over_files_means_what_it_does_in_numpy() {
    let user = User::new();
    user.numpy(
        "for name, shape in dict(x=(2, 1, 5), scale=(3, 1), z=()).items():
    np.save(name, np.random.default_rng(len(shape)).uniform(0.5, 2, shape).astype('f4'))",
    );
    let expr = "t=x-scale-z;max(-t/x/2,min(t*t,1e-1))+-abs(t)*exp(-x)-log(scale)/sqrt(x)+tanh(t)";
    let files = "--in x=x.npy --in scale=scale.npy --in z=z.npy --out y=y.npy";
    for fusion in ["on", "off"] {
        user.json(&format!(
            "run map {files} --set expr={expr} --path cpu --fusion {fusion}"
        ));
        user.numpy(&format!(
            "from numpy import exp, log, sqrt, tanh, maximum as max, minimum as min
x, scale, z, y = (np.load(name + '.npy') for name in ['x', 'scale', 'z', 'y'])
{}
assert y.shape == (2, 3, 5) and np.allclose(y, wanted, atol=1e-5)",
            expr.replace(';', "; wanted = ")
        ));
    }
    user.run(&format!("run map {files} --set expr=x+*z"))
        .assert_refused(2, &["column 3", "x+<HERE>*z"]);
}

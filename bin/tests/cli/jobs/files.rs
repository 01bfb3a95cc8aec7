//! Job files as people save them, mistype them and damage them.

use std::fs;

use super::{ON_VULKAN, QUICK, assert_has, user};

const JOB: &str = r#"source = "scale.comp"  # größe
threads = [5, 1, 1]

[constants]
0 = [64, 128, 256]

[params]
n = 5
alpha = 1.5

[[buffer]]
name = "x"
binding = 0
input = "x.npy"

[[buffer]]
name = "y"
binding = 1
dtype = "f32"
shape = [5]
expect = "y.npy"
"#;

const ARRAYS: &str = "np.save('x', np.arange(5.0))\nnp.save('y', 1.5 * np.arange(5))";

#[test]
fn a_job_from_windows_is_read_from_any_folder_and_is_the_same_work() {
    let user = user(&[]);
    user.numpy(ARRAYS);
    fs::create_dir(user.file("ジョブ")).unwrap();
    for (from, to) in [
        ("x.npy", "x.npy"),
        ("y.npy", "y.npy"),
        ("scale.comp", "größe.comp"),
    ] {
        fs::rename(user.file(from), user.file("ジョブ").join(to)).unwrap();
    }
    let clean = JOB.replace("scale", "größe");
    let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let wide = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
    let probed = [clean.as_bytes(), marked.as_bytes(), &wide].map(|bytes| {
        fs::write(user.file("ジョブ/A.TOML"), bytes).unwrap();
        let ran = user.json(&format!(
            "run ジョブ/A.TOML --device software --path vulkan,cpu {QUICK}"
        ));
        assert!(
            ran["checked_against"] == "expect" && ran["max_error"] == 0.0,
            "{ran}"
        );
        ran["probed"].is_string()
    });
    assert_eq!(probed, [true, false, false]);
}

#[test]
fn options_that_change_the_work_set_the_expected_answer_aside() {
    let user = user(&[("a.toml", JOB)]);
    user.numpy(ARRAYS);
    let ran = |options: &str| user.run(&format!("run a.toml {options} --json {ON_VULKAN}"));
    let other = ran("--set ALPHA=2 --out Y=out.npy");
    assert_has(&other.stderr, &["set aside", "x (x.npy) holds float64"]);
    user.numpy("assert list(np.load('out.npy')) == [0, 2, 4, 6, 8]");
    let tuned = ran("--set local_size_x=32").json();
    assert_eq!(tuned["checked_against"], "expect");
}

#[test]
fn a_mistake_is_refused_with_its_line_and_a_suggestion() {
    let user = user(&[("a.toml", JOB)]);
    user.numpy(ARRAYS);
    for (from, to, words) in [
        (
            "threads",
            "thraeds",
            &["b.toml:2", "did you mean `threads`"][..],
        ),
        ("[[buffer]]", "[[buffers]]", &["did you mean `buffer`"]),
        (
            "expect",
            "expected",
            &["b.toml:21", "did you mean `expect`"],
        ),
        ("alpha", "alhpa", &["b.toml:9", "did you mean `alpha`"]),
        ("alpha = 1.5", "", &["[params] gives no `alpha`"]),
        ("1.5", "1,5", &["b.toml:9", "not TOML"]),
        ("n = 5", "n\u{a0}= 5", &["b.toml:8", "U+00A0"]),
        ("n = 5", "n = -5", &["b.toml:8", "-5 does not fit"]),
        ("0 = [", "3 = [", &["b.toml:5", "`3`"]),
        ("[5, 1, 1]", "[\"m + 1\"]", &["b.toml:2", "`m`"]),
        (
            "[5, 1, 1]",
            "5\nworkgroup = 8",
            &["b.toml:3", "for a code object"],
        ),
        (
            "[5, 1, 1]",
            "5\nbindings = { z = \"x\" }",
            &["b.toml:3", "no block"],
        ),
        (
            "binding = 1",
            "binding = 0",
            &["x and y both have binding 0"],
        ),
        (
            "binding = 1",
            "binding = 2",
            &["no [[buffer]] is for `y` (binding = 1)"],
        ),
        ("f32", "f23", &["b.toml:19", "f23"]),
        ("shape = [5]", "shape = [6]", &["b.toml:21", "y.npy is"]),
        (
            "shape = [5]",
            "shape = [1000000, 1000000]",
            &["over the limit"],
        ),
        ("x.npy", "z.npy", &["b.toml:14", "z.npy"]),
        ("scale.comp", "/dev/zero", &["b.toml:1", "a device"]),
        ("expect", "output = \"x.npy\"\nexpect", &["would overwrite"]),
    ] {
        fs::write(user.file("b.toml"), JOB.replace(from, to)).unwrap();
        let mut refused = user.run("probe b.toml");
        refused.stderr = String::from_iter(
            (refused.stderr.lines()).filter(|line| !line.contains("holds float64")),
        );
        refused.assert_refused(2, words);
    }
    for (line, cause) in [
        ("a.toml --set alpah=2", "did you mean `alpha`"),
        ("a.toml --in z=x.npy", "there are x, y"),
        ("a.toml --dtype f16", "leave out --dtype"),
        ("scale.toml --set n=-1", "which is -1"),
        ("scale.toml --dump-pm4 scale.comp", "would overwrite"),
        ("scale.comp", "gpuderby init scale.comp"),
        ("axpy --expect y=y.npy", "--expect is for a job"),
    ] {
        user.run(&format!("probe {line}"))
            .assert_refused(2, &[cause]);
    }
}

#[test]
fn damaged_and_endless_files_are_refused_with_little_memory() {
    let axes = String::from_iter((0..40).map(|axis| format!("A{axis} = [1, 2]\n")));
    let user = user(&[]);
    user.numpy(ARRAYS);
    for (text, cause) in [
        (String::new(), "`source` is missing"),
        (JOB[..JOB.find(".comp").unwrap()].into(), "not TOML"),
        ("\0\u{1}\u{7f}ELF".into(), "not TOML"),
        (format!("a = {}", "[".repeat(100_000)), "not TOML"),
        (format!("{}a = 1", "a.".repeat(100_000)), "not TOML"),
        (format!("{JOB}[defines]\n{axes}"), "over 256 combinations"),
    ] {
        fs::write(user.file("b.toml"), text).unwrap();
        user.run_in_200_mib("probe b.toml")
            .assert_refused(2, &["b.toml", cause]);
    }
    let file = fs::File::create(user.file("b.toml")).unwrap();
    file.set_len(1 << 30).unwrap();
    user.run_in_200_mib("probe b.toml")
        .assert_refused(2, &["b.toml", "larger than 128 MiB"]);
}

#[test]
fn a_file_for_another_tool_is_called_what_it_is() {
    let wgsl = "// Not [numthreads(1, 1, 1)]\n@compute @workgroup_size(64) fn main() {}";
    let slang = "RWStructuredBuffer<float> y;\n[numthreads (64, 1, 1)] void main() {}";
    let user = user(&[
        ("a.wgsl", wgsl),
        ("a.slang", slang),
        ("a.onnx", "\u{8}\u{a}\u{12}\u{7}pytorch"),
        ("a.gguf", "GGUF\u{3}\0\0\0"),
    ]);
    let model = fs::File::options().write(true).open(user.file("a.gguf"));
    model.unwrap().set_len(1 << 32).unwrap();
    for (file, words) in [
        ("a.wgsl", ["WGSL", "naga"]),
        ("a.slang", ["Slang", "slangc"]),
        ("a.onnx", ["ONNX model", "gemm"]),
        ("a.gguf", ["GGUF model", "compute shader"]),
    ] {
        fs::write(user.file("a.toml"), JOB.replace("scale.comp", file)).unwrap();
        std::os::unix::fs::symlink(file, user.file(format!("{file}.toml"))).unwrap();
        for line in [
            "init @ -o b.toml",
            "compile @ --target gfx1100",
            "probe a.toml",
            "probe @",
            "run @.toml",
        ] {
            user.run(&line.replace('@', file))
                .assert_refused(2, &[file, words[0], words[1]]);
        }
    }
}

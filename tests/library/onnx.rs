//! ONNX's own node cases for Conv and Gemm, which the `onnx` package generates.

use std::path::Path;
use std::process::Command;

use gpuderby::tensor;
use gpuderby::work::Request;
use serde::Deserialize;

use crate::operations::{assert_right, every_path};

/// A line of `onnx_cases.py`.
#[derive(Deserialize)]
struct Case {
    name: String,
    /// None if no operation can express it.
    words: Option<String>,
    #[serde(default)]
    inputs: Vec<String>,
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {errors}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn its_conv_and_gemm_cases_pass_on_every_path() {
    let (root, folder) = (
        Path::new(env!("CARGO_MANIFEST_DIR")),
        tempfile::tempdir().unwrap(),
    );
    let environment = output_of(&mut Command::new(root.join("scripts/python-env")));
    let mut python = Command::new(Path::new(environment.trim()).join("bin/python"));
    let script = root.join("tests/library/onnx_cases.py");
    let cases = output_of(python.arg(script).current_dir(&folder));

    let (mut entries, mut passed, mut inexpressible) = (every_path(), 0, Vec::new());
    for line in cases.lines() {
        let Case {
            name,
            words,
            inputs,
        } = serde_json::from_str(line).unwrap();
        let Some(words) = words else {
            inexpressible.push(name);
            continue;
        };
        let read =
            |array: &str| tensor::read(&folder.path().join(format!("{name}.{array}.npy"))).unwrap();
        let request = Request {
            inputs: inputs.iter().map(|it| (it.clone(), read(it))).collect(),
            ..words.parse().unwrap()
        };
        let expected = read("expected");
        for outcome in assert_right(&request.work().unwrap(), &mut entries).outcomes {
            let (found, expected) = (outcome.outputs[0].slice(), expected.slice());
            assert_eq!(found.len(), expected.len(), "{name}");
            for (found, expected) in (0..found.len()).map(|at| (found.get(at), expected.get(at))) {
                // ONNX's own tolerance.
                let is_close = (found - expected).abs() <= 1e-7 + 1e-3 * expected.abs();
                assert!(
                    is_close,
                    "{name} on {}: {found}, not {expected}",
                    outcome.path
                );
            }
        }
        passed += 1;
    }
    assert_eq!(inexpressible, ["test_gemm_high_rank_transpose"]);
    assert_eq!(passed, 27);
}

//! Compiles the tests' kernels.

use std::process::Command;

/// The code object of OpenCL C `source`. `flags` override the defaults.
pub fn compile(source: &str, target: &str, flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.cl"), source).unwrap();
    let output = Command::new("clang-22")
        .current_dir(&folder)
        .args([
            "-target",
            "amdgcn-amd-amdhsa",
            "-nogpulib",
            "-cl-std=CL2.0",
            "-O3",
            "-mcode-object-version=6",
        ])
        .arg(format!("-mcpu={target}"))
        .args(flags)
        .args(["in.cl", "-o", "out.hsaco"])
        .output()
        .expect("clang-22");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    std::fs::read(folder.path().join("out.hsaco")).unwrap()
}

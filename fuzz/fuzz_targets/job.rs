//! Job files, beside the shaders and arrays of the examples.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use gpuderby::job::Job;
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    let beside = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/beside_job");
    for entry in fs::read_dir(beside).expect("run fuzz/seed first") {
        let entry = entry.unwrap();
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    folder
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = FOLDER.path().join("job.toml");
    fs::write(&path, bytes).unwrap();
    _ = Job::load(&path, &Default::default());
});

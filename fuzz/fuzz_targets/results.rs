//! What `results import` reads, and the page that `report` makes of it.

#![no_main]

use gpuderby::report::html;
use gpuderby::store::Records;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    if let Ok(mut records) = Records::from_file(file.path()) {
        records.anonymize();
        assert!(!html::page(&records).contains("<script"));
    }
});

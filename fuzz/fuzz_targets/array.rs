//! `.npy`, `.npz` and safetensors files.

#![no_main]

use std::io::Cursor;

use gpuderby::tensor::{self, npy};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read =
        |bytes: &[u8], name| tensor::read_from(Cursor::new(bytes), Some(bytes.len() as u64), name);
    for name in [None, Some("a")] {
        let Ok(array) = read(bytes, name) else {
            continue;
        };
        // Bytes are compared, as NaN equals nothing.
        let (mut first, mut second) = (Vec::new(), Vec::new());
        npy::write(&array, &mut first).unwrap();
        npy::write(&read(&first, None).unwrap(), &mut second).unwrap();
        assert_eq!(first, second);
    }
});

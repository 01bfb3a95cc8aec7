//! AMDGPU code objects.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = gpuderby_pm4::CodeObject::parse(bytes);
});

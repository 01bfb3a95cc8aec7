//! AMDGPU code objects, and offload bundles of them.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = gpuderby_pm4::CodeObject::parse(bytes);
    _ = gpuderby::kernel::bundle::entries(bytes);
});

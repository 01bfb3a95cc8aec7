//! SPIR-V and GLSL, through all that reads them before a driver does.

#![no_main]

use gpuderby::kernel::needs::Needs;
use gpuderby::kernel::source::Source;
use gpuderby::kernel::{Constants, Kernel, amdgpu};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(source) = Source::from_bytes("fuzz", bytes, &Default::default()) else {
        return;
    };
    _ = source.reflect(&Constants::new());
    _ = amdgpu::lower(source.spirv(), &Default::default());
    if let Ok(kernel) = Kernel::from_spirv(source.spirv().into(), Constants::new()) {
        _ = Needs::of(&kernel);
    }
});

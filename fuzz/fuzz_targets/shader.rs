//! SPIR-V and GLSL, through all that reads them before a driver does.

#![no_main]

#[expect(dead_code, reason = "the layer reads its fields")]
#[path = "../../capture/src/shader.rs"]
mod captured;

use gpuderby::kernel::needs::Needs;
use gpuderby::kernel::source::Source;
use gpuderby::kernel::{Constants, Kernel, amdgpu, opengl};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let words = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
    captured::Shader::new(&Vec::from_iter(words));
    let Ok(source) = Source::from_bytes("fuzz", bytes, &Default::default()) else {
        return;
    };
    _ = source.reflect(&Constants::new());
    _ = amdgpu::lower(source.spirv(), &Default::default());
    if let Ok(kernel) = Kernel::from_spirv(source.spirv().into(), Constants::new()) {
        _ = Needs::of(&kernel);
        _ = opengl::to_spirv(&kernel);
    }
});

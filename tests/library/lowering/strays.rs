//! Accesses out of bounds, as an audited kernel reports them.

use std::sync::Arc;

use gpuderby::kernel::{Constants, Kernel, Shader};
use gpuderby::path::{Launch, Path, PathError, Program};

use crate::support::{direct, dispatch, simulated_gpus, vulkan};

const SHADER: &str = "#version 450
    layout(local_size_x = 64) in;
    layout(binding = 2) readonly buffer X { uint x[]; };
    layout(binding = 5) buffer Y { uint count; uint y[]; };
    shared uint tile[64];
    void main() {
        uint i = gl_GlobalInvocationID.x, own[3] = uint[](1, 2, 3);
        tile[gl_LocalInvocationIndex + x[0]] = i;
        uint before = x[i - x[0]];
        y[i] = before + own[i / 64u * 3u * x[0]];
        atomicAdd(y[i + i * x[0] * uint(i >= 50u)], 0u);
    }";

fn strays(gpu: usize, slip: u32, length: usize) -> Vec<String> {
    let kernel = Kernel::from_glsl("a.comp", SHADER, Constants::new()).unwrap();
    let audited = kernel.audited().unwrap();
    let sites = audited.sites().unwrap();
    let report = vec![0; sites.report_bytes() / 4];
    let mut buffers = [vec![slip; 128], vec![0; 1 + length], report];
    dispatch(
        &mut direct(&simulated_gpus()[gpu]),
        &audited,
        [2, 1, 1],
        &[],
        &mut buffers,
    );
    let before = if slip <= 1 { slip } else { 0 };
    assert_eq!(buffers[1][2], before + 1, "the work is still done");
    let strays = sites.strays(bytemuck::cast_slice(&buffers[2]));
    strays.iter().map(ToString::to_string).collect()
}

#[test]
fn an_index_whose_offset_would_wrap_into_the_buffer_is_reported() {
    let strays = strays(0, 3 << 30, 128);
    assert!(
        strays
            .iter()
            .any(|it| it.starts_with("a.comp:9: out-of-bounds read of binding 0")),
        "{strays:?}"
    );
}

#[test]
fn each_stray_line_is_reported_with_its_binding_and_offset() {
    // The front end numbers the bindings anew from 0.
    let expected = [
        "a.comp:8: out-of-bounds write to a shared array, and 1 more",
        "a.comp:10: out-of-bounds write to binding 1 at byte offset 404, and 27 more",
        "a.comp:11: out-of-bounds write to binding 1 at byte offset 404, and 77 more",
        "a.comp:9: out-of-bounds read of binding 0 at byte offset -4",
        "a.comp:10: out-of-bounds read of a local array, and 63 more",
    ];
    for gpu in 0..2 {
        assert_eq!(strays(gpu, 1, 100), expected);
    }
}

#[test]
fn a_kernel_that_stays_in_bounds_reports_nothing() {
    assert_eq!(strays(0, 0, 128), [""; 0]);
}

#[test]
fn no_other_path_pretends_to_audit() {
    let kernel = Kernel::from_glsl("a.comp", SHADER, Constants::new()).unwrap();
    let error = Program::load(&mut vulkan(), &kernel.audited().unwrap()).err();
    assert!(
        matches!(error, Some(PathError::Unavailable(_))),
        "{error:?}"
    );
}

#[test]
fn the_simulator_finds_the_binding_and_byte_at_which_unchecked_code_strays() {
    let source = "#version 450
        layout(binding = 1) buffer X { uint x[]; };
        layout(binding = 4) buffer Y { uint y[]; };
        layout(push_constant) uniform P { uint at; };
        void main() { y[at] = x[0]; }";
    let unchecked = Shader::new("unchecked", source).kernel().unwrap();
    // In the buffer's last page, and well past it.
    for at in [25_u32, 100_000] {
        let mut path = direct(&simulated_gpus()[0]);
        let buffers = [100; 2].map(|bytes| Arc::new(path.allocate(bytes).unwrap()));
        let program = Program::load(&mut path, &unchecked).unwrap();
        let launch = Launch::new(
            path.limits(),
            program,
            buffers.into(),
            [1; 3],
            at.to_le_bytes().to_vec(),
        );
        let mut batch = path.record(vec![launch.unwrap()]).unwrap();
        let said = path.run(&mut batch).unwrap_err().to_string();
        let expected = format!("binding 4 at byte offset {} (it has 100 bytes)", 4 * at);
        assert!(said.contains(&expected), "{said}");
    }
}

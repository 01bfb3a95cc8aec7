//! The path trait, held to the same promises on every path.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use gpuderby::kernel::needs::Capability;
use gpuderby::kernel::{Constants, Kernel, glsl};
use gpuderby::path::opengl::{OpenGl, ShaderForm};
use gpuderby::path::{DeviceKind, Launch, Path, PathError, Program};

use crate::support::{direct, dispatch, simulated_gpus, vulkan};

macro_rules! on_every_path {
    ($($test:ident),*) => {$(
        mod $test {
            use super::*;

            #[test]
            fn on_direct() {
                $test(direct(&simulated_gpus()[0]));
            }

            #[test]
            fn on_vulkan() {
                $test(vulkan());
            }

            #[test]
            fn on_opengl() {
                simulated_gpus();
                for form in [ShaderForm::Glsl, ShaderForm::Spirv] {
                    $test(OpenGl::open(None, form).unwrap());
                }
            }
        }
    )*};
}

on_every_path!(
    a_batch_of_dependent_launches_runs_in_order_again_and_again,
    uniform_blocks_constants_and_three_axes_reach_the_kernel,
    a_transfer_larger_than_any_staging_buffer_arrives_whole,
    what_does_not_fit_is_refused_before_the_device_sees_it,
    as_many_blocks_as_the_device_allows_are_read_and_one_more_is_refused
);

/// `to = reverse(from) * 3 + addend`, so that every group depends on another's result.
fn step(threads: u32) -> Kernel {
    let source = "#version 450
        layout(local_size_x_id = 0) in;
        layout(binding = 0) readonly buffer From { uint from[]; };
        layout(binding = 1) writeonly buffer To { uint to[]; };
        layout(push_constant) uniform P { uint addend; };
        void main() { uint i = gl_GlobalInvocationID.x; to[i] = from[255 - i] * 3 + addend; }";
    Kernel::from_glsl("step", source, Constants::from([(0, threads)])).unwrap()
}

fn a_batch_of_dependent_launches_runs_in_order_again_and_again<P: Path>(mut path: P) {
    let program = Program::load(&mut path, &step(64)).unwrap();
    let buffers = [(); 2].map(|()| Arc::new(path.allocate(1024).unwrap()));
    let mut expected: Vec<u32> = (0..256).collect();
    path.upload(&buffers[0], 0, cast_slice(&expected)).unwrap();
    let launch = |turn: u32| {
        let pair = [turn, turn + 1]
            .map(|side| buffers[side as usize % 2].clone())
            .into();
        Launch::new(
            path.limits(),
            program.clone(),
            pair,
            [4, 1, 1],
            turn.to_le_bytes().into(),
        )
        .unwrap()
    };
    let mut batch = path.record((0..6).map(launch).collect()).unwrap();
    // The batch alone must keep these alive.
    let [result, _] = buffers;
    drop(program);

    for _ in 0..3 {
        path.run(&mut batch).unwrap();
        assert!(path.gpu_time(&batch).unwrap().is_some());
        for turn in 0..6 {
            expected = expected
                .iter()
                .rev()
                .map(|x| x.wrapping_mul(3).wrapping_add(turn))
                .collect();
        }
    }
    let mut found = vec![0u32; 256];
    path.download(&result, 0, cast_slice_mut(&mut found))
        .unwrap();
    assert_eq!(found, expected);
}

fn uniform_blocks_constants_and_three_axes_reach_the_kernel<P: Path>(mut path: P) {
    let source = "#version 450
        layout(local_size_x = 2) in;
        layout(constant_id = 3) const uint SCALE = 1;
        layout(binding = 0) uniform U { uvec4 u; };
        layout(binding = 4) buffer Out { uint result[]; };
        layout(push_constant) uniform P { uint pushed; };
        void main() {
            uvec3 id = gl_GlobalInvocationID;
            uint i = (id.z * 3 + id.y) * 4 + id.x;
            result[i] = i * SCALE + u.z + pushed;
        }";
    let kernel = Kernel::from_glsl("axes", source, Constants::from([(3, 10)])).unwrap();
    let mut buffers = [vec![0, 0, 1000, 0], vec![0; 24]];
    dispatch(&mut path, &kernel, [2, 3, 2], &[7], &mut buffers);
    assert_eq!(buffers[1], Vec::from_iter((0..24).map(|i| 10 * i + 1007)));
}

fn a_transfer_larger_than_any_staging_buffer_arrives_whole<P: Path>(mut path: P) {
    let words: Vec<u32> = (0..(9 << 18) + 5).collect();
    let buffer = path.allocate(4 * words.len() + 12).unwrap();
    path.upload(&buffer, 12, cast_slice(&words)).unwrap();
    let mut found = vec![0u32; words.len() - 1];
    path.download(&buffer, 16, cast_slice_mut(&mut found))
        .unwrap();
    assert!(found == words[1..]);
}

fn what_does_not_fit_is_refused_before_the_device_sees_it<P: Path>(mut path: P) {
    let buffers = [(); 2].map(|()| Arc::new(path.allocate(1024).unwrap()));
    assert!(path.upload(&buffers[0], 1020, &[0; 8]).is_err());
    assert!(path.download(&buffers[0], usize::MAX, &mut [0; 8]).is_err());

    let limit = path.limits().workgroup_invocations;
    let too_wide = Program::load(&mut path, &step(limit + 1)).err().unwrap();
    let both_numbers = format!(
        "needs {} invocations in a work-group, and the device allows {limit}",
        limit + 1
    );
    assert_eq!(too_wide, PathError::Unavailable(both_numbers));

    let program = Program::load(&mut path, &step(64)).unwrap();
    let refusal = |which: &[usize], groups, push: usize| {
        let bound = which.iter().map(|&index| buffers[index].clone()).collect();
        Launch::new(path.limits(), program.clone(), bound, groups, vec![0; push])
            .err()
            .unwrap()
            .to_string()
    };
    assert!(refusal(&[0], [1; 3], 4).contains("takes 2 buffers"));
    assert!(refusal(&[0, 1], [1; 3], 8).contains("takes 4 bytes"));
    assert!(refusal(&[0, 0], [1; 3], 4).contains("bound twice"));
    assert!(refusal(&[0, 1], [1, 0, 1], 4).contains("empty"));
    assert!(refusal(&[0, 1], [1, 65_536, 1], 4).contains("65536 work-groups on the y axis"));
    // Either would wrap: the first in a software driver's count, and the second in a global ID.
    let (groups, excess) = match path.limits().kind {
        DeviceKind::Software => ([2048, 2048, 1025], "4299161600 work-groups in one"),
        _ => ([1 << 26, 1, 1], "4294967296 invocations on the x axis"),
    };
    assert!(refusal(&[0, 1], groups, 4).contains(excess));
}

/// Past the limit, Mesa's software drivers crash, or read zeros.
fn as_many_blocks_as_the_device_allows_are_read_and_one_more_is_refused<P: Path>(mut path: P) {
    let limits = path.limits().clone();
    for (kind, name, limit, others) in [
        ("readonly buffer", "storage buffers", limits.bindings, 1),
        ("uniform", "uniform blocks", limits.uniform_blocks, 0),
    ] {
        let sum_of = |count: usize| {
            let blocks =
                (1..=count).map(|i| format!("layout(binding = {i}) {kind} B{i} {{ uint b{i}; }};"));
            let source = format!(
                "#version 450
                layout(binding = 0) buffer Sum {{ uint sum; }};
                layout(push_constant) uniform P {{ uint pushed; }};
                {} void main() {{ sum = pushed{}; }}",
                String::from_iter(blocks),
                String::from_iter((1..=count).map(|i| format!(" + b{i}")))
            );
            Kernel::from_glsl("blocks", &source, Constants::new()).unwrap()
        };
        let count = limit.min(40) - others;
        let mut buffers = vec![vec![1; 4]; 1 + count];
        dispatch(&mut path, &sum_of(count), [1; 3], &[100], &mut buffers);
        assert_eq!(buffers[0][0], 100 + count as u32);
        if limit <= 40 {
            let refusal = Program::load(&mut path, &sum_of(count + 1)).err().unwrap();
            let why = format!("needs {} {name}, and the device allows {limit}", limit + 1);
            assert_eq!(refusal, PathError::Unavailable(why));
        }
    }
}

#[test]
fn the_validation_layer_is_really_on() {
    const OP_CAPABILITY: u32 = 2 << 16 | 17;
    let source = "#version 450
        layout(binding = 0) buffer Out { double x; };
        void main() { x *= x; }";
    let mut spirv = glsl::compile("doubles", source).unwrap();
    assert_eq!(spirv[7..9], [OP_CAPABILITY, Capability::Float64 as u32]);
    spirv.drain(7..9);
    let undeclared = Kernel::from_spirv(spirv, Constants::new()).unwrap();
    let error = Program::load(&mut vulkan(), &undeclared).err().unwrap();
    assert!(
        error.to_string().starts_with("the validation layer: "),
        "{error}"
    );
}

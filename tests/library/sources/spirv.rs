//! SPIR-V from other tools.

use bytemuck::cast_slice;
use gpuderby::kernel::source::{Options, Source};
use gpuderby::kernel::{Constants, glsl};

use super::{refusal, run, source};
use crate::support::spirv_tool;

pub fn sums() -> Vec<u32> {
    let text = "#version 450
        layout(local_size_x_id = 0) in;
        layout(constant_id = 1) const float GAIN = 1.0;
        layout(constant_id = 2) const bool TWICE = false;
        layout(constant_id = 3) const int LESS = 0;
        layout(set = 2, binding = 0) writeonly buffer Out { uint y[]; };
        layout(set = 1, binding = 90) readonly buffer In { uint x[]; };
        layout(push_constant) uniform P { uint first; };
        uint sum(uint end) { uint s = first; for (uint i = 0; i <= end; i++) s += x[i]; return s; }
        void main() {
            uint i = gl_LocalInvocationID.x;
            y[i] = uint(sum(i) * GAIN) * (TWICE ? 2 : 1) + LESS;
        }";
    glsl::compile("sums", text).unwrap()
}

#[test]
fn optimised_stripped_and_byte_swapped_modules_give_the_same_answer() {
    let plain = sums();
    let optimised = spirv_tool("spirv-opt", &["-O", "--strip-debug"], cast_slice(&plain));
    let swapped = Vec::from_iter(plain.iter().map(|word| word.swap_bytes()));
    assert_eq!(source(cast_slice(&swapped)), source(cast_slice(&plain)));
    let constants = Constants::from([(0, 3), (1, 1.5f32.to_bits()), (2, 1), (3, -1i32 as u32)]);
    for (words, name) in [(plain, "first"), (optimised, "0")] {
        let source = source(cast_slice(&words));
        assert_eq!(
            source.reflect(&constants).unwrap().push_constants[0].name,
            name
        );
        let after = run(
            &source,
            constants.clone(),
            &[10],
            &[vec![2, 4, 6], vec![0; 3]],
        );
        assert_eq!(after[1], [35, 47, 65]);
    }
}

#[test]
fn one_entry_point_of_a_version_1_6_module_runs_with_only_its_own_buffers() {
    let text = include_bytes!("two_entry_points.spvasm");
    let words = spirv_tool("spirv-as", &["--target-env", "spv1.6"], text);
    assert_eq!(
        refusal(cast_slice(&words)),
        "user.comp: choose an entry point: there are clear, count_up"
    );
    let load = |entry: &str| {
        let options = Options {
            entry: Some(entry.into()),
            ..Options::default()
        };
        Source::from_bytes("k.spv", cast_slice(&words), &options)
    };
    let mistyped = load("countup").unwrap_err().to_string();
    assert!(mistyped.ends_with("did you mean `count_up`?"), "{mistyped}");
    let source = load("count_up").unwrap();
    let found = source.reflect(&Constants::new()).unwrap();
    assert_eq!(
        (found.blocks[0].set, found.blocks[0].binding),
        (3, Some(200))
    );
    assert_eq!(
        (found.workgroup_size, found.workgroup_ids[0]),
        ([2, 1, 1], Some(9))
    );
    assert_eq!(
        run(&source, [(9, 3)].into(), &[], &[vec![0; 4]]),
        [[3, 4, 5, 0]]
    );
}

#[test]
fn an_extension_that_is_newer_than_our_grammar_is_named_and_not_called_damage() {
    let message = refusal(
        r#"#version 450
        #extension GL_EXT_spirv_intrinsics : require
        spirv_instruction(extensions = ["SPV_ACME_warp_drive"], capabilities = [60001], id = 60002)
        float warp(float x);
        layout(binding = 0) buffer B { float x; };
        void main() { x = warp(x); }"#,
    );
    assert!(
        message.contains("extension SPV_ACME_warp_drive, which no path"),
        "{message}"
    );
}

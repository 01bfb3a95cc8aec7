//! What the lowering must refuse, and how.

use gpuderby::kernel::amdgpu::{LowerError, Options, lower};
use gpuderby::kernel::glsl;

use super::job::Job;

/// A module whose `main` has `body`, with `declarations` before it and `functions` after.
fn module(declarations: &str, body: &str, functions: &str) -> Result<String, LowerError> {
    let text = format!(
        r#"OpEntryPoint GLCompute %main "main"
        OpExecutionMode %main LocalSize 1 1 1
        %file = OpString "user.comp"
        %void = OpTypeVoid
        %procedure = OpTypeFunction %void
        %float = OpTypeFloat 32
        %uint = OpTypeInt 32 0
        %one = OpConstant %uint 1
        {declarations}
        %main = OpFunction %void None %procedure
        %entry = OpLabel
        {body}
        OpReturn
        OpFunctionEnd
        {functions}"#
    );
    lower(&Job::assembly(&text).spirv, &Options::default())
}

#[test]
fn an_unsupported_feature_is_named() {
    let cases = [
        ("images", "layout(binding = 0, r32f) uniform image2D i; void main() { imageStore(i, ivec2(0), vec4(1)); }"),
        (
            "ray queries",
            "#extension GL_EXT_ray_query : require
            void main() { rayQueryEXT query; rayQueryProceedEXT(query); }",
        ),
        (
            "buffer device addresses",
            "#extension GL_EXT_buffer_reference : require
            layout(buffer_reference) buffer R { uint x; }; layout(push_constant) uniform P { R r; }; void main() { r.x = 1; }",
        ),
        ("arrays of buffers", "layout(binding = 0) buffer B { uint x; } b[2]; void main() { b[1].x = 1; }"),
        ("more than 65536 bytes of shared memory", "shared uint s[16385]; void main() { s[0] = 1; }"),
        ("work-groups of 64x32x1", "layout(local_size_x = 64, local_size_y = 32) in; void main() {}"),
    ];
    for (named, source) in cases {
        let spirv = glsl::compile(named, &format!("#version 460\n{source}")).unwrap();
        let error = lower(&spirv, &Options::default()).unwrap_err();
        assert!(
            matches!(&error, LowerError::Unsupported { feature, .. } if feature.starts_with(named)),
            "{error}"
        );
    }
}

#[test]
fn an_image_is_refused_only_if_used_and_at_the_line_that_uses_it() {
    let image = "%image = OpTypeImage %float 2D 0 0 0 2 R32f
        %to_image = OpTypePointer UniformConstant %image
        OpLine %file 3 0
        %picture = OpVariable %to_image UniformConstant";
    assert!(module(image, "", "").is_ok());
    let error = module(
        image,
        "OpLine %file 12 0\n%loaded = OpLoad %image %picture",
        "",
    )
    .unwrap_err();
    assert_eq!(
        error.to_string(),
        "user.comp:12: the direct path does not support images"
    );
}

#[test]
fn a_module_that_breaks_a_rule_is_malformed() {
    let cases = [
        ("%x = OpFunctionCall %void %main", "calls itself"),
        (
            "%x = OpFAdd %uint %one %one",
            "OpFAdd has operands of the wrong types",
        ),
        (
            "%x = OpIAdd %float %one %one",
            "does not have its declared type",
        ),
        ("%x = OpIAdd %uint %x %one", "used before it is defined"),
        (
            "%x = OpCompositeExtract %uint %one 3",
            "outside its composite",
        ),
        ("OpBranch %one\n%next = OpLabel", "not a block"),
    ];
    for (body, reason) in cases {
        let error = module("", body, "").unwrap_err();
        assert!(
            matches!(&error, LowerError::Malformed(said) if said.contains(reason)),
            "{error}"
        );
    }
}

#[test]
fn a_small_module_that_would_expand_without_end_is_refused() {
    let doubling = |level: u32| {
        let call = |name| format!("%{name}{level} = OpFunctionCall %void %f{}", level + 1);
        let calls = if level < 40 {
            [call("a"), call("b")].join("\n")
        } else {
            String::new()
        };
        format!(
            "%f{level} = OpFunction %void None %procedure\n%l{level} = OpLabel\n{calls}\nOpReturn\nOpFunctionEnd\n"
        )
    };
    let error = module(
        "",
        "%x = OpFunctionCall %void %f0",
        &(0..=40).map(doubling).collect::<String>(),
    )
    .unwrap_err();
    assert!(
        error.to_string().contains("once their calls are inlined"),
        "{error}"
    );

    let huge = "%length = OpConstant %uint 1000000000\n%array = OpTypeArray %float %length";
    let error = module(huge, "%x = OpUndef %array", "").unwrap_err();
    assert!(error.to_string().contains("values of more than"), "{error}");
}

#[test]
fn a_truncated_module_is_always_refused() {
    let Job { spirv, .. } = Job::assembly(include_str!("other_compilers.spvasm"));
    for length in 0..spirv.len() {
        assert!(
            lower(&spirv[..length], &Options::default()).is_err(),
            "{length} words were accepted"
        );
    }
}

#[test]
fn a_damaged_module_never_causes_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let jobs = [
        Job::assembly(include_str!("other_compilers.spvasm")),
        Job::glsl(include_str!("layouts.comp")),
        Job::glsl(include_str!("local_arrays.comp")),
    ];
    for Job { spirv, .. } in jobs {
        let refused = (0..200).filter(|_| {
            let (mut damaged, at) = (spirv.clone(), random.usize(..spirv.len()));
            damaged[at] = match random.u8(..3) {
                0 => spirv[at] ^ 1 << random.u32(..32),
                1 => spirv[random.usize(..spirv.len())],
                _ => random.u32(..64),
            };
            lower(&damaged, &Options::default()).is_err()
        });
        assert!(refused.count() > 100, "most damage is noticed");
    }
}

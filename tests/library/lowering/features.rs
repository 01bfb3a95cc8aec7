//! Optional features: each path runs them, or is unavailable and says which and where.

use gpuderby::kernel::needs::MatrixShape;
use gpuderby::kernel::{Constants, Kernel, amdgpu};
use gpuderby::path::opengl::{OpenGl, ShaderForm};
use gpuderby::path::vulkan::Vulkan;
use gpuderby::path::{Path, PathError, Program};

use crate::support::{alone_on, direct, dispatch, simulated_gpus, vulkan};

/// `code` starts on line 10.
fn kernel(code: &str, constants: impl Into<Constants>) -> Kernel {
    let source = format!(
        "#version 460
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        #extension GL_EXT_shader_atomic_float : require
        #extension GL_EXT_shader_atomic_int64 : require
        #extension GL_EXT_shader_realtime_clock : require
        #extension GL_EXT_shader_subgroup_extended_types_int16 : require
        #extension GL_KHR_shader_subgroup_arithmetic : require
        #extension GL_KHR_shader_subgroup_clustered : require
        layout(binding = 0) buffer B {{ uint u[]; }};
        {code}"
    );
    Kernel::from_glsl("user.comp", &source, constants.into()).unwrap()
}

#[track_caller]
fn assert_unavailable(path: &mut impl Path, kernel: &Kernel, words: [&str; 2]) {
    match Program::load(path, kernel).err() {
        Some(PathError::Unavailable(reason)) if words.iter().all(|it| reason.contains(it)) => {}
        other => panic!("{other:?} does not say {words:?}"),
    }
}

fn opengl() -> [OpenGl; 2] {
    simulated_gpus();
    [ShaderForm::Glsl, ShaderForm::Spirv].map(|form| OpenGl::open(None, form).unwrap())
}

#[test]
fn vulkan_runs_narrow_and_wide_types_and_atomics_under_validation() {
    let code = "layout(local_size_x = 4) in;
        layout(binding = 1) buffer Narrow { uint64_t wide; float total; float16_t h; uint8_t b; };
        void main() {
            atomicAdd(wide, 1ul << 32);
            atomicAdd(total, float(h * h));
            u[0] = uint(subgroupAdd(uint16_t(b))) + uint(double(b) * 0.5);
        }";
    let (three, six) = (0x4200, 6 << 16);
    let mut buffers = [vec![0], vec![0, 0, 0, six | three]];
    dispatch(&mut vulkan(), &kernel(code, []), [1; 3], &[], &mut buffers);
    assert_eq!(
        buffers,
        [vec![27], vec![0, 4, 36f32.to_bits(), six | three]]
    );
}

#[test]
fn what_vulkan_lacks_is_named_with_its_line() {
    let cases = [
        (
            "void main() { u[0] = subgroupAdd(u[1]);\n u[1] = subgroupClusteredAdd(u[0], 2); }",
            ["user.comp:11: ", "clustered subgroup operations"],
        ),
        (
            "shared double d;\n void main() {\n u[0] = uint(atomicExchange(d, 1.0lf)); }",
            ["user.comp:12: ", "atomic 64-bit float exchanges in shared"],
        ),
        (
            "void main() { u[0] = clockRealtime2x32EXT().x; }",
            ["user.comp:10: ", "shader clocks"],
        ),
    ];
    let mut path = vulkan();
    for (code, words) in cases {
        assert_unavailable(&mut path, &kernel(code, []), words);
    }
}

#[test]
fn what_opengl_lacks_is_named_with_its_line() {
    let cases = [
        ("subgroupClusteredAdd(u[1], 2)", "subgroup"),
        ("uint(uint8_t(u[1]) * uint8_t(u[2]))", "8-bit integers"),
        ("uint(atomicAdd(f, 1.0))", "atomic additions of floats"),
    ];
    for mut path in opengl() {
        for (value, named) in cases {
            let code = format!("shared float f;\n void main() {{ u[0] = {value}; }}");
            assert_unavailable(&mut path, &kernel(&code, []), ["user.comp:11: ", named]);
        }
        let wide = "void main() { u[0] = uint(uint64_t(double(u[0]) * 4294967296.0lf) >> 31); }";
        let mut buffers = [vec![21]];
        dispatch(&mut path, &kernel(wide, []), [1; 3], &[], &mut buffers);
        assert_eq!(buffers[0], [42]);
    }
}

#[test]
fn shared_memory_is_measured_after_specialization_and_only_if_used() {
    fn check(mut path: impl Path) {
        let code = "layout(constant_id = 0) const uint N = 1;
            shared uvec4 used[N / 16]; shared uint unused[4096];
            void main() { used[u[0]].x = 1; u[1] = used[u[2]].x; }";
        let limit = path.limits().shared_bytes;
        let too_much = kernel(code, [(0, limit + 16)]);
        assert_unavailable(&mut path, &too_much, ["shared memory", &limit.to_string()]);
        Program::load(&mut path, &kernel(code, [(0, limit / 2)])).unwrap();
    }
    check(vulkan());
    check(direct(&simulated_gpus()[0]));
    opengl().into_iter().for_each(check);
}

#[test]
fn the_direct_path_names_the_line_of_what_it_lacks() {
    let code = "void main() {\n u[0] = clockRealtime2x32EXT().x; }";
    let words = ["user.comp:11: ", "shader clocks"];
    assert_unavailable(&mut direct(&simulated_gpus()[0]), &kernel(code, []), words);
}

#[test]
fn a_subgroup_size_is_given_or_refused_with_those_that_there_are() {
    let code = "layout(local_size_x = 64) in; void main() { u[gl_LocalInvocationIndex] = subgroupAdd(1u); }";
    let of = |size| kernel(code, []).with_subgroup_size(Some(size));
    fn check(path: &mut impl Path, kernel: &Kernel) {
        let mut buffers = [vec![0; 64]];
        dispatch(path, kernel, [1; 3], &[], &mut buffers);
        assert_eq!(buffers[0], [kernel.subgroup_size().unwrap(); 64]);
    }
    alone_on(&["gfx1030", "gfx900"], |gpu| {
        let mut radv = Vulkan::open(Some(gpu), Default::default()).unwrap();
        for size in direct(gpu).limits().subgroup_sizes.clone() {
            check(&mut direct(gpu), &of(size));
            check(&mut radv, &of(size));
        }
        assert_unavailable(&mut direct(gpu), &of(16), ["subgroups of 16", "GFX"]);
        assert_unavailable(&mut radv, &of(16), ["needs subgroups of 16", " 64"]);
        let mut radeonsi = OpenGl::open(Some(gpu), ShaderForm::Glsl).unwrap();
        assert_unavailable(
            &mut radeonsi,
            &of(32),
            ["needs subgroups of 32", "this path"],
        );
    });
}

#[test]
fn matrices_that_a_path_cannot_multiply_are_refused_with_the_reason() {
    let product = |width: u32, rows: u32, factor: &str| {
        let code = format!(
            "#extension GL_KHR_cooperative_matrix : require
            #extension GL_KHR_memory_scope_semantics : require
            #define M(type, role) coopmat<type, gl_ScopeSubgroup, {rows}, {rows}, role>
            layout(local_size_x = {width}) in; void main() {{ coopMatStore(coopMatMulAdd(M({factor}, 0)(1), \
            M({factor}, 1)(1), M(float, 2)(0)), u, 0, 16, 0); }}"
        );
        kernel(&code, [])
    };
    let [mut newer, mut older] = [0, 3].map(|gpu| direct(&simulated_gpus()[gpu]));
    assert!(newer.limits().matrix_shapes.contains(&MatrixShape::HALF));
    assert!(older.limits().matrix_shapes.is_empty());
    let (usual, line) = (product(32, 16, "float16_t"), "user.comp:13: ");
    Program::load(&mut newer, &usual).unwrap();
    assert_unavailable(
        &mut older,
        &usual,
        [line, "GFX10.3, which has no matrix cores"],
    );
    assert_unavailable(&mut vulkan(), &usual, [line, "cooperative matrices"]);
    for (kernel, reason) in [
        (
            product(32, 8, "float16_t"),
            "of 8x8: the matrix cores take 16x16",
        ),
        (product(32, 16, "float"), "16x16x16 (f32 * f32 + f32 = f32)"),
        (
            usual.with_subgroup_size(Some(64)),
            "work-groups of 32, which do not fill subgroups of 64",
        ),
    ] {
        assert_unavailable(&mut newer, &kernel, [line, reason]);
    }
}

#[test]
fn a_work_group_may_be_as_deep_as_the_device_allows() {
    let deep = kernel(
        "layout(local_size_z = 256) in; void main() { atomicAdd(u[0], gl_LocalInvocationID.z); }",
        [],
    );
    let mut buffers = [vec![0]];
    dispatch(
        &mut direct(&simulated_gpus()[0]),
        &deep,
        [1; 3],
        &[],
        &mut buffers,
    );
    dispatch(&mut vulkan(), &deep, [1; 3], &[], &mut buffers);
    assert_eq!(buffers[0], [255 * 256]);
}

#[test]
fn a_long_unrolled_loop_stays_small_unless_it_indexes_a_local_array() {
    let compiled = |code| {
        let code = format!(
            "#extension GL_EXT_control_flow_attributes : require\n void main() {{ {code} }}"
        );
        let ir = amdgpu::lower(kernel(&code, []).spirv(), &Default::default()).unwrap();
        amdgpu::compile(&ir, "gfx11-generic").unwrap()
    };
    let leaves_early = |rounds| {
        format!(
            "[[unroll]] for (uint i = 0; i < {rounds}; i++) {{ if (u[i] == gl_GlobalInvocationID.x) return; u[u[i]] += u[i + 9] * i; }}"
        )
    };
    let [short, long] = [256, 4096].map(|rounds| compiled(leaves_early(rounds)).len());
    assert!(short < 12_000 && long < 12_000, "{short} and {long} bytes");
    let indexes = "uint own[96]; uint i;
        [[unroll]] for (i = 0; i < 96; i++) own[i] = u[i] / (u[i + 1] + gl_GlobalInvocationID.x);
        [[unroll]] for (i = 0; i < 96; i++) u[i] = own[95 - i] * u[i + 2] % 77u + own[i];";
    let object = gpuderby_pm4::CodeObject::parse(&compiled(indexes.into())).unwrap();
    assert_eq!(object.kernels()[0].scratch_bytes, 0);
}

#[test]
fn built_ins_are_right_in_three_dimensions_and_in_a_subgroup_that_is_not_full() {
    const SIZE: [u32; 3] = [5, 3, 3];
    const GROUPS: [u32; 3] = [2, 3, 2];
    let code = "layout(local_size_x_id = 0, local_size_y = 3, local_size_z_id = 1) in;
        shared uint total;
        uint digits(uvec3 v) { return v.x + 10u * v.y + 100u * v.z; }
        void main() {
            if (gl_LocalInvocationIndex == 0u) total = 0u;
            barrier();
            uint sum = subgroupAdd(gl_LocalInvocationIndex);
            if (subgroupElect()) atomicAdd(total, sum);
            barrier();
            uvec3 id = gl_GlobalInvocationID, extent = gl_NumWorkGroups * gl_WorkGroupSize;
            uint at = 4u * (id.x + extent.x * (id.y + extent.y * id.z));
            u[at] = digits(gl_WorkGroupID);
            u[at + 1u] = digits(gl_LocalInvocationID);
            u[at + 2u] = gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID;
            u[at + 3u] = total;
        }";
    let [across, down, deep] = [0, 1, 2].map(|axis| SIZE[axis] * GROUPS[axis]);
    let expected: Vec<u32> = (0..across * down * deep)
        .flat_map(|at| {
            let id = [at % across, at / across % down, at / across / down];
            let [x, y, z] = [0, 1, 2].map(|axis| id[axis] % SIZE[axis]);
            let group = id[0] / 5 + 10 * (id[1] / 3) + 100 * (id[2] / 3);
            [
                group,
                x + 10 * y + 100 * z,
                x + 5 * y + 15 * z,
                (0..45).sum(),
            ]
        })
        .collect();
    let kernel = kernel(code, [(0, SIZE[0]), (1, SIZE[2])]);
    alone_on(
        &["gfx900", "gfx1010", "gfx1030", "gfx1100", "gfx1201"],
        |gpu| {
            let mut buffers = [vec![0; expected.len()]];
            dispatch(&mut direct(gpu), &kernel, GROUPS, &[], &mut buffers);
            assert_eq!(buffers[0], expected);
        },
    );
}

//! GLSL for Vulkan and for OpenGL.

use std::fs;

use gpuderby::DType;
use gpuderby::kernel::needs::Needs;
use gpuderby::kernel::source::{LOOSE_UNIFORMS, Member, Options, Source};
use gpuderby::kernel::{Constants, Kernel};
use gpuderby::path::opengl::{OpenGl, ShaderForm};
use gpuderby::path::{Path, PathError, Program};
use tempfile::TempDir;

use super::{refusal, run, source};
use crate::support::{direct, simulated_gpus, vulkan};

/// Writes the files into a folder, and loads the first. The folder is left out of a refusal.
fn load(files: &[(&str, &str)], options: &Options) -> Result<Source, String> {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let prefix = format!("{}/", folder.path().display());
    Source::load(&folder.path().join(files[0].0), options)
        .map_err(|error| error.to_string().replace(&prefix, ""))
}

#[test]
fn includes_are_relative_to_their_file_and_follow_guards_conditions_and_defines() {
    let main = "/* Größe\n#version 100 */\n#version 450 // ü\n#include \"büch er/a.glsl\"
        #include <büch er\\b.glsl>\n#if 0\n#include \"absent.glsl\"\n#endif
        layout(binding = 0) buffer B { uint y; };\nvoid main() { y = a() + SHIFT(FACTOR); }";
    let files = [
        ("größe.comp", main),
        ("b.glsl", "not this one"),
        (
            "büch er/a.glsl",
            "\u{feff}#ifndef A\r\n#define A\r\n#include \"b.glsl\"\r\nuint a() { return b(); }\r\n#endif",
        ),
        (
            "büch er/b.glsl",
            "#pragma once\n#include \"a.glsl\"\nuint b() { return 7; } // end",
        ),
    ];
    let defines = [("FACTOR", "3"), ("SHIFT(x)", "((x) << 8)")];
    let options = Options {
        defines: defines
            .map(|(name, value)| (name.into(), value.into()))
            .into(),
        ..Options::default()
    };
    let source = load(&files, &options).unwrap();
    assert_eq!(source.files().len(), 3);
    assert_eq!(run(&source, Constants::new(), &[], &[vec![0]]), [[0x307]]);
}

#[test]
fn an_edit_to_an_included_file_is_not_hidden_by_the_cache() {
    let folder = TempDir::new().unwrap();
    let main = folder.path().join("main.comp");
    fs::write(
        &main,
        "#version 450\n#include \"size.glsl\"\nvoid main() {}",
    )
    .unwrap();
    for size in [2, 4] {
        let text = format!("layout(local_size_x = {size}) in;");
        fs::write(folder.path().join("size.glsl"), text).unwrap();
        let source = Source::load(&main, &Options::default()).unwrap();
        assert_eq!(
            source.reflect(&Constants::new()).unwrap().workgroup_size,
            [size, 1, 1]
        );
    }
}

#[test]
fn a_source_compiles_to_the_same_words_however_it_was_saved() {
    let text = "// Größe\n#version 450\n#define TWO \\\n 2\nlayout(local_size_x = TWO) in;\nvoid main() {}\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    let latin1 = Vec::from_iter(text.chars().map(|it| it as u8));
    for bytes in [
        windows.into(),
        utf16,
        latin1,
        text.replace('\n', "\r").into(),
    ] {
        assert_eq!(source(bytes), source(text));
    }
}

#[test]
fn an_error_gives_the_file_the_line_and_its_text() {
    let main = "#version 450\n#include \"lib/ü.glsl\"\n\nvoid main() { after = 1; }\n";
    let bomb = "#if N < 20\n#include \"ü.glsl\"\n#endif";
    for (included, expected) in [
        (
            "\n\n  int f() { return g; }",
            "lib/ü.glsl:3: 'g' : undeclared identifier, in `int f() { return g; }`",
        ),
        (
            "\n",
            "a.comp:4: 'after' : undeclared identifier, in `void main() { after = 1; }`",
        ),
        (
            "#error no way",
            "lib/ü.glsl:1: '#error' : no way, in `#error no way`",
        ),
        (
            "#include \"x\"",
            "lib/ü.glsl:1: cannot include lib/x: No such file or directory (os error 2), in `#include \"x\"`",
        ),
        (
            "#include \"/dev/zero\"",
            "lib/ü.glsl:1: cannot include /dev/zero: it is a device",
        ),
        (
            bomb,
            "lib/ü.glsl:2: includes nest over 32 deep: does ü.glsl include itself?",
        ),
    ] {
        let files = [("a.comp", main), ("lib/ü.glsl", included)];
        let message = load(&files, &Options::default()).unwrap_err();
        assert!(message.starts_with(expected), "{message}");
    }
    for (text, expected) in [
        ("", "user.comp: it is empty"),
        ("\x7fELF\0\0", "user.comp: it is neither GLSL nor SPIR-V"),
        (
            "#version 450\nvoid main() {\n\n",
            "user.comp:2: syntax error",
        ),
        ("#version 450\nvoid\u{a0}main() {}", "the line has U+00A0"),
        ("#version 450\nvoid mian() {}", "Missing entry point"),
        (
            "int x;\n#version 450",
            "user.comp: line 1 must come after #version",
        ),
        ("\n#version 999\nvoid main() {}", "version not supported"),
    ] {
        assert!(refusal(text).contains(expected), "{}", refusal(text));
    }
}

#[test]
fn lines_before_inside_and_after_an_include_keep_their_files() {
    let main = "// A comment comes first.
        #version 450
        #extension GL_GOOGLE_include_directive : require
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        float before(float x) { return float(float16_t(x)); }
        #include \"wide.glsl\"
        layout(binding = 0) buffer B { float x; };
        void main() { x = float(int64_t(inside(before(x)))); }";
    let included = "\nfloat inside(float x) { return float(double(x)); }\n";
    let source = load(
        &[("größe.comp", main), ("wide.glsl", included)],
        &Options::default(),
    );
    let kernel = Kernel::from_spirv(source.unwrap().spirv().into(), Constants::new()).unwrap();
    let features = Needs::of(&kernel).unwrap().features.into_iter();
    let places = features.map(|need| format!("{} {}", need.line.unwrap(), need.feature));
    let expected = [
        "größe.comp:5 half floats (Float16)",
        "wide.glsl:2 doubles (Float64)",
        "größe.comp:8 64-bit integers (Int64)",
    ];
    let places = Vec::from_iter(places.map(|it| it.rsplit('/').next().unwrap().to_owned()));
    assert_eq!(places, expected);
}

#[test]
fn opengls_loose_uniforms_unbound_blocks_shared_numbers_and_counters_run_everywhere() {
    let source = source(
        "#version 430 compatibility
        layout(local_size_x = 2) in;
        struct Light { int gain; };
        uniform uint scale = 3u;
        layout(location = 4) uniform uint unset;
        uniform ivec2 table[2] = ivec2[](ivec2(-1, 2), ivec2(3, 4));
        uniform bool negate = true;
        uniform Light light = Light(5);
        layout(std430) buffer First { uint x[]; };
        layout(std430) buffer Second { uint y[]; };
        layout(std430, binding = 1) buffer Third { uint z[]; };
        layout(std140, binding = 1) uniform Fourth { uint w; };
        layout(binding = 1) uniform atomic_uint hits;
        void main() {
            uint i = gl_LocalInvocationIndex;
            int term = table[i].x * light.gain;
            y[i] = x[i] * scale + unset + w + z[0] + uint(negate ? -term : term);
            atomicCounterIncrement(hits);
        }",
    );
    let blocks = source.reflect(&Constants::new()).unwrap().blocks;
    let found = blocks
        .iter()
        .map(|it| (&*it.members[0].name, it.binding, it.uniform, it.written));
    let expected = [
        ("z", Some(1), false, false),
        ("w", Some(1), true, false),
        ("hits", Some(1), false, true),
        ("scale", None, true, false),
        ("x", None, false, false),
        ("y", None, false, true),
    ];
    assert_eq!(Vec::from_iter(found), expected);
    assert_eq!(blocks[3].name, LOOSE_UNIFORMS);
    let mut loose = vec![0; blocks[3].bytes.next_multiple_of(16) / 4];
    for member in &blocks[3].members {
        assert_eq!(
            member.default.is_none(),
            member.name == "unset",
            "{member:?}"
        );
        let values = member.default.clone().unwrap_or(vec![100.0]);
        for (offset, value) in member.offsets().into_iter().zip(values) {
            loose[offset / 4] = value as i32 as u32;
        }
    }
    let buffers = [
        vec![1000],
        vec![10_000; 4],
        vec![40],
        loose,
        vec![10, 20],
        vec![0; 2],
    ];
    let after = run(&source, Constants::new(), &[], &buffers);
    assert_eq!(
        (&after[2][..], &after[5][..]),
        (&[42][..], &[11_135, 11_145][..])
    );
}

#[test]
fn reflection_gives_names_types_offsets_and_defaults() {
    let source = source(
        "#version 450
        layout(local_size_x = 8, local_size_x_id = 2, local_size_y = 3) in;
        layout(constant_id = 0) const int COUNT = 2;
        layout(constant_id = 1) const bool FAST = true;
        layout(constant_id = 5) const float GAIN = -0.5;
        struct Body { vec3 at; float mass; };
        layout(set = 1, binding = 0) buffer Bodies { uint count; Body all[]; } bodies;
        layout(binding = 7) buffer Marks { int marks[COUNT + 1]; };
        layout(push_constant) uniform P { mat2x3 columns; layout(row_major) mat2x3 rows; double last; };
        void main() { bodies.all[0].mass = FAST ? GAIN * marks[0] : float(last); }",
    );
    let found = source.reflect(&Constants::from([(0, 4), (2, 16)])).unwrap();
    let describe = |members: &[Member]| {
        let one =
            |it: &Member| format!("{} {} {} {:?}", it.name, it.dtype, it.offset, it.offsets());
        Vec::from_iter(members.iter().map(one))
    };
    let [marks, bodies] = &found.blocks[..] else {
        panic!("{found:?}")
    };
    assert_eq!(
        (marks.slot, marks.binding, marks.bytes, marks.dtype()),
        (0, Some(7), 20, Some(DType::I32))
    );
    assert_eq!(
        (marks.read, marks.written, bodies.read, bodies.written),
        (true, false, false, true)
    );
    assert_eq!(
        (&*bodies.name, &*bodies.instance, bodies.set),
        ("Bodies", "bodies", 1)
    );
    assert_eq!(
        (bodies.open_array(), bodies.dtype()),
        (Some((16, 16)), None)
    );
    assert_eq!(
        describe(&bodies.members),
        ["count u32 0 [0]", "all.at f32 16 []", "all.mass f32 28 []"]
    );
    let push = [
        "columns f32 0 [0, 4, 8, 16, 20, 24]",
        "rows f32 32 [32, 40, 48, 36, 44, 52]",
        "last f64 56 [56]",
    ];
    assert_eq!(
        (describe(&found.push_constants), found.push_constant_bytes),
        (push.map(String::from).into(), 64)
    );
    let constants = found
        .constants
        .iter()
        .map(|it| (it.id, &*it.name, it.is_bool, it.default));
    let expected = [
        (0, "COUNT", false, 2.0),
        (1, "FAST", true, 1.0),
        (2, "", false, 8.0),
        (5, "GAIN", false, -0.5),
    ];
    assert_eq!(Vec::from_iter(constants), expected);
    assert_eq!(
        (found.workgroup_size, found.workgroup_ids),
        ([16, 3, 1], [Some(2), None, None])
    );
}

#[test]
fn images_and_ray_queries_reach_the_paths_which_name_them() {
    fn why<P: Path>(mut path: P, kernel: &Kernel) -> String {
        match Program::load(&mut path, kernel) {
            Err(PathError::Unavailable(why)) => why,
            other => panic!("{:?}", other.err()),
        }
    }
    let image = "layout(r32f) uniform image2D picture; layout(binding = 0) buffer B { float x; };
        void main() { x = imageLoad(picture, ivec2(0)).x; }";
    let ray = "#version 460\n#extension GL_EXT_ray_query : require
        layout(binding = 0) buffer B { bool x; };
        void main() { rayQueryEXT query; x = rayQueryProceedEXT(query); }";
    for (text, place, feature) in [(image, "k:2: ", "images"), (ray, "k:4: ", "ray queries")] {
        let kernel = Kernel::from_glsl("k", text, Constants::new()).unwrap();
        assert_eq!(kernel.interface().bindings.len(), 1);
        for why in [
            why(direct(&simulated_gpus()[0]), &kernel),
            why(vulkan(), &kernel),
            why(OpenGl::open(None, ShaderForm::Glsl).unwrap(), &kernel),
        ] {
            assert!(why.contains(place) && why.contains(feature), "{why}");
        }
    }
}

#[test]
fn variants_that_are_compiled_together_keep_their_own_defines_and_targets() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("a.comp");
    let text = "#version 460\n#if SIZE == 2\n#extension GL_NV_cooperative_matrix2 : require\n#endif
        layout(local_size_x = SIZE) in; void main() {}";
    fs::write(&path, text).unwrap();
    let variants = [1, 2, 3, 4].map(|size| Options {
        defines: vec![("SIZE".into(), size.to_string())],
        ..Options::default()
    });
    // These are cached by then.
    Source::load_each(&path, &[variants[0].clone(), variants[2].clone()]).unwrap();
    let found = Source::load_each(&path, &variants)
        .unwrap()
        .into_iter()
        .map(|source| {
            let size = source.reflect(&Constants::new()).unwrap().workgroup_size;
            (size[0], source.spirv()[1] >> 8 & 0xFF)
        });
    assert_eq!(Vec::from_iter(found), [(1, 3), (2, 6), (3, 3), (4, 3)]);
}

//! `gpuderby compile`.

use std::fs;

use gpuderby_pm4::CodeObject;

use crate::support::User;

/// 48 KiB of shared memory, and an array too large for registers.
const SHADER: &str = "#version 450
    layout(local_size_x = 128, local_size_y = 2) in;
    layout(binding = 0) buffer B { uint x[]; };
    shared uint tile[12288];
    void main() {
        uint own[500];
        own[x[0]] = tile[x[1]] = gl_LocalInvocationIndex;
        barrier();
        x[gl_LocalInvocationIndex] = own[x[2]] + tile[x[3]];
    }";

fn user() -> User {
    let user = User::new();
    fs::write(user.file("a.comp"), SHADER).unwrap();
    user
}

#[test]
fn the_figures_are_those_of_the_object_that_is_written() {
    let user = user();
    // One work-group fits: four waves among 40 places, or eight among 32.
    for (target, wave_size, share) in [("GFX9-generic", 64, 0.1), ("gfx1100", 32, 0.25)] {
        let said = user.json(&format!("compile a.comp --target {target} -o a.hsaco"));
        let object = CodeObject::parse(&fs::read(user.file("a.hsaco")).unwrap()).unwrap();
        assert_eq!(object.target(), Some(&*target.to_lowercase()));
        let info = &object.kernels()[0];
        assert!(
            said["vgprs"] == info.vgprs
                && said["sgprs"] == info.sgprs
                && said["wave_size"] == wave_size,
            "{said}"
        );
        assert!(
            said["shared_bytes"] == 49_152 && said["scratch_bytes"].as_u64() >= Some(2000),
            "{said}"
        );
        let occupancy = &said["occupancy"];
        assert!(
            occupancy["share"] == share && occupancy["limited_by"] == "shared_memory",
            "{said}"
        );
    }
    let text = user.run("compile a.comp --target gfx1100").stdout;
    assert!(
        text.contains("128 x 2 x 1") && text.contains("occupancy      25%"),
        "{text}"
    );
}

#[test]
fn spirv_gives_the_same_object_as_its_glsl_and_checks_change_it() {
    let user = user();
    let spirv = gpuderby::kernel::glsl::compile("a", SHADER).unwrap();
    fs::write(user.file("a.spv"), bytemuck::cast_slice(&spirv)).unwrap();
    let [glsl, spirv, unchecked] = ["a.comp", "a.spv", "a.spv --unchecked"].map(|source| {
        user.json(&format!(
            "compile {source} --target gfx12-generic -o a.hsaco"
        ));
        fs::read(user.file("a.hsaco")).unwrap()
    });
    assert!(glsl == spirv && spirv != unchecked);
}

#[test]
fn defines_reach_an_included_file_which_is_never_overwritten() {
    let user = User::new();
    let size = "layout(local_size_x = WIDTH, local_size_y = ONE) in;";
    fs::write(user.file("size.glsl"), size).unwrap();
    let main = "#version 450\n#include \"size.glsl\"\nvoid main() {}";
    fs::write(user.file("a.comp"), main).unwrap();
    let line = "compile a.comp -D WIDTH=48 -DONE --target gfx1100";
    assert_eq!(user.json(line)["workgroup_size"].to_string(), "[48,1,1]");
    user.run(&format!("{line} -o size.glsl"))
        .assert_refused(2, &["would overwrite", "size.glsl"]);
}

#[test]
fn a_refusal_names_its_cause_and_leaves_the_files_alone() {
    let user = user();
    let clock = "#version 450\n#extension GL_EXT_shader_realtime_clock : require
        layout(binding = 0) buffer B { uvec2 now; };\nvoid main() { now = clockRealtime2x32EXT(); }";
    fs::write(user.file("clock.comp"), clock).unwrap();
    fs::write(
        user.file("typo.comp"),
        "#version 450\nvoid main() { oops; }",
    )
    .unwrap();
    fs::write(user.file("out"), "kept").unwrap();
    let refused = |rest: &str, status, words: &[&str]| {
        user.run(&format!("compile --target gfx1030 {rest}"))
            .assert_refused(status, words);
    };
    refused("clock.comp -o out", 1, &["clock.comp:4", "shader clocks"]);
    refused("absent.comp -o out", 2, &["absent.comp"]);
    refused("a.comp -o a.comp", 2, &["would overwrite a.comp"]);
    refused("a.comp -o no/such/folder", 2, &["cannot write"]);
    for (line, named) in [
        ("typo.comp --target gfx1030", "typo.comp:2"),
        ("a.comp --target gfx803", "gfx11-generic"),
    ] {
        let finished = user.run(&format!("compile {line} -o out"));
        assert!(
            finished.status == Some(2) && finished.stderr.contains(named),
            "{finished:?}"
        );
    }
    assert_eq!(fs::read(user.file("out")).unwrap(), b"kept");
}

#[test]
fn specialization_constants_are_set_by_name_or_id() {
    let user = User::new();
    let shader = SHADER.replace("local_size_x = 128", "local_size_x_id = 3");
    fs::write(user.file("a.comp"), shader).unwrap();
    let compile = "compile a.comp --target gfx1100 --set";
    for setting in ["local_size_x=64", "3=0x40", "LOCAL_SIZE_X=8*8"] {
        let said = user.json(&format!("{compile} {setting}"));
        assert_eq!(said["workgroup_size"], serde_json::json!([64, 2, 1]));
    }
    for (setting, words) in [
        ("local_size_y=2", "local_size_x"),
        ("3=wide", "`wide`"),
        ("3=0", "the work-group is empty where local_size_x = 0"),
        ("3=1 --set 3=2", "given twice"),
        ("3=-1", "does not fit"),
    ] {
        user.run(&format!("{compile} {setting}"))
            .assert_refused(2, &[words]);
    }
}

#[test]
fn a_constant_of_64_bits_is_set_whole() {
    let user = User::new();
    for (name, default) in [("a", "1"), ("b", "0xFFFFFFFF00000001")] {
        let shader = format!(
            "#version 450\n#extension GL_ARB_gpu_shader_int64 : require
            layout(constant_id = 0) const uint64_t KEY = {default}ul;
            layout(binding = 0) buffer B {{ uint64_t x; }}; void main() {{ x *= KEY; }}"
        );
        fs::write(user.file(name), shader).unwrap();
    }
    let [plain, set, written] = ["a", "a --set KEY=18446744069414584321", "b"].map(|source| {
        user.json(&format!("compile {source} --target gfx1100 -o a.hsaco"));
        fs::read(user.file("a.hsaco")).unwrap()
    });
    assert!(plain != set && set == written);
}

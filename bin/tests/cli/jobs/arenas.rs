//! Jobs that keep their data in a few large buffers: ranges, parts, copies, fills and barriers.

use std::fmt::Write;
use std::fs;

use super::{ON_DIRECT, ON_VULKAN, QUICK, assert_has, column, user};
use crate::support::{Finished, User, path};

pub(super) const SCALE: &str = "#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };
layout(push_constant) uniform P { float alpha; };
void main() { uint i = gl_GlobalInvocationID.x; y[i] += alpha * x[i] + x.length(); }";

/// Slots of 64 floats in `arena`, of which slot 3 is the output `y`.
const ARENA: &str = r#"
[kernel.scale]
source = "a.comp"
groups = 1
params = { alpha = 2 }
[[buffer]]
name = "arena"
dtype = "u8"
input = "arena.npy"
[[part]]
name = "y"
buffer = "arena"
offset = 768
shape = [64]
dtype = "f32"
"#;

fn slot(index: usize) -> String {
    format!(
        "{{ buffer = \"arena\", offset = {}, size = 256 }}",
        256 * index
    )
}

fn scale(from: usize, to: usize, more: &str) -> String {
    let (from, to) = (slot(from), slot(to));
    format!("[[step]]\nkernel = \"scale\"\nbindings = {{ 0 = {from}, \"0.1\" = {to} }}\n{more}\n")
}

/// The arena is large enough to be mapped, and every float of it starts as 1.
fn with_arena(job: &str) -> User {
    let user = user(&[("a.comp", SCALE), ("a.toml", job)]);
    user.numpy("np.save('arena.npy', np.ones(1 << 17, 'f4').view('u1'))");
    user
}

fn barriers_in(user: &User, options: &str) -> (u64, String) {
    let finished = user.run(&format!("overhead a.toml --samples 1 --json {options}"));
    let barriers = finished.json()["paths"][0]["barriers"].as_u64();
    (barriers.unwrap(), finished.stderr)
}

#[test]
fn steps_bind_ranges_of_an_arena_that_every_run_finds_as_it_started() {
    let steps = [
        scale(0, 1, ""),
        scale(0, 2, ""),
        scale(1, 3, ""),
        scale(2, 3, ""),
    ]
    .concat();
    let user = with_arena(&format!("{ARENA}expect = 397\n{steps}"));
    for device in ["software", "sim:gfx1030"] {
        let probe = user.json(&format!(
            "probe a.toml --device {device} --path vulkan,opengl {QUICK}"
        ));
        assert_eq!(column(&probe, "status"), "ok ok");
    }
    user.json(&format!("probe a.toml {ON_DIRECT} --out arena=all.npy"));
    user.numpy("assert (np.load('all.npy').view('f4')[:320:64] == [1, 67, 67, 397, 1]).all()");
}

#[test]
fn a_kernel_sees_its_own_writes_through_another_binding() {
    let source = "#version 450\nlayout(local_size_x = 64) in;
        layout(binding = 0) buffer X { float x[]; };
        layout(binding = 1) buffer Y { float y[]; };
        void main() { uint i = gl_GlobalInvocationID.x; y[i] = 2 * x[i]; y[i] = 3 * x[i]; }";
    let job = "source = 'a.comp'\ngroups = 1\nbindings = { 0 = 'v', 1 = 'v' }
        [[buffer]]\nname = 'v'\nshape = [64]\nfill = 1\nexpect = 6";
    let user = user(&[("a.comp", source), ("a.toml", job)]);
    let probe = user.json(&format!("probe a.toml --path direct,vulkan,opengl {QUICK}"));
    assert_eq!(column(&probe, "status"), "ok ok ok");
}

#[test]
fn copies_and_fills_move_exactly_their_bytes_at_any_offset() {
    let mut job = "[[buffer]]\nname = 'v'\ninput = 'v.npy'\nexpect = 'moved.npy'\n".to_owned();
    let mut script =
        "v = np.random.default_rng(0).integers(0, 256, 2047, 'u1')\nnp.save('v.npy', v)\n"
            .to_owned();
    let mut random = fastrand::Rng::with_seed(3);
    for step in 0..60 {
        let size = random.usize(..[9, 500][step % 2]);
        let mut ends = [random.usize(..500), random.usize(1000..1500)];
        ends.rotate_left(random.usize(..2));
        let [from, to] = ends;
        if step % 10 == 0 {
            let (to, size) = (to / 4 * 4, size / 4 * 4 + 4);
            _ = writeln!(
                job,
                "[[step]]\nfill = 0x04030201\nto = {{ buffer = 'v', offset = {to}, size = {size} }}"
            );
            _ = writeln!(
                script,
                "v[{to}:{to} + {size}] = [1, 2, 3, 4] * ({size} // 4)"
            );
        } else {
            _ = writeln!(
                job,
                "[[step]]\ncopy = {{ buffer = 'v', offset = {from}, size = {size} }}\nto = {{ buffer = 'v', offset = {to} }}"
            );
            _ = writeln!(script, "v[{to}:{to} + {size}] = v[{from}:{from} + {size}]");
        }
    }
    job += "[[step]]\ncopy = { buffer = 'v', size = 7 }\nto = { buffer = 'v', offset = 2040 }";
    let user = user(&[("a.toml", &job)]);
    user.numpy(&(script + "v[2040:] = v[:7]\nnp.save('moved.npy', v)"));
    let probe = user.json(&format!(
        "probe a.toml --path direct,vulkan,opengl,opengl-spirv {QUICK}"
    ));
    assert_eq!(column(&probe, "status"), "ok ok ok ok");
}

#[test]
fn barriers_follow_ranges_and_listed_ones_are_only_ever_dropped() {
    let on = "--device sim:gfx1100,null --path direct";
    let steps = |marks: [bool; 4]| {
        let slots = [(0, 1), (0, 2), (1, 3), (2, 3)].into_iter().zip(marks);
        String::from_iter(
            slots.map(|((from, to), it)| scale(from, to, if it { "barrier = true" } else { "" })),
        )
    };
    let user = with_arena(&format!("{ARENA}{}", steps([false; 4])));
    assert_eq!(barriers_in(&user, on).0, 2);
    for (marks, placed, note) in [
        ([true; 4], 2, "1 of the 3 listed barriers is needless"),
        (
            [false, true, false, true],
            2,
            "none of the 2 listed barriers is needless",
        ),
        (
            [false, false, true, false],
            1,
            "1 step shares bytes with an earlier one",
        ),
    ] {
        let job = format!("barriers = 'listed'\n{ARENA}{}", steps(marks));
        fs::write(user.file("a.toml"), job).unwrap();
        let (barriers, notes) = barriers_in(&user, on);
        assert_eq!(barriers, placed, "{marks:?}");
        assert_has(notes, &[note]);
    }
}

#[test]
fn indirect_counts_must_be_those_that_are_launched() {
    let job = |word| {
        format!(
            "{ARENA}expect = 67\n[[step]]\nfill = {word}\nto = {}\n{}",
            slot(9),
            scale(0, 3, "indirect = { buffer = 'arena', offset = 2304 }")
        )
    };
    let user = with_arena(&job(1));
    user.json(&format!("probe a.toml {ON_DIRECT}"));
    fs::write(user.file("a.toml"), job(2)).unwrap();
    let finished = user.run(&format!(
        "probe a.toml --device sim:gfx1030 --path vulkan {QUICK}"
    ));
    finished.assert_refused(1, &["step 2 (scale) launches [1, 1, 1]", "were [2, 2, 2]"]);
}

#[test]
fn mistakes_in_ranges_and_damaged_files_are_refused_with_their_line() {
    let user = with_arena("");
    let step = |bindings: &str| {
        format!("[[step]]\nkernel = 'scale'\nbindings = {{ 1 = 'y', 0 = {bindings} }}")
    };
    for (rest, cause) in [
        (
            step("{ buffer = 'arena', offset = 524288, size = 4 }"),
            "do not fit arena, which has 524288",
        ),
        (
            step("{ buffer = 'y', offset = 252, size = 8 }"),
            "do not fit y, which has 256",
        ),
        (
            step("{ buffer = 'arena', offset = 2 }"),
            "not a multiple of 4",
        ),
        (step("{ buffer = 'arena', size = 0 }"), "no bytes of arena"),
        (
            step("{ buffer = 'arena', length = 4 }"),
            "no key of a range is called `length`",
        ),
        (step("{ buffer = 'areana' }"), "`arena`"),
        (step("'y'").replace("'scale'", "'scael'"), "`scale`"),
        (step("'y'") + "\nbarrier = true", "barriers = \"listed\""),
        (
            format!("{0}\n{0}\npush_constants = []", step("'y'")),
            "gives 0 bytes",
        ),
        (
            "[[step]]\ncopy = 'y'\nto = { buffer = 'arena', offset = 800 }".into(),
            "overlap",
        ),
        (
            "[[step]]\ncopy = 'arena'\nto = 'y'".into(),
            "copies 524288 bytes to y",
        ),
        (
            "[[step]]\nfill = 0\nto = { buffer = 'y', size = 6 }".into(),
            "multiples of 4",
        ),
        ("[[step]]\nfill = 1.5\nto = 'y'".into(), "a word of 32 bits"),
        ("[[step]]\nfill = 0".into(), "takes `to`"),
        (
            step("'y'") + "\n[checksums]\n'arena.npy' = 7",
            "arena.npy: it is damaged",
        ),
        (
            step("'y'")
                + "\n[[part]]\nname = 'z'\nbuffer = 'arena'\noffset = 524286\ndtype = 'f32'\nshape = 1",
            "do not fit arena",
        ),
    ] {
        fs::write(user.file("a.toml"), format!("{ARENA}{rest}")).unwrap();
        let finished = user.run(&format!("run a.toml {ON_VULKAN}"));
        finished.assert_refused(2, &["a.toml:", cause]);
    }
    user.numpy(&format!(
        "import zlib\nsum = zlib.crc32(open('arena.npy', 'rb').read())
open('a.toml', 'w').write('''{ARENA}{}\n[checksums]\n'arena.npy' = %d''' % sum)",
        step("'y'")
    ));
    user.json(&format!("run a.toml {ON_VULKAN}"));
}

#[test]
fn explain_ranks_the_steps_by_their_time() {
    let slow = SCALE.replace(
        "y[i] +=",
        "for (int k = 0; k < 60000; k++) y[i] = 0.5 * y[i] +",
    );
    let steps = [
        scale(0, 1, ""),
        scale(1, 2, "source = 'slow.comp'\nlabel = 'slow'"),
        scale(2, 3, ""),
    ];
    let user = with_arena(&format!("{ARENA}{}", steps.concat()));
    fs::write(user.file("slow.comp"), slow).unwrap();
    let explanation = user.json(&format!("explain a.toml {ON_VULKAN}"));
    let steps = explanation["paths"][0]["step_times"].as_array().unwrap();
    let mut numbers = Vec::from_iter(steps.iter().map(|it| it["step"].as_u64().unwrap()));
    numbers.sort_unstable();
    assert_eq!(numbers, [1, 2, 3]);
    assert!(
        steps
            .iter()
            .any(|it| it["step"] == 2 && it["name"] == "slow")
    );
    assert!(steps.is_sorted_by(|a, b| a["ns"].as_f64() >= b["ns"].as_f64()));
}

#[test]
fn grown_rounding_passes_and_a_wrong_step_is_named() {
    // Each step triples a difference in the last place.
    let chaos = SCALE.replace(
        "+= alpha * x[i] + x.length()",
        "= 3 * sin(alpha * x[i] + 0.01 * i)",
    );
    let width = chaos.replace(
        "#version 450",
        "#version 450\n#extension GL_KHR_shader_subgroup_basic : require",
    );
    let user = with_arena("");
    fs::write(user.file("a.comp"), chaos).unwrap();
    fs::write(
        user.file("width.comp"),
        width.replace("0.01 * i", "gl_SubgroupSize"),
    )
    .unwrap();
    let probe = |part: &str, fifth: &str| {
        let step = |index: usize| {
            let more = format!("barrier = true\n{}", if index == 4 { fifth } else { "" });
            scale(2 + (index + 1) % 2, 2 + index % 2, &more)
        };
        let steps = String::from_iter((0..60).map(step));
        let job = format!("barriers = 'listed'\n{ARENA}{part}\n{steps}");
        fs::write(user.file("a.toml"), job).unwrap();
        user.json(&format!("run a.toml {ON_VULKAN} --out y=y.npy"));
        user.run(&format!(
            "probe a.toml --path direct,vulkan --expect y=y.npy --json {QUICK}"
        ))
    };
    let direct = |finished: &Finished, field: &str| path(&finished.json(), "direct")[field].clone();

    let grown = probe("", "");
    assert_eq!(
        [direct(&grown, "status"), direct(&grown, "checked_against")],
        ["ok", "paths"]
    );
    assert_has(
        direct(&grown, "notes"),
        &["not the expected", "rounding which has grown"],
    );
    let bounded = probe("rtol = 0.01", "");
    assert_eq!(direct(&bounded, "status"), "wrong");
    assert_has(
        direct(&bounded, "reason"),
        &["every step agrees with vulkan"],
    );
    let wrong = probe("", "source = 'width.comp'\nlabel = 'width'");
    assert_eq!(direct(&wrong, "status"), "wrong");
    assert_has(
        direct(&wrong, "reason"),
        &["step 5 (width) is the first to differ"],
    );
}

#[test]
fn a_job_may_have_thousands_of_steps_and_hundreds_of_buffers() {
    let mut job =
        "[kernel.add]\nsource = 'a.comp'\ngroups = 1\nparams = { alpha = 0 }\n".to_owned();
    for buffer in 0..300 {
        _ = writeln!(
            job,
            "[[buffer]]\nname = 'b{buffer}'\nshape = [64]\nexpect = 640"
        );
    }
    for step in 0..3000 {
        let (x, y) = (step % 300, (step + 1) % 300);
        _ = writeln!(
            job,
            "[[step]]\nkernel = 'add'\nbindings = {{ x = 'b{x}', y = 'b{y}' }}"
        );
    }
    let user = user(&[("a.comp", SCALE), ("a.toml", &job)]);
    assert_eq!(
        column(
            &user.json(&format!("probe a.toml {ON_DIRECT}")),
            "checked_against"
        ),
        "expect"
    );
}

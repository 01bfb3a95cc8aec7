//! `explain`, on real paths. Which path wins is up to the machine, so only consistency is asserted.

use crate::support::{User, path};

const QUICKLY: &str = "--samples 3 --warmup 1";

#[test]
fn each_stage_is_measured_and_a_remembered_choice_is_explained_and_kept() {
    let (user, paths) = (User::new(), "--path direct,opengl,cpu");
    let probe = user.json(&format!(
        "probe gemm --shape m=40,n=40,k=40 {paths} {QUICKLY}"
    ));
    let explained = user.json(&format!(
        "explain gemm --shape m=48,n=48,k=48 {paths} {QUICKLY}"
    ));
    let current = &explained["current"];
    assert_eq!(
        (&current["path"], &current["is_new"]),
        (&probe["selected"], &false.into())
    );
    assert_eq!(
        (&current["probed"], &current["shape"]),
        (&"manual".into(), &"m=40,n=40,k=40".into())
    );

    let opengl = path(&explained, "opengl");
    for stage in [
        "compile",
        "record",
        "first_run",
        "upload",
        "execute",
        "download",
    ] {
        assert!(
            opengl["stages_ns"][stage].as_f64().unwrap() > 0.0,
            "{stage}"
        );
    }
    let peak = |name: &str| opengl["peaks"][name].as_f64().unwrap();
    let (bytes, flops) = (3.0 * 48.0 * 48.0 * 4.0, 2.0 * 48f64.powi(3));
    let floors = [
        ("launches", peak("launch_ns")),
        ("memory", bytes / peak("gb_per_s")),
        ("arithmetic", flops / peak("gflops")),
    ];
    let highest = floors.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
    assert_eq!(opengl["bound"], highest.unwrap().0);

    let stored = gpuderby::store::Records::read(
        Some(&user.file("data/gpuderby/results.sqlite")),
        &Default::default(),
    )
    .unwrap()
    .peaks;
    let stored = stored.iter().find(|it| it.path.name() == "opengl").unwrap();
    assert!((stored.gflops.unwrap() / peak("gflops") - 1.0).abs() < 1e-12);

    assert!(path(&explained, "cpu")["stages_ns"]["upload"].is_null());
    let simulated = path(&explained, "direct");
    assert!(simulated["stages_ns"].is_null() && simulated["peaks"].is_null());
    assert!(simulated["why"].as_str().unwrap().contains("simulated"));
}

#[test]
fn with_no_choice_yet_it_makes_one_and_says_so() {
    let user = User::new();
    let text = user
        .run(&format!("explain axpy --shape n=9 --path cpu {QUICKLY}"))
        .stdout;
    for words in [
        "cpu wins, with no rival.",
        "Bound by launches",
        "made just now at n=9, as the work had not been raced",
    ] {
        assert!(text.contains(words), "{text}");
    }
    user.run("explain axpy --out y=y.npy")
        .assert_refused(2, &["use run"]);
}

#[test]
fn the_simulator_counts_each_step_under_its_name_and_shows_each_paths_code() {
    let user = User::new();
    let kernel = "#version 450
        layout(local_size_x = 128) in;
        layout(binding = 0) buffer Y { float y[]; };
        shared float row[128];
        void main() {
            row[gl_LocalInvocationID.x] = y[gl_GlobalInvocationID.x];
            barrier();
            y[gl_GlobalInvocationID.x] = row[127 - gl_LocalInvocationID.x] + 1;
        }";
    let job = "source = 'k.comp'\n[[buffer]]\nname = 'y'\nshape = [384]\nfill = 0
        [[step]]\nlabel = '../flip'\ngroups = [1]\n[[step]]\nlabel = 'all'\ngroups = [3]";
    std::fs::write(user.file("k.comp"), kernel).unwrap();
    std::fs::write(user.file("k.toml"), job).unwrap();
    let line = format!("explain k.toml --device sim:gfx1030 --path direct,vulkan {QUICKLY}");
    let explained = user.json(&format!("{line} --isa code"));
    for name in ["direct", "vulkan"] {
        let row = path(&explained, name);
        let [one, three] = [&row["steps"][0], &row["steps"][1]];
        let number = |of: &serde_json::Value, field: &str| of[field].as_u64().unwrap();
        assert_eq!(
            (&one["name"], &three["name"]),
            (&"../flip".into(), &"all".into())
        );
        for field in ["instructions", "lane_instructions", "bytes", "barriers"] {
            assert_eq!(
                number(three, field),
                3 * number(one, field),
                "{name} {field}"
            );
            assert_eq!(number(&row["counts"], field), 4 * number(one, field));
        }
        assert_eq!(number(one, "barriers") * number(one, "wave_size"), 128);
        assert!((1024..1400).contains(&number(one, "bytes")), "{one}");
        // Two accesses to each kind of memory, and an addition.
        assert!(
            (5 * 128..40 * 128).contains(&number(one, "lane_instructions")),
            "{one}"
        );
        assert_eq!(
            (number(one, "scratch_bytes"), &one["occupancy"]["share"]),
            (0, &1.0.into())
        );
        let code = std::fs::read_to_string(user.file(format!("code/{name}-___flip.s"))).unwrap();
        assert!(
            code.contains("s_barrier") && code.contains("lds<=0") && code.contains("s_endpgm"),
            "{code}"
        );
    }
    assert_eq!(user.file("code").read_dir().unwrap().count(), 2);
    let text = user.run(&line).stdout;
    assert!(
        text.contains("2 all") && text.contains("no forecast"),
        "{text}"
    );
    (user.run("explain k.toml --device software --isa code")).assert_refused(2, &["--device sim:"]);
}

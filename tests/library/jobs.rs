//! A job as an operation of the library.

use gpuderby::{Error, Job, PathKind, Runtime, Scal, Sequence};

use crate::runtime::forced;

fn example(name: &str) -> String {
    format!("{}/examples/jobs/{name}.toml", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn each_gpu_path_runs_a_job_on_the_callers_slices() {
    let scale = |alpha| Job::open_with(example("scale"), &[("n", 3)], &[("alpha", alpha)]).unwrap();
    let (doubling, halving) = (scale("2"), scale("0.5"));
    let histogram =
        Job::open_with(example("histogram"), &[("height", 1), ("width", 4)], &[]).unwrap();
    for &path in crate::support::PATHS
        .iter()
        .filter(|&&path| path != PathKind::Cpu)
    {
        let (runtime, mut y) = (forced(path), [0f32; 3]);
        let ran = runtime.run(&doubling, &[&[1.0, 2.0, 3.0]], &mut y).unwrap();
        assert_eq!((ran.path, ran.probed, y), (path, None, [2.0, 4.0, 6.0]));
        runtime.run(&halving, &[&[1.0, 2.0, 3.0]], &mut y).unwrap();
        assert_eq!(y, [0.5, 1.0, 1.5]);
        let ran = runtime
            .run(&doubling, &[&[5.0, 0.0, -1.0]], &mut y)
            .unwrap();
        assert_eq!((ran.probed, y), (None, [10.0, 0.0, -2.0]));

        let mut counts = [9u32; 256];
        for _ in 0..2 {
            let (pixels, counts) = (&[1u8, 1, 2, 255][..], &mut counts[..]);
            runtime
                .run_mixed(&histogram, &[pixels.into()], &mut [counts.into()])
                .unwrap();
        }
        assert_eq!([counts[0], counts[1], counts[2], counts[255]], [0, 2, 1, 1]);
    }
}

#[test]
fn each_call_may_have_parameters_of_its_own() {
    let job = Job::open_with(example("scale"), &[("n", 2)], &[("alpha", "2")]).unwrap();
    for &path in crate::support::PATHS
        .iter()
        .filter(|&&path| path != PathKind::Cpu)
    {
        let (runtime, mut y) = (forced(path), [0f32; 2]);
        for (call, alpha) in [3.0, -0.5, 3.0].into_iter().enumerate() {
            let job = job.with_params(&[("alpha", alpha.into())]).unwrap();
            let ran = runtime.run(&job, &[&[1.0, 2.0]], &mut y).unwrap();
            assert_eq!(y, [alpha, 2.0 * alpha]);
            assert!(call == 0 || !ran.checked, "it was prepared again");
        }
        runtime.run(&job, &[&[1.0, 2.0]], &mut y).unwrap();
        assert_eq!(y, [2.0, 4.0]);
    }
    for (name, cause) in [("alhpa", "`alpha`"), ("n", "shapes a buffer")] {
        let refusal = job.with_params(&[(name, 1.0)]).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn what_a_job_cannot_do_is_an_error() {
    assert!(matches!(
        Job::open(example("absent")),
        Err(Error::Invalid(_))
    ));
    let job = Job::open_with(example("scale"), &[("n", 1)], &[]).unwrap();
    let on_cpu = forced(PathKind::Cpu).run(&job, &[&[1f32]], &mut [0f32]);
    assert!(matches!(on_cpu, Err(Error::Unavailable(_))), "{on_cpu:?}");
    let too_long = forced(PathKind::Vulkan).run(&job, &[&[1f32, 2.0]], &mut [0f32]);
    assert!(matches!(too_long, Err(Error::Invalid(_))), "{too_long:?}");
}

/// `3 x`, then the job, then a halving. Gives the result of two runs.
fn between_operations(job: &Job, runtime: &Runtime) -> Result<[[f32; 3]; 2], Error> {
    let mut sequence = Sequence::new();
    let mut value = sequence.input(3);
    value = sequence.push(Scal::new(3, 3.0), &[value])?;
    value = sequence.push(job, &[value])?;
    sequence.push(Scal::new(3, 0.5), &[value])?;
    let (mut loaded, mut ys) = (runtime.load(sequence)?, [[0f32; 3]; 2]);
    loaded.run(&[&[1f32, 2.0, 3.0]], &mut ys[0])?;
    loaded.run(&[&[-1f32, 0.0, 8.0]], &mut ys[1]).map(|_| ys)
}

#[test]
fn a_job_can_be_a_step_of_a_sequence() {
    let job = Job::open_with(example("scale"), &[("n", 3)], &[("alpha", "4")]).unwrap();
    for &path in crate::support::PATHS {
        match between_operations(&job, &forced(path)) {
            Err(Error::Unavailable(_)) if path == PathKind::Cpu => {}
            ys => assert_eq!(
                ys.unwrap(),
                [[6.0, 12.0, 18.0], [-6.0, 0.0, 48.0]],
                "{path}"
            ),
        }
    }
}

#[test]
fn rivals_that_disagree_in_the_middle_of_a_sequence_are_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name);
    let source =
        "layout(local_size_x = 3) in; layout(binding = 0) readonly buffer X { float x[]; };
        layout(binding = 1) buffer Y { float y[]; };
        void main() { y[gl_LocalInvocationIndex] = x[gl_LocalInvocationIndex] + 1.5; }";
    let rivals = "source = ['a.comp', 'b.comp']\ngroups = 1
        [[buffer]]\nname = 'x'\nshape = [3]\n[[buffer]]\nname = 'y'\nshape = [3]";
    std::fs::write(file("a.comp"), source).unwrap();
    std::fs::write(file("b.comp"), source.replace("1.5", "2.5")).unwrap();
    std::fs::write(file("a.toml"), rivals).unwrap();
    let job = Job::open(file("a.toml")).unwrap();
    let error = between_operations(&job, &forced(PathKind::Vulkan)).unwrap_err();
    assert!(
        error.to_string().contains("the answers disagree"),
        "{error}"
    );
}

#[test]
fn a_stored_disagreement_is_heeded_on_any_set_of_paths() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name);
    let width = "#version 450\n#extension GL_KHR_shader_subgroup_basic : require
        layout(local_size_x = 1) in; layout(binding = 0) buffer Y { float y; };
        void main() { y = gl_SubgroupSize; }";
    let rivals =
        "source = ['a.comp', 'b.comp']\nthreads = [1]\n[[buffer]]\nname = 'y'\nshape = [1]";
    std::fs::write(file("a.comp"), width).unwrap();
    std::fs::write(file("b.comp"), width.replace("gl_SubgroupSize", "1")).unwrap();
    std::fs::write(file("a.toml"), rivals).unwrap();
    let job = Job::open(file("a.toml")).unwrap();
    let run = |path| {
        crate::support::simulated_gpus();
        let builder = Runtime::builder().paths(&[path]).device("software");
        let runtime = builder.store(file("store")).open().unwrap();
        runtime
            .run::<f32, f32>(&job, &[], &mut [0.0])
            .unwrap_err()
            .to_string()
    };
    assert!(run(PathKind::Vulkan).contains("the answers disagree"));
    // Only b.comp could run here, with nothing to contradict it.
    assert!(run(PathKind::OpenglSpirv).contains("when this job was last probed"));
}

#[test]
fn loops_that_a_software_driver_cuts_short_are_an_error_in_any_call() {
    let folder = tempfile::tempdir().unwrap();
    let source = "layout(local_size_x = 1) in; layout(binding = 0) readonly buffer N { uint n; };
        layout(binding = 1) buffer Y { uint y; };
        void main() { for (uint k = 0; k < n; k++) y += k & 1; }";
    let text = "source = 'a.comp'\nthreads = [1]\n[[buffer]]\nname = 'n'\ninput = [10]
        [[buffer]]\nname = 'y'\nshape = [1]\nexpect = 5";
    std::fs::write(folder.path().join("a.comp"), source).unwrap();
    std::fs::write(folder.path().join("a.toml"), text).unwrap();
    let job = Job::open(folder.path().join("a.toml")).unwrap();
    for path in [PathKind::Vulkan, PathKind::Opengl] {
        let runtime = forced(path);
        let count_odd = |n: u32| {
            let mut y = [0u32];
            let ran = runtime.run_mixed(&job, &[(&[n][..]).into()], &mut [(&mut y[..]).into()]);
            ran.map(|_| y[0]).map_err(|error| error.to_string())
        };
        assert_eq!([20, 1000].map(count_odd), [Ok(10), Ok(500)]);
        assert!(
            count_odd(100_000)
                .unwrap_err()
                .contains("stopped the loops")
        );
        assert_eq!(count_odd(8), Ok(4));
    }
}

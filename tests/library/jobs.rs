//! A job as an operation of the library.

use gpuderby::{Error, Job, PathKind, Runtime, Sequence};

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
    for &path in PathKind::ALL.iter().filter(|&&path| path != PathKind::Cpu) {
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
    let mut sequence = Sequence::new();
    let x = sequence.input(1);
    assert!(matches!(sequence.push(&job, &[x]), Err(Error::Invalid(_))));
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
